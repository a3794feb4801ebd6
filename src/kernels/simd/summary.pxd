# One pass over a row that finds all that a round needs of it.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from kernels.simd.layout cimport Row, Shape, entry, inside_or
from kernels.simd.reductions cimport Accumulator, add, feed, fold, starting_at, total
from kernels.simd.vector cimport LANES, as_bits, bits, maximum, minimum, prefetch, splat, vec

cdef struct Extent:
    # Of a row x. The least and greatest entry are found only if asked for, and are otherwise 0.
    vec square  # norm(x)^2; NaN if any entry is
    vec least, greatest

cdef struct Products:
    # Of a row x and a point w.
    vec wx
    vec wxx  # only with the extremes
    vec ww  # only without them

cdef struct Checksum:
    # Fletcher's two accumulator sums. The second notices entries that swap places.
    bits first, second

cdef struct PendingStep:
    # A step along a row that has yet to be taken off a point.
    Row row
    vec step

cdef struct Summary:
    # All that one pass over a row can find. The compiler drops what a rule does not use.
    Extent extent
    Products products


cdef inline Checksum empty_checksum() noexcept nogil:
    cdef Checksum checksum
    checksum.first = checksum.second = as_bits(splat(0))
    return checksum


cdef inline void check_in(Checksum* checksum, vec x) noexcept nogil:
    checksum.first += as_bits(x) ^ (as_bits(x) >> 31)  # or two changes of sign would cancel
    checksum.second += checksum.first


cdef inline unsigned long long digest_of(Checksum checksum) noexcept nogil:
    cdef unsigned long long words[2 * LANES]
    cdef unsigned long long digest = 0
    cdef int i
    memcpy(words, &checksum, sizeof(words))
    for i in range(2 * LANES):
        digest = (digest + words[i]) * 0x9E3779B97F4A7C15ULL
    return digest


cdef inline void take_step(
    Shape shape, PendingStep pending, vec* point, Py_ssize_t i
) noexcept nogil:
    point[i] -= pending.step * entry(shape, pending.row, i)


cdef inline void take_whole_step(Shape shape, PendingStep* pending, vec* point) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        take_step(shape, pending[0], point, i)
    pending.step = splat(0)


cdef inline Summary step_and_summarize(
    Shape shape, Row row, vec* point, bint extremes, Checksum* checksum, const PendingStep* pending
) noexcept nogil:
    # From +0, each product is fused with the sum before it, however the loop is unrolled.
    cdef Accumulator xx = starting_at(0), wx = xx, wxx = xx, ww = xx
    cdef Accumulator least = starting_at(INFINITY), greatest = starting_at(-INFINITY)
    cdef Summary summary
    cdef Checksum local_checksum
    cdef PendingStep local_step
    cdef vec x, w
    cdef Py_ssize_t i
    if checksum:  # a local stays in registers
        local_checksum = checksum[0]
    if pending:
        local_step = pending[0]
    for i in range(shape.size):
        x = entry(shape, row, i)
        add(shape, &xx, x * x)
        if not shape.packed:
            prefetch(&row[i] + 4096 // sizeof(vec))  # so that memory works through the other passes
        if checksum:
            check_in(&local_checksum, x)
        if pending:
            take_step(shape, local_step, point, i)
        w = point[i] if point else splat(0)
        add(shape, &wx, w * x)
        if extremes:
            add(shape, &wxx, w * x * x)
            feed(shape, &least, minimum, inside_or(shape, i, x, INFINITY))
            feed(shape, &greatest, maximum, inside_or(shape, i, x, -INFINITY))
        else:
            add(shape, &ww, w * w)
    if checksum:
        checksum[0] = local_checksum
    summary.products = Products(wx=total(shape, wx), wxx=total(shape, wxx), ww=total(shape, ww))
    summary.extent = Extent(
        square=total(shape, xx),
        least=fold(shape, least, minimum) if extremes else splat(0),
        greatest=fold(shape, greatest, maximum) if extremes else splat(0),
    )
    return summary


cdef inline Summary summarize(
    Shape shape, Row row, const vec* point, bint extremes, Checksum* checksum
) noexcept nogil:
    return step_and_summarize(shape, row, <vec*>point, extremes, checksum, NULL)


cdef inline Extent extent_of(Shape shape, Row row) noexcept nogil:
    return summarize(shape, row, NULL, True, NULL).extent
