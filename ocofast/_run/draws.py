"""The random losses of a simulation's replicas, a block at a time."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ocofast import streams
from ocofast._compiled import engine
from ocofast._data.labels import Names
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.losses import Adversary, DataLosses, Function, Losses

DRAW_ENTRIES = 2**16  # in one block of one replica
CHECKED_ENTRIES = 256  # at the end of each block, to tell if a stream draws the same again

# What each of a replica's generators is for.
LOSSES, ACTIONS, LEARNER, INSTANCE = range(4)


@dataclass(frozen=True, eq=False)
class Source:
    """All that decides the draws."""

    stream: Any
    dim: int
    names: Names | None
    rounds: int
    bit_generator: Any
    entropy: list[int]

    def seed(self, replica: int, purpose: int) -> "np.random.SeedSequence":
        return np.random.SeedSequence(self.entropy, spawn_key=(replica, purpose))

    def generator(self, replica: int, purpose: int) -> "np.random.Generator":
        return np.random.Generator(self.bit_generator(self.seed(replica, purpose)))

    @property
    def block_rounds(self) -> int:
        """It depends on the dimension alone, so the draws are the same whoever is playing."""
        return 1 << (max(1, DRAW_ENTRIES // self.dim).bit_length() - 1)

    def shapes(self) -> Iterator[tuple[int, tuple[int, int]]]:
        """The first round and the shape of each block."""
        for start in range(0, self.rounds, self.block_rounds):
            yield start, (min(self.block_rounds, self.rounds - start), self.dim)


class Replica:
    """One replica's stream, and how far it has been drawn."""

    def __init__(self, source: Source, index: int) -> None:
        self.source, self.index, self.checksum = source, index, 0
        self.stream, self.rng = source.stream, source.generator(index, LOSSES)
        if streams.has_replicas(self.stream):
            own = streams.replica_of(self.stream, source.generator(index, INSTANCE))
            self.stream = streams.matched(own, source.names)
        self._names, self._peeked = source.names, None

    def peek(self) -> Any:
        """The first block, which `draw` will return again. None if it is known to be linear."""
        if self._peeked is None and self.source.rounds and not streams.is_linear(self.stream):
            self._peeked = self.draw(*next(self.source.shapes()))
        return self._peeked

    def draw(self, start: int, shape: tuple[int, int]) -> Any:
        drawn, self._peeked = self._peeked, None
        if drawn is None:
            self._names, drawn = streams.drawn(self.stream, self.rng, start, shape, self._names)
        return drawn

    @property
    def has_callbacks(self) -> bool:
        return isinstance(self.peek(), Function | Adversary)

    def all_losses(self, proceed: Callable[[], None] = lambda: None) -> Floats | Losses:
        """All the rounds as one sequence. A `Function` calls `proceed` each time it is asked."""
        source, first = self.source, self.peek()
        if self.has_callbacks:
            parts = [self.draw(*each) for each in source.shapes()]
            streams.require_alike(parts)
            return type(first)(_InTurn(parts, proceed), source.rounds)
        checks.fits_in_memory(source.rounds * (source.dim + 1), "a replica's losses")
        x, y = np.empty((source.rounds, source.dim)), np.empty(source.rounds)
        for (start, (rounds, _)), block in zip(source.shapes(), blocks([self]), strict=True):
            x[start : start + rounds] = block.x[0]
            if block.y is not None:
                y[start : start + rounds] = block.y[0]
        return streams.with_data(first, x, y) if isinstance(first, DataLosses) else x


class _InTurn:
    """The functions of several blocks as one. Each counts its rounds from its own start."""

    def __init__(self, parts: list[Function], proceed: Callable[[], None]) -> None:
        self._parts, self._proceed = parts, proceed

    def __call__(self, t: int, w: Floats) -> Any:
        self._proceed()
        block, t = divmod(t, len(self._parts[0]))
        return self._parts[block].f(self._parts[block]._times[t], w)


def blocks(replicas: list[Replica]) -> Iterator[Block]:
    """Their losses side by side: replicas x rounds x dim. Each block overwrites the last."""
    source, first = replicas[0].source, replicas[0].peek()
    buffer = _blank_block(first, len(replicas), min(source.block_rounds, source.rounds), source.dim)
    for start, shape in source.shapes():
        block = buffer.part(slice(shape[0]))
        x, y = block.x, block.y
        if type(source.stream) is streams.Bernoulli:  # taking the GIL for each replica would show
            generators = [replica.rng.bit_generator for replica in replicas]
            engine.toss_coins(generators, np.full(source.dim, source.stream.means), x)
        else:
            for k, replica in enumerate(replicas):
                streams.require_alike([first, drawn := replica.draw(start, shape)])
                x[k] = drawn.x if isinstance(drawn, DataLosses) else drawn
                if y is not None:
                    y[k] = drawn.y
        for table in (x,) if y is None else (x, y):
            for replica, own in zip(replicas, table, strict=True):
                replica.checksum = zlib.crc32(own.ravel()[-CHECKED_ENTRIES:], replica.checksum)
        means = _means(replicas, start, shape) if block.kind == "linear" else None
        yield block._replace(means=means)


def _blank_block(like: Any, replicas: int, rounds: int, dim: int) -> Block:
    """In one piece of memory, which `malloc` then keeps for the next group."""
    form = like._block(0, 0) if isinstance(like, DataLosses) else Block("linear", None)
    memory = np.empty((dim + (form.y is not None), replicas, rounds))
    x = memory[:dim].reshape(replicas, rounds, dim)
    return form._replace(x=x, y=None if form.y is None else memory[dim])


def _means(replicas: list[Replica], start: int, shape: tuple[int, int]) -> Floats | None:
    """rounds x dim if the replicas share a stream, and otherwise that for each."""
    if all(replica.stream is replica.source.stream for replica in replicas):
        return streams.expected(replicas[0].stream, start, shape)
    each = (streams.expected(replica.stream, start, shape) for replica in replicas)
    known = [means for means in each if means is not None]
    if len(known) < len(replicas):
        return None
    rows = shape[0] if any(means.strides[0] for means in known) else 1  # or one row repeats
    return np.broadcast_to(np.array([means[:rows] for means in known]), (len(known), *shape))
