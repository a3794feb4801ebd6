"""Learners for games: without swap regret, and on the realization plans of a sequential game."""

import copy
import math
from typing import Any

from ocofast.reference.domains import twin
from ocofast.reference.experts import Expert, RegretMatching
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import dot, normalized, scaled


class SwapRegret(Expert):
    """Copy i learns from w_i g, and w is stationary for the chain whose rows they play."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner.domain.dim)
        self.learners = [copy.deepcopy(learner) for _ in range(self.n)]
        self.weights = stationary([each.weights for each in self.learners])

    def learn(self, g: list[float]) -> None:
        for weight, learner in zip(self.weights, self.learners, strict=True):
            learner.update(scaled(weight, g))
        self.weights = stationary([each.weights for each in self.learners])


def stationary(chain: list[list[float]]) -> list[float]:
    """Solve the chain as it is seen outside its last state, then balance that state's flows."""
    *rows, last = chain
    if not rows:
        return [1.0]
    outflow, exits = math.fsum(last[:-1]), normalized(last[:-1])
    rest = stationary([[p + row[-1] * q for p, q in zip(row, exits, strict=False)] for row in rows])
    inflow = dot(rest, [row[-1] for row in rows])
    return normalized([*scaled(outflow, rest), inflow])


class CFR(Learner):
    """Regret matching at each information set, on the loss of an action and of all that follows."""

    def __init__(self, treeplex: Any, plus: bool = True, predictive: bool = False) -> None:
        self.domain = twin(treeplex)
        self.learners = [RegretMatching(n, plus, predictive) for _, _, n in self.domain.infosets]
        self.weights = self.plan()

    def plan(self) -> list[float]:
        plan = [1.0] * self.domain.dim
        for (parent, first, n), learner in zip(self.domain.infosets, self.learners, strict=True):
            plan[first : first + n] = scaled(plan[parent], learner.weights)
        return plan

    def learn(self, g: list[float]) -> None:
        values = list(g)
        pairs = list(zip(self.domain.infosets, self.learners, strict=True))
        for (parent, first, n), learner in reversed(pairs):
            learner.played = learner.weights
            if self.played and self.played[parent]:
                learner.played = normalized(self.played[first : first + n])
            values[parent] += dot(learner.played, values[first : first + n])
            learner.update(values[first : first + n])
        self.weights = self.plan()
