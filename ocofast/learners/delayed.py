"""Feedback that arrives late."""

from typing import Any, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import saved_array
from ocofast.learners.base import Bound, Learner, load_fields, members_that_fit, saved_fields
from ocofast.learners.custom import AnyLearner, as_given, as_learner
from ocofast.losses import Function

ROWS = ("rows", "points", "awake")
NUMBERS = ("slopes", "predictions", "outcomes", "quantiles", "probabilities", "kinds", "of_regrets")


class Delayed(Learner):
    """A learner that is told of round `t` only after it has played round `t + delay`.

    It is judged on what it played in round `t`: it gets the gradient at that point, its regrets are
    those of those weights, and a bandit's loss is weighed by that probability. An exact leader gets
    the loss itself. In an `Ensemble`, that holds for each learner and for the master. Rounds that
    are still in flight carry over to the next call. `Delayed(RegretMatching(n), delay)` is DORM+
    (Flaspohler et al. 2021). With a delay, `bound` is None.

    Args:
        learner: any learner or batch, which is copied.
        delay: a number of rounds. 0 is no delay.

    >>> from ocofast import OGD, Reals, run
    >>> run(Delayed(OGD(Reals(1), eta=1.0), 2), [[1.0]] * 5, record="weights").weights.ravel()
    array([ 0.,  0.,  0., -1., -2.])
    """

    def __init__(self, learner: AnyLearner, delay: int) -> None:
        delay = checks.count(delay, "delay", least=0)
        self._compose(as_learner(learner).copy(), delay)

    def _compose(self, learner: Learner, delay: int) -> None:
        self.learner, self.delay, self.domain = learner, delay, learner.domain
        self._names, self._master_size = learner._names, learner._master_size
        self._feedback, self._action_shape = learner._feedback, learner._action_shape
        self._queues: list[engine.Tree] = []
        self._tree = self._behind_queues(learner._tree) if delay else learner._tree
        self._take_in((learner,))
        for part in learner._with_parts():
            part._wait_behind([queue for queue in self._queues if _leaf(queue) is part._tree])

    def _behind_queues(self, tree: engine.Tree) -> engine.Tree:
        """A master and its members each learn from what they played, so each gets a queue."""
        if len(tree.children) > 1:
            tree.replace_children([self._behind_queues(child) for child in tree.children])
            return tree
        projector, members = tree.projector, tree.members if tree.batched else None
        fields: dict[str, Any] = {"delay": float(self.delay)}
        fields |= dict.fromkeys(ROWS, (self.delay, tree["point"].shape[1]))
        fields |= dict.fromkeys(NUMBERS, (1, self.delay))
        members_that_fit(members, len(ROWS) * self.delay * (tree["point"].shape[1] + 8))
        queue = engine.Tree("delay", projector, fields, lambda *_: members, children=[tree])
        self._queues.append(queue)
        return queue

    @property
    def select(self) -> Any:
        """That of a bandit."""
        return self.learner.select  # type: ignore[attr-defined]

    @property
    def sample(self) -> Any:
        """That of a learner over experts."""
        return self.learner.sample  # type: ignore[attr-defined]

    def update(self, *arguments: Any, **keywords: Any) -> None:
        """Takes what the learner's own `update` takes, and passes it on after the delay."""
        if self._feedback == "full":
            super().update(*arguments, **keywords)
        else:
            *_, bandit = self._with_parts()
            bandit._tell(self, *arguments, **keywords)  # type: ignore[attr-defined]

    def _repeated(self, copies: int) -> Self:
        batch = type(self).__new__(type(self))
        batch._compose(self.learner._repeated(copies), self.delay)
        batch._names = self._names
        for queue, own in zip(batch._queues, self._queues, strict=True):
            for name in (*own.names, "age"):
                queue[name][...] = np.concatenate([own[name]] * copies)
        return batch

    def _expect(self, kind: str, function: Function | None = None) -> None:
        self.learner._expect(kind, function)

    def _noise(self, rng: "np.random.Generator", rounds: int) -> Floats:
        return self.learner._noise(rng, rounds)

    def _refusal(self, t: int) -> str:
        return self.learner._refusal(t)

    def _bound(self, fresh: bool) -> Bound:
        return None if self.delay else self.learner._bound(fresh)

    def _parameters(self) -> dict[str, Any]:
        return {"learner": as_given(self.learner.copy()), "delay": self.delay}

    def _rates(self) -> dict[str, Floats]:
        return self.learner._rates()

    def _state(self) -> dict[str, Any]:
        queues = [{**saved_fields(queue), "age": queue["age"].copy()} for queue in self._queues]
        return {"queues": queues}

    def _load(self, state: dict[str, Any]) -> None:
        for queue, saved in zip(self._queues, map(dict, state["queues"]), strict=True):
            queue["age"][...] = saved_array(saved.pop("age"), "age", (queue.members,))
            load_fields(queue, saved)
            # The kernel trusts these.
            if (queue["delay"] != self.delay).any() or (queue["age"] < 0).any():
                raise ValueError(f"a queue does not fit the delay {self.delay}")
            if not np.isin(queue["kinds"], range(len(engine.LOSS_KINDS))).all():
                raise ValueError("a round in flight has no known kind of loss")


def _leaf(tree: engine.Tree) -> engine.Tree:
    return _leaf(tree.children[0]) if tree.rule == "delay" else tree
