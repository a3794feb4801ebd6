"""Learners as a user writes them: plain classes with `weights` and `update`."""

import pickle
import threading
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from catalogue import DOMAINS, LEARNERS, LOSSES, loss_arguments
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ocofast as oco
from ocofast import reference, testing

CLOSE = {"rtol": 1e-9, "atol": 1e-11}


class Multiplicative:
    """Hedge, with its weights as a plain attribute that it changes in place."""

    def __init__(self, n, eta=0.3):
        self.weights, self.eta = np.full(n, 1 / n), eta

    def update(self, gradient):
        self.weights *= np.exp(-self.eta * gradient)
        self.weights /= self.weights.sum()


@dataclass(slots=True)
class Descent:
    """OGD, with slots, a domain, and a list for its weights."""

    domain: oco.Domain
    weights: list

    def update(self, gradient):
        self.weights = self.domain.project(self.weights - 0.1 * gradient).tolist()


def descent(dim):
    return Descent(oco.Ball(dim, 0.7), [0.0] * dim)


TWINS = [
    (Multiplicative, lambda dim: oco.Hedge(dim, eta=0.3)),
    (descent, lambda dim: oco.OGD(oco.Ball(dim, 0.7), eta=0.1)),
]


@pytest.mark.parametrize(("mine", "ours"), TWINS)
@pytest.mark.parametrize("kind", LOSSES)
def test_run_and_regret_are_those_of_the_compiled_twin(mine, ours, kind, rng):
    if kind == "LogWealth" and mine is descent:
        pytest.skip("wealth is zero at the origin")
    losses = getattr(oco.losses, kind)(*loss_arguments(kind, 30, 3, rng))
    learner, twin = mine(3), ours(3)
    result, expected = (
        oco.run(each, losses, record="weights", checkpoints=[7, 30]) for each in (learner, twin)
    )
    for field in ("weights", "losses", "total_loss", "regret", "regret_curve"):
        assert_allclose(getattr(result, field), getattr(expected, field), **CLOSE)
    assert_allclose(learner.weights, twin.weights, **CLOSE)
    assert result.bound is None


def test_draws_sparse_rows_and_chunks(rng):
    x = rng.random((50, 4)) * (rng.random((50, 4)) < 0.5)
    for losses, options in [
        (lambda: x, {"sample": True, "rng": 1}),
        (lambda: oco.losses.Squared(sparse.csr_array(x), x[:, 0]), {}),
        (lambda: iter(np.array_split(x, 7)), {}),
    ]:
        result, expected = (oco.run(make(4), losses(), **options) for make in TWINS[0])
        assert_allclose(result.losses, expected.losses, **CLOSE)
        assert_allclose(result.regret, expected.regret, **CLOSE)


@pytest.mark.parametrize(("mine", "ours"), TWINS)
def test_simulate_plays_copies(mine, ours):
    learner, stream = mine(2), oco.streams.Bernoulli([0.3, 0.6])
    result, expected = (
        oco.simulate(each, stream, rounds=30, replicas=10, rng=0, checkpoints=[5], threads=2)
        for each in (learner, ours(2))
    )
    for field in ("regret", "pseudo_regret", "regret_curve"):
        assert_allclose(getattr(result, field), getattr(expected, field), **CLOSE)
    assert_array_equal(learner.weights, mine(2).weights)


def test_ensemble_takes_it_as_member_and_as_master(rng):
    x = rng.random((40, 3))
    losses = oco.losses.Squared(x, x[:, 0])
    mine, ours = (oco.Ensemble([make(3), oco.MLPoly(3)], master=make(2)) for make in TWINS[0])
    assert_allclose(oco.run(mine, losses).regret, oco.run(ours, losses).regret, **CLOSE)
    saved = pickle.dumps(mine)
    assert b"Adopted" not in saved
    assert_allclose(oco.run(pickle.loads(saved), x).losses, oco.run(ours, x).losses, **CLOSE)


@pytest.mark.parametrize("name", LEARNERS)
def test_the_reference_plays_in_run(name, rng):
    make, domains = LEARNERS[name]
    domain, losses = DOMAINS[domains[0]](3), rng.standard_normal((10, 3))
    result, expected = (oco.run(make(library, domain), losses) for library in (reference, oco))
    assert_allclose(result.losses, expected.losses, rtol=1e-8, atol=1e-10)
    if domains[0] != "reals":
        assert_allclose(result.regret, expected.regret, rtol=1e-8)


