# The functions that ocofast/capi.pxd declares and documents. `api` puts them in `__pyx_capi__`.

API_VERSION = capi.API_VERSION


cdef int project_point(
    DomainKind kind, const double* x, double* out, Py_ssize_t n, double radius,
    const double* lower=NULL, const double* upper=NULL,
) noexcept nogil:
    if not (x and out and n > 0 and 0 < radius < INFINITY):
        return capi.BAD_ARGUMENT
    cdef Domain domain = Domain(kind, n, radius, lower, upper, NULL, NULL)
    return status_of(kernels.project(&domain, x, out, 1))


cdef inline int status_of(Py_ssize_t outcome) noexcept nogil:
    if outcome == SUCCEEDED:
        return capi.OK
    return capi.NO_MEMORY if outcome == OUT_OF_MEMORY else capi.BAD_DATA


cdef api int project_simplex(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    return project_point(SIMPLEX, x, out, n, 1)


cdef api int project_scaled_simplex(
    const double* x, double* out, Py_ssize_t n, double radius
) noexcept nogil:
    return project_point(SIMPLEX, x, out, n, radius)


cdef api int project_ball(const double* x, double* out, Py_ssize_t n, double radius) noexcept nogil:
    return project_point(BALL, x, out, n, radius)


cdef api int project_l1_ball(
    const double* x, double* out, Py_ssize_t n, double radius
) noexcept nogil:
    return project_point(L1_BALL, x, out, n, radius)


cdef api int project_box(
    const double* x, double* out, Py_ssize_t n, const double* lower, const double* upper
) noexcept nogil:
    cdef Py_ssize_t i
    if not (lower and upper):
        return capi.BAD_ARGUMENT
    for i in range(n):
        if not upper[i] - lower[i] >= 0:  # which also refuses equal infinities
            return capi.BAD_ARGUMENT
    return project_point(BOX, x, out, n, 1, lower, upper)


cdef class Link:
    """What a handle points to. `capi.Handle` adds the calls that go through Python."""

    cdef Core core  # None unless a kernel can play the learner without Python
    cdef bint is_bandit
    cdef readonly Py_ssize_t _dim, _members, _action_size
    cdef public object _error
    cdef public Py_ssize_t _waiting, _drawn_at  # draws without a loss, and the round of the last

    def _attach(self, learner, Py_ssize_t action_size):
        if self._dim:
            raise RuntimeError("a handle cannot be initialized twice")
        self._dim, self._members = learner.domain.dim, learner._batch or 1
        self.is_bandit, self._action_size = learner._feedback != "full", action_size
        if isinstance(learner, Core) and (<Core>learner).model.domain.kind != CUSTOM:
            self.core = learner

    @cython.final
    cdef inline bint is_prompt(self) noexcept nogil:
        """Whether a bandit's loss needs no record of its draw. The caller holds the lock."""
        return self._waiting == 0 or self._waiting == 1 and self._drawn_at == self.core._rounds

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


cdef view_of(const double* values, cnp.npy_intp n):
    return cnp.PyArray_SimpleNewFromData(1, &n, cnp.NPY_DOUBLE, <void*>values)


cdef copy_of(const double* values, Py_ssize_t n):
    return view_of(values, n).copy() if values else None


cdef inline bint enter_kernel(capi.Handle* handle) noexcept nogil:
    """Take the lock of a compiled learner, if it is soon free. A longer wait is left to Python,
    which lets go of the GIL meanwhile, and can tell a callback from another thread."""
    for _ in range(0 if (<Link>handle).core is None else EAGER_POLLS):
        if (<Link>handle).core.try_enter_briefly():
            return True
    return False


cdef api capi.Handle* open_handle(object learner) except NULL:
    if not isinstance(learner, Link):
        learner = importlib.import_module("ocofast.capi").Handle(learner)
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
    (<Link>handle).core.write_weights(out)
    (<Link>handle).core.leave()
    return capi.OK


cdef inline int learn(
    capi.Handle* handle, const double* gradient, Py_ssize_t n, double* losses
) noexcept nogil:
    if not (handle and gradient):
        return capi.BAD_ARGUMENT
    cdef Py_ssize_t outcome, dim = (<Link>handle)._dim
    if (<Link>handle).is_bandit:
        return capi.WRONG_FEEDBACK
    if n != dim and n != (<Link>handle)._members * dim:
        return capi.BAD_ARGUMENT
    if enter_kernel(handle):
        outcome = (<Link>handle).core.step(gradient, 0 if n == dim else dim, losses)
        (<Link>handle).core.leave()
        if outcome == SUCCEEDED:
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
        learned = (<Link>handle).is_prompt() and (
            learn_blindly((<Link>handle).core, action, losses, NULL) == SUCCEEDED
        )
        if learned:
            (<Link>handle)._waiting = 0
        (<Link>handle).core.leave()
        if learned:
            return capi.OK
    return status or (<Link>handle).in_python("_update_bandit", action, n, losses, NULL, 0)


cdef api int check(int status, capi.Handle* handle) except -1:
    if status != capi.OK:
        importlib.import_module("ocofast.capi").check(status, <object>handle if handle else None)
    return 0
