"""The projections, and any learner, for compiled callers.

Cython cimports this module and C includes `ocofast.h`. The functions here are the same ones on
contiguous float64 arrays, for Numba's `@njit` as well as for Python. Each returns a status.

>>> import numpy as np
>>> from ocofast import Hedge
>>> handle, weights = Handle(Hedge(2, eta=np.log(3))), np.empty(2)
>>> check(update(handle, np.array([0.0, 1.0])) or get_weights(handle, weights), handle)
>>> weights.round(12)
array([0.75, 0.25])
>>> project_simplex(np.array([np.nan, 1.0]), weights) == BAD_DATA
True
"""

import math
import threading
from collections.abc import Mapping
from typing import Any, Final, NoReturn

from ocofast._compiled import engine
from ocofast._ffi import Out
from ocofast._ffi.functions import address_in, exported, jittable
from ocofast._run.play import run
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.definitions import Definition
from ocofast.learners.actions import Waiting
from ocofast.learners.compiled import Layout, Shape, rule_class
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.losses.compiled import Compiled

__pyx_capi__ = engine.__pyx_capi__  # where Cython and ocofast.h look for the functions

API_VERSION: Final = engine.API_VERSION
OK, BAD_ARGUMENT, BAD_DATA, WRONG_FEEDBACK, NO_MEMORY, PYTHON_ERROR = range(6)

_ERRORS = {
    BAD_ARGUMENT: (ValueError, "an array is absent or of the wrong size, or the domain is invalid"),
    BAD_DATA: (ValueError, "the data is not finite, is out of range, or overflows"),
    WRONG_FEEDBACK: (
        TypeError,
        "a bandit, and only a bandit, takes select_action and update_bandit",
    ),
    NO_MEMORY: (MemoryError, "ocofast ran out of memory"),
    PYTHON_ERROR: (RuntimeError, "the learner raised an exception"),
}


