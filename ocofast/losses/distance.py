"""The distance from a point."""

from collections.abc import Iterable

import numpy as np

from ocofast._data import tables
from ocofast._data.tables import Block
from ocofast._util.checks import Floats
from ocofast.losses.base import DataLosses


class SquaredDistance(DataLosses):
    """`norm(w - x[t])^2 / 2`, which is 1-strongly convex."""

    kind = "squared_distance"
    _curvature_range = (1.0, 1.0)  # in every direction

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        return np.square(w - block.x).sum(axis=-1) / 2

    def _rounds_per_term(self) -> int:
        return tables.BLOCK_ENTRIES // self.dim

    def _curvature(self, blocks: Iterable[Block]) -> tuple[float, float]:
        rounds = float(sum(block.rounds for block in blocks))
        return rounds, rounds
