"""Long frames of pandas or Polars: reading their columns, and making frames of the same type."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._data.calendar import Times, readings
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.forecast.keys import NO_INTS, Ints, Mask

NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal")  # as pandas infers them


class Frame:
    """A user's frame. `subject` is the argument that it came as."""

    def __init__(self, data: Any, subject: str) -> None:
        self.data, self.subject = data, subject
        self.columns: list[Hashable] = list(data.columns)
        if len(set(self.columns)) < len(self.columns):
            twice = next(name for name in self.columns if self.columns.count(name) > 1)
            raise ValueError(f"{subject} has two columns named {twice!r}")

    def __len__(self) -> int:
        return len(self.data)

    def column(self, name: Hashable) -> Any:
        if name not in self.columns:
            raise ValueError(f"{self.subject} has no column {name!r}, only {self.columns}")
        return self.data[name]

    def numbers(self, name: Hashable) -> Floats:
        """Finite, or NaN."""
        values = checks.floats(self._numbers(self.column(name)), self._called(name))
        self.refuse(np.isinf(values), name, "must be finite or NaN")
        return values

    def labels(self, name: Hashable) -> tuple[Ints, list[Hashable]]:
        """The distinct values, and the place of each row's among them."""
        codes, labels = self._factorized(self.column(name))
        self.refuse(codes < 0, name, "must have no gaps")
        return codes, labels

    def times(self, name: Hashable, needed: Mask | None = None) -> tuple[Ints, str | None]:
        """As integers or microseconds, and their kind. Only the `needed` rows must have one."""
        column = self.column(name)
        if not (len(self) and (needed is None or needed.any())):
            return np.zeros(len(self), np.intp), None
        if (times := self._times(column)) is None or times.values.dtype.kind not in "iufM":
            raise TypeError(
                f"{self._called(name)} must hold dates or integers, not {column.dtype}: "
                "convert it, or write its dates as 2024-03-08"
            )
        values, kind = times.values, "integers"
        if values.dtype.kind in "iu":
            return values.astype(np.intp), kind
        if values.dtype.kind == "M":
            kind = "dates with a time zone" if times.zoned else "dates"
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.intp if kind == "integers" else "M8[us]")
        wrong = whole != values if needed is None else (whole != values) & needed
        self.refuse(wrong, name, "must hold integers, or dates in whole microseconds")
        return whole.view(np.intp), kind

    def time_zone(self, name: Hashable) -> Any:
        dtype = self.column(name).dtype
        dtype = getattr(dtype, "pyarrow_dtype", dtype)
        return getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)

    def refuse(self, wrong: Mask, name: Hashable, rule: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(
                f"{self._called(name)} {rule}, but row {row} holds {self.at(row, name)}"
            )

    def describe(self, row: int, names: Sequence[Hashable]) -> str:
        return ", ".join(f"{name}={self.at(row, name)}" for name in names)

    def at(self, row: int, name: Hashable) -> str:
        column = self.column(name)
        value = getattr(column, "iloc", column)[int(row)]
        return repr(value) if type(value) is str else str(value)

    def _called(self, name: Hashable) -> str:
        return f"column {name!r} of {self.subject}"

    # What differs between the libraries

    def is_numeric(self, name: Hashable) -> bool:
        raise NotImplementedError

    def select(self, names: Sequence[Hashable], rows: Ints | None = None) -> "Frame":
        """Those that are an index stay one."""
        raise NotImplementedError

    def with_columns(self, columns: Mapping[Any, NDArray[Any]]) -> Any:
        raise NotImplementedError

    def _numbers(self, column: Any) -> Any:
        return column

    def _factorized(self, column: Any) -> tuple[Ints, list[Hashable]]:
        raise NotImplementedError

    def _times(self, column: Any) -> Times | None:
        raise NotImplementedError


class PandasFrame(Frame):
    def column(self, name: Hashable) -> Any:
        if name not in self.columns and name in self.data.index.names:
            return self.data.index.get_level_values(name)
        return super().column(name)

    def is_numeric(self, name: Hashable) -> bool:
        import pandas as pd

        column = self.data[name]
        if column.dtype == object:
            return pd.api.types.infer_dtype(column) in NUMBERS
        return column.dtype.kind in "iuf"

    def select(self, names: Sequence[Hashable], rows: Ints | None = None) -> Frame:
        data = self.data if rows is None else self.data.iloc[rows]
        return PandasFrame(data[[name for name in names if name in self.columns]], self.subject)

    def with_columns(self, columns: Mapping[Any, NDArray[Any]]) -> Any:
        data = self.data.assign()  # a copy, which is lazy where pandas can make it so
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataFrame is highly fragmented")
            for name, values in columns.items():
                data[name] = values
        return data

    def _numbers(self, column: Any) -> Any:
        if column.dtype.kind in "iufb":
            return column.to_numpy(np.float64, na_value=np.nan)
        return np.where(column.isna(), np.nan, column.to_numpy(object))

    def _factorized(self, column: Any) -> tuple[Ints, list[Hashable]]:
        codes, labels = column.factorize()
        return codes, labels.tolist()

    def _times(self, column: Any) -> Times | None:
        import pandas as pd

        if column.dtype.kind in "iuf":
            return Times(self._numbers(column) if column.hasnans else np.asarray(column))
        if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
            return readings(pd.Index(column))[0]
        codes, labels = column.factorize()  # text is slow to read, and few times are distinct
        labels = pd.Index(labels.tolist())
        if labels.dtype.kind in "iuf":
            return Times(np.append(labels.to_numpy(float), np.nan)[codes])
        found = readings(labels)
        if len({each.values.tobytes() for each in found}) != 1 or found[0].values.dtype.kind != "M":
            return None
        values = found[0].values
        return found[0]._replace(values=np.append(values, np.array("NaT", values.dtype))[codes])


class PolarsFrame(Frame):
    def is_numeric(self, name: Hashable) -> bool:
        return self.data.schema[name].is_numeric()

    def select(self, names: Sequence[Hashable], rows: Ints | None = None) -> Frame:
        data = self.data[list(names)]
        return PolarsFrame(data if rows is None else data[rows], self.subject)

    def with_columns(self, columns: Mapping[Any, NDArray[Any]]) -> Any:
        import polars as pl

        return self.data.with_columns(
            pl.Series(str(name), values.tolist(), pl.String)
            if values.dtype == object
            else pl.Series(str(name), values.copy())
            for name, values in columns.items()
        )

    def _factorized(self, column: Any) -> tuple[Ints, list[Hashable]]:
        if not len(column):
            return NO_INTS, []
        column = column.fill_nan(None) if column.dtype.is_float() else column
        codes = column.rank("dense").cast(int).fill_null(0).to_numpy() - 1
        rows = np.zeros(codes.max() + 2, np.intp)
        rows[codes] = np.arange(len(codes))
        return codes, column.gather(rows[:-1]).to_list()

    def _times(self, column: Any) -> Times | None:
        import polars as pl

        if column.dtype == pl.String:
            if not column.str.contains(r"^\d{4}-\d\d-\d\d").all():
                return None
            column = column.str.to_datetime(strict=False)
        return Times(column.to_numpy(), getattr(column.dtype, "time_zone", None) is not None)


def as_frame(data: Any, subject: str) -> Frame:
    data = checks.in_memory(data)
    if hasattr(type(data), "iloc") and checks.is_frame(data):
        return PandasFrame(data, subject)
    if hasattr(type(data), "get_columns"):
        return PolarsFrame(data, subject)
    raise TypeError(
        f"{subject} must be a DataFrame of pandas or Polars, not a {type(data).__name__}"
    )
