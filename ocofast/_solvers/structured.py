"""Minimizing a `Problem`: its units, its coordinates and the choice of method."""

import math
from dataclasses import replace

import numpy as np

from ocofast._solvers.certificate import certify, proven
from ocofast._solvers.geometry import (
    bounds,
    constraints,
    inner_point,
    is_all_of_space,
    is_explicit,
    origin,
    restored,
)
from ocofast._solvers.hull import minimize_on_hull
from ocofast._solvers.interior import interior
from ocofast._solvers.linear import minimize_linear
from ocofast._solvers.newton import newton
from ocofast._solvers.penalty import minimize_with_penalty, penalty
from ocofast._solvers.problem import ACCEPTABLE, RESOLUTION, Problem, Solution, Unbounded
from ocofast._solvers.support import projected_step, proposal, size_at
from ocofast._solvers.tangents import minimize_by_tangents, where_defined
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Ball, Domain, Reals
from ocofast.losses._terms import Cuts, Growth, Kinks, Margins, Term, triangular
from ocofast.losses.compiled import Convex


@np.errstate(all="ignore")  # trial points may overflow; they lose to any that does not
def minimize(problem: Problem, domain: Domain, start: Floats | None = None) -> Solution:
    """The best point of the domain, and a proof. A `start` near it saves time."""
    if not problem.terms and not problem.entropy:
        if not problem.pull:
            return minimize_linear(domain, problem.linear)
        target = problem.centre - problem.linear / problem.pull
        if not is_explicit(domain):
            return _nearest(problem, domain, target)
        w = domain.project(target)
        return Solution(w, problem.value(w), problem.value(w))
    if is_all_of_space(domain):
        domain = Reals(domain.dim)
    if start is not None and math.isinf(problem.value(start)):
        start = None
    if not is_explicit(domain):
        return _by_projections(problem, domain, start)
    if problem.consists_of(Growth) and rises_for_ever(problem.terms[0], domain):
        _feasible(problem, domain, origin(domain))  # certain ruin is the worse fault
        raise Unbounded(domain)
    if domain.diameter == 0:
        w = _feasible(problem, domain, origin(domain))
        return Solution(w, problem.value(w), problem.value(w))
    if constraints(domain).inequalities is not None:
        start = _feasible(problem, domain, origin(domain)) if start is None else start
        return minimize_with_penalty(problem, domain, start, minimize)
    found = _in_plain_units(problem, domain, start)
    marked = problem.marked()
    return found if marked is None else _minding_long_rows(marked, domain, found)


def _minding_long_rows(problem: Problem, domain: Domain, found: Solution) -> Solution:
    """A long row sets the columns' norms, beside which the other rows pass for rounding.

    So the proof is checked entry by entry, and if it fails the solve is repeated in the units of
    the usual rows. That comes second because tiny entries can make usual rows seem long.
    """
    longest = max(term.excess.max() for term in problem.terms if term.excess is not None)
    if found.within() and longest < 1e3:
        return found
    strict = certify(problem, domain, found.point, found.slopes) if found.slopes else None
    if strict and strict.within() and strict.gap <= ACCEPTABLE * abs(strict.loss):
        return strict
    again = _in_plain_units(problem, domain, None)
    if again.refutes(found) or (
        again.within() and again.gap < found.gap and not found.refutes(again)
    ):
        return again
    return found if found.within() else found.merged(again)


def rises_for_ever(term: Term, domain: Domain) -> bool:
    """Whether some ray of the domain raises a prediction and lowers none."""
    if math.isfinite(domain.diameter):
        return False
    from scipy.optimize import linprog

    x = term.x / np.where(term.column_norms > 0, term.column_norms, 1)
    x /= np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300)
    lower, upper = bounds(domain)
    rays = np.column_stack([-1.0 * np.isinf(lower), np.isinf(upper)])
    walls = np.concatenate([np.empty((0, domain.dim)), *(t.x for t in penalty(domain, 1.0))])
    floors = np.concatenate([x, -walls])
    if np.any((floors >= 0).all(axis=0) & (x.max(axis=0) * rays[:, 1] > 0)):
        return True  # as for any prices, with no ceiling on some holding
    answer = linprog(-x.sum(axis=0), A_ub=-floors, b_ub=np.zeros(len(floors)), bounds=rays)
    if answer.status != 0:
        raise ValueError(f"cannot tell whether a best point exists: {answer.message}")
    return bool(answer.fun < -1e-6)


def _projected(domain: Domain, target: Floats) -> Floats:
    """The projection, or any point of the set if it fails."""
    fallback = origin(domain)  # first, so that the diameter can expose a wild answer
    point = proposal(domain, target, size_at(domain, fallback))
    return fallback if point is None else point


