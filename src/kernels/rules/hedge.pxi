# Exponential weights. The state is the summed losses, never the weights, so an expert whose
# weight has underflowed can still come back.

cdef enum:
    ROUNDS_BETWEEN_REFRESHES = 32


cdef inline void softmax(Shape shape, Pack* pack) noexcept nogil:
    pack.scale = splat(pack.domain.radius) / exponentiate(shape, pack, pack.point)


cdef inline void tilt(Shape shape, Pack* pack, Round round, int degree) noexcept nogil:
    """w *= exp(-eta g), with g centred on 0. A long row is added to the sums in the same pass."""
    cdef Running masses = empty_sum(), least = starting_at(INFINITY)
    cdef bint together = shape.is_long and not shape.packed and round.keeps_past
    cdef vec* point = pack.point
    cdef vec* sums = pack.sums
    cdef vec rate = -pack.eta * round.slope, lift = 0.5 * pack.eta * round.spread
    cdef vec exponent, shift = pack.least
    cdef Py_ssize_t i
    shape.is_long = False  # a term takes longer than its addition, and registers are scarce
    for i in range(shape.size):
        exponent = inside(shape, i, rate * (entry(shape, round.x, i) - round.offset) + lift)
        if together:
            accumulate_entry(shape, sums, shift, round, i, &least)
            prefetch(&round.x[i] + shape.size)  # the next row, while memory is idle
        point[i] *= small_exp(exponent, degree)
        add(shape, &masses, point[i])
    if together:
        pack.least = fold(shape, least, minimum)
    pack.scale = splat(pack.domain.radius) / total(shape, masses)


cdef inline void advance_softmax(Shape shape, Pack* pack, Round round) noexcept nogil:
    """A small step needs only a short polynomial for exp. Rounding cannot build up, and no weight
    is lost for long, because the weights regularly come from the sums again."""
    cdef vec step = pack.eta * round.spread
    cdef bint refresh = round.t % ROUNDS_BETWEEN_REFRESHES == 0
    refresh |= any_lane(~less(step, splat(2 * 0.46)))
    if round.keeps_past and (refresh or shape.packed or not shape.is_long):
        accumulate(shape, pack, round)
    if refresh:
        softmax(shape, pack)
    elif any_lane(less(splat(2 * 0.068), step)):
        tilt(shape, pack, round, 11)
    elif any_lane(less(splat(2 * 0.0115), step)):
        tilt(shape, pack, round, 7)
    else:
        tilt(shape, pack, round, 5)


cdef inline void audit_second_moment(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound's term eta / 2 * w . l^2, with l shifted up to zero if any of it is negative."""
    cdef Running moments = empty_sum()
    cdef bits negative = less(round.slope * round.offset, splat(0))
    cdef vec shifted, moment = round.products.wxx
    cdef Py_ssize_t i
    if any_lane(negative):
        for i in range(shape.size):
            shifted = entry(shape, round.x, i) - only(negative, round.offset)
            add(shape, &moments, pack.point[i] * shifted * shifted)
        moment = total(shape, moments)
    pack.evidence += moment * (0.5 * pack.eta * pack.scale * round.slope * round.slope)


cdef inline void learn_mixability(Shape shape, Pack* pack, Round round) noexcept nogil:
    """AdaHedge (de Rooij, van Erven, Grunwald and Koolen 2014): eta = ln(n) / D.

    D sums w . l - m, where the mix loss m = -ln(w . exp(-eta l)) / eta. That is taken as a
    ratio of the normalizers before and after the round, in which no weight has underflowed.
    """
    cdef Running products = empty_sum()
    cdef vec share = pack.scale / splat(pack.domain.radius)
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, pack.point[i] * gradient(shape, round, i))
    accumulate(shape, pack, round)
    cdef vec growth = log(share * exponentiate(shape, pack, pack.spare))
    cdef vec expected = share * total(shape, products)
    cdef vec mix_loss = pack.least - growth * (pack.mixability_gap / pack.reach)
    pack.mixability_gap += positive_part(expected - mix_loss)
    pack.eta = minimum(pack.reach / pack.mixability_gap, splat(DBL_MAX))


