"""A user's own learner, written in Python."""

import copy
import inspect
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from ocofast._data.labels import Names, match_names, names_of
from ocofast._regret.evidence import MembershipTest
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.seeds import Branching
from ocofast.domains import Domain, as_domain
from ocofast.learners.base import Learner
from ocofast.learners.constant import Constant
from ocofast.losses import Function

UNCHECKED_ENTRIES = 2**16  # points are checked against the domain so many at a time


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


class PythonRule:
    """Python learners, one for each member, as a rule that the engine can call."""

    def __init__(self, learners: list[PythonLearner], domain: Domain) -> None:
        self.learners, self._domain = learners, domain
        self._title = type(learners[0]).__name__
        self._membership, self._straying = MembershipTest(domain), ""
        self._unchecked: list[tuple[int, Floats]] = []  # points played, and their rounds
        self._points = self.read_points()

    def read_points(self) -> list[Floats]:
        self._points = [self._point(learner) for learner in self.learners]
        return self._points

    def _point(self, learner: PythonLearner, when: str = "") -> Floats:
        name = f"the weights of {self._title}{when}"
        return checks.finite_vector(learner.weights, name, self._domain.dim)

    def step(
        self, member: int, t: int, kind: str, gradient: Floats, y: float, quantile: float
    ) -> tuple[Floats, float]:
        self._unchecked.append((t, self._points[member]))
        if len(self._unchecked) * (len(gradient) + 16) > UNCHECKED_ENTRIES:
            self.straying()
        learner = self.learners[member]
        learner.update(gradient)  # its own, to keep or to overwrite
        point = self._points[member] = self._point(learner, f" after round {t}")
        return point, 0.0

    def restart(self, member: int, source: int) -> None:
        """The source's generators move on too, so that no two restarts draw the same numbers."""
        self.learners[member] = _copy_of(self.learners[source], branching := Branching(1))
        if branching.has_reseeded:
            self.learners[source] = _copy_of(self.learners[source], Branching(0))
        self._points[member] = self._points[source]

    def straying(self) -> str | None:
        """How a point that was played lay outside the domain, if one did."""
        unchecked, self._unchecked = self._unchecked, []
        if unchecked and not self._straying:
            outside = self._membership.first_outside(np.array([point for _, point in unchecked]))
            if outside is not None:
                self._straying = (
                    f"the weights of {self._title} in round {unchecked[outside][0]} lie outside "
                    f"{self._domain!r}, where the best point is sought: keep them in it, or give "
                    "the learner a `domain` that holds them"
                )
        return self._straying or None

    def forget_straying(self) -> None:
        self._unchecked, self._straying = [], ""

    def checkpoint(self) -> Callable[[], None]:
        learners, points = list(self.learners), list(self._points)
        restorers = list(map(_restorer, learners))

        def restore() -> None:
            self.learners[:], self._points = learners, points
            for restorer in restorers:
                restorer()

        return restore

    def repeated(self, copies: int) -> "PythonRule":
        learners = [_copy_of(learner) for _ in range(copies) for learner in self.learners]
        return PythonRule(learners, self._domain)


class Adopted(Learner):
    """A Python learner, in the form that `run` plays. A failed call puts its attributes back."""

    def __init__(self, learner: PythonLearner) -> None:
        domain = getattr(learner, "domain", None)
        self.domain = Constant(learner.weights).domain if domain is None else _adopted(domain)
        rule = PythonRule([learner], self.domain)
        self._start("foreign", foreign=rule, point=rule.read_points()[0])
        known, subject = _NAMES_SEEN.get(id(learner), self.domain._names), f"{self._title}.weights"
        self._names, order = match_names(names_of(learner.weights), known, subject)
        if order:  # its gradients are arrays, which it would read in its own order
            raise ValueError(f"{subject} must have its labels in the order {known}")

    @property
    def _rule(self) -> PythonRule:
        return self._tree.foreign

    @property
    def learner(self) -> PythonLearner:
        """The user's object: in a batch, that of the first member."""
        return self._rule.learners[0]

    @property
    def weights(self) -> Floats:
        points = np.array(self._rule.read_points())
        return points if self._batch else points[0]

    def _expect(self, kind: str, function: Function | None = None) -> None:
        """Its owner may have changed it since the last block."""
        self._tree["point"][...] = self._rule.read_points()

    def _straying(self) -> str | None:
        straying = self._rule.straying()
        self._rule.forget_straying()
        return straying

    def _keep_names(self, names: Names | None) -> None:
        """The next call adopts the learner anew, so the names are kept beside it while it lives."""
        self._names, key = names, id(self.learner)
        if names is not None and hasattr(self.learner, "__weakref__"):
            if key not in _NAMES_SEEN:
                weakref.finalize(self.learner, _NAMES_SEEN.pop, key)
            _NAMES_SEEN[key] = names

    def _parameters(self) -> dict[str, Any]:
        return {"learner": _copy_of(self.learner)}

    def _state(self) -> dict[str, Any]:
        return {"others": list(map(_copy_of, self._rule.learners[1:]))}

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"others": []}

    def _load(self, state: dict[str, Any]) -> None:
        if len(state["others"]) != self._tree.members - 1:
            raise ValueError(f"it does not hold {self._tree.members} learners")
        self._rule.learners[1:] = state["others"]
        self._expect("linear")

    @property
    def _title(self) -> str:
        return type(self.learner).__name__

    def _call(self) -> str:
        return repr(self.learner)


def with_own_draws(learner: Learner, branch: int) -> Learner:
    """A copy whose Python learners draw other random numbers than those of any other branch."""
    twin = learner.copy()
    for part in twin._with_parts():
        if isinstance(part, Adopted):
            learners = part._rule.learners
            learners[:] = [_copy_of(each, Branching(branch)) for each in learners]
    return twin


def _copy_of(learner: PythonLearner, memo: dict[int, Any] | None = None) -> PythonLearner:
    try:
        return copy.deepcopy(learner, memo)
    except UNCOPYABLE as error:
        raise TypeError(
            f"this call plays a copy of the {type(learner).__name__}, but copy.deepcopy "
            f"fails on it: {error}"
        ) from error


def _restorer(learner: PythonLearner) -> Callable[[], None]:
    """Attributes are copied one by one, so that a file or a lock does not stop the rest."""
    copies: dict[int, Any] = {id(learner): learner}
    saved, uncopied = _attributes(learner), []
    for name, value in saved.items():
        try:
            saved[name] = copy.deepcopy(value, attempt := dict(copies))
            copies = attempt
        except UNCOPYABLE:
            uncopied.append(name)

    def restore() -> None:
        for name in _attributes(learner).keys() - saved.keys():
            object.__delattr__(learner, name)
        for name, value in saved.items():
            object.__setattr__(learner, name, value)
        if uncopied and (error := sys.exception()):
            error.add_note(
                f"{type(learner).__name__} was put back as it was, except for what cannot "
                f"be copied: {', '.join(uncopied)}"
            )

    return restore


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
        if kind.__base__ is Learner and not kind.__module__.startswith("ocofast."):
            raise TypeError(
                f"{kind.__name__} must not inherit from ocofast.Learner: a learner of your own is "
                "a plain class with `weights` and `update`"
            )
        return learner
    if isinstance(learner, type):
        raise TypeError(
            f"{name} must be a learner, not the class {learner.__name__}: call it to make one"
        )
    if not (hasattr(learner, "weights") and callable(getattr(learner, "update", None))):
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
    return learner.learner if isinstance(learner, Adopted) and not learner._batch else learner
