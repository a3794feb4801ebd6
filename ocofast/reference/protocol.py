"""The game: the learner picks a point, then sees the loss."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ocofast.reference.losses import Linear, Loss
from ocofast.reference.vectors import Vector


class Learner:
    domain: Any
    weights: list[float]
    played: list[float] | None = None  # the weights of the round, if it is learned from late
    rounds = 0

    def update(self, gradient: Vector) -> None:
        self.rounds += 1
        self.learn([float(value) for value in gradient])

    def learn(self, g: list[float]) -> None:
        """Set `weights` for the next round. `rounds` already counts this one."""
        raise NotImplementedError

    def face(self, loss: Loss) -> float:
        """Play one round, and return its loss."""
        value, gradient = loss(self.weights)
        self.update(gradient)
        return value


class Result(NamedTuple):
    total_loss: float
    losses: list[float]
    weights: list[list[float]]


def run(learner: Learner, losses: Iterable[Loss | Vector]) -> Result:
    values, points = [], []
    for loss in losses:
        points.append(list(learner.weights))
        values.append(learner.face(loss if callable(loss) else Linear([loss])[0]))
    return Result(sum(values), values, points)
