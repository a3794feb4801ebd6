# The lock of a learner, and the frame in which a call can be undone.

cdef extern from "Python.h":
    object PyObject_GenericGetDict(object instance, void* unused)


cdef class Guard:
    """A learner's lock. The thread that holds it may read the learner again, but not change it.

    It is one atomic word, because `update` cannot afford more. Waiting is by short sleeps, which
    Ctrl-C can end.
    """

    cdef unsigned long owner
    cdef int waiting

    @cython.final
    cdef inline bint try_enter(self) noexcept nogil:
        return switch_state(&self.owner, 0, PyThread_get_thread_ident())

    @cython.final
    cdef inline bint try_enter_briefly(self) noexcept nogil:
        """For work that calls nothing back, and so need not ask which thread it is on."""
        return not self.waiting and switch_state(&self.owner, 0, 1)

    @cython.final
    cdef bint enter(self, bint to_change) except -1:
        """Returns whether the lock was taken, and so must be released by `leave`."""
        if not self.waiting and self.try_enter():  # a newcomer does not overtake
            return True
        if self.owner == PyThread_get_thread_ident():
            if to_change:
                raise RuntimeError("a callback cannot change the learner that is being played")
            return False
        self.waiting += 1
        try:
            while True:
                time.sleep(1e-5)
                if self.try_enter():
                    return True
        finally:
            self.waiting -= 1

    @cython.final
    cdef inline void leave(self) noexcept nogil:
        release(&self.owner)

    def __setattr__(self, str name, value):
        """A parameter is set once: the compiled state would not follow a change."""
        if name[0] != "_" and PyDict_Contains(PyObject_GenericGetDict(self, NULL), name):
            raise AttributeError(f"{name} is fixed: make a new {type(self).__name__} to change it")
        PyObject_GenericSetAttr(self, name, value)

    def _read(self, function):
        """Call function() while no other thread changes the learner."""
        cdef bint entered = self.enter(False)
        try:
            return function()
        finally:
            if entered:
                self.leave()

    def _change(self, function, *arguments):
        """Call function(*arguments) alone. If it raises, put the learner back as it was.

        This is compiled so that no interrupt can fall between taking the lock and `try`.
        """
        self.enter(True)
        try:
            snapshot = self._snapshot()
            try:
                return function(*arguments)
            except BaseException:
                self._restore(snapshot)
                raise
            finally:
                self._commit()
        finally:
            self.leave()

    def _commit(self):
        """Drop whatever was kept to undo the call."""
