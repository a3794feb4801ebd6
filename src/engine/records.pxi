# The state of a compiled learner: one record of doubles for each member.

cdef enum:
    LARGE = 100000  # entries; below this, a record surely fits in memory


cdef registered(dict table, str name, str where):
    if (found := table.get(name)) is None:
        raise KeyError(f"{name!r} is not among {where}")
    return found


cdef class Records(Guard):
    cdef Model model
    cdef Projector projector
    cdef cnp.ndarray memory
    cdef double* records
    cdef Py_ssize_t members, point_at, scale_at
    cdef bint batched
    cdef dict places, first_fields
    cdef public Py_ssize_t _rounds

    def _start(
        self, str rule, *, bint cumulative=False, bint projects=False, bint interleaved=False,
        **given,
    ):
        """Lay out the state on `self.domain`, fill in the fields, and decide on the first point.

        A number that is given as an array makes this a batch. A `cumulative` rule depends on linear
        losses through their sum alone, so many stretches of one sequence can be played at once. One
        that `projects` each round remembers where its last projection ended. If `interleaved`, each
        coordinate's state lies together, and otherwise each array's.
        """
        if self.memory is not None:
            raise RuntimeError("a learner cannot be initialized twice")
        cdef Projector projector = self.domain._projector
        cdef dict fields = {"point": 0.0, "scale": 1.0}, rates = {}
        fields.update(given)
        self.model.thresholds = projects and projector.domain.kind == SIMPLEX
        if self.model.thresholds:
            fields["threshold"] = 0.0
        if len(fields) > MAX_FIELDS:
            raise ValueError(f"a learner has at most {MAX_FIELDS} fields")
        cdef Py_ssize_t stride = padded(projector.domain.dim)
        cdef Py_ssize_t next_number = 0, next_array = padded(len(fields))
        cdef Py_ssize_t arrays = 0, first_array = next_array
        cdef Field* field
        self.model.field_count, self.places = 0, {}
        self.model.packable = projector.domain.kind != CUSTOM and not interleaved
        self.model.spacing = sum([FIELDS[name][1] for name in fields]) if interleaved else 1
        for name, value in fields.items():
            field = &self.model.fields[self.model.field_count]
            field.in_pack, field.axes = registered(FIELDS, name, "the field_offsets of state.pxi")
            if field.axes == 0:
                field.in_record, next_number = next_number, next_number + 1
                if cnp.PyArray_Check(value):
                    rates[name] = value
            else:
                field.in_record = first_array + arrays if interleaved else next_array
                arrays += 1
                next_array += stride * (projector.domain.dim if field.axes == 2 else 1)
            self.model.packable &= field.axes < 2
            self.places[name] = self.model.field_count
            self.model.field_count += 1
        self.projector, self.model.domain = projector, projector.domain
        self.model.rule = <void*><size_t>registered(RULES, rule, "the RULES of kernels.pxi")
        self.model.cumulative = cumulative
        self.model.record_size = next_array
        self.point_at, self.scale_at = self.field("point").in_record, self.field("scale").in_record

        self.make_records(self._admit(rates, next_array) if rates or next_array > LARGE else None)
        self.first_fields = fields
        self.begin()

    @cython.final
    cdef int make_records(self, batch) except -1:
        self.batched, self.members = batch is not None, batch or 1
        self.memory = zeros(1, self.members * self.model.record_size + PADDING)
        self.records = aligned(data_of(self.memory))

    def _tell_only(self, str feedback, double lowest_loss, double highest_loss):
        """Make this a bandit, which is told the loss of its action alone."""
        self.model.feedback = FEEDBACKS[feedback]
        self.model.lowest_loss, self.model.highest_loss = lowest_loss, highest_loss

    def _repeat(self, Records source, Py_ssize_t copies):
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

    @property
    def weights(self):
        """The point to play now, as a fresh array: B x dim for a batch of B."""
        cdef cnp.ndarray weights = self.blank_points()
        cdef bint entered = self.enter(False)
        self.write_weights(data_of(weights))
        if entered:
            self.leave()
        return weights

    @cython.final
    cdef inline cnp.ndarray blank_points(self):
        if not self.records:
            raise ValueError("this learner has no state: it was neither constructed nor loaded")
        cdef cnp.npy_intp[2] shape = [self.members, self.model.domain.dim]
        return cnp.PyArray_EMPTY(1 + self.batched, &shape[1 - self.batched], cnp.NPY_DOUBLE, False)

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
