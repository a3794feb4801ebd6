# Spreading the radius over coordinates that have caps. Given a score z for each, the answer is
#
#   Euclidean:  w = clip(z - threshold, 0, cap)
#   entropic:   w = cap * exp(min(z - threshold, 0))
#
# for the threshold at which w sums to the radius. That sum falls as the threshold rises, but is not
# convex in it, so Newton's method needs a bracket (Cominetti, Mascarenhas and Silva 2014).

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY

from abi.nodes cimport Domain
from kernels.simd.elementary cimport LOG2_E, absolute, add_exactly, exp2_product, log, positive
from kernels.simd.layout cimport Shape, shared_entry
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, equal, less, maximum, minimum, only, splat, unlikely, vec,
)

cdef enum:
    SUMMED_AT_ONCE = 256  # vectors. Equal caps round alike, so a longer sum would drift

cdef struct Filling:
    vec excess  # of the point's sum over the radius
    vec slope  # at which that falls as the threshold rises


cdef inline vec allowed_excess(Shape shape, const Domain* domain) noexcept nogil:
    """What rounding may leave."""
    cdef Py_ssize_t ulps = 5 + min(shape.size, <Py_ssize_t>SUMMED_AT_ONCE) // 4
    return splat(ulps * DBL_EPSILON * domain.radius)


cdef inline Filling fill(
    Shape shape, const Domain* domain, bint entropic, const vec* z, vec threshold, vec residue,
    vec* point,
) noexcept nogil:
    """Write the point for threshold + residue. Their sum would round off its small coordinates."""
    cdef const double* caps = domain.upper
    cdef Accumulator masses, slopes = empty_sum()
    cdef vec cap, above, w, excess = splat(-domain.radius)
    cdef Py_ssize_t i, first, last = 0
    while last < shape.size:
        first, last, masses = last, min(last + SUMMED_AT_ONCE, shape.size), empty_sum()
        for i in range(first, last):
            cap, above = shared_entry(shape, caps, i), (z[i] - threshold) - residue
            if entropic:
                w = cap * exp2_product(minimum(splat(0), above), splat(LOG2_E))
                add(shape, &slopes, only(less(above, splat(0)), w))
            else:
                w = minimum(cap, maximum(splat(0), above))
                add(shape, &slopes, only(equal(w, above), splat(1)))
            point[i] = w
            add(shape, &masses, w)
        excess += total(shape, masses)
    return Filling(excess=excess, slope=total(shape, slopes))


cdef inline vec find_threshold(
    Shape shape, const Domain* domain, bint entropic, vec* z, vec low, vec high, vec guess,
    vec* point,
) noexcept nogil:
    """Write the point, and return its threshold, which lies between `low` and `high`. z is spoiled.

    Newton's step is exact once it starts among the right coordinates. Where it would leave the
    bracket, the secant's is taken. A step that fails to halve the excess is followed by one that
    takes at least an eighth off the bracket.
    """
    cdef vec tolerance = allowed_excess(shape, domain)
    cdef double unit = 1 if entropic else domain.radius / shape.dim  # of the scores
    cdef vec resolution = splat(max(DBL_EPSILON * unit, 1e-320))
    cdef vec threshold = minimum(maximum(guess, low), high), residue = splat(0), origin = splat(0)
    cdef vec surplus = splat(domain.radius), shortfall = surplus  # at `low` and at `high`
    cdef vec error, blur, shift, step, share, margin, moved, rest, promised = splat(INFINITY)
    cdef bits is_low, is_narrow, unfinished, is_trusted, by_newton
    cdef Filling found
    cdef Py_ssize_t i
    while True:
        found = fill(shape, domain, entropic, z, threshold, residue, point)
        is_low, error = positive(found.excess), absolute(found.excess)
        low, surplus = choose(is_low, threshold, low), choose(is_low, error, surplus)
        high, shortfall = choose(is_low, high, threshold), choose(is_low, shortfall, error)
        blur = DBL_EPSILON * absolute(threshold)
        is_narrow = at_most(high - low, 16.0 * blur + resolution)
        unfinished = less(tolerance, error) & ~(is_narrow & at_most(blur, resolution))
        if not any_lane(unfinished):
            break
        if unlikely(any_lane(unfinished & is_narrow)):  # a large offset hides the remaining digits
            shift = only(unfinished & is_narrow, threshold)
            for i in range(shape.size):
                z[i] -= shift
            blur = 2 * DBL_EPSILON * absolute(shift)
            low, high = (low - shift) - blur, (high - shift) + blur
            threshold, origin = threshold - shift, origin + shift

        step = found.excess / found.slope
        if entropic:
            step = -log(1.0 - step)
        is_trusted = less(error, promised)
        by_newton = is_trusted & less(absolute(step), high - low)
        promised = choose(is_trusted, 0.5 * error, splat(INFINITY))
        moved, rest = threshold, splat(0)
        add_exactly(&moved, &rest, residue + step)
        margin = choose(is_trusted, splat(1e-3), splat(0.125))
        share = minimum(maximum(surplus / (surplus + shortfall), margin), 1.0 - margin)
        moved = choose(by_newton, moved, (1.0 - share) * low + share * high)
        threshold = choose(unfinished, moved, threshold)
        residue = choose(unfinished, only(by_newton, rest), residue)
    return origin + threshold
