# Playing a compiled learner: one round in `update`, and a block of them in `run`.

cdef enum:
    SMALL_RECORD = 512  # entries; below this, releasing the GIL costs more than the round


cdef class Core(Journalled):
    cdef void* backup  # of the records, allocated by the first `attempt`
    cdef void* stepper  # for a short learner, made by the first `step`
    cdef void* stepper_memory
    cdef public bint _diverted  # Python plays the rounds, so `update` must not call the kernel

    def __dealloc__(self):
        free(self.backup)
        free(self.stepper_memory)

    def update(self, gradient):
        """Learn from one round: a gradient at `weights`, or a loss of one round.

        A batch takes one gradient for all its members, or one each. If the round is refused,
        the learner is unchanged.
        """
        cdef Py_ssize_t outcome, member_step = 0, dim = self.model.domain.dim
        cdef cnp.ndarray values = few_floats(gradient, self.members * dim)
        cdef const double* entries
        if self.batched and has_shape(values, self.members, dim):
            member_step = dim
        if self.records != NULL and (member_step > 0 or has_shape(values, ABSENT_AXIS, dim)):
            entries = data_of(values)
            self.enter(True)
            if self.is_small():
                outcome = self.step(entries, member_step, NULL)
            else:
                with nogil:
                    outcome = self.step(entries, member_step, NULL)
            self.leave()
            raise_if_broken(outcome)
            if outcome == SUCCEEDED:
                return
        self._update(gradient)  # converts the input, or says what is wrong with it

    @cython.final
    cdef inline bint is_small(self) noexcept nogil:
        return self.members * self.model.record_size <= SMALL_RECORD

    @cython.final
    cdef inline Py_ssize_t step(
        self, const double* gradient, Py_ssize_t member_step, double* losses
    ) noexcept nogil:
        """One round, undone if it fails. The caller holds the lock. `losses` may be NULL."""
        if self._diverted:
            return 0
        if not self.stepper:
            return self.step_members(gradient, member_step, losses)
        if not kernels.step(self.stepper, gradient, self._rounds, losses):
            return 0
        self._rounds += 1
        return SUCCEEDED

    @cython.final
    cdef Py_ssize_t step_members(
        self, const double* gradient, Py_ssize_t member_step, double* losses
    ) noexcept nogil:
        cdef Job job = plain_job(&self.model, self.records, self.members)
        job.x, job.losses = Grid(<double*>gradient, member_step, 0), Grid(losses, 1, 0)
        job.rounds = 1
        self.stepper = kernels.new_stepper(&job, &self.stepper_memory)
        if self.stepper:
            return self.step(gradient, member_step, losses)
        return self.attempt(&job, NULL)

    @cython.final
    cdef Py_ssize_t attempt(self, Job* job, Survey* survey) noexcept nogil:
        """Play a short job on this thread, and undo it if it fails. The caller holds the lock."""
        cdef size_t size = self.members * self.model.record_size * sizeof(double)
        if not self.backup:
            self.backup = malloc(size)
            if not self.backup:
                return OUT_OF_MEMORY
        memcpy(self.backup, self.records, size)
        job.age = self._rounds
        cdef Py_ssize_t outcome = (
            play_job(job, survey, 1) if survey else play_members(job, NULL, NULL, 1)
        )
        if outcome == SUCCEEDED and job.tallies and not are_finite(job.tallies, self.members):
            outcome = job.rounds
        if outcome == SUCCEEDED:
            self._rounds += job.rounds
        else:
            memcpy(self.records, self.backup, size)
        return outcome

    @cython.final
    cdef Job job_on(self, block) except *:
        cdef Job job = job_on(block)
        job.model, job.records, job.members = &self.model, self.records, self.members
        return job

    def _play_kernel(self, block, sheet, match, str feedback, noise=None):
        """Play a block of clean data. Returns None, or the round that failed.

        That is the block's length if the last update, or the total, overflowed.
        """
        cdef Job job = self.job_on(block)
        cdef Ledger ledger = match.ledger
        cdef Py_ssize_t outcome, idle_rounds = 0
        cdef int threads = match.threads(block.x.size)
        job.age, job.audited, job.idle_rounds = self._rounds, True, &idle_rounds
        job.sharers = self.members // block.x.shape[0] if job.x.member_step else 1
        job.noise, job.means = grid_of(noise, feedback == "probe"), grid_of(block.means, 1)
        job.losses, job.predictions = grid_of(sheet.losses, 0), grid_of(sheet.predictions, 0)
        job.weights = grid_of(sheet.weights, 1)
        job.actions = grid_of(sheet.actions, feedback == "probe")
        job.mean_losses = grid_of(sheet.mean_losses, 0)
        ledger.expect(&job, block.x.shape)
        if job.feedback == SPARSE:
            job.supports = self.own_supports()
            self.save_columns(block.x.columns)
        else:
            job.feedback = FEEDBACKS[feedback]
            self._save_all()

        cdef cnp.ndarray tallies = zeros(self.members, sizeof(Tally) // sizeof(double))
        job.tallies, job.may_rescale = <Tally*>data_of(tallies), self.all_is_saved()
        with nogil:
            outcome = play_job(&job, &ledger.survey, threads)
        if outcome >= 0 and not job.may_rescale:  # perhaps it only needed to
            self.undo([self.journal.pop()])
            self.save_supports(block.x.columns)
            job.may_rescale = True
            with nogil:
                outcome = play_members(&job, NULL, NULL, threads)
        raise_if_broken(outcome)
        if outcome != SUCCEEDED:
            return outcome
        self._rounds += job.rounds - idle_rounds
        return None if ledger.add_tallies(job.tallies) else job.rounds
