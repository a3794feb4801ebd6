# Hedge that counts the last gradient twice.

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number, optional_array
from kernels.formulas.exponential cimport Exponents, softmax, weigh_from_best_awake
from kernels.formulas.sums cimport accumulate
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.layout cimport Row, Shape
from kernels.simd.summary cimport Extent, extent_of
from kernels.simd.vector cimport vec

cdef struct State:
    vec eta, least
    vec* sums  # G plus the last gradient
    vec* previous  # that gradient
    vec* prior


cdef inline Exponents exponents(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    return Exponents(sums=state.sums, least=state.least, eta=state.eta, prior=state.prior)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound's term is eta / 2 * max(g - last g)^2, where the difference may be centred."""
    cdef State* state = <State*>pack.state
    cdef vec g
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        pack.scratch[i] = g - state.previous[i]
        state.sums[i] += pack.scratch[i]
        state.previous[i] = g
    cdef Extent change = extent_of(shape, pack.scratch)
    cdef vec spread = change.greatest - change.least
    pack.bound_sum += 0.125 * state.eta * spread * spread
    state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
    softmax(shape, pack, exponents(pack))


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void decide(Pack* pack) noexcept nogil:
    softmax(pack.shape, pack, exponents(pack))


cdef inline void reweigh(Pack* pack, Row awake, vec* out) noexcept nogil:
    weigh_from_best_awake(pack, exponents(pack), awake, out)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.reweigh = step, decide, reweigh
    rule.info.traits = PACKABLE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "least", &state.least)
    array(rule, "sums", &state.sums)
    array(rule, "previous", &state.previous)
    optional_array(rule, "start", &state.prior)