def _nearest(problem: Problem, domain: Domain, target: Floats) -> Solution:
    """A linear loss with a pull is a distance from `target`, which may be too far to project."""
    w = _projected(domain, target)
    value, size, distance = problem.value(w), size_at(domain, w), float(norm(w - target))
    if distance <= RESOLUTION * norm(w) or not size:
        return Solution(w, value, value)
    _, fall = projected_step(
        domain, w, (w - target) / distance, size, domain.diameter, 1 / distance
    )
    found = proven(problem, w, value, value - problem.pull * distance * fall, ())
    return found if found.within() else found.merged(minimize_on_hull(problem, domain, w, minimize))


def _by_projections(problem: Problem, domain: Domain, start: Floats | None) -> Solution:
    relaxed = None
    if not any(isinstance(term, Growth) for term in problem.terms):
        relaxed = minimize(problem, Reals(domain.dim), start)
        nearest = _projected(domain, relaxed.point)
        relaxed = relaxed._replace(point=nearest, loss=problem.value(nearest))
        if relaxed.within():
            return relaxed
        if start is None and relaxed.floor > -math.inf and math.isfinite(domain.diameter):
            start = nearest
    if start is None:
        start = _feasible(problem, domain, origin(domain))
    found = minimize_on_hull(problem, domain, start, minimize)
    return found if relaxed is None else relaxed.merged(found)


def _in_plain_units(problem: Problem, domain: Domain, start: Floats | None) -> Solution:
    """Bring huge and tiny units near 1, by powers of two, so that squares stay in range."""
    sizes = problem.natural_sizes()
    sizes = sizes[np.isfinite(sizes)]
    natural = math.sqrt(sizes.min()) * math.sqrt(sizes.max()) if len(sizes) else math.inf
    if any(isinstance(term, Growth) for term in problem.terms):
        natural = math.inf  # wealth has no size of its own
    unit = max(min(natural, domain.diameter), float(norm(origin(domain))))
    unit = _power_of_two(unit)
    size = _power_of_two(problem.size(unit))
    if unit == size == 1:
        return _in_plain_coordinates(problem, domain, start)
    scaled = problem.rescaled(unit, size)
    found = _in_plain_coordinates(
        scaled, domain._divided(unit), None if start is None else start / unit
    )
    w = restored(domain, found.point * unit)
    loss, floor, rounding = (value * size * size for value in found[1:4])
    slopes = tuple(
        slope / unit if isinstance(term, Growth) else slope * (size if term.degree == 2 else 1)
        for term, slope in zip(problem.terms, found.slopes, strict=True)
    )
    return Solution(w, loss, floor, rounding, slopes)


def _power_of_two(size: float) -> float:
    ordinary = 1e-9 < size < 1e9 or not 0 < size < math.inf
    return 1.0 if ordinary else math.ldexp(0.5, math.frexp(size)[1])


def row_space(tables: list[Floats], norms: Floats) -> tuple[Floats, Floats, Floats]:
    """The scales of the columns, and the singular values and directions of the scaled rows."""
    scales = np.where(norms > 0, norms, 1.0)
    factor = triangular(tables, len(norms)) / scales
    directions, values, _ = np.linalg.svd(factor.T, full_matrices=False)
    rank = np.count_nonzero(values > RESOLUTION / 4 * max(1.0, values.max(initial=0) / 4))
    return scales, values[:rank], directions[:, :rank]


def _in_plain_coordinates(problem: Problem, domain: Domain, start: Floats | None) -> Solution:
    """Where the domain allows it, drop the directions that no row sees."""
    tables = [term.shortened.x for term in problem.terms]
    is_free, radius = is_all_of_space(domain), constraints(domain).l2_radius
    if is_free and not problem.pull and not problem.linear.any():
        scales, values, directions = row_space(tables, problem.column_norms)
        basis = directions / values / scales[:, None]  # makes the columns orthonormal
        if not len(values):
            return _solve(problem, domain, None)
        inner = None if start is None else (start * scales) @ directions * values
        found = _solve(problem.mapped(basis), Reals(len(values)), inner)
    elif (is_free or radius is not None) and 2 * sum(map(len, tables)) + 64 < problem.dim:
        basis = np.linalg.qr(np.vstack([*tables, problem.linear, problem.centre]).T)[0]
        rank = basis.shape[1]
        smaller = Reals(rank) if radius is None else Ball(rank, radius)
        inner = None if start is None else start @ basis
        found = _solve(problem.mapped(basis, orthonormal=True), smaller, inner)
    else:
        return _solve(problem, domain, start)
    w = restored(domain, basis @ found.point)
    loss = problem.value(w)
    rounding = max(found.rounding, problem.rounding(w, loss, found.slopes))
    return found._replace(point=w, loss=loss, rounding=rounding)


