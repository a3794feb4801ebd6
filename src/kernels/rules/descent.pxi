# Projected online gradient descent: w <- project(w - eta_t g).


cdef inline void descend_lazily(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    """Without a constraint, or in a ball, where the projection changes only the scale.

    The new norm follows from products that are already known, so its root is under way while
    the point is written. A row whose square is out of range gets a pass of its own.
    """
    cdef vec* point = pack.point
    cdef vec step = round.slope * (eta / pack.scale)
    cdef vec square = round.products.ww + step * (step * round.square - 2.0 * round.products.wx)
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] -= step * entry(shape, round.x, i)
    if pack.domain.kind == REALS:
        return
    if unlikely(any_lane(unsafe_square(round.square))):
        square = splat(NAN)
    pack.scale = scale_into_ball(shape, point, pack.scale, square, splat(pack.domain.radius))
    pack.point_square = splat(-1)


cdef inline void descend(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    cdef Move move = Move(
        base=pack.point, direction=round.x, step=eta * round.slope, offset=round.offset,
        centred=True, hint=&pack.hint,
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


cdef Py_ssize_t play_ogd(Tile* tile) noexcept nogil:
    if tile.job.feedback == SPARSE:
        return play_sparse(tile, descend_on_schedule, arrays=1)
    return play_hot(tile, rule_of(descend_on_schedule, NULL))


cdef Py_ssize_t play_adaptive_ogd(Tile* tile) noexcept nogil:
    if tile.job.feedback == SPARSE:
        return play_sparse(tile, descend_adaptively, arrays=1)
    return play(tile, rule_of(descend_adaptively, NULL))


cdef Py_ssize_t play_constant(Tile* tile) noexcept nogil:
    return play_anything(tile, rule_of(NULL, NULL))


RULES["ogd"] = <size_t>play_ogd
RULES["adaptive_ogd"] = <size_t>play_adaptive_ogd
RULES["constant"] = <size_t>play_constant
