# A queue in front of a rule: what round t reveals reaches the rule after round t + delay.
#
# Each field has a row or an entry for each round in flight. Members may differ in age, and so in
# their place in the queue, which keeps them from sharing a vector.

from abi.nodes cimport FUNCTION, LAZY, LINEAR, TRANSPARENT, LossKind
from kernels.feedback.full cimport learn_from
from kernels.feedback.play cimport take_round
from kernels.fields cimport has_state, matrix, number
from kernels.rule cimport Pack, Round, Rule, innermost, update_point, wide
from kernels.simd.layout cimport Row, Shape, copy_row
from kernels.simd.matrices cimport matrix_row
from kernels.simd.vector cimport lane_of, splat, vec

cdef struct State:
    vec delay
    vec* rows  # x of the gradient slope * x, or for an exact rule the loss's own
    vec* points  # that were played
    vec* awake
    vec* slopes
    vec* predictions
    vec* outcomes
    vec* quantiles
    vec* probabilities
    vec* kinds
    vec* of_regrets


cdef inline vec swap_number(vec* queue, Py_ssize_t slot, vec value) noexcept nogil:
    cdef double old = (<double*>queue)[slot]
    (<double*>queue)[slot] = lane_of(value, 0)
    return splat(old)


cdef inline int swap_integer(vec* queue, Py_ssize_t slot, int value) noexcept nogil:
    return <int>lane_of(swap_number(queue, slot, splat(value)), 0)


cdef inline vec* swap_row(
    Shape shape, vec* queue, Py_ssize_t slot, Row row, vec factor, vec* old
) noexcept nogil:
    cdef vec* kept = matrix_row(shape, queue, slot)
    copy_row(shape, kept, splat(1), old)
    copy_row(shape, row, factor, kept)
    return old


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef const State* state = <State*>pack.state
    cdef Shape shape = wide(pack)
    cdef Pack* inner = innermost(pack)
    cdef Py_ssize_t earlier = <Py_ssize_t>lane_of(pack.age, 0) - 1
    cdef Py_ssize_t delay = <Py_ssize_t>lane_of(state.delay, 0), slot = earlier % delay
    cdef bint exact = inner.node.exact and round.loss != FUNCTION
    cdef Row row = round.data if exact else round.x
    cdef Row played = round.played if round.played else <Row>inner.point
    cdef vec scale = splat(1) if round.played else inner.scale
    cdef Round late = round[0]

    late.data = swap_row(shape, state.rows, slot, row, splat(1), pack.scratch)
    learn_from(shape, inner, late.data, swap_number(state.slopes, slot, round.slope), &late)
    late.played = swap_row(shape, state.points, slot, played, scale, pack.scratch + shape.size)
    row = round.awake if round.of_regrets else played
    late.awake = swap_row(shape, state.awake, slot, row, splat(1), pack.scratch + 2 * shape.size)
    late.prediction = swap_number(state.predictions, slot, round.prediction)
    late.y = swap_number(state.outcomes, slot, round.y)
    late.quantile = swap_number(state.quantiles, slot, round.quantile)
    late.probability = swap_number(state.probabilities, slot, round.probability)
    late.of_regrets = swap_integer(state.of_regrets, slot, round.of_regrets)
    cdef LossKind kind = round.loss if inner.node.exact else LINEAR
    late.loss = <LossKind>swap_integer(state.kinds, slot, kind)
    if earlier >= delay:
        take_round(pack.children, &late)


cdef inline void decide(Pack* pack) noexcept nogil:
    update_point(pack.children)
    copy_row(wide(pack), pack.children.point, pack.children.scale, pack.point)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits, rule.scratch = step, decide, LAZY | TRANSPARENT, 3
    rule.info.least_children = 1
    has_state(rule, &state, sizeof(state))
    number(rule, "delay", &state.delay)
    matrix(rule, "rows", &state.rows)
    matrix(rule, "points", &state.points)
    matrix(rule, "awake", &state.awake)
    matrix(rule, "slopes", &state.slopes)
    matrix(rule, "predictions", &state.predictions)
    matrix(rule, "outcomes", &state.outcomes)
    matrix(rule, "quantiles", &state.quantiles)
    matrix(rule, "probabilities", &state.probabilities)
    matrix(rule, "kinds", &state.kinds)
    matrix(rule, "of_regrets", &state.of_regrets)
