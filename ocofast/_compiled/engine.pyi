from collections.abc import Callable
from typing import Any, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from ocofast._checks import Floats
from ocofast._data import Block
from ocofast._playing import Match, Sheet

_T = TypeVar("_T")

__pyx_capi__: dict[str, object]
__test__: dict[str, str]
API_VERSION: int
AVAILABLE_ISAS: tuple[str, ...]
ISA: str

def forget_helpers() -> None: ...
def running_sums(x: Floats, stops: NDArray[np.intp], carried: Floats) -> Floats: ...
def toss_coins(bit_generator: Any, means: Floats, rounds: int) -> NDArray[np.bool_]: ...
def empty_sums(dim: int) -> Floats: ...
def padded_size(dim: int) -> int: ...
def charge(kind: str, quantile: float, predictions: Floats, y: Floats) -> tuple[Floats, Floats]: ...
def follow_least_squares(
    fit: Any, x: Floats, y: Floats, points: Floats | None
) -> tuple[Floats, Floats, float]: ...
def alternate(first: Side, second: Side, rounds: int) -> None: ...

@final
class Projector:
    def __init__(
        self,
        kind: str,
        dim: int,
        radius: float = 0,
        bounds: Floats | None = None,
        function: Callable[[Floats], Floats] | None = None,
    ) -> None: ...
    def project(self, x: Floats, out: Floats, threads: int) -> bool: ...

@final
class Sparse:
    starts: NDArray[np.intp]
    columns: NDArray[np.intc]
    values: Floats
    shape: tuple[int, int]
    ordered: bool
    size: int
    def __init__(
        self, starts: ArrayLike, columns: Any, values: Floats, dim: int, first_round: int = 0
    ) -> None: ...

def named_row(x: dict[Any, Any], columns: dict[Any, int], admit: bool) -> Sparse: ...

@final
class Standardizer:
    intercept: bool
    active: bool
    moments: Floats
    progress: tuple[float, float, float, list[int]]
    gain: float
    target_units: tuple[float, float]
    def __init__(self, intercept: bool, active: bool) -> None: ...
    def widen(self, dim: int) -> None: ...
    def rows(self, features: Sparse, weights: float | Floats | None = None) -> Sparse: ...
    def affines(self, count: int) -> Floats: ...
    def target(self, y: float) -> float: ...
    def targets(self, y: Floats) -> Floats: ...

@final
class Ledger:
    losses: Floats
    evidence: Floats
    column_sums: Floats
    digest: int
    def __init__(self, members: int, dim: int, keeps_sums: bool = True) -> None: ...
    def add(self, losses: ArrayLike, evidence: ArrayLike) -> bool: ...
    def observe(self, block: Block) -> None: ...

@disjoint_base
class Guard:
    def _read(self, function: Callable[[], _T]) -> _T: ...
    def _change(self, function: Callable[..., _T], *arguments: Any) -> _T: ...
    def _commit(self) -> None: ...

@disjoint_base
class Core(Guard):
    _rounds: int
    _diverted: bool
    @property
    def weights(self) -> Floats: ...
    @property
    def _field_names(self) -> list[str]: ...
    def update(self, gradient: Any) -> None: ...
    def _allocate(
        self,
        rule: str,
        projector: Projector,
        batch: int | None,
        cumulative: bool,
        interleaved: bool,
        fields: dict[str, Any],
    ) -> None: ...
    def _repeat(self, source: Core, copies: int) -> None: ...
    def _field(self, name: str) -> Floats: ...
    def _snapshot(self) -> Any: ...
    def _restore(self, snapshot: Any) -> None: ...
    def _save_all(self) -> None: ...
    def _predict_row(self, row: Sparse) -> float: ...
    def _learn_row(self, row: Sparse, loss: str, y: float) -> bool: ...
    def _play_kernel(
        self,
        block: Block,
        sheet: Sheet,
        match: Match,
        feedback: str,
        noise: Floats | None = None,
        loss_range: tuple[float, float] = (0, 1),
    ) -> int | None: ...

@disjoint_base
class Link:
    _error: BaseException | None
    @property
    def _dim(self) -> int: ...
    @property
    def _members(self) -> int: ...
    def _attach(self, learner: object, action_size: int) -> None: ...

@final
class Side:
    summed: Floats
    def __init__(self, learner: Core, losses: Floats, threads: int) -> None: ...
