# Rates that several rules share.


cdef inline vec decayed_rate(Pack* pack, double t) noexcept nogil:
    """eta / t^decay"""
    if not any_lane(positive(pack.decay)):
        return pack.eta
    return pack.eta * exp2_product(pack.decay, -LOG2_E * log(splat(t)))


cdef inline void adapt_rate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """eta = reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    cdef vec square = (
        pack.gradient_norm * pack.gradient_norm + square_norm(shape, round.x, round.slope)
    )
    cdef vec latest, unit, norm = root(square)
    if unlikely(any_lane(unsafe_square(square))):
        latest = absolute(round.slope) * careful_norm(shape, round.x)
        unit = unit_for(maximum(latest, pack.gradient_norm))
        latest, pack.gradient_norm = latest * unit, pack.gradient_norm * unit
        norm = choose(
            unsafe_square(square),
            root(latest * latest + pack.gradient_norm * pack.gradient_norm) / unit,
            norm,
        )
    pack.gradient_norm = norm
    pack.eta = minimum(ratio(pack.reach, norm), splat(1e308))
