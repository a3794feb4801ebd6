# AdaGrad: w -= eta g / sqrt(sum g^2 + epsilon). In a box, every norm projects alike.

from abi.nodes cimport BOX, PACKABLE, PER_COORDINATE
from kernels.domains.box cimport clip
from kernels.fields cimport array, has_state, number, optional_array
from kernels.formulas.rates cimport grown_root
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport ratio
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport splat, vec

cdef struct State:
    vec eta
    vec* norms  # of each coordinate's gradients so far, epsilon included
    vec* rates  # a factor on eta for each coordinate


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State state = (<State*>pack.state)[0]
    cdef vec g, w, norm, rate = splat(1)
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        state.norms[i] = norm = grown_root(state.norms[i], g)
        if state.rates:
            rate = state.rates[i]
        w = pack.point[i] - state.eta * ratio(g, norm) * rate
        pack.point[i] = clip(shape, pack.domain, i, w) if pack.domain.kind == BOX else w


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | PER_COORDINATE
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    array(rule, "magnitudes", &state.norms)
    optional_array(rule, "rates", &state.rates)
