# The frame in which a call runs alone, and can be undone.

cdef extern from "Python.h":
    dict PyObject_GenericGetDict(object instance, void* unused)


@cython.final
cdef class Attributes:
    """Those of an object, as they were. A call puts them back."""

    cdef dict current, saved

    def __cinit__(self, instance):
        self.current = PyObject_GenericGetDict(instance, NULL)
        self.saved = self.current.copy()

    def __call__(self):
        self.current.update(self.saved)
        for name in self.current.keys() - self.saved.keys():
            del self.current[name]


cdef class Guard:
    """An object that threads may share, and that no failed call changes."""

    cdef Journal journal
    cdef bint is_part  # of another, whose journal it uses

    def __cinit__(self):
        self.journal = Journal.__new__(Journal)

    def __setattr__(self, str name, value):
        """A parameter is set once: the compiled state would not follow a change."""
        if name[0] != "_" and name in PyObject_GenericGetDict(self, NULL):
            raise AttributeError(f"{name} is fixed: make a new {type(self).__name__} to change it")
        PyObject_GenericSetAttr(self, name, value)

    cpdef _join(self, Guard whole):
        """From now on this changes only within the changes of the whole."""
        self.journal, self.is_part = whole.journal, True

    @cython.final
    cdef inline int enter_to_change(self) except -1:
        if self.is_part:
            raise TypeError(
                f"this {type(self).__name__} is a part of another learner, which plays it: "
                "change a copy"
            )
        self.journal.enter(True)

    def _read(self, function, *arguments):
        """Call function(*arguments) while no other thread changes the object."""
        cdef Journal journal = self.journal
        cdef bint entered = journal.enter(False)
        try:
            return function(*arguments)
        finally:
            if entered:
                journal.leave()

    def _change(self, function, *arguments):
        """Call function(*arguments) alone. If it raises, put the object back as it was.

        This is compiled so that no interrupt can fall between taking the lock and `try`.
        """
        cdef Journal journal = self.journal
        self.enter_to_change()
        try:
            journal.open()
            journal.on_failure(Attributes.__new__(Attributes, self))
            return function(*arguments)
        except BaseException:
            journal.undo()
            raise
        finally:
            journal.close()
            journal.leave()

    def _on_failure(self, undoer):
        """Within `_change`: call undoer() if the change fails. The last one is called first."""
        self.journal.on_failure(undoer)
