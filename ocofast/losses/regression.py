"""Losses of the error `p - y`."""

from typing import Any

from numpy.typing import ArrayLike

from ocofast._data import tables
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast.losses._terms import Kinks, Squares
from ocofast.losses.base import Supervised


class Squared(Supervised):
    """The squared error `(p - y)^2` of the prediction `p = w . x[t]`, without a factor of 1/2."""

    kind = "squared"
    _curvature_range = (2.0, 2.0)

    @classmethod
    def _term(cls, block: Block) -> Squares:
        assert block.y is not None
        return Squares(block.x, block.y).compressed()

    def _rounds_per_term(self) -> int:
        return max(tables.BLOCK_ENTRIES // self.dim, self.dim)


class Absolute(Supervised):
    """The absolute error `abs(p - y)` for `p = w . x[t]`. At the kink the slope is 0."""

    kind = "absolute"

    @classmethod
    def _term(cls, block: Block) -> Kinks:
        return Kinks.of(block)


class Pinball(Supervised):
    """The quantile loss `max(q (y - p), (q - 1) (y - p))` of the prediction `p = w . x[t]`.

    Its expectation is least at the quantile `q`. At the kink the slope is `-q`.
    """

    kind = "pinball"

    def __init__(self, x: ArrayLike, y: ArrayLike, quantile: float) -> None:
        super().__init__(x, y)
        self.quantile = check_quantile(quantile)

    @classmethod
    def _term(cls, block: Block) -> Kinks:
        return Kinks.of(block)


def check_quantile(quantile: Any) -> float:
    level = checks.number(quantile, "quantile", most=1)
    if level == 1:
        raise ValueError("quantile must lie strictly between 0 and 1, not 1.0")
    return level
