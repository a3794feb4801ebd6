"""The contract that every learner keeps, as checks that the author of a new one can run.

>>> from ocofast import Hedge
>>> check_learner(lambda dim: Hedge(dim, eta=0.5))

They do not judge how well it learns: `Constant` passes. With pytest, parametrize a test over
`CHECKS` to see each by name.
"""

import copy
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from ocofast._run.play import run
from ocofast._util.checks import Floats
from ocofast.learners.custom import as_learner
from ocofast.losses import Squared
from ocofast.result import Result

Factory: TypeAlias = Callable[[int], Any]

__all__ = ["CHECKS", "check_learner"]

CHECKS: list[Callable[[Factory], None]] = []
DIM = 5


def check_learner(make: Factory) -> None:
    """Run every check on `make(dim)`, which returns a new learner. The first to fail raises."""
    for check in CHECKS:
        try:
            check(make)
        except Exception as error:
            error.add_note(f"in ocofast.testing.{check.__name__}: {check.__doc__}")
            raise


def _check(function: Callable[[Factory], None]) -> Callable[[Factory], None]:
    CHECKS.append(function)
    return function


def _losses(rounds: int = 200) -> Floats:
    """Small enough that any point near the unit ball has a loss in [0, 1] or close to it."""
    return np.random.default_rng(0).integers(1, 64, (rounds, DIM)) / 256


def _run(learner: Any, losses: Any, rng: Any = 0, **options: Any) -> Result:
    return run(learner, losses, record="weights", rng=rng, **options)


def _is_bandit(learner: Any) -> bool:
    return as_learner(learner)._feedback != "full"


