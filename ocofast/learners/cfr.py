"""Counterfactual regret minimization."""

import math
from typing import Any

import numpy as np

from ocofast._util import checks
from ocofast._util.saving import saved_array
from ocofast.domains.treeplex import Indices, Treeplex
from ocofast.learners.base import Bound, Learner


class CFR(Learner):
    """Counterfactual regret minimization: regret matching at each information set.

    An action's counterfactual loss is its entry of the gradient, plus the expected losses of the
    information sets that follow it. Regret is at most the sum of the `RegretMatching` bounds over
    the information sets. There is no learning rate, and the learner is scale-free. CFR+ is
    `self_play` of two such learners with `alternate=True, average=1`.

    Args:
        treeplex: the player's information sets. `weights` is a realization plan.
        plus: use RM+, which clips the cumulative regrets at zero.
        predictive: use each information set's last regrets as a prediction of its next.

    References:
        - Zinkevich, Johanson, Bowling and Piccione (2007). *Regret Minimization in Games with
          Incomplete Information*.
        - Tammelin (2014). *Solving Large Imperfect Information Games Using CFR+*.
        - Farina, Kroer and Sandholm (2021). *Faster Game Solving via Predictive Blackwell
          Approachability: Connecting Regret Matching and Mirror Descent*.

    >>> learner = CFR(Treeplex([(0, 1, 2), (1, 3, 2)]))
    >>> learner.update([0.0, 0.0, 1.0, 1.0, 0.0])
    >>> learner.weights
    array([1., 1., 0., 0., 1.])
    """

    def __init__(self, treeplex: Treeplex, plus: bool = True, predictive: bool = False) -> None:
        if not isinstance(treeplex, Treeplex):
            raise TypeError(f"treeplex must be a Treeplex, not {treeplex!r:.80}")
        self.domain = self.treeplex = treeplex
        self.plus = checks.flag(plus, "plus")
        self.predictive = checks.flag(predictive, "predictive")
        sequences = _sequences_in_groups(treeplex)
        self._start(
            "cfr",
            memory=float(not plus),
            optimism=float(predictive),
            behaviour=treeplex._behaviour(np.ones(treeplex.dim))[None, sequences],
            regrets=(1, len(sequences)),
            previous=(1, len(sequences)),
            surprise_norms=(1, treeplex._groups.size),
        )

    def _bound(self, fresh: bool) -> Bound:
        if not fresh:
            return None
        norms = self._in_order("surprise_norms", self.treeplex._groups.ravel())
        return math.sqrt(1 + self.predictive) * norms.sum(axis=1)

    # The groups depend on the instruction set, so the state is saved in the treeplex's own order.

    def _orders(self) -> dict[str, Indices]:
        orders = dict.fromkeys(
            ("behaviour", "regrets", "previous"), _sequences_in_groups(self.treeplex) - 1
        )
        return {**orders, "surprise_norms": self.treeplex._groups.ravel()}

    def _in_order(self, name: str, order: Indices) -> Any:
        values = np.empty((self._tree.members, order.max(initial=-1) + 1))
        values[:, order] = self._tree[name][:, 0]
        return values

    def _state(self) -> dict[str, Any]:
        state = {name: self._in_order(name, order) for name, order in self._orders().items()}
        return {**state, "point": self._tree["point"].copy()}

    def _load(self, state: dict[str, Any]) -> None:
        tree = self._tree
        for name, order in self._orders().items():
            shape = tree.members, order.max(initial=-1) + 1
            tree[name][:, 0] = saved_array(state[name], name, shape)[:, order]
        tree["point"][...] = saved_array(state["point"], "point", tree["point"].shape)
        if not self.domain.contains(tree["point"]).all():
            raise ValueError(f"its weights are not in {self.domain!r}")


def _sequences_in_groups(treeplex: Treeplex) -> Indices:
    """In the order of the rule's fields: by group, then by action, then by lane."""
    _, firsts, counts = treeplex.infosets.T
    actions = counts[treeplex._groups[:, 0]]
    steps = np.arange(actions.sum()) - (actions.cumsum() - actions).repeat(actions)
    return (firsts[treeplex._groups].repeat(actions, axis=0) + steps[:, None]).ravel()
