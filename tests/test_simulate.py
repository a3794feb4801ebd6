import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from test_run import peak_memory

import ocofast as oco
from ocofast import streams

MEANS = np.array([0.2, 0.5, 0.6])
FIELDS = ("total_loss", "regret", "pseudo_regret", "regret_curve", "pseudo_regret_curve")


class Recorded:
    """A user's stream, which also keeps what each replica drew."""

    def __init__(self, stream):
        self.stream, self.expectation, self.blocks = stream, stream.expectation, {}

    def draw(self, rng, start, shape):
        block = self.stream.draw(rng, start, shape)
        self.blocks.setdefault(rng, []).append(1.0 * block)
        return block


@pytest.mark.parametrize(
    "learner",
    [
        oco.Hedge(3),
        oco.Hedge(3, eta=0.05),
        oco.Hedge(3, eta=[0.01, 0.1, 1.0]),
        oco.Hedge(3, eta=np.geomspace(0.01, 1, 20)),
        oco.OGD(oco.Ball(3), eta=[0.01, 0.1]),
        oco.FTL(oco.L1Ball(3)),
        oco.ONS(oco.Simplex(3)),
        oco.Ensemble([oco.Hedge(3), oco.MLPoly(3)]),
    ],
    ids=lambda learner: repr(learner)[:40],
)
def test_each_replica_is_a_run_on_its_draws(learner):
    rounds, checkpoints = 17_000, [1, 500, 16_500]
    source = streams.Switching([streams.Uniform(0, 2 * MEANS), streams.Gaussian(0.3, 0.1)], 700)
    stream, means = Recorded(source), source.expectation(0, (rounds, 3))
    found = oco.simulate(
        learner, stream, rounds=rounds, replicas=9, checkpoints=checkpoints, rng=0, threads=1
    )
    assert learner.rounds == 0
    for replica, blocks in enumerate(stream.blocks.values()):
        x = np.concatenate(blocks)
        alone = oco.run(learner.copy(), x, record="weights", checkpoints=checkpoints)
        assert_allclose(found.total_loss[..., replica], alone.total_loss, rtol=1e-10)
        assert_allclose(found.regret[..., replica], alone.regret, atol=1e-7)
        assert_allclose(found.regret_curve[..., replica, :], alone.regret_curve, atol=1e-7)
        best = oco.best_in_hindsight(learner.domain, means).loss
        pseudo_regret = (alone.weights * means).sum(axis=(-1, -2)) - best
        assert_allclose(found.pseudo_regret[..., replica], pseudo_regret, atol=1e-7)


def play(learner=None, stream=None, replicas=40, rng=5, **options):
    learner, stream = learner or oco.Exp3(3, [0.01, 0.05]), stream or streams.Bernoulli(MEANS)
    return oco.simulate(
        learner, stream, rounds=3000, replicas=replicas, checkpoints=[10], rng=rng, **options
    )


def assert_same_bits(first, second):
    for name in FIELDS:
        assert_array_equal(getattr(first, name), getattr(second, name))


def test_the_seed_decides_everything():
    expected = play(threads=1)
    assert len(set(expected.pseudo_regret[0])) > 30
    for threads in (2, 5):
        assert_same_bits(play(threads=threads), expected)
    assert_same_bits(play(rng=np.random.default_rng(5)), expected)
    assert_allclose(play(replicas=11).regret, expected.regret[:, :11])
    assert_allclose(play(oco.Exp3(3, 0.05)).regret, expected.regret[1])
    jumped = (np.random.Generator(np.random.PCG64(1).jumped()) for _ in range(2))
    assert_same_bits(*(play(rng=rng) for rng in jumped))
    assert not np.array_equal(play(rng=6).regret, expected.regret)
    other = play(oco.Hedge(3))
    assert_allclose(other.total_loss - other.regret, (expected.total_loss - expected.regret)[0])


class Fatal(streams.Bernoulli):
    """Kills the worker that first reaches the 20th replica."""

    def __init__(self, marker):
        super().__init__(MEANS)
        self.marker = marker

    def draw(self, rng, start, shape):
        if rng.bit_generator.seed_seq.spawn_key[-2] == 20 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return super().draw(rng, start, shape)


def test_pools_give_the_same_bits_even_if_a_worker_dies(tmp_path):
    expected = play(threads=1)
    with ThreadPoolExecutor(3) as pool:
        assert_same_bits(play(executor=pool), expected)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same_bits(play(executor=pool), expected)
        with pytest.warns(RuntimeWarning, match="finishing in this process"):
            assert_same_bits(play(stream=Fatal(tmp_path / "died"), executor=pool), expected)


@pytest.mark.filterwarnings("ignore")  # a cluster that loses a worker has much to say
def test_a_dask_cluster_gives_the_same_bits_even_if_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    expected = play(threads=1)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_same_bits(play(executor=client.get_executor()), expected)
        assert_same_bits(
            play(stream=Fatal(tmp_path / "died"), executor=client.get_executor()), expected
        )
    assert (tmp_path / "died").exists()


def test_memory_does_not_grow_with_the_rounds():
    def memory(rounds):
        return peak_memory(
            lambda: oco.simulate(oco.Hedge(3, 0.1), streams.Uniform(), rounds=rounds, replicas=8)
        )

    memory(10)
    assert memory(500_000) <= 1.05 * memory(50_000)


@pytest.mark.parametrize("rounds", [20_480, 20_001])
def test_streams_have_their_distributions(rounds, rng):
    ones = streams.Bernoulli([0, 0.3, 1]).draw(rng, 0, (rounds, 3)).sum(axis=0)
    assert (ones[0], ones[2]) == (0, rounds)
    assert stats.binomtest(int(ones[1]), rounds, 0.3).pvalue > 0.001
    normal = streams.Gaussian([1, -2], 3).draw(rng, 0, (rounds, 2))
    assert stats.kstest(normal[:, 1], stats.norm(-2, 3).cdf).pvalue > 0.001
    uniform = streams.Uniform(-1, [2, 5]).draw(rng, 0, (rounds, 2))
    assert stats.kstest(uniform[:, 1], stats.uniform(-1, 6).cdf).pvalue > 0.001


def test_probabilities_finer_than_a_byte(rng):
    means = [1e-4, 0.5 + 1 / 400, 1 - 1e-4]
    ones = streams.Bernoulli(means).draw(rng, 0, (3_000_000, 3)).sum(axis=0)
    for count, mean in zip(ones, means, strict=True):
        assert stats.binomtest(int(count), 3_000_000, mean).pvalue > 0.001


def test_switching_cycles_on_each_streams_own_clock(rng):
    zero, one, two = (streams.Uniform(value, value) for value in (0, 1, 2))
    nested = streams.Switching([streams.Switching([zero, one], 3), two], 2)
    expected = [0, 0, 2, 2, 0, 1, 2, 2, 1, 1, 2, 2, 0]
    assert_array_equal(nested.draw(rng, 0, (13, 1))[:, 0], expected)
    assert_array_equal(nested.expectation(5, (8, 1))[:, 0], expected[5:])


class Unknown:
    def __init__(self, draw):
        self.draw = draw


def test_a_stream_without_means_has_no_pseudo_regret():
    found = play(stream=Unknown(lambda rng, start, shape: rng.beta(2, 3, shape)))
    assert found.pseudo_regret is found.pseudo_regret_curve is None
    assert found.regret.shape == (2, 40)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: streams.Bernoulli([0.5, 1.5]), ValueError, "means"),
        (lambda: streams.Gaussian(0, -1), ValueError, "std"),
        (lambda: streams.Gaussian([0, 0], [1, 1, 1]), ValueError, "one length"),
        (lambda: streams.Uniform(1, 0), ValueError, "low"),
        (lambda: streams.Uniform(0, np.inf), ValueError, "high"),
        (lambda: streams.Switching([], 3), ValueError, "streams"),
        (lambda: streams.Switching([streams.Uniform()], 0), ValueError, "period"),
        (lambda: play(stream=streams.Bernoulli([0.1, 0.2])), ValueError, "dimension"),
        (lambda: play(stream=[0.1, 0.2, 0.3]), TypeError, "stream"),
        (lambda: play(stream=streams.Gaussian(0.5)), ValueError, "loss_range"),
        (lambda: play(stream=Unknown(lambda r, t, shape: np.ones(3))), ValueError, "shape"),
        (lambda: play(stream=Unknown(lambda r, t, s: np.full(s, np.nan))), ValueError, "round 0"),
        (lambda: play(replicas=0), ValueError, "replicas"),
        (lambda: play(replicas=10**13), ValueError, "memory"),
        (lambda: play(executor=4), TypeError, "executor"),
        (lambda: play(oco.OGD(oco.Reals(3), 0.1)).regret, ValueError, "unbounded"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
