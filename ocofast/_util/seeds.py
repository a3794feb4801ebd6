"""Telling whether a generator is as a learner left it, and giving copies numbers of their own."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Visit(NamedTuple):
    """A generator, and numbers that stand for it before and after this use."""

    rng: "np.random.Generator"
    before: float
    after: float


def visit(rng: "np.random.Generator") -> Visit:
    """A use is counted by spawning, which leaves the generator's own numbers to others."""
    sequence = rng.bit_generator.seed_seq
    if not isinstance(sequence, np.random.SeedSequence):
        return Visit(rng, math.nan, 0.0)
    mark = float((sequence.generate_state(1, np.uint64).item() >> 12) + sequence.n_children_spawned)
    sequence.spawn(1)
    return Visit(rng, mark, mark + 1)


class Reseeding(dict[int, Any]):
    """A memo for `deepcopy`, which shows it each copy that it makes, however deeply that is held.

    It reseeds the generators among them.
    """

    def __init__(self, seed: "np.random.SeedSequence") -> None:
        self._seed = seed

    def __setitem__(self, original: int, made: Any) -> None:
        super().__setitem__(original, made)
        if id(made) == original:  # a class may share what it holds with its copies
            return
        if isinstance(made, np.random.BitGenerator):
            type(made).__init__(made, self._spawn(made.random_raw))
        elif isinstance(made, np.random.Generator):
            # Before NumPy 2, its `BitGenerator` is not copied but made anew, and so is not shown.
            own = made.bit_generator
            if not any(each is own for each in self.values()):
                type(made).__init__(made, type(own)(self._spawn(own.random_raw)))
        elif isinstance(made, np.random.RandomState):
            bits = type(made._bit_generator)(self._spawn(made._bit_generator.random_raw))
            made.set_state(np.random.RandomState(bits).get_state(legacy=False))
        elif isinstance(made, random.Random):
            made.seed(self._spawn(lambda: made.getrandbits(64)).generate_state(8).tobytes())

    def _spawn(self, draw: Callable[[], int]) -> "np.random.SeedSequence":
        return self._seed.spawn(1)[0]


class Branching(Reseeding):
    """Each generator is reseeded from its own next numbers and `branch`, so no seed is needed."""

    def __init__(self, branch: int) -> None:
        self._branch, self.has_reseeded = branch, False

    def _spawn(self, draw: Callable[[], int]) -> "np.random.SeedSequence":
        self.has_reseeded = True
        return np.random.SeedSequence([draw() for _ in range(4)], spawn_key=[self._branch])
