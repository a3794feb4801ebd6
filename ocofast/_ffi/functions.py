"""The engine's C functions through ctypes, in a form that Python runs and Numba compiles."""

import ctypes
import functools
import inspect
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np

from ocofast._compiled import engine
from ocofast._ffi import Out
from ocofast._util.checks import Floats

Function = TypeVar("Function", bound=Callable[..., int])

_C_TYPES = {"int": ctypes.c_int, "double": ctypes.c_double, "Py_ssize_t": ctypes.c_ssize_t}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule_of = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_BIT_GENERATOR = b"BitGenerator"  # a capsule does not copy its name


def address_in(capsule: object, name: str) -> int:
    if type(capsule).__name__ != "PyCapsule" or _name_of(capsule) != name.encode():
        raise TypeError(f"capsule must be a capsule named {name!r}, not {capsule!r:.80}")
    return _address_in(capsule, name.encode())


def generator_at(address: int) -> "np.random.Generator":
    """A generator that draws from this `bitgen_t`, for as long as that lives."""
    capsule = _capsule_of(address, _BIT_GENERATOR, None)
    return np.random.Generator(cast(Any, SimpleNamespace(capsule=capsule, lock=threading.Lock())))


def exported(name: str) -> Callable[..., int]:
    """A capsule's name is its function's signature, such as `int (double *, Py_ssize_t)`."""
    capsule = engine.__pyx_capi__[name]
    signature = _name_of(capsule)
    parts = signature.decode().rstrip(")").replace(" (", ", ").split(", ")
    kinds: list[Any] = [ctypes.c_void_p if "*" in part else _C_TYPES[part] for part in parts]
    return ctypes.CFUNCTYPE(*kinds)(_address_in(capsule, signature))


class Jittable:
    """A function on pointers, which refuses arrays that are not as its annotations say."""

    def __init__(self, function: Callable[..., int]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.signature = function, inspect.signature(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> int:
        for name, value in self.signature.bind(*arguments, **keywords).arguments.items():
            _require(self.signature.parameters[name].annotation, value, name)
        return self.function(*arguments, **keywords)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Numba asks this of an object that it does not know, so it is never imported first."""
        from ocofast._ffi.numba_types import compiled_type

        return compiled_type(self.function)


def _require(kind: Any, value: Any, name: str) -> None:
    if kind in (Floats, Out):
        flags = value.flags if isinstance(value, np.ndarray) and value.dtype == float else None
        if not (flags and flags.c_contiguous and flags.aligned) or np.ma.is_masked(value):
            raise TypeError(f"{name} must be a C-contiguous float64 array, not {value!r:.80}")
        if kind == Out and not flags.writeable:
            raise TypeError(f"{name} must be writable")
    elif not isinstance(value, int | float if kind is float else kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {value!r:.80}")


def jittable(function: Function) -> Function:
    return cast(Function, Jittable(function))
