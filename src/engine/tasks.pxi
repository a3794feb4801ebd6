# How a job's members are cut into tasks, and the tasks into lanes.
#
# The cuts that can change a rounding depend on the job's shape alone. The thread count decides
# only who runs which task, so it never changes a bit.

cdef struct Tiling:
    const Job* job
    Py_ssize_t tile  # members in a task
    DataSums* data  # if any, summing it is the second task
    const Job* past  # if any, each task warms up on it


cdef inline Job plain_job(const Node* node) noexcept nogil:
    """No rounds yet, of linear losses with full feedback, recording nothing."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    if node:
        job.node, job.records, job.members = node, node.records, node.members
    job.loss, job.feedback, job.sharers, job.untuned = LINEAR, FULL, 1, untuned
    return job


cdef inline bint has_own_rows(const Job* job) noexcept nogil:
    return job.x.member_step != 0 and job.sharers < PADDING


cdef bint is_packed(const Job* job) noexcept nogil:
    cdef const Node* node = job.node
    if job.sparse.starts != NULL or job.loss == FUNCTION or not node.packable:
        return False
    # Some rules take shortcuts for all lanes or none, so one series' future would change the
    # rounding of another's past. Those of the default combiner take none.
    if job.feedback == FORECAST and (job.members == 1 or not node.rule.traits & FORECASTS_ONLY):
        return False
    if job.members == 1:  # a short simplex is projected without folding, which repays empty lanes
        return node.thresholds and node.domain.dim <= 6 and job.rounds >= 4
    if node.domain.dim > MAX_PACKED_OWN and has_own_rows(job) and job.feedback != ARM:
        return False
    return packing_pays(node, job.members, job.rounds, kernels.lanes)


cdef Py_ssize_t members_per_task(const Job* job, int threads) noexcept nogil:
    """As many packs as the cache holds together, since they fill each other's waits. If there
    are enough, each thread is left a few tasks."""
    cdef Py_ssize_t width = kernels.lanes if job.packed else 1
    if job.sparse.starts != NULL or job.node.spacing > 1 or job.node.child_count:
        return width
    cdef Py_ssize_t each = (job.members + width * threads - 1) // (width * threads)
    cdef Py_ssize_t packs = min(
        1 + job.packed if has_own_rows(job) else <Py_ssize_t>MAX_PACKS,
        2400 // (job.node.domain.dim * width),
        each // 2 if threads > 1 and each > 3 else each,
    )
    return max(1, packs) * width


cdef Py_ssize_t play_tile(const Job* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Workspace workspace = Workspace(NULL, NULL, NULL, NULL, False)
    cdef Py_ssize_t status = kernels.play(job, first, count, &workspace)
    release(&workspace)
    return status


cdef inline double* rate_of(const Job* job, Py_ssize_t member) noexcept nogil:
    cdef const Node* node = job.node
    return job.records + member * node.record_size + node.number_count - node.rule.rate_fields


cdef Py_ssize_t warm_up(
    const Job* job, Job past, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Make some members of a job copies of the one record of `past`, and play its rounds."""
    cdef Py_ssize_t member, size = job.node.record_size
    for member in range(first, first + count):
        memcpy(job.records + member * size, past.records, size * sizeof(double))
        job.records[member * size + BOUND_SUM_AT] = 0
    if first + count == 1:  # nothing comes before the first span
        return SUCCEEDED
    cdef Py_ssize_t rate_fields = job.node.rule.rate_fields
    cdef const double* rate = rate_of(&past, 0)
    past.records, past.packed = job.records, job.packed
    cdef Py_ssize_t status = play_tile(&past, first, count)
    if status != SUCCEEDED or not rate_fields:
        return status
    for member in range(first, first + count):  # a rate must not adapt to sums of rounds
        memcpy(rate_of(job, member), rate, rate_fields * sizeof(double))
    past.rounds = 0
    return play_tile(&past, first, count)


cdef Py_ssize_t play_task(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Tiling* tiling = <Tiling*>context
    if tiling.data and index == 1:
        sum_data(tiling.data, tiling.job.node.domain.dim)
        return SUCCEEDED
    cdef Py_ssize_t first = (index - (tiling.data != NULL and index > 1)) * tiling.tile
    cdef Py_ssize_t count = min(tiling.tile, tiling.job.members - first)
    if tiling.past and warm_up(tiling.job, tiling.past[0], first, count) != SUCCEEDED:
        return 0
    return play_tile(tiling.job, first, count)


cdef Py_ssize_t play_members(Job* job, DataSums* data, Job* past, int threads) noexcept nogil:
    if data and not data.pending:
        data = NULL
    job.packed = is_packed(job)
    job.solitary = job.members == 1 or members_per_task(job, 1) == 1
    cdef Tiling tiling = Tiling(job, members_per_task(job, threads), data, past)
    cdef Py_ssize_t tasks = (job.members + tiling.tile - 1) // tiling.tile + (data != NULL)
    return run_tasks(play_task, &tiling, tasks, threads)
