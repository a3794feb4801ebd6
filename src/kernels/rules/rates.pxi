# Rates that several rules share.


cdef inline vec decayed_rate(Pack* pack, double t) noexcept nogil:
    """eta / t^decay"""
    if unlikely(any_lane(positive(pack.decay))):
        return pack.eta * decay_factor(pack.decay, splat(t))
    return pack.eta


cdef inline void centre(Shape shape, Row x, vec* out) noexcept nogil:
    """Write x less its mean, which is all that a simplex feels of it. `out` may be x."""
    cdef Running shares = empty_sum()
    cdef vec least = extent_of(shape, x).least
    cdef Py_ssize_t i
    for i in range(shape.size):
        out[i] = inside(shape, i, entry(shape, x, i) - least)
        add(shape, &shares, out[i] * (1.0 / shape.dim))
    cdef vec mean = total(shape, shares)
    for i in range(shape.size):
        out[i] = inside(shape, i, out[i] - mean)


cdef inline vec centred_square(Shape shape, Round round) noexcept nogil:
    """norm(x - mean)^2 in one pass. One entry is 0, so the difference cancels at most dim-fold."""
    cdef Running sums = starting_at(0), squares = starting_at(0)
    cdef vec excess
    cdef Py_ssize_t i
    for i in range(shape.size):
        excess = inside(shape, i, entry(shape, round.x, i) - round.offset)
        add(shape, &sums, excess)
        add(shape, &squares, excess * excess)
    cdef vec summed = total(shape, sums)
    return total(shape, squares) - summed * (summed * (1.0 / shape.dim))


cdef inline void grow_gradient_norm(
    Shape shape, Pack* pack, Row x, vec slope, vec x_square, bint centred
) noexcept nogil:
    """Add norm(slope * x)^2 under the root, at any magnitude. If `centred`, of x less its mean."""
    cdef vec square = pack.gradient_norm * pack.gradient_norm + slope * slope * x_square
    cdef vec latest, earlier, unit, norm = root(square)
    cdef bits unsafe = unsafe_square(square) | less(x_square, splat(1e-280))
    if unlikely(any_lane(unsafe)):
        if centred:
            centre(shape, x, pack.spare)
            x = pack.spare
        latest = absolute(slope) * careful_norm(shape, x)
        unit = unit_for(maximum(latest, pack.gradient_norm))
        latest, earlier = latest * unit, pack.gradient_norm * unit
        norm = choose(unsafe, root(latest * latest + earlier * earlier) / unit, norm)
    pack.gradient_norm = norm


cdef inline void adapt_rate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """eta = reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    cdef bint centred = pack.domain.kind == SIMPLEX
    cdef vec square = centred_square(shape, round) if centred else round.square
    grow_gradient_norm(shape, pack, round.x, round.slope, square, centred)
    pack.eta = minimum(ratio(pack.reach, pack.gradient_norm), splat(1e308))
