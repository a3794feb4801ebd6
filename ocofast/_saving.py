"""Reading saved state back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ocofast._checks import Floats, floats


@contextmanager
def loading(name: str, saved: Any, version: int) -> Iterator[None]:
    """Check the format of a saved state, and turn any fault in it into one kind of error."""
    found = saved.get("format") if isinstance(saved, dict) else None
    if isinstance(found, int) and found > version:
        raise ValueError(
            f"this {name} was saved in format version {found}, but this ocofast reads only "
            f"up to {version}: upgrade ocofast"
        )
    try:
        if found not in range(1, version + 1):
            raise ValueError(f"its format version is {found!r}")
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the saved state of this {name} is damaged: {cause}") from error


def saved_array(value: Any, name: str, shape: tuple[int, ...]) -> Floats:
    array = floats(value, name)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} is not a finite array of shape {shape}")
    return array.copy()
