"""Copies of a user's learner that holds generators of its own."""

import functools
import inspect
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ocofast as oco


class Dice:
    def __init__(self, source):
        self.held, self.weights = {"deep": [source]}, np.array([0.5, 0.5])

    def update(self, gradient):
        (source,) = self.held["deep"]
        share = source() if callable(source) else source.random()
        self.weights = np.array([share, 1 - share])


class Steady:
    def draw(self, rng, start, shape):
        return np.broadcast_to([0.0, 1.0], shape)


class Pickling(ThreadPoolExecutor):
    def submit(self, *call):
        return super().submit(*pickle.loads(pickle.dumps(call)))


def totals(learner, rng=0, **options):
    return oco.simulate(learner, Steady(), rounds=4, replicas=20, rng=rng, **options).total_loss


def spawned(rng):
    return rng.spawn(1)[0].random()


SOURCES = {
    "Generator": lambda: np.random.default_rng(1),
    "Philox": lambda: np.random.Generator(np.random.Philox(1)),
    "RandomState": lambda: np.random.RandomState(1),
    "Random": lambda: random.Random(1),
    "spawning": lambda: functools.partial(spawned, np.random.default_rng(1)),
    "method": lambda: np.random.default_rng(1).random,
    "scipy": lambda: stats.uniform().rvs,
}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_each_replica_has_numbers_of_its_own_from_rng(make, nested):
    if inspect.isbuiltin(make()):
        pytest.skip("before NumPy 2 the method is built in, and Python does not copy those")
    learner = Dice(make())
    if nested:
        learner = oco.Ensemble([oco.Ensemble([learner]), oco.Hedge(2)])
    found = totals(learner, threads=1)
    assert len({*found, *totals(learner, rng=1)}) == 40
    assert_array_equal(totals(learner, threads=3), found)
    with Pickling(2) as pool:
        assert_array_equal(totals(learner, executor=pool), found)


def test_the_learners_own_generator_is_neither_used_nor_moved():
    source = np.random.default_rng(5)
    assert_array_equal(totals(Dice(source)), totals(Dice(np.random.default_rng(6))))
    assert source.random() == np.random.default_rng(5).random()


def logging_dice(make, draws):
    class Logging(Dice):
        def update(self, gradient):
            super().update(gradient)
            draws.append(self.weights[0])

    return Logging(make())


@pytest.mark.parametrize("wrap", [oco.StronglyAdaptive, oco.SwapRegret])
@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_the_copies_inside_a_learner_repeat_no_draw(make, wrap):
    draws = []
    oco.run(wrap(logging_dice(make, draws)), np.tile([0.0, 1.0], (100, 1)))
    assert len(set(draws)) == len(draws) >= 200


def test_restarted_copies_draw_alike_however_the_rounds_are_split():
    losses = np.random.default_rng(0).random((100, 2))
    whole, split = (oco.StronglyAdaptive(Dice(np.random.default_rng(1))) for _ in range(2))
    oco.run(whole, losses)
    oco.run(split, losses[:40])
    with pytest.raises(ValueError, match="round 60"):
        oco.run(split, [*losses[40:], [np.nan, 0]])
    split = pickle.loads(pickle.dumps(split))
    oco.run(split, losses[40:])
    assert_allclose(split.weights, whole.weights, rtol=1e-12)
