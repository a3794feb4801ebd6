"""Learners over learners: in long runs beside Numba, and live beside a round of `Hedge`."""

from functools import partial

import numba
import numpy as np
from harness import Case, best_times, report

import ocofast as oco

POOL, MASTER_RATE = 14, 0.01
LIVE_ROUNDS, LIVE_DIM = 2000, 10


@numba.njit(fastmath=True)
def ensemble_by_numba(x, y, steps):
    """Hedge over OGDs in the unit ball, on squared errors."""
    points, summed, total = np.zeros((POOL, x.shape[1])), np.zeros(POOL), 0.0
    for row, outcome in zip(x, y):  # noqa: B905, since Numba's zip takes no keyword
        least, mass, error = summed.min(), 0.0, 0.0
        for k in range(POOL):
            w, own_error, square = points[k], -outcome, 0.0
            for i in range(len(w)):
                own_error += w[i] * row[i]
            share = np.exp(MASTER_RATE * (least - summed[k]))
            mass, error = mass + share, error + share * own_error
            summed[k] += own_error**2
            step = 2 * steps[k] * own_error
            for i in range(len(w)):
                w[i] -= step * row[i]
                square += w[i] * w[i]
            if square > 1:
                shrink = 1 / np.sqrt(square)
                for i in range(len(w)):
                    w[i] *= shrink
        total += (error / mass) ** 2
    return total


def ensemble(x, y, steps):
    pool = oco.OGD(oco.Ball(x.shape[1]), eta=steps)
    learner = oco.Ensemble(pool, oco.Hedge(POOL, eta=MASTER_RATE))
    return oco.run(learner, oco.losses.Squared(x, y), record="totals").total_loss


def cases(rng):
    for n in (3, 10, 100):
        x = rng.standard_normal((1_000_000 // n, n))
        y = x @ rng.normal(0, 2 / n**0.5, n) + rng.standard_normal(len(x))
        work = x, y, np.geomspace(1e-3, 0.3, POOL) / n
        peers = {"numba": partial(ensemble_by_numba, *work)}
        yield Case(f"Hedge over {POOL} OGDs, n={n}", 3, partial(ensemble, *work), peers)


def updates(learner, rounds):
    for each in rounds:
        _ = learner.weights
        learner.update(each)


def forecasts(combiner, rows):
    for row in rows:
        combiner.predict(row)
        combiner.update(0.5)


def report_live_rounds(rng, n=LIVE_DIM):
    rows = list(rng.random((LIVE_ROUNDS, n)))
    squared = [oco.losses.Squared(row, rng.random()) for row in rows]
    three = oco.Ensemble([oco.Hedge(n), oco.MLPoly(n), oco.BOA(n)])
    limits = {
        "an Ensemble of three": (4, partial(updates, three, rows)),
        "the default Combiner": (20, partial(forecasts, oco.forecast.Combiner(), rows)),
        "exact FTL on squared loss": (20, partial(updates, oco.FTL(oco.Reals(n)), squared)),
    }
    calls = {name: call for name, (_, call) in limits.items()}
    times = best_times({"Hedge": partial(updates, oco.Hedge(n), rows), **calls}, repeats=5)
    for name, (limit, _) in limits.items():
        cost = times[name] / times["Hedge"]
        print(
            f"{'ok   ' if cost <= limit else 'SHORT'} {'a live round of ' + name:52} "
            f"{times[name] / LIVE_ROUNDS * 1e6:9.3f} us {cost:8.1f} of Hedge (limit {limit})"
        )


if __name__ == "__main__":
    report_live_rounds(np.random.default_rng(0))
    report(cases(np.random.default_rng(0)))
