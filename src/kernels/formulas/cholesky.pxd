# The Cholesky factor of a matrix: whole, or on some of its coordinates, which come and go.

from libc.math cimport sqrt
from libc.string cimport memcpy

from kernels.simd.layout cimport Row, Shape, entry, shape_of
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport lane_of

cdef struct Face:
    # The coordinates that are free to move, and the Cholesky factor L of their part of the metric.
    Py_ssize_t count, stride
    Py_ssize_t* indices
    double* signs  # for each coordinate: 0 if it is not free, -1 if it must stay negative, else 1
    double* factor
    const double* metric


cdef inline double inner(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef Shape shape = shape_of(count, packed=False)
    cdef Accumulator products = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, entry(shape, <Row>a, i) * entry(shape, <Row>b, i))
    return lane_of(total(shape, products), 0)


cdef inline bint factorize(double* matrix, Py_ssize_t dim) noexcept nogil:
    """Replace the lower triangle by its factor. Returns False unless it is positive definite."""
    cdef double* pivot_row
    cdef double* row
    cdef double inverse
    cdef Py_ssize_t i, k
    for k in range(dim):
        pivot_row = matrix + k * dim
        pivot_row[k] = sqrt(pivot_row[k] - inner(pivot_row, pivot_row, k))
        if not pivot_row[k] > 0:
            return False
        inverse = 1 / pivot_row[k]
        for i in range(k + 1, dim):
            row = matrix + i * dim
            row[k] = (row[k] - inner(row, pivot_row, k)) * inverse
    return True


cdef inline void solve_lower(const Face* face, double* v) noexcept nogil:
    """v <- L^-1 v"""
    cdef const double* row
    cdef Py_ssize_t k
    for k in range(face.count):
        row = face.factor + k * face.stride
        v[k] = (v[k] - inner(row, v, k)) * (1 / row[k])


cdef inline void solve_upper(const Face* face, double* v) noexcept nogil:
    """v <- L'^-1 v"""
    cdef const double* row
    cdef double solved
    cdef Py_ssize_t j, k
    for k in range(face.count - 1, -1, -1):
        row = face.factor + k * face.stride
        v[k] = solved = v[k] / row[k]
        for j in range(k):
            v[j] -= solved * row[j]


cdef inline void free_coordinate(
    Face* face, Py_ssize_t i, double sign, double shift
) noexcept nogil:
    """Add a row to the factor of M + shift I. No pivot is below 1, except by rounding."""
    cdef const double* entries = face.metric + i * face.stride
    cdef double* row = face.factor + face.count * face.stride
    cdef Py_ssize_t k
    for k in range(face.count):
        row[k] = entries[face.indices[k]]
    solve_lower(face, row)
    row[face.count] = sqrt(max(entries[i] + shift - inner(row, row, face.count), 1.0))
    face.indices[face.count], face.signs[i] = i, sign
    face.count += 1


cdef inline void pin_coordinate(Face* face, Py_ssize_t place) noexcept nogil:
    """Drop a row of the factor, and make it triangular again by Givens rotations."""
    cdef double* row
    cdef double length, cosine, sine
    cdef Py_ssize_t k
    face.signs[face.indices[place]] = 0
    face.count -= 1
    for k in range(place, face.count):
        row, face.indices[k] = face.factor + k * face.stride, face.indices[k + 1]
        memcpy(row, row + face.stride, (k + 2) * sizeof(double))
    for k in range(place, face.count):
        row = face.factor + k * face.stride + k
        length = sqrt(row[0] * row[0] + row[1] * row[1])
        cosine, sine = row[0] / length, row[1] / length
        for _ in range(k, face.count):
            row[0], row[1] = cosine * row[0] + sine * row[1], cosine * row[1] - sine * row[0]
            row += face.stride
