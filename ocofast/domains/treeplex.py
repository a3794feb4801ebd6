"""The strategies of a player in a sequential game."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.domains.base import ROUNDING, Domain

Indices: TypeAlias = NDArray[np.intp]


class Treeplex(Domain):
    """The realization plans of a player with perfect recall: the sequence form (von Stengel 1996).

    A coordinate is a sequence of the player's own actions, and holds the probability that the
    player takes them all. Sequence 0 is the empty one, and holds 1. The sequences of an
    information set are not negative, and sum to its parent.

    Args:
        infosets: a row for each information set, which holds its parent sequence, its first
            sequence and its number of actions. Parents come first.

    >>> tree = Treeplex([(0, 1, 2), (1, 3, 2)])
    >>> tree.project([1.0, 0.5, 0.5, 0.5, 0.0]).round(12)
    array([1. , 0.5, 0.5, 0.5, 0. ])
    """

    def __init__(self, infosets: ArrayLike) -> None:
        self._infosets = _read_infosets(infosets)
        parents, firsts, counts = self._infosets.T
        super().__init__(1 + int(counts.sum()))
        self._owners = _owners_of(parents, firsts, counts)  # the information set of each sequence
        self._parents = np.append(parents, 0)[self._owners]
        depths = self._along_paths(np.add, np.minimum(np.arange(self._dim), 1))[firsts]
        self._groups = _in_groups(depths, counts)
        members = 1 + np.count_nonzero(np.diff(self._groups), axis=1)
        actions = counts[self._groups[:, 0]]
        table = np.c_[
            members,
            actions,
            actions.cumsum() - actions,
            parents[self._groups],
            firsts[self._groups],
        ]
        self._projector = engine.Projector(
            "treeplex", self._dim, arrays=(self._infosets.ravel(), table.ravel())
        )

    @property
    def infosets(self) -> Indices:
        """Each information set's parent sequence, first sequence and number of actions."""
        return self._infosets

    @property
    def diameter(self) -> float:
        return self._diameter

    @functools.cached_property
    def _diameter(self) -> float:
        """Two pure plans either take one action, or part there and share nothing that follows."""
        sizes, apart = [1] * self._dim, [0] * self._dim  # the most that follows each sequence
        for parent, first, count in self._infosets[::-1].tolist():
            largest = sorted(sizes[first : first + count])[-2:]
            sizes[parent] += largest[-1]
            apart[parent] += max(*apart[first : first + count], sum(largest) * (count > 1))
        return math.sqrt(apart[0])

    def behaviour(self, plan: ArrayLike) -> Floats:
        """The probability of each sequence's last action: uniform where `plan` does not reach.

        >>> Treeplex([(0, 1, 2), (1, 3, 2)]).behaviour([1.0, 0.5, 0.5, 0.4, 0.1])
        array([1. , 0.5, 0.5, 0.8, 0.2])
        """
        weights = checks.finite_vector(plan, "plan", self._dim)
        if not self._is_plan(weights, slack=1e-6):
            raise ValueError("plan is not a realization plan of this Treeplex")
        return self._behaviour(weights)

    def _behaviour(self, weights: Floats) -> Floats:
        weights = np.maximum(weights, 0)
        weights[self._flows(weights) == 0] = 1
        return weights / self._flows(weights)

    def _plan(self, behaviour: Floats) -> Floats:
        return self._along_paths(np.multiply, behaviour)

    def _along_paths(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Combine each sequence's value with those before it. That of sequence 0 is neutral."""
        ancestors = self._parents
        while ancestors.any():  # each pass doubles the length that is covered
            values, ancestors = combine(values, values[ancestors]), ancestors[ancestors]
        return values

    def _flows(self, weights: Floats) -> Floats:
        """For each sequence, the total weight of its information set."""
        starts = np.sort(np.append(self._infosets[:, 1], 0))
        totals = np.add.reduceat(weights, starts, axis=-1)
        return totals.repeat(np.diff(starts, append=self._dim), axis=-1)

    def _is_plan(self, points: Floats, slack: float) -> Any:
        excess = self._flows(points) - points[..., self._parents]
        excess[..., 0] = points[..., 0] - 1
        return (np.abs(excess).max(axis=-1) <= slack) & (points.min(axis=-1) >= -slack)

    def _contains(self, points: Floats) -> Any:
        return self._is_plan(points, ROUNDING)

    def _parameters(self) -> dict[str, Any]:
        return {"infosets": self._infosets}

    @property
    def _constraints(self) -> None:
        return None

    def _inner_ball(self) -> None:
        return None


def _read_infosets(infosets: ArrayLike) -> Indices:
    table = checks.real_array(infosets, "infosets")
    table = table.reshape(0, 3) if table.shape == (0,) else table
    if table.ndim != 2 or table.shape[1] != 3:
        raise ValueError(
            "infosets must have rows of (parent sequence, first sequence, number of actions), not "
            f"the shape {table.shape}"
        )
    checks.fits_in_memory(10 * table.size, "a Treeplex of this size")
    whole = (table >= 0) & (table < checks.MAX_DIM) & (table == np.floor(table))
    _require(whole.all(axis=1), table, "must hold whole numbers from 0 to 2^31")
    table = table.astype(np.intp, order="C")
    _require(table[:, 2] > 0, table, "has no action")
    checks.fits_in_memory(10 * int(table[:, 2].sum()), "a Treeplex of this size")
    table.flags.writeable = False
    return table


def _owners_of(parents: Indices, firsts: Indices, counts: Indices) -> Indices:
    """Check that the rows form a tree. The empty sequence has the owner -1."""
    table, order = np.c_[parents, firsts, counts], np.argsort(firsts, kind="stable")
    expected = np.empty_like(firsts)
    expected[order] = 1 + counts[order].cumsum() - counts[order]
    if len(wrong := order[(firsts != expected)[order]]):
        raise ValueError(
            f"row {wrong[0]} of infosets starts at sequence {firsts[wrong[0]]}, not "
            f"{expected[wrong[0]]}: each sequence from 1 on must be in exactly one information set"
        )
    owners = np.append(-1, order.repeat(counts[order]))
    _require(parents < len(owners), table, "has a parent that is no sequence")
    _require(owners[parents] < np.arange(len(table)), table, "must come after its parent's row")
    return owners


def _require(holds: Any, table: NDArray[Any], complaint: str) -> None:
    if not holds.all():
        row = holds.argmin()
        raise ValueError(f"row {row} of infosets, {table[row].tolist()}, {complaint}")


def _in_groups(depths: Indices, counts: Indices) -> Indices:
    """Information sets of one depth and one number of actions, one for each lane of a vector.

    Shallow groups come first, and a group that is not full repeats its last member.
    """
    order = np.lexsort((counts, depths))
    is_new = (np.diff(depths[order], prepend=-1) != 0) | (np.diff(counts[order], prepend=-1) != 0)
    kinds, starts = is_new.cumsum() - 1, np.flatnonzero(is_new)
    leaders = np.flatnonzero((np.arange(len(order)) - starts[kinds]) % engine.LANES == 0)
    ends = np.append(starts[1:], len(order))[kinds[leaders]]
    return order[np.minimum(leaders[:, None] + np.arange(engine.LANES), ends[:, None] - 1)]
