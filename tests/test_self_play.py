import json
import pickle

import numpy as np
import pandas as pd
import pytest
from catalogue import LEARNERS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ocofast as oco
from ocofast import plot, reference

FIELDS = ("last", "average", "regret", "swap_regret", "gap", "last_gap")


def flat(result, *index):
    values = [getattr(result, name) for name in FIELDS]
    parts = [part for each in values for part in (each if type(each) is tuple else [each])]
    return np.concatenate([np.ravel(np.asarray(part)[index]) for part in parts])


def by_hand(row, column, a, b, rounds, alternate, average):
    xs, ys, gains = [], [], ([], [])
    for _ in range(rounds):
        xs.append(np.array(row.weights))
        ys.append(np.array(column.weights))
        gains[0].append(a @ ys[-1])
        row.update(-gains[0][-1])
        gains[1].append((row.weights if alternate else xs[-1]) @ b)
        column.update(-gains[1][-1])
    weights = np.arange(1.0, rounds + 1) ** average
    means = [np.average(each, 0, weights) for each in (xs, ys)]
    swaps = [np.transpose(own) @ seen for own, seen in zip((xs, ys), gains, strict=True)]
    regrets = [each.sum(axis=0).max() - each.trace() for each in swaps]
    swap_regrets = [each.max(axis=1).sum() - each.trace() for each in swaps]
    gaps = [(a @ y).max() + (x @ b).max() - x @ (a + b) @ y for x, y in (means, (xs[-1], ys[-1]))]
    return np.r_[xs[-1], ys[-1], *means, regrets, swap_regrets, gaps]


class OptimisticLeader:
    def __init__(self, n, eta):
        self.domain, self.eta, self.sums = oco.Simplex(n), eta, np.zeros(n)
        self.weights = np.full(n, 1 / n)

    def update(self, gradient):
        self.sums += gradient
        self.weights = self.domain.project(-self.eta * (self.sums + gradient))


OUTSIDE = {
    "Hedge": oco.Hedge,
    "OptimisticHedge": oco.OptimisticHedge,
    "OGD": lambda n, eta: oco.OGD(oco.Simplex(n), eta),
    "OptimisticFTRL_euclidean": OptimisticLeader,
    "RM": lambda n, _: oco.RegretMatching(n, plus=False),
    "RM+": lambda n, _: oco.RegretMatching(n),
    "PRM+": lambda n, _: oco.RegretMatching(n, predictive=True),
    "BlumMansour_Hedge": lambda n, eta: oco.SwapRegret(oco.Hedge(n, eta)),
}


