"""Random losses, for `simulate`.

Scalar parameters are repeated for every coordinate of the learner's domain. Those in a Series are
matched by name, with each other and with the learner's coordinates.
"""

import copy
import math
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data.labels import Names, all_by_name, by_name, match_names
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import call_text
from ocofast.losses import DataLosses, Linear, Logistic, Losses, Squared, as_losses

__all__ = [
    "Bernoulli",
    "Classification",
    "Gaussian",
    "Regression",
    "StatefulStream",
    "Stream",
    "Switching",
    "Uniform",
]

DRAWN = "what the stream drew"


class Stream(Protocol):
    """Anything that draws a block of losses. It must keep no state, since replicas share it.

    For pseudo-regret on linear losses it also needs `expectation(start, shape)`, which returns the
    block's means or anything that broadcasts to them.
    """

    def draw(
        self, rng: "np.random.Generator", start: int, shape: tuple[int, int], /
    ) -> ArrayLike | Losses:
        """The losses from round `start` on: an array of `shape`, which is rounds x dim, or any
        sequence of `ocofast.losses` that has so many rounds."""


class StatefulStream(Protocol):
    """A source of streams, one for each replica: a random instance, or a random walk."""

    def replica(self, rng: "np.random.Generator", /) -> Stream:
        """A stream that may keep state. Its blocks are drawn in order."""


AnyStream: TypeAlias = Stream | StatefulStream


class _Parametric:
    """A stream that is given by one number or vector for each parameter."""

    _names: Names | None = None

    def __init__(self, **parameters: ArrayLike) -> None:
        self._names, values = all_by_name(parameters)
        self._parameters = {
            name: checks.floats(value, name).copy()
            for name, value in zip(parameters, values, strict=True)
        }
        shapes = {name: value.shape for name, value in self._parameters.items()}
        vectors = set(shapes.values()) - {()}
        if len(vectors) > 1 or any(len(shape) > 1 or shape == (0,) for shape in vectors):
            raise ValueError(f"parameters must be numbers or vectors of one length, not {shapes}")
        self.dim = vectors.pop()[0] if vectors else None
        for name, value in self._parameters.items():
            _require(np.isfinite(value), f"{name} must be finite", value)
            value.flags.writeable = False

    def __repr__(self) -> str:
        return call_text(type(self).__name__, self._parameters)


def _require(holds: Any, rule: str, value: Any) -> None:
    if not np.all(holds):
        raise ValueError(f"{rule}, not {value}")


class Bernoulli(_Parametric):
    """A loss of 1 with probability `means`, and otherwise 0."""

    def __init__(self, means: ArrayLike) -> None:
        super().__init__(means=means)
        self.means = self._parameters["means"]
        _require((self.means >= 0) & (self.means <= 1), "means must lie in [0, 1]", means)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        block = np.empty(shape)
        with rng.bit_generator.lock:
            engine.toss_coins([rng.bit_generator], np.full(shape[1], self.means), block[None])
        return block

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats:
        return self.means


def _stretched(block: Floats, scale: Floats, shift: Floats) -> Floats:
    """scale * block + shift, in place, with many rounds to a row: NumPy is slow on short rows."""
    rounds, dim = block.shape
    together = math.gcd(rounds, 256) if dim < 64 else 1
    rows = block.reshape(-1, together * dim)
    rows *= np.full((together, dim), scale).ravel()
    rows += np.full((together, dim), shift).ravel()
    return block


class Gaussian(_Parametric):
    """Normal losses with these `means` and standard deviations."""

    def __init__(self, means: ArrayLike, std: ArrayLike = 1.0) -> None:
        super().__init__(means=means, std=std)
        self.means, self.std = self._parameters.values()
        _require(self.std >= 0, "std must not be negative", std)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        return _stretched(rng.standard_normal(shape), self.std, self.means)

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats:
        return self.means


class Uniform(_Parametric):
    """Linear losses drawn uniformly between `low` and `high`."""

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        super().__init__(low=low, high=high)
        self.low, self.high = self._parameters.values()
        _require(self.low <= self.high, "low must not exceed high", f"{self.low} and {self.high}")

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        return _stretched(rng.random(shape), self.high - self.low, self.low)

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats:
        return self.low / 2 + self.high / 2


class _LinearModel(_Parametric):
    """Outcomes of standard normal features and true weights, which may take a random walk."""

    noise = 0.0

    def __init__(self, weights: ArrayLike, drift: ArrayLike, **others: float) -> None:
        super().__init__(weights=weights, **others, drift=drift)
        self.weights, self.drift = self._parameters["weights"], self._parameters["drift"]
        _require(self.drift >= 0, "drift must not be negative", drift)
        self._keeps_state = bool(self.drift.any())

    def replica(self, rng: "np.random.Generator") -> Stream:
        """One run of the model, whose weights go on from block to block."""
        return _Walk(self)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> DataLosses:
        """The first rounds of a new run. Without drift, any rounds."""
        if start and self._keeps_state:
            raise ValueError("drifting weights depend on the past: draw from stream.replica(rng)")
        return _Walk(self).draw(rng, start, shape)

    def _losses(self, x: Floats, outcomes: Floats, rng: "np.random.Generator") -> DataLosses:
        raise NotImplementedError


