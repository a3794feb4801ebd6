"""Comparators that move: a given sequence of points, and the best sequence of experts."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled import engine
from ocofast._data.tables import BLOCK_ENTRIES, BLOCK_WORK, first_not_finite
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.losses import DataLosses, Function, Losses

Rows: TypeAlias = Callable[[int, int], Floats]  # those of a table, from a start to a stop


def sequences_of(losses: DataLosses) -> Iterator[Rows]:
    """The table of linear losses, or each member's own."""
    for table in losses.x if len(losses.x.shape) == 3 else [losses.x]:
        sequence = copy.copy(losses)
        sequence.x = table
        yield functools.partial(_rows, sequence)


def _rows(losses: DataLosses, start: int, stop: int) -> Floats:
    return losses._block(start, stop).x


def total_along(losses: Losses, points: NDArray[Any]) -> Floats:
    """The summed loss of sequences x rounds x dim points. Those axes broadcast with the data's."""
    sequences, rounds, dim = len(points), len(losses), points.shape[-1]
    points, parts = np.broadcast_to(points, (sequences, rounds, dim)), [np.zeros(sequences)]
    tables = math.prod(losses.x.shape[:-2]) if isinstance(losses, DataLosses) else 1
    step = max(1, BLOCK_ENTRIES // (dim * max(sequences, tables)))
    for start in range(0, rounds, step):
        w = checks.floats(points[:, start : start + step], "points")
        if fault := first_not_finite(w, 1):
            raise ValueError(
                f"points must be finite, but round {start + fault[0]} holds {fault[1]}"
            )
        parts.append(_losses_at(losses, w, start).sum(axis=-1))
    return np.sum(np.broadcast_arrays(*parts), axis=0)


@np.errstate(over="ignore", invalid="ignore")
def _losses_at(losses: Losses, w: Floats, start: int) -> Floats:
    if isinstance(losses, Function):
        return np.array([[losses._evaluate(*at)[0] for at in enumerate(path, start)] for path in w])
    assert isinstance(losses, DataLosses)
    block = losses._block(start, start + w.shape[1])
    if block.kind == "squared_distance":
        return losses._losses_at(w, block)
    # The others depend on the prediction alone, which then stands for a row of one entry.
    predictions = np.einsum("...i,...i", w, block.x)[..., None]
    return np.array([losses._losses_at(np.ones(1), block._replace(x=p)) for p in predictions])


def least_switching_loss(rows: Rows, rounds: int, experts: int, switches: int) -> float:
    """That of the best sequence of experts with at most so many changes."""
    least, leaders = [0.0], [np.empty(0, np.intp)]
    for block in _blocks(rows, rounds, BLOCK_ENTRIES // experts):
        leaders.append(block.argmin(axis=1))
        least.append(float(block.min(axis=1).sum()))
    if _changes(np.concatenate(leaders)) > switches:
        totals = _first_totals(switches, experts)
        step = min(BLOCK_ENTRIES // experts, BLOCK_WORK // totals.size)
        for block in _blocks(rows, rounds, step):
            # A common offset would swallow the differences.
            engine.extend_paths(block - block.min(axis=1, keepdims=True), totals)
        least.append(totals[-1].min())
    return math.fsum(least)


def best_switching_path(table: Floats, switches: int) -> NDArray[np.intp]:
    """Its expert in each round. An infinite loss is avoided, if it can be."""
    (rounds, experts), path = table.shape, table.argmin(axis=1)
    if _changes(path) <= switches:
        return path
    search = f"the search with switches={switches}"
    checks.fits_in_memory(rounds * switches * (experts + 8) // 8, search)
    table, totals = np.ascontiguousarray(table), _first_totals(switches, experts)
    switched = np.empty((rounds, switches, experts), np.uint8)
    leaders = np.empty((rounds, switches), np.intp)
    for start in range(0, rounds, step := max(1, BLOCK_WORK // totals.size)):
        part = slice(start, start + step)
        engine.extend_paths(table[part], totals, switched[part], leaders[part])
    path[:] = expert = totals[-1].argmin()
    for m in reversed(range(switches)):
        if not len(arrivals := np.flatnonzero(switched[:rounds, m, expert])):
            break
        rounds = arrivals[-1]
        path[:rounds] = expert = leaders[rounds, m]
    return path


def _changes(path: NDArray[np.intp]) -> int:
    return int(np.count_nonzero(np.diff(path)))


def _first_totals(switches: int, experts: int) -> Floats:
    checks.fits_in_memory((switches + 1) * experts, f"the search with switches={switches}")
    return np.zeros((switches + 1, experts))


def _blocks(rows: Rows, rounds: int, step: int) -> Iterator[Floats]:
    return (rows(start, start + max(step, 1)) for start in range(0, rounds, max(step, 1)))
