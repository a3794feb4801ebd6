"""Panels: nothing is used before it is known, however the frames come."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl
from pandas.testing import assert_frame_equal

import ocofast as oco
from ocofast import plot, reference
from ocofast.forecast import Combiner, Panel, aggregator

KEYS, MODELS = ["unique_id", "ds", "cutoff"], ["a", "b", "c", "d"]
PANELS = {
    "default": lambda **terms: Panel(level=[80, 95], **terms),
    "quantile": lambda **terms: Panel(quantile=0.9, **terms),
    "Hedge": lambda **terms: Panel(oco.Hedge(4), level=80, **terms),
    "Ensemble": lambda **terms: Panel(oco.Ensemble([oco.BOA(4), oco.Hedge(4, [1, 2])]), **terms),
    "Python": lambda **terms: Panel(reference.Hedge(4, 0.01), **terms),
}
every_panel = pytest.mark.parametrize("name", PANELS)


def history(rng, series=11, cutoffs=12, horizon=3, ragged=True):
    """If ragged: series of their own lengths, with gaps, outliers and late outcomes, shuffled."""
    s, c, h = np.indices((series, cutoffs, horizon)).reshape(3, -1)
    shape, t = (series, cutoffs + horizon + 1), c + h + 1
    signal = 20 + rng.normal(size=shape).cumsum(axis=1)
    y, lags = signal + rng.normal(size=shape), rng.integers(0, 3, shape)
    x = signal[s, t, None] + rng.normal(size=(len(s), 4)) * [0.5, 1, 2, 3] * (1 + h[:, None] / 3)
    if ragged:
        x[rng.random(x.shape) < 0.1], x[rng.random(x.shape) < 0.01] = np.nan, -9999
        y[rng.random(shape) < 0.05] = np.nan
    columns = {"unique_id": [f"s{k}" for k in s], "cutoff": c, "ds": t, "y": y[s, t]}
    frame = pd.DataFrame(columns | dict(zip(MODELS, x.T, strict=True)))
    if not ragged:
        return frame
    frame["known"] = t + lags[s, t]
    kept = (rng.random(len(s)) < 0.9) & (c >= s % 4) & (c < cutoffs - s % 3)
    return frame[kept].sample(frac=1, random_state=rng)


def added(frame):
    return frame.filter(like="combined")


@every_panel
@settings(max_examples=8, phases=[Phase.generate], deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), now=st.integers(0, 9), size=st.sampled_from([3.0, 1e4, np.nan]))
def test_no_outcome_moves_a_forecast_before_it_is_known(name, seed, now, size):
    cv = history(np.random.default_rng(seed))
    other = cv.assign(y=cv.y.where(cv.known <= now, size * np.cos(cv.ds)))
    honest, changed = (PANELS[name](known="known").run(each) for each in (cv, other))
    before = cv.cutoff <= now
    assert_array_equal(added(changed.frame)[before], added(honest.frame)[before])
    assert_array_equal(changed.weights[MODELS][before], honest.weights[MODELS][before])
    assert not added(changed.frame).equals(added(honest.frame))


def test_a_series_that_lags_learns_nothing_from_the_future_of_others(rng):
    cv = history(rng, ragged=False)
    lagging = (cv.unique_id == "s0") & (cv.cutoff <= 6)
    found = []
    for frame in (cv, cv.assign(y=cv.y.where(cv.ds <= 6, cv.y + 5))):
        panel = Panel(level=80)
        panel.run(frame[frame.unique_id != "s0"])
        found.append(added(panel.run(frame[lagging]).frame))
    assert_frame_equal(*found, check_exact=True)
    assert found[0].iloc[-1].notna().all()


@every_panel
@pytest.mark.parametrize("early", [False, True])
def test_a_run_is_a_loop_of_observe_and_predict(rng, name, early):
    cv = history(rng)
    expected, panel = added(PANELS[name](known="known").run(cv).frame), PANELS[name](known="known")
    actuals = cv[["unique_id", "ds", "y", "known"]]
    found = [panel.run(cv[cv.cutoff < 2]).frame]
    for cutoff, rows in cv[cv.cutoff >= 2].groupby("cutoff"):
        for models in (rows[MODELS] + 1, rows[MODELS]):  # the second replaces the first
            panel.observe(actuals if early else actuals[actuals.known <= cutoff])
            issued = panel.predict(rows[KEYS].join(models))
        found.append(issued)
        panel = pickle.loads(pickle.dumps(panel))
    assert_allclose(added(pd.concat(found)).loc[cv.index], expected, 1e-8)


@pytest.mark.parametrize(
    "learner", [None, oco.MLPoly(4), oco.FTRL(oco.Reals(4), eta=0.1, exact=True)]
)
@pytest.mark.parametrize("delay", [0, 2])
def test_each_series_is_a_combiner(rng, learner, delay, monkeypatch):
    monkeypatch.setattr(aggregator, "LARGEST_BATCH", 9)
    cv = history(rng, ragged=False, cutoffs=20).eval("ds = 3 * cutoff + ds - cutoff")
    cv = cv.assign(cutoff=3 * cv.cutoff, known=3 * (cv.cutoff + 1 + delay))
    result = Panel(learner, known="known").run(cv)
    for _, rows in result.frame.groupby("unique_id"):
        single = Combiner(learner, block=3, delay=delay).run(rows[MODELS], rows.y)
        assert_allclose(rows.combined, single.predictions, 1e-9)
        assert_allclose(result.weights.loc[rows.index, MODELS], single.weights, 0, 1e-8)
    alone = Panel(learner, known="known", level=80).run(rows).frame
    single = Combiner(learner, block=3, delay=delay, level=80).run(rows[MODELS], rows.y)
    assert_allclose(alone["combined-lo-80"], single.lower, 1e-9)


def test_a_new_column_has_been_asleep(rng):
    cv = history(rng).drop(columns="known")
    cv.loc[cv.cutoff < 5, "a"] = cv.loc[cv.cutoff == 8, "b"] = np.nan
    expected, panel = Panel(level=80).run(cv).frame, Panel(level=80)
    for _, rows in cv.groupby("cutoff"):
        found = panel.run(rows.dropna(axis=1, how="all")).frame
        assert_allclose(added(found), added(expected).loc[rows.index], 1e-8)
    assert panel.names == ("b", "c", "d", "a")


def test_one_unit_affects_no_other_series(rng):
    cv = history(rng)
    unit = cv.unique_id.map({"s1": 1e9, "s2": 1e-9}).fillna(1)
    scaled = cv.assign(**{name: cv[name] * unit for name in ["y", *MODELS]})
    plain, found = (Panel(known="known", level=90).run(each) for each in (cv, scaled))
    assert_allclose(added(found.frame).div(unit, axis=0), added(plain.frame), 1e-7)
    assert_frame_equal(found.summary().to_pandas(), plain.summary().to_pandas())


def test_threads_change_no_bit(rng, monkeypatch):
    cv, found = history(rng, series=300), []
    for threads in "13":
        monkeypatch.setenv("OCOFAST_NUM_THREADS", threads)
        found.append(Panel(known="known").run(cv).frame.combined)
    assert_array_equal(*found)


def dated(cv, convert):
    days = {name: pd.Timestamp("2024-03-25") + pd.to_timedelta(cv[name], "D") for name in KEYS[1:]}
    return cv.assign(**{name: convert(each) for name, each in days.items()})


FORMS = {
    "dates": lambda cv: dated(cv, lambda days: days),
    "zoned": lambda cv: dated(cv, lambda days: days.dt.tz_localize("Europe/Berlin")),
    "periods": lambda cv: dated(cv, lambda days: days.dt.to_period("D")),
    "objects": lambda cv: dated(cv, lambda days: days.dt.date),
    "text": lambda cv: dated(cv, lambda days: days.astype(str)),
    "nullable": lambda cv: cv.convert_dtypes(),
    "arrow": lambda cv: FORMS["dates"](cv).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda cv: cv.astype({"unique_id": "category", "ds": float, "a": object}),
    "indexed": lambda cv: cv.set_index("unique_id"),
    "extras": lambda cv: cv.assign(note="x", combined=0.0, **{"a-lo-80": 1, "combined-hi-80": 2}),
    "polars": pl.from_pandas,
    "polars dates": lambda cv: pl.from_pandas(FORMS["objects"](cv)),
    "polars text": lambda cv: pl.from_pandas(FORMS["text"](cv)),
    "polars zoned": lambda cv: pl.from_pandas(FORMS["zoned"](cv).astype({"unique_id": "category"})),
}


@pytest.mark.parametrize("form", FORMS)
def test_frames_as_users_hold_them(rng, form):
    cv = history(rng).drop(columns="known")
    expected, frame = Panel(level=80).run(cv), FORMS[form](cv)
    columns, result = list(frame.columns), Panel(level=80).run(frame)
    assert type(result.frame) is type(result.weights) is type(result.asleep) is type(frame)
    assert list(frame.columns) == columns
    for name in added(expected.frame):
        assert_array_equal(result.frame[name], expected.frame[name])
    assert_array_equal(result.weights["c"], expected.weights.c)
    assert list(result.asleep["expert"]) == list(expected.asleep.expert)
    assert len(Panel(level=80).run(frame[:0]).summary().to_pandas()) >= 3


def with_value(name, value):
    def spoil(cv):
        column = cv[name].astype(float if name != "unique_id" else object)
        return cv.assign(**{name: column.where(cv.index != cv.index[4], value)})

    return spoil


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (lambda cv: pd.concat([cv, cv[2:3]]), ValueError, r"rows 2 and \d+ .* unique_id='s0'"),
        (lambda cv: cv.drop(columns="cutoff"), ValueError, "no column 'cutoff'"),
        (lambda cv: cv.drop(columns="y"), ValueError, "no column 'y'"),
        (lambda cv: cv.drop(columns=MODELS), ValueError, "no column of forecasts"),
        (lambda cv: cv.rename(columns={"a": "b"}), ValueError, "two columns named 'b'"),
        (lambda cv: cv.assign(cutoff=cv.cutoff - 2), ValueError, "row 0 .* later cutoff"),
        (lambda cv: cv.assign(a="text"), TypeError, "column 'a'"),
        (lambda cv: cv.assign(ds="soon"), TypeError, "column 'ds'"),
        (lambda cv: cv.assign(unique_id=1), TypeError, "labels like 1"),
        (FORMS["dates"], TypeError, "holds dates, but"),
        (lambda cv: cv.to_numpy(), TypeError, "DataFrame"),
        (with_value("y", 0), ValueError, "rows 2 and 4 .* two outcomes"),
        (with_value("b", np.inf), ValueError, "column 'b' .* row 4 holds inf"),
        (with_value("ds", np.nan), ValueError, "column 'ds' .* row 4"),
        (with_value("ds", 7.5), ValueError, "column 'ds' .* row 4"),
        (with_value("unique_id", None), ValueError, "column 'unique_id' .* row 4"),
        (lambda cv: cv.assign(y=1e200, e=1.0), ValueError, "overflow by .*series 's"),
    ],
)
def test_a_frame_that_cannot_be_right_is_refused_and_changes_nothing(rng, spoil, error, words):
    cv, panel = history(rng, ragged=False), Panel(level=80)
    panel.run(cv[cv.cutoff < 5])
    twin, later = panel.copy(), cv[cv.cutoff >= 5]
    with pytest.raises(error, match=words):
        panel.run(spoil(later))
    assert_frame_equal(panel.run(later).frame, twin.run(later).frame, check_exact=True)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"level": 0.9}, "percentage"),
        ({"level": [80, 80]}, "twice"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"quantile": "q", "level": 80}, "point forecasts"),
        ({"quantile": "q", "loss": "absolute"}, "quantile is for"),
        ({"quantile": "a"}, r"column 'a' .* \(0, 1\), but row 0"),
        ({"experts": ["a", "y"]}, "two roles"),
        ({"learner": oco.Hedge(3)}, "3 coordinates"),
    ],
)
def test_bad_options_are_refused(rng, terms, words):
    with pytest.raises(ValueError, match=words):
        Panel(**terms).run(history(rng, ragged=False))


def test_a_revision_counts_only_until_it_is_learned(rng):
    cv = history(rng, ragged=False)
    expected, panel = Panel().run(cv).frame.combined, Panel()
    panel.run(cv[cv.cutoff <= 5].assign(y=lambda f: f.y.where(f.ds <= 5, 0)))
    panel.observe(cv.assign(y=cv.y.where(cv.ds > 5, 0)))
    assert_allclose(panel.predict(cv[cv.cutoff > 5]).combined, expected[cv.cutoff > 5], 1e-9)


def test_the_past_costs_no_memory(rng):
    cv, sizes = history(rng, cutoffs=200, ragged=False), []
    for last in (20, 200):
        panel = Panel()
        panel.run(cv[cv.cutoff < last])
        panel.observe(cv[cv.ds < last])
        sizes.append(len(pickle.dumps(panel)))
    assert sizes[1] < 1.01 * sizes[0]


def test_the_result_says_who_was_put_to_sleep(rng):
    cv, panel = history(rng, ragged=False), Panel()
    cv.loc[[0, 100], "c"] = -9999
    expected = cv.loc[[0, 100], KEYS].assign(expert="c", forecast=-9999.0)
    assert_frame_equal(Panel().run(cv).asleep, expected)
    panel.predict(cv[:3])
    assert_frame_equal(panel.asleep, expected[:1])
    assert Panel(oco.BOA(4)).run(cv).asleep.empty


def test_intervals_are_nested_bounded_and_calibrated(rng):
    cv = history(rng, series=300, cutoffs=20, ragged=False)
    cv[["y", *MODELS]] = (cv[["y", *MODELS]] - 12).clip(0)
    frame = Panel(level=[95, 80], bounds=(0, None)).run(cv).frame
    assert frame["combined-lo-80"][frame.cutoff == 0].isna().all()
    late = frame[frame.cutoff >= 12]
    ends = late[[f"combined{end}" for end in ("-lo-95", "-lo-80", "", "-hi-80", "-hi-95")]]
    assert (np.diff(ends, prepend=0) >= 0).all()
    for level in (80, 95):
        covered = late.y.between(late[f"combined-lo-{level}"], late[f"combined-hi-{level}"])
        assert_allclose(100 * covered.groupby(late.ds - late.cutoff).mean(), level, 0, 3)


def test_the_first_intervals_of_a_panel_are_not_far_too_wide(rng):
    """Among many series, some begin with tiny errors. The ideal half-width is 1.96."""
    series, day = np.indices((200, 60)).reshape(2, -1)
    cv = pd.DataFrame({"unique_id": series, "cutoff": day, "ds": day + 1, "zero": 0.0})
    frame = Panel(level=95).run(cv.assign(y=rng.normal(size=len(cv)))).frame
    assert frame.groupby("cutoff")["combined-hi-95"].mean().max() < 5


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("terms", [{"level": 95}, {"quantile": 0.05}], ids=str)
def test_a_broken_feed_of_outcomes_does_not_blow_up_the_pool(rng, terms, share):
    series, day = np.indices((200, 30)).reshape(2, -1)
    y = np.where((day == 20) & (series < 200 * share), -9999, rng.normal(size=len(day)))
    cv = pd.DataFrame({"unique_id": series, "cutoff": day, "ds": day + 1, "y": y, "zero": 0.0})
    assert added(Panel(**terms).run(cv).frame)[day > 20].abs().mean().max() < 5


def with_quantiles(cv):
    return cv.merge(pd.DataFrame({"q": [0.9, 0.1, 0.5]}), how="cross")


def test_quantiles_share_weights_never_cross_and_reach_their_levels(rng):
    cv = with_quantiles(history(rng, series=40, cutoffs=40, ragged=False))
    result = Panel(quantile="q").run(cv)
    assert (np.diff(result.frame.pivot(index=KEYS, columns="q", values="combined")) >= 0).all()
    assert (result.weights.groupby(KEYS).a.nunique() == 1).all()
    below = 100 * (result.frame.y <= result.frame.combined)
    assert_allclose(below[cv.cutoff >= 12].groupby(cv.q).mean(), [10, 50, 90], 0, 2)
    coverage = result.summary(by="quantile").to_pandas().coverage[:, "combination"]
    assert_allclose(coverage, below.groupby(cv.q).mean())


def test_forecasts_of_quantiles_are_mixed_and_sorted(rng):
    cv = with_quantiles(history(rng, ragged=False))
    cv[MODELS] += rng.normal(size=(len(cv), 4))
    result = Panel(quantile="q").run(cv)
    mixed = cv.assign(combined=(result.weights[MODELS] * cv[MODELS]).sum(axis=1))
    found, crossed = (f.pivot(index=KEYS, columns="q").combined for f in (result.frame, mixed))
    assert_allclose(found, np.sort(crossed))


def test_the_summary_is_what_pandas_makes_of_the_frame(rng):
    result = Panel(known="known", level=80).run(history(rng))
    f = result.frame.assign(mean=lambda f: f[MODELS].mean(axis=1))
    f["median"] = f[MODELS].median(axis=1)
    f["horizon"] = f.groupby(KEYS[::2]).ds.rank().astype(int)
    lower, upper = f["combined-lo-80"], f["combined-hi-80"]
    winkler = upper - lower + 10 * ((lower - f.y).clip(0) + (f.y - upper).clip(0))

    def relative(own, baseline):
        sums = pd.DataFrame({0: own, 1: baseline}).dropna().groupby([f.horizon, f.unique_id]).sum()
        return np.exp(np.log(sums[0] / sums[1]).groupby("horizon").mean())

    table = result.summary(by="horizon").to_pandas().droplevel("kind")
    for name in ("combined", "c", "median"):
        expected = relative((f[name] - f.y) ** 2, (f["mean"] - f.y) ** 2) ** 0.5
        assert_allclose(table.relative[:, name], expected)
    covered = f.y.between(lower, upper)[winkler.notna()].groupby(f.horizon).mean()
    assert_allclose(table["coverage-80"][:, "combined"], 100 * covered)
    expected = relative(winkler, (f["mean"] - f.y).abs())
    assert_allclose(table["interval_score-80"][:, "combined"], expected)
    assert "s10" in repr(result.summary(by="series"))


def test_a_plot_draws_one_series_in_its_bands(rng):
    cv = history(rng, ragged=False)
    result = Panel(level=[80, 95]).run(FORMS["dates"](cv))
    own = result.frame[cv.unique_id == "s3"]
    for horizon, rows in ((None, own.groupby("ds").last()), (2, own[1::3])):
        ax = plot.forecast(result, "s3", horizon=horizon)
        assert_array_equal([line.get_ydata() for line in ax.lines], [rows.y, rows.combined])
        assert [band.get_label() for band in ax.collections] == ["95%", "80%"]
    with pytest.raises(ValueError, match="series must be one of"):
        plot.forecast(result)
    assert len(plot.forecast(Panel(quantile="q").run(with_quantiles(own))).collections) == 1
    assert len(plot.forecast(Combiner(level=80).run(own[MODELS], own.y)).collections) == 1
    plot.pyplot.close("all")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_plot_shows_the_local_time(rng, library):
    cv = history(rng, series=1, cutoffs=6, ragged=False)
    start = pd.Timestamp("2024-03-08 09:00", tz="Asia/Tokyo")
    cv = cv.assign(**{name: start + pd.to_timedelta(cv[name], "h") for name in ("ds", "cutoff")})
    ax = plot.forecast(Panel().run(cv if library == "pandas" else pl.from_pandas(cv)))
    labels = [label.get_text() for label in ax.get_xticklabels()]
    assert (labels[0], labels[-1]) == ("10:00", "17:00")
    plot.pyplot.close("all")


@pytest.mark.parametrize("terms", [{}, {"loss": "absolute"}, {"loss": "pinball", "quantile": 0.2}])
@pytest.mark.parametrize(("count", "n", "block"), [(3, 2, 1), (19, 5, 4), (9, 45, 1), (9, 140, 4)])
def test_series_in_lanes_equal_each_alone(rng, count, n, block, terms):
    """They start at different times, in different units, with gaps and outliers."""
    y = 50 + rng.normal(size=(count, 48)).cumsum(axis=1)
    x = y[..., None] + rng.normal(size=(count, 48, n)) * rng.uniform(0.5, 2, (count, 1, n))
    units = 10.0 ** rng.integers(-3, 4, (count, 1))
    x, y = x * units[..., None], y * units
    x[np.arange(48) < rng.integers(0, 24, (count, 1))] = np.nan
    x[::2][rng.random(x[::2].shape) < 0.1] = np.nan
    x[rng.random(x.shape) < 0.02] *= 1000
    y[::3][rng.random(y[::3].shape) < 0.2] = np.nan
    s, t = np.indices(y.shape).reshape(2, -1)
    keys = {"unique_id": s, "ds": t + 1, "cutoff": t // block * block, "y": y.ravel()}
    cv, panel = pd.DataFrame(x.reshape(-1, n)).assign(**keys), Panel(**terms)
    halves = [panel.run(half).weights for half in (cv[t < 20], cv[t >= 20])]
    weights = pd.concat(halves).sort_index()[list(range(n))].to_numpy().reshape(x.shape)
    for k in range(count):
        assert_allclose(weights[k], Combiner(block=block, **terms).run(x[k], y[k]).weights, 0, 1e-7)


@pytest.mark.parametrize(
    ("name", "most"), [("retail", 0.66), ("carparts", 0.92), ("m4hourly", 0.605)]
)
def test_the_default_beats_the_mean_on_real_panels(shared, name, most):
    result = Panel().run(pd.read_csv(shared / "data" / f"cv_{name}.csv"))
    assert result.summary().to_pandas().relative["combination", "combined"] <= most
