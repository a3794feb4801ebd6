# Projected online gradient descent: w <- project(w - eta_t g).


cdef inline void descend_lazily(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    """Without a constraint, or in a ball, where the projection changes only the scale.

    The new norm follows from products that are already known, so its root is under way while
    the point is written. A row whose square is out of range gets a pass of its own.
    """
    cdef Owed owed = Owed(round.x, round.slope * (eta * pack.stretch))
    if round.loss == SQUARED and not shape.is_long:  # the same, without waiting for the scale
        owed.step = 2.0 * eta * (round.products.wx - round.y * pack.stretch)
    cdef vec radius = splat(pack.domain.radius)
    cdef vec square = round.products.ww + owed.step * (
        owed.step * round.square - 2.0 * round.products.wx
    )
    if pack.owed.row:
        pack.owed = owed
    else:
        pay_all(shape, &owed, pack.point)
    if pack.domain.kind == REALS:
        return
    pack.point_square = splat(-1)
    # Inside the ball there is no root to wait for. Soon after a projection that would be a guess.
    cdef bits tame = less(splat(1e-280), minimum(square, round.square))
    if not pack.recent_projections:
        if not any_lane(~(tame & less(square * pack.scale * pack.scale, 0.999 * radius * radius))):
            return
    cdef vec stretch = maximum(root(square) * (splat(1) / radius), pack.stretch)
    pack.recent_projections = pack.recent_projections << 4 | any_lane(less(pack.stretch, stretch))
    tame &= less(square, splat(1e280)) & less(stretch, splat(1e100))
    cdef vec scale = splat(1) / stretch
    if unlikely(any_lane(~tame)):
        if pack.owed.row:
            pay_all(shape, &pack.owed, pack.point)
        scale = settle_in_ball(shape, pack.scale, radius, pack.point, ~tame, scale)
        stretch = choose(tame, stretch, splat(1))
    pack.scale, pack.stretch = scale, stretch


cdef inline void descend(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    assume(pack.point != NULL)
    cdef Move move = Move(
        base=pack.point, direction=round.x, step=eta * round.slope, offset=round.offset,
        centred=True, hint=&pack.threshold,
    )
    if pack.domain.kind in (REALS, BALL):
        descend_lazily(shape, pack, round, eta)
    else:
        pack.scale = project(shape, pack.domain, move, pack.point, pack.spare)


cdef inline void descend_on_schedule(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef vec eta = decayed_rate(pack, round.t)
    pack.evidence += 0.5 * eta * round.slope * round.slope * round.square
    descend(shape, pack, round, eta)


cdef inline void descend_adaptively(Shape shape, Pack* pack, Round round) noexcept nogil:
    adapt_rate(shape, pack, round)
    descend(shape, pack, round, pack.eta)


cdef inline Rule descent_rule(Learn learn) noexcept nogil:
    cdef Rule rule = rule_of(learn, NULL)
    rule.may_owe = rule.ignores_shifts = True
    return rule


cdef Py_ssize_t play_ogd_alone(Tile* tile) noexcept nogil:
    return play_alone(tile, descent_rule(descend_on_schedule), ALONE)


cdef Py_ssize_t play_ogd_on_simplex(Tile* tile) noexcept nogil:
    return play_alone(tile, descent_rule(descend_on_schedule), ON_SIMPLEX)


cdef Py_ssize_t play_ogd_long_regression(Tile* tile) noexcept nogil:
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=True)
    cdef Rule rule = descent_rule(descend_on_schedule)
    return play_rounds(tile, shape, rule, FULL, tile.job.loss, REGRESSION)


cdef Py_ssize_t play_ogd_short_regression(Tile* tile) noexcept nogil:
    return play_short_regression(tile, descent_rule(descend_on_schedule), tile.job.loss)


cdef Py_ssize_t play_ogd_least_squares(Tile* tile) noexcept nogil:
    return play_short_regression(tile, descent_rule(descend_on_schedule), SQUARED)


cdef Py_ssize_t play_ogd_sparse(Tile* tile) noexcept nogil:
    return play_sparse(tile, descend_on_schedule, arrays=1)


cdef Py_ssize_t play_ogd(Tile* tile) noexcept nogil:
    if tile.job.feedback == SPARSE:
        return play_ogd_sparse(tile)
    cdef Company company = company_of(tile)
    if company == ALONE:
        return play_ogd_alone(tile)
    if company == ON_SIMPLEX:
        return play_ogd_on_simplex(tile)
    if company == REGRESSION and tile.shape.size > SHORT_SIZE:
        return play_ogd_long_regression(tile)
    if company == REGRESSION and tile.job.loss == SQUARED:
        return play_ogd_least_squares(tile)
    if company == REGRESSION:
        return play_ogd_short_regression(tile)
    return play_hot(tile, descent_rule(descend_on_schedule))


cdef Py_ssize_t play_short_probes(Tile* tile) noexcept nogil:
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=False)
    cdef Rule rule = rule_of(descend_adaptively, NULL)
    return play_rounds(tile, shape, rule, PROBE, tile.job.loss, ANY_TILE)


cdef Py_ssize_t play_adaptive_ogd(Tile* tile) noexcept nogil:
    if tile.job.feedback == SPARSE:
        return play_sparse(tile, descend_adaptively, arrays=1)
    if tile.job.feedback == PROBE and tile.job.rounds and tile.shape.size <= SHORT_SIZE:
        return play_short_probes(tile)
    return play(tile, rule_of(descend_adaptively, NULL))


cdef Py_ssize_t play_constant(Tile* tile) noexcept nogil:
    return play_anything(tile, rule_of(NULL, NULL))


RULES["ogd"] = <size_t>play_ogd
RULES["adaptive_ogd"] = <size_t>play_adaptive_ogd
RULES["constant"] = <size_t>play_constant
