"""A bandit's actions, which remember how they were drawn, so that their losses may come late."""

import bisect
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ocofast._util.checks import Floats


class Arm(int):
    """The index of an arm, with the `probability` that it had when it was drawn."""

    probability: float


class Drawn(np.ndarray):
    """An array of actions. Copies and pickles keep its draw for as long as they keep its values."""

    _origin: tuple[bytes, Floats] | None

    @classmethod
    def of(cls, actions: NDArray[Any], draw: Floats) -> Self:
        drawn = actions.view(cls)
        drawn._origin = actions.tobytes(), draw
        return drawn

    @property
    def _draw(self) -> Floats | None:
        values, draw = self._origin or (None, None)
        return draw if values == self.tobytes() else None

    def __array_finalize__(self, source: Any) -> None:
        self._origin = getattr(source, "_origin", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from actions is plain."""
        if array is self:  # changed in place
            return self
        return np.asarray(array) if array.ndim else array[()]

    def __reduce__(self) -> tuple[Any, ...]:
        draw, values = self._draw, np.asarray(self)
        return values.__reduce__() if draw is None else (self.of, (values, draw))  # type: ignore[return-value]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Arms(Drawn):
    """An arm for each member of a batch."""

    @property
    def probability(self) -> Floats | None:
        """That of each arm when it was drawn. None if the arms have been changed since."""
        return None if (draw := self._draw) is None else draw.copy()


class Probe(Drawn):
    """A point, or one for each member. Its draw is its direction and its radius."""


class Waiting:
    """Actions that await their losses, for a caller that can hand back only their values.

    Of several equal ones, a loss answers the first that was drawn after the last one answered.
    That is exact for losses that come in order. If there is none it answers the latest, so an
    action whose loss never comes does not put all later ones out of step.
    """

    def __init__(self, most: int) -> None:
        self._most, self._count, self._answered = most, 0, 0
        self._actions: dict[int, Any] = {}  # by their serial numbers
        self._serials: dict[bytes, list[int]] = {}  # by their values

    def __len__(self) -> int:
        return len(self._actions)

    def clear(self) -> None:
        self._actions.clear()
        self._serials.clear()

    def add(self, action: Any) -> None:
        if len(self) == self._most:
            kept = list(self._actions.items())[self._most // 2 :]
            self.clear()
            for serial, each in kept:
                self._put(serial, each)
        self._count += 1
        self._put(self._count, action)

    def _put(self, serial: int, action: Any) -> None:
        self._actions[serial] = action
        self._serials.setdefault(np.asarray(action, float).tobytes(), []).append(serial)

    def answer(self, bandit: Any, values: Floats, loss: Floats) -> None:
        """Update the bandit with the action that has these values, as it was drawn."""
        if not (serials := self._serials.get(key := values.tobytes())):
            bandit.update(values, loss)
            return
        place = min(bisect.bisect(serials, self._answered), len(serials) - 1)
        bandit.update(self._actions[serials[place]], loss)
        self._answered = serials.pop(place)
        del self._actions[self._answered]
        if not serials:
            del self._serials[key]
