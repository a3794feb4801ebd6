# The exact leader of squared losses, whose state Python keeps in plain arrays.


def follow_least_squares(fit, cnp.ndarray x, cnp.ndarray y, cnp.ndarray points):
    """Advance `fit` in place over clean rounds, and fill in `points`, unless that is None.

    Returns each round's loss and prediction, and the sum in the stability bound.
    """
    cdef Py_ssize_t rounds = x.shape[0], dim = x.shape[1], stride = padded(dim)
    cdef cnp.ndarray scratch = zeros(3, stride), found = np.empty((2, rounds))
    cdef const double* rows = data_of(x)
    cdef const double* outcomes = data_of(y)
    cdef double* vectors = data_of(fit.vectors)
    cdef double evidence
    cdef double* played = NULL if points is None else data_of(points)
    cdef Regression state = Regression(
        dim=dim, rank=fit.rank, unit=fit.unit, order=<Py_ssize_t*>data_of(fit.order),
        upper=data_of(fit.upper), null=data_of(fit.null),
        weights=vectors, targets=vectors + stride, variances=vectors + 2 * stride,
        squares=vectors + 3 * stride, row=aligned(data_of(scratch)),
        point=aligned(data_of(scratch)) + stride,
        losses=data_of(found), predictions=data_of(found) + rounds,
    )
    with nogil:
        evidence = kernels.follow_least_squares(&state, rows, outcomes, rounds, played)
    fit.rank, fit.unit = state.rank, state.unit
    return found[0], found[1], evidence


def padded_size(Py_ssize_t dim):
    """The length of a stored row of `dim` entries."""
    return padded(dim)
