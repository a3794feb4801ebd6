"""`jit` rules and losses, beside the same work written wholly in Numba."""

import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import Budget, Case, report
from numba import njit, prange

import ocofast as oco
from ocofast import jit

REPLICAS = 64
EXAMPLES = Path(__file__).parents[1] / "examples"
Squint = runpy.run_path(EXAMPLES / "follow_the_leader.py")["Squint"]
BANDITS = runpy.run_path(EXAMPLES / "tsallis_against_ucb.py")


@jit.rule(state={"regrets": "dim", "unused": 1})
def Matching(w, g, regrets, unused):
    """Regret matching plus, with the arguments of Squint."""
    expected = mass = 0.0
    for k in range(len(w)):
        expected += w[k] * g[k]
    for k in range(len(w)):
        regrets[k] = max(regrets[k] + expected - g[k], 0.0)
        mass += regrets[k]
    if mass > 0:
        for k in range(len(w)):
            w[k] = regrets[k] * (1 / mass)


def compiled(rule):
    return njit(rule._definition.function, error_model="numpy", forceinline=True)


def expert_study(rule):
    step = compiled(rule)

    @njit(parallel=True)
    def study(means, rounds):
        n, regrets = len(means), np.empty(REPLICAS)
        for replica in prange(REPLICAS):
            w, g, sums, total = np.full(n, 1 / n), np.empty(n), np.zeros(n), 0.0
            first, second = np.zeros(n), np.zeros(n)
            for _ in range(rounds):
                loss = 0.0
                for k in range(n):
                    g[k] = np.random.random() < means[k]
                    sums[k] += g[k]
                    loss += w[k] * g[k]
                total += loss
                step(w, g, first, second)
            regrets[replica] = total - sums.min()
        return regrets.mean()

    return study


@njit(error_model="numpy", forceinline=True)
def thompson(w, arm, loss, t, ones, zeros, _):
    """A `Generator` cannot be shared among the threads of a `prange`."""
    ones[arm] += loss
    zeros[arm] += 1 - loss
    for k in range(len(w)):
        w[k] = np.random.beta(1 + ones[k], 1 + zeros[k])
    best = w.argmin()
    w[:] = 0
    w[best] = 1


def bandit_study(step):
    @njit(parallel=True)
    def study(means, rounds):
        n, regrets = len(means), np.empty(REPLICAS)
        for replica in prange(REPLICAS):
            w, g, sums, total = np.zeros(n), np.empty(n), np.zeros(n), 0.0
            first, second = np.zeros(n), np.zeros(n)
            w[np.random.randint(n)] = 1
            for t in range(1, rounds + 1):
                arm = 0
                for k in range(n):
                    g[k] = np.random.random() < means[k]
                    sums[k] += g[k]
                    arm = k if w[k] else arm
                total += g[arm]
                step(w, arm, g[arm], t, first, second, 1.5)
            regrets[replica] = total - sums.min()
        return regrets.mean()

    return study


def mean_regret(learner, means, rounds):
    stream = oco.streams.Bernoulli(means)
    return oco.simulate(learner, stream, rounds=rounds, replicas=REPLICAS, rng=0).regret.mean()


def rule_cases():
    for rule, study, target, entries in [
        (Matching, expert_study(Matching), 1.5, 400_000),
        (BANDITS["UCB1"], bandit_study(compiled(BANDITS["UCB1"])), 1, 200_000),
        (Squint, expert_study(Squint), 1, 30_000),
        (BANDITS["Thompson"], bandit_study(thompson), 1, 50_000),
    ]:
        for n in (2, 10, 100):
            means, rounds = np.linspace(0.4, 0.6, n), entries // (n + 2)
            ours = partial(mean_regret, rule(oco.Simplex(n)), means, rounds)
            # The draws differ, so the answers agree only as samples do.
            peers = {"numba": partial(study, means, rounds)}
            yield Case(f"a study of {rule.__name__}, n={n}", target, ours, peers, 0.6, repeats=2)


@jit.loss
def Huber(p, y):
    r = p - y
    return (r * r / 2, r) if abs(r) <= 1 else (abs(r) - 0.5, np.sign(r))


huber = compiled(Huber)


@njit(fastmath=True)
def descent_in_ball(x, y, eta):
    w, total = np.zeros(x.shape[1]), 0.0
    for t in range(len(x)):
        p = square = 0.0
        for i in range(len(w)):
            p += w[i] * x[t, i]
        value, slope = huber(p, y[t])
        total += value
        for i in range(len(w)):
            w[i] -= eta * slope * x[t, i]
            square += w[i] * w[i]
        if square > 1:
            w *= 1 / np.sqrt(square)
    return total


def total_loss(x, y, eta):
    return oco.run(oco.OGD(oco.Ball(x.shape[1]), eta), Huber(x, y), record="totals").total_loss


def loss_cases():
    rng = np.random.default_rng(0)
    for n in (2, 10, 30, 100):
        x = rng.standard_normal((2_000_000 // (n + 8), n)) / np.sqrt(n)
        y = x @ rng.standard_normal(n) / np.sqrt(2 * n) + rng.standard_normal(len(x))
        ours, peer = (partial(play, x, y, 0.01) for play in (total_loss, descent_in_ball))
        np.testing.assert_allclose(ours(), peer())
        yield Budget(f"OGD on a jit.loss, n={n}", 1.25, ours, "Numba with the loss inlined", peer)


COMPILING = """
import time
import numpy as np
import ocofast as oco
from ocofast import jit

start = time.process_time()

@jit.rule(state={"sums": "dim", "squares": 1}, parameters={"eta": 1.0})
def MyHedge(w, g, sums, squares, eta):
    squares[0] += np.max(np.abs(g)) ** 2
    sums += g
    w[:] = np.exp(-eta / np.sqrt(squares[0] + 1) * (sums - sums.min()))
    w /= w.sum()

MyHedge(oco.Simplex(10)).update(np.ones(10))
took = time.process_time() - start
print("ok   " if took < 2 else "SHORT", f"a first rule compiles in {took:.2f} s (target 2 s)")
"""

if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", COMPILING], check=True)
    report(rule_cases())
    report(loss_cases())
