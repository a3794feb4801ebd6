"""Every learner, loss and domain one round at a time, beside the loop that NumPy users write."""

from functools import partial

import numpy as np
import pandas as pd
from catalogue import LEARNERS, RATES, SHAPES, domains, in_ball, losses_on, play
from harness import beside, report

import ocofast as oco


def turns(make, rows):
    learner, rng = make(), np.random.default_rng(0)
    if hasattr(learner, "select"):
        for _ in rows:
            learner.update(learner.select(rng), 0.3)
        return
    for row in rows:
        _ = learner.weights
        learner.update(row)


def hedge_in_numpy(rows, eta=0.01):
    summed = np.zeros(len(rows[0]))
    for row in rows:
        weights = np.exp(np.multiply.outer(eta, summed.min() - summed))
        weights /= weights.sum(axis=-1, keepdims=True)
        summed += row


def probing_in_numpy(rows):
    """The random direction alone."""
    rng = np.random.default_rng(0)
    for row in rows:
        direction = rng.standard_normal(len(row))
        direction -= direction.mean()
        direction /= np.linalg.norm(direction)


def regression_in_numpy(rows):
    w = np.zeros(len(rows[0]))
    for row in rows:
        w -= 2e-6 * (w @ row - row[0]) * row
        w /= max(1.0, np.linalg.norm(w))


def update_cases(x):
    n, rows = x.shape[1], list(x)
    by_numpy = "Hedge in NumPy", partial(hedge_in_numpy, rows)
    for name, (maker, takes_rate) in LEARNERS.items():
        baseline = by_numpy
        if name == "BanditGD":
            baseline = "its directions in NumPy", partial(probing_in_numpy, rows)
        yield beside(f"{name}, n={n}", 1, partial(turns, partial(maker, n, 0.01), rows), *baseline)
        if takes_rate and n < 1000 and name != "Exp3":
            ours = partial(turns, partial(maker, n, RATES), rows)
            baseline = "as many Hedges in NumPy", partial(hedge_in_numpy, rows, RATES)
            yield beside(f"32 rates of {name}, n={n}", 1, ours, *baseline)
    for domain in domains(n):
        ours = partial(turns, partial(oco.OGD, domain, 0.01), rows)
        yield beside(f"OGD in {type(domain).__name__}, n={n}", 1, ours, *by_numpy)
    for losses in losses_on(x):
        ours = partial(turns, partial(in_ball, n), [losses[t] for t in range(len(x))])
        baseline = "regression in NumPy", partial(regression_in_numpy, rows)
        yield beside(f"{type(losses).__name__}, n={n}", 0.5, ours, *baseline)


def python_cases(x):
    """Rounds in which Python has to take part."""
    n, rows, make = x.shape[1], list(x), partial(oco.Hedge, x.shape[1], 0.1)
    by_numpy = "Hedge in NumPy", partial(hedge_in_numpy, rows)
    squared = [oco.losses.Squared(row, row[0]) for row in rows]
    orthant = oco.ConvexSet(lambda w: np.maximum(w, 0), n)
    parts = [oco.Hedge(n), oco.MLPoly(n), oco.BOA(n)]

    class Still:
        weights = np.full(n, 1 / n)

        def update(self, gradient):
            pass

    for name, target, ours in [
        ("lists", 1, partial(turns, make, x.tolist())),
        ("float32 rows", 1, partial(turns, make, list(x.astype(np.float32)))),
        ("Series", 0.2, partial(turns, make, [pd.Series(row) for row in rows])),
        (
            "a Function",
            0.3,
            partial(play, make, oco.losses.Function(lambda t, w: (0.0, x[t]), len(x))),
        ),
        ("an Adversary", 0.5, partial(play, make, oco.losses.Adversary(lambda t, w: x[t], len(x)))),
        ("OGD in a ConvexSet", 1, partial(play, partial(oco.OGD, orthant, 0.1), x)),
        ("a learner in Python", 1, partial(play, Still, x)),
        ("ONS", 1, partial(turns, partial(oco.ONS, oco.Simplex(n)), rows)),
        ("an Ensemble of three", 0.2, partial(turns, partial(oco.Ensemble, parts), rows)),
        ("exact FTL", 0.2, partial(turns, partial(oco.FTL, oco.Reals(n)), squared)),
        ("a Combiner of MLPoly", 0.2, partial(forecast, oco.MLPoly(n), rows)),
        ("the default Combiner", 0.1, partial(forecast, None, rows)),
    ]:
        yield beside(f"{name}, n={n}", target, ours, *by_numpy)


def forecast(learner, rows):
    combiner = oco.forecast.Combiner(learner)
    for row in rows:
        combiner.predict(row)
        combiner.update(0.5)


def cases(rng):
    for rounds, n in SHAPES:
        yield from update_cases(rng.random((min(rounds, 1000), n)))
    yield from python_cases(rng.random((1000, 10)))


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
