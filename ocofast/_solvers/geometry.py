"""What the solvers work out from a domain's constraints."""

import math

import numpy as np

from ocofast._solvers.problem import Problem
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains.base import Constraints, Domain


def is_explicit(domain: Domain) -> bool:
    """Whether constraints describe it. If not, it is known by its projection."""
    return domain._constraints is not None


def constraints(domain: Domain) -> Constraints:
    """Those that are known."""
    return domain._constraints or Constraints()


def is_all_of_space(domain: Domain) -> bool:
    return is_explicit(domain) and constraints(domain).is_all_of_space


def sum_normal(domain: Domain) -> Floats | None:
    """That of the plane in which the coordinates have their fixed sum, if they have one."""
    return None if constraints(domain).total is None else np.ones(domain.dim)


def bounds(domain: Domain, problem: Problem | None = None) -> tuple[Floats, Floats]:
    """The bounds on single coordinates. Entropy holds those without prior weight at zero."""
    known = constraints(domain)
    lower, upper = np.full(domain.dim, known.lower), np.full(domain.dim, known.upper)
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
    lower, upper, total, l1_radius, l2_radius, inequalities = constraints(domain)
    if inequalities is not None and np.isfinite(w).all() and not domain.contains(w):
        return domain.project(w)
    if (radius := l2_radius if l1_radius is None else l1_radius) is not None:
        length = norm(w) if l1_radius is None else np.abs(w).sum()
        return w * (radius / length) if length > radius else w
    w = np.clip(w, lower, upper)
    if total is None or not (loose := np.where(w < upper, w, 0.0)).any():
        return w
    held = w - loose
    return np.clip(held + loose * ((total - held.sum()) / loose.sum()), lower, upper)


def inner_point(domain: Domain, problem: Problem, beside: Floats | None = None) -> Floats:
    """A point off every bound, and yet small enough that no column swamps the others.

    It is as far off them as the point `beside` is large.
    """
    lower, upper = bounds(domain, problem)
    if (total := constraints(domain).total) is not None:
        shares = np.minimum(problem.natural_sizes(beside), total) * (upper > 0)
        return _below_caps(shares * (total / shares.sum()), upper, total)
    nearest = origin(domain)
    sizes = problem.natural_sizes(nearest if beside is None else beside)
    margin = np.minimum(np.where(np.isfinite(sizes), sizes / domain.dim, 1), upper / 2 - lower / 2)
    margin = np.maximum(margin, np.minimum(1e-6 * np.abs(nearest), upper / 2 - lower / 2))
    return np.clip(0.0, lower + margin, upper - margin)


def _below_caps(w: Floats, caps: Floats, total: float) -> Floats:
    """Draw `w` towards the point that fills the same part of each cap."""
    if np.isinf(caps[caps > 0]).all():
        return w
    even = np.minimum(caps, total) * (total / np.minimum(caps, total).sum())
    return even + min(1.0, 0.9 * room(caps - even, even - w)) * (w - even)


def room(slack: Floats, change: Floats) -> float:
    """The longest multiple of `change` that leaves no slack negative."""
    steepest = float(np.fmin.reduce(change / slack, axis=None, initial=0.0))
    return -1 / steepest if steepest < 0 else math.inf
