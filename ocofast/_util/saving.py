"""Saved state: its format version, its checksum, and reading it back.

Save `sealed({"format": version, ...})`, and load it inside `with loading(name, saved, version)`.
Every format after the first has a checksum.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ocofast._util.checks import Floats, floats

SCALARS = {type(None), bool, int, float, str, bytes, range}


class Checksummed:
    """An object that counts in the checksum of a state that holds it."""

    def _plain_data(self) -> Any:
        """What counts of it. Saved files depend on this."""
        raise NotImplementedError


def sealed(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, "checksum": _Seal(state)}


class _Seal:
    """It pickles as the checksum of a state. A copy passes it on unread, and so pays nothing."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (_checksum(self.state),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _checksum(state: dict[str, Any]) -> int:
    checksum = 0
    for piece in _pieces({key: value for key, value in state.items() if key != "checksum"}):
        checksum = zlib.crc32(piece.encode() if isinstance(piece, str) else piece, checksum)
    return checksum


def _pieces(value: Any) -> Iterator[Any]:
    """Plain data as text and bytes that are the same on any machine. Saved files depend on them.

    Other objects add nothing: a learner has a checksum of its own, and a user's object need not
    come back from a pickle as it went in.
    """
    kind = type(value)
    if kind in SCALARS or (kind in (list, tuple) and set(map(type, value)) <= SCALARS):
        yield ascii(value)
    elif kind is dict:
        yield from _pieces((list(value), list(value.values())))
    elif kind in (list, tuple):
        yield f"[{len(value)}"
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        yield ascii(array.shape)
        if array.dtype.kind in "biufmM":
            array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            yield from (array.dtype.str, array.reshape(-1).view(np.uint8))
        else:
            yield from _pieces(array.tolist())
    elif isinstance(value, Checksummed):
        yield from _pieces(value._plain_data())


@contextmanager
def loading(name: str, saved: Any, version: int) -> Iterator[None]:
    """Check a saved state's format and checksum, and turn any fault into one kind of error."""
    found = saved.get("format") if isinstance(saved, dict) else None
    if isinstance(found, int) and found > version:
        raise ValueError(
            f"this {name} was saved in format version {found}, but this ocofast reads only "
            f"up to {version}: upgrade ocofast"
        )
    try:
        if found not in range(1, version + 1):
            raise ValueError(f"its format version is {found!r}")
        has_one = found != 1 or "checksum" in saved
        if has_one and type(seal := saved["checksum"]) is not _Seal and seal != _checksum(saved):
            raise ValueError("its checksum does not match")
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the saved state of this {name} is damaged: {cause}") from error


def saved_array(value: Any, name: str, shape: tuple[int, ...]) -> Floats:
    array = floats(value, name)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} is not a finite array of shape {shape}")
    return array.copy()
