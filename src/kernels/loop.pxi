# The round loop. On dense rows, every rule, domain and loss goes through `play_packs`.

cdef enum:
    SHORT_SIZE = 6  # vectors; loops over so few are unrolled whole
    TALLY_ROUNDS = 256  # losses are added plainly for this long, then exactly

cdef struct Tile:
    # Packs that take each round together. They may share its row, and fill each other's waits.
    const Job* job
    Shape shape
    Pack* packs
    int count
    vec* staging  # room for three points: the row, an action, and the gradient that is made of them
    bint once  # the job is one gradient for one short learner: see step.pxi

ctypedef Py_ssize_t (*Player)(Tile*) noexcept nogil


cdef inline Py_ssize_t play_packs(
    Tile* tile, const Job* job, Shape shape, Rule rule, Feedback feedback, LossKind loss_kind,
    Pack* packs, bint alone,
) noexcept nogil:
    cdef int count = 1 if alone else tile.count
    cdef bint own_rows = not alone and packs[0].rows[0] != packs[count - 1].rows[LANES - 1]
    cdef bint checked = loss_kind != LINEAR and feedback == FULL and not shape.packed
    cdef Checksum checksum = empty_checksum()
    cdef vec* staging = tile.staging + shape.size
    cdef Py_ssize_t t, idle_rounds = 0
    cdef Pack* pack
    cdef Round round
    cdef Row x
    cdef Extent extent
    cdef vec loss
    cdef int k
    round.y, round.loss, round.of_regrets = splat(0), loss_kind, False

    for t in range(job.rounds):
        for k in range(count):
            pack = packs if alone else &packs[k]
            if own_rows:
                x = read_row(shape, cell(job.x, 0, t), pack.rows, tile.staging)
            elif alone or k == 0:
                x = read_row(shape, cell(job.x, pack.sequences[0], t), NULL, tile.staging)
            if shape.packed and (own_rows or alone or k == 0):
                extent = summary_on(shape, pack, x, NULL, NULL).extent
            if loss_kind != LINEAR and job.y.data:
                round.y = read_numbers(shape, job.y, pack, t)
            round.x, round.t = x, job.age + t + 1 - idle_rounds

            if feedback == FULL:
                loss = face(
                    shape, job, loss_kind, pack, pack.point, pack.scale, extent, staging,
                    &checksum if checked else NULL, &round,
                )
                if loss_kind != LINEAR:
                    write_numbers(shape, job.predictions, pack, t, round.prediction)
                else:
                    write_mean_loss(shape, job, pack, t, pack.point, pack.scale)
                write_weights(shape, job, pack, t, pack.point, pack.scale)
            elif feedback == ARM:
                loss = pull_arm(shape, job, loss_kind, pack, t, staging, &round)
            elif feedback == PROBE and not shape.is_long:
                loss = probe(shape, job, pack, t, staging, &round)
            elif feedback in (SAMPLED, PROBE):
                loss = face_otherwise(shape, tile.job, pack, t, staging, &round)
            elif not combine(shape, tile.job, rule, pack, t, staging, &checksum, &round, &loss):
                idle_rounds += k == count - 1  # a round is idle for all members or for none
                continue
            if unlikely(any_not_finite(loss)):
                return t
            pack.recent_loss += loss
            write_numbers(shape, job.losses, pack, t, loss)

            round.keeps_past = alone or pack.past == pack
            if rule.before and job.audited:
                rule.before(shape, pack, round)
            if rule.learn and round.keeps_past:
                rule.learn(shape, pack, round)
            if rule.advance:
                rule.advance(shape, pack, round)
            elif rule.decide:
                rule.decide(shape, pack)
            if rule.after and job.audited:
                rule.after(shape, pack, round)

            if (t + 1) % TALLY_ROUNDS == 0:
                settle_losses(pack)
    if (checked or combines(feedback)) and job.digest:
        job.digest[0] = digest_of(checksum)
    if idle_rounds:
        job.idle_rounds[0] = idle_rounds
    return SUCCEEDED


