"""The window of a given length in which a learner's regret is greatest.

Each window gets a floor, below which no point's loss lies. On linear losses that is the least loss
itself. Otherwise the solver is called only where the floor leaves a window a chance to be worst.
"""

import functools
import heapq
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ocofast._data.tables import BLOCK_ENTRIES
from ocofast._regret.sequences import Rows, sequences_of
from ocofast._solvers.problem import TOLERANCE, Unsolved
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast.domains import Domain
from ocofast.hindsight import Optima, best_of_prefixes, least_linear_loss, require_least
from ocofast.losses import DataLosses, Linear, Losses

ROUNDING = 1e-12  # of a sum of squares, relative to its terms
MOST_MOMENTS = 2**24  # entries of one window's outer products
DESCENT_STEPS = 40


class Interval(NamedTuple):
    """The greatest regret of any window, and that window's first round, counted from 0."""

    regret: PerMember
    start: Any


def worst_windows(domain: Domain, losses: Losses, paid: Floats, length: int) -> tuple[Floats, Any]:
    """Each member's regret and start, given its loss in each round: members x rounds."""
    rounds = len(losses)
    paid = np.array([_summed_windows(row, length) for row in paid])
    if not isinstance(losses, Linear):
        search = Search(domain, losses, length)
        regrets, starts = zip(*map(search.worst, paid), strict=True)
        return np.array(regrets), np.array(starts)
    least = np.array([_least_linear(domain, rows, rounds, length) for rows in sequences_of(losses)])
    require_least(domain, least)
    return (paid - least).max(axis=1), (paid - least).argmax(axis=1)


