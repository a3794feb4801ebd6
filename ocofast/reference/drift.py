"""Learners for worlds that change."""

import copy
import math
from typing import Any

from ocofast.reference.domains import felt, twin
from ocofast.reference.losses import Linear, LinearLoss, Loss
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, norm, normalized, plus


class OptimisticOGD(Learner):
    """Play project(z - eta m), and then z <- project(z - eta g)."""

    factor = 1.0  # on the adaptive step

    def __init__(self, domain: Any, eta: float | None = None, start: Vector | None = None) -> None:
        self.domain, self.eta = twin(domain), eta
        self.weights = list(self.domain.project([0.0] * domain.dim if start is None else start))
        self.z, self.hint, self.squared_errors = self.weights, [0.0] * domain.dim, 0.0

    def update(self, gradient: Vector, hint: Vector | None = None) -> None:
        self.rounds += 1
        g = felt(self.domain, list(gradient))
        self.squared_errors += norm(plus(g, self.hint, -1)) ** 2
        self.hint = g if hint is None else felt(self.domain, list(hint))
        self.squared_errors = self.squared_errors or dot(self.hint, self.hint)
        adapted = self.domain.diameter / math.sqrt(2 * self.squared_errors or math.inf)
        step = self.eta or self.factor * adapted
        self.z = list(self.domain.project(plus(self.z, g, -step)))
        self.weights = list(self.domain.project(plus(self.z, self.hint, -step)))


def mixed(shares: Vector, members: list[Any]) -> list[float]:
    return [dot(shares, values) for values in zip(*(m.weights for m in members), strict=True)]


def linearized(domain: Any, g: Vector, members: list[Any]) -> list[float] | None:
    """Each member's g . w, or None if those differ only by rounding."""
    losses = [dot(felt(domain, list(g)), member.weights) for member in members]
    return losses if max(losses) - min(losses) > 1e-13 * abs(min(losses)) else None


class Ader(Learner):
    """AdaHedge over OGD at the steps 2^i D / sqrt(2 sum norm(g)^2), with i from -3 to log4(t)."""

    optimistic = False

    def __init__(self, domain: Any, horizon: int | None = None) -> None:
        self.domain, self.horizon = twin(domain), horizon
        self.members = [OptimisticOGD(domain)]  # with a hint of zero, that is OGD
        self.members[0].factor = 2.0**-3
        self.prior, self.summed_losses, self.mixability_gap = [1.0], [0.0], 0.0
        self.grow()

    def grow(self) -> None:
        while 4 ** (len(self.members) - 4) < (self.horizon or self.rounds + 1):
            n = len(self.members)
            self.members.append(copy.copy(self.members[-1]))
            self.members[-1].factor *= 2
            self.prior[-1:] = 1 / (n * (n + 1)), 1 / (n + 1)
            self.summed_losses.append(self.summed_losses[-1])
        self.weights = mixed(normalized(self.masses()), self.members)

    def rate(self) -> float:
        return math.log(20) / self.mixability_gap if self.mixability_gap else math.inf

    def masses(self) -> list[float]:
        least = min(self.summed_losses)
        return [
            prior * (math.exp(-self.rate() * (loss - least)) if loss > least else 1.0)
            for prior, loss in zip(self.prior, self.summed_losses, strict=True)
        ]

    def soft_minimum(self) -> float:
        return min(self.summed_losses) - math.log(sum(self.masses())) / self.rate()

    def learn(self, g: list[float]) -> None:
        if losses := linearized(self.domain, g, self.members):
            expected, before = dot(normalized(self.masses()), losses), self.soft_minimum()
            self.summed_losses = plus(self.summed_losses, losses)
            self.mixability_gap += max(0.0, expected - (self.soft_minimum() - before))
        for member in self.members:
            member.update(g, None if self.optimistic else [0.0] * len(g))
        self.grow()


class Sword(Ader):
    optimistic = True


class StronglyAdaptive(Learner):
    """AdaNormalHedge over a permanent copy, and copies that restart every 16, 32, ... rounds."""

    def __init__(self, learner: Any) -> None:
        self.learner, self.domain = copy.deepcopy(learner), learner.domain
        self.members, self.largest = [copy.deepcopy(learner)], 0.0
        self.prior, self.regrets, self.sizes = [1.0], [0.0], [0.0]
        self.shares, self.weights = [1.0], list(learner.weights)

    def update(self, gradient: Vector) -> None:
        self.face(Linear([gradient])[0])

    def face(self, loss: Loss) -> float:
        value, g = loss(self.weights)
        if losses := linearized(self.domain, g, self.members):
            self.charge([dot(self.shares, losses) - each for each in losses])
        for member in self.members:
            member.face(Linear([g])[0] if isinstance(loss, LinearLoss) else loss)
        self.rounds += 1
        t, k = self.rounds + 1, 1
        while t % (length := 8 * 2**k) == 0:
            self.members[k : k + 1] = [copy.deepcopy(self.learner)]
            self.prior[k : k + 1] = [length / t]
            self.regrets[k : k + 1] = self.sizes[k : k + 1] = [0.0]
            k += 1
        experts = zip(self.prior, self.regrets, self.sizes, strict=True)
        self.shares = normalized([prior * self.weight(R, C) for prior, R, C in experts])
        self.weights = mixed(self.shares, self.members)
        return value

    def charge(self, regrets: list[float]) -> None:
        """A round that sets a record is scaled down to the last one."""
        before, self.largest = self.largest, max(self.largest, *map(abs, regrets))
        self.regrets = plus(self.regrets, regrets, before / self.largest)
        self.sizes = plus(self.sizes, list(map(abs, regrets)), before / self.largest)

    def weight(self, regret: float, size: float) -> float:
        R, C = regret / (self.largest or 1), size / (self.largest or 1)
        above, below = (math.exp(max(R + step, 0) ** 2 / (3 * (C + 1))) for step in (1, -1))
        return max(above - below, 1e-100)
