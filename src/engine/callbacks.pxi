# Calls from the kernels back into Python: a projection, a loss, or a rule.
#
# An error stays set on the thread, and NaN stops the kernel at its next check.


cdef double fail(error, double* point) noexcept:
    point[0] = NAN
    if error is not None:
        PyErr_SetObject(type(error), error)
    return NAN


cdef int overwrite(double* point, Py_ssize_t dim, array) except -1:
    if not (is_clean(array) and has_shape(array, ABSENT_AXIS, dim)):
        raise TypeError(f"a callback must return a clean array of {dim} entries")
    memcpy(point, data_of(array), dim * sizeof(double))


@cython.final
@cython.no_gc_clear
cdef class Callback:
    """A function on points of some dimension."""

    cdef object function
    cdef object restart  # of a rule
    cdef Py_ssize_t dim

    def __init__(self, function, Py_ssize_t dim):
        self.function, self.dim = function, dim


cdef void call_projection(void* context, double* point) noexcept with gil:
    """function(point) returns the projection."""
    cdef Callback callback = <Callback>context
    error = None
    if not PyErr_Occurred():
        try:
            overwrite(point, callback.dim, callback.function(copy_of(point, callback.dim)))
            return
        except BaseException as caught:
            error = caught
    fail(error, point)


cdef double call_loss(void* context, double* point) noexcept with gil:
    """function(point) returns the loss and its gradient."""
    cdef Callback callback = <Callback>context
    error = None
    if not PyErr_Occurred():
        if not all_finite(point, callback.dim):
            return NAN
        try:
            value, gradient = callback.function(copy_of(point, callback.dim))
            overwrite(point, callback.dim, gradient)
            return value
        except BaseException as caught:
            error = caught
    return fail(error, point)


cdef double call_rule(
    void* context, Py_ssize_t member, const ForeignRound* round, double* point
) noexcept with gil:
    """function(member, t, kind, x, y, quantile) returns the next point, or None if it overflows,
    and the round's term in the bound."""
    cdef Callback callback = <Callback>context
    error = None
    if not PyErr_Occurred():
        try:
            moved, term = callback.function(
                member, round.t, LOSS_KINDS[<int>round.loss], copy_of(round.x, callback.dim),
                round.y, round.quantile,
            )
            if moved is not None:
                overwrite(point, callback.dim, moved)
                return term
        except BaseException as caught:
            error = caught
    return fail(error, point)


cdef void call_restart(
    void* context, Py_ssize_t member, Py_ssize_t source, double* point
) noexcept with gil:
    error = None
    if not PyErr_Occurred():
        try:
            (<Callback>context).restart(member, source)
            return
        except BaseException as caught:
            error = caught
    fail(error, point)
