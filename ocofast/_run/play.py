"""`run`: play a learner against a sequence of losses."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._regret.curves import Curve
from ocofast._run.playing import Run
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.progress import progress_bar
from ocofast.domains import Simplex
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.losses import Adversary, Evaluations, Function, Losses, as_losses, is_stream
from ocofast.result import History, Result

RECORDS = ("totals", "losses", "weights")


def run(
    learner: AnyLearner,
    losses: Losses | ArrayLike | Iterable[Losses | ArrayLike],
    *,
    record: str = "losses",
    checkpoints: ArrayLike | None = None,
    sample: bool = False,
    rng: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Play every round of `losses`, advance the learner, and report on these rounds.

    If the call fails or is interrupted, the learner is left as it was.

    Args:
        learner: a learner, or a batch of them.
        losses: a sequence from `ocofast.losses`; an array of linear losses, rounds x dim; or an
            iterator of either, for data beyond memory.
        record: `"totals"` keeps nothing per round, `"losses"` keeps the losses, predictions and
            actions, and `"weights"` adds the points played.
        checkpoints: the lengths of the prefixes whose regret goes into `regret_curve`.
        sample: draw one expert from the weights each round, and charge that expert's loss.
        rng: a seed or a NumPy `Generator`, for the draws.
        threads: the most threads to use. It never changes the result.
        progress: show a tqdm bar.

    >>> from ocofast import FTL, Box
    >>> result = run(FTL(Box(-1, 1)), [[0.5], [-1.0], [1.0], [-1.0]])
    >>> result.total_loss, result.best.loss, result.regret
    (3.0, -0.5, 3.5)
    """
    learner = as_learner(learner)
    domain, draws = learner.domain, sample or learner._feedback != "full"
    if checks.flag(sample, "sample") and not (isinstance(domain, Simplex) and domain.radius == 1):
        raise ValueError(
            "sample=True draws experts, so it needs weights that sum to 1, on a unit Simplex, "
            f"not {domain!r}"
        )
    rngs = [checks.generator(rng)] if draws or learner._takes_seed else ()
    options = {
        "record": checks.choice(record, "record", RECORDS),
        "rngs": rngs if draws else (),
        "threads": None if threads is None else thread_count(threads),
    }
    streamed = is_stream(losses)
    _refuse_lookalikes(learner, losses, streamed)
    chunks: Any = losses if streamed else [as_losses(losses, domain.dim)]
    curve = None if checkpoints is None else Curve(checkpoints, domain, learner._batch or 1)
    if curve and not streamed:
        curve.require_within(len(chunks[0]))
    with progress_bar(progress, None if streamed else len(chunks[0])) as advance:
        return learner._change(_play, learner, chunks, options, rngs, streamed, curve, advance)


def _refuse_lookalikes(learner: Learner, losses: Any, streamed: bool) -> None:
    if type(losses).__module__ == "ocofast.streams":
        raise TypeError(f"run takes losses, not the stream {losses!r}: pass that to simulate")
    is_list = streamed and isinstance(losses, list | tuple)
    if is_list and len(losses) == learner._copies != 1:
        raise ValueError(
            f"losses is a list of {len(losses)} sequences, but only linear losses can differ "
            "between the members of a batch: pass an array of shape (members, rounds, dim), or run "
            "the members one by one. To play the sequences in turn, pass iter(losses)"
        )


def _play(
    learner: Learner,
    chunks: Any,
    options: dict[str, Any],
    rngs: Sequence["np.random.Generator"],
    streamed: bool,
    curve: Curve | None,
    advance: Callable[[int], object] | None,
) -> Result:
    domain, fresh, names = learner.domain, learner.rounds == 0, learner._names
    for undo in learner._seed(rngs) if learner._takes_seed else ():
        learner._on_failure(undo)
    run = Run(learner, **options)
    history = History(domain, run.totals, streamed)
    if curve:
        run.listeners = (curve.extend,)
    if advance:
        run.listeners += (lambda block, _: advance(block.rounds),)
    if run.record == "weights" and not streamed and isinstance(chunks[0], Adversary):
        replies = history.replies = []
        run.listeners += (lambda block, _: replies.append(block.x),)

    recordings = []
    for chunk in chunks:
        losses = (as_losses(chunk, domain.dim) if streamed else chunk)._matched(names, "losses")
        evaluations = Evaluations(losses) if isinstance(losses, Function) else None
        recording = run.play(losses, evaluations)
        history.add(losses, learner, evaluations)
        names = losses._names or names  # only now, since an adversary's answers may be labelled
        if run.record != "totals":
            recordings.append(recording)
    if curve:
        curve.require_within(run.rounds)
    if not recordings and run.record != "totals":
        recordings.append(run.play(as_losses([], domain.dim)))

    history.stray = learner._straying()
    bound = None if run.rngs else learner._bound(fresh)
    learner._keep_names(names)
    recorded = _joined(recordings)
    if "master_weights" in recorded:
        recorded["master_weights"] = recorded["master_weights"][..., : learner._pool_size()]
    return Result(learner, run.rounds, recorded, history, bound, curve)


def _joined(recordings: list[engine.Recording]) -> dict[str, Floats]:
    if len(recordings) == 1:
        return recordings[0].arrays
    each = [recording.arrays for recording in recordings]
    common = set.intersection(*map(set, each)) if each else ()
    return {name: np.concatenate([arrays[name] for arrays in each], axis=1) for name in common}
