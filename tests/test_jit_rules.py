"""Users' compiled rules, beside the built-in learners that they imitate."""

import copy
import json
import math
import pickle
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from catalogue import DOMAINS
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import capi, testing
from ocofast.forecast import Combiner

numba = pytest.importorskip("numba")
jit = oco.jit
ROOT = Path(__file__).parents[1]
CLOSE = {"rtol": 1e-9, "atol": 1e-11}


@jit.rule(parameters={"eta": 0.1}, project=True)
def Descent(eta, g, w):
    for i in range(len(w)):
        w[i] -= eta * g[i]


@jit.rule(state={"regrets": "dim"})
def Matching(w, g, loss, regrets):
    total = 0.0
    for i in range(len(w)):
        regrets[i] = max(regrets[i] + loss - g[i], 0.0)
        total += regrets[i]
    for i in range(len(w)):
        w[i] = regrets[i] / total if total > 1e-12 else 1 / len(w)


@jit.rule(state={"sums": "dim"}, parameters={"eta": 0.1}, feedback="bandit")
def Estimates(w, arm, loss, probability, sums, eta):
    sums[arm] += loss / probability
    w[:] = np.exp(-eta * (sums - sums.min()))
    w /= w.sum()


@jit.rule(state={"draws": 2}, project=True)
def Noisy(w, g, rng, draws):
    draws[0], draws[1] = rng.random(), rng.standard_normal()
    for i in range(len(w)):
        w[i] += 0.01 * (rng.random() - g[i])


@jit.rule(state={"counts": "dim"}, feedback="bandit")
def Wandering(w, arm, loss, rng, counts):
    counts[arm] += 1
    if loss < -5:
        raise KeyError("a large gain")
    w[:] = 0
    w[int(len(w) * rng.random())] = 1


@jit.rule(state={"seen": ("dim", 2), "last": 1}, parameters={"at": 4, "fault": 0})
def Faulty(w, t, seen, last, at, fault):
    seen[len(w) - 1, 1], last[0] = t, math.inf
    if t == at and fault == 1:
        raise ArithmeticError("too tired", t)
    if t == at and fault == 2:
        w[len(w)] = 0
    if t == at and fault > 2:
        w[0] = math.nan if fault == 3 else w[0] + 100


def played(learner, losses, **options):
    return oco.run(learner, losses, record="weights", **options).weights


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("eta", [0.1, [0.01 * k for k in range(1, 12)]])
def test_descent_is_ogd_on_every_domain(domain, eta, rng):
    for dim in (1, 3, 21):
        x, space = rng.standard_normal((40, dim)) / dim**0.5, DOMAINS[domain](dim)
        for losses in (x, oco.losses.Squared(x, x.sum(axis=1))):
            expected = played(oco.OGD(space, eta), losses)
            assert_allclose(played(Descent(space, eta=eta), losses), expected, **CLOSE)


@pytest.mark.parametrize("rule", [Descent, Matching, Estimates, Noisy, Wandering])
def test_rules_keep_the_contract(rule):
    testing.check_learner(lambda dim: rule(oco.Simplex(dim)))


def test_rules_are_parts_of_composites(rng):
    x, experts, etas = rng.random((60, 3)), oco.Simplex(3), np.linspace(0.1, 1, 9)
    for build in (
        lambda descent, matching: oco.Ensemble([descent(experts, eta=etas)], matching(9)),
        lambda descent, _: oco.Ensemble([descent(experts, eta=etas)], None, True).repeat(9),
        lambda descent, _: oco.Delayed(descent(experts, eta=etas), 3),
        lambda _, matching: oco.Delayed(matching(3), 2),
        lambda _, matching: oco.StronglyAdaptive(matching(3)),
    ):
        ours = build(Descent, lambda n: Matching(oco.Simplex(n)))
        first = played(ours, x[:30])
        rest = played(pickle.loads(pickle.dumps(ours)), x[30:])
        expected = played(build(oco.OGD, oco.RegretMatching), x)
        assert_allclose(np.concatenate([first, rest], axis=-2), expected, rtol=1e-7, atol=1e-9)


