# How a job is played: whole, as a batch of tasks, cut into spans, or in stages.


cdef double entries_in(const Node* node, double entries) noexcept nogil:
    """The work of a tree, given that of one member of its root."""
    cdef double work = node.members * entries
    for k in range(node.child_count):
        work += entries_in(node.children[k], entries)
    return work


cdef Py_ssize_t play_cut(const Job* job, DataSums* data, int threads) noexcept nogil:
    """A job of one member on linear losses, of which `data` has only its own sums."""
    cdef Job rest = job[0]
    cdef Py_ssize_t status = SUCCEEDED
    if job.node.rule.rate_fields:
        status = play_at_steady_rate(&rest, data, threads)
    else:
        play_from_sums(&rest, data, threads)
    if status == SUCCEEDED:
        status = play_in_turn(&rest, rest.rounds, data, 1)
    return counted_from(job, &rest, status)


cdef Py_ssize_t play_each_cut(const Job* job, DataSums* data, int threads) noexcept nogil:
    cdef Py_ssize_t member, status = SUCCEEDED
    cdef DataSums own
    cdef Job single
    for member in range(job.members):
        single = part_of(job, member, 0, 0)
        if data and member < data.sequences:
            own = DataSums(data.sums + 2 * member * padded(job.node.domain.dim), 1, 0)
            status = earliest(status, play_cut(&single, &own, threads))
        else:
            status = earliest(status, play_cut(&single, NULL, threads))
    return status


cdef Py_ssize_t play_forgetful(const Job* job, Py_ssize_t lead, int threads) noexcept nogil:
    cdef Job rest = job[0]
    play_after_forgetting(&rest, lead, threads)
    cdef Py_ssize_t status = play_in_turn(&rest, rest.rounds, NULL, 1)
    return counted_from(job, &rest, status)


cdef Py_ssize_t play_job(Job* job, DataSums* data, int threads) noexcept nogil:
    """Play a job, and write its totals, which start as zeros. `data` may be NULL."""
    cdef const RuleInfo* rule = job.node.rule
    cdef Py_ssize_t dim = job.node.domain.dim, status, lead = 0
    cdef double entries = <double>job.rounds * dim
    if job.sparse.starts:
        entries = job.sparse.starts[job.rounds] - job.sparse.starts[0]
    threads = useful_threads(entries_in(job.node, entries), threads)
    job.packed = is_packed(job)
    cdef bint may_guess = (
        can_be_cut(job) and job.members == 1 and job.rounds >= SHORTEST_GUESSED
        and job.loss < FUNCTION and not job.untuned
    )
    if job.loss == LINEAR and can_be_cut(job) and count_spans(job):
        if rule.traits & CUMULATIVE or (may_guess and rule.rate_fields):
            return play_each_cut(job, data, threads)
    if may_guess and rule.traits & FORGETS:
        lead = time_to_forget(job)
    if lead or stage_length(job):
        if data:
            sum_data(job, dim, data)
        if lead:
            return play_forgetful(job, lead, threads)
        return play_stages(job, stage_length(job), threads)
    if not (data and digests_itself(job)):
        return play_members(job, data, NULL, threads)
    cdef unsigned long long digest = 0
    job.digest = &digest
    status = play_members(job, NULL, NULL, 1)
    job.digest = NULL
    add_digest(job, digest, data)
    return status
