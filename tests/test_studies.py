"""Several learners on shared draws, and streams that are curved or keep state."""

import copy
import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression
from test_run import peak_memory
from test_simulate import assert_same_bits

import ocofast as oco
from ocofast import losses, streams

WEIGHTS = np.array([1.0, -0.5, 0.25])
ARMS = streams.Bernoulli([0.4, 0.5, 0.6])


def stream_of(draw):
    return SimpleNamespace(draw=draw)


def supervised(make):
    def draw(rng, start, shape):
        x = rng.standard_normal(shape)
        return make(x, x @ WEIGHTS + rng.standard_normal(len(x)))

    return stream_of(draw)


def assert_each_replica_is_a_run(learners, stream, rounds, checkpoints, replicas=(0, 2)):
    study = oco.simulate(
        learners, stream, rounds=rounds, replicas=max(replicas) + 1, checkpoints=checkpoints, rng=1
    )
    for name, learner in learners.items():
        for k in replicas:
            alone = oco.run(learner.copy(), study.draws(k), checkpoints=checkpoints)
            found, error = study[name], 1e-9 * np.max(np.abs(alone.total_loss))
            assert_allclose(found.total_loss[..., k], alone.total_loss, atol=error)
            assert_allclose(found.regret[..., k], alone.regret, atol=error)
            assert_allclose(found.regret_curve[..., k, :], alone.regret_curve, atol=error)
    return study


def test_a_study_is_each_learner_alone():
    learners = {
        "hedge": oco.Hedge(3, [0.1, 1.0]),
        "bandit": oco.TsallisINF(3),
        "ball": oco.OGD(oco.Ball(3)),
    }
    options = {"rounds": 20_000, "replicas": 9, "checkpoints": [5, 17_000], "rng": 0}
    study = oco.simulate(learners, ARMS, **options)
    assert isinstance(study, oco.Study)
    assert list(study) == list(learners)
    for name, learner in learners.items():
        assert_same_bits(study[name], oco.simulate(learner, ARMS, **options))
        assert name in repr(study)


@pytest.mark.parametrize(
    "stream",
    [
        streams.Regression(WEIGHTS),
        streams.Regression(WEIGHTS, noise=0),
        streams.Regression(WEIGHTS, noise=1e-4),
        streams.Regression(1e6 * WEIGHTS, noise=1e-3, drift=0.01),
        streams.Switching([streams.Regression(WEIGHTS, drift=0.1), streams.Regression(0)], 30),
        supervised(lambda x, y: losses.Squared(x[:, [0, 0, 1]], y)),
        supervised(lambda x, y: losses.Squared(x * [1e-3, 1, 0], y)),
    ],
    ids=["noisy", "exact", "quiet", "vast", "switching", "collinear", "empty column"],
)
def test_squared_losses_on_every_domain(stream):
    domains = [oco.Reals(3), oco.Ball(3, 0.7), oco.Simplex(3), oco.L1Ball(3), oco.Box(0, [1, 1, 9])]
    learners = {repr(domain): oco.OGD(domain, [0.01, 0.03]) for domain in domains}
    assert_each_replica_is_a_run(learners, stream, 150, [150, 0, 2, 3, 40, 40], replicas=[1])


def test_regression_across_blocks_has_the_regret_of_numpy_and_scipy():
    learners = {
        "leader": oco.FTRL(oco.Reals(3), eta=1.0, exact=True),
        "box": oco.AdaGrad(oco.Box(0, [0.5, 1, 1])),
        "mixed": oco.Ensemble([oco.OGD(oco.Ball(3)), oco.ONS(oco.Ball(3))]),
    }
    stream = streams.Regression(WEIGHTS, drift=0.001)
    study = assert_each_replica_is_a_run(learners, stream, 17_000, [100, 16_384], replicas=[1, 8])
    x, y = study.draws(3).x, study.draws(3).y
    least = {name: each.total_loss[3] - each.regret[3] for name, each in study.items()}
    assert_allclose(least["leader"], np.linalg.lstsq(x, y, rcond=None)[1], rtol=1e-11)
    bounded = optimize.lsq_linear(x, y, (0, [0.5, 1, 1]), "bvls")
    assert_allclose(least["box"], 2 * bounded.cost, rtol=1e-10)
    assert study["box"].pseudo_regret is None


@pytest.mark.parametrize("noise", [1e-2, 1e-6])
def test_the_least_loss_is_accurate_however_small(noise):
    learner, stream = (
        oco.OGD(oco.Ball(3, 2), 1e-3, start=WEIGHTS),
        streams.Regression(WEIGHTS, noise),
    )
    found = oco.simulate(learner, stream, rounds=900, replicas=2, checkpoints=[50, 99], rng=0)
    least = np.linalg.lstsq(found.draws(1).x, found.draws(1).y, rcond=None)[1]
    assert_allclose(found.total_loss[1] - found.regret[1], least, rtol=1e-8)


