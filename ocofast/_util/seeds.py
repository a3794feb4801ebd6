"""Telling whether a generator is as a learner left it."""

import math
from typing import NamedTuple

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
    mark = float(int(sequence.generate_state(1, np.uint64)[0] >> 12) + sequence.n_children_spawned)
    sequence.spawn(1)
    return Visit(rng, mark, mark + 1)