def _require(holds: Any, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _assert_same_state(first: Any, second: Any) -> None:
    assert_array_equal(first.weights, second.weights)
    assert_array_equal(_run(first, _losses(20)).weights, _run(second, _losses(20)).weights)


@_check
def check_points_are_in_the_domain(make: Factory) -> None:
    """Every point that is played lies in the domain."""
    learner = as_learner(make(DIM))
    points = _run(learner, _losses()).weights.reshape(-1, DIM)
    _require(learner.domain.contains(points).all(), "a point is outside the domain")


@_check
def check_reading_changes_nothing(make: Factory) -> None:
    """New learners play alike, with no hidden randomness, and reading `weights` is not a move."""
    learner, twin = make(DIM), make(DIM)
    first = np.array(twin.weights)
    expected = _run(learner, _losses(20)).weights
    for _ in range(3):
        assert_array_equal(twin.weights, first)
    assert_array_equal(_run(twin, _losses(20)).weights, expected)


@_check
def check_no_aliasing(make: Factory) -> None:
    """The state shares no memory with a gradient, and no input is written."""
    learner, twin, losses = make(DIM), make(DIM), _losses(3)
    _run(learner, losses[:2])
    _run(twin, losses[:2])
    if not _is_bandit(learner):
        learner.update(losses[2])
        twin.update(_losses(3)[2])
    assert_array_equal(losses, _losses(3))
    losses[...] = np.nan
    as_learner(learner).weights[...] = np.nan  # a user's own may be a plain attribute
    _assert_same_state(learner, twin)


@_check
def check_updates_agree_with_run(make: Factory) -> None:
    """`weights` is the point that `run` plays, and a loop of `update` learns the same."""
    learner, losses, rng = make(DIM), _losses(), np.random.default_rng(0)
    played = np.moveaxis(_run(make(DIM), losses).weights, -2, 0)
    _run(learner, losses[:0], rng)  # which seeds a rule that draws
    for loss, expected in zip(losses, played, strict=True):
        assert_allclose(learner.weights, expected, rtol=1e-8, atol=1e-10)
        if _is_bandit(learner):
            action = np.asarray(learner.select(rng))
            learner.update(action, loss[action] if action.dtype.kind == "i" else action @ loss)
        else:
            learner.update(loss)


@_check
def check_chunks_agree_with_the_whole(make: Factory) -> None:
    """The same rounds in chunks of 1, 7 and 1,000 give the same result."""
    losses = _losses(1200)
    whole = _run(make(DIM), losses)
    for size in (1, 7, 1000):
        chunks = (losses[start : start + size] for start in range(0, len(losses), size))
        assert_allclose(_run(make(DIM), chunks).losses, whole.losses, rtol=1e-8, atol=1e-10)


@_check
def check_copies_continue_alike(make: Factory) -> None:
    """A learner that is pickled or copied halfway continues with the same bits."""
    for pickled in (False, True):
        learner = make(DIM)
        _run(learner, _losses(45))
        twin = pickle.loads(pickle.dumps(learner)) if pickled else copy.deepcopy(learner)
        _assert_same_state(twin, learner)


@_check
def check_bad_data_changes_nothing(make: Factory) -> None:
    """NaN or infinity is a ValueError that names its round, and leaves the learner as it was."""
    for earlier_rounds, poison in ((0, np.nan), (10, np.inf), (10, -np.inf)):
        learner, twin, losses = make(DIM), make(DIM), _losses(1000)
        _run(learner, losses[:earlier_rounds])
        _run(twin, losses[:earlier_rounds])
        losses[700, 2] = poison
        try:
            _run(learner, losses)
        except ValueError as error:
            _require("round 700" in str(error), f"the error does not name round 700: {error}")
        else:
            raise AssertionError(f"{poison} was accepted")
        _assert_same_state(learner, twin)


@_check
def check_interruption_changes_nothing(make: Factory) -> None:
    """An exception from the source of the losses leaves the learner as it was."""

    def interrupted() -> Any:
        yield _losses()
        raise KeyboardInterrupt

    learner, twin = make(DIM), make(DIM)
    _run(learner, _losses(10))
    _run(twin, _losses(10))
    try:
        _run(learner, interrupted())
    except KeyboardInterrupt:
        return _assert_same_state(learner, twin)
    raise AssertionError("the interrupt was swallowed")


@_check
def check_array_layouts(make: Factory) -> None:
    """Any order, stride, byte order or real dtype gives the result of a clean float64 copy."""
    losses = _losses(40)
    unaligned = np.frombuffer(b"\0" + losses.tobytes(), offset=1).reshape(losses.shape)
    backwards = losses[::-1, ::-1].copy()[::-1, ::-1]
    expected = _run(make(DIM), losses).losses
    for layout in (unaligned, backwards, np.asfortranarray(losses), losses.tolist()):
        assert_array_equal(_run(make(DIM), layout).losses, expected)
    for dtype in (">f8", np.float32, np.float16):
        assert_array_equal(_run(make(DIM), losses.astype(dtype)).losses, expected)


@_check
def check_nothing_to_learn(make: Factory) -> None:
    """No rounds, zero losses and equal losses leave the weights valid."""
    learner = as_learner(make(DIM))
    for losses in (np.empty((0, DIM)), np.zeros((40, DIM)), np.full((40, DIM), 0.125)):
        _run(learner, losses)
        _require(np.all(learner.domain.contains(learner.weights)), "invalid weights")


@_check
def check_threads_change_nothing(make: Factory) -> None:
    """1, 2 and 5 threads give the same bits."""
    losses = _losses(20_000)
    expected = _run(make(DIM), losses, threads=1)
    for threads in (2, 5):
        result = _run(make(DIM), losses, threads=threads)
        assert_array_equal(result.weights, expected.weights)
        assert_array_equal(result.total_loss, expected.total_loss)


@_check
def check_bound_holds(make: Factory) -> None:
    """Where there is a bound, regret is within it."""
    x = _losses()
    zigzag = np.where(np.arange(len(x))[:, None] % 2, x[0], x[0, ::-1])
    for losses in (x, zigzag, 40 * (x - 0.125), Squared(x, x[:, 0] - x[:, 1])):
        if (
            not _is_bandit(learner := make(DIM))
            and (result := _run(learner, losses)).bound is not None
        ):
            _require(np.all(result.regret <= result.bound + 1e-9), f"the bound fails: {result}")
