"""Domains. `leader(g)` is the point of least norm among those that minimize g . w."""

import bisect
import functools
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ocofast.reference.vectors import Vector, dot, norm, normalized, plus, scaled, sign


class Simplex:
    def __init__(self, dim: int, radius: float = 1.0) -> None:
        self.dim, self.radius, self.diameter = dim, radius, math.sqrt(2) * radius * (dim > 1)

    def project(self, x: Vector) -> list[float]:
        descending = sorted(x, reverse=True)
        threshold = max((sum(descending[:k]) - self.radius) / k for k in range(1, self.dim + 1))
        return [max(value - threshold, 0.0) for value in x]

    def leader(self, g: Vector) -> list[float]:
        return scaled(self.radius, normalized([value == min(g) for value in g]))


class CappedSimplex:
    def __init__(self, dim: int, cap: Any, radius: float = 1.0) -> None:
        self.dim, self.cap, self.radius = dim, cap, radius
        self.upper = [min(c, radius) for c in (cap if hasattr(cap, "__len__") else [cap] * dim)]
        moved = min(radius, sum(self.upper) - radius)
        if len(set(self.upper)) == 1:
            vertex = largest_first(self.upper, radius)
            self.diameter = norm(plus(vertex, vertex[::-1], -1))
        else:  # a bound, from the most that can leave some coordinates and enter others
            changes = [min(c, moved) for c in self.upper]
            one_way, both_ways = (norm(largest_first(changes, k * moved)) for k in (1, 2))
            self.diameter = min(math.sqrt(2) * one_way, both_ways)

    def project(self, x: Vector) -> list[float]:
        return Box([0.0] * self.dim, self.upper).cut(x, [1.0] * self.dim, self.radius)

    def leader(self, g: Vector) -> list[float]:
        def room(cost: float) -> float:
            return math.fsum(c for c, value in zip(self.upper, g, strict=True) if value <= cost)

        marginal = min(cost for cost in g if room(cost) >= self.radius * (1 - 1e-15))
        return self.project([2 * self.radius * sign(marginal - value) for value in g])

    def rescale(self, u: Vector) -> list[float]:
        """min(c u, cap), for the c that gives the sum. The coordinates reach their caps in turn."""
        waiting = sorted(zip(u, self.upper, strict=True), key=lambda pair: pair[1] / pair[0])
        factor = max(
            (self.radius - sum(c for _, c in waiting[:k])) / sum(v for v, _ in waiting[k:])
            for k in range(self.dim)
        )
        return list(map(min, scaled(factor, u), self.upper))


def largest_first(caps: Vector, amount: float) -> list[float]:
    caps = sorted(caps, reverse=True)
    return [min(max(amount - sum(caps[:k]), 0.0), cap) for k, cap in enumerate(caps)]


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

    def cut(self, x: Vector, normal: Vector, level: float) -> list[float]:
        """The nearest point with normal . w = level. It is project(x - t normal), and that product
        is linear in t between the places where a coordinate meets a bound."""

        def excess(t: float) -> float:
            return dot(normal, self.project(plus(x, normal, -t))) - level

        sides = zip(x, normal, self.lower, self.upper, strict=True)
        kinks = sorted({(v - end) / a for v, a, *ends in sides for end in ends})
        k = bisect.bisect(kinks, False, 1, len(kinks) - 1, key=lambda t: excess(t) <= 0)
        (s, above), (t, below) = ((t, excess(t)) for t in kinks[k - 1 : k + 1])
        return self.project(plus(x, normal, -s - (t - s) * above / (above - below or 1.0)))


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


class Polytope:
    """SciPy solves its linear programs and its least squares."""

    def __init__(self, A: Any, b: Any, lower: Any = -math.inf, upper: Any = math.inf) -> None:
        self.A, self.b, self.lower, self.upper, self.dim = A, b, lower, upper, np.shape(A)[1]
        axes, ends = np.eye(self.dim), [np.full(self.dim, end, float) for end in (upper, lower)]
        limits = np.concatenate([b, ends[0], -ends[1]])
        self.rows = np.concatenate([A, axes, -axes])[limits < math.inf]
        self.limits = limits[limits < math.inf]

    def project(self, x: Vector) -> list[float]:
        return nearest_within(self.rows, self.limits, np.array(x))

    def leader(self, g: Vector) -> list[float]:
        """The best points are those on all the inequalities that have a multiplier."""
        binds = self.solve(g).ineqlin.marginals < -1e-12 * norm(g)
        A, b = (np.concatenate([side, -side[binds]]) for side in (self.rows, self.limits))
        return nearest_within(A, b + 1e-14 * np.abs(b).max(), np.zeros(self.dim))

    def solve(self, g: Any) -> Any:
        from scipy.optimize import linprog

        return linprog(np.divide(g, norm(g) or 1.0), self.rows, self.limits, bounds=(None, None))

    @functools.cached_property
    def diameter(self) -> float:
        """That of the enclosing box, or a bound from the distances to its lowest corner."""
        ends = [[self.solve(way * axis).fun for axis in np.eye(self.dim)] for way in (1, -1)]
        if None in ends[0] + ends[1]:
            return math.inf
        corner, widths = ends[0], -np.sum(ends, axis=0)
        return math.sqrt(min(widths @ widths, 2 * widths @ (self.solve(-widths).x - corner)))

    def largest_ball(self) -> tuple[list[float], float]:
        lengths = np.linalg.norm(self.rows, axis=1)
        lifted = Polytope(np.column_stack([self.rows, lengths]), self.limits)
        *centre, radius = lifted.leader([0.0] * self.dim + [-1.0])
        return centre, radius


def nearest_within(A: Any, b: Any, x: Any) -> list[float]:
    """Lawson and Hanson's reduction to non-negative least squares finds the rows that bind."""
    from scipy.optimize import nnls

    binds = nnls(np.vstack([-A.T, A @ x - b]), np.eye(len(x) + 1)[-1])[0] > 0
    return list(x - np.linalg.lstsq(A[binds], (A @ x - b)[binds], rcond=None)[0])


class ConvexSet:
    def __init__(
        self,
        project: Callable[[Any], Vector],
        dim: int,
        diameter: float = math.inf,
        minimize_linear: Callable[[Any], Vector] | None = None,
    ) -> None:
        self.project, self.dim, self.diameter = project, dim, diameter
        self.minimize_linear = minimize_linear


def felt(domain: Any, g: Vector) -> list[float]:
    """The part of a gradient that a move in the domain feels: on a simplex, g less its mean."""
    if not isinstance(domain, Simplex | CappedSimplex):
        return list(g)
    excess = [value - min(g) for value in g]  # exact, however large a common offset is
    return [value - math.fsum(excess) / len(g) for value in excess]


def twin(domain: Any, kinds: dict[str, Any] | None = None) -> Any:
    """The domain of the same name and parameters, so that compiled and plain ones can be mixed."""
    kind = (kinds or globals())[type(domain).__name__]
    if type(domain) is kind:
        return domain
    return kind(*(getattr(domain, name) for name in inspect.signature(kind).parameters))
