# BOA (Wintenberger 2017): eta = 1 / sqrt(2.2 V), Q += r - eta r^2 and w ~ eta exp(eta Q).
#
# An expert with V = 0 keeps 1 / n, so the weights jump there, and rounding must not count as r.
#
# Q and V may decay while the expert is awake. V then tends to a floor: a leader's regrets shrink
# with the others' weights, so its rate would otherwise grow until rounding drives it.

from libc.math cimport INFINITY

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.formulas.exponential cimport Exponents, exponentiate, weigh_from_best_awake
from kernels.formulas.regrets cimport Regrets, keep_squares_in_range, regret, regrets_of
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport beyond_rounding, no_lanes, positive, ratio
from kernels.simd.layout cimport Row, Shape, inside
from kernels.simd.reductions cimport Accumulator, counted, feed, fold, starting_at, total_count
from kernels.simd.vector cimport bits, choose, minimum, only, root, splat, vec

cdef struct State:
    vec forget
    vec unit  # regrets are kept times this
    vec least  # of the exponents
    vec* regrets  # Q
    vec* squares  # V
    vec* rates  # eta
    vec* exponents  # -eta Q


cdef inline Exponents exponents(const State* state) noexcept nogil:
    return Exponents(sums=state.exponents, least=state.least, eta=splat(1), prior=state.rates)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Accumulator least = starting_at(INFINITY)
    cdef bits moved, counts = no_lanes()
    cdef vec r, eta, forget, Q, V
    cdef Py_ssize_t i
    keep_squares_in_range(shape, regrets.largest, &state.unit, state.regrets, state.squares)
    cdef vec unit = state.unit, decay = only(positive(regrets.largest), state.forget)
    cdef vec least_regret = 1e-4 * unit * regrets.largest
    for i in range(shape.size):
        Q, V = state.regrets[i], state.squares[i]
        r = unit * beyond_rounding(regret(shape, regrets, i), only(~positive(V), regrets.magnitude))
        forget = only(positive(V), decay * round.awake[i] if round.of_regrets else decay)
        Q -= forget * Q
        V += r * r + forget * (least_regret * least_regret - V)
        moved = positive(V)
        eta = only(moved, splat(1) / root(2.2 * V))
        Q += r - eta * r * r
        state.regrets[i], state.squares[i], state.rates[i] = Q, V, eta
        state.exponents[i] = choose(moved, -eta * Q, splat(1e300))
        feed(shape, &least, minimum, state.exponents[i])
        counts = counted(counts, moved)
    state.least = fold(shape, least, minimum)
    cdef vec mass = exponentiate(shape, exponents(state), pack.point, NULL)
    cdef vec share = ratio(total_count(shape, counts), mass)
    for i in range(shape.size):
        pack.point[i] = choose(
            positive(state.squares[i]), share * pack.point[i], inside(shape, i, splat(1))
        )
    pack.scale = splat(1.0 / shape.dim)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void reweigh(Pack* pack, Row awake, vec* out) noexcept nogil:
    weigh_from_best_awake(pack, exponents(<State*>pack.state), awake, out)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.reweigh, rule.info.traits = step, reweigh, PACKABLE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "decay", &state.forget)
    number(rule, "unit", &state.unit)
    number(rule, "least", &state.least)
    array(rule, "regrets", &state.regrets)
    array(rule, "squares", &state.squares)
    array(rule, "start", &state.rates)
    array(rule, "sums", &state.exponents)