class _Walk:
    def __init__(self, model: _LinearModel) -> None:
        self._model, self._weights = model, model.weights

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> DataLosses:
        model, (rounds, dim) = self._model, shape
        if model.dim not in (None, dim):
            raise ValueError(f"{model!r} does not have the dimension {dim}")
        self._weights = np.full(dim, self._weights)
        drift = np.full(dim, model.drift) if model._keeps_state else None
        x, outcomes = engine.draw_linear_model(rng, self._weights, model.noise, drift, rounds)
        return model._losses(x, outcomes, rng)


class Regression(_LinearModel):
    """`Squared(x, y)` with standard normal `x`, and `y = weights . x` plus normal noise.

    Args:
        weights: the true weights in the first round.
        noise: the standard deviation of the noise.
        drift: the standard deviation of each true weight's random-walk step per round.

    >>> Regression([1.0, -2.0], noise=0).draw(np.random.default_rng(0), 0, (100, 2))
    <Squared: 100 rounds of dimension 2>
    """

    def __init__(self, weights: ArrayLike, noise: float = 1.0, drift: ArrayLike = 0.0) -> None:
        self.noise = checks.number(noise, "noise", zero=True)
        super().__init__(weights, drift, noise=self.noise)

    def _losses(self, x: Floats, outcomes: Floats, rng: "np.random.Generator") -> Squared:
        return Squared(x, outcomes)


class Classification(_LinearModel):
    """`Logistic(x, y)` with standard normal `x`, and labels from the logistic model.

    The label is 1 with probability `1 / (1 + exp(-weights . x))`, and otherwise -1.

    Args:
        weights: the true weights in the first round.
        drift: the standard deviation of each true weight's random-walk step per round.
    """

    def __init__(self, weights: ArrayLike, drift: ArrayLike = 0.0) -> None:
        super().__init__(weights, drift)

    def _losses(self, x: Floats, outcomes: Floats, rng: "np.random.Generator") -> Logistic:
        return Logistic(x, np.where(rng.logistic(size=len(x)) < outcomes, 1.0, -1.0))


class Switching:
    """Each of `streams` in turn, for `period` rounds, and then the first again.

    A stream's own clock runs only during its turns.
    """

    def __init__(self, streams: Iterable[AnyStream], period: int) -> None:
        if not isinstance(streams, Iterable):
            raise TypeError(f"streams must be a list of streams, not {streams!r}")
        self.streams = tuple(map(as_stream, streams))
        self.period = checks.count(period, "period")
        dims = {getattr(stream, "dim", None) for stream in self.streams}
        if not dims or len(dims - {None}) > 1:
            raise ValueError(f"streams must be one or more of one dimension, not {self.streams}")
        self.dim = next(iter(dims - {None}), None)

    def _turns(self, start: int, rounds: int) -> Iterable[tuple[Any, int, NDArray[np.intp]]]:
        """Each stream that has a turn in these rounds, its clock, and which rounds are its own."""
        cycles, into_cycle = divmod(start, self.period * len(self.streams))
        owners = np.arange(start, start + rounds) // self.period % len(self.streams)
        for k, stream in enumerate(self.streams):
            if len(own := np.flatnonzero(owners == k)):
                this_cycle = min(max(into_cycle - k * self.period, 0), self.period)
                yield stream, cycles * self.period + this_cycle, own

    @property
    def _keeps_state(self) -> bool:
        return any(map(has_replicas, self.streams))

    def replica(self, rng: "np.random.Generator") -> "Switching":
        """The same turns, taken by a replica of each stream that keeps state."""
        own = (replica_of(each, rng) if has_replicas(each) else each for each in self.streams)
        twin = copy.copy(self)
        twin.streams = tuple(own)
        return twin

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Any:
        x, y, first, names = np.empty(shape), np.empty(shape[0]), None, None
        for stream, clock, own in self._turns(start, shape[0]):
            names, part = drawn(stream, rng, clock, (len(own), shape[1]), names)
            require_alike([first := part if first is None else first, part])
            if isinstance(part, DataLosses):
                x[own], y[own] = part.x, 0 if part.y is None else part.y
            elif isinstance(part, Losses):
                raise TypeError(f"Switching takes streams of data, not of a {type(part).__name__}")
            else:
                x[own] = part
        return with_data(first, x, y) if isinstance(first, DataLosses) else x

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats | None:
        block = np.empty(shape)
        for stream, clock, own in self._turns(start, shape[0]):
            if (means := expected(stream, clock, (len(own), shape[1]))) is None:
                return None
            block[own] = means
        return block

    def __repr__(self) -> str:
        return f"Switching(streams={list(self.streams)}, period={self.period})"


def as_stream(stream: Any) -> AnyStream:
    if isinstance(stream, type) or not (_has(stream, "draw") or _has(stream, "replica")):
        raise TypeError(
            "stream must be one of ocofast.streams, or an object with draw(rng, start, shape) "
            f"or replica(rng), not {stream!r:.80}"
        )
    return stream


