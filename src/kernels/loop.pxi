# The round loop. Every learner, domain and loss goes through `play_rounds`.

cdef enum:
    TALLY_ROUNDS = 256  # losses are added plainly for this long, then exactly

cdef struct Round:
    # What a rule learns from: the gradient slope * x.
    Row x
    vec slope
    vec square  # the squared norm of x
    vec offset  # on a simplex, the entry of x at which the gradient is least; otherwise 0
    vec spread  # on a simplex, the greatest entry of the gradient less the least
    Products products  # of x and the unscaled point
    vec prediction, y
    Py_ssize_t t  # from 1, over the learner's life

ctypedef void (*Learn)(Shape, Pack*, Round) noexcept nogil
ctypedef void (*Decide)(Shape, Pack*) noexcept nogil

cdef struct Rule:
    # The parts of a round, in their order. Those that a rule does not need are NULL.
    Learn before  # add to the evidence for the regret bound, at the point that was played
    Learn learn  # take in the gradient
    Decide decide  # set point and scale from the rest of the state
    Learn advance  # a shortcut to the same point, from the last one
    Learn after  # add to the evidence, at the next point

cdef struct Tile:
    # Packs that take each round together. They share its row, and fill each other's waits.
    const Job* job
    Shape shape
    Pack* packs
    int count
    vec* staging  # two scratch arrays

ctypedef Py_ssize_t (*Player)(Tile*) noexcept nogil


cdef inline Rule rule_of(Learn learn, Decide decide) noexcept nogil:
    return Rule(before=NULL, learn=learn, decide=decide, advance=NULL, after=NULL)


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


cdef inline Summary summary_on(
    Shape shape, Pack* pack, Row x, const vec* point, Checksum* checksum
) noexcept nogil:
    if pack.domain.kind == SIMPLEX:
        return summarize(shape, x, point, True, checksum)
    return summarize(shape, x, point, False, checksum)


cdef inline vec face(
    Shape shape, const Job* job, LossKind loss, Pack* pack, const vec* point, vec scale,
    Extent extent, vec* staging, Checksum* checksum, Round* round,
) noexcept nogil:
    """Return the loss of scale * point on round.x, and make `round` the gradient there.

    Packs may share a row, so they bring its extent. That of a wide row is found here, in the pass
    that reads it first.
    """
    cdef Summary summary
    cdef Charge charge
    cdef Py_ssize_t i
    if loss == SQUARED_DISTANCE:
        for i in range(shape.size):
            staging[i] = scale * point[i] - entry(shape, round.x, i)
        round.x = staging
    if shape.packed and loss != SQUARED_DISTANCE:
        round.products = summary_on(shape, pack, round.x, point, NULL).products
    else:
        summary = summary_on(shape, pack, round.x, point, checksum)
        round.products, extent = summary.products, summary.extent
    round.prediction = scale * round.products.wx
    if loss == SQUARED_DISTANCE:
        charge = Charge(loss=0.5 * extent.square, slope=splat(1))
    else:
        charge = charge_at(loss, job.quantile, round.prediction, round.y)
    round.slope, round.square, round.offset = charge.slope, extent.square, extent.least
    if loss != LINEAR:
        round.offset = choose(positive(charge.slope), extent.least, extent.greatest)
    round.spread = absolute(charge.slope) * (extent.greatest - extent.least)
    return charge.loss


cdef inline Py_ssize_t play_rounds(
    Tile* tile, Shape shape, Rule rule, Feedback feedback, LossKind loss_kind
) noexcept nogil:
    cdef Job job = tile.job[0]
    cdef Py_ssize_t offsets[MAX_PACKS][LANES]
    cdef Py_ssize_t t
    cdef Pack* pack
    cdef Round round
    cdef Row x
    cdef Extent extent
    cdef vec loss
    cdef bint own_rows = job.x.member_step != 0
    cdef int k
    cdef bint checked = loss_kind != LINEAR and feedback == FULL and not shape.packed
    cdef Checksum checksum = empty_checksum()
    round.y = splat(0)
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
                if shape.packed:
                    extent = summary_on(shape, pack, x, NULL, NULL).extent
                if loss_kind != LINEAR and job.y.data:
                    round.y = read_numbers(shape, job.y, pack, t)

            round.x, round.t = x, job.age + t + 1
            loss = face(
                shape, &job, loss_kind, pack, pack.point, pack.scale, extent,
                tile.staging + shape.size, &checksum if checked else NULL, &round,
            )
            if loss_kind != LINEAR:
                write_numbers(shape, job.predictions, pack, t, round.prediction)
            if unlikely(any_not_finite(loss)):
                return t
            if feedback != FULL:
                loss = sampled_loss(shape, tile.job, pack, t, x, round.y)
            pack.recent_loss += loss
            write_numbers(shape, job.losses, pack, t, loss)
            if job.weights.data:
                write_rows(
                    shape, pack.point, pack.scale, cell(job.weights, pack.member, t),
                    job.weights.member_step, pack.members,
                )

            if rule.before and job.audited:
                rule.before(shape, pack, round)
            if rule.learn and pack.past == pack:
                rule.learn(shape, pack, round)
            if rule.advance:
                rule.advance(shape, pack, round)
            elif rule.decide:
                rule.decide(shape, pack)
            if rule.after and job.audited:
                rule.after(shape, pack, round)

            if (t + 1) % TALLY_ROUNDS == 0:
                settle_losses(pack)
    if checked and job.digest:
        job.digest[0] = digest_of(checksum)
    return SUCCEEDED


cdef inline void settle_losses(Pack* pack) noexcept nogil:
    add_exactly(&pack.loss, &pack.residue, pack.recent_loss)
    pack.recent_loss = splat(0)


cdef inline Shape fixed(Shape shape, bint packed, bint is_long) noexcept nogil:
    shape.packed, shape.is_long = packed, is_long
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
        for k in range(tile.count if rule.decide else 0):
            rule.decide(shape, &tile.packs[k])
        return SUCCEEDED
    if tile.job.feedback != FULL:
        return play_rounds(tile, shape, rule, tile.job.feedback, tile.job.loss)
    if shape.packed and shape.size <= FEW:
        return play_shape(tile, fixed(shape, packed=True, is_long=False), rule)
    if shape.packed:
        return play_shape(tile, fixed(shape, packed=True, is_long=True), rule)
    if shape.size == 1:
        shape.size = 1
        return play_shape(tile, fixed(shape, packed=False, is_long=False), rule)
    if shape.size <= 6:
        return play_shape(tile, fixed(shape, packed=False, is_long=False), rule)
    return play_shape(tile, fixed(shape, packed=False, is_long=True), rule)


cdef Py_ssize_t play_members(const Job* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Play the whole job for as many members as fit in one tile."""
    cdef Shape shape = shape_of(job.model.domain.dim, job.packed)
    cdef int k, lane, width = LANES if job.packed else 1
    cdef Pack packs[MAX_PACKS]
    cdef Tile tile
    tile.job, tile.shape, tile.packs, tile.count = job, shape, packs, (count + width - 1) // width
    cdef Py_ssize_t arrays = 4 + (tile.count * job.model.field_count if job.packed else 0)
    cdef void* memory
    cdef vec on_stack[64]
    tile.staging, memory = on_stack, NULL
    if arrays * shape.size > 64:
        tile.staging = allocate(arrays * shape.size, &memory)
    if not tile.staging:
        return OUT_OF_MEMORY

    cdef vec* scratch = tile.staging + 4 * shape.size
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
