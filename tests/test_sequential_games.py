import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist

import ocofast as oco
from ocofast import reference
from ocofast._util import checks
from ocofast.games import from_openspiel


@pytest.fixture
def pyspiel():
    return pytest.importorskip("pyspiel")


def random_tree(rng, size):
    """Its rows are not in the order of its sequences."""
    counts, order = rng.integers(1, 4, size), rng.permutation(size)
    firsts = np.empty(size, int)
    firsts[order] = 1 + counts[order].cumsum() - counts[order]
    known, rows = [0], []
    for first, count in zip(firsts, counts, strict=True):
        rows.append((rng.choice(known), first, count))
        known += range(first, first + count)
    return oco.Treeplex(rows)


def pure_plans(tree):
    plans = []
    for choices in itertools.product(*map(range, tree.infosets[:, 2])):
        plans.append(plan := np.eye(tree.dim)[0])
        for (parent, first, _), choice in zip(tree.infosets, choices, strict=True):
            plan[first + choice] = plan[parent]
    return np.unique(plans, axis=0)


@pytest.mark.parametrize("size", [0, 1, 3, 7])
def test_a_treeplex_is_the_hull_of_its_pure_plans(size, rng):
    for _ in range(10):
        tree = random_tree(rng, size)
        plans = pure_plans(tree)
        assert tree.diameter == pytest.approx(pdist(plans).max(initial=0))
        points = rng.standard_normal((12, tree.dim)) * np.geomspace(0.01, 100, 12)[:, None]
        for x in np.r_[points, points.round()]:  # whole numbers make ties
            nearest, best = tree.project(x), oco.best_in_hindsight(tree, [x])
            assert tree.contains([nearest, best.point]).all()
            assert ((plans - nearest) @ (x - nearest)).max() <= 1e-12
            assert best.loss == pytest.approx((plans @ x).min()) == best.point @ x
            tied = plans[plans @ x == (plans @ x).min()]
            assert ((tied - best.point) @ best.point).min() >= -1e-12


@pytest.mark.parametrize("scale", [1e16, 1e308])
def test_projecting_huge_points(scale):
    tree = oco.Treeplex([(0, 1, 2), (1, 3, 2), (2, 5, 2)])
    assert_allclose(tree.project(np.full(7, scale)), [1, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25])
    assert_allclose(tree.project(scale * np.r_[0, -1, 1, -1, -1, 1, -1]), [1, 0, 1, 0, 0, 1, 0])


@pytest.mark.parametrize(
    ("infosets", "words"),
    [
        ([0, 1, 2], "shape"),
        ([(0, 1, 0)], "row 0.*no action"),
        ([(0, 1, 2.5)], "whole"),
        ([(-1, 1, 2)], "whole"),
        ([(0, 0, 2)], "row 0.*starts at sequence 0"),
        ([(0, 1, 2), (0, 2, 2)], "row 1.*exactly one"),
        ([(0, 1, 2), (0, 4, 2)], "row 1.*exactly one"),
        ([(0, 1, 2), (9, 3, 2)], "row 1.*no sequence"),
        ([(1, 1, 2)], "row 0.*after its parent"),
        ([(1, 3, 2), (0, 1, 2)], "row 0.*after its parent"),
        ([(0, 1 + k * 10**9, 10**9) for k in range(3)] * 999, "memory"),
    ],
)
def test_malformed_trees(infosets, words):
    with pytest.raises(ValueError, match=words):
        oco.Treeplex(infosets)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("options", [(False, False), (True, False), (True, True)])
def test_cfr_on_a_large_tree(options, delay, rng):
    tree = random_tree(rng, 150)
    x = rng.standard_normal((12, tree.dim))
    ours, plain = (lib.Delayed(lib.CFR(tree, *options), delay) for lib in (oco, reference))
    result = oco.run(ours, x, record="weights")
    assert_allclose(result.weights, reference.run(plain, x).weights, atol=1e-10)
    assert delay or result.regret <= result.bound


def stored_game(shared, name):
    stored = json.loads((shared / f"expected/research/{name}_sequence_form.json").read_text())
    entries = stored["payoff_to_player0_times_chance"], (stored["row"], stored["col"])
    domains = [oco.Treeplex(each) for each in stored["infosets_parent_first_count"]]
    return sparse.coo_array(entries, stored["shape"]), domains


@pytest.mark.parametrize("plus", [False, True])
@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_poker"])
def test_cfr_matches_stored_runs_of_openspiel(name, plus, shared):
    payoff, domains = stored_game(shared, name)
    stored = json.loads((shared / "expected/research/cfr_openspiel.json").read_text())
    expected = stored[name]["CFR+" if plus else "CFR"]
    stops, players = list(map(int, expected)), [oco.CFR(each, plus) for each in domains]
    result = oco.self_play(
        players, payoff, stops[-1], alternate=True, average=int(plus), checkpoints=stops
    )
    assert_allclose(result.gap_curve / 2, list(expected.values()), rtol=0, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e300])
def test_a_sequence_form_has_the_value_of_its_normal_form(unit, rng):
    for _ in range(3):
        trees = random_tree(rng, 6), random_tree(rng, 5)
        payoff = rng.standard_normal([each.dim for each in trees])
        rows, columns = map(pure_plans, trees)
        found = oco.solve_game(sparse.csr_array(unit * payoff), domains=trees)
        gap = (rows @ payoff @ found.column).max() - (found.row @ payoff @ columns.T).min()
        assert found.gap / unit == pytest.approx(gap, abs=1e-12)
        assert gap <= 1e-6 * (found.row @ np.abs(payoff) @ found.column)
        expected = oco.solve_game(rows @ payoff @ columns.T).value
        assert found.value / unit == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("size", [4, 30])
