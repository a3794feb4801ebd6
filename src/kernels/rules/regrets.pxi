# Rules that learn from r, the regret of the round against each expert.

cdef struct Regrets:
    # r = slope * (incurred - (x - offset))
    Row x
    vec slope, incurred, offset
    vec magnitude  # of the terms that r is the difference of


cdef inline Regrets regrets_of(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef Regrets regrets = Regrets(
        x=round.x, slope=round.slope, incurred=round.prediction, offset=splat(0),
        magnitude=absolute(round.slope * round.prediction),
    )
    cdef Running products = empty_sum()
    cdef bits swamped = less(1e3 * round.spread, regrets.magnitude)
    cdef Py_ssize_t i
    if round.of_regrets:
        regrets.incurred = regrets.magnitude = splat(0)
    elif unlikely(any_lane(swamped)):  # a common offset has taken digits from the prediction
        for i in range(shape.size):
            add(shape, &products, pack.point[i] * (entry(shape, round.x, i) - round.offset))
        regrets.incurred = choose(swamped, pack.scale * total(shape, products), regrets.incurred)
        regrets.offset = only(swamped, round.offset)
        regrets.magnitude = choose(swamped, round.spread, regrets.magnitude)
    return regrets


cdef inline vec regret(Shape shape, Regrets regrets, Py_ssize_t i) noexcept nogil:
    cdef vec x = entry(shape, regrets.x, i) - regrets.offset
    return inside(shape, i, regrets.slope * (regrets.incurred - x))


cdef inline void keep_squares_in_range(Shape shape, Pack* pack, vec size) noexcept nogil:
    """Choose the unit from the first regrets, and again if later ones are vastly larger."""
    cdef bits unset = equal(pack.unit, splat(0))
    cdef bits outgrown = less(splat(1e50), size * pack.unit) | (unset & positive(size))
    if likely(not any_lane(outgrown)):
        return
    cdef vec unit = choose(outgrown, unit_for(size), pack.unit)
    cdef vec factor = ratio(unit, pack.unit)
    cdef Py_ssize_t i
    for i in range(shape.size):
        pack.regrets[i] *= factor
        pack.squares[i] = pack.squares[i] * factor * factor
        if pack.rates:
            pack.rates[i] = minimum(pack.rates[i] / factor / factor, splat(1e300))
    pack.unit, pack.largest_square = unit, pack.largest_square * factor * factor


cdef inline void normalize_or_spread(Shape shape, Pack* pack, vec mass) noexcept nogil:
    """Play in proportion to the point, or uniformly if it is all zero."""
    cdef bits empty = ~positive(mass)
    cdef bits extreme = less(mass, splat(1e-30)) | less(splat(1e30), mass)  # w . x could overflow
    cdef vec unit
    cdef Py_ssize_t i
    if unlikely(any_lane(extreme)):
        unit = unit_for(mass)
        for i in range(shape.size):
            pack.point[i] = choose(empty, inside(shape, i, splat(1)), unit * pack.point[i])
        mass = choose(empty, splat(shape.dim), unit * mass)
    pack.scale = splat(1) / mass


cdef inline void match_regrets(Shape shape, Pack* pack, Round round) noexcept nogil:
    """w ~ max(R, 0). The plus form forgets R below 0; the predictive form adds r again.

    The bound needs the norm of the surprises, r less the prediction that was made of it.
    """
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Running masses = empty_sum()
    cdef vec r, summed
    cdef Py_ssize_t i
    for i in range(shape.size):
        r = regret(shape, regrets, i)
        summed = pack.regrets[i] + r
        pack.regrets[i] = maximum(pack.memory * summed, summed)
        pack.spare[i] = r - pack.previous[i]
        pack.previous[i] = pack.optimism * r
        pack.point[i] = positive_part(pack.regrets[i] + pack.previous[i])
        add(shape, &masses, pack.point[i])
    normalize_or_spread(shape, pack, total(shape, masses))
    grow_gradient_norm(shape, pack, pack.spare, splat(1), dot(shape, pack.spare, pack.spare))


cdef inline void learn_polynomially(Shape shape, Pack* pack, Round round) noexcept nogil:
    """ML-Poly (Gaillard, Stoltz and van Erven 2014): w ~ max(R, 0) / (max r^2 + sum r^2).

    The evidence is the sum of r^2 times the last round's rate, which bounds the potential.
    """
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Running largest = starting_at(0), growth = empty_sum(), masses = empty_sum()
    cdef vec r
    cdef Py_ssize_t i
    keep_squares_in_range(shape, pack, round.spread)
    regrets.slope *= pack.unit
    for i in range(shape.size):
        r = regret(shape, regrets, i)
        pack.regrets[i] += r
        pack.squares[i] += r * r
        feed(shape, &largest, maximum, r * r)
        add(shape, &growth, pack.rates[i] * (r * r))
    # Before the first regret there is no rate. That round leaves a potential below n.
    cdef vec increase = choose(positive(pack.largest_square), total(shape, growth), splat(shape.dim))
    pack.largest_square = maximum(fold(shape, largest, maximum), pack.largest_square)
    pack.evidence += only(positive(pack.largest_square), increase)
    cdef vec floor = maximum(pack.largest_square, splat(1e-300))
    for i in range(shape.size):
        pack.rates[i] = splat(1) / (floor + pack.squares[i])
        pack.point[i] = positive_part(pack.regrets[i]) * pack.rates[i]
        add(shape, &masses, pack.point[i])
    normalize_or_spread(shape, pack, total(shape, masses))


cdef inline void learn_by_bernstein(Shape shape, Pack* pack, Round round) noexcept nogil:
    """BOA (Wintenberger 2017): eta = 1 / sqrt(2.2 V), Q += r - eta r^2 and w ~ eta exp(eta Q).

    An expert with V = 0 keeps 1 / n, so the weights jump there, and rounding must not count as r.
    """
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Running least = starting_at(INFINITY)
    cdef bits moved, counts = as_bits(splat(0))
    cdef vec r, eta
    cdef Py_ssize_t i
    keep_squares_in_range(shape, pack, round.spread)
    for i in range(shape.size):
        r = pack.unit * beyond_rounding(regret(shape, regrets, i), regrets.magnitude)
        pack.squares[i] += r * r
        moved = positive(pack.squares[i])
        eta = only(moved, splat(1) / root(2.2 * pack.squares[i]))
        pack.regrets[i] += r - eta * r * r
        pack.start[i], pack.sums[i] = eta, choose(moved, -eta * pack.regrets[i], splat(1e300))
        feed(shape, &least, minimum, pack.sums[i])
        counts = counted(counts, moved)
    pack.least = fold(shape, least, minimum)
    cdef vec share = ratio(total_count(shape, counts), exponentiate(shape, pack, pack.point))
    for i in range(shape.size):
        pack.point[i] = choose(
            positive(pack.squares[i]), share * pack.point[i], inside(shape, i, splat(1))
        )
    pack.scale = splat(1.0 / shape.dim)


cdef Py_ssize_t play_regret_matching(Tile* tile) noexcept nogil:
    return play(tile, rule_of(match_regrets, NULL))


cdef Py_ssize_t play_ml_poly(Tile* tile) noexcept nogil:
    return play(tile, rule_of(learn_polynomially, NULL))


cdef Py_ssize_t play_boa(Tile* tile) noexcept nogil:
    return play(tile, exponential_rule(learn_by_bernstein, NULL))


RULES["regret_matching"] = <size_t>play_regret_matching
RULES["ml_poly"] = <size_t>play_ml_poly
RULES["boa"] = <size_t>play_boa
