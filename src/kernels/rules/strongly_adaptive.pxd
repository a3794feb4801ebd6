# AdaNormalHedge over copies of a learner on geometric intervals (Daniely, Gonen and Shalev-Shwartz
# 2015). The first copy never restarts. Copy k restarts in each round that is a multiple of its
# length, which doubles with k. The last of all is never played: it is where the others restart.

from libc.math cimport NAN

from abi.nodes cimport FORECAST, LAZY, PADDING, RESTARTS, Node
from kernels.feedback.forecast cimport tangent_of_forecast
from kernels.feedback.full cimport linear_loss
from kernels.feedback.play cimport observe, play
from kernels.fields cimport has_state, number
from kernels.formulas.copying cimport restart
from kernels.formulas.members cimport (
    expert_row, first_member, master_of, mix_weights, next_member, place_in, spread_loss,
)
from kernels.formulas.pool cimport (
    MAX_POOL, Pool, charge_master, is_pool, lanes_of, mix_pool, mixed_prediction, needs_point,
    open_pool, out_of_line_outcome, pack_of, predict_members, write_gradient,
)
from kernels.losses cimport Tangent, tangent_at
from kernels.rule cimport Loss, Outcome, Pack, Round, Rule, update_point, wide
from kernels.rules cimport ada_normal_hedge
from kernels.simd.elementary cimport all_lanes, any_not_finite
from kernels.simd.layout cimport copy_row
from kernels.simd.summary cimport Products
from kernels.simd.vector cimport (
    any_lane, lane_of, likely, maximum, only, out_of_line, splat, unlikely, vec,
)

cdef struct State:
    Pool pool
    vec shortest  # the length of copy 1


cdef inline void restart_copies(Pack* pack, Py_ssize_t t, Py_ssize_t length) noexcept nogil:
    """Those whose interval begins in round t. The interval's prior is its length over t."""
    cdef State* state = <State*>pack.state
    cdef Pack* master = master_of(pack)
    cdef Py_ssize_t k = 1, room = master.domain.dim
    cdef Py_ssize_t copies = pack.node.members * (room + 1)
    cdef Py_ssize_t source = pack.member * (room + 1) + room
    cdef Pack* member
    while k < room and t % length == 0:
        member = pack_of(pack, k)
        out_of_line(restart, member, lanes_of(member, k), source, copies, t * room + k)
        ada_normal_hedge.admit(master, k, <double>length / t)
        k, length = k + 1, 2 * length
    state.pool.size = maximum(state.pool.size, splat(k))
    open_pool(pack)
    master.rule.decide(master)


cdef inline void finish_round(Pack* pack, vec slope) noexcept nogil:
    """The round is counted in the age already."""
    cdef Py_ssize_t t = <Py_ssize_t>lane_of(pack.age, 0) + 1
    cdef Py_ssize_t shortest = <Py_ssize_t>lane_of((<State*>pack.state).shortest, 0)
    charge_master(pack, slope)
    if unlikely(not t & (shortest - 1)):
        out_of_line(restart_copies, pack, t, shortest)


cdef inline Outcome play_copies(Pack* pack, const Loss* loss, Py_ssize_t row) noexcept nogil:
    """Each faces the loss itself, and its prediction goes into that row. The loss that is returned
    is 0, or NaN if one of them has refused the round."""
    cdef Pack* member = first_member(pack)
    cdef vec faults = splat(0)
    cdef Outcome outcome
    cdef Loss spread
    if member.shape.packed:
        spread_loss(pack, loss, &spread)
        loss = &spread
    while member:
        outcome = play(member, loss)
        faults += 0.0 * outcome.loss
        place_in(expert_row(pack, row), pack, member)[0] = outcome.prediction
        member = next_member(pack, member)
    outcome.loss = splat(NAN if any_not_finite(faults) else 0)
    return outcome


cdef inline void learn(Pack* pack, const Round* round, const Loss* loss) noexcept nogil:
    """The master learns from the gradient, and the copies from the loss."""
    cdef Products products[MAX_POOL]
    predict_members(pack, write_gradient(pack, round), products)
    pack.scale += play_copies(pack, loss, 1).loss  # NaN refuses the round
    finish_round(pack, splat(1))


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    """A round that comes late is only a gradient."""
    cdef vec* g = pack.scratch + pack.shape.size
    copy_row(wide(pack), round.x, round.slope, g)
    cdef Loss loss = linear_loss(pack, g, all_lanes(), round.audited, round.t)
    open_pool(pack)
    out_of_line(learn, pack, round, &loss)


cdef inline Outcome play_at_point(Pack* pack, const Loss* loss) noexcept nogil:
    cdef Outcome outcome
    cdef Round round
    update_point(pack)
    outcome = observe(wide(pack), pack, loss, &round)
    if likely(not any_not_finite(outcome.loss)):
        pack.age += 1.0
        out_of_line(learn, pack, &round, loss)
    outcome.loss *= pack.scale
    return outcome


cdef inline Outcome play_pool(Pack* pack, const Loss* loss) noexcept nogil:
    if loss.feedback != FORECAST and needs_point(pack, loss):
        return out_of_line_outcome(play_at_point, pack, loss)
    open_pool(pack)
    cdef Outcome outcome = play_copies(pack, loss, 0)
    cdef Tangent tangent
    outcome.prediction = mixed_prediction(pack)
    if loss.feedback != FORECAST:
        tangent = tangent_at(loss.kind, loss.quantile, outcome.prediction, loss.y)
    else:
        tangent = tangent_of_forecast(loss, outcome.prediction, loss.y)
        if loss.forecasts.with_weights:
            out_of_line(mix_weights, pack, master_of(pack).point, master_of(pack).scale)
    outcome.loss += only(outcome.active, tangent.loss)
    if likely(any_lane(outcome.active) and not any_not_finite(outcome.loss)):
        pack.age += 1.0
        finish_round(pack, tangent.slope)
    return outcome


cdef inline bint fits(const Node* node) noexcept nogil:
    """The last copy must not share a vector with those that are played."""
    return is_pool(node, ada_normal_hedge.step, 1) and node.children[0].domain.dim % PADDING == 0


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.step, rule.decide = play_pool, step, mix_pool
    rule.info.traits, rule.expert_rows = LAZY | RESTARTS, 2
    rule.info.least_children, rule.info.fits = 2, fits
    has_state(rule, &state, sizeof(state))
    number(rule, "size", &state.pool.size)
    number(rule, "shortest", &state.shortest)
