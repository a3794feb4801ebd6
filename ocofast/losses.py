"""Sequences of convex losses, one a round.

Most are a function of the prediction `p = w . x[t]`, where `x` is rounds x dim and `y` has one
entry a round. A sequence keeps a reference to its data, and checks the values as they are played.

>>> import numpy as np
>>> rounds = Squared(np.eye(2), [1.0, 3.0])
>>> len(rounds), rounds.total([1.0, 1.0]), rounds[:1].total([1.0, 1.0])
(2, 4.0, 0.0)
"""

import copy
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import csr, tables
from ocofast._data.labels import Names, by_name, match_names, names_of, require_same_index
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats

__all__ = [
    "Absolute",
    "Adversary",
    "Function",
    "Hinge",
    "Linear",
    "LogWealth",
    "Logistic",
    "Losses",
    "Pinball",
    "Squared",
    "SquaredDistance",
]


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

    kind: ClassVar[str]
    x: Any
    y: Any = None
    quantile = 0.0
    _subject = "x"  # what errors call the table
    _order: list[int] | None = None  # the columns of x, in the order of the learner's coordinates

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


class Ruin(ValueError):
    """A point's wealth is not positive, so `LogWealth` has no value there."""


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


class Linear(DataLosses):
    """`w . x[t]`: with weights on a simplex, `x[t]` holds each expert's loss.

    A bare array stands for this. A batch of B learners also takes B x rounds x dim.
    """

    kind = "linear"


class LogWealth(DataLosses):
    """`-ln(w . x[t])`, for a portfolio `w` and price relatives `x`."""

    kind = "log_wealth"

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        growth = block.x @ w
        losses = engine.losses_and_slopes(self.kind, 0, growth, growth)[0]
        return np.where(growth <= 0, math.inf, losses)


class SquaredDistance(DataLosses):
    """`norm(w - x[t])^2 / 2`, which is 1-strongly convex."""

    kind = "squared_distance"

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        return np.square(w - block.x).sum(axis=-1) / 2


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


class Squared(Supervised):
    """`(p - y)^2`, without a half."""

    kind = "squared"


class Absolute(Supervised):
    """`abs(p - y)`. At the kink the slope is 0."""

    kind = "absolute"


class Pinball(Supervised):
    """`max(q (y - p), (q - 1) (y - p))`, least at the quantile `q`. At the kink the slope is -q."""

    kind = "pinball"

    def __init__(self, x: ArrayLike, y: ArrayLike, quantile: float) -> None:
        super().__init__(x, y)
        self.quantile = check_quantile(quantile)


def check_quantile(quantile: Any) -> float:
    level = checks.number(quantile, "quantile", most=1)
    if level == 1:
        raise ValueError("quantile must lie strictly between 0 and 1, not 1.0")
    return level


class _Classification(Supervised):
    def _step(self, program: engine.Program) -> bool:
        if self.y.shape != (1,) or self.y[0] not in (-1, 0, 1):
            return False
        return program._step(self.kind, self.x, self.y.astype(float), 0.0)

    def _blocks(
        self, rounds: int, sparse_members: int = 0, threads: int = 1
    ) -> Iterator[tuple[int, Block]]:
        negative = math.nan
        for start, block in super()._blocks(rounds, sparse_members, threads):
            assert block.y is not None
            t, negative = engine.first_wrong_label(block.y, negative)
            if t is not None:
                require_finite(block, start, last=t)
                raise ValueError(
                    "y must hold the labels -1 and 1, or 0 and 1, or booleans, "
                    f"but holds {block.y[t]:g} in round {start + t}"
                )
            yield start, block


class Logistic(_Classification):
    """`ln(1 + exp(-y p))`. Labels are -1 and 1, 0 and 1, or booleans."""

    kind = "logistic"


class Hinge(_Classification):
    """`max(0, 1 - y p)`. Labels are -1 and 1, 0 and 1, or booleans. At the kink the slope is 0."""

    kind = "hinge"


class _Callback(Losses):
    def __init__(self, f: Callable[[int, Floats], Any], rounds: int) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of (t, w), not {type(f).__name__}")
        self.f = f
        self._times = range(checks.count(rounds, "rounds", least=0))

    def __len__(self) -> int:
        return len(self._times)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rounds of {self.f!r}>"

    def _keep(self, rounds: slice) -> None:
        self._times = self._times[rounds]


