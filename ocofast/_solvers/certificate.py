"""Proofs of how far a point can be from the best.

A convex term lies above each of its tangents. So any choice of slopes gives a linear function
below the loss, whose least value on the domain is a floor: this is Fenchel duality, and with the
slopes at the point itself it is the Frank-Wolfe gap. A solver's mistakes can only lower the floor.
"""

import math
from collections.abc import Sequence

import numpy as np

from ocofast._solvers.geometry import bounds, constraints
from ocofast._solvers.problem import RESOLUTION, Problem, Solution
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.losses._terms import Smooth


def certify(problem: Problem, domain: Domain, w: Floats, slopes: Sequence[Floats]) -> Solution:
    """The point `w`, with the floor that these slopes prove."""
    slopes = tuple(
        term.attainable(slope) if isinstance(term, Smooth) else slope
        for term, slope in zip(problem.terms, slopes, strict=True)
    )
    value, gradient = problem.value(w), problem.gradient(w, slopes)
    noise = RESOLUTION * problem.gradient_scale(w, slopes)
    fall = descent(domain, w, gradient, noise, problem.pull)
    if problem.prior is not None and problem.entropy:
        anchor = np.where(w > 0, w, problem.prior)  # where the gradient's logarithm was taken
        fall = min(fall, _entropic_descent(domain, anchor, problem.entropy, w, gradient))
    return proven(problem, w, value, value - slack(problem, w, slopes) - fall, slopes)


def _entropic_descent(
    domain: Domain, anchor: Floats, entropy: float, w: Floats, gradient: Floats
) -> float:
    """As `descent`, where `entropy` times the divergence from `w` holds it back."""
    from scipy.special import logsumexp, rel_entr

    if constraints(domain).total is None:  # each coordinate moves on its own
        u = np.clip(np.exp(np.log(anchor) - gradient / entropy), *bounds(domain))
        fall = -float(gradient @ (u - w) + entropy * (rel_entr(u, anchor) - u + w).sum())
        return math.inf if math.isnan(fall) else max(fall, 0.0)
    mass = w.sum()
    excess, shares = gradient - gradient @ w / mass, anchor / mass
    return max(entropy * mass * float(logsumexp(-excess / entropy, b=shares)), 0.0)


def proven(
    problem: Problem, w: Floats, value: float, floor: float, slopes: tuple[Floats, ...]
) -> Solution:
    """A solution with this floor, or with 0 if no loss is negative and that is the better one."""
    rounding = problem.rounding(w, value, slopes)
    if not (floor < math.inf and rounding < math.inf):  # something overflowed
        floor, rounding = -math.inf, 0.0
    if problem.non_negative:
        floor = max(floor, 0.0)
    return Solution(w, value, floor, rounding, slopes)


def slack(problem: Problem, w: Floats, slopes: Sequence[Floats]) -> float:
    """How far the loss lies, at `w`, above the tangent that has these slopes."""
    pairs = zip(problem.terms, slopes, strict=True)
    return sum(term.slack(term.x @ w, slope) for term, slope in pairs)


def descent(domain: Domain, w: Floats, gradient: Floats, noise: Floats, pull: float = 0.0) -> float:
    """The most that `gradient . (u - w) + pull / 2 norm(u - w)^2` falls below 0 on the domain.

    Entries within `noise` of balance count as balanced: no arithmetic can make a sum exactly
    zero, and on an open side the smallest remainder would fall for ever.
    """
    total = constraints(domain).total
    level = 0.0 if total is None else float(gradient @ w) / total
    excess = gradient - level
    balanced = np.where(np.abs(excess) <= noise, 0.0, excess)
    fall = float(balanced @ w - domain._minimize(balanced[None])[0][0])
    if pull and np.isfinite(target := w - balanced / pull).all():
        move = domain.project(target) - w
        fall = min(fall, -float((balanced + pull / 2 * move) @ move))
    return max(fall, 0.0) + float(np.abs(excess - balanced) @ np.abs(w))
