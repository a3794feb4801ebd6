"""Every learner through each application that takes it, beside its own `run` on the same data.

Other suites time a few of these beside tuned peers. This one looks for what an application adds.
"""

from functools import partial

import numpy as np
from catalogue import LEARNERS, SHAPES, TINY, label, play
from harness import beside, repeated, report
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

import ocofast as oco
from ocofast.sklearn import OnlineRegressor

REPLICAS = 8


def combined(make, x, y):
    return oco.forecast.Combiner(make()).run(x, y)


def backtested(make, relatives):
    return oco.portfolio.backtest(make(), relatives).log_wealth


def simulated(make, rounds):
    stream = oco.streams.Uniform()
    return oco.simulate(make(), stream, rounds=rounds, replicas=REPLICAS, rng=0)


def drawn_and_played(make, shape):
    rng = np.random.default_rng(0)
    return [play(make, rng.random(shape)) for _ in range(REPLICAS)]


def learner_cases(x):
    (rounds, n), size = x.shape, label(x)
    y, relatives = x.mean(axis=1), 0.99 + x / 50
    times, target = (20, 0.1) if x.shape == TINY else (1, 0.4)  # what is tiny is all set-up
    for name, (maker, _) in LEARNERS.items():
        make = partial(maker, n, 1e-3 / n)
        learner, short = make(), max(TINY[0], rounds // REPLICAS)
        work = {
            "simulate": (
                partial(simulated, make, short),
                partial(drawn_and_played, make, (short, n)),
            )
        }
        if not hasattr(learner, "select") and name != "FTL":
            run = partial(play, make, oco.losses.Squared(x, y), record="weights")
            work["Combiner"] = partial(combined, make, x, y), run
            if learner.domain == oco.Simplex(n):
                run = partial(play, make, oco.losses.LogWealth(relatives), record="weights")
                work["backtest"] = partial(backtested, make, relatives), run
        for application, calls in work.items():
            ours, run = (repeated(call, times) for call in calls)
            yield beside(f"{application} of {name}, {size}", target, ours, "run", run)


def estimator_cases(x):
    y = x.mean(axis=1)
    for name in ("adagrad", "ftrl", "ogd", "coin"):
        yield beside(
            f"OnlineRegressor of {name}, {label(x)}",
            1,
            lambda name=name: OnlineRegressor(name).partial_fit(x, y),
            "StandardScaler and SGDRegressor",
            lambda: SGDRegressor(eta0=0.1 / x.shape[1]).partial_fit(
                StandardScaler().fit_transform(x), y
            ),
        )


def cases(rng):
    for shape in (TINY, *SHAPES):
        x = rng.random(shape)
        yield from learner_cases(x)
        yield from estimator_cases(x)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))