def distances(rng, start, shape):
    centres = rng.random(shape)
    return losses.Function(
        lambda t, w: (np.sum((w - centres[t]) ** 2), 2 * (w - centres[t])), shape[0]
    )


def spiteful(rng, start, shape):
    noise, seen = rng.random(shape), np.zeros(shape[1])

    def answer(t, w):
        seen[:] += w
        return seen / (t + 1) + noise[t]

    return losses.Adversary(answer, shape[0])


@pytest.mark.parametrize(
    "stream",
    [
        streams.Classification(WEIGHTS, drift=0.01),
        supervised(lambda x, y: losses.Pinball(x, y, 0.8)),
        stream_of(lambda rng, start, shape: losses.LogWealth(0.5 + rng.random(shape))),
        stream_of(lambda rng, start, shape: losses.SquaredDistance(rng.random(shape))),
        stream_of(lambda rng, start, shape: losses.Linear(rng.random(shape, np.float32))),
        stream_of(distances),
        stream_of(spiteful),
    ],
    ids=["logistic", "pinball", "wealth", "distance", "linear", "function", "adversary"],
)
def test_any_loss_sequence(stream):
    learners = {"hedge": oco.Hedge(3), "descent": oco.OGD(oco.Simplex(3))}
    assert_each_replica_is_a_run(learners, stream, 40, [0, 20, 20], replicas=[1])


class RandomArms:
    def replica(self, rng):
        return streams.Bernoulli(rng.random(3))


class Wandering:
    """Its losses are their own means, and a counter shows the order of the calls."""

    def replica(self, rng):
        return copy.copy(self)

    position, rounds = 0.0, 0

    def draw(self, rng, start, shape):
        assert start == self.rounds
        self.path = self.position + rng.normal(0, 0.01, shape).cumsum(axis=0)
        self.position, self.rounds = self.path[-1], start + shape[0]
        return self.path

    def expectation(self, start, shape):
        return self.path


@pytest.mark.parametrize(
    "learner", [oco.Hedge(3, [0.1, 0.2, 1.0]), oco.OGD(oco.Ball(3)), oco.ONS(oco.Simplex(3))]
)
def test_each_replica_has_its_own_state_and_means(learner):
    study = assert_each_replica_is_a_run({0: learner}, Wandering(), 17_000, [9], replicas=[3, 8])
    assert_allclose(study[0].pseudo_regret, study[0].regret, atol=1e-7)


def test_a_random_instance_has_its_own_best_arm():
    found = oco.simulate(oco.Constant([1, 0, 0]), RandomArms(), rounds=4000, replicas=9, rng=0)
    means = np.array([found.draws(k).mean(axis=0) for k in range(9)])
    assert means.std(axis=0).min() > 0.1
    assert_allclose(found.pseudo_regret / 4000, means[:, 0] - means.min(axis=1), atol=0.04)


def test_threads_and_processes_change_no_bit():
    learners = {"a": oco.OGD(oco.Ball(3), [0.01, 0.1]), "b": oco.AdaGrad(oco.Reals(3), 0.5)}
    stream = streams.Regression(WEIGHTS, drift=0.01)
    options = {"rounds": 500, "replicas": 17, "checkpoints": [2, 50], "rng": 0}
    expected = oco.simulate(learners, stream, threads=1, **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for more in ({"threads": 3}, {"executor": pool}):
            found = oco.simulate(learners, stream, **options, **more)
            for name in learners:
                assert_same_bits(found[name], expected[name])


def test_memory_on_squared_losses_does_not_grow_with_the_rounds():
    def memory(rounds):
        learner, stream = oco.OGD(oco.Ball(3)), streams.Regression(WEIGHTS)
        return peak_memory(lambda: oco.simulate(learner, stream, rounds=rounds, replicas=2))

    memory(10)
    assert memory(500_000) <= 1.05 * memory(50_000)


def test_the_models_have_their_distributions(rng):
    drawn = streams.Regression(WEIGHTS, noise=2).draw(rng, 0, (400_000, 3))
    assert stats.kstest((drawn.y - drawn.x @ WEIGHTS)[:50_000] / 2, "norm").pvalue > 0.001
    edges = np.array([-np.inf, *np.linspace(-4.3, 4.3, 87), np.inf])  # the tails begin at 4.04
    expected = drawn.x.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(drawn.x, edges)[0], expected).pvalue > 0.001

    drawn = streams.Classification(WEIGHTS).draw(rng, 0, (40_000, 3))
    fit = LogisticRegression(fit_intercept=False).fit(drawn.x, drawn.y)
    assert_allclose(fit.coef_[0], WEIGHTS, atol=0.05)

    walk = streams.Regression([5.0], noise=0, drift=0.1).replica(rng)
    blocks = [walk.draw(rng, start, (10, 1)) for start in range(0, 3000, 10)]
    path = np.concatenate([block.y / block.x[:, 0] for block in blocks])
    assert path[0] == pytest.approx(5)
    assert stats.kstest(np.diff(path) / 0.1, "norm").pvalue > 0.001


