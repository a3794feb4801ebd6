"""Domains. `leader(g)` is the point of least norm among those that minimize g . w."""

import inspect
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
