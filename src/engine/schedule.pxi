# How a job is played: whole, as a batch of tasks, cut into spans, or in stages.


cdef double entries_in(const Node* node, double entries) noexcept nogil:
    """The work of a tree, given that of one member of its root."""
    cdef double work = node.members * entries
    for k in range(node.child_count):
        work += entries_in(node.children[k], entries)
    return work


cdef Py_ssize_t play_cumulative(const Job* job, DataSums* data, int threads) noexcept nogil:
    cdef Py_ssize_t member, status = SUCCEEDED, size = 2 * padded(job.node.domain.dim)
    cdef DataSums own
    cdef DataSums* wanted
    cdef Job rest
    for member in range(job.members):
        rest, wanted = part_of(job, member, 0, 0), NULL
        if data and member < data.sequences:
            own, wanted = DataSums(data.sums + member * size, 1, data.digest, &rest), &own
        play_from_sums(&rest, wanted, threads)
        status = earliest(status, play_rest(job, &rest, wanted, 1))
        if wanted:
            data.digest = own.digest
    return status


cdef Py_ssize_t play_job(Job* job, DataSums* data, int threads) noexcept nogil:
    """Play a job, and write its totals, which start as zeros. `data` may be NULL."""
    cdef const RuleInfo* rule = job.node.rule
    cdef Py_ssize_t dim = job.node.domain.dim, status, lead
    cdef double entries = <double>job.rounds * dim
    if job.sparse.starts:
        entries = job.sparse.starts[job.rounds] - job.sparse.starts[0]
    threads = useful_threads(entries_in(job.node, entries), threads)
    job.packed = is_packed(job)
    cdef Job rest = job[0]
    if stage_length(job):
        if data:
            sum_data(data, dim)
        return play_stages(job, stage_length(job), threads)
    if rule.traits & CUMULATIVE and job.loss == LINEAR and can_be_cut(job):
        if count_spans(job.rounds, dim):
            return play_cumulative(job, data, threads)
    if rule.rate_fields and job.loss == LINEAR and may_guess(job):
        status = counted_from(job, &rest, play_at_steady_rate(&rest, threads))
        return play_rest(job, &rest, data, threads) if status == SUCCEEDED else status
    lead = time_to_forget(job) if rule.traits & FORGETS and may_guess(job) else 0
    if lead:
        status = counted_from(job, &rest, play_after_forgetting(&rest, lead, data, threads))
        return play_rest(job, &rest, data, threads) if status == SUCCEEDED else status
    if not (data and digests_itself(job)):
        return play_members(job, data, NULL, threads)
    cdef unsigned long long digest = 0
    job.digest = &digest
    status = play_members(job, NULL, NULL, 1)
    job.digest = NULL
    add_digest(job, digest, data)
    return status
