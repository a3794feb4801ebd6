"""Rules for experts beyond Hedge: for experts that change, without tuning, and for games."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast.learners.base import Bound
from ocofast.learners.hedge import ExpertLearner, check_prior, first_sums, surprise


class FixedShare(ExpertLearner):
    """Hedge mixed with the uniform distribution, for tracking a best expert that changes.

    After the losses `l` it sets `v ~ w exp(-eta l)`, then `w = alpha / n + (1 - alpha) v`. Against
    the best single expert, regret over `T` rounds is at most Hedge's bound plus
    `-T ln(1 - alpha) / eta`.

    Args:
        n: the number of experts.
        eta: the learning rate, or a list of them for a batch.
        alpha: the share, from 0 to 1, or a list of them. Set it near the number of switches per
            round.

    References:
        - Herbster and Warmuth (1998). *Tracking the Best Expert*.

    >>> learner = FixedShare(2, eta=100.0, alpha=0.5)
    >>> learner.update([0.0, 1.0])
    >>> learner.weights
    array([0.75, 0.25])
    """

    def __init__(self, n: int, eta: ArrayLike, alpha: ArrayLike) -> None:
        super().__init__(n)
        self.eta = checks.rates(eta, "eta")
        self.alpha = checks.rates(alpha, "alpha", zero=True, most=1)
        # A share too small to survive a product would lose an expert that Hedge keeps.
        share = self.alpha * (self.alpha > 1e-290)
        self._start_uniformly("fixed_share", eta=self.eta, alpha=share, sums=0.0, least=0.0)

    def _bound(self, fresh: bool) -> Bound:
        if not fresh:
            return None
        kept = 1 - self._tiled(self.alpha) * (1 - 1 / self.n)
        cost = math.log(self.n) - max(self.rounds - 1, 0) * np.log(kept)
        return cost / self._tiled(self.eta) + self._tree.bound_sums


class MLPoly(ExpertLearner):
    """Polynomially weighted averages with a learning rate for each expert (ML-Poly).

    Let `r` be a round's regret against an expert, `R` the sum of `r`, `V` the sum of `r^2`, and `B`
    the largest `r^2` of any expert so far. The learner plays `w ~ max(R, 0) / (B + V)`. It has no
    parameter and is scale-free.

    Regret is at most `sqrt(P max(B + V))`, where `P` is `n` plus the sum, over rounds and experts,
    of `r^2` divided by the previous `B + V`.

    Args:
        n: the number of experts.

    References:
        - Gaillard, Stoltz and van Erven (2014). *A Second-order Bound with Excess Losses*.

    >>> learner = MLPoly(2)
    >>> learner.update([0.0, 1.0])
    >>> learner.weights
    array([1., 0.])
    """

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self._start_uniformly(
            "ml_poly", regrets=0.0, squares=0.0, rates=0.0, unit=0.0, largest_square=0.0
        )

    def _bound(self, fresh: bool) -> Bound:
        tree = self._tree
        squares = tree["largest_square"] + tree["squares"].max(axis=1)
        units = np.where(tree["unit"] > 0, tree["unit"], 1)
        return np.sqrt(tree.bound_sums * squares) / units if fresh else None


class BOA(ExpertLearner):
    """Bernstein online aggregation: exponential weights with a second-order correction.

    Let `r` be a round's regret against an expert, and `V` the sum of `r^2`. Each round sets
    `eta = 1 / sqrt(2.2 V)`, adds `r - eta r^2` to the corrected regret `Q`, and plays
    `w ~ eta exp(eta Q)`. An expert with `V = 0` keeps the weight `1 / n`. It needs no tuning and is
    scale-free.

    This is the variant in version 1.2.2 of the R package opera, which differs from that in 1.2.0.
    The published bounds assume a capped rate, so `bound` is None.

    Args:
        n: the number of experts.
        forget: the fraction of `Q` and `V` that is dropped each round, or a list of them for a
            batch. It gives a memory of about `1 / forget` rounds. `V` decays towards 1e-8 of the
            round's largest `r^2`, which keeps the leading expert's rate finite.

    References:
        - Wintenberger (2017). *Optimal Learning with Bernstein Online Aggregation*.

    >>> learner = BOA(2)
    >>> learner.update([0.0, 1.0])
    >>> learner.weights.round(3)
    array([0.794, 0.206])
    """

    def __init__(self, n: int, forget: ArrayLike = 0.0) -> None:
        super().__init__(n)
        self.forget = checks.rates(forget, "forget", zero=True, most=1)
        zeros = dict.fromkeys(("regrets", "squares", "unit", "start", "sums", "least"), 0.0)
        self._start_uniformly("boa", decay=self.forget, **zeros)

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: values for name, values in state.items() if name != "eta"}  # it was always 1


class RegretMatching(ExpertLearner):
    """Regret matching: play in proportion to the positive part of the cumulative regrets `R`.

    It has no learning rate and is scale-free. With `r_t` the vector of regrets in round `t`, regret
    is at most `sqrt(sum norm(r_t)^2)`. For the predictive form it is at most
    `sqrt(2 sum norm(r_t - r_(t-1))^2)`.

    Args:
        n: the number of actions.
        plus: use RM+, which clips the regrets, `R = max(R + r, 0)`, and so reacts sooner.
        predictive: play from `R + r`, with the last regrets `r` as a prediction of the next.

    References:
        - Hart and Mas-Colell (2000). *A Simple Adaptive Procedure Leading to Correlated
          Equilibrium*.
        - Tammelin (2014). *Solving Large Imperfect Information Games Using CFR+*.
        - Farina, Kroer and Sandholm (2021). *Faster Game Solving via Predictive Blackwell
          Approachability: Connecting Regret Matching and Mirror Descent*.

    >>> learner = RegretMatching(3)
    >>> learner.update([0.0, 1.0, 5.0])
    >>> learner.weights.round(3)
    array([0.667, 0.333, 0.   ])
    """

    def __init__(self, n: int, plus: bool = True, predictive: bool = False) -> None:
        super().__init__(n)
        self.plus = checks.flag(plus, "plus")
        self.predictive = checks.flag(predictive, "predictive")
        self._start_uniformly(
            "regret_matching",
            memory=float(not plus),
            optimism=float(predictive),
            regrets=0.0,
            previous=0.0,
            gradient_norm=0.0,
        )

    def _bound(self, fresh: bool) -> Bound:
        return math.sqrt(1 + self.predictive) * self._tree["gradient_norm"] if fresh else None


class OptimisticHedge(ExpertLearner):
    """Hedge with the last loss vector `l` as a prediction of the next.

    It plays `w ~ prior * exp(-eta (L + l))`, where `L` holds the cumulative losses. Regret is at
    most `ln(n) / eta + eta / 8 * sum s_t^2`, where `s_t` is the largest minus the smallest entry of
    `l_t - l_(t-1)`. This is small when the losses vary slowly, as they do in self-play. With a
    prior, `ln(1 / min prior)` replaces `ln(n)`.

    Args:
        n: the number of experts.
        eta: the learning rate, or a list of them for a batch.
        prior: the initial weights, up to a factor. An expert with prior 0 never gains weight.

    References:
        - Rakhlin and Sridharan (2013). *Optimization, Learning, and Games with Predictable
          Sequences*.

    >>> learner = OptimisticHedge(2, eta=math.log(3) / 2)
    >>> learner.update([0.0, 1.0])
    >>> learner.weights
    array([0.75, 0.25])
    """

    def __init__(self, n: int, eta: ArrayLike, prior: ArrayLike | None = None) -> None:
        super().__init__(n)
        self.eta = checks.rates(eta, "eta")
        prior = self._named(prior, "prior")
        self.prior = None if prior is None else check_prior(prior, "prior", self.n)
        arrays = first_sums(self.prior)
        self._start("optimistic_hedge", eta=self.eta, least=0.0, previous=0.0, **arrays)

    def _bound(self, fresh: bool) -> Bound:
        if not fresh:
            return None
        return surprise(self.prior, self.n) / self._tiled(self.eta) + self._tree.bound_sums
