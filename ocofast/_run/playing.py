"""Feeding a learner its losses block by block, and recording what happens."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast.learners.base import Learner
from ocofast.losses import DataLosses, Evaluations, Losses

SMALL_WORK = 2**14  # below this, even asking how many threads there are is a cost


class Run:
    """One call's worth of rounds between a learner and its losses, within a change of it."""

    # Each is called with every block once it is played, and its losses: members x rounds.
    listeners: tuple[Callable[[Block, Floats], object], ...] = ()

    def __init__(
        self,
        learner: Learner,
        *,
        record: str = "totals",
        rngs: Sequence["np.random.Generator"] = (),
        threads: int | None = None,
        subject: str = "losses",
        keeps_sums: bool = True,
    ) -> None:
        """`rngs` draw the actions: there is one for all members, or one for each sequence."""
        self.learner, self.record, self.rngs, self.subject = learner, record, rngs, subject
        self.members, self.rounds, self._threads = learner._batch or 1, 0, threads
        self.totals = engine.Totals(self.members, learner.domain.dim, keeps_sums)
        learner._begin_run()

    def play(self, losses: Losses, evaluations: Evaluations | None = None) -> engine.Recording:
        """Play one sequence. A `Function` is called through `evaluations`."""
        recording = self._blank_recording(losses)
        threads = self._threads_for(losses.x.shape) if isinstance(losses, DataLosses) else 1
        for block in self.learner._blocks_of(losses, threads, evaluations):
            self.play_block(block, recording, threads)
            recording.start += block.rounds * (self.record != "totals")
        return recording

    def play_block(self, block: Block, recording: engine.Recording, threads: int) -> None:
        if self.listeners and self.record == "totals":
            recording.losses = np.empty((block.rounds, self.members)).T
        noise = self._noise(block.rounds) if self.rngs else None
        self.learner._play_block(
            block, recording, self.totals, self.rounds, threads, noise, self.subject
        )
        self.rounds += block.rounds
        for listener in self.listeners:
            listener(block, recording.losses[:, recording.start : recording.start + block.rounds])

    def _noise(self, rounds: int) -> Floats:
        draws = [self.learner._noise(rng, rounds) for rng in self.rngs]
        return draws[0] if len(draws) == 1 else np.stack(draws)

    def _threads_for(self, shape: tuple[int, ...]) -> int:
        if self._threads is None and self.members * math.prod(shape) > SMALL_WORK:
            self._threads = thread_count()
        return self._threads or 1

    def _blank_recording(self, losses: Losses) -> engine.Recording:
        recording, learner = engine.Recording(), self.learner
        if self.record == "totals":
            return recording
        shape, dim, experts = (self.members, len(losses)), learner.domain.dim, learner._master_size
        width = 1 + math.prod(learner._action_shape)
        width += dim + (experts or 0) if self.record == "weights" else 0
        checks.fits_in_memory(shape[0] * shape[1] * width, f"record={self.record!r}")
        recording.losses = np.empty(shape)
        if getattr(losses, "y", None) is not None:
            recording.predictions = np.empty(shape)
        if self.record == "weights":
            recording.weights = np.empty((*shape, dim))
            recording.master_weights = np.empty((*shape, experts)) if experts else None
        if self.rngs:
            recording.actions = np.empty(shape + learner._action_shape)
        return recording
