"""The C interface: through ctypes, and through the three examples as their users build them."""

import gc
import importlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from catalogue import BANDITS, BATCHES, DOMAINS, LEARNERS, pairs
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import capi, reference, testing
from ocofast._ffi import functions

EXAMPLES = Path(__file__).parents[1] / "examples" / "extending"
PACKAGE = Path(oco.__file__).parent
CLOSE = {"rtol": 1e-8, "atol": 1e-10}


def test_every_language_has_every_function_and_status():
    header = (Path(oco.get_include()) / "ocofast.h").read_text()
    declarations, names = (PACKAGE / "capi.pxd").read_text(), set(capi.__pyx_capi__)
    assert set(re.findall(r"^cdef \S+ (\w+)\(", declarations, re.M)) == names
    assert set(re.findall(r"\(\*ocofast_(\w+)\)", header)) == names
    assert set(re.findall(r"LOAD_\((\w+)\)", header)) == {*names, "name"}
    jittable = {name for name, value in vars(capi).items() if isinstance(value, functions.Jittable)}
    assert jittable == names - {"open_handle", "close_handle", "check"}

    constants = {name: str(value) for name, value in vars(capi).items() if type(value) is int}
    assert dict(re.findall(r"^    (\w+) = (\d+)", declarations, re.M)) == constants
    assert dict(re.findall(r"OCOFAST_(\w+) (?:= )?(\d+)", header)) == constants


def test_header_has_the_signatures_that_the_engine_exports():
    header = " ".join((Path(oco.get_include()) / "ocofast.h").read_text().split())
    declared = re.findall(r"static (\w+ \*?)\(\*ocofast_(\w+)\)\((.*?)\);", header)
    assert len(declared) == len(capi.__pyx_capi__)
    for result, name, parameters in declared:
        kinds = re.sub(r"const (\w+)", r"\1 const", re.sub(r" ?\w+(?=,|$)", "", parameters))
        assert functions._name_of(capi.__pyx_capi__[name]).decode() == f"{result}({kinds})"


@pytest.mark.parametrize("dim", [1, 2, 7, 12, 13, 200])
def test_projections_match_the_reference(dim, rng):
    x, lower = 3 * rng.standard_normal(dim), -rng.random(dim)
    for function, parameters, domain in [
        (capi.project_simplex, (), reference.Simplex(dim)),
        (capi.project_scaled_simplex, (2.5,), reference.Simplex(dim, 2.5)),
        (
            capi.project_capped_simplex,
            (1 - lower, 0.9 * dim),
            reference.CappedSimplex(dim, 1 - lower, 0.9 * dim),
        ),
        (capi.project_ball, (0.5,), reference.Ball(dim, 0.5)),
        (capi.project_l1_ball, (0.5,), reference.L1Ball(dim, 0.5)),
        (capi.project_box, (lower, np.full(dim, np.inf)), reference.Box(lower, np.inf)),
    ]:
        out, in_place = np.empty(dim), x.copy()
        assert function(x, out, *parameters) == function(in_place, in_place, *parameters) == capi.OK
        assert_allclose(out, domain.project(x), **CLOSE)
        assert function(np.append(x[1:], np.nan), out, *parameters) == capi.BAD_DATA
        assert function(x, np.empty(dim + 1), *parameters) == capi.BAD_ARGUMENT
        assert_array_equal(out, in_place)


def test_senseless_arguments_are_refused():
    x, handle = np.ones(2), capi.Handle(oco.Hedge(2))
    statuses = [capi.project_ball(x, x, radius) for radius in (0.0, -1.0, np.nan, np.inf)]
    statuses += [capi.project_box(x, x, lower * x, np.inf * x) for lower in (np.nan, np.inf)]
    statuses += [capi.project_box(x, x, x, -x), capi.project_simplex(x[:0], x[:0])]
    statuses += [capi.project_capped_simplex(x, x, c * x, 1.0) for c in (0.4, -1, np.nan)]
    statuses += [capi.update(handle, x[:1]), capi.get_weights(handle, np.empty(3))]
    statuses += [capi.play(handle, x, x), capi._update(None, x.ctypes.data, 2)]
    statuses += [capi._update(handle._address, None, 2)]
    assert set(statuses) == {capi.BAD_ARGUMENT}
    assert capi.select_action(handle, x[:1]) == capi.WRONG_FEEDBACK
    assert capi.update(capi.Handle(oco.Exp3(2)), x) == capi.WRONG_FEEDBACK
    for wrong in ([1.0, 1.0], np.ones(2, np.float32), np.ones(4)[::2], np.broadcast_to(x, 2)):
        with pytest.raises(TypeError, match="out must be"):
            capi.project_simplex(x, wrong)
    with pytest.raises(TypeError, match="handle must be a Handle"):
        capi.update(oco.Hedge(2), x)
    with pytest.raises(TypeError, match="must be a learner"):
        capi.Handle("Hedge")


