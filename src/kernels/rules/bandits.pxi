# Rules for bandits. Those that pull arms learn from the estimates that `pull_arm` makes, and one
# that probes is gradient descent.


cdef inline void learn_anytime(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Exp3 is Hedge. If it has a reach, its rate for round t is reach / sqrt(t)."""
    accumulate(shape, pack, round)
    if any_lane(positive(pack.reach)):
        pack.eta = pack.reach / root(splat(round.t + 1))


cdef inline void learn_by_tsallis(Shape shape, Pack* pack, Round round) noexcept nogil:
    """Tsallis-INF (Zimmert and Seldin 2021) at the rate 2 / sqrt(t): w = 1 / (G / sqrt(t) + v)^2.

    Newton's method finds the normalizer v from the last one. It solves sum(w)^(-1/2) = 1, whose
    left side is concave and nearly linear. With min G = 0, v is at least 1. The last step is so
    short that w follows it along its tangent, to within 1e-12.
    """
    accumulate(shape, pack, round)
    cdef vec pace = choose(positive(pack.baseline), splat(2), splat(1))  # less variance allows more
    cdef vec inverse, mass, cube, rate = pace / root(splat(round.t + 1))
    cdef Running masses, cubes
    cdef bits unfinished
    cdef Py_ssize_t i
    for _ in range(50):
        masses, cubes = empty_sum(), empty_sum()
        for i in range(shape.size):
            inverse = splat(1) / (rate * (pack.sums[i] - pack.least) + pack.normalizer)
            pack.spare[i] = inverse = inside(shape, i, inverse)
            add(shape, &masses, inverse * inverse)
            add(shape, &cubes, inverse * inverse * inverse)
        mass, cube = total(shape, masses), total(shape, cubes)
        unfinished = less(splat(1e-6), absolute(mass - 1.0))
        if not any_lane(unfinished):
            break
        pack.normalizer += only(unfinished, (root(mass) - 1.0) * (mass / cube))
        pack.normalizer = maximum(pack.normalizer, splat(1))
    cdef vec twice_step = (mass - 1.0) / cube
    for i in range(shape.size):
        pack.point[i] = pack.spare[i] * pack.spare[i] * (1.0 - twice_step * pack.spare[i])
    pack.normalizer, pack.scale = pack.normalizer + 0.5 * twice_step, splat(1)


cdef Py_ssize_t play_exp3(Tile* tile) noexcept nogil:
    return play_usual(tile, rule_of(learn_anytime, softmax), ARM, hot=True)


cdef Py_ssize_t play_tsallis_inf(Tile* tile) noexcept nogil:
    return play_usual(tile, rule_of(learn_by_tsallis, NULL), ARM, hot=False)


cdef Py_ssize_t aim_only(Tile* tile) noexcept nogil:
    """Write the next probes, and learn nothing."""
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=True)
    cdef int k
    for k in range(tile.count):
        aim(shape, tile.job, &tile.packs[k], 0, tile.job.age + 1, tile.staging, tile.packs.spare)
    return SUCCEEDED


RULES["aim_only"] = <size_t>aim_only
RULES["exp3"] = <size_t>play_exp3
RULES["tsallis_inf"] = <size_t>play_tsallis_inf