class Handle(engine.Link):
    """A learner, as compiled code sees it. The handle keeps it alive, and shares its lock.

    Args:
        learner: any learner, which is not copied.
        rng: a seed or a NumPy `Generator`, for a bandit's `select_action` and a rule that draws.
    """

    def __init__(self, learner: AnyLearner, rng: Any = None) -> None:
        played: Any = as_learner(learner)
        draws = played._feedback != "full" or played._takes_seed
        generator = checks.generator(rng) if draws else None
        if rng is not None:
            played._read(played._seed, [generator])
        self._attach(played, math.prod(played._action_shape))
        self._learner, self._rng = played, generator
        size = self._members * math.prod(played._action_shape)
        self._actions = Waiting(max(1000, 2**22 // (size + 32)))  # about 32 MiB of them
        self._lock = threading.Lock()

    @property
    def _address(self) -> int:
        return id(self)

    def _each_member(self, values: Floats, *shape: int) -> Floats:
        return values.reshape((self._members, *shape) if self._learner._batch else shape)

    # The engine calls these with two arrays, or None in their place.

    def _get_weights(self, *_: None) -> Floats:
        return self._learner.weights

    def _play(self, gradient: Floats, _: None) -> Any:
        shared = gradient.size == self._dim
        rounds = gradient[None] if shared else gradient.reshape(-1, 1, self._dim)
        return run(self._learner, rounds, record="totals", rng=self._rng).total_loss

    def _select_action(self, *_: None) -> Any:
        with self._lock:
            if not self._waiting:  # the engine has answered the only one
                self._actions.clear()
            self._drawn_at = self._learner.rounds
            self._actions.add(action := self._learner.select(self._rng))
            self._waiting = len(self._actions)
        return action

    def _update_bandit(self, action: Floats, losses: Floats) -> None:
        action = self._each_member(action, *self._learner._action_shape)
        with self._lock:
            if not self._waiting:
                self._actions.clear()
            self._actions.answer(self._learner, action, self._each_member(losses))
            self._waiting = len(self._actions)

    @property
    def _numba_type_(self) -> Any:
        from ocofast._ffi.numba_types import HANDLE

        return HANDLE

    def __reduce__(self) -> NoReturn:
        raise TypeError("a handle cannot be copied or pickled: save its learner")


def check(status: int, handle: Handle | None = None) -> None:
    """Raise for a status other than `OK`: the learner's own exception, if `handle` is given.

    Numba cannot compile this one: return the status, and check it in Python.
    """
    if status == OK:
        return
    kind, message = _ERRORS.get(status, (ValueError, f"{status} is not a status of ocofast.capi"))
    if handle is not None and status in (BAD_DATA, NO_MEMORY, PYTHON_ERROR):
        error, handle._error = handle._error, None
        if error is not None:
            raise error
    if handle is not None and status == BAD_ARGUMENT:
        members, dim = handle._members, handle._dim
        message += f": this learner has {members} x {dim} weights, and one loss for each row"
    raise kind(message)


def rule(
    capsule: object,
    name: str,
    state: Mapping[str, Shape] | None = None,
    parameters: Mapping[str, float] | None = None,
    feedback: str = "gradient",
    project: bool = False,
) -> Any:
    """The learner class of a rule in Cython or C, as `jit.rule` makes one of a Python function.

    The function gets the arrays of `state` end to end, and the `parameters`, in the order given.

    Args:
        capsule: from `rule_capsule`.
        name: `"module.Class"`, where pickles will look for the class.
    """
    layout = Layout.checked(state, parameters, feedback, project)
    return rule_class(
        Definition.at(address_in(capsule, "ocofast.rule"), name), layout, layout.names
    )


def loss(capsule: object, name: str) -> Any:
    """The loss class of a function in Cython or C, as `jit.loss` makes one of a Python function.

    Args:
        capsule: from `loss_capsule`.
        name: `"module.Class"`, where pickles will look for the class.
    """
    return Definition.at(address_in(capsule, "ocofast.loss"), name).make(Compiled)


engine.connect_capi(Handle, check)

_project_scaled_simplex = exported("project_scaled_simplex")
_project_capped_simplex = exported("project_capped_simplex")
_project_ball = exported("project_ball")
_project_l1_ball = exported("project_l1_ball")
_project_box = exported("project_box")
_dimension = exported("dimension")
_members = exported("members")
_get_weights = exported("get_weights")
_update = exported("update")
_play = exported("play")
_select_action = exported("select_action")
_update_bandit = exported("update_bandit")


@jittable
def project_simplex(x: Floats, out: Out) -> int:
    """Project onto the unit simplex. In every projection, `out` may be `x`."""
    if out.size != x.size:
        return BAD_ARGUMENT
    return _project_scaled_simplex(x.ctypes.data, out.ctypes.data, x.size, 1.0)


@jittable
def project_scaled_simplex(x: Floats, out: Out, radius: float) -> int:
    """Project onto `Simplex(n, radius)`."""
    if out.size != x.size:
        return BAD_ARGUMENT
    return _project_scaled_simplex(x.ctypes.data, out.ctypes.data, x.size, radius)


@jittable
def project_capped_simplex(x: Floats, out: Out, cap: Floats, radius: float) -> int:
    """Project onto `CappedSimplex(n, cap, radius)`."""
    if not x.size == out.size == cap.size:
        return BAD_ARGUMENT
    return _project_capped_simplex(x.ctypes.data, out.ctypes.data, x.size, cap.ctypes.data, radius)


@jittable
def project_ball(x: Floats, out: Out, radius: float) -> int:
    """Project onto `Ball(n, radius)`."""
    if out.size != x.size:
        return BAD_ARGUMENT
    return _project_ball(x.ctypes.data, out.ctypes.data, x.size, radius)


@jittable
def project_l1_ball(x: Floats, out: Out, radius: float) -> int:
    """Project onto `L1Ball(n, radius)`."""
    if out.size != x.size:
        return BAD_ARGUMENT
    return _project_l1_ball(x.ctypes.data, out.ctypes.data, x.size, radius)


@jittable
def project_box(x: Floats, out: Out, lower: Floats, upper: Floats) -> int:
    """Project onto `Box(lower, upper)`."""
    if not x.size == out.size == lower.size == upper.size:
        return BAD_ARGUMENT
    return _project_box(
        x.ctypes.data, out.ctypes.data, x.size, lower.ctypes.data, upper.ctypes.data
    )


@jittable
def dimension(handle: Handle) -> int:
    """The number of coordinates."""
    return _dimension(handle._address)


@jittable
def members(handle: Handle) -> int:
    """The size of a batch, or else 1."""
    return _members(handle._address)


@jittable
def get_weights(handle: Handle, out: Out) -> int:
    """Write the point to play now: members x dimension entries."""
    return _get_weights(handle._address, out.ctypes.data, out.size)


@jittable
def update(handle: Handle, gradient: Floats) -> int:
    """Learn from one gradient for all members, or from one each."""
    return _update(handle._address, gradient.ctypes.data, gradient.size)


@jittable
def play(handle: Handle, gradient: Floats, losses: Out) -> int:
    """`update`, and write each member's loss: `gradient . weights`, before it learned."""
    if losses.size != handle._members:
        return BAD_ARGUMENT
    return _play(handle._address, gradient.ctypes.data, gradient.size, losses.ctypes.data)


@jittable
def select_action(handle: Handle, out: Out) -> int:
    """Write a bandit's draw for each member: an arm's index, or a point."""
    return _select_action(handle._address, out.ctypes.data, out.size)


@jittable
def update_bandit(handle: Handle, action: Floats, losses: Floats) -> int:
    """Tell a bandit the loss of each member's action. It may be late, if this handle drew it."""
    if losses.size != handle._members:
        return BAD_ARGUMENT
    return _update_bandit(handle._address, action.ctypes.data, action.size, losses.ctypes.data)
