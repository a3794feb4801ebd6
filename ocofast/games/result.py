"""What `self_play` returns."""

import functools
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ocofast._solvers.problem import Unsolved
from ocofast._util.checks import Floats, PerMember, Recorded
from ocofast._util.summary import figure, settings, summary
from ocofast.domains import Simplex
from ocofast.games.payoffs import ROLES, Payoffs
from ocofast.learners.base import Learner


class Replayable(Protocol):
    """The call that gave a result."""

    players: list[Learner]
    payoffs: Payoffs
    batch: int | None
    rounds: int

    def swap_regrets(self) -> tuple[PerMember, PerMember]: ...


class SelfPlay:
    """How two learners played a game. A pair is (row, column).

    Each figure has leading axes for the games and then the members, where those exist. On an
    unbounded domain, regrets and gaps may be infinite.
    """

    rounds: int
    checkpoints: NDArray[np.intp] | None
    last: tuple[Floats, Floats]
    """The strategies that were played in the last round."""
    average: tuple[Floats, Floats]
    """The weighted means of the strategies."""
    learner_name: str
    rates: dict[str, Floats]
    """The parameters that make the players batches."""

    def __init__(
        self,
        experiment: Replayable,
        checkpoints: NDArray[np.intp] | None,
        last: tuple[Floats, Floats],
        average: tuple[Floats, Floats],
        **figures: Any,
    ) -> None:
        self.rounds, self.checkpoints = experiment.rounds, checkpoints
        self.last, self.average = last, average
        self._experiment, self._figures = experiment, figures
        self._members, (row, column) = experiment.batch or 1, experiment.players
        self.learner_name = " against ".join(dict.fromkeys((row._title, column._title)))
        self.rates = _of_both(row._rates(), column._rates())
        self._settings = _of_both(settings(row), settings(column))

    @property
    def regret(self) -> tuple[PerMember, PerMember]:
        """Each player's cumulative regret against its best fixed strategy."""
        return self._proven("regret")

    @functools.cached_property
    def swap_regret(self) -> tuple[PerMember, PerMember]:
        """Each player's regret against the best map of its actions. First use replays the game."""
        for role, player in zip(ROLES, self._experiment.players, strict=True):
            if not isinstance(player.domain, Simplex):
                raise ValueError(
                    f"swap regret needs simplices, but the {role} player is on {player.domain!r}"
                )
        return self._experiment.swap_regrets()

    @property
    def gap(self) -> PerMember:
        """The Nash gap of `average`: the total that the players could gain by best responses."""
        return self._proven("gap")

    @property
    def last_gap(self) -> PerMember:
        """The Nash gap of `last`."""
        return self._proven("last_gap")

    @property
    def gap_curve(self) -> Recorded:
        """`gap` at each checkpoint, or None without checkpoints."""
        return self._proven("gap_curve")

    @property
    def last_gap_curve(self) -> Recorded:
        """`last_gap` at each checkpoint, or None without checkpoints."""
        return self._proven("last_gap_curve")

    def _proven(self, name: str) -> Any:
        if (values := self._figures[name]) is not None and np.isneginf(values).any():
            raise Unsolved(f"{name} needs a best response that the solver could not prove")
        return values

    def __repr__(self) -> str:
        figures = {name: self._figures[name] for name in ("gap", "last_gap")}
        for role, regret in zip(ROLES, self._figures["regret"], strict=True):
            figures[f"{role} regret"] = regret
        rows = {
            name: "unproven" if np.isneginf(values).any() else figure(np.squeeze(np.ravel(values)))
            for name, values in figures.items()
        }
        payoffs = self._experiment.payoffs
        kind = "zero-sum" if payoffs.is_zero_sum else "general-sum"
        games = f"a {kind} game" if payoffs.games == 1 else f"{payoffs.games:,} {kind} games"
        return summary(f"SelfPlay of {self.learner_name}, {self.rounds:,} rounds of {games}", rows)


def _of_both(row: dict[str, Any], column: dict[str, Any]) -> dict[str, Any]:
    """The players' parameters. Each says whose it is, unless they have it in common."""
    return {
        name if np.array_equal(row.get(name, ()), column.get(name, ())) else f"{role} {name}": value
        for role, own in zip(ROLES, (row, column), strict=True)
        for name, value in own.items()
    }
