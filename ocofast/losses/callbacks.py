"""Losses that are a user's function."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast._data.labels import Names, by_name, names_of
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.losses.base import Losses


class _Callback(Losses):
    def __init__(self, f: Callable[[int, Floats], Any], rounds: int) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of (t, w), not {type(f).__name__}")
        self.f = f
        self._times = range(checks.count(rounds, "rounds", least=0))

    def __len__(self) -> int:
        return len(self._times)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rounds of {self.f!r}>"

    def _keep(self, rounds: slice) -> None:
        self._times = self._times[rounds]


class Function(_Callback):
    """Any convex loss: `f(t, w)` returns its value and a gradient. `t` counts from 0.

    The best point in hindsight calls `f` again, so it must depend on `t` and `w` alone. Up to 64
    rounds are asked again first, and an answer that has changed is an error.
    """

    def total(self, w: ArrayLike) -> float:
        return self._matched(names_of(w), "w")._sum(checks.point(w, "w", np.size(w)))[0]

    def _saved(self) -> tuple[Callable[[int, Floats], Any], range]:
        return self.f, self._times

    @classmethod
    def _loaded(cls, saved: tuple[Callable[[int, Floats], Any], range]) -> Self:
        f, times = saved
        function = cls(f, len(times))
        function._times = range(times.start, times.stop, times.step)
        return function

    def _sum(self, w: Floats) -> tuple[float, Floats]:
        values, gradient = [], np.zeros(len(w))
        for t in range(len(self)):
            value, slope = self._evaluate(t, w)
            values.append(value)
            gradient += slope
        return math.fsum(values), gradient

    def _evaluate(self, t: int, w: Floats) -> tuple[float, Floats]:
        answer = self.f(self._times[t], w.copy())
        return value_and_gradient(answer, len(w), f"f in round {t}", self._names)


class Evaluations:
    """Calls a `Function`, and keeps some values, spread over its rounds, to tell if it changes."""

    MOST = 64

    def __init__(self, function: Function) -> None:
        self.function, self._spacing = function, 1
        self.kept: list[tuple[int, Floats, float]] = []

    def evaluate(self, t: int, w: Floats) -> tuple[float, Floats]:
        value, gradient = self.function._evaluate(t, w)
        if t % self._spacing == 0 and not (self.kept and self.kept[-1][0] == t):
            self.kept.append((t, w, value))
            if len(self.kept) > self.MOST:
                self.kept, self._spacing = self.kept[::2], 2 * self._spacing
        return value, gradient

    def still_hold(self) -> bool:
        return all(
            math.isclose(self.function._evaluate(t, w)[0], value, rel_tol=1e-12)
            for t, w, value in self.kept
        )


def value_and_gradient(
    answer: Any, dim: int, source: str, names: Names | None = None
) -> tuple[float, Floats]:
    """Check what a user's function returned."""
    if not isinstance(answer, (tuple, list)) or len(answer) != 2:
        raise TypeError(f"{source} must return (value, gradient), not {answer!r:.60}")
    value, gradient = answer
    if not (isinstance(value, float) and math.isfinite(value)):
        value = checks.finite_vector(value, f"the value of {source}", 1)[0]
    subject = f"the gradient of {source}"
    if names is not None:
        gradient = by_name(gradient, names, subject)[1]
    return float(value), checks.finite_vector(gradient, subject, dim)


class Adversary(_Callback):
    """Linear losses chosen against the learner: `f(t, w)` sees its point and returns the vector.

    `f` is called once a round, with `t` counting from 0. Against a batch it sees all B points,
    and returns one vector for all or one for each.
    """

    def total(self, w: ArrayLike) -> float:
        raise ValueError(
            "an Adversary chooses its losses as a learner plays, so it has no total of its own: "
            "use the result of run"
        )

    def _respond(self, t: int, w: Floats) -> Floats:
        """The losses of round t, in the shape of `w`, which `f` may keep."""
        name, shape = f"the result of f in round {t}", w.shape
        self._names, answer = by_name(self.f(self._times[t], w), self._names, name)
        answer = np.array(checks.floats(answer, name), ndmin=1)
        if answer.shape not in (shape, shape[-1:]):
            raise ValueError(f"{name} must have shape {shape}, not {answer.shape}")
        return answer if answer.shape == shape else np.tile(answer, (shape[0], 1))
