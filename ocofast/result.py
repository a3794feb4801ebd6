"""What `run` returns."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ocofast._compiled import engine
from ocofast._regret import evidence
from ocofast._regret.curves import Curve
from ocofast._solvers.problem import Unsolved
from ocofast._util.checks import Floats, PerMember, Recorded
from ocofast._util.summary import by_member, figure, settings, summary
from ocofast.domains import Domain, Reals
from ocofast.hindsight import (
    Best,
    Optima,
    Unbounded,
    best_linear,
    best_of_prefixes,
    require_least,
)
from ocofast.learners.base import Bound, Learner
from ocofast.losses import Adversary, DataLosses, Evaluations, Function, Linear, Losses


def _read_only(values: Any) -> Any:
    """What the regret and the bound are worked out from must not be edited."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


class History:
    """What is left of the data after a run, to find the best point from.

    Linear losses leave their sums. Others are read again, once they prove unchanged.
    """

    linear = True
    why_not = (
        "the best point needs a second look at losses that are not linear, but they came from "
        "an iterator, which is spent: pass one sequence, memory-mapped if it is large"
    )
    stray: str | None = None  # how a user's learner left its domain
    last_points: Floats | None = None  # of each member, on a ConvexSet
    _losses: Losses | None = None

    def __init__(self, domain: Domain, totals: engine.Totals, streamed: bool) -> None:
        self.domain, self.totals, self._streamed = domain, totals, streamed

    def add(self, losses: Losses, learner: Learner, evaluations: Evaluations | None) -> None:
        if not isinstance(losses, Linear | Adversary):
            self.linear, self._losses = False, None if self._streamed else losses
            self._blocks, self._evaluations = learner._block_sizes(), evaluations

    def losses(self) -> Losses:
        if self._losses is None:
            raise ValueError(self.why_not)
        if isinstance(self._losses, DataLosses):
            again = engine.Totals(1, self.domain.dim)
            for _, block in self._blocks(self._losses):
                again.observe(block)
            unchanged = again.digest == self.totals.digest
        else:
            unchanged = self._evaluations is not None and self._evaluations.still_hold()
        if not unchanged:
            raise ValueError(
                "the losses' data has changed since the run, so the best point can no longer "
                "be found: read result.regret before you overwrite it"
            )
        return self._losses

    def best(self, rounds: int) -> Optima:
        """For all the rounds: one point, or one for each sequence of linear losses."""
        if not self.linear:
            return self.best_of_prefixes([rounds])
        sums = self.totals.column_sums
        found = best_linear(self.domain, sums)
        if self.last_points is not None:
            for row, loss, gap in zip(sums, found.loss, found.gap, strict=True):
                size = np.abs(row) @ np.abs(self.last_points).max(axis=0)
                evidence.require_none_lower(row.dot, loss - gap, size, self._rivals([]))
        return found

    def best_of_prefixes(self, lengths: Any) -> Optima:
        losses = self.losses()
        found = best_of_prefixes(self.domain, losses, lengths)
        evaluations = self._evaluations.kept if self._evaluations else []
        for length, point, loss, gap in zip(
            lengths, found.point, found.loss, found.gap, strict=True
        ):
            played = [each for each in evaluations if each[0] < length]
            if isinstance(losses, Function):
                evidence.require_tangents_below(losses, point, played)
            if length == max(lengths):
                size = length * max((abs(value) for _, _, value in played), default=0.0)
                rivals = self._rivals([w for _, w, _ in played])
                evidence.require_none_lower(losses[:length].total, loss - gap, size, rivals)
        return found

    def _rivals(self, played: list[Floats]) -> list[Floats]:
        """A few points that the run suggests are good."""
        points = [played[-1], np.mean(played, axis=0)] if played else []
        points += [] if self.last_points is None else list(self.last_points[:8])
        return [self.domain.project(w) for w in points]


