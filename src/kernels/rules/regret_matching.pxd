# Regret matching: w ~ max(R, 0). The plus form forgets R below 0; the predictive form adds r again.

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.formulas.rates cimport grown_norm
from kernels.formulas.regrets cimport Regrets, normalize_or_spread, regret, regrets_of
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport beyond_rounding, positive, positive_part
from kernels.simd.layout cimport Shape
from kernels.simd.reductions cimport Accumulator, add, dot, empty_sum, total
from kernels.simd.vector cimport maximum, only, splat, vec

cdef struct State:
    vec memory  # 1 if regrets below zero are kept, 0 if they are dropped
    vec optimism  # 1 if the last regrets count twice, else 0
    vec surprise_norm  # of all r, each less the prediction that was made of it. The bound needs it
    vec* regrets
    vec* prediction


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Accumulator masses = empty_sum()
    cdef vec* surprise = pack.scratch
    cdef vec r, summed
    cdef Py_ssize_t i
    for i in range(shape.size):
        r = regret(shape, regrets, i)
        if round.played:  # a late round can leave all of R at 0, and then rounding would get it all
            r = beyond_rounding(r, only(~positive(state.regrets[i]), regrets.magnitude))
        summed = state.regrets[i] + r
        state.regrets[i] = maximum(state.memory * summed, summed)
        surprise[i] = r - state.prediction[i]
        state.prediction[i] = state.optimism * r
        pack.point[i] = positive_part(state.regrets[i] + state.prediction[i])
        add(shape, &masses, pack.point[i])
    normalize_or_spread(shape, pack, total(shape, masses))
    if round.audited:
        state.surprise_norm = grown_norm(
            shape, state.surprise_norm, surprise, splat(1), dot(shape, surprise, surprise), NULL
        )


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "memory", &state.memory)
    number(rule, "optimism", &state.optimism)
    number(rule, "gradient_norm", &state.surprise_norm)
    array(rule, "regrets", &state.regrets)
    array(rule, "previous", &state.prediction)
