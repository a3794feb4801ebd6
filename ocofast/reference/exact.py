"""The leader of any convex losses, by the ellipsoid method. It is slow, and good to about 1e-6."""

import math
from collections.abc import Sequence
from typing import Any

from ocofast.reference.losses import Loss
from ocofast.reference.vectors import dot, norm, plus, scaled

REACH = 1e3  # the leader is sought this far from the origin
RIDGE = 1e-9  # of several leaders, this picks the one of least norm
THICKNESS = 1e-7  # a flat domain gets this much, for the ellipsoid to close in on


def leader(domain: Any, losses: Sequence[Loss]) -> list[float]:
    """Halve an ellipsoid through its centre, enclose the half that holds the leader, and repeat."""
    n = domain.dim
    centre, axes = [0.0] * n, [[REACH * (i == j) for j in range(n)] for i in range(n)]
    widening = n / math.sqrt(n * n - 1) if n > 1 else 1.0
    for _ in range(70 * n * n):
        w = domain.project(centre)
        cut = plus(centre, w, -1)
        if norm(cut) <= THICKNESS:
            cut = scaled(RIDGE, w)
            for loss in losses:
                cut = plus(cut, loss(w)[1])
        if not (length := norm(along := [dot(axis, cut) for axis in axes])):
            break
        along = scaled(1 / length, along)
        step = [dot(along, column) for column in zip(*axes, strict=True)]
        centre = plus(centre, step, -1 / (n + 1))
        axes = [
            plus(scaled(widening, axis), step, share * (n / (n + 1) - widening))
            for axis, share in zip(axes, along, strict=True)
        ]
    return list(domain.project(centre))
