"""`Delayed`, around every kind of learner and inside every kind of caller."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue import BANDITS, DOMAINS, LEARNERS, loss_arguments
from numpy.testing import assert_allclose, assert_array_equal
from own_learners import ExponentialWeights
from scipy.special import softmax

import ocofast as oco
from ocofast import Delayed, capi, reference
from ocofast.forecast import Combiner
from ocofast.losses import Function, Linear, Squared, SquaredDistance

CLOSE = {"rtol": 1e-8, "atol": 1e-10}
BALL, REALS = oco.Ball(3), oco.Reals(3)


def played(learner, losses, **options):
    return oco.run(learner, losses, record="weights", **options).weights


def reloaded(learner):
    return pickle.loads(pickle.dumps(learner))


@pytest.mark.parametrize("delay", [0, 3])
def test_regret_matching_is_dorm_plus(delay, shared):
    data = json.loads((shared / "expected/research/delay_poold.json").read_text())
    found = played(Delayed(oco.RegretMatching(3), delay), data["losses"])
    assert_allclose(found, data[f"DORMPlus_delay{delay}"], atol=1e-12)


@pytest.mark.parametrize("n", [2, 3])
def test_rounding_does_not_decide_where_all_regrets_are_zero(n, rng):
    """Against the vertex that was played, the regret is exactly 0."""
    for x in rng.standard_normal((200, 20, n)):
        summed, weights = np.zeros(n), []
        for t in range(len(x)):
            weights.append(summed / summed.sum() if summed.any() else np.full(n, 1 / n))
            if t >= 2:
                summed = np.maximum(summed + (weights[t - 2] @ x[t - 2] - x[t - 2]), 0)
        assert_allclose(played(Delayed(oco.RegretMatching(n), 2), x), weights, **CLOSE)


@pytest.mark.parametrize("delay", [1, 5, 100])
def test_descent_gets_the_gradient_at_the_point_played(delay, rng):
    x, y = loss_arguments("Squared", 40, 3, rng)
    w, gradients = np.zeros(3), []
    for t, found in enumerate(played(Delayed(oco.OGD(REALS, 0.05), delay), Squared(x, y))):
        assert_allclose(found, w, **CLOSE)
        gradients.append(2 * (w @ x[t] - y[t]) * x[t])
        if t >= delay:
            w = w - 0.05 * gradients[t - delay]


def test_a_bandit_weighs_a_loss_by_the_probability_that_it_had(rng):
    x, estimates = rng.random((60, 4)), np.zeros(4)
    result = oco.run(Delayed(oco.Exp3(4, 0.2), 3), x, record="weights", rng=0)
    for t in range(60):
        assert_allclose(result.weights[t], softmax(-0.2 * estimates), **CLOSE)
        if t >= 3:
            arm = result.actions[t - 3]
            estimates[arm] += x[t - 3, arm] / result.weights[t - 3, arm]


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_matches_the_reference(name, rng):
    make, domains = LEARNERS[name]
    kinds = ("Linear", "Adversary") if name == "FTL" else ("Squared", "Function", "Adversary")
    for kind, dim, delay in zip(kinds, (9, 3, 2), (3, 1, 2), strict=False):
        space, arguments = DOMAINS[domains[0]](dim), loss_arguments(kind, 12, dim, rng)
        twin = reference.Delayed(make(reference, space), delay)
        expected = reference.run(twin, getattr(reference.losses, kind)(*arguments))
        learner = Delayed(make(oco, space), delay)
        result = oco.run(learner, getattr(oco.losses, kind)(*arguments), record="weights")
        assert_allclose(result.weights, expected.weights, **CLOSE, err_msg=kind)
        assert_allclose(result.losses, expected.losses, **CLOSE)
        assert (learner.rounds, result.bound) == (12, None)


@pytest.mark.parametrize("name", BANDITS)
def test_every_bandit_matches_the_reference_in_a_run_and_live(name, rng):
    make, domains = BANDITS[name]
    space, x = DOMAINS[domains[0]](4), rng.standard_normal((90, 4))
    result = oco.run(Delayed(make(oco, space), 3), x, record="weights", rng=5)
    for lib in (oco, reference):
        learner, draws = lib.Delayed(make(lib, space), 3), np.random.default_rng(5)
        for t, row in enumerate(x):
            assert_allclose(learner.weights, result.weights[t], **CLOSE)
            action = learner.select(draws)
            learner.update(action, row[action] if isinstance(action, int) else row @ action)
            learner = reloaded(learner) if t == 40 else learner


@pytest.mark.parametrize("bandit", [oco.Exp3(3), oco.Exp3(3, [0.1, 0.2]), oco.BanditGD(BALL)])
def test_a_bandit_plays_through_the_compiled_interface(bandit, rng):
    learner, twin = Delayed(bandit, 2), Delayed(bandit, 2)
    handle, draws = capi.Handle(learner, rng=1), np.random.default_rng(1)
    for _ in range(8):
        action, loss = twin.select(draws), rng.random(bandit.weights.shape[:-1])
        capi.check(capi.select_action(handle, out := np.empty(np.size(action))), handle)
        capi.check(capi.update_bandit(handle, out, np.ravel(loss)), handle)
        twin.update(action, loss)
        assert_allclose(learner.weights, twin.weights, **CLOSE)


def test_a_bandit_takes_logged_data_and_refuses_what_it_would_alone():
    learner, bandit = Delayed(oco.Exp3(2, 0.5), 1), oco.Exp3(2, 0.5)
    learner.update(0, 1.0, probability=0.25)
    with pytest.raises(ValueError, match="loss_range"):
        learner.update(0, 2.0)
    with pytest.raises(TypeError, match="sees no gradient"):
        learner.update([0.0, 1.0])
    with pytest.raises(ValueError, match="round 1 is outside loss_range"):
        oco.run(learner, [[0.0, 0.0], [2.0, 2.0]], rng=0)
    with pytest.raises(ValueError, match="a bandit cannot"):
        oco.Ensemble([learner])
    learner.update(1, 0.0)
    bandit.update(0, 1.0, probability=0.25)
    assert_allclose(learner.weights, bandit.weights)


EXACT = {
    "least-squares": (lambda: oco.FTL(REALS), ["Squared"]),
    "ridge": (lambda: oco.FTRL(REALS, eta=[1, 2], exact=True), ["Linear", "Squared", "Linear"]),
    "mean": (lambda: oco.FTL(BALL), ["Linear", "SquaredDistance", "Linear"]),
    "mean-first": (lambda: oco.FTL(BALL), ["SquaredDistance", "Linear", "Squared"]),
    "solver": (lambda: oco.FTRL(BALL, eta=1.0, exact=True), ["Pinball", "Logistic"]),
    "function": (lambda: oco.FTRL(BALL, eta=1.0, exact=True), ["Linear", "Function", "Squared"]),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("live", [False, True])
def test_an_exact_leader_gets_the_losses_themselves(name, live, rng):
    """So it plays what it would alone, later. Kinds of loss change while others are in flight."""
    make, kinds = EXACT[name]
    parts = [getattr(oco.losses, kind)(*loss_arguments(kind, 3, 3, rng)) for kind in kinds]
    parts.append(parts[-1])
    expected = np.moveaxis(played(make(), iter(parts)), -2, 0)
    learner, found = Delayed(Delayed(make(), 1), 1), []
    for part in parts:
        learner = learner.copy() if "Function" in kinds else reloaded(learner)
        if not live:
            found += list(np.moveaxis(played(learner, part), -2, 0))
        for t in range(3 * live):
            found.append(learner.weights)
            learner.update(part.x[t] if isinstance(part, Linear) else part[t])
    assert_allclose(found[2:], expected[:-2], atol=1e-6)


def test_a_python_learner_is_told_late(rng):
    losses = Squared(*loss_arguments("Squared", 20, 3, rng))
    learner = Delayed(ExponentialWeights(3), 2)
    found = [played(learner, losses[:9]), played(reloaded(learner), losses[9:])]
    assert_allclose(np.vstack(found), played(Delayed(oco.Hedge(3, 0.5), 2), losses), **CLOSE)


def composites(lib):
    def hedge(n):
        return lib.Delayed(lib.RegretMatching(n), 2)

    members = [lib.OGD(BALL, 0.3), lib.Delayed(lib.FTRL(BALL), 1)]
    shared = lib.Ensemble(members, lib.MLPoly(2), shared_gradient=True)
    return [
        lib.Ensemble(members, hedge(2)),
        lib.Delayed(shared, 2),
        lib.Delayed(lib.Delayed(lib.Ensemble([shared, *members], hedge(3)), 1), 2),
        lib.Ensemble([lib.Delayed(shared, 3), shared], lib.Ensemble([hedge(2), lib.BOA(2)])),
    ]


@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize("kind", ["Squared", "Function", "SquaredDistance"])
def test_delays_and_ensembles_compose(case, kind, rng):
    learner, twin = composites(oco)[case], composites(reference)[case]
    arguments = loss_arguments(kind, 24, 3, rng)
    expected = reference.run(twin, getattr(reference.losses, kind)(*arguments)).weights
    losses, live = getattr(oco.losses, kind)(*arguments), learner.copy()
    found = [played(learner, losses[:2]), played(learner := reloaded(learner), losses[2:11])]
    assert_allclose(np.vstack([*found, played(learner.copy(), losses[11:])]), expected, **CLOSE)
    for t in range(24):
        assert_allclose(live.weights, expected[t], **CLOSE)
        live.update(losses[t])


def test_a_batch_is_delayed_member_by_member(rng):
    losses, rates = Squared(*loss_arguments("Squared", 20, 3, rng)), [0.01, 0.1, 0.5]
    result = oco.run(Delayed(oco.OGD(BALL, rates), 2), losses, record="weights")
    assert_array_equal(result.rates["eta"], rates)
    expected = [played(Delayed(oco.OGD(BALL, rate), 2), losses) for rate in rates]
    assert_allclose(result.weights, expected, **CLOSE)


@pytest.mark.parametrize("dim", [20, 2**17])
@pytest.mark.parametrize("delay", [0, 2])
def test_sparse_rows_give_the_dense_answer(dim, delay, rng):
    x, y = sp.random_array((6, dim), density=0.3, random_state=rng, format="csr"), rng.random(6)
    sparse, dense = (Delayed(oco.FTRLProximal(dim), delay) for _ in range(2))
    oco.run(sparse, Squared(x, y))
    oco.run(dense, Squared(x.toarray(), y))
    assert dense.weights.any()
    assert_allclose(sparse.weights, dense.weights, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("make", [lambda: oco.OGD(BALL), lambda: oco.FTL(BALL)])
def test_no_delay_is_the_learner_itself(make, rng):
    losses = SquaredDistance(rng.random((20, 3)))
    late, prompt = (oco.run(each, losses) for each in (reloaded(Delayed(make(), 0)), make()))
    assert_array_equal(late.losses, prompt.losses)
    assert late.bound == prompt.bound >= late.regret


def test_the_bound_of_an_ensemble_rests_on_its_prompt_members(rng):
    x = rng.random((50, 3))
    late = Delayed(oco.Hedge(3), 5)
    result = oco.run(oco.Ensemble([late, oco.MLPoly(3)]), x)
    assert result.regret <= result.bound
    assert oco.run(oco.Ensemble([late, late]), x).bound is None
    assert oco.run(oco.Ensemble(oco.Hedge(3, [1, 2, 3]), late), x).bound is None


@pytest.mark.parametrize("earlier", [0, 35, 75])
def test_a_long_queue_is_undone_row_by_row(earlier, rng):
    """The rows that fail wrap round the end of the ring."""
    x = rng.random((earlier + 50, 3))
    learner, twin = (Delayed(oco.RegretMatching(3), 40).repeat(2) for _ in range(2))
    for each in (learner, twin):
        oco.run(each, x[:earlier])
    for chunks in ([x[:8]], [x[:3]] * 30):
        with pytest.raises(ValueError, match="finite"):
            oco.run(learner, iter([*chunks, np.full((1, 3), np.nan)]))
    with pytest.raises(ValueError, match="finite"):
        learner.update([[1.0, 0.0, 0.0], [np.nan, 0.0, 0.0]])
    assert_array_equal(played(learner, x[earlier:]), played(twin, x[earlier:]))


def test_a_delay_is_checked():
    for delay, error in [(-1, ValueError), (1.5, (TypeError, ValueError)), ("2", TypeError)]:
        with pytest.raises(error, match="delay"):
            Delayed(oco.Hedge(3), delay)
    with pytest.raises(ValueError, match="delay=1,000,000,000,000"):
        Delayed(oco.Hedge(3), 10**12)
    with pytest.raises(TypeError, match="learner"):
        Delayed(oco.Hedge, 1)
    assert_allclose(played(Delayed(oco.Hedge(3), 10**6), np.eye(3)), 1 / 3)


@pytest.mark.parametrize(("field", "value"), [("age", -1.0), ("age", 1e300), ("queue", 99.0)])
def test_a_damaged_queue_is_refused(field, value):
    """The kernel takes its place in the queue from the age, and indexes by the kind of loss."""
    saved = Delayed(oco.FTL(BALL), 2).__getstate__()
    saved["state"]["nodes"][0][field][...] = value
    with pytest.raises(ValueError, match="damaged"):
        Delayed.__new__(Delayed).__setstate__(saved)


def test_rounds_in_flight_keep_their_labels(rng):
    frame = pd.DataFrame(rng.random((9, 3)), columns=list("abc"))
    learner = Delayed(oco.Hedge(3), 2)
    oco.run(learner, frame[:4])
    found = played(reloaded(learner), frame[4:][list("cab")])
    assert_allclose(found, played(Delayed(oco.Hedge(3), 2), frame.to_numpy())[4:])


def test_the_gradient_of_a_function_is_not_aliased():
    buffer = np.zeros(3)

    def loss(t, w):
        buffer[:] = t + 1
        return w @ buffer, buffer

    found = played(Delayed(oco.OGD(REALS, 1.0), 2), Function(loss, 5))
    assert_array_equal(found[:, 0], [0, 0, 0, -1, -3])


@pytest.mark.parametrize("sleepers", [False, True])
def test_a_learner_in_a_combiner_gets_the_regrets_of_the_forecast_issued(sleepers, rng):
    y = rng.standard_normal(40)
    x = y[:, None] + rng.standard_normal((40, 3)) * [0.5, 1, 2]
    awake = np.c_[np.ones(40), rng.random((40, 2)) > 0.3 * sleepers]
    combiner = Combiner(Delayed(oco.RegretMatching(3), 2))
    experts = np.where(awake, x, np.nan)
    found = list(combiner.run(experts[:15], y[:15]).predictions)
    combiner, summed, regrets = reloaded(combiner), np.zeros(3), []
    for t in range(15, 40):
        found.append(combiner.predict(experts[t]))
        combiner.update(y[t])
    for t in range(40):
        weights = summed * awake[t] if summed @ awake[t] else awake[t]
        forecast = weights @ x[t] / weights.sum()
        assert_allclose(found[t], forecast, **CLOSE)
        regrets.append(awake[t] * 2 * (forecast - y[t]) * (forecast - x[t]))
        if t >= 2:
            summed = np.maximum(summed + regrets[t - 2], 0)


def test_a_combiner_delays_an_ensemble_of_exact_leaders(rng):
    x, y = loss_arguments("Squared", 20, 3, rng)
    learner = Delayed(oco.Ensemble(oco.FTRL(REALS, eta=[0.1, 10], exact=True)), 2)
    found = Combiner(learner).run(x, y).predictions
    assert_allclose(found, oco.run(learner, Squared(x, y)).predictions, **CLOSE)
