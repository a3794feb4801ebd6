"""The loss of a portfolio."""

import math

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._util.checks import Floats
from ocofast.losses._terms import Growth
from ocofast.losses.base import DataLosses


class Ruin(ValueError):
    """A round's gross return `w . x[t]` is not positive, so `LogWealth` is undefined there."""


class LogWealth(DataLosses):
    """`-ln(w . x[t])`, for a portfolio `w` and price relatives `x`."""

    kind = "log_wealth"

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        growth = block.x @ w
        losses = engine.losses_and_slopes(self.kind, 0, growth, growth)[0]
        return np.where(growth <= 0, math.inf, losses)

    @classmethod
    def _term(cls, block: Block) -> Growth:
        return Growth.of(block.x)
