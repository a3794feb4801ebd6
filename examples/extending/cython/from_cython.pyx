# cython: boundscheck=False, wraparound=False
"""Project a point, play a learner, and define a rule and a loss, all without the GIL."""

from ocofast cimport capi
from ocofast.capi cimport project_simplex

import ocofast.capi


def project(double[::1] x):
    """Replace x with the nearest distribution."""
    cdef int status
    with nogil:
        status = project_simplex(&x[0], &x[0], x.shape[0])
    capi.check(status, NULL)


def total_loss(learner, const double[:, ::1] losses):
    """Play each row, and return what the learner paid."""
    cdef capi.Handle* handle = capi.open_handle(learner)
    cdef int status = capi.OK
    cdef double paid = 0, total = 0
    cdef Py_ssize_t t
    try:
        if capi.members(handle) != 1:
            raise ValueError("give one learner, not a batch")
        with nogil:
            for t in range(losses.shape[0]):
                status = capi.play(handle, &losses[t, 0], losses.shape[1], &paid)
                if status != capi.OK:
                    break
                total += paid
        capi.check(status, handle)
    finally:
        capi.close_handle(handle)
    return total


cdef Py_ssize_t momentum(
    Py_ssize_t n, double* w, double* g, double* state, const double* parameters, Py_ssize_t t,
    double loss, Py_ssize_t arm, double probability, void* rng,
) noexcept nogil:
    cdef double eta = parameters[0], beta = parameters[1]
    cdef Py_ssize_t i
    if beta >= 1:
        return 1
    for i in range(n):
        state[i] = beta * state[i] + g[i]
        w[i] -= eta * state[i]
    return 0


cdef double huber(double p, double y, double* value) noexcept nogil:
    cdef double slope = max(-1.0, min(p - y, 1.0))
    value[0] = slope * (p - y - slope / 2)
    return slope


Momentum = ocofast.capi.rule(
    capi.rule_capsule(momentum), "from_cython.Momentum",
    state={"velocity": "dim"}, parameters={"eta": 0.1, "beta": 0.9}, project=True,
)
Huber = ocofast.capi.loss(capi.loss_capsule(huber), "from_cython.Huber")
