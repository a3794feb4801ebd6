# Rules that treat each coordinate by itself, and leave it alone while its gradient is zero.


cdef inline void learn_proximally(Shape shape, Pack* pack, Round round) noexcept nogil:
    """FTRL-Proximal (McMahan et al. 2013). `sums` is their z, and `magnitudes` their sqrt(n)."""
    cdef vec g, z, size, inverse_alpha = splat(1) / pack.alpha
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        size = grown_root(pack.magnitudes[i], g)
        z = pack.sums[i] + (g - (size - pack.magnitudes[i]) * inverse_alpha * pack.point[i])
        pack.sums[i], pack.magnitudes[i] = z, size
        pack.point[i] = 0.0 - ratio(
            with_sign(positive_part(absolute(z) - pack.l1), z),
            (pack.beta + size) * inverse_alpha + pack.l2,
        )


cdef inline vec grown_root(vec size, vec g) noexcept nogil:
    """sqrt(size^2 + g^2) at any magnitude, and exactly `size` where g is 0."""
    cdef vec unit, square = size * size + g * g
    cdef bits unsafe = unsafe_square(square) & ~equal(g, splat(0))
    if likely(not any_lane(unsafe)):
        return choose(equal(g, splat(0)), size, root(square))
    unit = unit_for(maximum(size, absolute(g)))
    return root((unit * size) * (unit * size) + (unit * g) * (unit * g)) / unit


cdef inline void descend_per_coordinate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """AdaGrad: w -= rate * g / sqrt(sum g^2 + epsilon). In a box, every norm projects alike."""
    cdef vec g, w, size
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        pack.magnitudes[i] = size = grown_root(pack.magnitudes[i], g)
        w = pack.point[i] - pack.eta * ratio(g, size) * (pack.rates[i] if pack.rates else splat(1))
        pack.point[i] = clip(shape, pack.domain, i, w) if pack.domain.kind == BOX else w


cdef inline vec loudness(Shape shape, Pack* pack, Round round) noexcept nogil:
    """How large this gradient is beside earlier ones, judged by the coordinates seen before."""
    cdef Running largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, ratio(absolute(gradient(shape, round, i)), pack.limits[i]))
    cdef vec loudest = fold(shape, largest, maximum)
    return choose(positive(loudest), minimum(maximum(loudest, splat(1e-30)), splat(1)), splat(1))


