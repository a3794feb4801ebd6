"""The labels of users' tables: matching them, and putting them back on results."""

import datetime
from collections.abc import Hashable
from typing import Any

from ocofast._checks import Floats, is_frame

Names = tuple[Hashable, ...]


def names_of(value: Any) -> Names | None:
    """The labels of a data frame's columns, or of the entries of one row held in a Series."""
    if hasattr(value, "iloc"):
        return tuple(value.axes[-1].tolist())
    return tuple(value.columns) if is_frame(value) else None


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
        raise different_indexes(first.index, second.index, names)


def different_indexes(first: Any, second: Any, names: str) -> ValueError:
    pairs = enumerate(zip(first, second, strict=False))
    example = next((f": {a!r} and {b!r} in row {t}" for t, (a, b) in pairs if a != b), "")
    return ValueError(
        f"{names} have different indexes{example}. Align them, or if their rows do belong "
        "together, pass arrays"
    )


def is_date(label: Any) -> bool:
    return isinstance(label, datetime.date) or hasattr(label, "to_timestamp")


def date_of(row: Any) -> Any:
    """That of one round in a pandas object, if any: its only label, or else its name."""
    if not hasattr(row, "iloc"):
        return None
    labels = [*(row.index if len(row) == 1 else ()), getattr(row, "name", None)]
    return next(filter(is_date, labels), None)


def require_oldest_first(index: Any, name: str) -> None:
    """Dates may repeat or step back, as they do when clocks change, but not run backwards."""
    if index is None or len(index) < 2 or not is_date(index[0]):
        return
    if index.is_monotonic_decreasing and index[0] > index[-1]:
        raise ValueError(
            f"the dates of {name} run backwards, from {index[0]} to {index[-1]}, but rows are "
            "played in their order: call sort_index() first"
        )


def index_of(table: Any) -> Any:
    """The index of a pandas object, and None for anything else."""
    return table.index if hasattr(table, "iloc") else None


def labelled(values: Floats, index: Any, columns: Any = None, name: str | None = None) -> Any:
    """A Series or DataFrame over `index`. Without an index, the array itself."""
    if index is None:
        return values
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index=_as_index(index), name=name, copy=False)
    return pd.DataFrame(values, index=index, columns=_as_index(columns), copy=False)


def _as_index(labels: Any) -> Any:
    import pandas as pd

    return pd.Index(list(labels)) if isinstance(labels, tuple) else labels
