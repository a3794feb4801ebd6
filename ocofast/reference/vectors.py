"""Vectors as lists."""

import math
from collections.abc import Sequence
from typing import TypeAlias

Vector: TypeAlias = Sequence[float]


def dot(a: Vector, b: Vector) -> float:
    return math.fsum(x * y for x, y in zip(a, b, strict=True))


def norm(a: Vector) -> float:
    return math.hypot(*a)


def scaled(factor: float, a: Vector) -> list[float]:
    return [factor * x for x in a]


def plus(a: Vector, b: Vector, factor: float = 1.0) -> list[float]:
    """a + factor * b"""
    return [x + factor * y for x, y in zip(a, b, strict=True)]


def normalized(a: Vector) -> list[float]:
    """In proportion to `a`, or uniform if it is all zero."""
    total = math.fsum(a)
    return [x / total if total else 1 / len(a) for x in a]


def softmax(scores: Vector) -> list[float]:
    top = max(scores)
    return normalized([math.exp(score - top) for score in scores])


def sign(x: float) -> int:
    return int(x > 0) - int(x < 0)
