import json
import pickle
import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, lsq_linear, minimize
from scipy.sparse import csr_array, eye_array

import ocofast as oco
from ocofast import best_in_hindsight
from ocofast._solvers.certificate import certify
from ocofast._solvers.past import term_of
from ocofast._solvers.problem import Problem
from ocofast.losses import (
    Absolute,
    Adversary,
    Function,
    Hinge,
    Linear,
    Logistic,
    LogWealth,
    Pinball,
    Squared,
)

DOMAINS = {
    "reals": oco.Reals,
    "ball": lambda d: oco.Ball(d, 0.7),
    "simplex": lambda d: oco.Simplex(d, 2.0),
    "l1": lambda d: oco.L1Ball(d, 1.2),
    "box": lambda d: oco.Box(np.resize([-0.5, 0.1, 0.3], d), np.resize([0.4, 2.0, 0.3], d)),
    "open_box": lambda d: oco.Box(
        np.resize([0, -np.inf, 0.5], d), np.resize([np.inf, np.inf, 1], d)
    ),
}
BOUNDED = ["ball", "simplex", "l1", "box"]
SUPERVISED = ["Squared", "Absolute", "Pinball", "Logistic", "Hinge"]


def regression(rng, rounds=60, dim=4):
    x = rng.normal(size=(rounds, dim))
    return x, x @ rng.normal(size=dim) + 2 * rng.normal(size=rounds)


def sequence(name, x, y):
    if name == "LogWealth":
        return LogWealth(np.abs(x))
    if name in ("Linear", "SquaredDistance"):
        return getattr(oco.losses, name)(x)
    if name == "Pinball":
        return Pinball(x, y, 0.8)
    return getattr(oco.losses, name)(x, y > 0 if name in ("Logistic", "Hinge") else y)


def assert_proven(best, domain, losses, least=None, floor=1e-11):
    """The point is feasible, has the stated loss and a small gap, and agrees with `least`."""
    allowed = 1e-6 * abs(best.loss) + floor
    assert domain.contains(best.point)
    assert abs(losses.total(best.point) - best.loss) <= allowed
    assert 0 <= best.gap <= allowed
    if least is not None:
        assert best.loss == pytest.approx(least, abs=allowed)


def by_slsqp(domain, losses):
    """On the two signed parts of w, so that the L1 ball is smooth too."""
    d, signs = domain.dim, np.hstack([np.eye(domain.dim), -np.eye(domain.dim)])
    limits, bounds = [], [(0, None)] * 2 * d
    if isinstance(domain, oco.Ball):
        limits = [{"type": "ineq", "fun": lambda v: domain.radius**2 - np.sum((signs @ v) ** 2)}]
    elif isinstance(domain, oco.L1Ball):
        limits = [{"type": "ineq", "fun": lambda v: domain.radius - v.sum()}]
    elif isinstance(domain, oco.Simplex):
        limits, bounds[d:] = (
            [{"type": "eq", "fun": lambda v: domain.radius - v.sum()}],
            [(0, 0)] * d,
        )
    elif isinstance(domain, oco.Box):
        bounds = [*zip(domain.lower, domain.upper, strict=True), *[(0, 0)] * d]
    start = np.append(domain.project(np.full(d, 0.2)), np.zeros(d))
    found = minimize(
        lambda v: losses.total(signs @ v) / len(losses),
        start,
        method="SLSQP",
        bounds=bounds,
        constraints=limits,
        tol=1e-13,
    )
    return losses.total(domain.project(signs @ found.x))


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("loss", ["Squared", "Logistic", "SquaredDistance"])
def test_smooth_losses_match_slsqp(rng, domain, loss):
    domain, losses = DOMAINS[domain](4), sequence(loss, *regression(rng))
    assert_proven(best_in_hindsight(domain, losses), domain, losses, by_slsqp(domain, losses))


@pytest.mark.parametrize("domain", BOUNDED)
@pytest.mark.parametrize("loss", ["LogWealth", "Linear"])
def test_losses_that_need_a_bounded_domain_match_slsqp(rng, domain, loss):
    domain, losses = DOMAINS[domain](4), sequence(loss, *regression(rng))
    assert_proven(best_in_hindsight(domain, losses), domain, losses, by_slsqp(domain, losses))


