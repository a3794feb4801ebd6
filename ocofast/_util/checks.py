"""Checks of arguments, with errors that name them."""

import math
import numbers
import operator
import reprlib
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled.engine import finite_copy
from ocofast._util.limits import usable_memory

Floats: TypeAlias = NDArray[np.float64]
PerMember: TypeAlias = float | Floats  # one number, or one for each member of a batch
Recorded: TypeAlias = Floats | Any  # None only if the caller did not ask for it, so needs no check

MAX_DIM = 2**31
SMALL_BYTES = 2**24  # below this, reading the limits would cost more than filling the memory


def count(value: Any, name: str, least: int = 1, most: int = sys.maxsize) -> int:
    """An integer between `least` and `most`."""
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
        value = operator.index(value)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{name} is {value:,}, beyond the limit of {most:,}")
    return value


def flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, options: tuple[str, ...]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, one of {options}, not {value!r}")
    if value not in options:
        raise ValueError(f"{name} must be one of {options}, not {value!r}")
    return value


def rates(value: Any, name: str, *, zero: bool = False, most: float = math.inf) -> PerMember:
    """A finite positive number, or a non-empty list of them. `zero` allows 0 too."""
    if type(value) is float and (0 < value < most or (zero and value == 0)):
        return value
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    values = floats(value, name).copy()
    if values.ndim > 1 or values.size == 0:
        raise ValueError(f"{name} must be a number or a list of them, not of shape {values.shape}")
    valid = (values >= 0 if zero else values > 0) & (values <= most) & np.isfinite(values)
    if not valid.all():
        ceiling = "finite" if most == math.inf else f"at most {most:g}"
        raise ValueError(
            f"{name} must be {'non-negative' if zero else 'positive'} and {ceiling}, "
            f"not {values[~valid][0]}"
        )
    values.flags.writeable = False
    return values if values.ndim else float(values)


def number(value: Any, name: str, *, zero: bool = False, most: float = math.inf) -> float:
    """Like `rates`, for a parameter that cannot make a batch."""
    if type(value) is not float and (shape := real_array(value, name).shape):
        raise ValueError(f"{name} must be one number, not an array of shape {shape}")
    return float(rates(value, name, zero=zero, most=most))


def real_array(value: Any, name: str) -> NDArray[Any]:
    """`value` as an array of some real dtype, without a copy where NumPy needs none."""
    if type(value) is not np.ndarray:
        if is_frame(value := in_memory(value)):
            return _frame_values(value, name)
        _refuse_masked(value, name)
        if isinstance(value, range):
            fits_in_memory(5 * len(value), name)  # NumPy makes a list of it first
        has_gaps = hasattr(type(value), "null_count")  # a column of Arrow or Polars
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
        if has_gaps and value.dtype == object and value.ndim == 1:  # its nulls have become None
            value = np.where([item is None for item in value], math.nan, value)
    if value.dtype.kind in "fiub" or np.can_cast(value.dtype, np.float64):  # such as bfloat16
        return value
    if value.dtype.kind != "O":
        held = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(
            f"{name} must hold real numbers, not {held.get(value.dtype.kind, 'strings')} "
            f"(dtype {value.dtype})"
        )
    return np.array([_real(item, name) for item in value.flat]).reshape(value.shape)


def in_memory(value: Any) -> Any:
    """A Dask frame or series, or an Arrow table that stores a pandas index, in pandas."""
    kind = type(value)
    if hasattr(kind, "iloc"):
        return value.compute() if hasattr(kind, "compute") else value
    if _is_arrow(value):
        stored = (value.schema.pandas_metadata or {}).get("index_columns", ())
        if any(column in value.column_names for column in stored):
            return value.to_pandas()
    return value


def _is_arrow(value: Any) -> bool:
    return hasattr(type(value), "column_names") and hasattr(type(value), "schema")


def is_frame(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "columns")


def column_names(frame: Any) -> Any:
    return frame.column_names if _is_arrow(frame) else frame.columns


