"""The best fixed point in hindsight."""

from typing import Any, NamedTuple

import numpy as np

from ocofast._checks import Floats
from ocofast.domains import Domain
from ocofast.learners.leaders import FTL
from ocofast.losses import Losses


class Best(NamedTuple):
    """The best fixed point, its summed loss, and a proven bound on the error of that loss."""

    point: Any
    loss: Any
    gap: Any


class Unbounded(ValueError):
    """There is no best point, because the loss falls without limit."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(f"the summed loss is unbounded below on {domain!r}: no point is best")


def least_linear_loss(domain: Domain, sums: Floats) -> Floats:
    """The least value of `row . w` on the domain, for each row; -inf where there is none."""
    return domain._minimum(sums)


def best_linear(domain: Domain, sums: Floats) -> Best:
    """The best point for each row of summed linear losses. Each field has one entry a row."""
    losses = least_linear_loss(domain, sums)
    if np.isinf(losses).any():
        raise Unbounded(domain)
    points = []
    for row in sums:
        leader = FTL(domain)
        leader.update(row)
        points.append(leader.weights)
    return Best(np.array(points), losses, np.zeros(len(sums)))


def best_of_prefixes(domain: Domain, losses: Losses, lengths: Any) -> Best:
    """The best point for each prefix of the losses. Each field has one entry a prefix."""
    raise NotImplementedError("the best point is known for linear losses only")