def test_rules_play_games(rng):
    payoffs, simplex = rng.standard_normal((9, 3, 3)), oco.Simplex(3)
    ours, expected = (
        oco.self_play([oco.SwapRegret(descent(simplex, eta=0.1)), matching], payoffs, 40).last
        for descent, matching in ((Descent, Matching(simplex)), (oco.OGD, oco.RegretMatching(3)))
    )
    assert_allclose(ours, expected, atol=1e-8)
    with pytest.raises(ValueError, match=r"Faulty .* IndexError.* round 3"):
        oco.self_play([oco.Hedge(3), Faulty(simplex, fault=2)], payoffs, 40)


def test_a_rule_combines_forecasts_with_gaps(rng):
    x, y = rng.random((50, 3)), rng.random(50)
    x[rng.random(x.shape) < 0.2] = np.nan
    ours, expected = (Combiner(kind(oco.Simplex(3), eta=0.3)) for kind in (Descent, oco.OGD))
    assert_allclose(ours.run(x, y).predictions, expected.run(x, y).predictions, **CLOSE)


@pytest.mark.parametrize("delay", [0, 3])
def test_a_bandit_is_exp3(delay):
    learners = {
        "ours": Estimates(oco.Simplex(3), eta=[0.02, 0.05]),
        "exp3": oco.Exp3(3, [0.02, 0.05]),
    }
    learners = {name: oco.Delayed(learner, delay) for name, learner in learners.items()}
    study = oco.simulate(
        learners, oco.streams.Uniform([0, 0.2, 0.4]), rounds=200, replicas=9, rng=0
    )
    assert_allclose(study["ours"].regret, study["exp3"].regret, **CLOSE)


def test_a_bandit_takes_any_arm_and_any_finite_loss():
    bandit = Wandering(oco.Simplex(3), start=[1, 0, 0])
    bandit.update(2, 1e6)
    assert_array_equal(bandit.state["counts"], [0, 0, 1])
    before = pickle.dumps(bandit)
    with pytest.raises(ValueError, match=r"Wandering .* raised KeyError\('a large gain'\)"):
        bandit.update(0, -9.0, rng=1)
    with pytest.raises(ValueError, match="an arm from 0 to 2"):
        bandit.update(3, 0.0)
    assert pickle.dumps(bandit) == before
    with pytest.raises(ValueError, match="unit Simplex"):
        Wandering(oco.Ball(3))


def test_random_numbers_come_from_rng_alone(rng):
    x, ball = rng.random((20, 2)), oco.Ball(2)
    whole, live, source = Noisy(ball), Noisy(ball), np.random.default_rng(5)
    oco.run(whole, x, rng=5)
    oco.run(live, x[:10], rng=source)
    for g in x[10:]:
        live.update(g, rng=source)
    assert_allclose(live.weights, whole.weights, **CLOSE)
    handle = capi.Handle(linked := Noisy(ball), rng=5)
    assert not any(capi.update(handle, g) for g in x)
    assert_allclose(linked.weights, whole.weights, **CLOSE)
    ends = [played(Noisy(ball), x, rng=each)[-1, 0] for each in (5, 6, source, source, None, None)]
    oco.run(live, x, rng=source)
    ends += [played(live.copy(), x, rng=source)[-1, 0] for _ in range(2)]
    assert len(set(ends)) == 8

    options = {"stream": oco.streams.Uniform(1, 1), "rounds": 30, "replicas": 20, "rng": 0}
    totals = [oco.simulate(Noisy(ball), threads=k, **options).total_loss for k in (1, 3)]
    assert_array_equal(*totals)
    assert len(set(totals[0])) == 20


