# Optimistic gradient descent (Rakhlin and Sridharan 2013). It keeps a point z, which takes OGD's
# steps, and plays one step beyond it along a guess m of the next gradient.

from abi.nodes cimport PACKABLE
from kernels.domains.geometry cimport Move
from kernels.domains.projection cimport project
from kernels.fields cimport array, has_state, number
from kernels.formulas.rates cimport adapted_rate
from kernels.rule cimport Pack, Round, Rule, gradient, in_layout
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport Shape, copy_row
from kernels.simd.reductions cimport Accumulator, add, empty_sum, square_norm, total
from kernels.simd.vector cimport any_lane, equal, only, splat, vec

cdef struct State:
    vec eta
    vec reach, gradient_norm  # if the reach is not 0, the step is their ratio
    vec* centre  # z
    vec* hint  # m. On a simplex its least entry is 0


cdef inline vec step_from_centre(Shape shape, Pack* pack, vec* out) noexcept nogil:
    """Write project(z - eta m), and return its scale."""
    cdef const State* state = <State*>pack.state
    cdef Move move = Move(
        base=state.centre, direction=state.hint, step=state.eta, offset=splat(0), centred=True,
        hint=&pack.threshold,
    )
    return project(shape, pack.domain, move, out, pack.scratch)


cdef inline void adapt(Shape shape, Pack* pack, vec square) noexcept nogil:
    """Count the error of a guess in the step, or else in the bound.

    It stands in place of the point. On a simplex 0 is within its range, so it needs no offset.
    """
    cdef State* state = <State*>pack.state
    cdef Round round
    round.x, round.slope, round.offset, round.square = pack.point, splat(1), splat(0), square
    if any_lane(positive(state.reach)):
        state.eta = adapted_rate(shape, pack, round, state.reach, &state.gradient_norm)
    else:
        pack.bound_sum += 0.5 * state.eta * square


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The gradient is the next guess, so both steps go along it."""
    cdef State* state = <State*>pack.state
    cdef vec* hint = state.hint
    cdef vec* error = pack.point  # which is spent, and in the cache
    cdef Accumulator squares = empty_sum()
    cdef vec g, miss
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        miss = g - hint[i]
        error[i], hint[i] = miss, g
        add(shape, &squares, miss * miss)
    adapt(shape, pack, total(shape, squares))
    cdef vec scale = step_from_centre(shape, pack, state.centre)
    if any_lane(~equal(scale, splat(1))):
        copy_row(shape, state.centre, scale, state.centre)
    pack.scale = step_from_centre(shape, pack, pack.point)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void decide(Pack* pack) noexcept nogil:
    """While no guess has erred the adaptive step is 0, and right hints would keep it so. The first
    hint then counts as an error, as the first gradient otherwise does."""
    cdef State* state = <State*>pack.state
    cdef vec unset = only(equal(state.eta, splat(0)), splat(1))
    if any_lane(positive(unset)):
        copy_row(pack.shape, state.hint, unset, pack.point)
        adapt(pack.shape, pack, square_norm(pack.shape, pack.point, splat(1)))
    pack.scale = step_from_centre(pack.shape, pack, pack.point)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits = step, decide, PACKABLE
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "reach", &state.reach)
    number(rule, "gradient_norm", &state.gradient_norm)
    array(rule, "centre", &state.centre)
    array(rule, "hint", &state.hint)
