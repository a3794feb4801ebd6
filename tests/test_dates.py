"""Dated rows: an outcome belongs to its forecast, and time runs forwards."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from optional import pl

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


DAYS = pd.date_range("2023-12-20", periods=30)
FORMS = {
    "dates": lambda days: days,
    "zoned": lambda days: days.tz_localize("Asia/Tokyo"),
    "periods": lambda days: days.to_period("D"),
    "period objects": lambda days: days.to_period("D").astype(object),
    "date objects": lambda days: pd.Index(days.date),
    "Arrow dates": lambda days: pd.Index(days.date, "date32[pyarrow]"),
    "categories": lambda days: pd.CategoricalIndex(days.astype(str)),
    "durations": lambda days: days - DAYS[0],
    "digits": lambda days: days.strftime("%Y%m%d").astype(int),
    "counted": lambda days: (days - DAYS[0]).days.rename("ds"),
    "quarters": lambda days: pd.period_range("2001", periods=30, freq="Q").astype(str)[
        (days - DAYS[0]).days
    ],
    "weeks": lambda days: pd.period_range("2001", periods=30, freq="W").astype(str),
    "years": lambda days: pd.period_range("1990", periods=30, freq="Y").astype(str),
    "a stray label": lambda days: days.astype(str)[1:].insert(0, "opening"),
    "month level": lambda days: pd.MultiIndex.from_product(
        [[2020, 2021, 2022], range(1, 13)], names=["year", "month"]
    )[:30],
    "second level": lambda days: pd.MultiIndex.from_arrays([["tea"] * len(days), days]),
    "text level": lambda days: pd.MultiIndex.from_arrays([days.astype(str), [7] * len(days)]),
    "hour level": lambda days: pd.MultiIndex.from_arrays(
        [DAYS[(days - DAYS[0]).days // 24], (days - DAYS[0]).days % 24], names=["day", "hour"]
    ),
} | {
    text: lambda days, text=text: days.strftime(text)
    for text in (
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+02:00", "%Y%m%d", "%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y"),
        *("%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%b %d, %Y", "%d %B %Y", "%d-%b-%y"),
        "%a, %d %b %Y %H:%M:%S GMT",
    )
}
CALLS = {
    "run": lambda x: Combiner().run(x, x["a"]).predictions,
    "dated outcomes": lambda x: Combiner().run(pl.DataFrame(x.to_numpy()), x["a"]).predictions,
    "predict": lambda x: Combiner().predict(x),
    "oracle": lambda x: oco.forecast.oracle(x, x["a"], "shifting", switches=1).weights,
    "backtest": lambda x: oco.portfolio.backtest(oco.Hedge(2), x).wealth,
}


def over(index):
    return pd.DataFrame(1 + np.random.default_rng(0).random((len(index), 2)), index, ["a", "b"])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_step_back_is_found_in_any_form_of_date(form):
    x = over(form(DAYS))
    assert_array_equal(CALLS["run"](x), CALLS["run"](x.reset_index(drop=True)))
    with pytest.raises(ValueError, match="run backwards in row 18,"):
        CALLS["run"](x.iloc[np.r_[:17, 18, 17, 19:30]])


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_call_that_plays_in_order_checks_it(call):
    assert len(call(over(DAYS))) == 30
    with pytest.raises(ValueError, match="run backwards in row 29,"):
        call(over(DAYS[np.r_[1:30, 0]]))


def test_numbers_before_the_date_name_series_and_after_it_divide_it():
    assert len(CALLS["run"](over(pd.MultiIndex.from_product([DAYS, [1, 2]])))) == 60
    with pytest.raises(ValueError, match="several series: row 1,"):
        CALLS["run"](over(pd.MultiIndex.from_product([[1, 2], DAYS])).sort_index(level=1))


def test_an_arrow_table_keeps_the_dates_that_it_stores():
    table = pa.Table.from_pandas(over(DAYS[::-1]))
    with pytest.raises(ValueError, match="run backwards in row 1,"):
        oco.portfolio.backtest(oco.Hedge(2), prices=table)


def test_a_missing_date_hides_no_step_back():
    assert len(CALLS["run"](over(DAYS[:4].insert(2, pd.NaT)))) == 5
    with pytest.raises(ValueError, match="run backwards in row 2,"):
        CALLS["run"](over(pd.DatetimeIndex([DAYS[5], None, DAYS[4]])))


@pytest.mark.parametrize(
    "labels", [[9, 3, 5], ["may", "april", "x"], ["3", "2", "1"], ["B2", "A1"]]
)
def test_other_labels_may_come_in_any_order(labels):
    assert len(CALLS["run"](over(labels))) == len(labels)


@pytest.mark.parametrize("step", ["15min", "h"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Paris", "2022-10-29"),
        ("America/Denver", "2022-11-05"),
        ("Australia/Hobart", "2022-04-02"),
    ],
)
def test_the_hour_that_autumn_repeats_is_ordinary(zone, day, step):
    zoned = pd.date_range(day, periods=200, freq=step, tz=zone)
    naive = zoned.tz_localize(None)
    assert naive.has_duplicates
    for index in (zoned, zoned.astype(str), naive, naive.astype(str)):
        assert len(CALLS["run"](over(index))) == 200
    pairs = pd.MultiIndex.from_product([naive, ["east", "west"]])
    assert len(Combiner(block=2).run(over(pairs), over(pairs)["a"]).predictions) == 400


@pytest.mark.parametrize(
    "times",
    [
        ["2022-10-30 14:45", "2022-10-30 14:00"],
        ["2022-07-30 02:45", "2022-07-30 02:00"],
        ["2022-10-30 03:15", "2022-10-30 02:00"],
        ["2022-10-30 02:45Z", "2022-10-30 02:00Z"],
        ["2022-10-30 02:45", "2022-10-30 02:30", "2022-10-30 02:15"],
    ],
)
def test_a_step_that_no_clock_takes_is_refused(times):
    with pytest.raises(ValueError, match=f"run backwards in row {len(times) - 1},"):
        CALLS["run"](over(pd.to_datetime(times)))


@pytest.mark.parametrize("series", [["east", "west", "south"], [11, 12, 13]])
def test_a_long_table_cannot_show_one_series_the_future_of_another(series):
    by_series = over(pd.MultiIndex.from_product([series, DAYS], names=["shop", "day"]))
    with pytest.raises(ValueError, match=r"row 30,.*each series"):
        CALLS["run"](by_series)
    x = by_series.sort_index(level="day")
    for block in (1, 2, 4):
        with pytest.raises(ValueError, match=f"several series: row {block},"):
            Combiner(block=block).run(x, x["a"])
    combiner, later = Combiner(block=3), x.index.get_level_values("day") >= DAYS[9]
    changed = combiner.copy().run(x, x["a"] + later).predictions
    assert_array_equal(combiner.copy().run(x, x["a"]).predictions[:30], changed[:30])
    combiner.run(x[:1], x["a"][:1])
    assert len(combiner.run(x[1:], x["a"][1:]).predictions) == 89


@pytest.mark.parametrize(
    "form",
    [
        lambda hours: hours,
        lambda hours: hours.astype(str),
        lambda hours: pd.Index(hours.to_pydatetime(), object),
        lambda hours: pd.MultiIndex.from_product([["tea"], hours]),
    ],
)
def test_equal_instants_are_equal_in_any_zone(form):
    hours = pd.date_range("2022-11-06", periods=12, freq="h", tz="UTC")
    x, local = over(form(hours)), hours.tz_convert("America/Denver")
    y, combiner = x["a"].set_axis(form(local)), Combiner()
    assert_array_equal(Combiner().run(x, y).predictions, CALLS["run"](x))
    combiner.predict(x)
    with pytest.raises(ValueError, match="different indexes"):
        combiner.update(y.set_axis(form(local + pd.Timedelta("1h"))))
    combiner.update(y)
