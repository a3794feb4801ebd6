"""A panel's outcomes, while some forecast may still need them."""

from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._util.checks import Floats
from ocofast.forecast.keys import NO_INTS, Ints, opens_run, sort_key


class Conflict(Exception):
    """Two rows give different outcomes for one series and time. They are its arguments."""


class Outcomes(NamedTuple):
    """Sorted by series and time, with one row for each."""

    series: Ints = NO_INTS
    time: Ints = NO_INTS
    y: Floats = np.empty(0)
    known: Ints = NO_INTS

    @classmethod
    def distinct(cls, series: Ints, time: Ints, y: Floats, known: Ints) -> Self:
        """Of rows that may repeat an outcome, or lack it. It is known when all of them say so."""
        if not len(rows := np.flatnonzero(y == y)):
            return cls()
        key = sort_key(series, time)
        rows = rows[key[rows].argsort(kind="stable")]
        opens = opens_run(key[rows])
        if (differs := opens_run(y[rows]) & ~opens).any():
            raise Conflict(*rows[differs.argmax() - 1 :][:2])
        latest = np.maximum.reduceat(known[rows], np.flatnonzero(opens))
        return cls(series[rows := rows[opens]], time[rows], y[rows], latest)

    def take(self, rows: Any) -> "Outcomes":
        return Outcomes._make(column[rows] for column in self)

    def revised(self, newer: "Outcomes") -> "Outcomes":
        if not len(self.y):
            return newer
        both = Outcomes._make(map(np.concatenate, zip(newer, self, strict=True)))
        key = sort_key(both.series, both.time)
        order = key.argsort(kind="stable")
        return both.take(order[opens_run(key[order])])

    def find(self, series: Ints, time: Ints) -> Ints:
        """The row for each pair, or -1."""
        key = sort_key(np.concatenate([self.series, series]), np.concatenate([self.time, time]))
        own, wanted = np.split(key, [len(self.y)])
        rows = own.searchsorted(wanted)
        return np.where(np.append(own, -1)[rows] == wanted, rows, -1)
