"""Linear inequalities, by an exact penalty.

Each becomes a kink, which costs nothing where it holds. So the least penalized loss within the
bounds alone is a floor, however gentle the kinks are. Once they are steeper than the multipliers,
it is also the answer. This needs no interior, which equalities do not leave.
"""

import math
from dataclasses import replace

import numpy as np

from ocofast._solvers.certificate import certify
from ocofast._solvers.geometry import bounds, constraints, origin
from ocofast._solvers.hull import Minimize
from ocofast._solvers.problem import Problem, Solution, Unbounded
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Box, Domain
from ocofast.losses._terms import Kinks

STEEPENING = 30
MAX_ATTEMPTS = 12


def penalty(domain: Domain, steepness: float) -> tuple[Kinks, ...]:
    """The term for the domain's inequalities, if it has any."""
    if (inequalities := constraints(domain).inequalities) is None or not len(inequalities[1]):
        return ()
    rows, limits = inequalities
    return (Kinks(steepness * rows, steepness * limits, 0.0, 1.0),)


def minimize_with_penalty(
    problem: Problem, domain: Domain, start: Floats, minimize: Minimize
) -> Solution:
    """`start` has a finite loss. The kinks are no steeper than need be, which would cost digits."""
    box, best = _enclosing_box(domain), Solution(start, problem.value(start))
    steepness = _likely_steepness(problem, start)
    for _ in range(MAX_ATTEMPTS):
        terms = (*problem.terms, *penalty(domain, steepness))
        found = minimize(replace(problem, terms=terms), box, None)
        holds = domain.contains(found.point)
        w = found.point if holds else domain.project(found.point)
        slopes = found.slopes[: len(problem.terms)]
        best = best.merged(found._replace(point=w, loss=problem.value(w), slopes=slopes))
        if slopes:
            best = best.merged(certify(problem, domain, w, slopes))
        if best.within():
            break
        if not holds or found.floor == -math.inf:
            steepness *= STEEPENING
        elif (gentler := _likely_steepness(problem, w)) < steepness / STEEPENING:
            steepness = gentler
        else:
            break
    if best.floor == -math.inf and norm(best.point) > 1e12 * (norm(start) + 1):
        raise Unbounded(domain)
    return best


def _likely_steepness(problem: Problem, w: Floats) -> float:
    """A few times the gradient's norm, but for any columns in huge units."""
    slopes = np.abs(problem.oracle(w)[1])
    usual = np.quantile(slopes[slopes > 0], 0.5, method="lower") if slopes.any() else 1.0
    return 4 * math.sqrt(problem.dim) * float(usual)


def _enclosing_box(domain: Domain) -> Box:
    """Its own bounds. If it is bounded, so is the box, and then no gentle kink can be outrun."""
    lower, upper = bounds(domain)
    centre, reach = origin(domain), 2 * domain.diameter
    return Box(np.maximum(lower, centre - reach), np.minimum(upper, centre + reach))
