# The mixture of the members' points, with the weights of a master that has their losses.
#
# Either each member faces the loss itself, or all share the gradient at the mixture.

from abi.nodes cimport (
    FORECAST, FUNCTION, LAZY, LOSS_TIE, OWN_LOSSES, PACKABLE, SQUARED_DISTANCE, has_master,
)
from kernels.feedback.full cimport linear_loss, loss_at
from kernels.feedback.play cimport play
from kernels.formulas.members cimport (
    TIE, expert_row, first_member, master_of, mix_points, mix_weights, place_in, spread_loss,
)
from kernels.losses cimport tangent_at
from kernels.rule cimport Loss, Outcome, Pack, Round, Rule, update_point
from kernels.simd.elementary cimport absolute, all_lanes, no_lanes
from kernels.simd.layout cimport copy_row
from kernels.simd.reductions cimport dot
from kernels.simd.summary cimport Extent, extent_of
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, lane_of, only, out_of_line, splat, unlikely, vec,
)


cdef inline bits are_tied(vec values, vec first, double tolerance) noexcept nogil:
    return at_most(absolute(values - first), tolerance * absolute(first))


cdef inline vec coordinate(const Pack* member, Py_ssize_t i) noexcept nogil:
    if member.shape.packed:
        return member.scale * member.point[i]
    return member.scale * (<const double*>member.point)[i]


cdef inline bits stand_together(const Pack* pack) noexcept nogil:
    """Where all members are at one point. Usually the first coordinate shows that they are not."""
    cdef bits tied = all_lanes()
    cdef Pack* member
    cdef vec first
    cdef Py_ssize_t i
    for i in range(pack.shape.dim):
        member = first_member(pack)
        while member:
            if i == 0:
                update_point(member)
            if member == first_member(pack):
                first = coordinate(member, i)
                first = first if pack.shape.packed else splat(lane_of(first, 0))
            tied &= are_tied(coordinate(member, i), first, TIE)
            if not any_lane(tied) or not pack.shape.packed and any_lane(~tied):
                return no_lanes()
            member = member.sibling
    return tied


cdef inline vec of_expert(const Pack* pack, const vec* row, Py_ssize_t k) noexcept nogil:
    return row[k] if pack.shape.packed else splat((<const double*>row)[k])


cdef inline bits are_alike(const Pack* pack, const vec* row, double tolerance) noexcept nogil:
    """Where all experts have one number. Usually the ends of the row show that they do not."""
    cdef vec first = of_expert(pack, row, 0)
    cdef vec last = of_expert(pack, row, master_of(pack).shape.dim - 1)
    if not any_lane(are_tied(last, first, tolerance)):
        return no_lanes()
    cdef Extent extent = extent_of(master_of(pack).shape, row)
    return are_tied(extent.least, first, tolerance) & are_tied(extent.greatest, first, tolerance)


cdef inline bits play_members(Pack* pack, const Loss* loss) noexcept nogil:
    """Write their losses in the first row, and their predictions in the second. Returns the lanes
    that learned."""
    cdef Pack* member = first_member(pack)
    cdef Outcome outcome
    cdef Loss spread
    if pack.spread:
        spread_loss(pack, loss, &spread)
    while member:
        outcome = play(member, loss if member.shape.packed == pack.shape.packed else &spread)
        place_in(expert_row(pack, 0), pack, member)[0] = outcome.loss
        place_in(expert_row(pack, 1), pack, member)[0] = outcome.prediction
        member = member.sibling
    return outcome.active


cdef inline vec teach_master(Pack* pack, const Loss* loss, bits active, bits tied) noexcept nogil:
    """Members that are tied differ by rounding, which a scale-free master would take seriously.
    So do the losses of different points in a round that charges all alike.

    Returns 0, or NaN if a member or the master has refused the round.
    """
    cdef Pack* master = master_of(pack)
    cdef vec* losses = expert_row(pack, 0)
    cdef vec first = of_expert(pack, losses, 0)
    cdef Py_ssize_t i
    tied |= are_alike(pack, losses, LOSS_TIE)
    for i in range(master.shape.size if unlikely(any_lane(tied)) else 0):
        losses[i] = choose(tied, first + 0.0 * losses[i], losses[i])
    cdef Loss lesson = linear_loss(master, losses, active, loss.audited, loss.t)
    return 0.0 * play(master, &lesson).loss


cdef inline Outcome play_own_losses(Pack* pack, const Loss* loss) noexcept nogil:
    """The mixture's prediction is that of the members, mixed. So its point is seldom needed."""
    cdef Pack* master = master_of(pack)
    cdef bint of_prediction = loss.kind != FUNCTION and loss.kind != SQUARED_DISTANCE
    cdef bits tied = no_lanes() if loss.feedback == FORECAST else stand_together(pack)
    cdef Outcome outcome
    if not of_prediction:
        update_point(pack)
        outcome.loss = out_of_line(loss_at, pack, pack.point, pack.scale, loss, &outcome.prediction)
    outcome.active = play_members(pack, loss)
    update_point(master)
    if of_prediction:
        outcome.prediction = master.scale * dot(master.shape, master.point, expert_row(pack, 1))
        outcome.loss = tangent_at(loss.kind, loss.quantile, outcome.prediction, loss.y).loss
    if loss.feedback == FORECAST:
        tied = are_alike(pack, expert_row(pack, 1), TIE)
        if loss.forecasts.with_weights:
            mix_weights(pack, master.point, master.scale)
    outcome.loss = only(outcome.active, outcome.loss)
    outcome.loss += teach_master(pack, loss, outcome.active, tied)
    pack.age += only(outcome.active, splat(1))
    return outcome


cdef inline void share_gradient(Pack* pack, const Round* round) noexcept nogil:
    copy_row(pack.shape, round.x, round.slope, pack.scratch)
    cdef Loss loss = linear_loss(pack, pack.scratch, round.active, round.audited, round.t)
    cdef bits tied = stand_together(pack)
    play_members(pack, &loss)
    pack.scale += teach_master(pack, &loss, round.active, tied)  # NaN refuses the next round


cdef inline void describe(Rule* rule) noexcept nogil:
    rule.play, rule.decide = play_own_losses, mix_points
    rule.info.traits, rule.expert_rows = PACKABLE | LAZY | OWN_LOSSES, 2
    rule.info.least_children, rule.info.fits = 2, has_master


cdef inline void describe_shared_gradient(Rule* rule) noexcept nogil:
    rule.step, rule.decide = share_gradient, mix_points
    rule.info.traits, rule.expert_rows = PACKABLE | LAZY, 2
    rule.info.least_children, rule.info.fits = 2, has_master
