"""Going on from a learner's state with more features, other rates or edited weights."""

from typing import Any

import numpy as np

from ocofast._estimators.templates import fresh_like, rates_of
from ocofast._util.checks import Floats
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal


def continued(learner: Learner, template: Learner, dim: int) -> Learner:
    """A learner with the template's rates that goes on from this one, which is of the same class.

    It is as if any further coordinates had always had zero gradients.
    """
    successor, rates = fresh_like(template, dim), rates_of(template)
    for name in learner._tree.names:
        if name not in rates or rates[name] == rates_of(learner)[name]:
            field = learner._tree[name]
            successor._tree[name][tuple(map(slice, field.shape))] = field
    successor._tree["age"][...] = learner.rounds
    return successor


def retuned(learner: Learner, template: Learner) -> Learner:
    """A learner like the template, that goes on from this one's weights."""
    dim, weights = learner.domain.dim, learner.weights
    if type(template) is not type(learner):
        successor = fresh_like(template, dim)
        successor._tree["age"][...] = learner.rounds
        return moved(successor, weights)
    successor = continued(learner, template, dim)
    if isinstance(learner, FTRLProximal):
        # Its weights follow from its sums. New rates must not move them, though new penalties do.
        successor._tree["sums"][0] -= weights * (
            _inverse_rates(successor) - _inverse_rates(learner)
        )
        successor.update(np.zeros(dim))
        successor._tree["age"][...] = learner.rounds
    elif isinstance(learner, AdaGrad):  # its sums of squares began at eps
        magnitudes = successor._tree["magnitudes"]
        gathered = np.maximum(magnitudes**2 - learner.eps, 0)
        magnitudes[...] = np.sqrt(gathered + rates_of(template)["eps"])
    return successor


def moved(learner: Learner, weights: Floats) -> Learner:
    """A copy of the learner that goes on from these weights."""
    successor, changed = learner.copy(), weights != learner.weights
    point = successor._tree["point"][0]
    point[changed] = weights[changed] / learner._tree["scale"][0]
    # These two work their point out anew each round, so what it follows from must agree.
    if isinstance(learner, FTRLProximal):
        sums = -weights * (_inverse_rates(learner) + learner.l2) - np.sign(weights) * learner.l1
        np.copyto(successor._tree["sums"][0], sums, where=changed)
    elif isinstance(learner, CoinBetting):
        _fund_bets(successor, changed)
    return successor


def _fund_bets(learner: Learner, changed: Any) -> None:
    """Give these coordinates the lead of gradients, and the wealth, for which they bet as now."""
    point, sums, magnitudes, limits, wealth = (
        learner._tree[name][0] for name in ("point", "sums", "magnitudes", "limits", "wealth")
    )
    leads, bets = np.maximum(np.abs(sums), 2), changed & (point != 0)
    np.copyto(sums, -np.sign(point) * leads, where=changed)
    np.maximum(magnitudes, leads, out=magnitudes, where=bets)
    limits[bets & (limits == 0)] = 1
    np.copyto(wealth, np.abs(point) * limits * (magnitudes + 10) / (leads - 1), where=bets)
    learner._tree["staked"][...] = 1  # these are no first bets, to be judged too high


def _inverse_rates(learner: Any) -> Floats:
    return (learner.beta + learner._tree["magnitudes"][0]) / learner.alpha
