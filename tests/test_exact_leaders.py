import copy
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, nnls

import ocofast as oco
from ocofast import reference
from ocofast.losses import (
    Absolute,
    Function,
    Hinge,
    Linear,
    Logistic,
    LogWealth,
    Squared,
    SquaredDistance,
)


def regression(rng, rounds, dim):
    x = rng.normal(size=(rounds, dim))
    return x, x @ rng.normal(size=dim) + rng.normal(size=rounds)


def played(learner, losses):
    """Every point played, and the one after."""
    return np.vstack([oco.run(learner, losses, record="weights").weights, learner.weights])


def least_squares_of_prefixes(x, y):
    fits = [np.linalg.lstsq(x[:t], y[:t], rcond=1e-11)[0] for t in range(1, len(x) + 1)]
    return np.array([np.zeros(x.shape[1]), *fits])


def test_the_leader_of_points_is_their_least_squares_line():
    x = np.array([[1.0, 1.0], [1.0, 1.0], [2.0, 1.0], [4.0, 1.0]])
    points = played(oco.FTL(oco.Reals(2)), Squared(x, [1.0, 3.0, 5.0, 11.0]))
    assert_allclose(points, [[0, 0], [0.5, 0.5], [1, 1], [3, -1], [3, -1]], atol=1e-13)


@pytest.mark.parametrize("dim", [1, 3, 4, 9, 17, 40])
def test_least_squares_of_every_prefix(rng, dim):
    x, y = regression(rng, 2 * dim + 5, dim)
    x[0] = 0
    x[3] = x[2]
    points = played(oco.FTL(oco.Reals(dim)), Squared(x, y))
    assert_allclose(points, least_squares_of_prefixes(x, y), atol=1e-9)


@pytest.mark.parametrize("dim", [1, 2, 7, 16])
def test_rounds_in_lanes_match_rounds_one_by_one(rng, dim):
    x, y = regression(rng, 300, dim)
    x *= np.logspace(-6, 6, dim)
    x[150] *= 1e4
    learners = [oco.FTL(oco.Reals(dim)) for _ in range(2)]
    together = oco.run(learners[0], Squared(x, y))
    singly = oco.run(learners[1], Squared(x, y), record="weights")
    assert_allclose(together.predictions, singly.predictions, rtol=1e-10, atol=1e-11)
    assert_allclose(learners[0].weights, learners[1].weights, rtol=1e-10)
    assert together.bound == pytest.approx(singly.bound, rel=1e-10)
    y[200] = np.inf
    with pytest.raises(ValueError, match="round 200 holds inf"):
        oco.run(learners[0], Squared(x, y))


def test_collinear_columns_share_the_weight(rng):
    x, y = regression(rng, 300, 3)
    x = np.column_stack([np.zeros(300), x, x[:, 0], 0.3 * x[:, 1] - 7 * x[:, 2]])
    x[:100, 3] = 0  # a direction that turns up late
    points = played(oco.FTL(oco.Reals(6)), Squared(x, y))
    assert_allclose(points, least_squares_of_prefixes(x, y), atol=1e-9)


@pytest.mark.parametrize("collinear", [False, True])
def test_predictions_do_not_depend_on_the_units_of_columns(rng, collinear):
    x, y = regression(rng, 200, 5)
    scaled = x * [1e-3, 1e3, 1, 1e-12, 1e12]
    if collinear:
        scaled = np.column_stack([scaled, scaled[:, 0] + scaled[:, 1], scaled[:, 2]])
    result = oco.run(oco.FTL(oco.Reals(scaled.shape[1])), Squared(scaled, y))
    expected = np.einsum("ij,ij->i", least_squares_of_prefixes(x, y)[:-1], x)
    assert_allclose(result.predictions[6:], expected[6:], atol=1e-7)


def test_a_line_through_timestamps(rng):
    times, y = 1.7e9 + np.arange(500.0), np.linspace(0, 1, 500) + rng.normal(size=500)
    learner = oco.FTL(oco.Reals(2))
    oco.run(learner, Squared(np.column_stack([times, np.ones(500)]), y))
    centred = [Fraction(2 * t - 499, 2) for t in range(500)]
    slope = sum(c * Fraction(v) for c, v in zip(centred, y, strict=True))
    assert learner.weights[0] == pytest.approx(slope / sum(c * c for c in centred), rel=1e-7)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("domain", [oco.Reals(3), oco.Ball(3), oco.Simplex(3)], ids=repr)
def test_weights_do_not_depend_on_the_units_of_losses(rng, domain, unit):
    x, y = regression(rng, 8, 3)
    expected = played(oco.FTL(domain), Squared(x, y))
    assert_allclose(played(oco.FTL(domain), Squared(x * unit, y * unit)), expected, atol=1e-8)


