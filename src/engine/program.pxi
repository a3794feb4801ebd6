# A program: a tree that can be played. There are two ways in. `step` plays one round and takes the
# lock itself. `_play` and `_forecast` play a block, within a change that may hold many.

cdef enum:
    SMALL_STATE = 512  # entries; below this, releasing the GIL costs more than a round
    KEPT_STATE = 32768  # entries; above this, a workspace is not worth keeping


@cython.final
cdef class Scoring:
    """How forecasts are scored and learned from."""

    cdef LossKind loss
    cdef double quantile
    cdef bint linearized

    def __init__(self, str loss, double quantile, bint linearized):
        self.loss, self.quantile, self.linearized = LOSSES[loss], quantile, linearized

    cdef Job job_for(self, const Node* node) noexcept:
        cdef Job job = plain_job(node)
        job.feedback, job.loss, job.linearized = FORECAST, self.loss, self.linearized
        job.quantile = self.quantile
        return job


cdef class Program(Guard):
    cdef Tree tree
    cdef Node* root
    cdef Job live  # of one round, of which `step` sets the data
    cdef Workspace workspace  # of the last single round
    cdef Feedback workspace_feedback
    cdef unsigned long layout  # of the journal, when those two were made
    cdef bint has_foreign_state
    cdef Py_ssize_t size

    def __dealloc__(self):
        release(&self.workspace)

    @property
    def _tree(self):
        return self.checked_tree()

    @_tree.setter
    def _tree(self, Tree tree not None):
        if self.tree is not None:
            raise RuntimeError("a learner cannot be initialized twice")
        self.tree, self.root = tree, &tree.node
        self.follow_layout()

    @cython.final
    cdef inline Tree checked_tree(self):
        if self.tree is None:
            raise ValueError("this learner has no state: it was neither constructed nor loaded")
        return self.tree

    cpdef _join(self, Guard whole):
        if self.journal is not whole.journal:
            self.journal, self.is_part, self.layout = whole.journal, True, whole.journal.layout - 1

    @cython.final
    cdef void follow_layout(self) noexcept nogil:
        release(&self.workspace)
        self.has_foreign_state, self.live = update_traits(self.root), plain_job(self.root)
        self.live.rounds, self.layout, self.size = 1, self.journal.layout, state_size(self.root)

    def _replace_tree(self, Tree other not None):
        """Within a change: go on under another rule. Neither tree has children."""
        self.journal.on_failure(Swap(self, other))
        Swap(self, other)()

    @property
    def _batch(self):
        """The number of members, if this is a batch."""
        return self.root.members if self.checked_tree().batched else None

    @property
    def rounds(self):
        """The number of rounds learned from, over the learner's life."""
        return int(self.checked_tree().greatest_age())

    @property
    def weights(self):
        """The point to play now, as a fresh array: B x dim for a batch of B."""
        cdef cnp.ndarray weights = self.blank_points()
        cdef bint entered = self.journal.enter(False)
        self.write_weights(data_of(weights))
        if entered:
            self.journal.leave()
        return weights

    @cython.final
    cdef inline cnp.ndarray blank_points(self):
        cdef bint batched = self.checked_tree().batched
        cdef cnp.npy_intp[2] shape = [self.root.members, self.root.domain.dim]
        return <cnp.ndarray>cnp.PyArray_SimpleNew(1 + batched, &shape[1 - batched], cnp.NPY_DOUBLE)

    @cython.final
    cdef void write_weights(self, double* out) noexcept nogil:
        cdef const Node* node = self.root
        cdef Py_ssize_t member, i, dim = node.domain.dim
        cdef const double* record
        cdef const double* point
        for member in range(node.members):
            record = node.records + member * node.record_size
            point = record + node.places[node.number_count].in_record
            if node.spacing == 1:
                kernels.rescale(point, record[SCALE_AT], out + member * dim, dim)
            else:
                for i in range(dim):
                    out[member * dim + i] = record[SCALE_AT] * point[i * node.spacing]

    # One round

    def update(self, gradient, *, rng=None):
        """Learn from one round: a gradient at `weights`, or a loss of one round.

        A batch takes one gradient for all its members, or one each. If the round is refused,
        the learner is unchanged. `rng` is for a compiled rule that takes random numbers.
        """
        if rng is not None:
            return self._with_seed(rng, Program.update, self, gradient)
        cdef bint batched = self.checked_tree().batched
        cdef Py_ssize_t members = self.root.members, dim = self.root.domain.dim
        cdef cnp.ndarray values = few_floats(gradient, members * dim)
        cdef bint one_each = batched and has_shape(values, members, dim)
        if not (
            (one_each or has_shape(values, ABSENT_AXIS, dim))
            and self.step_alone(LINEAR, data_of(values), one_each * dim, 0, 0)
        ):
            self._update(gradient)  # converts the input, or says what is wrong with it

    def _step(self, str kind, x, y, double quantile):
        """One round of a loss. Returns False, having changed nothing, unless its data is clean and
        the round succeeds."""
        cdef double outcome = 0
        if not (is_clean(x) and has_shape(x, 1, self.checked_tree().node.domain.dim)):
            return False
        if y is not None:
            if not (is_clean(y) and has_shape(y, ABSENT_AXIS, 1)):
                return False
            outcome = data_of(y)[0]
        return self.step_alone(LOSSES[kind], data_of(x), 0, outcome, quantile)

    @cython.final
    cdef inline bint step_alone(
        self, LossKind loss, double* row, Py_ssize_t member_step, double y, double quantile
    ) except -1:
        cdef Grid x = Grid(row, member_step, 0)
        cdef Py_ssize_t status
        self.enter_to_change()
        if self.size <= SMALL_STATE:
            status = self.step(loss, x, y, quantile, NULL)
        else:
            with nogil:
                status = self.step(loss, x, y, quantile, NULL)
        self.journal.leave()
        return succeeded(status)

    @cython.final
    cdef inline Py_ssize_t step(
        self, LossKind loss, Grid x, double y, double quantile, double* losses
    ) noexcept nogil:
        """The caller holds the lock. `losses` may be NULL."""
        cdef Job* job = &self.live
        if self.layout != self.journal.layout:
            self.follow_layout()
        if self.root.feedback != FULL:
            return 0
        job.loss, job.x, job.y.data, job.quantile = loss, x, &y, quantile
        job.losses = Grid(losses, 1, 0)
        return self.settle(self.attempt(job))

    @cython.final
    cdef inline Py_ssize_t attempt(self, Job* job) noexcept nogil:
        """Play a job of one round. The caller holds the lock, and then calls `settle`.

        Foreign state can be undone only within a change, so such a job fails at once.
        """
        if self.has_foreign_state or self.root.rule.traits & FORECASTS_ONLY:
            return 0
        return self.play_round(job) if save_records(self.journal, self.root, 1) else OUT_OF_MEMORY

    @cython.final
    cdef inline Py_ssize_t settle(self, Py_ssize_t status) noexcept nogil:
        """Undo an attempt that failed."""
        if status != SUCCEEDED:
            self.journal.restore(0)
        self.journal.size = 0
        return status

    @cython.final
    cdef inline Py_ssize_t play_round(self, Job* job) noexcept nogil:
        # A kept tile may hold members side by side, and a function takes one point at a time.
        if job.members > 1 or self.size > KEPT_STATE or job.loss == FUNCTION:
            return play_members(job, NULL, NULL, 1)
        if self.workspace_feedback != job.feedback or self.workspace.exhausted:
            release(&self.workspace)
            self.workspace_feedback = job.feedback
        return kernels.play(job, 0, 1, &self.workspace)

    # A block

    def _begin_run(self):
        """Within a change, before the first block of a run whose bound is wanted."""
        clear_bounds(&self.checked_tree().node)

    def _play(
        self, block, Recording recording not None, Totals totals not None, Py_ssize_t first_round,
        int threads, cnp.ndarray noise=None,
    ):
        """Play a block of clean data. Returns None, or the round that failed.

        That is the block's length if the last update, or a total, overflowed. `noise` draws a
        bandit's actions, or for another learner the experts that are charged in its place.
        """
        cdef Job job = job_on(&self.checked_tree().node, block)
        cdef Py_ssize_t status, sequences = sequences_in(block[1])
        cdef Callback function
        if job.loss == FUNCTION:
            function = Callback(block[5], self.root.domain.dim)
            job.function = Function(call_loss, <void*>function)
        elif block[1].shape[len(block[1].shape) - 1] > self.root.domain.dim:
            raise ValueError("the block does not fit the learner")
        job.feedback, job.audited, job.first_round = self.root.feedback, True, first_round
        job.sampled = noise is not None and job.feedback == FULL
        job.noise = grid_of(noise, job.feedback == PROBE)
        job.sharers = job.members // sequences if job.x.member_step else 1
        recording.attach(&job)
        cdef cnp.ndarray parts = zeros(job.members, sizeof(Total) // sizeof(double))
        job.totals = <Total*>data_of(parts)
        cdef DataSums* data = totals.sums_for(&job, sequences)
        if job.sparse.starts:
            status = self.play_sparse(&job, data, threads)
        else:
            self.tree.save(self.journal, job.rounds)
            status = self.play(&job, data, threads)
        if not succeeded(status):
            return status
        return None if totals.add(job.totals) else job.rounds

    def _forecast(
        self, Scoring scoring not None, cnp.ndarray x not None, cnp.ndarray y, cnp.ndarray awake,
        cnp.ndarray predictions not None, cnp.ndarray weights, cnp.ndarray issued,
        Py_ssize_t first_round=0, cnp.ndarray quantiles=None, tuple schedule=None,
        Py_ssize_t visits=0, int threads=1,
    ):
        """Issue forecasts, and learn from their outcomes. Returns None, or the row that failed.

        The arrays are clean, and have equally many rows. A `schedule` has the arrays of the struct
        of that name, and makes so many `visits` to rows. Without one there is a single series,
        which learns from each row at once.
        """
        cdef Job job = scoring.job_for(&self.checked_tree().node)
        members = 1 if schedule is None else len(schedule[2])
        if not has_shape(x, len(predictions), self.root.domain.dim) or members != job.members:
            raise ValueError("the forecasts do not fit the learner")
        job.x, job.y, job.awake = grid_of(x, 1), grid_of(y, 0), grid_of(awake, 1)
        job.predictions, job.weights = grid_of(predictions, 0), grid_of(weights, 1)
        job.issued, job.quantiles = grid_of(issued, 1), grid_of(quantiles, 0).data
        job.rounds, job.first_round = len(x), first_round
        if schedule is not None:
            rows, phases, begins, ends = schedule
            job.schedule = Schedule(
                indices_of(rows), indices_of(phases), indices_of(begins), indices_of(ends)
            )
            job.rounds = (visits + job.members - 1) // job.members
        if y is not None:
            self.tree.save(self.journal)
        cdef Py_ssize_t status = self.play(&job, NULL, threads) if job.rounds else SUCCEEDED
        return None if succeeded(status) else status

    def _forecast_row(self, Scoring scoring not None, cnp.ndarray x not None, double y):
        """The same for one clean row of one series, with everybody awake. Returns the forecast,
        or None if the round failed. It learns unless y is NaN."""
        cdef Job job = scoring.job_for(&self.checked_tree().node)
        cdef double forecast
        if job.members > 1 or not has_shape(x, ABSENT_AXIS, self.root.domain.dim):
            raise ValueError("the forecasts do not fit the learner")
        job.x.data, job.y.data, job.predictions.data = data_of(x), &y, &forecast
        job.rounds = 1
        if y == y:
            self.tree.save(self.journal, 1)
        return forecast if succeeded(self.play(&job, NULL, 1)) else None

    @cython.final
    cdef Py_ssize_t play(self, Job* job, DataSums* data, int threads) except? -3:
        cdef Py_ssize_t status
        if self.layout != self.journal.layout:
            self.follow_layout()
        if self.root.rule.traits & FORECASTS_ONLY and job.feedback != FORECAST:
            raise TypeError("this tree combines forecasts, and has no point to play")
        if job.rounds == 1 and not (data or job.sparse.starts) and self.size <= KEPT_STATE:
            return self.play_round(job)
        if self.root.calls_python or job.loss == FUNCTION:  # its errors must be on this thread
            return play_job(job, data, 1)
        with nogil:
            status = play_job(job, data, threads)
        return status

    @cython.final
    cdef Py_ssize_t play_sparse(self, Job* job, DataSums* data, int threads) except? -3:
        """Only the coordinates that the rows touch are saved, unless a ball has to be rescaled."""
        cdef Tree tree = self.tree
        cdef Journal journal = self.journal
        cdef Py_ssize_t status, mark = journal.size, count = job.sparse.starts[job.rounds]
        if not self._takes_sparse or job.sampled:
            raise TypeError("this learner needs dense rows")
        job.supports = tree.own_supports()
        if self.root.domain.kind == BALL:
            journal.on_failure(tree.forget_supports)
        tree.save_columns(journal, job.sparse.columns, count)
        job.may_rescale = tree.saved_in == journal.change
        status = self.play(job, data, threads)
        if status >= 0 and not job.may_rescale and self.root.domain.kind == BALL:
            journal.restore(mark)
            tree.save_columns(journal, job.sparse.columns, count)
            tree.save_supports(journal)
            job.may_rescale = True
            status = self.play(job, NULL, threads)
        return status

    @property
    def _takes_sparse(self):
        """Whether a round on a sparse row costs its non-zeros."""
        cdef const Node* node = &self.checked_tree().node
        return bool(node.rule.traits & PER_COORDINATE) and node.domain.kind in (REALS, BALL, BOX)


@cython.final
cdef class Swap:
    """A call trades a program's tree for another, and a second call trades it back."""

    cdef Program program
    cdef Tree other

    def __cinit__(self, Program program, Tree other):
        self.program, self.other = program, other

    def __call__(self):
        self.program.tree.swap(self.other)
        self.program.journal.layout += 1
