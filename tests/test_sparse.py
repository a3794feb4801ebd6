"""Sparse input gives the dense answer, at the cost of its non-zeros."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
from catalogue import DOMAINS, LEARNERS, pairs
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast._data import csr
from ocofast.learners import coordinates
from ocofast.losses import Linear, Logistic, Squared

HUGE = 2**24
NATIVE = {
    "ftrl": lambda dim: oco.FTRLProximal(dim, l1=0.05),
    "adagrad": lambda dim: oco.AdaGrad(oco.Reals(dim), eta=0.1),
    "coin": oco.CoinBetting,
    "ogd": lambda dim: oco.OGD(oco.Reals(dim), eta=0.1, decay=0.5),
    "ball": lambda dim: oco.OGD(oco.Ball(dim, 0.5), eta=0.3, decay=0.1),
    "adaptive-ball": lambda dim: oco.OGD(oco.Ball(dim)),
}
BATCHES = {
    "ftrl": lambda dim: oco.FTRLProximal(dim, alpha=[0.1, 1, 3], l1=[0, 0.1, 1]),
    "box": lambda dim: oco.AdaGrad(DOMAINS["box"](dim), eta=[0.1, 1]),
    "ball": lambda dim: oco.OGD(oco.Ball(dim), eta=[0.1, 1e3, 1e9], decay=[0.5, 0, 0]),
}


def each(makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(csr, "BLOCK_NONZEROS", 400)


def table(rng, rounds=150, dim=21):
    """Rows of every length, from empty to full."""
    return rng.normal(size=(rounds, dim)) * (
        rng.random((rounds, dim)) < rng.random((rounds, 1)) ** 2
    )


def scattered(rng, rounds, dim, per_row=5):
    columns = rng.integers(dim, size=rounds * per_row)
    starts = per_row * np.arange(rounds + 1)
    return sp.csr_array((rng.normal(size=len(columns)), columns, starts), shape=(rounds, dim))


def assert_same_play(make, sparse, dense, **options):
    one, other = make(), make()
    found, expected = oco.run(one, sparse, **options), oco.run(other, dense, **options)
    for name in ("losses", "predictions", "weights", "total_loss"):
        if getattr(expected, name) is not None:
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-11)
    assert_allclose(one.weights, other.weights, rtol=1e-9, atol=1e-11)
    return found, expected


def with_indices(x, dtype):
    matrix = sp.csr_array(x)
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def untidy(x, dtype=float):
    """Every entry, zero or not, in two halves, with the columns descending."""
    rounds, dim = x.shape
    columns, halves = np.tile(np.arange(dim)[::-1], 2 * rounds), np.tile(x[:, ::-1] / 2, 2)
    starts = 2 * dim * np.arange(rounds + 1)
    return sp.csr_array((halves.ravel().astype(dtype), columns, starts), shape=x.shape)


def strided(x):
    matrix = sp.csr_array(x)
    matrix.data, matrix.indices = matrix.data.repeat(2)[::2], matrix.indices.repeat(2)[::2]
    matrix.data.flags.writeable = matrix.indices.flags.writeable = False
    return matrix


LAYOUTS = {
    **{
        name: getattr(sp, name)
        for form in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
        for name in (f"{form}_array", f"{form}_matrix")
    },
    "int64": lambda x: with_indices(x, np.int64),
    "big-endian": lambda x: with_indices(x, ">i4"),
    "untidy": untidy,
    "untidy-csc": lambda x: untidy(x.T).T,
    "untidy-coo": lambda x: untidy(x).tocoo(),
    "strided": strided,
    "float32": lambda x: sp.csr_array(x, dtype=np.float32),
    "int8": lambda x: sp.csr_array(x, dtype=np.int8),
    "repeated-bool": lambda x: untidy(x, bool),
}


@each(LAYOUTS)
@pytest.mark.parametrize("learner", [oco.FTRLProximal, oco.Hedge])
def test_every_layout_plays_as_its_dense_matrix(make, learner, rng):
    x, y = make(table(rng, 40, 12)), rng.random(40) < 0.5
    dense, before = x.toarray(), pickle.dumps(x)
    assert_same_play(lambda: learner(12), Logistic(x, y), Logistic(dense, y))
    assert_same_play(lambda: learner(12), Linear(x)[5:30:2], dense[5:30:2])
    assert pickle.dumps(x) == before


@pytest.mark.parametrize(("name", "domain"), pairs(LEARNERS))
def test_every_learner_gives_its_dense_answer(name, domain, rng, small_blocks):
    x, y = table(rng) / 4, rng.normal(size=150)

    def make():
        return LEARNERS[name][0](oco, DOMAINS[domain](21))

    found, expected = assert_same_play(make, sp.csr_array(x), x, record="weights")
    if domain not in ("reals", "convex_set"):
        assert found.regret == pytest.approx(expected.regret)
        assert found.bound == pytest.approx(expected.bound)
    if name != "FTL":
        assert_same_play(make, Squared(sp.csr_array(x), y), Squared(x, y))


@each(NATIVE | {f"batch-{name}": make for name, make in BATCHES.items()})
@pytest.mark.parametrize("kind", ["Absolute", "Pinball", "Logistic", "Hinge", "SquaredDistance"])
def test_every_loss_gives_its_dense_answer(make, kind, rng, small_blocks):
    x, y = table(rng), np.sign(rng.normal(size=150))
    rest = {"Pinball": (y, 0.3), "SquaredDistance": ()}.get(kind, (y,))
    sparse, dense = (getattr(oco.losses, kind)(rows, *rest) for rows in (sp.csr_array(x), x))
    for record in ("losses", "weights"):
        assert_same_play(lambda: make(21), sparse, dense, record=record)
    assert sparse.total(x[7]) == pytest.approx(dense.total(x[7]))


@each(NATIVE)
def test_chunks_updates_and_dense_rounds_mix_freely(make, rng):
    x = sp.csr_array(table(rng))
    whole, mixed = make(21), make(21)
    oco.run(whole, x)
    oco.run(mixed, (x[start : start + 7] for start in range(0, 70, 7)))
    for t in range(70, 150):
        flat = x[[t]].tocoo().reshape(-1)
        row = flat if scipy.__version__.startswith(("1.13", "1.14")) else x[t]  # which they lack
        mixed.update([x[[t]], row, row.toarray(), Linear(x)[t], x[[t]].tocsc()][t % 5])
    assert mixed.rounds == 150
    assert_allclose(mixed.weights, whole.weights, rtol=1e-10, atol=1e-13)


@each({name: NATIVE[name] for name in ("ftrl", "adagrad", "coin")} | {"batch": BATCHES["ftrl"]})
def test_interleaved_state_changes_no_bit(make, rng, monkeypatch):
    x, y = table(rng, 50, 301), rng.random(50) < 0.5  # too wide for a batch to share vectors
    plain = make(301)
    monkeypatch.setattr(coordinates, "INTERLEAVED_DIM", 1)
    found = []
    for learner in (plain, make(301)):
        played = [
            oco.run(learner, Logistic(rows, y), record="weights").weights
            for rows in (sp.csr_array(x), x, sp.csr_array(x))
        ]
        learner.update(x[3])
        with pytest.raises(ValueError, match="finite"):
            learner.update(np.append(x[3, 1:], np.inf))
        found.append([*played, learner.weights, pickle.dumps(learner), learner.copy().weights])
    for one, other in zip(*found, strict=True):
        assert_array_equal(one, other)


@each(BATCHES)
def test_threads_change_no_bit(make, rng):
    losses = Logistic(scattered(rng, 20_000, 5000), rng.random(20_000) < 0.5)
    assert_array_equal(*(oco.run(make(5000), losses, threads=n).losses for n in (1, 3)))


@each(NATIVE)
@pytest.mark.parametrize("shape", [(0, 4), (3, 4)])
def test_no_entries_teach_nothing(make, shape):
    learner = make(4)
    result = oco.run(learner, Squared(sp.csr_array(shape), np.ones(shape[0])))
    assert result.total_loss == learner.rounds == shape[0]
    assert result.regret == pytest.approx(0)
    assert not learner.weights.any()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("index", [-1, 12, 2**31 - 1, 2**32 + 1])
def test_an_index_out_of_range_is_an_error(form, index, rng):
    x = sp.coo_array(table(rng, 12, 12)).asformat(form)
    if form == "coo":
        x.coords = (x.row.astype(np.int64), x.col.astype(np.int64))
        x.coords[1][3] = index
    else:
        x.indices = x.indices.astype(np.int64)
        x.indices[3] = index
    with pytest.raises(ValueError, match="corrupt"):
        oco.run(oco.FTRLProximal(12), x)


@pytest.mark.parametrize("index", [-(2**31), -1, 30, 2**31 - 1])
def test_every_place_of_a_long_block_is_checked(index):
    x = sp.csr_array(np.ones((10, 30)))
    losses = Linear(x)
    for place in range(300):
        x.indices[place] = index
        with pytest.raises(ValueError, match=f"round {place // 30} has an index"):
            oco.run(oco.CoinBetting(30), losses)
        x.indices[place] = place % 30


@pytest.mark.parametrize("learner", [oco.FTRLProximal(4), oco.Hedge(4)], ids=repr)
@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        ("indices", 9, 4),
        ("indices", 9, -1),
        ("indptr", 1, 13),
        ("indptr", 2, -5),
        ("indptr", 3, 99),
    ],
)
def test_so_is_damage_done_after_the_losses_were_made(learner, array, place, value):
    x = sp.csr_array(np.ones((3, 4)))
    losses = Linear(x)
    getattr(x, array)[place] = value
    message = "corrupt.*round 2" if array == "indices" else "corrupt"
    for source in (losses, x):
        with pytest.raises(ValueError, match=message):
            oco.run(learner, source)
    with pytest.raises(ValueError, match="corrupt"):
        losses[1:]
    assert learner.rounds == 0


def test_complex_entries_are_refused():
    with pytest.raises(TypeError, match="complex"):
        Linear(sp.eye_array(3, dtype=complex))


@each(NATIVE | {f"batch-{name}": make for name, make in BATCHES.items()})
@pytest.mark.parametrize("dim", [30, 200_000])  # undone from a whole copy, and from a journal
@pytest.mark.parametrize("played", [0, 100])
def test_a_failed_run_is_undone(make, dim, played, rng, small_blocks):
    x, y = scattered(rng, 1000, dim), rng.random(1000) < 0.5
    learner = make(dim)
    oco.run(learner, Logistic(x, y)[:played])
    twin, spoiled = learner.copy(), x.copy()
    spoiled.data[5 * 700] = np.nan
    with pytest.raises(ValueError, match="round 700 holds NaN"):
        oco.run(learner, Logistic(spoiled, y))
    assert learner.rounds == played
    assert_array_equal(*(oco.run(one, Logistic(x, y)).losses for one in (learner, twin)))


def test_divergence_names_eta(rng):
    learner = oco.OGD(oco.Reals(9), eta=50.0)
    with pytest.raises(ValueError, match="eta"):
        oco.run(learner, Squared(scattered(rng, 2000, 9), np.ones(2000)))
    with pytest.raises(ValueError, match="eta"):
        learner.update(sp.csr_array(np.eye(9)[:1] * 1e308))
    assert not learner.weights.any()


@pytest.mark.parametrize("radius", [1e-200, 1e-120, 1.0, 1e120, 1e200])
@pytest.mark.parametrize("step", [1e-90, 0.3, 10.0, 1e6, 1e60])
def test_the_lazy_ball_at_any_radius_and_step(radius, step, rng, small_blocks):
    x = scattered(rng, 600, 3000)
    learner, w = oco.OGD(oco.Ball(3000, radius), eta=step * radius), np.zeros(3000)
    oco.run(learner, x)
    for gradient in x.toarray():
        w -= step * gradient
        w /= max(1, np.linalg.norm(w))
    assert_allclose(learner.weights / radius, w, rtol=1e-9, atol=1e-13 * np.abs(w).max())
    assert learner.domain.contains(learner.weights)


@pytest.mark.parametrize("eta", [1e-4, 0.05, 3.0])
def test_the_lazy_norm_does_not_drift(eta, rng):
    x = scattered(rng, 300_000, 40)
    x.data += 0.5
    lazy, dense = oco.OGD(oco.Ball(40), eta=eta), oco.OGD(oco.Ball(40), eta=eta)
    oco.run(lazy, x), oco.run(dense, x.toarray())
    assert_allclose(lazy.weights, dense.weights, atol=1e-12)
    assert lazy.domain.contains(lazy.weights)


def test_a_restored_ball_continues_with_the_same_bits(rng):
    x, learner = scattered(rng, 2000, 100_000), oco.OGD(oco.Ball(100_000), eta=100.0)
    oco.run(learner, x[:1000])
    twin = pickle.loads(pickle.dumps(learner))
    oco.run(learner, x[1000:]), oco.run(twin, x[1000:])
    assert_array_equal(learner.weights, twin.weights)


@each(NATIVE | {"large-steps": lambda dim: oco.OGD(oco.Ball(dim), eta=1e9)})
def test_rounds_at_a_huge_dimension_allocate_only_for_their_non_zeros(make, rng):
    x, y = scattered(rng, 200, 40), rng.random(200) < 0.5
    columns = np.append(np.arange(39), HUGE - 1)
    wide = sp.csr_array((x.data, columns[x.indices], x.indptr), shape=(200, HUGE))
    small, large = make(40), make(HUGE)
    for learner, rows in ((small, x), (large, wide)):
        oco.run(learner, Logistic(rows, y)[:100])
        tracemalloc.start()
        oco.run(learner, Logistic(rows, y)[100:150])
        for t in range(150, 200):
            learner.update(Logistic(rows, y)[t] if t % 2 else rows[[t]])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**20
    assert_allclose(large.weights[columns], small.weights, rtol=1e-12)


@pytest.mark.parametrize("domain", ["reals", "ball", "l1_ball", "positive_box", "simplex"])
@pytest.mark.parametrize("kind", [Squared, Logistic, oco.losses.Hinge])
def test_regret_on_sparse_losses(domain, kind, rng):
    x, y = table(rng, 200, 8) * [1, 0, 1, 1, 0, 1, 1, 1], np.sign(rng.normal(size=200))
    space, sparse = DOMAINS[domain](8), kind(sp.coo_array(x), y)
    found, expected = assert_same_play(
        lambda: oco.OGD(space, eta=0.01), sparse, kind(x, y), checkpoints=[100, 200]
    )
    assert_allclose(found.regret_curve, expected.regret_curve, rtol=1e-7)
    for best in (found.best, oco.best_in_hindsight(space, sparse)):
        assert space.contains(best.point)
        assert sparse.total(best.point) == pytest.approx(expected.best.loss)


@pytest.mark.parametrize("linear", [False, True])
def test_regret_with_millions_of_empty_columns(linear, rng):
    x, y = scattered(rng, 2000, 30), rng.random(2000) < 0.5
    wide = sp.csr_array((x.data, x.indices * 2**17, x.indptr), shape=(2000, 2**22))
    curves = []
    for rows in (x.toarray(), wide):
        ball, losses = oco.Ball(rows.shape[1]), rows if linear else Logistic(rows, y)
        result = oco.run(oco.OGD(ball), losses, checkpoints=[500, 2000])
        curves.append(
            [*result.regret_curve, result.regret, oco.best_in_hindsight(ball, losses).loss]
        )
    assert_allclose(*curves)


def test_a_best_point_beyond_memory_is_refused(rng):
    losses = Logistic(scattered(rng, 300_000, 2**20), np.ones(300_000))
    with pytest.raises(ValueError, match="GiB"):
        oco.best_in_hindsight(oco.Ball(2**20), losses)


@pytest.mark.parametrize("array", ["data", "indices"])
@pytest.mark.parametrize("place", [0, 1, 4])
def test_regret_notices_overwritten_entries(array, place):
    x = sp.csr_array((np.ones(5), 2 * np.arange(5), np.arange(6)), shape=(5, 10))
    result = oco.run(oco.FTRLProximal(10), Squared(x, np.ones(5)))
    getattr(x, array)[place] += 1
    with pytest.raises(ValueError, match="changed"):
        _ = result.regret