def test_a_batch_of_ridge_regressions(rng):
    x, y = regression(rng, 30, 5)
    etas, start = [1e-3, 1.0, 1e6], rng.normal(size=5)
    learner = oco.FTRL(oco.Reals(5), eta=etas, start=start, exact=True)
    for eta, points in zip(etas, oco.run(learner, Squared(x, y), record="weights").weights):  # noqa: B905
        root = (2 * eta) ** -0.5
        for t in range(30):
            rows, targets = np.vstack([x[:t], root * np.eye(5)]), np.append(y[:t], root * start)
            assert_allclose(points[t], np.linalg.lstsq(rows, targets, rcond=None)[0], atol=1e-9)


def test_ridge_matches_opera(shared):
    def table(path):
        return np.genfromtxt(shared / path, delimiter=",", skip_header=1)[:, 1:]

    data, expected = (
        table("data/electric_load_experts.csv"),
        table("expected/opera/Ridge_square.csv"),
    )
    learner = oco.FTRL(oco.Reals(6), eta=1 / 2e7, start=np.full(6, 1 / 6), exact=True)
    result = oco.run(learner, Squared(data[:, 1:], data[:, 0]), record="weights")
    assert_allclose(result.predictions, expected[:, 0], rtol=1e-10)
    assert_allclose(result.weights, expected[:, 1:], atol=1e-9)


@pytest.mark.parametrize("seed", [2027, 0, 1, 2, 3])
def test_many_columns_need_no_square_matrix(seed):
    x, y = regression(np.random.default_rng(seed), 3, 100_000)
    points = played(oco.FTL(oco.Reals(100_000)), Squared(x, y))
    assert_allclose(points, least_squares_of_prefixes(x, y), atol=1e-12)


def test_the_leader_of_squared_distances_is_the_projected_mean(rng):
    x, ball = rng.normal(size=(50, 3)) + 0.5, oco.Ball(3)
    sums, counts = x.cumsum(axis=0), np.arange(1, 51)[:, None]
    assert_allclose(played(oco.FTL(ball), SquaredDistance(x))[1:], ball.project(sums / counts))
    learner = oco.FTRL(ball, eta=0.25, start=[1, 0, 0], exact=True)
    expected = ball.project((sums + np.array([4, 0, 0])) / (counts + 4))
    assert_allclose(played(learner, SquaredDistance(x))[1:], expected)


def test_of_several_medians_the_leader_is_nearest_zero():
    y = [3.0, 5.0, -2.0, -4.0, -7.0, -9.0]
    points = played(oco.FTL(oco.Reals(1)), Absolute(np.ones((6, 1)), y))
    assert_allclose(points[:, 0], [0, 3, 3, 3, 0, -2, -2], atol=1e-12)


@pytest.mark.parametrize("loss", [Squared, Absolute])
@pytest.mark.parametrize(
    ("domain", "x", "y", "leader"),
    [
        (oco.Ball(3, 5), [1, 2, 0], 5, [1, 2, 0]),
        (oco.Box([0, 0, 0], 1.5), [1, 2, 0], 4, [1, 1.5, 0]),
        (oco.Box([0, 0, 1], np.inf), [1, -1, 0], 2, [2, 0, 1]),
        (oco.Simplex(3), [1, 0, 0], 0.5, [0.5, 0.25, 0.25]),
        (oco.Simplex(3), [1, 1, 0], 7, [0.5, 0.5, 0]),
        (oco.Simplex(4, 19), [-2, 0, 0, 1], 0, [3, 5, 5, 6]),
        (oco.L1Ball(3), [1, 2, 0], 1.8, [0.2, 0.8, 0]),
        (oco.ConvexSet(oco.Simplex(3).project, 3, 2), [1, 0, 0], 0.5, [0.5, 0.25, 0.25]),
    ],
)
def test_ties_go_to_the_least_norm(loss, domain, x, y, leader):
    learner = oco.FTL(domain)
    learner.update(loss([x], [y]))
    assert_allclose(learner.weights, leader, atol=1e-8)


def test_the_least_norm_that_separates_labels_has_the_widest_margin(rng):
    for _ in range(10):
        signed = rng.normal(size=(5, 4)) + np.array([1.5, 0, 0, 0])
        signed[:, 0] = np.abs(signed[:, 0])
        learner = oco.FTL(oco.Reals(4))
        oco.run(learner, Hinge(signed, np.ones(5)))
        # Least-distance programming, by way of non-negative least squares.
        table, target = np.vstack([signed.T, np.ones(5)]), np.eye(5)[-1]
        misfit = table @ nnls(table, target)[0] - target
        assert_allclose(learner.weights, -misfit[:-1] / misfit[-1], atol=1e-8)


