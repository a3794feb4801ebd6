"""Sorting and grouping rows by columns of integers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

NO_INTS: Ints = np.empty(0, np.intp)


def ranks(values: NDArray[Any]) -> Ints:
    """From 0, with equal values alike. Few are distinct, so this beats sorting all the rows."""
    return np.unique(values).searchsorted(values)


def sort_key(*columns: NDArray[Any]) -> Ints:
    """One integer for each row, that orders the rows as the columns do, the first one first."""
    key, span = np.zeros(len(columns[0]), np.intp), 1
    for column in columns if len(key) else ():
        if column.dtype.kind == "f" or int(column.max()) - int(column.min()) > len(key):
            column = ranks(column)
        least = int(column.min())
        width = int(column.max()) - least + 1
        if span * width > np.iinfo(np.intp).max:
            key, span = ranks(key), len(key)
        key *= width
        key += column - least
        span *= width
    return key


def opens_run(*columns: NDArray[Any]) -> Mask:
    """The rows that differ from the one before."""
    opens = np.zeros(len(columns[0]), bool)
    opens[:1] = True
    for column in columns:
        opens[1:] |= column[1:] != column[:-1]
    return opens


def place_in_run(opens: Mask, counted: Mask | None = None) -> Ints:
    """From 1, within each run. If only some rows are `counted`, those that open a run must be."""
    counts = np.arange(len(opens)) if counted is None else counted.cumsum()
    return counts - np.maximum.accumulate(counts * opens) + 1