@pytest.mark.parametrize("kind", ["zero_sum", "general_sum"])
def test_matches_noregret(kind, shared):
    stored = json.loads((shared / "expected/research/selfplay_noregret.json").read_text())
    a, b = stored["row_payoff"], stored["column_payoff_general_sum"]
    for name, expected in stored[kind].items():
        players = [OUTSIDE[name](n, stored["eta"]) for n in (3, 4)]
        result = oco.self_play(players, a if kind == "zero_sum" else (a, b), stored["rounds"])
        keys = [
            "last_row",
            "last_column",
            "mean_row",
            "mean_column",
            "external_regret",
            "swap_regret",
        ]
        wanted = np.concatenate([expected[key] for key in keys])
        assert_allclose(flat(result)[:-2], wanted, rtol=0, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("alternate", [False, True])
@pytest.mark.parametrize("name", [name for name in LEARNERS if "simplex" in LEARNERS[name][1]])
def test_every_learner_plays_as_by_hand(name, alternate, rng):
    a, b = rng.uniform(-1, 1, (2, 9, 3, 10))
    players = [LEARNERS[name][0](oco, oco.Simplex(n)) for n in (3, 10)]
    options = {"alternate": alternate, "average": 1.5}
    stack, alone = (oco.self_play(players, (a[k], b[k]), 20, **options) for k in (..., 8))
    assert players[0].rounds == 0
    expected = by_hand(*players, a[8], b[8], 20, **options)
    assert_allclose([flat(stack, 8), flat(alone)], [expected] * 2, atol=1e-8)


def test_games_come_before_members(rng):
    a, rates = rng.uniform(-1, 1, (5, 4, 3)), [0.05, 0.1, 0.2]
    result = oco.self_play([oco.Hedge(4, rates), oco.Hedge(3, 0.1)], a, 300, checkpoints=[7, 2])
    assert result.gap_curve.shape == (5, 3, 2)
    for game, member in np.ndindex(5, 3):
        players = oco.Hedge(4, rates[member]), oco.Hedge(3, 0.1)
        assert_allclose(
            flat(result, game, member), flat(oco.self_play(players, a[game], 300)), atol=1e-9
        )


def test_curves_hold_the_gaps_of_shorter_games(rng):
    a, players = rng.random((2, 2)), [oco.OptimisticHedge(2, 0.001, prior=[1, 9])] * 2
    stops = [70_000, 3, 2**16, 3, 2**16 + 1]  # about the end of the first block
    result = oco.self_play(players, a, 70_000, average=50, checkpoints=stops)
    shorter = [oco.self_play(players, a, stop, average=50) for stop in stops]
    assert_allclose(result.gap_curve, [each.gap for each in shorter], atol=1e-13)
    assert_allclose(result.last_gap_curve, [each.last_gap for each in shorter], atol=1e-13)
    assert shorter[0].gap_curve is None


def test_long_sums_do_not_drift():
    players = [oco.Constant([0.3, 0.7])] * 2
    result = oco.self_play(players, [[0.1, 0.1], [0.2, 0.2]], 500_000, average=1)
    assert_allclose(result.regret, [15_000, 0], rtol=1e-13, atol=1e-9)
    assert_allclose(result.average, [[0.3, 0.7]] * 2, rtol=1e-13)


@pytest.mark.parametrize("shape", [(50, 6, 5), (600, 700)])
def test_threads_change_no_bit(shape, rng):
    a, players = rng.random(shape), [oco.Hedge(n, 0.5) for n in shape[-2:]]
    one, three = (oco.self_play(players, a, 300 if a.ndim > 2 else 5, threads=k) for k in (1, 3))
    assert_array_equal(flat(one), flat(three))


@pytest.mark.parametrize(
    "held",
    [
        sparse.coo_array,
        sparse.csc_matrix,
        pd.DataFrame,
        np.asfortranarray,
        lambda a: a.astype(np.uint8),
        lambda a: tuple(map(tuple, a)),
        lambda a: (sparse.csr_array(a), -a),
        lambda a: [sparse.csr_array(a)],
    ],
)
def test_payoffs_as_users_hold_them(held, rng):
    a, players = rng.integers(0, 3, (2, 11)), [oco.Hedge(2, 0.1), oco.Hedge(11, 0.1)]
    found, expected = (flat(oco.self_play(players, each, 30)) for each in (held(a), a))
    assert_allclose(found, expected, atol=1e-12)


def test_labels_are_matched_by_name(rng):
    a, b = (pd.DataFrame(each, list("xy"), list("uvw")) for each in rng.random((2, 2, 3)))
    prior = pd.Series([1.0, 3.0], list("xy"))
    players = oco.Hedge(2, 0.3, prior=prior), oco.Hedge(3, 0.3)
    expected = oco.self_play(players, (a, b), 30)
    found = oco.self_play(players, (a.iloc[::-1], b.iloc[:, ::-1]), 30)
    assert_array_equal(flat(found), flat(expected))
    assert [list(each.index) for each in found.last] == [list("xy"), list("uvw")]
    with pytest.raises(ValueError, match="unknown"):
        oco.self_play(players, a.rename(index={"x": "z"}), 30)


def test_a_result_keeps_its_own_game(rng):
    a, players = rng.random((3, 3)), [oco.Hedge(3, 0.3), OptimisticLeader(3, 0.1)]
    expected, result = flat(oco.self_play(players, a, 30)), oco.self_play(players, a, 30)
    a[...] = 0
    for player in players:
        player.update(np.arange(3.0))
    assert_array_equal(flat(pickle.loads(pickle.dumps(result))), expected)
    assert "Hedge against OptimisticLeader" in repr(result)


def test_other_domains():
    players = [oco.OGD(oco.Ball(2), 0.1, start=[0.6, 0]), oco.OGD(oco.Reals(2), 0.1)]
    result = oco.self_play(players, np.eye(2), 2)
    assert_allclose(result.last, [[0.6, 0], [-0.06, 0]])
    assert_allclose(result.regret, [0.06 * 1.6, np.inf])
    with pytest.raises(ValueError, match="simplices"):
        _ = result.swap_regret


class Erratic(OptimisticLeader):
    noise = np.random.default_rng(0)

    def update(self, gradient):
        super().update(gradient + self.noise.random(len(gradient)))


def test_swap_regret_of_another_course_is_refused():
    result = oco.self_play([Erratic(2, 0.1)] * 2, np.eye(2), 10)
    with pytest.raises(ValueError, match="repeat"):
        _ = result.swap_regret


def test_a_compiled_rule_plays(rng):
    from ocofast import jit

    @jit.rule(state={"sums": "dim"}, parameters={"noise": 0.0})
    def Perturbed(w, g, sums, noise, rng):
        for i in range(len(w)):
            sums[i] += g[i]
            w[i] = np.exp(-0.1 * sums[i] + noise * rng.random())
        w /= w.sum()

    def played(noise, seed):
        player = Perturbed(oco.Simplex(3), noise=noise)
        return oco.self_play([player, player], (stack, stack.swapaxes(1, 2)), 40, rng=seed)

    stack = np.array([rng.random((3, 3))] * 2)
    expected = oco.self_play([oco.Hedge(3, 0.1)] * 2, (stack, stack.swapaxes(1, 2)), 40)
    assert_allclose(flat(played(0.0, None)), flat(expected), atol=1e-12)
    assert_array_equal(flat(played(1.0, 5)), flat(played(1.0, 5)))
    assert len(np.unique(np.array(played(1.0, 5).last)[..., 0])) == 4
    with pytest.raises(ValueError, match=r"Perturbed.*after round 0"):
        played(1e6, 5)


PAIR = [oco.Hedge(2), oco.Hedge(2)]


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"players": PAIR[0]}, TypeError, "pair"),
        ({"players": PAIR * 2}, ValueError, "pair"),
        ({"players": [PAIR[0], oco.Exp3(2)]}, ValueError, "column player is a bandit"),
        ({"players": [each.repeat(k) for k, each in enumerate(PAIR, 2)]}, ValueError, "2 and 3"),
        ({"payoffs": np.ones((2, 3))}, ValueError, r"shape \(2, 3\)"),
        ({"payoffs": (np.eye(2), np.ones((1, 2, 2)))}, ValueError, "shapes"),
        ({"payoffs": [np.eye(2), [[0, np.nan]] * 2]}, ValueError, "game 1, row 0, column 1"),
        ({"payoffs": sparse.csr_array([[0, 1], [np.inf, 0]])}, ValueError, "row 1, column 0"),
        ({"payoffs": np.full((2, 2), 1e308)}, ValueError, "overflow"),
        ({"payoffs": np.broadcast_to(1, (10**12, 2, 2))}, ValueError, "memory"),
        ({"rounds": 0}, ValueError, "rounds"),
        ({"average": -1}, ValueError, "average"),
        ({"checkpoints": [0]}, ValueError, "checkpoints"),
        ({"checkpoints": [11]}, ValueError, "checkpoints"),
        ({"players": [oco.OGD(oco.Reals(2), 1e200, start=[1, 1])] * 2}, ValueError, "eta"),
    ],
)
def test_bad_arguments(changes, error, words):
    with pytest.raises(error, match=words):
        oco.self_play(**{"players": PAIR, "payoffs": np.eye(2), "rounds": 10, **changes})


