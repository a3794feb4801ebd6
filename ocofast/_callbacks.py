"""Rounds whose losses come from a user's function, one at a time."""

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block, vertices
from ocofast.losses import Adversary, Function

if TYPE_CHECKING:
    from ocofast._playing import Match, Sheet
    from ocofast.learners.bandits import Bandit


class Witness:
    """Asks a `Function`, and keeps some answers, spread over its rounds, to tell if it changes."""

    MOST = 64

    def __init__(self, function: Function) -> None:
        self.function, self._spacing = function, 1
        self.answers: list[tuple[int, Floats, float]] = []

    def ask(self, t: int, points: Floats) -> tuple[list[float], list[Floats]]:
        """The value and the gradient at one point, or at each row."""
        values, gradients = [], []
        for w in points if points.ndim > 1 else [points]:
            value, gradient = self.function._evaluate(t, w)
            values.append(value)
            gradients.append(gradient)
        if t % self._spacing == 0:
            self.answers.append((t, w, value))
            if len(self.answers) > self.MOST:
                self.answers, self._spacing = self.answers[::2], 2 * self._spacing
        return values, gradients

    def confirms(self) -> bool:
        return all(
            math.isclose(self.function._evaluate(t, w)[0], value, rel_tol=1e-12)
            for t, w, value in self.answers
        )


def play_adversary(match: "Match", adversary: Adversary, sheet: "Sheet") -> None:
    for t in range(len(adversary)):
        x = adversary._respond(t, match.learner.weights)
        match.play_block(Block("linear", x[..., None, :]), sheet[t : t + 1])


def play_function(match: "Match", function: Function, sheet: "Sheet") -> Witness:
    witness, tangents = Witness(function), match.of_tangents()
    play = _play_tangent if match.learner._feedback == "full" else _play_blindly
    for t in range(len(function)):
        turn = sheet[t : t + 1]
        match.settle_values(play(tangents, witness, t, turn), turn)
    match.ledger.add_evidence(tangents.ledger.evidence)
    match.inner, match.stray = tangents.inner, match.stray or tangents.stray
    return witness


def _play_tangent(match: "Match", witness: Witness, t: int, sheet: "Sheet") -> list[float]:
    """The learner plays the tangent at its point, but is charged the function's value."""
    learner = match.learner
    values, gradients = witness.ask(t, learner.weights)
    if learner._exact:
        match.function = witness.function[t]
    if match.rngs and sheet.actions is None:
        sheet.actions = np.empty((match.members, 1))
    x = np.array(gradients)[:, None] if learner._batch else gradients[0][None]
    match.play_block(Block("linear", x), sheet)
    if not match.rngs:
        return values
    return witness.ask(t, vertices(sheet.actions, learner.domain.dim)[:, 0])[0]


def _play_blindly(match: "Match", witness: Witness, t: int, sheet: "Sheet") -> list[float]:
    bandit = cast("Bandit", match.learner)
    actions = np.asarray(bandit.select(match.rngs[0]))
    if sheet.weights is not None:
        sheet.weights[:, 0] = bandit.weights
    if sheet.actions is not None:
        sheet.actions[:, 0] = actions
    points = actions if bandit._action_shape else vertices(actions, bandit.domain.dim)
    values, _ = witness.ask(t, points)
    bandit._save_all()
    losses = values if bandit._batch else values[0]
    if not engine.learn_from_actions(bandit, actions, losses, within_a_change=True):
        raise ValueError(bandit._refusal(match.rounds + t))
    return values
