# Rounds in which the learner combines forecasts.
#
# Expert k forecasts x_k and is awake to degree a_k, which is 0 if x_k is NaN. On the unit simplex
# the weights are a * w, normalized, and the rule is handed minus the regrets: a_k (l(x_k) - l(f))
# for the combined forecast f, or its linearization, times the round's importance. An exact rule, or
# one on another domain, gets the true loss. A lane is idle if nobody is awake, or y is NaN.

from libc.float cimport DBL_MIN
from libc.math cimport NAN

from abi.nodes cimport IGNORES_SHIFTS, LINEAR, SIMPLEX, SQUARED
from kernels.feedback.full cimport learn_from, set_gradient, summary_on
from kernels.losses cimport Tangent, squared, tangent_at
from kernels.rule cimport Loss, Pack, Round
from kernels.simd.elementary cimport absolute, any_not_finite, beyond_rounding, positive, ratio
from kernels.simd.layout cimport Row, Shape, copy_row, entry, inside, inside_or
from kernels.simd.reductions cimport (
    Accumulator, add, dot, empty_sum, feed, fold, starting_at, sum_of, total,
)
from kernels.simd.summary cimport Summary, summarize
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, equal, less, likely, minimum, only, splat, vec,
)


cdef inline Tangent tangent_of_forecast(const Loss* loss, vec forecast, vec y) noexcept nogil:
    """A forecast within rounding of a kink is on it, or rounding would pick the slope's sign."""
    if likely(loss.kind == SQUARED):
        return squared(forecast, y)
    return tangent_at(loss.kind, loss.quantile, beyond_rounding(forecast - y, absolute(y)), y - y)


cdef inline vec degree_awake(Shape shape, const Loss* loss, Py_ssize_t i) noexcept nogil:
    cdef vec x = entry(shape, loss.x, i)
    cdef vec degree = entry(shape, loss.forecasts.awake, i) if loss.forecasts.awake else splat(1)
    return inside(shape, i, only(equal(x, x) & at_most(splat(DBL_MIN), degree), degree))


cdef inline bint plays_mixtures(const Pack* pack) noexcept nogil:
    return pack.domain.kind == SIMPLEX and pack.domain.radius == 1


cdef inline void weigh_the_awake(Shape shape, Pack* pack, Row awake, vec* out) noexcept nogil:
    """Weights that sum to one, or zeros if nobody is awake."""
    cdef Py_ssize_t i
    copy_row(shape, pack.point, splat(1), out)
    cdef bits vanishing = less(dot(shape, out, awake), splat(1e-150))
    if pack.rule.reweigh and any_lane(vanishing):  # the leader sleeps, and the others underflowed
        pack.rule.reweigh(pack, awake, pack.scratch)
        for i in range(shape.size):
            out[i] = choose(vanishing, pack.scratch[i], out[i])
    for i in range(shape.size):
        out[i] = only(positive(awake[i]), out[i] * awake[i])
    vanishing = ~less(splat(1e-300), sum_of(shape, out))
    for i in range(shape.size if any_lane(vanishing) else 0):
        out[i] = choose(vanishing, awake[i], out[i])
    copy_row(shape, out, ratio(splat(1), sum_of(shape, out)), out)


cdef inline vec learn_from_regrets(
    Shape shape, Pack* pack, const Loss* loss, vec* forecasts, Row awake, vec forecast, Round* round
) noexcept nogil:
    cdef Tangent tangent = tangent_of_forecast(loss, forecast, round.y)
    cdef vec excess, magnitude = absolute(tangent.slope * forecast)
    cdef Py_ssize_t i
    for i in range(shape.size):
        if loss.forecasts.linearized and not pack.node.never_linearizes:
            excess = beyond_rounding(tangent.slope * (forecasts[i] - forecast), magnitude)
        else:
            excess = tangent_of_forecast(loss, forecasts[i], round.y).loss - tangent.loss
            excess = beyond_rounding(excess, magnitude + tangent.loss)
        excess = awake[i] * excess * loss.forecasts.importance
        forecasts[i] = only(round.active & positive(awake[i]), excess)
    learn_from(shape, pack, forecasts, splat(1), round)
    round.of_regrets, round.awake = True, awake
    round.incurred = loss.forecasts.importance * tangent.loss
    return tangent.loss + (round.spread - round.spread) + (magnitude - magnitude)


