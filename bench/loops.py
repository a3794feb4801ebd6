"""The loops that a skilled user would write in Numba, as peers."""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, error_model="numpy")
parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)


@compiled
def hedge(losses, eta):
    rounds, n = losses.shape
    summed, total = np.zeros(n), 0.0
    for t in range(rounds):
        best, normalizer, weighted = summed.min(), 0.0, 0.0
        for k in range(n):
            mass = np.exp((best - summed[k]) * eta)
            normalizer, weighted = normalizer + mass, weighted + mass * losses[t, k]
            summed[k] += losses[t, k]
        total += weighted / normalizer
    return total


@compiled
def hedge_turn(summed, loss, eta):
    """One round for a Python loop: returns the weights, then learns."""
    weights = np.exp((summed.min() - summed) * eta)
    summed += loss
    return weights / weights.sum()


@compiled
def onto_simplex(source, out):
    """Michelot's method without branches, from one below the largest entry."""
    level, last_size = source[0], source.size + 1.0
    for k in range(source.size):
        level = max(level, source[k])
    level -= 1.0
    while True:
        excess, size = -1.0, 0.0
        for k in range(source.size):
            active = source[k] > level
            excess, size = excess + (source[k] if active else 0.0), size + (1.0 if active else 0.0)
        if size >= last_size:
            break
        level, last_size = excess / size, size
    for k in range(source.size):
        out[k] = max(source[k] - level, 0.0)


@compiled
def descent_on_simplex(losses, eta, lazy):
    """OGD, or FTRL if `lazy`: that steps on from the point before its projection."""
    rounds, n = losses.shape
    w, total = np.full(n, 1.0 / n), 0.0
    moved = w.copy()
    for t in range(rounds):
        origin = moved if lazy else w
        for k in range(n):
            total += w[k] * losses[t, k]
            moved[k] = origin[k] - eta * losses[t, k]
        onto_simplex(moved, w)
    return total


@compiled
def regression_in_ball(x, y, eta):
    rounds, dim = x.shape
    w, total = np.zeros(dim), 0.0
    for t in range(rounds):
        prediction, square = 0.0, 0.0
        for k in range(dim):
            prediction += w[k] * x[t, k]
        total += (prediction - y[t]) ** 2
        pull = 2 * eta * (y[t] - prediction)
        for k in range(dim):
            w[k] += pull * x[t, k]
            square += w[k] ** 2
        if square > 1:
            w *= 1 / np.sqrt(square)
    return total


@parallel
def project_rows(rows):
    projected = np.empty_like(rows)
    for t in numba.prange(len(rows)):
        onto_simplex(rows[t], projected[t])
    return projected


@parallel
def sweep(losses, etas, of_hedge):
    totals = np.empty(len(etas))
    for b in numba.prange(len(etas)):
        eta = etas[b]
        totals[b] = hedge(losses, eta) if of_hedge else descent_on_simplex(losses, eta, False)
    return totals


@parallel
def simulated_hedge(means, eta, rounds, replicas):
    n, regrets = len(means), np.empty(replicas)
    for replica in numba.prange(replicas):
        summed, total = np.zeros(n), 0.0
        for _ in range(rounds):
            best, normalizer, weighted = summed.min(), 0.0, 0.0
            for k in range(n):
                mass, loss = np.exp((best - summed[k]) * eta), 1.0 * (np.random.random() < means[k])
                normalizer, weighted = normalizer + mass, weighted + mass * loss
                summed[k] += loss
            total += weighted / normalizer
        regrets[replica] = total - summed.min()
    return regrets


@parallel
def simulated_exp3(means, rounds, replicas):
    """Regret is against the best arm's own draws, so every arm is drawn in every round."""
    n, regrets = len(means), np.empty(replicas)
    for replica in numba.prange(replicas):
        estimates, summed, masses, total = np.zeros(n), np.zeros(n), np.empty(n), 0.0
        for t in range(rounds):
            eta, best, normalizer = np.sqrt(np.log(n) / (n * (t + 1))), estimates.min(), 0.0
            for k in range(n):
                masses[k] = np.exp((best - estimates[k]) * eta)
                normalizer += masses[k]
            arm, left = 0, np.random.random() * normalizer - masses[0]
            while left >= 0 and arm < n - 1:
                arm += 1
                left -= masses[arm]
            for k in range(n):
                loss = 1.0 * (np.random.random() < means[k])
                summed[k] += loss
                if k == arm:
                    total += loss
                    estimates[k] += loss * normalizer / masses[k]
        regrets[replica] = total - summed.min()
    return regrets
