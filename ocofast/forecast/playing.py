"""How each kind of learner plays rounds of forecasts."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast.domains import Simplex
from ocofast.forecast.rounds import Loss, Rounds
from ocofast.learners.base import KernelLearner, Learner
from ocofast.learners.ensemble import Ensemble, are_tied


class Forecasts(NamedTuple):
    """What some members forecast. Where nobody is awake that is NaN, with weights of zero."""

    predictions: Floats  # members x rounds
    weights: Floats | None  # members x rounds x experts
    checksum: int | None = None  # of the rounds, if the kernel found it on its way

    @classmethod
    def blank(cls, members: int, shape: tuple[int, ...], with_weights: bool) -> "Forecasts":
        weights = np.empty((members, *shape)) if with_weights else None
        return cls(np.empty((members, shape[0])), weights)

    def part(self, rounds: slice) -> "Forecasts":
        weights = None if self.weights is None else self.weights[:, rounds]
        return Forecasts(self.predictions[:, rounds], weights)

    def fill(self, source: "Forecasts") -> None:
        """NumPy copies nothing if the source is this very view."""
        self.predictions[...] = source.predictions
        if self.weights is not None:
            self.weights[...] = source.weights

    @classmethod
    def of_all(cls, parts: list["Forecasts"]) -> "Forecasts":
        weights = [part.weights for part in parts if part.weights is not None]
        predictions = np.concatenate([part.predictions for part in parts])
        return cls(predictions, np.concatenate(weights) if weights else None)

    def mixed_weights(self, mix: Floats | None) -> Floats | None:
        """The experts' weights, given a master's 1 x rounds x members."""
        if self.weights is None or mix is None:
            return None
        return np.matmul(mix[0, :, None], self.weights.swapaxes(0, 1)).swapaxes(0, 1)


class Terms(NamedTuple):
    """What all the learners of a combiner are held to."""

    loss: Loss
    gradient: bool
    block: int
    with_weights: bool


def issue(
    learner: Learner, rounds: Rounds, terms: Terms, room: Forecasts | None = None
) -> Forecasts:
    """Forecast each block with the weights at its start, and then learn from it if it is whole.

    The answer may be written in `room`, which saves the caller a copy.
    """
    count, block = len(rounds.y), terms.block
    if block == 1:
        return _play(learner, rounds, terms, room)
    if count < block:
        return _play(learner, rounds._replace(y=np.full(count, np.nan)), terms)
    if rounds.awake is not None or np.isnan(rounds.x).any():
        return _issue_to_sleepers(learner, rounds, terms)
    y = np.where(np.arange(count) < count - count % block, rounds.y, np.nan)
    played = _play(learner, rounds._replace(y=y), terms._replace(with_weights=True)).weights
    assert played is not None
    weights = played[:, ::block].repeat(block, axis=1)[:, :count]
    predictions = np.einsum("mtk,tk->mt", weights, rounds.x)
    return Forecasts(predictions, weights if terms.with_weights else None)


def _issue_to_sleepers(learner: Learner, rounds: Rounds, terms: Terms) -> Forecasts:
    """Only the learner can share its weights out, so it plays each whole block twice: first
    without the outcomes, and then with them."""
    count, block = len(rounds.y), terms.block
    rows = np.arange(count)
    issued = rows + rows // block * block
    learned = issued[: count - count % block] + block
    order = np.empty(count + len(learned), np.intp)
    order[issued], order[learned] = rows, rows[: len(learned)]
    twice = rounds.take(order)
    twice.y[issued] = np.nan
    predictions, weights, _ = _play(learner, twice, terms)
    return Forecasts(
        predictions.take(issued, axis=1), None if weights is None else weights.take(issued, axis=1)
    )


def _play(
    learner: Learner, rounds: Rounds, terms: Terms, room: Forecasts | None = None
) -> Forecasts:
    if isinstance(learner, Ensemble):
        return _play_ensemble(learner, rounds, terms)
    mixes = isinstance(learner.domain, Simplex) and learner.domain.radius == 1
    if mixes and isinstance(learner, KernelLearner) and not learner._exact:
        room = room or Forecasts.blank(learner._batch or 1, rounds.x.shape, terms.with_weights)
        return _play_kernel(learner, rounds, terms, room)
    anybody, partly_awake = rounds.attendance()
    if mixes and (partly_awake.any() or not learner._exact):
        return _play_singly(learner, rounds, terms)
    if partly_awake.any():
        raise ValueError(
            f"some experts sleep in round {rounds.numbers[partly_awake.argmax()]}, but weights on "
            f"{learner.domain!r} cannot be shared among the others: fill the gaps, or use a "
            "learner on the unit simplex, or the default with convex=False"
        )
    block = Block(terms.loss.kind, rounds.x, rounds.y, terms.loss.quantile)
    weights = _points(learner, block, rounds, anybody & ~np.isnan(rounds.y))
    weights[:, ~anybody] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        predictions = np.einsum("mtk,tk->mt", weights, rounds.x)
    if (overflows := anybody & ~np.isfinite(predictions).all(axis=0)).any():
        _refuse(learner, rounds, int(overflows.argmax()))
    predictions[:, ~anybody] = np.nan
    return Forecasts(predictions, weights if terms.with_weights else None)


def _play_kernel(
    learner: KernelLearner, rounds: Rounds, terms: Terms, room: Forecasts
) -> Forecasts:
    match = Match(learner, threads=1)
    match.feedback = "forecast_gradients" if terms.gradient else "forecast_losses"
    sheet = Sheet(predictions=room.predictions, weights=room.weights)
    if (failed := learner._play(rounds.block(terms.loss), sheet, match)) is not None:
        _refuse(learner, rounds, failed)
    return room._replace(checksum=match.ledger.digest)


def _points(learner: Learner, block: Block, rounds: Rounds, teaches: Any) -> Floats:
    """Play the rows that teach as ordinary losses, and return the point that stood at every row."""
    match, rows = Match(learner, threads=1), np.flatnonzero(teaches)
    every = len(rows) == len(teaches)
    points = np.empty((match.members, len(rows) + 1, learner.domain.dim))
    if len(rows):
        failed = learner._play(
            block if every else block.part(rows), Sheet(weights=points[:, :-1]), match
        )
        if failed is not None:
            _refuse(learner, rounds.take(rows), failed)
    points[:, -1] = learner.weights
    return points[:, :-1] if every else points.take(np.cumsum(teaches) - teaches, axis=1)


def _play_singly(learner: Learner, rounds: Rounds, terms: Terms) -> Forecasts:
    """The kernel's rule for sleepers, for a learner on the simplex that it cannot play."""
    match, loss, degrees = Match(learner, threads=1), terms.loss, rounds.degrees()
    predictions = np.full((match.members, len(rounds.y)), np.nan)
    weights = np.zeros((match.members, *rounds.x.shape))
    for t in np.flatnonzero(degrees.any(axis=1)):
        awake, y = degrees[t], rounds.y[t : t + 1]
        x = np.where(awake > 0, rounds.x[t], 0)
        shares = awake * np.atleast_2d(learner.weights)
        shares[shares.sum(axis=1) <= 0] = awake
        weights[:, t] = shares / shares.sum(axis=1, keepdims=True)
        predictions[:, t] = weights[:, t] @ x
        if np.isnan(y[0]):
            continue
        forecast = predictions[:, t, None]
        with np.errstate(over="ignore", invalid="ignore"):
            own, slope = engine.charge(loss.kind, loss.quantile, forecast[0], y)
            if learner._exact:  # a sleeper is taken to have agreed with the combination
                filled = awake * x + (1 - awake) * forecast  # a row for each member
                rows = filled[:, None] if learner._batch else filled
                lesson = Block(loss.kind, rows, y, loss.quantile)
            else:
                excess = slope * (x - forecast) if terms.gradient else loss.of(x[None], y) - own
                lesson = Block("linear", np.where(awake > 0, awake * excess, 0))
        if not np.isfinite(own[0]) or learner._play(lesson, Sheet(), match) is not None:
            _refuse(learner, rounds, int(t))
    return Forecasts(predictions, weights if terms.with_weights else None)


def _play_ensemble(ensemble: Ensemble, rounds: Rounds, terms: Terms) -> Forecasts:
    """As in `run`, each learner plays as it would alone, and the master has their losses."""
    members = Forecasts.of_all([_play(each, rounds, terms) for each in ensemble.learners])
    forecasts = np.ascontiguousarray(members.predictions.T)
    losses = terms.loss.of(forecasts, rounds.y)
    tied = are_tied(forecasts, forecasts[:, :1]).all(axis=1)
    losses[tied] = losses[tied, :1]
    teaches = ~np.isnan(losses[:, 0])
    mix = _points(ensemble.master, Block("linear", losses), rounds, teaches)
    ensemble._rounds += int(teaches.sum())
    return Forecasts(np.einsum("mtk,tk->mt", mix, forecasts), members.mixed_weights(mix))


def _refuse(learner: Learner, rounds: Rounds, failed: int) -> NoReturn:
    rounds.take(slice(failed + 1)).refuse_infinity()
    # A round that was carried over from the last call has a negative number.
    raise ValueError(learner._refusal(max(0, rounds.numbers[min(failed, len(rounds.y) - 1)])))
