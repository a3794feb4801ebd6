# Projecting onto any domain.

from abi.nodes cimport BALL, BOX, CAPPED_SIMPLEX, L1_BALL, REALS, SIMPLEX, Domain
from kernels.domains cimport ball, box, capped_simplex, l1_ball, reals, simplex
from kernels.domains.geometry cimport Move, geometry_of
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport any_lane, equal, splat, unlikely, vec


cdef inline vec project_by_pointer(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    # The call gets copies: an inlined loop could not keep in registers what a call may change.
    cdef Domain copy = domain[0]
    cdef vec* kept = move.hint
    cdef vec hint = kept[0] if kept else splat(0)
    move.hint = &hint if kept else NULL
    if not domain.shift_invariant:
        move.offset = splat(0)
    cdef vec scale = geometry_of(domain).project(shape, &copy, move, point, scratch)
    if kept:
        kept[0] = hint
    return scale


cdef inline vec project_unscaled(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    """Outside a ball, descent takes its next step from the array and ignores the scale."""
    cdef vec scale = project_by_pointer(shape, domain, move, point, scratch)
    cdef Py_ssize_t i
    if unlikely(any_lane(~equal(scale, splat(1)))):
        for i in range(shape.size):
            point[i] *= scale
    return splat(1)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    """The same with the usual domains inlined, for rules whose round is little else."""
    if domain.kind == SIMPLEX or shape.is_held:  # no other projection keeps a point in registers
        return simplex.project(shape, domain, move, point, scratch)
    if domain.kind == CAPPED_SIMPLEX:
        return capped_simplex.project(shape, domain, move, point, scratch)
    if domain.kind not in (BALL, BOX, L1_BALL, REALS):
        return project_unscaled(shape, domain, move, point, scratch)
    move.offset = splat(0)
    if domain.kind == BALL:
        return ball.project(shape, domain, move, point, scratch)
    if domain.kind == BOX:
        return box.project(shape, domain, move, point, scratch)
    if domain.kind == L1_BALL:
        return l1_ball.project(shape, domain, move, point, scratch)
    return reals.project(shape, domain, move, point, scratch)
