"""Learners over learners: in long runs beside Numba, and live beside a round of `Hedge`."""

from functools import partial
from itertools import chain

import numba
import numpy as np
from harness import Budget, Case, report

import ocofast as oco

POOL, MASTER_RATE = 14, 0.01
LIVE_ROUNDS, LIVE_DIM = 2000, 10


@numba.njit(fastmath=True)
def ensemble_by_numba(x, y, steps):
    """Hedge over OGDs in the unit ball, on squared errors."""
    points, summed, total = np.zeros((POOL, x.shape[1])), np.zeros(POOL), 0.0
    for t in range(len(x)):
        least, mass, error = summed.min(), 0.0, 0.0
        for k in range(POOL):
            own_error, square = -y[t], 0.0
            for i in range(x.shape[1]):
                own_error += points[k, i] * x[t, i]
            share = np.exp(MASTER_RATE * (least - summed[k]))
            mass, error = mass + share, error + share * own_error
            summed[k] += own_error**2
            step = 2 * steps[k] * own_error
            for i in range(x.shape[1]):
                points[k, i] -= step * x[t, i]
                square += points[k, i] ** 2
            if square > 1:
                shrink = 1 / np.sqrt(square)
                for i in range(x.shape[1]):
                    points[k, i] *= shrink
        total += (error / mass) ** 2
    return total


def ensemble(x, y, steps):
    pool = oco.OGD(oco.Ball(x.shape[1]), eta=steps)
    learner = oco.Ensemble(pool, oco.Hedge(POOL, eta=MASTER_RATE))
    return oco.run(learner, oco.losses.Squared(x, y), record="totals").total_loss


def run_cases(rng):
    for n in (3, 10, 100):
        x = rng.standard_normal((1_000_000 // n, n))
        y = x @ rng.normal(0, 2 / n**0.5, n) + rng.standard_normal(len(x))
        work = x, y, np.geomspace(1e-3, 0.3, POOL) / n
        peers = {"numba": partial(ensemble_by_numba, *work)}
        name, ours = f"Hedge over {POOL} OGDs, n={n}", partial(ensemble, *work)
        yield Case(name, 3, ours, peers, on_one_thread=True)


def updates(learner, rounds):
    for each in rounds:
        _ = learner.weights
        learner.update(each)


def forecasts(combiner, rows):
    for row in rows:
        combiner.predict(row)
        combiner.update(0.5)


def live_cases(rng, n=LIVE_DIM):
    rows = list(rng.random((LIVE_ROUNDS, n)))
    squared = [oco.losses.Squared(row, rng.random()) for row in rows]
    three = oco.Ensemble([oco.Hedge(n), oco.MLPoly(n), oco.BOA(n)])
    limits = {
        "an Ensemble of three": (4, partial(updates, three, rows)),
        "the default Combiner": (20, partial(forecasts, oco.forecast.Combiner(), rows)),
        "exact FTL on squared loss": (20, partial(updates, oco.FTL(oco.Reals(n)), squared)),
    }
    hedge = partial(updates, oco.Hedge(n), rows)
    for name, (limit, ours) in limits.items():
        yield Budget(f"{LIVE_ROUNDS:,} live rounds of {name}", limit, ours, "Hedge()", hedge, 9)


if __name__ == "__main__":
    report(chain(run_cases(np.random.default_rng(0)), live_cases(np.random.default_rng(0))))
