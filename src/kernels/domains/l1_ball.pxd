# The points whose absolute coordinates sum to at most the radius.

from abi.nodes cimport L1_BALL, Domain
from kernels.domains.geometry cimport Geometry, Move, move_to, target
from kernels.domains.threshold cimport onto_simplex
from kernels.domains.vertices cimport share_among_best
from kernels.simd.elementary cimport absolute, ratio, with_sign
from kernels.simd.layout cimport Row, Shape
from kernels.simd.reductions cimport (
    Accumulator, add, empty_sum, feed, fold, largest_magnitude, starting_at, total,
)
from kernels.simd.vector cimport any_lane, bits, choose, less, maximum, splat, vec


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    """Project the magnitudes onto the simplex, and give them back their signs."""
    cdef Accumulator magnitudes = empty_sum(), largest = starting_at(0)
    cdef vec radius = splat(domain.radius)
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = target(shape, move, i)
        scratch[i] = absolute(point[i])
        add(shape, &magnitudes, scratch[i])
        feed(shape, &largest, maximum, scratch[i])
    cdef bits outside = less(radius, total(shape, magnitudes))
    if not any_lane(outside):
        return splat(1)
    cdef Move inward = move_to(scratch, fold(shape, largest, maximum))
    inward.hint = move.hint
    cdef vec mass = onto_simplex(shape, inward, radius, scratch)
    cdef vec correction = ratio(radius, mass) + (inward.offset - inward.offset)  # NaN on overflow
    for i in range(shape.size):
        point[i] = choose(outside, with_sign(correction * scratch[i], point[i]), point[i])
    return splat(1)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef vec best = 0.0 - largest_magnitude(shape, sums)
    cdef vec count = share_among_best(shape, sums, residues, best, True, point, scratch)
    return ratio(splat(domain.radius), count)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    return domain.radius * (0.0 - largest_magnitude(shape, sums))


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.project = L1_BALL, project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss
