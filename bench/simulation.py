"""`simulate` beside parallel Numba loops that draw their own losses."""

from functools import partial

import loops
import numba
import numpy as np
from harness import Case, report

import ocofast as oco

REPLICAS = 128


def mean_regret(learner, means, rounds, threads=None):
    stream = oco.streams.Bernoulli(means)
    options = {"rounds": rounds, "replicas": REPLICAS, "rng": 0, "threads": threads}
    return oco.simulate(learner, stream, **options).regret.mean()


def simulation_cases():
    for n in (2, 7, 10, 100):
        means, rounds = np.linspace(0.4, 0.6, n), 400_000 // (n + 2)
        eta = np.sqrt(2 * np.log(n) / rounds)
        for learner, loop in [
            (oco.Hedge(n, eta), partial(loops.simulated_hedge, means, eta, rounds, REPLICAS)),
            (oco.Exp3(n), partial(loops.simulated_exp3, means, rounds, REPLICAS)),
        ]:
            name, ours = (
                f"{type(learner).__name__}, n={n}",
                partial(mean_regret, learner, means, rounds),
            )
            # The draws differ, so the answers agree only as samples do.
            peers = {"numba": lambda loop=loop: loop().mean()}
            yield Case(f"simulate {name}", 3, ours, peers, 0.3, repeats=2, on_one_thread=True)


def mean_curves(weights, radius, eta, rounds, replicas, spacing):
    ball = oco.Ball(len(weights), radius)
    study = oco.simulate(
        {"greedy": oco.OGD(ball, eta), "lazy": oco.FTRL(ball, eta=eta)},
        oco.streams.Regression(weights),
        rounds=rounds,
        replicas=replicas,
        checkpoints=range(spacing, rounds + 1, spacing),
        rng=0,
    )
    return np.array([each.regret_curve.mean(axis=0) for each in study.values()])


def mean_curves_by_numba(weights, radius, eta, rounds, replicas, spacing):
    rngs = numba.typed.List(np.random.default_rng(0).spawn(replicas))
    return loops.simulated_regression(weights, radius, eta, rounds, rngs, spacing).mean(axis=1)


def study_cases():
    for n, replicas in ((2, 128), (10, 64), (100, 16)):
        setting = np.full(n, n**-0.5), 3.0, 0.05 / n, 10_000, replicas, 200
        peers = {"numba": partial(mean_curves_by_numba, *setting)}
        name = f"study of two on Regression, n={n}, 50 checkpoints"
        yield Case(name, 2, partial(mean_curves, *setting), peers, tolerance=0.2, repeats=2)


if __name__ == "__main__":
    report(simulation_cases())
    report(study_cases())
