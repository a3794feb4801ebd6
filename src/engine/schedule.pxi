# How a job is cut into tasks, and the tasks into lanes.
#
# The cuts that can change a rounding depend on the job's shape alone. The thread count decides
# only who runs which task, so it never changes a bit.

cdef enum:
    MAX_PACKED = 256  # beyond these dimensions, packs outgrow the first-level cache
    MAX_PACKED_OWN = 40  # or transposing their rows costs more than folding lanes
    SETUP = 40  # what a pack costs before its first round, in vectors of a round

cdef struct Plan:
    const Job* job
    Py_ssize_t tile  # members in a task
    Survey* survey  # if any, it is the second task
    const Job* past  # if any, each task warms up on it


cdef inline bint has_own_rows(const Job* job) noexcept nogil:
    return job.x.member_step != 0 and job.sharers < PADDING


cdef bint packing_pays(const Job* job) noexcept nogil:
    cdef Py_ssize_t dim = job.model.domain.dim, lanes = kernels.lanes
    # Each pack is set up once, at the cost of some rounds. A packed one is also transposed.
    cdef double packed_cost = (job.members + lanes - 1) // lanes * (
        (dim + 2.0) * job.rounds + 4 * dim + SETUP
    )
    cdef double wide_cost = job.members * (((dim + lanes - 1) // lanes + 4.0) * job.rounds + SETUP)
    # A short simplex is projected without folding lanes, which repays leaving them empty.
    cdef bint pays_alone = job.model.thresholds and dim <= 6 and job.rounds >= 4
    cdef bint pays = packed_cost < wide_cost if job.members > 1 else pays_alone
    return (
        pays and job.rounds > 0
        and dim <= (MAX_PACKED_OWN if has_own_rows(job) and job.feedback == FULL else MAX_PACKED)
        and job.model.packable and job.feedback in (FULL, SAMPLED, ARM)
    )


cdef Py_ssize_t members_per_task(const Job* job, int threads) noexcept nogil:
    """As many packs as the cache holds together, while leaving each thread a few tasks."""
    if job.feedback == SPARSE or job.model.spacing > 1:
        return 1
    cdef Py_ssize_t width = kernels.lanes if job.packed else 1
    cdef Py_ssize_t packs = min(
        1 + job.packed if has_own_rows(job) else <Py_ssize_t>MAX_PACKS,
        2400 // (job.model.domain.dim * width),
        job.members // (width * 2 * threads) if threads > 1 else job.members,
    )
    return max(1, packs) * width


cdef Py_ssize_t warm_up(
    const Job* job, Job past, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Make some members of a job copies of the one record of `past`, and play its rounds."""
    cdef Py_ssize_t member, size = job.model.record_size
    for member in range(first, first + count):
        memcpy(job.records + member * size, past.records, size * sizeof(double))
    if first + count == 1:  # nothing comes before the first span
        return SUCCEEDED
    past.records, past.packed = job.records, job.packed
    return kernels.play(&past, first, count)


cdef Py_ssize_t play_task(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Plan* plan = <Plan*>context
    if plan.survey and index == 1:
        take_survey(plan.job, plan.job.model.domain.dim, plan.survey)
        return SUCCEEDED
    cdef Py_ssize_t first = (index - (plan.survey != NULL and index > 1)) * plan.tile
    cdef Py_ssize_t count = min(plan.tile, plan.job.members - first)
    if plan.past and warm_up(plan.job, plan.past[0], first, count) != SUCCEEDED:
        return 0
    return kernels.play(plan.job, first, count)


cdef Py_ssize_t play_members(Job* job, Survey* survey, Job* past, int threads) noexcept nogil:
    job.packed = packing_pays(job)
    job.solitary = job.members == 1 or members_per_task(job, 1) == 1
    cdef Plan plan = Plan(job, members_per_task(job, threads), survey, past)
    cdef Py_ssize_t tasks = (job.members + plan.tile - 1) // plan.tile + (survey != NULL)
    return run_tasks(play_task, &plan, tasks, threads)


cdef inline double* aligned(double* memory) noexcept nogil:
    """The next cache line, at most PADDING entries on."""
    return <double*>((<size_t>memory + 63) & ~<size_t>63)


cdef inline Job plain_job(const Model* model, double* records, Py_ssize_t members) noexcept nogil:
    """No rounds yet, of linear losses with full feedback, recording nothing."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.model, job.records, job.members = model, records, members
    job.loss, job.feedback, job.sharers = LINEAR, FULL, 1
    return job


cdef Py_ssize_t play_job(Job* job, Survey* survey, int threads) noexcept nogil:
    """Play a job, and write its tallies. These start as zeros."""
    cdef Py_ssize_t dim = job.model.domain.dim
    cdef double entries = <double>job.rounds * dim
    if job.feedback == SPARSE:
        entries = job.sparse.starts[job.rounds] - job.sparse.starts[0]
    threads = threads_on(&job.model.domain, job.members * entries, threads)
    cdef Py_ssize_t member, spans = count_spans(job), outcome = SUCCEEDED
    cdef unsigned long long digest = 0
    job.packed = packing_pays(job)
    if digests_itself(job):
        job.digest = &digest
        outcome = play_members(job, NULL, NULL, 1)
        add_digest(job, digest, survey)
        return outcome
    if not spans:
        return play_members(job, survey, NULL, threads)
    cdef Job single
    cdef double* sums
    for member in range(job.members):
        single = part_of(job, member, 0, 0)
        sums = survey.sums + 2 * member * padded(dim) if member < survey.sequences else NULL
        outcome = earliest(outcome, play_spans(&single, spans, sums, threads))
    return outcome
