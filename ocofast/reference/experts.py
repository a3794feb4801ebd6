"""Learners on the simplex, for which the gradient holds each expert's loss."""

import math
import random
from typing import Any

from ocofast.reference.domains import Simplex
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, normalized, plus


class Hedge(Learner):
    """w is proportional to prior * exp(-eta L). AdaHedge takes eta = ln(n) / D."""

    def __init__(
        self,
        n: int,
        eta: float | None = None,
        horizon: int | None = None,
        prior: Vector | None = None,
    ) -> None:
        self.domain = Simplex(n)
        self.eta = math.sqrt(2 * math.log(n) / horizon) if horizon else eta
        self.weights = self.prior = normalized([1.0] * n if prior is None else prior)
        self.summed_losses = [0.0] * n
        self.mixability_gap = 0.0

    def rate(self) -> float:
        if self.eta is not None:
            return self.eta
        return -math.log(min(self.prior)) / self.mixability_gap if self.mixability_gap else math.inf

    def masses(self) -> list[float]:
        """prior * exp(-eta (L - min L)). At an infinite rate only the leaders have any."""
        least = min(self.summed_losses)
        return [
            prior * (math.exp(-self.rate() * (loss - least)) if loss > least else 1.0)
            for prior, loss in zip(self.prior, self.summed_losses, strict=True)
        ]

    def soft_minimum(self) -> float:
        """-ln(prior . exp(-eta L)) / eta. A round's mix loss is the rise in this."""
        return min(self.summed_losses) - math.log(sum(self.masses())) / self.rate()

    def learn(self, g: list[float]) -> None:
        before = self.soft_minimum() if self.eta is None else 0.0
        self.summed_losses = plus(self.summed_losses, g)
        if self.eta is None and min(g) < max(g):
            mix_loss = self.soft_minimum() - before
            self.mixability_gap += max(0.0, dot(self.weights, g) - mix_loss)
        self.weights = normalized(self.masses())

    def sample(self, rng: Any = random) -> int:
        remaining = rng.random()
        for expert, weight in enumerate(self.weights):
            if (remaining := remaining - weight) < 0:
                return expert
        return expert
