"""What `run` returns."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.labels import by_name
from ocofast._regret import evidence
from ocofast._regret.curves import Curve
from ocofast._regret.sequences import least_switching_loss, sequences_of, total_along
from ocofast._regret.windows import Interval, worst_windows
from ocofast._solvers.problem import Unsolved
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember, Recorded
from ocofast._util.summary import by_member, figure, settings, summary
from ocofast.domains import Domain, Reals, Simplex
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

NO_DATA = "a copy or a pickle of a result leaves the data behind: ask the original"


def _read_only(values: Any) -> Any:
    """What the regret and the bound are worked out from must not be edited."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


class History:
    """What is left of the data after a run, to judge it by.

    Linear losses leave their sums, which settle the best point. For all else the data is read
    again, once it proves unchanged.
    """

    linear = True
    is_copy = False
    why_not = (
        "this needs a second look at the losses, but they came from an iterator, which is spent: "
        "pass one sequence, memory-mapped if it is large"
    )
    stray: str | None = None  # how a user's learner left its domain
    last_points: Floats | None = None  # of each member, on a ConvexSet
    replies: list[Floats] | None = None  # of an Adversary, if they were kept
    _losses: Losses | None = None

    def __init__(self, domain: Domain, totals: engine.Totals, streamed: bool) -> None:
        self.domain, self.totals, self._streamed = domain, totals, streamed

    def add(self, losses: Losses, learner: Learner, evaluations: Evaluations | None) -> None:
        self.linear &= isinstance(losses, Linear | Adversary)
        if not self._streamed:
            self._losses, self._evaluations = losses, evaluations
            self._blocks = learner._block_sizes()

    def losses(self) -> Losses:
        if self._losses is None:
            raise ValueError(self.why_not)
        if isinstance(self._losses, Adversary):
            if self.replies is None:
                raise ValueError('an Adversary\'s losses are kept only with record="weights"')
            return Linear(np.concatenate(self.replies or [np.empty((0, self.domain.dim))], axis=-2))
        if isinstance(self._losses, DataLosses):
            unchanged = self._matches(self._losses)
        else:
            unchanged = self._evaluations is not None and self._evaluations.still_hold()
        if not unchanged:
            raise ValueError(
                "the losses' data has changed since the run, so it can no longer be judged: "
                "read the regret before you overwrite the data"
            )
        return self._losses

    def _matches(self, losses: DataLosses) -> bool:
        again, sizes = engine.Totals(1, self.domain.dim), 0.0
        for _, block in self._blocks(losses):
            again.observe(block)
            if self.linear and isinstance(block.x, np.ndarray):  # a run may add in another order
                sizes += np.einsum("...ti->...i", np.abs(block.x))
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs(again.column_sums - self.totals.column_sums)
        return again.digest == self.totals.digest and bool((errors <= 4e-15 * sizes).all())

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
    """What `run` returns. A field that was not recorded is None.

    For a batch of B learners, every numeric field has a leading axis of length B.

    Attributes:
        learner_name: the name of the learner's class.
        rounds: the number of rounds played.
        total_loss: the learner's cumulative loss.
        losses: the learner's loss in each round.
        predictions: `w . x` in each round, for losses that have a `y`.
        weights: shape (rounds, dim), the point played in each round before its loss was seen.
        master_weights: shape (rounds, members), the weights of a meta-learner's master in each
            round.
        actions: the action drawn in each round.
        checkpoints: the numbers of rounds at which `regret_curve` is evaluated.
        names: the coordinates' labels, if the learner has seen labelled data.
        rates: for a batch, the parameters that were given as lists, by name.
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
        """The static regret on the true losses, `total_loss - best.loss`.

        Raises:
            Unbounded: if the cumulative loss is unbounded below.
            Unsolved: if the solver could not certify the best point.
        """
        self._require_inside()
        return self.total_loss - self._proven_best().loss

    def regret_against(self, points: ArrayLike) -> PerMember:
        """The regret against one given point, or against one point per round (dynamic regret).

        Args:
            points: shape (dim,) or (rounds, dim), or for a batch also (B, rounds, dim). The points
                need not lie in the domain.

        >>> from ocofast import Hedge, run
        >>> result = run(Hedge(2, eta=math.log(3)), [[0.0, 1.0], [1.0, 0.0]])
        >>> result.regret_against([1, 0]), result.regret_against([[1, 0], [0, 1]])
        (0.25, 1.25)
        """
        history, dim = self._history, self._history.domain.dim
        if history.is_copy:
            raise ValueError(history.why_not)
        table = checks.real_array(by_name(points, self.names, "points")[1], "points")
        shapes: list[tuple[int, ...]] = [(dim,), (self.rounds, dim)]
        shapes += [(self._batch, self.rounds, dim)] if self._batch else []
        if dim == 1 and table.shape in ((), (self.rounds,)):
            table = table[..., None]
        if table.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise ValueError(f"points must have shape {wanted}, not {table.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            if table.ndim > 1:
                total = total_along(history.losses(), table if table.ndim == 3 else table[None])
            elif history.linear:
                total = history.totals.column_sums @ checks.point(table, "points", dim)
            else:
                total = np.array([history.losses().total(checks.point(table, "points", dim))])
        if not np.isfinite(total).all():
            raise ValueError("the summed loss of points is not finite")
        return self.total_loss - self._for_each_member(total)

    def interval_regret(self, length: int) -> Interval:
        """The largest regret on any `length` consecutive rounds, against their own best point.

        The result has the fields `regret` and `start`, the interval's first round counted from 0.

        >>> from ocofast import Constant, run
        >>> run(Constant([1.0, 0.0]), [[0, 1], [1, 0], [1, 0], [0, 1]]).interval_regret(2)
        Interval(regret=2.0, start=1)
        """
        if (length := checks.count(length, "length")) > self.rounds:
            raise ValueError(f"length must be at most the {self.rounds} rounds, not {length}")
        self._require_inside()
        losses = self._history.losses()
        if self.losses is None:
            raise ValueError('windows need the loss of each round: do not run with record="totals"')
        paid = np.atleast_2d(self.losses)
        if not (abs(paid.sum(axis=1) - self.total_loss) <= 1e-12 * abs(paid).sum(axis=1)).all():
            raise ValueError("result.losses has been edited, so it no longer sums to total_loss")
        regrets, starts = worst_windows(self._history.domain, losses, paid, length)
        return Interval(self._shown(regrets), self._shown(starts))

    def switching_regret(self, switches: int) -> PerMember:
        """The regret against the best sequence of experts with at most `switches` switches.

        It needs linear losses on a simplex, and takes O(rounds * switches * experts) time.

        >>> from ocofast import Constant, run
        >>> result = run(Constant([1.0, 0.0]), [[0, 1], [1, 0], [1, 0], [0, 1]])
        >>> [result.switching_regret(switches) for switches in range(3)]
        [0.0, 1.0, 2.0]
        """
        switches, domain = checks.count(switches, "switches", least=0), self._history.domain
        self._require_inside()
        losses = self._history.losses()
        if not (isinstance(losses, Linear) and isinstance(domain, Simplex)):
            raise ValueError(
                "switching_regret needs linear losses on a Simplex, not "
                f"{type(losses).__name__} on {domain!r}: regret_against takes any points"
            )
        least = [
            least_switching_loss(rows, self.rounds, domain.dim, switches)
            for rows in sequences_of(losses)
        ]
        return self.total_loss - self._for_each_member(domain.radius * np.array(least))

    @cached_property
    def regret_curve(self) -> Recorded:
        """The regret at each of the `checkpoints`, against that prefix's own best point."""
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
        """The learner's regret bound, evaluated on this run's data. None if no bound applies."""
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
        self._history.linear, self._history.is_copy = False, True
        self._history.why_not = state.get("_why_not", NO_DATA)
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
