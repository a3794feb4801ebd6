"""What a loss tells the learners and the solvers."""

import copy
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import csr, tables
from ocofast._data.labels import Names, by_name, match_names, names_of, require_same_index
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.losses._terms import EPSILON, Term, triangular

KINDS: dict[str, type["DataLosses"]] = {}  # the class of each kind of block


class Losses:
    """A sequence of losses. It has a length, and slices by rounds."""

    _names: Names | None = None  # of the coordinates

    def __len__(self) -> int:
        raise NotImplementedError

    def total(self, w: ArrayLike) -> float:
        """The summed loss of the fixed point `w`."""
        raise NotImplementedError

    def __getitem__(self, rounds: int | slice) -> Self:
        if not isinstance(rounds, slice):
            t = range(len(self))[operator.index(rounds)]
            rounds = slice(t, t + 1)
        part = copy.copy(self)
        part._keep(rounds)
        return part

    def _keep(self, rounds: slice) -> None:
        raise NotImplementedError

    def _matched(self, known: Names | None, subject: str) -> Self:
        """These losses in the order of the `known` names. Its own are the names from now on."""
        matched = copy.copy(self)
        matched._names = known
        return matched


class DataLosses(Losses):
    """Losses given by a table `x` with one row a round. A vector is one round."""

    kind: ClassVar[str]  # its name in the engine
    x: Any
    y: Any = None
    quantile = 0.0
    # The least and the greatest second derivative of one round, in the prediction w . x.
    _curvature_range: ClassVar[tuple[float, float]] = (0.0, math.inf)
    _subject = "x"  # what errors call the table
    _order: list[int] | None = None  # the columns of x, in the order of the learner's coordinates

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("kind"), str):
            KINDS.setdefault(cls.kind, cls)

    def __init__(self, x: ArrayLike) -> None:
        if type(x) is not np.ndarray:
            self._names = names_of(x := checks.in_memory(x))
        self.x = tables.as_table(x, "x")
        self._shape_given = self.x.shape
        if len(self.x.shape) < 2:
            self.x = self.x.reshape(1, -1)
        elif len(self.x.shape) > 2 + (self.kind == "linear"):
            raise ValueError(f"x must have shape (rounds, dim), not {self.x.shape}")

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.x.shape[-1]

    def __len__(self) -> int:
        return self.x.shape[-2]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rounds of dimension {self.dim:,}>"

    def total(self, w: ArrayLike) -> Any:
        point = checks.point(by_name(w, self._names, "w")[1], "w", self.dim)
        total = np.zeros(self.x.shape[:-2])
        for start, block in self._blocks(tables.BLOCK_ENTRIES // self.dim, sparse_members=1):
            x = csr.as_scipy(block.x) if isinstance(block.x, engine.Sparse) else block.x
            with np.errstate(over="ignore", invalid="ignore"):
                total += self._losses_at(point, block._replace(x=x)).sum(axis=-1)
            if not np.isfinite(total).all():
                require_finite(block, start)
                if self.kind != "log_wealth":
                    raise ValueError("the total loss of w overflows")
        return total if total.ndim else float(total)

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        return block.x @ w

    @classmethod
    def _term(cls, block: Block) -> Term:
        """The sum of a block, as the solvers take it. It may share the block's memory."""
        raise NotImplementedError(f"{cls.__name__} has no term for the solvers")

    def _rounds_per_term(self) -> int:
        """All of them, unless the solvers can sum the rounds without keeping their rows."""
        return len(self)

    def _curvature(self, blocks: Iterable[Block]) -> tuple[float, float]:
        """Bounds on the eigenvalues of the summed loss's Hessian, given all of its blocks."""
        (least, most), rows = self._curvature_range, (block.x for block in blocks)
        if not 0 < most < math.inf:
            return 0.0, most if sum(x.any() for x in rows) else 0.0
        values = np.linalg.svd(triangular(rows, self.dim), compute_uv=False).tolist()
        largest = max(values, default=0.0)
        if math.isinf(most * largest * largest):
            raise ValueError("the curvature of these losses overflows: rescale x")
        has_full_rank = len(values) == self.dim and values[-1] > EPSILON * self.dim * largest
        smallest = values[-1] if has_full_rank else 0.0
        return least * smallest * smallest, most * largest * largest

    def _keep(self, rounds: slice) -> None:
        self.x = tables.slice_rows(self.x, rounds)
        self._shape_given = self.x.shape
        if self.y is not None:
            self.y = self.y[rounds]

    def _matched(self, known: Names | None, subject: str) -> Self:
        if self._names is None:
            return self
        matched = copy.copy(self)
        matched._names, matched._order = match_names(self._names, known, subject)
        return matched

    def _step(self, program: engine.Program) -> bool:
        """Let it learn from these losses if they are one clean round. Returns whether it did."""
        return program._step(self.kind, self.x, self.y, self.quantile)

    def _as_column(self) -> None:
        self.x, self._names = self.x.reshape(-1, 1), None

    def _fitted(self, dim: int) -> Self:
        """These losses for points of `dim` coordinates. If that is 1, a vector is many rounds."""
        if self.dim == dim:
            return self
        if dim == 1 and len(self._shape_given) == 1 and self.y is None:
            column = copy.copy(self)
            column._as_column()
            return column
        tables.require_numbers(self.x, self._subject)
        hint = ": is it transposed?" if len(self) == dim else ""
        raise ValueError(
            f"losses have shape {self._shape_given}, but a domain of dimension {dim} "
            f"needs shape (rounds, {dim}){hint}"
        )

    def _block(self, start: int, stop: int, sparse: bool = False, threads: int = 1) -> Block:
        x: Any = (
            csr.compressed(self.x, start, stop)
            if sparse
            else tables.rows_of(self.x, start, stop, self._subject, threads)
        )
        if self._order is not None:
            x = x.take(self._order, axis=-1)
        y = None if self.y is None else checks.floats(self.y[start:stop], "y")
        return Block(self.kind, x, y, self.quantile)

    def _blocks(
        self, rounds: int, sparse_members: int = 0, threads: int = 1
    ) -> Iterator[tuple[int, Block]]:
        """Each block of so many rounds, with the round at which it starts.

        Sparse rows become dense, unless they are for `sparse_members` learners that take them.
        """
        if sparse_members and self.kind != "squared_distance" and csr.is_sparse(self.x):
            for start, stop in csr.cuts(self.x, sparse_members):
                yield start, self._block(start, stop, sparse=True)
            return
        step = max(1, rounds)
        for start in range(0, len(self), step):
            yield start, self._block(start, start + step, threads=threads)


class Blocks(NamedTuple):
    """How losses are cut up for one learner."""

    work: int
    sparse_members: int

    def __call__(self, losses: DataLosses, threads: int = 1) -> Iterator[tuple[int, Block]]:
        shape = losses.x.shape
        step = tables.rounds_per_block(shape[-1], shape[0] if len(shape) == 3 else 1, self.work)
        return losses._blocks(step, self.sparse_members, threads)


def require_finite(
    block: Block, start: int, subject: str = "losses", last: float = math.inf
) -> None:
    """Raise for the first round of a block whose data is not finite, up to round `last`."""
    faults = [
        (*fault, name)
        for name, values, axes in (("x", block.x, 1), ("y", block.y, 0))
        if values is not None
        and (fault := tables.first_not_finite(values, axes))
        and fault[0] <= last
    ]
    if faults:
        t, value, name = min(faults, key=operator.itemgetter(0))
        where = subject if block.kind == "linear" else f"{name} of the losses"
        found = "NaN" if math.isnan(value) else value
        raise ValueError(f"{where} must be finite, but round {start + t} holds {found}")


class Supervised(DataLosses):
    """Losses that compare the prediction `p = w . x[t]` with an outcome `y[t]`."""

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        x, y = checks.in_memory(x), checks.in_memory(y)
        super().__init__(x)
        outcomes = checks.real_array(y, "y")
        if len(self._shape_given) == 1 and outcomes.size != 1:
            self._as_column()
        if outcomes.shape not in ((len(self),), (len(self), 1)) and (
            outcomes.ndim or len(self) != 1
        ):
            raise ValueError(
                f"y must have one entry for each row of x, "
                f"but x has shape {self._shape_given} and y has shape {outcomes.shape}"
            )
        if len(self._shape_given) > 1 or len(self) > 1:
            require_same_index(x, y, "x and y")
        self.y = outcomes.reshape(-1)

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        assert block.y is not None
        return engine.losses_and_slopes(self.kind, self.quantile, block.x @ w, block.y)[0]
