# A cumulative learner needs only the sum of the past to begin anywhere. So one long sequence is
# cut into spans, and those are played as a batch: they fill lanes and threads like any other.

cdef struct Spans:
    const double* x
    Py_ssize_t length, dim
    double* sums  # for each span, a padded row of sums and one of residues


cdef Py_ssize_t count_spans(const Job* job) noexcept nogil:
    cdef Py_ssize_t dim = job.node.domain.dim
    if not (
        job.node.rule.traits & CUMULATIVE and job.node.packable and job.loss == LINEAR
        and job.feedback == FULL and job.totals != NULL and not job.means.data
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
    part.records += member * job.node.record_size
    part.totals += member
    return part


cdef void add_total(Total* total, const Total* part) noexcept nogil:
    add_exactly(&total.loss, &total.residue - &total.loss, part.loss)
    total.residue += part.residue


cdef Py_ssize_t play_spans(
    Job* job, Py_ssize_t count, double* columns, int threads
) noexcept nogil:
    """Play a job of one member, and add its column sums to `columns`, if any."""
    cdef Py_ssize_t dim = job.node.domain.dim, stride = padded(dim), size = job.node.record_size
    cdef Py_ssize_t k, length = job.rounds // count
    cdef double* memory = <double*>malloc(
        (2 * (count + 1) * stride + count * size + PADDING) * sizeof(double) + count * sizeof(Total)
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
    batch.totals = <Total*>(batch.records + count * size)
    cdef Job past = plain_job(job.node)
    past.records, past.members = job.records, count
    past.x, past.rounds = Grid(spans.sums, 2 * stride, stride), 2

    cdef Py_ssize_t status = play_members(&batch, NULL, &past, threads)
    cdef Job rest = part_of(job, 0, count * length, 0)
    cdef double age = job.records[AGE_AT] + count * length, bound_sum = job.records[BOUND_SUM_AT]
    if status == SUCCEEDED:
        for k in range(count):
            bound_sum += batch.records[k * size + BOUND_SUM_AT]
        memcpy(job.records, batch.records + (count - 1) * size, size * sizeof(double))
        job.records[AGE_AT], job.records[BOUND_SUM_AT] = age, bound_sum
        if columns:
            kernels.add_rows(batch.records - 2 * stride, 2, stride, True, columns, columns + stride)
    else:  # only the rounds in their order can tell which failed first
        rest, count = job[0], 0
    if columns:
        kernels.add_rows(rest.x.data, rest.rounds, dim, True, columns, columns + stride)
    status = play_tile(&rest, 0, 1) if rest.rounds else SUCCEEDED
    for k in range(count):
        add_total(job.totals, &batch.totals[k])
    free(memory)
    return status + count * length if status >= 0 else status
