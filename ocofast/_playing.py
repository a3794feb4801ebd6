"""Feeding a learner its losses block by block, and recording what happens."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._config import thread_count
from ocofast._data import BLOCK_ENTRIES, Block, order_by_name
from ocofast.losses import Adversary, DataLosses, Function, Losses, require_finite

if TYPE_CHECKING:
    from ocofast.learners.base import Learner

BLOCK_WORK = 2**25  # Ctrl-C is noticed between blocks
SMALL_WORK = 2**14  # below this, even asking how many threads there are is a cost


class Sheet:
    """What is recorded of each round. An array is members x rounds, or None if not wanted."""

    __slots__ = ("actions", "losses", "predictions", "weights")

    def __init__(self) -> None:
        self.losses: Floats | None = None
        self.predictions: Floats | None = None
        self.weights: Floats | None = None
        self.actions: Floats | None = None

    def __getitem__(self, rounds: slice) -> "Sheet":
        part = Sheet()
        for name in self.__slots__:
            if (array := getattr(self, name)) is not None:
                setattr(part, name, array[:, rounds])
        return part


def rounds_per_block(dim: int, sequences: int = 1, work: int = 1) -> int:
    """Few enough that a converted block is small and quickly played; enough to share out."""
    entries = dim * sequences
    by_memory = max(BLOCK_ENTRIES // max(entries, 3), min(64, 4 * BLOCK_ENTRIES // entries))
    return max(1, min(by_memory, BLOCK_WORK // work))


class Match:
    """One call's worth of rounds between a learner and its losses."""

    # Each is called with every block once it is played, and the losses of its rounds.
    listeners: tuple[Callable[[Block, Sheet], None], ...] = ()
    needs_losses = False  # a listener reads them, whether or not they are recorded
    function: Function | None = None  # the round whose tangent is played, for an exact learner

    def __init__(
        self,
        learner: "Learner",
        *,
        record: str = "totals",
        rng: "np.random.Generator | None" = None,
        threads: int | None = None,
        subject: str = "losses",
    ) -> None:
        self.learner, self.record, self.rng, self.subject = learner, record, rng, subject
        self.members = learner._batch or 1
        self.ledger = engine.Ledger(self.members, learner.domain.dim)
        self.rounds, self.names = 0, learner._names
        self._threads = threads

    def threads(self, block: Block) -> int:
        if self._threads is None and self.members * block.x.size > SMALL_WORK:
            self._threads = thread_count()
        return self._threads or 1

    def matched(self, losses: Losses) -> Losses:
        """The losses with their columns in the order in which the learner first saw them."""
        if not isinstance(losses, DataLosses) or losses._names is None:
            return losses
        self.names = self.names or losses._names
        matched = copy.copy(losses)
        matched._order = order_by_name(losses._names, self.names, self.subject)
        return matched

    def play(self, losses: Losses) -> Sheet:
        """Play one sequence. The caller holds the learner's lock, and undoes a failure."""
        sheet = self._blank_sheet(losses)
        if isinstance(losses, DataLosses):
            self._play_data(losses, sheet)
        elif isinstance(losses, Adversary):
            for t in range(len(losses)):
                x = losses._respond(t, self.learner.weights)[..., None, :]
                self._play_block(Block("linear", x), sheet[t : t + 1])
        elif isinstance(losses, Function):
            for t in range(len(losses)):
                self._play_function(losses, t, sheet[t : t + 1])
        else:
            raise TypeError(f"{type(losses).__name__} is not a loss that can be played")
        return sheet

    def _blank_sheet(self, losses: Losses) -> Sheet:
        sheet = Sheet()
        if self.record == "totals":
            return sheet
        shape, dim = (self.members, len(losses)), self.learner.domain.dim
        width = 1 + dim * (self.record == "weights")
        _checks.fits_in_memory(shape[0] * shape[1] * width, f"record={self.record!r}")
        sheet.losses = np.empty(shape)
        if getattr(losses, "y", None) is not None:
            sheet.predictions = np.empty(shape)
        if self.record == "weights":
            sheet.weights = np.empty((*shape, dim))
        if self.rng is not None:
            sheet.actions = np.empty(shape)
        return sheet

    def _play_data(self, losses: DataLosses, sheet: Sheet) -> None:
        learner, sequences = self.learner, 1
        if len(shape := losses.x.shape) == 3 and (sequences := shape[0]) != learner._batch:
            wanted = f"(rounds, {losses.dim})"
            wanted += f" or ({learner._batch}, rounds, {losses.dim})" if learner._batch else ""
            raise ValueError(f"losses have shape {shape}, but this learner needs shape {wanted}")
        step = rounds_per_block(losses.dim, sequences, learner._work())
        for start, block in losses._blocks(step):
            self._play_block(block, sheet if step >= len(losses) else sheet[start : start + step])

    def _play_block(self, block: Block, sheet: Sheet) -> None:
        if self.needs_losses and sheet.losses is None:
            sheet = Sheet()
            sheet.losses = np.empty((self.members, block.rounds))
        failed = self.learner._play(block, sheet, self)
        if failed is not None:
            self._explain(block, failed)
        self._finish(block, sheet)

    def _finish(self, block: Block, sheet: Sheet) -> None:
        self.rounds += block.rounds
        for listener in self.listeners:
            listener(block, sheet)

    def _play_function(self, losses: Function, t: int, sheet: Sheet) -> None:
        """The learner plays the tangent at its point, but is charged the function's value."""
        learner = self.learner
        points = np.atleast_2d(learner.weights)
        values, gradients = map(
            np.array, zip(*(losses._evaluate(t, w) for w in points), strict=True)
        )
        block = Block("linear", gradients[:, None] if learner._batch else gradients)
        tangent = Match(learner, rng=self.rng, threads=1)
        tangent.rounds, tangent.function = self.rounds, losses[t] if learner._exact else None
        if self.rng is not None and sheet.actions is None:
            sheet.actions = np.empty((self.members, 1))
        tangent._play_block(block, sheet)
        if sheet.actions is not None:
            vertices = np.arange(points.shape[1]) == sheet.actions
            values = np.array([losses._evaluate(t, vertex * 1.0)[0] for vertex in vertices])
        if sheet.losses is None:
            sheet.losses = np.empty((self.members, 1))
        sheet.losses[:, 0] = values
        if not self.ledger.add(values, tangent.ledger.evidence):
            self._explain(block, 1)
        self._finish(block._replace(kind="function"), sheet)

    def _explain(self, block: Block, failed: int) -> NoReturn:
        """Raise the error for a block whose round `failed` had no finite loss."""
        require_finite(block.part(slice(failed + 1)), self.rounds, self.subject)
        t = self.rounds + min(failed, block.rounds - 1)
        if block.kind == "log_wealth" and failed < block.rounds:
            raise ValueError(f"LogWealth needs w . x to be positive, but in round {t} it is not")
        raise ValueError(
            f"the loss or the weights overflow by round {t}{self.learner._overflow_hint()}"
        )
