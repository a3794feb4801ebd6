"""The labels of users' tables: matching them, and putting them back on results."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.dates import same_index
from ocofast._util.checks import Floats, column_names, is_frame, real_array

Names = tuple[Hashable, ...]


def names_of(value: Any) -> Names | None:
    """The labels of a data frame's columns, or of the entries of one row held in a Series.

    A list of those has the labels of its first.
    """
    if hasattr(value, "iloc"):
        labels = value.axes[-1]
        return as_names(labels) if labels.nlevels > 1 or labels.hasnans else tuple(labels.tolist())
    if isinstance(value, list | tuple):
        return names_of(value[0]) if value else None
    return tuple(column_names(value)) if is_frame(value) else None


def as_names(labels: Iterable[Any]) -> Names:
    """A missing label becomes None, which unlike NaN is equal to itself."""

    def name(label: Any) -> Hashable:
        if isinstance(label, tuple):
            return as_names(label)
        return None if type(label).__name__ == "NAType" or label != label else label

    return tuple(map(name, labels))


def match_names(
    given: Names | None, known: Names | None, subject: str
) -> tuple[Names | None, list[int] | None]:
    """The names from now on, and where each stands in `given`: None if nothing has to move.

    The first names seen set the order, but those that only count from 0 give way to real ones.
    """
    if given is None or known is None or given is known or given == known:
        return known or given, None
    unknown, missing = set(given) - set(known), set(known) - set(given)
    if unknown or missing:
        if known == tuple(range(len(known))):
            return given, None
        if given == tuple(range(len(known))):
            return known, None
        raise ValueError(
            f"the columns of {subject} are not those seen before: "
            f"unknown {sorted(unknown, key=str)}, missing {sorted(missing, key=str)}"
        )
    places = {label: place for place, label in enumerate(given)}
    if not len(places) == len(given) == len(known):
        raise ValueError(f"a column name is repeated, so {subject} cannot be matched by name")
    return known, [places[label] for label in known]


def by_name(value: Any, known: Names | None, subject: str) -> tuple[Names | None, Any]:
    """The names from now on, and `value` with its last axis in their order."""
    if value is None or type(value) is np.ndarray or (given := names_of(value)) is None:
        return known, value
    names, order = match_names(given, known, subject)
    values = as_array(value, subject)
    return names, values if order is None else values.take(order, axis=-1)


def all_by_name(values: dict[str, Any]) -> tuple[Names | None, list[Any]]:
    """Some arguments, in the order of the first that has names."""
    names, matched = None, []
    for subject, value in values.items():
        names, value = by_name(value, names, subject)
        matched.append(value)
    return names, matched


def as_array(value: Any, subject: str) -> NDArray[Any]:
    """Like `real_array`, but the rows or tables in a list are matched with its first."""
    if isinstance(value, list | tuple) and names_of(value) is not None:
        value = all_by_name({f"{subject}[{k}]": part for k, part in enumerate(value)})[1]
    return real_array(value, subject)


def with_names_if_moved(
    points: Floats, names: Names | None, *given: Names | None, index: Any = None
) -> Any:
    """If the inputs disagree on the order, a bare array would leave its own in doubt."""
    if points.ndim > 2 or not any(match_names(each, names, "the input")[1] for each in given):
        return points
    rows = range(len(points)) if index is None else index
    return labelled(points, names if points.ndim == 1 else rows, names)


def require_same_index(first: Any, second: Any, names: str) -> None:
    indexes = index_of(first), index_of(second)
    if indexes[0] is not None and indexes[1] is not None and not same_index(*indexes):
        raise different_indexes(*indexes, names)


def different_indexes(first: Any, second: Any, names: str) -> ValueError:
    pairs = enumerate(zip(as_names(first), as_names(second), strict=False))
    example = next((f": {a!r} and {b!r} in row {t}" for t, (a, b) in pairs if a != b), "")
    return ValueError(
        f"{names} have different indexes{example}. Align them, or if their rows do belong "
        "together, pass arrays"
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