def test_random_numbers_have_their_distributions():
    from scipy import stats

    learner, draws = Noisy(oco.Ball(1)), []
    for _ in range(1000):
        learner.update([0.0], rng=None if draws else 0)
        draws.append(learner.state["draws"])
    uniform, normal = np.transpose(draws)
    assert stats.kstest(uniform, "uniform").pvalue > 0.01
    assert stats.kstest(normal, "norm").pvalue > 0.01
    assert stats.pearsonr(uniform[1:], uniform[:-1]).pvalue > 0.01


def test_state_is_read_as_a_copy_and_may_be_infinite():
    learner = Faulty(oco.Ball(2), start=[3, 4], at=[1, 2])
    oco.run(learner, np.zeros((5, 2)))
    learner.state["seen"][...] = 9
    twin = copy.deepcopy(learner)
    assert_array_equal(twin.state["seen"], [[[0, 0], [0, 5]]] * 2)
    assert_array_equal(twin.state["last"], [[np.inf]] * 2)
    assert_allclose(twin.weights, [[0.6, 0.8]] * 2)
    assert repr(Descent(oco.Ball(2))).endswith("eta=0.1)")


@pytest.mark.parametrize("domain", [oco.Simplex(2), oco.Ball(2), oco.Box([0, 0], [1, 1e9])])
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (1, r"ArithmeticError\('too tired', 4\)"),
        (2, "IndexError"),
        (3, "not finite"),
        (4, "outside"),
    ],
)
def test_a_fault_names_the_function_and_the_round(domain, fault, complaint):
    x, single = np.ones((9, 2)), Faulty(domain, [0, 1e9], fault=fault)
    batch = Faulty(domain, fault=fault, at=[7] * 10 + [4])
    for learner, call, t in (
        (single, lambda learner: oco.run(learner, x), 3),
        (single, lambda learner: oco.run(learner, x[:4]), 3),
        (batch, lambda learner: oco.run(learner, x, threads=2), 3),
        (oco.Ensemble([batch]), lambda learner: oco.run(learner, x), 3),
        (oco.Delayed(single, 2), lambda learner: oco.run(learner, x), 5),
        (Combiner(single), lambda combiner: combiner.run(x, np.ones(9)), 3),
    ):
        before = pickle.dumps(learner)
        with pytest.raises(ValueError, match=rf"Faulty \(.*py, line \d+\).* round {t}") as caught:
            call(learner)
        assert caught.match(complaint)
        assert pickle.dumps(learner) == before
    oco.run(single, x[:3])
    with pytest.raises(ValueError, match=complaint):
        single.update(x[0])
    assert single.rounds == 3


def test_without_jit_the_traceback_reaches_the_line(monkeypatch):
    expected = played(Noisy(oco.Ball(2)), np.eye(2).repeat(3, axis=0), rng=0)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    noisy = jit.rule({"draws": 2}, project=True)(Noisy._definition.function)
    assert_allclose(played(noisy(oco.Ball(2)), np.eye(2).repeat(3, axis=0), rng=0), expected)

    @jit.rule(parameters={"index": 2})
    def Overreaching(w, index):
        w[int(index)] = 0

    with pytest.raises(ValueError, match="index 2 is out of bounds") as caught:
        Overreaching(oco.Ball(2)).update([1, 1])
    assert caught.value.__cause__.__traceback__.tb_next.tb_frame.f_code.co_name == "Overreaching"


