"""Feeding a learner its losses block by block, and recording what happens."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ocofast import _checks
from ocofast._callbacks import Witness, play_adversary, play_function
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._config import thread_count
from ocofast._data import BLOCK_ENTRIES, Block, vertices
from ocofast.losses import Adversary, DataLosses, Function, Losses, require_finite

if TYPE_CHECKING:
    from ocofast.learners.base import Learner

BLOCK_WORK = 2**25  # Ctrl-C is noticed between blocks
SMALL_WORK = 2**14  # below this, even asking how many threads there are is a cost
ONE_CALL = Block("function", np.empty((1, 0)))


class Ruin(ValueError):
    """A point's wealth is not positive, so `LogWealth` has no value there."""


class Sheet:
    """What is recorded of each round. An array is members x rounds, or None if not wanted."""

    FIELDS = ("actions", "losses", "mean_losses", "predictions", "weights")

    losses: Floats | None = None
    mean_losses: Floats | None = None  # in a simulation
    predictions: Floats | None = None
    weights: Floats | None = None
    actions: Floats | None = None

    def __init__(self, **arrays: Floats | None) -> None:
        self.__dict__ = arrays

    def __getitem__(self, rounds: slice) -> "Sheet":
        part = Sheet()
        for name, array in vars(self).items():
            setattr(part, name, array[:, rounds])
        return part


