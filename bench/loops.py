"""The loops that a skilled user would write in Numba, as peers."""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, error_model="numpy")
parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)


@compiled
def read_once(table):
    total, entries = 0.0, table.reshape(-1)
    for k in range(len(entries)):
        total += entries[k]
    return total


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
def onto_l1_ball(source, magnitudes, out):
    mass = 0.0
    for k in range(source.size):
        magnitudes[k] = abs(source[k])
        mass += magnitudes[k]
    if mass > 1:
        onto_simplex(magnitudes, magnitudes)
    for k in range(source.size):
        out[k] = np.copysign(magnitudes[k], source[k])


@compiled
def descent_in_l1_ball(losses, eta):
    rounds, n = losses.shape
    w, magnitudes, total = np.zeros(n), np.empty(n), 0.0
    for t in range(rounds):
        for k in range(n):
            total += w[k] * losses[t, k]
            w[k] -= eta * losses[t, k]
        onto_l1_ball(w, magnitudes, w)
    return total


@parallel
def project_rows_onto_l1_ball(rows):
    projected = np.empty_like(rows)
    for t in numba.prange(len(rows)):
        onto_l1_ball(rows[t], projected[t], projected[t])
    return projected


@compiled
def logistic(p, y):
    odds = np.exp(-abs(p))
    return max(-y * p, 0.0) + np.log1p(odds), -y * (odds if y * p > 0 else 1.0) / (1 + odds)


# The loss and the slope of a prediction p, for an outcome y or a label of -1 or 1.
CHARGES = {
    "Linear": compiled(lambda p, y: (p, 1.0)),
    "Squared": compiled(lambda p, y: ((p - y) ** 2, 2 * (p - y))),
    "Absolute": compiled(lambda p, y: (abs(p - y), np.sign(p - y))),
    "Pinball": compiled(lambda p, y: (((p > y) - 0.9) * (p - y), (p > y) - 0.9)),
    "Logistic": logistic,
    "Hinge": compiled(lambda p, y: (max(1 - y * p, 0.0), -y * (y * p < 1))),
    "LogWealth": compiled(lambda p, y: (-np.log(p), -1 / p)),
}


def descent_in_ball(name):
    """The loop for one kind of loss, from a first point in the unit ball."""
    charge = CHARGES[name]

    @compiled
    def loop(x, y, eta, start):
        rounds, dim = x.shape
        w, total = start.copy(), 0.0
        for t in range(rounds):
            prediction, square = 0.0, 0.0
            for k in range(dim):
                prediction += w[k] * x[t, k]
            loss, slope = charge(prediction, y[t])
            total += loss
            for k in range(dim):
                w[k] -= eta * slope * x[t, k]
                square += w[k] ** 2
            if square > 1:
                w *= 1 / np.sqrt(square)
        return total

    return loop


@compiled
def adaptive_classifier(x, y):
    """Logistic loss in the unit ball, with the step 2 / sqrt(2 sum norm(g)^2)."""
    rounds, dim = x.shape
    w, total, summed_squares = np.zeros(dim), 0.0, 0.0
    for t in range(rounds):
        prediction, length, square = 0.0, 0.0, 0.0
        for k in range(dim):
            prediction, length = prediction + w[k] * x[t, k], length + x[t, k] ** 2
        odds = np.exp(-y[t] * prediction)
        total, slope = total + np.log1p(odds), -y[t] * odds / (1 + odds)
        summed_squares += slope**2 * length
        step = slope * np.sqrt(2 / summed_squares)
        for k in range(dim):
            w[k] -= step * x[t, k]
            square += w[k] ** 2
        if square > 1:
            w *= 1 / np.sqrt(square)
    return total


@compiled
def draw_arm(masses, left):
    arm, left = 0, left - masses[0]
    while left >= 0 and arm < masses.size - 1:
        arm += 1
        left -= masses[arm]
    return arm


