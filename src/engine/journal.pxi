# The lock of a learner and its parts, and the log from which a failed call is undone.

cdef enum:
    BRIEFLY = 1  # an owner that is not named
    KEPT_LOG = 4096  # entries; a longer log is freed after a call

cdef struct Entry:
    # It follows the values that it describes.
    double* place
    Py_ssize_t count

cdef enum:
    ENTRY = 2  # its size in doubles

cdef unsigned long forks = 0  # between the first process and this one
cdef unsigned long survivor = 0  # the thread that made the last, and the only one to outlive it
cdef unsigned long long changes = 0  # that have begun


def count_fork():
    global forks, survivor
    forks, survivor = forks + 1, PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=count_fork)


@cython.final
cdef class Journal:
    """Whatever changes a learner takes this lock, and first saves here what it may overwrite.

    The lock is one atomic word, because `update` cannot afford more. Waiting is by short sleeps,
    which Ctrl-C can end. The thread that holds it may read the learner again, but not change it.
    """

    cdef unsigned long owner
    cdef int waiting
    cdef unsigned long forks  # that the lock has caught up with
    cdef double* log
    cdef Py_ssize_t size, room
    cdef list undoers  # for what is not memory. None unless a change is open
    cdef list held
    cdef unsigned long long change  # the number of that change
    cdef unsigned long layout  # it grows whenever a node of the tree is replaced

    def __cinit__(self):
        self.forks = forks

    def __dealloc__(self):
        free(self.log)

    # The lock

    cdef inline bint try_enter_briefly(self) noexcept nogil:
        """For work that calls nothing back, and so need not ask which thread it is on."""
        return not self.waiting and self.forks == forks and switch_state(&self.owner, 0, BRIEFLY)

    cdef bint enter(self, bint to_change) except -1:
        """Returns whether the lock was taken, and so must be released by `leave`."""
        cdef unsigned long thread = PyThread_get_thread_ident()
        if self.forks != forks:
            self.catch_up()
        if not self.waiting and switch_state(&self.owner, 0, thread):  # a newcomer waits its turn
            return True
        if self.owner == thread:
            if to_change:
                raise RuntimeError("a callback cannot change the learner that is being played")
            return False
        self.waiting += 1
        try:
            while True:
                time.sleep(1e-5)
                if switch_state(&self.owner, 0, thread):
                    return True
        finally:
            self.waiting -= 1

    cdef inline void leave(self) noexcept nogil:
        unlock(&self.owner)

    cdef int catch_up(self) except -1:
        """After a fork, take the lock from a thread that is gone, and undo what it had begun."""
        self.forks, self.waiting = forks, 0
        if self.owner not in (0, survivor):
            self.owner = PyThread_get_thread_ident()
            try:
                self.undo()
            finally:
                self.close()
                self.leave()

    # The log

    cdef inline bint reserve(self, Py_ssize_t entries) noexcept nogil:
        return self.size + entries <= self.room or self.grow(entries)

    cdef bint grow(self, Py_ssize_t entries) noexcept nogil:
        cdef Py_ssize_t room = 2 * self.size + entries + 64
        cdef double* log = <double*>realloc(self.log, room * sizeof(double))
        if log:
            self.log, self.room = log, room
        return log != NULL

    cdef inline bint save(self, double* place, Py_ssize_t count) noexcept nogil:
        """Returns False if there is no memory for it."""
        if not self.reserve(count + ENTRY):
            return False
        memcpy(self.log + self.size, place, count * sizeof(double))
        (<Entry*>(self.log + self.size + count))[0] = Entry(place, count)
        self.size += count + ENTRY
        return True

    cdef void restore(self, Py_ssize_t mark) noexcept nogil:
        """Put back the memory that was saved since the log had this size."""
        cdef Entry entry
        cdef Py_ssize_t start
        while self.size > mark:
            entry = (<Entry*>(self.log + self.size - ENTRY))[0]
            start = self.size - ENTRY - entry.count
            memcpy(entry.place, self.log + start, entry.count * sizeof(double))
            self.size = start

    # A change, which may run Python

    cdef int open(self) except -1:
        global changes
        changes += 1
        self.undoers, self.change = [], changes

    cdef int require_open(self) except -1:
        if self.undoers is None:
            raise RuntimeError("a learner can be changed only within _change")

    cdef int on_failure(self, undoer) except -1:
        self.require_open()
        self.undoers.append(undoer)

    cdef int hold(self, owner) except -1:
        """Keep the owner of some memory alive while the log may point into it."""
        self.require_open()
        if self.held is None:
            self.held = []
        self.held.append(owner)

    cdef int undo(self) except -1:
        self.restore(0)
        while self.undoers:
            self.undoers.pop()()

    cdef void close(self) noexcept:
        self.size, self.undoers, self.held = 0, None, None
        if self.room > KEPT_LOG:
            free(self.log)
            self.log, self.room = NULL, 0
