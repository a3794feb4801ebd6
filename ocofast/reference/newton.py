"""The online Newton step."""

import math
from typing import Any

from ocofast.reference.domains import Simplex, twin
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, norm, plus, scaled


class ONS(Learner):
    """w <- argmin eta g . u + (u - w)' A (u - w) / 2, where A = 4 norm(g_1)^2 I + sum g g'."""

    def __init__(self, domain: Any, eta: float | None = None, start: Vector | None = None) -> None:
        self.domain, self.eta = twin(domain), eta
        self.weights = list(self.domain.project([0.0] * domain.dim if start is None else start))
        self.restart(0.0)

    def restart(self, first_norm: float) -> None:
        self.first_norm = first_norm
        self.gradients: list[list[float]] = []
        self.rate = self.summed_loss = self.summed_ranges = 0.0

    def default_rate(self, span: float) -> float:
        """The typical span, or the rate for any convex loss once regret calls for it."""
        self.summed_loss += dot(self.weights, self.gradients[-1])
        self.summed_ranges += span**2
        G = [sum(column) for column in zip(*self.gradients, strict=True)]
        if hasattr(self.domain, "leader"):
            lowest = dot(G, self.domain.leader(G))
        else:
            lowest = dot(G, self.weights) - self.domain.diameter * norm(G)
        complexity = self.domain.dim * math.log(self.rounds + 1)
        if self.summed_loss - lowest > math.sqrt(self.summed_ranges * complexity):
            self.rate = max(self.rate, math.sqrt(self.summed_ranges / complexity))
        self.rate = max(self.rate, math.sqrt(self.summed_ranges / self.rounds))
        return self.rate

    def learn(self, g: list[float]) -> None:
        if not (length := norm(g)):
            return
        if length > 1e4 * self.first_norm:
            self.restart(length)
        if isinstance(self.domain, Simplex):  # no move along it feels a common shift
            g = [value - sum(g) / len(g) for value in g]
        self.gradients.append(g)
        eta = self.eta or self.default_rate(length * self.domain.diameter)

        # Projected gradient descent on the quadratic, until it stands still.
        smoothness = 4 * self.first_norm**2 + sum(dot(past, past) for past in self.gradients)
        u = self.weights
        for _ in range(100_000):
            move = plus(u, self.weights, -1)
            slope = plus(scaled(eta, g), move, 4 * self.first_norm**2)
            for past in self.gradients:
                slope = plus(slope, past, dot(past, move))
            u, previous = list(self.domain.project(plus(u, slope, -1 / smoothness))), u
            if norm(plus(u, previous, -1)) <= 1e-14 * norm(u):
                break
        self.weights = u
