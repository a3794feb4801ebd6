"""The learners for changing worlds beside the same algorithms in Numba.

The peers know the loss and the domain, take one product with the row for each member, and never
form the mixture. `python bench/drift.py accuracy` prints dynamic regrets instead.
"""

import math
import sys
from functools import partial

import numpy as np
from harness import Case, report
from loops import compiled

import ocofast as oco

SHAPES = ((100_000, 5), (100_000, 10), (50_000, 20), (20_000, 100))


@compiled
def dot(a, b):
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@compiled
def descend(start, x, step, out):
    """In the unit ball."""
    square = 0.0
    for j in range(len(x)):
        out[j] = start[j] - step * x[j]
        square += out[j] * out[j]
    if square > 1:
        shrink = 1 / math.sqrt(square)
        for j in range(len(x)):
            out[j] *= shrink


@compiled
def weigh(prior, summed, eta, size, out):
    least, mass = summed[0], 0.0
    for i in range(size):
        least = min(least, summed[i])
    for i in range(size):
        out[i] = prior[i] * math.exp(-eta * (summed[i] - least))
        mass += out[i]
    return least, mass


@compiled
def ader(x, y, optimistic):
    rounds, dim = x.shape
    w, z, hint = np.zeros((24, dim)), np.zeros((24, dim)), np.zeros(dim)
    prior, shares, summed, predictions = np.zeros((4, 24))
    prior[:4] = 1 / 2, 1 / 6, 1 / 12, 1 / 4
    size, birth, gap, squares, total, eta = 4, 1, 0.0, 0.0, 0.0, 1e300
    for t in range(rounds):
        least, mass = weigh(prior, summed, eta, size, shares)
        prediction, row = 0.0, x[t]
        for i in range(size):
            predictions[i] = dot(w[i], row)
            prediction += shares[i] * predictions[i]
        prediction /= mass
        slope = 2 * (prediction - y[t])
        total += slope * slope / 4
        if t:
            for i in range(size):
                summed[i] += slope * predictions[i]
            new_least, new_mass = weigh(prior, summed, eta, size, shares)
            mix_loss = new_least - least - math.log(new_mass / mass) / eta
            gap += max(slope * prediction - mix_loss, 0.0)
            eta = math.log(20) / gap
        if optimistic:
            for j in range(dim):
                squares += (slope * row[j] - hint[j]) ** 2
                hint[j] = slope * row[j]
        else:
            squares += slope * slope * dot(row, row)
        step = slope * math.sqrt(2 / squares) / 8
        for i in range(size):
            if optimistic:
                descend(z[i], row, step, z[i])
                descend(z[i], row, step, w[i])
            else:
                descend(w[i], row, step, w[i])
            step *= 2
        if t + 1 == birth:
            for j in range(dim):
                w[size, j], z[size, j] = w[size - 1, j], z[size - 1, j]
            summed[size] = summed[size - 1]
            prior[size - 1], prior[size] = 1 / (size * (size + 1)), 1 / (size + 1)
            size, birth = size + 1, 4 * birth
    return total


@compiled
def strongly_adaptive(x, y):
    rounds, dim = x.shape
    w, (prior, regrets, sizes, squares, predictions) = np.zeros((32, dim)), np.zeros((5, 32))
    prior[0], size, largest, total = 1.0, 1, 0.0, 0.0
    for t in range(rounds):
        k, length = 1, 16
        while (t + 1) & (length - 1) == 0:
            w[k] = 0
            prior[k], regrets[k], sizes[k], squares[k] = length / (t + 1), 0, 0, 0
            k, length, size = k + 1, 2 * length, max(size, k + 1)
        prediction, mass, row = 0.0, 0.0, x[t]
        for i in range(size):
            rate, share = 1 / (3 * (sizes[i] + 1)), 1e-100
            if regrets[i] > -1:
                below = math.exp(rate * (regrets[i] - 1) ** 2) if regrets[i] > 1 else 1.0
                share = max(math.exp(rate * (regrets[i] + 1) ** 2) - below, share)
            predictions[i] = dot(w[i], row)
            prediction += prior[i] * share * predictions[i]
            mass += prior[i] * share
        prediction /= mass
        slope, before, square = 2 * (prediction - y[t]), largest, dot(row, row)
        total += slope * slope / 4
        for i in range(size if size > 1 else 0):
            largest = max(largest, abs(slope * (prediction - predictions[i])))
        kept, unit = (before / largest, slope / largest) if largest else (0.0, 0.0)
        for i in range(size):
            regret = unit * (prediction - predictions[i])
            regrets[i], sizes[i] = kept * (regrets[i] + regret), kept * (sizes[i] + abs(regret))
            own = 2 * (predictions[i] - y[t])
            squares[i] += own * own * square
            descend(w[i], row, own * math.sqrt(2 / squares[i]), w[i])
    return total


LEARNERS = {
    "Ader": (oco.Ader, partial(ader, optimistic=False), 3),
    "Sword": (oco.Sword, partial(ader, optimistic=True), 3),
    "StronglyAdaptive": (lambda ball: oco.StronglyAdaptive(oco.OGD(ball)), strongly_adaptive, 2),
}


def drifting(rounds, dim, rng, jumps=10, walk=0.0, noise=0.3):
    """A regression whose true weights jump about the unit sphere, or walk within it."""
    ball = oco.Ball(dim)
    truth = ball.project(9 * rng.normal(size=(jumps, dim)))[np.arange(rounds) * jumps // rounds]
    for t in range(1, rounds if walk else 0):
        descend(truth[t - 1], rng.normal(size=dim), walk, truth[t])
    x = rng.normal(size=(rounds, dim))
    return x, (x * truth).sum(axis=1) + noise * rng.normal(size=rounds), truth


def played(make, x, y):
    learner = make(oco.Ball(x.shape[1]))
    return oco.run(learner, oco.losses.Squared(x, y), record="totals", threads=1).total_loss


def cases(rng):
    for rounds, dim in SHAPES:
        x, y, _ = drifting(rounds, dim, rng)
        for name, (make, peer, target) in LEARNERS.items():
            ours, peers = partial(played, make, x, y), {"Numba": partial(peer, x, y)}
            yield Case(f"{name}, {rounds:,} x {dim}", target, ours, peers, tolerance=1e-4)


def print_accuracy(rng):
    """Each learner's dynamic regret, over that of the best of 40 fixed steps in hindsight."""
    ball = oco.Ball(5)
    for noise in (0.1, 0.5):
        for world in ({"jumps": 4}, {"jumps": 40}, *({"walk": s} for s in (0.001, 0.003, 0.03))):
            x, y, truth = drifting(10_000, 5, rng, noise=noise, **world)
            learners = [oco.OGD(ball, np.geomspace(1e-4, 1, 40)), oco.OGD(ball)]
            learners += [make(ball) for make, _, _ in LEARNERS.values()]
            sweep, *regrets = (
                oco.run(each, oco.losses.Squared(x, y)).regret_against(truth) for each in learners
            )
            ratios = zip(["OGD", *LEARNERS], regrets / sweep.min(), strict=True)
            print(
                f"noise {noise}, {world!s:17}", *(f"{name} {ratio:.2f} " for name, ratio in ratios)
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["accuracy"]:
        print_accuracy(np.random.default_rng(0))
    else:
        report(cases(np.random.default_rng(0)))
