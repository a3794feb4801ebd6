"""Leaders of the true losses. Unlike a leader of gradients, each has to remember its past."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast._saving import saved_array
from ocofast.domains import ConvexSet, Domain, Reals, Simplex, norm
from ocofast.learners import regression
from ocofast.learners.base import KernelLearner
from ocofast.learners.regression import Regression
from ocofast.losses import Function
from ocofast.solvers.geometry import origin
from ocofast.solvers.past import Answer, Past
from ocofast.solvers.problem import Problem, Unbounded, Unsolved
from ocofast.solvers.structured import rises_for_ever
from ocofast.solvers.terms import Margins

UNBOUNDED = "the summed loss is unbounded below"


class Regularizer(NamedTuple):
    """`R / eta`. With a `reach`, eta is that over the norm of all the gradients so far."""

    entropic: bool
    centre: Floats
    eta: float
    reach: float | None = None
    gradient_norm: float = 0.0

    def adapted(self, gradient: Floats) -> "Regularizer":
        total = math.hypot(self.gradient_norm, norm(gradient))
        if not self.reach or not total:
            return self
        return self._replace(eta=min(self.reach / total, 1e308), gradient_norm=total)

    def added_to(self, problem: Problem) -> Problem:
        if self.entropic:
            return replace(problem, prior=self.centre, entropy=1 / self.eta)
        return problem.pulled(1 / self.eta, self.centre)


class Stretch(NamedTuple):
    """Some rounds, as one member played them."""

    losses: Floats
    evidence: float  # the sum of f_t(w_t) - f_t(w_t+1)
    predictions: Floats | None
    points: Floats | None


@dataclass(frozen=True, eq=False)
class Trail:
    """One member's past and its leader. It is immutable, so undoing a call costs nothing."""

    domain: Domain
    point: Floats
    past: Past
    regularizer: Regularizer | None
    fit: Regression | None = None  # if any, it stands for the past and the regularizer

    def saved(self) -> dict[str, Any]:
        return {
            "past": self.past.saved(),
            "regularizer": self.regularizer and self.regularizer._asdict(),
            "fit": self.fit and self.fit.saved(),
        }

    @classmethod
    def loaded(cls, saved: dict[str, Any], domain: Domain, point: Floats) -> Self:
        regularizer = fit = None
        if (parts := saved["regularizer"]) is not None:
            regularizer = Regularizer(
                _checks.flag(parts["entropic"], "entropic"),
                saved_array(parts["centre"], "centre", (domain.dim,)),
                _checks.number(parts["eta"], "eta", zero=True),
                None
                if parts["reach"] is None
                else _checks.number(parts["reach"], "reach", zero=True),
                _checks.number(parts["gradient_norm"], "gradient_norm", zero=True),
            )
        if saved["fit"] is not None:
            fit = Regression.loaded(saved["fit"], domain.dim)
        return cls(domain, point, Past.loaded(saved["past"], domain.dim), regularizer, fit)

    def follow(self, block: Block, record: bool) -> tuple[Self, Stretch]:
        """Play a block of finite data. Where a loss is not finite, the stretch ends."""
        if block.kind == "squared" and (fit := self.fit or self._first_fit()):
            return self._follow_fit(fit, block, record)
        trail = self._without_fit()
        if block.kind == "squared_distance" and trail._has_closed_form():
            trail, points = trail._follow_means(block)
        else:
            trail, points = trail._follow_rounds(block)
        losses, predictions = engine.charge_points(block, points[:-1])
        evidence = float(np.sum(losses - engine.charge_points(block, points[1:])[0]))
        return trail, Stretch(losses, evidence, predictions, points[:-1])

    def follow_function(self, function: Function) -> tuple[Self, Stretch]:
        trail = self._without_fit()
        loss, gradient = function._evaluate(0, self.point)
        answers = Answer.at(function, [self.point, origin(self.domain)])
        trail = trail._led(trail.past.plus_functions([function], answers), gradient)
        evidence = loss - function._evaluate(0, trail.point)[0]
        return trail, Stretch(np.array([loss]), evidence, None, self.point[None])

    def _problem(self) -> Problem:
        problem = self.past.problem()
        return problem if self.regularizer is None else self.regularizer.added_to(problem)

    def _has_closed_form(self) -> bool:
        """Whether the past and the regularizer are a linear term and a squared distance."""
        plain = self.regularizer is None or not (
            self.regularizer.entropic or self.regularizer.reach is not None
        )
        return plain and not self.past.terms and not self.past.functions

    def _first_fit(self) -> Regression | None:
        small = isinstance(self.domain, Reals) and self.domain.dim <= regression.MAX_DIM
        return (
            Regression(self.point, self._problem().pull)
            if small and self._has_closed_form()
            else None
        )

    def _without_fit(self) -> Self:
        if self.fit is None:
            return self
        past = Past.empty(self.domain.dim).plus(self.fit.as_block())
        return replace(self, past=past, regularizer=None, fit=None)

    def _follow_fit(self, fit: Regression, block: Block, record: bool) -> tuple[Self, Stretch]:
        assert block.y is not None
        points = np.empty(block.x.shape) if record else None
        fit, losses, predictions, evidence = fit.advanced(block.x, block.y, points)
        stretch = Stretch(losses, evidence, predictions, points)
        return replace(self, fit=fit, point=fit.weights), stretch

    def _follow_means(self, block: Block) -> tuple[Self, Floats]:
        """The leader of squared distances is the projection of a running mean."""
        problem, first = self._problem(), block.x[0]
        counts = np.arange(1, block.rounds + 1)
        sums = engine.running_sums(block.x - first, counts, engine.empty_sums(len(first)))
        sums += problem.pull * (problem.centre - first) - problem.linear
        means = first + sums / (problem.pull + counts)[:, None]
        if np.isfinite(means).all():
            means = self.domain.project(means)
        trail = replace(self, past=self.past.plus(block), point=means[-1].copy())
        return trail, np.concatenate([[self.point], means])

    def _follow_rounds(self, block: Block) -> tuple[Self, Floats]:
        trail, points = self, np.full((block.rounds + 1, self.domain.dim), math.nan)
        points[0] = self.point
        for t in range(block.rounds):
            one = block.part(slice(t, t + 1)).copy()
            if one.kind == "linear" and isinstance(self.domain, Simplex):
                one = Block("linear", one.x - one.x.min())  # an offset would swallow the rest
            if (gradient := engine.gradient_at(block, t, points[t])) is None:
                break
            try:
                trail = trail._led(trail.past.plus(one), gradient)
            except NoLeader as error:
                error.round = t
                raise
            points[t + 1] = trail.point
        return trail, points

    def _led(self, past: Past, gradient: Floats) -> Self:
        """With a longer past, and its leader."""
        if isinstance(self.domain, Simplex):  # it feels no common offset
            gradient = gradient - gradient.min()
            gradient -= gradient.mean()
        regularizer = self.regularizer and self.regularizer.adapted(gradient)
        trail = replace(self, past=past, regularizer=regularizer)
        if regularizer is not None and not regularizer.eta:
            return trail  # every gradient so far was zero, so the first point is still the best
        problem = trail._problem()
        try:
            found = past.best(problem, self.domain, self.point)
        except Unbounded:
            raise NoLeader(UNBOUNDED) from None
        if not (problem.pull or problem.entropy or past.functions):
            _require_attained(problem, self.domain, found.gap)
        if not found.solved:
            raise LeaderNotFound(f"its point may lose {found.gap:.3g} more than the best")
        return replace(trail, point=past.least_norm(problem, self.domain, found))


