# Projected online gradient descent, with the step eta / t^decay or an adaptive one.

from abi.nodes cimport FORGETS, IGNORES_SHIFTS, PACKABLE, PER_COORDINATE
from kernels.fields cimport has_state, number, optional_number
from kernels.formulas.descent cimport descend
from kernels.formulas.rates cimport adapted_rate
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport decay_factor, positive
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport any_lane, unlikely, vec

cdef struct State:
    vec eta, decay
    vec reach, gradient_norm  # the adaptive step is their ratio


cdef inline void learn_at(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    pack.bound_sum += 0.5 * eta * round.slope * round.slope * round.square
    descend(shape, pack, round, eta)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef vec eta = state.eta
    if unlikely(any_lane(positive(state.decay))):
        eta *= decay_factor(state.decay, pack.age)
    learn_at(shape, pack, round, eta)


cdef inline void learn_adaptively(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.eta = adapted_rate(shape, pack, round, state.reach, &state.gradient_norm)
    descend(shape, pack, round, state.eta)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void step_adaptively(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn_adaptively, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | PER_COORDINATE | IGNORES_SHIFTS | FORGETS
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    optional_number(rule, "decay", &state.decay)
    optional_number(rule, "reach", &state.reach)
    optional_number(rule, "gradient_norm", &state.gradient_norm)


cdef inline void describe_adaptive(Rule* rule) noexcept nogil:
    describe(rule)
    rule.step, rule.info.traits = step_adaptively, PACKABLE | PER_COORDINATE
