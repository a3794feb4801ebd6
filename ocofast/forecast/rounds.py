"""Rounds of forecasts: reading users' tables, and the loss that scores them."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data import tables
from ocofast._data.dates import require_time_order
from ocofast._data.labels import Names, index_of, match_names, names_of, require_same_index
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.losses import check_quantile


class Loss(NamedTuple):
    """How a forecast is scored."""

    kind: str
    quantile: float

    @classmethod
    def checked(cls, loss: Any, quantile: Any) -> Self:
        kind = checks.choice(loss, "loss", ("squared", "absolute", "pinball"))
        if kind == "pinball" and quantile is None:
            raise ValueError("the pinball loss needs a quantile")
        if kind != "pinball" and quantile is not None:
            raise ValueError(f"quantile is for loss='pinball', not for loss={kind!r}")
        return cls(kind, 0.0 if quantile is None else check_quantile(quantile))

    def of(self, forecasts: Floats, y: Floats, quantiles: Floats | None = None) -> Floats:
        """The loss of each forecast: one for each outcome, or a row of them.

        With `quantiles`, each has its own level.
        """
        if quantiles is not None:
            return (quantiles - (y < forecasts)) * (y - forecasts)
        outcomes = np.repeat(y, math.prod(forecasts.shape[1:]))
        losses = engine.losses_and_slopes(self.kind, self.quantile, forecasts.ravel(), outcomes)[0]
        return losses.reshape(forecasts.shape)

    def __str__(self) -> str:
        return f"{self.kind} loss" + (f" at quantile {self.quantile:g}" if self.quantile else "")


class Rounds(NamedTuple):
    """Clean rows. One whose outcome is NaN is forecast, and teaches nothing."""

    x: Floats
    y: Floats
    awake: Floats | None
    numbers: range  # of these rounds within the call, for errors

    def take(self, rows: slice) -> "Rounds":
        awake = None if self.awake is None else self.awake[rows]
        return Rounds(self.x[rows], self.y[rows], awake, self.numbers[rows])

    def copy(self) -> "Rounds":
        awake = None if self.awake is None else self.awake.copy()
        return self._replace(x=self.x.copy(), y=self.y.copy(), awake=awake)

    def degrees(self) -> Floats:
        """How far each expert is awake, which is not at all if its forecast is NaN."""
        return np.where(np.isnan(self.x), 0.0, 1.0 if self.awake is None else self.awake)

    def refuse_infinity(self) -> None:
        """Raise if an expert that is awake forecasts an infinity."""
        if (infinite := np.isinf(self.x)).any() and (
            infinite := infinite & (self.degrees() > 0)
        ).any():
            t, k = np.argwhere(infinite)[0]
            raise ValueError(
                f"experts must be finite, or NaN if asleep, but round {self.numbers[t]} "
                f"holds {self.x[t, k]} for expert {k}"
            )


def checksum(x: Floats, y: Floats | None = None) -> int:
    """It depends on the instruction set."""
    totals = engine.Totals(1, x.shape[1])
    totals.observe(Block("squared", x, y))
    return totals.digest


def outcomes(y: Any, shape: tuple[int, ...]) -> Floats:
    """A copy of `y`, as the outcomes for forecasts of this shape."""
    if isinstance(y, float) and shape[0] == 1 and not math.isinf(y):
        return np.array([y])
    checks.fits_in_memory(2 * shape[0], "the outcomes of so many rounds")
    values = checks.floats(tables.as_table(y, "y"), "y")
    if values.shape not in ((shape[0],), (shape[0], 1)) and (values.ndim or shape[0] != 1):
        raise ValueError(
            f"y must have one entry for each row of experts, "
            f"but experts has shape {shape} and y has shape {values.shape}"
        )
    values = values.flatten()
    if (infinite := np.isinf(values)).any():
        t = infinite.argmax()
        raise ValueError(f"y must be finite, or NaN if unknown, but round {t} holds {values[t]}")
    return values


class Table:
    """A user's forecasts, read some rows at a time, with the columns in the order of `names`."""

    def __init__(
        self, experts: Any, y: Any, awake: Any, names: Names | None = None, *, live: bool = False
    ) -> None:
        """A `live` table may be a single row, and has no outcomes yet."""
        experts, y, awake = map(checks.in_memory, (experts, y, awake))
        self._x = tables.as_table(experts, "experts")
        self.is_row = live and len(self._x.shape) == 1
        if self.is_row:
            self._x = self._x[None]
        self.shape: tuple[int, ...] = self._x.shape
        if len(self.shape) != 2 or not self.shape[1]:
            raise ValueError(f"experts must have shape (rounds, experts), not {self.shape}")
        self.names, self._order = _match(names_of(experts), names, "experts")
        self.from_pandas = index_of(experts) is not None
        self.y = np.full(self.shape[0], np.nan) if live else outcomes(y, self.shape)
        require_same_index(experts, y, "experts and y")
        self.index = None if self.is_row else index_of(experts if self.from_pandas else y)
        self._awake = None if awake is None else self._checked_awake(awake, experts, y)
        if self.index is None and not self.is_row and checks.is_frame(awake):
            require_time_order(index_of(awake), "awake")

    def require_width(self, count: int) -> None:
        if self.shape[1] != count:
            tables.require_numbers(self._x, "experts")
            hint = ": is it transposed?" if self.shape[0] == count else ""
            raise ValueError(
                f"experts has shape {self.shape}, but this combiner needs shape "
                f"(rounds, {count}){hint}"
            )

    def _checked_awake(self, awake: Any, experts: Any, y: Any) -> Any:
        table = tables.as_table(awake, "awake")
        if table.shape not in (self.shape, self.shape[1:]):
            raise ValueError(f"awake has shape {table.shape}, but experts has shape {self.shape}")
        self._awake_order = self._order
        if given := names_of(awake):
            self.names, self._awake_order = _match(given, self.names, "awake")
        if len(table.shape) == 1:
            return np.broadcast_to(table, self.shape)
        if not self.is_row:
            require_same_index(experts, awake, "experts and awake")
            require_same_index(y, awake, "y and awake")
        return table

    def rows(self, start: int = 0, stop: int | None = None) -> Rounds:
        numbers = range(self.shape[0])[start:stop]
        x, awake = _read(self._x, numbers, self._order, "experts"), None
        if self._awake is not None:
            awake = _read(self._awake, numbers, self._awake_order, "awake")
            if not (valid := (awake >= 0) & (awake <= 1)).all():
                t, k = np.argwhere(~valid)[0]
                raise ValueError(
                    f"awake must lie between 0 and 1, but round {start + t} holds {awake[t, k]}"
                )
        return Rounds(x, self.y[start:stop], awake, numbers)


def _match(
    given: Names | None, known: Names | None, name: str
) -> tuple[Names | None, list[int] | None]:
    try:
        return match_names(given, known, name)
    except ValueError as error:
        error.add_note("Keep a column for each expert, of NaN while it has no forecast.")
        raise


def _read(table: Any, rows: range, order: list[int] | None, name: str) -> Floats:
    values = tables.rows_of(table, rows.start, rows.stop, name)
    return values if order is None else values.take(order, axis=1)
