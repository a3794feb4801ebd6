"""Data as users hold it gives the result of a clean array, by the short ways and by the long."""

import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl

import ocofast as oco
from ocofast.forecast import Combiner

FORMS = {
    "list": lambda x: x.tolist(),
    "tuple": lambda x: tuple(x.tolist()),
    "scalars": lambda x: list(x.astype(np.int64)),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "long double": lambda x: x.astype(np.longdouble),
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16),
    "int8": lambda x: x.astype(np.int8),
    "strided": lambda x: x.repeat(2, axis=-1)[..., ::2],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("eta", "shape"), [(0.3, (4,)), ([0.1, 1, 2], (4,)), ([0.1, 1], (2, 4))])
def test_update_takes_any_form(form, eta, shape, rng):
    learner, twin = oco.Hedge(4, eta), oco.Hedge(4, eta)
    for gradient in 1.0 * rng.integers(-3, 4, (5, *shape)):
        learner.update(form(gradient))
        twin.update(gradient)
    assert_array_equal(learner.weights, twin.weights)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("eta", [0.3, [0.1, 1]])
def test_a_short_run_takes_any_form(form, eta, rng):
    x = 1.0 * rng.integers(-3, 4, (10, 3))
    short = oco.run(oco.Hedge(3, eta), form(x), record="weights")
    long = oco.run(oco.Hedge(3, eta), iter([x]), record="weights")
    for field in ("total_loss", "losses", "weights", "regret", "bound"):
        assert_array_equal(getattr(short, field), getattr(long, field))


@pytest.mark.parametrize(
    ("gradient", "error", "cause"),
    [
        ([0, 1, None], TypeError, "None: write a gap as NaN"),
        ([0, 1, "2"], TypeError, "strings"),
        ([0, 1, 2j], TypeError, "complex"),
        ([0, 1, 10**400], ValueError, "too large"),
        ([0, 1, [2]], ValueError, "rectangular"),
        ([0, 1, np.ma.masked], ValueError, "masked"),
        ([0, 1, np.nan], ValueError, "NaN"),
        (np.broadcast_to(np.float32(1), (10**13, 3)), ValueError, "shape"),
    ],
)
def test_a_bad_gradient_is_named(gradient, error, cause):
    learner = oco.Hedge(3, 0.1)
    with pytest.raises(error, match=cause):
        learner.update(gradient)
    assert learner.rounds == 0


@pytest.mark.parametrize(
    "shape", [(1, 5), (3, 2), (9, 9), (70, 1), (4099, 13), (5, 9001), (67, 515)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_columns_become_rows(shape, threads, rng):
    x = rng.random((shape[0] + 2, shape[1]))
    columns = np.asfortranarray(x)[1:-1]
    start = np.linspace(0, 1, shape[1])
    ours = oco.run(oco.Constant(start), columns, threads=threads)
    assert_allclose(ours.losses, x[1:-1] @ start, rtol=1e-13)


def test_a_frame_of_mixed_types(rng):
    x = 1.0 * rng.integers(0, 2, (50, 5))
    frame = pd.DataFrame(x).astype({0: bool, 1: "Int64", 2: "float32", 3: object, 4: "category"})
    for columns in (3, 5):
        expected = oco.run(oco.Hedge(columns), x[:, :columns]).losses
        assert_array_equal(oco.run(oco.Hedge(columns), frame.iloc[:, :columns]).losses, expected)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("bad", [["n/a", "1"], np.array(["2025-01-01", "2025-01-02"], "M8[ms]")])
def test_a_bad_column_is_named(table, bad):
    frame = table({"good": [1.0, 2.0], "odd": bad})
    for call in (lambda: oco.run(oco.Hedge(2), frame), lambda: oco.Ball(2).project(frame)):
        with pytest.raises(TypeError, match="column 'odd'"):
            call()


TABLES = {
    "Arrow": pa.Table.from_pandas,
    "Arrow with an index": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
    "record batch": pa.RecordBatch.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, 2),
}


@pytest.mark.parametrize("form", TABLES.values(), ids=TABLES)
def test_other_tables_are_ordinary_input(form, rng):
    frame = pd.DataFrame({"a": 1 + rng.random(40), "b": rng.integers(1, 3, 40), "c": True})
    for call in (
        lambda x: oco.run(oco.Hedge(3), x).losses,
        lambda x: oco.run(oco.Hedge(3), x).names,
        lambda x: oco.run(oco.OGD(oco.Ball(3)), oco.losses.Squared(x, frame["a"])[5:]).regret,
        lambda x: Combiner().run(x, frame["a"]).predictions,
        lambda x: oco.portfolio.backtest(oco.Hedge(3), prices=x).wealth,
        oco.Simplex(3).project,
    ):
        assert_array_equal(call(form(frame)), call(frame))


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda items: pa.chunked_array([items])])
def test_a_null_is_a_gap(column):
    result = Combiner().run([[1.0, 3.0]] * 2, column([None, True]))
    assert_array_equal(result.losses, [np.nan, 1])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("days", [["2025-01-01"] * 2, np.zeros(2, "M8[ms]")])
def test_a_column_of_dates_is_named_before_the_width(table, days):
    x = table({"When": days, "a": [1.0, 2.0], "b": [1.0, 1.0]})
    for call in (oco.run, oco.portfolio.backtest, lambda rule, x: Combiner(rule).run(x, [1, 2])):
        with pytest.raises(TypeError, match="column 'When'"):
            call(oco.Hedge(2), x)


@pytest.mark.parametrize(
    "domain", [oco.Simplex(3), oco.Box(0, [1, 1, 2]), oco.ConvexSet(lambda x: x.clip(0), 3)]
)
def test_points_may_be_stacked(domain, rng):
    x = rng.normal(size=(2, 4, 5, 3)).swapaxes(0, 2)
    assert_array_equal(domain.project(x), np.apply_along_axis(domain.project, -1, x))
    assert_array_equal(domain.contains(x), np.apply_along_axis(domain.contains, -1, x))
    x[4, 1, 0, 2] = np.nan
    with pytest.raises(ValueError, match="in row 4, 1, 0"):
        domain.project(x)


@pytest.mark.parametrize("domain", [None, oco.Simplex(2)])
def test_weights_that_are_no_portfolio_are_refused_by_their_sum(domain):
    with pytest.raises(ValueError, match=r"weights sum to 0\.98"):
        oco.portfolio.backtest(oco.Constant([0.49, 0.49], domain), np.ones((2, 2)))


def test_one_number_is_not_offered_a_list():
    with pytest.raises(ValueError, match="radius must be one number"):
        oco.Ball(2, np.eye(2))
