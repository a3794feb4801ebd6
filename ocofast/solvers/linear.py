"""The best point for a linear loss. Of several, it is the one of least norm."""

import math

import numpy as np

from ocofast._checks import Floats
from ocofast.domains import ConvexSet, Domain, norm
from ocofast.solvers.geometry import origin
from ocofast.solvers.problem import EPSILON, Solution, Unbounded


def minimize_linear(domain: Domain, gradient: Floats) -> Solution:
    if isinstance(domain, ConvexSet):
        return _by_projection(domain, gradient)
    (loss,), (point,) = domain._minimize(gradient[None], with_points=True)
    if np.isinf(point).any():
        raise Unbounded(domain)
    return Solution(point, float(loss), float(loss))


def _by_projection(domain: ConvexSet, gradient: Floats) -> Solution:
    """The projection of `-t gradient` tends to the best point of least norm as `t` grows."""
    point, length = origin(domain), float(norm(gradient))
    if not length:
        return Solution(point, 0.0, 0.0)
    direction = gradient / length
    reach = 16 * (norm(point) + np.nan_to_num(domain.diameter, posinf=0) or 1.0)
    while reach < 1e150 or math.isfinite(domain.diameter):
        # The second projection removes the rounding of the first, which grows with the reach.
        point = domain.project(domain.project(-reach * direction))
        _, fall = probe(domain, point, direction, reach, domain.diameter)
        loss, size = float(gradient @ point), float(norm(point))
        if fall <= 16 * EPSILON * size or reach > 1e16 * (size + domain.diameter):
            return Solution(point, loss, loss - length * fall, EPSILON * length * size)
        reach *= 16
    raise Unbounded(domain)


def probe(
    domain: Domain, w: Floats, direction: Floats, reach: float, distance: float
) -> tuple[Floats, float]:
    """Project `w - reach * direction`, for a unit direction.

    Returns that point, and the most that `direction . (u - w)` can fall below 0 for points `u` of
    the domain within `distance` of it. For the domain lies behind the projection's own normal.
    """
    point = domain.project(w - reach * direction)
    moved = float(norm(point - w))
    if moved <= 8 * EPSILON * reach and reach >= norm(w):
        return point, 0.0  # `w` is best for a direction that differs by rounding alone
    fall = float(direction @ (w - point)) + (moved / reach + EPSILON) * (distance + moved)
    return point, max(fall, 0.0)
