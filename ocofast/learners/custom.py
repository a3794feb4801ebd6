"""A user's own learner, written in Python."""

import copy
import inspect
import pickle
import sys
import weakref
from typing import Any, Protocol, TypeAlias

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._labels import Names, match_names, names_of
from ocofast._playing import Match, Sheet
from ocofast.domains import as_domain
from ocofast.hindsight.evidence import Fence
from ocofast.learners.base import Learner
from ocofast.learners.constant import Constant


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
_NAMES_SEEN: dict[int, Names] = {}
UNCOPYABLE = (TypeError, ValueError, RuntimeError, copy.Error, pickle.PicklingError)


class Adopted(Learner):
    """A Python learner, in the form that `run` plays. A failed call puts its attributes back."""

    def __init__(self, learner: PythonLearner) -> None:
        self.learner, self._rounds = learner, 0
        domain = getattr(learner, "domain", None)
        self.domain = Constant(learner.weights).domain if domain is None else _adopted(domain)
        self._fence = Fence(self.domain)
        known, subject = _NAMES_SEEN.get(id(learner), self.domain._names), f"{self._title}.weights"
        self._names, order = match_names(names_of(learner.weights), known, subject)
        if order:  # its gradients are arrays, which it would read in its own order
            raise ValueError(f"{subject} must have its labels in the order {known}")

    def _commit(self) -> None:
        """The next call adopts the learner anew, so the names are kept beside it while it lives."""
        key = id(self.learner)
        if self._names is not None and hasattr(self.learner, "__weakref__"):
            if key not in _NAMES_SEEN:
                weakref.finalize(self.learner, _NAMES_SEEN.pop, key)
            _NAMES_SEEN[key] = self._names

    @property
    def weights(self) -> Floats:
        return self._point("")

    def _point(self, when: str) -> Floats:
        name = f"the weights of {type(self.learner).__name__}{when}"
        return _checks.finite_vector(self.learner.weights, name, self.domain.dim)

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        points = np.empty(block.x.shape[-2:])
        rounds, point = block.for_each(1)[0], self.weights
        for t in range(block.rounds):
            points[t] = point
            if (gradient := engine.gradient_at(rounds, t, point)) is None:
                return t
            self.learner.update(gradient)  # its own, to keep or to overwrite
            point = self._point(f" after round {match.rounds + t}")
        self._rounds += block.rounds
        if not match.stray and (outside := self._fence.first_outside(points)) is not None:
            match.stray = (
                f"the weights of {self._title} in round {match.rounds + outside} lie outside "
                f"{self.domain!r}, where the best point is sought: keep them in it, or give the "
                "learner a `domain` that holds them"
            )
        return match.settle(block, sheet, points[None])

    def _snapshot(self) -> Any:
        """Attributes are copied one by one, so that a file or a lock does not stop the rest."""
        copies: dict[int, Any] = {id(self.learner): self.learner}
        saved, uncopied = _attributes(self.learner), []
        for name, value in saved.items():
            try:
                saved[name] = copy.deepcopy(value, attempt := dict(copies))
                copies = attempt
            except UNCOPYABLE:
                uncopied.append(name)
        return self._rounds, saved, uncopied

    def _restore(self, snapshot: Any) -> None:
        self._rounds, saved, uncopied = snapshot
        for name in _attributes(self.learner).keys() - saved.keys():
            object.__delattr__(self.learner, name)
        for name, value in saved.items():
            object.__setattr__(self.learner, name, value)
        if uncopied and (error := sys.exception()):
            error.add_note(
                f"{type(self.learner).__name__} was put back as it was, except for what cannot "
                f"be copied: {', '.join(uncopied)}"
            )

    def _state(self) -> dict[str, Any]:
        return {}

    def _load(self, state: dict[str, Any]) -> None:
        pass

    def _parameters(self) -> dict[str, Any]:
        try:
            return {"learner": copy.deepcopy(self.learner)}
        except UNCOPYABLE as error:
            raise TypeError(
                f"this call plays a copy of the {type(self.learner).__name__}, but copy.deepcopy "
                f"fails on it: {error}"
            ) from error

    @property
    def _title(self) -> str:
        return type(self.learner).__name__

    def __repr__(self) -> str:
        return repr(self.learner)


def _attributes(learner: object) -> dict[str, Any]:
    """Those in its dictionary, and those in its slots."""
    state: Any = object.__getstate__(learner)
    in_dictionary, in_slots = state if isinstance(state, tuple) else (state, {})
    return {**(in_dictionary or {}), **in_slots}


def _adopted(domain: Any) -> Any:
    """A domain of the reference stands for the real one of its name."""
    if type(domain).__module__ != "ocofast.reference.domains":
        return as_domain(domain)
    from ocofast import domains
    from ocofast.reference.domains import twin

    return twin(domain, vars(domains))


def as_learner(learner: Any, name: str = "learner") -> Learner:
    kind = type(learner)
    if isinstance(learner, Learner):
        if kind._play is Learner._play:
            raise TypeError(
                f"{kind.__name__} must not inherit from ocofast.Learner: a learner of your own is "
                "a plain class with `weights` and `update`"
            )
        return learner
    if isinstance(learner, type) or not (
        hasattr(learner, "weights") and callable(getattr(learner, "update", None))
    ):
        raise TypeError(
            f"{name} must be a learner such as Hedge(3), or an object with `weights` and "
            f"`update`, not {learner!r:.80}"
        )
    if callable(learner.weights):
        raise TypeError(f"{kind.__name__}.weights must be an attribute or a property, not a method")
    if inspect.ismethod(learner.update):
        try:
            inspect.signature(learner.update).bind(None)
        except TypeError:
            raise TypeError(f"{kind.__name__}.update must take the gradient alone") from None
    return Adopted(learner)


def as_given(learner: Learner) -> AnyLearner:
    """Undo `as_learner`, so that saved state names no class of this module."""
    return learner.learner if isinstance(learner, Adopted) else learner
