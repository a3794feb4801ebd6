"""Two-player zero-sum games, solved by letting two learners play them."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ocofast._data import csr
from ocofast._solvers.equilibria import RELATIVE_GAP, Game, MatrixGame, Strategies
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.summary import figure, summary
from ocofast.domains import Domain, Simplex, Treeplex
from ocofast.games.dynamics import Dynamics
from ocofast.games.payoffs import is_pair, read_matrix
from ocofast.learners.base import Learner
from ocofast.learners.cfr import CFR
from ocofast.learners.experts import RegretMatching

SMALL_GAME = 2**22  # entries; a sparse matrix of this size is solved as a dense one
ONLY_ONE = "a zero-sum game has only the row player's payoff"


class Equilibrium(NamedTuple):
    """Strategies `row` and `column`, from which neither player gains over `gap` by deviating.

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
    """The tolerance was not reached. `best` is the answer with the smallest gap."""

    best: Equilibrium


def solve_game(
    payoff: Any,
    tol: float | None = None,
    max_rounds: int = 1_000_000,
    domains: Sequence[Domain] | None = None,
) -> Equilibrium:
    """An equilibrium of the game in which the column player pays the row player `payoff`.

    Two predictive `RegretMatching` or `CFR` learners answer each other in turn. For each player,
    the answer is the safest that was seen of its latest strategy and its average, in which round
    `t` has the weight `t^2`. Once they show which moves of a dense matrix are in use, linear
    equations give the exact weights. A game on which they are slow goes to HiGHS.

    Args:
        payoff: rows x columns, dense or sparse. The row player maximizes.
        tol: the duality gap to reach: in a matrix game, `max(payoff @ column) - min(row @ payoff)`.
            By default it is a millionth of the payoff's variation in play, so that neither the
            payoffs' unit nor their offset costs accuracy.
        max_rounds: raise `NotConverged` if `tol` is not reached in this many rounds.
        domains: for a game in sequence form, each player's `Treeplex`. The strategies are then
            realization plans.

    >>> game = solve_game([[3, -1], [-2, 1]])
    >>> round(game.value, 4), game.row.round(4)
    (0.1429, array([0.4286, 0.5714]))
    """
    if is_pair(payoff):
        raise ValueError(f"payoff must be a matrix, not a pair: {ONLY_ONE}")
    matrix = read_matrix(payoff, "payoff")
    if tol is not None and (csr.is_sparse(tol) or np.ndim(tol)):
        raise TypeError(f"tol must be one number: {ONLY_ONE}")
    tol = None if tol is None else checks.number(tol, "tol")
    max_rounds = checks.count(max_rounds, "max_rounds")

    game = _game_of(matrix, _read_domains(domains, matrix.shape), tol)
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


def _read_domains(domains: Any, shape: tuple[int, int]) -> tuple[Strategies, Strategies]:
    if domains is None:
        return Simplex(shape[0]), Simplex(shape[1])
    if not (isinstance(domains, Sequence) and all(isinstance(each, Domain) for each in domains)):
        raise TypeError(f"domains must be a pair of treeplexes, not {domains!r:.80}")
    for each in domains:
        if not isinstance(each, Treeplex) and each != Simplex(each.dim):
            raise ValueError(f"each of domains must be a Treeplex or a unit Simplex, not {each!r}")
    if (sizes := tuple(each.dim for each in domains)) != shape:
        raise ValueError(f"payoff has shape {shape}, but domains have the dimensions {sizes}")
    return domains[0], domains[1]


def _game_of(matrix: Any, domains: tuple[Strategies, Strategies], tol: float | None) -> Game:
    if all(isinstance(each, Simplex) for each in domains):
        if not csr.is_sparse(matrix):
            return MatrixGame(matrix, tol)
        if math.prod(matrix.shape) <= max(SMALL_GAME, 4 * matrix.nnz):
            return MatrixGame(read_matrix(matrix.toarray(), "payoff"), tol)
    from scipy.sparse import csr_array

    return Game(csr_array(matrix), domains, tol)


def _play(game: Game, max_rounds: int) -> tuple[int, bool]:
    """Improve the game's strategies. Returns the number of rounds, and whether they solve it."""
    matrix = game.clipped(game.reaches[0])
    players = _Players(game, matrix)
    # Each way to finish waits until the rounds have cost about as much as it will.
    # The linear program of a tree stays sparse, and so is far cheaper than that of a matrix.
    is_tree = any(isinstance(each, Treeplex) for each in game.domains)
    next_try, patience = 4 * min(matrix.shape), 2000 + (0.2 if is_tree else 20) * sum(matrix.shape)
    rounds, target = 0, RELATIVE_GAP if game.tol is None else game.target()
    while rounds < max_rounds:
        rounds += min(max(48, rounds // 12), players.dynamics.block_rounds, max_rounds - rounds)
        gap = players.play_until(rounds)
        if gap > target and rounds < min(next_try, patience, max_rounds):
            continue
        game.offer(*players.safest)
        if game.tol is not None and game.is_solved():
            return rounds, True
        if gap <= target or rounds >= next_try:
            game.equalize(matrix, *players.safest)
        if rounds >= patience and not game.is_solved():
            game.program()
            patience = sys.maxsize
        if game.is_solved():
            return rounds, True
        next_try, target = 2 * rounds, game.target()
        if gap <= target:  # the learners have solved the clipped game, which is not enough
            target = -math.inf
    return rounds, False


class _Players:
    """Two learners in self-play, and the safest strategy that each has shown."""

    def __init__(self, game: Game, matrix: Any) -> None:
        self._game, self._learners = game, [_learner_on(each) for each in game.domains]
        self._losses = [-matrix.T, matrix]
        losses = [each.tocsr() if csr.is_sparse(each) else each[None] for each in self._losses]
        self.dynamics = Dynamics(
            self._learners, losses, alternate=True, average=2, threads=thread_count()
        )
        self.safest, self._exposures = [each.weights for each in self._learners], [math.inf] * 2

    def play_until(self, rounds: int) -> float:
        """Returns the gap of the safest strategies."""
        _, averages = self.dynamics.play(np.array([rounds]))
        for k, learner in enumerate(self._learners):
            for strategy in (learner.weights, averages[k][0, 0]):
                exposure = -self._game.least(1 - k, strategy @ self._losses[1 - k])
                if exposure < self._exposures[k]:
                    self.safest[k], self._exposures[k] = strategy, exposure
        return sum(self._exposures)


def _learner_on(domain: Strategies) -> Learner:
    if isinstance(domain, Treeplex):
        return CFR(domain, predictive=True)
    return RegretMatching(domain.dim, predictive=True)
