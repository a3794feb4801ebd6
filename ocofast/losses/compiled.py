"""A loss of the prediction that is a user's compiled function, and its term for the solvers."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import Block
from ocofast._util.checks import Floats
from ocofast.definitions import Definition, blank_instance
from ocofast.losses._terms import EPSILON, Smooth
from ocofast.losses.base import KINDS, Supervised

SAMPLE = 256  # rows on which the shape of a loss is examined
OFFSETS = 0.37 * 8.0 ** np.arange(-6, 2)  # in units of the data, and off the usual kinks


class Compiled(Supervised):
    """A convex loss of the prediction `p = w . x[t]` and the outcome `y[t]`."""

    _definition: ClassVar[Definition]

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        super().__init__(x, y)
        self._definition.address()  # now, so that an error in the function shows here

    @property
    def kind(self) -> str:  # type: ignore[override]
        return _kind_of(self._definition)

    def _losses_at(self, w: Floats, block: Block) -> Floats:
        losses = super()._losses_at(w, block)
        if not np.isfinite(losses).all():
            _require_values(block.kind, block.x @ w, np.asarray(block.y))
        return losses

    @classmethod
    def _term(cls, block: Block) -> "Convex":
        assert block.y is not None
        return Convex(block.x, block.y, loss=block.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return blank_instance, (self._definition.origin_of(self),), vars(self)


@functools.cache
def _kind_of(definition: Definition) -> str:
    kind = engine.add_loss(definition.name, definition.address())
    KINDS[kind] = definition.made
    return kind


def saved_kind(kind: str) -> Any:
    """A compiled loss's kind holds in one process only, so its definition is saved instead."""
    return getattr(KINDS.get(kind), "_definition", kind)


def loaded_kind(saved: str | Definition) -> str:
    return _kind_of(saved) if isinstance(saved, Definition) else saved


def require_value(block: Block, start: int, t: int, points: Floats) -> None:
    """Raise if a compiled loss has no value at one of these points, in round t of its block."""
    if isinstance(saved_kind(block.kind), Definition):
        x = csr.as_scipy(block.x)[[t]] if isinstance(block.x, engine.Sparse) else block.x[..., t, :]
        y = np.ravel(np.asarray(block.y)[..., t])
        with np.errstate(all="ignore"):  # each sequence has equally many of the points
            p = np.reshape(x @ points.T, (len(y), len(y), -1)).diagonal().T
        _require_values(block.kind, p.ravel(), y.repeat(p.shape[1]), f" in round {start + t}")


def _require_values(kind: str, p: Floats, y: Floats, when: str = "") -> None:
    losses = engine.losses_and_slopes(kind, 0, p, y)[0]
    for k in np.flatnonzero(np.isfinite(p) & np.isfinite(y) & ~np.isfinite(losses)):
        saved_kind(kind).refuse_loss(p[k], y[k], when)