@pytest.mark.parametrize("penalty", [1e4, 1e16, 1e308])
def test_sequences_that_a_penalty_rules_out(penalty, size, rng):
    payoff = rng.standard_normal((size, size))
    payoff[3:, :3], payoff[:3, 3:] = -penalty, penalty
    payoff[3:, 3:] = 0
    domains = oco.Treeplex([(0, 1, size)]), oco.Simplex(size)
    found = oco.solve_game(np.r_[np.zeros((1, size)), payoff], domains=domains)
    assert found.value == pytest.approx(oco.solve_game(payoff[:3, :3]).value, abs=1e-5)


@pytest.mark.parametrize("offset", [1e3, -1e6])
def test_an_offset_costs_a_sequence_form_no_accuracy(offset, rng):
    for size in (2, 5, 20, 60) * 3:
        trees = random_tree(rng, size), random_tree(rng, size)
        payoff = rng.standard_normal((trees[0].dim, trees[1].dim))
        plain = oco.solve_game(payoff, 1e-7, domains=trees)
        payoff[0, 0] += offset
        moved = oco.solve_game(payoff, domains=trees)
        assert moved.gap < 5e-5
        assert moved.value - offset == pytest.approx(plain.value, abs=5e-5)


@pytest.mark.parametrize("residue", [1e-9, 1e-16])
def test_residues_in_place_of_zeros_change_nothing(residue, rng):
    for _ in range(5):
        trees = random_tree(rng, 20), random_tree(rng, 20)
        shape = trees[0].dim, trees[1].dim
        payoff = rng.standard_normal(shape) * (rng.random(shape) < 0.3)
        plain = oco.solve_game(payoff, domains=trees)
        found = oco.solve_game(payoff + residue * rng.standard_normal(shape), None, 10_000, trees)
        assert found.value == pytest.approx(plain.value, abs=5e-5)


def test_a_whole_sequence_form_is_no_payoff(pyspiel):
    with pytest.raises(TypeError, match="pass its `payoff`"):
        oco.solve_game(from_openspiel(pyspiel.load_game("kuhn_poker")))


def test_sparse_matrix_games():
    assert oco.solve_game(sparse.diags_array([1.0, 1e-9])).value == pytest.approx(1e-9, rel=1e-6)
    found = oco.solve_game(sparse.eye_array(10**5))  # 80 GB, if it were dense
    assert found.value == pytest.approx(1e-5, rel=1e-6)


@pytest.mark.parametrize(
    ("domains", "error", "words"),
    [
        (oco.Treeplex([(0, 1, 2)]), TypeError, "pair"),
        ([oco.Treeplex([(0, 1, 2)])] * 2, ValueError, "dimensions"),
        ([oco.Ball(2)] * 2, ValueError, "Treeplex"),
    ],
)
def test_domains_that_do_not_fit(domains, error, words):
    with pytest.raises(error, match=words):
        oco.solve_game(np.eye(2), domains=domains)


@pytest.mark.parametrize(
    "name", ["kuhn_poker", "leduc_poker", "liars_dice(dice_sides=3)", "goofspiel(num_cards=3)"]
)
def test_openspiel_confirms_the_gap(name, pyspiel):
    game = pyspiel.load_game(name)
    if name.startswith("goofspiel"):  # its exploitability needs turns
        simultaneous, game = from_openspiel(game), pyspiel.convert_to_turn_based(game)
        assert abs(oco.solve_game(simultaneous.payoff, domains=simultaneous.domains).value) < 1e-6
    form = from_openspiel(game)

    def nash_conv(*plans):
        policy = form.policy(0, plans[0]) | form.policy(1, plans[1])
        return pyspiel.nash_conv(game, {key: list(each.items()) for key, each in policy.items()})

    result = oco.self_play(list(map(oco.CFR, form.domains)), form.payoff, 5, alternate=True)
    assert nash_conv(*result.average) == pytest.approx(result.gap, abs=1e-12)
    assert nash_conv(*result.last) == pytest.approx(result.last_gap, abs=1e-12)
    found = oco.solve_game(form.payoff, domains=form.domains)
    assert nash_conv(found.row, found.column) == pytest.approx(found.gap, abs=1e-12)
    assert found.gap < 1e-5


def test_a_policy_is_uniform_where_the_plan_does_not_reach(pyspiel):
    form = from_openspiel(pyspiel.load_game("kuhn_poker"))
    always_bet = oco.best_in_hindsight(form.domains[0], [np.arange(13) % 2]).point
    policy = form.policy(0, always_bet)
    assert (policy["0"], policy["0pb"]) == ({0: 0, 1: 1}, {0: 0.5, 1: 0.5})
    with pytest.raises(ValueError, match="realization plan"):
        form.policy(1, always_bet)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kuhn_poker(players=3)", "two players"),
        ("matrix_pd", "zero-sum"),
        ("liars_dice_ir", "perfect recall"),
        ("chess", "too large"),
        ("connect_four", "too large"),
    ],
)
def test_games_that_are_refused(name, words, pyspiel):
    with pytest.raises(ValueError, match=words):
        from_openspiel(pyspiel.load_game(name))


def test_a_game_beyond_memory_is_refused_on_the_way(pyspiel, monkeypatch):
    monkeypatch.setattr("ocofast.games.openspiel.BYTES_BETWEEN_CHECKS", 1000)
    monkeypatch.setattr(checks, "SMALL_BYTES", 0)
    monkeypatch.setattr(checks, "usable_memory", lambda: 10**5)
    with pytest.raises(ValueError, match=r"too large.*memory"):
        from_openspiel(pyspiel.load_game("liars_dice"))
