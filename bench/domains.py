"""Caps and linear inequalities, beside loops in Numba and the solvers quadprog and DAQP."""

import os
from collections.abc import Iterator
from functools import partial

import daqp
import numpy as np
import quadprog
from harness import Budget, Case, report
from numba import njit

import ocofast as oco

os.environ["OCOFAST_NUM_THREADS"] = "1"


@njit(fastmath=True)
def by_newton(x, cap):
    """Newton's method on the threshold, within a bracket. Its passes vectorize."""
    out = np.empty_like(x)
    for z, w in zip(x, out):  # noqa: B905
        low = high = z[0]
        threshold = -1.0
        for i in range(len(z)):
            low, high, threshold = min(low, z[i]), max(high, z[i]), threshold + z[i]
        low, threshold, surplus, shortfall = low - cap, threshold / len(z), 1.0, 1.0
        for _ in range(200):
            excess, free = -1.0, 0
            for i in range(len(z)):
                above = z[i] - threshold
                excess += min(max(above, 0.0), cap)
                free += (above > 0) & (above < cap)
            if abs(excess) < 1e-12:
                break
            if excess > 0:
                low, surplus = threshold, excess
            else:
                high, shortfall = threshold, -excess
            threshold += excess / free if free else high - low
            if not low < threshold < high:
                share = min(max(surplus / (surplus + shortfall), 0.125), 0.875)
                threshold = low + share * (high - low)
        for i in range(len(z)):
            w[i] = min(max(z[i] - threshold, 0.0), cap)
    return out


@njit(fastmath=True)
def by_fixing(x, cap):
    """Bitran and Hax's method: each pass settles the coordinates on one side, and drops them."""
    out, left = np.empty_like(x), np.empty(x.shape[1])
    for z, w in zip(x, out):  # noqa: B905
        left[:] = z
        count, radius, threshold = len(z), 1.0, 0.0
        while count:
            threshold, excess = (left[:count].sum() - radius) / count, -radius
            for i in range(count):
                excess += min(max(left[i] - threshold, 0.0), cap)
            if abs(excess) < 1e-12:
                break
            sign, edge, kept = (1, threshold, 0) if excess > 0 else (-1, threshold + cap, 0)
            for i in range(count):
                left[kept] = left[i]
                kept += sign * (left[kept] - edge) > 0
            if kept == count:
                break
            count, radius = kept, radius - (excess < 0) * cap * (count - kept)
        for i in range(len(z)):
            w[i] = min(max(z[i] - threshold, 0.0), cap)
    return out


def descend(domain, eta, gradients):
    learner = oco.OGD(domain, eta)
    oco.run(learner, gradients, record="totals")
    return learner.weights


def by_quadprog(domain, eta, gradients):
    w, identity = domain.project(np.zeros(domain.dim)), np.eye(domain.dim)
    normals = np.concatenate([-domain.A, identity, -identity]).T.copy()
    limits = np.concatenate([-domain.b, domain.lower, -domain.upper])
    for g in gradients:
        w = quadprog.solve_qp(identity, w - eta * g, normals, limits, 0, True)[0]
    return w


def by_daqp(domain, eta, gradients):
    """It keeps its factorization and its active set from one round to the next."""
    w, model = domain.project(np.zeros(domain.dim)), daqp.Model()
    upper, lower = np.r_[domain.upper, domain.b], np.r_[domain.lower, np.full(len(domain.b), -1e30)]
    model.setup(np.eye(domain.dim), -w, domain.A.copy(), upper, lower)
    for g in gradients:
        model.update(f=eta * g - w)
        w = model.solve()[0]
    return w


def capped_cases(rng) -> Iterator[Case | Budget]:
    for n in (5, 10, 30, 100, 1000, 100_000):
        cap, rows = 2 / n, rng.standard_normal((max(200_000 // n, 4), n))
        domain = oco.CappedSimplex(n, cap)
        for name, x in (("near", rows / n), ("far", rows)):
            peers = {peer.__name__: partial(peer, x, cap) for peer in (by_newton, by_fixing)}
            yield Case(
                f"capped projection, n = {n:,}, {name}", 2, partial(domain.project, x), peers
            )
        gradients = rng.random((max(500_000 // n, 20), n))
        ours, plain = (partial(descend, d, 0.1 / n, gradients) for d in (domain, oco.Simplex(n)))
        yield Budget(f"OGD under caps, n = {n:,}", 2, ours, "OGD on the simplex", plain)


def polytope_cases(rng) -> Iterator[Case]:
    for n, m in ((5, 3), (10, 5), (20, 10), (50, 20), (100, 50)):
        A, noise = rng.random((m, n)), rng.standard_normal((max(200_000 // n**2, 100), n))
        domain = oco.Polytope(A, 0.3 * A.sum(axis=1), 0, 1)
        for name, gradients in (("wandering", noise), ("pressing", noise / 3 - 0.5)):
            for peer, target in ((by_quadprog, 20), (by_daqp, 1)):
                ours, theirs = (partial(f, domain, 0.05, gradients) for f in (descend, peer))
                title = f"OGD on a polytope, {m} x {n}, {name}"
                yield Case(title, target, ours, {peer.__name__: theirs}, 1e-5, 3)


if __name__ == "__main__":
    report(capped_cases(np.random.default_rng(0)))
    report(polytope_cases(np.random.default_rng(0)))
