# FTRL-Proximal (McMahan et al. 2013).

from abi.nodes cimport PACKABLE, PER_COORDINATE
from kernels.fields cimport array, has_state, number
from kernels.formulas.rates cimport grown_root
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport absolute, positive_part, ratio, with_sign
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport splat, vec

cdef struct State:
    vec alpha, beta, l1, l2
    vec* z
    vec* norms  # of each coordinate's gradients so far: their sqrt(n)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State state = (<State*>pack.state)[0]
    cdef vec g, z, norm, inverse_alpha = splat(1) / state.alpha
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        norm = grown_root(state.norms[i], g)
        z = state.z[i] + (g - (norm - state.norms[i]) * inverse_alpha * pack.point[i])
        state.z[i], state.norms[i] = z, norm
        pack.point[i] = 0.0 - ratio(
            with_sign(positive_part(absolute(z) - state.l1), z),
            (state.beta + norm) * inverse_alpha + state.l2,
        )


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | PER_COORDINATE
    has_state(rule, &state, sizeof(state))
    number(rule, "alpha", &state.alpha)
    number(rule, "beta", &state.beta)
    number(rule, "l1", &state.l1)
    number(rule, "l2", &state.l2)
    array(rule, "sums", &state.z)
    array(rule, "magnitudes", &state.norms)
