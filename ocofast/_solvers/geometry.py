"""What the solvers need to know of the built-in domains."""

import math

import numpy as np

from ocofast._solvers.problem import Problem
from ocofast._util.checks import Floats
from ocofast.domains import Ball, Box, Domain, L1Ball, Simplex, norm


def bounds(domain: Domain, problem: Problem | None = None) -> tuple[Floats, Floats]:
    """The bounds on single coordinates. Entropy holds those without prior weight at zero."""
    lower, upper = np.full(domain.dim, -math.inf), np.full(domain.dim, math.inf)
    if isinstance(domain, Box):
        lower, upper = domain.lower, domain.upper
    elif isinstance(domain, Simplex):
        lower = np.zeros(domain.dim)
    if problem is not None and problem.prior is not None:
        upper = np.where(problem.prior > 0, upper, lower)
    return lower, upper


def origin(domain: Domain) -> Floats:
    """The point of least norm."""
    return domain.project(np.zeros(domain.dim))


def restored(domain: Domain, w: Floats) -> Floats:
    """Undo the rounding that took `w` out of the domain.

    A projection would shift all coordinates alike, and so wipe out the tiny one of a huge column.
    """
    if isinstance(domain, Simplex):
        w = np.maximum(w, 0)
        return w * (domain.radius / w.sum())
    if isinstance(domain, Ball | L1Ball):
        length = norm(w) if isinstance(domain, Ball) else np.abs(w).sum()
        return w * (domain.radius / length) if length > domain.radius else w
    return np.clip(w, domain.lower, domain.upper) if isinstance(domain, Box) else w


def shrunk(domain: Domain, unit: float) -> Domain:
    """The domain, counted in `unit`."""
    if isinstance(domain, Box):
        return Box(domain.lower / unit, domain.upper / unit)
    if isinstance(domain, Simplex | Ball | L1Ball):
        return type(domain)(domain.dim, min(domain.radius / unit, 1e290))
    return domain


def inner_point(domain: Domain, problem: Problem, beside: Floats | None = None) -> Floats:
    """A point off every bound, and yet small enough that no column swamps the others.

    It is as far off them as the point `beside` is large.
    """
    lower, upper = bounds(domain, problem)
    nearest = origin(domain)
    if beside is None and not isinstance(domain, Simplex):
        beside = nearest
    sizes = problem.natural_sizes(beside)
    if isinstance(domain, Simplex):
        shares = np.minimum(sizes, domain.radius) * (upper > 0)
        return shares * (domain.radius / shares.sum())
    margin = np.minimum(np.where(np.isfinite(sizes), sizes / domain.dim, 1), upper / 2 - lower / 2)
    margin = np.maximum(margin, np.minimum(1e-6 * np.abs(nearest), upper / 2 - lower / 2))
    return np.clip(0.0, lower + margin, upper - margin)


def room(slack: Floats, change: Floats) -> float:
    """The longest multiple of `change` that leaves no slack negative."""
    steepest = float(np.fmin.reduce(change / slack, axis=None, initial=0.0))
    return -1 / steepest if steepest < 0 else math.inf
