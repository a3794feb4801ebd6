# The points with A w <= b between a lower and an upper bound. The domain's arrays are A and b, and
# its radius is a length at which the set has a feature, at least that of its point nearest to 0.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free

from abi.nodes cimport Domain
from kernels.domains.active_set cimport NOISE, ActiveSet, open_active_set, solve, within_bounds
from kernels.domains.geometry cimport Geometry, Move, write_target
from kernels.domains.reals cimport infinitely_far
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport Row, Shape, copy_row, fixed, shape_of
from kernels.simd.reductions cimport dot, largest_magnitude, square_norm, unit_for
from kernels.simd.rows cimport allocate
from kernels.simd.vector cimport any_lane, bits, equal, lane_of, less, only, out_of_line, splat, vec

cdef extern from *:
    const double LONG_STEP "0x1p64"  # in sizes of the set: no finite step could end lower
    const double WITHIN_REACH "0x1p16"  # a slope that carries it farther is more than rounding
    const double HEADROOM "0x1p-200"  # keeps the multipliers of the largest targets finite


cdef inline vec nearest(
    const Domain* domain, double unit, vec* z, vec* point, bint is_nearby
) noexcept nogil:
    """Project z onto the set times `unit`. Returns the point's scale: 1, or NaN on failure.

    `is_nearby` says that `point` holds a recent projection, whose face is a good guess.
    """
    cdef Shape shape = fixed(shape_of(domain.dim, packed=False), packed=False, is_long=False)
    cdef ActiveSet active
    cdef void* memory = open_active_set(shape, &domain.arrays[0], &active)
    cdef Py_ssize_t i
    if not memory:
        return splat(NAN)
    cdef double reach = lane_of(largest_magnitude(shape, z), 0)
    active.z, active.w = z, point
    active.negligible = DBL_EPSILON * DBL_EPSILON * min(reach, unit * domain.radius)
    copy_row(shape, <Row>domain.lower, splat(unit), active.lower)
    copy_row(shape, <Row>domain.upper, splat(unit), active.upper)
    for i in range(domain.arrays[1].columns):
        active.b[i] = unit * domain.arrays[1].data[i]
    cdef bint is_finite = not any_not_finite(square_norm(shape, z, splat(0)))
    cdef bint solved = is_finite and solve(shape, &active, is_nearby)
    # Refinement only approaches a corner at the origin.
    cdef bits is_apart = less(splat(NOISE * active.negligible), largest_magnitude(shape, point))
    for i in range(shape.size):
        point[i] = within_bounds(&active, i, only(is_apart, point[i])) if solved else splat(NAN)
    free(memory)
    return splat(1 if solved else NAN)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    write_target(shape, move, scratch)
    if any_lane(less(largest_magnitude(shape, scratch), splat(1e250))):
        return out_of_line(nearest, domain, 1, scratch, point, move.hint != NULL)
    copy_row(shape, scratch, splat(HEADROOM), scratch)
    cdef vec scale = out_of_line(nearest, domain, HEADROOM, scratch, point, False)
    copy_row(shape, point, splat(1 / HEADROOM), point)
    return scale


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    """A long enough step against the loss projects onto its best point of least norm.

    How long depends on the size of that point, so the step grows until it stays behind."""
    cdef vec scale, unit, size = splat(domain.radius)
    cdef Py_ssize_t i
    copy_row(shape, sums, unit_for(largest_magnitude(shape, sums)), scratch)
    copy_row(shape, scratch, splat(-LONG_STEP), scratch)
    while any_lane(less(size, splat(INFINITY))):
        unit = unit_for(size)
        scale = out_of_line(nearest, domain, lane_of(unit, 0), scratch, point, False)
        size = largest_magnitude(shape, point)
        if not any_lane(less(splat(WITHIN_REACH), size)):
            copy_row(shape, point, splat(1) / unit, point)
            return scale
        size /= unit
    for i in range(shape.size):
        point[i] = infinitely_far(-point[i])
    return splat(1)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    cdef void* memory
    cdef vec* point = allocate(2 * shape.size, &memory)
    if not memory:
        return splat(NAN)
    cdef vec loss = minimize_linear(shape, domain, sums, NULL, point, point + shape.size)
    if any_lane(equal(largest_magnitude(shape, point), splat(INFINITY))):
        loss = splat(-INFINITY)
    else:
        loss *= dot(shape, point, sums)
    free(memory)
    return loss


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.wide_only, geometry.info.has_bounds, geometry.info.array_count = True, True, 2
    geometry.project = project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss
