# Rates that several rules share.


cdef inline vec decayed_rate(Pack* pack, double t) noexcept nogil:
    """eta / t^decay"""
    if unlikely(any_lane(positive(pack.decay))):
        return pack.eta * decay_factor(pack.decay, splat(t))
    return pack.eta


cdef inline void grow_gradient_norm(
    Shape shape, Pack* pack, Row x, vec slope, vec x_square
) noexcept nogil:
    """Add norm(slope * x)^2 under the root, at any magnitude."""
    cdef vec square = pack.gradient_norm * pack.gradient_norm + slope * slope * x_square
    cdef vec latest, earlier, unit, norm = root(square)
    cdef bits unsafe = unsafe_square(square) | less(x_square, splat(1e-280))
    if unlikely(any_lane(unsafe)):
        latest = absolute(slope) * careful_norm(shape, x)
        unit = unit_for(maximum(latest, pack.gradient_norm))
        latest, earlier = latest * unit, pack.gradient_norm * unit
        norm = choose(unsafe, root(latest * latest + earlier * earlier) / unit, norm)
    pack.gradient_norm = norm


cdef inline void adapt_rate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """eta = reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    grow_gradient_norm(shape, pack, round.x, round.slope, round.square)
    pack.eta = minimum(ratio(pack.reach, pack.gradient_norm), splat(1e308))
