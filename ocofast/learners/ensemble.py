"""A learner over learners."""

from collections.abc import Callable, Iterable

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast.domains import Simplex
from ocofast.learners.base import Bound, Learner, members_that_fit
from ocofast.learners.composite import Composite
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.learners.hedge import Hedge
from ocofast.losses import Function


class Ensemble(Composite):
    """A convex combination of several learners' points, weighted by an experts algorithm.

    Each member plays the losses as it would alone, and the master treats the members as its
    experts. Regret is at most the master's bound plus the smallest of the members' bounds. If the
    loss is nonlinear, pass `update` a one-round loss, because a gradient describes only one point.

    Args:
        learners: the members, on one domain. They are copied. Each member of a batch counts as one.
        master: a learner on the simplex over the members, also copied. By default `Hedge` with its
            adaptive rate.
        shared_gradient: compute one gradient `g` per round, at the mixture. Every member receives
            `g`, and the master's loss for member `i` is `g . w_i`. The bound still holds.

    Attributes:
        learners: the copies of the members, in their current state. Only the ensemble can update
            them.
        master: the copy of the master, likewise.

    References:
        - Cesa-Bianchi and Lugosi (2006). *Prediction, Learning, and Games*.

    >>> from ocofast import Constant
    >>> learner = Ensemble([Constant([1.0, 0.0]), Constant([0.0, 1.0])])
    >>> learner.update([0.0, 1.0])
    >>> learner.weights.round(3)
    array([0.8, 0.2])
    """

    learners: tuple[Learner, ...]
    master: Learner

    def __init__(
        self,
        learners: Iterable[AnyLearner],
        master: AnyLearner | None = None,
        shared_gradient: bool = False,
    ) -> None:
        if isinstance(learners, Learner):
            learners = [learners]
        if not isinstance(learners, Iterable):
            raise TypeError(f"learners must be a list of learners, not {learners!r}")
        members = tuple(as_learner(each, "each of learners").copy() for each in learners)
        if not members:
            raise ValueError("learners must hold at least one learner")
        domain = members[0].domain
        if others := [each.domain for each in members if each.domain != domain]:
            raise ValueError(f"learners must share one domain, not {domain!r} and {others[0]!r}")
        names = {each._names for each in members} - {None}
        if len(names) > 1:
            raise ValueError(f"learners must name their coordinates alike, not {names}")
        count = sum(each._batch or 1 for each in members) // (self._copies or 1)
        leader = Hedge(count) if master is None else as_learner(master, "master").copy()
        if leader.domain != Simplex(count) or leader._batch != self._copies:
            raise ValueError(f"master must be one learner on Simplex({count}), not {leader!r}")
        if any(part._feedback != "full" for part in (*members, leader)):
            raise ValueError("a bandit cannot be part of an Ensemble, which needs every loss")
        self.shared_gradient = checks.flag(shared_gradient, "shared_gradient")
        self.domain, self._names, self._master_size = domain, next(iter(names), None), count
        self._compose((leader, *members))

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        vars(self).update(master=parts[0], learners=parts[1:])
        self._take_in(parts)
        self._tree = engine.Tree(
            "shared_gradient" if self.shared_gradient else "mixture",
            self.domain._projector,
            {},
            lambda _, size: members_that_fit(self._copies, size),
            children=[part._tree for part in parts],
        )
        self._began_fresh = not any(part.rounds for part in parts)

    def _expect(self, kind: str, function: Function | None = None) -> None:
        self.master._expect("linear")
        for learner in self.learners:
            if self.shared_gradient:
                learner._expect("linear")
            else:
                learner._expect(kind, function)

    def _bound(self, fresh: bool) -> Bound:
        if not (fresh and self._began_fresh):
            return None
        master, *members = (part._bound(True) for part in self._parts)
        copies, sizes = self._copies or 1, [each._batch or 1 for each in self.learners]

        def bound(best: Callable[[], Floats]) -> PerMember | None:
            known = []
            for each, size in zip(members, sizes, strict=True):
                value = each(_for_members(best, size)) if callable(each) else each
                if value is not None:
                    known.append(np.broadcast_to(value, size).reshape(copies, -1).min(axis=1))
            # The master's domain is bounded, so it does not ask for a best point.
            of_master = master(best) if callable(master) else master
            return of_master + np.min(known, axis=0) if known and of_master is not None else None

        return bound


def _for_members(best: Callable[[], Floats], members: int) -> Callable[[], Floats]:
    """In a batch of ensembles, each copy's best point serves all its own members."""

    def points() -> Floats:
        found = best()
        return found if found.ndim == 1 else found.repeat(members // len(found), axis=0)

    return points
