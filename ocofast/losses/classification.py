"""Losses of the margin `y p`."""

import math
from collections.abc import Iterator

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._util.checks import Floats
from ocofast.losses._terms import Kinks, Margins
from ocofast.losses.base import Supervised, require_finite


class Classification(Supervised):
    def _step(self, program: engine.Program) -> bool:
        if self.y.shape != (1,) or self.y[0] not in (-1, 0, 1):
            return False
        return program._step(self.kind, self.x, self.y.astype(float), 0.0)

    def _blocks(
        self, rounds: int, sparse_members: int = 0, threads: int = 1
    ) -> Iterator[tuple[int, Block]]:
        negative = math.nan
        for start, block in super()._blocks(rounds, sparse_members, threads):
            assert block.y is not None
            t, negative = engine.first_wrong_label(block.y, negative)
            if t is not None:
                require_finite(block, start, last=t)
                raise ValueError(
                    "y must hold the labels -1 and 1, or 0 and 1, or booleans, "
                    f"but holds {block.y[t]:g} in round {start + t}"
                )
            yield start, block

    @staticmethod
    def _signed(block: Block) -> tuple[Floats, Floats]:
        """Rows and labels that have the same margins, with every label 1."""
        assert block.y is not None
        return np.where(block.y > 0, 1.0, -1.0)[:, None] * block.x, np.ones(block.rounds)


class Logistic(Classification):
    """The logistic loss `ln(1 + exp(-y p))` of the prediction `p = w . x[t]`.

    Labels are -1 and 1, 0 and 1, or booleans.
    """

    kind = "logistic"
    _curvature_range = (0.0, 0.25)

    @classmethod
    def _term(cls, block: Block) -> Margins:
        return Margins(*cls._signed(block))


class Hinge(Classification):
    """The hinge loss `max(0, 1 - y p)` of the prediction `p = w . x[t]`.

    Labels are -1 and 1, 0 and 1, or booleans. At the kink the slope is 0.
    """

    kind = "hinge"

    @classmethod
    def _term(cls, block: Block) -> Kinks:
        return Kinks.of(Block(cls.kind, *cls._signed(block)))
