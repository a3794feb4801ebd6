"""The best point beside cvxpy, exact leaders beside Numba, and the cost of reading the regret."""

from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numba
import numpy as np
from harness import DATA, Budget, Case, report

import ocofast as oco

TIME_LIMIT = 20  # seconds, after which cvxpy's solver is stopped and the ratio is a lower bound


def least_loss(domain, losses) -> float:
    best = oco.best_in_hindsight(domain, losses)
    assert best.gap <= 1e-6 * abs(best.loss)
    return best.loss


def by_cvxpy(domain, objective) -> float:
    w = cp.Variable(domain.dim)
    inside = [cp.norm(w) <= 1] if isinstance(domain, oco.Ball) else [w >= 0, cp.sum(w) == 1]
    return cp.Problem(cp.Minimize(objective(w)), inside).solve(time_limit=TIME_LIMIT)


def beside_cvxpy(name, target, domain, losses, objective) -> Case:
    # Our gap checks the answer: at this size cvxpy's default solver sometimes gives none.
    peers = {"cvxpy": partial(by_cvxpy, domain, objective)}
    return Case(name, target, partial(least_loss, domain, losses), peers, None, repeats=1)


def hindsight_cases(rng: np.random.Generator) -> Iterator[Case]:
    if (path := DATA / "nyse_o.csv").exists():
        prices = np.loadtxt(path, delimiter=",", skiprows=1)
        yield beside_cvxpy(
            "best portfolio on nyse_o",
            20,
            oco.Simplex(36),
            oco.losses.LogWealth(prices),
            lambda w: -cp.sum(cp.log(prices @ w)),
        )
    x = rng.normal(size=(100_000, 50))
    y = x @ rng.normal(scale=0.3, size=50) + rng.normal(size=len(x))
    signed = x * np.sign(y)[:, None]
    objectives = [
        (oco.losses.Squared(x, y), lambda w: cp.sum_squares(x @ w - y)),
        (oco.losses.Logistic(x, y > 0), lambda w: cp.sum(cp.logistic(-signed @ w))),
    ]
    for losses, objective in objectives:
        for domain in (oco.Ball(50), oco.Simplex(50)):
            name = f"best point, {type(losses).__name__} 100,000 x 50, {type(domain).__name__}"
            yield beside_cvxpy(name, 5, domain, losses, objective)


@numba.njit(fastmath=True)
def recursive_least_squares(x, y, ridge):
    rounds, dim = x.shape
    inverse, w, gain = np.eye(dim) / ridge, np.zeros(dim), np.empty(dim)
    for t in range(rounds):
        error, variance = y[t], 1.0
        for i in range(dim):
            entry = 0.0
            for j in range(dim):
                entry += inverse[i, j] * x[t, j]
            gain[i] = entry
            variance += entry * x[t, i]
            error -= w[i] * x[t, i]
        for i in range(dim):
            share = gain[i] / variance
            w[i] += share * error
            for j in range(dim):
                inverse[i, j] -= share * gain[j]
    return w


def last_leader(x, y):
    learner = oco.FTL(oco.Reals(x.shape[1]))
    oco.run(learner, oco.losses.Squared(x, y), record="totals")
    return learner.weights


def leader_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rounds, dim in [(200_000, 2), (200_000, 10), (100_000, 20), (50_000, 50), (10_000, 200)]:
        x = rng.normal(size=(rounds, dim))
        y = x @ rng.normal(size=dim) + rng.normal(size=rounds)
        peers = {"numba": partial(recursive_least_squares, x, y, 1e-6)}
        name = f"exact FTL, Squared {rounds:,} x {dim}"
        yield Case(name, 2, partial(last_leader, x, y), peers, 1e-6)  # the recursion is inexact


def reading_cases(rng: np.random.Generator) -> Iterator[Budget]:
    def play(make, x, read):
        result = oco.run(make(), x)
        return (result.regret, result.bound) if read else None

    for rounds, dim in [(1000, 10), (100_000, 50), (100, 100_000)]:
        x = rng.random((rounds, dim))
        for make in (partial(oco.Hedge, dim, 0.1), partial(oco.OGD, oco.Ball(dim), 0.1)):
            name = f"run and read regret, {make.func.__name__} {rounds:,} x {dim:,}"
            ours, alone = (partial(play, make, x, read) for read in (True, False))
            yield Budget(name, 2, ours, "the run alone", alone)


if __name__ == "__main__":
    for cases in (leader_cases, reading_cases, hindsight_cases):
        report(cases(np.random.default_rng(0)))
