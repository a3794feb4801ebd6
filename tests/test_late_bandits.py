"""Losses that reach a bandit late, in batches or from a log."""

import copy
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import capi, reference
from ocofast.learners.actions import Waiting

SINGLE = {
    "Exp3": lambda lib: lib.Exp3(3),
    "TsallisINF": lambda lib: lib.TsallisINF(3),
    "reduced": lambda lib: lib.TsallisINF(3, reduced_variance=True),
    "BanditGD": lambda lib: lib.BanditGD(oco.Simplex(3)),
    "BanditGD-fixed": lambda lib: lib.BanditGD(oco.Ball(3), 0.01, 0.2, (-2, 2)),
}
RATES = np.geomspace(0.01, 0.3, 11)
BATCHES = {
    "Exp3": lambda rate: oco.Exp3(3, rate),
    "BanditGD": lambda rate: oco.BanditGD(oco.Simplex(3), rate),
}
ALL = {name: lambda make=make: make(oco) for name, make in SINGLE.items()}
ALL |= {f"{name}-batch": lambda make=make: make(RATES) for name, make in BATCHES.items()}
MEANS = np.array([0.2, 0.7, 0.5])


def loss_of(action):
    action = np.asarray(action)
    return MEANS[action] if action.dtype.kind == "i" else action @ MEANS


def play(select, update, schedule):
    """160 rounds, with a steady delay or in shuffled batches."""
    waiting, order = [], np.random.default_rng(1)
    for _ in range(160):
        waiting.append(select())
        if schedule == "delayed" and len(waiting) > 7:
            update(waiting.pop(0))
        if schedule == "shuffled" and len(waiting) == 20:
            for k in order.permutation(20):
                update(waiting[k])
            waiting = []


def played(bandit, schedule, carry=lambda action: action):
    rng = np.random.default_rng(0)
    play(lambda: carry(bandit.select(rng)), lambda a: bandit.update(a, loss_of(a)), schedule)
    return bandit.weights


schedules = pytest.mark.parametrize("schedule", ["delayed", "shuffled"])


@schedules
@pytest.mark.parametrize("make", SINGLE.values(), ids=SINGLE)
def test_late_losses_match_the_reference(make, schedule):
    assert_allclose(played(make(oco), schedule), played(make(reference), schedule), atol=1e-9)


@pytest.mark.parametrize("make", BATCHES.values(), ids=BATCHES)
def test_each_member_is_judged_by_its_own_draw(make):
    alone = [played(make(rate), "delayed") for rate in RATES]
    assert_allclose(played(make(RATES), "delayed"), alone, atol=1e-9)


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_copies_and_pickles_of_an_action_keep_its_draw(make):
    expected = played(make(), "delayed")
    for carry in (copy.copy, copy.deepcopy, lambda action: pickle.loads(pickle.dumps(action))):
        assert_array_equal(played(make(), "delayed", carry), expected)


def test_a_late_loss_is_divided_by_the_probability_of_its_draw(rng):
    bandit = oco.Exp3(2, eta=1.0)
    arm = bandit.select(rng)
    assert (isinstance(arm, int), arm.probability, json.dumps(arm)) == (True, 0.5, str(arm))
    bandit.update(arm, 1.0)
    bandit.update(arm, 1.0)
    bandit.update(arm, 0.5, probability=0.1)
    assert bandit.weights[arm] == pytest.approx(1 / (1 + np.exp(2 + 2 + 5)))
    bandit.update(int(arm), bandit.weights[arm])
    assert bandit.weights[arm] == pytest.approx(1 / (1 + np.exp(10)))


def test_a_batch_takes_the_arms_of_another_bandit(rng):
    batch, arm = oco.Exp3(2, eta=[1.0, 2.0]), oco.Exp3(2).select(rng)
    for _ in range(2):
        batch.update([arm, arm], [1.0, 1.0])
    assert_allclose(batch.weights[:, arm], 1 / (1 + np.exp([4, 8])))