def rounds_per_block(dim: int, sequences: int = 1, work: int = 1) -> int:
    """Few enough that a converted block is small and quickly played; enough to share out."""
    entries = dim * sequences
    by_memory = max(BLOCK_ENTRIES // max(entries, 3), min(64, 4 * BLOCK_ENTRIES // entries))
    return max(1, min(by_memory, BLOCK_WORK // work))


class Blocks(NamedTuple):
    """How losses are cut up for one learner."""

    work: int
    sparse_members: int

    def __call__(self, losses: DataLosses, threads: int = 1) -> Iterator[tuple[int, Block]]:
        shape = losses.x.shape
        step = rounds_per_block(shape[-1], shape[0] if len(shape) == 3 else 1, self.work)
        return losses._blocks(step, self.sparse_members, threads)


class Match:
    """One call's worth of rounds between a learner and its losses."""

    # Each is called with every block once it is played, and what was recorded of its rounds.
    listeners: tuple[Callable[[Block, Sheet], object], ...] = ()
    needs_losses = False  # a listener reads them, whether or not they are recorded
    function: Function | None = None  # the round whose tangent is played, for an exact learner
    witness: Witness  # of the last Function that was played
    feedback = "full"  # or one of the kernel's ways of combining forecasts
    stray: str | None = None  # how a user's learner has left its domain
    inner: Sequence["Match"] = ()  # those of the learners inside this one

    def __init__(
        self,
        learner: "Learner",
        *,
        record: str = "totals",
        rngs: Sequence["np.random.Generator"] = (),
        threads: int | None = None,
        subject: str = "losses",
        keeps_sums: bool = True,
    ) -> None:
        """`rngs` draw the actions: there is one for all members, or one for each sequence."""
        self.learner, self.record, self.rngs, self.subject = learner, record, rngs, subject
        self.members = learner._batch or 1
        self.ledger = engine.Ledger(self.members, learner.domain.dim, keeps_sums)
        self.rounds, self.names = 0, learner._names
        self.blocks = Blocks(learner._work(), self.members * learner._takes_sparse)
        self._threads = threads

    def noise(self, block: Block) -> Floats:
        draws = [self.learner._noise(rng, block.rounds) for rng in self.rngs]
        return draws[0] if len(draws) == 1 else np.stack(draws)

    def threads(self, entries: int) -> int:
        if self._threads is None and self.members * entries > SMALL_WORK:
            self._threads = thread_count()
        return self._threads or 1

    def matched(self, losses: Losses) -> Losses:
        """The losses with their columns in the order in which the learner first saw them."""
        matched = losses._matched(self.names, self.subject)
        self.names = matched._names or self.names
        return matched

    def play(self, losses: Losses) -> Sheet:
        """Play one sequence. The caller holds the learner's lock, and undoes a failure."""
        sheet = self._blank_sheet(losses)
        if isinstance(losses, DataLosses):
            self._play_data(losses, sheet)
        elif isinstance(losses, Adversary):
            play_adversary(self, losses, sheet)
            self.names = losses._names  # its answers may have been labelled
        elif isinstance(losses, Function):
            self.witness = play_function(self, losses, sheet)
        else:
            raise TypeError(f"{type(losses).__name__} is not a loss that can be played")
        return sheet

    def _blank_sheet(self, losses: Losses) -> Sheet:
        sheet = Sheet()
        if self.record == "totals":
            return sheet
        shape, dim = (self.members, len(losses)), self.learner.domain.dim
        width = 1 + dim * (self.record == "weights") + math.prod(self.learner._action_shape)
        _checks.fits_in_memory(shape[0] * shape[1] * width, f"record={self.record!r}")
        sheet.losses = np.empty(shape)
        if getattr(losses, "y", None) is not None:
            sheet.predictions = np.empty(shape)
        if self.record == "weights":
            sheet.weights = np.empty((*shape, dim))
        if self.rngs:
            sheet.actions = np.empty(shape + self.learner._action_shape)
        return sheet

    def _play_data(self, losses: DataLosses, sheet: Sheet) -> None:
        batch, shape = self.learner._batch, losses.x.shape
        if len(shape) == 3 and shape[0] != batch:
            wanted = f"(rounds, {losses.dim})"
            wanted += f" or ({batch}, rounds, {losses.dim})" if batch else ""
            raise ValueError(f"losses have shape {shape}, but this learner needs shape {wanted}")
        threads = self.threads(math.prod(shape)) if shape[-2] > 1 else 1
        for start, block in self.blocks(losses, threads):
            whole = block.rounds == shape[-2]
            self.play_block(block, sheet if whole else sheet[start : start + block.rounds])

    def play_block(self, block: Block, sheet: Sheet) -> None:
        if self.needs_losses and sheet.losses is None:
            sheet = copy.copy(sheet)
            sheet.losses = np.empty((block.rounds, self.members)).T
        failed = self.learner._play(block, sheet, self)
        if failed is not None:
            self._explain(block, failed)
        self._finish(block, sheet)

    def _finish(self, block: Block, sheet: Sheet) -> None:
        self.rounds += block.rounds
        for listener in self.listeners:
            listener(block, sheet)

    def settle(
        self,
        block: Block,
        sheet: Sheet,
        points: Any,
        losses: Any = None,
        predictions: Any = None,
    ) -> int | None:
        """Do the kernel's books for a block that Python played. Returns the round that failed.

        `points` is members x rounds x dim. If their losses are known, it is needed only to record
        it, to draw from it, or to take its mean loss.
        """
        played, actions, mean_losses = points, None, None
        if self.rngs:
            actions = engine.draw(np.ascontiguousarray(points), self.noise(block))
            played, losses = vertices(actions, block.x.shape[-1]), None
        if losses is None:
            charges = map(engine.charge_points, block.for_each(self.members), played)
            losses, predictions = zip(*charges, strict=True)
        with np.errstate(over="ignore", invalid="ignore"):
            if not self.ledger.add(losses):
                finite = np.isfinite(losses).all(axis=0)
                return block.rounds if finite.all() else int(finite.argmin())
        if block.means is not None:
            mean_losses = np.einsum("mtd,td->mt", played, block.means)
        found = actions, losses, mean_losses, predictions, points
        for name, values in zip(Sheet.FIELDS, found, strict=True):
            if (column := getattr(sheet, name)) is not None:
                column[...] = values
        self.ledger.observe(block)
        return None

    def settle_values(self, values: list[float], sheet: Sheet) -> None:
        """Do the books for one round of a `Function`, given its value for each member."""
        losses = [[value] for value in values]
        if not self.ledger.add(losses):
            raise ValueError(self.learner._refusal(self.rounds))
        if sheet.losses is not None:
            sheet.losses[...] = losses
        elif self.needs_losses:
            sheet.losses = np.array(losses)
        self._finish(ONE_CALL, sheet)

    def of_tangents(self) -> "Match":
        """The match in which the learner plays a `Function`'s tangents, from here on."""
        tangents = Match(self.learner, rngs=self.rngs, threads=1, keeps_sums=False)
        tangents.rounds, tangents.inner = self.rounds, self.inner
        return tangents

    def _explain(self, block: Block, failed: int) -> NoReturn:
        """Raise the error for a block whose round `failed` had no finite loss."""
        if self.feedback == "full":  # among forecasts, NaN means absent
            require_finite(block, self.rounds, self.subject, last=failed)
        t = self.rounds + min(failed, block.rounds - 1)
        if block.kind == "log_wealth" and failed < block.rounds:
            hint = "" if self.learner._feedback == "full" else f", or {self.learner._refusal(t)}"
            raise Ruin(f"LogWealth needs w . x to be positive, but in round {t} it is not{hint}")
        raise ValueError(self.learner._refusal(t))
