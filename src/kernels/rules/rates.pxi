# Rates that several rules share.


cdef inline vec decayed_rate(Pack* pack, double t) noexcept nogil:
    """eta / t^decay"""
    return pack.eta * decay_factor(pack.decay, t) if any_lane(positive(pack.decay)) else pack.eta


cdef vec decay_factor(vec decay, double t) noexcept nogil:
    return exp2_product(decay, -LOG2_E * log(splat(t)))


cdef inline void adapt_rate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """eta = reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    cdef vec latest = round.slope * round.slope * round.square
    cdef vec square = pack.gradient_norm * pack.gradient_norm + latest
    cdef vec unit, norm = root(square)
    cdef bits unsafe = unsafe_square(square) | less(round.square, splat(1e-280))
    if unlikely(any_lane(unsafe)):
        latest = absolute(round.slope) * careful_norm(shape, round.x)
        unit = unit_for(maximum(latest, pack.gradient_norm))
        latest, pack.gradient_norm = latest * unit, pack.gradient_norm * unit
        square = latest * latest + pack.gradient_norm * pack.gradient_norm
        norm = choose(unsafe, root(square) / unit, norm)
    pack.gradient_norm = norm
    pack.eta = minimum(ratio(pack.reach, norm), splat(1e308))