def test_a_longer_run_begins_alike():
    stream = streams.Regression(WEIGHTS, drift=0.1)
    short, long = (
        oco.simulate(oco.Hedge(3), stream, rounds=rounds, replicas=1, rng=0).draws(0)
        for rounds in (10, 50)
    )
    assert_array_equal(short.y, long.y[:10])


def test_labels_are_matched():
    learner = oco.OGD(oco.Box(pd.Series([0, -1, 0], list("abc")), 1.0), 0.1)
    weights = pd.Series(WEIGHTS, list("abc"))

    def regret(stream):
        found = oco.simulate(learner, stream, rounds=30, replicas=2, rng=0)
        assert_allclose(oco.run(learner.copy(), found.draws(1)).regret, found.regret[1])
        return found.regret

    def frames(order):
        return supervised(
            lambda x, y: losses.Squared(pd.DataFrame(x, columns=list("abc"))[order], y)
        )

    assert_array_equal(
        regret(streams.Regression(weights[::-1])), regret(streams.Regression(WEIGHTS))
    )
    assert_array_equal(regret(frames(list("cab"))), regret(supervised(losses.Squared)))
    turned = oco.Hedge(3, prior=pd.Series([0.2, 0.3, 0.5], list("cba")))
    with pytest.raises(ValueError, match="order"):
        oco.simulate({1: learner, 2: turned}, ARMS, rounds=1, replicas=1)


def test_the_frame_has_a_row_for_each_member_and_replica():
    learners = {
        "sweep": oco.Hedge(3, [0.1, 1.0]),
        "one": oco.Hedge(3, 0.5),
        "ftl": oco.FTL(oco.Simplex(3)),
    }
    study = oco.simulate(learners, ARMS, rounds=50, replicas=3, rng=0)
    frame = study.to_pandas()
    assert list(frame) == ["learner", "replica", "total_loss", "regret", "eta"]
    assert list(frame.learner) == ["sweep"] * 6 + ["one"] * 3 + ["ftl"] * 3
    assert_array_equal(frame.eta, np.repeat([0.1, 1, 0.5, np.nan], 3))
    assert frame.query("eta == 1 and replica == 2").regret.item() == study["sweep"].regret[1, 2]
    assert_array_equal(
        study["one"].to_pandas(pseudo=True).pseudo_regret, study["one"].pseudo_regret
    )
    twins = oco.simulate(oco.Exp3(3).repeat(2), ARMS, rounds=5, replicas=2).to_pandas()
    assert list(twins.member) == [0, 0, 1, 1]


def test_a_table_of_curves_has_a_row_for_each_checkpoint():
    learners = {"sweep": oco.Hedge(3, eta=[0.1, 1]), "ftl": oco.FTL(oco.Simplex(3))}
    study = oco.simulate(learners, ARMS, rounds=50, replicas=3, checkpoints=[10, 40], rng=0)
    frame = study.to_pandas(pseudo=True, curves=True)
    assert list(frame) == ["learner", "replica", "round", "regret", "pseudo_regret", "eta"]
    assert len(frame) == 3 * 3 * 2
    row = frame.query("eta == 1 and replica == 2 and round == 10")
    again = oco.run(oco.Hedge(3, eta=1), study.draws(2)[:10])
    assert row.regret.item() == pytest.approx(again.regret, rel=1e-12)
    assert row.pseudo_regret.item() == study["sweep"].pseudo_regret_curve[1, 2, 0]
    assert_array_equal(study["ftl"].to_pandas(curves=True).regret, frame.regret[12:])


def test_draws_are_those_that_were_played_or_an_error():
    study = oco.simulate({"a": oco.Hedge(3)}, ARMS, rounds=9, replicas=2)
    assert_array_equal(pickle.loads(pickle.dumps(study)).draws(1), study["a"].draws(1))
    with pytest.raises(ValueError, match="replica"):
        study.draws(2)
    own = np.random.default_rng(0)
    found = oco.simulate(
        oco.Hedge(3), stream_of(lambda rng, start, shape: own.random(shape)), rounds=9, replicas=2
    )
    with pytest.raises(ValueError, match="other losses"):
        found.draws(0)
    saved = pickle.loads(pickle.dumps(found))
    assert_array_equal(saved.regret, found.regret)
    with pytest.raises(ValueError, match="pickled"):
        saved.draws(0)


