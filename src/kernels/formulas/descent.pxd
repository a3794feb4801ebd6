# A step of projected gradient descent: w <- project(w - eta g).

from abi.nodes cimport BALL, REALS, SQUARED
from kernels.domains.ball cimport scale_for_ball, settle_in_ball
from kernels.domains.geometry cimport Move
from kernels.domains.projection cimport project
from kernels.rule cimport Pack, Round
from kernels.simd.layout cimport Shape
from kernels.simd.summary cimport PendingStep, take_whole_step
from kernels.simd.vector cimport (
    any_lane, assume, bits, choose, less, maximum, minimum, root, splat, unlikely, vec,
)


cdef inline void descend_lazily(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    """Without a constraint, or in a ball, where the projection changes only the scale.

    The new norm follows from products that are already known, so its root is under way while
    the point is written. A row whose square is out of range gets a pass of its own.
    """
    cdef PendingStep pending = PendingStep(round.x, round.slope * (eta * pack.inverse_scale))
    if round.loss == SQUARED and not shape.is_long:  # the same, without waiting for the scale
        pending.step = 2.0 * eta * (round.products.wx - round.y * pack.inverse_scale)
    cdef vec radius = splat(pack.domain.radius)
    cdef vec square = round.products.ww + pending.step * (
        pending.step * round.square - 2.0 * round.products.wx
    )
    if shape.defers:
        pack.pending = pending
    else:
        take_whole_step(shape, &pending, pack.point)
    if pack.domain.kind == REALS:
        return
    # Inside the ball there is no root to wait for. Soon after a projection that would be a guess.
    cdef bits tame = less(splat(1e-280), minimum(square, round.square))
    if not pack.recent_projections:
        if not any_lane(~(tame & less(square * pack.scale * pack.scale, 0.999 * radius * radius))):
            return
    cdef vec inverse_scale = maximum(root(square) * (splat(1) / radius), pack.inverse_scale)
    cdef bint projects = any_lane(less(pack.inverse_scale, inverse_scale))
    pack.recent_projections = pack.recent_projections << 4 | projects
    tame &= less(square, splat(1e280)) & less(inverse_scale, splat(1e100))
    cdef vec scale = scale_for_ball(pack.scale, square, radius)
    if unlikely(any_lane(~tame)):
        if shape.defers:
            take_whole_step(shape, &pack.pending, pack.point)
        shape.broadcasts = False  # the point is now read as a row
        scale = settle_in_ball(shape, pack.scale, radius, pack.point, ~tame, scale)
        inverse_scale = choose(tame, inverse_scale, splat(1))
    pack.scale, pack.inverse_scale = scale, inverse_scale


cdef inline void descend(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    assume(pack.point != NULL)
    cdef Move move = Move(
        base=pack.point, direction=round.x, step=eta * round.slope, offset=round.offset,
        centred=True, hint=&pack.threshold,
    )
    if pack.domain.kind in (REALS, BALL):
        descend_lazily(shape, pack, round, eta)
    else:
        pack.scale = project(shape, pack.domain, move, pack.point, pack.scratch)
