# Exp3: Hedge on a bandit's estimates.

from abi.nodes cimport PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.formulas.exponential cimport Exponents, softmax
from kernels.formulas.sums cimport accumulate
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport Shape, fixed
from kernels.simd.vector cimport any_lane, root, vec

cdef enum:
    SUMMED_IN_ORDER = 12  # arms; so short a sum gains nothing from a second accumulator

cdef struct State:
    vec eta, least
    vec reach  # if there is one, the rate of round t is reach / sqrt(t)
    vec* sums


cdef inline Exponents exponents(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    return Exponents(sums=state.sums, least=state.least, eta=state.eta, prior=NULL)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
    if any_lane(positive(state.reach)):
        state.eta = state.reach / root(pack.age + 1.0)
    # The draws amplify rounding, so the order of this sum decides a long run's numbers.
    if shape.packed and shape.size <= SUMMED_IN_ORDER:
        softmax(fixed(shape, packed=True, is_long=False), pack, exponents(pack))
    else:
        softmax(shape, pack, exponents(pack))


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void decide(Pack* pack) noexcept nogil:
    softmax(pack.shape, pack, exponents(pack))


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits = step, decide, PACKABLE
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "least", &state.least)
    number(rule, "reach", &state.reach)
    array(rule, "sums", &state.sums)
