# Full feedback: a loss becomes its gradient at the point that was played.

from abi.nodes cimport FULL, FUNCTION, LINEAR, SQUARED_DISTANCE, Domain
from kernels.losses cimport Tangent, tangent_at
from kernels.rule cimport Loss, Pack, Round, wide
from kernels.simd.elementary cimport absolute, positive
from kernels.simd.layout cimport Row, Shape, copy_row, entry, fixed
from kernels.simd.summary cimport Checksum, Extent, Summary, step_and_summarize, summarize
from kernels.simd.vector cimport assume, bits, choose, splat, vec


cdef inline Summary summary_on(
    Shape shape, const Domain* domain, Row x, const vec* point, Checksum* checksum
) noexcept nogil:
    if domain.shift_invariant:
        return summarize(shape, x, point, True, checksum)
    return summarize(shape, x, point, False, checksum)


cdef inline Extent extent_on(Shape shape, const Domain* domain, Row x) noexcept nogil:
    return summary_on(shape, domain, x, NULL, NULL).extent


cdef inline void set_gradient(Round* round, Extent extent, vec slope, bint rises) noexcept nogil:
    """`rises` promises that the slope is positive."""
    round.slope, round.square = slope, extent.square
    round.offset = extent.least if rises else choose(positive(slope), extent.least, extent.greatest)
    round.spread = absolute(slope) * (extent.greatest - extent.least)


cdef inline void learn_from(Shape shape, Pack* pack, Row x, vec slope, Round* round) noexcept nogil:
    """Make slope * x the round's gradient."""
    cdef Summary summary = summary_on(shape, pack.domain, x, pack.point, NULL)
    round.x, round.products, round.loss = x, summary.products, LINEAR
    round.prediction = pack.scale * summary.products.wx
    round.value = slope * round.prediction
    set_gradient(round, summary.extent, slope, rises=False)


cdef inline Loss linear_loss(
    const Pack* pack, Row x, bits active, bint audited, Py_ssize_t t
) noexcept nogil:
    cdef Loss loss
    loss.kind, loss.feedback, loss.x, loss.y, loss.quantile = LINEAR, FULL, x, splat(0), splat(0)
    loss.active, loss.audited, loss.t = active, audited, t
    if pack.shape.packed:
        loss.extent = extent_on(fixed(pack.shape, packed=True, is_long=True), pack.domain, x)
    return loss


cdef inline Round round_of(Loss loss) noexcept nogil:
    """A round that has no gradient yet."""
    cdef Round round
    round.loss, round.data, round.y, round.audited = loss.kind, loss.x, loss.y, loss.audited
    round.played, round.of_regrets = NULL, False
    return round


cdef inline vec differentiate(
    Shape shape, Pack* pack, const vec* point, vec scale, Loss loss, Checksum* checksum,
    Round* round,
) noexcept nogil:
    """Return the loss of scale * point, and make `round` the gradient there. Not for a FUNCTION."""
    cdef Summary summary
    cdef Tangent tangent
    cdef Py_ssize_t i
    assume(point != NULL)
    round.x = loss.x
    if loss.kind == SQUARED_DISTANCE:
        for i in range(shape.size):
            pack.staging[i] = scale * point[i] - entry(shape, loss.x, i)
        round.x = pack.staging
    if shape.defers:
        summary = step_and_summarize(shape, round.x, pack.point, False, checksum, &pack.pending)
        summary.extent = loss.extent if shape.packed else summary.extent
    elif shape.packed and loss.kind != SQUARED_DISTANCE:
        summary.products = summary_on(shape, pack.domain, round.x, point, NULL).products
        summary.extent = loss.extent
    else:
        summary = summary_on(shape, pack.domain, round.x, point, checksum)
    round.products, round.prediction = summary.products, scale * summary.products.wx
    if loss.kind == SQUARED_DISTANCE:
        tangent = Tangent(loss=0.5 * summary.extent.square, slope=splat(1))
    else:
        tangent = tangent_at(loss.kind, loss.quantile, round.prediction, loss.y)
    set_gradient(round, summary.extent, tangent.slope, rises=loss.kind == LINEAR)
    return tangent.loss


cdef inline vec call_function(
    Pack* pack, const vec* point, vec scale, const Loss* loss, Round* round
) noexcept nogil:
    """The same for a FUNCTION, whose points are wide."""
    copy_row(wide(pack), point, scale, pack.staging)
    cdef double value = loss.function.evaluate(loss.function.context, <double*>pack.staging)
    learn_from(wide(pack), pack, pack.staging, splat(1), round)
    round.loss = FUNCTION
    return splat(value)


cdef inline vec loss_at(
    Pack* pack, const vec* point, vec scale, const Loss* loss, vec* prediction
) noexcept nogil:
    """The loss of a point that nothing is to be learned at."""
    cdef Round round
    cdef vec value
    if loss.kind == FUNCTION:
        value = call_function(pack, point, scale, loss, &round)
    else:
        value = differentiate(pack.shape, pack, point, scale, loss[0], NULL, &round)
    prediction[0] = round.prediction
    return value
