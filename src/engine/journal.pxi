# A failed call is undone from a journal. Each block first saves what it may change, which for
# sparse rounds is only the coordinates that they touch.


cdef class Journalled(Records):
    cdef list journal  # None outside a call that can be undone
    cdef Py_ssize_t journal_size
    cdef Support* supports  # allocated by the first sparse round

    def __dealloc__(self):
        for member in range(self.members if self.supports else 0):
            free(self.supports[member].columns)
        free(self.supports)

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
            places, values = journal[len(journal) - 1]
            self.memory[0, places] = 0 if values is None else values
            if values is None:
                self.begin()
            journal.pop()  # only now, so that a child forked meanwhile can finish the work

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
