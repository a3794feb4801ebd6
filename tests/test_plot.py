import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ocofast as oco
from ocofast import plot

mpl.use("Agg")


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_regret_is_drawn_beside_its_bound(ax, rng):
    result = oco.run(oco.Hedge(3), rng.random((50, 3)), checkpoints=[50, 10, 30])
    assert plot.regret(result, ax) is ax
    curve, bound = ax.lines
    assert_allclose(curve.get_xydata(), np.c_[[10, 30, 50], result.regret_curve[[1, 2, 0]]])
    assert_allclose(bound.get_ydata(), result.bound)
    plot.regret(oco.run(oco.BOA(3), rng.random((50, 3)), checkpoints=[50]), ax, ["BOA"])
    assert legend(ax) == ["Hedge regret", "bound", "BOA"]


def test_names_stay_text(ax, rng):
    names = ["_first", r"$\nonsense{$", "<b>"]
    frame = pd.DataFrame(rng.random((5000, 3)), columns=names)
    assert legend(plot.weights(oco.run(oco.Hedge(3), frame, record="weights"), ax)) == names


@pytest.mark.parametrize(
    ("domain", "noun"), [(oco.Simplex(30), "expert"), (oco.Ball(30), "coordinate")]
)
def test_only_the_heaviest_of_many_are_named(domain, noun, ax):
    result = oco.run(oco.OGD(domain, 0.001), -np.tile(np.arange(30.0), (9, 1)), record="weights")
    assert legend(plot.weights(result, ax)) == [
        *(f"{noun} {k}" for k in range(21, 30)),
        "21 others",
    ]


def test_replicas_are_a_mean_in_a_band(ax):
    learner, stream = oco.Hedge(2, [0.1, 1]), oco.streams.Bernoulli([0.4, 0.6])
    found = oco.simulate(learner, stream, rounds=99, replicas=9, checkpoints=[9, 99], rng=0)
    assert legend(plot.replicas(found, ax, ["slow", "fast"])) == ["slow", "fast", "80% of replicas"]
    assert_allclose(ax.lines[1].get_ydata(), found.regret_curve[1].mean(axis=0))
    assert len(ax.collections) == 2


def test_what_was_not_recorded_is_asked_for(ax):
    result = oco.run(oco.Hedge(2), np.eye(2))
    with pytest.raises(ValueError, match="checkpoints"):
        plot.regret(result, ax)
    with pytest.raises(ValueError, match="checkpoints"):
        plot.regret(oco.run(oco.Hedge(2), np.eye(2), checkpoints=[]), ax)
    with pytest.raises(ValueError, match='record="weights"'):
        plot.weights(result, ax)


def test_a_sweep_is_named_by_its_rates_and_no_two_share_a_colour(ax, rng):
    sweep = oco.Hedge(2, np.geomspace(1e-3, 10, 30))
    result = oco.run(sweep, rng.random((50, 2)), checkpoints=[10, 50])
    names = legend(plot.regret(result, ax, bound=False))
    assert (len(names), names[0], names[-1]) == (10, "eta=0.001", "eta=10")
    assert len({line.get_color() for line in ax.lines}) == len(ax.lines) == 30


def test_loose_bounds_do_not_flatten_a_sweep(ax, rng):
    result = oco.run(oco.Hedge(2, [1e-6, 0.3]), rng.random((50, 2)), checkpoints=[10, 50])
    assert result.bound[1] < plot.regret(result, ax).get_ylim()[1] < 2 * result.bound[1]


def test_a_long_history_keeps_a_cycle_and_a_spike(ax):
    gradients = np.c_[np.resize([-1.0, 1.0], 60_001), np.zeros(60_001)]
    gradients[[777, 778], 1] = -1, 1
    result = oco.run(oco.OGD(oco.Box([-1, 0], 1), 2.0, start=[-1, 0]), gradients, record="weights")
    cycle, spike = (line.get_xydata() for line in plot.weights(result, ax).lines)
    assert len(cycle) < 5000
    assert_allclose(cycle[:, 1], result.weights[cycle[:, 0].astype(int), 0])
    assert cycle[-1, 0] == 60_000
    assert all(np.ptp(part[:, 1]) == 2 for part in np.array_split(cycle, 300))
    assert_allclose(spike[spike[:, 1] > 0], [[778, 1]])


