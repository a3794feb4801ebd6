"""Reading the payoffs of a game, or of a stack of games."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocofast._data import csr
from ocofast._data.labels import Names, as_names, index_of, match_names, names_of
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.games.openspiel import SequenceForm

ROLES = ("row", "column")
COPIES = 6  # of the payoffs, as each player reads them


class Payoffs:
    """Each player's losses, with a row for each action of its opponent.

    They are games x rows x columns, or for one game a sparse matrix. Labels are put in the order
    of the players' `names`, or else of the first matrix that has some.
    """

    def __init__(self, payoffs: Any, names: Sequence[Names | None]) -> None:
        self.names = list(names)
        self.given_names: list[set[Names]] = [set(), set()]
        if _has_a_pair_in_each_cell(payoffs):
            raise ValueError(
                "payoffs has a pair in each cell, but a general-sum game is a tuple (A, B) of each "
                "player's matrix: pass tuple(np.moveaxis(payoffs, -1, 0))"
            )
        if is_pair(payoffs):
            first, second = (self._read(each, f"payoffs[{k}]") for k, each in enumerate(payoffs))
            if first.shape != second.shape:
                raise ValueError(
                    "both players' payoffs must be rows x columns, or stacks of one length, not "
                    f"of shapes {first.shape} and {second.shape}"
                )
            second = -second
        else:
            first = second = self._read(payoffs, "payoffs")
        self.is_zero_sum = first is second
        self.shape: tuple[int, ...] = first.shape
        self.games = math.prod(self.shape[:-2])
        if csr.is_sparse(first) != csr.is_sparse(second):
            first, second = _dense(first, "payoffs"), _dense(second, "payoffs")
        if csr.is_sparse(first):
            self.losses = (-first.T).tocsr(), second
        else:
            first, second = (each.reshape(-1, *self.shape[-2:]) for each in (first, second))
            self.losses = -first.swapaxes(1, 2), second.copy()

    def losses_against(self, player: int, strategies: Floats) -> Floats:
        """Those of a player's actions, for games x anything x the opponent's strategies."""
        losses = self.losses[player]
        return (strategies[0] @ losses)[None] if csr.is_sparse(losses) else strategies @ losses

    def _read(self, table: Any, name: str) -> Any:
        table = self._in_order(table, name)
        if isinstance(table, list | tuple) and table and hasattr(table[0], "shape"):
            table = [
                _dense(self._in_order(each, f"{name}[{k}]"), name) for k, each in enumerate(table)
            ]
        return read_matrix(table, name, stacks=True)

    def _in_order(self, table: Any, name: str) -> Any:
        if not checks.is_frame(table):
            return table
        index, values = index_of(table), checks.real_array(table, name)
        for axis, given in enumerate((None if index is None else as_names(index), names_of(table))):
            subject = f"{name}.T" if axis == 0 else name
            self.names[axis], order = match_names(given, self.names[axis], subject)
            self.given_names[axis] |= {given} if given else set()
            values = values.take(order, axis) if order else values
        return values


def is_pair(payoffs: Any) -> bool:
    """A tuple of two rows is a matrix."""
    return isinstance(payoffs, tuple) and len(payoffs) == 2 and _axes(payoffs[0]) > 1


def _has_a_pair_in_each_cell(payoffs: Any) -> bool:
    """As textbooks print a game. It would pass for a stack of zero-sum games."""
    if not (isinstance(payoffs, list) and _axes(payoffs) == 3 and isinstance(payoffs[0], list)):
        return False
    return all(isinstance(cell, tuple) and len(cell) == 2 for cell in payoffs[0])


def _axes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + _axes(value[0]) if value else 1
    return len(value.shape) if hasattr(value, "shape") else np.ndim(value)


def _dense(table: Any, name: str) -> Any:
    if not csr.is_sparse(table):
        return table
    checks.fits_in_memory(COPIES * math.prod(table.shape), f"{name}, as a dense array,")
    return (csr.as_rows(table, name) if table.ndim == 2 else table).toarray()


def read_matrix(table: Any, name: str, stacks: bool = False) -> Any:
    """Finite float64: an array, which may be the caller's own, or a new CSR matrix."""
    if isinstance(table, SequenceForm):
        raise TypeError(
            f"{name} must be a matrix, not a SequenceForm: pass its `payoff`, and give its "
            "`domains` to solve_game, or one to each player"
        )
    if csr.is_sparse(table) and table.ndim == 2:
        checks.fits_in_memory(2 * COPIES * (table.nnz + sum(table.shape)), "a game of this size")
        matrix = csr.as_rows(table, name)
        matrix = csr.as_scipy(csr.compressed(matrix, 0, matrix.shape[0])).copy()
    else:
        matrix = checks.real_array(_dense(table, name), name)
        checks.fits_in_memory(COPIES * matrix.size, "a game of this size")
        matrix = checks.floats(matrix, name)
    if not 2 <= matrix.ndim <= 2 + stacks or 0 in matrix.shape:
        wanted = "a matrix, or a stack of them," if stacks else "a matrix"
        raise ValueError(f"{name} must be {wanted} with some entries, not of shape {matrix.shape}")
    if not np.isfinite(matrix.data if csr.is_sparse(matrix) else matrix).all():
        if csr.is_sparse(matrix):
            entries = matrix.tocoo()
            place = np.transpose(entries.coords)[np.isfinite(entries.data).argmin()]
        else:
            place = np.argwhere(~np.isfinite(matrix))[0]
        axes = ("game", *ROLES)[-len(place) :]
        where = ", ".join(f"{axis} {k}" for axis, k in zip(axes, place, strict=True))
        raise ValueError(f"{name} must be finite, but {where} holds {matrix[tuple(place)]}")
    return matrix
