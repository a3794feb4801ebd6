"""Feedback that arrives late."""

import copy
from typing import Any

from ocofast.reference.games import SwapRegret
from ocofast.reference.losses import Linear, LinearLoss, Loss
from ocofast.reference.mixtures import Ensemble
from ocofast.reference.protocol import Learner


class Delayed(Learner):
    """Each round joins a queue, with the weights that were played in it."""

    learner: Any

    def __init__(self, learner: Any, delay: int) -> None:
        learner, self.queue = copy.deepcopy(learner), list[Any]()
        if isinstance(learner, Delayed):  # delays add up
            learner, delay, self.queue = learner.learner, delay + learner.delay, learner.queue
        if isinstance(learner, Ensemble):  # each part is judged on its own play
            learner.learners = [Delayed(each, delay) for each in learner.learners]
            learner.master, delay = Delayed(learner.master, delay), 0
        if isinstance(learner, SwapRegret):
            learner.learners, delay = [Delayed(each, delay) for each in learner.learners], 0
        self.learner, self.delay = learner, delay
        self.domain, self.weights = learner.domain, learner.weights

    def select(self, rng: Any) -> Any:
        return self.learner.select(rng)

    def update(self, *feedback: Any) -> None:
        """A gradient, or the action that a bandit's `select` returned and its loss."""
        self.pass_on("update", copy.deepcopy(feedback))

    def face(self, loss: Loss) -> float:
        value, gradient = loss(self.weights)
        if isinstance(self.learner, Ensemble) or getattr(self.learner, "exact", False):
            self.pass_on("face", [Linear([gradient])[0] if isinstance(loss, LinearLoss) else loss])
        else:
            self.update(gradient)
        return value

    def pass_on(self, method: str, feedback: Any) -> None:
        self.rounds += 1
        self.queue.append((list(self.weights), method, feedback))
        if len(self.queue) > self.delay:
            self.learner.played, method, feedback = self.queue.pop(0)
            getattr(self.learner, method)(*feedback)
            self.weights = self.learner.weights
