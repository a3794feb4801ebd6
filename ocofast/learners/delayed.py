"""Feedback that arrives late."""

import math
from typing import Any

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.learners.base import Bound, Learner
from ocofast.learners.composite import Composite
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.losses import Function
from ocofast.losses.compiled import loaded_kind, saved_kind


class Delayed(Composite):
    """Delayed feedback: the learner hears of round `t` after it has played round `t + delay`.

    The feedback refers to what was played in round `t`: the gradient at that point, the regrets of
    those weights, or a bandit's loss weighted by that round's probability. An exact leader receives
    the loss function. In an `Ensemble`, this holds for each member and for the master.

    Queued rounds carry over to the next call. With a positive delay, `bound` is None.
    `Delayed(RegretMatching(n), delay)` is DORM+ (Flaspohler et al. 2021).

    Args:
        learner: any learner or batch. It is copied.
        delay: the number of rounds. 0 means no delay.

    References:
        - Joulani, György and Szepesvári (2013). *Online Learning under Delayed Feedback*.
        - Flaspohler et al. (2021). *Online Learning with Optimism and Delay*.

    >>> from ocofast import OGD, Reals, run
    >>> run(Delayed(OGD(Reals(1), eta=1.0), 2), [[1.0]] * 5, record="weights").weights.ravel()
    array([ 0.,  0.,  0., -1., -2.])
    """

    learner: Learner

    def __init__(self, learner: AnyLearner, delay: int) -> None:
        self.delay = checks.count(delay, "delay", least=0)
        learner = as_learner(learner).copy()
        self.domain, self._names = learner.domain, learner._names
        self._feedback, self._action_shape = learner._feedback, learner._action_shape
        self._master_size = learner._master_size
        self._compose((learner,))

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        vars(self).update(learner=parts[0])
        self._take_in(parts)
        self._queues: list[engine.Tree] = []
        if not self.delay:
            self._tree = self.learner._tree
            return
        size = sum(tree.members * _row_size(tree) for tree in _players(self.learner._tree))
        checks.fits_in_memory(2 * self.delay * size, f"the queue for delay={self.delay:,}")
        self._tree = self._behind_queues(self.learner._tree)
        in_front_of = {_innermost(queue): queue for queue in self._queues}
        for part in self._with_parts():
            if part._tree in in_front_of:
                part._wait_behind(in_front_of[part._tree])

    def _behind_queues(self, tree: engine.Tree) -> engine.Tree:
        if _has_master(tree):
            tree.replace_children([self._behind_queues(child) for child in tree.children])
            return tree
        fields, members = {"queue": (self.delay, _row_size(tree))}, tree.members
        queue = engine.Tree(
            "delay",
            tree.projector,
            fields,
            lambda *_: members if tree.batched else None,
            children=[tree],
        )
        self._queues.append(queue)
        return queue

    def _own_trees(self) -> list[engine.Tree]:
        return self._queues

    @property
    def select(self) -> Any:
        """The base learner's `select`, if it is a bandit."""
        return self.learner.select  # type: ignore[attr-defined]

    @property
    def sample(self) -> Any:
        """The base learner's `sample`, if it is an experts algorithm."""
        return self.learner.sample  # type: ignore[attr-defined]

    def update(self, *arguments: Any, rng: Any = None, **keywords: Any) -> None:
        """Takes what the learner's own `update` takes, and passes it on after the delay."""
        if rng is not None:
            self._with_seed(rng, lambda: self.update(*arguments, **keywords))
        elif self._feedback == "full":
            super().update(*arguments, **keywords)
        else:
            bandit: Any = self._with_parts()[-1]
            bandit._tell(self, *arguments, **keywords)

    def _expect(self, kind: str, function: Function | None = None) -> None:
        self.learner._expect(kind, function)

    def _noise(self, rng: "np.random.Generator", rounds: int) -> Floats:
        return self.learner._noise(rng, rounds)

    def _refusal(self, t: int) -> str:
        return self.learner._refusal(t)

    def _pool_size(self) -> int | None:
        return self.learner._pool_size()

    def _bound(self, fresh: bool) -> Bound:
        return None if self.delay else self.learner._bound(fresh)

    def _rates(self) -> dict[str, Floats]:
        return self.learner._rates()

    def _codes(self) -> list[Floats]:
        """A row of a queue begins with the engine's code for its kind of loss."""
        return [queue["queue"][..., 0] for queue in self._queues]

    def _state(self) -> dict[str, Any]:
        codes = {int(code) for each in self._codes() for code in np.unique(each)}
        return super()._state() | {"kinds": {k: saved_kind(engine.LOSS_KINDS[k]) for k in codes}}

    def _load(self, state: dict[str, Any]) -> None:
        super()._load(state)
        known = {
            k: engine.LOSS_KINDS.index(loaded_kind(kind)) for k, kind in state["kinds"].items()
        }
        for codes in self._codes():  # a compiled loss may have another in this process
            if not np.isin(codes, list(known)).all():
                raise ValueError("a round in flight has no known kind of loss")
            codes[...] = np.select([codes == k for k in known], list(known.values()))


def _has_master(tree: engine.Tree) -> bool:
    """A pool's members come and go, so it counts as one learner."""
    return tree.rule in ("mixture", "shared_gradient")


def _players(tree: engine.Tree) -> list[engine.Tree]:
    """A master and its members each learn from what they played, so each needs a queue."""
    if _has_master(tree):
        return [player for child in tree.children for player in _players(child)]
    return [tree]


def _row_size(tree: engine.Tree) -> int:
    """Of a queue in front of this tree: some numbers and three points, each padded."""
    return engine.ROW_PADDING * (1 + 3 * math.ceil(tree.dim / engine.ROW_PADDING))


def _innermost(tree: engine.Tree) -> engine.Tree:
    return _innermost(tree.children[0]) if tree.rule == "delay" else tree
