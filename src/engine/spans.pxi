# One long sequence is cut into spans, and those are played as a batch: they fill lanes and threads
# like any other. Each span must know the state in which it begins. A cumulative learner needs only
# the sum of the past for that. `speculation.pxi` has the learners for which it is a guess.
#
# These functions take `rest`, a job of one member, and leave in it the rounds that they have not
# played. A round that fails is counted from there.

cdef struct SpanSums:
    const double* x
    Py_ssize_t length, dim
    double* sums  # for each span, a padded row of sums and one of residues
    unsigned long long digests[MAX_SPANS]


cdef bint can_be_cut(const Job* job) noexcept nogil:
    return (
        job.node.packable and job.feedback == FULL and job.totals != NULL and not job.means.data
        and job.members < 8 and job.sharers == 1 and not job.sparse.starts
    )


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
    part.first_round += t
    part.records += member * job.node.record_size
    part.totals += member
    return part


cdef void add_total(Total* total, const Total* part) noexcept nogil:
    add_exactly(&total.loss, &total.residue - &total.loss, part.loss)
    total.residue += part.residue


cdef Py_ssize_t play_in_turn(
    Job* rest, Py_ssize_t rounds, DataSums* data, int threads
) noexcept nogil:
    cdef Total total = Total(0, 0)
    cdef Job part = rest[0]
    part.rounds, part.totals = rounds, &total
    cdef Py_ssize_t status = SUCCEEDED
    if rounds:
        status = play_members(&part, data, NULL, threads)
    elif data and data.pending:
        sum_data(data, rest.node.domain.dim)
    if status == SUCCEEDED:
        add_total(rest.totals, &total)
        rest[0] = part_of(rest, 0, rounds, 0)
    return status


cdef inline Py_ssize_t counted_from(
    const Job* job, const Job* rest, Py_ssize_t status
) noexcept nogil:
    return status + job.rounds - rest.rounds if status >= 0 else status


cdef Py_ssize_t play_rest(const Job* job, Job* rest, DataSums* data, int threads) noexcept nogil:
    """A round that fails is counted in the whole job."""
    return counted_from(job, rest, play_in_turn(rest, rest.rounds, data, threads))


cdef double* open_spans(
    const Job* rest, Py_ssize_t count, Py_ssize_t length, Py_ssize_t room, Job* spans, void** memory
) noexcept nogil:
    """Make `spans` a batch with records of its own. Returns `room` more entries, or NULL."""
    cdef Py_ssize_t records = count * rest.node.record_size
    memory[0] = malloc((PADDING + records + room) * sizeof(double) + count * sizeof(Total))
    if not memory[0]:
        return NULL
    spans[0] = part_of(rest, 0, 0, length)
    spans.members, spans.rounds, spans.records = count, length, aligned(memory[0])
    spans.totals = <Total*>(spans.records + records + room)
    return spans.records + records


cdef void adopt_spans(
    Job* rest, const Job* spans, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Count the spans from `first` up to `last` as played. Their bounds began at 0."""
    cdef Py_ssize_t k, size = rest.node.record_size, rounds = (last - first) * spans.rounds
    cdef double age = rest.records[AGE_AT], bound_sum = rest.records[BOUND_SUM_AT]
    for k in range(first, last):
        bound_sum += spans.records[k * size + BOUND_SUM_AT]
        add_total(rest.totals, &spans.totals[k])
    memcpy(rest.records, spans.records + (last - 1) * size, size * sizeof(double))
    rest.records[AGE_AT], rest.records[BOUND_SUM_AT] = age + rounds, bound_sum
    rest[0] = part_of(rest, 0, rounds, 0)


cdef Py_ssize_t sum_span(void* context, Py_ssize_t index) noexcept nogil:
    cdef SpanSums* spans = <SpanSums*>context
    cdef double* sums = spans.sums + 2 * (index + 1) * padded(spans.dim)
    # Nothing comes before the first span, but if it is packed it warms up with the others.
    cdef double* cleared = sums if index or spans.dim > MAX_PACKED_OWN else spans.sums
    memset(cleared, 0, (sums - cleared + 2 * padded(spans.dim)) * sizeof(double))
    spans.digests[index] = kernels.add_rows(
        spans.x + index * spans.length * spans.dim, spans.length, spans.dim, True,
        sums, sums + padded(spans.dim),
    )
    return SUCCEEDED


cdef inline bint has_rate(const Job* job, Py_ssize_t member, const double* rate) noexcept nogil:
    return memcmp(rate_of(job, member), rate, job.node.rule.rate_fields * sizeof(double)) == 0


cdef void play_from_sums(Job* rest, DataSums* data, int threads) noexcept nogil:
    """Nothing is played if a span fails, since only the rounds in their order can tell which
    failed first. After a span in which a rate has moved, the others began wrongly. If that cannot
    happen, `data` may be given."""
    cdef Py_ssize_t dim = rest.node.domain.dim, stride = padded(dim)
    cdef Py_ssize_t k, count = count_spans(rest.rounds, dim)
    if not count:
        return
    cdef Job spans
    cdef void* memory
    cdef double* sums = open_spans(
        rest, count, rest.rounds // count, 2 * (count + 1) * stride, &spans, &memory
    )
    if not sums:
        return
    cdef SpanSums summing
    summing.x, summing.length, summing.dim, summing.sums = rest.x.data, spans.rounds, dim, sums
    run_tasks(sum_span, &summing, count, threads)
    cdef double* prefix
    for k in range(2, count + 1):  # now entry k holds the sum of all rounds before span k
        prefix = sums + 2 * k * stride
        kernels.add_rows(prefix - 2 * stride, 2, stride, True, prefix, prefix + stride)

    cdef Job past = plain_job(rest.node)
    past.records, past.members = rest.records, count
    past.x, past.rounds = Grid(sums, 2 * stride, stride), 2
    if play_members(&spans, NULL, &past, threads) == SUCCEEDED:
        k = 1
        while k < count and has_rate(&spans, k - 1, rate_of(rest, 0)):
            k += 1
        adopt_spans(rest, &spans, 0, k)
        if data:
            kernels.add_rows(sums + 2 * k * stride, 2, stride, True, data.sums, data.sums + stride)
            for k in range(count):
                fold_digest(data, summing.digests[k])
    free(memory)
