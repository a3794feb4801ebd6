# The state of a compiled learner, and its two calls that must be fast: `weights` and `update`.

cdef enum:
    SMALL_RECORD = 512  # entries; below this, releasing the GIL costs more than the round


cdef class Core(Guard):
    cdef Model model
    cdef Projector projector
    cdef cnp.ndarray memory
    cdef double* records
    cdef Support* supports  # allocated by the first sparse round
    cdef void* backup  # allocated by the first `update`
    cdef void* stepper  # inside that, for a short learner
    cdef Py_ssize_t members, point_at, scale_at
    cdef bint batched
    cdef list journal  # None outside a call that can be undone
    cdef Py_ssize_t journal_size
    cdef dict places, first_fields
    cdef public Py_ssize_t _rounds
    cdef public bint _diverted  # Python plays the rounds, so `update` must not call the kernel

    def __dealloc__(self):
        free(self.backup)
        for member in range(self.members if self.supports else 0):
            free(self.supports[member].columns)
        free(self.supports)

    def _allocate(
        self, str rule, Projector projector, batch, bint cumulative, bint interleaved, dict fields
    ):
        """Lay out one record for each member, fill in `fields`, and decide on the first point."""
        if self.memory is not None:
            raise RuntimeError("a learner cannot be initialized twice")
        cdef Py_ssize_t stride = padded(projector.domain.dim)
        cdef Py_ssize_t next_number = 0, next_array = padded(len(fields))
        cdef Py_ssize_t arrays = 0, first_array = next_array
        cdef Field* field
        self.model.field_count, self.places = 0, {}
        self.model.thresholds = "threshold" in fields
        self.model.packable = projector.domain.kind != CUSTOM and not interleaved
        self.model.spacing = sum([FIELDS[name][1] for name in fields]) if interleaved else 1
        for name in fields:
            field = &self.model.fields[self.model.field_count]
            field.in_pack, field.axes = FIELDS[name]
            if field.axes == 0:
                field.in_record, next_number = next_number, next_number + 1
            else:
                field.in_record = first_array + arrays if interleaved else next_array
                arrays += 1
                next_array += stride * (projector.domain.dim if field.axes == 2 else 1)
            self.model.packable &= field.axes < 2
            self.places[name] = self.model.field_count
            self.model.field_count += 1
        self.projector, self.model.domain = projector, projector.domain
        self.model.rule, self.model.cumulative = <void*><size_t>RULES[rule], cumulative
        self.model.record_size = next_array
        self.point_at, self.scale_at = self.field("point").in_record, self.field("scale").in_record

        self.make_records(batch)
        self.first_fields = fields
        self.begin()

    @cython.final
    cdef int make_records(self, batch) except -1:
        self.batched, self.members = batch is not None, batch or 1
        self.memory = zeros(1, self.members * self.model.record_size + PADDING)
        self.records = aligned(data_of(self.memory))

    def _repeat(self, Core source, Py_ssize_t copies):
        """Become a batch of so many copies of all the members of `source`."""
        self.model, self.projector, self.places = source.model, source.projector, source.places
        self.point_at, self.scale_at = source.point_at, source.scale_at
        self._rounds = source._rounds
        self.make_records(copies * source.members)
        cdef Py_ssize_t k, size = source.members * self.model.record_size
        for k in range(copies):
            memcpy(self.records + k * size, source.records, size * sizeof(double))

    @cython.final
    cdef int begin(self) except -1:
        """Turn records of zeros into the state before the first round."""
        for name, value in self.first_fields.items():
            self.fill(name, value)
        cdef Job job = plain_job(&self.model, self.records, self.members)
        cdef Py_ssize_t outcome = play_members(&job, NULL, NULL, 1)
        raise_if_broken(outcome)
        if outcome != SUCCEEDED:
            raise ValueError("the learner's first point overflows: check its parameters")

    @cython.final
    cdef const Field* field(self, str name) except NULL:
        return &self.model.fields[<int>self.places[name]]

    @cython.final
    cdef int fill(self, str name, value) except -1:
        cdef const Field* field = self.field(name)
        if not isinstance(value, float) or field.axes == 2 and value != 0:
            self._field(name)[...] = value
            return 0
        cdef double number = value
        cdef double* place
        cdef Py_ssize_t member, i
        for member in range(self.members if number else 0):
            place = self.records + member * self.model.record_size + field.in_record
            for i in range(self.model.domain.dim if field.axes else 1):
                place[i * self.model.spacing] = number

    def _field(self, str name):
        """A view of one field of the state, with a leading axis over the members."""
        cdef const Field* field = self.field(name)
        cdef cnp.npy_intp dim = self.model.domain.dim, width = sizeof(double)
        cdef cnp.npy_intp[3] shape = [self.members, dim, dim]
        cdef cnp.npy_intp[3] strides = [self.model.record_size * width, padded(dim) * width, width]
        if field.axes == 1:
            strides[1] = self.model.spacing * width
        view = cnp.PyArray_New(
            np.ndarray, 1 + field.axes, shape, cnp.NPY_DOUBLE, strides,
            self.records + field.in_record, 0, cnp.NPY_ARRAY_WRITEABLE, None,
        )
        cnp.set_array_base(view, self.memory)
        return view

    @property
    def _field_names(self):
        return list(self.places)

    # A failed call is undone from a journal. Each block first saves what it may change, which for
    # sparse rounds is only the coordinates that they touch.

    def _snapshot(self):
        self.journal, self.journal_size = [], 0
        return self._rounds, self.journal

    def _restore(self, snapshot):
        self._rounds, journal = snapshot
        self.undo(journal)
        self.forget_supports()

    def _commit(self):
        self.journal = None

    @cython.final
    cdef int undo(self, list journal) except -1:
        while journal:
            places, values = journal.pop()
            self.memory[0, places] = 0 if values is None else values
            if values is None:
                self.begin()

    @cython.final
    cdef bint all_is_saved(self) except -1:
        return self.journal is None or bool(self.journal) and self.journal_size >= self.memory.size

    def _save_all(self):
        """A learner that has not played needs no copy: it can be begun again."""
        if not self.all_is_saved():
            self.journal.append((..., self.memory[0].copy() if self._rounds else None))
            self.journal_size = self.memory.size

    @cython.final
    cdef int save_columns(self, cnp.ndarray columns) except -1:
        cdef Py_ssize_t count = len(columns) * self.model.field_count * self.members
        cdef bint too_many = self.journal_size + 4 * count > self.memory.size
        if self.all_is_saved() or not self._rounds or too_many:
            self._save_all()
            return 0
        offsets = np.multiply(columns, self.model.spacing, dtype=np.intp)
        in_record = np.concatenate([
            offsets + self.model.fields[k].in_record
            if self.model.fields[k].axes else [self.model.fields[k].in_record]
            for k in range(self.model.field_count)
        ])
        first = self.records - data_of(self.memory)
        places = (first + self.model.record_size * np.arange(self.members))[:, None] + in_record
        self.journal.append((places, self.memory[0, places]))
        self.journal_size += 2 * places.size

    @cython.final
    cdef int save_supports(self, cnp.ndarray columns) except -1:
        """Save all that a rescaling can change while these columns are played."""
        cdef cnp.npy_intp member, count
        parts = [columns]
        for member in range(self.members):
            if not self.supports[member].known:
                self._save_all()
                return 0
            count = self.supports[member].count
            parts.append(
                cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_INT, self.supports[member].columns)
            )
        self.save_columns(np.concatenate(parts))

    @cython.final
    cdef Support* own_supports(self) except NULL:
        if not self.supports:
            self.supports = <Support*>calloc(self.members, sizeof(Support))
            if not self.supports:
                raise MemoryError()
        return self.supports

    @cython.final
    cdef void forget_supports(self) noexcept:
        cdef Py_ssize_t member
        for member in range(self.members if self.supports else 0):
            self.supports[member].known = False

    @property
    def weights(self):
        """The point to play now, as a fresh array: B x dim for a batch of B."""
        if not self.records:
            raise ValueError("this learner has no state: it was neither constructed nor loaded")
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.members, self.model.domain.dim
        cdef cnp.ndarray weights = cnp.PyArray_EMPTY(
            1 + self.batched, &shape[1 - self.batched], cnp.NPY_DOUBLE, False
        )
        cdef bint entered = self.enter(False)
        self.write_weights(data_of(weights))
        if entered:
            self.leave()
        return weights

    @cython.final
    cdef void write_weights(self, double* out) noexcept nogil:
        cdef Py_ssize_t member, i, dim = self.model.domain.dim
        cdef const double* record
        cdef const double* point
        for member in range(self.members):
            record = self.records + member * self.model.record_size
            point = record + self.point_at
            if self.model.spacing == 1:
                kernels.rescale(point, record[self.scale_at], out + member * dim, dim)
            else:
                for i in range(dim):
                    out[member * dim + i] = record[self.scale_at] * point[i * self.model.spacing]

    def update(self, gradient):
        """Learn from one round: a gradient at `weights`, or a loss of one round.

        A batch takes one gradient for all its members, or one each. If the round is refused,
        the learner is unchanged.
        """
        cdef Py_ssize_t outcome
        cdef const double* entries
        if (
            is_clean(gradient) and self.records
            and cnp.PyArray_NDIM(gradient) == 1
            and cnp.PyArray_DIM(gradient, 0) == self.model.domain.dim
        ):
            entries = data_of(gradient)
            self.enter(True)
            if self.members * self.model.record_size <= SMALL_RECORD:
                outcome = self.step(entries, 0, NULL)
            else:
                with nogil:
                    outcome = self.step(entries, 0, NULL)
            self.leave()
            raise_if_broken(outcome)
            if outcome == SUCCEEDED:
                return
        self._update(gradient)  # converts the input, or says what is wrong with it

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
        cdef size_t size = self.members * self.model.record_size * sizeof(double)
        cdef Job job = plain_job(&self.model, self.records, self.members)
        job.x, job.losses = Grid(<double*>gradient, member_step, 0), Grid(losses, 1, 0)
        job.rounds, job.age = 1, self._rounds
        if not self.backup:
            self.stepper = kernels.new_stepper(&job, &self.backup)
            if self.stepper:
                return self.step(gradient, member_step, losses)
            self.backup = malloc(size)
            if not self.backup:
                return OUT_OF_MEMORY
        memcpy(self.backup, self.records, size)
        cdef Py_ssize_t member, outcome = SUCCEEDED
        for member in range(self.members):
            outcome = earliest(outcome, kernels.play(&job, member, 1))
        if outcome == SUCCEEDED:
            self._rounds += 1
        else:
            memcpy(self.records, self.backup, size)
        return outcome

    def _predict_row(self, Sparse row):
        """w . x for one row, and a learner that is not a batch."""
        self.require_row(row)
        cdef const double* point = self.records + self.point_at
        cdef double product = 0
        cdef Py_ssize_t k
        for k in range(row.size):
            product += point[row.rows.columns[k] * self.model.spacing] * row.rows.values[k]
        return self.records[self.scale_at] * product

    def _learn_row(self, Sparse row, str loss, double y):
        """One round without the cost of a match. Returns False, unchanged, if it overflows."""
        self.require_row(row)
        cdef Job job = plain_job(&self.model, self.records, 1)
        job.feedback, job.sparse, job.supports = SPARSE, row.rows, self.own_supports()
        job.loss, job.y.data = LOSSES[loss], &y
        cdef cnp.ndarray saved = blank(self.model.field_count * (row.size + 1), cnp.NPY_DOUBLE)
        self.enter(True)
        job.rounds, job.age = 1, self._rounds
        self.copy_touched(row, data_of(saved), restore=False)
        cdef Py_ssize_t outcome = kernels.play(&job, 0, 1)
        if outcome == SUCCEEDED:
            self._rounds += 1
        else:
            self.copy_touched(row, data_of(saved), restore=True)
        self.leave()
        raise_if_broken(outcome)
        return outcome == SUCCEEDED

    @cython.final
    cdef int require_row(self, Sparse row) except -1:
        if row is None or row.rounds != 1 or row.dim > self.model.domain.dim or self.members != 1:
            raise ValueError("this needs one row that fits the learner, and no batch")

    @cython.final
    cdef void copy_touched(self, Sparse row, double* saved, bint restore) noexcept:
        cdef const Field* field
        cdef double* place
        cdef Py_ssize_t f, k
        for f in range(self.model.field_count):
            field = &self.model.fields[f]
            for k in range(row.size if field.axes else 1):
                place = self.records + field.in_record
                place += row.rows.columns[k] * self.model.spacing if field.axes else 0
                if restore:
                    place[0] = saved[0]
                else:
                    saved[0] = place[0]
                saved += 1

    def _play_kernel(self, block, sheet, match, str feedback, noise=None, loss_range=(0, 1)):
        """Play a block of clean data. Returns None, or the round that failed.

        That is the block's length if the last update, or the total, overflowed.
        """
        cdef Job job = job_on(block)
        cdef Ledger ledger = match.ledger
        cdef Py_ssize_t outcome, idle_rounds = 0
        cdef int threads = match.threads(block)
        job.model, job.records, job.members = &self.model, self.records, self.members
        job.age, job.audited, job.idle_rounds = self._rounds, True, &idle_rounds
        job.lowest_loss, job.highest_loss = loss_range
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