cdef inline void learn_optimistically(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The sums hold G plus the last gradient. The bound's term is eta / 2 * max(g - last g)^2,
    where the difference may be shifted to centre it."""
    cdef vec g
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = gradient(shape, round, i)
        pack.spare[i] = g - pack.previous[i]
        pack.sums[i] += pack.spare[i]
        pack.previous[i] = g
    cdef Extent change = extent_of(shape, pack.spare)
    cdef vec spread = change.greatest - change.least
    pack.evidence += 0.125 * pack.eta * spread * spread
    accumulate(shape, pack, round)


cdef inline void learn_with_sharing(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Fixed share: tilt the weights, then spread a share alpha of them evenly.

    That keeps every weight above alpha / n, so none underflows. At alpha = 0 it is Hedge, and
    needs the sums.
    """
    cdef bits sharing = positive(pack.alpha)
    cdef vec rate = maximum(-LOG2_E * pack.eta, splat(-DBL_MAX))
    cdef Py_ssize_t i
    for i in range(shape.size):
        pack.spare[i] = pack.point[i] * exp2_product(gradient(shape, round, i), rate)
    cdef vec kept = (1.0 - pack.alpha) / sum_of(shape, pack.spare)
    cdef vec share = pack.alpha * (1.0 / shape.dim)
    if any_lane(~sharing):
        accumulate(shape, pack, round)
        softmax(shape, pack)
    for i in range(shape.size):
        pack.spare[i] = inside(shape, i, share + kept * pack.spare[i])
        pack.point[i] = choose(sharing, pack.spare[i], pack.point[i])
    pack.scale = choose(sharing, splat(1), pack.scale)


cdef inline Rule exponential_rule(Learn learn, Decide decide) noexcept nogil:
    cdef Rule rule = rule_of(learn, decide)
    rule.exponential = rule.ignores_shifts = True
    return rule


cdef inline Rule hedge_rule() noexcept nogil:
    cdef Rule rule = exponential_rule(NULL, softmax)
    rule.advance, rule.before = advance_softmax, audit_second_moment
    return rule


cdef Py_ssize_t play_hedge_alone(Tile* tile) noexcept nogil:
    return play_rounds(tile, fixed(tile.shape, False, True), hedge_rule(), FULL, LINEAR, ALONE)


cdef Py_ssize_t play_hedge_once(Tile* tile) noexcept nogil:
    return play_once(tile, hedge_rule(), by_size=True)


cdef Py_ssize_t play_hedge_otherwise(Tile* tile) noexcept nogil:
    assume(not tile.once)
    return play_hot(tile, hedge_rule())


cdef Py_ssize_t play_hedge(Tile* tile) noexcept nogil:
    if tile.once:
        return play_hedge_once(tile)
    if company_of(tile) == ON_SIMPLEX and not tile.shape.packed and tile.shape.size > SHORT_SIZE:
        return play_hedge_alone(tile)
    return play_hedge_otherwise(tile)


cdef Py_ssize_t play_simplex_entropy(Tile* tile) noexcept nogil:
    cdef Rule rule = exponential_rule(NULL, softmax)
    rule.advance, rule.after = advance_softmax, audit_stability
    return play(tile, rule)


cdef Py_ssize_t play_adahedge(Tile* tile) noexcept nogil:
    return play(tile, exponential_rule(learn_mixability, softmax))


cdef Py_ssize_t play_optimistic_hedge(Tile* tile) noexcept nogil:
    return play(tile, exponential_rule(learn_optimistically, softmax))


cdef Py_ssize_t play_fixed_share(Tile* tile) noexcept nogil:
    cdef Rule rule = exponential_rule(learn_with_sharing, NULL)
    rule.before = audit_second_moment
    return play(tile, rule)


RULES["hedge"] = <size_t>play_hedge
RULES["simplex_entropy"] = <size_t>play_simplex_entropy
RULES["adahedge"] = <size_t>play_adahedge
RULES["optimistic_hedge"] = <size_t>play_optimistic_hedge
RULES["fixed_share"] = <size_t>play_fixed_share
