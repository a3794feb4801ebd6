# ocofast for Cython: `from ocofast.capi cimport project_simplex`. There is nothing to link, include
# or initialize. docs/capi.md has the rules, and include/ocofast.h is the same for C.
#
# Arrays are contiguous, and `n` counts their entries. An `int` result is a status. A call that
# fails leaves the learner, and a projection's `out`, as they were.

from cpython.pycapsule cimport PyCapsule_New

cdef extern from *:
    """
    typedef struct ocofast_handle ocofast_handle;
    """
    ctypedef struct Handle "ocofast_handle"

cdef enum:
    API_VERSION = 2  # grows when a function is added; none is ever changed

cdef enum:
    OK = 0
    BAD_ARGUMENT = 1  # a null pointer, a wrong size, or a radius or bounds that make no domain
    BAD_DATA = 2  # not finite, out of range, or it made the learner overflow
    WRONG_FEEDBACK = 3  # a gradient for a bandit, or a bandit's call for another learner
    NO_MEMORY = 4
    PYTHON_ERROR = 5  # `check` raises it again

# The nearest point to x. `out` may be x.
cdef int project_simplex(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef int project_scaled_simplex(
    const double* x, double* out, Py_ssize_t n, double radius
) noexcept nogil
cdef int project_capped_simplex(
    const double* x, double* out, Py_ssize_t n, const double* cap, double radius
) noexcept nogil
cdef int project_ball(const double* x, double* out, Py_ssize_t n, double radius) noexcept nogil
cdef int project_l1_ball(const double* x, double* out, Py_ssize_t n, double radius) noexcept nogil
cdef int project_box(
    const double* x, double* out, Py_ssize_t n, const double* lower, const double* upper
) noexcept nogil

# A handle keeps its learner alive until it is closed. `learner` may be a Python `capi.Handle`.
cdef Handle* open_handle(object learner) except NULL
cdef void close_handle(Handle* handle) noexcept nogil
cdef Py_ssize_t dimension(const Handle* handle) noexcept nogil
cdef Py_ssize_t members(const Handle* handle) noexcept nogil  # 1, unless it is a batch

# Weights are members x dimension. A gradient is that too, or one row for all members.
cdef int get_weights(Handle* handle, double* out, Py_ssize_t n) noexcept nogil
cdef int update(Handle* handle, const double* gradient, Py_ssize_t n) noexcept nogil
# `update`, which also writes each member's loss: gradient . weights, before it learned.
cdef int play(Handle* handle, const double* gradient, Py_ssize_t n, double* losses) noexcept nogil

# For bandits. Each member has one action, an arm's index or a point, and one loss.
cdef int select_action(Handle* handle, double* out, Py_ssize_t n) noexcept nogil
cdef int update_bandit(
    Handle* handle, const double* action, Py_ssize_t n, const double* losses
) noexcept nogil

# A rule of your own. It is called after each round, from any thread and without the GIL, and
# replaces the point `w` by the next. It returns 0, or a status of its own to refuse the round.
# A bandit has no `g`; only a bandit has an `arm` and its `probability`. `rng` is a `bitgen_t*`.
ctypedef Py_ssize_t (*Rule)(
    Py_ssize_t n, double* w, double* g, double* state, const double* parameters, Py_ssize_t t,
    double loss, Py_ssize_t arm, double probability, void* rng,
) noexcept nogil

# A loss of your own: it writes the value at the prediction `p`, or NaN, and returns the slope.
ctypedef double (*Loss)(double p, double y, double* value) noexcept nogil

# What Python's `capi.rule` and `capi.loss` take.
cdef inline object rule_capsule(Rule rule):
    return PyCapsule_New(<void*>rule, "ocofast.rule", NULL)

cdef inline object loss_capsule(Loss loss):
    return PyCapsule_New(<void*>loss, "ocofast.loss", NULL)

# Raise the exception for a status other than OK. `handle` may be NULL.
cdef int check(int status, Handle* handle) except -1
