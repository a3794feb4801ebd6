# AdaNormalHedge (Luo and Schapire 2015): w ~ prior * (F(R + 1, C + 1) - F(R - 1, C + 1)), where
# F(R, C) = exp(max(R, 0)^2 / (3 C)), R sums the regrets against an expert, and C their sizes.

from libc.float cimport DBL_MIN

from kernels.fields cimport array, has_state, number
from kernels.formulas.regrets cimport Regrets, regret, regrets_of
from kernels.rule cimport Pack, Round, Rule, wide
from kernels.simd.elementary cimport LOG2_E, absolute, exp2_product, positive_part
from kernels.simd.layout cimport Shape
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport any_lane, less, maximum, splat, unlikely, vec

cdef struct State:
    vec largest  # regret so far, which is the unit of R and C
    vec* regrets  # R
    vec* sizes  # C
    vec* prior


cdef inline vec potential(vec R, vec rate) noexcept nogil:
    cdef vec lead = positive_part(R)
    return exp2_product(lead * lead, rate)


cdef inline void weigh(Shape shape, Pack* pack) noexcept nogil:
    """If every expert is behind, the floor leaves them their prior."""
    cdef const State* state = <State*>pack.state
    cdef Accumulator masses = empty_sum()
    cdef vec R, rate, rise
    cdef Py_ssize_t i
    for i in range(shape.size):
        R, rate = state.regrets[i], splat(LOG2_E / 3) / (state.sizes[i] + 1.0)
        rise = potential(R + 1.0, rate) - potential(R - 1.0, rate)
        pack.point[i] = state.prior[i] * maximum(rise, splat(1e-100))
        add(shape, &masses, pack.point[i])
    pack.scale = splat(1) / total(shape, masses)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    """The analysis needs regrets within a unit that is known before the round. So a round that
    sets a record is scaled down to the last one (Cutkosky 2019)."""
    cdef State* state = <State*>pack.state
    cdef Shape shape = wide(pack)
    cdef Regrets regrets = regrets_of(shape, pack, round[0])
    cdef vec r, kept = splat(1)
    cdef Py_ssize_t i
    if unlikely(any_lane(less(state.largest, regrets.largest))):
        kept, state.largest = state.largest / regrets.largest, regrets.largest
    regrets.slope /= maximum(state.largest, splat(DBL_MIN))
    for i in range(shape.size):
        r = regret(shape, regrets, i)
        state.regrets[i] = kept * (state.regrets[i] + r)
        state.sizes[i] = kept * (state.sizes[i] + absolute(r))
    weigh(shape, pack)


cdef inline void decide(Pack* pack) noexcept nogil:
    weigh(wide(pack), pack)


cdef inline void admit(Pack* pack, Py_ssize_t expert, double prior) noexcept nogil:
    """A new expert takes this place. The weights are stale until `decide`."""
    cdef State* state = <State*>pack.state
    (<double*>state.regrets)[expert] = (<double*>state.sizes)[expert] = 0
    (<double*>state.prior)[expert] = prior


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide = step, decide
    has_state(rule, &state, sizeof(state))
    number(rule, "largest", &state.largest)
    array(rule, "regrets", &state.regrets)
    array(rule, "sizes", &state.sizes)
    array(rule, "prior", &state.prior)
