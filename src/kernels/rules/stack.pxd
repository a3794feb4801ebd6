# Stacking: a master combines the members' forecasts as if they were experts'. It judges them as
# they were issued, so it favours the members that are good far ahead. All outcomes that arrive
# together are one round to it.
#
# The first member's forecast is the baseline that the others may correct.

from libc.string cimport memset

from abi.nodes cimport FORECASTS_ONLY, PACKABLE, has_master
from kernels.feedback.forecast cimport tangent_of_forecast
from kernels.feedback.full cimport learn_from, round_of
from kernels.feedback.play cimport play, take_round
from kernels.fields cimport has_state, number
from kernels.formulas.issued cimport beyond_ties, keep_issued, pass_over_issued, recall_issued
from kernels.formulas.members cimport (
    entry_for, expert_row, first_member, master_of, mix_weights, place_in, spread_loss,
)
from kernels.losses cimport Tangent
from kernels.rule cimport Loss, Outcome, Pack, Round, Rule
from kernels.simd.elementary cimport beyond_rounding, positive
from kernels.simd.layout cimport Shape, copy_row, inside
from kernels.simd.reductions cimport dot, fold_lanes, largest_magnitude, plus, sum_of
from kernels.simd.vector cimport any_lane, choose, equal, lane_numbers, only, splat, vec

cdef struct State:
    vec prior  # a factor on the master's weight for the first member
    vec by_row  # 1 if each row is a round to the master, whatever arrives with it


cdef inline vec play_members(Pack* pack, const Loss* loss, vec* forecasts) noexcept nogil:
    """Write their forecasts, unless those were issued earlier. Returns NaN if any refuses."""
    cdef Pack* member = first_member(pack)
    cdef Loss spread, own = loss[0]
    cdef Outcome outcome
    cdef vec faults = splat(0)
    pass_over_issued(&own, master_of(pack).shape)
    if pack.spread:
        spread_loss(pack, &own, &spread)
    while member:
        outcome = play(member, &own if member.shape.packed == pack.shape.packed else &spread)
        faults += 0.0 * outcome.loss
        if not loss.forecasts.were_issued:
            place_in(forecasts, pack, member)[0] = outcome.prediction
        if member == first_member(pack):
            own.forecasts.baseline = entry_for(forecasts, pack, member)
            own.forecasts.baseline_weights = member.weights
        member = member.sibling
    return fold_lanes(pack.shape, plus, faults)


cdef inline void write_shares(Pack* master, vec prior) noexcept nogil:
    cdef Shape shape = master.shape
    if not shape.packed:
        prior = choose(positive(lane_numbers()), splat(1), prior)
    copy_row(shape, master.point, splat(1), master.weights)
    master.weights[0] *= prior
    copy_row(shape, master.weights, splat(1) / sum_of(shape, master.weights), master.weights)


cdef inline vec add_regrets(
    Shape shape, const Loss* loss, const vec* forecasts, Outcome outcome, vec* sums
) noexcept nogil:
    """Add minus the master's regrets, and return its loss. Members that tie with it differ by
    rounding, which a scale-free master would take seriously."""
    cdef Tangent tangent = tangent_of_forecast(loss, outcome.prediction, loss.y)
    cdef vec excess, gap
    cdef Py_ssize_t i
    for i in range(shape.size):
        gap = beyond_ties(forecasts[i], outcome.prediction)
        if loss.forecasts.linearized:
            excess = tangent.slope * gap
        else:
            excess = tangent_of_forecast(loss, outcome.prediction + gap, loss.y).loss - tangent.loss
            excess = beyond_rounding(excess, tangent.loss)
        sums[i] += inside(shape, i, only(outcome.active, loss.forecasts.importance * excess))
    return only(outcome.active, tangent.loss)


cdef inline void teach_master(Pack* master, const Loss* loss, const vec* sums) noexcept nogil:
    cdef Round round = round_of(loss[0])
    cdef Py_ssize_t i
    round.active = positive(largest_magnitude(master.shape, sums))
    if not any_lane(round.active):
        return
    for i in range(master.shape.size):
        master.staging[i] = splat(1)
    learn_from(master.shape, master, sums, splat(1), &round)
    round.of_regrets, round.awake = True, master.staging
    take_round(master, &round)


cdef inline Outcome play_stacked(Pack* pack, const Loss* loss) noexcept nogil:
    cdef Pack* master = master_of(pack)
    cdef Shape shape = master.shape
    cdef vec* forecasts = expert_row(pack, 0)
    cdef vec* sums = expert_row(pack, 1)
    cdef const State* state = <State*>pack.state
    cdef bint by_row = any_lane(positive(state.by_row))
    cdef Outcome outcome
    if loss.forecasts.were_issued:
        recall_issued(shape, loss, forecasts)
    outcome.loss = play_members(pack, loss, forecasts)
    keep_issued(shape, loss, forecasts)
    write_shares(master, state.prior)
    outcome.prediction = dot(shape, master.weights, forecasts)
    if loss.forecasts.with_weights:
        mix_weights(pack, master.weights, splat(1))

    outcome.active = loss.active & equal(loss.y, loss.y)
    outcome.active &= equal(outcome.prediction, outcome.prediction)
    if loss.forecasts.opens_round or by_row:
        memset(sums, 0, shape.size * sizeof(vec))
    if any_lane(outcome.active):
        outcome.loss += add_regrets(shape, loss, forecasts, outcome, sums)
        pack.age += only(outcome.active, splat(1))
    if loss.forecasts.closes_round or by_row:
        teach_master(master, loss, sums)
    return outcome


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.info.traits, rule.expert_rows = play_stacked, PACKABLE | FORECASTS_ONLY, 2
    rule.info.least_children, rule.info.fits = 2, has_master
    has_state(rule, &state, sizeof(state))
    number(rule, "prior", &state.prior)
    number(rule, "by_row", &state.by_row)
