"""Running totals at checkpoints, kept as the blocks go by."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import Block
from ocofast._regret.prefixes import LinearPrefixes, Prefixes
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.domains import Domain


class Checkpoints:
    """The lengths of some prefixes, in the user's order."""

    def __init__(self, checkpoints: ArrayLike, members: int) -> None:
        if isinstance(checkpoints, range):
            _require_room(len(checkpoints), members)
            checkpoints = np.arange(checkpoints.start, checkpoints.stop, checkpoints.step)
        lengths = checks.real_array(checkpoints, "checkpoints")
        _require_room(lengths.size, members)
        if lengths.ndim != 1:
            raise ValueError(f"checkpoints must be a list of rounds, not of shape {lengths.shape}")
        whole = (lengths >= 0) & (lengths < 2**62) & (lengths == np.floor(lengths))
        if lengths.dtype == bool or not whole.all():
            raise ValueError(
                f"checkpoints must be whole numbers of rounds, not {lengths[whole.argmin()]}"
            )
        self.lengths = lengths.astype(np.intp)
        self.lengths.flags.writeable = False  # a result hands them out, and reads them later
        self._order = np.argsort(self.lengths, kind="stable")
        self._stops = self.lengths[self._order]

    def require_within(self, rounds: int) -> None:
        if len(self._stops) and self._stops[-1] > rounds:
            raise ValueError(f"checkpoints go up to {self._stops[-1]}, beyond the {rounds} rounds")

    def within(self, start: int, rounds: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Those that end in a block: how far into it, ascending, and their places in the list."""
        first, last = self._stops.searchsorted([start, start + rounds], "right")
        return self._stops[first:last] - start, self._order[first:last]


class LossCurve:
    """Each member's loss on each prefix."""

    def __init__(self, checkpoints: Checkpoints, members: int) -> None:
        self.values = np.zeros((members, len(checkpoints.lengths)))
        self._checkpoints, self._rounds, self._sums = checkpoints, 0, engine.empty_sums(members)

    def extend(self, losses: Floats) -> None:
        """With the losses of a block: members x rounds."""
        stops, places = self._checkpoints.within(self._rounds, losses.shape[1])
        self._rounds += losses.shape[1]
        rows = np.ascontiguousarray(losses.T)
        self.values[:, places] = engine.running_sums(rows, stops, self._sums).T


class BestCurve:
    """The least loss on each prefix. Neighbouring rows of `values` may share a sequence."""

    def __init__(
        self, checkpoints: Checkpoints, rows: int, start: Callable[[Block], Prefixes]
    ) -> None:
        """`start` is given the first block."""
        self.values = np.zeros((rows, len(checkpoints.lengths)))
        self._checkpoints, self._rounds, self._start = checkpoints, 0, start
        self._prefixes: Prefixes | None = None

    def extend(self, block: Block) -> None:
        stops, places = self._checkpoints.within(self._rounds, block.rounds)
        self._rounds += block.rounds
        if not isinstance(block.x, engine.Sparse):
            self._take(block, stops, places)
            return
        rows = csr.as_scipy(block.x)  # their sum up to each stop is one dense round
        for k, (start, stop) in enumerate(itertools.pairwise([0, *stops, block.rounds])):
            summed, place = Block("linear", rows[start:stop].sum(axis=0)[None]), places[k : k + 1]
            self._take(summed, np.ones_like(place), place)

    def _take(self, block: Block, stops: NDArray[np.intp], places: NDArray[np.intp]) -> None:
        if block.x.ndim == 2:
            block = block._replace(x=block.x[None])
        self._prefixes = self._prefixes or self._start(block)
        least = self._prefixes.extend(block, stops)
        self.values[:, places] = np.repeat(least, len(self.values) // len(least), axis=0)


class Curve:
    """A run's loss on each prefix and, while the losses are linear, the best point's."""

    def __init__(self, checkpoints: ArrayLike, domain: Domain, members: int) -> None:
        stops = Checkpoints(checkpoints, members)
        self.checkpoints, self.require_within = stops.lengths, stops.require_within
        self._learner = LossCurve(stops, members)
        self._best = BestCurve(stops, members, lambda block: LinearPrefixes(domain, len(block.x)))
        self.learner_losses, self.best_losses = self._learner.values, self._best.values

    def extend(self, block: Block, losses: Floats) -> None:
        self._learner.extend(losses)
        if block.kind == "linear":
            self._best.extend(block)


def _require_room(checkpoints: int, members: int) -> None:
    checks.fits_in_memory((4 + 3 * members) * checkpoints, "the curve at these checkpoints")
