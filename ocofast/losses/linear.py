"""Linear losses, for which a bare array stands."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ocofast._data import csr, tables
from ocofast._data.labels import names_of
from ocofast.losses.base import DataLosses, Losses


class Linear(DataLosses):
    """`w . x[t]`: with weights on a simplex, `x[t]` holds each expert's loss.

    A bare array stands for this. A batch of B learners also takes B x rounds x dim.
    """

    kind = "linear"
    _curvature_range = (0.0, 0.0)

    def _rounds_per_term(self) -> int:
        return tables.BLOCK_ENTRIES // self.dim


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
