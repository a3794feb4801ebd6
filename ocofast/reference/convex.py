"""Learners on any convex domain."""

import math
from typing import Any

from ocofast.reference import exact
from ocofast.reference.domains import CappedSimplex, Simplex, felt, twin
from ocofast.reference.experts import Hedge
from ocofast.reference.losses import Linear, LinearLoss, Loss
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
        g = felt(self.domain, g)
        self.squared_norms += dot(g, g)
        if self.eta is not None:
            step = self.eta / self.rounds**self.decay
        else:
            step = self.domain.diameter / math.sqrt(2 * self.squared_norms or math.inf)
        self.weights = list(self.domain.project(plus(self.weights, g, -step)))


class Leader(Learner):
    """An exact leader takes the closed form in `learn` for as long as all its losses are linear."""

    def __init__(self, domain: Any, exact: bool) -> None:
        self.domain, self.exact, self.curved = twin(domain), exact, False
        self.past: list[Loss] = []

    def update(self, gradient: Vector) -> None:
        self.face(Linear([gradient])[0])

    def face(self, loss: Loss) -> float:
        value, gradient = loss(self.weights)
        linear = isinstance(loss, LinearLoss) or not self.exact
        self.past.append(Linear([gradient])[0] if linear else loss)
        self.curved |= not linear
        if self.curved:
            self.rounds += 1
            self.weights = exact.leader(self.domain, self.past + self.penalties(gradient))
        else:
            super().update(gradient)
        return value

    def penalties(self, g: Vector) -> list[Loss]:
        """What is minimized beside the past, once this gradient has been seen."""
        return []


class FTL(Leader):
    """w minimizes the sum of the losses. If they are linear, that is G . w."""

    def __init__(self, domain: Any) -> None:
        super().__init__(domain, exact=True)
        self.curved = not hasattr(self.domain, "leader")
        self.gradients: list[list[float]] = []
        self.weights = list(self.domain.project([0.0] * domain.dim))

    def learn(self, g: list[float]) -> None:
        self.gradients.append(g)
        self.weights = self.domain.leader(list(map(math.fsum, zip(*self.gradients, strict=True))))


class FTRL(Leader):
    """w minimizes G . w + R(w) / eta; if `exact`, with the losses themselves in place of G . w."""

    def __init__(
        self,
        domain: Any,
        regularizer: str = "euclidean",
        eta: float | None = None,
        start: Vector | None = None,
        exact: bool = False,
    ) -> None:
        super().__init__(domain, exact)
        self.eta, self.entropic = eta, regularizer == "entropy"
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
            if isinstance(self.domain, CappedSimplex):
                return self.domain.rescale([p * math.exp(-eta * G) for p, G in pairs])
            return list(self.domain.project([p * math.exp(-eta * G - 1) for p, G in pairs]))
        return list(self.domain.project(plus(self.start, self.summed, -eta)))

    def reach(self) -> float:
        """The default rate is this over the root of the summed squared norms of the gradients."""
        domain = self.domain
        if not self.entropic:
            return domain.diameter / 2 if domain.diameter < math.inf else 1.0
        if self.hedge:
            return math.sqrt(math.log(sum(self.start) / min(p for p in self.start if p)))
        if isinstance(domain, CappedSimplex):  # entropy lies below its chords from 0 to the caps
            chords = [math.log(c / p) for c, p in zip(domain.upper, self.start, strict=True)]
            height = dot(chords, domain.leader(scaled(-1, chords)))
            height -= sum(map(entropy, self.leader(0.0), self.start))
            return math.sqrt(max(height, 0.0) / max(domain.upper))
        ends = zip(domain.lower, domain.upper, self.leader(0.0), self.start, strict=True)
        height = sum(max(entropy(a, p), entropy(b, p)) - entropy(w, p) for a, b, w, p in ends)
        return math.sqrt(height / max(domain.upper))

    def learn(self, g: list[float]) -> None:
        g = felt(self.domain, g)
        self.summed, self.squared_norms = plus(self.summed, g), self.squared_norms + dot(g, g)
        if self.hedge:
            self.hedge.update(g)
            self.weights = self.leader(0.0)
        else:
            self.weights = self.leader(self.rate())

    def rate(self) -> float:
        return self.eta or self.reach() / math.sqrt(self.squared_norms or math.inf)

    def penalties(self, g: Vector) -> list[Loss]:
        g = felt(self.domain, g)
        self.squared_norms += dot(g, g)
        weight = 1 / (self.rate() or 1.0)

        def regularizer(w: Vector) -> tuple[float, list[float]]:
            if not self.entropic:
                offset = plus(w, self.start, -1)
                return weight * dot(offset, offset) / 2, scaled(weight, offset)
            slopes = [math.log(max(v, 1e-300) / p) + 1 for v, p in zip(w, self.start, strict=True)]
            return weight * sum(map(entropy, w, self.start)), scaled(weight, slopes)

        return [regularizer]


def entropy(w: float, prior: float) -> float:
    return w * math.log(w / prior) if w else 0.0
