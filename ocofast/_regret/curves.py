"""Running totals at checkpoints, kept as the blocks go by."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.hindsight import least_linear_loss


class Curve:
    """The learner's loss on each prefix and, while the losses are linear, the best point's."""

    def __init__(self, checkpoints: ArrayLike, domain: Domain, members: int) -> None:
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
        self.checkpoints = lengths.astype(np.intp)
        self.checkpoints.flags.writeable = False  # a result hands them out, and reads them later
        self.order = np.argsort(self.checkpoints, kind="stable")
        self.stops = self.checkpoints[self.order]
        self.learner_losses = np.zeros((members, len(lengths)))
        self.best_losses = np.zeros((members, len(lengths)))
        self._domain, self._rounds = domain, 0
        self._carried_losses = engine.empty_sums(members)
        self._carried_columns: list[Floats] = []

    @property
    def regrets(self) -> Floats:
        return self.learner_losses - self.best_losses

    def require_within(self, rounds: int) -> None:
        if len(self.stops) and self.stops[-1] > rounds:
            raise ValueError(f"checkpoints go up to {self.stops[-1]}, beyond the {rounds} rounds")

    def extend(self, block: Block, losses: Floats) -> None:
        """With the losses of a block: members x rounds."""
        first, last = self.stops.searchsorted([self._rounds, self._rounds + block.rounds], "right")
        stops, places = self.stops[first:last] - self._rounds, self.order[first:last]
        self._rounds += block.rounds
        rows = np.ascontiguousarray(losses.T)
        self.learner_losses[:, places] = engine.running_sums(rows, stops, self._carried_losses).T
        if block.kind != "linear":
            return
        if isinstance(block.x, engine.Sparse):
            self.best_losses[:, places] = self._best_of_sparse(csr.as_scipy(block.x), stops)
            return
        sequences = block.x if block.x.ndim == 3 else block.x[None]
        if not self._carried_columns:
            self._carried_columns = [engine.empty_sums(self._domain.dim) for _ in sequences]
        best_losses = [
            least_linear_loss(self._domain, engine.running_sums(x, stops, carried))
            for x, carried in zip(sequences, self._carried_columns, strict=True)
        ]
        self.best_losses[:, places] = np.repeat(best_losses, len(losses) // len(sequences), 0)

    def _best_of_sparse(self, rows: Any, stops: Any) -> Floats:
        self._carried_columns = self._carried_columns or [engine.empty_sums(self._domain.dim)]
        best_losses: list[float] = []
        for start, stop in itertools.pairwise([0, *stops, rows.shape[0]]):
            added = rows[start:stop].sum(axis=0)[None]
            sums = engine.running_sums(added, np.ones(1, np.intp), self._carried_columns[0])
            best_losses.extend(least_linear_loss(self._domain, sums))
        return np.array(best_losses[:-1])


def _require_room(checkpoints: int, members: int) -> None:
    checks.fits_in_memory((4 + 3 * members) * checkpoints, "the curve at these checkpoints")
