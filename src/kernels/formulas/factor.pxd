# A sum of squared errors, as a triangular factor that takes in a row in O(dim^2).
#
# The past is kept as sum_i (U_i . w - target_i)^2 / variance_i, with U unit upper triangular, and
# a new row is rotated into it without square roots (Gentleman 1973). Unlike the usual recursion
# on the inverse, that is backward stable and needs no first guess. U has only `rank` rows. Its
# columns are reordered so that the pivots come first, and `null` spans what it does not see.

from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from abi.nodes cimport padded
from kernels.simd.layout cimport Row, Shape, shape_of
from kernels.simd.reductions cimport (
    Accumulator, add, dot, empty_sum, largest_magnitude, total, unit_for,
)
from kernels.simd.vector cimport LANES, lane_of, out_of_line, vec

cdef extern from *:
    # What is left of a column below this part of its norm is rounding, not a new direction.
    const double RESOLUTION "0x1p-44"

cdef struct Factor:
    # Arrays are padded, and all but `weights` are in `order`.
    Py_ssize_t dim, rank
    double unit  # a power of two that scales the data, so that its squares stay in range
    double* order
    double* upper  # dim x dim; the first `rank` rows are in use
    double* null  # dim x dim; the other rows are an orthonormal basis of the null space
    double* weights
    double* targets
    double* variances
    double* squares  # of each column, summed
    double* row  # scratch
    double* point  # scratch


cdef inline double* row_of(const Factor* fit, double* matrix, Py_ssize_t i) noexcept nogil:
    return matrix + i * padded(fit.dim)


