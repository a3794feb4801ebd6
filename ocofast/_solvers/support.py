"""Learning about a set from its projection.

A user's projection is often iterative, and accurate only near the set. So a far target may
propose a point, but only a near one proves anything.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ocofast._solvers.geometry import is_explicit
from ocofast._solvers.problem import EPSILON, RESOLUTION
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import ConvexSet, Domain

MAX_ENCLOSED_DIM = 2000


def size_at(domain: Domain, w: Floats, least: float = 1.0) -> float:
    """The length that says what is near. A diameter may be overstated, so it is only a cap."""
    return min(domain.diameter, max(float(norm(w)), least))


def proposal(domain: Domain, target: Floats, size: float) -> Floats | None:
    """A point of the set, if the projection can make one of this target."""
    try:
        point = domain.project(target)
        for _ in range(8):
            target, point = point, domain.project(point)
            if (moved := norm(point - target)) <= RESOLUTION * size:
                break
    except Exception:  # if it fails near the set as well, the next near step says so
        return None
    return point if moved <= 1e-6 * (size + norm(point)) else None


class Support(NamedTuple):
    """The set lies behind a plane: `normal . (u - point) <= 0` for all its points `u`."""

    point: Floats
    normal: Floats  # nearly the negative of the direction of the step
    tilt: float  # the norm of what it differs by

    @classmethod
    def beside(cls, domain: Domain, w: Floats, direction: Floats, reach: float) -> "Support":
        point = domain.project(w - reach * direction)
        shift = (w - point) / reach
        return cls(point, shift - direction, float(norm(shift)))

    def fall(self, w: Floats, direction: Floats, distance: float, bend: float) -> float:
        """The most that `direction . (u - w) + bend / 2 norm(u - w)^2` can fall below 0.

        It holds for points `u` of the set within `distance` of `w`.
        """
        step = w - self.point
        if self.tilt <= RESOLUTION and math.isinf(distance):
            return float(norm(step))  # `w` is best for a direction that differs by rounding alone
        fall = float(direction @ step) + (self.tilt + EPSILON) * (distance + float(norm(step)))
        if bend:
            fall = min(fall, self.tilt**2 / (2 * bend) - float(self.normal @ step))
        return max(fall, 0.0)


def projected_step(
    domain: Domain, w: Floats, direction: Floats, size: float, distance: float, bend: float = 0.0
) -> tuple[Floats, float]:
    """A point of the set down the unit `direction` from `w`, and `Support.fall`.

    An inexact projection can leave a wrong point in place at one reach, but hardly at two.
    """
    inner = Support.beside(domain, w, direction, size)
    for reach in (size / 8, size / 64, size / 512):
        outer, inner = inner, Support.beside(domain, w, direction, reach)
        if outer.tilt <= 2 * inner.tilt + RESOLUTION:  # exact planes tilt less at a longer reach
            break
    point = proposal(domain, outer.point, size)
    fall = max(each.fall(w, direction, distance, bend) for each in (outer, inner))
    return inner.point if point is None else point, fall


def slide(domain: Domain, w: Floats, onward: Floats, direction: Floats, size: float) -> Floats:
    """Carry on from `w` past `onward`. So a near step gets far on a nearly level edge."""
    if not (moved := norm(onward - w)):
        return onward
    point = proposal(domain, onward + size * ((onward - w) / moved - direction), size)
    return point if point is not None and direction @ (point - onward) < 0 else onward


def with_measured_diameter(domain: Domain, w: Floats) -> ConvexSet | None:
    """The same set, if planes on all sides of its point `w` prove a far smaller diameter."""
    if is_explicit(domain) or domain.dim > MAX_ENCLOSED_DIM:
        return None
    for multiple in (8, 256):
        reach = multiple * math.sqrt(domain.dim) * size_at(domain, w)
        widths, tilts = np.zeros((2, domain.dim))
        try:
            for i, sign in itertools.product(range(domain.dim), (1, -1)):
                plane = Support.beside(domain, w, sign * np.eye(1, domain.dim, i)[0], reach)
                widths[i] = max(widths[i], plane.normal @ (plane.point - w))
                tilts[i] = max(tilts[i], plane.tilt)
        except Exception:  # as in `proposal`
            return None
        # Each point `u` has `abs(u - w) <= widths + tilts * norm(u - w)`. The factor 4 is twice
        # what a diameter needs, since these projections come from afar.
        if norm(tilts) < 0.5:
            diameter = 4 * float(norm(widths) / (1 - norm(tilts)))
            tighter = 0 < diameter < domain.diameter / 4
            return ConvexSet(domain.project, domain.dim, diameter) if tighter else None
    return None
