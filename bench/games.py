"""`self_play` beside Numba loops and OpenSpiel, and `solve_game` beside HiGHS and NumPy."""

from functools import partial

import numba
import numpy as np
import pyspiel
from harness import Case, beside, report
from loops import compiled, parallel
from scipy.optimize import linprog

import ocofast as oco
from ocofast.games import from_openspiel

GAMES, ROUNDS, ETA = 1000, 1000, 0.02

inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")


@inlined
def hedge(w, sums, gains):
    best, mass = -np.inf, 0.0
    for i in range(len(w)):
        sums[i] += gains[i]
        best = max(best, sums[i])
    for i in range(len(w)):
        w[i] = np.exp(ETA * (sums[i] - best))
        mass += w[i]
    for i in range(len(w)):
        w[i] /= mass


@inlined
def regret_matching(w, regrets, gains):
    mean, mass = 0.0, 0.0
    for i in range(len(w)):
        mean += w[i] * gains[i]
    for i in range(len(w)):
        regrets[i] = max(regrets[i] + gains[i] - mean, 0.0)
        mass += regrets[i]
    for i in range(len(w)):
        w[i] = regrets[i] / mass if mass > 0 else 1 / len(w)


def games_by_numba(learn):
    @parallel
    def mean_gap(payoffs):
        n, gaps = payoffs.shape[1], 0.0
        for game in numba.prange(len(payoffs)):
            a, x, y = payoffs[game], np.full(n, 1 / n), np.full(n, 1 / n)
            row_state, column_state = np.zeros(n), np.zeros(n)
            row_gains, column_gains = np.empty(n), np.empty(n)
            row_totals, column_totals = np.zeros(n), np.zeros(n)
            for _ in range(ROUNDS):
                for j in range(n):
                    column_gains[j] = 0.0
                for i in range(n):
                    gain = 0.0
                    for j in range(n):
                        gain += a[i, j] * y[j]
                        column_gains[j] -= x[i] * a[i, j]
                    row_gains[i] = gain
                for i in range(n):
                    row_totals[i] += row_gains[i]
                    column_totals[i] += column_gains[i]
                learn(x, row_state, row_gains)
                learn(y, column_state, column_gains)
            gaps += (row_totals.max() + column_totals.max()) / ROUNDS
        return gaps / len(payoffs)

    return mean_gap


def mean_gap(player, payoffs):
    return oco.self_play([player, player], payoffs, ROUNDS).gap.mean()


def stack_cases():
    by_hedge, by_matching = games_by_numba(hedge), games_by_numba(regret_matching)
    for n in (3, 10, 30):
        payoffs = np.random.default_rng(0).uniform(-1, 1, (GAMES, n, n))
        for player, loop in ((oco.Hedge(n, ETA), by_hedge), (oco.RegretMatching(n), by_matching)):
            name = f"{GAMES:,} games of {n} x {n}, {type(player).__name__}"
            # Rounding changes the course of some games, so the answers agree only roughly.
            peers = {"numba": partial(loop, payoffs)}
            yield Case(name, 2, partial(mean_gap, player, payoffs), peers, 1e-4, repeats=2)


@compiled
def take_turn(side, opponent_plan, weight):
    infosets, starts, columns, payoffs, regrets, behaviour, plan, summed, values = side
    for i in range(len(plan)):
        value = 0.0
        for k in range(starts[i], starts[i + 1]):
            value += payoffs[k] * opponent_plan[columns[k]]
        values[i] = value
        summed[i] += weight * plan[i]
    for row in range(len(infosets) - 1, -1, -1):
        parent, first, end = infosets[row, 0], infosets[row, 1], infosets[row, 2]
        mean, mass = 0.0, 0.0
        for i in range(first, end):
            mean += behaviour[i] * values[i]
        for i in range(first, end):
            regrets[i] = max(regrets[i] + values[i] - mean, 0.0)
            mass += regrets[i]
        for i in range(first, end):
            behaviour[i] = regrets[i] / mass if mass > 0 else 1 / (end - first)
        values[parent] += mean
    for row in range(len(infosets)):
        for i in range(infosets[row, 1], infosets[row, 2]):
            plan[i] = plan[infosets[row, 0]] * behaviour[i]


@compiled
def take_turns(row, column, rounds):
    for t in range(1, rounds + 1):
        take_turn(row, column[6], t)
        take_turn(column, row[6], t)


def cfr_by_numba(form, matrices, rounds):
    """Its indices are unsigned, which spares Numba a test for each."""
    sides = []
    for tree, matrix in zip(form.domains, matrices, strict=True):
        infosets, plan = tree.infosets.astype(np.uint32), oco.CFR(tree).weights
        infosets[:, 2] += infosets[:, 1]
        rows = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
        regrets, summed, values = np.zeros((3, tree.dim))
        sides.append((infosets, *rows, regrets, tree.behaviour(plan), plan, summed, values))
    take_turns(*sides, rounds)
    return sides[0][7] @ form.payoff @ sides[1][7] / sides[0][7][0] ** 2


def cfr(form, rounds):
    players = [oco.CFR(tree) for tree in form.domains]
    row, column = oco.self_play(players, form.payoff, rounds, alternate=True, average=1).average
    return row @ form.payoff @ column


def cfr_by_openspiel(solver, rounds):
    for _ in range(rounds):
        solver.evaluate_and_update_policy()


def cfr_cases():
    games = {"leduc_poker": 10_000, "liars_dice(dice_sides=4)": 10_000, "liars_dice": 500}
    for name, rounds in games.items():
        game = pyspiel.load_game(name)
        form = from_openspiel(game)
        label, ours = f"{rounds:,} of CFR+, {name}", partial(cfr, form, rounds)
        loop = partial(cfr_by_numba, form, (form.payoff, -form.payoff.T.tocsr()), rounds)
        yield Case(label, 1.5, ours, {"numba": loop}, 1e-4, repeats=2)
        if name == "leduc_poker":  # a ratio of 1 here is one of 400 for each iteration
            peer = partial(cfr_by_openspiel, pyspiel.CFRPlusSolver(game), rounds // 400)
            yield beside(label, 1, ours, "1/400 of them by OpenSpiel", peer)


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


def solving_cases():
    for size, tol, over_highs in ((100, 1e-4, 4), (1000, 1e-6, 8)):
        payoff = np.random.default_rng(1).uniform(-1, 1, (size, size))
        name, repeats = f"game of {size} x {size} to {tol:g}", 5 if size == 100 else 1

        def ours(payoff=payoff, tol=tol):
            return oco.solve_game(payoff, tol).value

        yield Case(name, over_highs, ours, {"HiGHS": partial(value_by_highs, payoff)}, tol, repeats)
        yield Case(name, 2, ours, {"numpy": partial(value_by_numpy, payoff, tol)}, 2 * tol, repeats)


if __name__ == "__main__":
    report(stack_cases())
    report(cfr_cases())
    report(solving_cases())