def play(learner=None, stream=ARMS, rounds=20):
    learner = oco.OGD(oco.Ball(3)) if learner is None else learner
    return oco.simulate(learner, stream, rounds=rounds, replicas=3, rng=0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: play({}), ValueError, "empty"),
        (lambda: play({"a": 3}), TypeError, r"learner\['a'\]"),
        (lambda: play({"a": oco.Hedge(3), "b": oco.Hedge(2)}), ValueError, "one dimension"),
        (
            lambda: play({"a": oco.Hedge(3), "b": oco.Exp3(3)}, streams.Gaussian(0)),
            ValueError,
            "'b'",
        ),
        (lambda: play(stream=streams.Regression([1, 2])), ValueError, "dimension"),
        (lambda: play(stream=SimpleNamespace(replica=lambda rng: 3)), TypeError, "replica"),
        (
            lambda: play(stream=supervised(lambda x, y: losses.Squared(x[1:], y[1:]))),
            ValueError,
            "20 rounds",
        ),
        (
            lambda: play(stream=supervised(lambda x, y: losses.Squared(x[:, 1:], y))),
            ValueError,
            "dimension 3",
        ),
        (
            lambda: play(stream=supervised(lambda x, y: losses.Squared(x, y * np.nan))),
            ValueError,
            "round 0",
        ),
        (lambda: play(stream=supervised(losses.Logistic)), ValueError, "labels"),
        (
            lambda: play(stream=streams.Switching([ARMS, streams.Regression(1)], 5)),
            ValueError,
            "one kind",
        ),
        (lambda: play(stream=streams.Regression(1)).to_pandas(pseudo=True), ValueError, "pseudo"),
        (lambda: play().to_pandas(curves=True), ValueError, "checkpoints"),
        (lambda: play([oco.Hedge(3), oco.MLPoly(3)]), TypeError, "dictionary"),
        (lambda: oco.run(oco.Hedge(3), ARMS), TypeError, "pass that to simulate"),
        (lambda: streams.Regression([1], noise=-1), ValueError, "noise"),
        (lambda: streams.Classification([1], drift=-1), ValueError, "drift"),
        (lambda: streams.Regression([1], drift=1).draw(None, 5, (1, 1)), ValueError, "replica"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_tsallis_inf_under_shifting_means_has_the_regret_of_an_independent_simulation(shared):
    table = json.loads((shared / "expected/research/bandits_zimmert_seldin.json").read_text())

    def means(start, shape):
        phases = np.searchsorted(table["phase_ends"], start + np.arange(shape[0]), "right")
        return np.where(phases % 2, 0, 7 / 8)[:, None] + (np.arange(8) > 0) / 8

    def draw(rng, start, shape):
        return rng.random(shape) < means(start, shape)

    learners = {
        "TsallisIW": oco.TsallisINF(8),
        "TsallisRV": oco.TsallisINF(8, reduced_variance=True),
    }
    stream = SimpleNamespace(draw=draw, expectation=means)
    for name, found in oco.simulate(learners, stream, rounds=10_000, replicas=100, rng=0).items():
        expected, regrets = table["constrained"][name], found.pseudo_regret
        error = np.hypot(stats.sem(regrets), expected["se"][1])
        assert abs(regrets.mean() - expected["mean"][1]) < 4 * error


def test_learners_that_keep_the_data_each_get_their_own_replicas():
    ball = oco.Ball(3)
    learners = {
        "solver": oco.FTL(ball),
        "late": oco.Delayed(oco.FTRL(oco.Reals(3), eta=[0.1, 1.0], exact=True), 2),
    }
    assert_each_replica_is_a_run(learners, streams.Regression(WEIGHTS), 12, [5], replicas=[1])


def test_a_stream_of_compiled_losses():
    jit = pytest.importorskip("ocofast.jit")

    @jit.loss
    def Huber(p, y):
        r = p - y
        return (r * r / 2, r) if abs(r) <= 1 else (abs(r) - 0.5, np.sign(r))

    learners = {"descent": oco.OGD(oco.Ball(3), [0.01, 0.1])}
    assert_each_replica_is_a_run(learners, supervised(Huber), 40, [20], replicas=[1])


@pytest.mark.parametrize("dim", [1, 7, 8, 21])
def test_least_squares_in_other_dimensions(dim):
    learner, stream = oco.OGD(oco.Reals(dim), 0.01), streams.Regression(0.3)
    found = oco.simulate(learner, stream, rounds=300, replicas=2, checkpoints=[101], rng=0)
    least = np.linalg.lstsq(found.draws(1).x, found.draws(1).y, rcond=None)[1]
    assert_allclose(found.total_loss[1] - found.regret[1], least, rtol=1e-11)