@pytest.mark.parametrize(("name", "domain"), pairs(LEARNERS))
def test_any_learner_plays_as_in_run(name, domain, rng):
    for dim in (1, 10, 64, 65) if not name.startswith("ONS") else (3,):
        learner, twin = (LEARNERS[name][0](oco, DOMAINS[domain](dim)) for _ in range(2))
        losses, handle = rng.standard_normal((40, dim)), capi.Handle(learner)
        expected = oco.run(twin, losses, record="weights")
        weights, paid = np.empty((40, dim)), np.empty((40, 1))
        for t in range(40):
            assert capi.get_weights(handle, weights[t]) == capi.OK
            if t % 9 == 8:  # nothing that a handle keeps may go stale
                paid[t] = oco.run(learner, losses[t : t + 1]).total_loss
            else:
                assert capi.play(handle, losses[t], paid[t]) == capi.OK
        assert_allclose(weights, expected.weights, **CLOSE)
        assert_allclose(paid[:, 0], expected.losses, **CLOSE)

        before = pickle.dumps(learner)
        for poison in (np.nan, np.inf):
            assert capi.update(handle, np.append(losses[0, 1:], poison)) == capi.BAD_DATA
        assert pickle.dumps(learner) == before
        restored = pickle.loads(before)
        for loss in losses[:5]:
            assert capi.update(handle, loss) == capi.OK
            restored.update(loss)
        assert_array_equal(learner.weights, restored.weights)
        assert learner.rounds == 45


def test_an_overflow_in_the_state_is_undone():
    learner = oco.OGD(oco.Reals(2), eta=1e300)
    handle = capi.Handle(learner)
    with pytest.raises(ValueError, match="eta"):
        capi.check(capi.update(handle, np.array([1.0, 1e10])), handle)
    assert (learner.rounds, learner.weights.tolist()) == (0, [0, 0])


@pytest.mark.parametrize(("name", "domain"), [p for p in pairs(BATCHES) if p[0] not in BANDITS])
def test_a_batch_takes_one_gradient_or_one_each(name, domain, rng):
    batch, twin = (BATCHES[name][0](DOMAINS[domain](5), np.array([0.1, 0.2, 0.3])) for _ in "ab")
    handle, weights, paid = capi.Handle(batch), np.empty((3, 5)), np.empty(3)
    assert (capi.members(handle), capi.dimension(handle)) == (3, 5)
    for shape in [(5,), (3, 5)] * 2:
        gradient = rng.random(shape)
        assert capi.play(handle, gradient, paid) == capi.OK
        assert_allclose(paid, (twin.weights * gradient).sum(axis=1), **CLOSE)
        oco.run(twin, gradient[..., None, :])
    assert capi.get_weights(handle, weights) == capi.OK
    assert_allclose(weights, twin.weights, **CLOSE)


@pytest.mark.parametrize(
    "make",
    [lambda: oco.Exp3(3), lambda: oco.Exp3(3, [0.1, 0.2]), lambda: oco.BanditGD(oco.Ball(3))],
)
def test_a_bandit_draws_and_learns_as_in_python(make, rng):
    twin, handle, draws = make(), capi.Handle(bandit := make(), rng=5), np.random.default_rng(5)
    for _ in range(10):
        expected, losses = twin.select(draws), rng.random(twin.weights.shape[:-1])
        action = np.empty(np.size(expected))
        assert capi.select_action(handle, action) == capi.OK
        assert_array_equal(action, np.ravel(expected))
        assert capi.update_bandit(handle, action, np.ravel(losses)) == capi.OK
        twin.update(expected, losses)
    assert_array_equal(bandit.weights, twin.weights)
    assert capi.select_action(handle, action) == capi.OK
    with pytest.raises(ValueError, match="loss_range"):
        capi.check(capi.update_bandit(handle, action, np.ravel(losses) + 2), handle)
    assert_array_equal(bandit.weights, twin.weights)


def test_a_leader_may_be_diverted_while_a_handle_is_open():
    learner = oco.FTL(oco.Box(-9, 9))
    handle = capi.Handle(learner)
    assert capi.update(handle, np.ones(1)) == capi.OK
    learner.update(oco.losses.SquaredDistance([[5.0]]))
    assert capi.update(handle, np.ones(1)) == capi.OK
    assert_allclose(learner.weights, [3.0])


def test_a_handle_keeps_its_learner_alive_and_no_longer():
    handle = capi.Handle(learner := oco.Hedge(2))
    alive = weakref.ref(learner)
    del learner
    gc.collect()
    assert alive() is not None
    del handle
    assert alive() is None


def test_a_callback_may_read_but_not_change_its_learner():
    learner, seen = oco.Hedge(2), np.empty(2)
    handle = capi.Handle(learner)

    def adversary(t, w):
        assert capi.get_weights(handle, seen) == capi.OK
        assert_array_equal(seen, w)
        capi.check(capi.update(handle, w), handle)

    with pytest.raises(RuntimeError, match="callback cannot change"):
        oco.run(learner, oco.losses.Adversary(adversary, 1))


