# Follow the regularized leader with entropy on a box: w = clip(prior * exp(-eta G - 1)).

from abi.nodes cimport CUMULATIVE, PACKABLE
from kernels.domains.box cimport clip
from kernels.fields cimport array, has_state, number, optional_number
from kernels.formulas.rates cimport adapted_rate
from kernels.formulas.sums cimport accumulate, add_stability
from kernels.rule cimport Pack, Round, Rule
from kernels.simd.elementary cimport exp, positive
from kernels.simd.vector cimport only, out_of_line, vec

cdef struct State:
    vec eta, least
    vec reach, gradient_norm  # an adaptive rate is their ratio
    vec* sums
    vec* prior


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    cdef vec free_point
    cdef Py_ssize_t i
    for i in range(pack.shape.size):
        free_point = state.prior[i] * exp(-state.eta * state.sums[i] - 1.0)
        pack.point[i] = clip(pack.shape, pack.domain, i, only(positive(state.prior[i]), free_point))


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.least = accumulate(pack.shape, pack.domain, state.sums, state.least, round[0])
    pack.rule.decide(pack)
    add_stability(pack.shape, pack, round[0])


cdef inline void step_adaptively(Pack* pack, const Round* round) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.eta = adapted_rate(pack.shape, pack, round[0], state.reach, &state.gradient_norm)
    out_of_line(step, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits = step, decide, PACKABLE | CUMULATIVE
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "least", &state.least)
    optional_number(rule, "reach", &state.reach)
    optional_number(rule, "gradient_norm", &state.gradient_norm)
    array(rule, "sums", &state.sums)
    array(rule, "start", &state.prior)


cdef inline void describe_adaptive(Rule* rule) noexcept nogil:
    describe(rule)
    rule.step, rule.info.traits = step_adaptively, PACKABLE
