"""Copies of a user's learner that do not repeat its random numbers."""

import copy
import random
from typing import Any

import numpy as np

from ocofast.learners.base import Learner
from ocofast.learners.custom import Adopted


def needs_seeds(learner: Learner) -> bool:
    return learner._takes_seed or any(isinstance(part, Adopted) for part in learner._with_parts())


def reseed(group: Learner, seeds: list["np.random.SeedSequence"]) -> None:
    """Spawn every generator that a Python learner holds from the seed of its own replica.

    A compiled rule that draws is seeded from that too.
    """
    if group._takes_seed:
        group._seed([np.random.default_rng(seed) for seed in seeds])
    for part in group._with_parts():
        if isinstance(part, Adopted):
            learners = part._rule.learners
            each = len(learners) // len(seeds)
            learners[:] = [
                copy.deepcopy(learner, _Reseeding(seeds[k // each]))
                for k, learner in enumerate(learners)
            ]


class _Reseeding(dict[int, Any]):
    """A memo for `deepcopy`, which shows it each copy that it makes, however deeply that is held.

    A `Generator` draws from its `BitGenerator`, and so needs nothing itself.
    """

    def __init__(self, seed: "np.random.SeedSequence") -> None:
        self._seed = seed

    def __setitem__(self, original: int, made: Any) -> None:
        super().__setitem__(original, made)
        if id(made) == original:  # a class may share what it holds with its copies
            return
        if isinstance(made, np.random.BitGenerator):
            made.__setstate__(type(made)(self._spawn()).__getstate__())  # type: ignore[attr-defined]
        elif isinstance(made, np.random.RandomState):
            kind = type(made._bit_generator)
            made.set_state(np.random.RandomState(kind(self._spawn())).get_state(legacy=False))
        elif isinstance(made, random.Random):
            made.seed(self._spawn().generate_state(8).tobytes())

    def _spawn(self) -> "np.random.SeedSequence":
        return self._seed.spawn(1)[0]