def test_a_late_probe_steps_along_its_own_direction(rng):
    bandit = oco.BanditGD(oco.Reals(3), eta=0.01)
    first, second = bandit.select(rng), bandit.select(rng)
    bandit.update(first, 1.0)
    bandit.update(second, 0.0)
    # Both have the radius 1/2, and the mean of earlier losses is 1/2 and then 1.
    assert_allclose(bandit.weights, -0.01 * 3 / 0.5**2 * (0.5 * first - second))


def test_changed_actions_lose_their_draw(rng):
    arms = oco.Exp3(3, RATES).select(rng)
    assert_allclose(arms.probability, np.full(11, 1 / 3))
    assert type(arms + 1) is np.ndarray
    assert np.isscalar(arms.max())
    arms[0] = (arms[0] + 1) % 3
    assert arms.probability is None
    bandit = oco.BanditGD(oco.Ball(2))
    probe = bandit.select(rng)
    probe[:] = 0
    with pytest.raises(ValueError, match="select"):
        bandit.update(probe, 0.5)


@pytest.mark.parametrize("probability", [0, -0.5, 1.5, np.nan, 1e-320, [0.5, 0.5]])
def test_a_bad_probability_changes_nothing(probability):
    bandit = oco.TsallisINF(2)
    with pytest.raises(ValueError, match="probability"):
        bandit.update(0, 1.0, probability=probability)
    assert (bandit.rounds, bandit.weights[0]) == (0, 0.5)


@pytest.mark.parametrize("arm", [-1, 3, 0.5])
def test_a_probability_does_not_excuse_a_bad_arm(arm):
    with pytest.raises(ValueError, match="action"):
        oco.Exp3(3).update(arm, 0.0, probability=0.5)


@pytest.mark.parametrize("seed", [0, np.int64(1), [1, 2], np.random.SeedSequence(0)])
def test_select_refuses_a_seed(seed):
    for make in ALL.values():
        with pytest.raises(TypeError, match="seed"):
            make().select(seed)


@schedules
@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_a_handle_remembers_its_draws(make, schedule):
    bandit = make()
    handle, like = capi.Handle(bandit, rng=0), np.asarray(bandit.select())

    def select():
        capi.check(capi.select_action(handle, out := np.empty(like.size)), handle)
        return out

    def update(out):
        losses = np.ravel(loss_of(out.reshape(like.shape).astype(like.dtype)))
        capi.check(capi.update_bandit(handle, out, losses), handle)

    play(select, update, schedule)
    assert_array_equal(bandit.weights, played(make(), schedule))


def test_lost_losses_take_bounded_memory_and_do_not_put_the_rest_out_of_step(rng):
    class Listener:
        def update(self, action, loss):
            self.heard = action

    waiting, listener, bandit = Waiting(most=50), Listener(), oco.Exp3(3)
    exact = 0
    for t in range(1000):
        waiting.add(arm := bandit.select(rng))
        if t % 10:
            waiting.answer(listener, np.array(float(arm)), 0.0)
            exact += listener.heard is arm
    assert 25 <= len(waiting) <= 50
    assert exact > 800


@pytest.mark.parametrize("reduced", [False, True])
def test_tsallis_has_the_regret_of_an_independent_simulation(reduced, shared):
    table = json.loads((shared / "expected/research/bandits_zimmert_seldin.json").read_text())
    expected = table["stochastic"]["TsallisRV" if reduced else "TsallisIW"]
    found = oco.simulate(
        oco.TsallisINF(8, reduced_variance=reduced),
        oco.streams.Bernoulli([7 / 16] + 7 * [9 / 16]),
        rounds=10_000,
        replicas=100,
        rng=0,
    ).pseudo_regret
    assert abs(found.mean() - expected["mean"][1]) < 4 * np.hypot(
        found.std() / 10, expected["se"][1]
    )
