"""Kelley's cutting planes, row by row, for losses that are known by their tangents alone.

Each row's loss is replaced by the highest of a few of its tangents. That is a sum of kinks, whose
best point shows where to take more. A loss made of straight pieces is soon matched exactly.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ocofast._solvers.certificate import certify
from ocofast._solvers.problem import Problem, Solution, Unbounded, Unsolved
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.losses._terms import Kinks, Squares
from ocofast.losses.compiled import Convex

MAX_SOLVES = 30
MANY_ENTRIES = 2**22  # a model this large is refined only until its answer can be used


class Model:
    """A lower bound on a term: `constant + slopes . p + kinks`."""

    def __init__(self, term: Convex, points: list[Floats]) -> None:
        """Each of `points` has a prediction for each row. At the first, all have a value."""
        tangents = np.stack([(p, *term.losses_and_slopes(p)) for p in points], axis=2)
        tangents = np.where(np.isfinite(tangents).all(axis=0), tangents, tangents[..., :1])
        q, values, slopes = np.take_along_axis(tangents, tangents[:1].argsort(axis=2), axis=2)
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
    problem: Problem, domain: Domain, best: Solution, solve: Callable[[Problem, Domain], Solution]
) -> Solution:
    """Improve on `best`. `solve` minimizes a problem that has no such terms."""
    terms, reach = [term for term in problem.terms if isinstance(term, Convex)], 3.0
    points = {term: [term.x @ best.point, term.y] for term in terms}
    added = {term: _around(term, best.point, 1e-3, reach) for term in terms}
    for _ in range(MAX_SOLVES):
        points = {term: points[term] + added[term] for term in terms}
        models = {term: Model(term, points[term]) for term in terms}
        found = _best_of_models(problem, domain, models, solve)
        if found is None:  # the tangents so far fall for ever
            if (reach := 1e3 * reach) > 1e19:
                break
            added = {term: _around(term, best.point, reach) for term in terms}
            continue
        old, new, best = best.point, found.point, best.merged(found)
        entries = sum(model.kinks.x.size for model in models.values())
        if best.within() or (best.solved and entries > MANY_ENTRIES):
            break
        trials = new, old + (new - old) / 4, old - (new - old) / 4
        added = {term: [term.x @ w for w in trials] for term in terms}
    if found is None and not any(len(model.rows) for model in models.values()):
        raise Unbounded(domain)
    return best


def where_defined(
    problem: Problem, domain: Domain, inner: Floats, solve: Callable[[Problem, Domain], Solution]
) -> Floats:
    """A point at which users' losses have values. One with a logarithm has none at 0, so points
    whose predictions are near the outcomes, or near 1, are tried too."""
    terms = [term for term in problem.terms if isinstance(term, Convex)]
    if not terms or math.isfinite(problem.value(inner)):
        return inner
    for ones in (False, True):
        fits = (Squares(term.x, np.ones(len(term.y)) if ones else term.y) for term in terms)
        fit = solve(Problem.of(domain.dim, *(each.compressed() for each in fits)), domain).point
        for share in (0.5, 1e-2, 1e-6):  # of the way to `inner`, to stay off the boundary
            if math.isfinite(problem.value(w := fit + share * (inner - fit))):
                return w
    raise Unsolved(
        f"the solver found no point of {domain!r} at which {terms[0].title} has a finite value in "
        "every round: choose a domain within which it has"
    )


def _around(term: Convex, w: Floats, *reaches: float) -> list[Floats]:
    p = term.x @ w
    return [p + sign * reach * term.sizes(p) for reach in reaches for sign in (-1, 1)]


def _best_of_models(
    problem: Problem,
    domain: Domain,
    models: Mapping[Any, Model],
    solve: Callable[[Problem, Domain], Solution],
) -> Solution | None:
    """Their best point, with its true loss. Their floor is one for the problem too."""
    terms = [models[term].kinks if term in models else term for term in problem.terms]
    linear = problem.linear + sum(model.slopes @ term.x for term, model in models.items())
    modelled = replace(problem, terms=tuple(term for term in terms if len(term.x)), linear=linear)
    try:
        found = solve(modelled, domain)
    except Unbounded:
        return None
    if not math.isfinite(found.floor):
        return None
    known = dict(zip(modelled.terms, found.slopes, strict=True))
    slopes = [
        models[term].slopes_of_rows(known.get(kinks, np.empty(0)))
        if term in models
        else known[term]
        for term, kinks in zip(problem.terms, terms, strict=True)
    ]
    proof = certify(problem, domain, found.point, slopes)
    floor = found.floor + sum(model.constant for model in models.values())
    return proof._replace(floor=floor, rounding=max(proof.rounding, found.rounding)).merged(proof)
