"""Forecasts as rows, and the order in which each series issues them and learns from them."""

from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._util.checks import Floats
from ocofast.forecast.keys import NO_INTS, Ints, opens_run, sort_key


class Forecasts(NamedTuple):
    """The experts' forecasts for one target in each row. No array is changed once it is issued."""

    series: Ints
    cutoff: Ints  # the time of issue
    time: Ints  # of the target
    horizon: Ints
    x: Floats
    y: Floats  # NaN if there is none yet
    known: Ints  # the time from which y may be used
    awake: Floats | None = None
    quantile: Floats | None = None
    issued: Floats | None = None  # what the default's rules made of the row
    calibrated: Floats | None = None  # and what each `Calibration` did

    @property
    def size(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> "Forecasts":
        return Forecasts._make(None if column is None else column[rows] for column in self)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        if any(part.awake is not None for part in parts):
            parts = [
                part._replace(awake=np.ones_like(part.x)) if part.awake is None else part
                for part in parts
            ]
        columns = zip(*parts, strict=True)
        return cls._make(None if each[0] is None else np.concatenate(each) for each in columns)

    def widened(self, n: int) -> Self:
        """With more experts, who were asleep. `issued` begins with who was awake."""
        assert self.issued is not None
        places = [self.x.shape[1]] * (n - self.x.shape[1])
        x, issued = np.insert(self.x, places, np.nan, 1), np.insert(self.issued, places, 0, 1)
        return self._replace(x=np.ascontiguousarray(x), issued=np.ascontiguousarray(issued))


class Schedule:
    """A turn is a series at a cutoff: it learns all that is known by then, and issues forecasts.

    Attributes:
        series, cutoffs: of each turn, sorted.
        first: the first of the new rows, which are issued in the turns `issued_in`.
        learned: the rows that are learned from, in the turns `learned_in`.
    """

    def __init__(self, rows: Forecasts, first: int, now: int | None = None) -> None:
        """The new rows are sorted by series and cutoff. Series 0 takes a last turn `now`."""
        series, cutoffs = rows.series[first:], rows.cutoff[first:]
        opens = opens_run(series, cutoffs)
        self.first, self.issued_in = first, opens.cumsum() - 1
        self.series, self.cutoffs = series[opens], cutoffs[opens]
        if now is not None and not (len(cutoffs) and cutoffs[-1] == now):
            self.series, self.cutoffs = np.append(self.series, 0), np.append(self.cutoffs, now)
        self.learned = self.learned_in = NO_INTS
        if len(known := np.flatnonzero(rows.y == rows.y)) and len(self.series):
            series = rows.series[known]
            ready = np.maximum(rows.known, rows.cutoff + 1)[known]
            key = sort_key(
                np.concatenate([self.series, series]), np.concatenate([self.cutoffs, ready])
            )
            turns = key[: len(self.series)].searchsorted(key[len(self.series) :])
            is_due = np.append(self.series, -1)[turns] == series
            self.learned, self.learned_in = known[is_due], turns[is_due]

    def visits(self) -> tuple[Ints, Ints]:
        """The rows in the order of their visits, and where each turn's two phases begin."""
        new = np.arange(self.first, self.first + len(self.issued_in))
        phases = np.concatenate([2 * self.learned_in, 2 * self.issued_in + 1])
        rows = np.concatenate([self.learned, new])[phases.argsort(kind="stable")]
        return rows, np.bincount(phases + 1, minlength=2 * len(self.series) + 1).cumsum()
