"""`Combiner`: keeps a learner, its experts' names and unfinished blocks between calls."""

import copy
import copyreg
import math
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.dates import date_of, require_time_order, same_index
from ocofast._data.labels import Names, as_names, different_indexes, index_of, labelled
from ocofast._data.tables import rounds_per_block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import loading, sealed
from ocofast._util.summary import call_text
from ocofast.domains import Simplex
from ocofast.forecast.default import Default
from ocofast.forecast.result import Combination, Source
from ocofast.forecast.rounds import Loss, Rounds, Table, outcomes
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner

FORMAT_VERSION = 2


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
        self._loss, self._gradient = (
            Loss.checked(loss, quantile),
            checks.flag(gradient, "gradient"),
        )
        self._terms = engine.Terms(*self._loss, self._gradient)
        self._block, self._convex = checks.count(block, "block"), checks.flag(convex, "convex")
        self._learner = None if learner is None else _own_copy(learner)
        self._count: int | None = None  # of the experts. The default is made once that is known
        self._names: Names | None = None
        if self._learner is not None:
            self._seat(self._learner, self._learner.domain.dim)
            self._names = self._learner._names
        self._from_pandas = False
        self._unfinished: list[Rounds] = []  # a block's first rounds, with their outcomes
        self._carried = 0  # how many those are
        self._awaited: Rounds | Floats | None = None  # those of the last `predict`, or its one row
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
        with_weights = checks.choice(record, "record", ("weights", "predictions")) == "weights"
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
        require_time_order(table.index, "experts", self._block, self._carried)
        count, n = table.shape
        checks.fits_in_memory(count * (3 + n * with_weights), "the record of this run")
        step = max(1, rounds_per_block(n, work=self._player._work()) // self._block) * self._block
        source, self._awaited, self._awaited_labels = Source(table, step), None, None
        recording = _blank_recording(count, n, with_weights)
        for start in range(0, count, step):
            source.note(rounds := table.rows(start, start + step))
            self._advance(rounds, recording)
        weights = recording.weights[0] if with_weights else None
        return Combination(recording.predictions[0], weights, source, self._loss)

    def _advance(self, rounds: Rounds, recording: engine.Recording) -> None:
        """Forecast these rounds, and learn from every block that they finish."""
        if missing := -self._carried % self._block:
            self._play(first := rounds.take(slice(missing)), recording)
            self._learn(first)
            rounds = rounds.take(slice(missing, None))
        self._play(rounds, recording, self._block)
        if unfinished := len(rounds.y) % self._block:
            self._learn(rounds.take(slice(-unfinished, None)))

    def _predict(self, experts: Any, awake: Any) -> Any:
        row = engine.finite_copy(experts, self._count) if self._count and awake is None else None
        if row is not None:
            forecast = self._player._forecast_row(self._terms, row, math.nan)
            if forecast is not None:
                self._awaited, self._awaited_labels, self._awaited_date = row, None, None
                return forecast
        table = self._admitted(Table(experts, None, awake, self._names, live=True))
        require_time_order(table.index, "experts", block=table.shape[0])
        self._awaited = rounds = table.rows().copy()
        self._awaited_labels = None if table.index is None else list(table.index)
        self._awaited_date = date_of(experts) if table.is_row else None
        self._play(rounds, recording := _blank_recording(*table.shape, with_weights=False))
        if table.is_row:
            return float(recording.predictions[0, 0])
        return labelled(recording.predictions[0], table.index, name="prediction")

    def _update(self, y: Any) -> None:
        row = self._awaited
        if type(row) is np.ndarray and self._block == 1 and isinstance(y, float) and y - y == 0:
            self._awaited = None
            self._player._expect(self._loss.kind)
            if self._player._forecast_row(self._terms, row, y) is None:
                self._refuse(_one_round(row), 0)
            return
        if (rounds := self._awaited_rounds()) is None:
            raise ValueError(
                "update needs forecasts to learn from: call predict first, and not run in between"
            )
        rounds = rounds._replace(y=outcomes(y, rounds.x.shape))
        labels, index, date = self._awaited_labels, index_of(y), date_of(y)
        if date is not None and len(rounds.y) == 1:
            labels, index = labels or (self._awaited_date and [self._awaited_date]), [date]
        if labels is not None and index is not None and not same_index(index, labels):
            error = different_indexes(index, labels, "y and the experts last given to predict")
            error.add_note("For an outcome that comes late, call run on it and its forecasts.")
            raise error
        self._awaited = self._awaited_labels = None
        if len(rounds.y):
            self._learn(rounds)

    def _awaited_rounds(self) -> Rounds | None:
        awaited = self._awaited
        return _one_round(awaited) if isinstance(awaited, np.ndarray) else awaited

    def _learn(self, rounds: Rounds) -> None:
        """From rounds that were issued at the present weights, once they finish a block.

        Nothing has been learned since they were issued, so all that are learned count as one block.
        """
        if self._carried + len(rounds.y) < self._block:
            # The list grows in place, or a long block would take time quadratic in its length.
            parts, length = self._unfinished, len(self._unfinished)
            self._on_failure(lambda: parts.__delitem__(slice(length, None)))
            parts.append(rounds.copy())
            self._carried += len(rounds.y)
            return
        rounds = Rounds.joined([*self._unfinished, rounds])
        self._carried = len(rounds.y) % self._block
        whole = len(rounds.y) - self._carried
        self._unfinished = [rounds.take(slice(whole, None)).copy()] if self._carried else []
        self._play(rounds.take(slice(whole)), engine.Recording(), whole, recorded=False)

    def _play(
        self, rounds: Rounds, recording: engine.Recording, block: int = 0, recorded: bool = True
    ) -> None:
        """Issue a forecast for each round, and learn from each whole block, if it has a length."""
        first, y = rounds.numbers.start, rounds.y if block else None
        recording.start = first * recorded
        if block:
            self._player._expect(self._loss.kind)
        failed = self._player._forecast(
            self._terms, rounds.x, y, rounds.awake, block, recording, max(first, 0)
        )
        if failed is not None:
            self._refuse(rounds, failed)

    def _refuse(self, rounds: Rounds, failed: int) -> NoReturn:
        rounds.take(slice(failed + 1)).refuse_infinity()
        if isinstance(self._player, Learner):
            self._player._require_points(failed - 1)
        failed = min(failed, len(rounds.y) - 1)
        t = max(0, rounds.numbers[failed])  # a round from an earlier call has a negative number
        degrees = rounds.take(slice(failed, failed + 1)).degrees()
        domain = None if self._learner is None else self._learner.domain
        if domain and domain != Simplex(domain.dim) and degrees.any() and (degrees < 1).any():
            raise ValueError(
                f"some experts sleep in round {t}, but weights on {domain!r} cannot be shared "
                "among the others: fill the gaps, or use a learner on the unit simplex, or the "
                "default with convex=False"
            )
        raise ValueError(self._player._refusal(t))

    def _seat(self, player: Learner | Default, count: int) -> None:
        self._player, self._count = player, count
        for part in player._with_parts():
            part._join(self)

    def _admitted(self, table: Table) -> Table:
        """The first table settles the number of experts, and the first with names their order."""
        if self._count is None:
            self._seat(Default(table.shape[1], self._convex), table.shape[1])
        table.require_width(self._count or 0)
        self._names, self._from_pandas = table.names, self._from_pandas or table.from_pandas
        return table

    def _next_weights(self) -> Any:
        if self._count is None:
            return None
        recording = _blank_recording(1, self._count, with_weights=True)
        self._play(_one_round(np.zeros(self._count)), recording)
        names = self._names if self._from_pandas else None
        return labelled(recording.weights[0, 0], names, name="weight")

    # Saving

    def _parameters(self) -> dict[str, Any]:
        return {
            "learner": self._learner,
            "loss": self._loss.kind,
            "quantile": self._loss.quantile or None,
            "gradient": self._gradient,
            "convex": self._convex,
            "block": self._block,
        }

    def __repr__(self) -> str:
        return call_text("Combiner", self._parameters())

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), sealed(self._read(self._state))  # type: ignore[attr-defined]

    def _state(self) -> dict[str, Any]:
        player = None if self._count is None else self._player
        return {
            "format": FORMAT_VERSION,
            "parameters": {**self._parameters(), "learner": copy.copy(self._learner)},
            "count": self._count,
            "names": self._names,
            "from_pandas": self._from_pandas,
            "default": player.state() if isinstance(player, Default) else None,
            "unfinished": _saved(Rounds.joined(self._unfinished) if self._carried else None),
            "awaited": _saved(self._awaited_rounds()),
            "awaited_labels": self._awaited_labels,
            "awaited_date": self._awaited_date,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading("Combiner", saved, FORMAT_VERSION):
            Combiner.__init__(self, **saved["parameters"])
            if self._learner is None and saved["count"] is not None:
                count = checks.count(saved["count"], "count")
                self._seat(Default(count, self._convex, dict(saved["default"])), count)
            self._names = saved["names"] and as_names(saved["names"])
            self._from_pandas = saved["from_pandas"]
            if self._names is not None and len(self._names) != self._count:
                raise ValueError(f"{len(self._names)} names for {self._count} experts")
            unfinished, self._awaited = (
                None if saved[key] is None else self._admitted_rows(saved[key])
                for key in ("unfinished", "awaited")
            )
            if unfinished is not None:
                self._unfinished, self._carried = [unfinished], len(unfinished.y)
            self._awaited_labels = saved["awaited_labels"]
            self._awaited_date = saved.get("awaited_date")

    def _admitted_rows(self, saved: dict[str, Any]) -> Rounds:
        return self._admitted(Table(**saved, names=self._names)).rows().copy()


def _one_round(row: Floats) -> Rounds:
    return Rounds(row[None], np.full(1, math.nan), None, range(1))


def _blank_recording(count: int, n: int, with_weights: bool) -> engine.Recording:
    recording = engine.Recording()
    recording.predictions = np.empty((1, count))
    recording.weights = np.empty((1, count, n)) if with_weights else None
    return recording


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
