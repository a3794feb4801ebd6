"""Learners that treat each coordinate by itself."""

import math
from typing import Any

from ocofast.reference.domains import Reals, twin
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import dot, scaled, sign


class FTRLProximal(Learner):
    def __init__(
        self, dim: int, alpha: float = 0.1, beta: float = 1.0, l1: float = 0.0, l2: float = 0.0
    ) -> None:
        self.domain, self.alpha, self.beta, self.l1, self.l2 = Reals(dim), alpha, beta, l1, l2
        self.weights, self.z, self.n = [0.0] * dim, [0.0] * dim, [0.0] * dim

    def learn(self, g: list[float]) -> None:
        w, z, n = self.weights, self.z, self.n
        for i in range(len(g)):
            z[i] += g[i] - (math.sqrt(n[i] + g[i] ** 2) - math.sqrt(n[i])) / self.alpha * w[i]
            n[i] += g[i] ** 2
            stiffness = (self.beta + math.sqrt(n[i])) / self.alpha + self.l2
            w[i] = -(z[i] - sign(z[i]) * self.l1) / stiffness if abs(z[i]) > self.l1 else 0.0


class AdaGrad(Learner):
    def __init__(self, domain: Any, eta: float | None = None, eps: float = 1e-8) -> None:
        self.domain, self.n = twin(domain), [eps] * domain.dim
        self.weights = self.domain.project([0.0] * domain.dim)
        widths = [b - a for a, b in zip(self.domain.lower, self.domain.upper, strict=True)]
        self.steps = [eta or (D / math.sqrt(2) if math.inf > D else 1.0) for D in widths]

    def learn(self, g: list[float]) -> None:
        for i in range(len(g)):
            self.n[i] += g[i] ** 2
            self.weights[i] -= self.steps[i] * g[i] / math.sqrt(self.n[i]) if g[i] else 0.0
        self.weights = self.domain.project(self.weights)


class CoinBetting(Learner):
    def __init__(self, dim: int) -> None:
        self.domain, self.weights, self.wealth = Reals(dim), [0.0] * dim, [1.0] * dim
        self.summed, self.magnitudes, self.limits = [0.0] * dim, [0.0] * dim, [0.0] * dim
        self.staked, self.credit, self.scale = 0.0, 5, 1.0

    def lower_the_stakes(self, factor: float) -> None:
        self.weights[:], self.wealth[:] = scaled(factor, self.weights), scaled(factor, self.wealth)
        self.scale *= factor

    def learn(self, g: list[float]) -> None:
        w, W, G, S, L = self.weights, self.wealth, self.summed, self.magnitudes, self.limits
        touched = [i for i in range(len(g)) if g[i]]
        if self.staked < 1 and (seen := [i for i in touched if L[i]]):
            loss, calm = dot(w, g), sum(min(L[i] / abs(g[i]), 1.0) for i in seen) / len(seen)
            if loss < 0:
                self.staked += sum(abs(w[i]) * L[i] for i in seen) / sum(W[i] for i in seen)
                self.credit += 4
            elif loss > 0 and self.credit:
                self.credit -= 1
            elif loss > 0 and calm >= 0.1 and self.scale > 1e-60:
                self.lower_the_stakes(0.5)
            if loss > 0 and calm < 0.1:  # an early bet was far too large
                self.lower_the_stakes(calm)
                for i in touched:
                    w[i] = G[i] = S[i] = L[i] = 0.0
                return
        # A coordinate's first limit is scaled up if the others show that this round is quiet.
        loudness = min(1.0, max((abs(g[i]) / L[i] for i in touched if L[i]), default=1.0))
        for i in touched:
            W[i] -= w[i] * max(-L[i], min(g[i], L[i]))
            L[i] = max(L[i], abs(g[i])) if L[i] else abs(g[i]) / loudness
            G[i], S[i] = G[i] + g[i], S[i] + abs(g[i])
            fraction = max(abs(G[i]) - L[i], 0.0) / (S[i] + 10 * L[i])
            w[i] = -sign(G[i]) * fraction * W[i] / L[i]
