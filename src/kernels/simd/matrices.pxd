# Matrices with padded rows. A problem that holds one in its state is always wide.

from libc.string cimport memset

from abi.jobs cimport SparseRows
from abi.nodes cimport padded
from kernels.simd.elementary cimport absolute
from kernels.simd.layout cimport Row, Shape
from kernels.simd.reductions cimport fold_lanes, plus
from kernels.simd.vector cimport LANES, any_lane, equal, maximum, out_of_line, splat, vec


cdef inline vec* matrix_row(Shape shape, vec* matrix, Py_ssize_t row) noexcept nogil:
    return matrix + row * (padded(shape.dim) // LANES)


cdef inline void mix_rows(
    const double* matrix, Py_ssize_t rows, Py_ssize_t stride, const double* weights,
    Py_ssize_t columns, double* out,
) noexcept nogil:
    """out = weights @ matrix, over a padded number of columns. Rows of weight 0 are not read."""
    cdef Py_ssize_t i, row = 0
    cdef Row chosen[4]
    cdef double factors[4]
    cdef int k
    memset(out, 0, columns * sizeof(double))
    while row < rows:
        for k in range(4):
            chosen[k], factors[k] = <Row>matrix, 0
        k = 0
        while k < 4 and row < rows:
            chosen[k], factors[k] = <Row>(matrix + row * stride), weights[row]
            k += weights[row] != 0
            row += 1
        for i in range(columns // LANES):
            (<vec*>out)[i] += (factors[0] * chosen[0][i] + factors[1] * chosen[1][i]) + (
                factors[2] * chosen[2][i] + factors[3] * chosen[3][i]
            )


cdef inline void mix_sparse_rows(
    const SparseRows* matrix, Py_ssize_t rows, const double* weights, Py_ssize_t columns,
    double* out,
) noexcept nogil:
    """The same for a sparse matrix, and padded weights. Their zeros often come in long runs."""
    cdef const Py_ssize_t* starts = matrix.starts
    cdef const int* indices = matrix.columns
    cdef const double* values = matrix.values
    cdef double weight
    cdef Py_ssize_t i, lane, row, k
    memset(out, 0, columns * sizeof(double))
    for i in range((rows + LANES - 1) // LANES):
        if not any_lane(~equal((<Row>weights)[i], splat(0))):
            continue
        for lane in range(LANES):
            row = i * LANES + lane
            weight = weights[row]
            if weight != 0:
                for k in range(starts[row], starts[row + 1]):
                    out[indices[k]] += weight * values[k]


cdef inline void mix_packed_rows(
    const vec* matrix, Py_ssize_t rows, const vec* weights, Py_ssize_t columns, vec* out
) noexcept nogil:
    """The same with a matrix in each lane, whose rows are not padded."""
    cdef vec summed
    cdef Py_ssize_t i, row
    for i in range(columns):
        summed = weights[0] * matrix[i]
        for row in range(1, rows):
            summed += weights[row] * matrix[row * columns + i]
        out[i] = summed


cdef inline void multiply(Shape shape, const vec* matrix, const vec* v, vec* out) noexcept nogil:
    """The matrix is symmetric."""
    cdef Py_ssize_t stride = padded(shape.dim)
    out_of_line(mix_rows, <double*>matrix, shape.dim, stride, <double*>v, stride, <double*>out)


cdef inline vec add_outer(Shape shape, vec* matrix, const vec* v, vec factor) noexcept nogil:
    """matrix += factor v v'. Returns the largest absolute row sum, which bounds the eigenvalues."""
    cdef vec weight, sums, largest = splat(0)
    cdef vec* row
    cdef Py_ssize_t i, j
    for j in range(shape.dim):
        row, weight, sums = matrix_row(shape, matrix, j), splat((<double*>v)[j]), splat(0)
        for i in range(shape.size):
            row[i] += factor * (weight * v[i])
            sums += absolute(row[i])
        largest = maximum(largest, fold_lanes(shape, plus, sums))
    return largest
