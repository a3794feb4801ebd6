# mypy: allow-subclassing-any, allow-untyped-decorators
"""Teaches Numba the handles and functions of `ocofast.capi`, when it first meets one."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from ocofast._ffi import Out
from ocofast._util.checks import Floats


class HandleType(types.Type):
    def __init__(self) -> None:
        super().__init__("ocofast.capi.Handle")


HANDLE = HandleType()
# `owner` holds a reference, for a handle that outlives the call in a jitclass or a typed list.
FIELDS = {
    "owner": types.MemInfoPointer(types.byte),
    "address": types.voidptr,
    "members": types.intp,
}


@extending.register_model(HandleType)
class HandleModel(extending.models.StructModel):
    def __init__(self, manager: Any, kind: HandleType) -> None:
        super().__init__(manager, kind, list(FIELDS.items()))


extending.make_attribute_wrapper(HandleType, "address", "_address")
extending.make_attribute_wrapper(HandleType, "members", "_members")


@extending.unbox(HandleType)
def unbox_handle(kind: HandleType, value: Any, c: Any) -> Any:
    handle = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    handle.address = c.builder.bitcast(value, cgutils.voidptr_t)
    handle.owner = c.pyapi.nrt_meminfo_new_from_pyobject(handle.address, value)
    members = c.pyapi.object_getattr_string(value, "_members")
    handle.members = c.pyapi.number_as_ssize_t(members)
    c.pyapi.decref(members)
    return extending.NativeValue(handle._getvalue())


@extending.box(HandleType)
def box_handle(kind: HandleType, value: Any, c: Any) -> Any:
    handle = cgutils.create_struct_proxy(kind)(c.context, c.builder, value=value)
    boxed = c.builder.bitcast(handle.address, c.pyapi.pyobj)
    c.pyapi.incref(boxed)
    c.context.nrt.decref(c.builder, kind, value)
    return boxed


def _require(kind: Any, given: Any, name: str) -> None:
    if kind in (Floats, Out):
        is_array = isinstance(given, types.Array) and given.dtype == types.float64
        if not (is_array and given.layout == "C"):
            raise TypingError(f"{name} must be a C-contiguous float64 array, not {given}")
        if kind == Out and not given.mutable:
            raise TypingError(f"{name} must be writable")


def compiled_type(function: Callable[..., int]) -> Any:
    signature = inspect.signature(function)

    @extending.overload(function, jit_options={"_nrt": False, "forceinline": True})
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name, given in signature.bind(*arguments, **keywords).arguments.items():
            _require(signature.parameters[name].annotation, given, name)
        return function

    cpu_target.typing_context.refresh()  # a compilation is under way, and has read the registry
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)