def _frame_values(frame: Any, name: str) -> NDArray[Any]:
    fits_in_memory(math.prod(frame.shape), name)
    if _is_arrow(frame):
        return _by_columns(frame, frame.columns, name).reshape(frame.shape)
    dtypes = np.asarray(frame.dtypes, object).tolist()
    distinct = set(dtypes)
    if hasattr(frame, "iloc") and all(getattr(dtype, "kind", "O") in "fiub" for dtype in distinct):
        return frame.to_numpy(np.float64, na_value=np.nan)  # or mixed types would become objects
    for dtype in distinct:  # Polars would turn dates into numbers on their way to NumPy
        if getattr(dtype, "is_temporal", bool)() or getattr(dtype, "kind", "f") in "mM":
            label = frame.columns[dtypes.index(dtype)]
            raise TypeError(
                f"{name} must hold real numbers, but column {label!r} is {dtype}: make it the "
                "index, or sort by it and leave it out"
            )
    values = np.asarray(frame)
    if values.dtype.kind != "O" or not values.size:
        return real_array(values, name)
    return _by_columns(frame, getattr(frame, "get_columns", lambda: values.T)(), name)


def _by_columns(frame: Any, columns: Any, name: str) -> NDArray[Any]:
    pairs = zip(column_names(frame), columns, strict=True)
    return np.array([real_array(each, f"column {label!r} of {name}") for label, each in pairs]).T


def _real(item: Any, name: str) -> float:
    if isinstance(item, float):
        return item
    if isinstance(item, numbers.Number | np.bool_) and not np.iscomplexobj(np.asarray(item)):
        try:
            return float(item)  # type: ignore[arg-type]
        except OverflowError:
            raise ValueError(f"{name} holds a number too large for float64") from None
    if type(item).__name__ == "NAType":  # a gap in a pandas column is a gap like NaN
        return math.nan
    found = (
        "None: write a gap as NaN"
        if item is None
        else f"{type(item).__name__} ({reprlib.repr(item)})"
    )
    hint = ": give labelled values as a pandas Series" * isinstance(item, Mapping)
    raise TypeError(f"{name} must hold real numbers, not {found}{hint}")


def _refuse_masked(value: Any, name: str) -> None:
    if (masked := sys.modules.get("numpy.ma")) is None:
        return
    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, masked.MaskedArray) and masked.is_masked(part) for part in parts):
        raise ValueError(f"{name} has masked entries: fill or drop them first")


def floats(value: Any, name: str) -> Floats:
    """`value` as the kernels read it: native, aligned and contiguous float64."""
    array = real_array(value, name)
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        return array
    fits_in_memory(array.size, f"{name}, as float64,")
    with np.errstate(over="ignore"):  # a long double becomes infinite, which is refused later
        return array.astype(np.float64, order="C")


def point(value: Any, name: str, dim: int) -> Floats:
    """A finite vector of `dim` entries, as a read-only copy."""
    fits_in_memory(2 * dim, name)
    vector = finite_vector(value, name, dim)
    vector.flags.writeable = False
    return vector


def finite_vector(value: Any, name: str, dim: int) -> Floats:
    """A copy of `dim` finite entries."""
    if (vector := finite_copy(value, dim)) is not None:
        return vector
    given = np.atleast_1d(real_array(value, name))
    if given.shape != (dim,):
        raise ValueError(f"{name} must have shape ({dim},), not {given.shape}")
    vector = floats(given, name).copy()
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} must be finite, but holds {vector[~np.isfinite(vector)][0]}")
    return vector


def generator(rng: Any) -> "np.random.Generator":
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a NumPy Generator: {error}") from None


def fits_in_memory(entries: int, what: str) -> None:
    """Refuse now what the system would grant, and then kill the process for using."""
    if 8 * entries > SMALL_BYTES and 8 * entries > (usable := usable_memory()):
        raise ValueError(
            f"{what} would take {8 * entries / 2**30:,.2f} GiB, "
            f"more than the {usable / 2**30:,.2f} GiB of memory that this process can still use"
        )


def batch_size(rates: Mapping[str, PerMember]) -> int | None:
    """The common length of those that are arrays, if any is."""
    sizes = {name: len(value) for name, value in rates.items() if type(value) is np.ndarray}
    if sizes and len(set(sizes.values())) > 1:
        raise ValueError(f"the rates of a batch must have one length, not {sizes}")
    return max(sizes.values()) if sizes else None
