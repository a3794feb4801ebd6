# Stacking: a master combines the members' forecasts as if they were experts'. It judges them as
# they were issued, so with blocks it favours the members that are good far ahead.
#
# The first member's forecast is the baseline that the others may correct.

from abi.nodes cimport FORECASTS_ONLY, PACKABLE, has_master
from kernels.feedback.play cimport play
from kernels.formulas.members cimport (
    entry_for, expert_row, first_member, master_of, mix_weights, place_in, spread_loss,
)
from kernels.rule cimport Loss, Outcome, Pack, Rule
from kernels.simd.reductions cimport fold_lanes, plus
from kernels.simd.vector cimport only, splat, vec


cdef inline Outcome play_stacked(Pack* pack, const Loss* loss) noexcept nogil:
    cdef Pack* member = first_member(pack)
    cdef vec* forecasts = expert_row(pack, loss.forecasts.slot)
    cdef Loss spread, own = loss[0]
    cdef Outcome outcome
    cdef vec faults = splat(0)
    if pack.spread:
        spread_loss(pack, loss, &spread)
    while member:
        outcome = play(member, &own if member.shape.packed == pack.shape.packed else &spread)
        faults += 0.0 * outcome.loss
        if not loss.forecasts.were_issued:
            place_in(forecasts, pack, member)[0] = outcome.prediction
        if member == first_member(pack):
            own.forecasts.baseline = entry_for(forecasts, pack, member)
            own.forecasts.baseline_weights = member.weights
        member = member.sibling
    own.x, own.forecasts.awake = forecasts, NULL
    outcome = play(master_of(pack), &own)
    if loss.forecasts.with_weights:
        mix_weights(pack, master_of(pack).weights, splat(1))
    outcome.loss += fold_lanes(pack.shape, plus, faults)
    pack.age += only(outcome.active, splat(1))
    return outcome


cdef inline void describe(Rule* rule) noexcept nogil:
    rule.play, rule.info.traits, rule.expert_rows = play_stacked, PACKABLE | FORECASTS_ONLY, 1
    rule.info.least_children, rule.info.fits = 2, has_master
