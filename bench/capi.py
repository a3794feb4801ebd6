"""One round at a time from a compiled loop, beside the same round written out in Numba."""

from collections.abc import Iterator

import numpy as np
from harness import Case, report
from numba import njit

import ocofast as oco
from ocofast import capi

ROUNDS, EXPERTS = 20_000, 10


@njit(fastmath=True, error_model="numpy")
def inlined(losses, eta):
    sums, total = np.zeros(losses.shape[1]), 0.0
    for t in range(len(losses)):
        least, mass, paid = sums.min(), 0.0, 0.0
        for i in range(len(sums)):
            weight = np.exp(eta * (least - sums[i]))
            mass += weight
            paid += weight * losses[t, i]
            sums[i] += losses[t, i]
        total += paid / mass
    return total


@njit
def with_play(handle, losses):
    paid, total = np.empty(1), 0.0
    for t in range(len(losses)):
        if capi.play(handle, losses[t], paid):
            return np.nan
        total += paid[0]
    return total


@njit(fastmath={"reassoc"})
def with_weights_and_update(handle, losses):
    weights, total = np.empty(losses.shape[1]), 0.0
    for t in range(len(losses)):
        if capi.get_weights(handle, weights) or capi.update(handle, losses[t]):
            return np.nan
        for i in range(len(weights)):
            total += weights[i] * losses[t, i]
    return total


def cases() -> Iterator[Case]:
    losses = np.random.default_rng(0).random((ROUNDS, EXPERTS))
    for loop in (with_play, with_weights_and_update):
        for eta in (0.01, 0.1, 1.0):
            yield Case(
                f"Hedge, n={EXPERTS}, eta={eta:g}, {loop.__name__}",
                2,
                lambda loop=loop, eta=eta: loop(capi.Handle(oco.Hedge(EXPERTS, eta)), losses),
                {"numba": lambda eta=eta: inlined(losses, eta)},
                repeats=100,
            )


if __name__ == "__main__":
    report(cases())
