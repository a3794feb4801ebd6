from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

_T = TypeVar("_T")
_Floats: TypeAlias = NDArray[np.float64]
_Block: TypeAlias = tuple[Any, ...]  # with the fields of `_data.tables.Block`

__pyx_capi__: dict[str, object]
__test__: dict[str, str]
API_VERSION: int
AVAILABLE_ISAS: tuple[str, ...]
ISA: str
ROW_PADDING: int
LANES: int
LOSS_KINDS: list[str]

def use_tuned_loops(wanted: bool) -> None: ...
def finite_copy(value: object, dim: int) -> _Floats | None: ...
def forget_helpers() -> None: ...
def count_fork() -> None: ...
def by_rows(table: _Floats, threads: int) -> _Floats: ...
def running_sums(x: _Floats, stops: NDArray[np.intp], carried: _Floats) -> _Floats: ...
def empty_sums(dim: int) -> _Floats: ...
def extend_paths(
    losses: _Floats,
    totals: _Floats,
    switched: NDArray[np.uint8] | None = None,
    leaders: NDArray[np.intp] | None = None,
) -> None: ...
def draw_linear_model(
    rng: np.random.Generator, weights: _Floats, noise: float, drift: _Floats | None, rounds: int
) -> tuple[_Floats, _Floats]: ...
def running_grams(x: _Floats, y: _Floats, stops: NDArray[np.intp], first: _Floats) -> _Floats: ...
def factorize(matrices: _Floats) -> bool: ...
def toss_coins(bit_generators: list[Any], means: _Floats, out: _Floats) -> None: ...
def add_loss(name: str, address: int) -> str: ...
def losses_and_slopes(
    kind: str, quantile: float, predictions: _Floats, y: _Floats
) -> tuple[_Floats, _Floats]: ...
def first_wrong_label(y: _Floats, negative: float) -> tuple[int | None, float]: ...

@final
class Callback:
    def __init__(self, function: Callable[..., Any], dim: int) -> None: ...

@final
class Projector:
    def __init__(
        self,
        kind: str,
        dim: int,
        radius: float = 0,
        bounds: _Floats | None = None,
        function: Callable[[_Floats], _Floats] | None = None,
        arrays: Sequence[ArrayLike] = (),
    ) -> None: ...
    @property
    def shift_invariant(self) -> bool: ...
    @property
    def minimizes_linear(self) -> bool: ...
    def project(self, x: _Floats, out: _Floats, threads: int) -> bool: ...
    def minimize(self, sums: _Floats, with_points: bool) -> tuple[_Floats, _Floats | None]: ...

@final
class Journal: ...

@final
class Attributes:
    def __call__(self, *args: Any, **kwargs: Any) -> None: ...

@disjoint_base
class Guard:
    def _join(self, whole: Guard) -> None: ...
    def _read(self, function: Callable[..., _T], *arguments: Any) -> _T: ...
    def _change(self, function: Callable[..., _T], *arguments: Any) -> _T: ...
    def _on_failure(self, undoer: Callable[[], object]) -> None: ...

@final
class Tree:
    rule: str
    children: tuple[Tree, ...]
    foreign: Any
    batched: bool
    projector: Projector
    names: list[str]
    dim: int
    members: int
    bound_sums: _Floats
    beyond_fields: _Floats
    size: int
    def __init__(
        self,
        rule: str,
        projector: Projector,
        fields: dict[str, Any],
        admit: Callable[[Mapping[str, _Floats], int], int | None] | None = None,
        *,
        children: Iterable[Tree] = (),
        foreign: Any = None,
        interleaved: bool = False,
        exact: bool = False,
        feedback: str = "full",
        loss_range: tuple[float, float] = (0, 0),
        compiled: tuple[int, int, int, bool] | None = None,
    ) -> None: ...
    def __getitem__(self, name: str, /) -> _Floats: ...
    def __contains__(self, name: str, /) -> bool: ...
    def begin(self) -> None: ...
    def decide(self) -> bool: ...
    def begin_again(self) -> None: ...
    def repeated(self, copies: int, children: Iterable[Tree] | None = None) -> Tree: ...
    def never_linearize(self) -> None: ...
    def replace_children(self, children: Iterable[Tree]) -> None: ...
    def forget_supports(self) -> None: ...

@final
class Totals:
    losses: _Floats
    first_loss: float
    column_sums: _Floats
    digest: int
    def __init__(self, members: int, dim: int, keeps_sums: bool = True) -> None: ...
    def observe(self, block: _Block) -> None: ...

@final
class Recording:
    # Each is an array, or None if it is not wanted.
    losses: Any
    predictions: Any
    weights: Any
    master_weights: Any
    actions: Any
    mean_losses: Any
    start: int
    @property
    def arrays(self) -> dict[str, Any]: ...

