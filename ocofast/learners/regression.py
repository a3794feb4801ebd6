"""The state of the compiled rule for least squares: see `src/kernels/rules/least_squares.pxi`."""

import copy
from typing import Any, Self

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._saving import saved_array

MAX_DIM = 1024  # beyond it, the rows themselves are likely to be smaller than their factor


class Regression:
    """The least-norm minimizer of squared losses plus `pull / 2 norm(w - centre)^2`."""

    def __init__(self, centre: Floats, pull: float) -> None:
        dim = len(centre)
        stride = engine.padded_size(dim)
        self.rank, self.unit, self.order = dim if pull else 0, 1.0, np.arange(dim)
        self.upper, self.null = np.eye(dim, stride), np.eye(0 if pull else dim, stride)
        self.vectors = np.zeros((4, stride))  # weights, targets, variances, columns' squared norms
        if pull:
            self.vectors[:2, :dim], self.vectors[2, :dim] = centre, 2 / pull

    @property
    def weights(self) -> Floats:
        return self.vectors[0, : len(self.order)]

    def advanced(
        self, x: Floats, y: Floats, points: Floats | None
    ) -> tuple[Self, Floats, Floats, float]:
        """The state after these rounds, their losses and predictions, and the bound's evidence."""
        fit = copy.copy(self)
        fit.upper, fit.vectors = self.upper.copy(), self.vectors.copy()
        if self.rank < len(self.order):
            fit.null, fit.order = self.null.copy(), self.order.copy()
        return fit, *engine.follow_least_squares(fit, x, y, points)

    def as_block(self) -> Block:
        """Squared losses whose sum is this state's, penalty included, up to a constant."""
        dim = len(self.order)
        _, targets, variances, _ = self.vectors[:, : self.rank]
        roots = 1 / np.sqrt(variances) / self.unit
        x = (np.triu(self.upper[:, :dim], 1) + np.eye(dim))[: self.rank] * roots[:, None]
        return Block("squared", x[:, np.argsort(self.order)].copy(), targets * roots)

    def saved(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def loaded(cls, saved: dict[str, Any], dim: int) -> Self:
        """The kernel trusts these sizes and indices, so damage must stop here."""
        fit, stride = object.__new__(cls), engine.padded_size(dim)
        fit.rank = _checks.count(saved["rank"], "rank", least=0, most=dim)
        fit.unit = _checks.number(saved["unit"], "unit")
        fit.order = np.array(saved["order"], np.intp)
        if not np.array_equal(np.sort(fit.order), np.arange(dim)):
            raise ValueError("the order of the columns is not a permutation")
        fit.upper = saved_array(saved["upper"], "upper", (dim, stride))
        fit.vectors = saved_array(saved["vectors"], "vectors", (4, stride))
        null_rows = dim if fit.rank < dim else len(saved["null"])
        fit.null = saved_array(saved["null"], "null", (null_rows, stride))
        return fit
