# Helper threads, on CPython's portable primitives.

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    bint PyThread_acquire_lock(PyThread_type_lock lock, bint wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, bint signals)
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    unsigned long PyThread_get_thread_ident()
    const unsigned long PYTHREAD_INVALID_THREAD_ID

cdef extern from * nogil:
    """
    #define take_ticket(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    #define switch_state(state, before, after) __sync_bool_compare_and_swap(state, before, after)
    """
    Py_ssize_t take_ticket(Py_ssize_t* counter)
    bint switch_state(unsigned long* state, unsigned long before, unsigned long after)
    void unlock "__sync_lock_release"(unsigned long* state)

cdef enum:
    MAX_HELPERS = 255
    WORK_PER_THREAD = 30000  # entries; less does not repay waking a thread
    EAGER_POLLS = 5000  # before sleeping: about the time between two blocks of a run
    PATIENCE = 500000  # microseconds of sleep, after which an idle helper ends

cdef enum:
    ABSENT, IDLE, HIRED

cdef struct Tasks:
    Task task
    void* context
    Py_ssize_t count
    int shares  # of neighbouring tasks: one for each thread
    Py_ssize_t* taken  # from each share

cdef struct Helper:
    # Kept between calls, because the system often queues a new thread behind its busy parent.
    unsigned long state
    PyThread_type_lock start, finish  # signals: releasing one sends it
    Tasks* tasks
    int share
    Py_ssize_t status

cdef Helper helpers[MAX_HELPERS]


def forget_helpers():
    memset(helpers, 0, sizeof(helpers))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_helpers)


cdef inline Py_ssize_t earliest(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Of two statuses, the earlier failure. Unsigned, SUCCEEDED is the largest of all."""
    return a if <size_t>a < <size_t>b else b


cdef Py_ssize_t work_through(Tasks* tasks, int own) noexcept nogil:
    """A thread's own share, then what is left of the others. So in the next pass over the same
    data, it finds most of its part in its own cache."""
    cdef Py_ssize_t share, index, status = SUCCEEDED
    for share in range(own, own + tasks.shares):
        share %= tasks.shares
        while True:
            index = tasks.count * share // tasks.shares + take_ticket(&tasks.taken[share])
            if index >= tasks.count * (share + 1) // tasks.shares:
                break
            status = earliest(status, tasks.task(tasks.context, index))
    return status


cdef bint receive(PyThread_type_lock signal) noexcept nogil:
    for _ in range(EAGER_POLLS):
        if PyThread_acquire_lock(signal, False):
            return True
    return PyThread_acquire_lock_timed(signal, PATIENCE, False) == 1


cdef void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    while True:
        if receive(helper.start):
            helper.status = work_through(helper.tasks, helper.share)
            PyThread_release_lock(helper.finish)
        elif switch_state(&helper.state, IDLE, ABSENT):
            break


cdef bint prepare(PyThread_type_lock* signal) noexcept nogil:
    if not signal[0]:
        signal[0] = PyThread_allocate_lock()
        return signal[0] and PyThread_acquire_lock(signal[0], False)
    return True


cdef bint hire(Helper* helper) noexcept nogil:
    if switch_state(&helper.state, IDLE, HIRED):
        return True
    if not switch_state(&helper.state, ABSENT, HIRED):
        return False
    if prepare(&helper.start) and prepare(&helper.finish):
        if PyThread_start_new_thread(serve, helper) != PYTHREAD_INVALID_THREAD_ID:
            return True
    switch_state(&helper.state, HIRED, ABSENT)
    return False


cdef Py_ssize_t run_tasks(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil:
    """Run task(context, 0), ..., task(context, count - 1), and return the earliest failure.

    The caller works too, so a helper that is busy, late or cannot be started costs only time.
    """
    cdef Py_ssize_t taken[MAX_HELPERS + 1]
    cdef Helper* hired[MAX_HELPERS]
    cdef int k, crew = 0, shares = max(1, min(threads, count, <int>MAX_HELPERS + 1))
    cdef Tasks tasks = Tasks(task, context, count, shares, &taken[0])
    memset(taken, 0, shares * sizeof(Py_ssize_t))
    for k in range(shares - 1):
        if hire(&helpers[k]):
            hired[crew], helpers[k].tasks, helpers[k].share = &helpers[k], &tasks, k + 1
            PyThread_release_lock(helpers[k].start)
            crew += 1
    cdef Py_ssize_t status = work_through(&tasks, 0)
    for k in range(crew):
        if not PyThread_acquire_lock(hired[k].start, False):  # too late to take the signal back
            while not receive(hired[k].finish):
                pass
            status = earliest(status, hired[k].status)
        switch_state(&hired[k].state, HIRED, IDLE)
    return status


cdef int useful_threads(double entries, int threads) noexcept nogil:
    return <int>max(1, min(threads, entries / <double>WORK_PER_THREAD))