def test_the_plot_has_the_mean_gaps_of_each_member(rng):
    players = [oco.Hedge(3, [0.1, 0.2])] * 2
    result = oco.self_play(players, rng.random((4, 3, 3)), 50, checkpoints=[5, 50])
    ax = plot.gap(result, Figure().subplots())
    expected = np.r_[result.gap_curve.mean(axis=0), result.last_gap_curve.mean(axis=0)]
    assert_allclose([line.get_ydata() for line in ax.lines], expected)
    assert ax.get_legend_handles_labels()[1] == ["eta=0.1", "eta=0.2", "last strategies"]


@pytest.mark.parametrize("name", ["Hedge", "RegretMatching", "FTL", "Ensemble"])
def test_swap_regret_plays_a_stationary_distribution(name, rng):
    """Most of these copies give chains that are reducible."""
    x, inner = rng.standard_normal((60, 9)), LEARNERS[name][0](oco, oco.Simplex(9))
    result = oco.run(oco.SwapRegret(inner), x, record="weights")
    copies = [inner.copy() for _ in range(9)]
    for w, g in zip(result.weights, x, strict=True):
        assert_allclose(w @ [each.weights for each in copies], w, atol=1e-12)
        for weight, each in zip(w, copies, strict=True):
            each.update(weight * g)
    swaps = result.weights.T @ x
    assert oco.Simplex(9).contains(result.weights).all()
    assert swaps.trace() - swaps.min(axis=1).sum() <= result.bound + 1e-9


def test_swap_regret_over_python_learners(rng):
    x = rng.random((20, 3))
    ours, plain = (oco.SwapRegret(lib.Hedge(3, 0.5)) for lib in (oco, reference))
    assert_allclose(oco.run(plain, x).losses, oco.run(ours, x).losses)
    assert_allclose(pickle.loads(pickle.dumps(plain)).weights, ours.weights)


@pytest.mark.parametrize(
    ("learner", "words"),
    [(oco.OGD(oco.Ball(2)), "Simplex"), (oco.Exp3(2), "bandit"), (oco.Hedge(10**5), "limit")],
)
def test_swap_regret_refuses(learner, words):
    with pytest.raises(ValueError, match=words):
        oco.SwapRegret(learner)
