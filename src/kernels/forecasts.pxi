# Rounds in which the learner combines forecasts. Such learners are wide.
#
# Expert k forecasts x_k and is awake to degree a_k, which is 0 if x_k is NaN. The weights are
# a * w, normalized, and the rule is handed minus the regrets: a_k (l(x_k) - l(f)) for the combined
# forecast f, or its linearization, times the round's importance.


cdef inline Charge charge_forecast(const Job* job, vec forecast, vec y) noexcept nogil:
    """A forecast within rounding of a kink is on it, or rounding would pick the slope's sign."""
    if likely(job.loss == SQUARED):
        return squared(forecast, y)
    return charge_at(job.loss, job.quantile, beyond_rounding(forecast - y, absolute(y)), y - y)


cdef inline vec weighted(const Job* job, Py_ssize_t t, vec regret) noexcept nogil:
    if unlikely(job.importances.data != NULL):
        regret *= cell(job.importances, 0, t)[0]
    return regret


cdef inline vec weigh_the_awake(
    Shape shape, Pack* pack, bint exponential, const vec* awake, vec* out
) noexcept nogil:
    """Write the weights of those awake, up to a factor, and return their sum."""
    cdef Running least = starting_at(INFINITY)
    cdef Pack those_awake
    cdef Py_ssize_t i
    memcpy(out, pack.point, shape.size * sizeof(vec))
    if exponential and any_lane(less(dot(shape, out, awake), splat(1e-150))):
        # The leader sleeps, and the others have underflowed: measure from the best of them.
        for i in range(shape.size):
            feed(shape, &least, minimum, choose(positive(awake[i]), pack.sums[i], splat(INFINITY)))
        those_awake = pack[0]
        those_awake.past, those_awake.least = &those_awake, fold(shape, least, minimum)
        exponentiate(shape, &those_awake, out)
    for i in range(shape.size):
        out[i] = only(positive(awake[i]), out[i] * awake[i])
    if not any_lane(less(splat(1e-300), sum_of(shape, out))):
        memcpy(out, awake, shape.size * sizeof(vec))
    return sum_of(shape, out)


cdef bint combine_the_awake(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, bint exponential, vec* staging,
    Round* round, vec* loss,
) noexcept nogil:
    """Returns whether there is anything to learn: somebody is awake, and the outcome is known.

    It is not inlined: one copy serves all rules.
    """
    cdef vec* forecasts = staging
    cdef vec* awake = staging + shape.size
    cdef vec x, excess, degree = splat(1)
    cdef Py_ssize_t i
    shape.packed = False
    for i in range(shape.size):
        x = entry(shape, round.x, i)
        if job.awake.data:
            degree = entry(shape, <Row>cell(job.awake, 0, t), i)
        awake[i] = inside(shape, i, only(equal(x, x) & at_most(splat(DBL_MIN), degree), degree))
        forecasts[i] = only(positive(awake[i]), x)
    cdef vec mass = weigh_the_awake(shape, pack, exponential, awake, pack.spare)
    cdef vec scale = splat(1) / mass
    for i in range(shape.size):
        pack.spare[i] = only(positive(mass), scale * pack.spare[i])
    cdef vec forecast = dot(shape, pack.spare, forecasts)
    write_numbers(shape, job.predictions, pack, t, choose(positive(mass), forecast, splat(NAN)))
    write_weights(shape, job, pack, t, pack.spare, splat(1))
    if not any_lane(positive(mass) & equal(round.y, round.y)) and not any_not_finite(forecast):
        write_numbers(shape, job.losses, pack, t, splat(NAN))
        return False

    cdef Charge charge = charge_forecast(job, forecast, round.y)
    cdef vec magnitude = absolute(charge.slope * forecast)
    for i in range(shape.size):
        if job.feedback == FORECAST_LOSSES:
            excess = charge_forecast(job, forecasts[i], round.y).loss - charge.loss
            excess = beyond_rounding(excess, magnitude + charge.loss)
        else:
            excess = beyond_rounding(charge.slope * (forecasts[i] - forecast), magnitude)
        forecasts[i] = only(positive(awake[i]), weighted(job, t, awake[i] * excess))
    learn_from(shape, pack, forecasts, splat(1), round)
    round.of_regrets, round.awake = True, awake
    loss[0] = charge.loss + (round.spread - round.spread) + (magnitude - magnitude)
    return True


cdef inline bint combine(
    Shape shape, const Job* job, Rule rule, Pack* pack, Py_ssize_t t, vec* staging,
    Checksum* checksum, Round* round, vec* loss,
) noexcept nogil:
    """Like `combine_the_awake`, with a shortcut for the usual round, in which nothing is missing.

    The gradient then differs from minus the regrets by a common shift, which some rules ignore.
    """
    cdef Summary summary = summarize(shape, round.x, pack.point, True, checksum)
    cdef vec forecast = pack.scale * summary.products.wx
    cdef Charge charge = charge_forecast(job, forecast, round.y)
    if rule.ignores_shifts and likely(
        job.feedback == FORECAST_GRADIENTS and not job.awake.data
        and not any_not_finite(charge.loss)
    ):
        summary.extent.square = splat(0)  # such rules do not read it, so it is never summed
        set_gradient(round, summary.extent, weighted(job, t, charge.slope), rises=False)
        round.prediction, round.of_regrets, loss[0] = forecast, False, charge.loss
        write_numbers(shape, job.predictions, pack, t, forecast)
        write_weights(shape, job, pack, t, pack.point, pack.scale)
        return True
    # The call gets copies, so that the shortcut can keep the originals in registers.
    cdef Round its_round
    its_round.x, its_round.y, its_round.loss, its_round.t = round.x, round.y, round.loss, round.t
    cdef vec its_loss
    if not combine_the_awake(shape, job, pack, t, rule.exponential, staging, &its_round, &its_loss):
        return False
    round[0], loss[0] = its_round, its_loss
    return True