class Result:
    """What happened in one run. A field that was not recorded is None.

    For a batch of B learners every field has a leading axis of B.

    Attributes:
        learner_name: that of the learner's class.
        rounds: how many were played.
        total_loss: the learner's summed loss.
        losses: its loss in each round.
        predictions: `w . x` in each round, for losses that have a `y`.
        weights: rounds x dim, the point played before each loss was seen.
        master_weights: rounds x members, the weights of an `Ensemble`'s master behind those points.
        actions: what was drawn in each round.
        checkpoints: the lengths of the prefixes in `regret_curve`.
        names: the coordinates' labels, if the learner has seen a data frame.
        rates: for a batch, the parameters that were lists, by name.
    """

    losses: Recorded = None
    predictions: Recorded = None
    weights: Recorded = None
    master_weights: Recorded = None
    actions: Any = None
    checkpoints: Any = None
    rates: dict[str, Floats] | None = None
    _settings: dict[str, str] | None = None
    _failure: str | None = None  # of the solver. It is known once `best` is

    def __init__(
        self,
        learner: Learner,
        rounds: int,
        recorded: dict[str, Floats],
        history: History,
        bound: Bound,
        curve: Curve | None = None,
    ) -> None:
        self._history, self._curve, self._bound = history, curve, bound
        self._batch = batch = learner._batch
        if history.domain._user_defined:
            history.last_points = np.atleast_2d(learner.weights)
        self.learner_name, self.rounds, self.names = learner._title, rounds, learner._names
        if batch:
            self.rates = learner._rates()
        if curve:
            self.checkpoints, self._settings = curve.checkpoints, settings(learner)
        totals = history.totals
        self.total_loss: PerMember = _read_only(totals.losses) if batch else totals.first_loss
        for name, values in recorded.items():
            if name == "actions" and values.ndim == 2:
                values = values.astype(np.intp)  # indices, not points
            setattr(self, name, values if batch else values[0])

    def _shown(self, per_member: Floats | None) -> Any:
        if per_member is None or self._batch:
            return per_member
        return per_member[0] if per_member.ndim > 1 else per_member.item()

    def _for_each_member(self, shared: Any) -> Any:
        """Show an array whose leading axis is over the members, or 1 if they share it."""
        members = self._batch or 1
        each = shared if len(shared) == members else shared.repeat(members, axis=0)
        return self._shown(_read_only(each))

    @cached_property
    def best(self) -> Best:
        """The best fixed point in hindsight, found on first use."""
        found = self._history.best(self.rounds)
        self._failure = found.failure(self.total_loss)
        return Best(*map(self._for_each_member, found.best))

    def _proven_best(self) -> Best:
        best = self.best
        if self._failure:
            raise Unsolved(f"{self._failure}: result.best has its point, loss and gap")
        return best

    def _require_inside(self) -> None:
        if self._history.stray:
            raise ValueError(self._history.stray)

    @property
    def regret(self) -> PerMember:
        """`total_loss - best.loss`, on the true losses. If the solver has failed, this raises."""
        self._require_inside()
        return self.total_loss - self._proven_best().loss

    @cached_property
    def regret_curve(self) -> Recorded:
        """The regret of each prefix whose length is in `checkpoints`, against its own best."""
        history, curve = self._history, self._curve
        if self.checkpoints is None:
            return None
        self._require_inside()
        if curve is None:  # in a copy
            raise ValueError(history.why_not)
        if history.linear:
            require_least(history.domain, best_losses := curve.best_losses)
            if history.domain._user_defined:
                with suppress(Unbounded):
                    history.best(self.rounds)  # evidence against it tells against the curve too
        else:
            found = history.best_of_prefixes(curve.checkpoints)
            if failure := found.failure(curve.learner_losses):
                raise Unsolved(
                    f"at a checkpoint, {failure}: best_in_hindsight(domain, losses[:t]) has the "
                    "point, loss and gap of each"
                )
            best_losses = found.loss
        return self._shown(curve.learner_losses - best_losses)

    @cached_property
    def bound(self) -> PerMember | None:
        """The learner's regret bound on this run's own data. None where it promises nothing."""
        bound = self._bound
        if callable(bound):
            try:
                bound = bound(lambda: self._proven_best().point)
            except (Unbounded, Unsolved):
                return None
        if bound is None or not math.isfinite(sum((each := np.array(bound, ndmin=1)).tolist())):
            return None
        return self._for_each_member(each)

    def __getstate__(self) -> dict[str, Any]:
        """A copy does not hold the data, so what is found on first use is found now."""
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        state |= {"bound": None, "_batch": self._batch}
        for name in ("best", "regret_curve", "bound"):
            try:
                state[name] = getattr(self, name)
            except ValueError as error:
                state["_why_not"] = str(error)
        refusals = {"_failure": self._failure, "_stray": self._history.stray}
        state |= {name: reason for name, reason in refusals.items() if reason}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for values in (state["total_loss"], state.get("bound"), *state.get("best", ())):
            _read_only(values)
        vars(self).update(state, _curve=None, _bound=None)
        self._history = History(Reals(1), engine.Totals(1, 1), streamed=True)
        self._history.linear, self._history.why_not = False, state.get("_why_not", "")
        self._history.stray = state.get("_stray")

    def __repr__(self) -> str:
        """Regret and the bound are shown if they are known, or cost next to nothing to find."""
        fields = {"total_loss": self.total_loss}
        cheap = self._history.linear and self._history.domain._minimizes_linear
        known = cheap or "best" in vars(self)
        note = None if known else "The regret needs a solver: read .regret to find it."
        if known:
            try:
                fields["regret"] = self.regret
            except Unbounded:
                pass
            except ValueError as error:
                note = f"There is no regret: {error}."
        if ("regret" in fields or not callable(self._bound)) and self.bound is not None:
            fields["bound"] = self.bound
        title = f"Result of {self.rounds:,} rounds"
        if self._batch:
            text = by_member(
                f"{title} for a batch of {self._batch:,}", {**(self.rates or {}), **fields}
            )
        else:
            text = summary(title, {name: figure(value) for name, value in fields.items()})
        return f"{text}\n  {note}" if note else text