def test_mistakes_in_a_definition_are_explained():
    def rebinds(w, g):
        w = w - g

    for function, complaint in [
        (lambda w, sum: None, "argument 'sum'.*Did you mean 'sums'"),
        (lambda w, arm: None, "feedback='bandit'"),
        (lambda w, eta=0.1: None, r"argument 'eta'.*jit.rule\(state=..., parameters=...\)"),
        (lambda w, sums=1: None, "gives sums a default, which would be ignored"),
        (lambda g: None, "must take `w`"),
        (lambda w, *rest: None, "plain arguments"),
        (rebinds, r"write w\[:\]"),
        (lambda w: 1.0, "must return nothing"),
        (lambda w: json.dumps(w), r"cannot compile <lambda> \(.*test_jit_rules.py"),
    ]:
        with pytest.raises(TypeError, match=complaint) as caught:
            jit.rule({"sums": "dim"})(function)(oco.Ball(2))
        assert "\x1b" not in str(caught.value)
    for first_value in (0.0, np.ones(3)):
        with pytest.raises(TypeError, match=r"shape of sums.*not its first value"):
            jit.rule({"sums": first_value})
    for options in (
        {"state": {"sums": "n"}},
        {"state": {"sums": 0}},
        {"state": {"g": 1}},
        {"state": {"a": 1}, "parameters": {"a": 1}},
        {"parameters": {"eta": math.nan}},
        {"feedback": "full"},
    ):
        with pytest.raises(ValueError, match=r"must|cannot"):
            jit.rule(**options)
    with pytest.raises(TypeError, match="no parameter 'rate'"):
        Descent(oco.Ball(2), rate=1)
    with pytest.raises(TypeError, match=r"by name, as in eta=0\.5"):
        Descent(oco.Ball(2), 0.5)
    with pytest.raises(TypeError, match="not the class Descent: call it"):
        oco.run(Descent, np.eye(2))


def test_a_fault_in_a_batch_names_the_member_s_parameters():
    batch = Faulty(oco.Simplex(2), fault=3, at=[7, 4, 9])
    with pytest.raises(ValueError, match="after round 3 with at=4, which is not finite"):
        oco.run(batch, np.ones((9, 2)))
    with pytest.raises(ValueError, match="after round 3 with at=4, which is not finite"):
        oco.simulate(batch, oco.streams.Uniform(), rounds=9, replicas=3)


def test_whole_slices_are_assigned_as_in_numpy():
    def shift(w, g):
        w[1:][:] = w[:-1]
        g[:-1][:] = g[1:]
        w[2:][:] = g[:1]
        w[:1][:] = g[2:3]

    learner, w, g = (
        jit.rule(shift)(oco.Reals(4), [1, 2, 3, 4]),
        np.arange(1.0, 5),
        np.arange(5.0, 9),
    )
    learner.update(g)
    shift(w, g)
    assert_array_equal(learner.weights, w)


def test_updates_in_place_overlap_and_broadcast_as_in_numpy():
    def update(w, g, table):
        table += g
        table += w.reshape(-1, 1)
        table *= g[:1]
        table -= 3 * table[0]
        table += table.T
        table[:, 0] += table[:, 1]
        w[1:] += w[:-1]
        w -= w[::-1]
        np.multiply(g[:-1], w[0], g[1:])
        w += g

    w, g, table = np.array([1.0, 2, 4, 8]), np.array([3.0, 5, 11, 17]), np.zeros((4, 4))
    learner = jit.rule({"table": ("dim", "dim")})(update)(oco.Reals(4), w)
    learner.update(g)
    update(w, g, table)
    assert_array_equal(learner.weights, w)
    assert_array_equal(learner.state["table"], table)


def add_squares(w, g, sums):
    sums += g * g


def write_exponentials(w, g, sums):
    np.exp(g, sums)


@pytest.mark.parametrize("function", [add_squares, write_exponentials])
@pytest.mark.parametrize("shape", [1, 6, ("dim", 3)])
def test_an_update_in_place_from_another_shape_is_refused(function, shape):
    learner = jit.rule({"sums": shape})(function)(oco.Ball(4))
    with pytest.raises(ValueError, match=r"another shape.*after round 0"):
        learner.update([1, 2, 3, 4])
    assert not learner.state["sums"].any()


SCRIPT = """
import pickle, sys
import ocofast as oco
assert "numba" not in sys.modules
RATE = 0.5

@oco.jit.rule(project=True)
def Mine(w, g):
    w[0] -= RATE * g[0]

@oco.jit.loss
def Half(p, y):
    return (p - y) ** 2 / 2, p - y

learner, leader = Mine(oco.Ball(1)), oco.Delayed(oco.FTL(oco.Ball(1, 9)), 1)
RATE = 7
oco.run(leader, Half([1, 1], [1, 3]))
pickle.dump((learner, leader, Half([1], [8])), sys.stdout.buffer)
"""


