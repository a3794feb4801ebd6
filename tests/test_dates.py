"""Dated rows: an outcome belongs to its forecast, and time runs forwards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ocofast as oco
from ocofast.forecast import Combiner


@pytest.fixture(params=[pd.date_range, pd.period_range])
def table(request, rng):
    days = request.param("2025-01-01", periods=9, freq="D")
    return pd.DataFrame(1 + rng.random((9, 3)), days, ["a", "b", "y"])


@pytest.mark.parametrize("rows", [4, [4]])
def test_the_outcome_of_another_day_is_refused(table, rows):
    combiner, twin, experts = Combiner(), Combiner(), table[["a", "b"]]
    for each in (combiner, twin):
        each.predict(experts.iloc[rows])
    combiner = combiner.copy()
    for wrong in (table["y"].iloc[[7]], table[["y"]].iloc[7], table[["y"]].iloc[[7]]):
        with pytest.raises(ValueError, match=r"different indexes: .*01-08.* and .*01-05"):
            combiner.update(wrong)
    combiner.update(table[["y"]].iloc[4])
    twin.update(table["y"].iloc[4])
    assert_array_equal(combiner.weights, twin.weights)


def test_an_undated_outcome_is_taken_on_trust(table):
    combiner = Combiner()
    combiner.predict(table[["a", "b"]].iloc[4])
    combiner.update(pd.Series([1.5]))
    assert combiner.weights["a"] != 0.5


def test_dates_that_run_backwards_are_refused(table):
    newest_first = table[::-1]
    with pytest.raises(ValueError, match="run backwards"):
        Combiner().run(newest_first[["a", "b"]], newest_first["y"])
    with pytest.raises(ValueError, match="run backwards"):
        oco.portfolio.backtest(oco.Hedge(3), prices=newest_first)
    assert oco.forecast.oracle(newest_first[["a", "b"]], newest_first["y"], "expert").mean_loss > 0


def test_dates_may_repeat(table):
    uneven = table.iloc[[0, 1, 2, 2, 2, 3]]
    dated = Combiner().run(uneven[["a", "b"]], uneven["y"]).predictions
    values = np.asarray(uneven)
    assert_array_equal(dated, Combiner().run(values[:, :2], values[:, 2]).predictions)


def test_a_frame_of_one_row_needs_labels_of_its_own_kind(table):
    combiner = Combiner()
    combiner.predict(table[["a", "b"]].iloc[[4]])
    with pytest.raises(ValueError, match="different indexes"):
        combiner.update(pd.Series([1.5], ["2025-01-08"]))
