# AdaHedge (de Rooij, van Erven, Grunwald and Koolen 2014): Hedge with eta = ln(n) / D.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number, optional_array
from kernels.formulas.exponential cimport Exponents, exponentiate, softmax, weigh_from_best_awake
from kernels.formulas.sums cimport accumulate_entry
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport log_ratio, positive_part, small_exp
from kernels.simd.layout cimport Row, Shape, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, feed, fold, starting_at, total
from kernels.simd.vector cimport any_lane, equal, less, maximum, minimum, splat, vec

cdef struct State:
    vec eta, least
    vec reach  # ln(n), or what a prior makes of it
    vec mixability_gap  # D
    vec* sums
    vec* prior


cdef inline Exponents exponents(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    return Exponents(sums=state.sums, least=state.least, eta=state.eta, prior=state.prior)


cdef inline vec adapt_rate(Shape shape, Pack* pack, vec greatest_sum) noexcept nogil:
    """Returns the sum of the new weights. A small change of rate needs only a short polynomial."""
    cdef State* state = <State*>pack.state
    cdef vec eta = minimum(state.reach / state.mixability_gap, splat(DBL_MAX))
    cdef vec change = state.eta - eta, least = state.least
    cdef Accumulator masses = empty_sum()
    cdef vec* point = pack.point
    cdef const vec* sums = state.sums
    cdef Py_ssize_t i
    state.eta = eta
    if shape.packed or any_lane(~less(change * (greatest_sum - least), splat(0.0115))):
        return exponentiate(shape, exponents(pack), point, NULL)
    for i in range(shape.size):
        point[i] *= small_exp(change * inside(shape, i, sums[i] - least), 5)
        add(shape, &masses, point[i])
    return total(shape, masses)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """D sums w . l - m, where the mix loss m = -ln(w . exp(-eta l)) / eta. That is taken as a
    ratio of the normalizers before and after the round, in which no weight has underflowed."""
    cdef State* state = <State*>pack.state
    cdef Accumulator products = empty_sum(), least = starting_at(INFINITY)
    cdef Accumulator greatest = starting_at(0)
    cdef vec radius = splat(pack.domain.radius), gap = state.mixability_gap, shift = state.least
    cdef vec* point = pack.point
    cdef vec* sums = state.sums
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, point[i] * gradient(shape, round, i))
        accumulate_entry(shape, sums, shift, round, i, &least)
        feed(shape, &greatest, maximum, sums[i])
    state.least = fold(shape, least, minimum)
    cdef vec expected = pack.scale * total(shape, products) * (1.0 / pack.domain.radius)
    cdef vec mass = exponentiate(shape, exponents(pack), point, round.x)
    cdef vec growth = splat(0), mass_before = radius * pack.inverse_scale
    if any_lane(~equal(mass, mass_before)):
        growth = log_ratio(mass, mass_before)
    state.mixability_gap += positive_part((expected - state.least) + growth * (gap / state.reach))
    # Once one expert leads clearly the rate stands still, and the next round need not wait for it.
    if any_lane(~equal(state.mixability_gap, gap)):
        mass = adapt_rate(shape, pack, fold(shape, greatest, maximum))
    pack.scale, pack.inverse_scale = radius / mass, mass * (1.0 / pack.domain.radius)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void decide(Pack* pack) noexcept nogil:
    softmax(pack.shape, pack, exponents(pack))
    pack.inverse_scale = splat(1) / pack.scale


cdef inline void reweigh(Pack* pack, Row awake, vec* out) noexcept nogil:
    weigh_from_best_awake(pack, exponents(pack), awake, out)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.reweigh = step, decide, reweigh
    rule.info.traits, rule.info.rate_fields = PACKABLE | IGNORES_SHIFTS, 2
    has_state(rule, &state, sizeof(state))
    number(rule, "least", &state.least)
    number(rule, "reach", &state.reach)
    number(rule, "eta", &state.eta)
    number(rule, "mixability_gap", &state.mixability_gap)
    array(rule, "sums", &state.sums)
    optional_array(rule, "start", &state.prior)
