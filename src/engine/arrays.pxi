# NumPy arrays through the C API. A memoryview would cost more than a small round.

cdef enum:
    ABSENT_AXIS = -1

cdef object NUMPY_INTEGER = np.integer


cdef inline double* data_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef const Py_ssize_t* indices_of(cnp.ndarray array) except NULL:
    if cnp.PyArray_TYPE(array) != cnp.NPY_INTP or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError("indices must be a contiguous array of intp")
    return <Py_ssize_t*>cnp.PyArray_DATA(array)


cdef inline bint is_clean(object value):
    """Whether the kernels can read this as it is: native, aligned, contiguous float64."""
    return (
        cnp.PyArray_CheckExact(value)
        and cnp.PyArray_TYPE(<cnp.ndarray>value) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value)
    )


cdef bint is_plain(object value, int depth) except -1:
    """Real numbers, in an array or in lists: no labels, masks or anything else to look into."""
    if cnp.PyArray_CheckExact(value):
        return cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(value), cnp.NPY_DOUBLE)
    if type(value) is not list and type(value) is not tuple:
        return isinstance(value, (float, int, NUMPY_INTEGER))
    for item in value:
        if not (depth and is_plain(item, depth - 1)):
            return False
    return True


cdef inline cnp.ndarray plain_floats(object value):
    """Plain numbers as a clean array. None for the rest, which `_checks` converts or refuses."""
    if is_clean(value):
        return <cnp.ndarray>value
    try:
        if is_plain(value, 2):
            return cnp.PyArray_FROM_OTF(value, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO)
    except (ValueError, OverflowError):  # ragged, or an integer beyond float64
        pass
    return None


cdef inline cnp.ndarray few_floats(object value, Py_ssize_t most):
    """Like `plain_floats`, but an array of too many entries is not worth converting."""
    if is_clean(value):
        return <cnp.ndarray>value
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_SIZE(value) > most:
        return None
    return plain_floats(value)


cdef inline bint has_shape(cnp.ndarray array, Py_ssize_t rows, Py_ssize_t columns) noexcept:
    return (
        array is not None and array.ndim == (rows != ABSENT_AXIS) + (columns != ABSENT_AXIS)
        and (rows == ABSENT_AXIS or array.shape[0] == rows)
        and (columns == ABSENT_AXIS or array.shape[array.ndim - 1] == columns)
    )


cdef bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if not isfinite(values[i]):
            return False
    return True


def finite_copy(value, Py_ssize_t dim):
    """A new array of `dim` plain and finite numbers, or None if `value` is anything else."""
    cdef cnp.ndarray array = few_floats(value, dim)
    if has_shape(array, ABSENT_AXIS, dim) and all_finite(data_of(array), dim):
        return cnp.PyArray_Copy(array) if array is value else array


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


cdef cnp.ndarray blank(cnp.npy_intp count, int type_number):
    return cnp.PyArray_EMPTY(1, &count, type_number, False)


cdef view_of(const double* values, cnp.npy_intp n):
    return cnp.PyArray_SimpleNewFromData(1, &n, cnp.NPY_DOUBLE, <void*>values)


cdef copy_of(const double* values, Py_ssize_t n):
    return cnp.PyArray_Copy(view_of(values, n)) if values else None


cdef int raise_if_broken(Py_ssize_t status) except -1:
    """Raise for the failures that are not the data's: lack of memory, or a callback's error."""
    if PyErr_Occurred():
        return -1
    if status == OUT_OF_MEMORY:
        raise MemoryError()
    return 0


cdef bint succeeded(Py_ssize_t status) except -1:
    raise_if_broken(status)
    return status == SUCCEEDED
