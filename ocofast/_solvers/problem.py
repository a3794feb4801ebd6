"""A summed loss as the solvers see it, and what they return."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Domain
from ocofast.losses._terms import EPSILON as EPSILON
from ocofast.losses._terms import Smooth, Squares, Term

# A column is taken to be known to this part of its norm. Columns that are closer than that to
# collinear are collinear, and a gradient that such a change would cancel is zero.
RESOLUTION = 2.0**-44
TOLERANCE = 1e-9  # a solver whose gap is this part of the loss need not be followed by another
ACCEPTABLE = 1e-5  # a solve whose gap is a larger part of the loss has failed
FAR = 1e60  # a loss that still falls this many times farther out than the start is unbounded

FirstOrderOracle: TypeAlias = Callable[[Floats], tuple[float, Floats]]  # a value and a gradient


class Unbounded(ValueError):
    """The summed loss is unbounded below on `domain`, so there is no best point and no regret."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(f"the summed loss is unbounded below on {domain!r}: no point is best")
        self.domain = domain

    def __reduce__(self) -> tuple[type, tuple[Domain]]:
        return type(self), (self.domain,)


class Unsolved(ValueError):
    """A solver could not certify its point: the duality gap is too wide for the value asked for."""


class Solution(NamedTuple):
    point: Floats
    loss: float
    floor: float = -math.inf  # no point of the domain has a lower loss
    rounding: float = 0.0  # how far rounding may have moved `loss` and `floor`
    slopes: tuple[Floats, ...] = ()  # for each term, those of the tangent that proves the floor
    negligible: float = 0.0  # a gap that is no failure, though the loss be zero

    @property
    def gap(self) -> float:
        return max(self.loss - self.floor, 0.0) + self.rounding

    def within(self, tolerance: float = TOLERANCE) -> bool:
        return self.loss - self.floor <= tolerance * abs(self.loss) + self.rounding < math.inf

    @property
    def solved(self) -> bool:
        return self.within(ACCEPTABLE) or self.gap <= self.negligible

    def refutes(self, other: "Solution") -> bool:
        """Whether this point lies below the other's floor."""
        doubt = self.rounding + other.rounding + TOLERANCE * abs(self.loss)
        return self.loss + doubt < other.floor

    def merged(self, other: "Solution") -> "Solution":
        """The better point of the two, with the better proof. The later point wins a tie."""
        best = other if other.loss <= self.loss + min(self.rounding, other.rounding) else self
        proof = other if other.floor - other.rounding >= self.floor - self.rounding else self
        if best.refutes(proof):
            proof = best
        rounding = max(best.rounding, proof.rounding)
        slopes = proof.slopes or other.slopes or self.slopes
        return Solution(best.point, best.loss, proof.floor, rounding, slopes, best.negligible)


class Expansion(NamedTuple):
    """The smooth part of a problem to second order. Lists have an entry for each smooth term."""

    value: float
    gradient: Floats
    diagonal: Floats  # the regularizer's curvature
    slopes: list[Floats]
    rows: list[tuple[Floats, Floats]]  # x, and the curvature along each of its rows

    def bend(self, step: Floats) -> float:
        """The second derivative along `step`."""
        parts = (curvatures @ np.square(x @ step) for x, curvatures in self.rows)
        return float(sum(parts, self.diagonal @ np.square(step)))

    def slopes_after(self, step: Floats) -> list[Floats]:
        pairs = zip(self.slopes, self.rows, strict=True)
        return [slopes + curvatures * (x @ step) for slopes, (x, curvatures) in pairs]


