# What a run keeps: its totals, however long it is, and what is recorded of each round.


cdef Job job_on(const Node* node, block) except *:
    """A job on the data of a block of losses, which owns the arrays."""
    cdef Job job = plain_job(node)
    kind, x, y, job.quantile, means, _ = block
    job.loss, job.y, job.means = LOSSES[kind], grid_of(y, 0), grid_of(means, 1)
    if isinstance(x, Sparse):
        job.sparse, job.rounds = (<Sparse>x).rows, (<Sparse>x).rounds
    else:
        job.x, job.rounds = grid_of(x, 1), (<cnp.ndarray>x).shape[(<cnp.ndarray>x).ndim - 2]
    return job


cdef Py_ssize_t sequences_in(x) except -1:
    return len(x) if isinstance(x, cnp.ndarray) and (<cnp.ndarray>x).ndim == 3 else 1


@cython.final
cdef class Totals:
    """Each member's total loss, and the column sums or the checksum of the data."""

    cdef DataSums data
    cdef Py_ssize_t members, dim
    cdef bint keeps_sums
    cdef cnp.ndarray totals, sums

    def __init__(self, Py_ssize_t members, Py_ssize_t dim, bint keeps_sums=True):
        self.members, self.dim, self.keeps_sums = members, dim, keeps_sums
        self.totals = zeros(members, sizeof(Total) // sizeof(double))

    cdef DataSums* sums_for(self, const Job* job, Py_ssize_t sequences) except? NULL:
        """Make room for the column sums: one row, or one for each sequence."""
        if not self.keeps_sums or job.loss == FUNCTION:
            return NULL
        if job.loss == LINEAR and sequences != self.data.sequences:
            if self.data.sequences:
                raise ValueError("losses must be all shared or all one sequence for each member")
            self.sums = zeros(sequences, 2 * padded(self.dim))
            self.data.sums, self.data.sequences = data_of(self.sums), sequences
        self.data.pending = job
        return &self.data

    cdef bint add(self, const Total* parts) noexcept:
        """Returns whether the totals are still finite."""
        cdef Total* totals = <Total*>data_of(self.totals)
        cdef bint finite = True
        for member in range(self.members):
            add_total(&totals[member], &parts[member])
            finite &= isfinite(totals[member].loss) != 0
        return finite

    def observe(self, block):
        """Take in the data of a block that no kernel played."""
        cdef Job job = job_on(NULL, block)
        cdef DataSums* data = self.sums_for(&job, sequences_in(block.x))
        with nogil:
            sum_data(data, self.dim)

    @property
    def first_loss(self):
        """That of the only member, without the cost of an array."""
        return data_of(self.totals)[0] + data_of(self.totals)[1]

    @property
    def losses(self):
        return self.totals.sum(axis=1)

    @property
    def column_sums(self):
        """sequences x dim, over the linear losses."""
        if self.sums is None:
            return np.zeros((1, self.dim))
        cdef cnp.ndarray columns = zeros(self.data.sequences, self.dim)
        cdef const double* sums
        cdef Py_ssize_t k, i
        for k in range(self.data.sequences):
            sums = self.data.sums + 2 * k * padded(self.dim)
            for i in range(self.dim):
                data_of(columns)[k * self.dim + i] = sums[i] + sums[padded(self.dim) + i]
        return columns

    @property
    def digest(self):
        """A checksum of the data."""
        return self.data.digest


@cython.final
cdef class Recording:
    """What is recorded of each round. An array is members x rounds, or None if it is not wanted.

    Points add an axis. A block is recorded from the round `start` on.
    """

    cdef public cnp.ndarray losses, predictions, weights, master_weights, actions, mean_losses
    cdef public Py_ssize_t start

    @property
    def arrays(self):
        """Those that are recorded and that a `Result` shows, by name."""
        named = {
            "actions": self.actions, "losses": self.losses, "master_weights": self.master_weights,
            "predictions": self.predictions, "weights": self.weights,
        }
        return {name: array for name, array in named.items() if array is not None}

    cdef Grid grid(self, cnp.ndarray array, Py_ssize_t rounds) except *:
        if array is None:
            return Grid(NULL, 0, 0)
        if array.shape[1] < self.start + rounds:
            raise ValueError("the recording is too short for these rounds")
        cdef Grid grid = grid_of(array, array.ndim - 2)
        grid.data = cell(grid, 0, self.start)
        return grid

    cdef int attach(self, Job* job) except -1:
        job.losses = self.grid(self.losses, job.rounds)
        job.predictions = self.grid(self.predictions, job.rounds)
        job.weights = self.grid(self.weights, job.rounds)
        job.master_weights = self.grid(self.master_weights, job.rounds)
        job.actions = self.grid(self.actions, job.rounds)
        job.mean_losses = self.grid(self.mean_losses, job.rounds)