cdef inline bits lower_the_stakes(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Wealth starts at 1, which may be vast in the units of the loss. Then all early bets lose.

    So a bet that loses beyond the learner's credit halves all wealth, through the scale. If the
    loss is steep, the gradient also leaps past its limits in nearly all coordinates at once. Then
    wealth shrinks by as much, and those coordinates start again. Returns where they do.
    """
    cdef Running calms = empty_sum(), stakes = empty_sum(), wealths = empty_sum()
    cdef Running losses = empty_sum()
    cdef bits seen, kept, counts = as_bits(splat(0)), early = less(pack.staked, splat(1))
    cdef vec g
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        seen = positive(pack.limits[i]) & ~equal(g, splat(0))
        counts = counted(counts, seen)
        add(shape, &calms, only(seen, minimum(pack.limits[i] / absolute(g), splat(1))))
        add(shape, &stakes, only(seen, absolute(pack.point[i]) * pack.limits[i]))
        add(shape, &wealths, only(seen, pack.wealth[i]))
        add(shape, &losses, pack.point[i] * g)
    cdef vec loss = total(shape, losses)
    cdef vec calm = ratio(total(shape, calms), total_count(shape, counts))
    cdef bits won = early & less(loss, splat(0)), lost = early & positive(loss)
    cdef bits rash = lost & less(calm, splat(0.1))
    cdef bits overdrawn = lost & ~rash & ~positive(pack.credit) & less(splat(1e-60), pack.scale)
    pack.staked += only(won, ratio(total(shape, stakes), total(shape, wealths)))
    pack.credit = positive_part(pack.credit + only(won, splat(4)) - only(lost, splat(1)))
    pack.scale = choose(overdrawn, 0.5 * pack.scale, pack.scale)
    pack.scale = choose(rash, maximum(calm * pack.scale, splat(1e-300)), pack.scale)
    for i in range(shape.size if any_lane(rash) else 0):
        kept = ~rash | equal(gradient(shape, round, i), splat(0))
        pack.limits[i], pack.sums[i] = only(kept, pack.limits[i]), only(kept, pack.sums[i])
        pack.magnitudes[i] = only(kept, pack.magnitudes[i])
    return rash


cdef inline void bet_on_coins(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Each coordinate bets a fraction of its wealth on the sign of its next gradient.

    The fraction is (abs(G) - L) / (sum abs(g) + 10 L), where L is the largest abs(g), and stakes
    are in units of 1 / L. A first gradient that comes in a quiet round says little of L, and
    would make those units huge, so it is scaled up to a loud round's. Both sums are kept in units
    of L, where they cannot overflow, and wealth in units of the scale.
    """
    cdef bits first = as_bits(splat(0))
    cdef vec g, limit, shrink, wealth, fraction, stake, boost = splat(1)
    cdef Py_ssize_t i
    if unlikely(any_lane(less(pack.staked, splat(1)))):
        round.slope = only(~lower_the_stakes(shape, pack, round), round.slope)
    for i in range(shape.size):
        first |= equal(pack.limits[i], splat(0)) & ~equal(gradient(shape, round, i), splat(0))
    if any_lane(first):
        boost /= loudness(shape, pack, round)
    for i in range(shape.size):
        g, limit = gradient(shape, round, i), pack.limits[i]
        # The bet is settled on g clipped to the limit that it was made under, so wealth stays
        # positive. The ceilings keep a long winning streak finite.
        wealth = pack.wealth[i] - pack.point[i] * minimum(maximum(g, -limit), limit)
        pack.wealth[i] = wealth = minimum(wealth, splat(1e100))
        limit = choose(positive(limit), maximum(limit, absolute(g)), boost * absolute(g))
        limit = minimum(limit, splat(DBL_MAX))
        shrink, g = ratio(pack.limits[i], limit), ratio(g, limit)
        pack.limits[i] = limit
        pack.sums[i] = shrink * pack.sums[i] + g
        pack.magnitudes[i] = shrink * pack.magnitudes[i] + absolute(g)
        fraction = positive_part(absolute(pack.sums[i]) - 1.0) / (pack.magnitudes[i] + 10.0)
        stake = minimum(fraction * wealth / limit, splat(1e200))
        pack.point[i] = 0.0 - with_sign(only(positive(limit), stake), pack.sums[i])


cdef inline Py_ssize_t play_coordinates(
    Tile* tile, Learn learn, int arrays, Player densely
) noexcept nogil:
    if tile.job.feedback == SPARSE:
        return play_sparse(tile, learn, arrays)
    if tile.job.model.spacing > 1 and tile.job.rounds:
        return play_untangled(tile, densely)
    return densely(tile)


cdef Py_ssize_t play_dense_ftrl_proximal(Tile* tile) noexcept nogil:
    return play(tile, rule_of(learn_proximally, NULL))


cdef Py_ssize_t play_ftrl_proximal(Tile* tile) noexcept nogil:
    return play_coordinates(tile, learn_proximally, 3, play_dense_ftrl_proximal)


cdef Py_ssize_t play_dense_adagrad(Tile* tile) noexcept nogil:
    return play(tile, rule_of(descend_per_coordinate, NULL))


cdef Py_ssize_t play_adagrad(Tile* tile) noexcept nogil:
    return play_coordinates(tile, descend_per_coordinate, 2, play_dense_adagrad)


cdef Py_ssize_t play_dense_coin_betting(Tile* tile) noexcept nogil:
    return play(tile, rule_of(bet_on_coins, NULL))


cdef Py_ssize_t play_coin_betting(Tile* tile) noexcept nogil:
    return play_coordinates(tile, bet_on_coins, 5, play_dense_coin_betting)


RULES["ftrl_proximal"] = <size_t>play_ftrl_proximal
RULES["adagrad"] = <size_t>play_adagrad
RULES["coin_betting"] = <size_t>play_coin_betting