cdef inline double dot_from(
    const Factor* fit, const double* a, const double* b, Py_ssize_t first
) noexcept nogil:
    """a . b, where the entries of one or the other are zero before `first`."""
    cdef Shape shape = shape_of(fit.dim, packed=False)
    cdef Accumulator products = empty_sum()
    cdef Py_ssize_t k
    for k in range(first // LANES, shape.size):
        add(shape, &products, (<const vec*>a)[k] * (<const vec*>b)[k])
    return lane_of(total(shape, products), 0)


cdef inline void add_multiple(
    const Factor* fit, double factor, const double* source, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range((fit.dim + LANES - 1) // LANES):
        (<vec*>out)[k] += factor * (<const vec*>source)[k]


cdef inline double rotate_in(Factor* fit, double y, double* prediction) noexcept nogil:
    """Take in `fit.row`, and leave there the part that U does not explain.

    Returns the variance of that remainder. `prediction` is the old leader's, if there is none.
    """
    cdef Py_ssize_t i, k, size = (fit.dim + LANES - 1) // LANES
    cdef vec* row = <vec*>fit.row
    cdef vec* upper
    cdef vec before, old
    cdef double pivot, leverage, share, keep, gain, target, variance = 1, explained = 0
    for i in range(fit.rank):
        pivot, upper = fit.row[i], <vec*>row_of(fit, fit.upper, i)
        leverage = pivot * fit.variances[i]
        share = 1 / (variance + pivot * leverage)
        keep, gain = variance * share, leverage * share
        variance += pivot * leverage
        fit.variances[i] *= keep
        target = fit.targets[i]
        fit.targets[i] = keep * target + gain * (y - explained)
        explained += pivot * target
        # The first vector may reach left of the diagonal. Nothing reads what it leaves there.
        for k in range(<size_t>(i + 1) // LANES, size):
            before, old = row[k], upper[k]
            row[k], upper[k] = before - pivot * old, keep * old + gain * before
    prediction[0] = explained
    return variance


cdef inline bint is_rounding(Factor* fit, Py_ssize_t j, double variance) noexcept nogil:
    """Whether the remainder in column j is within the rounding of the columns that made it."""
    cdef double least = fit.row[j] * fit.row[j] / variance / (RESOLUTION * RESOLUTION)
    cdef double multiple
    cdef Py_ssize_t i
    if not least > fit.squares[j]:
        return True
    for i in range(fit.rank):
        multiple = row_of(fit, fit.upper, i)[j]
        if least <= multiple * multiple * fit.squares[i]:
            return True
    return False


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef inline void shrink_null_space(Factor* fit, const double* seen) noexcept nogil:
    """Reflect the basis so that only its first row sees the new direction. That row is dropped."""
    cdef Py_ssize_t k, first = fit.rank, largest = first
    cdef double* overlaps = fit.point
    cdef double share, length = 0
    for k in range(first, fit.dim):
        overlaps[k] = dot_from(fit, row_of(fit, fit.null, k), seen, first)
        length += overlaps[k] * overlaps[k]
        if fabs(overlaps[k]) > fabs(overlaps[largest]):
            largest = k
    swap(&overlaps[first], &overlaps[largest])
    for k in range(fit.dim):
        swap(row_of(fit, fit.null, first) + k, row_of(fit, fit.null, largest) + k)
    length = copysign(sqrt(length), overlaps[first])
    overlaps[first] += length
    memset(fit.row, 0, fit.dim * sizeof(double))
    for k in range(first, fit.dim):
        share = overlaps[k] / (length * overlaps[first])
        add_multiple(fit, share, row_of(fit, fit.null, k), fit.row)
    for k in range(first + 1, fit.dim):
        add_multiple(fit, -overlaps[k], fit.row, row_of(fit, fit.null, k))


cdef inline void add_direction(Factor* fit, double error, double variance) noexcept nogil:
    """If the remainder is more than rounding, make it a row of U, with its largest entry first."""
    cdef Py_ssize_t i, j, rank = fit.rank, chosen = rank
    for j in range(fit.dim):
        if j < rank or is_rounding(fit, j, variance):
            fit.row[j] = 0
        elif fabs(fit.row[j]) > fabs(fit.row[chosen]):
            chosen = j
    cdef double pivot = fit.row[chosen]
    if pivot == 0:
        return
    swap(&fit.row[rank], &fit.row[chosen])
    swap(&fit.squares[rank], &fit.squares[chosen])
    swap(&fit.order[rank], &fit.order[chosen])
    cdef double* row
    for i in range(fit.dim):
        row = row_of(fit, fit.upper if i < rank else fit.null, i)
        swap(&row[rank], &row[chosen])
    row = row_of(fit, fit.upper, rank)
    for j in range(rank, fit.dim):
        row[j] = fit.row[j] / pivot
    fit.targets[rank], fit.variances[rank] = error / pivot, variance / pivot / pivot
    shrink_null_space(fit, row)
    fit.rank += 1


cdef inline void substitute_back(Factor* fit) noexcept nogil:
    """Fill in the pivots' coordinates, given the others."""
    cdef Py_ssize_t i
    memset(fit.point, 0, fit.rank * sizeof(double))
    for i in range(fit.rank - 1, -1, -1):
        fit.point[i] = fit.targets[i] - dot_from(fit, row_of(fit, fit.upper, i), fit.point, i + 1)


cdef inline void solve_least_norm(Factor* fit) noexcept nogil:
    cdef Py_ssize_t k, size = fit.dim * sizeof(double)
    cdef const double* direction
    memset(fit.point, 0, size)
    substitute_back(fit)
    if fit.rank < fit.dim:
        # Only the free coordinates are taken from the projection. Whatever their error, the
        # second substitution then fits the data exactly.
        memset(fit.row, 0, size)
        for k in range(fit.rank, fit.dim):
            direction = row_of(fit, fit.null, k)
            add_multiple(fit, -dot_from(fit, direction, fit.point, 0), direction, fit.row)
        memcpy(fit.point, fit.row, size)
        substitute_back(fit)
    for k in range(fit.dim):
        fit.weights[<Py_ssize_t>fit.order[k]] = fit.point[k]


cdef inline double predict(const Factor* fit, const double* x) noexcept nogil:
    return lane_of(dot(shape_of(fit.dim, packed=False), <const vec*>fit.weights, <Row>x), 0)


cdef inline void add_row(
    Factor* fit, const double* x, double y, double* before, double* after
) noexcept nogil:
    """Write the leader's prediction before and after. At full rank those fall out of the rotation,
    so it is left to the caller to solve for the weights."""
    cdef Py_ssize_t j
    cdef double variance, explained
    if fit.rank == 0:
        fit.unit = lane_of(unit_for(largest_magnitude(shape_of(fit.dim, packed=False), <Row>x)), 0)
    for j in range(fit.dim):
        fit.row[j] = fit.unit * x[<Py_ssize_t>fit.order[j]]
    if fit.rank == fit.dim:
        variance = rotate_in(fit, fit.unit * y, &explained)
        before[0] = explained / fit.unit
        after[0] = y + (before[0] - y) / variance
        return
    before[0] = predict(fit, x)
    for j in range(fit.dim):
        fit.squares[j] += fit.row[j] * fit.row[j]
    variance = rotate_in(fit, fit.unit * y, &explained)
    add_direction(fit, fit.unit * y - explained, variance)
    out_of_line(solve_least_norm, fit)
    after[0] = predict(fit, x)
