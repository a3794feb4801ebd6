# The functions that ocofast/capi.pxd declares and documents. `api` puts them in `__pyx_capi__`.

API_VERSION = capi.API_VERSION

cdef const DomainInfo* simplex = <DomainInfo*>registered(DOMAINS, "simplex", "domain")
cdef const DomainInfo* capped = <DomainInfo*>registered(DOMAINS, "capped_simplex", "domain")
cdef const DomainInfo* ball = <DomainInfo*>registered(DOMAINS, "ball", "domain")
cdef const DomainInfo* l1_ball = <DomainInfo*>registered(DOMAINS, "l1_ball", "domain")
cdef const DomainInfo* box = <DomainInfo*>registered(DOMAINS, "box", "domain")
cdef object make_handle = None, raise_for_status = None


def connect_capi(handle_class, check):
    """`ocofast.capi` hands over its half of the interface. Callers find the functions there, so it
    is always imported before any of them runs."""
    global make_handle, raise_for_status
    make_handle, raise_for_status = handle_class, check


cdef int project_point(
    const DomainInfo* geometry, const double* x, double* out, Py_ssize_t n, double radius,
    const double* lower=NULL, const double* upper=NULL,
) noexcept nogil:
    if not (x and out and n > 0 and 0 < radius < INFINITY):
        return capi.BAD_ARGUMENT
    cdef Domain domain = domain_of(geometry, n, radius)
    domain.lower, domain.upper = lower, upper
    return status_of(kernels.project(&domain, x, out, 1))


cdef inline int status_of(Py_ssize_t status) noexcept nogil:
    if status == SUCCEEDED:
        return capi.OK
    return capi.NO_MEMORY if status == OUT_OF_MEMORY else capi.BAD_DATA