def test_a_stack_keeps_a_cycle(ax):
    result = oco.run(oco.Hedge(2, 5.0), np.tile([[1, 0], [0, 1.0]], (30_000, 1)), record="weights")
    heights = plot.weights(result, ax).collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(heights.round(9)), [0, 1 / (1 + np.exp(5)), 0.5], atol=1e-9)


def test_a_legend_of_the_user_keeps_every_name_as_text(ax, rng):
    result = oco.run(oco.Hedge(3), rng.random((9, 3)), record="weights")
    ax.plot([0, 1], label="$x^2$")
    plot.weights(result, ax, ["_first", r"$\nonsense{$", "plain"])
    assert legend(ax) == ["$x^2$", "_first", r"$\nonsense{$", "plain"]
    assert ax.get_legend().get_texts()[0].get_parse_math()
    ax.legend()
    assert legend(ax) == ["$x^2$", "\N{ZERO WIDTH SPACE}_first", r"\$\nonsense{\$", "plain"]


@pytest.mark.parametrize(
    ("learners", "names"),
    [
        ([oco.Hedge(2, 0.1), oco.Hedge(2, 1)], ["Hedge(eta=0.1) regret", "Hedge(eta=1) regret"]),
        ([oco.Hedge(2), oco.Hedge(2, 1)], ["Hedge regret", "Hedge(eta=1) regret"]),
        ([oco.Hedge(2), oco.Hedge(2)], ["Hedge regret", "Hedge regret (2)"]),
        ([oco.Hedge(2, [1]), oco.Exp3(2, [1])], ["Hedge(eta=1) regret", "Exp3(eta=1) regret"]),
        ([oco.Hedge(2, [1.0001, 1.0002])], ["eta=1.0001", "eta=1.0002"]),
    ],
)
def test_no_two_curves_share_a_name(learners, names, ax):
    for learner in learners:
        plot.regret(oco.run(learner, np.eye(2), checkpoints=[1, 2], rng=0), ax, bound=False)
    assert legend(ax) == names == ax.get_legend_handles_labels()[1]


def test_a_label_that_the_user_changed_is_kept(ax):
    for eta in (0.1, 1.0):
        arms = oco.streams.Uniform()
        plot.replicas(
            oco.simulate(oco.Hedge(2, eta), arms, rounds=9, replicas=2, checkpoints=[9]), ax
        )
        ax.lines[0].set_label("mine")
    assert legend(ax) == ["mine", "Hedge mean", "80% of replicas"]


def test_wealth_is_drawn_beside_the_baselines(ax, rng):
    prices = pd.DataFrame(1 + rng.random((9, 2)), pd.period_range("2025", periods=9, freq="M"))
    for learner in (oco.Hedge(2), oco.MLPoly(2)):
        plot.wealth(backtest := oco.portfolio.backtest(learner, prices=prices), ax)
    baselines = ["buy and hold", "uniform", "best asset", "best constant"]
    assert legend(ax) == ["Hedge", *baselines, "MLPoly"]
    assert_allclose(ax.lines[-1].get_ydata(), backtest.wealth)
    assert ax.lines[-1].get_xdata()[0] == np.datetime64("2025-02-01")


@pytest.mark.parametrize("draw", [plot.regret, plot.replicas, plot.wealth, plot.weights])
def test_the_wrong_kind_of_result_is_named(draw, ax):
    with pytest.raises(TypeError, match="Equilibrium"):
        draw(oco.solve_game([[1.0]]), ax)


def test_a_study_is_drawn_by_name_with_standard_errors(ax):
    learners = {"_sweep": oco.Hedge(2, [0.1, 1.0]), "$bandit$": oco.Exp3(2)}
    arms = oco.streams.Bernoulli([0.3, 0.6])
    study = oco.simulate(learners, arms, rounds=99, replicas=9, checkpoints=[9, 99], rng=0)
    names = ["_sweep(eta=0.1)", "_sweep(eta=1)", "$bandit$", "standard error"]
    assert legend(plot.replicas(study, ax, band="se")) == names
    regret, heights = study["$bandit$"].regret, ax.collections[-1].get_paths()[0].vertices
    error = regret.std(ddof=1) / 3
    assert np.unique(heights[heights[:, 0] == 99, 1]) == pytest.approx(
        [regret.mean() - error, regret.mean() + error]
    )
    with pytest.raises(ValueError, match="band"):
        plot.replicas(study, ax, band="sd")
