# At full rank, a factor can take in many rows at once. Over the rounds, an entry of U is a running
# sum divided by another, and running sums fit in lanes: each lane takes DEPTH rounds in a row, and
# then starts from the totals of the lanes before it.

from kernels.formulas.factor cimport Factor, row_of
from kernels.losses cimport squared
from kernels.simd.layout cimport shape_of
from kernels.simd.reductions cimport fold_lanes, plus
from kernels.simd.rows cimport offsets_of_lanes
from kernels.simd.vector cimport (
    LANES, exchange, gather, lane_numbers, lane_of, less, only, prefetch, splat, vec,
)

cdef enum:
    DEPTH = 8
    WIDTH = 4  # columns that are worked on together, to fill each other's waits

cdef struct Column:
    vec rounds[DEPTH]


cdef inline vec across_lanes(vec own, vec* whole) noexcept nogil:
    """Add every lane's `own` sum to `whole`. Returns its value as each lane's rounds begin."""
    cdef vec other, start = whole[0]
    cdef int k
    for k in range(3):
        if 1 << k < LANES:
            other = exchange(own, 1 << k)
            start += only(less(exchange(lane_numbers(), 1 << k), lane_numbers()), other)
            own += other
    whole[0] += own
    return start


cdef inline void sum_products(
    const Column* gains, const Column* columns, int width, vec* sums
) noexcept nogil:
    cdef int j, k
    for j in range(width):
        sums[j] = gains.rounds[0] * columns[j].rounds[0]
    for k in range(1, DEPTH):
        for j in range(width):
            sums[j] += gains.rounds[k] * columns[j].rounds[k]


cdef inline void eliminate(
    const Column* gains, const Column* factors, double share, Column* columns, double* upper,
    int width,
) noexcept nogil:
    """Take a pivot out of `width` columns, and update their entries in its row of U."""
    cdef vec running[WIDTH]
    cdef vec whole, old, gain, factor
    cdef int j, k
    sum_products(gains, columns, width, running)
    for j in range(width):
        whole = splat(upper[j])
        running[j] = across_lanes(running[j], &whole)
        upper[j] = share * lane_of(whole, 0)
    for k in range(DEPTH):
        gain, factor = gains.rounds[k], factors.rounds[k]
        for j in range(width):
            old = columns[j].rounds[k]
            columns[j].rounds[k] = old - factor * running[j]
            running[j] += gain * old


cdef inline double add_rows_at_once(
    Factor* fit, const double* x, const double* y, Column* columns, double* predictions
) noexcept nogil:
    """Take in LANES * DEPTH rows, and write the leader's prediction before each. Returns the sum
    of their losses before they were learned, less that after."""
    cdef Py_ssize_t i, j, first, dim = fit.dim
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t offsets[LANES]
    cdef Column pivots, gains, factors, outcomes, errors, explained, precisions
    cdef double share
    cdef vec whole, running, inverse, loss, unit = splat(fit.unit), saved = splat(0)
    cdef double* upper
    cdef int k, lane
    offsets_of_lanes(DEPTH * dim, LANES, row_offsets)
    offsets_of_lanes(DEPTH, LANES, offsets)
    for k in range(DEPTH):
        for j in range(dim):
            first = k * dim + <Py_ssize_t>fit.order[j]
            columns[j].rounds[k] = unit * gather(x + first, row_offsets)
        outcomes.rounds[k] = gather(y + k, offsets)
        explained.rounds[k], precisions.rounds[k] = splat(0), splat(1)

    for i in range(dim):
        for k in range(LANES * DEPTH // 8):  # the next rounds, a cache line of 8 entries at a time
            prefetch(x + LANES * DEPTH * (dim + i) + 8 * k)
        pivots, upper = columns[i], row_of(fit, fit.upper, i)
        for k in range(DEPTH):
            gains.rounds[k] = precisions.rounds[k] * (pivots.rounds[k] * fit.variances[i])
            errors.rounds[k] = unit * outcomes.rounds[k] - explained.rounds[k]

        whole = splat(1)
        sum_products(&gains, &pivots, 1, &running)
        running = across_lanes(running, &whole)
        inverse = splat(1) / running
        for k in range(DEPTH):
            factors.rounds[k] = pivots.rounds[k] * inverse
            precisions.rounds[k] *= running
            running += gains.rounds[k] * pivots.rounds[k]
            inverse = splat(1) / running
            precisions.rounds[k] *= inverse
        share = 1 / lane_of(whole, 0)
        fit.variances[i] *= share

        whole = splat(fit.targets[i])
        sum_products(&gains, &errors, 1, &running)
        running = across_lanes(running, &whole)
        for k in range(DEPTH):
            explained.rounds[k] += factors.rounds[k] * running
            running += gains.rounds[k] * errors.rounds[k]
        fit.targets[i] = share * lane_of(whole, 0)

        first = i + 1 + (dim - i - 1) % WIDTH
        for j in range(i + 1, first):
            eliminate(&gains, &factors, share, columns + j, upper + j, 1)
        while first < dim:
            eliminate(&gains, &factors, share, columns + first, upper + first, WIDTH)
            first += WIDTH

    unit = splat(1 / fit.unit)
    for k in range(DEPTH):
        loss = squared(unit * explained.rounds[k], outcomes.rounds[k]).loss
        saved += loss - loss * precisions.rounds[k] * precisions.rounds[k]
        for lane in range(LANES):
            predictions[lane * DEPTH + k] = lane_of(unit * explained.rounds[k], lane)
    return lane_of(fold_lanes(shape_of(LANES, packed=False), plus, saved), 0)
