"""Playing learners on the draws of some replicas."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import BLOCK_WORK, Block
from ocofast._regret.curves import BestCurve, Checkpoints, LossCurve
from ocofast._regret.prefixes import SUMMED_KINDS, prefixes_for
from ocofast._run import draws
from ocofast._run.draws import Replica, Source
from ocofast._run.play import run
from ocofast._run.playing import Run
from ocofast._run.reseeding import needs_seeds, reseed
from ocofast._solvers.problem import Unbounded, Unsolved
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.learners.base import Learner
from ocofast.losses import Adversary, DataLosses
from ocofast.result import Result

GROUP = 8  # replicas that are played as one batch: enough to fill the widest vector
RECORDED_ENTRIES = 2**16  # so many losses stay in the cache on their way to the curves
KEPT_ENTRIES = 2**20  # if the solvers keep more of a replica's rows, it is played alone


class Outcome(NamedTuple):
    """Of some replicas."""

    # For each learner: replicas x (loss, regret, pseudo-regret) x members x checkpoints
    tables: list[Floats]
    checksums: list[int]

    @classmethod
    def joined(cls, parts: list["Outcome"]) -> "Outcome":
        tables = zip(*(part.tables for part in parts), strict=True)
        checksums = [checksum for part in parts for checksum in part.checksums]
        return cls([np.concatenate(each) for each in tables], checksums)


@dataclass(frozen=True, eq=False)
class Experiment:
    """All that decides a simulation. Playing it changes nothing, so a task can be run again."""

    learners: dict[Any, Learner]
    source: Source
    checkpoints: Checkpoints  # the user's, and then the end

    def play(self, task: range, threads: int = 1, stop: threading.Event | None = None) -> Outcome:
        def proceed() -> None:
            if stop and stop.is_set():
                raise CancelledError

        parts = []
        while task:
            first = Replica(self.source, task[0])
            if first.has_callbacks:
                parts.append(self._play_callbacks(first, proceed))
            else:
                others = [Replica(self.source, k) for k in task[1 : self._group_size(first)]]
                parts.append(self._play_group([first, *others], threads, proceed))
            task = task[len(parts[-1].checksums) :]
        return Outcome.joined(parts)

    def _group_size(self, first: Replica) -> int:
        source, losses = self.source, first.peek()
        keeps_rows = isinstance(losses, DataLosses) and losses.kind not in SUMMED_KINDS
        too_long = keeps_rows and source.rounds * source.dim > KEPT_ENTRIES
        return 1 if too_long or source.dim > draws.DRAW_ENTRIES else GROUP

    def _play_group(
        self, replicas: list[Replica], threads: int, proceed: Callable[[], None]
    ) -> Outcome:
        """The learners take each block in turn. Those on one domain share its best points."""
        players = {
            name: _Player(learner, replicas, self.checkpoints)
            for name, learner in self.learners.items()
        }
        domains = dict.fromkeys(learner.domain for learner in self.learners.values())
        bests = {each: _Best(each, len(replicas), self.checkpoints, proceed) for each in domains}
        for block in draws.blocks(replicas):
            for name, player in players.items():
                with self._blaming(name):
                    player.play(block, threads, proceed)
            for best in bests.values():
                best.extend(block)
        tables = []
        for name, player in players.items():
            with self._blaming(name):
                tables.append(player.table(bests[self.learners[name].domain]))
        return Outcome(tables, [replica.checksum for replica in replicas])

    def _play_callbacks(self, replica: Replica, proceed: Callable[[], None]) -> Outcome:
        """A batch has one function, so such a replica is a `run` of its own."""
        source, index, lengths = self.source, replica.index, self.checkpoints.lengths
        losses = replica.all_losses(proceed)
        tables: list[Floats] = []
        least: dict[Domain, Floats] = {}
        for name, learner in self.learners.items():
            if tables and isinstance(losses, Adversary):  # it answers each learner afresh
                losses, least = Replica(source, index).all_losses(proceed), {}
            reseed(own := learner.copy(), [source.seed(index, draws.LEARNER)])
            rng = source.generator(index, draws.ACTIONS)
            with self._blaming(name):
                result = run(own, losses, record="totals", checkpoints=lengths, rng=rng, threads=1)
                result._require_inside()
            assert result._curve is not None
            totals = result._curve.learner_losses
            if own.domain not in least:
                least[own.domain] = _least_losses(totals, result)
            best = least[own.domain] if isinstance(losses, Adversary) else least[own.domain][0]
            tables.append(np.array([[totals, totals - best, np.full(totals.shape, np.nan)]]))
        return Outcome(tables, [replica.checksum])

    @contextmanager
    def _blaming(self, name: Any) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if len(self.learners) > 1:
                error.add_note(f"This happened to the learner {name!r} of the study.")
            raise


def _least_losses(totals: Floats, result: Result) -> Floats:
    try:
        return totals - result.regret_curve
    except (Unbounded, Unsolved) as error:
        return np.full(totals.shape, -math.inf if isinstance(error, Unbounded) else math.inf)


class _Best:
    """The least loss on one domain: of each replica's draws, and of their means."""

    def __init__(
        self, domain: Domain, replicas: int, checkpoints: Checkpoints, proceed: Callable[[], None]
    ) -> None:
        self.drawn, self.mean = (
            BestCurve(checkpoints, replicas, lambda block: prefixes_for(block, domain, proceed))
            for _ in range(2)
        )
        self.has_means = True

    def extend(self, block: Block) -> None:
        self.drawn.extend(block)
        self.has_means &= block.means is not None
        if self.has_means:
            assert block.means is not None
            means = np.expand_dims(block.means, tuple(range(3 - block.means.ndim)))
            self.mean.extend(Block("linear", means))