def _by_member(values: tuple[Any, ...]) -> Any:
    """One array with a leading axis over the members. A single member's is not copied."""
    return np.asarray(values[0])[None] if len(values) == 1 else np.array(values)


class NoLeader(Exception):
    """No point minimizes the losses so far."""

    round = 0


class LeaderNotFound(NoLeader):
    """The solver has failed."""


def _require_attained(problem: Problem, domain: Domain, gap: float) -> None:
    if math.isfinite(domain.diameter) or isinstance(domain, ConvexSet):
        return
    if math.isinf(gap):
        raise NoLeader(UNBOUNDED)
    if problem.consists_of(Margins) and rises_for_ever(problem.terms[0], domain):
        raise NoLeader("the labels are separable, so the loss falls for ever as the weights grow")


class Leader(KernelLearner):
    """A leader that runs its kernel while the losses are linear.

    If it is exact, the first curved loss diverts it for good: each member then follows a `Trail`,
    and the kernel's state only shows the point.
    """

    _trails: tuple[Trail, ...] | None = None

    def _regularizers(self) -> list[Regularizer | None]:
        """For each member, as it stands in the kernel's state."""
        raise NotImplementedError

    def _divert(self) -> None:
        empty, sums = Past.empty(self.domain.dim), self._linear_past()
        self._take(
            tuple(
                Trail(self.domain, point, empty.plus(Block("linear", rows)), regularizer)
                for point, rows, regularizer in zip(
                    np.atleast_2d(self.weights), sums, self._regularizers(), strict=True
                )
            )
        )

    def _linear_past(self) -> Floats:
        """For each member, rows that sum to its linear losses."""
        parts = [self._field(name) for name in ("sums", "residues") if name in self._field_names]
        return np.stack(parts, axis=1)

    def _take(self, trails: tuple[Trail, ...] | None) -> None:
        self._trails, self._diverted = trails, trails is not None
        if trails is not None:
            self._field("point")[...] = [trail.point for trail in trails]
            self._field("scale")[...] = 1.0

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        self._save_all()
        if self._trails is None:
            if not self._exact or (block.kind == "linear" and match.function is None):
                return super()._play(block, sheet, match)
            self._divert()
        try:
            with np.errstate(all="ignore"):
                return self._follow(block, sheet, match)
        except LeaderNotFound as error:
            raise Unsolved(
                f"the solver could not prove a leader after round {match.rounds + error.round}: "
                f"{error}. Use FTRL on gradients, which needs no solver"
            ) from None
        except NoLeader as error:
            raise self._no_leader(match.rounds + error.round, str(error)) from None

    def _no_leader(self, t: int, reason: str) -> ValueError:
        return ValueError(
            f"there is no leader on {self.domain!r} after round {t}: {reason}. "
            "Use a bounded domain, or FTRL"
        )

    def _follow(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        assert self._trails is not None
        record = sheet.weights is not None or bool(match.rngs) or block.means is not None
        blocks = block.for_each(len(self._trails))
        followed = [
            trail.follow_function(match.function) if match.function else trail.follow(mine, record)
            for trail, mine in zip(self._trails, blocks, strict=True)
        ]
        trails, stretches = zip(*followed, strict=True)
        losses, evidence, predictions, points = map(_by_member, zip(*stretches, strict=True))
        if not all(np.isfinite(trail.point).all() for trail in trails):
            finite = np.isfinite(losses).all(axis=0)
            return block.rounds if finite.all() else int(finite.argmin())
        self._take(trails)
        self._rounds += block.rounds
        match.ledger.add_evidence(evidence)
        return match.settle(block, sheet, points, losses, predictions)

    def _repeated(self, copies: int) -> Self | None:
        return None if self._diverted else super()._repeated(copies)

    def _work(self) -> int:
        if not (self._exact and isinstance(self.domain, Reals)):
            return super()._work()
        # At least enough that a block's losses stay in the cache on their way to the sheet.
        return max(1024, super()._work() * min(self.domain.dim, regression.MAX_DIM) // 4)

    def _snapshot(self) -> Any:
        return super()._snapshot(), self._trails

    def _restore(self, snapshot: Any) -> None:
        super()._restore(snapshot[0])
        self._take(snapshot[1])

    def _state(self) -> dict[str, Any]:
        trails = self._trails and [trail.saved() for trail in self._trails]
        return {**super()._state(), "trails": trails}

    def _load(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        trails = fields.pop("trails")
        super()._load(fields)
        if trails is not None:
            pairs = zip(trails, self._field("point").copy(), strict=True)
            self._take(tuple(Trail.loaded(saved, self.domain, point) for saved, point in pairs))
