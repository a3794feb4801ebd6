import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import ocofast as oco


def value_by_linear_program(payoff):
    rows, columns = payoff.shape
    found = linprog(
        np.r_[np.zeros(rows), -1],
        A_ub=np.c_[-payoff.T, np.ones(columns)],
        b_ub=np.zeros(columns),
        A_eq=[np.r_[np.ones(rows), 0]],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
    )
    assert found.success
    return -found.fun


def games():
    rng = np.random.default_rng(0)
    square = rng.standard_normal((30, 30))
    return {
        "uniform": -np.random.default_rng(0).uniform(-1, 1, (100, 100)),
        "wide": rng.random((3, 200)),
        "tall": rng.random((150, 7)),
        "one_row": rng.random((1, 5)),
        "one_column": rng.random((5, 1)),
        "single": np.array([[-2.0]]),
        "constant": np.full((4, 6), 3.0),
        "repeated": np.tile(square[:5, :4], (3, 2)),
        "low_rank": square[:, :2] @ square[:2],
        "symmetric": square - square.T,
        "saddle": np.arange(12.0).reshape(3, 4),
        "integers": rng.integers(0, 2, (40, 25)),
        "offset": square + 1e6,
    }


@pytest.mark.parametrize("name", games())
def test_value_matches_linear_programming(name):
    payoff = games()[name]
    found = oco.solve_game(payoff)
    assert oco.Simplex(len(found.row)).contains(found.row)
    assert oco.Simplex(len(found.column)).contains(found.column)
    gap = (payoff @ found.column).max() - (found.row @ payoff).min()
    assert 0 <= found.gap <= 1e-6
    assert found.gap == pytest.approx(gap, abs=1e-14 * np.abs(payoff).max())
    assert found.value == pytest.approx(value_by_linear_program(payoff), abs=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e-7, 5), (1, -1e15), (1.9e307, 0)])
def test_the_unit_and_the_offset_change_nothing(unit, offset, rng):
    payoff = rng.integers(-9, 10, (12, 9))
    plain, found = oco.solve_game(payoff / 1), oco.solve_game(unit * (payoff + offset))
    assert_allclose(np.r_[found.row, found.column], np.r_[plain.row, plain.column], atol=1e-12)
    assert found.value == pytest.approx(unit * (plain.value + offset), rel=1e-12, abs=0)


@pytest.mark.parametrize("diagonal", [[3, 900, 1], [1e-9, 1, 1], np.geomspace(1e-20, 1e20, 15)])
def test_payoffs_of_mixed_sizes(diagonal):
    inverse, found = 1 / np.array(diagonal), oco.solve_game(np.diag(diagonal))
    assert_allclose([found.row, found.column], [inverse / inverse.sum()] * 2, rtol=1e-9)
    assert found.value == pytest.approx(1 / inverse.sum(), rel=1e-9, abs=0)


@pytest.mark.parametrize("tol", [None, 1e-9])
@pytest.mark.parametrize("penalty", [1e4, 1e16, 1e308])
def test_moves_that_a_penalty_rules_out(penalty, tol, rng):
    payoff = rng.standard_normal((30, 25))
    payoff[8:, :6], payoff[:8, 6:] = -penalty, penalty
    found = oco.solve_game(payoff, tol)
    assert found.value == pytest.approx(value_by_linear_program(payoff[:8, :6]), abs=1e-9)
    assert not np.r_[found.row[8:], found.column[6:]].any()


def test_rows_and_columns_in_their_own_units(rng):
    for _ in range(5):
        payoff = rng.standard_normal((15, 15)) * np.outer(*10 ** rng.uniform(-2, 2, (2, 15)))
        expected = value_by_linear_program(payoff)
        assert oco.solve_game(payoff).value == pytest.approx(expected, rel=1e-6)


def test_a_given_tolerance_is_absolute():
    payoff = games()["uniform"]
    assert 1e-3 < oco.solve_game(payoff, 0.1).gap <= 0.1
    assert oco.solve_game(1e6 * payoff, 0.1).gap <= 0.1


def test_the_moves_in_use_finish_a_game_early():
    found = oco.solve_game(games()["uniform"])
    assert found.gap < 1e-14
    assert found.rounds < 4000  # the learners alone need more for a gap of 1e-6


def test_a_second_matrix_is_refused():
    with pytest.raises(TypeError, match="zero-sum"):
        oco.solve_game(np.eye(2), -np.eye(2))


def test_threads_change_nothing(monkeypatch, rng):
    payoff, found = rng.random((600, 700)), []
    for threads in "13":
        monkeypatch.setenv("OCOFAST_NUM_THREADS", threads)
        found.append(oco.solve_game(payoff, tol=1e-3))
    assert_array_equal(found[0].row, found[1].row)


def test_a_tolerance_that_is_not_reached_is_an_error():
    with pytest.raises(oco.NotConverged, match="max_rounds=10") as caught:
        oco.solve_game(games()["uniform"], max_rounds=10)
    assert caught.value.best.gap > 1e-6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, 2],), "matrix"),
        ((np.empty((0, 3)),), "matrix"),
        (([[1, np.nan]],), "row 0, column 1"),
        (([[1]], 0), "tol"),
        (([[1]], 1e-3, 0), "max_rounds"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        oco.solve_game(*arguments)


def test_optimism_makes_regret_in_self_play_stop_growing(rng):
    payoff = rng.uniform(-1, 1, (8, 8))
    row, column = oco.OptimisticHedge(8, 0.2), oco.OptimisticHedge(8, 0.2)

    def opponent(t, w):
        loss = -payoff @ column.weights
        column.update(w @ payoff)
        return loss

    result = oco.run(row, oco.losses.Adversary(opponent, 4000), checkpoints=[400, 4000])
    assert result.regret_curve.max() <= result.bound < 20


def test_a_general_sum_game_does_not_pass_for_a_stack():
    cells, players = [[(3, 3), (0, 5)], [(5, 0), (1, 1)]], [oco.Hedge(2)] * 2
    with pytest.raises(ValueError, match="a pair in each cell"):
        oco.self_play(players, cells, 10)
    pair = tuple(np.moveaxis(cells, -1, 0))
    assert "of a general-sum game" in repr(oco.self_play(players, pair, 10))
    assert "of 2 zero-sum games" in repr(oco.self_play(players, list(pair), 10))
