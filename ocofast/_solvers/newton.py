"""Newton's method for smooth losses, on the face of the domain where the point lies.

On a ball or on all of space it is the whole method. On a polytope it changes faces slowly, so it
serves to finish from a good start: the last prefix's point, or the interior-point method's.
"""

import math

import numpy as np

from ocofast._solvers.certificate import certify
from ocofast._solvers.geometry import (
    bounds,
    constraints,
    restored,
    room,
    sum_normal,
)
from ocofast._solvers.problem import Expansion, Problem, Solution
from ocofast._solvers.systems import ball_steps, flat_steps
from ocofast._util.checks import Floats
from ocofast.domains import Domain


def newton(problem: Problem, domain: Domain, w: Floats, steps: int, careful: bool) -> Solution:
    best, settled, l1_radius = Solution(w, math.inf), 0, constraints(domain).l1_radius
    for _ in range(steps):
        model = problem.expand(w)
        step, lower, upper = _step(model, domain, w, careful)
        if not np.isfinite(step).all():
            break
        longest = room(np.concatenate([w - lower, upper - w]), np.concatenate([step, -step]))
        if l1_radius is not None and not _presses_outward(l1_radius, w, model.gradient):
            used = np.abs(w).sum(keepdims=True)
            longest = max(room(l1_radius - used, used - np.abs(w + step).sum()), 0.0)
        promised = -float(model.gradient @ step)
        if promised > problem.rounding(w, model.value, model.slopes) + 1e-300:
            length = _search(problem, domain, w, step, model.value, promised, longest)
            if not length:
                break
            w = _moved(domain, w, length * step, lower, upper)
            continue
        # The loss can no longer tell good steps from bad, but this one still doubles the digits
        # of the point, and the slopes that it predicts balance far better than those at a point.
        proof = certify(problem, domain, w, model.slopes_after(step))
        w = _moved(domain, w, min(1.0, longest) * step, lower, upper)
        best = best.merged(proof).merged(Solution(w, problem.value(w), rounding=proof.rounding))
        settled += 1
        if best.within() or settled > 8:
            return best
    return best.merged(certify(problem, domain, w, problem.expand(w).slopes))


def _step(
    model: Expansion, domain: Domain, w: Floats, careful: bool
) -> tuple[Floats, Floats, Floats]:
    """The step, and the bounds of the face in which it is taken."""
    lower, upper = bounds(domain)
    known, gradient, normal = constraints(domain), model.gradient, sum_normal(domain)
    if known.l2_radius is not None:
        steps = ball_steps(model.rows, model.diagonal, w, known.l2_radius, careful)
        return steps(gradient), lower, upper
    if known.l1_radius is not None and _presses_outward(known.l1_radius, w, gradient):
        normal = np.where(np.where(w == 0, -gradient, w) > 0, 1.0, -1.0)
        lower, upper = np.where(normal > 0, 0.0, lower), np.where(normal < 0, 0.0, upper)
    if normal is not None:
        loose = np.where(w < upper, w, 0.0)  # one on a bound says nothing of the multiplier
        loose = loose if loose.any() else w
        gradient = gradient - normal * (gradient @ loose) / (normal @ loose)
    held = ((w <= lower) & (gradient >= 0)) | ((w >= upper) & (gradient <= 0))
    while True:
        step = flat_steps(model.rows, model.diagonal, ~held, normal, careful)(gradient)
        leaving = ((w <= lower) & (step < 0)) | ((w >= upper) & (step > 0))
        if not leaving.any():
            return step, lower, upper
        held |= leaving


def _presses_outward(l1_radius: float, w: Floats, gradient: Floats) -> bool:
    return bool(np.abs(w).sum() >= l1_radius * (1 - 1e-9) and gradient @ w < 0)


def _moved(domain: Domain, w: Floats, step: Floats, lower: Floats, upper: Floats) -> Floats:
    """`w + step`, exactly on any bound that it reaches."""
    moved, reached = w + step, 1e-14 * np.abs(step)
    moved = np.where(moved - lower <= reached, lower, moved)
    return restored(domain, np.where(upper - moved <= reached, upper, moved))


def _search(
    problem: Problem,
    domain: Domain,
    w: Floats,
    step: Floats,
    value: float,
    promised: float,
    longest: float,
) -> float:
    """A length at which the step keeps part of its promise, or 0."""

    def value_at(length: float) -> float:
        return problem.value(restored(domain, w + length * step))

    length = min(1.0, longest)
    if length * promised < 1e-15 * abs(value):
        return length  # a bound is in the way, too near for the loss to notice
    while not (reached := value_at(length)) <= value - 0.1 * length * promised:
        length /= 2
        if length < 1e-18:
            return 0.0
    # In the tail of the logistic loss, full steps fall short for ever.
    if length == 1 and reached < value - 0.6 * promised:
        while 2 * length <= longest and (further := value_at(2 * length)) < reached:
            length, reached = 2 * length, further
    return length
