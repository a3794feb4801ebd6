# Threads and locks, on CPython's portable primitives. No thread outlives its call, so `fork`
# finds nothing half-started.

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    bint PyThread_acquire_lock(PyThread_type_lock lock, bint wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, bint signals)
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    unsigned long PyThread_get_thread_ident()
    const unsigned long PYTHREAD_INVALID_THREAD_ID

cdef extern from * nogil:
    """
    #define take_ticket(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    """
    Py_ssize_t take_ticket(Py_ssize_t* counter)

cdef enum:
    MAX_THREADS = 256
    WORK_PER_THREAD = 50000  # entries; less does not repay starting a thread
    EAGER_POLLS = 5000  # about as long as it takes to wake a sleeping thread

ctypedef Py_ssize_t (*Task)(void* context, Py_ssize_t index) noexcept nogil

cdef struct Worker:
    Task task
    void* context
    Py_ssize_t count
    Py_ssize_t* next_index
    Py_ssize_t outcome
    PyThread_type_lock running


cdef inline Py_ssize_t earliest(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Of two outcomes, the earlier failure. Unsigned, SUCCEEDED is the largest of all."""
    return a if <size_t>a < <size_t>b else b


cdef void work(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Py_ssize_t index = take_ticket(worker.next_index)
    while index < worker.count:
        worker.outcome = earliest(worker.outcome, worker.task(worker.context, index))
        index = take_ticket(worker.next_index)
    if worker.running:
        PyThread_release_lock(worker.running)


cdef void join(PyThread_type_lock running) noexcept nogil:
    cdef int polls = 0
    while not PyThread_acquire_lock(running, polls >= EAGER_POLLS):
        polls += 1
    PyThread_free_lock(running)


cdef Py_ssize_t run_tasks(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil:
    """Run task(context, 0), ..., task(context, count - 1), and return the earliest failure.

    The caller works too, so a thread that cannot be started costs only time.
    """
    cdef Worker workers[MAX_THREADS]
    cdef Py_ssize_t next_index = 0
    cdef int k
    threads = max(1, min(threads, count, <int>MAX_THREADS))
    for k in range(threads):
        workers[k] = Worker(task, context, count, &next_index, SUCCEEDED, NULL)
        workers[k].running = PyThread_allocate_lock() if k else NULL
        if workers[k].running:
            PyThread_acquire_lock(workers[k].running, True)
            if PyThread_start_new_thread(work, &workers[k]) == PYTHREAD_INVALID_THREAD_ID:
                PyThread_release_lock(workers[k].running)
    work(&workers[0])
    for k in range(1, threads):
        if workers[k].running:
            join(workers[k].running)
            workers[0].outcome = earliest(workers[0].outcome, workers[k].outcome)
    return workers[0].outcome


cdef int useful_threads(const Domain* domain, double entries, int threads) noexcept nogil:
    if domain.kind == CUSTOM:  # its projection runs Python, and raises in the calling thread
        return 1
    return <int>max(1, min(threads, entries / <double>WORK_PER_THREAD))


cdef class Guard:
    """A learner's lock. The thread that holds it may read the learner again, but not change it."""

    cdef PyThread_type_lock lock
    cdef unsigned long owner

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError()

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)

    @cython.final
    cdef bint enter(self, bint to_change) except -1:
        """Returns whether the lock was taken, and so must be released by `leave`."""
        cdef bint acquired = PyThread_acquire_lock(self.lock, False)
        if not acquired and self.owner == PyThread_get_thread_ident():
            if to_change:
                raise RuntimeError("a callback cannot change the learner that is being played")
            return False
        while not acquired:
            PyErr_CheckSignals()
            with nogil:
                acquired = PyThread_acquire_lock_timed(self.lock, 20_000, False) == 1
        self.owner = PyThread_get_thread_ident()
        return True

    @cython.final
    cdef void leave(self) noexcept nogil:
        self.owner = 0
        PyThread_release_lock(self.lock)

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
            self.leave()