@pytest.mark.parametrize("domain", ["reals", "simplex", "l1", "box", "open_box"])
@pytest.mark.parametrize("loss", ["Absolute", "Pinball", "Hinge"])
def test_kinked_losses_match_highs(rng, domain, loss):
    x, y = regression(rng)
    domain, losses = DOMAINS[domain](4), sequence(loss, x, y)
    if loss == "Hinge":
        x, y = x * np.sign(y)[:, None], np.ones(60)
    under, over = {"Absolute": (1, 1), "Pinball": (0.8, 0.2), "Hinge": (1, 0)}[loss]
    # The unknowns are the two signed parts of w, and of the errors.
    rows, bounds, limits = np.hstack([x, -x, np.eye(60), -np.eye(60)]), [(0, None)] * 128, {}
    parts = (np.arange(128) < 8)[None] * 1.0
    if isinstance(domain, oco.Box):
        bounds[:8] = [*zip(domain.lower, domain.upper, strict=True), *[(0, 0)] * 4]
    elif isinstance(domain, oco.L1Ball):
        limits = {"A_ub": parts, "b_ub": [domain.radius]}
    elif isinstance(domain, oco.Simplex):
        rows, y, bounds[4:8] = np.vstack([rows, parts]), np.append(y, domain.radius), [(0, 0)] * 4
    costs = np.repeat([0, under, over], [8, 60, 60])
    least = linprog(costs, A_eq=rows, b_eq=y, bounds=bounds, **limits).fun
    assert_proven(best_in_hindsight(domain, losses), domain, losses, least)


def test_the_hinge_in_a_ball_matches_a_support_vector_machine(rng):
    svm = pytest.importorskip("sklearn.svm")
    x, y = regression(rng)
    fit = svm.LinearSVC(C=0.05, loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6)
    w = fit.fit(x, y > 0).coef_[0]
    best = best_in_hindsight(oco.Ball(4, np.linalg.norm(w)), Hinge(x, y > 0))
    assert_allclose(best.point, w, atol=1e-6)


def awkward(rng, style):
    x, y = regression(rng, *((6, 120) if style == "wide" else (80, 5)))
    if style == "collinear":
        x = np.column_stack([x, x[:, 0], x[:, 1] + 3 * x[:, 2], np.zeros(80)])
    changes = {"unscaled": x * np.resize([1e-9, 1, 1e9, 1e3], x.shape[1]), "offset": x + 1e3}
    return changes.get(style, x), y


@pytest.mark.parametrize("style", ["collinear", "unscaled", "offset", "wide"])
@pytest.mark.parametrize("loss", [*SUPERVISED, "LogWealth"])
def test_awkward_columns_are_proven_too(rng, style, loss):
    x, y = awkward(rng, style)
    losses = sequence(loss, x, y)
    for name in BOUNDED if loss == "LogWealth" else DOMAINS:
        domain = DOMAINS[name](x.shape[1])
        assert_proven(best_in_hindsight(domain, losses), domain, losses, floor=1e-9)


@pytest.mark.parametrize("loss", SUPERVISED)
def test_on_reals_only_the_span_of_the_columns_matters(rng, loss):
    x, y = regression(rng)
    least = best_in_hindsight(oco.Reals(4), sequence(loss, x, y)).loss
    for other in (
        x * [1e-150, 1e150, 1, 1e9],
        np.hstack([x, x * 1e6]),
        x @ np.vander([1, 2, 3, 99]),
    ):
        domain, losses = oco.Reals(other.shape[1]), sequence(loss, other, y)
        assert_proven(best_in_hindsight(domain, losses), domain, losses, least)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
@pytest.mark.parametrize("loss", [*SUPERVISED, "LogWealth"])
@pytest.mark.parametrize("kind", [oco.Ball, oco.Simplex, oco.L1Ball])
def test_units_do_not_matter(rng, kind, loss, unit):
    x, y = regression(rng)
    plain = best_in_hindsight(kind(4), sequence(loss, x, y))
    tiny_points = best_in_hindsight(kind(4, 1 / unit), sequence(loss, x * unit, y))
    assert tiny_points.loss == pytest.approx(plain.loss, rel=1e-9)
    assert tiny_points.gap < 1e-9 * abs(plain.loss)
    if loss not in ("Logistic", "Hinge"):
        large_losses = best_in_hindsight(kind(4), sequence(loss, x * unit, y * unit))
        assert_allclose(large_losses.point, plain.point, atol=1e-7)


@pytest.mark.parametrize("loss", [*SUPERVISED, "LogWealth"])
@pytest.mark.parametrize("domain", DOMAINS)
def test_no_slopes_prove_too_much(rng, domain, loss):
    if loss == "LogWealth" and domain not in BOUNDED:
        domain = "simplex"
    domain, losses = DOMAINS[domain](4), sequence(loss, *regression(rng, 12))
    best, term = best_in_hindsight(domain, losses), term_of(losses._block(0, 12))
    low, high = getattr(term, "left", -2), getattr(term, "right", 0.1)
    for w in domain.project(rng.random((30, 4))):
        slopes = [rng.uniform(low, high if loss != "LogWealth" else 0, len(term.x))]
        assert certify(Problem.of(4, term), domain, w, slopes).floor <= best.loss + 1e-9


