# The points of Euclidean norm at most the radius.

from abi.nodes cimport BALL, Domain
from kernels.domains.geometry cimport Geometry, Move, target
from kernels.simd.elementary cimport ratio
from kernels.simd.layout cimport Row, Shape, entry
from kernels.simd.reductions cimport (
    Accumulator, add, careful_norm, dot, empty_sum, largest_magnitude, square_norm, total, unit_for,
    unsafe_square,
)
from kernels.simd.vector cimport any_lane, bits, choose, less, minimum, root, splat, unlikely, vec


cdef inline vec scale_for_ball(vec unit, vec square, vec radius) noexcept nogil:
    # radius / norm, in a form whose root and quotient need not wait for each other
    return minimum(root(square) * (radius / square), unit)


cdef inline bits is_extreme(vec square, vec scale) noexcept nogil:
    return unsafe_square(square) | less(scale, splat(1e-100))


cdef inline vec settle_in_ball(
    Shape shape, vec unit, vec radius, vec* point, bits extreme, vec other_scale
) noexcept nogil:
    """Project unit * point where `extreme`, in the array itself and at any magnitude."""
    cdef vec tame = unit_for(largest_magnitude(shape, point))
    cdef vec tame_norm = root(square_norm(shape, point, tame))
    cdef bits outside = less(radius, tame_norm * unit / tame)
    cdef vec settled
    cdef Py_ssize_t i
    for i in range(shape.size):
        settled = choose(outside, point[i] * tame / tame_norm * radius, point[i] * unit)
        point[i] = choose(extreme, settled, point[i])
    return choose(extreme, splat(1), other_scale)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    cdef Accumulator squares = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = target(shape, move, i)
        add(shape, &squares, point[i] * point[i])
    cdef vec square = total(shape, squares), radius = splat(domain.radius)
    cdef vec scale = scale_for_ball(splat(1), square, radius)
    cdef bits extreme = is_extreme(square, scale)
    if unlikely(any_lane(extreme)):
        return settle_in_ball(shape, splat(1), radius, point, extreme, scale)
    return scale


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef vec unit = unit_for(largest_magnitude(shape, sums))
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = 0.0 - unit * entry(shape, sums, i)
    return ratio(splat(domain.radius), root(dot(shape, point, point)))


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    return 0.0 - domain.radius * careful_norm(shape, sums)


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.project = BALL, project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss
