"""Learners on the simplex, for which the gradient holds each expert's loss."""

import math
import random
from typing import Any

from ocofast.reference.domains import Simplex
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, normalized, plus, scaled, softmax


class Expert(Learner):
    def __init__(self, n: int) -> None:
        self.domain, self.n, self.weights = Simplex(n), n, [1 / n] * n

    def regrets(self, g: Vector) -> list[float]:
        """Against each expert, in this round."""
        return [dot(self.played or self.weights, [other - loss for other in g]) for loss in g]

    def sample(self, rng: Any = random) -> int:
        remaining = rng.random()
        for expert, weight in enumerate(self.weights):
            if (remaining := remaining - weight) < 0:
                return expert
        return expert


class Hedge(Expert):
    """w is proportional to prior * exp(-eta L). AdaHedge takes eta = ln(n) / D."""

    def __init__(
        self,
        n: int,
        eta: float | None = None,
        horizon: int | None = None,
        prior: Vector | None = None,
    ) -> None:
        super().__init__(n)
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


class OptimisticHedge(Expert):
    """Hedge that counts the last loss twice."""

    def __init__(self, n: int, eta: float, prior: Vector | None = None) -> None:
        super().__init__(n)
        self.eta, self.summed_losses = eta, [0.0] * n
        self.weights = self.prior = normalized([1.0] * n if prior is None else prior)

    def learn(self, g: list[float]) -> None:
        self.summed_losses = plus(self.summed_losses, g)
        tilts = softmax(scaled(-self.eta, plus(self.summed_losses, g)))
        self.weights = normalized([p * tilt for p, tilt in zip(self.prior, tilts, strict=True)])


class FixedShare(Expert):
    """v ~ w exp(-eta g), then w = alpha / n + (1 - alpha) v."""

    def __init__(self, n: int, eta: float, alpha: float) -> None:
        super().__init__(n)
        self.eta, self.alpha = eta, alpha

    def learn(self, g: list[float]) -> None:
        tilts = softmax(scaled(-self.eta, g))
        tilted = normalized([w * tilt for w, tilt in zip(self.weights, tilts, strict=True)])
        self.weights = [self.alpha / self.n + (1 - self.alpha) * v for v in tilted]


class RegretMatching(Expert):
    """w ~ max(R, 0). The plus form keeps R at 0 or above; the predictive one adds r again."""

    def __init__(self, n: int, plus: bool = True, predictive: bool = False) -> None:
        super().__init__(n)
        self.floor, self.predictive, self.summed = 0.0 if plus else -math.inf, predictive, [0.0] * n

    def learn(self, g: list[float]) -> None:
        r = self.regrets(g)
        self.summed = [max(R, self.floor) for R in plus(self.summed, r)]
        self.weights = normalized([max(R, 0.0) for R in plus(self.summed, r, self.predictive)])


class MLPoly(Expert):
    """w ~ max(R, 0) / (B + V), where R sums r, V sums r^2, and B is the largest r^2."""

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self.summed, self.squares, self.largest = [0.0] * n, [0.0] * n, 0.0

    def learn(self, g: list[float]) -> None:
        r = self.regrets(g)
        self.summed, self.squares = plus(self.summed, r), plus(self.squares, [x * x for x in r])
        self.largest = max(self.largest, *(x * x for x in r))
        pairs = zip(self.summed, self.squares, strict=True)
        self.weights = normalized([R / (self.largest + V) if R > 0 else 0.0 for R, V in pairs])


class BOA(Expert):
    """eta = 1 / sqrt(2.2 V), Q += r - eta r^2 and w ~ eta exp(eta Q); but 1 / n while V = 0."""

    def __init__(self, n: int, forget: float = 0.0) -> None:
        super().__init__(n)
        self.forget = forget
        self.corrected, self.squares = [0.0] * n, [0.0] * n

    def learn(self, g: list[float]) -> None:
        scores, regrets = {}, self.regrets(g)
        floor = 1e-8 * max(r * r for r in regrets)
        for k, r in enumerate(regrets):
            if self.squares[k] and floor:
                self.corrected[k] *= 1 - self.forget
                self.squares[k] += self.forget * (floor - self.squares[k])
            self.squares[k] += r * r
            if self.squares[k]:
                eta = 1 / math.sqrt(2.2 * self.squares[k])
                self.corrected[k] += r - eta * r * r
                scores[k] = math.log(eta) + eta * self.corrected[k]
        shares = dict(zip(scores, softmax(list(scores.values()) or [0.0]), strict=False))
        self.weights = [
            (len(scores) * shares[k] if k in shares else 1) / self.n for k in range(self.n)
        ]