def test_bounded_least_squares_lands_exactly_on_its_bounds(rng):
    x, y = regression(rng, 200, 30)
    expected = lsq_linear(x, y, (0, 0.5), method="bvls", tol=1e-14).x
    point = best_in_hindsight(oco.Box(np.zeros(30), 0.5), Squared(x, y)).point
    assert_allclose(point, expected, atol=1e-12)
    assert_array_equal(point == 0, expected < 1e-12)


@pytest.mark.parametrize("loss", ["Squared", "Hinge"])
@pytest.mark.parametrize("domain", ["reals", "ball", "simplex"])
def test_many_columns_need_no_square_matrix(rng, domain, loss):
    x, y = regression(rng, 3, 100_000)
    domain, losses = DOMAINS[domain](100_000), sequence(loss, x / 1000, y)
    assert_proven(best_in_hindsight(domain, losses), domain, losses, floor=1e-9)


@pytest.mark.parametrize("domain", [oco.Reals(3), oco.Box([0, 0, -np.inf], np.inf)], ids=repr)
def test_separable_labels_have_infimum_zero(rng, domain):
    x = rng.normal(size=(200, 3))
    best = best_in_hindsight(domain, Logistic(x, x @ [1, 2, -1] > 0))
    assert 0 <= best.loss <= best.gap < 1e-12


@pytest.mark.parametrize("domain", [oco.Reals(5), oco.Box([-np.inf] * 4 + [0], np.inf)], ids=repr)
def test_rows_that_separate_cost_nothing(rng, domain):
    x, y = regression(rng, 300)
    marked = (y > 0) & (np.arange(300) < 40)
    least = best_in_hindsight(oco.Reals(4), Logistic(x[~marked], y[~marked] > 0)).loss
    losses = Logistic(np.column_stack([x, marked]), y > 0)
    assert_proven(best_in_hindsight(domain, losses), domain, losses, least)


def test_the_kelly_bet_on_a_horse_race():
    winners = np.repeat([0, 1, 2], [5, 3, 2])
    best = best_in_hindsight(oco.Simplex(4), LogWealth(np.eye(4)[winners] * [2, 7, 1e-200, 3]))
    assert_allclose(best.point, [0.5, 0.3, 0.2, 0], atol=1e-12)


def test_wealth_that_only_a_corner_keeps_positive():
    best = best_in_hindsight(oco.Simplex(2), LogWealth([[1, -9], [1, 21]]))
    assert_allclose(best.point, [0.975, 0.025])


@pytest.mark.parametrize("domain", [oco.Simplex(2), oco.Reals(2), oco.Ball(2, 0)], ids=repr)
def test_certain_ruin_is_an_error(domain):
    with pytest.raises(ValueError, match=r"no point of .* in every round"):
        best_in_hindsight(domain, LogWealth([[1, 2], [0, 0]]))


@pytest.mark.parametrize("market", ["nyse_o", "djia"])
def test_the_best_rebalanced_portfolio(shared, market):
    x = np.loadtxt(shared / "data" / f"{market}.csv", delimiter=",", skiprows=1)
    expected = json.loads((shared / "expected" / "portfolio.json").read_text())[market]
    best = best_in_hindsight(oco.Simplex(x.shape[1]), LogWealth(x))
    assert np.exp(-best.loss) == pytest.approx(expected["bcrp"], rel=1e-8)
    held = {str(i): best.point[i] for i in np.flatnonzero(best.point)}
    assert held == pytest.approx(expected["bcrp_weights_zero_based"], abs=1e-5)


@pytest.mark.parametrize(("kind", "domain"), [("convex", oco.Simplex(6)), ("linear", oco.Reals(6))])
def test_forecast_oracles_match_opera(shared, kind, domain):
    data = np.genfromtxt(shared / "data" / "electric_load_experts.csv", delimiter=",")[1:, 1:]
    expected = json.loads((shared / "expected" / "opera" / "oracles.json").read_text())[kind]
    best = best_in_hindsight(domain, Squared(data[:, 1:], data[:, 0]))
    assert best.loss / len(data) == pytest.approx(expected["mse"], rel=1e-9)
    assert_allclose(best.point, expected["weights"], atol=1e-6)


