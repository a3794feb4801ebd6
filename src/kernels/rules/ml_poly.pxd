# ML-Poly (Gaillard, Stoltz and van Erven 2014): w ~ max(R, 0) / (B + V), with B = max r^2.

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.fields cimport array, has_state, number
from kernels.formulas.regrets cimport (
    Regrets, keep_squares_in_range, normalize_or_spread, regret, regrets_of,
)
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport positive, positive_part
from kernels.simd.layout cimport Shape
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport (
    any_lane, bits, choose, equal, less, maximum, minimum, only, splat, unlikely, vec,
)

cdef struct State:
    vec unit  # regrets are kept times this
    vec largest_square  # B
    vec* regrets  # R
    vec* squares  # V
    vec* rates  # 1 / (B + V), which only the bound needs kept


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound sums r^2 times the last round's rate, which bounds the potential."""
    cdef State state = (<State*>pack.state)[0]  # a copy, which the stores below cannot change
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Accumulator growth = empty_sum(), masses = empty_sum()
    cdef vec* point = pack.point
    cdef Py_ssize_t i
    cdef vec r, factor = keep_squares_in_range(
        shape, regrets.largest, &state.unit, state.regrets, state.squares
    )
    if unlikely(any_lane(~equal(factor, splat(1)))):
        state.largest_square = state.largest_square * factor * factor
        for i in range(shape.size):
            state.rates[i] = minimum(state.rates[i] / factor / factor, splat(1e300))
    regrets.slope *= state.unit
    cdef vec largest = state.unit * regrets.largest, B = state.largest_square
    cdef bits begun = positive(B)
    if unlikely(any_lane(less(B, largest * largest))):  # a branch, so that no division waits for it
        B = state.largest_square = maximum(B, largest * largest)
    cdef vec R, V, floor = maximum(B, splat(1e-300))
    for i in range(shape.size):
        r = regret(shape, regrets, i)
        R, V = state.regrets[i] + r, state.squares[i] + r * r
        state.regrets[i], state.squares[i] = R, V
        if round.audited:
            add(shape, &growth, state.rates[i] * r * r)
            state.rates[i] = splat(1) / (floor + V)
            point[i] = positive_part(R) * state.rates[i]
        else:
            point[i] = positive_part(R) / (floor + V)
        add(shape, &masses, point[i])
    if round.audited:  # The first regret finds no rate. That round leaves a potential below n.
        pack.bound_sum += choose(begun, total(shape, growth), only(positive(B), splat(shape.dim)))
    (<State*>pack.state)[0] = state
    normalize_or_spread(shape, pack, total(shape, masses))


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "unit", &state.unit)
    number(rule, "largest_square", &state.largest_square)
    array(rule, "regrets", &state.regrets)
    array(rule, "squares", &state.squares)
    array(rule, "rates", &state.rates)
