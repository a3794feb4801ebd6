# What a run keeps of the data itself: its column sums, or else a checksum.

cdef enum:
    STRETCH = 1024  # entries
    STRETCHES = 16

cdef struct DataSums:
    double* sums  # sequences x (sums, residues) x padded dim
    Py_ssize_t sequences
    unsigned long long digest


cdef void add_digest(const Job* job, unsigned long long of_x, DataSums* data) noexcept nogil:
    data.digest = 31 * data.digest + of_x
    if job.y.data:
        data.digest = 31 * data.digest + kernels.digest(job.y.data, 1, job.rounds)


cdef unsigned long long digest_sample(const double* x, Py_ssize_t entries) noexcept nogil:
    """Column sums miss a change in the rows' order, and a second whole pass would slow a run."""
    cdef unsigned long long digest = 0
    cdef Py_ssize_t k, spacing = (entries - STRETCH) // (STRETCHES - 1)
    if entries <= STRETCHES * STRETCH:
        return kernels.digest(x, 1, entries) if entries else 0
    for k in range(STRETCHES):
        digest = 31 * digest + kernels.digest(x + k * spacing, 1, STRETCH)
    return digest


cdef void sum_sparse(const Job* job, Py_ssize_t dim, DataSums* data) noexcept nogil:
    cdef const SparseRows* rows = &job.sparse
    cdef Py_ssize_t k, first = rows.starts[0], last = rows.starts[job.rounds]
    cdef unsigned long long order
    if job.loss == LINEAR:
        for k in range(first, last if data.sums else first):
            add_exactly(data.sums + rows.columns[k], padded(dim), rows.values[k])
        return
    order = 31 * kernels.digest(<const double*>rows.columns, 1, (last + 1) // 2)  # two to a word
    order += kernels.digest(<const double*>rows.starts, 1, job.rounds + 1)
    add_digest(job, order + kernels.digest(rows.values + first, 1, last - first), data)


cdef inline void add_exactly(double* total, Py_ssize_t to_residue, double x) noexcept nogil:
    cdef double before = total[0]
    total[0] += x
    cdef double added = total[0] - before
    total[to_residue] += (before - (total[0] - added)) + (x - added)


cdef void sum_data(const Job* job, Py_ssize_t dim, DataSums* data) noexcept nogil:
    cdef Py_ssize_t k, stride = padded(dim)
    cdef double* sums
    if job.sparse.starts:
        sum_sparse(job, dim, data)
        return
    if job.loss != LINEAR:
        add_digest(job, kernels.digest(job.x.data, job.rounds, dim), data)
        return
    for k in range(data.sequences):
        sums = data.sums + 2 * k * stride
        kernels.add_rows(cell(job.x, k, 0), job.rounds, dim, False, sums, sums + stride)