def test_a_script_s_definitions_travel_in_pickles():
    saved = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    jit.loss(lambda p, y: (p, 1.0))([1], [1]).total([1])  # so that the kinds' numbers differ
    learner, leader, losses = pickle.loads(saved)
    learner.update([1.0])
    leader.update(losses)
    assert_allclose([learner.weights, leader.weights], [[-0.5], [2]])
    assert type(pickle.loads(saved)[0]) is type(pickle.loads(pickle.dumps(learner)))


@pytest.fixture(scope="module")
def examples():
    scripts = "follow_the_leader.py", "tsallis_against_ucb.py"
    return {k: v for name in scripts for k, v in runpy.run_path(ROOT / "examples" / name).items()}


def research(shared, name):
    return json.loads((shared / "expected" / "research" / f"{name}.json").read_text())


def test_expert_examples_have_the_expected_regrets(examples, shared):
    expected, squint = research(shared, "flipflop"), research(shared, "squint_quadrature")
    for k, losses in enumerate(examples["SEQUENCES"].values(), 1):
        for name in ("FlipFlop", "NormalHedge"):
            learner = examples[name](oco.Simplex(2))
            curve = oco.run(learner, losses, checkpoints=expected["checkpoints"]).regret_curve
            assert_allclose(curve, expected[f"experiment_{k}"]["regret"][name], rtol=1e-9)
    weights = played(examples["Squint"](oco.Simplex(4)), squint["losses"])
    assert_allclose(weights, squint["weights_before_round"][: len(weights)], rtol=1e-9)


def test_bandit_examples_have_the_expected_regrets(examples, shared):
    expected = research(shared, "bandits_zimmert_seldin")
    assert examples["ShiftingLevel"].ends[:24].tolist() == expected["phase_ends"]
    learners = {"UCB1(1.5)": examples["UCB1"], "Thompson": examples["Thompson"]}
    learners = {name: rule(oco.Simplex(8)) for name, rule in learners.items()}
    options = {"rounds": 10_000, "replicas": 48, "checkpoints": [1000, 10_000], "rng": 0}
    for case, stream in zip(
        ("stochastic", "constrained"), examples["STREAMS"].values(), strict=True
    ):
        for name, result in oco.simulate(learners, stream, **options).items():
            curves, theirs = result.pseudo_regret_curve, expected[case][name]
            errors = np.hypot(curves.std(axis=0) / 48**0.5, theirs["se"][:2])
            assert (np.abs(curves.mean(axis=0) - theirs["mean"][:2]) < 4 * errors).all()


@numba.njit
def global_noise():
    return np.random.standard_normal()  # noqa: NPY002


def draws_from_numpy(w):
    w[0] = np.random.random()  # noqa: NPY002


def draws_from_python(w):
    w[0] = random.random()


def draws_in_a_helper(w):
    w[0] = global_noise()


@pytest.mark.parametrize("function", [draws_from_numpy, draws_from_python, draws_in_a_helper])
def test_random_numbers_that_no_seed_reaches_are_refused(function):
    with pytest.raises(TypeError, match=f"{function.__name__}.*take the argument `rng`"):
        jit.rule(function)(oco.Reals(2))


def test_a_random_loss_is_refused():
    with pytest.raises(TypeError, match="loss must not be random"):
        jit.loss(lambda p, y: (p * global_noise(), 1.0))([[1.0]], [1.0])


@jit.rule()
def Wanderer(w, rng):
    w[0] = rng.random()


def test_restarted_copies_repeat_no_draw():
    learner, rng = oco.StronglyAdaptive(Wanderer(oco.Box(0, 1))), np.random.default_rng(0)
    draws = []
    for _ in range(200):
        learner.update([1.0], rng=rng)
        draws += [w for w in learner._parts[0].weights[: learner._pool_size(), 0] if w]
    assert len(set(draws)) == len(draws) > 500
