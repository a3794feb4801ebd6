# mypy: allow-subclassing-any, allow-untyped-decorators
"""The C entry points through which the engine calls a user's Python function.

An entry makes the function's arguments out of the pointers of `capi.pxd`, and has the function
inlined. Numba would print an exception and carry on, so the entry returns it as its status.
"""

import ctypes
import functools
import inspect
import math
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils, errors
from numba.core.callconv import RETCODE_USEREXC, excinfo_ptr_t
from numba.np.arrayobj import make_array, populate_array

from ocofast._ffi.functions import generator_at
from ocofast._ffi.numba_passes import Compiler

DOUBLES, INTEGER, NUMBER = types.CPointer(types.float64), types.intp, types.float64
RULE = {
    "n": INTEGER,
    "w": DOUBLES,
    "g": DOUBLES,
    "state": DOUBLES,
    "parameters": DOUBLES,
    "t": INTEGER,
    "loss": NUMBER,
    "arm": INTEGER,
    "probability": NUMBER,
    "rng": types.CPointer(types.uintp),
}
GENERATOR = numba.typeof(np.random.default_rng(0))
GLOBAL_RANDOM_STATE = re.compile("numba_get_(np|py)_random_state")
UNKNOWN = 1  # the status of an exception that left no description
UNCOMPILABLE = (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError)

_caught: dict[int, BaseException] = {}  # from functions that ran as Python, by their statuses


def entry(function: Callable[..., Any], layout: Any) -> Any:
    """Something with an `address`. Without a layout the function is a loss."""
    if layout is None:
        return _loss_entry(function)
    if numba.config.DISABLE_JIT:
        return _interpreted_entry(function, layout)
    return _rule_entry(function, layout)


