"""Labelled tables, oracles and the summary."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl
from scipy.optimize import linprog

import ocofast as oco
from ocofast.forecast import Combiner, oracle


@pytest.fixture
def frames(rng):
    days = pd.date_range("2024-01-01", periods=40)
    y = pd.Series(rng.normal(10, 1, 40), days)
    errors = rng.normal(size=(40, 3)) * [0.5, 1, 2]
    return pd.DataFrame(y.to_numpy()[:, None] + errors, days, ["a", "b", "c"]), y


def test_pandas_in_gives_pandas_out(frames):
    x, y = frames
    combiner, plain = Combiner(), Combiner().run(x.to_numpy(), y.to_numpy())
    result = combiner.run(x, y)
    pd.testing.assert_frame_equal(result.weights, pd.DataFrame(plain.weights, x.index, x.columns))
    expected = pd.Series(plain.predictions, x.index, name="prediction")
    pd.testing.assert_series_equal(result.predictions, expected)
    assert list(combiner.weights.index) == ["a", "b", "c"]
    assert combiner.predict(x[:3]).index.equals(x.index[:3])
    assert oracle(x, y, "expert").weights.idxmax() == "a"
    assert oracle(x, y, "shifting", switches=2).weights.index.equals(x.index)
    assert Combiner().run(x, y, record="predictions").weights is None


def test_columns_are_matched_by_name(frames, rng):
    x, y = frames
    awake = pd.DataFrame(rng.random(x.shape), x.index, x.columns)
    expected, combiner = Combiner().run(x, y, awake), Combiner()
    combiner.run(x[:10], y[:10], awake[:10][["b", "a", "c"]])
    combiner = pickle.loads(pickle.dumps(combiner))
    other = ["c", "a", "b"]
    result = combiner.run(x[10:30][other], y[10:30], awake[10:30][other].to_numpy())
    pd.testing.assert_frame_equal(result.weights, expected.weights[10:30])
    forecast = combiner.predict(x.iloc[30][other], awake.iloc[30])
    assert forecast == pytest.approx(expected.predictions.iloc[30])
    with pytest.raises(ValueError, match=r"unknown \['d'\], missing \['c'\]"):
        combiner.run(x.rename(columns={"c": "d"}), y)


def test_indexes_that_disagree_are_refused(frames):
    x, y = frames
    combiner = Combiner()
    combiner.predict(x[:3])
    for call in (
        lambda: combiner.run(x, y[::-1]),
        lambda: combiner.run(x, y, (x > 0)[::-1]),
        lambda: combiner.update(y[1:4]),
        lambda: oracle(x, y[::-1], "convex"),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()
    combiner.update(y[:3])


def test_polars_and_nullable_columns_have_gaps_like_nan(frames):
    x, y = frames
    x.iloc[3, 1] = y.iloc[5] = np.nan
    expected = Combiner().run(x, y).predictions
    table = pl.DataFrame({name: x[name].to_numpy() for name in x}, nan_to_null=True)
    result = Combiner().run(table, pl.Series(y.to_numpy(), nan_to_null=True))
    assert_array_equal(result.predictions, expected)
    assert result.names == ("a", "b", "c")
    assert_array_equal(Combiner().run(x.convert_dtypes(), y.convert_dtypes()).predictions, expected)
    with pytest.raises(TypeError, match="'index'"):
        Combiner().run(x.reset_index(), y.to_numpy())


@pytest.mark.parametrize("switches", [0, 1, 2, 100])
def test_the_shifting_oracle_is_the_best_of_all_paths(rng, switches):
    x, y = rng.normal(size=(7, 3)), rng.normal(size=7)
    x[2, 0] = x[4, 1] = np.nan
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    paths = paths[np.count_nonzero(np.diff(paths), axis=1) <= switches]
    best = np.nanmin(abs(x[np.arange(7), paths] - y).mean(axis=1))
    found = oracle(x, y, "shifting", switches=switches, loss="absolute")
    assert found.mean_loss == pytest.approx(best)
    assert abs(np.nansum(found.weights * x, axis=1) - y).mean() == pytest.approx(best)
    assert np.count_nonzero(np.diff(found.weights.argmax(axis=1))) <= switches


@pytest.mark.parametrize("kind", ["convex", "linear"])
def test_pinball_oracles_solve_their_linear_program(frames, kind):
    x, y = (each.to_numpy() for each in frames)
    costs = np.concatenate([np.zeros(3), np.full(40, 0.8), np.full(40, 0.2)]) / 40
    rows, sides = np.hstack([x, np.eye(40), -np.eye(40)]), y
    if kind == "convex":
        rows, sides = np.vstack([rows, np.arange(83) < 3]), np.append(y, 1)
    bounds = [(0 if kind == "convex" else None, None)] * 3 + [(0, None)] * 80
    best = linprog(costs, A_eq=rows, b_eq=sides, bounds=bounds)
    found = oracle(x, y, kind, loss="pinball", quantile=0.8)
    assert found.mean_loss == pytest.approx(best.fun, rel=1e-8)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_oracles_with_sleepers_beat_a_grid_of_constant_combiners(frames, rng, loss):
    x, y = frames
    x = x.mask(rng.random(x.shape) < 0.2)

    def loss_of(weights):
        constant = oco.Constant(np.array(weights), oco.Simplex(3))
        return Combiner(constant, loss=loss).run(x, y).mean_loss

    expert, convex = (oracle(x, y, kind, loss=loss) for kind in ("expert", "convex"))
    assert expert.mean_loss == pytest.approx(min(map(loss_of, np.eye(3))))
    assert convex.mean_loss == pytest.approx(loss_of(convex.weights))
    grid = [np.array([a, b, 12 - a - b]) / 12 for a in range(13) for b in range(13 - a)]
    assert convex.mean_loss <= min(map(loss_of, grid)) * (1 + 1e-12)
    filled = x.T.fillna(x.mean(axis=1)).T.dropna()
    expected = np.linalg.lstsq(filled, y[filled.index], rcond=None)[0]
    assert_allclose(oracle(x, y, "linear").weights, expected, 1e-7)


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        ([[1, 2]], [1], {"kind": "best"}, "kind"),
        ([[1, 2]], [1], {"kind": "shifting"}, "switches"),
        ([[1, 2]], [1], {"kind": "shifting", "switches": -1}, "switches"),
        ([[1, 2]], [1], {"kind": "expert", "switches": 1}, "switches"),
        ([[1, 2]], [np.nan], {"kind": "expert"}, "at least one round"),
        ([[1, np.inf]], [1], {"kind": "linear"}, "round 0 holds inf"),
        ([[np.nan, 2], [1, np.nan]], [1, 1], {"kind": "shifting", "switches": 0}, "every sequence"),
    ],
)
def test_an_oracle_refuses_bad_input(x, y, options, words):
    with pytest.raises(ValueError, match=words):
        oracle(x, y, **options)


def test_the_summary_scores_each_on_its_own_rounds(frames):
    x, y = frames
    x.iloc[:10, 2] = y.iloc[-1] = np.nan
    result = Combiner().run(x, y)
    table, losses = result.summary().to_pandas(), (result.predictions - y) ** 2
    assert list(table.rounds) == [39, 39, 39, 29, 39, 29, 29, 29]
    expected = [
        losses.mean(),
        *(x.sub(y, axis=0) ** 2).mean(),
        ((x.mean(axis=1) - y) ** 2).mean(),
        *(oracle(x[10:], y[10:], kind).mean_loss for kind in ("expert", "convex", "linear")),
    ]
    assert_allclose(table.mean_loss, expected)
    assert table.combination["expert", "c"] == pytest.approx(losses[10:].mean())


def test_names_stay_text_in_the_summary(frames):
    x, y = frames
    x.columns = ["<script>alert(1)</script>", "a\x1b[2Jb {0}", "uniform mix"]
    summary = Combiner().run(x, y).summary()
    assert "<script>" not in summary._repr_html_()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "\x1b" not in repr(summary)
    assert repr(summary).count("uniform mix") == 2


@pytest.mark.parametrize("learner", [None, oco.MLPoly(3), oco.Hedge(3)], ids=repr)
@pytest.mark.parametrize("changed", [0, 1])
def test_the_summary_notices_overwritten_input(rng, learner, changed):
    tables, y = rng.random((2, 20, 3)), rng.random(20)
    tables[0, 4, 1] = np.nan
    result = Combiner(learner).run(tables[0], y, tables[1] if changed else None)
    result.summary()
    tables[changed, 7, 2] = 0.5
    with pytest.raises(ValueError, match="changed since the run"):
        result.summary()


def test_a_run_of_no_rounds_has_a_summary():
    result = Combiner().run(np.empty((0, 2)), [])
    assert result.weights.shape == (0, 2)
    assert [score.rounds for score in result.summary().scores] == [0] * 4
