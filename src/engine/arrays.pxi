# NumPy arrays through the C API. A memoryview would cost more than a small round.


cdef inline double* data_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef inline bint is_clean(object value):
    """Whether the kernels can read this as it is: native, aligned, contiguous float64."""
    return (
        cnp.PyArray_CheckExact(value)
        and cnp.PyArray_TYPE(value) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(value)
    )


cdef Grid grid_of(cnp.ndarray array, int entry_axes) except *:
    """View an array of shape ([members,] rounds, [entry]), whose entries are contiguous."""
    if array is None:
        return Grid(NULL, 0, 0)
    cdef int round_axis = array.ndim - entry_axes - 1
    cdef Py_ssize_t width = sizeof(double)
    return Grid(
        data_of(array),
        array.strides[0] // width if round_axis else 0,
        array.strides[round_axis] // width,
    )


cdef cnp.ndarray zeros(Py_ssize_t rows, Py_ssize_t columns):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, columns
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, False)


cdef int raise_if_broken(Py_ssize_t outcome) except -1:
    """Raise for the failures that are not the data's: lack of memory, or a callback's error."""
    if PyErr_Occurred():
        return -1
    if outcome == OUT_OF_MEMORY:
        raise MemoryError()
    return 0


def running_sums(const double[:, ::1] x, const Py_ssize_t[::1] stops, double[:, ::1] carried):
    """The column sums of x[:stop] for each of the ascending stops, without drift.

    They continue from `carried`, a padded row of sums and one of residues, which is then
    advanced to the end of x.
    """
    cdef Py_ssize_t k, i, stop, start = 0, dim = x.shape[1]
    cdef cnp.ndarray result = zeros(len(stops), dim)
    cdef double* out = data_of(result)
    with nogil:
        for k in range(stops.shape[0] + 1):
            stop = stops[k] if k < stops.shape[0] else x.shape[0]
            kernels.add_rows(&x[start, 0], stop - start, dim, False, &carried[0, 0], &carried[1, 0])
            start = stop
            for i in range(dim if k < stops.shape[0] else 0):
                out[k * dim + i] = carried[0, i] + carried[1, i]
    return result


def empty_sums(Py_ssize_t dim):
    """Where `running_sums` starts."""
    return zeros(2, padded(dim))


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
