# How a job is played: whole, as a batch of tasks, cut into spans, or in stages.


cdef double entries_in(const Node* node, double entries) noexcept nogil:
    """The work of a tree, given that of one member of its root."""
    cdef double work = node.members * entries
    for k in range(node.child_count):
        work += entries_in(node.children[k], entries)
    return work


cdef Py_ssize_t play_job(Job* job, DataSums* data, int threads) noexcept nogil:
    """Play a job, and write its totals, which start as zeros. `data` may be NULL."""
    cdef Py_ssize_t dim = job.node.domain.dim
    cdef double entries = <double>job.rounds * dim
    if job.sparse.starts:
        entries = job.sparse.starts[job.rounds] - job.sparse.starts[0]
    threads = useful_threads(entries_in(job.node, entries), threads)
    cdef Py_ssize_t member, spans = count_spans(job), status = SUCCEEDED
    cdef unsigned long long digest = 0
    job.packed = is_packed(job)
    if data and digests_itself(job):
        job.digest = &digest
        status = play_members(job, NULL, NULL, 1)
        job.digest = NULL
        add_digest(job, digest, data)
        return status
    if stage_length(job):
        if data:
            sum_data(job, dim, data)
        return play_stages(job, stage_length(job), threads)
    if not spans:
        return play_members(job, data, NULL, threads)
    cdef Job single
    cdef double* sums
    for member in range(job.members):
        single = part_of(job, member, 0, 0)
        sums = data.sums + 2 * member * padded(dim) if data and member < data.sequences else NULL
        status = earliest(status, play_spans(&single, spans, sums, threads))
    return status
