# A queue in front of a rule: what round t reveals reaches the rule after round t + delay.
#
# The queue is a ring, with a row for each round in flight. Members may differ in age, and so in
# their place in it, which keeps them from sharing a vector.

from libc.string cimport memcpy

from abi.nodes cimport (
    FULL, FUNCTION, LAZY, LINEAR, PADDING, RING, TRANSPARENT, LossKind, Node, padded, ring_of,
    ring_row, wraps,
)
from kernels.feedback.full cimport learn_from
from kernels.feedback.play cimport take_round
from kernels.fields cimport has_state, matrix
from kernels.rule cimport Pack, Round, Rule, innermost, update_point, wide
from kernels.simd.layout cimport copy_row
from kernels.simd.vector cimport lane_of, splat, vec

cdef struct State:
    vec* queue

cdef struct Numbers:
    # A row of the queue begins with these, in PADDING entries. Its three points follow.
    double kind, of_regrets, slope, prediction, value, y, quantile, probability

cdef enum:
    # x is that of the gradient slope * x, or for an exact rule the loss's own.
    X, PLAYED, AWAKE, POINTS


cdef inline vec* point_in(const Pack* pack, double* row, int index) noexcept nogil:
    return <vec*>(row + PADDING + index * padded(pack.shape.dim))


cdef inline void keep(Pack* pack, const Round* round, double* row) noexcept nogil:
    cdef const Pack* inner = innermost(pack)
    cdef bint exact = inner.node.exact
    (<Numbers*>row)[0] = Numbers(
        kind=<int>(round.loss if exact else LINEAR), of_regrets=<int>round.of_regrets,
        slope=lane_of(round.slope, 0), prediction=lane_of(round.prediction, 0),
        value=lane_of(round.value, 0), y=lane_of(round.y, 0),
        quantile=lane_of(round.quantile, 0),
        probability=0 if inner.node.feedback == FULL else lane_of(round.probability, 0),
    )
    if exact and round.loss != FUNCTION:
        copy_row(wide(pack), round.data, splat(1), point_in(pack, row, X))
    else:
        copy_row(wide(pack), round.x, splat(1), point_in(pack, row, X))
    if round.played:
        copy_row(wide(pack), round.played, splat(1), point_in(pack, row, PLAYED))
    else:
        copy_row(wide(pack), inner.point, inner.scale, point_in(pack, row, PLAYED))
    if round.of_regrets:
        copy_row(wide(pack), round.awake, splat(1), point_in(pack, row, AWAKE))
    pack.scale += 0.0 * round.slope + 0.0 * round.prediction + 0.0 * round.y  # NaN refuses it


cdef inline void hand_on(Pack* pack, Round late, double* row) noexcept nogil:
    cdef Numbers kept = (<Numbers*>row)[0]
    late.data = point_in(pack, row, X)
    learn_from(wide(pack), innermost(pack), late.data, splat(kept.slope), &late)
    late.played, late.awake = point_in(pack, row, PLAYED), point_in(pack, row, AWAKE)
    late.loss, late.of_regrets = <LossKind><int>kept.kind, kept.of_regrets != 0
    late.prediction, late.value, late.y = splat(kept.prediction), splat(kept.value), splat(kept.y)
    late.quantile, late.probability = splat(kept.quantile), splat(kept.probability)
    take_round(pack.children, &late)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef double earlier = lane_of(pack.age, 0) - 1
    cdef double* row = <double*>(<State*>pack.state).queue + ring_row(pack.node, earlier)
    memcpy(pack.scratch, row, ring_of(pack.node).columns * sizeof(double))
    keep(pack, round, row)
    if earlier >= ring_of(pack.node).rows:
        hand_on(pack, round[0], <double*>pack.scratch)


cdef inline void decide(Pack* pack) noexcept nogil:
    update_point(pack.children)
    copy_row(wide(pack), pack.children.point, pack.children.scale, pack.point)


cdef inline bint fits(const Node* node) noexcept nogil:
    return (
        wraps(node, node.domain.dim) and (<const Rule*>node.children[0].rule).step != NULL
        and ring_of(node).rows > 0
        and ring_of(node).columns == PADDING + POINTS * padded(node.domain.dim)
    )


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.scratch = step, decide, 1 + POINTS
    rule.info.traits, rule.info.least_children, rule.info.fits = LAZY | TRANSPARENT | RING, 1, fits
    has_state(rule, &state, sizeof(state))
    matrix(rule, "queue", &state.queue)