class Fragile(Multiplicative):
    """Refers to itself, grows an attribute, and fails on a negative loss."""

    def __init__(self, n):
        super().__init__(n)
        self.learn, self.history = super().update, []

    def update(self, gradient):
        self.last = gradient
        self.history.append(gradient[0])
        self.learn(gradient)
        if gradient[0] < 0:
            raise KeyError("negative")


def test_its_own_exception_undoes_the_call(rng):
    learner, losses = Fragile(2), rng.random((9, 2))
    with pytest.raises(KeyError, match="negative"):
        oco.run(learner, np.vstack([losses, -losses]))
    assert (learner.history, hasattr(learner, "last")) == ([], False)
    assert_array_equal(oco.run(learner, losses).losses, oco.run(Fragile(2), losses).losses)


def test_weights_that_go_bad_in_the_last_round_are_refused():
    learner = Multiplicative(2)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="Multiplicative after round 1"):
        oco.run(learner, [[0, 1], [1e4, 1e4]])
    assert_array_equal(learner.weights, [0.5, 0.5])


class Overwriting(Multiplicative):
    def update(self, gradient):
        gradient *= 2
        super().update(gradient)


def test_it_cannot_write_to_the_losses(rng):
    losses = rng.random((9, 2))
    expected = oco.run(oco.Hedge(2, eta=0.6), before := losses.copy())
    assert_allclose(oco.run(Overwriting(2), losses).regret, expected.regret)
    assert_array_equal(losses, before)


def test_a_learner_that_cannot_be_copied_still_runs():
    learner = Multiplicative(2)
    learner.lock = lock = threading.Lock()
    with pytest.raises(ValueError, match=r"(?s)round 1.*cannot be copied: lock"):
        oco.run(learner, [[0, 1], [np.nan, 0]])
    assert (learner.lock, learner.weights.tolist()) == (lock, [0.5, 0.5])
    assert oco.run(learner, [[0, 1]]).regret == 0.5
    with pytest.raises(TypeError, match="copy of the Multiplicative"):
        oco.Ensemble([learner])
    with pytest.raises(TypeError, match="copy of the Multiplicative"):
        oco.simulate(learner, oco.streams.Bernoulli(0.5), rounds=1, replicas=1)


@pytest.mark.parametrize(
    ("learner", "complaint"),
    [
        (Multiplicative, "not the class Multiplicative: call it"),
        (type("Heir", (oco.Learner,), {})(), "must not inherit"),
        (type("Getter", (), {"weights": lambda self: [1], "update": print})(), "not a method"),
        (reference.Exp3(2), "gradient alone"),
    ],
)
def test_what_is_not_a_learner_is_told_why(learner, complaint):
    with pytest.raises(TypeError, match=complaint):
        oco.run(learner, [[0.0, 1.0]])


@pytest.mark.parametrize("make", [Multiplicative, descent])
def test_sound_learners_pass_the_public_checks(make):
    testing.check_learner(make)


class Unnormalized(Multiplicative):
    def update(self, gradient):
        self.weights *= np.exp(-gradient)


class Hoarding(Multiplicative):
    last = 0.0

    def update(self, gradient):
        super().update(self.last + gradient)
        self.last = gradient


class Sharing(Multiplicative):
    seen: ClassVar[list] = []

    def update(self, gradient):
        self.seen.append(None)
        super().update(gradient / len(self.seen))


class Forgetful(Multiplicative):
    def __reduce__(self):
        return Forgetful, (len(self.weights),)


class Dividing(Multiplicative):
    def update(self, gradient):
        super().update(gradient / gradient.max() if gradient.any() else gradient * np.nan)


@pytest.mark.parametrize(
    ("make", "check"),
    [
        (Unnormalized, testing.check_points_are_in_the_domain),
        (Hoarding, testing.check_no_aliasing),
        (Overwriting, testing.check_no_aliasing),
        (Sharing, testing.check_reading_changes_nothing),
        (Forgetful, testing.check_copies_continue_alike),
        (Dividing, testing.check_nothing_to_learn),
    ],
)
def test_each_fault_is_found_by_its_check(make, check):
    assert check in testing.CHECKS
    with pytest.raises((AssertionError, ValueError)):
        check(make)
