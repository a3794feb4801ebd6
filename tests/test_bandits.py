import numpy as np
import pytest
from catalogue import DOMAINS
from numpy.testing import assert_array_equal

import ocofast as oco
from ocofast._compiled import engine

ARMS = {"Exp3": oco.Exp3, "Exp3-fixed": lambda n: oco.Exp3(n, 0.02), "TsallisINF": oco.TsallisINF}


@pytest.mark.parametrize("make", ARMS.values(), ids=ARMS)
def test_arms_that_were_not_pulled_have_no_effect(make, rng):
    x = rng.random((2000, 6))
    first = oco.run(make(6), x, record="weights", rng=1)
    pulled = np.arange(6) == first.actions[:, None]
    second = oco.run(
        make(6), np.where(pulled, x, 1e6 * rng.standard_normal(x.shape)), record="weights", rng=1
    )
    assert_array_equal(second.weights, first.weights)
    assert_array_equal(first.losses, x[pulled])
    assert first.bound is None


def test_gradient_descent_uses_only_the_loss_at_its_action():
    def bowl(w):
        return np.square(w - 0.3).sum() / 4

    def play(f):
        return oco.run(
            oco.BanditGD(oco.Ball(2)), oco.losses.Function(f, 200), record="weights", rng=1
        )

    first = play(lambda t, w: (bowl(w), (w - 0.3) / 2))
    asked = []
    second = play(lambda t, w: (asked.append(w) or first.losses[t], np.full(2, 1e9)))
    assert_array_equal(second.weights, first.weights)
    assert_array_equal(asked, first.actions)


@pytest.mark.parametrize("name", ["simplex", "wide_simplex", "ball", "l1_ball", "box", "open_box"])
def test_probes_stay_inside(name, rng):
    domain = (
        oco.Box([0, -np.inf, 2, 1], [np.inf, 0, 2, 5]) if name == "open_box" else DOMAINS[name](4)
    )
    x = np.array([1, -1, 0.5, 0.2]) + rng.standard_normal((3000, 4)) / 10
    for eta in (5.0, 0.001):
        result = oco.run(oco.BanditGD(domain, eta, loss_range=(-500, 500)), x, rng=2)
        assert domain.contains(result.actions).all()


def mean_regrets(learner, stream):
    found = oco.simulate(learner, stream, rounds=64_000, replicas=16, checkpoints=[4000], rng=0)
    return found.pseudo_regret_curve.mean(), found.pseudo_regret.mean()


@pytest.mark.parametrize("make", [oco.Exp3, oco.TsallisINF])
def test_regret_on_the_hardest_gap_grows_as_a_square_root(make):
    def regret(rounds):
        arms = oco.streams.Bernoulli([0.5 - 4 / rounds**0.5, 0.5, 0.5, 0.5])
        return oco.simulate(make(4), arms, rounds=rounds, replicas=64, rng=0).pseudo_regret.mean()

    assert 3 < regret(32_000) / regret(2000) < 5
    assert regret(32_000) <= 2 * np.sqrt(32_000 * 4 * np.log(4))


def test_tsallis_has_logarithmic_regret_on_a_fixed_gap():
    early, late = mean_regrets(oco.TsallisINF(4), oco.streams.Bernoulli([0.3, 0.5, 0.5, 0.5]))
    assert late / early < 2.2  # a square root would give 4


def test_gradient_descent_has_regret_of_at_most_the_power_three_quarters():
    slopes = oco.streams.Uniform([0.0, -0.4], [0.4, 0.1])
    early, late = mean_regrets(oco.BanditGD(oco.Ball(2), loss_range=(-1, 1)), slopes)
    assert early <= 4000**0.75
    assert late <= 64_000**0.75


def test_an_arm_that_is_always_bad_keeps_the_weights_valid():
    learner = oco.Exp3(2, eta=[1e-3, 0.1, 10.0, 1e3])
    oco.run(learner, np.broadcast_to([0.0, 1.0], (10**7, 2)), record="totals", rng=0)
    assert oco.Simplex(2).contains(learner.weights).all()
    assert (learner.weights[:, 0] > 0.999).all()


def test_a_loss_beyond_the_range_is_refused():
    learner, x = oco.TsallisINF(2), np.zeros((10, 2))
    x[6] = 1.5
    with pytest.raises(ValueError, match=r"round 6.*loss_range"):
        oco.run(learner, x, rng=0)
    assert learner.rounds == 0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: oco.Exp3(2).update(0, 1.5), ValueError, "loss_range"),
        (lambda: oco.Exp3(2).update(0, np.nan), ValueError, "loss must be finite"),
        (lambda: oco.Exp3(2).update(2, 0.5), ValueError, "action"),
        (lambda: oco.Exp3(2).update(0.5, 0.5), ValueError, "action"),
        (lambda: oco.Exp3(2).update([0.1, 0.2]), TypeError, r"update\(action, loss\)"),
        (lambda: oco.Exp3(2, loss_range=(1, 0)), ValueError, "loss_range"),
        (lambda: oco.BanditGD(oco.Ball(2)).update([0, 0], 0.5), ValueError, "select"),
        (lambda: oco.BanditGD(oco.Ball(2), delta=1.5), ValueError, "delta"),
        (lambda: oco.BanditGD(oco.Reals(2)), ValueError, "eta"),
        (lambda: oco.BanditGD(DOMAINS["convex_set"](2)), ValueError, "ConvexSet"),
        (lambda: oco.BanditGD(oco.Simplex(1)), ValueError, "single point"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("n", [1, 31, 32, 33, 64, 65, 1000])
def test_a_draw_is_the_first_index_whose_running_sum_passes(n, rng):
    prior = rng.random(n) * (rng.random(n) < 0.1)
    prior[n // 2] = 1
    learner, uniforms = oco.Hedge(n, 1.0, prior=prior), np.random.default_rng(5).random(300)
    expected = learner.weights.cumsum().searchsorted(uniforms, "right")
    draws = np.random.default_rng(5)
    assert_array_equal([learner.sample(draws) for _ in uniforms], expected)
    assert_array_equal(oco.run(learner, np.zeros((300, n)), sample=True, rng=5).actions, expected)


@pytest.mark.parametrize("last", [0, 31, 32, 70, 199])
def test_a_sum_that_falls_short_draws_the_last_index_with_weight(last):
    weights = np.zeros(200)
    weights[: last + 1] = 0.999 / (last + 1)
    assert engine.draw(weights, 0.9999) == last


def test_a_probe_leaves_a_pinned_coordinate_alone(rng):
    learner = oco.BanditGD(oco.Box([0, 0.5, -1], [1, 0.5, 1]), eta=[0.01, 0.1])
    for _ in range(20):
        actions = learner.select(rng)
        assert_array_equal(actions[:, 1], 0.5)
        learner.update(actions, actions[:, 0])
    assert learner.rounds == 20
