"""Kelley's cutting planes, row by row, for losses that are known by their tangents alone.

Each row's loss is replaced by the highest of a few of its tangents. That is a sum of kinks, whose
best point shows where to take more. A loss made of straight pieces is soon matched exactly.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocofast._solvers.certificate import certify
from ocofast._solvers.problem import Problem, Solution
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.losses._terms import Kinks
from ocofast.losses.compiled import Convex

MAX_SOLVES = 30
MANY_ENTRIES = 2**22  # a model this large is refined only until its answer can be used


class Model:
    """A lower bound on a term: `constant + slopes . p + kinks`."""

    def __init__(self, term: Convex, points: Floats) -> None:
        """`points` has a row of predictions for each of the term's. The first have a value."""
        tangents = np.array([term.losses_and_slopes(each) for each in points.T]).transpose(1, 2, 0)
        both = np.concatenate([points[None], tangents])
        both = np.where(np.isfinite(both).all(axis=0), both, both[..., :1])
        q, values, slopes = np.take_along_axis(both, both[:1].argsort(axis=2), axis=2)
        # The kinks lead outwards from the flattest tangent, so that no large slopes cancel.
        flattest = np.arange(len(q)), np.abs(slopes).argmin(axis=1)
        self.slopes = slopes[flattest]
        self.constant = math.fsum(values[flattest] - self.slopes * q[flattest])
        self.rows, k = left = np.nonzero(np.diff(slopes) > 1e-14 * np.abs(slopes[:, 1:]))
        right = self.rows, k + 1
        jumps, widths = slopes[right] - slopes[left], q[right] - q[left]
        crossings = (values[left] - values[right] + slopes[right] * widths) / jumps
        self.jumps = np.where(k < flattest[1][self.rows], -jumps, jumps)
        corners = q[left] + np.clip(crossings, 0, widths)
        self.kinks = Kinks(self.jumps[:, None] * term.x[self.rows], self.jumps * corners, 0.0, 1.0)

    def slopes_of_rows(self, of_kinks: Floats) -> Floats:
        return self.slopes + np.bincount(self.rows, self.jumps * of_kinks, len(self.slopes))


def minimize_by_tangents(
    problem: Problem, domain: Domain, best: Solution, solve: Callable[..., Solution]
) -> Solution:
    """Improve on `best`. `solve` minimizes a problem that has no such terms."""
    points = {term: _first_points(term, best.point) for term in problem.terms if type(term) is Convex}
    for _ in range(MAX_SOLVES):
        models = {term: Model(term, each) for term, each in points.items()}
        terms = [models[term].kinks if term in models else term for term in problem.terms]
        linear = problem.linear + sum(model.slopes @ term.x for term, model in models.items())
        found = solve(replace(problem, terms=tuple(t for t in terms if len(t.x)), linear=linear), domain)

        known = iter(found.slopes)
        slopes = [next(known) if len(term.x) else np.empty(0) for term in terms]
        slopes = [
            models[term].slopes_of_rows(each) if term in models else each
            for term, each in zip(problem.terms, slopes, strict=True)
        ]
        proof = certify(problem, domain, found.point, slopes)
        floor = found.floor + sum(model.constant for model in models.values())
        modelled = proof._replace(floor=floor, rounding=max(proof.rounding, found.rounding))
        before, best = best.point, best.merged(modelled).merged(proof)
        if best.within() or (best.solved and sum(term.x.size for term in terms) > MANY_ENTRIES):
            break
        for term in points:
            old, new = term.x @ before, term.x @ found.point
            points[term] = np.column_stack([points[term], new, old + (new - old) / 4, old - (new - old) / 4])
    return best


def _first_points(term: Convex, w: Floats) -> Floats:
    p = term.x @ w
    reach = term.sizes(p)
    return np.column_stack([p, term.y, *(p + share * reach for share in (-3, -1e-3, 1e-3, 3))])
