# The losses that are a scalar function of the prediction p = w . x. The gradient is slope * x.

cdef struct Charge:
    vec loss
    vec slope


cdef inline Charge squared(vec p, vec y) noexcept nogil:
    return Charge(loss=(p - y) * (p - y), slope=2.0 * (p - y))


cdef inline Charge absolute_error(vec p, vec y) noexcept nogil:
    return Charge(loss=absolute(p - y), slope=only(~equal(p, y), with_sign(splat(1), p - y)))


cdef inline Charge pinball(vec p, vec y, double quantile) noexcept nogil:
    cdef vec slope = only(less(y, p), splat(1)) - quantile
    return Charge(loss=absolute(slope * (p - y)), slope=slope)


cdef inline vec sign_of_label(vec y) noexcept nogil:
    return choose(positive(y), splat(1), splat(-1))


cdef inline vec lesser_odds(vec p) noexcept nogil:
    """Those of the less likely label."""
    return exp2_product(absolute(p), splat(-LOG2_E))


cdef inline Charge logistic(vec p, vec y, vec odds) noexcept nogil:
    cdef vec sign = sign_of_label(y)
    cdef vec margin = sign * p
    return Charge(
        loss=positive_part(-margin) + log1p(odds),
        slope=-sign * choose(positive(margin), odds, splat(1)) / (1.0 + odds),
    )


cdef inline Charge hinge(vec p, vec y) noexcept nogil:
    cdef vec sign = sign_of_label(y)
    cdef vec shortfall = 1.0 - sign * p
    return Charge(loss=positive_part(shortfall), slope=only(positive(shortfall), -sign))


cdef inline Charge log_wealth(vec p) noexcept nogil:
    return Charge(loss=0.0 - log(p), slope=splat(-1) / p)


cdef inline Charge charge_at(LossKind kind, double quantile, vec p, vec y) noexcept nogil:
    """The loss is NaN unless p and y are finite. So is p unless x is: that checks the data."""
    cdef Charge charge
    if kind == LINEAR:
        return Charge(loss=p, slope=splat(1))
    if kind == SQUARED:
        return squared(p, y)
    if kind == ABSOLUTE:
        return absolute_error(p, y)
    if kind == PINBALL:
        return pinball(p, y, quantile)
    if kind == GIVEN:
        return Charge(loss=y, slope=splat(0))
    if kind == LOG_WEALTH:
        charge = log_wealth(p)
    elif kind == LOGISTIC:
        charge = logistic(p, y, lesser_odds(p))
    else:
        charge = hinge(p, y)
    charge.loss += (p - p) + (y - y)
    return charge


cdef void charge_each(
    LossKind kind, double quantile, const double* p, const double* y, Py_ssize_t count,
    double* losses, double* slopes,
) noexcept nogil:
    """The loss and slope of many rounds whose predictions are known. The outputs are padded."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef Charge charge
    cdef Py_ssize_t i
    for i in range(shape.size):
        charge = charge_at(kind, quantile, entry(shape, <Row>p, i), entry(shape, <Row>y, i))
        (<vec*>losses)[i], (<vec*>slopes)[i] = charge.loss, charge.slope
