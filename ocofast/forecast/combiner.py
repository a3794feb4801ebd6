"""`Combiner`: one series, whose rows come in order and whose clock counts blocks."""

import copy
import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.dates import date_of, require_time_order, same_index
from ocofast._data.labels import different_indexes, index_of, labelled
from ocofast._data.tables import as_table, rounds_per_block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import loading, saved_array
from ocofast.forecast.aggregator import FORMAT_VERSION, Aggregator, Combined
from ocofast.forecast.blocks import Clock
from ocofast.forecast.default import Default, put_to_sleep
from ocofast.forecast.keys import NO_INTS, Ints
from ocofast.forecast.result import Combination, Source, labelled_interval
from ocofast.forecast.rounds import Loss, Rounds, Table, outcomes
from ocofast.forecast.schedule import Forecasts
from ocofast.learners.custom import AnyLearner


class Awaited(NamedTuple):
    """Forecasts that wait for `update`. Each has a label or a date, or else None."""

    rows: Forecasts
    labels: list[Any]  # if it came in a frame
    dates: list[Any]  # if it came as one row

    def take(self, rows: slice) -> "Awaited":
        return Awaited(self.rows.take(rows), self.labels[rows], self.dates[rows])


class Combiner(Aggregator):
    """Forecast a weighted sum of the experts' forecasts, and learn the weights from the outcomes.

    An expert is awake to a degree `a` from 0 to 1, which is 0 where its forecast is NaN. Weights on
    the simplex are multiplied by `a` and normalized. With `f` the combined forecast, the learner
    is handed the regrets `a (l(f) - l(x))`, or by the gradient trick `a l'(f) (f - x)`. A round
    with nobody awake forecasts NaN. Such a round teaches nothing, and neither does a NaN outcome.

    It is the `Panel` of one series. A call that fails leaves it as it was.

    Args:
        learner: a learner with one coordinate for each expert, which is copied. The default needs
            no tuning, does not depend on units, and puts to sleep an expert far from the others.
        loss: `"squared"`, `"absolute"` or `"pinball"`.
        quantile: the level of the pinball loss.
        gradient: learn from the linearized loss, and so compete with the best mixture and not only
            the best expert. An exact leader, or a learner on a domain other than the simplex, gets
            the true loss either way.
        convex: True keeps the default rule's weights on the simplex. With False they may be
            negative and need not sum to one. None acts like True, except that under the pinball
            loss a quantile of past errors is added to the forecast.
        block: the number of forecasts issued together, before any of their outcomes is known. An
            incomplete block continues in the next call.
        delay: the number of further blocks issued before a block's outcomes are known. Forecasts
            `h` steps ahead have `delay=h - 1`.
        level: the coverage of a prediction interval in percent, or a list of them.
        bounds: `(low, high)`, between which forecasts and intervals are kept.

    >>> from ocofast import MLPoly
    >>> combiner = Combiner(MLPoly(2))
    >>> combiner.run([[10.0, 14.0], [11.0, 15.0]], y=[10.0, 11.0]).predictions
    array([12., 11.])
    >>> combiner.predict([12.0, 17.0])
    12.0
    >>> combiner.update(12.5)
    """

    # Live rounds copy the instance's attributes, so those that seldom change start out here.
    _from_pandas = False
    _clock = Clock()
    _awaited: Awaited | None = None
    _interval: tuple[Any, Any] | None = None
    _first_round = 0  # of the rows in play, within the call

    def __init__(
        self,
        learner: AnyLearner | None = None,
        *,
        loss: str = "squared",
        quantile: float | None = None,
        gradient: bool = True,
        convex: bool | None = None,
        block: int = 1,
        delay: int = 0,
        level: ArrayLike | None = None,
        bounds: tuple[float | None, float | None] | None = None,
    ) -> None:
        convex = None if convex is None else checks.flag(convex, "convex")
        scoring, gradient = Loss.checked(loss, quantile), checks.flag(gradient, "gradient")
        super().__init__(learner, scoring, gradient, convex, level, bounds)
        self._block = checks.count(block, "block")
        self._delay = checks.count(delay, "delay", least=0, most=2**60)
        self._answered: list[Forecasts] = []  # rows with outcomes that may not be learned yet
        # Whether each row is learned from before the next, and its forecast is the learner's own.
        self._is_plain = (block, delay) == (1, 0) and bounds is None and not self._calibrations
        self._row: Floats | None = None  # if so, a plain one that waits for `update`
        if self._learner is not None:
            self._add_batch(self._learner)

    @property
    def weights(self) -> Any:
        """The weights of the next forecast, if every expert is awake. A Series for pandas input.

        The default learner has None until it has seen how many experts there are.
        """
        return self._read(self._next_weights)

    @property
    def interval(self) -> tuple[Any, Any] | None:
        """With a `level`: the lower and the upper ends for the latest `predict`."""
        return self._interval

    def run(
        self,
        experts: ArrayLike,
        y: ArrayLike,
        awake: ArrayLike | None = None,
        record: str = "weights",
        *,
        issued: ArrayLike | None = None,
    ) -> Combination:
        """Forecast each round and then learn from it, as `predict` and `update` would.

        Args:
            experts: their forecasts, rounds x experts. A data frame's columns are matched by name.
            y: the outcomes.
            awake: degrees from 0 to 1, like `experts`, or one row for all rounds.
            record: `"weights"`, or `"predictions"` to keep the combined forecasts alone.
            issued: a label for each row, such as its day. Rows with equal labels form a block,
                in place of `block`. The next call may continue the last one.
        """
        with_weights = checks.choice(record, "record", ("weights", "predictions")) == "weights"
        return self._change(self._run, experts, y, awake, with_weights, issued)

    def predict(self, experts: ArrayLike, awake: ArrayLike | None = None) -> Any:
        """The combined forecast of one row of forecasts, or of each row of a block.

        Without a `delay`, this discards any earlier forecast that has had no `update`. With one,
        forecasts queue up, and `update` takes the oldest first.
        """
        return self._change(self._predict, experts, awake)

    def update(self, y: ArrayLike) -> None:
        """Give the outcomes of the oldest forecasts that have none yet."""
        self._change(self._update, y)

    def _run(
        self, experts: Any, y: Any, awake: Any, with_weights: bool, issued: Any
    ) -> Combination:
        table = self._admitted(Table(experts, y, awake, self._names))
        count, n = table.shape
        entries = 8 + 2 * len(self._options.levels) + n * with_weights
        checks.fits_in_memory(count * entries, "the record of this run")
        if self._delay and self._awaited:
            raise ValueError(
                f"{self._awaited.rows.size} forecasts wait for their outcomes: call update before "
                "run, with NaN for any that will not come"
            )
        self._cancel_forecasts()
        if issued is None:
            self._close_labelled_block()
            require_time_order(table.index, "experts", self._block, self._clock.rows)
        if is_plain := self._is_plain and issued is None:
            blocks = horizons = NO_INTS
        elif issued is None:
            self._clock, blocks, horizons = self._clock.after_rows(count, self._block)
        else:
            self._clock, blocks, horizons = self._clock.after_labels(issued, table)
        step = rounds_per_block(n, work=self._batches[0]._work())
        source, record = Source(table, step), self._blank_record(count, with_weights)
        for start in range(0, count, step):
            source.note(rounds := table.rows(start, start + step))
            rows, self._first_round = slice(start, start + step), start
            part = Combined._make(None if each is None else each[rows] for each in record)
            if is_plain:
                self._play_plainly(rounds, part)
                continue
            now = blocks[rows.stop] if rows.stop < count else self._clock.block
            new = self._forecasts(rounds, blocks[rows], horizons[rows])
            combined, new = self._advance(new, now, now, with_weights)
            self._hold(new.take(new.known > now))
            for whole, found in zip(part, combined, strict=True):
                if whole is not None:
                    whole[...] = found
        self._first_round = 0
        return Combination(record, source, self._options, horizons if len(horizons) else None)

    def _blank_record(self, count: int, with_weights: bool) -> Combined:
        shape, levels = (count, self._count or 0), len(self._options.levels)
        weights = np.empty(shape) if with_weights else None
        asleep = np.zeros(shape, bool) if with_weights and self._learner is None else None
        lower, upper = np.empty((2, count, levels)) if levels else (None, None)
        return Combined(np.empty(count), weights, asleep, lower, upper)

    def _predict(self, experts: Any, awake: Any) -> Any:
        if self._is_plain and awake is None and self._count and not self._answered:
            row = engine.finite_copy(experts, self._count)
            if row is not None and self._awaited is None:
                forecast = self._batches[0]._forecast_row(self._scoring, row, math.nan)
                if forecast is not None:
                    self._row = row
                    return forecast
        table = self._admitted(Table(experts, None, awake, self._names, live=True))
        count, index, level = table.shape[0], table.index, self._options.level
        require_time_order(index, "experts", block=count)
        if not self._delay:
            self._cancel_forecasts()
        self._close_labelled_block()
        labels = [None] * count if index is None else list(index)
        dates = [date_of(experts) if table.is_row else None] * count
        combined = self._issue(table.rows().copy(), labels, dates)
        if level is not None:
            ends = (labelled_interval(each, index, level) for each in combined[-2:])
            self._interval = tuple(each[0] if table.is_row else each for each in ends)
        if table.is_row:
            return float(combined.predictions[0])
        return labelled(combined.predictions, index, name="prediction")

    def _issue(self, rounds: Rounds, labels: list[Any], dates: list[Any]) -> Combined:
        """Unless blocks have a length, the rows of one call are one."""
        count, first = len(labels), self._first_open_block()
        length = self._block if self._block > 1 else max(count, 1)
        self._clock, blocks, horizons = self._clock.after_rows(count, length)
        new = self._forecasts(rounds, blocks, horizons)
        now = self._clock.block
        combined, new = self._advance(new, now, min(now, first + self._delay), with_weights=False)
        if before := self._awaited:
            new = Forecasts.joined([before.rows, new])
            labels, dates = before.labels + labels, before.dates + dates
        self._awaited = Awaited(new, labels, dates)
        return combined

    def _update(self, y: Any) -> None:
        if (row := self._row) is not None:
            self._row = None
            if isinstance(y, float) and y - y == 0:
                learner = self._batches[0]
                if self._learner is not None:
                    learner._expect(self._options.loss.kind)
                if learner._forecast_row(self._scoring, row, y) is not None:
                    return
            self._issue(_one_round(row), [None], [None])
        if self._awaited is None:
            raise ValueError(
                "update needs forecasts to learn from: call predict first, and not run in between"
            )
        waiting = count = self._awaited.rows.size
        if self._delay:
            count = min(waiting, math.prod(as_table(y, "y").shape))
        rows, labels, dates = self._awaited.take(slice(count))
        rows = rows._replace(y=outcomes(y, rows.x.shape))
        _require_same_rounds(y, labels, dates)
        self._awaited = self._awaited.take(slice(count, None)) if count < waiting else None
        self._hold(rows)
        self._catch_up()

    # The queue

    def _forecasts(self, rounds: Rounds, blocks: Ints, horizons: Ints) -> Forecasts:
        rounds.refuse_infinity()
        series, known = np.zeros(len(blocks), np.intp), blocks + (self._delay + 1)
        return Forecasts(series, blocks, series, horizons, rounds.x, rounds.y, known, rounds.awake)

    def _first_open_block(self) -> int:
        """The first that may still get outcomes."""
        awaited = self._awaited
        return awaited.rows.cutoff[0] if awaited and awaited.rows.size else self._clock.block

    def _hold(self, rows: Forecasts) -> None:
        """The list grows in place, or a long block would take time quadratic in its length."""
        parts, length = self._answered, len(self._answered)
        if rows.size:
            self._on_failure(lambda: parts.__delitem__(slice(length, None)))
            parts.append(rows)

    def _advance(
        self, new: Forecasts, now: int, latest: int, with_weights: bool
    ) -> tuple[Combined, Forecasts]:
        """Issue rows on the way to block `now`. Of the rows that are held, learn those that are
        known by block `latest`."""
        old = []
        if self._answered and self._answered[0].known[0] <= latest:
            held = Forecasts.joined(self._answered)
            due = int(held.known.searchsorted(latest, "right"))
            self._answered = [held.take(slice(due, None))] if due < held.size else []
            old = [held.take(slice(due))]
        combined, rows, schedule = self._play(old, new, with_weights, now)
        return combined, rows.take(slice(schedule.first, None))

    def _catch_up(self) -> None:
        """Learn from every whole block that is due."""
        now = self._clock.block
        latest = min(now, self._first_open_block() + self._delay)
        if self._answered and self._answered[0].known[0] <= latest:
            self._advance(self._answered[0].take(slice(0)), now, latest, with_weights=False)

    def _cancel_forecasts(self) -> None:
        if self._awaited and (rows := self._awaited.rows).size:
            self._clock = Clock(int(rows.cutoff[0]), int(rows.horizon[0]) - 1)
        self._awaited = self._row = None

    def _close_labelled_block(self) -> None:
        if self._clock.label is not None:
            self._clock = Clock(self._clock.block + 1)
            self._catch_up()

    def _play_plainly(self, rounds: Rounds, record: Combined) -> None:
        """Each row is issued and learned from in one visit, which halves the work."""
        learner, (x, y, awake, _) = self._batches[0], rounds
        learner._expect(self._options.loss.kind)
        issued = None if record.asleep is None else np.empty((len(x), self._issued_width()))
        failed = learner._forecast(
            self._scoring,
            x,
            y,
            awake,
            record.predictions,
            record.weights,
            issued,
            self._first_round,
        )
        if failed is not None:
            rounds.take(slice(failed + 1)).refuse_infinity()
            self._refuse(rounds, min(failed, len(x) - 1), 0)
        if record.asleep is not None and issued is not None:
            record.asleep[...] = put_to_sleep(x, awake, issued)

    def _refuse(self, rows: Forecasts | Rounds, failed: int, first: int) -> NoReturn:
        t = max(0, self._first_round + failed - first)  # it may be a row of an earlier call
        self._require_points(t - 1)
        awake = None if rows.awake is None else rows.awake[failed]
        message = self._sleep_refusal(rows.x[failed], awake, f"round {t}")
        raise ValueError(message or self._batches[0]._refusal(t))

    def _admitted(self, table: Table) -> Table:
        """The first table settles the number of experts, and the first with names their order."""
        if self._count is None:
            self._count = table.shape[1]
            self._make_room(1)
        table.require_width(self._count)
        self._names, self._from_pandas = table.names, self._from_pandas or table.from_pandas
        return table

    def _next_weights(self) -> Any:
        if self._count is None:
            return None
        if self._clock.label is not None:  # the next forecast is taken to begin a new block
            twin = self.copy()
            twin._change(twin._close_labelled_block)
            return twin.weights
        x, weights = np.zeros((2, 1, self._count))
        self._batches[0]._forecast(self._scoring, x, None, None, np.empty(1), weights, None)
        return labelled(weights[0], self._names if self._from_pandas else None, name="weight")

    # Saving

    def _parameters(self) -> dict[str, Any]:
        loss, gradient, convex, level, bounds = self._options
        return {
            "learner": self._learner,
            "loss": loss.kind,
            "quantile": loss.quantile or None,
            "gradient": gradient,
            "convex": convex,
            "block": self._block,
            "delay": self._delay,
            "level": level,
            "bounds": bounds,
        }

    def _state(self) -> dict[str, Any]:
        awaited = self._awaited
        return super()._state() | {
            "from_pandas": self._from_pandas,
            "clock": tuple(self._clock),
            "answered": Forecasts.joined(self._answered)._asdict() if self._answered else None,
            "awaited": awaited and (awaited.rows._asdict(), awaited.labels, awaited.dates),
            "row": self._row,
            "interval": copy.deepcopy(self._interval),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading("Combiner", saved, FORMAT_VERSION):
            Combiner.__init__(self, **saved["parameters"])
            self._from_pandas = saved["from_pandas"]
            if saved["format"] == 1:
                self._upgrade(saved)
                return
            self._load(saved)
            self._clock, self._interval = Clock(*saved["clock"]), saved["interval"]
            if saved["answered"] is not None:
                self._answered = [self._loaded_rows(saved["answered"])]
            if (awaited := saved["awaited"]) is not None:
                self._awaited = Awaited(self._loaded_rows(awaited[0]), *awaited[1:])
            if saved["row"] is not None:
                self._row = saved_array(saved["row"], "row", (self._count or 0,))

    def _upgrade(self, saved: dict[str, Any]) -> None:
        """Nothing was learned after its waiting rows were issued, so they can be issued again."""
        self._load_experts(saved)
        if self._learner is None and self._count:
            convex = self._options.convex is not False
            self._add_batch(Default.upgraded(self._count, convex, saved["default"]))
        if saved["unfinished"] is not None:
            self.run(**saved["unfinished"])
        if saved["awaited"] is not None:
            rounds = self._admitted(Table(**saved["awaited"], names=self._names)).rows().copy()
            labels = saved["awaited_labels"] or [None] * len(rounds.y)
            dates = [saved.get("awaited_date")] * len(rounds.y)
            self._change(self._issue, rounds, labels, dates)


def _one_round(row: Floats) -> Rounds:
    return Rounds(row[None], np.full(1, math.nan), None, range(1))


def _require_same_rounds(y: Any, labels: list[Any], dates: list[Any]) -> None:
    index, date = index_of(y), date_of(y)
    if date is not None and len(labels) == 1:
        labels, index = dates if labels[0] is None else labels, [date]
    is_labelled = index is not None and any(each is not None for each in labels)
    if is_labelled and not same_index(index, labels):
        error = different_indexes(index, labels, "y and the experts given to predict")
        error.add_note("For outcomes that come late, give the combiner a delay.")
        raise error
