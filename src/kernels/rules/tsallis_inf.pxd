# Tsallis-INF (Zimmert and Seldin 2021) at the rate 2 / sqrt(t): w = 1 / (G / sqrt(t) + v)^2.

from abi.nodes cimport PACKABLE
from kernels.fields cimport array, has_state, number, optional_number
from kernels.formulas.sums cimport accumulate
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport absolute, positive
from kernels.simd.layout cimport Shape, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, less, maximum, only, root, splat, vec,
)

cdef struct State:
    vec normalizer  # v
    vec least
    vec baseline  # if there is one, the estimates have less variance and the rate is doubled
    vec* sums


cdef inline void centre_estimates(Shape shape, Pack* pack, Round* round) noexcept nogil:
    """Turn the arm's vertex into B + vertex * (loss - B) / probability.

    Only arms with a weight of at least eta^2 = 16 / t have a baseline B, which limits how far one
    round can raise a weight. B does not depend on the arm drawn, so it adds no bias.
    """
    cdef vec weight, baseline, least_weight = splat(16) / pack.age
    cdef Py_ssize_t i
    for i in range(shape.size):
        weight = round.played[i] if round.played else pack.scale * pack.point[i]
        baseline = only(at_most(least_weight, weight), (<State*>pack.state).baseline)
        pack.scratch[i] = baseline + round.x[i] * ((round.y - baseline) / round.probability)
    round.x, round.slope, round.offset = pack.scratch, splat(1), splat(0)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Newton's method finds v from the last one. It solves sum(w)^(-1/2) = 1, whose left side is
    concave and nearly linear. With min G = 0, v is at least 1. The last step is so short that w
    follows it along its tangent, to within 1e-12."""
    cdef State* state = <State*>pack.state
    if any_lane(positive(state.baseline)):
        centre_estimates(shape, pack, &round)
    state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
    cdef vec* roots = pack.scratch
    cdef vec inverse, mass, cube
    cdef vec rate = choose(positive(state.baseline), splat(2), splat(1)) / root(pack.age + 1.0)
    cdef Accumulator masses, cubes
    cdef bits unfinished
    cdef Py_ssize_t i
    for _ in range(50):
        masses, cubes = empty_sum(), empty_sum()
        for i in range(shape.size):
            inverse = splat(1) / (rate * (state.sums[i] - state.least) + state.normalizer)
            roots[i] = inverse = inside(shape, i, inverse)
            add(shape, &masses, inverse * inverse)
            add(shape, &cubes, inverse * inverse * inverse)
        mass, cube = total(shape, masses), total(shape, cubes)
        unfinished = less(splat(1e-6), absolute(mass - 1.0))
        if not any_lane(unfinished):
            break
        state.normalizer += only(unfinished, (root(mass) - 1.0) * (mass / cube))
        state.normalizer = maximum(state.normalizer, splat(1))
    cdef vec twice_step = (mass - 1.0) / cube
    for i in range(shape.size):
        pack.point[i] = roots[i] * roots[i] * (1.0 - twice_step * roots[i])
    state.normalizer, pack.scale = state.normalizer + 0.5 * twice_step, splat(1)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE
    has_state(rule, &state, sizeof(state))
    number(rule, "normalizer", &state.normalizer)
    number(rule, "least", &state.least)
    optional_number(rule, "baseline", &state.baseline)
    array(rule, "sums", &state.sums)
