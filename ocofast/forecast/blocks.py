"""A combiner's clock: which block each row belongs to, and where in it."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from ocofast._data.dates import require_time_order
from ocofast._data.labels import as_names, require_same_index
from ocofast.forecast.keys import NO_INTS, Ints, opens_run, place_in_run
from ocofast.forecast.rounds import Table


class Clock(NamedTuple):
    """The block of the next row. Each method returns the clock after some rows, their blocks, and
    their horizons."""

    block: int = 0
    rows: int = 0  # that it has so far
    label: Any = None  # if they came with one. Then only another label ends the block

    def after_rows(self, count: int, length: int) -> tuple["Clock", Ints, Ints]:
        blocks, places = np.divmod(np.arange(self.rows, self.rows + count), length)
        passed, rows = divmod(self.rows + count, length)
        return Clock(self.block + passed, rows), self.block + blocks, places + 1

    def after_labels(self, issued: Any, table: Table) -> tuple["Clock", Ints, Ints]:
        labels = _checked_labels(issued, table)
        if not len(labels):
            return self, NO_INTS, NO_INTS
        opens = opens_run(labels)
        _require_order(labels[opens], np.flatnonzero(opens))
        require_time_order(table.index, "experts", block=len(labels))
        continues = self.label is not None and bool(labels[0] == self.label)
        blocks = self.block + opens.cumsum() - (continues or not self.rows)
        horizons = place_in_run(opens) + self.rows * (blocks == self.block)
        return Clock(int(blocks[-1]), int(horizons[-1]), labels[-1]), blocks, horizons


def _checked_labels(issued: Any, table: Table) -> Any:
    labels = np.asarray(issued)
    if labels.shape != table.shape[:1]:
        raise ValueError(
            "issued must have one label for each row of experts, but experts has shape "
            f"{table.shape} and issued has shape {labels.shape}"
        )
    if table.index is not None:
        require_same_index(table.index.to_series(), issued, "experts and issued")
    if labels.dtype == object:
        missing = np.array([label is None for label in as_names(labels)], bool)
    else:
        missing = labels != labels
    if missing.any():
        raise ValueError(f"issued has no label in row {missing.argmax()}")
    return labels


def _require_order(labels: Any, rows: Ints) -> None:
    """Of the label of each block. Text need not sort as its dates do."""
    seen = set()
    for k, label in enumerate(labels.tolist()):
        is_time = isinstance(label, datetime.date | int | float)
        if label in seen or (k and is_time and labels[k] < labels[k - 1]):
            raise ValueError(
                f"issued goes back to {labels[k]} in row {rows[k]}, but rows are played in their "
                "order: sort them by their time of issue"
            )
        seen.add(label)