def _has(stream: Any, method: str) -> bool:
    return callable(getattr(stream, method, None))


def has_replicas(stream: Any) -> bool:
    """The streams of this module say whether they need them."""
    is_own = getattr(getattr(stream, "replica", None), "__module__", None) == __name__
    return stream._keeps_state if is_own else _has(stream, "replica")


def is_linear(stream: Any) -> bool:
    """Whether it is known to be so before it draws."""
    return type(stream) in (Bernoulli, Gaussian, Uniform)


def replica_of(stream: Any, rng: "np.random.Generator") -> Stream:
    own = stream.replica(rng)
    if isinstance(own, type) or not _has(own, "draw"):
        raise TypeError(
            f"the stream's replica(rng) must return an object with draw(rng, start, shape), "
            f"not {own!r:.80}"
        )
    return own


class _ByName:
    """A user's stream, whose draws and means are matched to some names if they have labels."""

    def __init__(self, stream: Any, names: Names) -> None:
        self.stream, self._names, self.dim = stream, names, getattr(stream, "dim", None)
        self._keeps_state = has_replicas(stream)

    def replica(self, rng: "np.random.Generator") -> Stream:
        return matched(replica_of(self.stream, rng), self._names)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Any:
        return drawn(self.stream, rng, start, shape, self._names)[1]

    def expectation(self, start: int, shape: tuple[int, int]) -> Any:
        means = getattr(self.stream, "expectation", lambda *_: None)(start, shape)
        return by_name(means, self._names, "the stream's expectation")[1]


def matched(stream: Any, known: Names | None) -> Any:
    """The stream with its coordinates in the order of the `known` names, or of its own first."""
    if (known := names_with(stream, known)) is None:
        return stream
    if not isinstance(stream, Switching | _Parametric):
        return _ByName(stream, known)
    twin = copy.copy(stream)
    if isinstance(twin, Switching):
        twin.streams = tuple(matched(each, known) for each in twin.streams)
    elif order := match_names(twin._names, known, "stream")[1]:
        twin._names = known
        twin._parameters = {
            name: value[order] if value.ndim else value for name, value in twin._parameters.items()
        }
        vars(twin).update({name: value for name, value in twin._parameters.items() if value.ndim})
    return twin


def names_with(stream: AnyStream, known: Names | None) -> Names | None:
    if isinstance(stream, _Parametric):
        return match_names(stream._names, known, "stream")[0]
    for each in stream.streams if isinstance(stream, Switching) else ():
        known = names_with(each, known)
    return known


def drawn(
    stream: Any,
    rng: "np.random.Generator",
    start: int,
    shape: tuple[int, int],
    names: Names | None,
) -> tuple[Names | None, Any]:
    """The names from now on, and a block in their order. Linear losses come as an array, and other
    data as losses on clean arrays."""
    block = stream.draw(rng, start, shape)
    if isinstance(block, Losses):
        block = _cleaned(as_losses(block, shape[1]), names, start, shape[0])
        if not isinstance(block, Linear):
            return block._names or names, block
        names, block = block._names or names, block.x
    names, block = by_name(block, names, DRAWN)
    block = checks.real_array(block, DRAWN)
    if block.shape != shape:
        raise ValueError(f"the stream was asked for shape {shape}, but drew {block.shape}")
    return names, block


def _cleaned(losses: Losses, names: Names | None, start: int, rounds: int) -> Losses:
    if len(losses) != rounds:
        raise ValueError(f"the stream was asked for {rounds} rounds, but drew {len(losses)}")
    losses = losses._matched(names, DRAWN)
    if not isinstance(losses, DataLosses):
        return losses
    try:
        ((_, block),) = losses._blocks(rounds)
    except ValueError as error:
        error.add_note(f"This is in the block that the stream drew from round {start} on.")
        raise
    return with_data(losses, block.x, block.y)


def with_data(losses: DataLosses, x: Floats, y: Floats | None) -> DataLosses:
    """Losses of the same kind on these clean arrays. `y` is dropped if they have none."""
    twin = copy.copy(losses)
    twin.x, twin.y = x, None if losses.y is None else y
    twin._order, twin._shape_given = None, x.shape
    return twin


def require_alike(blocks: Iterable[Any]) -> None:
    kinds = {
        (type(each), getattr(each, "quantile", 0.0)) if isinstance(each, Losses) else (Linear, 0.0)
        for each in blocks
    }
    if len(kinds) > 1:
        found = (kind.__name__ + f" at {level}" * (level > 0) for kind, level in kinds)
        raise ValueError(f"a stream must draw one kind of loss, not {' and '.join(sorted(found))}")


def expected(stream: Any, start: int, shape: tuple[int, int]) -> Floats | None:
    """The means of a block, with contiguous rows; None if the stream does not know them."""
    means = stream.expectation(start, shape) if hasattr(stream, "expectation") else None
    if means is None:
        return None
    means = checks.floats(means, "the stream's expectation")
    if means.shape not in ((), shape[1:], shape) or not np.isfinite(means).all():
        raise ValueError(f"the stream's expectation must be finite and of shape {shape}")
    return means if means.ndim == 2 else np.broadcast_to(np.full(shape[1], means), shape)
