"""The learners for worlds that change. The catalogue's suites hold them to the contract too."""

import json
import pickle

import numpy as np
import pytest
from catalogue import loss_arguments
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import reference
from ocofast._util import checks

CLOSE = {"rtol": 1e-8, "atol": 1e-10}
BALL = oco.Ball(3)
POOLS = {
    "Ader": lambda lib, d: lib.Ader(d),
    "Sword": lambda lib, d: lib.Sword(d),
    "StronglyAdaptive": lambda lib, d: lib.StronglyAdaptive(lib.OGD(d)),
}


def regression(rounds, rng, dim=3):
    return oco.losses.Squared(*loss_arguments("Squared", rounds, dim, rng))


@pytest.fixture(scope="module")
def pynol(shared):
    folder = shared / "expected" / "research"
    table = np.loadtxt(folder / "drift_input.csv", delimiter=",", skiprows=1)
    models = json.loads((folder / "drift_pynol.json").read_text())["models"]
    return oco.losses.Squared(table[:, :3], table[:, 3]), table[:, 4:], models


def test_optimistic_ogd_matches_pynol(pynol):
    losses, truth, models = pynol
    expected = models["OptimisticOGD"]
    result = oco.run(oco.OptimisticOGD(BALL, 0.1), losses, record="weights")
    assert_allclose(result.weights[expected["rounds_from_0"]], expected["points"], atol=1e-12)
    assert result.regret_against(truth) == pytest.approx(expected["dynamic_regret"], abs=1e-12)


