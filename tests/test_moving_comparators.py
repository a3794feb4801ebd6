"""Regret against points that move, in windows, and against sequences of experts."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from catalogue import DOMAINS, LOSSES, loss_arguments
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import reference
from ocofast._regret import windows


def made(kind, rounds, dim, rng):
    arguments = loss_arguments(kind, rounds, dim, rng)
    return (getattr(lib.losses, kind)(*arguments) for lib in (oco, reference))


@pytest.mark.parametrize("kind", LOSSES[:-1])
def test_regret_against_sums_the_losses_of_the_points(kind, rng):
    losses, plain = made(kind, 30, 3, rng)
    points = rng.dirichlet(np.ones(3), (2, 30))
    totals = [sum(loss(w)[0] for loss, w in zip(plain, path, strict=True)) for path in points]
    result = oco.run(oco.OGD(oco.Simplex(3), [0.1, 0.3]), losses, record="totals")
    assert_allclose(result.regret_against(points), result.total_loss - totals)
    assert_allclose(result.regret_against(points[0]), result.total_loss - totals[0])
    assert_allclose(result.regret_against(result.best.point[0]), result.regret)


def by_every_window(result, domain, losses, length):
    starts = range(len(losses) - length + 1)
    best = [oco.best_in_hindsight(domain, losses[t : t + length]).loss for t in starts]
    paid = np.lib.stride_tricks.sliding_window_view(result.losses, length, axis=-1).sum(axis=-1)
    return paid - best


@pytest.mark.parametrize(
    ("kind", "domain"),
    [
        *itertools.product(["Linear", "SquaredDistance"], ["simplex", "box"]),
        *itertools.product(["Squared"], ["simplex", "ball", "l1_ball", "reals"]),
        ("Linear", "convex_set"),
        ("Logistic", "ball"),
        ("Absolute", "box"),
        ("LogWealth", "simplex"),
        ("Function", "ball"),
    ],
)
def test_the_worst_window_is_found(kind, domain, rng):
    space, (losses, _) = DOMAINS[domain](3), made(kind, 32, 3, rng)
    result = oco.run(oco.OGD(space, [0.02, 0.5]), losses)
    for length in (2, 17, 32) if kind in ("Linear", "Squared", "SquaredDistance") else (17,):
        regrets, worst = (
            by_every_window(result, space, losses, length),
            result.interval_regret(length),
        )
        assert_allclose(worst.regret, regrets.max(axis=1), rtol=1e-7)
        assert_array_equal(worst.start, regrets.argmax(axis=1))


@pytest.mark.parametrize("domain", ["simplex", "ball", "box", "reals"])
def test_no_floor_lies_above_a_least_loss(domain, rng):
    """With columns that are collinear, empty or badly scaled, and with a large offset."""
    space, x = DOMAINS[domain](3), rng.normal(size=(20, 3))
    y = x @ [1.0, -2.0, 0.5] + rng.normal(size=20)
    for columns in (x, x[:, [0, 0, 1]], x * [1, 0, 1], x * [1e6, 1, 1e-6], x + 1e7):
        for losses in (oco.losses.Squared(columns, y), oco.losses.SquaredDistance(columns)):
            least = [oco.best_in_hindsight(space, losses[t : t + 16]).loss for t in range(5)]
            assert (windows._quadratic_floors(space, losses, 16) <= least).all()


def test_squared_losses_need_few_solves(rng, monkeypatch):
    x, solves = rng.normal(size=(3000, 4)), []
    result = oco.run(oco.OGD(oco.Ball(4)), oco.losses.Squared(x, x[:, 0] + rng.normal(size=3000)))
    solve = windows.best_of_prefixes
    monkeypatch.setattr(windows, "best_of_prefixes", lambda *a: solves.append(a) or solve(*a))
    result.interval_regret(100)
    assert len(solves) < 30


def test_a_vast_loss_disturbs_no_other_window(rng, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_ENTRIES", 50)
    x = rng.random((200, 2))
    x[3] = 0, 1e18
    result = oco.run(oco.Constant([1.0, 0.0]), x)
    regrets = by_every_window(result, oco.Simplex(2), x, 7)
    assert result.interval_regret(7) == (pytest.approx(regrets.max()), regrets.argmax())


def test_windows_match_cvxpy(shared):
    folder = shared / "expected" / "research"
    table = np.loadtxt(folder / "drift_input.csv", delimiter=",", skiprows=1)
    expected = json.loads((folder / "drift_comparators_cvxpy.json").read_text())
    losses, paid = (
        oco.losses.Squared(table[:, :3], table[:, 3]),
        np.array([expected["SAOL_losses"]]),
    )
    for length, worst in expected["SAOL_worst_interval_regret_by_length"].items():
        regret, start = windows.worst_windows(oco.Ball(3), losses, paid, int(length))
        assert (regret[0], start[0]) == (pytest.approx(worst["regret"], abs=1e-6), worst["start"])


def test_switching_regret_tries_every_sequence(rng):
    x, space = rng.normal(size=(2, 7, 3)), oco.Simplex(3, radius=2)
    result = oco.run(oco.OGD(space, [0.1, 0.2]), x)
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    totals, changes = 2 * x[:, np.arange(7), paths].sum(axis=2), (np.diff(paths) != 0).sum(axis=1)
    for switches in (0, 1, 2, 3, 10**15):
        least = totals[:, changes <= switches].min(axis=1)
        assert_allclose(result.switching_regret(switches), result.total_loss - least)


def all_three(result, points):
    return [result.regret_against(points), *result.interval_regret(9), result.switching_regret(2)]


def test_data_as_users_hold_it(rng):
    x, points = rng.integers(0, 9, (40, 3)), rng.dirichlet(np.ones(3), 40)
    expected = all_three(oco.run(oco.Hedge(3), x / 1), points)
    adversary = oco.losses.Adversary(lambda t, w: x[t], 40)
    for losses in (x, np.asfortranarray(x, np.float32), scipy.sparse.csr_array(x), adversary):
        assert_allclose(
            all_three(oco.run(oco.Hedge(3), losses, record="weights"), points), expected
        )
    learner = oco.Hedge(3, prior=pd.Series(1.0, list("abc")))
    result = oco.run(learner, pd.DataFrame(x, columns=list("abc"))[list("cab")])
    assert_allclose(
        all_three(result, pd.DataFrame(points, columns=list("abc")).iloc[:, ::-1]), expected
    )


@pytest.mark.parametrize("rounds", [50, 20_000])
@pytest.mark.parametrize("change", ["entry", "order"])
def test_changed_data_is_an_error(rounds, change, rng):
    x = rng.random((rounds, 3))
    result = oco.run(oco.Hedge(3, eta=0.1), x)
    points, fixed = np.full(x.shape, 1 / 3), result.regret_against([1, 0, 0])
    all_three(result, points)
    if change == "entry":
        x[rounds // 31, 1] += 1e-6
    else:
        x[:] = x[::-1]
    for name, argument in [
        ("regret_against", points),
        ("interval_regret", 5),
        ("switching_regret", 1),
    ]:
        with pytest.raises(ValueError, match="has changed"):
            getattr(result, name)(argument)
    assert result.regret_against([1, 0, 0]) == fixed


def test_refusals_name_their_cause(rng):
    x = rng.random((10, 2))
    result, edited = oco.run(oco.Hedge(2), x), oco.run(oco.Hedge(2), x)
    edited.losses *= 2
    holed, adversary = np.where(np.arange(10)[:, None] == 7, np.nan, x), lambda t, w: w
    for call, complaint in [
        (lambda: result.regret_against(x[1:]), r"\(2,\) or \(10, 2\), not \(9, 2\)"),
        (lambda: result.regret_against(holed), "round 7"),
        (lambda: result.interval_regret(11), "at most the 10 rounds"),
        (lambda: result.interval_regret(0), "length"),
        (lambda: result.switching_regret(-1), "switches"),
        (lambda: edited.interval_regret(3), "edited"),
        (lambda: pickle.loads(pickle.dumps(result)).regret_against([1, 0]), "ask the original"),
        (lambda: oco.run(oco.Hedge(2), x, record="totals").interval_regret(3), "totals"),
        (lambda: oco.run(oco.Hedge(2), iter([x])).switching_regret(1), "spent"),
        (lambda: oco.run(oco.OGD(oco.Ball(2)), x).switching_regret(1), "Simplex"),
        (lambda: oco.run(oco.OGD(oco.Reals(2), 1.0), x).interval_regret(2), "unbounded"),
        (
            lambda: oco.run(oco.Hedge(2), oco.losses.Adversary(adversary, 3)).interval_regret(2),
            "record",
        ),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call()


@pytest.mark.parametrize("form", ["dense", "each its own", "sparse"])
def test_any_two_rows_that_change_places_are_noticed(form, rng):
    x = rng.random((2, 20_000, 3))
    losses = {"dense": x[1], "each its own": x, "sparse": scipy.sparse.csr_array(x[1])}[form]
    rows = losses.data.reshape(-1, 3) if form == "sparse" else x[1]
    result = oco.run(oco.OGD(oco.Reals(3), [0.1, 0.2]), losses)
    for swap in rng.permutation(20_000)[:20].reshape(-1, 2):
        result.regret_against(x[0])
        rows[swap] = rows[swap[::-1]]
        with pytest.raises(ValueError, match="has changed"):
            result.regret_against(x[0])
        rows[swap] = rows[swap[::-1]]