@compiled
def tsallis_inf(losses, uniforms):
    """Newton's method finds each round's normalizer from the last."""
    rounds, n = losses.shape
    estimates, w, normalizer, total = np.zeros(n), np.full(n, 1 / n), np.sqrt(n), 0.0
    for t in range(rounds):
        arm = draw_arm(w, uniforms[t])
        total += losses[t, arm]
        estimates[arm] += losses[t, arm] / w[arm]
        rate, least = 1 / np.sqrt(t + 2), estimates.min()
        while True:
            mass, cubes = 0.0, 0.0
            for k in range(n):
                inverse = 1 / (rate * (estimates[k] - least) + normalizer)
                w[k] = inverse * inverse
                mass, cubes = mass + w[k], cubes + w[k] * inverse
            if abs(mass - 1) <= 1e-12:
                break
            normalizer = max(normalizer + mass * (np.sqrt(mass) - 1) / cubes, 1.0)
    return total


@compiled
def bandit_descent(losses, rng):
    """One-point descent on the simplex, with the default radius and step."""
    rounds, n = losses.shape
    w, u, inradius = np.full(n, 1 / n), np.empty(n), 1 / np.sqrt(n * (n - 1))
    total, mean_loss, squares = 0.0, 0.5, 0.0
    for t in range(rounds):
        mean, square, loss, pull = 0.0, 0.0, 0.0, 0.5 / np.sqrt(np.sqrt(t + 1))
        for k in range(n):
            u[k] = rng.standard_normal()
            mean += u[k] / n
        for k in range(n):
            u[k] -= mean
            square += u[k] ** 2
        reach = pull * inradius / np.sqrt(square)
        for k in range(n):
            loss += losses[t, k] * (w[k] + pull * (1 / n - w[k]) + reach * u[k])
        slope = (loss - mean_loss) * (n - 1) / (pull * inradius)
        total, mean_loss = total + loss, mean_loss + (loss - mean_loss) / (t + 1)
        squares += slope * slope
        for k in range(n):
            w[k] -= slope / np.sqrt(squares * square) * u[k]
        onto_simplex(w, w)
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
            arm = draw_arm(masses, np.random.random() * normalizer)
            for k in range(n):
                loss = 1.0 * (np.random.random() < means[k])
                summed[k] += loss
                if k == arm:
                    total += loss
                    estimates[k] += loss * normalizer / masses[k]
        regrets[replica] = total - summed.min()
    return regrets


@parallel
def simulated_regression(weights, radius, eta, rounds, rngs, spacing):
    """Regret curves of greedy and lazy gradient descent in a ball that holds every best point."""
    n, curves = len(weights), np.empty((2, len(rngs), rounds // spacing))
    for replica in numba.prange(len(rngs)):
        rng = rngs[np.intp(replica)]  # its normal numbers are quicker than the legacy ones
        gram, moments, squares = np.zeros((n, n)), np.zeros(n), 0.0
        x, points, scales, totals = np.empty(n), np.zeros((2, n)), np.ones(2), np.zeros(2)
        for t in range(rounds):
            y = rng.standard_normal()
            for i in range(n):
                x[i] = rng.standard_normal()
                y += weights[i] * x[i]
            for k in range(2):
                prediction, length = 0.0, 0.0
                for i in range(n):
                    prediction += points[k, i] * x[i]
                error, kept = scales[k] * prediction - y, scales[k] if k == 0 else 1.0
                totals[k] += error * error
                for i in range(n):
                    points[k, i] = kept * points[k, i] - 2 * eta * error * x[i]
                    length += points[k, i] * points[k, i]
                scales[k] = 1.0 if length <= radius * radius else radius / np.sqrt(length)
            squares += y * y
            for i in range(n):
                entry = x[i]
                moments[i] += y * entry
                for j in range(n):
                    gram[i, j] += entry * x[j]
            if (t + 1) % spacing == 0:
                least = squares - moments @ np.linalg.solve(gram, moments)
                for k in range(2):
                    curves[k, replica, t // spacing] = totals[k] - least
    return curves
