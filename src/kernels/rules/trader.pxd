# Holds the portfolio of its child, as far as the assets have prices. `Trader` has the rules.
#
# A row holds price relatives, with -1 for an asset that has no price at the end of the round.

from kernels.feedback.play cimport play
from kernels.fields cimport array, has_state, number
from kernels.losses cimport log_wealth
from kernels.rule cimport Loss, Outcome, Pack, Rule, update_point, wide
from kernels.simd.elementary cimport absolute, no_lanes, positive, positive_part
from kernels.simd.layout cimport Shape, entry, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, sum_of, total
from kernels.simd.vector cimport any_lane, at_most, bits, choose, less, minimum, only, splat, vec

cdef struct State:
    vec cash  # the share of wealth beside the point
    vec* holdings  # the shares of wealth once prices have moved
    vec* priced  # 1 for an asset that can be traded now
    vec* caps


cdef inline vec spread_within_caps(
    Shape shape, const vec* caps, vec* shares, vec wealth, vec* point
) noexcept nogil:
    """Place wealth in proportion to the shares, which are spoiled. Returns what is left of it."""
    cdef Accumulator spent
    cdef vec w, whole = sum_of(shape, shares)
    cdef bits is_full, any_full
    cdef Py_ssize_t i
    while any_lane(positive(whole)):
        spent, any_full = empty_sum(), no_lanes()
        for i in range(shape.size):
            w = wealth * (shares[i] / whole)
            point[i] = choose(positive(shares[i]), minimum(w, caps[i]), point[i])
            is_full = less(caps[i], w)
            shares[i], any_full = only(~is_full, shares[i]), any_full | is_full
            add(shape, &spent, only(is_full, caps[i]))
        if not any_lane(any_full):
            return splat(0)
        wealth, whole = positive_part(wealth - total(shape, spent)), sum_of(shape, shares)
    return wealth


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Shape shape = wide(pack)
    cdef Pack* learner = pack.children
    cdef vec* shares = pack.scratch
    cdef Py_ssize_t i
    update_point(learner)
    for i in range(shape.size):
        shares[i] = state.priced[i] * positive_part(learner.scale * learner.point[i])
        pack.point[i] = only(~positive(state.priced[i]), state.holdings[i])
    state.cash = positive_part(1.0 - sum_of(shape, pack.point))
    state.cash = spread_within_caps(shape, state.caps, shares, state.cash, pack.point)
    if any_lane(less(splat(1e-14), state.cash)):  # less is the rounding of weights at their caps
        for i in range(shape.size):
            shares[i] = only(~positive(pack.point[i]), state.priced[i])
        state.cash = spread_within_caps(shape, state.caps, shares, state.cash, pack.point)
    state.cash = only(less(splat(1e-14), state.cash), state.cash)


cdef inline Outcome trade(Pack* pack, const Loss* loss) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Shape shape = wide(pack)
    cdef vec x, growth
    cdef bits has_price
    cdef Py_ssize_t i
    for i in range(shape.size):
        state.holdings[i] = pack.point[i] * absolute(entry(shape, loss.x, i))
    growth = sum_of(shape, state.holdings) + state.cash
    for i in range(shape.size):
        x = entry(shape, loss.x, i)
        has_price = at_most(splat(0), x)
        pack.staging[i] = inside(shape, i, choose(positive(state.priced[i]) & has_price, x, growth))
        state.priced[i] = inside(shape, i, only(has_price, splat(1)))
        state.holdings[i] /= growth
    cdef Loss seen = loss[0]
    seen.x = pack.staging
    cdef Outcome outcome = play(pack.children, &seen)
    outcome.loss, outcome.prediction = log_wealth(growth).loss + 0.0 * outcome.loss, growth
    pack.age += 1.0
    decide(pack)
    return outcome


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.decide, rule.info.least_children = trade, decide, 1
    has_state(rule, &state, sizeof(state))
    number(rule, "cash", &state.cash)
    array(rule, "holdings", &state.holdings)
    array(rule, "priced", &state.priced)
    array(rule, "caps", &state.caps)