def _compiled(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Bounds are checked. That is free in a loop over `range(len(w))`, once it is inlined."""
    dispatcher = numba.core.registry.CPUDispatcher(
        function,
        pipeline_class=Compiler,
        targetoptions={
            "nopython": True,
            "boundscheck": True,
            "error_model": "numpy",
            "forceinline": True,
            "no_cpython_wrapper": True,
            "no_cfunc_wrapper": True,
        },
    )
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    # The functions that it calls are linked into this code, so their draws show here too.
    if GLOBAL_RANDOM_STATE.search(compiled.library.get_llvm_str()):
        raise errors.TypingError(
            "it draws from the global state of np.random or random, which belongs to a thread and "
            "ignores the seed. A rule must take the argument `rng` and draw from that, as in "
            "rng.random(). A loss must not be random"
        )
    return compiled


def _call(context: Any, builder: Any, compiled: Any, arguments: list[Any]) -> tuple[Any, Any]:
    context.add_linking_libs([compiled.library])
    return context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, arguments
    )


# Losses


def _loss_entry(function: Callable[..., Any]) -> Any:
    compiled = _compiled(function, (NUMBER, NUMBER))
    pair = compiled.signature.return_type
    is_pair = isinstance(pair, types.BaseTuple) and len(pair) == 2
    if not (is_pair and all(isinstance(kind, types.Float | types.Integer) for kind in pair)):
        raise errors.TypingError(f"it must return (value, slope), not {pair}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        status, result = _call(context, builder, compiled, arguments[:2])
        result = context.cast(builder, result, pair, types.UniTuple(NUMBER, 2))
        value, slope = cgutils.unpack_tuple(builder, result)
        nan = context.get_constant(NUMBER, math.nan)
        builder.store(builder.select(status.is_ok, value, nan), arguments[2])
        return builder.select(status.is_ok, slope, nan)

    return _cfunc(NUMBER, (NUMBER, NUMBER, DOUBLES), generate)


def _cfunc(result: Any, kinds: tuple[Any, ...], generate: Callable[..., Any]) -> Any:
    """A C function whose body is written by `generate`."""

    @extending.intrinsic
    def body(typing: Any, *arguments: Any) -> Any:
        def unpacked(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return generate(context, builder, signature, cgutils.unpack_tuple(builder, values[0]))

        return result(types.StarArgTuple.from_types(kinds)), unpacked

    def of_loss(p: float, y: float, value: Any) -> Any:
        return body(p, y, value)

    def of_rule(n, w, g, state, parameters, t, loss, arm, probability, rng):  # type: ignore[no-untyped-def]
        return body(n, w, g, state, parameters, t, loss, arm, probability, rng)

    return numba.cfunc(result(*kinds))(of_rule if len(kinds) == len(RULE) else of_loss)


# Rules


def _rule_entry(function: Callable[..., None], layout: Any) -> Any:
    names = tuple(inspect.signature(function).parameters)
    kinds = RULE | {"w": NUMBER[::1], "g": NUMBER[::1], "rng": GENERATOR}
    kinds |= {name: types.Array(NUMBER, len(axes), "C") for name, axes in layout.state.items()}
    kinds |= dict.fromkeys(layout.parameters, NUMBER)
    compiled = _compiled(function, tuple(kinds[name] for name in names))
    if compiled.signature.return_type != types.none:
        raise errors.TypingError("it must return nothing, and write the next point into w")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given, integer = dict(zip(RULE, arguments, strict=True)), arguments[0].type
        n = given["n"]
        values, place = given | {"rng": _generator(context, builder, given["rng"])}, given["state"]
        for name in "wg":
            values[name] = _array(context, builder, given[name], [n])._getvalue()
        for name, axes in layout.state.items():
            shape = [n if axis == "dim" else integer(axis) for axis in axes]
            array = _array(context, builder, place, shape)
            values[name], place = array._getvalue(), builder.gep(place, [array.nitems])
        for k, name in enumerate(layout.parameters):
            values[name] = builder.load(builder.gep(given["parameters"], [integer(k)]))
        builder.assume(builder.icmp_signed(">", n, integer(0)))
        status, _ = _call(context, builder, compiled, [values[name] for name in names])
        description = builder.ptrtoint(status.excinfoptr, integer)
        failure = builder.select(status.is_user_exc, description, integer(UNKNOWN))
        return builder.select(status.is_ok, integer(0), failure)

    return _cfunc(INTEGER, tuple(RULE.values()), generate)


def _array(context: Any, builder: Any, data: Any, shape: list[Any]) -> Any:
    """A view that owns nothing."""
    array = make_array(types.Array(NUMBER, len(shape), "C"))(context, builder)
    strides: list[Any] = []
    stride = width = context.get_constant(INTEGER, 8)
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    return populate_array(array, data, shape, strides, width, meminfo=None)


def _generator(context: Any, builder: Any, bitgen: Any) -> Any:
    """A `Generator` over a `bitgen_t*`, with no Python object behind it."""
    generator = cgutils.create_struct_proxy(GENERATOR)(context, builder)
    bits = types.NumPyRandomBitGeneratorType("bit_generator")
    source = cgutils.create_struct_proxy(bits)(context, builder)
    fields = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"
    for k, field in enumerate(fields):
        setattr(source, field, builder.load(cgutils.gep_inbounds(builder, bitgen, k)))
    generator.bit_generator = source._getvalue()
    return generator._getvalue()


def _interpreted_entry(function: Callable[..., None], layout: Any) -> Any:
    """The function runs as Python, for a traceback or a debugger."""
    names = tuple(inspect.signature(function).parameters)

    def call(*arguments: Any) -> int:
        given = dict(zip(RULE, arguments, strict=True))
        shapes, view = layout.shapes(given["n"]), np.ctypeslib.as_array
        values = given | {name: view(given[name], (given["n"],)) for name in "wg" if given[name]}
        sizes = [math.prod(shape) for shape in shapes.values()]
        parts = np.split(view(given["state"], (sum(sizes),)), np.cumsum(sizes, dtype=int))
        values |= {
            name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=False)
        }
        values |= {
            name: np.float64(given["parameters"][k]) for k, name in enumerate(layout.parameters)
        }
        if "rng" in names:
            values["rng"] = generator_at(given["rng"])
        try:
            with np.errstate(all="ignore"):
                function(*(values[name] for name in names))
        except BaseException as error:
            _caught[id(error)] = error
            return id(error)
        return 0

    plain: dict[Any, Any] = {INTEGER: ctypes.c_ssize_t, NUMBER: ctypes.c_double}
    plain[DOUBLES] = ctypes.POINTER(ctypes.c_double)
    kinds = (plain.get(kind, ctypes.c_void_p) for kind in RULE.values())
    pointer = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *kinds)(call)
    return SimpleNamespace(address=ctypes.cast(pointer, ctypes.c_void_p).value, pointer=pointer)


def exception(status: int) -> BaseException:
    """The exception that an entry's status stands for."""
    if status in _caught:
        return _caught.pop(status)
    try:
        if status != UNKNOWN:
            _raiser()(status)
    except BaseException as error:
        return error.with_traceback(None)
    return RuntimeError("an exception that Numba does not describe")


@functools.cache
def _raiser() -> Callable[[int], None]:
    """Only Numba can read its description of an exception, on the way out of a function."""

    @extending.intrinsic
    def propagate(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            description = builder.inttoptr(arguments[0], excinfo_ptr_t)
            with builder.if_then(cgutils.true_bit):
                status = SimpleNamespace(excinfoptr=description, code=RETCODE_USEREXC)
                context.call_conv.return_status_propagate(builder, status)
            return context.get_dummy_value()

        return types.none(INTEGER), generate

    return numba.njit(lambda address: propagate(address))
