"""A combiner's delays, labelled blocks, intervals and quantiles."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast.forecast import Combiner

TERMS = [{"level": [90, 50]}, {"convex": False}, {"loss": "pinball", "quantile": 0.2}]


def series(rng, rounds=48):
    signal = 20 + np.sin(np.arange(rounds) / 3)
    x = signal[:, None] + rng.normal(size=(rounds, 3)) * [0.5, 1, 2]
    return x, signal + rng.normal(size=rounds)


@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize(("block", "delay"), [(1, 1), (1, 5), (4, 2)])
def test_an_outcome_counts_just_after_its_delay(rng, terms, block, delay):
    x, y = series(rng)
    honest, changed = (
        Combiner(block=block, delay=delay, **terms).run(x, each)
        for each in (y, y - 5 * (np.arange(48) >= 16))
    )
    known = 16 + block * (delay + 1)
    assert np.flatnonzero(honest.predictions != changed.predictions)[0] == known
    if honest.lower is not None:
        assert_array_equal(changed.lower[:known], honest.lower[:known])


@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize(("block", "size"), [(1, 1), (4, 1), (4, 4), (4, 8)])
@pytest.mark.parametrize("early", [False, True])
def test_live_use_with_a_delay_is_a_run(rng, terms, block, size, early):
    x, y = series(rng)
    whole, live = (Combiner(block=block, delay=2, **terms) for _ in range(2))
    expected, answered = whole.run(x, y), 8
    live.run(x[:5], y[:5])
    live.run(x[5:8], y[5:8])
    for t in range(8, 48, size):
        assert_allclose(live.predict(x[t : t + size]), expected.predictions[t : t + size], 1e-9)
        if expected.upper is not None:
            assert_allclose(live.interval[1], expected.upper[t : t + size], 1e-9)
        while answered < t + size - (0 if early or size > block else 2 * block):
            live.update(y[answered : (answered := answered + size)])
        live = pickle.loads(pickle.dumps(live)) if t % 5 == 0 else live
    assert_allclose(live.weights, whole.weights, 0, 1e-8)


def test_a_given_learner_takes_late_rows_at_its_present_weights(rng):
    x, y = series(rng)
    prompt, late = (Combiner(oco.BOA(3), delay=delay).run(x, y).weights for delay in (0, 3))
    assert_allclose(late[3:], prompt[:-3], 0, 1e-12)


def test_update_answers_the_oldest_forecast(rng):
    x, y = series(rng)
    days = pd.date_range("2024-01-01", periods=48)
    x, y, combiner = pd.DataFrame(x, days), pd.Series(y, days), Combiner(delay=1)
    for t in (0, 1):
        combiner.predict(x.iloc[t])
    with pytest.raises(ValueError, match="different indexes"):
        combiner.update(y[1:2])
    with pytest.raises(ValueError, match="2 forecasts wait"):
        combiner.run(x[2:], y[2:])
    combiner.update(y[:1])
    combiner.update(y[1:2])
    expected = Combiner(delay=1).run(x, y).predictions[2:]
    assert_allclose(combiner.run(x[2:], y[2:]).predictions, expected, 1e-9)


@pytest.mark.parametrize("delay", [0, 1])
def test_labels_make_blocks_of_any_length_also_across_calls(rng, delay):
    x, y = series(rng)
    days = np.repeat(np.arange(6), [8, 7, 8, 9, 8, 8])
    whole, parts, live = (Combiner(delay=delay, level=80) for _ in range(3))
    expected, found = whole.run(x, y, issued=days), []
    for rows in np.split(np.arange(48), [3, 15, 20]):
        found.append(parts.run(x[rows], y[rows], issued=days[rows].astype(str)).lower)
        parts = pickle.loads(pickle.dumps(parts))
    assert_allclose(np.concatenate(found), expected.lower, 1e-9)
    for day in range(6):
        assert_allclose(live.predict(x[days == day]), expected.predictions[days == day], 1e-9)
        live.update(y[days == day])
    assert_allclose(whole.weights, live.weights, 0, 1e-9)
    assert whole.predict(x[0]) == pytest.approx(live.predict(x[0]), rel=1e-9)


@pytest.mark.parametrize(
    ("issued", "words"),
    [
        ([1, 2], "one label for each row"),
        ([2, 1, 3], "back to 1 in row 1"),
        (["b", "a", "b"], "back to b in row 2"),
        ([1, np.nan, 2], "no label in row 1"),
        (["a", "a", None], "no label in row 2"),
    ],
)
def test_bad_labels_are_refused(issued, words):
    with pytest.raises(ValueError, match=words):
        Combiner().run(np.eye(3), np.ones(3), issued=issued)


def test_an_interval_is_adaptive_conformal_inference_on_scaled_errors(rng):
    errors = rng.uniform(1, 5, 1200) * rng.choice([-1, 1], 1200)
    scales = pd.Series(abs(errors)).ewm(alpha=0.1).mean().to_numpy()
    scores, level, expected = abs(errors) / np.r_[scales[0], scales[:-1]], 0.8, [np.nan]
    scores[:4] = scores[:4].clip(max=4)
    for t in range(1, 1200):
        quantile = np.quantile(scores[:t][-1000:], min(level, 1), method="weibull")
        expected.append(scales[t - 1] * quantile)
        level += min(5 / min(t, 1000), 0.1) * ((scores[t] > quantile) - 0.2)
    assert_allclose(Combiner(level=80).run(np.zeros((1200, 1)), errors).upper, expected, 1e-9)


@pytest.mark.parametrize("delay", [0, 7])
def test_a_tiny_first_error_does_not_widen_later_intervals(rng, delay):
    y = rng.normal(size=60)
    y[0] = 1e-6
    assert np.nanmax(Combiner(level=95, delay=delay).run(np.zeros((60, 1)), y).upper) < 10


@pytest.mark.parametrize("days", [1, 2])
def test_wild_outcomes_do_not_blow_up_later_intervals(rng, days):
    y = rng.normal(size=(60, 24))
    y[20 : 20 + days] = -9999
    upper = Combiner(block=24, level=90).run(np.zeros((y.size, 1)), y.ravel()).upper
    widths = upper.reshape(y.shape).mean(axis=1) / 1.645
    assert widths[20:].max() < 5**days * 1.5
    assert widths[-1] < 1.5


def test_an_interval_follows_errors_that_change_their_size(rng):
    y = rng.normal(size=6000) * np.repeat([1, 30, 0.1], 2000)
    y[[0, 500]] = -9999
    result = Combiner(level=90).run(np.zeros((6000, 1)), y)
    covered = (result.lower <= y) & (y <= result.upper)
    assert_allclose(covered.reshape(3, -1).mean(axis=1), 0.9, 0, 0.015)
    assert result.upper[40:600].max() < 8
    assert f"90% interval: coverage {covered[1:].mean():.1%}" in repr(result.summary())
    table = result.summary(by="horizon").to_pandas()
    assert table["coverage-90"].iloc[0] == pytest.approx(100 * covered[1:].mean())


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("block", [1, 24])
def test_a_quantile_is_reached_unless_it_must_stay_convex(rng, quantile, block):
    x, y = series(rng, 4800)
    y += 3 * rng.exponential(size=4800)
    terms = {"loss": "pinball", "quantile": quantile, "block": block}
    assert np.mean(y <= Combiner(**terms).run(x, y).predictions) == pytest.approx(
        quantile, abs=0.02
    )
    convex = Combiner(convex=True, **terms).run(x, y)
    assert_allclose(convex.predictions, (convex.weights * x).sum(axis=1))
