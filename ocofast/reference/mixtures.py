"""A fixed point, and a learned mixture of learners."""

import copy
import math
from collections.abc import Iterable
from typing import Any

from ocofast.reference.domains import Reals, Simplex, twin
from ocofast.reference.experts import Hedge
from ocofast.reference.losses import Linear, LinearLoss, Loss
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot, norm


class Constant(Learner):
    def __init__(self, weights: Vector, domain: Any = None) -> None:
        self.weights = list(weights)
        usual = Simplex if min(weights) >= 0 and abs(sum(weights) - 1) < 1e-6 else Reals
        self.domain = usual(len(weights)) if domain is None else twin(domain)

    def learn(self, g: list[float]) -> None:
        pass


class Ensemble(Learner):
    """The learners are the master's experts. They face the loss, or its tangent at the mixture."""

    def __init__(
        self,
        learners: Iterable[Learner],
        master: Learner | None = None,
        shared_gradient: bool = False,
    ) -> None:
        self.learners = [copy.deepcopy(learner) for learner in learners]
        self.master = copy.deepcopy(master) or Hedge(len(self.learners))
        self.domain, self.shared_gradient = self.learners[0].domain, shared_gradient
        self.mix()

    def mix(self) -> None:
        coordinates = zip(*(learner.weights for learner in self.learners), strict=True)
        self.weights = [dot(self.master.weights, values) for values in coordinates]

    def update(self, gradient: Vector) -> None:
        self.face(Linear([gradient])[0])

    def face(self, loss: Loss) -> float:
        value, gradient = loss(self.weights)
        if self.shared_gradient or isinstance(loss, LinearLoss):  # an adversary answers only once
            loss = Linear([gradient])[0]
        points = [learner.weights for learner in self.learners]
        tied = all(math.dist(w, points[0]) <= 1e-13 * norm(w) for w in points)
        values = [learner.face(loss) for learner in self.learners]
        tied |= all(math.isclose(each, values[0], rel_tol=1e-14) for each in values)
        self.master.update([value] * len(values) if tied else values)  # rounding is no signal
        self.rounds += 1
        self.mix()
        return value
