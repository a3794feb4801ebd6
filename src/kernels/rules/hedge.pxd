# Hedge at a fixed rate: w ~ prior * exp(-eta G). It is also FTRL with entropy on a simplex.

from libc.math cimport INFINITY

from abi.nodes cimport CUMULATIVE, IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number, optional_array
from kernels.formulas.exponential cimport (
    Exponents, add_second_moment, softmax, weigh_from_best_awake,
)
from kernels.formulas.sums cimport accumulate, accumulate_entry, add_stability
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport ROUNDER, small_exp
from kernels.simd.layout cimport Row, Shape, entry, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, fold, starting_at, total
from kernels.simd.vector cimport (
    any_lane, bits, equal, less, minimum, out_of_line, prefetch, splat, vec,
)

cdef enum:
    ROUNDS_BETWEEN_REFRESHES = 32

cdef struct State:
    vec eta, least
    vec* sums
    vec* prior


cdef inline Exponents exponents(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    cdef const State* past = <State*>pack.past.state
    return Exponents(sums=past.sums, least=past.least, eta=state.eta, prior=state.prior)


cdef inline void tilt(Shape shape, Pack* pack, Round round, int degree) noexcept nogil:
    """w *= exp(-eta g), with g centred on 0. A long row is added to the sums in the same pass."""
    cdef State* state = <State*>pack.state
    cdef Accumulator masses = empty_sum(), least = starting_at(INFINITY)
    cdef bint together = shape.is_long and not shape.packed
    cdef vec* point = pack.point
    cdef vec* sums = state.sums
    cdef vec rate = -state.eta * round.slope, lift = 0.5 * state.eta * round.spread
    cdef vec exponent, shift = state.least
    cdef Py_ssize_t i
    shape.is_long = False  # a term takes longer than its addition, and registers are scarce
    for i in range(shape.size):
        exponent = inside(shape, i, rate * (entry(shape, round.x, i) - round.offset) + lift)
        if together:
            accumulate_entry(shape, sums, shift, round, i, &least)
            prefetch(&round.x[i] + shape.size)  # the next row, while memory is idle
        point[i] *= small_exp(exponent, degree)
        add(shape, &masses, point[i])
    if together:
        state.least = fold(shape, least, minimum)
    pack.scale = splat(pack.domain.radius) / total(shape, masses)


cdef inline void advance(Shape shape, Pack* pack, Round round) noexcept nogil:
    """A small step needs only a short polynomial for exp. Rounding cannot build up, and no weight
    is lost for long, because the weights regularly come from the sums again."""
    cdef State* state = <State*>pack.state
    cdef vec size = state.eta * round.spread
    cdef vec periods = pack.age * (1.0 / <double>ROUNDS_BETWEEN_REFRESHES)
    cdef bits due = equal(periods, (periods + ROUNDER) - ROUNDER)
    cdef bint refresh = any_lane(due | ~less(size, splat(2 * 0.46)))
    if pack.past == pack and (refresh or shape.packed or not shape.is_long):
        state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
    if refresh:
        softmax(shape, pack, exponents(pack))
    elif any_lane(less(splat(2 * 0.068), size)):
        tilt(shape, pack, round, 11)
    elif any_lane(less(splat(2 * 0.0115), size)):
        tilt(shape, pack, round, 7)
    else:
        tilt(shape, pack, round, 5)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    add_second_moment(shape, pack, round, (<State*>pack.state).eta)
    advance(shape, pack, round)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void step_as_leader(Pack* pack, const Round* round) noexcept nogil:
    """The same step, with the bound of a regularized leader."""
    cdef vec bound_sum = pack.bound_sum
    out_of_line(step, pack, round)
    pack.bound_sum = bound_sum
    in_layout(add_stability, pack, round)


cdef inline void decide(Pack* pack) noexcept nogil:
    softmax(pack.shape, pack, exponents(pack))


cdef inline void reweigh(Pack* pack, Row awake, vec* out) noexcept nogil:
    weigh_from_best_awake(pack, exponents(pack), awake, out)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.reweigh = step, decide, reweigh
    rule.info.traits = PACKABLE | CUMULATIVE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "least", &state.least)
    array(rule, "sums", &state.sums)
    optional_array(rule, "start", &state.prior)


cdef inline void describe_as_leader(Rule* rule) noexcept nogil:
    describe(rule)
    rule.step = step_as_leader
