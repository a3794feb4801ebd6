"""Of several best points, the one of least norm.

All best points give a strictly convex term the same predictions. With those held, what is left
is piecewise linear, and then a small enough ridge penalty picks the least norm exactly
(Mangasarian and Meyer).
"""

from dataclasses import replace

import numpy as np

from ocofast._solvers.geometry import (
    bounds,
    constraints,
    origin,
    restored,
)
from ocofast._solvers.penalty import penalty
from ocofast._solvers.problem import Problem, Solution
from ocofast._solvers.structured import minimize, row_space
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Domain
from ocofast.losses._terms import Kinks


@np.errstate(all="ignore")
def least_norm(problem: Problem, domain: Domain, found: Solution) -> Floats:
    w, size = found.point, float(norm(found.point))
    if problem.pull or problem.entropy or not problem.terms or not size or domain.diameter == 0:
        return w

    marked = problem.marked() or problem
    misfit = marked.misfit(w, 1e-12)
    ceiling = found.loss + 1e-10 * abs(found.loss) + 4 * found.rounding + misfit
    # The misfit is that of the shortened rows, which the rounding of a long row can exceed.
    shortened = replace(marked, terms=tuple(term.shortened for term in marked.terms))
    can_fit = problem.non_negative and all(term.degree for term in problem.terms)

    def as_good(other: Floats) -> bool:
        fits = problem.value(other) <= ceiling or (can_fit and shortened.value(other) <= misfit)
        return bool(fits and domain.contains(other))

    kinks = tuple(term for term in problem.terms if isinstance(term, Kinks))
    tables = [term.x for term in problem.smooth_terms]
    if not kinks and problem.linear.any():
        tables.append(problem.linear[None])
    held = _orthonormal_rows(tables, len(w))
    if len(held) == len(w):
        return w
    if not kinks and as_good(nearest := (held @ w) @ held):
        return nearest
    if as_good(nearest := origin(domain)):
        return nearest
    if kinks:
        # The interior-point method ends inside the face of best points, so a vertex is unique.
        vertex, unique = _on_face(kinks, held, domain, w, 1e-9)
        if unique and norm(vertex - w) <= 1e-6 * size and as_good(vertex):
            return vertex

    usual = (term.marked().shortened for term in kinks)
    steepness = max((float(norm(t.column_norms)) / len(t.x) ** 0.5 for t in usual), default=1.0)
    terms = (*kinks, Kinks(held * steepness, held @ w * steepness, -1, 1)) if len(held) else kinks
    flat = Problem(terms, problem.linear * bool(kinks), np.zeros(len(w)))
    allowed = flat.value(w) + 1e-10 * steepness * size
    for share in (1e-2, 1e-4, 1e-6, 1e-8):
        nearest = minimize(replace(flat, pull=share * steepness / size), domain, w).point
        if norm(nearest) < size / 10 and as_good(nearest):  # look again, at the finer scale
            return least_norm(problem, domain, found._replace(point=nearest))
        exact, _ = _on_face(kinks, held, domain, nearest, 1e-5, held @ w)
        for point in (exact, nearest):
            close = norm(point - nearest) <= 1e-4 * size
            if close and flat.value(point) <= allowed and as_good(point):
                return point
    return w


def _orthonormal_rows(tables: list[Floats], dim: int) -> Floats:
    """A basis of the rows' span. Its rank does not depend on the units of the columns."""
    if not tables:
        return np.empty((0, dim))
    norms = np.hypot.reduce([norm(table.T) for table in tables])
    scales, _, directions = row_space(tables, norms)
    order = np.argsort(-norms)  # Householder's method is accurate in small rows if they come last
    basis = np.linalg.qr((directions * scales[:, None] * (norms > 0)[:, None])[order])[0]
    return basis[np.argsort(order)].T


def _on_face(
    kinks: tuple[Kinks, ...],
    held: Floats,
    domain: Domain,
    w: Floats,
    tolerance: float,
    targets: Floats | None = None,
) -> tuple[Floats, bool]:
    """The least norm on the kinks and bounds that `w` touches, and whether they leave no choice."""
    near = tolerance * float(norm(w))
    rows, values = [held], [held @ w if targets is None else targets]
    for term in (*kinks, *penalty(domain, 1.0)):
        touched = np.abs(term.x @ w - term.y) <= tolerance * (np.abs(term.x) @ np.abs(w))
        lengths = np.maximum(norm(term.x[touched]), 1e-300)
        rows.append(term.x[touched] / lengths[:, None])
        values.append(term.y[touched] / lengths)
    lower, upper = bounds(domain)
    point = np.where(w - lower <= near, lower, np.where(upper - w <= near, upper, np.nan))
    known = constraints(domain)
    l1_norm = known.l1_radius if known.total is None else known.total
    if l1_norm is not None and np.abs(w).sum() >= l1_norm * (1 - tolerance):
        point[np.abs(w) <= near] = 0
        rows.append(np.sign(w)[None])
        values.append(np.array([l1_norm]))
    free, table = np.isnan(point), np.concatenate(rows)
    rest = np.concatenate(values) - table[:, ~free] @ point[~free]
    point[free], _, rank, _ = np.linalg.lstsq(table[:, free], rest, rcond=1e-12)
    if known.l2_radius is None:
        point = restored(domain, point)
    return point, bool(rank == free.sum())