def test_a_function_ties_to_the_least_norm():
    def shortfall(t, w):
        error = w[0] + 2 * w[1] - 4
        return error**2, 2 * error * np.array([1, 2, 0])

    learner = oco.FTL(oco.Box([0, 0, 0], 1.5))
    learner.update(Function(shortfall, 1))
    assert_allclose(learner.weights, [1, 1.5, 0], atol=1e-5)


LEARNERS = {
    "ftl_ball": lambda lib: lib.FTL(lib.Ball(2, 1.5)),
    "ftl_simplex": lambda lib: lib.FTL(lib.Simplex(2)),
    "ftl_box": lambda lib: lib.FTL(lib.Box([0.1, 0.2], [2.0, 1.0])),
    "ftrl_l1": lambda lib: lib.FTRL(lib.L1Ball(2), eta=0.7, start=[0.2, 0.3], exact=True),
    "ftrl_reals": lambda lib: lib.FTRL(lib.Reals(2), eta=2.0, start=[0.2, 0.3], exact=True),
    "ftrl_default": lambda lib: lib.FTRL(lib.Simplex(2), exact=True),
    "entropy": lambda lib: lib.FTRL(lib.Simplex(2), "entropy", 0.5, [1.0, 3.0], exact=True),
    "entropy_default": lambda lib: lib.FTRL(lib.Simplex(2), "entropy", exact=True),
    "entropy_box": lambda lib: lib.FTRL(lib.Box([0, 0], [1, 2]), "entropy", 0.5, exact=True),
}
LOSSES = ["Squared", "Absolute", "Logistic", "Hinge", "LogWealth", "SquaredDistance"]


def sequence(lib, name, x, y):
    if name in ("LogWealth", "SquaredDistance"):
        return getattr(lib.losses, name)(np.exp(x / 2))
    return getattr(lib.losses, name)(x, y > 0 if name in ("Logistic", "Hinge") else y)


PAIRS = [(learner, loss) for learner in LEARNERS for loss in LOSSES]
PAIRS.remove(("ftl_ball", "LogWealth"))  # its first point, zero, has no wealth


@pytest.mark.parametrize(("learner", "loss"), PAIRS)
def test_leaders_match_the_reference(rng, learner, loss):
    x, y = regression(rng, 5, 2)
    ours = oco.run(LEARNERS[learner](oco), sequence(oco, loss, x, y), record="weights")
    plain = LEARNERS[learner](reference)
    if loss == "LogWealth":  # the ellipsoid tries points without wealth
        losses = [lambda w, f=f: f(np.maximum(w, 1e-12)) for f in sequence(reference, loss, x, y)]
    else:
        losses = sequence(reference, loss, x, y)
    assert_allclose(ours.weights, reference.run(plain, losses).weights, atol=2e-5)


def test_entropy_keeps_an_expert_without_prior_weight_at_zero(rng):
    x = np.exp(rng.normal(size=(6, 3)))
    some = oco.FTRL(oco.Simplex(3), "entropy", 1.0, [1, 0, 2], exact=True)
    others = oco.FTRL(oco.Simplex(2), "entropy", 1.0, [1, 2], exact=True)
    expected = np.insert(played(others, LogWealth(x[:, ::2])), 1, 0, axis=1)
    assert_allclose(played(some, LogWealth(x)), expected, atol=1e-9)


def test_a_function_leads_as_the_loss_it_computes(rng):
    x, y = regression(rng, 8, 2)
    function = Function(lambda t, w: ((x[t] @ w - y[t]) ** 2, 2 * (x[t] @ w - y[t]) * x[t]), 8)
    for make in (LEARNERS["ftl_ball"], LEARNERS["ftrl_reals"], LEARNERS["entropy"]):
        ours, expected = (
            oco.run(make(oco), f, record="weights") for f in (function, Squared(x, y))
        )
        assert_allclose(ours.weights, expected.weights, atol=1e-6)
        assert ours.bound == pytest.approx(expected.bound, abs=1e-5)


def test_losses_of_several_kinds_add_up():
    learner = oco.FTRL(oco.Reals(1), eta=2.0, exact=True)
    learner.update(np.array([0.5]))
    learner.update(Squared([[2.0]], [3.0]))
    learner.update(np.array([-1.25]))
    learner.update(Logistic([[1.0]], [-1]))
    learner.update(SquaredDistance([[4.0]]))
    learner.update(Function(lambda t, w: (np.exp(w[0]), np.exp(w)), 1))

    def slope(w):
        return w / 2 - 0.75 + 4 * (2 * w - 3) + 1 / (1 + np.exp(-w)) + (w - 4) + np.exp(w)

    assert learner.rounds == 6
    assert learner.weights[0] == pytest.approx(brentq(slope, -5, 5), abs=1e-8)


@pytest.mark.parametrize("inner", [oco.Ball(3), oco.Simplex(3), oco.Box([-1, 0, 1], 2)], ids=repr)
def test_linear_losses_on_a_convex_set(rng, inner):
    x = rng.integers(-2, 3, (20, 3))  # with ties
    ours = played(oco.FTL(oco.ConvexSet(inner.project, 3, inner.diameter)), x)
    assert_allclose(ours, played(oco.FTL(inner), x), atol=1e-9)


