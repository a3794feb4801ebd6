"""Losses on a set without constraints, known through its projection: simplicial decomposition.

Projected gradient steps of several lengths give points of the set. The loss is then minimized
exactly over their convex hull, which is a problem on a simplex, and the slopes there give the
next gradient. So kinks and unscaled columns are left to the solver for simplices.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocofast._solvers.certificate import proven, slack
from ocofast._solvers.geometry import origin
from ocofast._solvers.problem import FAR, Problem, Solution, Unbounded
from ocofast._solvers.support import Support, projected_step, proposal, slide
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Domain, Reals, Simplex
from ocofast.losses._terms import Kinks, Squares

MAX_STEPS = 300
REACHES = (1e-3, 0.1, 8.0, 1e3, 1e7)  # of the steps beside the first, in units of the hull's size

Minimize = Callable[[Problem, Domain, Floats | None], Solution]


def minimize_on_hull(
    problem: Problem, domain: Domain, start: Floats, minimize: Minimize
) -> Solution:
    points = np.array([start, origin(domain)])
    weights, best = np.array([1.0, 0.0]), Solution(start, problem.value(start))
    spread = _spread(problem)
    natural = np.median(problem.natural_sizes())
    size = min(domain.diameter, float(norm(start)) or (natural if natural < math.inf else 1.0))
    limit, stalls = FAR * size, 0
    negligible = 1e-13 * problem.value(origin(domain)) if problem.non_negative else -math.inf
    for step in range(MAX_STEPS):
        inner = minimize(problem.mapped(points.T), Simplex(len(points)), weights)
        w, slopes = inner.point @ points, inner.slopes[: len(problem.terms)]
        value, gradient = problem.value(w), problem.gradient(w, slopes)
        if (size := max(size, float(norm(w)))) > limit and not problem.non_negative:
            raise Unbounded(domain)
        distance = min(domain.diameter, spread(value))
        reaches = REACHES[: 3 + step // 3 + stalls]  # far steps only if near ones are slow
        found, fall = _explore(problem, domain, w, gradient, size, distance, reaches)
        floor = value - slack(problem, w, slopes) - fall
        previous = best
        best = best.merged(proven(problem, w, value, floor, slopes))
        enough = 1e-12 if step < 30 else 1e-7  # a slow approach has to settle for less
        gained = previous.loss - best.loss > enough * abs(best.loss) + best.rounding
        progress = gained or best.gap < 0.7 * previous.gap
        stalls = 0 if progress and not best.within() else stalls + 1
        patience = 3 if problem.smooth or best.within() else 20
        if best.within(enough) or best.loss <= negligible or stalls > patience:
            break
        # Points without weight still shape the slopes at a kink, so the latest are kept too.
        heaviest = np.argsort(-inner.point)[: 2 * problem.dim + 2]
        kept = np.isin(np.arange(len(points)), heaviest[inner.point[heaviest] > 1e-12])
        kept[-(len(REACHES) + 2 if problem.smooth else min(6 * problem.dim + 10, 100)) :] = True
        points = np.concatenate([[w], points[kept], found])
        weights = np.eye(1, len(points))[0]
    if not best.within() and gradient.any():
        best = best.merged(_behind_a_plane(problem, domain, w, gradient, size, minimize))
    return best


def _behind_a_plane(
    problem: Problem, domain: Domain, w: Floats, gradient: Floats, size: float, minimize: Minimize
) -> Solution:
    """A floor that needs no diameter: the Lagrangian's, for the plane that supports the set."""
    length, unproven = float(norm(gradient)), Solution(w, problem.value(w))
    plane = Support.beside(domain, w, gradient / length, size)
    force = length * plane.normal
    try:
        found = minimize(replace(problem, linear=problem.linear + force), Reals(len(w)), w)
    except Unbounded:
        return unproven
    return unproven._replace(floor=found.floor - found.rounding - float(force @ plane.point))


def _explore(
    problem: Problem,
    domain: Domain,
    w: Floats,
    gradient: Floats,
    size: float,
    distance: float,
    reaches: tuple[float, ...],
) -> tuple[Floats, float]:
    """New points of the set, and the most that the loss can fall below its tangent's value."""
    if not (length := float(norm(gradient))):
        return np.empty((0, len(w))), 0.0
    direction, bend = gradient / length, problem.pull / length
    onward, fall = projected_step(domain, w, direction, size, distance, bend)
    points = [onward, slide(domain, w, onward, direction, size)]
    steps = [reach * size * direction for reach in reaches]
    farthest = steps[-1]  # on an open side, its point would swamp the others
    if bend:
        steps.append(direction / bend)
    # Gradient steps move only the coordinates of large columns. These move all alike.
    scales = np.where(problem.column_norms > 0, problem.column_norms, math.inf)
    if (evened := gradient / scales).any():
        reach = norm(problem.column_norms * w) + max(term.y_norm for term in problem.terms)
        step = evened / norm(evened) * reach / scales
        steps += [1e-3 * step, step]
    for step in steps:
        point = proposal(domain, w - step, size)
        if point is not None and (norm(point - w) <= 1e4 * size or step is not farthest):
            points.append(point)
    # The lowest point is often a vertex, where the plane that supports the set needs no tilt.
    lowest = min(points, key=lambda point: direction @ point)
    beyond = projected_step(domain, lowest, direction, size, distance + norm(lowest - w))[1]
    fall = min(fall, max(float(direction @ (w - lowest)) + beyond, 0.0))
    if domain._minimizes_linear:  # Frank and Wolfe's vertex, and their gap
        (least,), (vertex,) = domain._minimize(direction[None], with_points=True)
        if np.isfinite(vertex).all():
            points.append(vertex)
            fall = min(fall, max(float(direction @ w - least), 0.0))
    return np.array(points), length * fall


def _spread(problem: Problem) -> Callable[[float], float]:
    """From a loss to the largest distance between two points that lose no more than that."""
    if problem.non_negative:
        for term in problem.terms:
            if isinstance(term, Squares | Kinks) and len(term.x) >= problem.dim:
                values = np.linalg.svd(term.x, compute_uv=False)
                least = values[-1] - 1e-14 * values[0]
                if isinstance(term, Kinks):
                    least *= min(-term.left, term.right)
                if least > 0:
                    return lambda loss: 2 * loss ** (1 / term.degree) / least
    return lambda loss: math.inf
