"""Interrupts, shared learners, re-entry, fork and leaks."""

import _thread
import gc
import multiprocessing
import os
import signal
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ocofast as oco

ENDLESS = np.broadcast_to([0.25, 0.5, 0.75], (10**13, 3))
HARD_GAME = np.random.default_rng(0).random((200, 200))


@contextmanager
def pressing_ctrl_c():
    """Again and again, as a user would: Python drops an interrupt that lands in a finalizer."""
    done = threading.Event()

    def press():
        done.wait(0.1)
        while not done.is_set():
            _thread.interrupt_main()
            done.wait(10)

    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        yield
    finally:
        done.set()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(
    "work",
    [
        lambda learner: oco.run(learner, ENDLESS, record="totals"),
        lambda learner: oco.simulate(learner, oco.streams.Uniform(), rounds=10**13, replicas=64),
        lambda learner: oco.solve_game(HARD_GAME, tol=1e-300, max_rounds=10**13),
        lambda learner: oco.self_play([learner, learner], np.eye(3), 10**13),
    ],
    ids=["run", "simulate", "solve_game", "self_play"],
)
def test_ctrl_c_ends_endless_work(work):
    learner = oco.Hedge(3)
    learner.update([1, 0, 2])
    before = learner.weights
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        work(learner)
    assert_array_equal(learner.weights, before)
    assert learner.rounds == 1


def test_an_error_in_a_projection_undoes_the_run():
    calls = iter(range(6))
    learner = oco.OGD(oco.ConvexSet(lambda x: x + 0 / (5 - next(calls)), 2), eta=1.0)
    learner.update([1, 1])
    with pytest.raises(ZeroDivisionError):
        oco.run(learner, np.ones((10, 2)))
    assert_array_equal(learner.weights, [-1, -1])


@pytest.mark.parametrize("dim", [2, 3000])
def test_threads_that_share_a_learner_lose_no_update(dim):
    learner, gradient = oco.OGD(oco.Reals(dim), eta=1.0), np.ones(dim)

    def work(_):
        for _ in range(100):
            learner.update(gradient)
            learner.update(gradient.astype(int))
            oco.run(learner, [gradient] * 3)
            assert np.ptp(learner.weights) == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert learner.rounds == 2000
    assert_array_equal(learner.weights, -2000 * gradient)


def test_concurrent_runs_share_the_helper_threads(rng):
    x = rng.random((40_000, 8))

    def total(_):
        return oco.run(oco.Hedge(8, eta=0.1), x, threads=3).total_loss

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(total, range(40))) == {total(None)}


def test_a_callback_may_read_its_learner_but_not_change_it():
    learner = oco.Hedge(2, eta=1.0)
    oco.run(learner, oco.losses.Adversary(lambda t, w: learner.copy().weights - learner.weights, 3))
    for change in (lambda w: learner.update(w), lambda w: oco.run(learner, [w])):
        with pytest.raises(RuntimeError, match="callback"):
            oco.run(learner, oco.losses.Adversary(lambda t, w, change=change: change(w), 3))
    assert learner.rounds == 3


def threaded_total(_=None):
    x = np.random.default_rng(0).random((50_000, 8))
    return oco.run(oco.Hedge(8, eta=0.1), x, threads=2).total_loss


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_after_threads():
    expected = threaded_total()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(threaded_total, range(4)).get(timeout=120) == [expected] * 4


def in_a_child(work):
    """What `work` returns or raises in a forked child, and on a new thread there, which may be
    given the identity of one that the fork ended."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def report():
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(work)
            sender.send(outcome.exception() or outcome.result())

    (child := context.Process(target=report)).start()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("nested", [False, True])
def test_a_child_has_the_learner_as_it_was_before_another_threads_run(nested):
    learner = oco.Ensemble([oco.Hedge(2), oco.OGD(oco.Simplex(2))]) if nested else oco.Hedge(2)
    learner.update([0.0, 1.0])
    before, halfway, forked = learner.copy(), threading.Event(), threading.Event()

    def chunks():
        yield np.tile([1.0, 0.0], (50, 1))
        yield np.eye(2)
        halfway.set()
        forked.wait()

    def go_on(learner):
        learner.update([0.3, 0.0])
        return learner.rounds, learner.weights.tolist()

    (thread := threading.Thread(target=oco.run, args=(learner, chunks()))).start()
    try:
        halfway.wait()
        assert in_a_child(lambda: go_on(learner)) == go_on(before)
    finally:
        forked.set()
        thread.join()
    assert learner.rounds == 53


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_undoes_an_update_that_the_fork_cut_short():
    armed, halfway, forked = threading.Event(), threading.Event(), threading.Event()

    def project(w):
        if armed.is_set():
            halfway.set()
            forked.wait()
        return w

    learner = oco.OGD(oco.ConvexSet(project, 2), 0.1)
    armed.set()
    (thread := threading.Thread(target=learner.update, args=(np.ones(2),))).start()
    try:
        halfway.wait()
        weights = in_a_child(lambda: learner.weights)
    finally:
        forked.set()
        thread.join()
    assert_array_equal(weights, [0, 0])


def churn(times):
    gradient, spoiled = np.ones(3), np.full(3, np.nan)
    for _ in range(times):
        learner = oco.Hedge(3, eta=0.1)
        learner.update(gradient)
        assert oco.run(learner, learner.weights[None]).bound is None
        try:
            learner.update(spoiled)
        except ValueError:
            continue


def test_nothing_leaks():
    churn(100)
    tracemalloc.start()
    churn(3000)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3000 * 8  # less than a word for each turn

    gradient = np.ones(3)
    references = sys.getrefcount(gradient)
    oco.Hedge(3).update(gradient)
    assert sys.getrefcount(gradient) == references


def test_a_learner_that_its_projection_refers_to_is_collected():
    holder = []
    holder.append(oco.OGD(oco.ConvexSet(lambda x, holder=holder: x, 2), eta=1.0))
    alive = weakref.ref(holder[0])
    del holder
    gc.collect()
    assert alive() is None
