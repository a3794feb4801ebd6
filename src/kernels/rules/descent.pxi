# Projected online gradient descent: w <- project(w - eta_t g).


cdef inline void descend(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    cdef Move move = Move(
        base=pack.point, direction=round.x, step=eta * round.slope, offset=round.offset,
        unit=pack.scale, centred=True, support=&pack.support,
    )
    if pack.domain.kind == BALL:
        move.step = round.slope * (eta / pack.scale)
    pack.scale = project(shape, pack.domain, move, pack.point, pack.spare)


cdef inline void descend_on_schedule(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef vec eta = decayed_rate(pack, round.t)
    pack.evidence += 0.5 * eta * round.slope * round.slope * round.square
    descend(shape, pack, round, eta)


cdef inline void descend_adaptively(Shape shape, Pack* pack, Round round) noexcept nogil:
    adapt_rate(shape, pack, round)
    descend(shape, pack, round, pack.eta)


cdef Py_ssize_t play_ogd(Tile* tile) noexcept nogil:
    return play(tile, rule_of(descend_on_schedule, NULL))


cdef Py_ssize_t play_adaptive_ogd(Tile* tile) noexcept nogil:
    return play(tile, rule_of(descend_adaptively, NULL))


RULES["ogd"] = <size_t>play_ogd
RULES["adaptive_ogd"] = <size_t>play_adaptive_ogd
