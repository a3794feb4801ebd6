# What a run keeps however long it is.


cdef Job job_on(block) except *:
    """The data of a block of losses, as a job without a learner. The block owns the arrays."""
    cdef Job job = plain_job(NULL, NULL, 0)
    job.loss, job.quantile, job.y = LOSSES[block.kind], block.quantile, grid_of(block.y, 0)
    job.rounds = block.rounds
    cdef Sparse sparse
    if isinstance(block.x, Sparse):
        sparse = block.x
        job.feedback, job.sparse = SPARSE, sparse.rows
    else:
        job.x, job.awake = grid_of(block.x, 1), grid_of(block.awake, 1)
        job.importances = grid_of(block.importances, 0)
    return job


cdef bint are_finite(const Tally* tallies, Py_ssize_t members) noexcept nogil:
    cdef Py_ssize_t member
    for member in range(members):
        if not isfinite(tallies[member].loss):
            return False
    return True


@cython.final
cdef class Ledger:
    """Each member's total loss and evidence, and the column sums or checksum of the data."""

    cdef Survey survey
    cdef Py_ssize_t dim
    cdef bint keeps_sums
    cdef cnp.ndarray tallies, sums

    def __init__(self, Py_ssize_t members, Py_ssize_t dim, bint keeps_sums=True):
        self.dim, self.keeps_sums = dim, keeps_sums
        self.tallies = zeros(members, sizeof(Tally) // sizeof(double))

    cdef int expect(self, const Job* job, tuple shape) except -1:
        """Make room for the column sums: one row, or one for each member's own sequence."""
        cdef Py_ssize_t sequences = shape[0] if len(shape) == 3 else 1
        if job.loss != LINEAR or not self.keeps_sums or sequences == self.survey.sequences:
            return 0
        if self.survey.sequences:
            raise ValueError("losses must be all shared or all one sequence for each member")
        self.sums = zeros(sequences, 2 * padded(self.dim))
        self.survey.sums, self.survey.sequences = data_of(self.sums), sequences

    cdef inline Tally* totals(self) noexcept:
        return <Tally*>data_of(self.tallies)

    cdef bint add_tallies(self, const Tally* tallies) noexcept:
        """Returns whether the totals are still finite."""
        cdef Py_ssize_t member
        for member in range(self.tallies.shape[0]):
            add_tally(&self.totals()[member], &tallies[member])
        return are_finite(self.totals(), self.tallies.shape[0])

    def add(self, losses):
        """Enter members x rounds that no kernel played. Returns whether the totals are finite."""
        cdef cnp.ndarray table = plain_floats(losses)
        cdef Py_ssize_t member, members = self.tallies.shape[0], rounds = len(losses[0])
        if not has_shape(table, members, rounds):
            raise ValueError("this needs a row of losses for each member")
        cdef Tally part = Tally(0, 0, 0)
        for member in range(members):
            part.loss = data_of(table)[member] if rounds == 1 else table[member].sum()
            add_tally(&self.totals()[member], &part)
        return are_finite(self.totals(), members)

    def add_evidence(self, evidence):
        cdef Py_ssize_t member
        for member in range(self.tallies.shape[0]):
            self.totals()[member].evidence += evidence[member]

    def observe(self, block):
        """Survey a block that no kernel played."""
        cdef Job job = job_on(block)
        self.expect(&job, block.x.shape)
        with nogil:
            take_survey(&job, self.dim, &self.survey)

    cdef cnp.ndarray of_each_member(self, bint evidence):
        cdef cnp.npy_intp member, members = self.tallies.shape[0]
        cdef cnp.ndarray values = cnp.PyArray_EMPTY(1, &members, cnp.NPY_DOUBLE, False)
        cdef Tally total
        for member in range(members):
            total = self.totals()[member]
            data_of(values)[member] = total.evidence if evidence else total.loss + total.residue
        return values

    @property
    def losses(self):
        return self.of_each_member(evidence=False)

    @property
    def first_loss(self):
        """That of the only member, without the cost of an array."""
        return self.totals().loss + self.totals().residue

    @property
    def evidence(self):
        return self.of_each_member(evidence=True)

    @property
    def column_sums(self):
        """sequences x dim, over the linear losses."""
        if self.sums is None:
            return np.zeros((1, self.dim))
        cdef cnp.ndarray columns = zeros(self.survey.sequences, self.dim)
        cdef const double* sums
        cdef Py_ssize_t k, i
        for k in range(self.survey.sequences):
            sums = self.survey.sums + 2 * k * padded(self.dim)
            for i in range(self.dim):
                data_of(columns)[k * self.dim + i] = sums[i] + sums[padded(self.dim) + i]
        return columns

    @property
    def digest(self):
        """A checksum of the losses that are not linear."""
        return self.survey.digest
