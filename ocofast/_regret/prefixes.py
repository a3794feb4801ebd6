"""The least loss on prefixes of several sequences, from one pass over their blocks.

As in `least_linear_loss`, it is -inf where there is none, and +inf where the solver fails.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled import engine
from ocofast._data.tables import BLOCK_ENTRIES, Block
from ocofast._solvers import least_squares
from ocofast._solvers.past import Past, PastBuilder
from ocofast._solvers.problem import Unbounded
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.hindsight import best_of_past, least_linear_loss

MAX_FACTORED = 256  # coordinates; beyond it, a replica's rows may well be fewer
SUMMED_KINDS = ("linear", "squared", "squared_distance")  # of the others, every row is kept


class Prefixes(Protocol):
    def extend(self, block: Block, stops: NDArray[np.intp]) -> Floats:
        """Take in the next block. Returns sequences x stops, for these ascending rounds of it."""


def prefixes_for(block: Block, domain: Domain, proceed: Callable[[], None]) -> Prefixes:
    """For blocks like this one. `proceed` is called before each solve, and may raise."""
    if block.kind == "linear":
        return LinearPrefixes(domain, len(block.x))
    if block.kind == "squared" and domain.dim <= MAX_FACTORED and domain._constraints is not None:
        return SquaredPrefixes(domain, len(block.x), proceed)
    return AnyPrefixes(domain, len(block.x), proceed)


class LinearPrefixes:
    def __init__(self, domain: Domain, sequences: int) -> None:
        self._domain = domain
        self._sums = [engine.empty_sums(domain.dim) for _ in range(sequences)]

    def extend(self, block: Block, stops: NDArray[np.intp]) -> Floats:
        sums = [
            _running_sums(x, stops, carried) for x, carried in zip(block.x, self._sums, strict=True)
        ]
        if not len(stops):
            return np.empty((len(sums), 0))
        return np.array([least_linear_loss(self._domain, each) for each in sums])


def _running_sums(x: Floats, stops: NDArray[np.intp], carried: Floats) -> Floats:
    if not x.strides[0]:  # one row repeats, as a stream's means mostly do
        x, stops = np.outer(np.diff([0, *stops, len(x)]), x[0]), np.arange(1, len(stops) + 1)
    return engine.running_sums(np.ascontiguousarray(x), stops, carried)


class SquaredPrefixes:
    def __init__(self, domain: Domain, sequences: int, proceed: Callable[[], None]) -> None:
        self._domain, self._proceed = domain, proceed
        self._factors = np.zeros((sequences, domain.dim + 1, domain.dim + 1))

    def extend(self, block: Block, stops: NDArray[np.intp]) -> Floats:
        assert block.y is not None
        ends, places = np.unique([*stops, block.rounds], return_inverse=True)
        wanted = np.isin(ends, stops)
        least = np.empty((len(block.x), len(ends)))
        step, start = max(1, BLOCK_ENTRIES // self._factors.size), 0
        for first in range(0, len(ends), step):
            part = slice(first, first + step)
            factors, regular = least_squares.factors_of_prefixes(
                self._factors, block.x[:, start:], block.y[:, start:], ends[part] - start
            )
            self._factors, start = factors[:, -1], ends[part][-1]
            if (chosen := wanted[part]).any():
                least[:, part][:, chosen] = self._least(factors[:, chosen], regular[:, chosen])
        return least[:, places[:-1]]

    def _least(self, factors: Floats, regular: NDArray[np.bool_]) -> Floats:
        self._proceed()
        factors, empty = factors.reshape(-1, *factors.shape[2:]), Past.empty(self._domain.dim)
        least = least_squares.least_losses(self._domain, factors, regular.ravel())
        for k in np.flatnonzero(~np.isfinite(least)):
            self._proceed()
            rows = Block("squared", factors[k, :, :-1].copy(), factors[k, :, -1].copy())
            least[k] = _solved(empty.plus(rows), self._domain, None)[0]
        return least.reshape(regular.shape)


class AnyPrefixes:
    """Each prefix starts from the point of the one before."""

    def __init__(self, domain: Domain, sequences: int, proceed: Callable[[], None]) -> None:
        self._domain, self._proceed = domain, proceed
        self._pasts = [PastBuilder(domain) for _ in range(sequences)]
        self._points: list[Floats | None] = [None] * sequences

    def extend(self, block: Block, stops: NDArray[np.intp]) -> Floats:
        ends, places = np.unique(stops, return_inverse=True)
        least = np.empty((len(self._pasts), len(ends)))
        for k, past in enumerate(self._pasts):
            own = block._replace(x=block.x[k], y=None if block.y is None else block.y[k])
            for j, (start, stop) in enumerate(pairwise([0, *ends, block.rounds])):
                if start < stop:
                    past.add(own.part(slice(start, stop)).copy())
                if j < len(ends):
                    self._proceed()
                    least[k, j], self._points[k] = _solved(
                        past.past(), self._domain, self._points[k]
                    )
        return least[:, places]


def _solved(past: Past, domain: Domain, start: Floats | None) -> tuple[float, Floats | None]:
    try:
        found = best_of_past(past, domain, start)
    except Unbounded:
        return -math.inf, None
    return found.loss if found.solved else math.inf, found.point
