"""Time order: rows are played as they stand, so none may come before one that it follows."""

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.calendar import Times, durations, readings

HOUR = np.timedelta64(1, "h")
HALF_A_YEAR = np.timedelta64(180, "D")
# A level with such a name divides a date, and does not name a series.
FINER_TIME = re.compile(
    r"(^|[ _])(quarter|month|week|day|hour|minute|time|period|interval|slot|step)$"
)


def is_date(label: Any) -> bool:
    return isinstance(label, datetime.date) or hasattr(label, "to_timestamp")


def date_of(row: Any) -> Any:
    """That of one round in a pandas object, if any: its only label, or else its name."""
    if not hasattr(row, "iloc"):
        return None
    labels = [*(row.index if len(row) == 1 else ()), getattr(row, "name", None)]
    return next(filter(is_date, labels), None)


def same_index(first: Any, second: Any) -> bool:
    """Whether an index agrees with another, or with a list. Time zones make no difference."""
    import pandas as pd

    if type(second) is list:
        if list(first) == second:  # a live round is too short to make an index of
            return True
        first, second = pd.Index(list(first)), pd.Index(second)
    return first.equals(second) or (
        (len(first), first.nlevels) == (len(second), second.nlevels)
        and all(map(_same_level, _levels(first), _levels(second)))
    )


def _same_level(first: Any, second: Any) -> bool:
    return first.equals(second) or any(
        one.zoned and other.zoned and np.array_equal(one.values, other.values, equal_nan=True)
        for one in readings(first)
        for other in readings(second)
    )


def _levels(index: Any) -> list[Any]:
    return [index.get_level_values(k) for k in range(index.nlevels)]


def require_time_order(index: Any, subject: str, block: int = 1, carried: int = 0) -> None:
    """Refuse dates that go back, and several series at one date unless they share a block.

    The first block has `carried` rows from before this index.
    """
    if index is None or len(index) < 2:
        return
    timelines, finer, series = _sorted_out(_levels(index))
    if not timelines:
        return

    def backwards(before: int, row: int) -> ValueError:
        remedy = "give each series a call of its own" if series else "sort the rows by date"
        return ValueError(
            f"the dates of {subject} run backwards in row {row}, from {index[before]} to "
            f"{index[row]}, but rows are played in their order: {remedy}"
        )

    for possible in timelines:
        if all(steps := [_first_step_back(times) for times in possible]):
            raise backwards(*max(filter(None, steps)))
    if not (finer or series):
        return
    at_once = np.all([_is_simultaneous(possible[0]) for possible in timelines], axis=0)
    for level in finer:
        is_number = level.dtype.kind in "iuf"
        moves = np.diff(level.to_numpy(float, na_value=np.nan) if is_number else _codes(level))
        if is_number and (back := at_once & (moves < 0)).any():
            raise backwards(int(back.argmax()), int(back.argmax()) + 1)
        at_once &= moves == 0
    another = np.any([np.diff(_codes(level)) for level in series], axis=0)
    starts_block = (carried + np.arange(1, len(index))) % block == 0
    if (leaks := at_once & another & starts_block).any():
        row = int(leaks.argmax()) + 1
        raise ValueError(
            f"{subject} holds several series: row {row}, {index[row]}, would be played after row "
            f"{row - 1}, {index[row - 1]}, of the same date. Give each series a call of its own"
        )


def _codes(level: Any) -> NDArray[np.intp]:
    return level.factorize()[0]


def _sorted_out(levels: list[Any]) -> tuple[list[list[Times]], list[Any], list[Any]]:
    """The readings of each level of times, the levels that divide those, and those of series."""
    timelines: list[list[Times]] = []
    finer: list[Any] = []
    series = []
    for level in levels:
        is_dated = bool(timelines) and timelines[-1][0].values.dtype.kind == "M" and not finer
        if possible := readings(level):
            timelines.append(possible)
        elif is_dated and (clock := durations(level)) is not None:
            timelines[-1] = [each._replace(values=each.values + clock) for each in timelines[-1]]
        elif len(levels) == 1 and level.dtype.kind == "m":
            timelines.append([Times(level.to_numpy())])
        elif FINER_TIME.search(str(level.name).lower()) or (
            timelines and level.name is None and level.dtype.kind in "iuf"
        ):
            finer.append(level)
        else:
            series.append(level)
    return timelines, finer, series


def _first_step_back(times: Times) -> tuple[int, int] | None:
    """The rows from which and to which it goes. Rows without a time are passed over."""
    rows = np.flatnonzero(~np.isnan(times.values))
    values, last_change = times.values[rows], None
    for k in np.flatnonzero(values[1:] < values[:-1]):
        left, reached = values[k], values[k + 1]
        clocks_change = (
            _may_repeat(times._replace(values=reached))
            and left - reached <= HOUR
            and (last_change is None or reached - last_change > HALF_A_YEAR)
        )
        if not clocks_change:
            return int(rows[k]), int(rows[k + 1])
        last_change = reached
    return None


def _is_simultaneous(times: Times) -> NDArray[np.bool_]:
    """Whether each row but the first has the time of the one before."""
    same = times.values[1:] == times.values[:-1]
    is_next_hour = np.zeros_like(same)
    if times.values.dtype.kind == "M":  # hourly rows show the repeated hour as one of twice as many
        _, place, counts = np.unique(times.values, return_inverse=True, return_counts=True)
        is_next_hour = (_may_repeat(times) & (counts[place] > np.median(counts)))[1:]
    return same & ~is_next_hour


def _may_repeat(times: Times) -> Any:
    """Whether clocks may show these twice: at night, in the autumn of either hemisphere."""
    if times.zoned or times.values.dtype.kind != "M":
        return False
    hour, month = (times.values.astype(unit).astype(np.int64) for unit in ("M8[h]", "M8[M]"))
    return np.isin(hour % 24, (22, 23, 0, 1, 2, 3)) & np.isin(month % 6 + 1, (2, 3, 4, 5))
