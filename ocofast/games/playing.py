"""`self_play`: two learners, each of which is the other's adversary."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._data.labels import with_names_if_moved
from ocofast._regret.curves import Checkpoints
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.linalg import vecdot
from ocofast._util.progress import progress_bar
from ocofast.games.dynamics import MAX_AVERAGE, Dynamics
from ocofast.games.payoffs import ROLES, Payoffs
from ocofast.games.result import SelfPlay
from ocofast.hindsight import least_linear_loss
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner


def self_play(
    players: Sequence[AnyLearner],
    payoffs: Any,
    rounds: int,
    *,
    alternate: bool = False,
    average: float = 0,
    checkpoints: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> SelfPlay:
    """Let copies of two learners play a game. Each sees the expected payoff of all its actions.

    Args:
        players: the row player and the column player. Batches pair up member by member, and a
            single learner meets each member of a batch.
        payoffs: the row player's in a zero-sum game, rows x columns, dense or sparse; or a tuple
            of each player's own. A stack, games x rows x columns, plays many games at once.
        rounds: how many to play.
        alternate: the row player learns first, and the column player answers its new strategy.
        average: round `t` has the weight `t ** average` in the averages. At most 50.
        checkpoints: the numbers of rounds after which the gaps go into the curves.
        rng: a seed or a NumPy `Generator`, for compiled rules that draw.
        threads: the most threads to use. It never changes the result.
        progress: show a tqdm bar.

    >>> from ocofast import OptimisticHedge
    >>> result = self_play([OptimisticHedge(2, 0.2)] * 2, [[3, -1], [-2, 1]], 1000)
    >>> result.last[0].round(4), bool(result.last_gap < 1e-9)
    (array([0.4286, 0.5714]), True)
    """
    learners = _read_players(players)
    rounds = checks.count(rounds, "rounds", most=2**53)
    experiment = Experiment(
        learners,
        Payoffs(payoffs, [each._names for each in learners]),
        rounds,
        checks.flag(alternate, "alternate"),
        checks.number(average, "average", zero=True, most=MAX_AVERAGE),
        thread_count(threads),
        rng,
    )
    stops = Checkpoints(() if checkpoints is None else checkpoints, 2 * experiment.pairs)
    stops.require_within(rounds)
    if not stops.lengths.all():
        raise ValueError("checkpoints must be at least 1: before the first round there is no gap")
    with progress_bar(progress, rounds) as advance:
        fields = experiment.run(stops, advance)
    if checkpoints is None:
        fields.update(checkpoints=None, gap_curve=None, last_gap_curve=None)
    return SelfPlay(experiment, **fields)


def _read_players(players: Any) -> list[Learner]:
    if not isinstance(players, Sequence) or isinstance(players, str):
        raise TypeError(f"players must be a pair of learners, not {players!r:.80}")
    if len(players) != 2:
        raise ValueError(f"players must be a pair of learners, not {len(players)} of them")
    learners = [as_learner(each, "each of players") for each in players]
    for role, learner in zip(ROLES, learners, strict=True):
        if learner._feedback != "full":
            raise ValueError(
                f"the {role} player is a bandit, but players must take the payoffs of all their "
                "actions: use Hedge in place of Exp3, for example"
            )
    row, column = (each._batch for each in learners)
    if row and column and row != column:
        raise ValueError(f"batches of players must have one size, not {row} and {column}")
    return learners


class Experiment:
    """All that decides the course of a `self_play`, so that it can be played again."""

    def __init__(
        self,
        players: list[Learner],
        payoffs: Payoffs,
        rounds: int,
        alternate: bool,
        average: float,
        threads: int,
        rng: Any,
    ) -> None:
        if (sizes := tuple(each.domain.dim for each in players)) != payoffs.shape[-2:]:
            raise ValueError(
                f"payoffs have shape {payoffs.shape}, but the row player has {sizes[0]} actions "
                f"and the column player {sizes[1]}"
            )
        self.batch = batch = players[0]._batch or players[1]._batch
        self.axes = payoffs.shape[:-2] + ((batch,) if batch else ())
        self.pairs = payoffs.games * (batch or 1)
        checks.fits_in_memory(8 * self.pairs * sum(sizes), "the results of so many games")
        self.players = [each._read(each._repeated, 1) for each in players]
        draws = rng is not None or any(each._takes_seed for each in players)
        self._seeds = checks.generator(rng).integers(2**63, size=2) if draws else (0, 0)
        self.payoffs, self.rounds, self._options = payoffs, rounds, (alternate, average, threads)

    def run(
        self, checkpoints: Checkpoints, advance: Callable[[int], object] | None
    ) -> dict[str, Any]:
        """Returns the fields of the result."""
        players, dynamics = self._begin(keeps_swaps=False)
        curves = np.empty((2, self.pairs, len(checkpoints.lengths)))
        for start, end in self._blocks(dynamics):
            wanted, places = checkpoints.within(start, end - start)
            stops = np.union1d(start + wanted, end)
            last, average = dynamics.play(stops)
            if len(wanted) or end == self.rounds:
                gaps = np.array([self._gaps(average), self._gaps(last)])
                curves[..., places] = gaps[..., stops.searchsorted(start + wanted)]
            if advance:
                advance(end - start)
        for player in players:
            if straying := player._straying():
                raise ValueError(straying)
        self._incurred = [_finite(sums.incurred) for sums in dynamics.sums]
        regrets = (
            sums.incurred - least_linear_loss(player.domain, _finite(sums.losses))
            for player, sums in zip(players, dynamics.sums, strict=True)
        )
        return {
            "checkpoints": checkpoints.lengths,
            "last": self._strategies(last),
            "average": self._strategies(average),
            "regret": tuple(map(self._shaped, regrets)),
            "gap": self._shaped(gaps[0, :, -1]),
            "last_gap": self._shaped(gaps[1, :, -1]),
            "gap_curve": self._shaped(curves[0]),
            "last_gap_curve": self._shaped(curves[1]),
        }

    def swap_regrets(self) -> tuple[Any, Any]:
        """The blocks are those of `run`, because rounding alone can change a game's course."""
        squares = sum(each.domain.dim**2 for each in self.players)
        checks.fits_in_memory(8 * self.pairs * squares, "swap regret")
        _, dynamics = self._begin(keeps_swaps=True)
        for _, end in self._blocks(dynamics):
            dynamics.play(np.array([end]))
        if not np.array_equal(self._incurred, [sums.incurred for sums in dynamics.sums]):
            raise ValueError(
                "swap regret is found by playing the game again, but the players did not repeat "
                "themselves: a learner of your own must hold its own random generator"
            )
        row, column = (
            self._shaped((swaps.diagonal(0, 1, 2) - swaps.min(axis=2)).sum(axis=1))
            for swaps in (sums.swaps for sums in dynamics.sums)
        )
        return row, column

    def _begin(self, keeps_swaps: bool) -> tuple[list[Learner], Dynamics]:
        players = [each._repeated(self.pairs // (each._batch or 1)) for each in self.players]
        for player, seed in zip(players, self._seeds, strict=True):
            if player._takes_seed:
                player._seed(np.random.default_rng(seed).spawn(self.payoffs.games))
        return players, Dynamics(players, self.payoffs.losses, *self._options, keeps_swaps)

    def _blocks(self, dynamics: Dynamics) -> Iterator[tuple[int, int]]:
        for start in range(0, self.rounds, dynamics.block_rounds):
            yield start, min(start + dynamics.block_rounds, self.rounds)

    def _gaps(self, strategies: list[Floats]) -> Floats:
        """What best responses gain, for each pair and stop."""
        games, gaps = self.payoffs.games, np.zeros(strategies[0].shape[:2])
        for k, player in enumerate(self.players):
            own, other = strategies[k], strategies[1 - k]
            losses = self.payoffs.losses_against(k, other.reshape(games, -1, other.shape[-1]))
            least = least_linear_loss(player.domain, _finite(losses.reshape(-1, own.shape[-1])))
            gaps += vecdot(own, losses.reshape(own.shape)) - least.reshape(gaps.shape)
        return np.where(np.isfinite(gaps), np.maximum(gaps, 0), gaps)

    def _shaped(self, values: Floats) -> Any:
        """With an axis for the games and one for the members, where those exist."""
        shaped = values.reshape(self.axes + values.shape[1:]).copy()
        return shaped if shaped.ndim else float(shaped)

    def _strategies(self, at_stops: list[Floats]) -> tuple[Any, Any]:
        row, column = (
            with_names_if_moved(self._shaped(each[:, -1]), names, *given)
            for each, names, given in zip(
                at_stops, self.payoffs.names, self.payoffs.given_names, strict=True
            )
        )
        return row, column


def _finite(sums: Floats) -> Floats:
    if not np.isfinite(sums).all():
        raise ValueError("the sums of the payoffs overflow: scale them down")
    return np.ascontiguousarray(sums)