cdef inline vec learn_from_true_loss(
    Shape shape, Pack* pack, const Loss* loss, vec* forecasts, Row awake, vec forecast, Round* round
) noexcept nogil:
    """A sleeper is taken to have agreed with the combination."""
    cdef Py_ssize_t i
    for i in range(shape.size):
        forecasts[i] = inside(shape, i, awake[i] * forecasts[i] + (1.0 - awake[i]) * forecast)
    cdef Summary summary = summary_on(shape, pack.domain, forecasts, pack.point, NULL)
    round.x = round.data = forecasts
    round.products, round.prediction = summary.products, pack.scale * summary.products.wx
    cdef Tangent tangent = tangent_at(loss.kind, loss.quantile, round.prediction, round.y)
    set_gradient(round, summary.extent, only(round.active, tangent.slope), rises=False)
    return tangent.loss


cdef inline vec combine_the_awake(
    Shape shape, Pack* pack, const Loss* loss, Round* round, vec* prediction
) noexcept nogil:
    cdef vec* forecasts = pack.staging
    cdef vec* awake = pack.staging + shape.size
    cdef Accumulator degrees = empty_sum(), least = starting_at(1)
    cdef Py_ssize_t i
    for i in range(shape.size):
        awake[i] = degree_awake(shape, loss, i)
        forecasts[i] = only(positive(awake[i]), entry(shape, loss.x, i))
        add(shape, &degrees, awake[i])
        feed(shape, &least, minimum, inside_or(shape, i, awake[i], 1))
    cdef bits anybody = positive(total(shape, degrees))
    cdef vec value, fault = splat(0)
    if plays_mixtures(pack):
        weigh_the_awake(shape, pack, awake, pack.weights)
    else:  # such weights cannot be shared out
        copy_row(shape, pack.point, only(anybody, pack.scale), pack.weights)
        fault = only(anybody & less(fold(shape, least, minimum), splat(1)), splat(NAN))
    cdef vec forecast = dot(shape, pack.weights, forecasts)
    fault += forecast - forecast
    prediction[0], round.active = choose(anybody, forecast, splat(NAN)), round.active & anybody
    if not any_lane(round.active):
        return fault
    round.y = choose(round.active, loss.y, forecast)
    if plays_mixtures(pack) and not pack.node.exact:
        value = learn_from_regrets(shape, pack, loss, forecasts, awake, forecast, round)
    else:
        value = learn_from_true_loss(shape, pack, loss, forecasts, awake, forecast, round)
    return only(round.active, value) + fault


cdef inline vec combine_forecasts(
    Shape shape, Pack* pack, const Loss* loss, Round* round, vec* prediction
) noexcept nogil:
    """Returns the forecast's loss. There is a shortcut for the usual round, in which everybody is
    awake: the gradient then differs from minus the regrets by a common shift."""
    cdef Summary summary
    cdef Tangent tangent
    round.active &= equal(loss.y, loss.y)
    if (
        pack.rule.info.traits & IGNORES_SHIFTS and plays_mixtures(pack) and not loss.forecasts.awake
        and loss.forecasts.linearized and not (pack.node.never_linearizes or pack.node.exact)
    ):
        summary = summarize(shape, loss.x, pack.point, True, NULL)
        prediction[0] = round.prediction = pack.scale * summary.products.wx
        if likely(not any_not_finite(round.prediction)):
            if loss.forecasts.with_weights:
                copy_row(shape, pack.point, pack.scale, pack.weights)
            tangent = tangent_of_forecast(loss, round.prediction, loss.y)
            tangent.slope = only(round.active, loss.forecasts.importance * tangent.slope)
            round.x, round.products, round.loss = loss.x, summary.products, LINEAR
            set_gradient(round, summary.extent, tangent.slope, rises=False)
            return only(round.active, tangent.loss)
    return combine_the_awake(shape, pack, loss, round, prediction)
