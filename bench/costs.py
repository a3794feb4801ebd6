"""What each learner, domain, option and application costs, where there is no peer to race."""

from functools import partial

import numpy as np
import pandas as pd
from catalogue import LEARNERS, RATES, SHAPES, domains, label, play
from harness import Cost, report

import ocofast as oco
from ocofast.sklearn import OnlineRegressor


def run_costs(x):
    n, hedge = x.shape[1], partial(oco.Hedge, x.shape[1], 0.01)
    makers = {name: partial(maker, n, 0.01) for name, (maker, _) in LEARNERS.items()}
    makers |= {f"OGD in {type(d).__name__}": partial(oco.OGD, d, 0.01) for d in domains(n)}
    frame, y = pd.DataFrame(np.asfortranarray(x), copy=False), x.mean(axis=1)
    calls = {name: partial(play, make, x) for name, make in makers.items()} | {
        'Hedge with record="weights"': partial(play, hedge, x, record="weights"),
        "Hedge with sample=True": partial(play, hedge, x, sample=True),
        "Hedge on float32": partial(play, hedge, x.astype(np.float32)),
        "Hedge on a DataFrame": partial(play, hedge, frame),
        "Hedge with every checkpoint": partial(play, hedge, x, checkpoints=range(len(x))),
        "a Combiner of MLPoly": lambda: oco.forecast.Combiner(oco.MLPoly(n)).run(x, y),
        "a backtest of Hedge": partial(backtest, hedge, 0.99 + x / 50),
        "OnlineRegressor": lambda: OnlineRegressor().partial_fit(x, y),
    }
    for name, call in calls.items():
        yield Cost(f"{name}, {label(x)}", call, x.size, "an entry")
    short = x[: len(x) // 8]
    for name, (maker, takes_rate) in LEARNERS.items():
        if takes_rate:
            ours, entries = partial(play, partial(maker, n, RATES), short), short.size * len(RATES)
            yield Cost(f"{len(RATES)} rates of {name}, n={n}", ours, entries, "an entry")


def backtest(make, relatives):
    return oco.portfolio.backtest(make(), relatives).log_wealth


def turns(make, rows):
    learner, rng = make(), np.random.default_rng(0)
    if hasattr(learner, "select"):
        for _ in rows:
            learner.update(learner.select(rng), 0.3)
        return
    for row in rows:
        _ = learner.weights
        learner.update(row)


def live_costs(x):
    n, rows = x.shape[1], list(x)
    for name, (maker, _) in LEARNERS.items():
        ours = partial(turns, partial(maker, n, 0.01), rows)
        yield Cost(f"{name} live, n={n}", ours, len(x), "a round")


def python_costs(x):
    """Rounds in which Python has to take part."""
    n, hedge = x.shape[1], partial(oco.Hedge, x.shape[1], 0.1)
    orthant = oco.ConvexSet(lambda w: np.maximum(w, 0), n)

    class Still:
        weights = np.full(n, 1 / n)

        def update(self, gradient):
            pass

    for name, ours in {
        "lists, live": partial(turns, hedge, x.tolist()),
        "Series, live": partial(turns, hedge, [pd.Series(row) for row in x]),
        "a Function": partial(play, hedge, oco.losses.Function(lambda t, w: (0.0, x[t]), len(x))),
        "an Adversary": partial(play, hedge, oco.losses.Adversary(lambda t, w: x[t], len(x))),
        "OGD in a ConvexSet": partial(play, partial(oco.OGD, orthant, 0.1), x),
        "a learner in Python": partial(play, Still, x),
    }.items():
        yield Cost(f"{name}, n={n}", ours, len(x), "a round")


def hard_input_costs(rng):
    """Inputs that are hard for the arithmetic or the projection, after ordinary ones."""
    x = rng.random((2000, 500))
    for name, (eta, losses) in {
        "uniform losses": (4.0, x),
        "sinking weights": (4.0, np.tile(np.linspace(0.1, 0.2, 500), (2000, 1))),
        "tiny weights": (1.0, np.r_[[np.r_[0, np.full(499, 707.0)]], x[1:] * 1e-3]),
        "tiny losses": (4.0, x * 1e-307),
    }.items():
        ours = partial(play, partial(oco.Hedge, 500, eta), losses)
        yield Cost(f"Hedge with {name}", ours, x.size, "an entry")
    for n in (100, 100_000):
        usual = rng.random(n)
        for name, row in {
            "uniform": usual,
            "tied": np.ones(n),
            "sorted": np.sort(usual),
            "adversarial": -np.geomspace(1e-16, 1, n),
            "subnormal": usual * 1e-310,
        }.items():
            ours = partial(oco.Simplex(n).project, np.tile(row, (10**6 // n, 1)))
            yield Cost(f"projecting {name} rows, n={n}", ours, 10**6, "an entry")


def cases(rng):
    for shape in SHAPES:
        x = rng.random(shape)
        yield from run_costs(x)
        yield from live_costs(x[:1000])
    yield from python_costs(rng.random((1000, 10)))
    yield from hard_input_costs(rng)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
