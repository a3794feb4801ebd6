# Fixed share: tilt the weights, then spread a share alpha of them evenly.
#
# That keeps every weight above alpha / n, so none underflows. At alpha = 0 it is Hedge, and only
# then are the sums needed.

from libc.float cimport DBL_MAX

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.formulas.exponential cimport (
    Exponents, add_second_moment, softmax, weigh_from_best_awake,
)
from kernels.formulas.sums cimport accumulate
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport LOG2_E, exp2_product, positive
from kernels.simd.layout cimport Row, Shape, inside
from kernels.simd.reductions cimport sum_of
from kernels.simd.vector cimport any_lane, bits, choose, maximum, splat, vec

cdef struct State:
    vec eta, alpha, least
    vec* sums


cdef inline Exponents exponents(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    return Exponents(sums=state.sums, least=state.least, eta=state.eta, prior=NULL)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef vec* tilted = pack.scratch
    cdef bits sharing = positive(state.alpha)
    cdef vec rate = maximum(-LOG2_E * state.eta, splat(-DBL_MAX))
    cdef Py_ssize_t i
    add_second_moment(shape, pack, round, state.eta)
    for i in range(shape.size):
        tilted[i] = pack.point[i] * exp2_product(gradient(shape, round, i), rate)
    cdef vec kept = (1.0 - state.alpha) / sum_of(shape, tilted)
    cdef vec share = state.alpha * (1.0 / shape.dim)
    if any_lane(~sharing):
        state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
        softmax(shape, pack, exponents(pack))
    for i in range(shape.size):
        pack.point[i] = choose(sharing, inside(shape, i, share + kept * tilted[i]), pack.point[i])
    pack.scale = choose(sharing, splat(1), pack.scale)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void reweigh(Pack* pack, Row awake, vec* out) noexcept nogil:
    weigh_from_best_awake(pack, exponents(pack), awake, out)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.reweigh, rule.info.traits = step, reweigh, PACKABLE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "alpha", &state.alpha)
    number(rule, "least", &state.least)
    array(rule, "sums", &state.sums)
