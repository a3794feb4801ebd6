"""Holding a learner's portfolio in a market where some assets have no price."""

from typing import Any

import numpy as np

from ocofast._compiled import engine
from ocofast._util.checks import Floats
from ocofast.domains import CappedSimplex
from ocofast.learners.base import Learner, members_that_fit
from ocofast.learners.composite import Composite
from ocofast.losses import Function


class Trader(Composite):
    """Plays `LogWealth` on price relatives, in which -1 marks a round that ends without a price.

    An asset without a price keeps its holding. The other wealth goes to the priced assets in
    proportion to the learner's weights and within their caps, then equally to those that have no
    weight, and what is left is cash. Unless an asset has a price at both ends of a round, the
    learner is told that it earned the portfolio's return, like an expert that sleeps.

    Args:
        learner: it becomes a part of this one.
        holdings: the shares of wealth before the first trade.
        priced: whether each asset has a price then.
    """

    def __init__(self, learner: Learner, holdings: Floats | float, priced: Any) -> None:
        self.holdings, self.priced = holdings, priced
        self._compose((learner,))

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        (learner,) = (self.learner,) = parts
        self.domain = domain = learner.domain
        fields = {
            "cash": 0.0,
            "holdings": self.holdings,
            "priced": np.asarray(self.priced, float),
            "caps": domain._caps if isinstance(domain, CappedSimplex) else 1.0,
        }
        self._tree = engine.Tree(
            "trader",
            domain._projector,
            fields,
            lambda _, size: members_that_fit(learner._batch, size),
            children=[learner._tree],
        )
        self._take_in(parts)

    def _expect(self, kind: str, function: Function | None = None) -> None:
        self.learner._expect(kind, function)
