"""Learners on any convex domain."""

import math
from typing import Any

from ocofast.reference.domains import Simplex, twin
from ocofast.reference.experts import Hedge
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, plus, scaled


class OGD(Learner):
    """w <- project(w - eta_t g)"""

    def __init__(
        self, domain: Any, eta: float | None = None, decay: float = 0.0, start: Vector | None = None
    ) -> None:
        self.domain, self.eta, self.decay = twin(domain), eta, decay
        self.weights = list(self.domain.project([0.0] * domain.dim if start is None else start))
        self.squared_norms = 0.0

    def learn(self, g: list[float]) -> None:
        self.squared_norms += dot(g, g)
        if self.eta is not None:
            step = self.eta / self.rounds**self.decay
        else:
            step = self.domain.diameter / math.sqrt(2 * self.squared_norms or math.inf)
        self.weights = list(self.domain.project(plus(self.weights, g, -step)))


class FTL(Learner):
    """w minimizes G . w, where G is the sum of the gradients."""

    def __init__(self, domain: Any) -> None:
        self.domain = twin(domain)
        self.gradients: list[list[float]] = []
        self.weights = list(self.domain.project([0.0] * domain.dim))

    def learn(self, g: list[float]) -> None:
        self.gradients.append(g)
        self.weights = self.domain.leader(list(map(math.fsum, zip(*self.gradients, strict=True))))


class FTRL(Learner):
    """w minimizes G . w + R(w) / eta."""

    def __init__(
        self,
        domain: Any,
        regularizer: str = "euclidean",
        eta: float | None = None,
        start: Vector | None = None,
    ) -> None:
        self.domain, self.eta, self.entropic = twin(domain), eta, regularizer == "entropy"
        self.start = [float(self.entropic)] * domain.dim if start is None else list(start)
        self.summed, self.squared_norms = [0.0] * domain.dim, 0.0
        is_hedge = self.entropic and isinstance(self.domain, Simplex)
        self.hedge = Hedge(domain.dim, eta, prior=start) if is_hedge else None
        self.weights = self.leader(0.0)

    def leader(self, eta: float) -> list[float]:
        if self.hedge:
            return scaled(self.domain.radius, self.hedge.weights)
        if self.entropic:
            pairs = zip(self.start, self.summed, strict=True)
            return list(self.domain.project([p * math.exp(-eta * G - 1) for p, G in pairs]))
        return list(self.domain.project(plus(self.start, self.summed, -eta)))

    def reach(self) -> float:
        """The default rate is this over the root of the summed squared norms of the gradients."""
        domain = self.domain
        if not self.entropic:
            return domain.diameter / 2 if domain.diameter < math.inf else 1.0
        ends = zip(domain.lower, domain.upper, self.leader(0.0), self.start, strict=True)
        height = sum(max(entropy(a, p), entropy(b, p)) - entropy(w, p) for a, b, w, p in ends)
        return math.sqrt(height / max(domain.upper))

    def learn(self, g: list[float]) -> None:
        self.summed, self.squared_norms = plus(self.summed, g), self.squared_norms + dot(g, g)
        if self.hedge:
            self.hedge.update(g)
            self.weights = self.leader(0.0)
        else:
            eta = self.eta or self.reach() / math.sqrt(self.squared_norms or math.inf)
            self.weights = self.leader(eta)


def entropy(w: float, prior: float) -> float:
    return w * math.log(w / prior) if w else 0.0
