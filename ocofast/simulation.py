"""`simulate`: many replicas of a learner on random losses."""

import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast import streams
from ocofast._compiled import engine
from ocofast._data.tables import BLOCK_WORK, Block
from ocofast._regret.curves import Curve
from ocofast._run.playing import Run
from ocofast._run.reseeding import reseed
from ocofast._util import checks
from ocofast._util.checks import Floats, Recorded
from ocofast._util.config import thread_count
from ocofast._util.progress import progress_bar
from ocofast._util.summary import by_member, estimate, settings, summary
from ocofast.domains import Domain
from ocofast.hindsight import least_linear_loss, require_least
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner

if TYPE_CHECKING:
    from concurrent.futures import Executor

GROUP = 8  # replicas that are played as one batch: enough to fill the widest vector
DRAW_ENTRIES = 2**16  # in one block of one replica
MAX_TASKS = 256


class Simulation:
    """What `simulate` returns. Each field has one entry a replica: B x replicas for a batch of B.

    Attributes:
        learner_name: that of the learner's class.
        rounds, replicas: as given.
        total_loss: the learner's summed loss.
        checkpoints: the lengths of the prefixes that make the last axis of the curves, or None.
        rates: for a batch, the parameters that were lists, by name.
    """

    rates: dict[str, Floats] | None = None
    _settings: dict[str, str] | None = None

    def __init__(self, plan: "Plan", tables: Floats) -> None:
        self.rounds, self.replicas, self.checkpoints = plan.rounds, plan.replicas, plan.checkpoints
        self.learner_name, self._settings = plan.learner._title, settings(plan.learner)
        self._domain: Domain = plan.learner.domain
        if plan.learner._batch:
            self.rates = plan.learner._rates()
        members = np.moveaxis(tables, (0, 1, 2), (2, 0, 1))
        losses, self._regrets, self._pseudo = members if plan.learner._batch else members[:, 0]
        self.total_loss: Floats = losses[..., -1].copy()

    def _shown(self, regrets: Floats, curve: bool) -> Any:
        if (curve and self.checkpoints is None) or np.isnan(regrets).any():
            return None
        shown = regrets[..., :-1] if curve else regrets[..., -1]
        require_least(self._domain, -shown)  # a regret is infinite only by its least loss
        return shown.copy()

    @property
    def regret(self) -> Floats:
        """Against the best fixed point for the losses that were drawn."""
        return self._shown(self._regrets, curve=False)

    @property
    def pseudo_regret(self) -> Recorded:
        """Regret with each loss replaced by its mean. None if the stream has no means."""
        return self._shown(self._pseudo, curve=False)

    @property
    def regret_curve(self) -> Recorded:
        """`regret` at each checkpoint."""
        return self._shown(self._regrets, curve=True)

    @property
    def pseudo_regret_curve(self) -> Recorded:
        """`pseudo_regret` at each checkpoint."""
        return self._shown(self._pseudo, curve=True)

    def __repr__(self) -> str:
        fields = {"total_loss": self.total_loss}
        for name, regrets in (("regret", self._regrets), ("pseudo_regret", self._pseudo)):
            if np.isfinite(regrets[..., -1]).all():
                fields[name] = regrets[..., -1]
        title = f"Simulation of {self.replicas:,} x {self.rounds:,} rounds (mean +- standard error)"
        if self.rates is not None:
            return by_member(title, self.rates | fields)
        return summary(title, {name: estimate(samples) for name, samples in fields.items()})


