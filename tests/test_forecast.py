"""The combiner's contract, for every kind of learner that it plays."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import reference
from ocofast.forecast import Combiner

N = 5
UNIFORM = np.full(N, 1 / N)
WITH_SLEEPERS = {
    "default": lambda **terms: Combiner(**terms),
    "default-linear": lambda **terms: Combiner(convex=False, **terms),
    "MLPoly": lambda **terms: Combiner(oco.MLPoly(N), **terms),
    "BOA-plain": lambda **terms: Combiner(oco.BOA(N, 0.1), gradient=False, **terms),
    "Hedge": lambda **terms: Combiner(oco.Hedge(N), **terms),
    "ONS": lambda **terms: Combiner(oco.ONS(oco.Simplex(N)), **terms),
    "Python": lambda **terms: Combiner(reference.FixedShare(N, 0.1, 0.05), **terms),
    "exact": lambda **terms: Combiner(oco.FTRL(oco.Simplex(N), eta=0.1, exact=True), **terms),
    "Ensemble": lambda **terms: Combiner(
        oco.Ensemble([oco.Hedge(N, [0.01, 0.1, 1]), reference.MLPoly(N)]), **terms
    ),
}
COMBINERS = WITH_SLEEPERS | {
    "ridge": lambda **terms: Combiner(oco.FTRL(oco.Reals(N), eta=1, exact=True), **terms),
    "OGD": lambda **terms: Combiner(oco.OGD(oco.Reals(N), 1e-3, start=UNIFORM), **terms),
}
every_combiner = pytest.mark.parametrize("name", COMBINERS)
blocks = pytest.mark.parametrize("block", [1, 4])


def series(rng, rounds=30, n=N):
    signal = 5 + np.sin(np.arange(rounds) / 3)
    x = signal[:, None] + rng.normal(size=(rounds, n)) * np.linspace(0.3, 2, n)
    return x, signal + 0.3 * rng.normal(size=rounds)


def with_gaps(rng, name):
    """Missing outcomes, a round with nobody awake and, for those that take them, sleepers."""
    x, y = series(rng)
    awake = np.ones(x.shape)
    if name in WITH_SLEEPERS:
        awake[10:] = rng.choice([0, 0.4, 1, 1], size=awake[10:].shape)
        x[12::5, 0] = np.nan
    x[7], y[[2, 14]] = np.nan, np.nan
    return x, y, awake


@every_combiner
@blocks
def test_no_forecast_depends_on_an_outcome_not_yet_known(rng, name, block):
    x, y, awake = with_gaps(rng, name)
    honest = COMBINERS[name](block=block).run(x, y, awake)
    for start in (0, 4, 16):
        other = np.concatenate([y[:start], y[start:] + 3 * rng.normal(size=len(y) - start)])
        result, seen = COMBINERS[name](block=block).run(x, other, awake), start + block
        assert_array_equal(result.predictions[:seen], honest.predictions[:seen])
        assert_array_equal(result.weights[:seen], honest.weights[:seen])
        assert np.nanmax(abs(result.predictions - honest.predictions)) > 1e-3


@every_combiner
@blocks
def test_chunks_pickles_and_live_use_agree_with_one_run(rng, name, block):
    x, y, awake = with_gaps(rng, name)
    whole, chunked, live = (COMBINERS[name](block=block) for _ in range(3))
    expected, parts, singles = whole.run(x, y, awake).predictions, [], []
    for rows in np.split(np.arange(len(y)), [0, 1, 3, 10, 21]):
        mask = awake[rows] if (awake[rows] < 1).any() else None
        parts.append(chunked.run(x[rows], y[rows], mask, record="predictions").predictions)
        chunked = pickle.loads(pickle.dumps(chunked))
    for t in range(len(y)):
        singles.append(live.predict(x[t], awake[t]))
        live = live.copy() if t % 7 == 0 else live
        live.update(y[t])
    assert_allclose(np.concatenate(parts), expected, 1e-9)
    assert_allclose(singles, expected, 1e-9)
    assert_allclose([chunked.weights, live.weights], [whole.weights] * 2, 0, 1e-8)


@every_combiner
def test_predicting_a_block_is_running_with_that_block(rng, name):
    x, y, awake = with_gaps(rng, name)
    live, found = COMBINERS[name](), []
    for rows in np.split(np.arange(len(y)), 5):
        live.predict(x[:2] + 1)  # it leaves no trace
        found.append(live.predict(x[rows], awake[rows]))
        live.update(y[rows])
    expected = COMBINERS[name](block=6).run(x, y, awake).predictions
    assert_allclose(np.concatenate(found), expected, 1e-9)


@every_combiner
@blocks
def test_the_weights_are_those_that_made_the_forecast(rng, name, block):
    x, y, awake = with_gaps(rng, name)
    combiner = COMBINERS[name](block=block)
    result = combiner.run(x, y, awake)
    asleep = np.isnan(x) | (awake == 0)
    anybody = ~asleep.all(axis=1)
    assert not result.weights[asleep].any()
    assert_array_equal(np.isnan(result.predictions), ~anybody)
    assert_allclose(np.nansum(result.weights * x, axis=1)[anybody], result.predictions[anybody])
    assert combiner.predict(x[0]) == pytest.approx(combiner.weights @ x[0], rel=1e-12)


@every_combiner
def test_rounds_without_an_outcome_or_a_forecast_teach_nothing(rng, name):
    x, y, awake = with_gaps(rng, name)
    kept = ~np.isnan(y) & ~(np.isnan(x) | (awake == 0)).all(axis=1)
    without = COMBINERS[name]().run(x[kept], y[kept], awake[kept])
    assert_allclose(COMBINERS[name]().run(x, y, awake).predictions[kept], without.predictions, 1e-9)


@every_combiner
@blocks
def test_a_failed_call_names_the_round_and_changes_nothing(rng, name, block):
    x, y = series(rng)
    combiner = COMBINERS[name](block=block)
    combiner.run(x[:6], y[:6])
    twin = copy.deepcopy(combiner)
    for t in (17, 29):
        faulty = x.copy()
        faulty[t, 2] = np.inf
        with pytest.raises(ValueError, match=rf"experts .* round {t} holds inf"):
            combiner.run(faulty, y)
    with pytest.raises(ValueError, match=r"overflow by round"):
        combiner.run(x, np.where(np.arange(30) == 9, 1e200, y))
    assert_array_equal(combiner.run(x, y).weights, twin.run(x, y).weights)


@pytest.mark.parametrize("gradient", [True, False])
@pytest.mark.parametrize("terms", [{}, {"loss": "absolute"}, {"loss": "pinball", "quantile": 0.8}])
@pytest.mark.parametrize(
    "make",
    [
        lambda lib: lib.Hedge(N, 0.2),
        lambda lib: lib.Hedge(N),
        lambda lib: lib.FixedShare(N, 0.2, 0.1),
        lambda lib: lib.OGD(lib.Simplex(N), 0.05, decay=0.5),
    ],
)
def test_the_kernel_treats_sleepers_as_python_does(rng, make, terms, gradient):
    x, y, awake = with_gaps(rng, "Hedge")
    compiled, plain = (
        Combiner(make(lib), gradient=gradient, **terms).run(x, y, awake) for lib in (oco, reference)
    )
    assert_allclose(compiled.weights, plain.weights, 0, 1e-10)


@pytest.mark.parametrize(
    "learner",
    [
        oco.MLPoly(N),
        oco.FTL(oco.Simplex(N)),
        oco.OGD(oco.Ball(N), 0.01),
        oco.Ensemble([oco.Hedge(N, [0.01, 0.1]), oco.BOA(N)]),
        oco.Ensemble([oco.FTRL(oco.Reals(N), eta=[0.1, 1], exact=True)], oco.MLPoly(2)),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_it_is_run_on_a_copy_and_a_block_holds_the_weights(rng, learner):
    x, y = series(rng)
    by_rounds, by_blocks = (Combiner(learner, block=block).run(x, y) for block in (1, 4))
    assert learner.rounds == 0
    expected = oco.run(learner.copy(), oco.losses.Squared(x, y), record="weights").weights
    assert_allclose(by_rounds.weights, expected, 0, 1e-9)
    assert_allclose(by_blocks.weights, expected[np.arange(len(y)) // 4 * 4], 0, 1e-9)


def test_idle_rounds_do_not_age_the_members_of_a_batch(rng):
    x, y, awake = with_gaps(rng, "Hedge")

    def forecasts(learners):
        combiner = Combiner(oco.Ensemble(learners))
        return [combiner.run(x, y, awake).predictions for _ in range(2)]

    apart = [oco.OGD(oco.Simplex(N), eta, decay=0.5) for eta in (0.01, 0.1, 0.3)]
    batch = oco.OGD(oco.Simplex(N), [0.01, 0.1, 0.3], decay=0.5)
    assert_allclose(forecasts(batch), forecasts(apart), 1e-12)


@pytest.mark.parametrize("block", [1, 2])
def test_a_sleeping_leader_leaves_the_others_their_order(block):
    combiner = Combiner(oco.Hedge(3, eta=1.0), gradient=False, block=block)
    combiner.run([[0, 100, 100], [0, 0, 1]], [0, 0])
    weights = combiner.run([[np.nan, 1, 2]], [0]).weights[0]
    assert_allclose(weights, [0, 1 / (1 + np.exp(-1)), 1 / (1 + np.e)])


def test_an_expert_forgets_nothing_in_its_sleep():
    x, y = series(np.random.default_rng(0), 3000)
    x[20:-1, -1] = np.nan
    assert Combiner(oco.BOA(N, forget=0.25)).run(x, y).weights[-1, -1] < 0.2


def test_inputs_are_not_kept(rng):
    x, y = series(rng)
    combiner, twin = Combiner(block=4), Combiner(block=4)
    for each, scratch in ((combiner, x.copy()), (twin, x)):
        each.run(scratch[:6], y[:6])
        each.predict(scratch[6:8])
        if each is combiner:
            scratch[:] = 0
        each.update(y[6:8])
    assert_array_equal(combiner.weights, twin.weights)


def test_a_long_run_is_read_in_steps(rng):
    x, y = series(rng, 9000, 8)
    whole, halves = Combiner(block=7), Combiner(block=7)
    result = whole.run(x.astype(">f8"), y)
    parts = [halves.run(x[rows], y[rows]).weights for rows in (slice(4000), slice(4000, None))]
    assert_allclose(result.weights, np.concatenate(parts), 0, 1e-12)
    assert result.summary().scores[0].rounds == 9000


def test_threads_may_share_a_combiner(rng):
    x, y = series(rng)
    shared, alone = Combiner(), Combiner()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.run(x, y), range(20)))
    alone.run(np.tile(x, (20, 1)), np.tile(y, 20))
    assert_allclose(shared.weights, alone.weights, 0, 1e-12)


def test_a_failed_first_call_does_not_settle_the_number_of_experts():
    combiner = Combiner()
    with pytest.raises(ValueError, match="round 0"):
        combiner.run([[1, np.inf]], [1])
    assert combiner.weights is None
    assert combiner.predict([1, 2, 6]) == pytest.approx(3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Combiner(loss="huber"), ValueError, "loss must be one of"),
        (lambda: Combiner(loss="pinball"), ValueError, "needs a quantile"),
        (lambda: Combiner(loss="pinball", quantile=1), ValueError, "quantile"),
        (lambda: Combiner(quantile=0.5), ValueError, "quantile is for"),
        (lambda: Combiner(block=0), ValueError, "block"),
        (lambda: Combiner(block=1.5), TypeError, "block"),
        (lambda: Combiner("MLPoly"), TypeError, "learner"),
        (lambda: Combiner(oco.Exp3(2)), ValueError, "bandit"),
        (lambda: Combiner(oco.Hedge(2, [1, 2])), ValueError, "Ensemble"),
        (lambda: Combiner().update(1), ValueError, "predict first"),
        (lambda: Combiner().run([1, 2], [1, 2]), ValueError, r"\(2,\)"),
        (lambda: Combiner().run([[1, 2]], [1, 2]), ValueError, r"\(1, 2\).*\(2,\)"),
        (lambda: Combiner().run([[1, 2]], [np.inf]), ValueError, "y must .* round 0"),
        (lambda: Combiner().run([["a", "b"]], [1]), TypeError, "experts"),
        (lambda: Combiner().run([[1, 2]], [1], [[1, 2]]), ValueError, "awake .* round 0"),
        (lambda: Combiner().run([[1, 2]], [1], [[1, np.nan]]), ValueError, "awake"),
        (lambda: Combiner().run([[1, 2]], [1], [1, 1, 1]), ValueError, "awake has shape"),
        (lambda: Combiner().run([[1, 2]], [1], record="all"), ValueError, "record"),
        (lambda: Combiner(oco.BOA(3)).run(np.ones((3, 2)), [1] * 3), ValueError, "transposed"),
        (lambda: COMBINERS["ridge"]().predict([np.nan, 1, 1, 1, 1]), ValueError, "sleep"),
    ],
)
def test_bad_input_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_saved_state_is_checked(rng):
    combiner = Combiner(block=4)
    combiner.run(*series(rng))
    _, _, state = combiner.__reduce__()
    for change, words in (({"format": 99}, "upgrade"), ({"count": 4}, "damaged")):
        with pytest.raises(ValueError, match=words):
            Combiner().__setstate__(state | change)


def test_the_applications_load_on_first_use_and_without_pandas():
    script = """
import sys, ocofast as oco
assert not {"ocofast.forecast", "ocofast.portfolio"} & set(sys.modules)
oco.forecast.Combiner().run([[1, 2]], [1]).summary()
repr(oco.portfolio.backtest(oco.Hedge(2), [[1, 2]]))
assert not {"pandas", "polars"} & set(sys.modules) and not hasattr(oco, "forecasts")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
