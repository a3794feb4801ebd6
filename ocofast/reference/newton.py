"""The online Newton step."""

import math
from typing import Any

from ocofast.reference.domains import felt, twin
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, norm, plus


class ONS(Learner):
    """w <- argmin eta g . u + (u - w)' A (u - w) / 2, where A = 4 norm(g_1)^2 I + sum g g'."""

    def __init__(self, domain: Any, eta: float | None = None, start: Vector | None = None) -> None:
        self.domain, self.eta = twin(domain), eta
        self.weights = list(self.domain.project([0.0] * domain.dim if start is None else start))
        self.restart(0.0)

    def restart(self, first_norm: float) -> None:
        self.first_norm = first_norm
        n = self.domain.dim
        self.metric = [[4 * first_norm**2 * (i == j) for j in range(n)] for i in range(n)]
        self.summed = [0.0] * n
        self.rate = self.summed_loss = self.summed_ranges = 0.0

    def default_rate(self, g: Vector, span: float) -> float:
        """The typical span, or the rate for any convex loss once regret calls for it."""
        self.summed_loss += dot(self.weights, g)
        self.summed_ranges += span**2
        G = self.summed = plus(self.summed, g)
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
        g = felt(self.domain, g)
        if not (length := norm(g)):
            return
        if length > 1e4 * self.first_norm:
            self.restart(length)
        eta = self.eta or self.default_rate(g, length * self.domain.diameter)
        A = self.metric = [plus(row, g, value) for row, value in zip(self.metric, g, strict=True)]

        # Nesterov's method on the quadratic. The eigenvalues of A lie between these two, so the
        # error falls by a factor e at least every 2 sqrt(largest / least) steps.
        least, largest = 4 * self.first_norm**2, max(sum(map(abs, row)) for row in A)
        root = math.sqrt(largest / least)
        u = ahead = self.weights
        for _ in range(math.ceil(70 * root)):
            move = plus(ahead, self.weights, -1)
            slope = plus([dot(row, move) for row in A], g, eta)
            previous, u = u, list(self.domain.project(plus(ahead, slope, -1 / largest)))
            if u == ahead:
                break
            ahead = plus(u, plus(u, previous, -1), (root - 1) / (root + 1))
        self.weights = u
