# The members of a mixture never hear from its master. So they can play many rounds ahead, as
# batches with their own loops and threads, and the master then plays the losses that they recorded.

cdef enum:
    LONGEST_STAGE = 1024  # rounds, whose losses stay in the cache
    SHORTEST_STAGE = 32
    LONGEST_OVERLAPPED = 32  # row
    STAGE_POINTS = 1 << 22  # entries of the members' points in one stage, if those are recorded

cdef struct Stage:
    # What the experts and the master did in some rounds. Each array has a padded row for a round.
    Job job
    Py_ssize_t first  # of its rounds, in the whole job
    bint is_masters_turn
    int threads  # for the experts
    Py_ssize_t experts, rounds  # that there is room for
    void* memory
    double* losses
    double* predictions
    double* shares
    double* points  # a row for each expert; NULL unless the mixture's points are recorded
    double* mixed  # the mixture's prediction in each round, followed by its loss and its slope
    Total* totals  # of the experts, which nobody reads


cdef Py_ssize_t stage_length(const Job* job) noexcept nogil:
    """0 if the job must go round by round. Recording does not matter, so it changes no bit."""
    cdef const Node* node = job.node
    if not (
        node.rule.traits & OWN_LOSSES and job.members == 1 and job.feedback == FULL
        and job.loss != FUNCTION and job.loss != SQUARED_DISTANCE and job.totals != NULL
    ) or job.sampled or job.means.data or job.untuned or node.calls_python:
        return 0
    cdef Py_ssize_t points = node.children[0].domain.dim * padded(node.domain.dim)
    cdef Py_ssize_t length = min(job.rounds, STAGE_POINTS // points, <Py_ssize_t>LONGEST_STAGE)
    return length if length >= SHORTEST_STAGE else 0


cdef inline double coordinate(const Node* node, Py_ssize_t member, Py_ssize_t i) noexcept nogil:
    return weight_in(node, node.records + member * node.record_size, i)


cdef bint members_differ(const Node* node) noexcept nogil:
    """Until they do, the rule itself must keep their rounding errors from the master."""
    cdef Py_ssize_t i, k, member
    cdef double first
    for i in range(node.domain.dim):
        first = coordinate(node.children[1], 0, i)
        for k in range(1, node.child_count):
            for member in range(node.children[k].members):
                if fabs(coordinate(node.children[k], member, i) - first) > 1e-9 * fabs(first):
                    return True
    return False


cdef inline Job job_for(const Node* child, const Job* job) noexcept nogil:
    cdef Job part = job[0]
    part.node, part.records, part.members = child, child.records, child.members
    part.sharers, part.weights.data, part.master_weights.data = 1, NULL, NULL
    return part


cdef Py_ssize_t play_experts(const Job* job, const Stage* stage, int threads) noexcept nogil:
    cdef Py_ssize_t row = padded(stage.experts), point = padded(job.node.domain.dim)
    cdef Py_ssize_t expert = 0, status = SUCCEEDED
    cdef Job part
    memset(stage.totals, 0, stage.experts * sizeof(Total))
    for k in range(1, job.node.child_count):
        part = job_for(job.node.children[k], job)
        part.x.member_step = part.y.member_step = 0
        part.totals = stage.totals + expert
        part.losses = Grid(stage.losses + expert, 1, row)
        part.predictions = Grid(stage.predictions + expert, 1, row)
        if stage.points:
            part.weights = Grid(stage.points + expert * point, point, stage.experts * point)
        status = earliest(status, play_job(&part, NULL, threads))
        expert += part.members
    return status


cdef void settle_ties(const Stage* stage, Py_ssize_t rounds) noexcept nogil:
    """As the rule does, in a round whose losses differ only by rounding."""
    cdef Py_ssize_t t, k
    cdef double* losses
    for t in range(rounds):
        losses = stage.losses + t * padded(stage.experts)
        for k in range(1, stage.experts):
            if fabs(losses[k] - losses[0]) > LOSS_TIE * fabs(losses[0]):
                break
        else:
            for k in range(1, stage.experts):
                losses[k] = losses[0]


cdef Py_ssize_t play_master(const Job* job, const Stage* stage) noexcept nogil:
    """Its weights applied to the experts' predictions give the mixture's."""
    cdef Py_ssize_t row = padded(stage.experts)
    cdef Job part = job_for(job.node.children[0], job)
    part.loss, part.x, part.totals = LINEAR, Grid(stage.losses, 0, row), NULL
    part.y.data = part.losses.data = part.predictions.data = NULL
    part.means, part.mean_losses = Grid(stage.predictions, 0, row), Grid(stage.mixed, 0, 1)
    if job.loss == LINEAR:
        part.means = part.x
    if job.weights.data or job.master_weights.data:
        part.weights = Grid(stage.shares, 0, row)
    return play_members(&part, NULL, NULL, 1)


cdef void record_mixture(const Job* job, const Stage* stage) noexcept nogil:
    cdef Py_ssize_t t, dim = job.node.domain.dim, row = padded(stage.experts), point = padded(dim)
    cdef double* losses = stage.mixed + padded(stage.rounds)
    cdef double* mixed_point = stage.points + stage.rounds * stage.experts * point
    cdef const double* shares
    cdef Total total = Total(0, 0)
    kernels.tangents(
        job.loss, job.quantile, stage.mixed, job.y.data if job.y.data else stage.mixed, job.rounds,
        losses, losses + padded(stage.rounds),
    )
    for t in range(job.rounds):
        add_exactly(&total.loss, &total.residue - &total.loss, losses[t])
        if job.losses.data:
            cell(job.losses, 0, t)[0] = losses[t]
        if job.predictions.data:
            cell(job.predictions, 0, t)[0] = stage.mixed[t]
        shares = stage.shares + t * row
        if job.master_weights.data:
            memcpy(cell(job.master_weights, 0, t), shares, stage.experts * sizeof(double))
        if job.weights.data:
            kernels.mix_rows(
                stage.points + t * stage.experts * point, stage.experts, point, shares, point,
                mixed_point,
            )
            memcpy(cell(job.weights, 0, t), mixed_point, dim * sizeof(double))
    add_total(job.totals, &total)
    job.records[AGE_AT] += job.rounds


cdef Py_ssize_t take_turn(void* context, Py_ssize_t index) noexcept nogil:
    """The experts play one stage while the master plays the one before. A stage stays with its
    thread, so only the learners' state passes between cores. A failure is counted in the job."""
    cdef Stage* stage = <Stage*>context + index
    cdef Py_ssize_t status = SUCCEEDED
    if stage.job.rounds and stage.is_masters_turn:
        settle_ties(stage, stage.job.rounds)
        status = play_master(&stage.job, stage)
        if status == SUCCEEDED:
            record_mixture(&stage.job, stage)
        stage.job.rounds = 0
    elif stage.job.rounds:
        status = play_experts(&stage.job, stage, stage.threads)
    stage.is_masters_turn = not stage.is_masters_turn
    return status + stage.first if status >= 0 else status


cdef bint open_stage(Stage* stage, const Job* job, Py_ssize_t length) noexcept nogil:
    """Returns False if there is no memory."""
    stage.experts, stage.rounds, stage.job.rounds = job.node.children[0].domain.dim, length, 0
    cdef Py_ssize_t rows = length * padded(stage.experts), numbers = 3 * (rows + padded(length))
    cdef Py_ssize_t points = (length * stage.experts + 1) * padded(job.node.domain.dim)
    stage.memory = malloc(
        (numbers + PADDING + points * (job.weights.data != NULL)) * sizeof(double)
        + padded(stage.experts) * sizeof(Total)
    )
    if stage.memory:
        stage.losses = aligned(stage.memory)
        stage.predictions, stage.shares = stage.losses + rows, stage.losses + 2 * rows
        stage.mixed, stage.totals = stage.losses + 3 * rows, <Total*>(stage.losses + numbers)
        stage.points = <double*>(stage.totals + padded(stage.experts)) if job.weights.data else NULL
    return stage.memory != NULL


cdef Py_ssize_t play_stages(const Job* job, Py_ssize_t length, int threads) noexcept nogil:
    cdef Job rest = job[0]
    cdef Py_ssize_t status = SUCCEEDED
    while rest.rounds and not members_differ(job.node):
        status = play_in_turn(&rest, min(rest.rounds, <Py_ssize_t>SHORTEST_STAGE), NULL, 1)
        if status != SUCCEEDED:
            return counted_from(job, &rest, status)

    # Beside long rows the master has little to do, and the experts have more use for its thread.
    cdef bint overlaps = threads > 1 and job.node.domain.dim <= LONGEST_OVERLAPPED
    cdef Stage stages[2]
    cdef Stage* stage
    cdef int k
    for k in range(2):
        stages[k].is_masters_turn, stages[k].threads = k, 1 if overlaps else threads
        if not open_stage(&stages[k], job, length):
            status = OUT_OF_MEMORY
    while status == SUCCEEDED and (rest.rounds or stages[0].job.rounds or stages[1].job.rounds):
        stage = &stages[stages[0].is_masters_turn]
        stage.job, stage.first = rest, job.rounds - rest.rounds
        stage.job.rounds = min(rest.rounds, length)
        rest = part_of(&rest, 0, stage.job.rounds, 0)
        status = run_tasks(take_turn, stages, 2, 1 + overlaps)
    for k in range(2):
        free(stages[k].memory)
    if status != SUCCEEDED:
        return status
    rest = plain_job(job.node)  # without rounds, it finds the mixture's point
    return job.rounds if play_members(&rest, NULL, NULL, 1) != SUCCEEDED else SUCCEEDED
