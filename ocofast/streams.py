"""Random linear losses, for `simulate`.

Scalar parameters are repeated for every coordinate of the learner's domain. Those in a Series are
matched by name, with each other and with the learner's coordinates.
"""

import copy
import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data.labels import Names, all_by_name, by_name, match_names
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import call_text

__all__ = ["Bernoulli", "Gaussian", "Stream", "Switching", "Uniform"]


class Stream(Protocol):
    """Anything that draws a block of losses. It must keep no state, since replicas share it.

    For pseudo-regret it also needs `expectation(start, shape)`, which returns the block's means
    or anything that broadcasts to them.
    """

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int], /) -> ArrayLike:
        """The losses from round `start` on, as an array of `shape`: rounds x dim."""


class _Independent:
    """The same distribution in every round, given by one number or vector for each parameter."""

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


class Bernoulli(_Independent):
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


class Gaussian(_Independent):
    """Normal losses with these `means` and standard deviations."""

    def __init__(self, means: ArrayLike, std: ArrayLike = 1.0) -> None:
        super().__init__(means=means, std=std)
        self.means, self.std = self._parameters.values()
        _require(self.std >= 0, "std must not be negative", std)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        return _stretched(rng.standard_normal(shape), self.std, self.means)

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats:
        return self.means


class Uniform(_Independent):
    """Losses spread evenly between `low` and `high`."""

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        super().__init__(low=low, high=high)
        self.low, self.high = self._parameters.values()
        _require(self.low <= self.high, "low must not exceed high", f"{self.low} and {self.high}")

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        return _stretched(rng.random(shape), self.high - self.low, self.low)

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats:
        return self.low / 2 + self.high / 2


class Switching:
    """Each of `streams` in turn, for `period` rounds, and then the first again.

    A stream's own clock runs only during its turns.
    """

    def __init__(self, streams: Iterable[Stream], period: int) -> None:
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

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Floats:
        block = np.empty(shape)
        for stream, clock, own in self._turns(start, shape[0]):
            block[own] = drawn(stream, rng, clock, (len(own), shape[1]))
        return block

    def expectation(self, start: int, shape: tuple[int, int]) -> Floats | None:
        block = np.empty(shape)
        for stream, clock, own in self._turns(start, shape[0]):
            if (means := expected(stream, clock, (len(own), shape[1]))) is None:
                return None
            block[own] = means
        return block

    def __repr__(self) -> str:
        return f"Switching(streams={list(self.streams)}, period={self.period})"


def as_stream(stream: Any) -> Stream:
    if isinstance(stream, type) or not callable(getattr(stream, "draw", None)):
        raise TypeError(
            "stream must be one of ocofast.streams, or an object with draw(rng, start, shape), "
            f"not {stream!r:.80}"
        )
    return stream


class _ByName:
    """A user's stream, whose draws and means are matched to some names if they have labels."""

    def __init__(self, stream: Any, names: Names) -> None:
        self._stream, self._names, self.dim = stream, names, getattr(stream, "dim", None)

    def draw(self, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Any:
        return by_name(self._stream.draw(rng, start, shape), self._names, "what the stream drew")[1]

    def expectation(self, start: int, shape: tuple[int, int]) -> Any:
        means = getattr(self._stream, "expectation", lambda *_: None)(start, shape)
        return by_name(means, self._names, "the stream's expectation")[1]


def matched(stream: Stream, known: Names | None) -> Stream:
    """The stream with its coordinates in the order of the `known` names, or of its own first."""
    if (known := _names_with(stream, known)) is None:
        return stream
    if not isinstance(stream, Switching | _Independent):
        return _ByName(stream, known)
    twin = copy.copy(stream)
    if isinstance(twin, Switching):
        twin.streams = tuple(matched(each, known) for each in twin.streams)
    elif order := match_names(twin._names, known, "stream")[1]:
        twin._names = known
        twin._parameters = {
            name: value[order] if value.ndim else value for name, value in twin._parameters.items()
        }
        vars(twin).update(twin._parameters)
    return twin


def _names_with(stream: Stream, known: Names | None) -> Names | None:
    if isinstance(stream, _Independent):
        return match_names(stream._names, known, "stream")[0]
    for each in stream.streams if isinstance(stream, Switching) else ():
        known = _names_with(each, known)
    return known


def drawn(stream: Stream, rng: "np.random.Generator", start: int, shape: tuple[int, int]) -> Any:
    block = checks.real_array(stream.draw(rng, start, shape), "what the stream drew")
    if block.shape != shape:
        raise ValueError(f"the stream was asked for shape {shape}, but drew {block.shape}")
    return block


def draw_each(stream: Any, rngs: list["np.random.Generator"], start: int, out: Floats) -> None:
    """Fill replicas x rounds x dim from generators that nobody else uses."""
    _, rounds, dim = out.shape
    if type(stream) is Bernoulli:  # so quick that taking the GIL for each replica would show
        engine.toss_coins([rng.bit_generator for rng in rngs], np.full(dim, stream.means), out)
        return
    for own, rng in zip(out, rngs, strict=True):
        own[...] = drawn(stream, rng, start, (rounds, dim))


def expected(stream: Any, start: int, shape: tuple[int, int]) -> Floats | None:
    """The means of a block, with contiguous rows; None if the stream does not know them."""
    means = stream.expectation(start, shape) if hasattr(stream, "expectation") else None
    if means is None:
        return None
    means = checks.floats(means, "the stream's expectation")
    if means.shape not in ((), shape[1:], shape) or not np.isfinite(means).all():
        raise ValueError(f"the stream's expectation must be finite and of shape {shape}")
    return means if means.ndim == 2 else np.broadcast_to(np.full(shape[1], means), shape)