@dataclass(frozen=True, eq=False)
class Convex(Smooth):
    """A loss that is known by its tangents alone. It may have kinks, at which Newton's method
    stalls: `_solvers/tangents.py` then takes over."""

    loss: str = field(kw_only=True)  # its kind

    @property
    def title(self) -> str:
        return saved_kind(self.loss).title

    def losses_and_slopes(self, p: Floats, rows: Any = slice(None)) -> tuple[Floats, Floats]:
        """Both are NaN where the loss has no value."""
        losses, slopes = engine.losses_and_slopes(self.loss, 0, p, self.y[rows])
        if not math.isfinite(losses.sum()):
            undefined = ~np.isfinite(losses)
            losses[undefined] = slopes[undefined] = math.nan
        return losses, slopes

    def sizes(self, p: Floats) -> Floats:
        """A positive scale for each prediction."""
        sizes = np.abs(p) + np.abs(self.y)
        return sizes + (sizes.mean() or 1.0)

    def curvatures(self, p: Floats, slopes: Floats) -> Floats:
        """By differences. A straight piece gets a little, so that a step along it is finite."""
        sizes = self.sizes(p)
        ahead = p + 1e-8 * sizes
        return np.fmax((self.slopes(ahead) - slopes) / (ahead - p), 1e-6 * np.abs(slopes) / sizes)

    def attainable(self, slopes: Floats) -> Floats:
        least, greatest = self._far_slopes
        return np.fmin(np.fmax(slopes, least), greatest)

    @functools.cached_property
    def _far_slopes(self) -> list[Floats]:
        far = 1e18 * self.sizes(self.y)
        return [self.slopes(self.y - far), self.slopes(self.y + far)]

    def slack(self, p: Floats, slopes: Floats) -> float:
        """Tangents are taken ever farther from `p`, until two have a row's slope between theirs.
        The mixture of those two that has this slope lies below the loss."""
        values, own = self.losses_and_slopes(p)
        rows = np.flatnonzero(own != slopes)
        step = (np.sign(slopes - own) * 4 * EPSILON * self.sizes(p))[rows]
        near_slopes, near_depths, slack = own[rows], np.zeros(len(rows)), 0.0
        for _ in range(60):
            if not len(rows):
                return max(slack, 0.0) if math.isfinite(slack) else math.inf
            far = p[rows] + step
            far_values, far_slopes = self.losses_and_slopes(far, rows)
            depths = values[rows] - far_values + far_slopes * (far - p[rows])
            short = np.sign(step) * (far_slopes - slopes[rows]) < 0
            shares = (slopes[rows] - near_slopes) / np.where(short, 1, far_slopes - near_slopes)
            slack += float((near_depths + shares * (depths - near_depths))[~short].sum())
            rows, step = rows[short], 8 * step[short]
            near_slopes, near_depths = far_slopes[short], depths[short]
        return math.inf

    @functools.cached_property
    def non_negative(self) -> bool:  # type: ignore[override]
        """Whether level tangents prove it, to rounding."""
        floor = (value := self.value(self.y)) - self.slack(self.y, np.zeros(len(self.y)))
        return floor >= -4 * EPSILON * value - 1e-12 * EPSILON * self.y_norm

    def rounding(self, w: Floats) -> float:
        p, error = self.x @ w, 4 * EPSILON * (np.abs(self.x) @ np.abs(w))
        return abs(self.value(p + error) + self.value(p - error) - 2 * self.value(p))

    def marked(self) -> Self:
        return self  # a shorter row would be another loss

    def examine(self, p: Floats) -> bool:
        """Raise if some tangents show that the loss is not convex. Returns whether it bends, other
        than at kinks."""
        every = len(p) // SAMPLE + 1
        y, offsets = self.y[::every, None], np.concatenate([OFFSETS, 1.05 * OFFSETS])
        q = y + self.sizes(p).mean() / 2 * np.sort([*-offsets, *offsets])
        sample = replace(self, y=y.repeat(q.shape[1]))
        values, slopes = (each.reshape(q.shape) for each in sample.losses_and_slopes(q.ravel()))
        rises, runs, sizes = np.diff(values), np.diff(q), np.abs(values)
        excess = np.maximum(slopes[:, :-1] * runs - rises, rises - slopes[:, 1:] * runs)
        noise = 1e-12 * np.fmax.reduce(sizes + np.abs(slopes * q), axis=1, keepdims=True)
        for row, k in np.argwhere(excess > 1e-4 * (sizes[:, 1:] + sizes[:, :-1]) + noise):
            raise ValueError(
                f"{self.title} lies below one of its tangents between "
                f"p={q[row, k]:.9g} and p={q[row, k + 1]:.9g}, for y={y[row, 0]:.9g}: to find the "
                "best point, it must be convex in p and return its true slope"
            )
        return bool((sample.slopes((q + 1e-6 * (q - y)).ravel()) > slopes.ravel()).any())
