"""What `run` returns."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ocofast._checks import Floats, PerMember, Recorded
from ocofast._compiled import engine
from ocofast._playing import Match
from ocofast._summary import by_member, figure, settings, summary
from ocofast.curves import Curve
from ocofast.domains import ConvexSet, Domain, Reals
from ocofast.hindsight import Best, Unbounded, best_linear, best_of_prefixes
from ocofast.learners.base import Bound, Learner
from ocofast.losses import Adversary, DataLosses, Function, Linear, Losses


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
    _losses: Losses | None = None

    def __init__(self, domain: Domain, ledger: engine.Ledger, streamed: bool) -> None:
        self.domain, self.ledger, self._streamed = domain, ledger, streamed

    def add(self, losses: Losses, match: Match) -> None:
        if not isinstance(losses, Linear | Adversary):
            self.linear = False
            self._losses, self._blocks = None if self._streamed else losses, match.blocks
            if isinstance(losses, Function):
                self._witness = match.witness

    def losses(self) -> Losses:
        if self._losses is None:
            raise ValueError(self.why_not)
        if isinstance(self._losses, DataLosses):
            again = engine.Ledger(1, self.domain.dim)
            for _, block in self._blocks(self._losses):
                again.observe(block)
            unchanged = again.digest == self.ledger.digest
        else:
            unchanged = self._witness.confirms()
        if not unchanged:
            raise ValueError(
                "the losses' data has changed since the run, so the best point can no longer "
                "be found: read result.regret before you overwrite it"
            )
        return self._losses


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
        actions: what was drawn in each round.
        checkpoints: the lengths of the prefixes in `regret_curve`.
        names: the coordinates' labels, if the learner has seen a data frame.
        rates: for a batch, the parameters that were lists, by name.
    """

    losses: Recorded = None
    predictions: Recorded = None
    weights: Recorded = None
    actions: Any = None
    checkpoints: Any = None
    rates: dict[str, Floats] | None = None
    _settings: dict[str, str] | None = None

    def __init__(
        self,
        learner: Learner,
        rounds: int,
        recorded: dict[str, Floats | None],
        history: History,
        bound: Bound,
        curve: Curve | None = None,
    ) -> None:
        self._history, self._curve, self._bound = history, curve, bound
        self._batch = batch = learner._batch
        self.learner_name, self.rounds, self.names = learner._title, rounds, learner._names
        if batch:
            self.rates = learner._rates()
        if curve:
            self.checkpoints, self._settings = curve.checkpoints, settings(learner)
        ledger = history.ledger
        self.total_loss: PerMember = _read_only(ledger.losses) if batch else ledger.first_loss
        for name, values in recorded.items():
            if values is not None:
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
        history = self._history
        if history.linear:
            found = best_linear(history.domain, history.ledger.column_sums)
        else:
            found = best_of_prefixes(history.domain, history.losses(), [self.rounds])
        return Best(*map(self._for_each_member, found))

    @property
    def regret(self) -> PerMember:
        """`total_loss - best.loss`, on the true losses."""
        return self.total_loss - self.best.loss

    @cached_property
    def regret_curve(self) -> Recorded:
        """The regret of each prefix whose length is in `checkpoints`, against its own best."""
        history, curve = self._history, self._curve
        if self.checkpoints is None:
            return None
        losses = None if history.linear else history.losses()
        assert curve is not None
        if losses is not None:
            best_losses = best_of_prefixes(history.domain, losses, curve.checkpoints).loss
        elif np.isinf(best_losses := curve.best_losses).any():
            raise Unbounded(history.domain)
        return self._shown(curve.learner_losses - best_losses)

    @cached_property
    def bound(self) -> PerMember | None:
        """The learner's regret bound on this run's own data. None where it promises nothing."""
        bound = self._bound
        if callable(bound):
            try:
                bound = bound(lambda: self.best.point)
            except Unbounded:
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
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for values in (state["total_loss"], state.get("bound"), *state.get("best", ())):
            _read_only(values)
        vars(self).update(state, _curve=None, _bound=None)
        self._history = History(Reals(1), engine.Ledger(1, 1), streamed=True)
        self._history.linear, self._history.why_not = False, state.get("_why_not", "")

    def __repr__(self) -> str:
        """Regret and the bound are shown if they are known, or cost next to nothing to find."""
        fields = {"total_loss": self.total_loss}
        cheap = self._history.linear and not isinstance(self._history.domain, ConvexSet)
        known = cheap or "best" in vars(self)
        if known:
            with suppress(Unbounded):
                fields["regret"] = self.regret
        if ("regret" in fields or not callable(self._bound)) and self.bound is not None:
            fields["bound"] = self.bound
        title = f"Result of {self.rounds:,} rounds"
        if self._batch:
            text = by_member(
                f"{title} for a batch of {self._batch:,}", {**(self.rates or {}), **fields}
            )
        else:
            text = summary(title, {name: figure(value) for name, value in fields.items()})
        return text if known else f"{text}\n  The regret needs a solver: read .regret to find it."
