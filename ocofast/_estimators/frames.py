"""The data frames of River's mini-batch methods, from any library that River itself reads."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._estimators.passes import rows_per_block
from ocofast._util import checks
from ocofast._util.checks import Floats


class Table(NamedTuple):
    """Named columns of numbers, in which NaN is a missing value."""

    names: list[Hashable]
    values: Floats

    @classmethod
    def of(cls, x: Any) -> Self:
        from river.utils import dataframe  # older releases lack it, and still learn one by one

        try:
            frame = dataframe.into_frame(x)
        except TypeError:
            raise TypeError(f"X must be a data frame, not {type(x).__name__}") from None
        for name, dtype in frame.schema.items():
            is_number = dtype.is_numeric() or str(dtype) in ("Boolean", "Object", "Unknown")
            if not is_number and frame.get_column(name).null_count() < len(frame):
                raise TypeError(f"feature {name!r} must be a real number, not {dtype}")
        if frame.implementation.is_pandas() and "Object" in map(str, frame.schema.values()):
            frame = dataframe.into_frame(x.where(x.notna(), np.nan))  # NA converts to no float
        try:
            table = cls(list(frame.columns), dataframe.to_numpy(frame))
        except (TypeError, ValueError) as error:
            raise TypeError(f"X must hold real numbers: {error}") from None
        for t, k in np.argwhere(np.isinf(table.values))[:1]:
            name, value = table.names[k], table.values[t, k]
            raise ValueError(f"feature {name!r} must be finite, but in row {t} it is {value}")
        return table

    def take(self, rows: Any) -> Self:
        return type(self)(self.names, self.values[rows])

    def used_names(self) -> list[Hashable]:
        """Those that have a value other than zero."""
        return [self.names[k] for k in np.flatnonzero((np.abs(self.values) > 0).any(axis=0))]

    def blocks(self, starts: list[int]) -> Iterator[slice]:
        """Runs of a few rows each, of which one begins at each of the `starts`."""
        if count := len(self.values):
            edges = sorted({*range(0, count, rows_per_block(self.values)), *starts, count})
            yield from itertools.starmap(slice, itertools.pairwise(edges))

    def rows(self, columns: dict[Hashable, int]) -> engine.Sparse:
        """The values that are there, zeros included, of the features that have `columns`."""
        places = np.array([columns.get(name, -1) for name in self.names], np.intc)
        kept = ~np.isnan(self.values) & (places >= 0)
        starts = np.insert(kept.sum(axis=1).cumsum(), 0, 0)
        places = np.broadcast_to(places, kept.shape)
        return engine.Sparse(starts, places[kept], self.values[kept], len(columns))


def entries(series: Any, name: str, count: int) -> list[Any]:
    """One Python object for each row, by position."""
    methods = (getattr(series, method, None) for method in ("tolist", "to_list", "to_pylist"))
    found = next((method() for method in methods if method), series)
    if not isinstance(found, list | tuple):
        raise TypeError(f"{name} must be a series, not {type(series).__name__}")
    if len(found) != count:
        raise ValueError(f"{name} must have an entry for each of {count} rows, not {len(found)}")
    return list(found)


def numbers(series: Any, name: str, count: int) -> Floats:
    values = checks.floats(entries(series, name, count), name)
    if values.ndim != 1:
        raise ValueError(f"{name} must have one number for each row, not shape {values.shape}")
    for t in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{name} must be finite, but in row {t} it is {values[t]}")
    return values


def weights(w: Any, count: int) -> Floats:
    if np.ndim(w) == 0:
        return np.full(count, checks.number(w, "w", zero=True))
    values = numbers(w, "w", count)
    for t in np.flatnonzero(values < 0)[:1]:
        raise ValueError(f"w must be non-negative, but in row {t} it is {values[t]}")
    return values


def series_like(x: Any, values: Any) -> Any:
    from river.utils import dataframe

    return dataframe.to_native_series(values, name=None, like=dataframe.into_frame(x))


def frame_like(x: Any, columns: dict[Any, Floats]) -> Any:
    from river.utils import dataframe

    return dataframe.to_native_frame(columns, like=dataframe.into_frame(x))