@final
class Scoring:
    def __init__(self, loss: str, quantile: float, linearized: bool) -> None: ...

@disjoint_base
class Program(Guard):
    _tree: Tree
    @property
    def _batch(self) -> int | None: ...
    @property
    def _takes_sparse(self) -> bool: ...
    @property
    def rounds(self) -> int: ...
    @property
    def weights(self) -> _Floats: ...
    def update(self, gradient: Any, *, rng: Any = None) -> None: ...
    def _replace_tree(self, other: Tree) -> None: ...
    def _step(self, kind: str, x: object, y: object, quantile: float) -> bool: ...
    def _begin_run(self) -> None: ...
    def _play(
        self,
        block: _Block,
        recording: Recording,
        totals: Totals,
        first_round: int,
        threads: int,
        noise: _Floats | None = None,
    ) -> int | None: ...
    def _forecast(
        self,
        scoring: Scoring,
        x: _Floats,
        y: _Floats | None,
        awake: _Floats | None,
        predictions: _Floats,
        weights: _Floats | None,
        issued: _Floats | None,
        first_round: int = 0,
        quantiles: _Floats | None = None,
        schedule: tuple[Any, ...] | None = None,
        visits: int = 0,
        threads: int = 1,
    ) -> int | None: ...
    def _forecast_row(self, scoring: Scoring, x: _Floats, y: float) -> float | None: ...

@final
class Swap:
    def __call__(self, *args: Any, **kwargs: Any) -> None: ...

def draw(
    weights: _Floats, uniforms: float | _Floats, probabilities: _Floats | None = None
) -> Any: ...
def aim_probes(learner: Program, normals: _Floats) -> tuple[_Floats, _Floats]: ...
def learn_from_actions(
    learner: Program, actions: object, losses: object, draws: object = None
) -> bool: ...
def learn_from_arm(learner: Program, arm: float, loss: object, probability: float) -> bool: ...
def predict_row(learner: Program, row: Sparse) -> float: ...

@final
class Sparse:
    starts: NDArray[np.intp]
    columns: NDArray[np.intc]
    values: _Floats
    shape: tuple[int, int]
    ordered: bool
    size: int
    def __init__(
        self, starts: ArrayLike, columns: Any, values: _Floats, dim: int, first_round: int = 0
    ) -> None: ...

def named_row(
    x: dict[Any, Any], columns: dict[Any, int], newcomers: list[Any] | None = None
) -> Sparse: ...
def learn_example(
    guard: Guard,
    standardizer: Standardizer,
    learners: list[Any],
    x: dict[Any, Any],
    columns: dict[Any, int],
    y: float,
    weight: float,
) -> bool: ...

@final
class Standardizer:
    intercept: bool
    active: bool
    regresses: bool
    imputes: bool
    moments: _Floats
    frequent: list[int]
    progress: tuple[float, float, float, float, list[int]]
    gain: float
    target_units: tuple[float, float]
    def __init__(self, intercept: bool, active: bool, regresses: bool, imputes: bool) -> None: ...
    def widen(self, dim: int) -> None: ...
    def first_overwhelming(self, weights: _Floats) -> int | None: ...
    def rows(self, features: Sparse) -> Sparse: ...
    def examples(
        self, features: Sparse, targets: ArrayLike, weights: _Floats, observe: bool
    ) -> tuple[Sparse, _Floats, _Floats, _Floats, _Floats]: ...
    def affines(self, columns: ArrayLike) -> _Floats: ...

@final
class Opponent:
    last: _Floats
    strategies: _Floats
    losses: _Floats
    incurred: _Floats
    swaps: _Floats | None
    def __init__(self, learner: Program, losses: _Floats | Sparse, keeps_swaps: bool) -> None: ...

def play_game(
    row: Opponent,
    column: Opponent,
    weights: _Floats,
    stops: NDArray[np.intp],
    alternate: bool,
    first_round: int,
    threads: int,
) -> tuple[int, int] | None: ...
def connect_capi(handle_class: type[Link], check: Callable[[int, Any], None]) -> None: ...

@disjoint_base
class Link:
    _error: BaseException | None
    _waiting: int
    _drawn_at: int
    @property
    def _dim(self) -> int: ...
    @property
    def _members(self) -> int: ...
    @property
    def _action_size(self) -> int: ...
    def _attach(self, program: Program, action_size: int) -> None: ...

def running_scales(
    series: Any, errors: _Floats, states: _Floats, decay: float, wild: float
) -> _Floats: ...

@final
class ScorePool:
    def __init__(
        self, levels: Any, shifts: _Floats, scores: _Floats, times: Any, latest: int, room: int
    ) -> None: ...
    def state(self) -> tuple[_Floats, _Floats, Any, int]: ...
    def play(
        self, rows: Any, phases: Any, times: Any, scores: _Floats, quantiles: _Floats
    ) -> None: ...