@dataclass(frozen=True, eq=False)
class Problem:
    """`terms + linear . w + pull / 2 norm(w - centre)^2 + entropy sum w ln(w / prior)`"""

    terms: tuple[Term, ...]
    linear: Floats
    centre: Floats
    pull: float = 0.0
    prior: Floats | None = None
    entropy: float = 0.0

    @classmethod
    def of(cls, dim: int, *terms: Term) -> Self:
        return cls(terms, np.zeros(dim), np.zeros(dim))

    @property
    def dim(self) -> int:
        return len(self.linear)

    @cached_property
    def smooth_terms(self) -> list[Smooth]:
        return [term for term in self.terms if isinstance(term, Smooth)]

    @property
    def smooth(self) -> bool:
        return len(self.smooth_terms) == len(self.terms)

    def consists_of(self, kind: type[Term]) -> bool:
        """Whether this is one term of that kind, and nothing else."""
        alone = not (self.pull or self.entropy or self.linear.any())
        return alone and [type(term) for term in self.terms] == [kind]

    @cached_property
    def non_negative(self) -> bool:
        signed = self.entropy or self.linear.any()
        return not signed and all(term.non_negative for term in self.terms)

    @cached_property
    def column_norms(self) -> Floats:
        """With marked rows shortened: these set the units, which one row must not do alone."""
        norms = (term.shortened.column_norms for term in self.terms)
        return np.hypot.reduce([np.zeros(self.dim), *norms])

    def natural_sizes(self, beside: Floats | None = None) -> Floats:
        """How large each coordinate has to be to matter beside `y`, and the predictions of a point.

        It is infinite for a coordinate that never does.
        """
        reach = math.hypot(*(term.shortened.y_norm for term in self.terms))
        if beside is not None:
            reach += float(norm(self.column_norms * beside))
        sizes = np.full(self.dim, math.inf)
        return np.divide(
            reach, self.column_norms, out=sizes, where=self.column_norms > 0 if reach else False
        )

    def marked(self) -> Self | None:
        """With its long rows marked, if it has any."""
        terms = tuple(term.marked() for term in self.terms)
        return replace(self, terms=terms) if any(t.excess is not None for t in terms) else None

    def pulled(self, pull: float, centre: Floats) -> Self:
        """With `pull / 2 norm(w - centre)^2` added, up to a constant."""
        total = self.pull + pull
        return replace(self, pull=total, centre=self.centre + pull / total * (centre - self.centre))

    def value(self, w: Floats) -> float:
        value = self._regularizer(w)[0] + sum(term.value(term.x @ w) for term in self.terms)
        return math.inf if math.isnan(value) else value

    def smooth_value(self, w: Floats) -> float:
        return self._regularizer(w)[0] + sum(term.value(term.x @ w) for term in self.smooth_terms)

    def gradient(self, w: Floats, slopes: tuple[Floats, ...]) -> Floats:
        """The gradient at `w`, were these the slopes of the terms."""
        pairs = zip(slopes, self.terms, strict=True)
        return sum((slope @ term.x for slope, term in pairs), self._regularizer(w)[1])

    def oracle(self, w: Floats) -> tuple[float, Floats]:
        """The value and a gradient."""
        slopes = tuple(term.slopes(term.x @ w) for term in self.terms)
        return self.value(w), self.gradient(w, slopes)

    def expand(self, w: Floats) -> Expansion:
        value, gradient, diagonal = self._regularizer(w)
        slopes, rows = [], []
        for term in self.smooth_terms:
            losses, slope = term.losses_and_slopes(p := term.x @ w)
            value += float(losses.sum()) + getattr(term, "constant", 0.0)
            gradient = gradient + slope @ term.x
            slopes.append(slope)
            rows.append((term.x, term.curvatures(p, slope)))
        return Expansion(value, gradient, diagonal, slopes, rows)

    def _regularizer(self, w: Floats) -> tuple[float, Floats, Floats]:
        """The value, gradient and curvature of everything but the terms."""
        value, gradient, diagonal = float(self.linear @ w), self.linear, np.full(len(w), self.pull)
        if self.pull:
            force = self.pull * (w - self.centre)
            value, gradient = value + float(force @ (w - self.centre)) / 2, gradient + force
        if self.prior is not None:
            logs = np.log(np.where(w > 0, w / self.prior, 1.0))
            value += self.entropy * float(w @ logs)
            gradient = gradient + self.entropy * (logs + 1)
            diagonal += self.entropy / np.where(w > 0, w, math.inf)
        return value, gradient, diagonal

    def gradient_scale(self, w: Floats, slopes: tuple[Floats, ...] | list[Floats]) -> Floats:
        """The size of what is summed in each entry of the gradient, before it cancels."""
        scale = np.abs(self.linear) + self.pull * (np.abs(w) + np.abs(self.centre)) + self.entropy
        for slope, term in zip(slopes, self.terms, strict=True):
            scale += term.gradient_scale(slope)
        return scale

    def rounding(self, w: Floats, value: float, slopes: tuple[Floats, ...] | list[Floats]) -> float:
        """About the most that rounding changes the value at `w`."""
        size = abs(value) + float(self.gradient_scale(w, slopes) @ np.abs(w))
        return 4 * EPSILON * size + sum(term.rounding(w) for term in self.terms)

    def misfit(self, w: Floats, precision: float) -> float:
        """What an exact fit loses by rounding. It has no slope, so `rounding` leaves this out."""
        terms = [term.shortened for term in self.terms if term.degree]
        errors = [precision * (term.y_norm + term.column_norms @ np.abs(w)) for term in terms]
        return float(np.power(errors, [term.degree for term in terms]).sum())

    def mapped(self, basis: Floats, *, orthonormal: bool = False) -> "Problem":
        """The problem in `v`, where `w = basis @ v`. An orthonormal basis must span the centre."""
        terms = [replace(term, x=term.x @ basis) for term in self.terms]
        if orthonormal:
            return Problem(tuple(terms), self.linear @ basis, self.centre @ basis, self.pull)
        if self.pull:
            root = math.sqrt(self.pull / 2)
            terms.append(Squares(root * basis, root * self.centre).compressed())
        return Problem(tuple(terms), self.linear @ basis, np.zeros(basis.shape[1]))

    def size(self, unit: float) -> float:
        """About the square root of the value at points of size `unit`, if that can be rescaled."""
        if not all(term.degree for term in self.terms):
            return 1.0
        sizes = [math.sqrt(unit) * math.sqrt(norm(self.linear) + self.entropy)]
        sizes.append(math.sqrt(self.pull) * unit)
        for term in self.terms:
            sizes.append((term.y_norm + unit * term.column_norms.max()) ** (term.degree / 2))
        return float(max(sizes)) or 1.0

    def rescaled(self, unit: float, size: float) -> "Problem":
        """The problem for points counted in `unit`, and divided by `size` squared."""
        ratio = unit / size
        return Problem(
            tuple(term.rescaled(unit, size) for term in self.terms),
            self.linear * ratio / size,
            self.centre / unit,
            self.pull * ratio * ratio,
            None if self.prior is None else self.prior / unit,
            self.entropy * ratio / size,
        )