class _Player:
    """A copy of a learner for each replica of a group, as one batch."""

    def __init__(self, learner: Learner, replicas: list[Replica], checkpoints: Checkpoints) -> None:
        source, indices = replicas[0].source, [replica.index for replica in replicas]
        self._batch = batch = learner._repeated(len(indices))
        if needs_seeds(batch):
            reseed(batch, [source.seed(k, draws.LEARNER) for k in indices])
        is_bandit = batch._feedback != "full"
        rngs = [source.generator(k, draws.ACTIONS) for k in indices] if is_bandit else ()
        self._run = Run(batch, rngs=rngs, subject="what the stream drew", keeps_sums=False)
        self._drawn, self._mean = (LossCurve(checkpoints, self._run.members) for _ in range(2))
        if len(checkpoints.lengths) > 1:
            self._run.listeners = (lambda _, losses: self._drawn.extend(losses),)

    def play(self, block: Block, threads: int, proceed: Callable[[], None]) -> None:
        self._batch._change(self._play, block, threads, proceed)

    def _play(self, block: Block, threads: int, proceed: Callable[[], None]) -> None:
        cached = max(1024, RECORDED_ENTRIES // self._run.members)
        step = max(1, min(cached, BLOCK_WORK // self._batch._work()))
        for start in range(0, block.rounds, step):
            proceed()
            part, recording = block.part(slice(start, start + step)), engine.Recording()
            if part.means is not None:
                recording.mean_losses = np.empty((part.rounds, self._run.members)).T
            self._run.play_block(part, recording, threads)
            if part.means is not None:
                self._mean.extend(recording.mean_losses)

    def table(self, best: _Best) -> Floats:
        if straying := self._batch._straying():
            raise ValueError(straying)
        self._drawn.values[:, -1] = self._run.totals.losses
        replicas, checkpoints = best.drawn.values.shape
        drawn, mean = (
            curve.values.reshape(replicas, -1, checkpoints) for curve in (self._drawn, self._mean)
        )
        pseudo = mean - (best.mean.values[:, None] if best.has_means else np.nan)
        return np.stack([drawn, drawn - best.drawn.values[:, None], pseudo], axis=1)