cdef inline void settle_losses(Pack* pack) noexcept nogil:
    add_exactly(&pack.loss, &pack.residue, pack.recent_loss)
    pack.recent_loss = splat(0)


cdef enum Company:
    # What a loop may take for granted. The last two also promise what ALONE does.
    ANY_TILE
    ALONE  # one learner, whose weights and mean losses are not recorded
    ON_SIMPLEX
    REGRESSION  # a loss of the prediction at a fixed rate, in a ball or on all of space


cdef inline Py_ssize_t play_rounds(
    Tile* tile, Shape shape, Rule rule, Feedback feedback, LossKind loss_kind, Company company
) noexcept nogil:
    """What is promised is restated in constants and locals, which can then stay in registers."""
    cdef Job job = tile.job[0]
    cdef Pack own
    cdef Domain domain
    cdef vec point[SHORT_SIZE]
    cdef Py_ssize_t i
    cdef bint is_local = company >= ALONE and rule.may_owe
    cdef bint owes = is_local and shape.is_long and tile.packs.domain.kind in (REALS, BALL)
    if tile.once:
        job.rounds, job.audited = 1, False
    if company >= ALONE:
        job.weights.data = job.means.data = NULL
    if is_local:
        own = tile.packs[0]
        own.owed.row, own.owed.step = own.point if owes else NULL, splat(0)
    if company > ALONE:
        domain, own.domain = own.domain[0], &domain
    if company == ON_SIMPLEX:
        domain.kind = SIMPLEX
    if company == REGRESSION:
        domain.kind, own.decay = BALL if domain.kind == BALL else REALS, splat(0)
        assume(loss_kind != LINEAR and loss_kind != SQUARED_DISTANCE)
    if is_local and shape.is_held:
        for i in range(shape.size):
            point[i] = own.point[i]
        own.point = point

    cdef Py_ssize_t outcome = play_packs(
        tile, &job, shape, rule, feedback, loss_kind, &own if is_local else tile.packs,
        company >= ALONE,
    )
    if owes:
        pay_all(shape, &own.owed, own.point)
    if is_local:
        for i in range(shape.size if shape.is_held else 0):
            tile.packs.point[i] = point[i]
        own.point, own.domain = tile.packs.point, tile.packs.domain
        tile.packs[0] = own
    return outcome


cdef Py_ssize_t play_members(const Job* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Play the whole job for as many members as fit in one tile."""
    cdef Shape shape = shape_of(job.model.domain.dim, job.packed)
    cdef int k, lane, width = LANES if job.packed else 1
    cdef bint sparse = job.feedback == SPARSE
    cdef Pack packs[MAX_PACKS]
    cdef Tile tile
    tile.once = False
    tile.job, tile.packs, tile.count = job, packs, (count + width - 1) // width
    tile.shape = shape_of(job.sparse.longest + 1, packed=False) if sparse else shape

    cdef Py_ssize_t size = tile.shape.size
    cdef Py_ssize_t copies = tile.count * job.model.field_count if job.packed or sparse else 0
    cdef Py_ssize_t needed = (3 + copies) * size + 2 * (size + PADDING // LANES)
    cdef vec on_stack[128 + PADDING]
    cdef void* memory = NULL
    tile.staging = on_a_line(on_stack) if needed <= 128 else allocate(needed, &memory)
    if not tile.staging:
        return OUT_OF_MEMORY

    cdef vec* scratch = tile.staging + 3 * size
    cdef Pack* pack
    memset(packs, 0, tile.count * sizeof(Pack))
    for k in range(tile.count):
        pack = &packs[k]
        pack.member, pack.members = first + k * width, min(width, count - k * width)
        pack.domain, pack.spare = &job.model.domain, tile.staging + (3 + copies) * size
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
