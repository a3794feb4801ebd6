"""Your own rule or loss, compiled by Numba and played by the engine. It needs the extra `numba`.

>>> import numpy as np
>>> from ocofast import Ball
>>> @rule(parameters={"eta": 0.5}, project=True)
... def Descent(w, g, t, eta):
...     for i in range(len(w)):
...         w[i] -= eta / np.sqrt(t) * g[i]
>>> learner = Descent(Ball(2))
>>> learner.update([-6.0, -8.0])
>>> learner.weights
array([0.6, 0.8])
"""

import difflib
import dis
import functools
import inspect
import itertools
import re
import types
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from ocofast.definitions import Definition
from ocofast.learners.compiled import TOLD, Layout, Shape, rule_class
from ocofast.losses.compiled import Compiled

try:
    import numba
except ImportError as error:
    raise ImportError("ocofast.jit needs Numba: pip install numba") from error

from numba import cloudpickle
from numba.core.compiler_lock import global_compiler_lock

from ocofast._ffi import numba_calls

__all__ = ["loss", "rule"]

_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # Numba's messages have them, even in a log file
_TRAVELLED: dict[str, "Jitted"] = {}  # by token, so that a process compiles each once


def rule(
    state: Mapping[str, Shape] | None = None,
    parameters: Mapping[str, float] | None = None,
    feedback: str = "gradient",
    project: bool = False,
) -> Callable[[Callable[..., None]], Any]:
    """Turn a function into a learner class, `MyRule(domain, start=None, **parameters)`.

    The function is called after each round, and writes the next point into `w`. Its arguments are
    matched by name, in any order. They may be keys of `state` and `parameters`, and:

    - `w`, the point just played;
    - `g`, the gradient at `w`, and `loss`, the loss suffered;
    - `t`, the round number over the learner's lifetime, counted from 1;
    - `rng`, a NumPy `Generator` that is seeded from the `rng` of `run`, `simulate` or `update`.
      Draws from `np.random` are refused.

    Args:
        state: the shape of each float64 array: a length, `"dim"`, or a tuple of those. The arrays
            start at zero.
        parameters: the default value of each parameter. Passing a list to the class makes a batch.
        feedback: `"gradient"` or `"bandit"`. A bandit's next arm is drawn from `w`, and its
            function takes the `arm` drawn and its `probability` instead of `g`.
        project: project `w` onto the domain after each call. Otherwise a point outside is an error.
    """
    if callable(state):  # the decorator was not called
        return rule()(state)
    return functools.partial(_rule, Layout.checked(state, parameters, feedback, project))


def loss(function: Callable[[float, float], tuple[float, float]]) -> Any:
    """Turn a convex function of the prediction `p = w . x` into a class like `losses.Squared`.

    The function takes `p` and the outcome `y`, and returns the value and the slope in `p`. At a
    kink any slope between those of the two sides will do.
    """
    definition = Jitted(function, None)
    if len(definition.arguments) != 2:
        raise TypeError(f"{definition.title} must take (p, y), not {definition.arguments}")
    return definition.make(Compiled)


def _rule(layout: Layout, function: Callable[..., None]) -> Any:
    definition = Jitted(function, layout)
    for name in definition.arguments:
        if name not in layout.names:
            other = [kind for kind, names in TOLD.items() if name in names]
            guesses = difflib.get_close_matches(name, layout.names, 1)
            hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
            hint += " Declare your own arguments in jit.rule(state=..., parameters=...)."
            raise TypeError(
                f"{definition.title} has the argument {name!r}, which is not one of "
                f"{', '.join(layout.names)}."
                + (f" It needs feedback={other[0]!r}." if other else hint)
            )
    if "w" not in definition.arguments:
        raise TypeError(f"{definition.title} must take `w`, and write the next point into it")
    if defaults := definition.function.__defaults__:
        name = definition.arguments[-len(defaults)]
        raise TypeError(
            f"{definition.title} gives {name} a default, which would be ignored: a parameter's "
            "default belongs in jit.rule(parameters=...)"
        )
    for name in _rebound(definition.function) & {"w", *layout.state} & {*definition.arguments}:
        raise TypeError(
            f"{definition.title} assigns to the name {name}, which leaves the learner's array as "
            f"it was: write {name}[:] = ..."
        )
    return rule_class(definition, layout, definition.arguments)


