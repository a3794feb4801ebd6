# The losses of points and predictions that no kernel played.


def charge(str kind, double quantile, const double[::1] predictions, const double[::1] y):
    """The loss of each prediction, and its slope. A loss is NaN where it is not defined."""
    cdef Py_ssize_t count = predictions.shape[0]
    if y.shape[0] != count:
        raise ValueError(f"{count} predictions for {y.shape[0]} outcomes")
    cdef cnp.ndarray out = np.empty((2, padded(count)))
    cdef double* losses = data_of(out)
    if count:
        kernels.charge(
            LOSSES[kind], quantile, &predictions[0], &y[0], count, losses, losses + padded(count)
        )
    return out[0, :count], out[1, :count]


def charge_points(block, cnp.ndarray points):
    """The loss and the prediction of each round of a dense sequence, at a point of its own."""
    cdef Job job = job_on(block)
    cdef Py_ssize_t dim = block.x.shape[1]
    points = plain_floats(points)
    if not has_shape(points, job.rounds, dim):
        raise ValueError("this needs one point for each round")
    cdef cnp.ndarray losses = blank(job.rounds, cnp.NPY_DOUBLE)
    cdef cnp.ndarray predictions = blank(job.rounds, cnp.NPY_DOUBLE)
    job.losses, job.predictions = grid_of(losses, 0), grid_of(predictions, 0)
    raise_if_broken(kernels.charge_points(&job, dim, grid_of(points, 1), Grid(NULL, 0, 0)))
    return losses, predictions


def gradient_at(block, Py_ssize_t t, cnp.ndarray point):
    """That of round t of a dense sequence. None unless it and the loss are finite."""
    cdef Job job = job_on(block)
    cdef Py_ssize_t dim = block.x.shape[1]
    if not (0 <= t < job.rounds and is_clean(point) and has_shape(point, ABSENT_AXIS, dim)):
        raise ValueError("this needs a round of the block, and a clean point that fits it")
    cdef cnp.ndarray gradient = blank(dim, cnp.NPY_DOUBLE)
    cdef double loss, prediction
    job.x.data, job.y.data = cell(job.x, 0, t), cell(job.y, 0, t) if job.y.data else NULL
    job.rounds, job.losses.data, job.predictions.data = 1, &loss, &prediction
    raise_if_broken(kernels.charge_points(
        &job, dim, Grid(data_of(point), 0, 0), Grid(data_of(gradient), 0, 0)
    ))
    if isfinite(loss) and all_finite(data_of(gradient), dim):
        return gradient


def first_wrong_label(cnp.ndarray y, double negative):
    """Clean labels are 1 and `negative`. If that is NaN, the first other label makes it -1 or 0.

    Returns the first round that has another, or None, and the negative label.
    """
    cdef const double* labels = data_of(y)
    cdef Py_ssize_t t
    for t in range(y.shape[0]):
        if (labels[t] != 1) & (labels[t] != negative):  # one branch, which is rarely taken
            if isfinite(negative) or labels[t] not in (0, -1):
                return t, negative
            negative = labels[t]
    return None, negative
