"""The leader of any losses, found by a solver. It is a rule in Python, which the engine calls."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._solvers.geometry import is_explicit, origin
from ocofast._solvers.past import Evaluation, Past
from ocofast._solvers.problem import Problem, Unbounded, Unsolved
from ocofast._solvers.structured import rises_for_ever
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast._util.saving import saved_array
from ocofast.domains import Domain
from ocofast.losses import Function
from ocofast.losses._terms import Margins
from ocofast.losses.base import KINDS, Supervised

UNBOUNDED = "the summed loss is unbounded below"


def no_leader(domain: Domain, t: int, reason: str) -> ValueError:
    return ValueError(
        f"there is no leader on {domain!r} after round {t}: {reason}. Use a bounded domain, or FTRL"
    )


class Regularizer(NamedTuple):
    """`R / eta`. With a `reach`, eta is that over the norm of all the gradients so far."""

    entropic: bool
    centre: Floats
    eta: float
    reach: float | None = None
    gradient_norm: float = 0.0

    @classmethod
    def loaded(cls, saved: dict[str, Any], dim: int) -> Self:
        reach = saved["reach"]
        return cls(
            checks.flag(saved["entropic"], "entropic"),
            saved_array(saved["centre"], "centre", (dim,)),
            checks.number(saved["eta"], "eta", zero=True),
            None if reach is None else checks.number(reach, "reach", zero=True),
            checks.number(saved["gradient_norm"], "gradient_norm", zero=True),
        )

    def adapted(self, gradient: Floats) -> "Regularizer":
        total = math.hypot(self.gradient_norm, norm(gradient))
        if not self.reach or not total:
            return self
        return self._replace(eta=min(self.reach / total, 1e308), gradient_norm=total)

    def added_to(self, problem: Problem) -> Problem:
        if self.entropic:
            return replace(problem, prior=self.centre, entropy=1 / self.eta)
        return problem.pulled(1 / self.eta, self.centre)


@dataclass(frozen=True, eq=False)
class Leader:
    """One member's past and its best point. It is immutable, so undoing a call costs nothing."""

    domain: Domain
    point: Floats
    past: Past
    regularizer: Regularizer | None
    awaited: tuple[Function, ...] = ()  # the rounds of functions that are yet to reach it

    def saved(self) -> dict[str, Any]:
        return {
            "past": self.past.saved(),
            "regularizer": self.regularizer and self.regularizer._asdict(),
            "awaited": [function._saved() for function in self.awaited],
        }

    @classmethod
    def loaded(cls, saved: dict[str, Any], domain: Domain, point: Floats) -> Self:
        past, parts = Past.loaded(saved["past"], domain.dim), saved["regularizer"]
        regularizer = None if parts is None else Regularizer.loaded(parts, domain.dim)
        return cls(domain, point, past, regularizer, tuple(map(Function._loaded, saved["awaited"])))

    def problem(self) -> Problem:
        problem = self.past.problem()
        return problem if self.regularizer is None else self.regularizer.added_to(problem)

    def has_closed_form(self) -> bool:
        """Whether the past and the regularizer are a linear term and a squared distance."""
        plain = self.regularizer is None or not (
            self.regularizer.entropic or self.regularizer.reach is not None
        )
        return plain and not (self.past.terms or self.past.functions or self.awaited)

    def after_function(self, t: int) -> tuple[Self, float]:
        """With the next awaited round. Also returns that round's loss before, less that after."""
        first, *others = self.awaited
        function, awaited = first[0], (first[1:], *others) if len(first) > 1 else tuple(others)
        loss, gradient = function._evaluate(0, self.point)
        evaluations = Evaluation.at(function, [self.point, origin(self.domain)])
        past = self.past.plus_functions([function], evaluations)
        leader = replace(self, awaited=awaited)._with(past, gradient, t)
        return leader, loss - function._evaluate(0, leader.point)[0]

    def after_round(self, block: Block, t: int) -> tuple[Self, float] | None:
        """The same for one round of data. None if its loss overflows."""
        if block.kind == "linear" and self.domain._shift_invariant:
            block = Block("linear", block.x - block.x.min())  # an offset would swallow the rest
        loss, gradient = _tangent(block, self.point)
        if not (math.isfinite(loss) and np.isfinite(gradient).all()):
            return None
        leader = self._with(self.past.plus(block), gradient, t)
        return leader, loss - _tangent(block, leader.point)[0]

    def _with(self, past: Past, gradient: Floats, t: int) -> Self:
        """With a longer past, and its best point."""
        if self.domain._shift_invariant:  # it feels no common offset
            gradient = gradient - gradient.min()
            gradient -= gradient.mean()
        regularizer = self.regularizer and self.regularizer.adapted(gradient)
        leader = replace(self, past=past, regularizer=regularizer)
        if regularizer is not None and not regularizer.eta:
            return leader  # every gradient so far was zero, so the first point is still the best
        problem = leader.problem()
        try:
            found = past.best(problem, self.domain, self.point)
        except Unbounded:
            raise no_leader(self.domain, t, UNBOUNDED) from None
        if not (problem.pull or problem.entropy or past.functions):
            _require_attained(problem, self.domain, found.gap, t)
        if not found.solved:
            raise Unsolved(
                f"the solver could not prove a leader after round {t}: its point may lose "
                f"{found.gap:.3g} more than the best. Use FTRL on gradients, which needs no solver"
            )
        return replace(leader, point=past.least_norm(problem, self.domain, found))


