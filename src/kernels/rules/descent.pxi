# Projected online gradient descent: w <- project(w - eta_t g).


cdef inline void descend(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    cdef Move move = Move(
        base=pack.point, direction=round.x, step=eta * round.slope, offset=round.offset,
        unit=pack.scale, centred=True, warm=True,
    )
    if pack.domain.kind == BALL:
        move.step = round.slope * (eta / pack.scale)
    pack.scale = project(shape, pack.domain, move, pack.point, pack.spare)


cdef inline void descend_on_schedule(Shape shape, Pack* pack, Round round) noexcept nogil:
    descend(shape, pack, round, decayed_rate(pack, round.t))


cdef inline void descend_adaptively(Shape shape, Pack* pack, Round round) noexcept nogil:
    adapt_rate(shape, pack, round)
    descend(shape, pack, round, pack.eta)


cdef inline void audit_step(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound's term eta_t / 2 * norm(g)^2."""
    pack.evidence += square_norm(shape, round.x, splat(1)) * (
        0.5 * decayed_rate(pack, round.t) * round.slope * round.slope
    )


cdef inline void stay(Shape shape, Pack* pack) noexcept nogil:
    pass


cdef Py_ssize_t play_ogd(Tile* tile) noexcept nogil:
    return play(tile, Rule(before=audit_step, learn=descend_on_schedule, decide=stay, after=NULL))


cdef Py_ssize_t play_adaptive_ogd(Tile* tile) noexcept nogil:
    return play(tile, Rule(before=NULL, learn=descend_adaptively, decide=stay, after=NULL))


RULES["ogd"] = <size_t>play_ogd
RULES["adaptive_ogd"] = <size_t>play_adaptive_ogd
