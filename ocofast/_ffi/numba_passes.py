# mypy: allow-subclassing-any, allow-untyped-decorators
"""Numba's compiler, with two changes to how arrays are written.

Most rules have the line `w[:] = values`. Numba's own takes over a second to compile, for the sake
of its error message, and divides once for each entry.

In `sums += g` or `np.exp(g, sums)`, Numba compares no shapes and reads entries that it has already
overwritten. Here such a line does what it does in NumPy.
"""

from typing import Any

import numpy as np
from numba import extending, types
from numba.core import compiler, compiler_machinery, ir, typed_passes, untyped_passes
from numba.core.ir_utils import build_definitions


def assign(target: Any, values: Any) -> None:
    target[:] = values


@extending.overload(assign)
def _assign(target: Any, values: Any) -> Any:
    if not all(isinstance(each, types.Array) and each.ndim == 1 for each in (target, values)):
        return assign
    if values.layout != "C" or target.layout != "C":  # they may overlap in any order
        return assign

    def between_vectors(target: Any, values: Any) -> None:
        if len(values) == 1:
            target[:] = values[0]
        elif len(values) != len(target):
            raise ValueError("cannot assign to a slice from an array of another length")
        elif target.ctypes.data <= values.ctypes.data:
            for i in range(len(target)):
                target[i] = values[i]
        else:
            for i in range(len(target) - 1, -1, -1):
                target[i] = values[i]

    return between_vectors


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class WholeSlices(compiler_machinery.FunctionPass):
    _name = "ocofast_whole_slices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = [new for line in block.body for new in _rewritten(line, block.scope)]
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def _rewritten(line: Any, scope: Any) -> list[Any]:
    if not (isinstance(line, ir.StaticSetItem) and line.index == slice(None)):
        return [line]
    function, result = (scope.make_temp(line.loc) for _ in range(2))
    call = ir.Expr.call(function, [line.target, line.value], (), line.loc)
    return [
        ir.Assign(ir.Global("assign", assign, line.loc), function, line.loc),
        ir.Assign(call, result, line.loc),
    ]


def operand(target: Any, values: Any) -> Any:
    """`values`, once they prove to fit `target`. They are copied if it may overwrite them."""


@extending.register_jitable(forceinline=True)
def _extent(array: Any) -> tuple[Any, Any]:
    """The addresses of its lowest and its highest entry."""
    low = high = np.intp(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@extending.overload(operand, jit_options={"forceinline": True})
def _operand(target: Any, values: Any) -> Any:
    extra_axes, is_transposed = target.ndim - values.ndim, values.layout == "F"

    def checked(target: Any, values: Any) -> Any:
        for axis in range(values.ndim):
            if values.shape[axis] != 1 and values.shape[axis] != target.shape[extra_axes + axis]:
                raise ValueError("cannot update an array in place from one of another shape")
        (low, high), (first, last) = _extent(target), _extent(values)
        if last < low or high < first:
            return values
        return values.T.copy().T if is_transposed else values.copy()

    return checked


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class InPlaceOperands(compiler_machinery.FunctionPass):
    """It runs once types are known, so that arithmetic on numbers is left alone."""

    _name = "ocofast_in_place_operands"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            lines, block.body = block.body, []
            for line in lines:
                if isinstance(line, ir.Assign) and isinstance(line.value, ir.Expr):
                    _check_operands(state, block, line.value)
                block.body.append(line)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def _check_operands(state: Any, block: Any, expression: Any) -> None:
    if expression.op == "inplace_binop":
        expression.rhs = _checked(state, block, expression.lhs, expression.rhs)
    elif expression.op == "call":
        ufunc = getattr(state.typemap[expression.func.name], "typing_key", None)
        if isinstance(ufunc, np.ufunc):
            inputs, outputs = expression.args[: ufunc.nin], expression.args[ufunc.nin :]
            for output in outputs:
                inputs = [_checked(state, block, output, each) for each in inputs]
            expression.args = [*inputs, *outputs]


def _checked(state: Any, block: Any, target: Any, values: Any) -> Any:
    """The variable to read in place of `values`. The lines that set it are added to the block."""
    kinds = state.typemap[target.name], state.typemap[values.name]
    if not all(isinstance(kind, types.Array) and kind.ndim for kind in kinds):
        return values
    function, result = (block.scope.make_temp(values.loc) for _ in range(2))
    call = ir.Expr.call(function, [target, values], (), values.loc)
    state.typemap[function.name] = callee = state.typingctx.resolve_value_type(operand)
    state.calltypes[call] = state.typingctx.resolve_function_type(callee, kinds, {})
    state.typemap[result.name] = kinds[1]
    block.body += [
        ir.Assign(ir.Global("operand", operand, values.loc), function, values.loc),
        ir.Assign(call, result, values.loc),
    ]
    return result


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(WholeSlices, untyped_passes.GenericRewrites)
        passes.add_pass_after(InPlaceOperands, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]
