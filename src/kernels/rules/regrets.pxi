# Rules that learn from r, the regret of the round against each expert.

cdef struct Regrets:
    # r = slope * (incurred - (x - offset))
    Row x
    vec slope, incurred, offset
    vec magnitude  # of the terms that r is the difference of
    vec largest  # of abs(r)


cdef inline Regrets regrets_of(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef Regrets regrets = Regrets(
        x=round.x, slope=round.slope, incurred=round.prediction, offset=splat(0),
        magnitude=absolute(round.slope * round.prediction), largest=splat(0),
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
    cdef vec greatest = regrets.slope * (regrets.incurred - (round.offset - regrets.offset))
    regrets.largest = maximum(greatest, round.spread - greatest)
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
    cdef vec square = dot(shape, pack.spare, pack.spare)
    grow_gradient_norm(shape, pack, pack.spare, splat(1), square, centred=False)


cdef struct Polynomial:
    # A pack's fields, where the compiler can see that no store changes them.
    vec* regrets
    vec* squares
    vec* rates
    vec* point
    vec floor
    bint audited  # only the evidence needs the rates kept


cdef inline void take_regret(
    Shape shape, Polynomial terms, vec r, Py_ssize_t i, Running* growth, Running* masses
) noexcept nogil:
    cdef vec R = terms.regrets[i] + r, V = terms.squares[i] + r * r, weight
    if terms.audited:
        add(shape, growth, terms.rates[i] * r * r)
        terms.rates[i] = splat(1) / (terms.floor + V)
        weight = positive_part(R) * terms.rates[i]
    else:
        weight = positive_part(R) / (terms.floor + V)
    add(shape, masses, weight)
    terms.regrets[i], terms.squares[i], terms.point[i] = R, V, weight


cdef inline void step_polynomially(
    Shape shape, Pack* pack, Round round, bint audited
) noexcept nogil:
    """ML-Poly (Gaillard, Stoltz and van Erven 2014): w ~ max(R, 0) / (B + V), with B = max r^2.

    The evidence is the sum of r^2 times the last round's rate, which bounds the potential.
    """
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Running growth = empty_sum(), masses = empty_sum()
    cdef Polynomial terms = Polynomial(
        regrets=pack.regrets, squares=pack.squares, rates=pack.rates, point=pack.point,
        floor=splat(0), audited=audited,
    )
    cdef Py_ssize_t i
    keep_squares_in_range(shape, pack, regrets.largest)
    regrets.slope *= pack.unit
    cdef vec largest = pack.unit * regrets.largest, B = pack.largest_square
    cdef bits begun = positive(B)
    if unlikely(any_lane(less(B, largest * largest))):  # a branch, so that no division waits for it
        B = pack.largest_square = maximum(B, largest * largest)
    terms.floor = maximum(B, splat(1e-300))
    # Only the last vector has padding. It comes apart, so that the loop has no branch.
    cdef Shape unpadded = fixed(shape, packed=True, is_long=shape.is_long)
    for i in range(shape.size - 1):
        take_regret(shape, terms, regret(unpadded, regrets, i), i, &growth, &masses)
    i = shape.size - 1
    take_regret(shape, terms, regret(shape, regrets, i), i, &growth, &masses)
    if audited:  # Before the first regret there is no rate. That round leaves a potential below n.
        pack.evidence += choose(begun, total(shape, growth), only(positive(B), splat(shape.dim)))
    normalize_or_spread(shape, pack, total(shape, masses))


cdef inline void learn_polynomially(Shape shape, Pack* pack, Round round) noexcept nogil:
    step_polynomially(shape, pack, round, audited=True)


cdef inline void combine_polynomially(Shape shape, Pack* pack, Round round) noexcept nogil:
    """A combiner reports no bound."""
    step_polynomially(shape, pack, round, audited=False)


cdef inline void learn_by_bernstein(Shape shape, Pack* pack, Round round) noexcept nogil:
    """BOA (Wintenberger 2017): eta = 1 / sqrt(2.2 V), Q += r - eta r^2 and w ~ eta exp(eta Q).

    An expert with V = 0 keeps 1 / n, so the weights jump there, and rounding must not count as r.

    Q and V may decay while the expert is awake. V then tends to a floor: a leader's regrets shrink
    with the others' weights, so its rate would otherwise grow until rounding drives it.
    """
    cdef Regrets regrets = regrets_of(shape, pack, round)
    cdef Running least = starting_at(INFINITY)
    cdef bits moved, counts = as_bits(splat(0))
    cdef vec r, eta, forget
    cdef Py_ssize_t i
    keep_squares_in_range(shape, pack, regrets.largest)
    cdef vec decay = only(positive(regrets.largest), pack.decay)
    cdef vec least_regret = 1e-4 * pack.unit * regrets.largest
    for i in range(shape.size):
        r, moved = regret(shape, regrets, i), positive(pack.squares[i])
        r = pack.unit * beyond_rounding(r, only(~moved, regrets.magnitude))
        forget = only(moved, decay * round.awake[i] if round.of_regrets else decay)
        pack.regrets[i] -= forget * pack.regrets[i]
        pack.squares[i] += r * r + forget * (least_regret * least_regret - pack.squares[i])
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
    cdef Rule rule = rule_of(match_regrets, NULL)
    rule.ignores_shifts = True
    return play(tile, rule)


cdef Py_ssize_t play_ml_poly(Tile* tile) noexcept nogil:
    if tile.job.feedback == FORECAST_GRADIENTS:
        return play_forecasts(tile, rule_of(combine_polynomially, NULL))
    return play(tile, rule_of(learn_polynomially, NULL))


cdef Py_ssize_t play_boa(Tile* tile) noexcept nogil:
    if tile.job.feedback == FORECAST_GRADIENTS:
        return play_forecasts(tile, exponential_rule(learn_by_bernstein, NULL))
    return play(tile, exponential_rule(learn_by_bernstein, NULL))


RULES["regret_matching"] = <size_t>play_regret_matching
RULES["ml_poly"] = <size_t>play_ml_poly
RULES["boa"] = <size_t>play_boa
