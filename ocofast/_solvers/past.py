"""The sum of the losses so far, in as little memory as each kind allows."""

import copy
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._solvers.first_order import least_norm_of_oracle, minimize_oracle
from ocofast._solvers.geometry import is_explicit, origin
from ocofast._solvers.problem import ACCEPTABLE, Problem, Solution
from ocofast._solvers.structured import minimize
from ocofast._solvers.support import with_measured_diameter
from ocofast._solvers.ties import least_norm
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast._util.saving import saved_array
from ocofast.domains import Domain
from ocofast.losses import Function
from ocofast.losses._terms import Squares, Term
from ocofast.losses.base import KINDS
from ocofast.losses.compiled import loaded_kind, saved_kind


def term_of(block: Block) -> Term:
    return KINDS[block.kind]._term(block)


class Evaluation(NamedTuple):
    """What a `Function` said in its first round."""

    function: Function
    point: Floats
    value: float
    gradient: Floats

    @classmethod
    def at(cls, function: Function, points: Iterable[Floats]) -> list[Self]:
        """One for each of the points where it has a value."""
        evaluations = []
        for w in points:
            with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                value, gradient = function._evaluate(0, w)
                evaluations.append(cls(function, w, value, gradient.copy()))
        return evaluations

    def still_holds(self) -> bool:
        value, gradient = self.function._evaluate(0, self.point)
        same_slope = norm(gradient - self.gradient) <= 1e-9 * norm(gradient)
        return bool(same_slope) and math.isclose(value, self.value, rel_tol=1e-9)


