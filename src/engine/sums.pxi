# What a run keeps of the data itself: a checksum, and the column sums of linear losses.

cdef enum:
    MAX_SPANS = 64

cdef struct DataSums:
    double* sums  # sequences x (sums, residues) x padded dim
    Py_ssize_t sequences
    unsigned long long digest
    const Job* pending  # whose data has yet to be taken in, if any


cdef Py_ssize_t count_spans(Py_ssize_t rounds, Py_ssize_t dim) noexcept nogil:
    """Linear losses are checksummed span by span, whether or not they are played so."""
    if dim <= MAX_PACKED_OWN:
        return min(rounds // 512, <Py_ssize_t>MAX_SPANS // 16) * 16
    # Beginning a span costs about as much as five long rounds.
    return min((rounds + 96) // 128, rounds * dim // (2 * WORK_PER_THREAD), 8) * 2


cdef inline void fold_digest(DataSums* data, unsigned long long digest) noexcept nogil:
    data.digest = 31 * data.digest + digest


cdef void add_digest(const Job* job, unsigned long long of_x, DataSums* data) noexcept nogil:
    fold_digest(data, of_x)
    if job.y.data:
        fold_digest(data, kernels.digest(job.y.data, 1, job.rounds))


cdef void sum_sparse(const Job* job, Py_ssize_t dim, DataSums* data) noexcept nogil:
    cdef const SparseRows* rows = &job.sparse
    cdef Py_ssize_t k, first = rows.starts[0], last = rows.starts[job.rounds]
    cdef unsigned long long order
    if job.loss == LINEAR:
        for k in range(first, last if data.sums else first):
            add_exactly(data.sums + rows.columns[k], padded(dim), rows.values[k])
    order = 31 * kernels.digest(<const double*>rows.columns, 1, (last + 1) // 2)  # two to a word
    order += kernels.digest(<const double*>rows.starts, 1, job.rounds + 1)
    add_digest(job, order + kernels.digest(rows.values + first, 1, last - first), data)


cdef inline void add_exactly(double* total, Py_ssize_t to_residue, double x) noexcept nogil:
    cdef double before = total[0]
    total[0] += x
    cdef double added = total[0] - before
    total[to_residue] += (before - (total[0] - added)) + (x - added)


cdef void sum_linear(const Job* job, Py_ssize_t dim, DataSums* data) noexcept nogil:
    cdef Py_ssize_t k, t, rounds, stride = padded(dim), spans = count_spans(job.rounds, dim)
    cdef Py_ssize_t length = job.rounds // spans if spans else 0
    cdef double* sums
    for k in range(data.sequences):
        sums, t = data.sums + 2 * k * stride, 0
        while t < job.rounds:
            rounds = length if t < spans * length else job.rounds - t
            fold_digest(
                data, kernels.add_rows(cell(job.x, k, t), rounds, dim, False, sums, sums + stride)
            )
            t += rounds


cdef void sum_data(DataSums* data, Py_ssize_t dim) noexcept nogil:
    cdef const Job* job = data.pending
    data.pending = NULL
    if job.sparse.starts:
        sum_sparse(job, dim, data)
    elif job.loss == LINEAR:
        sum_linear(job, dim, data)
    else:
        add_digest(job, kernels.digest(job.x.data, job.rounds, dim), data)