@pytest.mark.parametrize("inner", BOUNDED)
@pytest.mark.parametrize("loss", [*SUPERVISED, "LogWealth", "Linear", "SquaredDistance"])
def test_a_convex_set_matches_the_domain_it_projects_on(rng, inner, loss):
    inner, losses = DOMAINS[inner](4), sequence(loss, *regression(rng))
    domain = oco.ConvexSet(inner.project, 4, inner.diameter)
    least = best_in_hindsight(inner, losses).loss
    assert_proven(best_in_hindsight(domain, losses), inner, losses, least)


def test_a_convex_set_without_a_diameter(rng):
    inner, (x, y) = oco.Box(np.zeros(4), np.inf), regression(rng)
    domain = oco.ConvexSet(inner.project, 4)
    for losses in (Squared(x, y), Linear(np.abs(x))):
        least = best_in_hindsight(inner, losses).loss
        assert_proven(best_in_hindsight(domain, losses), inner, losses, least)


def as_function(loss, x, y):
    def f(t, w):
        error = x[t] @ w - y[t]
        return (
            (error**2, 2 * error * x[t])
            if loss == "Squared"
            else (abs(error), np.sign(error) * x[t])
        )

    return Function(f, len(x))


@pytest.mark.parametrize("loss", ["Squared", "Absolute"])
@pytest.mark.parametrize("name", [*DOMAINS, "convex_set"])
def test_a_function_matches_the_loss_it_computes(rng, name, loss):
    x, y = regression(rng, 15, 3)
    inner, function = DOMAINS.get(name, DOMAINS["ball"])(3), as_function(loss, x, y)
    domain = inner if name in DOMAINS else oco.ConvexSet(inner.project, 3)
    least = best_in_hindsight(inner, sequence(loss, x, y)).loss
    best = best_in_hindsight(domain, function)
    assert_proven(best, inner, function, least)
    assert best.loss - best.gap <= least + 1e-12


def test_a_function_of_many_coordinates(rng):
    centre, ball = rng.normal(size=5000), oco.Ball(5000)
    function = Function(lambda t, w: (np.sum((w - centre) ** 2), 2 * (w - centre)), 2)
    assert_proven(
        best_in_hindsight(ball, function), ball, function, function.total(ball.project(centre))
    )


@pytest.mark.parametrize(
    ("domain", "losses"),
    [
        (oco.Reals(2), [[0.0, 1e-300]]),
        (oco.Box([0, 0], [1, np.inf]), [[1.0, -1.0]]),
        (oco.ConvexSet(lambda w: np.maximum(w, 0), 2), [[1.0, -1.0]]),
        (oco.Box([0, 0], np.inf), LogWealth([[1.0, 0.0], [0.0, 2.0]])),
        (oco.Reals(2), LogWealth([[1.0, -3.0], [-1.0, 4.0]])),
        (oco.Reals(2), Function(lambda t, w: (w[0] + w[1] ** 2, [1, 2 * w[1]]), 3)),
        (oco.Box(1, np.inf), Function(lambda t, w: (-np.log(w[0]), -1 / w), 3)),
    ],
)
def test_an_unbounded_loss_is_an_error(domain, losses):
    with pytest.raises(ValueError, match="unbounded below") as caught:
        best_in_hindsight(domain, losses)
    if not isinstance(domain, oco.ConvexSet):
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("loss", [*SUPERVISED, "LogWealth", "Linear", "SquaredDistance"])
def test_nothing_to_choose(rng, loss):
    x, y = regression(rng, 5, 3)
    for domain in (make(3) for make in DOMAINS.values()):
        best = best_in_hindsight(domain, sequence(loss, x[:0], y[:0]))
        assert (best.loss, best.gap) == (0, 0)
        assert_array_equal(best.point, domain.project(np.zeros(3)))
    if loss != "LogWealth":
        for domain, rows in [(oco.Simplex(3, 0), x), (oco.Ball(3, 0), x), (oco.Reals(3), 0 * x)]:
            losses = sequence(loss, rows, y)
            assert_proven(
                best_in_hindsight(domain, losses), domain, losses, losses.total([0, 0, 0])
            )


def test_each_of_a_batch_of_sequences_has_its_own_best(rng):
    x = rng.normal(size=(3, 20, 4))
    best = best_in_hindsight(oco.Simplex(4), x)
    assert_allclose(best.loss, x.sum(axis=1).min(axis=1))
    assert_array_equal(best.point.argmax(axis=1), x.sum(axis=1).argmin(axis=1))


