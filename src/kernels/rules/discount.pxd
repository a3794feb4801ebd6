# A wild round of forecasts counts for little, or its squares would slow every rule for good.
#
# It still raises the peak, so an expert that is wild again is blamed in full.

from abi.nodes cimport FORECASTS_ONLY, PACKABLE, Node, wraps
from kernels.feedback.forecast cimport degree_awake
from kernels.feedback.play cimport play
from kernels.fields cimport has_state, number
from kernels.rule cimport Loss, Outcome, Pack, Rule
from kernels.simd.elementary cimport absolute, positive
from kernels.simd.layout cimport Shape, copy_row, entry
from kernels.simd.reductions cimport Accumulator, feed, fold, starting_at
from kernels.simd.vector cimport choose, less, maximum, minimum, only, splat, vec

cdef struct State:
    vec wild  # an error this many times the peak may be a fault in the data
    vec peak  # the largest absolute error of any expert so far


cdef inline Outcome play_discounted(Pack* pack, const Loss* loss) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Shape shape = pack.shape
    cdef Accumulator errors = starting_at(0)  # `maximum` passes over NaN
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(
            shape, &errors, maximum,
            absolute(entry(shape, loss.x, i) - loss.y) * degree_awake(shape, loss, i),
        )
    cdef vec largest = fold(shape, errors, maximum), limit = state.wild * state.peak
    cdef vec excess = choose(less(limit, largest) & positive(limit), limit / largest, splat(1))
    cdef Loss discounted = loss[0]
    discounted.forecasts.importance *= (excess * excess) * (excess * excess)
    state.peak = minimum(maximum(largest, state.peak), splat(1e300))

    cdef Outcome outcome = play(pack.children, &discounted)
    if loss.forecasts.with_weights:
        copy_row(shape, pack.children.weights, splat(1), pack.weights)
    pack.age += only(outcome.active, splat(1))
    return outcome


cdef inline bint fits(const Node* node) noexcept nogil:
    return wraps(node, node.domain.dim)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.info.traits = play_discounted, PACKABLE | FORECASTS_ONLY
    rule.info.least_children, rule.info.fits = 1, fits
    has_state(rule, &state, sizeof(state))
    number(rule, "wild", &state.wild)
    number(rule, "peak", &state.peak)
