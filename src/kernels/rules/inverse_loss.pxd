# Weights in proportion to a power of the inverse of each expert's discounted loss (Bates and
# Granger 1969). A sleeper is charged the loss of the combination. The power 0 gives the mean.

from libc.math cimport INFINITY

from abi.nodes cimport PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport positive_part
from kernels.simd.layout cimport Shape, entry, inside, inside_or
from kernels.simd.reductions cimport Accumulator, feed, fold, starting_at, sum_of
from kernels.simd.vector cimport choose, less, minimum, splat, vec

cdef enum:
    MAX_POWER = 4

cdef struct State:
    vec power  # a whole number
    vec forget
    vec incurred  # by the combination
    vec* excesses  # of each expert's loss over that


cdef inline void weigh(Shape shape, Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    cdef Accumulator least = starting_at(INFINITY)
    cdef vec summed, share, weight
    cdef Py_ssize_t i
    cdef int k
    for i in range(shape.size):
        feed(shape, &least, minimum, inside_or(shape, i, state.excesses[i], INFINITY))
    # A perfect expert's loss is left a little above rounding, so the others keep their order.
    cdef vec base = (1 + 1e-6) * state.incurred
    cdef vec best = base + fold(shape, least, minimum)
    for i in range(shape.size):
        summed, weight = base + state.excesses[i], splat(1)
        share = choose(less(best, summed), positive_part(best / summed), splat(1))
        for k in range(MAX_POWER):
            weight *= choose(less(splat(k), state.power), share, splat(1))
        pack.point[i] = inside(shape, i, weight)
    pack.scale = splat(1) / sum_of(shape, pack.point)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef vec kept = 1.0 - state.forget
    cdef Py_ssize_t i
    state.incurred = kept * state.incurred + round.incurred
    for i in range(shape.size):
        state.excesses[i] = kept * state.excesses[i] + entry(shape, round.x, i)
    weigh(shape, pack)


cdef inline void decide(Pack* pack) noexcept nogil:
    weigh(pack.shape, pack)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits = step, decide, PACKABLE
    has_state(rule, &state, sizeof(state))
    number(rule, "power", &state.power)
    number(rule, "forget", &state.forget)
    number(rule, "incurred", &state.incurred)
    array(rule, "excesses", &state.excesses)
