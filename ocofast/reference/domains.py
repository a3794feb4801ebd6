"""Domains. `leader(g)` is the point of least norm among those that minimize g . w."""

import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

from ocofast.reference.vectors import Vector, norm, normalized, plus, scaled, sign


class Simplex:
    def __init__(self, dim: int, radius: float = 1.0) -> None:
        self.dim, self.radius, self.diameter = dim, radius, math.sqrt(2) * radius * (dim > 1)

    def project(self, x: Vector) -> list[float]:
        descending = sorted(x, reverse=True)
        threshold = max((sum(descending[:k]) - self.radius) / k for k in range(1, self.dim + 1))
        return [max(value - threshold, 0.0) for value in x]

    def leader(self, g: Vector) -> list[float]:
        return scaled(self.radius, normalized([value == min(g) for value in g]))


class Ball:
    def __init__(self, dim: int, radius: float = 1.0) -> None:
        self.dim, self.radius, self.diameter = dim, radius, 2 * radius

    def project(self, x: Vector) -> list[float]:
        return scaled(self.radius / norm(x), x) if norm(x) > self.radius else list(x)

    def leader(self, g: Vector) -> list[float]:
        return scaled(-self.radius / norm(g) if any(g) else 0.0, g)


class L1Ball:
    def __init__(self, dim: int, radius: float = 1.0) -> None:
        self.dim, self.radius, self.diameter = dim, radius, 2 * radius

    def project(self, x: Vector) -> list[float]:
        if sum(map(abs, x)) <= self.radius:
            return list(x)
        magnitudes = Simplex(self.dim, self.radius).project([abs(value) for value in x])
        return [sign(value) * magnitude for value, magnitude in zip(x, magnitudes, strict=True)]

    def leader(self, g: Vector) -> list[float]:
        magnitudes = Simplex(self.dim, self.radius).leader([-abs(value) for value in g])
        return [-sign(value) * magnitude for value, magnitude in zip(g, magnitudes, strict=True)]


class Box:
    def __init__(self, lower: Any, upper: Any) -> None:
        self.dim = max(len(bound) if hasattr(bound, "__len__") else 1 for bound in (lower, upper))
        self.lower = list(lower) if hasattr(lower, "__len__") else [lower] * self.dim
        self.upper = list(upper) if hasattr(upper, "__len__") else [upper] * self.dim
        self.diameter = norm(plus(self.upper, self.lower, -1))

    def project(self, x: Vector) -> list[float]:
        return list(map(min, map(max, x, self.lower), self.upper))

    def leader(self, g: Vector) -> list[float]:
        return self.project([-math.inf * sign(value) if value else 0.0 for value in g])


class Reals(Box):
    def __init__(self, dim: int) -> None:
        super().__init__([-math.inf] * dim, math.inf)


class Treeplex:
    def __init__(self, infosets: Any) -> None:
        self.infosets = [tuple(map(int, row)) for row in infosets]
        self.dim = 1 + sum(n for _, _, n in self.infosets)
        # After each sequence: the most sequences in a pure plan, and the most in which two differ.
        sizes, apart = [1] * self.dim, [0] * self.dim
        for parent, first, n in reversed(self.infosets):
            pairs = itertools.product(range(first, first + n), repeat=2)
            apart[parent] += max(apart[i] if i == j else sizes[i] + sizes[j] for i, j in pairs)
            sizes[parent] += max(sizes[first : first + n])
        self.diameter = math.sqrt(apart[0])

    def project(self, x: Vector) -> list[float]:
        """The marginal cost of a subtree is piecewise linear in its weight, and is kept as the
        points (weight, cost) between 0 and 1. An information set's actions share one cost."""
        curves = [[(0.0, -value), (1.0, 1 - value)] for value in x]
        shared = {}
        for parent, first, n in reversed(self.infosets):
            actions = curves[first : first + n]
            costs = sorted({cost for curve in actions for _, cost in curve})
            own = shared[first] = [(sum(weight_at(each, c) for each in actions), c) for c in costs]
            weights = sorted({w for w, _ in curves[parent] + own if w <= 1})
            curves[parent] = [(w, along(curves[parent], w) + along(own, w)) for w in weights]
        plan = [1.0] * self.dim
        for parent, first, n in self.infosets:
            cost = along(shared[first], plan[parent])
            plan[first : first + n] = [weight_at(each, cost) for each in curves[first : first + n]]
        return plan

    def leader(self, g: Vector) -> list[float]:
        values, ruled_out = list(g), [0.0] * self.dim
        for parent, first, n in reversed(self.infosets):
            least = min(values[first : first + n])
            ruled_out[first : first + n] = [value > least for value in values[first : first + n]]
            values[parent] += least
        return self.project(scaled(-self.dim, ruled_out))


def along(curve: list[tuple[float, float]], x: float) -> float:
    """Interpolate between points that ascend. Beyond their ends the curve is level."""
    if x <= curve[0][0]:
        return curve[0][1]
    for (x0, y0), (x1, y1) in itertools.pairwise(curve):
        if x <= x1:
            return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    return curve[-1][1]


def weight_at(curve: list[tuple[float, float]], cost: float) -> float:
    return along([(y, x) for x, y in curve], cost)


class ConvexSet:
    def __init__(
        self, project: Callable[[Any], Vector], dim: int, diameter: float = math.inf
    ) -> None:
        self.project, self.dim, self.diameter = project, dim, diameter


def felt(domain: Any, g: Vector) -> list[float]:
    """The part of a gradient that a move in the domain feels: on a simplex, g less its mean."""
    if not isinstance(domain, Simplex):
        return list(g)
    excess = [value - min(g) for value in g]  # exact, however large a common offset is
    return [value - math.fsum(excess) / len(g) for value in excess]


def twin(domain: Any, kinds: dict[str, Any] | None = None) -> Any:
    """The domain of the same name and parameters, so that compiled and plain ones can be mixed."""
    kind = (kinds or globals())[type(domain).__name__]
    return kind(*(getattr(domain, name) for name in inspect.signature(kind).parameters))
