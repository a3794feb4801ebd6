"""Users' tables, read one clean block at a time."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ocofast import _checks, _sparse
from ocofast._checks import Floats
from ocofast._compiled import engine

BLOCK_ENTRIES = 2**20

Names = tuple[Hashable, ...]


class Block(NamedTuple):
    """Some rounds of a loss, as the kernels read them."""

    kind: str
    x: Any  # rounds x dim, sequences x rounds x dim, or an `engine.Sparse`
    y: Floats | None = None
    quantile: float = 0.0
    awake: Floats | None = None  # for forecasts: rounds x dim
    means: Floats | None = None  # in a simulation: what x is on average, rounds x dim

    @property
    def rounds(self) -> int:
        return self.x.shape[-2]

    def part(self, rounds: slice) -> "Block":
        return self._replace(x=self.x[..., rounds, :], y=None if self.y is None else self.y[rounds])

    def for_each(self, members: int) -> list["Block"]:
        """The one sequence that each member of a batch plays."""
        return [self._replace(x=x) for x in self.x] if self.x.ndim == 3 else [self] * members

    def copy(self) -> "Block":
        return self._replace(x=self.x.copy(), y=None if self.y is None else self.y.copy())


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def as_table(value: Any, name: str) -> Any:
    """An array, or else the data frame or sparse matrix itself: converting one would copy it."""
    if type(value) is np.ndarray:
        return _checks.real_array(value, name)
    if _sparse.is_sparse(value):
        return _sparse.as_rows(value, name)
    if is_frame(value):
        _refuse_dates(value, name)
        rows_of(value, 0, 1, name)  # refuse a column of text now
        return value
    return _checks.real_array(value, name)


def slice_rows(table: Any, rounds: slice) -> Any:
    if isinstance(table, np.ndarray):
        return table[:, rounds] if table.ndim == 3 else table[rounds]
    if _sparse.is_sparse(table):
        return _sparse.sliced(table, rounds)
    return getattr(table, "iloc", table)[rounds]


def rows_of(table: Any, start: int, stop: int, name: str) -> Floats:
    if type(table) is not np.ndarray and _sparse.is_sparse(table):
        return _sparse.dense(table, start, stop)
    rows = slice_rows(table, slice(start, stop))
    if isinstance(rows, np.ndarray) and rows.ndim == 3 and _is_clean(rows):
        return rows
    return _checks.floats(rows, name)


def _refuse_dates(frame: Any, name: str) -> None:
    """Polars would turn them into numbers on their way to NumPy."""
    dtypes = list(frame.dtypes)
    for dtype in set(dtypes):
        if getattr(dtype, "is_temporal", bool)() or getattr(dtype, "kind", "f") in "mM":
            label = frame.columns[dtypes.index(dtype)]
            raise TypeError(f"{name} must hold real numbers, but column {label!r} is {dtype}")


def _is_clean(sequences: Any) -> bool:
    """Whether each member's sequence is clean by itself, wherever the next one starts."""
    return (
        sequences.dtype == np.float64
        and sequences.flags.aligned
        and (sequences[:1].flags.c_contiguous and sequences.strides[0] > 0)
    )


def names_of(value: Any) -> Names | None:
    """The labels of a data frame's columns, or of the entries of one row held in a Series."""
    if is_frame(value):
        return tuple(value.columns)
    return tuple(value.index) if hasattr(value, "iloc") else None


def kept_names(known: Names | None, names: Names | None) -> Names | None:
    """The first labels seen. Those that only count from 0 give way to real ones."""
    if known is None or names is None:
        return known or names
    counted = known[0] == 0 and known == tuple(range(len(known))) and set(names) != set(known)
    return names if counted else known


def order_by_name(names: Names, known: Names, name: str) -> list[int] | None:
    """Where each of the `known` names stands in `names`; None if no column has to move."""
    if names is known or names == known:
        return None
    if tuple(range(len(known))) in (names, known) and set(names) != set(known):  # one is unlabelled
        return None
    places = {label: place for place, label in enumerate(names)}
    unknown, missing = set(names) - set(known), set(known) - set(names)
    if unknown or missing:
        raise ValueError(
            f"the columns of {name} are not those seen before: "
            f"unknown {sorted(unknown, key=str)}, missing {sorted(missing, key=str)}"
        )
    if len(places) != len(names):
        raise ValueError(f"{name} repeats a column name, so its columns cannot be matched by name")
    return [places[label] for label in known]


def require_same_index(first: Any, second: Any, names: str) -> None:
    if hasattr(first, "iloc") and hasattr(second, "iloc") and not first.index.equals(second.index):
        raise ValueError(
            f"{names} have different indexes: align them, or pass arrays to match by position"
        )


def first_not_finite(values: Any, entry_axes: int) -> tuple[int, float] | None:
    """The first round that holds NaN or infinity, and that value."""
    if isinstance(values, engine.Sparse):
        fault = first_not_finite(values.values, 0)
        return fault and (int(values.starts.searchsorted(fault[0], "right")) - 1, fault[1])
    by_round = np.moveaxis(values, -1 - entry_axes, 0)
    bad = ~np.isfinite(by_round)
    if not bad.any():
        return None
    place = np.unravel_index(bad.argmax(), bad.shape)
    return int(place[0]), float(by_round[place])
