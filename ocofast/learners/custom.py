"""A user's own learner, written in Python."""

import copy
from typing import Any, Protocol, TypeAlias

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast.domains import as_domain
from ocofast.learners.base import Learner
from ocofast.learners.constant import Constant
from ocofast.losses import charge


class PythonLearner(Protocol):
    """All that a learner needs in order to play.

    It may also have a `domain`, on which the best point in hindsight is sought. By default that
    is the simplex if its first weights are a distribution, and otherwise all of space.
    """

    @property
    def weights(self) -> Any:
        """The point to play now."""

    def update(self, gradient: Floats, /) -> object:
        """Learn from the gradient at `weights`."""


AnyLearner: TypeAlias = Learner | PythonLearner


class Adopted(Learner):
    """A Python learner, in the form that `run` plays. A failed call puts its attributes back."""

    def __init__(self, learner: PythonLearner) -> None:
        self.learner, self._rounds = learner, 0
        domain = getattr(learner, "domain", None)
        self.domain = Constant(learner.weights).domain if domain is None else _adopted(domain)

    @property
    def weights(self) -> Floats:
        name = f"the weights of {type(self.learner).__name__}"
        return _checks.point(self.learner.weights, name, self.domain.dim).copy()

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        points = np.empty(block.x.shape[-2:])
        rounds = block.for_each(1)[0]
        for t in range(block.rounds):
            points[t] = self.weights
            with np.errstate(all="ignore"):
                loss, gradient, _ = charge(rounds.part(slice(t, t + 1)), points[t : t + 1])
            if not np.isfinite(loss[0]):
                return t
            self.learner.update(gradient[0])
        self._rounds += block.rounds
        return match.settle(block, sheet, points[None])

    def _snapshot(self) -> Any:
        return self._rounds, copy.deepcopy(self.learner)

    def _restore(self, snapshot: Any) -> None:
        self._rounds, saved = snapshot
        state = object.__getstate__(saved)
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        getattr(self.learner, "__dict__", {}).clear()
        for name, value in {**(attributes or {}), **slots}.items():
            object.__setattr__(self.learner, name, value)

    def _state(self) -> dict[str, Any]:
        return {}

    def _load(self, state: dict[str, Any]) -> None:
        pass

    def _parameters(self) -> dict[str, Any]:
        return {"learner": copy.deepcopy(self.learner)}

    def __repr__(self) -> str:
        return repr(self.learner)


def _adopted(domain: Any) -> Any:
    """A domain of the reference stands for the real one of its name."""
    if type(domain).__module__ != "ocofast.reference.domains":
        return as_domain(domain)
    from ocofast import domains
    from ocofast.reference.domains import twin

    return twin(domain, vars(domains))


def as_learner(learner: Any, name: str = "learner") -> Learner:
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, type) or not (
        hasattr(learner, "weights") and hasattr(learner, "update")
    ):
        raise TypeError(
            f"{name} must be a learner such as Hedge(3), or an object with `weights` and "
            f"`update`, not {learner!r:.80}"
        )
    return Adopted(learner)
