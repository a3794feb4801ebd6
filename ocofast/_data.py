"""Users' tables, read one clean block at a time."""

from typing import Any, NamedTuple

import numpy as np

from ocofast import _checks, _sparse
from ocofast._checks import Floats, is_frame
from ocofast._compiled import engine
from ocofast._labels import as_array

BLOCK_ENTRIES = 2**20


class Block(NamedTuple):
    """Some rounds of a loss, as the kernels read them."""

    kind: str
    x: Any  # rounds x dim, sequences x rounds x dim, or an `engine.Sparse`
    y: Floats | None = None
    quantile: float = 0.0
    awake: Floats | None = None  # for forecasts: rounds x dim
    importances: Floats | None = None  # for forecasts: a factor on each round's regrets
    means: Floats | None = None  # in a simulation: what x is on average, rounds x dim

    @property
    def rounds(self) -> int:
        return self.x.shape[-2]

    def part(self, rounds: Any) -> "Block":
        return self._replace(x=self.x[..., rounds, :], y=None if self.y is None else self.y[rounds])

    def for_each(self, members: int) -> list["Block"]:
        """The one sequence that each member of a batch plays."""
        return [self._replace(x=x) for x in self.x] if self.x.ndim == 3 else [self] * members

    def copy(self) -> "Block":
        return self._replace(x=self.x.copy(), y=None if self.y is None else self.y.copy())


def as_table(value: Any, name: str) -> Any:
    """An array, or else the data frame or sparse matrix itself: converting one would copy it."""
    if type(value) is np.ndarray:
        return _checks.real_array(value, name)
    if _sparse.is_sparse(value):
        return _sparse.as_rows(value, name)
    value = _checks.in_memory(value)
    return value if is_frame(value) else as_array(value, name)


def require_numbers(table: Any, name: str) -> None:
    """Name a column of dates or text. It is the likely cause if a frame has the wrong width."""
    if is_frame(table):
        _checks.real_array(slice_rows(table, slice(1)), name)


def slice_rows(table: Any, rounds: slice) -> Any:
    if isinstance(table, np.ndarray):
        return table[:, rounds] if table.ndim == 3 else table[rounds]
    if _sparse.is_sparse(table):
        return _sparse.sliced(table, rounds)
    return getattr(table, "iloc", table)[rounds]


def rows_of(table: Any, start: int, stop: int, name: str, threads: int = 1) -> Floats:
    if type(table) is not np.ndarray and _sparse.is_sparse(table):
        return _sparse.dense(table, start, stop)
    whole = start == 0 and stop >= table.shape[-2]
    rows = _checks.real_array(table if whole else slice_rows(table, slice(start, stop)), name)
    if rows.ndim == 3 and _is_clean(rows):
        return rows
    if rows.ndim == 2 and not rows.flags.c_contiguous and _is_clean(rows.T):
        return engine.by_rows(rows, threads)
    return _checks.floats(rows, name)


def _is_clean(parts: Any) -> bool:
    """Whether each part along the first axis is clean by itself, wherever the next one starts."""
    return (
        parts.dtype == np.float64
        and parts.flags.aligned
        and (parts[:1].flags.c_contiguous and parts.strides[0] > 0)
    )


def vertices(indices: Any, dim: int) -> Floats:
    """The simplex's vertex for each index, along a new last axis."""
    return 1.0 * (np.asarray(indices)[..., None] == np.arange(dim))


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
