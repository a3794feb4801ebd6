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


cdef inline vec centre_gradient(Shape shape, Round round, vec* out) noexcept nogil:
    """Write g less its mean, which is all that a simplex feels of it. Returns its squared norm."""
    cdef Running shares = empty_sum(), squares = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &shares, gradient(shape, round, i) * (1.0 / shape.dim))
    cdef vec mean = total(shape, shares)
    for i in range(shape.size):
        out[i] = inside(shape, i, gradient(shape, round, i) - mean)
        add(shape, &squares, out[i] * out[i])
    return total(shape, squares)


cdef inline void adapt_rate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """eta = reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    if pack.domain.kind == SIMPLEX:
        round.square = centre_gradient(shape, round, pack.spare)
        round.x, round.slope = pack.spare, splat(1)
    grow_gradient_norm(shape, pack, round.x, round.slope, round.square)
    pack.eta = minimum(ratio(pack.reach, pack.gradient_norm), splat(1e308))
