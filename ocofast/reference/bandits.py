"""Bandits: `action = select(rng)`, then `update(action, loss)`. `rng` is a NumPy Generator."""

import math
from typing import Any

from ocofast.reference.convex import OGD
from ocofast.reference.domains import Box, CappedSimplex, L1Ball, Polytope, Reals, Simplex
from ocofast.reference.experts import Expert
from ocofast.reference.vectors import Vector, norm, normalized, plus, scaled, softmax


class Arm(int):
    probability: float  # when it was drawn


class Probe(list[float]):
    direction: list[float]
    radius: float


class Arms(Expert):
    def __init__(self, n: int, loss_range: Vector = (0.0, 1.0)) -> None:
        super().__init__(n)
        self.loss_range, self.estimates = loss_range, [0.0] * n

    def select(self, rng: Any) -> Arm:
        arm = Arm(self.sample(rng))
        arm.probability = self.weights[arm]
        return arm

    def update(self, action: int, loss: float, probability: float | None = None) -> None:  # type: ignore[override]
        if probability is None:
            probability = action.probability if isinstance(action, Arm) else self.weights[action]
        self.rounds += 1
        baselines = self.baselines(self.rounds)
        self.estimates = plus(self.estimates, baselines)
        surprise = in_unit_range(loss, self.loss_range) - baselines[action]
        self.estimates[action] += surprise / probability
        self.weights = self.distribution(self.rounds + 1)

    def baselines(self, t: int) -> list[float]:
        return [0.0] * self.n

    def distribution(self, t: int) -> list[float]:
        raise NotImplementedError


def in_unit_range(loss: float, loss_range: Vector) -> float:
    return (loss - loss_range[0]) / (loss_range[1] - loss_range[0])


class Exp3(Arms):
    def __init__(self, n: int, eta: float | None = None, loss_range: Vector = (0.0, 1.0)) -> None:
        super().__init__(n, loss_range)
        self.eta = eta

    def distribution(self, t: int) -> list[float]:
        eta = self.eta or math.sqrt(math.log(self.n) / (self.n * t))
        return softmax(scaled(-eta, self.estimates))


class TsallisINF(Arms):
    def __init__(
        self, n: int, loss_range: Vector = (0.0, 1.0), *, reduced_variance: bool = False
    ) -> None:
        super().__init__(n, loss_range)
        self.reduced_variance = reduced_variance

    def baselines(self, t: int) -> list[float]:
        played = self.played or self.weights
        return [0.5 if self.reduced_variance and w >= 16 / t else 0.0 for w in played]

    def distribution(self, t: int) -> list[float]:
        """w = 4 / (eta (L + v))^2, with the v that makes it sum to one, found by bisection."""
        eta = (4 if self.reduced_variance else 2) / math.sqrt(t)
        low, high = -min(self.estimates), 2 * math.sqrt(self.n) / eta - min(self.estimates)
        for _ in range(60):
            v = (low + high) / 2
            weights = [4 / (eta * (L + v)) ** 2 for L in self.estimates]
            low, high = (v, high) if sum(weights) > 1 else (low, v)
        return normalized(weights)


class BanditGD(OGD):
    """Descend on k / delta * (loss - mean loss) * u, where u is the direction of the probe."""

    def __init__(
        self,
        domain: Any,
        eta: float | None = None,
        delta: float | None = None,
        loss_range: Vector = (0.0, 1.0),
    ) -> None:
        super().__init__(domain, eta)
        self.delta, self.loss_range, self.mean_loss = delta, loss_range, 0.5
        self.freedom = domain.dim - isinstance(self.domain, Simplex | CappedSimplex)
        self.centre, self.inradius = largest_ball(self.domain)
        self.weights = self.centre

    def sphere(self) -> tuple[list[float], float]:
        """The centre and the radius of the sphere on which the action lies."""
        first = self.inradius / 2 if self.inradius < math.inf else 0.5
        delta = self.delta or first / (self.rounds + 1) ** 0.25
        return plus(self.weights, plus(self.centre, self.weights, -1), delta / self.inradius), delta

    def select(self, rng: Any) -> Probe:
        u = [rng.standard_normal() for _ in self.weights]
        if isinstance(self.domain, Simplex | CappedSimplex):
            u = [value - sum(u) / len(u) for value in u]
        centre, delta = self.sphere()
        probe = Probe(plus(centre, u, delta / norm(u)))
        probe.direction, probe.radius = scaled(1 / norm(u), u), delta
        return probe

    def update(self, action: Vector, loss: float) -> None:  # type: ignore[override]
        if isinstance(action, Probe):
            u, delta = action.direction, action.radius
        else:
            centre, delta = self.sphere()
            u = scaled(1 / delta, plus(action, centre, -1))
        surprise = in_unit_range(loss, self.loss_range) - self.mean_loss
        super().update(scaled(self.freedom * surprise / delta, u))
        self.mean_loss += surprise / self.rounds


def largest_ball(domain: Any) -> tuple[list[float], float]:
    n = domain.dim
    if isinstance(domain, Reals):
        return [0.0] * n, math.inf
    if isinstance(domain, Box):
        widths = plus(domain.upper, domain.lower, -1)
        return plus(domain.lower, widths, 0.5), min(widths) / 2
    if isinstance(domain, Polytope):
        return domain.largest_ball()
    if isinstance(domain, CappedSimplex):
        margin = min(
            min(domain.upper) / 2, domain.radius / n, (sum(domain.upper) - domain.radius) / n
        )
        rest = normalized([cap - 2 * margin for cap in domain.upper])
        return plus([margin] * n, rest, domain.radius - n * margin), margin * math.sqrt(n / (n - 1))
    if isinstance(domain, Simplex):
        return [domain.radius / n] * n, domain.radius / math.sqrt(n * (n - 1))
    return [0.0] * n, domain.radius / (math.sqrt(n) if isinstance(domain, L1Ball) else 1)
