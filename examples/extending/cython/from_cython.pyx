# cython: boundscheck=False, wraparound=False
"""Project a point, and play a learner, without the GIL."""

from ocofast cimport capi
from ocofast.capi cimport project_simplex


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
