"""The default combiner: accurate on many kinds of series, and blind to units."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import ocofast as oco
from ocofast.forecast import Combiner, oracle

SPREADS = [0.5, 1, 1, 2, 4]
TERMS = [{}, {"loss": "absolute"}, {"loss": "pinball", "quantile": 0.9}, {"block": 24}]


def around_a_trend(rng, errors):
    t = np.arange(len(errors))
    signal = 50 + 10 * np.sin(t / 9) + t / 100
    return signal[:, None] + errors, signal + 0.5 * rng.normal(size=len(t))


def taking_turns(rng):
    errors, t = 3 * rng.normal(size=(2000, 4)), np.arange(2000)
    errors[t, t // 250 % 4] /= 10
    return around_a_trend(rng, errors)


def many_series(rng):
    def noise(*shape):
        return rng.normal(size=shape)

    errors = [
        noise(1000, 5) * SPREADS,
        noise(60, 5) * SPREADS,
        noise(500, 100) * rng.uniform(0.5, 4, 100),
        noise(1000, 5) + np.array([2, 3, -1, 1, 4]),
        noise(1000, 10) * np.array([0.05] + [3] * 9),
        noise(1000, 5) * SPREADS + np.outer(np.arange(1000) > 500, [6, 0, 0, 0, 0]),
        noise(1000, 6).cumsum(axis=0) / 10 + noise(1000, 6),
        np.where(rng.random((1000, 5)) < 0.25, np.nan, noise(1000, 5) * SPREADS),
    ]
    return [taking_turns(rng), *(around_a_trend(rng, each) for each in errors)]


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("terms", TERMS, ids=str)
def test_it_is_better_than_ml_poly_and_never_much_worse(rng, terms, convex):
    ratios = [
        Combiner(convex=convex, **terms).run(x, y).mean_loss
        / Combiner(oco.MLPoly(x.shape[1]), **terms).run(x, y).mean_loss
        for x, y in many_series(rng)
    ]
    assert np.log(ratios).mean() < 0
    assert max(ratios) < 1.1


@pytest.mark.parametrize(("block", "delay"), [(1, 0), (5, 2)])
def test_it_is_a_master_over_its_rules_as_they_were_issued(rng, block, delay):
    x, y = around_a_trend(rng, rng.normal(size=(100, 5)) * SPREADS)
    terms, known = {"block": block, "delay": delay}, np.arange(100) // block - delay
    rules = [(oco.MLPoly(5), True)]
    rules += [(oco.BOA(5, f), on) for on in (True, False) for f in (0, 1 / 128, 1 / 8)]
    members = [Combiner(rule, gradient=on, **terms).run(x, y).predictions for rule, on in rules]
    for power, forget in ((0, 0), (1, 0), (4, 0), (4, 1 / 32)):
        sums = lfilter([1], [1, forget - 1], (x - y[:, None]) ** 2, axis=0)
        weights = np.where(known[:, None] > 0, sums[(known * block - 1).clip(0)] ** -power, 1)
        members.append(np.average(x, 1, weights))
    blocks, expected = np.transpose(members).reshape(-1, block, 11), []
    master, sums = np.ones(11), np.zeros((2, 11))  # BOA's weights, and its Q and V

    def mixed(forecasts):
        return np.average(forecasts, 1, master * np.r_[6, np.ones(10)])

    for k, issued in enumerate(blocks):
        if k > 2 * delay + 1:  # before that, all rules were the mean
            late, outcomes = blocks[k - delay - 1], y.reshape(-1, block)[k - delay - 1]
            excess = 2 * (mixed(late) - outcomes) @ (late - mixed(late)[:, None])
            sums[1] += excess**2
            rates = (2.2 * sums[1]) ** -0.5
            sums[0] -= excess + rates * excess**2
            master = rates * np.exp(rates * sums[0])
        expected.append(mixed(issued))
    assert_allclose(Combiner(**terms).run(x, y).predictions, np.ravel(expected), 1e-6)


def test_it_follows_a_leader_that_changes(rng):
    x, y = taking_turns(rng)
    assert Combiner().run(x, y).mean_loss < 0.6 * oracle(x, y, "convex").mean_loss


def test_off_the_simplex_it_removes_a_bias_that_all_experts_share(rng):
    x, y = around_a_trend(rng, rng.normal(size=(1000, 5)))
    free, convex = (Combiner(convex=each).run(1.1 * x, y) for each in (False, True))
    assert free.mean_loss < 0.05 * convex.mean_loss
    assert convex.weights.min() >= 0
    assert_allclose(convex.weights.sum(axis=1), 1)


def test_off_the_simplex_it_finds_a_quantile(rng):
    x, y = around_a_trend(rng, 0.1 * rng.normal(size=(4000, 3)))
    result = Combiner(loss="pinball", quantile=0.9, convex=False).run(x, y)
    assert np.mean(y <= result.predictions) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize("unit", [1e-140, 1000.1, 1e140])
def test_units_do_not_matter(rng, unit, terms, convex):
    x, y = map(np.round, taking_turns(rng))  # whole numbers make ties, which rounding could break
    x[0], y[0] = [49, 50, 50, 51], 50
    plain, scaled = (Combiner(convex=convex, **terms).run(u * x, u * y) for u in (1, unit))
    assert_allclose(scaled.weights, plain.weights, 0, 1e-7)


def test_an_offset_does_not_matter(rng):
    x, y = taking_turns(rng)
    assert_allclose(Combiner().run(x + 1e5, y + 1e5).weights, Combiner().run(x, y).weights, 0, 1e-6)


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("n", [1, 3, 50])
@pytest.mark.parametrize("value", [0, 0.1])
def test_experts_that_agree_keep_equal_weights(value, n, convex):
    result = Combiner(convex=convex).run(np.full((300, n), value), np.full(300, value))
    assert_allclose(result.weights, 1 / n)


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize("column", [0, 3, None])
def test_one_wild_value_is_shrugged_off(rng, column, terms, convex):
    x, y = taking_turns(rng)
    clean = Combiner(convex=convex, **terms).run(x, y)
    (y if column is None else x[:, column])[100] = -9999
    wild = Combiner(convex=convex, **terms).run(x, y)
    assert wild.losses[101:].mean() < 1.05 * clean.losses[101:].mean()
    assert_array_equal(wild.predictions[:100], clean.predictions[:100])


def test_a_wild_round_is_the_same_live_and_after_saving(rng):
    x, y = (each[:60] for each in taking_turns(rng))
    x[[20, 40], 0] = -9999
    whole, live = Combiner().run(x, y), Combiner()
    for t in range(len(y)):
        assert live.predict(x[t]) == pytest.approx(whole.predictions[t], rel=1e-9)
        live.update(y[t])
        live = pickle.loads(pickle.dumps(live))
    assert np.argwhere(whole.asleep).tolist() == [[20, 0], [40, 0]]


def around_a_level(rng, n):
    y = 1000 + 100 * np.sin(np.arange(1200) / 4)
    return y[:, None] + rng.normal(size=(1200, n)) * np.linspace(10, 30, n), y


FAULTS = {"-9999": lambda x: -9999, "zeros": lambda x: 0, "times 1000": lambda x: 1000 * x}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rows", [slice(480, 504), slice(480, None)], ids=["a day", "for good"])
@pytest.mark.parametrize("terms", [{}, {"block": 24, "delay": 2}, {"convex": False}], ids=str)
@pytest.mark.parametrize("n", [2, 3, 9, 200])
def test_a_faulty_expert_is_as_good_as_absent(rng, fault, rows, terms, n):
    x, y = around_a_level(rng, n)
    x, y, absent = x[:700], y[:700], x[:700].copy()
    x[rows, 0], absent[rows, 0] = FAULTS[fault](x[rows, 0]), np.nan
    result, expected = (Combiner(**terms).run(each, y) for each in (x, absent))
    assert result.losses[480:].mean() < 1.05 * expected.losses[480:].mean()
    assert result.asleep[rows, 0].all()
    assert not result.asleep[:480].any()


@pytest.mark.parametrize("factor", [0, 1e-3, 10, 1e3])
def test_an_expert_in_other_units_does_no_lasting_harm(rng, factor):
    x, y = around_a_level(rng, 3)
    result, clean = Combiner().run(np.c_[x, factor * y], y), Combiner().run(x, y)
    assert result.losses[10:].mean() < 1.25 * clean.losses[10:].mean()


@pytest.mark.parametrize("terms", [{}, {"block": 24}, {"convex": False}], ids=str)
@pytest.mark.parametrize("rows", [[0], [100, 200, 300, 400], range(96, 120)], ids=str)
def test_wild_outcomes_mislead_nothing_even_if_an_expert_repeats_them(rng, rows, terms):
    x, y = around_a_level(rng, 4)
    clean, rows = Combiner(**terms).run(x, y), np.array(rows)
    y[rows] = x[rows[-1] + 24, 3] = -999_999
    losses = Combiner(**terms).run(x, y).losses
    assert np.delete(losses, rows).mean() < 1.1 * clean.mean_loss


def test_an_expert_that_alone_foresees_a_shift_is_soon_followed(rng):
    x, y = around_a_level(rng, 5)
    y[600:] += 5000
    x[600:, 4] += 5000
    result = Combiner().run(x, y)
    assert result.asleep[600, 4]
    assert result.losses[610:].mean() < 2 * 30**2


@pytest.mark.parametrize("value", [0, -9999])
def test_strays_among_many_experts_hide_no_fault(rng, value):
    y = 50_000 + 10_000 * np.sin(np.arange(400) / 30)
    x = y[:, None] + rng.normal(size=(400, 65)) * np.linspace(300, 4000, 65)
    x[:, -2:] += 30_000 + 10_000 * rng.normal(size=(400, 2))
    days = np.arange(50, 400, 50)
    x[days, 0] = value
    assert np.argwhere(Combiner().run(x, y).asleep).tolist() == [[day, 0] for day in days]


def test_a_zero_is_a_fault_where_no_error_was_ever_that_large():
    x = np.tile([100.0, 140, 60, 145, 55], (200, 1))
    x[150, 0] = 0
    assert Combiner().run(x, np.full(200, 100.0)).asleep[150, 0]


def test_a_faulty_expert_gains_nothing_by_being_right_by_luck(rng):
    y = 1.0 + 9 * (rng.random(600) < 0.1) + 0.05 * rng.normal(size=600)
    x = 1 + 0.2 * rng.normal(size=(600, 5))
    x[100:, 0] *= 10
    y[100] = 1
    assert Combiner().run(x, y).asleep[100:, 0].mean() > 0.95


@pytest.mark.parametrize("factors", [[3], [10], [10, 0]], ids=str)
@pytest.mark.parametrize("period", [7, 30, 90])
def test_an_expert_that_alone_foresees_rare_events_is_doubted_only_once(rng, period, factors):
    y = 100 + 2 * rng.normal(size=1500)
    x, events = y[:, None] + 2 * rng.normal(size=(1500, 5)), np.arange(50, 1500, period)
    y[events] *= np.resize(factors, len(events))
    x[events, 0] *= np.resize(factors, len(events))
    result = Combiner().run(x, y)
    assert not result.asleep[events[len(factors) :]].any()
    assert_allclose(result.predictions[events[-4:]], y[events[-4:]], 0.1, 10)


def test_a_false_alarm_ends_that_trust(rng):
    x, y = around_a_level(rng, 5)
    y[100] *= 10
    x[[100, 300, 500], 0] *= 10
    assert Combiner().run(x, y).asleep[[100, 300, 500], 0].tolist() == [True, False, True]
