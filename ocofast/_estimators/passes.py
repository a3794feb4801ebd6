"""The order in which `fit` plays a table."""

from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._data import csr
from ocofast._util.checks import Floats

BLOCK_ENTRIES = 2**17  # so that the several copies of a block stay in the cache
LONG_PASS = 10_000  # rounds, up to which even a small table's weights are played in full


class Epoch(NamedTuple):
    """The rounds of one pass: the row that each plays, and its weight."""

    rows: Any
    weights: Floats

    @classmethod
    def of(cls, x: Any, y: Any, weights: Floats) -> Self:
        """An epoch that depends on the weighted examples alone, so a weight of 3 is three copies.

        Equal rows pool their weight, which is then split into shares of at most 1. Shares are
        larger where that would make the pass many times as long as the table.
        """
        _, rows, groups = np.unique(_hashes(x, y), return_index=True, return_inverse=True)
        pooled = np.bincount(groups, weights)
        share = max(1.0, pooled.sum() / max(4 * len(weights), LONG_PASS))
        copies = np.ceil(pooled / share).astype(np.intp)
        return cls(rows.repeat(copies), (pooled / np.maximum(copies, 1)).repeat(copies))

    def shuffled(self, rng: Any) -> Self:
        order = rng.permutation(len(self.rows))
        return type(self)(self.rows[order], self.weights[order])


def rows_per_block(x: Any) -> int:
    return max(1, BLOCK_ENTRIES * x.shape[0] // max(x.size, 8 * x.shape[0]))


def _hashes(x: Any, y: Any) -> Any:
    """64 bits for each example, the same whether it is stored dense or sparse."""
    hashes = _scrambled((y + 0.0).view(np.uint64))
    step = rows_per_block(x)
    for start in range(0, len(y), step):
        rows = csr.take_rows(x, slice(start, start + step))
        terms = _scrambled(rows.values.view(np.uint64))  # 0 stays 0, so stored zeros do not count
        terms = _scrambled(terms * (rows.values != 0) * (2 * rows.columns.astype(np.uint64) + 3))
        sums = np.insert(terms.cumsum(), 0, 0)
        hashes[start : start + step] += np.diff(sums[rows.starts])
    return hashes


def _scrambled(words: Any) -> Any:
    for _ in range(2):
        words = (words ^ (words >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ (words >> 29)