@pytest.mark.parametrize(
    ("name", "namesakes"), [("Ader", "Ader"), ("Sword", "Sword"), ("StronglyAdaptive", "SA")]
)
def test_pools_beat_their_namesakes(name, namesakes, pynol):
    losses, truth, models = pynol
    theirs = min(
        model["dynamic_regret"] for key, model in models.items() if key.startswith(namesakes)
    )
    assert oco.run(POOLS[name](oco, BALL), losses).regret_against(truth) < theirs


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("world", ["jumps", "walk"])
def test_pools_come_near_the_best_step(name, world, rng):
    rounds, ball = 10_000, oco.Ball(5)
    truth = ball.project(rng.normal(size=(10, 5))).repeat(rounds // 10, axis=0)
    for t in range(1, rounds if world == "walk" else 0):
        step = truth[t - 1] + rng.normal(scale=0.01, size=5)
        truth[t] = step / max(1, np.sqrt(step @ step))
    x = rng.normal(size=(rounds, 5))
    losses = oco.losses.Squared(x, (x * truth).sum(axis=1) + rng.normal(scale=0.3, size=rounds))
    best = oco.run(oco.OGD(ball, np.geomspace(1e-4, 1, 32)), losses).regret_against(truth).min()
    limit = 2 if (name, world) == ("StronglyAdaptive", "walk") else 1.5
    assert oco.run(POOLS[name](oco, ball), losses).regret_against(truth) <= limit * best


@pytest.mark.parametrize("domain", [BALL, oco.Simplex(3)])
@pytest.mark.parametrize("eta", [None, 0.2])
def test_hints_match_the_reference(domain, eta, rng):
    single, twin = oco.OptimisticOGD(domain, eta), reference.OptimisticOGD(domain, eta)
    batch, gradients = single.repeat(2), rng.normal(size=(30, 3))
    gradients[0] = 0  # so right hints leave the adaptive step nothing to go by
    for t, g in enumerate(gradients[:-1]):
        hint = gradients[t + 1] if t < 9 else None if t % 2 else rng.normal(size=3)
        single.update(g, hint=hint)
        twin.update(g, hint=hint)
        batch.update(g, hint=None if hint is None else [hint, hint])
        assert_allclose([single.weights, *batch.weights], [twin.weights] * 3, **CLOSE)


@pytest.mark.parametrize("hint", [[1.0, np.nan, 0.0], [1.0, 2.0]])
def test_a_bad_hint_changes_nothing(hint):
    learner = oco.OptimisticOGD(BALL)
    with pytest.raises(ValueError, match="hint must"):
        learner.update([1.0, 2.0, 3.0], hint=hint)
    assert (learner.rounds, learner.weights.any()) == (0, False)


@pytest.mark.parametrize("name", POOLS)
def test_a_pool_grows_as_the_reference_does(name, rng):
    """The ninth member joins in round 257 or 2,048, and begins another pack."""
    rounds = 2100 if name == "StronglyAdaptive" else 300
    arguments = loss_arguments("Squared", rounds, 3, rng)
    losses, twin = oco.losses.Squared(*arguments), POOLS[name](reference, BALL)
    expected = reference.run(twin, reference.losses.Squared(*arguments))
    result = oco.run(POOLS[name](oco, BALL), losses, record="weights")
    assert_allclose(result.weights, expected.weights, **CLOSE)
    assert result.master_weights.shape == (rounds, len(twin.members))
    assert_allclose(result.master_weights.sum(axis=1), 1)
    assert not result.master_weights[: rounds - 60, -1].any()


@pytest.mark.parametrize("name", POOLS)
def test_a_failed_call_takes_back_the_growth(name, rng):
    losses, (learner, twin) = regression(300, rng), (POOLS[name](oco, BALL) for _ in range(2))
    for each in (learner, twin):
        each.update(losses[0])
    with pytest.raises(ValueError, match="round 300"):
        oco.run(learner, [losses, oco.losses.Linear([[np.nan] * 3])])
    for t in range(70):
        learner.update(losses[t])
        twin.update(losses[t])
    assert_array_equal(learner.weights, twin.weights)


def test_a_failed_call_takes_back_the_restart_of_a_long_queue(rng):
    x = rng.normal(size=(126, 3))
    learner, twin = (oco.StronglyAdaptive(oco.Delayed(oco.OGD(BALL), 20)) for _ in range(2))
    for each in (learner, twin):
        oco.run(each, x)
    with pytest.raises(ValueError, match="round 2"):
        oco.run(learner, x[:3] * [[1], [1], [np.nan]])
    assert pickle.dumps(learner) == pickle.dumps(twin)


class Sign:
    def __init__(self):
        self.weights, self.domain = np.zeros(3), oco.Reals(3)

    def update(self, gradient):
        self.weights = self.weights - 0.1 * np.tanh(gradient)


class PlainSign(Sign, reference.Learner):
    pass


class PlainRidge:
    def __init__(self):
        self.weights, self.domain, self.gram, self.moment = np.zeros(3), None, np.eye(3) / 2, 0.0

    def face(self, loss):
        """The gradient of a squared error is linear, which gives its terms away."""
        at_origin = np.array(loss(np.zeros(3))[1])
        self.gram = self.gram + (np.array([loss(w)[1] for w in np.eye(3)]) - at_origin) / 2
        self.moment = self.moment - at_origin / 2
        self.weights = np.linalg.solve(self.gram, self.moment)


INNER = {
    "Hedge": lambda lib: lib.Hedge(3, eta=0.3),
    "decay": lambda lib: lib.OGD(BALL, 0.3, decay=0.5),
    "AdaGrad": lambda lib: lib.AdaGrad(oco.Reals(3)),
    "ONS": lambda lib: lib.ONS(oco.Reals(3), eta=0.5),
    "ridge": lambda lib: (
        lib.FTRL(oco.Reals(3), eta=1.0, exact=True) if lib is oco else PlainRidge()
    ),
    "Ensemble": lambda lib: lib.Ensemble([lib.OGD(BALL), lib.FTRL(BALL)]),
    "Delayed": lambda lib: lib.Delayed(lib.OGD(BALL), 3),
    "Ader": lambda lib: lib.Ader(BALL),
    "Python": lambda lib: Sign() if lib is oco else PlainSign(),
}


@pytest.mark.parametrize("name", INNER)
def test_any_learner_restarts(name, rng):
    """In a batch too, and across a pickle, which must keep each copy's own age."""
    arguments = loss_arguments("Squared", 52, 3, rng)
    twin = reference.StronglyAdaptive(INNER[name](reference))
    expected = reference.run(twin, reference.losses.Squared(*arguments)).losses
    losses, single = oco.losses.Squared(*arguments), oco.StronglyAdaptive(INNER[name](oco))
    assert_allclose(oco.run(single.copy(), losses).losses, expected, rtol=1e-6)
    oco.run(single, losses[:20])
    oco.run(batch := single.repeat(2), losses[20:37])
    result = oco.run(pickle.loads(pickle.dumps(batch)), losses[37:])
    assert_allclose(result.losses, [expected[37:]] * 2, rtol=1e-6)


def test_a_compiled_rule_restarts(rng):
    jit = pytest.importorskip("ocofast.jit")

    @jit.rule(state={"sums": "dim"}, parameters={"eta": 0.1}, project=True)
    def Lazy(w, g, sums, eta):
        for i in range(len(w)):
            sums[i] += g[i]
            w[i] = -eta * sums[i]

    losses = regression(70, rng)
    own, built_in = (
        oco.run(oco.StronglyAdaptive(learner).repeat(2), losses).losses
        for learner in (Lazy(BALL), oco.FTRL(BALL, eta=0.1))
    )
    assert_allclose(own, built_in, **CLOSE)


def test_a_leader_that_needs_a_solver_restarts(rng):
    x = rng.normal(size=(19, 1))
    function = oco.losses.Function(lambda t, w: ((w - x[t]) @ (w - x[t]) / 2, w - x[t]), len(x))
    first, second = (
        oco.run(oco.StronglyAdaptive(oco.FTL(oco.Box(-1, 1))), losses).losses
        for losses in (function, oco.losses.SquaredDistance(x))
    )
    assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("name", POOLS)
def test_pools_compose(name, rng):
    arguments, make = loss_arguments("Squared", 70, 3, rng), POOLS[name]
    for wrap in (
        lambda lib: lib.Delayed(make(lib, BALL), 4),
        lambda lib: lib.Ensemble([make(lib, BALL), lib.OGD(BALL)], shared_gradient=True),
        lambda lib: lib.Delayed(lib.Ensemble([lib.OGD(BALL), make(lib, BALL)]), 2),
    ):
        expected = reference.run(wrap(reference), reference.losses.Squared(*arguments))
        result = oco.run(wrap(oco).repeat(2), oco.losses.Squared(*arguments), record="weights")
        assert_allclose(result.weights, [expected.weights] * 2, **CLOSE)
        assert_allclose(result.master_weights.sum(axis=-1), 1)


@pytest.mark.parametrize("name", POOLS)
def test_pools_combine_forecasts(name, rng):
    y = rng.normal(size=600)
    errors = np.repeat([[0.1, 2, 2], [2, 2, 0.1]], 300, axis=0) * rng.normal(size=(600, 3))
    experts = np.where(rng.random((600, 3)) < [0, 0.1, 0], np.nan, y[:, None] + errors)
    weights = oco.forecast.Combiner(POOLS[name](oco, oco.Simplex(3))).run(experts, y).weights
    assert_allclose(weights.sum(axis=1), 1)
    assert min(weights[200:300, 0].mean(), weights[500:, 2].mean()) > 0.8


@pytest.mark.parametrize("name", POOLS)
def test_an_offset_on_a_simplex_changes_nothing(name, rng):
    x = rng.integers(0, 64, (100, 3)) / 64
    plain, shifted = (
        oco.run(POOLS[name](oco, oco.Simplex(3)), x + offset, record="weights").weights
        for offset in (0, 2.0**40)
    )
    assert_allclose(shifted, plain, **CLOSE)


@pytest.mark.parametrize("name", POOLS)
def test_pools_play_studies_and_games(name):
    make, pennies = POOLS[name], [[3.0, -1.0], [-1.0, 1.0]]
    stream = oco.streams.Regression([0.5, -0.5, 0.0], drift=0.01)
    study = oco.simulate(make(oco, BALL), stream, rounds=100, replicas=3, rng=0)
    assert_allclose(study.regret[2], oco.run(make(oco, BALL), study.draws(2)).regret)
    players = [make(oco, oco.Simplex(2)) for _ in range(2)]
    assert oco.self_play(players, pennies, 3000).gap < 0.1


def test_refusals_name_their_cause():
    for call, complaint in [
        (lambda: oco.Ader(oco.Reals(2)), "Ader needs a bounded domain"),
        (lambda: oco.Sword(BALL, horizon=0), "horizon"),
        (lambda: oco.OptimisticOGD(oco.Reals(2)), "needs an eta"),
        (lambda: oco.StronglyAdaptive(oco.Exp3(2)), "bandit"),
        (lambda: oco.StronglyAdaptive(oco.Hedge(2, eta=[1, 2])), "batch of 2"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call()


CONSTRAINED = [
    oco.CappedSimplex(3, [0.5, 0.4, 0.6]),
    oco.Polytope([[1, 1, 1], [1, -2, 0]], [1, 0.2], lower=-0.5),
]


@pytest.mark.parametrize("domain", CONSTRAINED, ids=["capped", "polytope"])
@pytest.mark.parametrize("name", [*POOLS, "OptimisticOGD"])
def test_on_constrained_sets_they_match_the_reference(name, domain, rng):
    make = POOLS.get(name, lambda lib, d: lib.OptimisticOGD(d))
    arguments = loss_arguments("Squared", 70, 3, rng)
    expected = reference.run(make(reference, domain), reference.losses.Squared(*arguments))
    result = oco.run(make(oco, domain), oco.losses.Squared(*arguments), record="weights")
    assert_allclose(result.weights, expected.weights, **CLOSE)
    assert domain.contains(result.weights).all()
    assert name == "StronglyAdaptive" or result.regret <= result.bound


def test_copies_beyond_memory_are_refused_before_any_is_made(monkeypatch):
    monkeypatch.setattr(checks, "usable_memory", lambda: 2**31)
    monkeypatch.delattr(oco.Learner, "copy")
    with pytest.raises(ValueError, match="33 copies of this learner would take"):
        oco.StronglyAdaptive(oco.OGD(oco.Ball(10**7)))
