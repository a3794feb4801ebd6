# Users' compiled losses, and the losses of predictions that no kernel played.


def add_loss(str name, size_t address):
    """Returns a new kind of loss, for a `CompiledLoss` that lasts as long as the process."""
    cdef int code = len(LOSS_KINDS)
    if code - COMPILED == MAX_COMPILED_LOSSES:
        raise ValueError(f"a process can define at most {code - COMPILED:,} compiled losses")
    kernels.compiled_losses[code - COMPILED] = <CompiledLoss>address
    kind = f"{name} {code}"
    LOSSES[kind] = code
    LOSS_KINDS.append(kind)
    return kind


def losses_and_slopes(
    str kind, double quantile, const double[::1] predictions, const double[::1] y
):
    """The loss of each prediction, and its slope. A loss is NaN where it is not defined."""
    cdef Py_ssize_t count = predictions.shape[0]
    if y.shape[0] != count:
        raise ValueError(f"{count} predictions for {y.shape[0]} outcomes")
    cdef cnp.ndarray out = np.empty((2, padded(count)))
    cdef double* losses = data_of(out)
    if count:
        kernels.tangents(
            LOSSES[kind], quantile, &predictions[0], &y[0], count, losses, losses + padded(count)
        )
    return out[0, :count], out[1, :count]


def first_wrong_label(cnp.ndarray y, double negative):
    """Clean labels are 1 and `negative`. If that is NaN, the first other label makes it -1 or 0.

    Returns the first round that has another, or None, and the negative label.
    """
    cdef const double* labels = data_of(y)
    cdef Py_ssize_t t
    for t in range(y.shape[0]):
        # The product is one branch, which is rarely taken. Two tests would be hard to predict.
        if (labels[t] - 1) * (labels[t] - negative) != 0 and labels[t] != 1:
            if isfinite(negative) or labels[t] not in (0, -1):
                return t, negative
            negative = labels[t]
    return None, negative