def window_sums(rows: Rows, rounds: int, length: int, width: int) -> Iterator[Floats]:
    """The column sums of every window, some windows at a time.

    The rows are cut into pieces of that length, so a window is the end of one and the beginning of
    the next. Unlike a difference of prefix sums, that feels no large value outside the window.
    """
    checks.fits_in_memory(5 * length * width, f"the windows of length={length}")
    windows, step = rounds - length + 1, max(1, BLOCK_ENTRIES // (length * width)) * length
    for first in range(0, windows, step):
        count = min(step, windows - first)
        pieces = np.zeros((math.ceil(count / length) + 1, length, width))
        pieces.reshape(-1, width)[: count + length - 1] = rows(first, first + count + length - 1)
        sums = np.empty_like(pieces[1:])
        np.cumsum(pieces[:-1, ::-1], axis=1, out=sums[:, ::-1])
        sums[:, 1:] += np.cumsum(pieces[1:, :-1], axis=1)
        yield sums.reshape(-1, width)[:count]


def _summed_windows(values: Floats, length: int) -> Floats:
    sums = window_sums(lambda start, stop: values[start:stop, None], len(values), length, 1)
    return np.concatenate(list(sums))[:, 0]


def _least_linear(domain: Domain, rows: Rows, rounds: int, length: int) -> Floats:
    sums = window_sums(rows, rounds, length, domain.dim)
    return np.concatenate([least_linear_loss(domain, some) for some in sums])


class Search:
    """Branch and bound over ranges of windows. What is proven for one member serves the next.

    The windows of a range share a core of rounds. None loses less than the best point of that core
    does there, plus the least that each of its other rounds can cost.
    """

    def __init__(self, domain: Domain, losses: Losses, length: int) -> None:
        self._length, self._least = length, _least_of_each_round(domain, losses)
        self._least_sums = _summed_windows(self._least, length)
        self._floors = np.fmax(self._least_sums, _quadratic_floors(domain, losses, length))
        self._solve: Callable[[int, int], Optima] = functools.cache(
            lambda start, stop: best_of_prefixes(domain, losses[start:stop], [stop - start])
        )

    def worst(self, paid: Floats) -> tuple[float, int]:
        """The greatest regret and its start, given the learner's loss in each window."""
        regret, worst, ranges = -math.inf, 0, [(0.0, 0, len(paid))]
        while ranges:
            _, first, stop = heapq.heappop(ranges)
            ceilings = paid[first:stop] - self._floors[first:stop]
            rivals = first + np.flatnonzero(ceilings - TOLERANCE * abs(paid[first:stop]) > regret)
            if len(rivals) == 1:
                start = int(rivals[0])
                if (found := self._regret(start, paid[start])) > regret:
                    regret, worst = found, start
            for half in np.array_split(rivals, 2) if len(rivals) > 1 else ():
                first, stop = int(half[0]), int(half[-1]) + 1
                self._raise_floors(first, stop)
                ceiling = (paid[first:stop] - self._floors[first:stop]).max()
                heapq.heappush(ranges, (-ceiling, first, stop))
        return regret, worst

    def _regret(self, start: int, paid: float) -> float:
        found = self._solve(start, start + self._length)
        if failure := found.failure(paid):
            raise Unsolved(f"in the window that starts at round {start}, {failure}")
        return float(paid - found.loss[0])

    def _raise_floors(self, first: int, stop: int) -> None:
        """A core that is much shorter than the windows proves too little to pay for its solve."""
        core = stop - 1, first + self._length
        least = self._least[slice(*core)].sum()
        if 1 < stop - first <= self._length / 4 and math.isfinite(least):
            found, floors = self._solve(*core), self._floors[first:stop]
            excess = found.loss[0] - found.gap[0] - least
            np.fmax(floors, self._least_sums[first:stop] + excess, out=floors)


def _least_of_each_round(domain: Domain, losses: Losses) -> Floats:
    """A floor under each round's loss."""
    if isinstance(losses, DataLosses) and losses.kind != "log_wealth":
        return np.zeros(len(losses))
    if not (isinstance(losses, DataLosses) and domain._minimizes_linear):
        return np.full(len(losses), -math.inf)
    blocks = losses._blocks(BLOCK_ENTRIES // domain.dim)
    return -np.log(-np.concatenate([domain._minimize(-block.x)[0] for _, block in blocks]))


@np.errstate(all="ignore")
def _quadratic_floors(domain: Domain, losses: Losses, length: int) -> Floats | float:
    """Floors that are nearly exact, for losses whose windows are summed up by their moments."""
    if not isinstance(losses, DataLosses):
        return -math.inf
    rounds, dim, origin = len(losses), domain.dim, losses._block(0, 1).x

    def outer_products(start: int, stop: int) -> Floats:
        block = losses._block(start, stop)
        rows = np.c_[block.x, block.y]
        return np.einsum("ti,tj->tij", rows, rows).reshape(len(rows), -1)

    def offsets(start: int, stop: int) -> Floats:
        x = losses._block(start, stop).x - origin
        return np.c_[x, np.square(x).sum(axis=1)]

    if losses.kind == "squared_distance":
        sums = window_sums(offsets, rounds, length, dim + 1)
        return np.concatenate([_distance_floors(domain, s, origin, length) for s in sums])
    if losses.kind == "squared" and length * (dim + 1) ** 2 <= MOST_MOMENTS:
        sums = window_sums(outer_products, rounds, length, (dim + 1) ** 2)
        return np.concatenate([_square_floors(domain, s) for s in sums])
    return -math.inf


def _distance_floors(domain: Domain, sums: Floats, origin: Floats, length: int) -> Floats:
    """The best point is the projection of the mean."""
    shifts, squares = sums[:, :-1] / length, sums[:, -1]
    means = origin + shifts
    misses = np.abs(domain.project(means) - means) - ROUNDING * np.abs(means)
    outside = np.square(np.maximum(misses, 0)).sum(axis=1)
    floors = ((1 - ROUNDING) * squares + length * (outside - np.square(shifts).sum(axis=1))) / 2
    return np.where(np.isfinite(floors), floors, 0)


def _square_floors(domain: Domain, sums: Floats) -> Floats:
    """For the losses `w' A w - 2 b . w + c`: their least on all of space, where rounding allows,
    or else on their tangent at a point that projected descent finds."""
    moments = sums.reshape(-1, domain.dim + 1, domain.dim + 1)
    moments[~np.isfinite(moments).all(axis=(1, 2))] = 0
    A, b, c = moments[:, :-1, :-1], moments[:, :-1, -1], moments[:, -1, -1]
    sizes = np.sqrt(np.diagonal(A, axis1=1, axis2=2))
    is_empty = sizes < 1e-140
    units = np.where(is_empty, 1.0, sizes)
    scaled = A / units[:, :, None] / units[:, None, :] + is_empty[:, None] * np.eye(domain.dim)
    curvatures, axes = np.linalg.eigh(scaled)
    is_sound = (curvatures[:, 0] > 1e-9) & ~(is_empty & (b != 0)).any(axis=1)
    along = np.einsum("ki,kij->kj", b / units, axes) / np.maximum(curvatures, 1e-9)
    w = _times(axes, along) / units

    def floor_at(w: Floats) -> Floats:
        size = np.einsum("ki,ki->k", sizes, np.abs(w)) + np.sqrt(c)
        return np.einsum("ki,ki->k", w, _times(A, w) - 2 * b) + c - ROUNDING * size**2

    floors = np.where(is_sound, floor_at(w), 0)
    is_tight = (is_sound & domain.contains(w)).all() if domain._minimizes_linear else True
    if not is_tight and math.isfinite(domain.diameter):
        step = 1 / (curvatures[:, -1:] * np.square(units).max(axis=1, keepdims=True))
        w = ahead = domain.project(np.nan_to_num(w))
        for k in range(DESCENT_STEPS):
            w, last = domain.project(np.nan_to_num(ahead - step * (_times(A, ahead) - b))), w
            ahead = w + k / (k + 3) * (w - last)
        g = 2 * (_times(A, w) - b)
        doubt = ROUNDING * domain.diameter * (_times(abs(A), abs(w)) + abs(b)).sum(axis=1)
        drop = np.einsum("ki,ki->k", g, w) - domain._minimize(g)[0] + doubt
        floors = np.fmax(floors, floor_at(w) - drop)
    return np.where(np.isfinite(floors), floors, 0)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("kij,kj->ki", matrices, vectors)
