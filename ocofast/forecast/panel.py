"""`Panel`: many series in long frames, each forecast with its time of issue and its target."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ocofast._data.labels import Names
from ocofast._util import checks
from ocofast._util.saving import loading
from ocofast.forecast.aggregator import FORMAT_VERSION, Aggregator
from ocofast.forecast.default import Default
from ocofast.forecast.frames import Frame, as_frame
from ocofast.forecast.keys import NO_INTS, Ints, Mask, opens_run, place_in_run, sort_key
from ocofast.forecast.outcomes import Conflict, Outcomes
from ocofast.forecast.panel_result import COMBINED, PanelResult
from ocofast.forecast.rounds import Loss
from ocofast.forecast.schedule import Forecasts
from ocofast.learners.custom import AnyLearner

NEVER = np.iinfo(np.intp).min  # the latest cutoff of a series that has had none
CACHED_ROWS = 4096  # so many stay in the cache while their columns are filled
INTERVAL_END = re.compile(r"(.*)-(?:lo|hi)-[\d.]+", re.S)


class Columns(NamedTuple):
    """The names of those that are no experts."""

    id: Hashable
    time: Hashable
    cutoff: Hashable
    quantile: Hashable | None
    target: Hashable
    known: Hashable | None

    @property
    def keys(self) -> list[Hashable]:
        return [name for name in self[:4] if name is not None]


class Refused(Exception):
    """The engine refused a row. The arguments are its series, and its place among the new rows."""


class Panel(Aggregator):
    """Combine the forecasts of many series, each with weights of its own.

    A forecast has a series, a time of issue (its cutoff) and a target time. At each of its cutoffs
    a series first learns from all outcomes that are known by then, and then issues its forecasts.
    So none depends on an outcome that was not yet known. A call that fails changes nothing.

    Frames are long, of pandas or Polars, and in any row order. Times are dates or integers.

    Args:
        learner: as for `Combiner`. Each series gets a copy.
        id, time, cutoff, target: the columns of the series, the target time, the time of issue
            and the outcome.
        experts: the columns to combine. By default all other numeric ones, apart from the panel's
            own and the ends of intervals, such as `ETS-lo-80`. One that is absent or NaN sleeps.
        known: a column of the times from which the outcomes are known. By default `time`.
        quantile: a column of levels in (0, 1), for forecasts of quantiles. Each row is scored by
            its pinball loss, and the results never cross. A number is the level of all rows.
        level: the coverage of a prediction interval in percent, or a list of them.
        bounds: `(low, high)`, between which forecasts and intervals are kept.
        loss: `"squared"` or `"absolute"`, unless there is a `quantile`.

    >>> import pandas as pd
    >>> from ocofast import MLPoly
    >>> cv = pd.DataFrame(
    ...     {"unique_id": "tea", "cutoff": [0, 0, 1], "ds": [1, 2, 2], "y": [10.0, 11.0, 11.0],
    ...      "good": [10.0, 11.0, 11.0], "bad": [14.0, 15.0, 15.0]}
    ... )
    >>> Panel(MLPoly(2)).run(cv).frame["combined"].tolist()
    [12.0, 13.0, 11.0]
    """

    def __init__(
        self,
        learner: AnyLearner | None = None,
        *,
        id: Hashable = "unique_id",
        time: Hashable = "ds",
        cutoff: Hashable = "cutoff",
        target: Hashable = "y",
        experts: Sequence[Hashable] | None = None,
        known: Hashable | None = None,
        quantile: Hashable | None = None,
        level: ArrayLike | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        loss: str = "squared",
    ) -> None:
        column = None if isinstance(quantile, float | np.floating) else quantile
        if quantile is not None and loss == "squared":
            loss = "pinball"
        scoring = Loss.checked(loss, quantile if column is None else 0.5)
        if column is not None and level is not None:
            raise ValueError("level is for point forecasts: a pair of quantiles is an interval")
        scoring = scoring if column is None else scoring._replace(quantile=0.0)
        super().__init__(learner, scoring, True, None, level, bounds)
        self._columns = Columns(id, time, cutoff, column, target, None if known == time else known)
        self._experts = None if experts is None else _checked_experts(experts)
        _require_distinct(self._columns, self._experts or ())
        self._series: dict[Hashable, int] = {}
        self._latest = NO_INTS  # cutoff of each series
        self._time_kind: str | None = None
        self._outcomes = Outcomes()
        self._waiting: list[Forecasts] = []  # at most one table, whose outcomes are looked up
        self._asleep: Any = None

    @property
    def asleep(self) -> Any:
        """The outliers that the latest `predict` excluded, like `PanelResult.asleep`."""
        return self._asleep

    def run(self, frame: Any) -> PanelResult:
        """Replay a history of forecasts and outcomes, as `observe` and `predict` would.

        Outcomes that are not known by their series' last cutoff wait for the next.
        """
        return self._change(self._combine, as_frame(frame, "frame"), True)

    def observe(self, actuals: Any) -> None:
        """Store outcomes, in any order. They are learned from at the cutoffs that know them.

        A revision replaces an outcome that has not been learned yet. NaN is no outcome.
        """
        self._change(self._observe, as_frame(actuals, "actuals"))

    def predict(self, forecasts: Any) -> Any:
        """The frame, with the combined forecasts and their intervals in new columns.

        A series' latest cutoff may come again, which replaces its forecasts. A column of outcomes
        is not read.
        """
        return self._change(self._predict, as_frame(forecasts, "forecasts"))

    def _observe(self, frame: Frame) -> None:
        self._store(frame, self._series_of(frame), self._times_of(frame, self._columns.time))
        needed = (self._outcomes.find(rows.series, rows.time) for rows in self._waiting)
        self._forget_outcomes(next(needed, NO_INTS))

    def _predict(self, frame: Frame) -> Any:
        result = self._combine(frame, is_run=False)
        self._asleep = result.asleep
        return result.frame

    def _combine(self, frame: Frame, is_run: bool) -> PanelResult:
        new, order = self._read_forecasts(frame, is_run)
        self._move_cutoffs(frame, new, order)
        self._make_room(max(1, len(self._series)))
        old = [self._with_outcomes(rows) for rows in self._waiting]
        new = self._with_outcomes(new)
        try:
            combined, rows, schedule = self._play(old, new, with_weights=is_run)
        except Refused as refused:
            self._explain(frame, new, order, *refused.args)
        waits = np.ones(rows.size, bool)
        waits[schedule.learned] = False
        waiting = rows.take(waits)
        self._waiting = [waiting] if waiting.size else []
        self._forget_outcomes(self._outcomes.find(waiting.series, waiting.time))
        labels, names = list(self._series), self._names or ()
        return PanelResult(
            frame, self._columns.keys, labels, names, new, order, combined, self._options
        )

    # Reading frames

    def _read_forecasts(self, frame: Frame, with_outcomes: bool) -> tuple[Forecasts, Ints]:
        """Its rows in the order of their keys, and where each stands in the frame."""
        columns, series = self._columns, self._series_of(frame)
        keys: list[Any] = [series]
        keys += [self._times_of(frame, name) for name in (columns.cutoff, columns.time)]
        if with_outcomes:
            self._store(frame, series, keys[2])
        if columns.quantile is not None:
            levels = frame.numbers(columns.quantile)
            frame.refuse(~((levels > 0) & (levels < 1)), columns.quantile, "must lie in (0, 1)")
            keys.append(levels)
        key = sort_key(*keys)
        order = key.argsort(kind="stable")
        if (repeated := ~opens_run(key[order])).any():
            first, second = order[repeated.argmax() - 1 :][:2]
            raise ValueError(
                f"rows {first} and {second} of {frame.subject} are duplicates: both have "
                f"{frame.describe(second, columns.keys)}"
            )
        series, cutoff, time, *quantile = (each[order] for each in keys)
        issues = opens_run(series, cutoff)
        horizon = place_in_run(issues, issues | opens_run(time))
        x, y = self._read_experts(frame, order), np.empty(len(frame))
        return Forecasts(series, cutoff, time, horizon, x, y, time, None, *quantile), order

    def _series_of(self, frame: Frame) -> Ints:
        codes, labels = frame.labels(self._columns.id)
        if new := [label for label in labels if label not in self._series]:
            before = next(iter(self._series), new[0])
            if len(new) == len(labels) and isinstance(before, str) != isinstance(new[0], str):
                raise TypeError(
                    f"column {self._columns.id!r} of {frame.subject} holds labels like {new[0]!r}, "
                    f"but earlier series had labels like {before!r}"
                )
            self._series = self._series | {
                label: k for k, label in enumerate(new, len(self._series))
            }
            self._latest = np.append(self._latest, np.full(len(new), NEVER))
        return np.array([self._series[label] for label in labels], np.intp)[codes]

    def _times_of(self, frame: Frame, name: Hashable, needed: Mask | None = None) -> Ints:
        times, kind = frame.times(name, needed)
        self._time_kind = self._time_kind or kind
        if kind not in (None, self._time_kind):
            raise TypeError(
                f"column {name!r} of {frame.subject} holds {kind}, but the panel's other times are "
                f"{self._time_kind}"
            )
        return times

    def _read_experts(self, frame: Frame, order: Ints) -> Any:
        self._admit(self._experts or self._numeric_columns(frame), frame)
        names = self._names or ()
        present = {k: frame.numbers(name) for k, name in enumerate(names) if name in frame.columns}
        if not present:
            raise ValueError(f"{frame.subject} has no column of forecasts, only {frame.columns}")
        checks.fits_in_memory(len(frame) * len(names), "so many forecasts")
        x = np.full((len(frame), len(names)), np.nan)
        for start in range(0, len(frame), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            for k, column in present.items():
                x[rows, k] = column[order[rows]]
        return x

    def _numeric_columns(self, frame: Frame) -> Names:
        def is_expert(name: Hashable) -> bool:
            end = INTERVAL_END.fullmatch(name) if isinstance(name, str) else None
            is_interval = end is not None and end[1] in (COMBINED, *frame.columns)
            return name not in (COMBINED, *self._columns) and not is_interval

        return tuple(name for name in frame.columns if is_expert(name) and frame.is_numeric(name))

    def _admit(self, experts: Names, frame: Frame) -> None:
        """New experts join, asleep in all the past."""
        known = self._names or ()
        names = (*known, *(name for name in experts if name not in known))
        if self._learner is not None and len(names) != self._count:
            raise ValueError(
                f"the learner has {self._count} coordinates, but with {frame.subject} the experts "
                f"are {list(names)}: name them all in experts=, also those that join later"
            )
        if self._learner is None and len(names) > len(known) and self._batches:
            batches, self._batches = self._batches, ()
            for batch in batches:
                assert isinstance(batch, Default)
                self._add_batch(batch.widened(len(names)))
            self._waiting = [rows.widened(len(names)) for rows in self._waiting]
        self._names, self._count = names, len(names)

    def _move_cutoffs(self, frame: Frame, new: Forecasts, order: Ints) -> None:
        """Forecasts from a cutoff that comes again are withdrawn."""
        latest = self._latest[new.series]
        if (earlier := new.cutoff < latest).any():
            row = order[earlier].min()
            keys = frame.describe(row, [self._columns.id, self._columns.cutoff])
            raise ValueError(
                f"row {row} of {frame.subject} has {keys}, but that series has had a later cutoff: "
                "only its latest may come again"
            )
        again = np.zeros(len(self._latest), bool)
        again[new.series[new.cutoff == latest]] = True
        if again.any():
            self._waiting = [
                rows.take(~(again[rows.series] & (rows.cutoff == self._latest[rows.series])))
                for rows in self._waiting
            ]
        is_last = np.roll(opens_run(new.series), -1)
        self._latest = self._latest.copy()
        self._latest[new.series[is_last]] = new.cutoff[is_last]

    # Outcomes

    def _store(self, frame: Frame, series: Ints, time: Ints) -> None:
        columns, known = self._columns, time
        y = frame.numbers(columns.target)
        if columns.known is not None:
            known = self._times_of(frame, columns.known, needed=y == y)
        try:
            self._outcomes = self._outcomes.revised(Outcomes.distinct(series, time, y, known))
        except Conflict as conflict:
            first, second = conflict.args
            raise ValueError(
                f"rows {first} and {second} of {frame.subject} give two outcomes in column "
                f"{columns.target!r}, {y[first]} and {y[second]}, for "
                f"{frame.describe(second, columns.keys[:2])}"
            ) from None

    def _with_outcomes(self, rows: Forecasts) -> Forecasts:
        found, stored = self._outcomes.find(rows.series, rows.time), self._outcomes
        return rows._replace(
            y=np.append(stored.y, np.nan)[found], known=np.append(stored.known, 0)[found]
        )

    def _forget_outcomes(self, needed: Ints) -> None:
        """Keep those that forecasts wait for, and those that a later one may need."""
        stored = self._outcomes
        kept = np.maximum(stored.time, stored.known) >= self._latest[stored.series]
        kept[needed[needed >= 0]] = True
        self._outcomes = stored.take(kept)

    # Errors

    def _refuse(self, rows: Forecasts, failed: int, first: int) -> NoReturn:
        self._require_points(max(0, failed - first) - 1)
        raise Refused(rows.series[failed], failed - first)

    def _explain(
        self, frame: Frame, new: Forecasts, order: Ints, series: int, row: int
    ) -> NoReturn:
        where = f"series {list(self._series)[series]!r}"
        message = None
        if row >= 0:
            where = f"row {order[row]} of {frame.subject}, in {where}"
            message = self._sleep_refusal(new.x[row], None, where)
        raise ValueError(message or f"the loss or the weights overflow by {where}") from None

    # Saving

    def _parameters(self) -> dict[str, Any]:
        columns, loss = self._columns, self._options.loss
        return {
            "learner": self._learner,
            **columns._asdict(),
            "quantile": loss.quantile or columns.quantile,
            "experts": self._experts,
            "level": self._options.level,
            "bounds": self._options.bounds,
            "loss": loss.kind,
        }

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "series": list(self._series),
            "latest": self._latest,
            "time_kind": self._time_kind,
            "outcomes": tuple(self._outcomes),
            "waiting": [rows._asdict() for rows in self._waiting],
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading("Panel", saved, FORMAT_VERSION):
            Panel.__init__(self, **saved["parameters"])
            self._load(saved)
            self._series = {label: k for k, label in enumerate(saved["series"])}
            self._latest, self._time_kind = saved["latest"], saved["time_kind"]
            self._outcomes = Outcomes(*saved["outcomes"])
            self._waiting = [self._loaded_rows(rows) for rows in saved["waiting"]]


def _checked_experts(experts: Any) -> Names:
    if isinstance(experts, str) or not hasattr(experts, "__iter__"):
        raise TypeError(f"experts must be a list of column names, not {experts!r}")
    if not (names := tuple(experts)):
        raise ValueError("experts must name at least one column")
    return names


def _require_distinct(columns: Columns, experts: Names) -> None:
    names = [COMBINED, *(name for name in columns if name is not None), *experts]
    for name in names:
        if not isinstance(name, Hashable):
            raise TypeError(f"a column is given by its name, not by {name!r}")
        if names.count(name) > 1:
            raise ValueError(f"the column {name!r} cannot have two roles")
