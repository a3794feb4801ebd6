"""Users' tables, read one clean block at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.labels import as_array
from ocofast._util import checks
from ocofast._util.checks import Floats, is_frame

BLOCK_ENTRIES = 2**20
BLOCK_WORK = 2**25  # about so many nanoseconds. Ctrl-C is noticed between blocks


class Block(NamedTuple):
    """Some rounds of a loss, as the kernels read them."""

    kind: str
    x: Any  # rounds x dim, sequences x rounds x dim, or an `engine.Sparse`
    y: Floats | None = None
    quantile: float = 0.0
    means: Floats | None = None  # in a simulation: what x is on average
    function: Callable[[Floats], tuple[float, Floats]] | None = None  # in place of the data

    @property
    def rounds(self) -> int:
        return self.x.shape[-2]

    def part(self, rounds: Any) -> "Block":
        y = None if self.y is None else self.y[..., rounds]
        means = None if self.means is None else self.means[..., rounds, :]
        return self._replace(x=self.x[..., rounds, :], y=y, means=means)

    def copy(self) -> "Block":
        return self._replace(x=self.x.copy(), y=None if self.y is None else self.y.copy())


def rounds_per_block(dim: int, sequences: int = 1, work: int = 1) -> int:
    """Few enough that a converted block is small and quickly played; enough to share out."""
    entries = dim * sequences
    by_memory = max(BLOCK_ENTRIES // max(entries, 3), min(64, 4 * BLOCK_ENTRIES // entries))
    return max(1, min(by_memory, BLOCK_WORK // work))


def as_table(value: Any, name: str) -> Any:
    """An array, or else the data frame or sparse matrix itself: converting one would copy it."""
    if type(value) is np.ndarray:
        return checks.real_array(value, name)
    if csr.is_sparse(value):
        return csr.as_rows(value, name)
    value = checks.in_memory(value)
    return value if is_frame(value) else as_array(value, name)


def require_numbers(table: Any, name: str) -> None:
    """Name a column of dates or text. It is the likely cause if a frame has the wrong width."""
    if is_frame(table):
        checks.real_array(slice_rows(table, slice(1)), name)


def slice_rows(table: Any, rounds: slice) -> Any:
    if isinstance(table, np.ndarray):
        return table[:, rounds] if table.ndim == 3 else table[rounds]
    if csr.is_sparse(table):
        return csr.sliced(table, rounds)
    return getattr(table, "iloc", table)[rounds]


def rows_of(table: Any, start: int, stop: int, name: str, threads: int = 1) -> Floats:
    if type(table) is not np.ndarray and csr.is_sparse(table):
        return csr.dense(table, start, stop)
    whole = start == 0 and stop >= table.shape[-2]
    rows = checks.real_array(table if whole else slice_rows(table, slice(start, stop)), name)
    if rows.ndim == 3 and _is_clean(rows):
        return rows
    if rows.ndim == 2 and not rows.flags.c_contiguous and _is_clean(rows.T):
        return engine.by_rows(rows, threads)
    return checks.floats(rows, name)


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
