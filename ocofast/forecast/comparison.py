"""Scores without units, so that series of any size count alike."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.labels import Names
from ocofast._util.checks import Floats
from ocofast.forecast.aggregator import Combined
from ocofast.forecast.keys import Ints, ranks, sort_key
from ocofast.forecast.printing import Printed, as_text
from ocofast.forecast.rounds import Loss
from ocofast.forecast.schedule import Forecasts

SHOWN = 120  # rows. Of a longer table, the first and the last are printed


@dataclass(frozen=True, repr=False)
class Comparison(Printed):
    """The combination beside each expert, their mean and their median. It prints as a table.

    Each is scored on the `rows` in which it has a forecast and there is an outcome. `relative` is
    its RMSE, or its mean absolute or pinball loss, over that of the experts' mean in those rows:
    the geometric mean of that ratio over the series, without any in which it is 0 or infinite.
    An interval has its `coverage` in percent, and Winkler's `interval_score` in the same way, over
    the mean's absolute error. For a quantile, `coverage` is of the outcomes at or below it.
    """

    title: str
    keys: dict[str, list[Hashable]]
    scores: dict[str, NDArray[Any]]

    def to_pandas(self) -> Any:
        """The scores as a DataFrame, indexed by any group, the kind and the name."""
        import pandas as pd

        return pd.DataFrame(self.keys | self.scores).set_index(list(self.keys))

    def _lines(self) -> tuple[list[tuple[str, ...]], int]:
        def cells(row: int) -> tuple[str, ...]:
            count, *figures = (column[row] for column in self.scores.values())
            names = (as_text(column[row]) for column in self.keys.values())
            return *names, f"{count:,}", *(f"{x:.3f}" if x == x else "" for x in figures)

        rows, headings = range(len(self.keys["name"])), (*self.keys, *self.scores)
        if len(rows) <= SHOWN:
            return [headings, *map(cells, rows)], len(self.keys)
        first, last = (map(cells, part) for part in (rows[: SHOWN // 2], rows[-SHOWN // 2 :]))
        return [headings, *first, ("...",) * len(headings), *last], len(self.keys)


class Groups:
    """Means over the rows of each group. NaN is no value."""

    def __init__(self, codes: Ints, count: int, series: Ints) -> None:
        self._codes, self.count = codes, count
        self._cells = ranks(sort_key(codes, series))  # a series within a group
        self._group_of_cell = np.zeros(self._cells.max(initial=-1) + 1, np.intp)
        self._group_of_cell[self._cells] = codes

    def rows(self, values: Floats) -> Ints:
        return np.bincount(self._codes[values == values], None, self.count)

    def percentage(self, hits: Any, values: Floats) -> Floats:
        """Among the rows that have a value."""
        return 100 * np.bincount(self._codes, hits, self.count) / self.rows(values)

    def relative(self, values: Floats, baseline: Floats) -> Floats:
        counts, groups = values == values, self._group_of_cell
        own, base = (
            np.bincount(self._cells[counts], each[counts], len(groups))
            for each in (values, baseline)
        )
        usable = np.isfinite(logs := np.log(own / base))
        series = np.bincount(groups[usable], None, self.count)
        geometric = np.exp(np.bincount(groups[usable], logs[usable], self.count) / series)
        pooled = np.bincount(groups, own, self.count) / np.bincount(groups, base, self.count)
        return np.where(series > 0, geometric, pooled)


def compare(
    title: str,
    rows: Forecasts,
    combined: Combined,
    names: Names,
    loss: Loss,
    levels: Sequence[float],
    by: dict[str, tuple[Ints, list[Any]]],
) -> Comparison:
    """`by` is empty, or has under its name the group of each row and the label of each group."""
    codes, labels = next(iter(by.values()), (np.zeros(rows.size, np.intp), [None]))
    groups, y = Groups(codes, len(labels), rows.series), rows.y
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")
        mean = np.nansum(rows.x, axis=1) / (rows.x == rows.x).sum(axis=1)
        contenders = [
            ("combination", "combined", combined.predictions),
            *(("expert", name, column) for name, column in zip(names, rows.x.T, strict=True)),
            ("baseline", "mean", mean),
            ("baseline", "median", np.nanmedian(rows.x, axis=1)),
        ]
        baseline, found = loss.of(mean, y, rows.quantile), []
        for _, _, forecasts in contenders:
            losses = loss.of(forecasts, y, rows.quantile)
            relative = groups.relative(losses, baseline) ** (0.5 if loss.kind == "squared" else 1)
            found.append({"rows": groups.rows(losses), "relative": relative})
            if loss.quantile or "quantile" in by:
                found[-1]["coverage"] = groups.percentage(y <= forecasts, losses)
        found[0] |= _interval_scores(groups, y, np.abs(mean - y), combined, levels)
    blank = np.full(groups.count, np.nan)
    scores = {
        name: np.stack([each.get(name, blank) for each in found], axis=1).ravel()
        for name in found[0]
    }
    keys = {name: [label for label in labels for _ in contenders] for name in by}
    keys |= {
        name: [each[k] for each in contenders] * len(labels)
        for k, name in enumerate(("kind", "name"))
    }
    return Comparison(title, keys, scores)


def _interval_scores(
    groups: Groups, y: Floats, errors: Floats, combined: Any, levels: Sequence[float]
) -> Iterator[tuple[str, Floats]]:
    for k, level in enumerate(levels):
        lower, upper = combined.lower[:, k], combined.upper[:, k]
        scores = interval_score(lower, upper, y, level)
        yield f"coverage-{level:g}", groups.percentage((lower <= y) & (y <= upper), scores)
        yield f"interval_score-{level:g}", groups.relative(scores, errors)


def interval_score(lower: Floats, upper: Floats, y: Floats, level: float) -> Floats:
    """Winkler's: the width, plus 2 / alpha times the distance of an outcome outside."""
    return upper - lower + 200 / (100 - level) * np.abs(y - np.clip(y, lower, upper))
