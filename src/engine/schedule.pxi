# How a job is cut into tasks, and the tasks into lanes.
#
# The cuts that can change a rounding depend on the job's shape alone. The thread count decides
# only who runs which task, so it never changes a bit.

cdef enum:
    MAX_PACKED = 256  # beyond these dimensions, packs outgrow the first-level cache
    MAX_PACKED_OWN = 40  # or transposing their rows costs more than folding lanes

cdef struct Survey:
    # What is kept of the data itself: its column sums, or else a checksum.
    double* sums  # sequences x (sums, residues) x padded dim
    Py_ssize_t sequences
    unsigned long long digest

cdef struct Plan:
    const Job* job
    Py_ssize_t tile  # members in a task
    Survey* survey  # if any, it is the second task
    const Job* past  # if any, each task warms up on it


cdef inline bint has_own_rows(const Job* job) noexcept nogil:
    return job.x.member_step != 0 and job.sharers < PADDING


cdef bint packing_pays(const Job* job) noexcept nogil:
    cdef Py_ssize_t dim = job.model.domain.dim, lanes = kernels.lanes
    cdef Py_ssize_t packed_cost = (job.members + lanes - 1) // lanes * (dim + 2)
    cdef Py_ssize_t wide_cost = job.members * ((dim + lanes - 1) // lanes + 4)
    # A short simplex is projected without folding lanes, which repays leaving them empty.
    cdef bint pays_alone = job.model.thresholds and dim <= 6
    cdef bint pays = packed_cost < wide_cost if job.members > 1 else pays_alone
    return (
        pays and job.rounds >= 4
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


cdef void add_digest(const Job* job, unsigned long long of_x, Survey* survey) noexcept nogil:
    survey.digest = 31 * survey.digest + of_x
    if job.y.data:
        survey.digest = 31 * survey.digest + kernels.digest(job.y.data, 1, job.rounds)


cdef void survey_sparse(const Job* job, Py_ssize_t dim, Survey* survey) noexcept nogil:
    cdef const SparseRows* rows = &job.sparse
    cdef Py_ssize_t k, first = rows.starts[0], last = rows.starts[job.rounds]
    cdef unsigned long long order
    if job.loss == LINEAR:
        for k in range(first, last if survey.sums else first):
            add_exactly(survey.sums + rows.columns[k], padded(dim), rows.values[k])
        return
    order = 31 * kernels.digest(<const double*>rows.columns, 1, (last + 1) // 2)  # two to a word
    order += kernels.digest(<const double*>rows.starts, 1, job.rounds + 1)
    add_digest(job, order + kernels.digest(rows.values + first, 1, last - first), survey)


cdef inline void add_exactly(double* total, Py_ssize_t to_residue, double x) noexcept nogil:
    cdef double before = total[0]
    total[0] += x
    cdef double added = total[0] - before
    total[to_residue] += (before - (total[0] - added)) + (x - added)


cdef void take_survey(const Job* job, Py_ssize_t dim, Survey* survey) noexcept nogil:
    cdef Py_ssize_t k, stride = padded(dim)
    cdef double* sums
    if job.feedback == SPARSE:
        survey_sparse(job, dim, survey)
        return
    if job.loss != LINEAR:
        add_digest(job, kernels.digest(job.x.data, job.rounds, dim), survey)
        return
    for k in range(survey.sequences):
        sums = survey.sums + 2 * k * stride
        kernels.add_rows(cell(job.x, k, 0), job.rounds, dim, False, sums, sums + stride)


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
    cdef Plan plan = Plan(job, members_per_task(job, threads), survey, past)
    cdef Py_ssize_t tasks = (job.members + plan.tile - 1) // plan.tile + (survey != NULL)
    return run_tasks(play_task, &plan, tasks, threads)


# A cumulative learner needs only the sum of the past to begin anywhere. So one long sequence is
# cut into spans, and those are played as a batch: they fill lanes and threads like any other.

cdef struct Spans:
    const double* x
    Py_ssize_t length, dim
    double* sums  # for each span, a padded row of sums and one of residues


cdef Py_ssize_t count_spans(const Job* job) noexcept nogil:
    cdef Py_ssize_t dim = job.model.domain.dim
    if not (
        job.model.cumulative and job.model.packable and job.loss == LINEAR
        and job.feedback in (FULL, SAMPLED) and not job.means.data
        and job.members < 8 and job.sharers == 1
    ):
        return 0
    if dim <= MAX_PACKED_OWN:
        return min(job.rounds // 512, 4) * 16
    return min(job.rounds // 32, job.rounds * dim // (2 * WORK_PER_THREAD), 8) * 2


cdef Py_ssize_t sum_span(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Spans* spans = <Spans*>context
    cdef double* sums = spans.sums + 2 * (index + 1) * padded(spans.dim)
    cdef double* cleared = sums if index else spans.sums  # nothing comes before the first span
    memset(cleared, 0, (sums - cleared + 2 * padded(spans.dim)) * sizeof(double))
    kernels.add_rows(
        spans.x + index * spans.length * spans.dim, spans.length, spans.dim, True,
        sums, sums + padded(spans.dim),
    )
    return SUCCEEDED


cdef Job part_of(const Job* job, Py_ssize_t member, Py_ssize_t t, Py_ssize_t step) noexcept nogil:
    """One member of a job from round t on, as a batch whose members start `step` rounds apart."""
    cdef Job part = job[0]
    cdef Grid* grids = &part.x
    cdef int k
    for k in range(GRIDS):
        if grids[k].data:
            grids[k].data = cell(grids[k], member, t)
            grids[k].member_step = step * grids[k].round_step
    part.sharers, part.members, part.rounds = 1, 1, job.rounds - t
    part.records += member * job.model.record_size
    part.tallies += member
    return part


cdef void add_tally(Tally* total, const Tally* part) noexcept nogil:
    add_exactly(&total.loss, &total.residue - &total.loss, part.loss)
    total.residue += part.residue
    total.evidence += part.evidence


cdef Py_ssize_t play_spans(Job* job, Py_ssize_t count, double* survey, int threads) noexcept nogil:
    """Play a job of one member, and add its column sums to `survey`, if any."""
    cdef Py_ssize_t dim = job.model.domain.dim, stride = padded(dim), size = job.model.record_size
    cdef Py_ssize_t k, length = job.rounds // count
    cdef double* memory = <double*>malloc(
        (2 * (count + 1) * stride + count * size + PADDING) * sizeof(double) + count * sizeof(Tally)
    )
    if not memory:
        return OUT_OF_MEMORY
    cdef Spans spans = Spans(job.x.data, length, dim, aligned(memory))
    run_tasks(sum_span, &spans, count, threads)
    cdef double* sums
    for k in range(2, count + 1):  # now entry k holds the sum of all rounds before span k
        sums = spans.sums + 2 * k * stride
        kernels.add_rows(sums - 2 * stride, 2, stride, True, sums, sums + stride)

    cdef Job batch = part_of(job, 0, 0, length)
    batch.members, batch.rounds = count, length
    batch.records = spans.sums + 2 * (count + 1) * stride
    batch.tallies = <Tally*>(batch.records + count * size)
    cdef Job past = plain_job(job.model, job.records, count)
    past.x, past.rounds = Grid(spans.sums, 2 * stride, stride), 2

    cdef Py_ssize_t outcome = play_members(&batch, NULL, &past, threads)
    cdef Job rest = part_of(job, 0, count * length, 0)
    if outcome == SUCCEEDED:
        memcpy(job.records, batch.records + (count - 1) * size, size * sizeof(double))
        if survey:
            kernels.add_rows(batch.records - 2 * stride, 2, stride, True, survey, survey + stride)
    else:  # only the rounds in their order can tell which failed first
        rest, count = job[0], 0
    if survey:
        kernels.add_rows(rest.x.data, rest.rounds, dim, True, survey, survey + stride)
    outcome = kernels.play(&rest, 0, 1) if rest.rounds else SUCCEEDED
    for k in range(count):
        add_tally(job.tallies, &batch.tallies[k])
    free(memory)
    return outcome + count * length if outcome >= 0 else outcome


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
    threads = useful_threads(&job.model.domain, job.members * entries, threads)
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
