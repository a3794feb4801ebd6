"""Copies of a user's learner that do not repeat its random numbers."""

import copy

import numpy as np

from ocofast._util.seeds import Reseeding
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
                copy.deepcopy(learner, Reseeding(seeds[k // each]))
                for k, learner in enumerate(learners)
            ]
