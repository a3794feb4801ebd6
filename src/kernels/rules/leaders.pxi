# Follow the leader and follow the regularized leader: the point is a function of G, the sum of
# the gradients.


cdef inline void accumulate_entry(
    Shape shape, vec* sums, vec shift, Round round, Py_ssize_t i, Running* least
) noexcept nogil:
    sums[i] = inside(shape, i, (sums[i] - shift) + gradient(shape, round, i))
    feed(shape, least, minimum, inside_or(shape, i, sums[i], INFINITY))


cdef inline void accumulate(Shape shape, Pack* pack, Round round) noexcept nogil:
    """G += g. On a simplex the leader's sum is kept near zero, where differences are exact."""
    cdef Running least = starting_at(INFINITY)
    cdef vec* sums = pack.sums
    cdef vec shift = pack.least
    cdef Py_ssize_t i
    for i in range(shape.size):
        accumulate_entry(shape, sums, shift, round, i, &least)
    if pack.domain.kind == SIMPLEX:
        pack.least = fold(shape, least, minimum)


cdef inline void accumulate_adaptively(Shape shape, Pack* pack, Round round) noexcept nogil:
    adapt_rate(shape, pack, round)
    accumulate(shape, pack, round)


cdef inline void audit_stability(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound's term g . (w_t - w_t+1)."""
    pack.evidence += round.slope * (
        round.prediction - pack.scale * dot(shape, pack.point, round.x)
    )


cdef inline void euclidean_leader(Shape shape, Pack* pack) noexcept nogil:
    """w = project(start - eta G)"""
    cdef Move move = Move(
        base=pack.start, direction=pack.past.sums, step=pack.eta,
        offset=pack.past.least, centred=pack.start == NULL, hint=&pack.threshold,
    )
    pack.scale = project(shape, pack.domain, move, pack.point, pack.spare)


cdef inline void entropic_leader_in_box(Shape shape, Pack* pack) noexcept nogil:
    """w = clip(prior * exp(-eta G - 1))"""
    cdef vec free_point
    cdef Py_ssize_t i
    for i in range(shape.size):
        free_point = pack.start[i] * exp(-pack.eta * pack.past.sums[i] - 1.0)
        pack.point[i] = clip(shape, pack.domain, i, only(positive(pack.start[i]), free_point))


# The plain leader jumps at a tie, so its sums are kept exactly: then the order of the rounds
# cannot make or break one.


cdef inline void accumulate_exactly(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef vec residue
    cdef Py_ssize_t i
    for i in range(shape.size):
        residue = pack.residues[i]
        add_exactly(&pack.sums[i], &residue, round.slope * entry(shape, round.x, i))
        # Fold the residue back, so that equal sums are equal in both parts.
        pack.residues[i] = splat(0)
        add_exactly(&pack.sums[i], &pack.residues[i], residue)


cdef inline void plain_leader(Shape shape, Pack* pack) noexcept nogil:
    pack.scale = linear_leader(
        shape, pack.domain, pack.past.sums, pack.residues, pack.point, pack.spare
    )


cdef inline Rule leader_rule(Learn learn, Decide decide) noexcept nogil:
    cdef Rule rule = rule_of(learn, decide)
    rule.after = audit_stability
    return rule


cdef Py_ssize_t play_ftl(Tile* tile) noexcept nogil:
    return play(tile, leader_rule(accumulate_exactly, plain_leader))


cdef Py_ssize_t play_ftrl(Tile* tile) noexcept nogil:
    cdef Rule rule = leader_rule(accumulate, euclidean_leader)
    rule.ignores_shifts = True
    return play_hot(tile, rule)


cdef Py_ssize_t play_adaptive_ftrl(Tile* tile) noexcept nogil:
    return play(tile, leader_rule(accumulate_adaptively, euclidean_leader))


cdef Py_ssize_t play_box_entropy(Tile* tile) noexcept nogil:
    return play_anything(tile, leader_rule(accumulate, entropic_leader_in_box))


cdef Py_ssize_t play_adaptive_box_entropy(Tile* tile) noexcept nogil:
    return play_anything(tile, leader_rule(accumulate_adaptively, entropic_leader_in_box))


RULES["ftl"] = <size_t>play_ftl
RULES["ftrl"] = <size_t>play_ftrl
RULES["adaptive_ftrl"] = <size_t>play_adaptive_ftrl
RULES["box_entropy"] = <size_t>play_box_entropy
RULES["adaptive_box_entropy"] = <size_t>play_adaptive_box_entropy