@dataclass(frozen=True, eq=False)
class Past:
    """An immutable sum of losses.

    Linear losses are kept as their sum, squared distances as their mean, and squared errors as a
    triangular factor. The others keep every row.
    """

    sums: Floats  # of the linear losses, as `engine.running_sums` carries them
    mean: Floats  # of the points in squared distances
    points: int = 0
    scatter: float = 0.0  # the squared distances' least sum
    terms: dict[tuple[str, float], Term] = field(default_factory=dict)  # by kind and quantile
    functions: tuple[Function, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()  # to tell if a function changes. They are not saved

    @classmethod
    def empty(cls, dim: int) -> Self:
        return cls(engine.empty_sums(dim), np.zeros(dim))

    def saved(self) -> dict[str, Any]:
        """As plain data, but for the user's own functions."""
        terms = [
            {
                "kind": saved_kind(kind),
                "quantile": quantile,
                **{f.name: getattr(term, f.name) for f in fields(term) if not f.kw_only},
            }
            for (kind, quantile), term in self.terms.items()
        ]
        functions = [function._saved() for function in self.functions]
        sums = {name: getattr(self, name) for name in ("sums", "mean", "points", "scatter")}
        return {**sums, "terms": terms, "functions": functions}

    @classmethod
    def loaded(cls, saved: dict[str, Any], dim: int) -> Self:
        terms = {}
        for parts in map(dict, saved["terms"]):
            key, rows = (loaded_kind(parts.pop("kind")), parts.pop("quantile")), len(parts["y"])
            parts["x"] = saved_array(parts["x"], "x", (rows, dim))
            parts["y"] = saved_array(parts["y"], "y", (rows,))
            empty = Block(key[0], np.empty((0, dim)), np.empty(0), key[1])
            blank = term_of(empty)
            names = [part.name for part in fields(blank) if not part.kw_only]
            terms[key] = replace(blank, **{name: parts[name] for name in names})
        functions = map(Function._loaded, saved["functions"])
        return cls(
            saved_array(saved["sums"], "sums", engine.empty_sums(dim).shape),
            saved_array(saved["mean"], "mean", (dim,)),
            checks.count(saved["points"], "points", least=0),
            float(saved["scatter"]),
            terms,
            tuple(functions),
        )

    def plus(self, block: Block) -> Self:
        """With these rounds too. It may share the block's memory."""
        if block.kind == "linear":
            sums = self.sums.copy()
            engine.running_sums(block.x, np.empty(0, np.intp), sums)
            return replace(self, sums=sums)
        if block.kind == "squared_distance":
            return self._plus_distances(block.x)
        return self.plus_terms((block.kind, block.quantile), [term_of(block)])

    def plus_terms(self, key: tuple[str, float], terms: list[Term]) -> Self:
        first, *others = [self.terms[key], *terms] if key in self.terms else terms
        return replace(self, terms={**self.terms, key: first.joined(*others) if others else first})

    @np.errstate(over="ignore", invalid="ignore")
    def _plus_distances(self, x: Floats) -> Self:
        mean, points = x[0] + (x - x[0]).mean(axis=0), self.points + len(x)
        shift, share = mean - self.mean, len(x) / points
        between = self.points * share * (shift @ shift) if self.points else 0.0
        scatter = self.scatter + (np.square(x - mean).sum() + between) / 2
        return replace(self, mean=self.mean + share * shift, points=points, scatter=float(scatter))

    def plus_functions(
        self, functions: Iterable[Function], evaluations: Iterable[Evaluation] = ()
    ) -> Self:
        """With these too. Slices of one `f` that follow each other become one."""
        joined = list(self.functions)
        for function in functions:
            if joined and _continues(function, joined[-1]):
                joined[-1] = longer = copy.copy(joined[-1])
                longer._times = range(longer._times.start, function._times.stop)
            else:
                joined.append(function)
        return replace(self, functions=tuple(joined), evaluations=(*self.evaluations, *evaluations))

    def problem(self) -> Problem:
        """Everything but the functions and the constant `scatter`."""
        linear = self.sums.sum(axis=0)[: len(self.mean)]
        return Problem(tuple(self.terms.values()), linear, self.mean, float(self.points))

    def oracle(self, w: Floats) -> tuple[float, Floats]:
        """The functions' summed value and gradient."""
        parts = [function._sum(w) for function in self.functions]
        return sum(value for value, _ in parts), np.sum([slope for _, slope in parts], axis=0)

    def best(self, problem: Problem, domain: Domain, start: Floats | None) -> Solution:
        """Minimize the functions plus `problem`, which is `self.problem()` or builds on it."""
        self._require_unchanged()
        found = self._minimize(problem, domain, start)
        if not found.solved and (measured := with_measured_diameter(domain, found.point)):
            found = found.merged(self._minimize(problem, measured, found.point))
        return found

    def _minimize(self, problem: Problem, domain: Domain, start: Floats | None) -> Solution:
        if self.functions:
            return minimize_oracle(self.oracle, problem, domain, start)
        found = minimize(problem, domain, start)
        if not found.solved and not is_explicit(domain) and math.isinf(domain.diameter):
            # Without a diameter, it can take tangents on all sides of the point to prove it.
            nothing = Problem.of(domain.dim)
            found = found.merged(minimize_oracle(problem.oracle, nothing, domain, found.point))
        return _judged(problem, found)

    def _require_unchanged(self) -> None:
        if not all(each.still_holds() for each in self.evaluations):
            raise ValueError(
                "the f of an earlier Function now gives another answer, but it must depend on t "
                "and w alone: bind what changes, as in `lambda t, w, y=y: ...`"
            )

    def least_norm(self, problem: Problem, domain: Domain, found: Solution) -> Floats:
        if self.functions:
            return least_norm_of_oracle(self.oracle, problem, domain, found.point)
        return least_norm(problem, domain, found)


@np.errstate(all="ignore")
def _judged(problem: Problem, found: Solution) -> Solution:
    """A gap cannot be small beside a loss of about zero, so that is held to its rounding."""
    if not problem.non_negative or found.gap <= ACCEPTABLE * found.loss:
        return found
    problem = problem.marked() or problem
    w, unitless = found.point, any(not term.degree for term in problem.terms)
    negligible = problem.misfit(w, 1e-10) + 4 * sum(term.rounding(w) for term in problem.terms)
    negligible += 1e-12 * unitless  # the logistic loss only approaches zero
    if found.rounding > found.loss / 10 + negligible:  # then it excuses nothing
        found = Solution(w, found.loss, 0.0, slopes=found.slopes)
    return found._replace(negligible=negligible)


def _continues(later: Function, earlier: Function) -> bool:
    first, second = earlier._times, later._times
    return later.f is earlier.f and first.stop == second.start and first.step == second.step == 1


class PastBuilder:
    """Builds a `Past` from many chunks, in time proportional to their size.

    Joining rows copies all those before them. So rows that are kept wait until the end, and those
    that are compressed wait until they are as many as the factor has.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain, self._past = domain, Past.empty(domain.dim)
        self._waiting: dict[tuple[str, float], list[Term]] = {}
        self._rows: Counter[tuple[str, float]] = Counter()
        self._functions: list[Function] = []
        self._evaluations: list[Evaluation] = []

    def add(self, block: Block) -> None:
        """It may share the block's memory."""
        if block.kind in ("linear", "squared_distance"):
            self._past = self._past.plus(block)
            return
        key, dim = (block.kind, block.quantile), self._domain.dim
        self._waiting.setdefault(key, []).append(term := term_of(block))
        rows = self._rows[key] = self._rows[key] + block.rounds
        if isinstance(term, Squares) and rows > dim:
            self._join(key)
        elif rows.bit_length() > (rows - block.rounds).bit_length():  # each time they double
            checks.fits_in_memory(3 * rows * dim, "keeping the rows of these losses")

    def add_function(self, function: Function, watch: bool) -> None:
        """To `watch` it is to notice if making later chunks changes its answers."""
        if len(function):
            self._functions.append(function)
            self._evaluations += Evaluation.at(function, [origin(self._domain)] if watch else [])

    def past(self) -> Past:
        for key in list(self._waiting):
            self._join(key)
        return self._past.plus_functions(self._functions, self._evaluations)

    def _join(self, key: tuple[str, float]) -> None:
        self._past = self._past.plus_terms(key, self._waiting.pop(key))
        del self._rows[key]
