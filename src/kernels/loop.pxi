# The round loop. Every learner, domain and loss goes through `play_rounds`.

cdef enum:
    TALLY_ROUNDS = 256  # losses are added plainly for this long, then exactly

cdef struct Round:
    # What a rule learns from: the gradient slope * x.
    Row x
    vec slope
    vec offset  # on a simplex, the entry of x at which the gradient is least; otherwise 0
    vec prediction
    double t  # from 1, over the learner's life

ctypedef void (*Learn)(Shape, Pack*, Round) noexcept nogil
ctypedef void (*Decide)(Shape, Pack*) noexcept nogil

cdef struct Rule:
    # Any part but `decide` may be NULL.
    Learn before  # add to the evidence for the regret bound, at the point that was played
    Learn learn  # take in the gradient
    Decide decide  # set point and scale from the rest of the state
    Learn after  # add to the evidence, at the next point

cdef struct Tile:
    # Packs that take each round together. They share its row, and fill each other's waits.
    const Job* job
    Shape shape
    Pack* packs
    int count
    vec* staging  # two scratch arrays

ctypedef Py_ssize_t (*Player)(Tile*) noexcept nogil


cdef inline vec gradient(Shape shape, Round round, Py_ssize_t i) noexcept nogil:
    """Vector i of the gradient. On a simplex its least entry is moved to 0, so that a large
    common offset cannot swallow the differences."""
    return inside(shape, i, round.slope * (entry(shape, round.x, i) - round.offset))


cdef inline vec read_numbers(Shape shape, Grid grid, Pack* pack, Py_ssize_t t) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    if not shape.packed or grid.member_step == 0:
        return splat(cell(grid, pack.member, t)[0])
    offsets_of_lanes(grid.member_step, pack.members, offsets)
    return gather(cell(grid, pack.member, t), offsets)


cdef inline void write_numbers(
    Shape shape, Grid grid, Pack* pack, Py_ssize_t t, vec values
) noexcept nogil:
    cdef int lane
    if grid.data:
        for lane in range(pack.members if shape.packed else 1):
            cell(grid, pack.member + lane, t)[0] = lane_of(values, lane)


cdef inline vec face(
    Shape shape, const Job* job, LossKind loss, const vec* point, vec scale, vec y, vec* staging,
    Round* round,
) noexcept nogil:
    """Return the loss of scale * point on round.x, and make `round` the gradient there."""
    cdef Charge charge
    cdef Py_ssize_t i
    if loss == SQUARED_DISTANCE:
        for i in range(shape.size):
            staging[i] = scale * point[i] - entry(shape, round.x, i)
        round.x, round.slope = as_row(shape, staging), splat(1)
        return 0.5 * dot(shape, staging, round.x)
    round.prediction = scale * dot(shape, point, round.x)
    charge = charge_at(loss, job.quantile, round.prediction, y)
    round.slope = charge.slope
    return charge.loss


cdef inline vec offset_of(Shape shape, Pack* pack, Row x, vec slope) noexcept nogil:
    if pack.domain.kind != SIMPLEX:
        return splat(0)
    cdef vec sign = with_sign(splat(1), slope)
    return sign * smallest(shape, x, sign)


cdef inline Py_ssize_t play_rounds(
    Tile* tile, Shape shape, Rule rule, Feedback feedback, LossKind loss_kind
) noexcept nogil:
    cdef Job job = tile.job[0]
    cdef Py_ssize_t offsets[MAX_PACKS][LANES]
    cdef Py_ssize_t t
    cdef Pack* pack
    cdef Round round
    cdef Row x
    cdef vec loss, y = splat(0), offset = splat(0)
    cdef bint own_rows = job.x.member_step != 0
    cdef int k
    for k in range(tile.count):
        offsets_of_lanes(job.x.member_step, tile.packs[k].members, offsets[k])

    for t in range(job.rounds):
        for k in range(tile.count):
            pack = &tile.packs[k]
            if own_rows or k == 0:
                x = read_row(
                    shape, cell(job.x, pack.member, t), &offsets[k][0] if own_rows else NULL,
                    tile.staging,
                )
                if loss_kind == LINEAR:
                    offset = offset_of(shape, pack, x, splat(1))
                elif job.y.data:
                    y = read_numbers(shape, job.y, pack, t)

            round = Round(x=x, slope=splat(1), offset=offset, prediction=y, t=job.age + t + 1)
            loss = face(
                shape, &job, loss_kind, pack.point, pack.scale, y, tile.staging + shape.size, &round
            )
            if loss_kind != LINEAR:
                round.offset = offset_of(shape, pack, round.x, round.slope)
                write_numbers(shape, job.predictions, pack, t, round.prediction)
            if unlikely(any_not_finite(loss)):
                return t
            if feedback != FULL:
                loss = sampled_loss(shape, tile.job, pack, t, x, y)
            pack.recent_loss += loss
            write_numbers(shape, job.losses, pack, t, loss)
            if job.weights.data:
                write_rows(
                    shape, pack.point, pack.scale, cell(job.weights, pack.member, t),
                    job.weights.member_step, pack.members,
                )

            if rule.before and job.audited:
                rule.before(shape, pack, round)
            if pack.past == pack:
                rule.learn(shape, pack, round)
            rule.decide(shape, pack)
            if rule.after and job.audited:
                rule.after(shape, pack, round)

            if (t + 1) % TALLY_ROUNDS == 0:
                settle_losses(pack)
    return SUCCEEDED


