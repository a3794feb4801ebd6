"""Linear algebra on stacks of vectors and matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._util.checks import Floats


def norm(x: Floats) -> Any:
    """The Euclidean norm along the last axis, without overflow or underflow."""
    squares = np.einsum("...i,...i", x, x)
    if squares.size == 1 and 1e-280 < squares.item() < 1e280:
        return np.sqrt(squares)
    _, exponent = np.frexp(np.abs(x).max(axis=-1, keepdims=True))
    with np.errstate(over="ignore"):
        return np.ldexp(np.linalg.norm(np.ldexp(x, -exponent), axis=-1), exponent[..., 0])


def vecdot(x: Floats, y: Floats) -> Any:
    """The inner products along the last axis."""
    return np.einsum("...i,...i", x, y)


def matvec(matrices: NDArray[Any], vectors: Floats) -> Any:
    """The product of each matrix and its vector."""
    return (matrices @ vectors[..., None])[..., 0]
