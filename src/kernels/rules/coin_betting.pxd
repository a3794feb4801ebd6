# Coin betting, for each coordinate by itself (after Orabona and Tommasi 2017).

from libc.float cimport DBL_MAX

from abi.nodes cimport PACKABLE, PER_COORDINATE
from kernels.fields cimport array, has_state, number
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport absolute, no_lanes, positive, positive_part, ratio, with_sign
from kernels.simd.layout cimport Shape
from kernels.simd.reductions cimport (
    Accumulator, add, counted, empty_sum, feed, fold, starting_at, total, total_count,
)
from kernels.simd.vector cimport (
    any_lane, bits, choose, equal, less, maximum, minimum, only, splat, unlikely, vec,
)

cdef struct State:
    vec credit  # the early bets that may yet lose before the stakes are lowered
    vec staked  # the shares of wealth that winning bets risked, summed until they reach 1
    vec* sums  # G
    vec* magnitudes  # the sum of abs(g)
    vec* limits  # L, the largest abs(g)
    vec* wealth


cdef inline vec loudness(Shape shape, const State* state, Round round) noexcept nogil:
    """How large this gradient is beside earlier ones, judged by the coordinates seen before."""
    cdef Accumulator largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, ratio(absolute(gradient(shape, round, i)), state.limits[i]))
    cdef vec loudest = fold(shape, largest, maximum)
    return choose(positive(loudest), minimum(maximum(loudest, splat(1e-30)), splat(1)), splat(1))


cdef inline bits lower_the_stakes(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Wealth starts at 1, which may be vast in the units of the loss. Then all early bets lose.

    So a bet that loses beyond the learner's credit halves all wealth, through the scale. If the
    loss is steep, the gradient also leaps past its limits in nearly all coordinates at once. Then
    wealth shrinks by as much, and those coordinates start again. Returns where they do.
    """
    cdef State* state = <State*>pack.state
    cdef Accumulator calms = empty_sum(), stakes = empty_sum(), wealths = empty_sum()
    cdef Accumulator losses = empty_sum()
    cdef bits seen, kept, counts = no_lanes(), early = less(state.staked, splat(1))
    cdef vec g
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        seen = positive(state.limits[i]) & ~equal(g, splat(0))
        counts = counted(counts, seen)
        add(shape, &calms, only(seen, minimum(state.limits[i] / absolute(g), splat(1))))
        add(shape, &stakes, only(seen, absolute(pack.point[i]) * state.limits[i]))
        add(shape, &wealths, only(seen, state.wealth[i]))
        add(shape, &losses, pack.point[i] * g)
    cdef vec loss = total(shape, losses)
    cdef vec calm = ratio(total(shape, calms), total_count(shape, counts))
    cdef bits won = early & less(loss, splat(0)), lost = early & positive(loss)
    cdef bits rash = lost & less(calm, splat(0.1))
    cdef bits overdrawn = lost & ~rash & ~positive(state.credit) & less(splat(1e-60), pack.scale)
    state.staked += only(won, ratio(total(shape, stakes), total(shape, wealths)))
    state.credit = positive_part(state.credit + only(won, splat(4)) - only(lost, splat(1)))
    pack.scale = choose(overdrawn, 0.5 * pack.scale, pack.scale)
    pack.scale = choose(rash, maximum(calm * pack.scale, splat(1e-300)), pack.scale)
    for i in range(shape.size if any_lane(rash) else 0):
        kept = ~rash | equal(gradient(shape, round, i), splat(0))
        state.limits[i], state.sums[i] = only(kept, state.limits[i]), only(kept, state.sums[i])
        state.magnitudes[i] = only(kept, state.magnitudes[i])
    return rash


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Each coordinate bets a fraction of its wealth on the sign of its next gradient.

    The fraction is (abs(G) - L) / (sum abs(g) + 10 L), where L is the largest abs(g), and stakes
    are in units of 1 / L. A first gradient that comes in a quiet round says little of L, and
    would make those units huge, so it is scaled up to a loud round's. Both sums are kept in units
    of L, where they cannot overflow, and wealth in units of the scale.
    """
    cdef State* state = <State*>pack.state
    cdef bits first = no_lanes()
    cdef vec g, limit, shrink, wealth, fraction, stake, boost = splat(1)
    cdef Py_ssize_t i
    if unlikely(any_lane(less(state.staked, splat(1)))):
        round.slope = only(~lower_the_stakes(shape, pack, round), round.slope)
    for i in range(shape.size):
        first |= equal(state.limits[i], splat(0)) & ~equal(gradient(shape, round, i), splat(0))
    if any_lane(first):
        boost /= loudness(shape, state, round)
    for i in range(shape.size):
        g, limit = gradient(shape, round, i), state.limits[i]
        # The bet is settled on g clipped to the limit that it was made under, so wealth stays
        # positive. The ceilings keep a long winning streak finite.
        wealth = state.wealth[i] - pack.point[i] * minimum(maximum(g, -limit), limit)
        state.wealth[i] = wealth = minimum(wealth, splat(1e100))
        limit = choose(positive(limit), maximum(limit, absolute(g)), boost * absolute(g))
        limit = minimum(limit, splat(DBL_MAX))
        shrink, g = ratio(state.limits[i], limit), ratio(g, limit)
        state.limits[i] = limit
        state.sums[i] = shrink * state.sums[i] + g
        state.magnitudes[i] = shrink * state.magnitudes[i] + absolute(g)
        fraction = positive_part(absolute(state.sums[i]) - 1.0) / (state.magnitudes[i] + 10.0)
        stake = minimum(fraction * wealth / limit, splat(1e200))
        pack.point[i] = 0.0 - with_sign(only(positive(limit), stake), state.sums[i])


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | PER_COORDINATE
    has_state(rule, &state, sizeof(state))
    number(rule, "credit", &state.credit)
    number(rule, "staked", &state.staked)
    array(rule, "sums", &state.sums)
    array(rule, "magnitudes", &state.magnitudes)
    array(rule, "limits", &state.limits)
    array(rule, "wealth", &state.wealth)
