"""`repeat`, and ensembles: a shared gradient, the master's weights, and nesting."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from catalogue import BANDITS, BATCHES, DOMAINS, LEARNERS, loss_arguments
from numpy.testing import assert_allclose, assert_array_equal
from own_learners import ExponentialWeights
from scipy.special import softmax

import ocofast as oco
from ocofast import capi, reference, testing
from ocofast.learners.composite import MAX_DEPTH
from ocofast.losses import Function, Linear, Squared

CLOSE = {"rtol": 1e-8, "atol": 1e-10}
DIM, BALL, REALS = 3, oco.Ball(3), oco.Reals(3)
RATES = np.geomspace(0.01, 0.5, 9)


def sequence(kind, rounds, rng, dim=DIM):
    return getattr(oco.losses, kind)(*loss_arguments(kind, rounds, dim, rng))


def reloaded(learner):
    return pickle.loads(pickle.dumps(learner))


def mixed_bag():
    """Every kind of member, at three depths."""
    simplex = oco.Simplex(DIM)
    inner = oco.Ensemble([oco.Hedge(DIM, RATES), oco.Delayed(oco.MLPoly(DIM), 2)], oco.BOA(10))
    shared = oco.Ensemble([inner, oco.OGD(simplex, RATES)], shared_gradient=True)
    members = [shared, ExponentialWeights(DIM), oco.FTRL(simplex, eta=0.3, exact=True)]
    return oco.Ensemble(members, oco.Ensemble([oco.Hedge(3, 0.5), ExponentialWeights(3)]))


# repeat

SINGLES = {
    name: (lambda make=make, domain=domains[0]: make(oco, DOMAINS[domain](DIM)), "Linear")
    for name, (make, domains) in {**LEARNERS, **BANDITS}.items()
} | {
    "least-squares": (lambda: oco.FTL(REALS), "Squared"),
    "ridge": (lambda: oco.FTRL(REALS, eta=1.0, exact=True), "Squared"),
    "mean": (lambda: oco.FTL(BALL), "SquaredDistance"),
    "solver": (lambda: oco.FTRL(BALL, exact=True), "Logistic"),
    "function": (lambda: oco.FTRL(BALL, eta=1.0, exact=True), "Function"),
    "open-box": (lambda: oco.FTRL(oco.Box(0, [np.inf] * DIM), "entropy", 0.1), "SquaredDistance"),
    "projection": (lambda: oco.OGD(DOMAINS["convex_set"](DIM)), "Squared"),
    "python": (lambda: oco.Ensemble([ExponentialWeights(DIM), oco.Hedge(DIM)]), "Squared"),
    "ridges": (lambda: oco.Ensemble(oco.FTRL(REALS, eta=[1, 2], exact=True)), "Squared"),
    "late-ridge": (lambda: oco.Delayed(oco.FTRL(REALS, eta=1.0, exact=True), 2), "Squared"),
    "mixed-bag": (mixed_bag, "Linear"),
}


@pytest.mark.parametrize("name", SINGLES)
@pytest.mark.parametrize("earlier", [0, 3])
def test_each_copy_plays_as_the_original(name, earlier, rng):
    make, kind = SINGLES[name]
    learner, losses = make(), sequence(kind, 6, rng)
    oco.run(learner, losses[:earlier], rng=0)
    batch = learner.repeat(3)
    assert batch.rounds == earlier
    assert_array_equal(batch.weights, [learner.weights] * 3)
    saved = copy.deepcopy if kind == "Function" else reloaded  # a local function does not pickle
    results = [
        oco.run(each, losses[earlier:], record="weights", rng=1)
        for each in (saved(batch), batch.copy(), batch, learner)
    ]
    *batches, expected = results
    for result in batches:
        assert_array_equal(result.weights, batches[0].weights)
        assert_allclose(result.weights, [expected.weights] * 3, rtol=1e-6, atol=1e-8)
        assert (result.bound is None) == (expected.bound is None)
        if expected.bound is not None:
            assert_allclose(result.bound, [expected.bound] * 3, rtol=1e-6)
    assert_allclose(saved(batch).weights, [learner.weights] * 3, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", [name for name, (_, kind) in SINGLES.items() if kind == "Linear"])
def test_copies_go_their_own_ways(name, rng):
    make, x = SINGLES[name][0], rng.standard_normal((11, 12, DIM))
    result = oco.run(make().repeat(11), x, record="weights", rng=1)
    for k in (0, 7, 10):
        alone = oco.run(make(), x[k], record="weights", rng=1)
        assert_allclose(result.weights[k], alone.weights, **CLOSE)
        if alone.master_weights is not None:
            assert_allclose(result.master_weights[k], alone.master_weights, **CLOSE)
        if alone.bound is not None:
            assert_allclose(result.bound[k], alone.bound, **CLOSE)
    if name not in BANDITS:
        live, handle = make().repeat(11), capi.Handle(compiled := make().repeat(11))
        for t in range(12):
            assert_allclose(live.weights, result.weights[:, t], **CLOSE)
            live.update(x[:, t])
            capi.check(capi.update(handle, x[:, t].ravel()), handle)
        assert_allclose(compiled.weights, live.weights, **CLOSE)


@pytest.mark.parametrize("name", [name for name in BATCHES if name not in BANDITS])
def test_a_repeated_ensemble_of_a_batch_keeps_its_bound(name, rng):
    make, domains = BATCHES[name]
    learner = oco.Ensemble(make(DOMAINS[domains[0]](DIM), RATES[:2]))
    x = rng.standard_normal((3, 30, DIM))
    bounds = [oco.run(learner.copy(), each).bound for each in x]
    found = oco.run(learner.repeat(3), x).bound
    assert found is None if bounds[0] is None else np.allclose(found, bounds)


@pytest.mark.parametrize("name", ["Hedge", "Exp3", "Delayed-bandit", "python", "mixed-bag"])
def test_copies_in_a_simulation_see_the_same_draws(name):
    make, stream = SINGLES[name][0], oco.streams.Bernoulli([0.2, 0.5, 0.6])
    alone, batch = (
        oco.simulate(learner, stream, rounds=12, replicas=3, rng=0)
        for learner in (make(), make().repeat(2))
    )
    assert_allclose(batch.regret, [alone.regret] * 2, **CLOSE)


def test_a_batch_shares_nothing_with_its_original():
    learner = mixed_bag()
    before = learner.weights
    learner.repeat(2).update([1.0, 0.0, 0.5])
    assert learner.rounds == 0
    assert_array_equal(learner.weights, before)
    assert_array_equal(oco.run(learner, np.eye(3)).losses, oco.run(mixed_bag(), np.eye(3)).losses)


@pytest.mark.parametrize(
    "text",
    [
        "Hedge(n=2).repeat(3)",
        "Delayed(learner=MLPoly(n=2), delay=4).repeat(1)",
        "Delayed(learner=MLPoly(n=2).repeat(3), delay=4)",
        "Ensemble(learners=[MLPoly(n=2).repeat(2), Hedge(n=2, eta=[0.1, 0.2])], "
        "master=Delayed(learner=Hedge(n=4), delay=1), shared_gradient=True).repeat(3)",
    ],
)
def test_repr_is_the_call(text):
    learner = eval(text, vars(oco))
    assert repr(learner) == repr(reloaded(learner)) == text


def test_a_result_of_copies_prints_and_plots(rng):
    figure = pytest.importorskip("matplotlib.figure")
    from ocofast import plot

    result = oco.run(oco.Hedge(DIM).repeat(2), rng.random((2, 9, DIM)), checkpoints=[3, 9])
    assert len(repr(result).splitlines()) == 4
    labels = plot.regret(result, ax=figure.Figure().subplots()).get_legend_handles_labels()[1]
    assert len(set(labels)) == len(labels) >= 2


def test_repeat_refuses():
    with pytest.raises(ValueError, match="single learner, not a batch of 2"):
        oco.Hedge(2, [0.1, 0.2]).repeat(2)
    with pytest.raises(ValueError, match="count"):
        oco.Hedge(2).repeat(0)
    with pytest.raises(TypeError, match="count"):
        oco.Hedge(2).repeat("3")
    for learner in (oco.Hedge(2), mixed_bag()):
        with pytest.raises(ValueError, match="memory"):
            learner.repeat(10**13)


# Ensembles


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("dim", [2, 11, 300])
def test_ensemble_equals_a_numpy_loop(shared, dim, rng):
    x, y = loss_arguments("Squared", 40, dim, rng)
    learner = oco.Ensemble(oco.OGD(oco.Ball(dim), RATES), oco.Hedge(9, 0.7), shared)
    result = oco.run(learner, Squared(x, y), record="weights")
    points, totals = np.zeros((9, dim)), np.zeros(9)
    for t in range(40):
        shares = softmax(-0.7 * totals)
        assert_allclose(result.master_weights[t], shares, **CLOSE)
        assert_allclose(result.weights[t], shares @ points, **CLOSE)
        errors = points @ x[t] - y[t]
        gradients = 2 * np.outer(np.full(9, shares @ errors) if shared else errors, x[t])
        totals += (gradients * points).sum(axis=1) if shared else errors**2
        points -= RATES[:, None] * gradients
        points /= np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True))
    assert_allclose(learner.learners[0].weights, points, **CLOSE)
    assert_allclose(learner.master.weights, softmax(-0.7 * totals), **CLOSE)
    assert result.regret <= result.bound


def test_a_shared_gradient_is_asked_for_once_a_round(rng):
    asked = []

    def loss(t, w):
        asked.append(w)
        return (w - 1) @ (w - 1), 2 * (w - 1)

    members = [oco.OGD(BALL, RATES), oco.FTRL(BALL, eta=0.1, exact=True)]
    result = oco.run(oco.Ensemble(members, None, True), Function(loss, 6), record="weights")
    assert_array_equal(asked, result.weights)


@pytest.mark.parametrize("shared", [False, True])
def test_live_rounds_may_change_their_kind_of_loss(shared, rng):
    """The members of a batch share vectors on data, but not on a function."""
    learner = oco.Ensemble(oco.OGD(BALL, RATES), None, shared)
    twin = reference.Ensemble([reference.OGD(BALL, eta) for eta in RATES], None, shared)
    for kind in ("Linear", "Function", "Squared", "Function", "SquaredDistance", "Linear"):
        arguments = loss_arguments(kind, 1, DIM, rng)
        learner.update(getattr(oco.losses, kind)(*arguments))
        twin.face(getattr(reference.losses, kind)(*arguments)[0])
        assert_allclose(learner.weights, twin.weights, **CLOSE)


@pytest.mark.parametrize("shared", [False, True])
def test_a_round_that_charges_all_points_alike_does_not_move_the_master(shared, rng):
    """The default master has no scale, so it would follow whoever rounds lowest."""
    members = [oco.Constant(point) for point in rng.dirichlet(np.ones(7), 9)]
    for learner in (one := oco.Ensemble(members, None, shared), one.repeat(9)):
        oco.run(learner, np.ones((70, 7)) * rng.random((70, 1)))
        assert_allclose(learner.master.weights, 1 / 9)


def test_master_weights_are_recorded_with_the_weights(rng):
    x = rng.random((30, DIM))

    def make():
        return oco.Ensemble([oco.Constant(vertex) for vertex in np.eye(DIM)])

    whole = oco.run(make(), x, record="weights")
    assert_allclose(whole.master_weights, oco.run(oco.Hedge(DIM), x, record="weights").weights)
    for losses in (iter(np.array_split(x, 4)), Linear(sp.csr_array(x))):
        found = oco.run(make(), losses, record="weights")
        assert_allclose(found.master_weights, whole.master_weights, **CLOSE)
    drawn = oco.run(make(), x, record="weights", sample=True, rng=0)
    assert_allclose(drawn.master_weights, whole.master_weights, **CLOSE)
    assert_array_equal(reloaded(whole).master_weights, whole.master_weights)
    late = oco.run(oco.Delayed(make(), 2), x, record="weights")
    assert_allclose(late.master_weights[2:], whole.master_weights[:-2], **CLOSE)
    assert oco.run(make(), x[:0], record="weights").master_weights.shape == (0, DIM)
    assert oco.run(make(), x).master_weights is None
    assert oco.run(oco.Hedge(DIM), x, record="weights").master_weights is None


def nested(lib, depth):
    learner = lib.OGD(BALL, 0.1)
    for level in range(depth):
        rival = lib.OGD(BALL, 0.3 + level / 50)
        learner = lib.Ensemble([learner, rival], lib.Hedge(2, 1.0), level % 5 == 2)
    return learner


def test_nested_ensembles_match_the_reference(rng):
    x, y = loss_arguments("Squared", 20, DIM, rng)
    result = oco.run(nested(oco, 9), Squared(x, y), record="weights")
    expected = reference.run(nested(reference, 9), reference.losses.Squared(x, y))
    assert_allclose(result.weights, expected.weights, **CLOSE)
    assert result.regret <= result.bound


def test_nesting_works_up_to_its_limit(rng):
    learner, losses = oco.Hedge(DIM), rng.random((5, DIM))
    for level in range(MAX_DEPTH):
        learner = oco.Delayed(learner, 0) if level % 2 else oco.Ensemble([learner], oco.MLPoly(1))
    expected = oco.run(oco.Hedge(DIM), losses).losses
    for each in (copy.deepcopy(learner), learner.repeat(1), learner):
        result = oco.run(each, losses)
        assert_allclose(np.ravel(result.losses), expected)
        assert result.regret <= result.bound
    assert repr(learner).count("Ensemble") == MAX_DEPTH // 2
    with pytest.raises(ValueError, match=f"at most {MAX_DEPTH} deep"):
        oco.Ensemble([learner])


def test_an_ensemble_of_batches_keeps_the_contract():
    def make(dim):
        inner = oco.Ensemble([oco.Hedge(dim, RATES), oco.Delayed(oco.MLPoly(dim), 2)], oco.BOA(10))
        return oco.Ensemble([inner, oco.OGD(oco.Simplex(dim), RATES)], shared_gradient=True)

    testing.check_learner(make)


def test_threads_change_no_bit_of_a_batch_of_ensembles(rng):
    learner = oco.Ensemble([oco.Ensemble(oco.OGD(BALL, RATES), None, True), oco.FTRL(BALL)])
    x = rng.standard_normal((21, 500, DIM))
    for each in (learner, oco.Delayed(learner, 3)):
        one, three = (oco.run(each.repeat(21), x, threads=threads) for threads in (1, 3))
        assert_array_equal(one.losses, three.losses)


@pytest.mark.parametrize("delay", [0, 2, 50])
@pytest.mark.parametrize("earlier", [0, 4])
def test_a_failed_call_changes_nothing_at_any_depth(delay, earlier, rng):
    """The failing rounds also move the exact leader to another rule."""
    learner, twin = (oco.Delayed(mixed_bag(), delay) for _ in range(2))
    x = rng.random((6, DIM))
    for each in (learner, twin):
        oco.run(each, x[:earlier])

    def interrupt(t, w):
        if t == 3:
            raise KeyboardInterrupt
        return w @ w, 2 * w

    with pytest.raises(KeyboardInterrupt):
        oco.run(learner, Function(interrupt, 5))
    with pytest.raises(ValueError, match="round 4"):
        oco.run(learner, Squared(x, [0, 1, 0, 1, np.nan, 0]))
    with pytest.raises(ValueError, match="gradient"):
        learner.update([0.0, np.inf, 0.0])
    for part, other in zip(learner._with_parts(), twin._with_parts(), strict=True):
        assert part.rounds == other.rounds
        assert_array_equal(part.weights, other.weights)
    x = rng.random((delay + 4, DIM))
    assert_array_equal(oco.run(learner, x).losses, oco.run(twin, x).losses)


def test_a_part_changes_only_with_the_whole():
    learner = oco.Ensemble([oco.Hedge(2), oco.Delayed(oco.MLPoly(2), 1)])
    for part in (learner.master, *learner.learners, learner.learners[1].learner):
        with pytest.raises(TypeError, match="change a copy"):
            part.update([0.0, 1.0])
        part.copy().update([0.0, 1.0])
        assert part.rounds == 0


class Wanderer:
    """It leaves its domain after a gradient that is not zero."""

    def __init__(self):
        self.domain, self.weights = BALL, np.zeros(DIM)

    def update(self, gradient):
        self.weights = 5 * gradient


def test_earlier_calls_do_not_decide_whether_there_is_a_regret():
    learner = oco.Ensemble([Wanderer(), Wanderer()])
    with pytest.raises(ValueError, match="round 1 lie outside"):
        _ = oco.run(learner, [[1.0, 0, 0], [0, 0, 0]]).regret
    assert oco.run(learner, np.zeros((2, DIM))).regret == 0
    with pytest.raises(ValueError, match="round 2"):
        oco.run(learner, [[1.0, 0, 0], [0, 0, 0], [np.nan, 0, 0]])
    assert oco.run(learner, np.zeros((2, DIM))).regret == 0
