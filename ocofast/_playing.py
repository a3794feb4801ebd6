"""Feeding a learner its losses block by block, and recording what happens."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._config import thread_count
from ocofast._data import BLOCK_ENTRIES, Block, kept_names, order_by_name
from ocofast.losses import Adversary, DataLosses, Function, Losses, charge, require_finite

if TYPE_CHECKING:
    from ocofast.learners.bandits import Bandit
    from ocofast.learners.base import Learner

BLOCK_WORK = 2**25  # Ctrl-C is noticed between blocks
SMALL_WORK = 2**14  # below this, even asking how many threads there are is a cost


class Sheet:
    """What is recorded of each round. An array is members x rounds, or None if not wanted."""

    FIELDS = ("actions", "losses", "mean_losses", "predictions", "weights")

    losses: Floats | None = None
    mean_losses: Floats | None = None  # in a simulation
    predictions: Floats | None = None
    weights: Floats | None = None
    actions: Floats | None = None

    def __getitem__(self, rounds: slice) -> "Sheet":
        part = Sheet()
        part.__dict__.update((name, array[:, rounds]) for name, array in vars(self).items())
        return part


def drawn_by(weights: Floats, uniform: float | Floats) -> Any:
    """For each distribution, the first index at which its running sum passes `uniform`."""
    cumulative = weights.cumsum(axis=-1)
    return (cumulative <= np.expand_dims(uniform, -1) * cumulative[..., -1:]).sum(axis=-1)


def rounds_per_block(dim: int, sequences: int = 1, work: int = 1) -> int:
    """Few enough that a converted block is small and quickly played; enough to share out."""
    entries = dim * sequences
    by_memory = max(BLOCK_ENTRIES // max(entries, 3), min(64, 4 * BLOCK_ENTRIES // entries))
    return max(1, min(by_memory, BLOCK_WORK // work))


class Blocks(NamedTuple):
    """How losses are cut up for one learner."""

    work: int
    sparse_members: int

    def __call__(self, losses: DataLosses) -> Iterator[tuple[int, Block]]:
        shape = losses.x.shape
        step = rounds_per_block(shape[-1], shape[0] if len(shape) == 3 else 1, self.work)
        return losses._blocks(step, self.sparse_members)


class Probes:
    """Some answers of a `Function`, spread over its rounds, to tell later if it has changed."""

    MOST = 64

    def __init__(self) -> None:
        self._answers: list[tuple[int, Floats, float]] = []
        self._spacing = 1

    def note(self, t: int, w: Floats, value: float) -> None:
        if t % self._spacing == 0:
            self._answers.append((t, w, value))
        if len(self._answers) > self.MOST:
            self._answers, self._spacing = self._answers[::2], 2 * self._spacing

    def still_hold(self, function: Function) -> bool:
        return all(
            math.isclose(function._evaluate(t, w)[0], value, rel_tol=1e-12)
            for t, w, value in self._answers
        )


class Match:
    """One call's worth of rounds between a learner and its losses."""

    # Each is called with every block once it is played, and what was recorded of its rounds.
    listeners: tuple[Callable[[Block, Sheet], object], ...] = ()
    needs_losses = False  # a listener reads them, whether or not they are recorded
    function: Function | None = None  # the round whose tangent is played, for an exact learner
    probes: Probes  # of the last Function that was played
    feedback = "full"  # or one of the kernel's ways of combining forecasts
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

    def threads(self, block: Block) -> int:
        if self._threads is None and self.members * block.x.size > SMALL_WORK:
            self._threads = thread_count()
        return self._threads or 1

    def matched(self, losses: Losses) -> Losses:
        """The losses with their columns in the order in which the learner first saw them."""
        if not isinstance(losses, DataLosses) or losses._names is None:
            return losses
        self.names = kept_names(self.names, losses._names) or ()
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
                self.play_block(Block("linear", x), sheet[t : t + 1])
        elif isinstance(losses, Function):
            self.probes = Probes()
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
        for start, block in self.blocks(losses):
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

    def recorded(self, block: Block) -> Sheet:
        """Play a block, and return a new sheet of its losses and weights."""
        sheet = Sheet()
        sheet.losses = np.empty((self.members, block.rounds))
        sheet.weights = np.empty((self.members, block.rounds, self.learner.domain.dim))
        self.play_block(block, sheet)
        return sheet

    def _finish(self, block: Block, sheet: Sheet) -> None:
        self.rounds += block.rounds
        for listener in self.listeners:
            listener(block, sheet)

    def settle(
        self,
        block: Block,
        sheet: Sheet,
        points: Any,
        evidence: Any = 0.0,
        losses: Any = None,
        predictions: Any = None,
    ) -> int | None:
        """Do the kernel's books for a block that Python played. Returns the round that failed.

        `points` is members x rounds x dim. If their losses are known, it is needed only to record
        it, to draw from it, or to take its mean loss.
        """
        played, blocks = points, block.for_each(self.members)
        actions = mean_losses = None
        if self.rngs:
            actions = drawn_by(np.asarray(points), self.noise(block))
            played, losses = 1.0 * (actions[..., None] == np.arange(block.x.shape[-1])), None
        if losses is None:
            with np.errstate(all="ignore"):
                losses, _, predictions = zip(*map(charge, blocks, played), strict=True)
        if not (finite := np.isfinite(losses).all(axis=0)).all():
            return int(finite.argmin())
        if block.means is not None:
            mean_losses = np.einsum("mtd,td->mt", played, block.means)
        found = actions, losses, mean_losses, predictions, points
        for name, values in zip(Sheet.FIELDS, found, strict=True):
            if (column := getattr(sheet, name)) is not None:
                column[...] = values
        self.ledger.observe(block)
        with np.errstate(over="ignore"):
            return None if self.ledger.add(np.sum(losses, axis=1), evidence) else block.rounds

    def _play_function(self, losses: Function, t: int, sheet: Sheet) -> None:
        if self.learner._feedback == "full":
            values, evidence = self._play_tangent(losses, t, sheet)
        else:
            values, evidence = self._play_blind(losses, t, sheet), 0.0
        if sheet.losses is None:
            sheet.losses = np.empty((self.members, 1))
        sheet.losses[:, 0] = values
        if not self.ledger.add(values, evidence):
            raise ValueError(self.learner._refusal(self.rounds))
        self._finish(Block("function", np.empty((1, 0))), sheet)

    def _values(self, losses: Function, t: int, actions: Any) -> Floats:
        """Of each member's action: a point, or the index of a vertex."""
        if not self.learner._action_shape:
            actions = 1.0 * (np.reshape(actions, (-1, 1)) == np.arange(self.learner.domain.dim))
        points = np.atleast_2d(actions)
        values = [losses._evaluate(t, w)[0] for w in points]
        self.probes.note(t, points[0], values[0])
        return np.array(values)

    def _play_tangent(self, losses: Function, t: int, sheet: Sheet) -> tuple[Floats, Any]:
        """The learner plays the tangent at its point, but is charged the function's value."""
        learner = self.learner
        points = np.atleast_2d(learner.weights)
        answers = [losses._evaluate(t, w) for w in points]
        self.probes.note(t, points[0], answers[0][0])
        values, gradients = map(np.array, zip(*answers, strict=True))
        tangent = Match(learner, rngs=self.rngs, threads=1, keeps_sums=False)
        tangent.rounds, tangent.function = self.rounds, losses[t] if learner._exact else None
        tangent.inner = self.inner
        if self.rngs and sheet.actions is None:
            sheet.actions = np.empty((self.members, 1))
        tangent.play_block(
            Block("linear", gradients[:, None] if learner._batch else gradients), sheet
        )
        self.inner = tangent.inner
        return self._values(
            losses, t, sheet.actions
        ) if self.rngs else values, tangent.ledger.evidence

    def _play_blind(self, losses: Function, t: int, sheet: Sheet) -> Floats:
        bandit = cast("Bandit", self.learner)
        if sheet.weights is not None:
            sheet.weights[:, 0] = bandit.weights
        actions = np.reshape(bandit.select(self.rngs[0]), (-1, *bandit._action_shape))
        if sheet.actions is not None:
            sheet.actions[:, 0] = actions
        values = self._values(losses, t, actions)
        if not bandit._learn(1.0 * actions[:, None], values[:, None]):
            raise ValueError(bandit._refusal(self.rounds))
        return values

    def _explain(self, block: Block, failed: int) -> NoReturn:
        """Raise the error for a block whose round `failed` had no finite loss."""
        if self.feedback == "full":  # among forecasts, NaN means absent
            require_finite(block, self.rounds, self.subject, last=failed)
        t = self.rounds + min(failed, block.rounds - 1)
        if block.kind == "log_wealth" and failed < block.rounds:
            hint = "" if self.learner._feedback == "full" else f", or {self.learner._refusal(t)}"
            raise ValueError(
                f"LogWealth needs w . x to be positive, but in round {t} it is not{hint}"
            )
        raise ValueError(self.learner._refusal(t))
