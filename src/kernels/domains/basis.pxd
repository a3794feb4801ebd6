# A QR factorization whose columns and rows come and go (Daniel, Gragg, Kaufman and Stewart 1976).
#
# Each column of Q is stored with its row of R behind it, so that one rotation serves both. One more
# such pair follows the last: the spare.

from libc.math cimport sqrt
from libc.string cimport memset

from kernels.simd.layout cimport Shape, copy_row
from kernels.simd.reductions cimport dot
from kernels.simd.vector cimport LANES, lane_of, splat, vec

cdef struct Basis:
    Py_ssize_t count
    Py_ssize_t length, stride  # of a padded column of Q, and of a pair
    double* pairs


cdef inline double inverse_root(double square) noexcept nogil:
    return sqrt(square) * (1 / square)  # neither waits for the other


cdef inline vec* q_column(const Basis* basis, Py_ssize_t j) noexcept nogil:
    return <vec*>(basis.pairs + j * basis.stride)


cdef inline double* r_row(const Basis* basis, Py_ssize_t j) noexcept nogil:
    return basis.pairs + j * basis.stride + basis.length


cdef inline vec* spare(const Basis* basis) noexcept nogil:
    return q_column(basis, basis.count)


cdef inline vec* cleared_spare(const Basis* basis) noexcept nogil:
    memset(spare(basis), 0, basis.stride * sizeof(double))
    return spare(basis)


cdef inline double orthogonalize(Shape shape, const Basis* basis, double* parts) noexcept nogil:
    """Take from the spare its parts along Q, and write them. Returns the squared norm of the rest.

    This is classical Gram-Schmidt, which is repeated if much has cancelled.
    """
    cdef vec* v = spare(basis)
    cdef vec part
    cdef double before, square = lane_of(dot(shape, v, v), 0)
    cdef Py_ssize_t i, j, count = basis.count
    for j in range(count):
        r_row(basis, j)[count] = 0
    for _ in range(2 if count else 0):
        for j in range(count):
            parts[j] = lane_of(dot(shape, v, q_column(basis, j)), 0)
        for j in range(count):
            part = splat(parts[j])
            r_row(basis, j)[count] = parts[j] = r_row(basis, j)[count] + parts[j]
            for i in range(shape.size):
                v[i] -= part * q_column(basis, j)[i]
        before, square = square, lane_of(dot(shape, v, v), 0)
        if square > before / 100:
            break
    return square


cdef inline void solve_r(const Basis* basis, double* v) noexcept nogil:
    """v <- R^-1 v"""
    cdef double solved
    cdef Py_ssize_t j, k
    for k in range(basis.count - 1, -1, -1):
        v[k] = solved = v[k] * (1 / r_row(basis, k)[k])
        for j in range(k):
            v[j] -= solved * r_row(basis, j)[k]


cdef inline void solve_r_transposed(const Basis* basis, double* v) noexcept nogil:
    """v <- R'^-1 v"""
    cdef double solved
    cdef Py_ssize_t j, k
    for k in range(basis.count):
        v[k] = solved = v[k] * (1 / r_row(basis, k)[k])
        for j in range(k + 1, basis.count):
            v[j] -= solved * r_row(basis, k)[j]


cdef inline void rotate(
    const Basis* basis, Py_ssize_t kept, Py_ssize_t cleared, Py_ssize_t place
) noexcept nogil:
    """Turn two pairs so that the second has a zero in this place."""
    cdef vec* a = q_column(basis, kept)
    cdef vec* b = q_column(basis, cleared)
    cdef double x = (<double*>a)[place], y = (<double*>b)[place]
    cdef double factor = inverse_root(x * x + y * y)
    cdef vec cosine = splat(factor * x), sine = splat(factor * y)
    cdef Py_ssize_t i
    for i in range((basis.length + basis.count + LANES - 1) // LANES):
        a[i], b[i] = cosine * a[i] + sine * b[i], cosine * b[i] - sine * a[i]
    (<double*>b)[place] = 0


cdef inline void normalize_spare(Shape shape, const Basis* basis, double square) noexcept nogil:
    copy_row(shape, spare(basis), splat(inverse_root(square)), spare(basis))


cdef inline void add_column(Shape shape, Basis* basis, double square) noexcept nogil:
    """The one that has just been orthogonalized, whose rest has this squared norm."""
    normalize_spare(shape, basis, square)
    r_row(basis, basis.count)[basis.count] = sqrt(square)
    basis.count += 1


cdef inline void delete_column(Basis* basis, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t j, k
    basis.count -= 1
    for j in range(basis.count + 1):
        for k in range(column, basis.count):
            r_row(basis, j)[k] = r_row(basis, j)[k + 1]
    for j in range(column, basis.count):
        rotate(basis, j, j + 1, basis.length + j)


cdef inline void insert_row(const Basis* basis, Py_ssize_t row, double* entries) noexcept nogil:
    """Give these entries to a row that was zero."""
    cdef Py_ssize_t j
    (<double*>cleared_spare(basis))[row] = 1
    for j in range(basis.count):
        r_row(basis, basis.count)[j] = entries[j]
    for j in range(basis.count):
        rotate(basis, j, basis.count, basis.length + j)


cdef inline void delete_row(
    Shape shape, const Basis* basis, Py_ssize_t row, double square
) noexcept nogil:
    """Make a row zero. Its unit vector has just been orthogonalized, and left this squared norm."""
    cdef Py_ssize_t j
    normalize_spare(shape, basis, square)
    for j in range(basis.count - 1, -1, -1):
        rotate(basis, basis.count, j, row)
