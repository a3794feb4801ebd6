"""`Combiner`: keeps a learner, its experts' names and unfinished blocks between calls."""

import copy
import copyreg
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast import _checks
from ocofast._compiled import engine
from ocofast._dates import date_of, require_time_order, same_index
from ocofast._labels import Names, as_names, different_indexes, index_of, labelled
from ocofast._playing import rounds_per_block
from ocofast._saving import loading, sealed
from ocofast._summary import call_text
from ocofast.forecast.default import Stack
from ocofast.forecast.playing import Forecasts, Terms, issue
from ocofast.forecast.result import Combination, Source
from ocofast.forecast.rounds import Loss, Rounds, Table, outcomes
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner

FORMAT_VERSION = 2
STACK_ENTRIES = 2**13  # at a time, so that the weights of all its members stay in the cache


class Combiner(engine.Guard):
    """Forecast a weighted sum of the experts' forecasts, and learn the weights from the outcomes.

    An expert is awake to a degree `a` from 0 to 1, which is 0 where its forecast is NaN. Weights on
    the simplex are multiplied by `a` and normalized. With `f` the combined forecast, the learner
    is handed the regrets `a (l(f) - l(x))`, or by the gradient trick `a l'(f) (f - x)`. A round
    with nobody awake forecasts NaN. Such a round teaches nothing, and neither does a NaN outcome.

    A call that fails leaves the combiner as it was.

    Args:
        learner: a learner with one coordinate for each expert, which is copied. The default needs
            no tuning and does not depend on units: it is a master over `MLPoly` and several `BOA`.
        loss: `"squared"`, `"absolute"` or `"pinball"`.
        quantile: the level of the pinball loss.
        gradient: compete with the best mixture, and not only with the best expert. An exact
            learner, or one off the simplex, gets the true loss either way.
        convex: if False, the default learner's weights may be negative and need not sum to one.
        block: so many forecasts are issued before any of their outcomes is known. An unfinished
            block carries over to the next call.

    >>> from ocofast import MLPoly
    >>> combiner = Combiner(MLPoly(2))
    >>> combiner.run([[10.0, 14.0], [11.0, 15.0]], y=[10.0, 11.0]).predictions
    array([12., 11.])
    >>> combiner.predict([12.0, 17.0])
    12.0
    >>> combiner.update(12.5)
    """

    def __init__(
        self,
        learner: AnyLearner | None = None,
        *,
        loss: str = "squared",
        quantile: float | None = None,
        gradient: bool = True,
        convex: bool = True,
        block: int = 1,
    ) -> None:
        self._terms = Terms(
            Loss.checked(loss, quantile),
            _checks.flag(gradient, "gradient"),
            _checks.count(block, "block"),
            with_weights=False,
        )
        self._convex = _checks.flag(convex, "convex")
        self._learner = None if learner is None else _own_copy(learner)
        self._stack: Stack | None = None  # the default, once the number of experts is known
        self._count = None if self._learner is None else self._learner.domain.dim
        self._names: Names | None = None if self._learner is None else self._learner._names
        self._from_pandas = False
        self._unfinished: Rounds | None = None  # a block's first rounds, with their outcomes
        self._awaited: Rounds | None = None  # those of the last `predict`
        self._awaited_labels: list[Any] | None = None  # if they came as a frame
        self._awaited_date: Any = None  # if they came as one dated row

    @property
    def names(self) -> Names | None:
        """The experts' names in the order of `weights`, once labelled forecasts have been seen."""
        return self._names

    @property
    def weights(self) -> Any:
        """Those of the next forecast, if every expert is awake. A Series after pandas input.

        The default learner has None until it has seen how many experts there are.
        """
        return self._read(self._next_weights)

    def run(
        self,
        experts: ArrayLike,
        y: ArrayLike,
        awake: ArrayLike | None = None,
        record: str = "weights",
    ) -> Combination:
        """Forecast each round and then learn from it, as `predict` and `update` would.

        Args:
            experts: their forecasts, rounds x experts. A data frame's columns are matched by name.
            y: the outcomes.
            awake: degrees from 0 to 1, like `experts`, or one row for all rounds.
            record: `"weights"`, or `"predictions"` to keep the combined forecasts alone.
        """
        with_weights = _checks.choice(record, "record", ("weights", "predictions")) == "weights"
        return self._change(self._run, experts, y, awake, with_weights)

    def predict(self, experts: ArrayLike, awake: ArrayLike | None = None) -> Any:
        """The combined forecast of one row of forecasts, or of each row of a block.

        It learns nothing. The next `update` gives the outcomes of the latest call.
        """
        return self._change(self._predict, experts, awake)

    def update(self, y: ArrayLike) -> None:
        """Learn from the outcomes of the rows that were last given to `predict`."""
        self._change(self._update, y)

    def copy(self) -> Self:
        """An independent combiner that continues as this one would."""
        return copy.copy(self)

    def _run(self, experts: Any, y: Any, awake: Any, with_weights: bool) -> Combination:
        table = self._admitted(Table(experts, y, awake, self._names))
        carried = 0 if self._unfinished is None else len(self._unfinished.y)
        require_time_order(table.index, "experts", self._terms.block, carried)
        count, n = table.shape
        _checks.fits_in_memory(count * (3 + n * with_weights), "the record of this run")
        terms, step = self._terms._replace(with_weights=with_weights), self._rounds_at_a_time(n)
        source, self._awaited, self._awaited_labels = Source(table, step), None, None
        record = Forecasts.blank(1, table.shape, with_weights)
        for start in range(0, count, step):
            rounds, room = table.rows(start, start + step), record.part(slice(start, start + step))
            room.fill(found := self._advance(rounds, terms, room))
            source.note(rounds, found.checksum)
        return Combination(record, source, terms.loss)

    def _predict(self, experts: Any, awake: Any) -> Any:
        table = self._admitted(Table(experts, None, awake, self._names, live=True))
        require_time_order(table.index, "experts", block=table.shape[0])
        self._awaited = table.rows().copy()
        self._awaited_labels = None if table.index is None else list(table.index)
        self._awaited_date = date_of(experts) if table.is_row else None
        predictions = self._issue(self._awaited, self._terms._replace(block=1)).predictions[0]
        if table.is_row:
            return float(predictions[0])
        return labelled(predictions, table.index, name="prediction")

    def _update(self, y: Any) -> None:
        if self._awaited is None:
            raise ValueError(
                "update needs forecasts to learn from: call predict first, and not run in between"
            )
        rounds = self._awaited._replace(y=outcomes(y, self._awaited.x.shape))
        labels, index, date = self._awaited_labels, index_of(y), date_of(y)
        if date is not None and len(rounds.y) == 1:
            labels, index = labels or (self._awaited_date and [self._awaited_date]), [date]
        if labels is not None and index is not None and not same_index(index, labels):
            error = different_indexes(index, labels, "y and the experts last given to predict")
            error.add_note("For an outcome that comes late, call run on it and its forecasts.")
            raise error
        self._awaited = self._awaited_labels = None
        if len(rounds.y):
            self._advance(rounds, self._terms, at_once=True)

    def _advance(
        self, rounds: Rounds, terms: Terms, room: Forecasts | None = None, at_once: bool = False
    ) -> Forecasts:
        """Forecast these rounds, and learn from every block that they finish.

        Nothing has been learned since an unfinished block began, so it is simply forecast again.
        If the rounds were issued `at_once`, all that are learned count as one block.
        """
        joined = rounds.after(self._unfinished)
        carried, whole = len(joined.y) - len(rounds.y), len(joined.y) // terms.block * terms.block
        self._unfinished = joined.take(slice(whole, None)).copy() if whole < len(joined.y) else None
        found = self._issue(
            joined, terms._replace(block=whole) if at_once and whole else terms, room
        )
        return found.part(slice(carried, None)) if carried else found

    def _issue(self, rounds: Rounds, terms: Terms, room: Forecasts | None = None) -> Forecasts:
        if self._learner is not None:
            return issue(self._learner, rounds, terms, room)
        assert self._stack is not None
        return self._stack.issue(rounds, terms)

    def _admitted(self, table: Table) -> Table:
        """The first table settles the number of experts, and the first with names their order."""
        if self._count is None:
            self._count, self._stack = table.shape[1], Stack.fresh(table.shape[1], self._convex)
        table.require_width(self._count)
        self._names, self._from_pandas = table.names, self._from_pandas or table.from_pandas
        return table

    def _rounds_at_a_time(self, n: int) -> int:
        step = rounds_per_block(n, work=sum(part._work() for part in self._parts()))
        if self._stack is not None:
            step = min(step, max(STACK_ENTRIES // n, 64))
        return max(1, step // self._terms.block) * self._terms.block

    def _next_weights(self) -> Any:
        if self._count is None:
            return None
        blank = Rounds(np.zeros((1, self._count)), np.full(1, np.nan), None, range(1))
        weights = self._issue(blank, self._terms._replace(block=1, with_weights=True)).weights
        assert weights is not None
        return labelled(weights[0, 0], self._names if self._from_pandas else None, name="weight")

    # Undoing a failed call

    def _parts(self) -> list[Learner]:
        if self._learner is not None:
            return [self._learner]
        return [] if self._stack is None else list(self._stack.learners.values())

    def _snapshot(self) -> Any:
        attributes = {**vars(self), "_stack": copy.copy(self._stack)}
        return attributes, [part._snapshot() for part in self._parts()]

    def _restore(self, snapshot: Any) -> None:
        vars(self).update(snapshot[0])
        for part, saved in zip(self._parts(), snapshot[1], strict=True):
            part._restore(saved)

    def _commit(self) -> None:
        for part in self._parts():
            part._commit()

    # Saving

    def _parameters(self) -> dict[str, Any]:
        loss, gradient, block, _ = self._terms
        return {
            "learner": self._learner,
            "loss": loss.kind,
            "quantile": loss.quantile or None,
            "gradient": gradient,
            "convex": self._convex,
            "block": block,
        }

    def __repr__(self) -> str:
        return call_text("Combiner", self._parameters())

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), sealed(self._read(self._state))  # type: ignore[attr-defined]

    def _state(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "parameters": {**self._parameters(), "learner": copy.copy(self._learner)},
            "count": self._count,
            "names": self._names,
            "from_pandas": self._from_pandas,
            "default": None if self._stack is None else self._stack.state(),
            "unfinished": _saved(self._unfinished),
            "awaited": _saved(self._awaited),
            "awaited_labels": self._awaited_labels,
            "awaited_date": self._awaited_date,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading("Combiner", saved, FORMAT_VERSION):
            Combiner.__init__(self, **saved["parameters"])
            if self._learner is None and saved["count"] is not None:
                self._count = _checks.count(saved["count"], "count")
                self._stack = Stack.fresh(self._count, self._convex)
                self._stack.load(saved["default"])
            self._names = saved["names"] and as_names(saved["names"])
            self._from_pandas = saved["from_pandas"]
            if self._names is not None and len(self._names) != self._count:
                raise ValueError(f"{len(self._names)} names for {self._count} experts")
            self._unfinished, self._awaited = (
                None if saved[key] is None else self._admitted_rows(saved[key])
                for key in ("unfinished", "awaited")
            )
            self._awaited_labels = saved["awaited_labels"]
            self._awaited_date = saved.get("awaited_date")

    def _admitted_rows(self, saved: dict[str, Any]) -> Rounds:
        return self._admitted(Table(**saved, names=self._names)).rows().copy()


def _saved(rounds: Rounds | None) -> dict[str, Any] | None:
    return None if rounds is None else {"experts": rounds.x, "y": rounds.y, "awake": rounds.awake}


def _own_copy(given: AnyLearner) -> Learner:
    learner = as_learner(given)
    if learner._feedback != "full":
        raise ValueError(f"learner must see every expert's loss, but {learner!r} is a bandit")
    if learner._batch:
        raise ValueError(
            f"learner must be one learner, not a batch of {learner._batch}: "
            "Ensemble(batch) learns which of them to follow"
        )
    return learner.copy()