cdef inline void settle_losses(Pack* pack) noexcept nogil:
    add_exactly(&pack.loss, &pack.residue, pack.recent_loss)
    pack.recent_loss = splat(0)


cdef inline Shape fixed(Shape shape, bint packed, int chains) noexcept nogil:
    shape.packed, shape.chains = packed, chains
    return shape


cdef inline Py_ssize_t play_shape(Tile* tile, Shape shape, Rule rule) noexcept nogil:
    if tile.job.loss == LINEAR:
        return play_rounds(tile, shape, rule, FULL, LINEAR)
    return play_rounds(tile, shape, rule, FULL, tile.job.loss)


cdef inline Py_ssize_t play(Tile* tile, Rule rule) noexcept nogil:
    """Each call below compiles to its own loop, with the rule inlined and the shape folded in."""
    cdef Shape shape = tile.shape
    cdef int k
    if tile.job.rounds == 0:
        for k in range(tile.count):
            rule.decide(shape, &tile.packs[k])
        return SUCCEEDED
    if tile.job.feedback != FULL:
        return play_rounds(tile, shape, rule, tile.job.feedback, tile.job.loss)
    if shape.packed:
        return play_shape(tile, fixed(shape, packed=True, chains=2), rule)
    if shape.size == 1:
        shape.size = 1
        return play_shape(tile, fixed(shape, packed=False, chains=1), rule)
    if shape.size <= 6:
        return play_shape(tile, fixed(shape, packed=False, chains=1), rule)
    return play_shape(tile, fixed(shape, packed=False, chains=4), rule)


cdef Py_ssize_t play_members(const Job* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Play the whole job for as many members as fit in one tile."""
    cdef Shape shape = shape_of(job.model.domain.dim, job.packed)
    cdef int k, lane, width = LANES if job.packed else 1
    cdef Pack packs[MAX_PACKS]
    cdef Tile tile
    tile.job, tile.shape, tile.packs, tile.count = job, shape, packs, (count + width - 1) // width
    cdef Py_ssize_t arrays = 3 + (tile.count * job.model.field_count if job.packed else 0)
    cdef void* memory
    tile.staging = allocate(arrays * shape.size, &memory)
    if not tile.staging:
        return OUT_OF_MEMORY

    cdef vec* scratch = tile.staging + 3 * shape.size
    cdef Pack* pack
    memset(packs, 0, tile.count * sizeof(Pack))
    for k in range(tile.count):
        pack = &packs[k]
        pack.member, pack.members = first + k * width, min(width, count - k * width)
        pack.domain, pack.spare = &job.model.domain, tile.staging + 2 * shape.size
        scratch = load_pack(shape, job, pack, scratch)
        pack.past = &packs[0] if k and same_past(shape, job, pack, &packs[0]) else pack

    cdef Py_ssize_t outcome = (<Player>job.model.rule)(&tile)
    for k in range(tile.count):
        pack = &packs[k]
        if not store_pack(shape, job, pack) and outcome == SUCCEEDED:
            outcome = job.rounds
        settle_losses(pack)
        for lane in range(pack.members if job.tallies else 0):
            job.tallies[pack.member + lane] = Tally(
                loss=lane_of(pack.loss, lane),
                residue=lane_of(pack.residue, lane),
                evidence=lane_of(pack.evidence, lane),
            )
    free(memory)
    return outcome
