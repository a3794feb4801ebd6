"""The best point for a linear loss. Of several, it is the one of least norm."""

import math

import numpy as np

from ocofast._solvers.geometry import origin
from ocofast._solvers.problem import EPSILON, FAR, Solution, Unbounded
from ocofast._solvers.support import projected_step, proposal, size_at, slide
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Domain

MAX_STEPS = 400


def minimize_linear(domain: Domain, gradient: Floats) -> Solution:
    if not domain._minimizes_linear:
        return _by_projection(domain, gradient)
    (loss,), (point,) = domain._minimize(gradient[None], with_points=True)
    if np.isinf(point).any():
        raise Unbounded(domain)
    return Solution(point, float(loss), float(loss))


def _by_projection(domain: Domain, gradient: Floats) -> Solution:
    """Projected gradient steps. They grow only where short ones stall, as on a level edge."""
    start, length = origin(domain), float(norm(gradient))
    if not length or not domain.diameter:
        return Solution(start, float(gradient @ start), float(gradient @ start))
    direction, unit = gradient / length, size_at(domain, start)

    def judged(w: Floats) -> tuple[Solution, Floats]:
        """The proof at `w`, and a point farther down."""
        size, loss = size_at(domain, w, unit), float(gradient @ w)
        onward, fall = projected_step(domain, w, direction, size, domain.diameter)
        rounding = 8 * EPSILON * length * (size + float(norm(w)))
        return Solution(w, loss, loss - length * fall, rounding, negligible=1e6 * rounding), onward

    (best, w), multiple, last_move, failures = judged(start), 16.0, math.inf, 0
    for _ in range(MAX_STEPS):
        found, onward = judged(w)
        best, move, size = best.merged(found), float(norm(onward - w)), size_at(domain, w, unit)
        if best.within(16 * EPSILON):
            break
        if norm(w) > FAR * unit and math.isinf(domain.diameter):
            raise Unbounded(domain)
        far = proposal(domain, w - multiple * size * direction, size)
        if far is None or gradient @ (far - onward) > found.rounding or multiple > 1e12:
            multiple, failures = max(multiple / 16, 1.0), failures + 1  # too far to be exact
            if failures > (2 if best.within() else 40):
                break
        else:
            multiple *= 16 if move > last_move / 4 else 1
            onward = far
        if move > last_move / 4:
            onward = slide(domain, w, onward, direction, size)
        w, last_move = onward, move
    # For a long enough step, the projection of `-step gradient` is the best point of least norm.
    size = size_at(domain, best.point, unit)
    nearest = proposal(domain, -16 * size * direction, size)
    return (
        best
        if nearest is None
        else best.merged(Solution(nearest, float(gradient @ nearest), rounding=best.rounding))
    )