cdef api int project_simplex(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    return project_point(simplex, x, out, n, 1)


cdef api int project_scaled_simplex(
    const double* x, double* out, Py_ssize_t n, double radius
) noexcept nogil:
    return project_point(simplex, x, out, n, radius)


cdef api int project_capped_simplex(
    const double* x, double* out, Py_ssize_t n, const double* cap, double radius
) noexcept nogil:
    cdef double* clipped = <double*>malloc(n * sizeof(double)) if cap and n > 0 else NULL
    cdef long double room = 0
    cdef Py_ssize_t i
    if not clipped:
        return capi.NO_MEMORY if cap and n > 0 else capi.BAD_ARGUMENT
    for i in range(n):
        clipped[i] = min(cap[i], radius)
        room += clipped[i] if cap[i] >= 0 else NAN
    cdef int status = capi.BAD_ARGUMENT
    if room >= radius * (1 - 1e-15):
        status = project_point(capped, x, out, n, radius, NULL, clipped)
    free(clipped)
    return status


cdef api int project_ball(const double* x, double* out, Py_ssize_t n, double radius) noexcept nogil:
    return project_point(ball, x, out, n, radius)


cdef api int project_l1_ball(
    const double* x, double* out, Py_ssize_t n, double radius
) noexcept nogil:
    return project_point(l1_ball, x, out, n, radius)


cdef api int project_box(
    const double* x, double* out, Py_ssize_t n, const double* lower, const double* upper
) noexcept nogil:
    cdef Py_ssize_t i
    if not (lower and upper):
        return capi.BAD_ARGUMENT
    for i in range(n):
        if not upper[i] - lower[i] >= 0:  # which also refuses equal infinities
            return capi.BAD_ARGUMENT
    return project_point(box, x, out, n, 1, lower, upper)


cdef class Link:
    """What a handle points to. `capi.Handle` adds the calls that go through Python."""

    cdef Program program
    cdef bint is_bandit
    cdef readonly Py_ssize_t _dim, _members, _action_size
    cdef public object _error
    cdef public Py_ssize_t _waiting, _drawn_at  # draws without a loss, and the round of the last

    def _attach(self, Program program not None, Py_ssize_t action_size):
        if self.program is not None:
            raise RuntimeError("a handle cannot be initialized twice")
        cdef const Node* node = &program.checked_tree().node
        self.program, self._dim, self._members = program, node.domain.dim, node.members
        self.is_bandit, self._action_size = node.feedback != FULL, action_size

    @cython.final
    cdef inline bint is_prompt(self) noexcept nogil:
        """Whether a bandit's loss needs no record of its draw. The caller holds the lock."""
        return self._waiting == 0 or (
            self._waiting == 1 and self._drawn_at == self.program.root.records[AGE_AT]
        )

    @cython.final
    cdef int in_python(
        self, const char* method, const double* values, Py_ssize_t n, const double* losses,
        double* out, Py_ssize_t out_size,
    ) noexcept with gil:
        """Call a method on copies of the inputs, and keep what it raises."""
        try:
            inputs = copy_of(values, n), copy_of(losses, self._members)
            result = getattr(self, method.decode())(*inputs)
            if out:
                view_of(out, out_size)[...] = np.ravel(result)
            return capi.OK
        except BaseException as error:
            self._error = error
            if isinstance(error, ValueError):
                return capi.BAD_DATA
            return capi.NO_MEMORY if isinstance(error, MemoryError) else capi.PYTHON_ERROR


cdef inline bint enter_kernel(capi.Handle* handle) noexcept nogil:
    """Take the lock of a compiled learner, if it is soon free. A longer wait is left to Python,
    which lets go of the GIL meanwhile, and can tell a callback from another thread."""
    for _ in range(EAGER_POLLS):
        if (<Link>handle).program.root.calls_python or (<Link>handle).program.is_part:
            break
        if (<Link>handle).program.journal.try_enter_briefly():
            return True
    return False


cdef api capi.Handle* open_handle(object learner) except NULL:
    if not isinstance(learner, Link):
        learner = make_handle(learner)
    Py_INCREF(learner)
    return <capi.Handle*>learner


cdef api void close_handle(capi.Handle* handle) noexcept nogil:
    with gil:
        Py_XDECREF(<PyObject*>handle)


cdef api Py_ssize_t dimension(const capi.Handle* handle) noexcept nogil:
    return (<Link>handle)._dim if handle else 0


cdef api Py_ssize_t members(const capi.Handle* handle) noexcept nogil:
    return (<Link>handle)._members if handle else 0


cdef api int get_weights(capi.Handle* handle, double* out, Py_ssize_t n) noexcept nogil:
    if not (handle and out and n == (<Link>handle)._members * (<Link>handle)._dim):
        return capi.BAD_ARGUMENT
    if not enter_kernel(handle):
        return (<Link>handle).in_python("_get_weights", NULL, 0, NULL, out, n)
    (<Link>handle).program.write_weights(out)
    (<Link>handle).program.journal.leave()
    return capi.OK


cdef inline int learn(
    capi.Handle* handle, const double* gradient, Py_ssize_t n, double* losses
) noexcept nogil:
    if not (handle and gradient):
        return capi.BAD_ARGUMENT
    cdef Py_ssize_t status, dim = (<Link>handle)._dim
    if (<Link>handle).is_bandit:
        return capi.WRONG_FEEDBACK
    if n != dim and n != (<Link>handle)._members * dim:
        return capi.BAD_ARGUMENT
    if enter_kernel(handle):
        status = (<Link>handle).program.step(
            LINEAR, Grid(<double*>gradient, 0 if n == dim else dim, 0), 0, 0, losses
        )
        (<Link>handle).program.journal.leave()
        if status == SUCCEEDED:
            return capi.OK
    # Python plays the round, or says what is wrong with it.
    return (<Link>handle).in_python("_play", gradient, n, NULL, losses, (<Link>handle)._members)


cdef api int update(capi.Handle* handle, const double* gradient, Py_ssize_t n) noexcept nogil:
    return learn(handle, gradient, n, NULL)


cdef api int play(
    capi.Handle* handle, const double* gradient, Py_ssize_t n, double* losses
) noexcept nogil:
    return learn(handle, gradient, n, losses) if losses else capi.BAD_ARGUMENT


cdef int check_action(capi.Handle* handle, const double* action, Py_ssize_t n) noexcept nogil:
    if handle and not (<Link>handle).is_bandit:
        return capi.WRONG_FEEDBACK
    if handle and action and n == (<Link>handle)._members * (<Link>handle)._action_size:
        return capi.OK
    return capi.BAD_ARGUMENT


cdef api int select_action(capi.Handle* handle, double* out, Py_ssize_t n) noexcept nogil:
    cdef int status = check_action(handle, out, n)
    return status or (<Link>handle).in_python("_select_action", NULL, 0, NULL, out, n)


cdef api int update_bandit(
    capi.Handle* handle, const double* action, Py_ssize_t n, const double* losses
) noexcept nogil:
    cdef int status = check_action(handle, action, n) if losses else capi.BAD_ARGUMENT
    cdef bint learned
    if status == capi.OK and enter_kernel(handle):
        learned = (<Link>handle).is_prompt() and SUCCEEDED == (<Link>handle).program.settle(
            learn_blindly((<Link>handle).program, action, losses, NULL)
        )
        if learned:
            (<Link>handle)._waiting = 0
        (<Link>handle).program.journal.leave()
        if learned:
            return capi.OK
    return status or (<Link>handle).in_python("_update_bandit", action, n, losses, NULL, 0)


cdef api int check(int status, capi.Handle* handle) except -1:
    if status != capi.OK:
        raise_for_status(status, <object>handle if handle else None)
    return 0