class Function(_Callback):
    """Any convex loss: `f(t, w)` returns its value and a gradient. `t` counts from 0.

    The best point in hindsight calls `f` again, so it must depend on `t` and `w` alone. Up to 64
    rounds are asked again first, and an answer that has changed is an error.
    """

    def total(self, w: ArrayLike) -> float:
        return self._matched(names_of(w), "w")._sum(checks.point(w, "w", np.size(w)))[0]

    def _saved(self) -> tuple[Callable[[int, Floats], Any], range]:
        return self.f, self._times

    @classmethod
    def _loaded(cls, saved: tuple[Callable[[int, Floats], Any], range]) -> Self:
        f, times = saved
        function = cls(f, len(times))
        function._times = range(times.start, times.stop, times.step)
        return function

    def _sum(self, w: Floats) -> tuple[float, Floats]:
        values, gradient = [], np.zeros(len(w))
        for t in range(len(self)):
            value, slope = self._evaluate(t, w)
            values.append(value)
            gradient += slope
        return math.fsum(values), gradient

    def _evaluate(self, t: int, w: Floats) -> tuple[float, Floats]:
        answer = self.f(self._times[t], w.copy())
        return value_and_gradient(answer, len(w), f"f in round {t}", self._names)


class Evaluations:
    """Calls a `Function`, and keeps some values, spread over its rounds, to tell if it changes."""

    MOST = 64

    def __init__(self, function: Function) -> None:
        self.function, self._spacing = function, 1
        self.kept: list[tuple[int, Floats, float]] = []

    def evaluate(self, t: int, w: Floats) -> tuple[float, Floats]:
        value, gradient = self.function._evaluate(t, w)
        if t % self._spacing == 0 and not (self.kept and self.kept[-1][0] == t):
            self.kept.append((t, w, value))
            if len(self.kept) > self.MOST:
                self.kept, self._spacing = self.kept[::2], 2 * self._spacing
        return value, gradient

    def still_hold(self) -> bool:
        return all(
            math.isclose(self.function._evaluate(t, w)[0], value, rel_tol=1e-12)
            for t, w, value in self.kept
        )


def value_and_gradient(
    answer: Any, dim: int, source: str, names: Names | None = None
) -> tuple[float, Floats]:
    """Check what a user's function returned."""
    if not isinstance(answer, (tuple, list)) or len(answer) != 2:
        raise TypeError(f"{source} must return (value, gradient), not {answer!r:.60}")
    value, gradient = answer
    if not (isinstance(value, float) and math.isfinite(value)):
        value = checks.finite_vector(value, f"the value of {source}", 1)[0]
    subject = f"the gradient of {source}"
    if names is not None:
        gradient = by_name(gradient, names, subject)[1]
    return float(value), checks.finite_vector(gradient, subject, dim)


class Adversary(_Callback):
    """Linear losses chosen against the learner: `f(t, w)` sees its point and returns the vector.

    `f` is called once a round, with `t` counting from 0. Against a batch it sees all B points,
    and returns one vector for all or one for each.
    """

    def total(self, w: ArrayLike) -> float:
        raise ValueError(
            "an Adversary chooses its losses as a learner plays, so it has no total of its own: "
            "use the result of run"
        )

    def _respond(self, t: int, w: Floats) -> Floats:
        """The losses of round t, in the shape of `w`, which `f` may keep."""
        name, shape = f"the result of f in round {t}", w.shape
        self._names, answer = by_name(self.f(self._times[t], w), self._names, name)
        answer = np.array(checks.floats(answer, name), ndmin=1)
        if answer.shape not in (shape, shape[-1:]):
            raise ValueError(f"{name} must have shape {shape}, not {answer.shape}")
        return answer if answer.shape == shape else np.tile(answer, (shape[0], 1))


def is_stream(losses: Any) -> bool:
    if type(losses) is np.ndarray:
        return False
    if csr.is_sparse(losses):
        return False
    if isinstance(losses, list | tuple):
        return any(isinstance(chunk, Losses) for chunk in losses[:1])
    return isinstance(losses, Iterator) or (
        isinstance(losses, Iterable) and not hasattr(losses, "__len__")
    )


def as_losses(losses: Any, dim: int | None) -> Losses:
    """A loss sequence for points of `dim` coordinates. A bare array stands for `Linear`."""
    if not isinstance(losses, Losses):
        given, losses = losses, Linear(tables.as_table(losses, "losses"))
        if isinstance(given, list | tuple):
            losses._names = names_of(given)
        shape, losses._subject = losses._shape_given, "losses"
        if shape == (0,):
            losses = Linear(np.empty((0, dim or 1)))
        elif len(shape) == 0 or (len(shape) == 1 and dim != 1):
            raise ValueError(f"losses must have shape (rounds, {dim or 'dim'}), not {shape}")
    return losses._fitted(dim) if isinstance(losses, DataLosses) and dim else losses