def _tangent(block: Block, w: Floats) -> tuple[float, Floats]:
    """The value and the gradient of one round."""
    x = block.x[0]
    if block.kind == "squared_distance":
        return float((w - x) @ (w - x) / 2), w - x
    y = np.zeros(1) if block.y is None else block.y
    values, slopes = engine.losses_and_slopes(block.kind, block.quantile, block.x @ w, y)
    return float(values[0]), slopes[0] * x


def _require_attained(problem: Problem, domain: Domain, gap: float, t: int) -> None:
    if math.isfinite(domain.diameter) or not is_explicit(domain):
        return
    if math.isinf(gap):
        raise no_leader(domain, t, UNBOUNDED)
    if problem.consists_of(Margins) and rises_for_ever(problem.terms[0], domain):
        reason = "the labels are separable, so the loss falls for ever as the weights grow"
        raise no_leader(domain, t, reason)


class SolverRule:
    """A `Leader` for each member."""

    def __init__(self, leaders: list[Leader], keeps_bound: bool = True) -> None:
        self.leaders, self.keeps_bound = leaders, keeps_bound

    def await_rounds(self, function: Function) -> None:
        self.leaders = [replace(each, awaited=(*each.awaited, function)) for each in self.leaders]

    @np.errstate(all="ignore")
    def step(
        self, member: int, t: int, kind: str, x: Floats, y: float, quantile: float
    ) -> tuple[Floats | None, float]:
        leader = self.leaders[member]
        moved: tuple[Leader, float] | None
        if kind == "function":
            moved = leader.after_function(t)
        else:
            outcomes = np.array([y]) if issubclass(KINDS[kind], Supervised) else None
            moved = leader.after_round(Block(kind, x[None], outcomes, quantile), t)
        if moved is None:
            return None, 0.0
        self.leaders[member], term = moved
        return np.ascontiguousarray(self.leaders[member].point), term

    def restart(self, member: int, source: int) -> None:
        """The source has not played, so it still awaits rounds that are over."""
        awaited = min((each.awaited for each in self.leaders), key=lambda left: sum(map(len, left)))
        self.leaders[member] = replace(self.leaders[source], awaited=awaited)

    def checkpoint(self) -> Callable[[], None]:
        leaders = list(self.leaders)
        return lambda: setattr(self, "leaders", leaders)

    def repeated(self, copies: int) -> "SolverRule":
        return SolverRule(self.leaders * copies, self.keeps_bound)
