"""Two-player zero-sum games, solved by letting two learners play them."""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.tables import BLOCK_WORK
from ocofast._solvers.equilibria import REACHES, RELATIVE_GAP, Game
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.summary import figure, summary
from ocofast.learners.experts import RegretMatching


class Equilibrium(NamedTuple):
    """Neither player can gain more than `gap` by leaving its strategy, `row` or `column`.

    `value` is the payoff of the two together. The game's value is within `gap` of it.
    """

    row: Floats
    column: Floats
    value: float
    gap: float
    rounds: int

    def __repr__(self) -> str:
        rows = {name: figure(getattr(self, name)) for name in ("value", "gap", "row", "column")}
        return summary(f"Equilibrium after {self.rounds:,} rounds", rows)


class NotConverged(RuntimeError, ValueError):
    """The tolerance was not reached. `best` is the closest that the players came."""

    best: Equilibrium


def solve_game(
    payoff: ArrayLike, tol: float | None = None, max_rounds: int = 1_000_000
) -> Equilibrium:
    """An equilibrium of the game in which the column player pays the row player `payoff`.

    Two predictive `RegretMatching` learners answer each other in turn. For each player, the
    answer is the safest that was seen of its latest strategy and its average, in which round `t`
    has the weight `t^2`. Once they show which moves are in use, linear equations give the exact
    weights. A game on which they are slow goes to HiGHS.

    Args:
        payoff: rows x columns. The row player maximizes.
        tol: the duality gap to reach, `max(payoff @ column) - min(row @ payoff)`. By default it is
            a millionth of the payoff's mean deviation in play, so that the answer depends neither
            on the payoffs' unit nor on their offset.
        max_rounds: after so many rounds without reaching it, raise `NotConverged`.

    >>> game = solve_game([[3, -1], [-2, 1]])
    >>> round(game.value, 4), game.row.round(4)
    (0.1429, array([0.4286, 0.5714]))
    """
    matrix = checks.floats(payoff, "payoff")
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"payoff must be a matrix with some entries, not of shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"payoff must be finite, but row {i}, column {j} holds {matrix[i, j]}")
    if tol is not None and np.ndim(tol):
        raise TypeError("tol must be one number: a zero-sum game has only the row player's payoff")
    tol = None if tol is None else checks.number(tol, "tol")
    max_rounds = checks.count(max_rounds, "max_rounds")
    checks.fits_in_memory(6 * matrix.size, "a game of this size")

    game = Game(matrix, tol)
    rounds, solved = _play(game, max_rounds) if game.gap else (0, True)
    found = Equilibrium(game.row, game.column, game.value, game.gap, rounds)
    if not solved:
        error = NotConverged(
            f"the duality gap is {game.gap:.3g} after max_rounds={max_rounds}, above "
            + ("the default tol" if tol is None else f"tol={tol:g}")
        )
        error.best = found
        raise error
    return found


def _play(game: Game, max_rounds: int) -> tuple[int, bool]:
    """Improve the game's strategies. Returns the number of rounds, and whether they solve it."""
    matrix = game.clipped(REACHES[0])
    first, second = _Player(-matrix.T), _Player(matrix)
    rounds, longest_step = 0, max(1, 4 * BLOCK_WORK // (matrix.size + 2000))
    # Each way to finish waits until the rounds have cost about as much as it will.
    next_try, patience = 4 * min(matrix.shape), 2000 + 20 * sum(matrix.shape)
    target = RELATIVE_GAP if game.tol is None else game.target()
    while rounds < max_rounds:
        step = min(max(48, rounds // 12), longest_step, max_rounds - rounds)
        engine.alternate(first.side, second.side, step)
        rounds += step
        gap = first.review(second) + second.review(first)
        if gap > target and rounds < min(next_try, patience, max_rounds):
            continue
        game.offer(first.safest, second.safest)
        if game.tol is not None and game.is_solved():
            return rounds, True
        if gap <= target or rounds >= next_try:
            game.equalize(matrix, first.safest, second.safest)
        if rounds >= patience and not game.is_solved():
            game.program()
            patience = sys.maxsize
        if game.is_solved():
            return rounds, True
        next_try, target = 2 * rounds, game.target()
        if gap <= target:  # the learners have solved the clipped game, which is not enough
            target = -math.inf
    return rounds, False


class _Player:
    """`losses` has a row for each action of the opponent, and a column for each of its own."""

    def __init__(self, losses: Floats) -> None:
        self._learner = RegretMatching(losses.shape[1], predictive=True)
        self.side = engine.Side(self._learner, losses, thread_count())
        self._exposure = math.inf

    def review(self, opponent: "_Player") -> float:
        """Update the safest strategy, and return what the opponent's best response costs it."""
        latest, mass = self._learner.weights, self.side.summed.sum()
        for strategy in (latest, self.side.summed / mass) if mass else (latest,):
            if (exposure := -opponent.side.least_loss(strategy)) < self._exposure:
                self.safest, self._exposure = strategy, exposure
        return self._exposure