@pytest.mark.parametrize("loss", ["Linear", "Squared", "Hinge", "SquaredDistance"])
def test_chunks_from_one_buffer(rng, loss):
    x, y = regression(rng)
    rows, outcomes = np.empty((3, 4)), np.empty(3)

    def chunks():
        for t in range(0, 60, 3):
            rows[:], outcomes[:] = x[t : t + 3], y[t : t + 3]
            yield sequence(loss, rows, outcomes)

    whole = best_in_hindsight(oco.Ball(4), sequence(loss, x, y))
    assert best_in_hindsight(oco.Ball(4), chunks()).loss == pytest.approx(whole.loss, rel=1e-12)


def test_sparse_rows_are_solved_dense_or_refused(rng):
    x, y = regression(rng)
    x[x < 0] = 0
    dense, sparse = (best_in_hindsight(oco.Ball(4), Hinge(a, y > 0)) for a in (x, csr_array(x)))
    assert sparse.loss == pytest.approx(dense.loss, rel=1e-12)
    with pytest.raises(ValueError, match="dense"):
        best_in_hindsight(oco.Ball(10**6), Hinge(eye_array(10**6), np.ones(10**6)))


def test_frames_of_float32_are_matched_by_name(rng):
    pd = pytest.importorskip("pandas")
    x, y = (array.astype(np.float32) for array in regression(rng))
    frame, domain = pd.DataFrame(x, columns=list("abcd")), oco.Simplex(4)
    chunks = [Absolute(frame[:30], y[:30]), Absolute(frame[30:][list("dcba")], y[30:])]
    expected = best_in_hindsight(domain, Absolute(x.astype(float), y.astype(float)))
    assert_allclose(best_in_hindsight(domain, chunks).point, expected.point, atol=1e-12)


@pytest.mark.parametrize(
    ("domain", "losses", "error", "message"),
    [
        ("ball", [[1.0]], TypeError, "domain must be"),
        (oco.Ball(2), [[1.0, 2.0, 3.0]], ValueError, "dimension 2"),
        (oco.Ball(1), [[1.0], [np.inf]], ValueError, "round 1 holds inf"),
        (oco.Ball(1), [[1e308], [1e308]], ValueError, "overflows"),
        (oco.Ball(1), Squared([[1.0], [1.0]], [0, np.nan]), ValueError, "y .* round 1 holds NaN"),
        (oco.Ball(1), Squared([[1.0]], [1e200]), ValueError, "overflows"),
        (oco.Ball(1), Hinge([[1.0], [1.0]], [1, 2]), ValueError, "labels"),
        (oco.Ball(1), Adversary(lambda t, w: w, 3), ValueError, "Adversary"),
        (oco.Ball(1), Function(lambda t, w: (np.nan, w), 3), ValueError, "value of f in round 0"),
    ],
)
def test_bad_input_is_named(domain, losses, error, message):
    with pytest.raises(error, match=message):
        best_in_hindsight(domain, losses)


@pytest.mark.parametrize(
    "loss", [*SUPERVISED, "LogWealth", "Linear", "SquaredDistance", "Function"]
)
def test_the_regret_curve_matches_each_prefix_alone(rng, loss):
    x, y = regression(rng, 20, 3)
    domain, lengths = oco.Simplex(3), [20, 0, 1, 2, 7, 7, 8, 13]
    losses = as_function("Squared", x, y) if loss == "Function" else sequence(loss, x, y)
    result = oco.run(oco.Hedge(3, eta=0.1), losses, checkpoints=lengths)
    expected = [
        result.losses[:t].sum() - best_in_hindsight(domain, losses[:t]).loss for t in lengths
    ]
    assert_allclose(result.regret_curve, expected, atol=1e-8)
    assert result.regret == pytest.approx(expected[0], abs=1e-8)


@pytest.mark.parametrize("loss", ["Squared", "Absolute", "Hinge", "Linear"])
def test_the_regret_curve_matches_a_search_of_the_interval(rng, loss):
    losses = sequence(loss, rng.choice([-1.0, 1.0], (12, 1)), rng.integers(-2, 3, 12))
    result = oco.run(oco.OGD(oco.Box(-1, 1)), losses, checkpoints=range(1, 13))
    grid = np.unique([k / t for t in range(1, 13) for k in range(-t, t + 1)])  # holds every mean
    least = [min(losses[:t].total([w]) for w in grid) for t in range(1, 13)]
    assert_allclose(result.regret_curve, result.losses.cumsum() - least, atol=1e-10)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("loss", ["Logistic", "Absolute"])
def test_a_long_solve_notices_an_interrupt(rng, loss):
    losses = sequence(loss, *regression(rng, 200_000, 50))
    best_in_hindsight(oco.Simplex(50), losses[:60])  # imports SciPy
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_REAL, 0.15)
        with pytest.raises(KeyboardInterrupt):
            best_in_hindsight(oco.Simplex(50), losses)
        assert time.process_time() - start < 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