@pytest.mark.parametrize(
    ("domain", "losses", "where"),
    [
        (oco.Reals(2), Linear([[0, 0], [1, 0]]), "round 1: .*unbounded"),
        (
            oco.Box([0, 0], np.inf),
            Linear([[1, 1], [0, 0], [-2, 0], [9, 9]]),
            "round 2: .*unbounded",
        ),
        (oco.Box([0, 0], np.inf), Linear([[-1, 1]]), "round 0: .*unbounded"),
        (oco.ConvexSet(lambda w: np.maximum(w, 0), 2), Linear([[-1, 1]]), "round 0: .*unbounded"),
        (oco.Reals(2), Logistic([[1, 2]], [1]), "round 0: .*separable"),
        (oco.Box([1, 1], np.inf), LogWealth([[1, 2]]), "round 0: .*unbounded"),
    ],
)
def test_where_there_is_no_leader_the_error_says_so(domain, losses, where):
    learner = oco.FTL(domain)
    first = learner.weights
    with pytest.raises(ValueError, match=f"no leader .* {where}"):
        oco.run(learner, losses)
    assert learner.rounds == 0
    assert_array_equal(learner.weights, first)


def test_update_says_so_too():
    for domain in (oco.Reals(1), oco.Box(0, np.inf)):
        with pytest.raises(ValueError, match="no leader"):
            oco.FTL(domain).update(np.array([-1.0]))


CASES = [
    (lambda: oco.FTL(oco.Reals(5)), "Squared"),
    (lambda: oco.FTRL(oco.Reals(5), eta=[0.1, 3.0], exact=True), "Squared"),
    (lambda: oco.FTL(oco.Simplex(5)), "Squared"),
    (lambda: oco.FTL(oco.Ball(5)), "SquaredDistance"),
    (lambda: oco.FTRL(oco.Ball(5), exact=True), "Logistic"),
    (lambda: oco.FTRL(oco.L1Ball(5), eta=[0.1, 3.0], exact=True), "Hinge"),
]


@pytest.mark.parametrize(("make", "loss"), CASES)
def test_one_run_equals_updates_copies_and_pickles(rng, make, loss):
    x, y = regression(rng, 8, 5)
    whole, single = make(), make()
    oco.run(whole, sequence(oco, loss, x, y))
    row, outcome = np.empty((1, 5)), np.empty(1)  # reused, so the learner must keep copies
    for t in range(3):
        row[:], outcome[:] = x[t], y[t]
        single.update(sequence(oco, loss, row, outcome))
    twins = [pickle.loads(pickle.dumps(single)), copy.deepcopy(single), single.copy(), single]
    for twin in twins:
        oco.run(twin, sequence(oco, loss, x[3:], y[3:]))
    for twin in twins:
        assert twin.rounds == 8
        assert_array_equal(twin.weights, single.weights)
    assert_allclose(single.weights, whole.weights, atol=1e-12)


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize(("make", "loss"), CASES)
def test_a_failed_run_changes_nothing(rng, make, loss, before):
    x, y = regression(rng, 8, 5)
    learner = make()
    oco.run(learner, sequence(oco, loss, x[:before], y[:before]))
    twin, spoiled = learner.copy(), x.copy()
    spoiled[6, 1] = np.nan
    with pytest.raises(ValueError, match="round 6 holds NaN"):
        oco.run(learner, sequence(oco, loss, spoiled, y))
    assert_array_equal(learner.weights, twin.weights)
    assert_array_equal(*(oco.run(one, sequence(oco, loss, x, y)).losses for one in (learner, twin)))


def test_a_damaged_factor_is_refused():
    learner = oco.FTL(oco.Reals(3))
    learner.update(Squared([[1.0, 2.0, 3.0]], [1.0]))
    learner._tree["order"][0, 0] = 7
    with pytest.raises(ValueError, match="permutation"):
        pickle.loads(pickle.dumps(learner))


def test_sampling_charges_the_drawn_expert(rng):
    x, y = regression(rng, 12, 3)
    result = oco.run(oco.FTL(oco.Simplex(3)), Squared(x, y), record="weights", sample=True, rng=1)
    rounds = np.arange(12)
    assert_allclose(result.losses, (x[rounds, result.actions] - y) ** 2)
    assert (result.weights[rounds, result.actions] > 0).all()


def test_without_exact_ftrl_follows_gradients(rng):
    x = rng.normal(size=(1, 2))
    learner = oco.FTRL(oco.Reals(2), eta=0.1)
    learner.update(Hinge(x, [1]))
    assert_allclose(learner.weights, 0.1 * x[0])
