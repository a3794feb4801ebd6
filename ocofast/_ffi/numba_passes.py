# mypy: allow-subclassing-any, allow-untyped-decorators
"""Numba's compiler, with a quick `w[:] = values`.

Most rules have that line. Numba's own takes over a second to compile, for the sake of its error
message, and divides once for each entry.
"""

from typing import Any

from numba import extending, types
from numba.core import compiler, compiler_machinery, ir, untyped_passes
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


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(WholeSlices, untyped_passes.GenericRewrites)
        passes.finalize()
        return [passes]
