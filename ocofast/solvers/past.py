"""The sum of the losses so far, in as little memory as each kind allows."""

import copy
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._saving import saved_array
from ocofast.domains import Domain
from ocofast.losses import Function
from ocofast.solvers.oracles import least_norm_of_oracle, minimize_oracle
from ocofast.solvers.problem import Problem, Solution
from ocofast.solvers.structured import minimize
from ocofast.solvers.terms import Term, term_of
from ocofast.solvers.ties import least_norm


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

    @classmethod
    def empty(cls, dim: int) -> Self:
        return cls(engine.empty_sums(dim), np.zeros(dim))

    def saved(self) -> dict[str, Any]:
        """As plain data, but for the user's own functions."""
        terms = [
            {
                "kind": kind,
                "quantile": quantile,
                **{f.name: getattr(term, f.name) for f in fields(term)},
            }
            for (kind, quantile), term in self.terms.items()
        ]
        functions = [(function.f, function._times) for function in self.functions]
        return {**vars(self), "terms": terms, "functions": functions}

    @classmethod
    def loaded(cls, saved: dict[str, Any], dim: int) -> Self:
        terms, functions = {}, []
        for parts in map(dict, saved["terms"]):
            key, rows = (parts.pop("kind"), parts.pop("quantile")), len(parts["y"])
            parts["x"] = saved_array(parts["x"], "x", (rows, dim))
            parts["y"] = saved_array(parts["y"], "y", (rows,))
            empty = Block(key[0], np.empty((0, dim)), np.empty(0), key[1])
            kind = type(term_of(empty))
            terms[key] = kind(*(parts[part.name] for part in fields(kind)))
        for f, times in saved["functions"]:
            functions.append(Function(f, len(times)))
            functions[-1]._times = range(times.start, times.stop, times.step)
        return cls(
            saved_array(saved["sums"], "sums", engine.empty_sums(dim).shape),
            saved_array(saved["mean"], "mean", (dim,)),
            _checks.count(saved["points"], "points", least=0),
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
        key, term = (block.kind, block.quantile), term_of(block)
        if key in self.terms:
            term = self.terms[key].joined(term)
        return replace(self, terms={**self.terms, key: term})

    @np.errstate(over="ignore", invalid="ignore")
    def _plus_distances(self, x: Floats) -> Self:
        mean, points = x[0] + (x - x[0]).mean(axis=0), self.points + len(x)
        shift, share = mean - self.mean, len(x) / points
        between = self.points * share * (shift @ shift) if self.points else 0.0
        scatter = self.scatter + (np.square(x - mean).sum() + between) / 2
        return replace(self, mean=self.mean + share * shift, points=points, scatter=float(scatter))

    def plus_function(self, rounds: Function) -> Self:
        *earlier, last = self.functions or (None,)
        times = rounds._times
        if last is None or last.f is not rounds.f or last._times.stop != times.start:
            return replace(self, functions=(*self.functions, rounds))
        if last._times.step != 1 or times.step != 1:
            return replace(self, functions=(*self.functions, rounds))
        longer = copy.copy(last)
        longer._times = range(last._times.start, times.stop)
        return replace(self, functions=(*earlier, longer))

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
        if self.functions:
            return minimize_oracle(self.oracle, problem, domain, start)
        return minimize(problem, domain, start)

    def least_norm(self, problem: Problem, domain: Domain, found: Solution) -> Floats:
        if self.functions:
            return least_norm_of_oracle(self.oracle, problem, domain, found.point)
        return least_norm(problem, domain, found)
