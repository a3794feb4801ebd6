# The losses that are a scalar function of the prediction p = w . x. The gradient is slope * x.

from abi.nodes cimport (
    ABSOLUTE, COMPILED, GIVEN, LINEAR, LOGISTIC, LOG_WEALTH, PINBALL, SQUARED, CompiledLoss,
    LossKind,
)
from kernels.simd.elementary cimport (
    Fraction, absolute, exp_of_minus, log, log1p, positive, positive_part, with_sign,
)
from kernels.simd.vector cimport (
    LANES, any_lane, choose, equal, lane_of, less, likely, only, splat, unlikely, vec,
)

cdef extern from *:
    """
    static void (*compiled_losses[65536])(void);  /* MAX_COMPILED_LOSSES */
    """
    void** compiled_losses

cdef struct Tangent:
    vec loss
    vec slope


cdef inline Tangent squared(vec p, vec y) noexcept nogil:
    return Tangent(loss=(p - y) * (p - y), slope=2.0 * (p - y))


cdef inline Tangent absolute_error(vec p, vec y) noexcept nogil:
    return Tangent(loss=absolute(p - y), slope=only(~equal(p, y), with_sign(splat(1), p - y)))


cdef inline Tangent pinball(vec p, vec y, vec quantile) noexcept nogil:
    cdef vec slope = only(less(y, p), splat(1)) - quantile
    return Tangent(loss=absolute(slope * (p - y)), slope=slope)


cdef inline vec sign_of_label(vec y) noexcept nogil:
    return choose(positive(y), splat(1), splat(-1))


cdef inline Tangent logistic(vec p, vec y) noexcept nogil:
    cdef vec sign = sign_of_label(y)
    cdef vec margin = sign * p
    cdef Fraction odds = exp_of_minus(absolute(p))  # of the less likely label
    cdef vec wrong = choose(positive(margin), odds.numerator, odds.denominator)
    return Tangent(
        loss=positive_part(-margin) + log1p(odds),
        slope=with_sign(wrong, -sign) / (odds.numerator + odds.denominator),
    )


cdef inline Tangent hinge(vec p, vec y) noexcept nogil:
    cdef vec sign = sign_of_label(y)
    cdef vec shortfall = 1.0 - sign * p
    return Tangent(loss=positive_part(shortfall), slope=only(positive(shortfall), -sign))


cdef inline Tangent log_wealth(vec p) noexcept nogil:
    return Tangent(loss=0.0 - log(p), slope=splat(-1) / p)


cdef inline Tangent call_loss(CompiledLoss function, vec p, vec y) noexcept nogil:
    """The lanes of a wide pack are all alike, and need only one call."""
    cdef double[LANES] predictions, outcomes, losses, slopes
    cdef double slope
    cdef int lane
    if likely(not any_lane(~(equal(p, splat(lane_of(p, 0))) & equal(y, splat(lane_of(y, 0)))))):
        slope = function(lane_of(p, 0), lane_of(y, 0), losses)
        return Tangent(loss=splat(losses[0]), slope=splat(slope))
    (<vec*>predictions)[0], (<vec*>outcomes)[0] = p, y
    for lane in range(LANES):
        slopes[lane] = function(predictions[lane], outcomes[lane], losses + lane)
    return Tangent(loss=(<vec*>losses)[0], slope=(<vec*>slopes)[0])


cdef inline Tangent tangent_at(LossKind kind, vec quantile, vec p, vec y) noexcept nogil:
    """The loss is NaN unless p and y are finite. So is p unless x is: that checks the data."""
    cdef Tangent tangent
    if kind == LINEAR:
        return Tangent(loss=p, slope=splat(1))
    if kind == SQUARED:
        return squared(p, y)
    if kind == ABSOLUTE:
        return absolute_error(p, y)
    if kind == PINBALL:
        return pinball(p, y, quantile)
    if kind == GIVEN:
        return Tangent(loss=y, slope=splat(0))
    if unlikely(kind >= COMPILED):
        tangent = call_loss(<CompiledLoss>compiled_losses[<int>kind - <int>COMPILED], p, y)
        tangent.loss += tangent.slope - tangent.slope
    elif kind == LOG_WEALTH:
        tangent = log_wealth(p)
    elif kind == LOGISTIC:
        tangent = logistic(p, y)
    else:
        tangent = hinge(p, y)
    tangent.loss += (p - p) + (y - y)
    return tangent
