"""Testing a run's premises against what the run itself has seen."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.losses import Function

SLACK = 1e-4  # of the sizes at hand. It forgives single precision and finite differences

Played = tuple[int, Floats, float]  # a round, the point played in it, and the loss there


class MembershipTest:
    """Finds the points that lie outside a domain by more than rounding."""

    def __init__(self, domain: Domain) -> None:
        # A point that has shrunk still carries the rounding of the larger ones before it.
        self._domain, self._size = domain, np.float64(1e-3 * min(domain.diameter or 1.0, 1.0))
        self._known = domain._constraints

    def first_outside(self, points: Floats) -> int | None:
        if (self._known and self._known.is_all_of_space) or not len(points):
            return None
        nearest = self._domain.project(points)
        misses, sizes = np.abs(points - nearest), np.abs(nearest)
        if not (self._known and self._known.is_box):  # there each coordinate has its own scale
            misses, sizes = misses.sum(axis=1, keepdims=True), sizes.sum(axis=1, keepdims=True)
        self._size = np.maximum(self._size, sizes.max(axis=0))
        outside = (misses > SLACK * self._size).any(axis=1)
        return int(outside.argmax()) if outside.any() else None


def require_tangents_below(function: Function, best: Floats, played: Sequence[Played]) -> None:
    """A convex loss lies above its tangent at the best point, wherever it was recorded."""
    for t, w, recorded in played:
        value, gradient = function._evaluate(t, best)
        doubt = SLACK * (abs(value) + abs(recorded) + np.abs(gradient) @ np.abs(w - best))
        shortfall = value + gradient @ (w - best) - recorded
        if shortfall > doubt + SLACK * max(abs(loss) for _, _, loss in played):
            raise ValueError(
                f"the loss recorded in round {t} lies below the tangent that f gives at the best "
                "point: to find that point, f must be convex and return its true gradient"
            )


def require_none_lower(
    total: Callable[[Floats], float], floor: float, size: float, rivals: Sequence[Floats]
) -> None:
    """No point that was played may have a summed loss below the proven floor."""
    for w in rivals:
        try:
            loss = total(w)
        except (ValueError, ArithmeticError):
            loss = math.inf  # some other round has no value there
        if loss < floor - 1e-6 * max(abs(floor), size):
            raise ValueError(
                f"a point that was played has the summed loss {loss:.9g}, below the {floor:.9g} "
                "that seemed the least: a Function must be convex and return its true gradient, "
                "and a ConvexSet's project must return the nearest point"
            )
