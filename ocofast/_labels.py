"""Results in pandas objects, for input that came in them."""

from typing import Any

from ocofast._checks import Floats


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
