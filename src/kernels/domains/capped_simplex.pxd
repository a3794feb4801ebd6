# The points between 0 and a cap in each coordinate that sum to the radius. No cap exceeds that.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN

from abi.nodes cimport CAPPED_SIMPLEX, Domain
from kernels.domains.caps cimport Filling, allowed_excess, fill, find_threshold
from kernels.domains.geometry cimport Geometry, Move, target
from kernels.simd.elementary cimport absolute, any_not_finite, positive
from kernels.simd.layout cimport Row, Shape, entry, inside, inside_or, shape_of, shared_entry
from kernels.simd.reductions cimport Accumulator, add, empty_sum, feed, fold, starting_at, total
from kernels.simd.summary cimport Extent, extent_of
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, equal, less, likely, maximum, minimum, only, out_of_line,
    splat, vec,
)

cdef enum:
    NEWTON_STEPS = 6  # that are tried without a bracket, from the last threshold


cdef inline bint settles_nearby(
    Shape shape, const Domain* domain, const vec* z, vec* threshold, vec* point
) noexcept nogil:
    """Whether Newton's method finds the point from this threshold, which it then replaces."""
    cdef vec step = splat(0), tolerance = allowed_excess(shape, domain)
    cdef Filling found
    cdef bits unfinished
    for _ in range(NEWTON_STEPS):
        found = fill(shape, domain, False, z, threshold[0], step, point)
        unfinished = ~at_most(absolute(found.excess), tolerance)
        if not any_lane(unfinished):
            threshold[0] += step
            return True
        if any_lane(unfinished & ~positive(found.slope)):
            break
        step += only(unfinished, found.excess / found.slope)
    return False


cdef inline vec search_in_layout(
    Shape shape, const Domain* domain, vec* z, const vec* guess, vec* point
) noexcept nogil:
    cdef Accumulator lows = starting_at(INFINITY), highs = starting_at(-INFINITY)
    cdef Accumulator shares = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &lows, minimum, inside_or(shape, i, z[i], INFINITY))
        feed(shape, &highs, maximum, inside_or(shape, i, z[i], -INFINITY))
        add(shape, &shares, z[i] * (1.0 / shape.dim))
    cdef vec low = fold(shape, lows, minimum), high = fold(shape, highs, maximum)
    cdef vec all_free = total(shape, shares) - domain.radius / shape.dim
    if any_not_finite(0.0 * low + 0.0 * high) or any_lane(~equal(all_free, all_free)):
        return splat(NAN)
    return find_threshold(
        shape, domain, False, z, maximum(low - domain.radius, splat(-DBL_MAX)), high,
        guess[0] if guess else all_free, point,
    )


cdef inline vec search_threshold(
    const Domain* domain, bint packed, vec* z, const vec* guess, vec* point
) noexcept nogil:
    """Write the point, and return its threshold, which is NaN unless the scores are finite."""
    if packed:
        return search_in_layout(shape_of(domain.dim, packed=True), domain, z, guess, point)
    return search_in_layout(shape_of(domain.dim, packed=False), domain, z, guess, point)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t i
    if not move.hint:  # the offset is the greatest entry, which may be far from those that matter
        move.offset = splat(0)
    for i in range(shape.size):
        scratch[i] = inside(shape, i, target(shape, move, i))
    if move.hint and likely(settles_nearby(shape, domain, scratch, move.hint, point)):
        return splat(1)
    # The call gets copies: an address would keep an inlined loop's state out of registers.
    cdef Domain copy = domain[0]
    cdef vec guess = move.hint[0] if move.hint else splat(0)
    cdef vec threshold = out_of_line(
        search_threshold, &copy, shape.packed, scratch, &guess if move.hint else NULL, point
    )
    if move.hint:
        move.hint[0] = threshold
    return 1.0 + 0.0 * threshold


cdef inline vec marginal_cost(Shape shape, const Domain* domain, Row costs) noexcept nogil:
    """The least cost at which the caps suffice, by bisection among the costs."""
    cdef Extent extent = extent_of(shape, costs)
    cdef vec low = extent.least, high = extent.greatest
    cdef vec cost, middle, needed = domain.radius - allowed_excess(shape, domain)
    cdef Accumulator masses, below, above
    cdef bits is_cheap, suffices, unfinished
    cdef Py_ssize_t i
    while any_lane(less(low, high)):
        unfinished, middle = less(low, high), 0.5 * low + 0.5 * high
        middle = choose(less(middle, high), middle, low)
        masses, below, above = empty_sum(), starting_at(-INFINITY), starting_at(INFINITY)
        for i in range(shape.size):
            cost = inside_or(shape, i, entry(shape, costs, i), INFINITY)
            is_cheap = at_most(cost, middle)
            add(shape, &masses, only(is_cheap, shared_entry(shape, domain.upper, i)))
            feed(shape, &below, maximum, choose(is_cheap, cost, low))
            feed(shape, &above, minimum, choose(less(middle, cost), cost, high))
        suffices = at_most(needed, total(shape, masses))
        high = choose(unfinished & suffices, fold(shape, below, maximum), high)
        low = choose(unfinished & ~suffices, fold(shape, above, minimum), low)
    return low


cdef inline vec by_side(vec cost, vec marginal, double below, vec at, double above) noexcept nogil:
    at = choose(less(marginal, cost), splat(above), at)
    return choose(less(cost, marginal), splat(below), at)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    """The cheapest coordinates are filled, and those at the margin share the rest evenly."""
    cdef vec marginal = out_of_line(marginal_cost, shape, domain, sums)
    cdef double far = 2 * domain.radius
    cdef Py_ssize_t i
    if residues:  # they break the ties
        for i in range(shape.size):
            point[i] = by_side(entry(shape, sums, i), marginal, -DBL_MAX, residues[i], DBL_MAX)
        sums, marginal = point, out_of_line(marginal_cost, shape, domain, point)
    for i in range(shape.size):
        scratch[i] = by_side(entry(shape, sums, i), marginal, far, splat(0), -far)
    find_threshold(shape, domain, False, scratch, splat(-far), splat(far / 2), splat(0), point)
    return splat(1)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    cdef vec cost, w, marginal = out_of_line(marginal_cost, shape, domain, sums)
    cdef Accumulator losses = empty_sum(), masses = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        cost = entry(shape, sums, i)
        w = only(less(cost, marginal), shared_entry(shape, domain.upper, i))
        add(shape, &losses, w * cost)
        add(shape, &masses, w)
    return total(shape, losses) + marginal * (domain.radius - total(shape, masses))


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.info.shift_invariant = CAPPED_SIMPLEX, True
    geometry.info.has_bounds, geometry.project = True, project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss
