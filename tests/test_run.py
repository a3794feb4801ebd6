"""`run`, its result, and the worked examples of the leaders."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare

import ocofast as oco
from ocofast._compiled import engine


def zigzag(rounds):
    return np.r_[0.5, np.resize([-1.0, 1.0], rounds - 1)]


@pytest.mark.parametrize("rounds", [2, 101, 5000])
def test_the_leader_is_always_too_late(rounds):
    result = oco.run(oco.FTL(oco.Box(-1, 1)), zigzag(rounds))
    assert (result.total_loss, result.best.loss, result.regret) == (rounds - 1, -0.5, rounds - 0.5)


@pytest.mark.parametrize("eta", [0.1, 2.0])
def test_the_regularized_leader_stays_near_the_origin(eta):
    result = oco.run(oco.FTRL(oco.Box(-1, 1), eta=eta), zigzag(2001), record="weights")
    assert_array_equal(result.weights[:, 0], np.r_[0, np.resize([-eta / 2, eta / 2], 2000)])


@pytest.mark.parametrize(
    ("rounds", "n", "eta"), [(5000, 3, 0.01), (3000, 70, 0.1), (70, 9000, 0.9)]
)
def test_hedge_is_the_softmax_of_the_past(rounds, n, eta, rng):
    x = rng.random((rounds, n))
    result = oco.run(oco.Hedge(n, eta=eta), x, record="weights")
    expected = softmax(-eta * (x.cumsum(axis=0) - x), axis=1)
    assert_allclose(result.weights, expected, rtol=1e-11)
    assert result.regret == pytest.approx((expected * x).sum() - x.sum(axis=0).min(), rel=1e-10)
    assert result.bound == pytest.approx(np.log(n) / eta + eta / 2 * (expected * x * x).sum())


def test_what_is_recorded(rng):
    sequence = oco.losses.Squared(x := rng.random((6, 2)), rng.random(6))
    results = [
        oco.run(oco.Hedge(2), sequence, record=record) for record in ("totals", "losses", "weights")
    ]
    fields = ("losses", "predictions", "weights", "actions", "regret_curve")
    assert [sum(getattr(r, name) is not None for name in fields) for r in results] == [0, 2, 3]
    assert_allclose(results[2].predictions, (results[2].weights * x).sum(axis=1))
    assert isinstance(results[0].total_loss, float)
    assert oco.run(oco.Hedge(2), x).predictions is None


def test_a_batch_has_a_leading_axis_everywhere(rng):
    result = oco.run(oco.Hedge(4, eta=[0.1, 0.2, 0.3]), rng.random((9, 4)), checkpoints=[9, 1])
    assert result.losses.shape == (3, 9)
    assert result.best.point.shape == (3, 4)
    assert result.regret.shape == result.bound.shape == result.best.gap.shape == (3,)
    assert_allclose(result.regret_curve[:, 0], result.regret)


def test_a_batch_updates_on_one_gradient_or_one_each():
    batch = oco.OGD(oco.Reals(2), eta=[1.0, 2.0, 3.0])
    batch.update(np.array([1.0, 0.0]))
    batch.update([[0, 1], [0, 2], [0, 3]])
    assert_array_equal(batch.weights, [[-1, -1], [-2, -4], [-3, -9]])


def test_sampling_charges_the_drawn_expert(rng):
    x, prior = rng.random((20_000, 4)), np.array([0.1, 0.0, 0.3, 0.6])
    learner = oco.Hedge(4, eta=1e-12, prior=prior)
    result = oco.run(learner, x, sample=True, rng=1)
    assert_array_equal(result.losses, x[np.arange(len(x)), result.actions])
    counts = np.bincount(result.actions)
    assert counts[1] == 0
    assert chisquare(counts[prior > 0], len(x) * prior[prior > 0]).pvalue > 0.001
    assert result.bound is None
    assert result.regret == pytest.approx(result.losses.sum() - x.sum(axis=0).min())


def test_sampling_in_run_equals_sampling_by_hand(rng):
    x, learner, draws = rng.random((1500, 5)), oco.Hedge(5, eta=0.05), np.random.default_rng(4)
    result = oco.run(learner.copy(), x, sample=True, rng=4)
    for loss, action in zip(x, result.actions, strict=True):
        assert learner.sample(draws) == action
        learner.update(loss)


def test_linear_regret_outlives_its_input(rng):
    x = rng.random((100, 3))
    expected, result = oco.run(oco.Hedge(3), x).regret, oco.run(oco.Hedge(3), x)
    assert oco.run(oco.Hedge(3), iter([x[:40], x[40:]])).regret == pytest.approx(expected)
    x[...] = 0
    assert result.regret == expected


@pytest.mark.parametrize("eta", [0.1, [0.1, 0.2]])
@pytest.mark.parametrize("dim", [2, 11])
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x, y: np.negative(x, out=x),
        lambda x, y: np.multiply(y, 2, out=y),
        lambda x, y: np.random.default_rng(0).shuffle(x),
        lambda x, y: np.put(x, -1, np.nextafter(x[-1, -1], 9)),
    ],
)
def test_overwritten_data_is_noticed(eta, dim, overwrite, rng):
    x, y = rng.standard_normal((4096, dim)), rng.standard_normal(4096)
    results = [oco.run(oco.OGD(oco.Ball(dim), eta), oco.losses.Squared(x, y)) for _ in range(2)]
    assert np.all(results[0].regret > 0)
    overwrite(x, y)
    with pytest.raises(ValueError, match="changed since the run"):
        _ = results[1].regret


def test_a_spent_iterator_is_an_error(rng):
    sequence = oco.losses.Squared(rng.random((6, 2)), rng.random(6))
    with pytest.raises(ValueError, match="spent"):
        _ = oco.run(oco.Hedge(2), iter([sequence])).regret


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("source", ["float32", "file", "chunks"])
def test_totals_need_no_memory_per_round(source, tmp_path):
    def play(rounds):
        if source == "chunks":
            data = (np.ones((10_000, 10)) for _ in range(rounds // 10_000))
        elif source == "file":
            data = np.memmap(tmp_path / f"{rounds}", np.float32, "w+", shape=(rounds, 10))
        else:
            data = np.ones((rounds, 10), np.float32)
        return peak_memory(lambda: oco.run(oco.Hedge(10, eta=0.1), data, record="totals").regret)

    assert play(3_000_000) <= 1.05 * play(300_000)


def test_summaries_and_progress(rng, capsys):
    result = oco.run(oco.Hedge(2, eta=0.5), rng.random((1200, 2)), progress=True)
    assert "1.20k/1.20k" in capsys.readouterr().err
    assert f"regret      {result.regret:.6g}" in repr(result)
    assert repr(oco.OGD(oco.Ball(3, 2), [0.1, 1])) == (
        "OGD(domain=Ball(dim=3, radius=2.0), eta=[0.1, 1.0], decay=0.0)"
    )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"record": "everything"}, ValueError, "record"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": 1.5}, TypeError, "threads"),
        ({"checkpoints": [5]}, ValueError, "beyond the 4 rounds"),
        ({"checkpoints": [1.5]}, ValueError, "whole"),
        ({"checkpoints": [-1]}, ValueError, "whole"),
        ({"sample": True, "rng": "seed"}, TypeError, "rng"),
        ({"sample": "yes"}, TypeError, "sample"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        oco.run(oco.Hedge(3), np.ones((4, 3)), **options)


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_the_environment_sets_threads_and_instructions():
    show = ("-c", "import ocofast; ocofast.show_config()")
    assert "threads: 1\n" in python(*show, OMP_NUM_THREADS="1,4").stdout
    shown = python(
        *show, OMP_NUM_THREADS="1", OCOFAST_NUM_THREADS="7", OCOFAST_ISA="baseline"
    ).stdout
    assert "threads: 7\n" in shown
    assert "instruction set: baseline" in shown
    assert "ValueError: OCOFAST_ISA is 'mmx'" in python(*show, OCOFAST_ISA="mmx").stderr


@pytest.mark.parametrize("isa", [isa for isa in engine.AVAILABLE_ISAS if isa != engine.ISA])
@pytest.mark.skipif("OCOFAST_ISA" in os.environ, reason="one instruction set was asked for")
def test_the_other_instruction_sets(isa):
    here = os.path.dirname(__file__)
    suites = ("conformance", "domains", "hard_cases", "accuracy", "saving")
    files = [os.path.join(here, f"test_{name}.py") for name in suites]
    finished = python("-m", "pytest", "-q", "-x", *files, OCOFAST_ISA=isa)
    assert finished.returncode == 0, finished.stdout[-3000:]


@pytest.mark.parametrize("rounds", [5, 1000])
@pytest.mark.parametrize("learner", [oco.Hedge(2), oco.Exp3(2)], ids=repr)
def test_a_function_that_has_changed_is_noticed(learner, rounds):
    x = np.ones((rounds, 2))
    function = oco.losses.Function(lambda t, w: (w @ x[t], x[t]), rounds)
    first, second = (oco.run(learner.copy(), function, rng=0) for _ in range(2))
    assert first.regret == pytest.approx(0, abs=1e-9)
    x[rounds // 2 :] = 0.5
    with pytest.raises(ValueError, match="changed since the run"):
        _ = second.regret


def test_a_result_pickles_without_its_data(rng):
    x = rng.random((5000, 3))
    for losses in (x, oco.losses.Squared(x, x[:, 0])):
        result = oco.run(oco.Hedge(3, [0.1, 1]), losses, record="totals", checkpoints=[9])
        saved = pickle.dumps(result)
        assert len(saved) < 2000
        for name in ("total_loss", "regret", "regret_curve", "bound"):
            assert_array_equal(getattr(pickle.loads(saved), name), getattr(result, name))
    unbounded = pickle.loads(pickle.dumps(oco.run(oco.OGD(oco.Reals(3), 0.1), x, checkpoints=[9])))
    assert "5,000 rounds" in repr(unbounded)
    for name in ("regret", "regret_curve"):
        with pytest.raises(ValueError, match="unbounded"):
            getattr(unbounded, name)


def test_an_override_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="never call"):
        type("Mine", (oco.Hedge,), {"update": lambda self, gradient: None})


def test_a_batch_prints_a_row_for_each_rate():
    result = oco.run(oco.FixedShare(2, [1.0, 2.0], 0.0), [[0.0, 0.0]])
    assert [line.split() for line in repr(result).splitlines()[1:]] == [
        ["eta", "total_loss", "regret", "bound"],
        ["1", "0", "0", "0.693147"],
        ["2", "0", "0", "0.346574"],
    ]


def test_printing_starts_no_solver_and_says_so():
    result = oco.run(oco.OGD(oco.Ball(1)), oco.losses.Squared([[1.0]], [0.5]))
    assert "read .regret" in repr(result)
    assert result.regret == pytest.approx(0.25)
    assert "regret      0.25" in repr(result)


def test_a_list_of_one_sequence_for_each_copy_is_not_played_as_chunks(rng):
    problems = [oco.losses.Squared(rng.normal(size=(5, 2)), rng.normal(size=5)) for _ in range(3)]
    batch = oco.OGD(oco.Ball(2)).repeat(3)
    with pytest.raises(ValueError, match="only linear losses can differ"):
        oco.run(batch, problems)
    assert oco.run(batch, iter(problems)).rounds == 15
    assert oco.run(oco.OGD(oco.Ball(2), eta=[1, 2, 3]), problems).rounds == 15