@pytest.fixture(scope="module", params=["c", "cython", "numba"])
def example(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / request.param
    shutil.copytree(EXAMPLES / request.param, folder)
    if request.param != "numba":
        request.getfixturevalue("compiler")
        command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), "CFLAGS": "-O0"}
        subprocess.run(command, cwd=folder, env=environment, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module(f"from_{request.param}")


def test_example_projects(example):
    example.project(x := np.array([0.9, 0.6, -np.inf]))
    assert_allclose(x, [0.65, 0.35, 0])
    with pytest.raises(ValueError, match="not finite"):
        example.project(np.array([np.nan]))


@pytest.mark.parametrize("library", [oco, reference])
def test_example_plays(example, library, rng):
    losses = rng.random((100, 10))
    expected = reference.run(reference.Hedge(10, 0.3), losses).total_loss
    assert_allclose(example.total_loss(library.Hedge(10, 0.3), losses), expected)
    losses[60, 3] = np.nan
    with pytest.raises(ValueError, match="finite"):
        example.total_loss(learner := library.Hedge(10, 0.3), losses)
    assert learner.rounds == 60
    with pytest.raises(TypeError, match="bandit"):
        example.total_loss(oco.Exp3(10), losses)


def test_example_defines_a_rule_and_a_loss(example, rng):
    if example.__name__ == "from_numba":
        pytest.skip("Numba's are those of ocofast.jit")
    from scipy.optimize import least_squares

    x, y = rng.standard_normal((50, 3)), 2 * rng.standard_normal(50)
    ball, w, velocity = oco.Ball(3, 0.5), np.zeros(3), np.zeros(3)
    for row, outcome in zip(x, y, strict=True):
        velocity = 0.5 * velocity + np.clip(row @ w - outcome, -1, 1) * row
        w = ball.project(w - 0.1 * velocity)
    batch, losses = pickle.loads(
        pickle.dumps((example.Momentum(ball, beta=[0.9, 0.5]), example.Huber(x, y)))
    )
    oco.run(batch, losses)
    assert_allclose([batch.weights[1], batch.state["velocity"][1]], [w, velocity], **CLOSE)
    expected = least_squares(lambda w: x @ w - y, w, loss="huber", ftol=1e-14).cost
    assert_allclose(oco.best_in_hindsight(oco.Reals(3), losses).loss, expected, rtol=1e-8)
    testing.check_learner(lambda dim: example.Momentum(oco.Simplex(dim)))
    with pytest.raises(ValueError, match="Momentum returned the status 1 after round 0"):
        oco.run(example.Momentum(ball, beta=1), x)
    with pytest.raises(TypeError, match=r"capsule named 'ocofast\.rule'"):
        capi.rule(capi.__pyx_capi__["update"], "module.Class")


def test_example_raises_what_a_callback_raised(example):
    learner = oco.OGD(oco.ConvexSet(lambda x: {0.0: x}[x[0]], 1), 1.0)
    with pytest.raises(KeyError):
        example.total_loss(learner, np.ones((1, 1)))


def test_threads_without_the_gil_lose_no_update(example):
    learner, rows = oco.OGD(oco.Reals(3), eta=1.0), np.ones((20_000, 3))
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(example.total_loss, learner, rows) for _ in range(3)]
        for _ in range(10):
            oco.run(learner, rows[:2000])
    assert all(job.result() < 0 for job in jobs)
    assert_array_equal(learner.weights, np.full(3, -80_000))


def test_numba_compiles_every_function():
    numba = pytest.importorskip("numba")

    def everything(learner, bandit, x):
        out, paid = np.empty((8, 2)), np.empty(1)
        statuses = (
            capi.project_simplex(x, out[0]),
            capi.project_scaled_simplex(x, out[1], 2),
            capi.project_ball(x, out[2], 0.5),
            capi.project_l1_ball(x, out[3], radius=0.5),
            capi.project_box(x, out[4], -x / 2, x / 2),
            capi.update(learner, x),
            capi.play(learner, x, paid),
            capi.get_weights(learner, out[5]),
            capi.select_action(bandit, out[6, :1]),
            capi.update_bandit(bandit, out[6, :1], x[:1]),
            capi.get_weights(bandit, out[6]),
        )
        out[7] = capi.members(learner), capi.dimension(learner)
        return max(statuses), out, learner

    def played(function):
        learner, bandit = capi.Handle(oco.Hedge(2, 1.0)), capi.Handle(oco.Exp3(2), rng=0)
        references = sys.getrefcount(learner)
        status, out, returned = function(learner, bandit, np.array([0.9, 0.6]))
        gc.collect()  # what compiling left behind
        gained = sys.getrefcount(learner) - references
        assert (status, returned, gained) == (capi.OK, learner, 1)
        return out

    assert_array_equal(played(numba.njit(everything)), played(everything))
    with pytest.raises(numba.TypingError, match="x must be a C-contiguous float64"):
        numba.njit(lambda x: capi.project_simplex(x, np.empty(2)))(np.ones(2, np.float32))