def _rebound(function: types.FunctionType) -> set[str]:
    """The local names that it assigns to, other than by an operator such as `+=`."""
    names: set[str] = set()
    steps = (step for step in dis.get_instructions(function) if step.opname != "EXTENDED_ARG")
    for before, step in itertools.pairwise(steps):
        in_place = before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        if step.opname.startswith(("STORE_FAST", "STORE_DEREF")) and not in_place:
            both = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            names.update(both[: step.opname.count("STORE")])
    return names


class Jitted(Definition):
    """A Python function, which is compiled on first use. Without a layout it is a loss."""

    def __init__(self, function: Any, layout: Layout | None) -> None:
        function = function.py_func if numba.extending.is_jitted(function) else function
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"this decorates a Python function, not {function!r:.80}")
        super().__init__(function.__module__, function.__qualname__, function.__doc__)
        self.function, self.layout, self.token = function, layout, uuid.uuid4().hex
        code = function.__code__
        self.title = f"{self.name} ({code.co_filename}, line {code.co_firstlineno})"
        self.arguments = tuple(inspect.signature(function).parameters)
        if len(self.arguments) != code.co_argcount:
            raise TypeError(f"{self.title} must take plain arguments: no *, *args or **kwargs")
        self._entry: Any = None

    def address(self) -> int:
        return (self._entry or self._compile()).address

    def _compile(self) -> Any:
        with global_compiler_lock:
            if self._entry is None:  # or another thread came first
                frozen = _frozen(self.function)
                try:
                    self._entry, self.function = numba_calls.entry(frozen, self.layout), frozen
                except numba_calls.UNCOMPILABLE as error:
                    reason = _COLOURS.sub("", str(error))
                    raise TypeError(f"Numba cannot compile {self.title}: {reason}") from None
        return self._entry

    def refuse_step(self, status: int, when: str) -> NoReturn:
        error = numba_calls.exception(status)
        hint = " To see the line, run again with NUMBA_DISABLE_JIT=1." * (
            not numba.config.DISABLE_JIT
        )
        raise ValueError(f"{self.title} raised {error!r} {when}.{hint}") from error

    def refuse_loss(self, p: float, y: float, when: str = "") -> NoReturn:
        try:
            with np.errstate(all="ignore"):
                self.function(np.float64(p), np.float64(y))
        except Exception as error:
            raise ValueError(f"{self.title} raised {error!r} at p={p:g}, y={y:g}{when}") from error
        super().refuse_loss(p, y, when)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function from a script or a notebook travels whole, as it cannot be imported."""
        if self.module != "__main__" and self.is_importable():
            return super().__reduce__()
        _TRAVELLED[self.token] = self
        layout = self.layout and tuple(self.layout)
        return defined, (self.token, cloudpickle.dumps(self.function), layout)


def defined(token: str, function: bytes, layout: tuple[Any, ...] | None) -> Jitted:
    if token not in _TRAVELLED:
        definition = (rule(*layout) if layout else loss)(cloudpickle.loads(function))._definition
        definition.token = token
        _TRAVELLED.setdefault(token, definition)
    return _TRAVELLED[token]


def _frozen(function: types.FunctionType) -> types.FunctionType:
    """Numba reads outer variables once. A worker that compiles it later must see the same."""
    cells = tuple(types.CellType(cell.cell_contents) for cell in function.__closure__ or ())
    frozen = types.FunctionType(function.__code__, dict(function.__globals__), closure=cells)
    frozen.__qualname__, frozen.__doc__ = function.__qualname__, function.__doc__
    return frozen
