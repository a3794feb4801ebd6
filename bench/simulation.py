"""`simulate` beside parallel Numba loops that draw their own losses, and `solve_game`."""

from functools import partial

import loops
import numba
import numpy as np
from harness import Case, report
from scipy.optimize import linprog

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


def value_by_highs(payoff):
    """Shifted above zero, the value is the reciprocal of the least sum(x) with x @ payoff >= 1."""
    ones = np.ones(len(payoff))
    return 1 / linprog(ones, A_ub=-(payoff.T + 2), b_ub=-ones).fun - 2


def value_by_numpy(payoff, tol):
    """Alternating predictive regret matching plus, with quadratic averages."""
    losses = [np.ascontiguousarray(-payoff), np.ascontiguousarray(payoff.T)]
    regrets, sums = ([np.zeros(len(own)) for own in losses] for _ in range(2))
    strategies = [np.full(len(own), 1 / len(own)) for own in losses]
    for t in range(1, 10**6):
        for me in (0, 1):
            loss = losses[me] @ strategies[1 - me]
            latest = strategies[me] @ loss - loss
            regrets[me] = np.maximum(regrets[me] + latest, 0)
            sums[1 - me] += t * t * strategies[1 - me]
            strategies[me] = np.maximum(regrets[me] + latest, 0)
            strategies[me] /= strategies[me].sum()
        if t % 50 == 0:
            row, column = (summed / summed.sum() for summed in sums)
            if (payoff @ column).max() - (row @ payoff).min() <= tol:
                return row @ payoff @ column
    raise RuntimeError("the tolerance was not reached")


def game_cases():
    for size, tol, over_highs in ((100, 1e-4, 4), (1000, 1e-6, 8)):
        payoff = np.random.default_rng(1).uniform(-1, 1, (size, size))
        name, repeats = f"game of {size} x {size} to {tol:g}", 5 if size == 100 else 1

        def ours(payoff=payoff, tol=tol):
            return oco.solve_game(payoff, tol).value

        yield Case(name, over_highs, ours, {"HiGHS": partial(value_by_highs, payoff)}, tol, repeats)
        yield Case(name, 2, ours, {"numpy": partial(value_by_numpy, payoff, tol)}, 2 * tol, repeats)


if __name__ == "__main__":
    report(simulation_cases())
    report(study_cases())
    report(game_cases())
