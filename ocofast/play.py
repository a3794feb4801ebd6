"""`run`: play a learner against a sequence of losses."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast import _checks
from ocofast._compiled.engine import run_briefly
from ocofast._config import thread_count
from ocofast._playing import Match, Sheet
from ocofast._progress import progress_bar
from ocofast.curves import Curve
from ocofast.domains import Simplex
from ocofast.learners.base import KernelLearner, Learner
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.losses import Losses, as_losses, is_stream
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
    if (
        isinstance(learner, KernelLearner)
        and (checkpoints is threads is None and sample is progress is False and record in RECORDS)
        and (played := run_briefly(learner, losses, record))
    ):
        ledger, recorded, bound = played
        history = History(learner.domain, ledger, False)
        return Result(learner, len(losses), recorded, history, bound)  # type: ignore[arg-type]

    learner = as_learner(learner)
    domain, draws = learner.domain, sample or learner._feedback != "full"
    if _checks.flag(sample, "sample") and not (isinstance(domain, Simplex) and domain.radius == 1):
        raise ValueError(
            "sample=True draws experts, so it needs weights that sum to 1, on a unit Simplex, "
            f"not {domain!r}"
        )
    options = {
        "record": _checks.choice(record, "record", RECORDS),
        "rngs": [_checks.generator(rng)] if draws else (),
        "threads": None if threads is None else thread_count(threads),
    }
    streamed = is_stream(losses)
    chunks: Any = losses if streamed else [as_losses(losses, domain.dim)]
    curve = None if checkpoints is None else Curve(checkpoints, domain, learner._batch or 1)
    if curve and not streamed:
        curve.require_within(len(chunks[0]))
    with progress_bar(progress, None if streamed else len(chunks[0])) as advance:
        return learner._change(_play, learner, chunks, options, streamed, curve, advance)


def _play(
    learner: Learner,
    chunks: Any,
    options: dict[str, Any],
    streamed: bool,
    curve: Curve | None,
    advance: Callable[[int], object] | None,
) -> Result:
    match = Match(learner, **options)
    domain, fresh = learner.domain, learner._rounds == 0
    history = History(domain, match.ledger, streamed)
    if curve:
        match.listeners, match.needs_losses = (curve.extend,), True
    if advance:
        match.listeners += (lambda block, _: advance(block.rounds),)

    sheets = []
    for chunk in chunks:
        losses = match.matched(as_losses(chunk, domain.dim) if streamed else chunk)
        sheet = match.play(losses)
        history.add(losses, match)
        if match.record != "totals":
            sheets.append(sheet)
    if curve:
        curve.require_within(match.rounds)
    if not sheets:
        sheets.append(match.play(as_losses([], domain.dim)))

    joined, bound = _joined(sheets), None if match.rngs else learner._bound_of(match, fresh)
    result = Result(learner, match.rounds, vars(joined), history, bound, curve)
    learner._names = result.names = match.names  # last, since a failure would not undo it
    return result


def _joined(sheets: list[Sheet]) -> Sheet:
    if len(sheets) == 1:
        return sheets[0]
    joined = Sheet()
    for name in Sheet.FIELDS:
        parts = [getattr(sheet, name) for sheet in sheets]
        if all(part is not None for part in parts):
            setattr(joined, name, np.concatenate(parts, axis=1))
    return joined