def _solve(problem: Problem, domain: Domain, start: Floats | None) -> Solution:
    """A user's loss is first taken to be smooth, unless it has only straight pieces."""
    if not (unknown := [term for term in problem.terms if isinstance(term, Convex)]):
        return _try_methods(problem, domain, start)
    w = _feasible(problem, domain, inner_point(domain, problem) if start is None else start)
    best = Solution(w, problem.value(w), slopes=tuple(0 * term.y for term in problem.terms))
    if all([term.examine(term.x @ w) for term in unknown]):  # noqa: C419
        best = _try_methods(problem, domain, start, hurried=True)
    return best if best.within() else minimize_by_tangents(problem, domain, best, minimize)


def _try_methods(
    problem: Problem, domain: Domain, start: Floats | None, hurried: bool = False
) -> Solution:
    """Try methods from the cheapest on, until one proves its answer."""
    by_newton = problem.smooth and not problem.entropy
    has_faces = constraints(domain).l2_radius is None and not is_all_of_space(domain)
    if by_newton and start is not None and math.isfinite(problem.value(start)):
        warm = newton(problem, domain, start, 12, careful=False)
        if warm.within():
            return warm

    def attempt(careful: bool, beside: Floats | None = None) -> Solution:
        inner = _feasible(problem, domain, inner_point(domain, problem, beside))
        if not by_newton:
            return interior(problem, domain, inner, 1e-14, careful)
        if not has_faces:
            return newton(problem, domain, inner, 40 if hurried else 200, careful)
        found = interior(problem, domain, inner, 1e-9, careful)
        return found.merged(newton(problem, domain, found.point, 50, careful))

    best = attempt(careful=False)
    if problem.entropy or hurried:
        return best
    if not best.within():
        best = best.merged(attempt(careful=True))
    summed = not any(isinstance(term, Cuts) for term in problem.terms)
    if not best.within() and summed and any(term.excess is not None for term in problem.terms):
        best = _with_shorter_rows(problem, domain, best)
    if not best.within() and has_faces:  # nearly collinear columns put the best point far out
        best = best.merged(attempt(careful=True, beside=100 * best.point))
    if not best.within() and by_newton and any(isinstance(t, Margins) for t in problem.terms):
        best = best.merged(_from_afar(problem, domain))
    return best


def _with_shorter_rows(problem: Problem, domain: Domain, best: Solution) -> Solution:
    """Solve with the long rows scaled down, by less and less.

    A long row acts as a constraint, which a far shorter one enforces as well. The slopes that
    prove the easier problem, scaled down alike, are slopes of this one.
    """
    for length in (1.0, 1e3, 1e6):
        factors = [
            np.ones(len(t.x)) if t.excess is None else np.maximum(t.excess / length, 1)
            for t in problem.terms
        ]
        terms = (term.divided(each) for term, each in zip(problem.terms, factors, strict=True))
        found = _solve(replace(problem, terms=tuple(terms)), domain, None)
        slopes = [slope / each for slope, each in zip(found.slopes, factors, strict=True)]
        best = best.merged(certify(problem, domain, found.point, slopes))
        if problem.smooth and not best.within():
            best = best.merged(newton(problem, domain, found.point, 50, careful=True))
        if best.within():
            break
    return best


def _from_afar(problem: Problem, domain: Domain) -> Solution:
    """Seen from far enough, the logistic loss is a hinge, with no curvature to guide Newton."""
    terms = (Kinks(t.x, t.y, -1.0, 0.0) if isinstance(t, Margins) else t for t in problem.terms)
    inner = _feasible(problem, domain, inner_point(domain, problem))
    rough = interior(replace(problem, terms=tuple(terms)), domain, inner, 1e-14, careful=True)
    found = certify(problem, domain, rough.point, rough.slopes)
    return found.merged(newton(problem, domain, rough.point, 100, careful=True))


def _feasible(problem: Problem, domain: Domain, inner: Floats) -> Floats:
    """A point of finite loss, on the way from `inner` to one that keeps all wealth positive."""
    growth = [term.x for term in problem.terms if isinstance(term, Growth)]
    if all((x @ inner > 0).all() for x in growth):
        return where_defined(problem, domain, inner, minimize)
    x, size = np.concatenate(growth), min(domain.diameter, float(norm(inner)) or math.inf)
    size = 1.0 if math.isinf(size) else size
    radius = constraints(domain).l1_radius or constraints(domain).l2_radius
    if radius and size and (x.sum(axis=1) > 0).all():
        return np.full(domain.dim, radius / domain.dim / 2)
    for margin in (1e-2, 1e-6, 1e-10) if size else ():
        shortfall = Kinks(x, np.full(len(x), margin * size), -1.0, 0.0)
        w = minimize(replace(Problem.of(domain.dim, shortfall), prior=problem.prior), domain).point
        if (x @ w > 0).all():
            share = 0.5
            while not (x @ (w + 2 * share * (inner - w)) > 0).all():
                share /= 2
            return w + share * (inner - w)
    raise ValueError(
        f"LogWealth needs w . x to be positive, but no point of {domain!r} makes it so "
        "in every round"
    )