def simulate(
    learner: AnyLearner,
    stream: streams.Stream,
    *,
    rounds: int,
    replicas: int,
    checkpoints: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    executor: "Executor | None" = None,
    progress: bool = False,
) -> Simulation:
    """Play copies of a learner on random linear losses, which are drawn as they are needed.

    Each replica has its own random stream, spawned from `rng`. Every member of a batch sees that
    replica's draws, and so does any other learner given the same seed. `learner` is not changed.
    Each copy of a Python learner gets generators spawned from `rng`, in place of those it holds.

    Args:
        learner: a learner, or a batch of them.
        stream: one of `ocofast.streams`, or any object with such a `draw` method.
        rounds, replicas: the length of one run, and the number of runs.
        checkpoints: the lengths of the prefixes at which to record regret and pseudo-regret.
        rng: a seed or a NumPy `Generator`.
        threads: the most threads to use. It never changes the result.
        executor: a `concurrent.futures.Executor` to play the replicas on. Nor does that.
        progress: show a tqdm bar.

    >>> from ocofast import Exp3
    >>> arms = streams.Bernoulli([0.3, 0.5])
    >>> simulate(Exp3(2), arms, rounds=1000, replicas=100, rng=0).pseudo_regret.shape
    (100,)
    """
    learner, stream = as_learner(learner).copy(), streams.as_stream(stream)
    if getattr(stream, "dim", None) not in (None, learner.domain.dim):
        raise ValueError(f"{stream!r} does not have the dimension of {learner.domain!r}")
    stream = streams.matched(stream, learner._names)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    rounds, replicas = checks.count(rounds, "rounds", 0), checks.count(replicas, "replicas")
    if checkpoints is not None:
        curve = Curve(checkpoints, learner.domain, 1)
        curve.require_within(rounds)
        checkpoints = curve.checkpoints
    size = replicas * (learner._batch or 1) * (1 if checkpoints is None else len(curve.stops) + 1)
    checks.fits_in_memory(6 * size, "the results of so many replicas")
    threads = thread_count(threads)
    # Drawn, not taken from the generator's seed: one that was jumped or set has left that behind.
    source = checks.generator(rng)
    entropy = source.integers(2**32, size=4).tolist()
    plan = Plan(learner, stream, rounds, replicas, checkpoints, type(source.bit_generator), entropy)

    step = GROUP * -(-replicas // (GROUP * MAX_TASKS))
    tasks = [range(first, min(first + step, replicas)) for first in range(0, replicas, step)]
    tables: dict[range, Floats] = {}
    with progress_bar(progress, replicas, "replicas") as advance:
        for task, table in _finished(plan, tasks, threads, executor):
            tables[task] = table
            if advance:
                advance(len(task))
    return Simulation(plan, np.concatenate([tables[task] for task in tasks]))


def _finished(
    plan: "Plan", tasks: list[range], threads: int, executor: "Executor | None"
) -> Iterator[tuple[range, Floats]]:
    """Each task and its table, in any order."""
    from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

    if executor is not None:
        left = dict.fromkeys(tasks)
        try:
            for task, table in _completed(executor, plan, tasks):
                del left[task]
                yield task, table
        except BrokenExecutor as error:  # a process pool does not survive the loss of a worker
            warnings.warn(f"finishing in this process: {error}", RuntimeWarning, stacklevel=3)
        tasks = list(left)
    if min(threads, len(tasks)) <= 1:
        yield from ((task, plan.play(task, threads)) for task in tasks)
        return
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from _completed(pool, plan, tasks, max(1, threads // len(tasks)), stop)
        finally:
            stop.set()


def _completed(
    executor: "Executor", plan: "Plan", tasks: list[range], *arguments: Any
) -> Iterator[tuple[range, Floats]]:
    from concurrent.futures import FIRST_COMPLETED, wait

    futures = {}
    try:
        for task in tasks:
            futures[executor.submit(Plan.play, plan, task, *arguments)] = task
        while futures:
            # On some systems Ctrl-C cannot end a wait, so each is short.
            for future in wait(futures, 0.05, FIRST_COMPLETED).done:
                yield futures.pop(future), future.result()
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a simulation. Playing it changes nothing, so a task can be run again."""

    learner: Learner
    stream: streams.Stream
    rounds: int
    replicas: int
    checkpoints: Any
    bit_generator: Any
    entropy: list[int]

    def play(
        self, replicas: range, threads: int = 1, stop: threading.Event | None = None
    ) -> Floats:
        """replicas x (loss, regret, pseudo-regret) x members x (checkpoints, then the end)."""
        tables = []
        while replicas and not (stop and stop.is_set()):
            count = min(len(replicas), GROUP if self.learner.domain.dim <= DRAW_ENTRIES else 1)
            group = self.learner._repeated(count)
            reseed(group, [self._seed(replica, 2) for replica in replicas[:count]])
            tables.append(group._change(self._play_group, group, replicas[:count], threads, stop))
            replicas = replicas[count:]
        return np.concatenate(tables) if tables else np.empty(0)

    def _seed(self, replica: int, purpose: int) -> "np.random.SeedSequence":
        """The purposes are 0 for the losses, 1 for a bandit's draws and 2 for a Python learner."""
        return np.random.SeedSequence(self.entropy, spawn_key=(replica, purpose))

    def _generators(self, replicas: range, purpose: int) -> list["np.random.Generator"]:
        return [np.random.Generator(self.bit_generator(self._seed(k, purpose))) for k in replicas]

    def _play_group(
        self, learner: Learner, replicas: range, threads: int, stop: threading.Event | None
    ) -> Floats:
        domain, members = learner.domain, learner._batch or 1
        rngs = self._generators(replicas, 1) if learner._feedback != "full" else ()
        run = Run(learner, rngs=rngs, subject="what the stream drew")
        lengths = np.append([] if self.checkpoints is None else self.checkpoints, self.rounds)
        actual, average = Curve(lengths, domain, members), Curve(lengths, domain, members)
        if self.checkpoints is not None:
            run.listeners = (actual.extend,)

        for block in self._blocks(replicas, max(1, BLOCK_WORK // learner._work())):
            recording = engine.Recording()
            if block.means is None:
                average.learner_losses[...] = np.nan
            else:
                recording.mean_losses = np.empty((block.rounds, members)).T
            run.play_block(block, recording, threads)
            if block.means is not None:
                means = Block("linear", np.ascontiguousarray(block.means))
                average.extend(means, recording.mean_losses)
            if stop and stop.is_set():
                break

        if straying := learner._straying():
            raise ValueError(straying)
        best = least_linear_loss(domain, run.totals.column_sums)
        actual.learner_losses[:, -1] = run.totals.losses
        actual.best_losses[:, -1] = np.repeat(best, members // len(best))
        table = np.array([actual.learner_losses, actual.regrets, average.regrets])
        return table.reshape(3, len(replicas), -1, len(lengths)).swapaxes(0, 1)

    def _blocks(self, replicas: range, most_rounds: int) -> Iterator[Block]:
        """The draws come in blocks that depend on the dimension alone, whoever is playing."""
        dim, rngs = self.learner.domain.dim, self._generators(replicas, 0)
        step = 1 << (max(1, DRAW_ENTRIES // dim).bit_length() - 1)
        buffer = np.empty((len(replicas), min(step, self.rounds), dim))
        for start in range(0, self.rounds, step):
            x = buffer[:, : self.rounds - start]
            shape = x.shape[1], dim
            streams.draw_each(self.stream, rngs, start, x)
            means = streams.expected(self.stream, start, shape)
            for first in range(0, shape[0], most_rounds):
                part = slice(first, first + most_rounds)
                yield Block("linear", x[:, part], means=None if means is None else means[part])
