# Two learners that play a matrix game against each other.

cdef struct Response:
    # The losses of one player's actions against the other's strategy.
    const double* matrix  # one padded row for each action of the other player
    Py_ssize_t rows, stride, width  # each task sums `width` columns
    const double* strategy
    double* losses


cdef Py_ssize_t respond(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Response* job = <Response*>context
    cdef Py_ssize_t first = index * job.width
    kernels.mix_rows(
        job.matrix + first, job.rows, job.stride, job.strategy, min(job.width, job.stride - first),
        job.losses + first,
    )
    return SUCCEEDED


@cython.final
cdef class Side:
    """A learner, its losses against each action of the other, and the sum of its strategies."""

    cdef Program learner
    cdef Response response
    cdef cnp.ndarray memory
    cdef double* strategy
    cdef readonly cnp.ndarray summed
    cdef int threads

    def __init__(self, Program learner, losses, int threads):
        cdef Py_ssize_t rows = len(losses), dim = learner.root.domain.dim, stride = padded(dim)
        self.learner, self.summed = learner, np.zeros(dim)
        self.threads = useful_threads(rows * dim / 4, threads)
        self.memory = np.zeros((rows + 2) * stride + PADDING)
        cdef double* matrix = aligned(data_of(self.memory))
        entries = self.memory[matrix - data_of(self.memory):][:rows * stride]
        entries.reshape(rows, stride)[:, :dim] = losses
        self.strategy = matrix + rows * stride
        self.response = Response(
            matrix, rows, stride, padded(dim // self.threads + 1), NULL, self.strategy + stride
        )
        learner.write_weights(self.strategy)

    cdef void respond_to(self, const double* strategy) noexcept nogil:
        cdef Response* job = &self.response
        job.strategy = strategy
        run_tasks(respond, job, (job.stride + job.width - 1) // job.width, self.threads)

    def least_loss(self, const double[::1] strategy not None):
        """That of the best response to a strategy of the other player."""
        if strategy.shape[0] != self.response.rows:
            raise ValueError("the strategy does not fit the game")
        self.respond_to(&strategy[0])
        cdef double least = self.response.losses[0]
        for i in range(self.learner.root.domain.dim):
            least = min(least, self.response.losses[i])
        return least

    cdef Py_ssize_t answer(self, const double* strategy) noexcept nogil:
        self.respond_to(strategy)
        cdef Grid losses = Grid(self.response.losses, 0, 0)
        cdef Py_ssize_t status = self.learner.step(LINEAR, losses, 0, 0, NULL)
        self.learner.write_weights(self.strategy)
        return status

    cdef void remember(self, double weight) noexcept nogil:
        cdef double* summed = <double*>cnp.PyArray_DATA(self.summed)
        cdef Py_ssize_t i
        for i in range(self.learner.root.domain.dim):
            summed[i] += weight * self.strategy[i]


def alternate(Side first, Side second, Py_ssize_t rounds):
    """Each answers the other's latest strategy. Round t has the weight t^2 in the sums."""
    cdef Py_ssize_t status = SUCCEEDED
    cdef double t
    with nogil:
        for _ in range(rounds):
            t = first.learner.root.records[AGE_AT] + 1
            status = earliest(status, first.answer(second.strategy))
            first.remember(t * t)
            second.remember(t * t)
            status = earliest(status, second.answer(first.strategy))
    raise_if_broken(status)
    if status != SUCCEEDED:
        raise ValueError("the regrets overflow: scale the payoff down")
