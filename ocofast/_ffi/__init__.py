"""Calls between the engine and compiled code, through ctypes and Numba."""

from typing import Annotated, TypeAlias

from ocofast._util.checks import Floats

Out: TypeAlias = Annotated[Floats, "is written to"]
