# The lock of a learner, and the frame in which a call can be undone.

cdef extern from "Python.h":
    object PyObject_GenericGetDict(object instance, void* unused)

cdef enum:
    BRIEFLY = 1  # an owner that is not named

cdef unsigned long forks = 0  # between the first process and this one
cdef unsigned long survivor = 0  # the thread that made the last, and the only one to outlive it


def count_fork():
    global forks, survivor
    forks, survivor = forks + 1, PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=count_fork)


cdef class Guard:
    """A learner's lock. The thread that holds it may read the learner again, but not change it.

    It is one atomic word, because `update` cannot afford more. Waiting is by short sleeps, which
    Ctrl-C can end.
    """

    cdef unsigned long owner
    cdef int waiting
    cdef unsigned long forks  # that the lock has caught up with
    cdef bint is_changing  # the owner may have left the state half written
    cdef tuple undoing  # if it can be put back: the snapshot

    @cython.final
    cdef inline bint try_enter(self, bint to_change) noexcept:
        if not switch_state(&self.owner, 0, PyThread_get_thread_ident()):
            return False
        self.is_changing = to_change
        return True

    @cython.final
    cdef inline bint try_enter_briefly(self) noexcept nogil:
        """For work that calls nothing back, and so need not ask which thread it is on."""
        return not self.waiting and self.forks == forks and switch_state(&self.owner, 0, BRIEFLY)

    @cython.final
    cdef bint enter(self, bint to_change) except -1:
        """Returns whether the lock was taken, and so must be released by `leave`."""
        if self.forks != forks:
            self.catch_up()
        if not self.waiting and self.try_enter(to_change):  # a newcomer does not overtake
            return True
        if self.owner == PyThread_get_thread_ident():
            if to_change:
                raise RuntimeError("a callback cannot change the learner that is being played")
            return False
        self.waiting += 1
        try:
            while True:
                time.sleep(1e-5)
                if self.try_enter(to_change):
                    return True
        finally:
            self.waiting -= 1

    @cython.final
    cdef int catch_up(self) except -1:
        """After a fork, take the lock from a thread that is gone, and undo what it had begun."""
        cdef bint is_orphan = self.owner not in (0, survivor)
        if is_orphan and self.undoing is None and (self.is_changing or self.owner == BRIEFLY):
            raise RuntimeError(
                f"this process was forked while another thread was updating this "
                f"{type(self).__name__}, which is left half changed: hand the child a copy"
            )
        self.forks, self.waiting = forks, 0
        if is_orphan:
            self.owner = PyThread_get_thread_ident()
            try:
                if self.undoing is not None:
                    self._restore(self.undoing[0])
                    self._commit()
            finally:
                self.undoing = None
                self.leave()

    @cython.final
    cdef inline void leave(self) noexcept nogil:
        release(&self.owner)

    def __setattr__(self, str name, value):
        """A parameter is set once: the compiled state would not follow a change."""
        if name[0] != "_" and PyDict_Contains(PyObject_GenericGetDict(self, NULL), name):
            raise AttributeError(f"{name} is fixed: make a new {type(self).__name__} to change it")
        PyObject_GenericSetAttr(self, name, value)

    def _read(self, function, *arguments):
        """Call function(*arguments) while no other thread changes the learner."""
        cdef bint entered = self.enter(False)
        try:
            return function(*arguments)
        finally:
            if entered:
                self.leave()

    def _change(self, function, *arguments):
        """Call function(*arguments) alone. If it raises, put the learner back as it was.

        This is compiled so that no interrupt can fall between taking the lock and `try`.
        """
        self.enter(True)
        try:
            self.is_changing = False  # until there is a snapshot to go back to
            snapshot = self._snapshot()
            self.undoing = (snapshot,)
            try:
                return function(*arguments)
            except BaseException:
                self._restore(snapshot)
                raise
            finally:
                self._commit()
        finally:
            self.undoing = None
            self.leave()

    def _commit(self):
        """Drop whatever was kept to undo the call."""
