"""From prices with gaps to price relatives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.labels import Names
from ocofast._util.checks import Floats

GAP = -1.0  # in place of a relative, where the round ends without a price. The value then stays


def relatives_of(prices: Floats, earlier: Floats) -> tuple[Floats, Floats]:
    """Each price over the last one that is known, and each asset's last price.

    `earlier` has the last prices before these rows, or NaN. An asset's first price makes a 1.
    """
    known = np.concatenate([earlier[None], prices])
    if has_gaps := (missing := np.isnan(known)).any():
        rows = np.maximum.accumulate(np.arange(len(known))[:, None] * ~missing)
        known = np.take_along_axis(known, rows, axis=0)
    with np.errstate(over="ignore"):
        relatives = known[1:] / known[:-1]
    if has_gaps:
        relatives[np.isnan(relatives)] = 1
        relatives[missing[1:]] = GAP
    return relatives, known[-1].copy()


def require_prices(prices: Floats, names: Names | None, index: Any) -> None:
    """A price of zero would make the next relative 0 / 0."""
    invalid = (prices <= 0) | (prices == np.inf)
    refuse(invalid, prices, "prices must be finite and positive, or NaN in a gap", names, index)


def require_relatives(relatives: Floats, names: Names | None, index: Any) -> None:
    """A relative may be zero, when an asset is lost."""
    rule = "relatives must be finite and not negative (for a table with gaps, give prices)"
    if not 0 <= relatives.min(initial=0) <= relatives.max(initial=0) < np.inf:
        refuse(~((relatives >= 0) & (relatives < np.inf)), relatives, rule, names, index)


def refuse(
    invalid: NDArray[np.bool_], table: Floats, rule: str, names: Names | None, index: Any
) -> None:
    """Name the first entry that breaks the rule, if any does."""
    if invalid.any():
        t, k = np.argwhere(invalid)[0]
        found = "missing (NaN)" if np.isnan(table[t, k]) else table[t, k]
        when = f"in row {t}" if index is None else f"on {index[t]} (row {t})"
        raise ValueError(
            f"{rule}, but asset {int(k) if names is None else names[k]!r} is {found} {when}"
        )
