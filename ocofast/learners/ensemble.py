"""A learner over learners."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ocofast._checks import Floats, PerMember
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast.domains import Simplex
from ocofast.learners.base import Bound, Learner
from ocofast.learners.custom import AnyLearner, as_given, as_learner
from ocofast.learners.hedge import Hedge

TIE = 1e-13


class Ensemble(Learner):
    """Play a mixture of several learners' points, with weights that a master learns.

    Each learner plays the losses as it would alone, and the master has their losses as its
    experts'. So regret is at most the master's bound plus the least of the learners' bounds. Give
    `update` a loss of one round if that is not linear: a gradient tells of one point only.

    Args:
        learners: learners on one domain, which are copied. A batch counts as all its members.
        master: a learner on the simplex over them, also copied. By default `Hedge`, without a rate.

    >>> from ocofast import Constant
    >>> learner = Ensemble([Constant([1.0, 0.0]), Constant([0.0, 1.0])])
    >>> learner.update([0.0, 1.0])
    >>> learner.weights.round(3)
    array([0.8, 0.2])
    """

    _exact = True

    def __init__(self, learners: Iterable[AnyLearner], master: AnyLearner | None = None) -> None:
        if isinstance(learners, Learner):
            learners = [learners]
        if not isinstance(learners, Iterable):
            raise TypeError(f"learners must be a list of learners, not {learners!r}")
        self.learners = tuple(as_learner(each, "each of learners").copy() for each in learners)
        if not self.learners:
            raise ValueError("learners must hold at least one learner")
        self.domain = self.learners[0].domain
        if others := [each.domain for each in self.learners if each.domain != self.domain]:
            raise ValueError(
                f"learners must share one domain, not {self.domain!r} and {others[0]!r}"
            )
        names = {each._names for each in self.learners} - {None}
        if len(names) > 1:
            raise ValueError(f"learners must name their coordinates alike, not {names}")
        self._names = next(iter(names), None)
        count = sum(each._batch or 1 for each in self.learners)
        self.master = Hedge(count) if master is None else as_learner(master, "master").copy()
        if self.master.domain != Simplex(count) or self.master._batch:
            raise ValueError(f"master must be one learner on Simplex({count}), not {self.master!r}")
        self._parts = (*self.learners, self.master)
        if any(part._feedback != "full" for part in self._parts):
            raise ValueError("a bandit cannot be part of an Ensemble, which needs every loss")
        self._rounds, self._began_fresh = 0, not any(part.rounds for part in self._parts)

    @property
    def weights(self) -> Floats:
        return self._read(
            lambda: self.master.weights @ np.vstack([each.weights for each in self.learners])
        )

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        if not match.inner:
            match.inner = [
                Match(
                    part,
                    record="weights",
                    threads=match._threads,
                    subject=match.subject,
                    keeps_sums=False,
                )
                for part in self._parts
            ]
        *members, master = match.inner
        shared, count = block.for_each(1)[0]._replace(means=None), self.master.domain.dim
        losses, points = np.empty((count, block.rounds)), np.empty((count, *shared.x.shape))
        first = 0
        for member in members:
            own = slice(first, first + member.members)
            first = own.stop
            if match.function:
                played = member.play(match.function)
                losses[own], points[own] = played.losses, played.weights
            else:
                member.play_block(shared, Sheet(losses=losses[own], weights=points[own]))
        _settle_ties(losses, points)
        mix = np.empty((1, block.rounds, count))
        master.play_block(Block("linear", engine.by_rows(losses.T, 1)), Sheet(weights=mix))
        self._rounds += block.rounds
        match.stray = next((inner.stray for inner in match.inner if inner.stray), None)
        return match.settle(block, sheet, np.vecmat(mix[0], points.swapaxes(0, 1))[None])

    def _work(self) -> int:
        return 8 * sum(part._work() for part in self._parts)  # which also keeps `points` small

    def _bound_of(self, match: Match, fresh: bool) -> Bound:
        if not (match.inner and fresh and self._began_fresh):
            return None
        *members, master = (inner.learner._bound_of(inner, True) for inner in match.inner)

        def bound(best: Callable[[], Floats]) -> PerMember | None:
            values = (each(best) if callable(each) else each for each in members)
            known = [np.min(value) for value in values if value is not None]
            # The master's domain is bounded, so it does not ask for a best point.
            of_master = master(best) if callable(master) else master
            return of_master + min(known) if known and of_master is not None else None

        return bound

    def _snapshot(self) -> Any:
        return self._rounds, [part._snapshot() for part in self._parts]

    def _restore(self, snapshot: Any) -> None:
        self._rounds = snapshot[0]
        for part, saved in zip(self._parts, snapshot[1], strict=True):
            part._restore(saved)

    def _commit(self) -> None:
        for part in self._parts:
            part._commit()

    def _parameters(self) -> dict[str, Any]:
        *learners, master = (as_given(part.copy()) for part in self._parts)
        return {"learners": learners, "master": master}

    def _state(self) -> dict[str, Any]:
        return {}  # the parameters are learners, and carry their own

    def _load(self, state: dict[str, Any]) -> None:
        pass


def are_tied(values: Floats, first: Floats) -> Any:
    return np.abs(values - first) <= TIE * np.abs(first)


def _settle_ties(losses: Floats, points: Floats) -> None:
    """Learners at one point differ by rounding, which a scale-free master would take seriously."""
    (near,) = are_tied(points[-1, :, 0], points[0, :, 0]).nonzero()
    if len(near):
        tied = near[are_tied(points[:, near], points[0, near]).all(axis=(0, 2))]
        losses[:, tied] = losses[0, tied]
