"""Two learners that play each other in the compiled loop, block by block."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import BLOCK_WORK
from ocofast._util.checks import Floats
from ocofast.games.payoffs import ROLES
from ocofast.learners.base import Learner

LONGEST_BLOCK = 2**16
MAX_AVERAGE = 50  # so that no weight within a block underflows
SHORT_BLOCK = 16  # in fewer rounds, loading the players costs more than playing them


class Sums:
    """What one player has summed over the rounds, for each member: see `abi/games.pxd`."""

    strategies: Any = 0.0
    losses: Any = 0.0
    incurred: Any = 0.0
    swaps: Any = 0.0


class Dynamics:
    """It changes the players, and cannot undo that. `losses` are as `Payoffs` holds them."""

    def __init__(
        self,
        players: Sequence[Learner],
        losses: Sequence[Any],
        alternate: bool,
        average: float,
        threads: int,
        keeps_swaps: bool = False,
    ) -> None:
        self.rounds, self.sums = 0, (Sums(), Sums())
        self._players, self._alternate, self._threads = players, alternate, threads
        self._average, self._unit, self._mass = average, 1, 0.0
        self._sides = [
            engine.Opponent(player, _for_engine(own), keeps_swaps)
            for player, own in zip(players, losses, strict=True)
        ]
        entries = losses[0].nnz * 4 if csr.is_sparse(losses[0]) else losses[0][0].size
        work = (players[0]._batch or 1) * entries // 4 + 4 * sum(each._work() for each in players)
        longest = max(BLOCK_WORK // work, min(SHORT_BLOCK, 8 * BLOCK_WORK // work))
        self.block_rounds = min(max(1, longest), LONGEST_BLOCK)

    def play(self, stops: NDArray[np.intp]) -> tuple[list[Floats], list[Floats]]:
        """Play up to the last of these rounds, which ascend and lie within one block.

        Returns each player's last and average strategies there: members x stops x actions.
        """
        # A power of two as the unit of time keeps the weights in range, and adds no rounding.
        unit = 1 << int(stops[-1]).bit_length()
        weights = (np.arange(self.rounds + 1.0, stops[-1] + 1.0) / unit) ** self._average
        kept, self._unit = math.pow(self._unit / unit, self._average), unit
        stops = stops - self.rounds
        row, column = self._players
        row._change(column._change, self._play_block, weights, stops)
        self.rounds += len(weights)

        masses = kept * self._mass + weights.cumsum()[stops - 1]
        self._mass, averages = masses[-1], []
        for side, sums in zip(self._sides, self.sums, strict=True):
            strategies = kept * sums.strategies + side.strategies
            averages.append(strategies / masses[:, None])
            sums.strategies = strategies[:, -1:]
            sums.losses = sums.losses + side.losses[:, 0]
            sums.incurred = sums.incurred + side.incurred[:, 0]
            if side.swaps is not None:
                sums.swaps = sums.swaps + side.swaps
        return [side.last for side in self._sides], averages

    def _play_block(self, weights: Floats, stops: NDArray[np.intp]) -> None:
        for player in self._players:
            player._expect("linear")
        row, column = self._sides
        failed = engine.play_game(
            row, column, weights, stops, self._alternate, self.rounds, self._threads
        )
        if failed is not None:
            t, k = self.rounds + failed[0], failed[1]
            self._players[k]._require_points(t - 1)
            self._players[1 - k]._require_points(t - 1)
            raise ValueError(f"for the {ROLES[k]} player, {self._players[k]._refusal(t)}")


def _for_engine(losses: Any) -> Any:
    return csr.compressed(losses, 0, losses.shape[0]) if csr.is_sparse(losses) else losses
