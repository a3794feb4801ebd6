"""SciPy's sparse matrices, as compressed rows that are safe to hand to a kernel.

SciPy's own conversions trust their indices, so each is checked before it is used.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats

BLOCK_NONZEROS = 2**19


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def as_rows(matrix: Any, name: str) -> Any:
    """The matrix in CSR format. A vector becomes one row."""
    if matrix.ndim > 2:
        raise ValueError(f"{name} must have shape (rounds, dim), not {matrix.shape}")
    checks.real_array(np.empty(0, matrix.dtype), name)
    if matrix.format not in ("csr", "csc", "bsr", "coo"):
        matrix = matrix.tocoo()
    if not _has_valid_indices(matrix):
        raise ValueError(
            f"{name} is a corrupt sparse matrix: its index arrays do not fit its shape "
            f"{matrix.shape}, or an index is out of range{_round_at_fault(matrix)}"
        )
    return (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()


def _has_valid_indices(matrix: Any) -> bool:
    if matrix.format == "coo":
        return all(
            len(indices) == len(matrix.data) and _is_within(indices, size)
            for indices, size in zip(matrix.coords, matrix.shape, strict=True)
        )
    major, minor = np.floor_divide((1, *matrix.shape)[-2:], getattr(matrix, "blocksize", 1))
    if matrix.format == "csc":
        major, minor = minor, major
    starts = matrix.indptr
    return bool(
        len(starts) == major + 1
        and starts[0] == 0
        and starts[-1] <= len(matrix.indices) == len(matrix.data)
        and (starts[:-1] <= starts[1:]).all()
        and _is_within(matrix.indices[: starts[-1]], minor)
    )


def _round_at_fault(matrix: Any) -> str:
    if matrix.format != "csr":
        return ""
    wrong = np.flatnonzero((matrix.indices < 0) | (matrix.indices >= matrix.shape[-1]))
    return f" in round {matrix.indptr.searchsorted(wrong[0], 'right') - 1}" if len(wrong) else ""


def _is_within(indices: Any, size: int) -> bool:
    return indices.dtype.kind == "i" and (
        not indices.size or bool(indices.view(indices.dtype.str.replace("i", "u")).max() < size)
    )


def compressed(matrix: Any, start: int, stop: int) -> engine.Sparse:
    """Some rows of a CSR matrix, with ascending columns and without duplicates."""
    starts = matrix.indptr[start : stop + 1]
    entries = slice(starts[0], starts[-1])
    values = checks.floats(matrix.data[entries], "x")
    rows = engine.Sparse(
        starts - starts[0], matrix.indices[entries], values, matrix.shape[1], start
    )
    if rows.ordered:
        return rows
    tidy = as_scipy(rows).astype(bool if matrix.dtype == bool else float)  # True + True is True
    tidy.sum_duplicates()
    return engine.Sparse(tidy.indptr, tidy.indices, checks.floats(tidy.data, "x"), tidy.shape[1])


def as_scipy(rows: engine.Sparse) -> Any:
    from scipy.sparse import csr_array

    return csr_array((rows.values, rows.columns, rows.starts), shape=rows.shape)


def sliced(matrix: Any, rounds: slice) -> Any:
    """SciPy's own slicing would drop an index that is out of range, or follow a wild one."""
    start, stop, step = rounds.indices(matrix.shape[0])
    if step != 1:
        return as_rows(matrix, "x")[rounds]
    return as_scipy(compressed(matrix, start, max(start, stop)))


def dense(matrix: Any, start: int, stop: int) -> Floats:
    rows = compressed(matrix, start, stop)
    checks.fits_in_memory(math.prod(rows.shape), "these sparse rows, once dense,")
    return as_scipy(rows).toarray()


def without_empty_columns(matrix: Any) -> tuple[Any, Any]:
    """The columns that have entries, and a matrix of those alone. One is always kept."""
    rows = compressed(matrix, 0, matrix.shape[0])
    used, columns = np.unique(rows.columns, return_inverse=True)
    used = used if len(used) else np.zeros(1, np.intp)
    return used, as_scipy(engine.Sparse(rows.starts, columns, rows.values, len(used)))


def cuts(matrix: Any, members: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that hold about as many non-zeros each."""
    budget = max(1, 8 * BLOCK_NONZEROS // max(members, 8))
    start, rounds = 0, matrix.shape[0]
    while start < rounds:
        starts = matrix.indptr[start : start + budget // 8 + 2]
        limit = starts.dtype.type(min(int(starts[0]) + budget, int(starts[-1])))
        stop = start + max(1, int(starts.searchsorted(limit, "right")) - 1)
        yield start, stop
        start = stop


def take_rows(table: Any, rows: Any) -> engine.Sparse:
    """Some rows of a CSR matrix, or of a dense array, whose zeros are then stored."""
    taken = table[rows]
    count, dim = taken.shape
    if is_sparse(taken):
        return compressed(taken, 0, count)
    columns = np.tile(np.arange(dim, dtype=np.intc), count)
    return engine.Sparse(
        dim * np.arange(count + 1), columns, checks.floats(taken, "x").ravel(), dim
    )
