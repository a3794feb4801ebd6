"""Project a point, and play a learner, without the GIL."""

import numpy as np
from numba import njit

import ocofast as oco
from ocofast import capi


@njit(nogil=True)
def project_in_place(x):
    return capi.project_simplex(x, x)


@njit(nogil=True)
def play_rows(handle, losses):
    paid, total = np.empty(1), 0.0
    for t in range(len(losses)):
        status = capi.play(handle, losses[t], paid)
        if status != capi.OK:
            return status, total
        total += paid[0]
    return capi.OK, total


def project(x):
    """Replace x with the nearest distribution."""
    capi.check(project_in_place(x))


def total_loss(learner, losses):
    """Play each row, and return what the learner paid."""
    handle = capi.Handle(learner)
    status, total = play_rows(handle, losses)
    capi.check(status, handle)
    return total


if __name__ == "__main__":
    print(total_loss(oco.Hedge(10, horizon=1000), np.random.default_rng(0).random((1000, 10))))
