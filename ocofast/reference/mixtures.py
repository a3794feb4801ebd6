"""A fixed point, and a learned mixture of learners."""

import copy
import math
from collections.abc import Iterable
from typing import Any

from ocofast.reference.domains import Reals, Simplex, twin
from ocofast.reference.experts import Hedge
from ocofast.reference.losses import Linear, LinearLoss, Loss
from ocofast.reference.protocol import Learner
from ocofast.reference.vectors import Vector, dot


class Constant(Learner):
    def __init__(self, weights: Vector, domain: Any = None) -> None:
        self.weights = list(weights)
        usual = Simplex if min(weights) >= 0 and abs(sum(weights) - 1) < 1e-6 else Reals
        self.domain = usual(len(weights)) if domain is None else twin(domain)

    def learn(self, g: list[float]) -> None:
        pass


class Ensemble(Learner):
    """Each learner faces the loss itself. To the master they are experts."""

    def __init__(self, learners: Iterable[Learner], master: Learner | None = None) -> None:
        self.learners = [copy.deepcopy(learner) for learner in learners]
        self.master = copy.deepcopy(master) or Hedge(len(self.learners))
        self.domain = self.learners[0].domain
        self.mix()

    def mix(self) -> None:
        coordinates = zip(*(learner.weights for learner in self.learners), strict=True)
        self.weights = [dot(self.master.weights, values) for values in coordinates]

    def update(self, gradient: Vector) -> None:
        self.face(Linear([gradient])[0])

    def face(self, loss: Loss) -> float:
        value, gradient = loss(self.weights)
        if isinstance(loss, LinearLoss):  # an adversary answers the mixture, once
            loss = Linear([gradient])[0]
        values = [learner.face(loss) for learner in self.learners]
        least = min(values)
        self.master.update([least if math.isclose(v, least, rel_tol=1e-13) else v for v in values])
        self.rounds += 1
        self.mix()
        return value
