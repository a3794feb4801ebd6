"""Losses. Each constructor returns a list of functions that give a point's loss and gradient."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from ocofast.reference.vectors import Vector, dot, plus, scaled, sign

Loss: TypeAlias = Callable[[Vector], tuple[float, Vector]]
Rows: TypeAlias = Sequence[Vector]


def _of_prediction(
    loss_and_slope: Callable[[float, float], tuple[float, float]], x: Rows, y: Vector | None = None
) -> list[Loss]:
    """`loss_and_slope(p, y)` gives the loss of the prediction p = w . x, and its slope."""

    def loss(t: int, w: Vector) -> tuple[float, Vector]:
        value, slope = loss_and_slope(dot(w, x[t]), 0.0 if y is None else y[t])
        return value, scaled(slope, x[t])

    return Function(loss, len(x))


class LinearLoss:
    """w . g, where g may be chosen once w has been seen."""

    def __init__(self, choose: Callable[[Vector], Vector]) -> None:
        self.choose = choose

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        g = self.choose(w)
        return dot(w, g), g


def Linear(x: Rows) -> list[Loss]:
    rows = [list(row) for row in x]
    return Adversary(lambda t, _: rows[t], len(rows))


def Squared(x: Rows, y: Vector) -> list[Loss]:
    return _of_prediction(lambda p, y: ((p - y) ** 2, 2 * (p - y)), x, y)


def Absolute(x: Rows, y: Vector) -> list[Loss]:
    return _of_prediction(lambda p, y: (abs(p - y), sign(p - y)), x, y)


def Pinball(x: Rows, y: Vector, quantile: float) -> list[Loss]:
    def loss_and_slope(p: float, y: float) -> tuple[float, float]:
        slope = 1 - quantile if p > y else -quantile
        return slope * (p - y), slope

    return _of_prediction(loss_and_slope, x, y)


def Logistic(x: Rows, y: Vector) -> list[Loss]:
    def loss_and_slope(p: float, y: float) -> tuple[float, float]:
        loss = max(-y * p, 0) + math.log1p(math.exp(-abs(p)))
        return loss, y * math.expm1(-loss)

    return _of_prediction(loss_and_slope, x, [1 if label > 0 else -1 for label in y])


def Hinge(x: Rows, y: Vector) -> list[Loss]:
    def loss_and_slope(p: float, y: float) -> tuple[float, float]:
        return (1 - y * p, -y) if y * p < 1 else (0.0, 0.0)

    return _of_prediction(loss_and_slope, x, [1 if label > 0 else -1 for label in y])


def LogWealth(x: Rows) -> list[Loss]:
    return _of_prediction(lambda p, _: (-math.log(p), -1 / p), x)


def SquaredDistance(x: Rows) -> list[Loss]:
    def loss(t: int, w: Vector) -> tuple[float, Vector]:
        difference = plus(w, x[t], -1)
        return dot(difference, difference) / 2, difference

    return Function(loss, len(x))


def Function(f: Callable[[int, Vector], tuple[float, Vector]], rounds: int) -> list[Loss]:
    return [partial(f, t) for t in range(rounds)]


def Adversary(f: Callable[[int, Vector], Vector], rounds: int) -> list[Loss]:
    return [LinearLoss(partial(f, t)) for t in range(rounds)]
