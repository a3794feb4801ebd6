"""Judging strategies of a matrix game, and finishing those that learners have nearly found."""

import numpy as np

from ocofast._util.checks import Floats

RELATIVE_GAP = 1e-6
ROUNDING = 8 * np.finfo(float).eps
EXCHANGES = 8  # of the moves in use; near an equilibrium few are needed
REACHES = (1e2, 1e4, 1e6, 1e8, 1e12)  # in units; HiGHS refuses entries of 1e15
TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Game:
    """A matrix game without its offset, and each player's safest strategy so far.

    Pure strategies bracket the value. The bracket's width, `unit`, is the scale on which the game
    is decided: a move that a huge penalty rules out has no part in it.
    """

    def __init__(self, payoff: Floats, tol: float | None) -> None:
        floors, ceilings = payoff.min(axis=1), payoff.max(axis=0)
        i, j = floors.argmax(), ceilings.argmin()
        self.row, self.column = np.zeros(len(floors)), np.zeros(len(ceilings))
        self.row[i] = self.column[j] = 1
        self._shrink = 16.0 if max(ceilings.max(), -floors.min()) > 1e307 else 1.0
        lower, upper = floors.item(i) / self._shrink, ceilings.item(j) / self._shrink
        self._offset = min(max(0.0, lower), upper)
        self._lower, self._upper = lower - self._offset, upper - self._offset
        self._matrix = payoff / self._shrink
        self._matrix -= self._offset
        self._unit, self.tol = upper - lower, tol

    @property
    def gap(self) -> float:
        return max(0.0, self._upper - self._lower) * self._shrink

    @property
    def value(self) -> float:
        return (self._offset + float(self.row @ self._matrix @ self.column)) * self._shrink

    def target(self) -> float:
        """The gap to reach, in units."""
        if self.tol is not None:
            return self.tol / self._shrink / self._unit
        return RELATIVE_GAP * self._deviation() / self._unit

    def _deviation(self) -> float:
        """The mean distance of a play's payoff from the value."""
        distances = self._matrix - self._lower
        return float(self.row @ np.abs(distances, out=distances) @ self.column)

    def is_solved(self) -> bool:
        if self.tol is not None or not self.gap:
            return self.gap <= (self.tol or 0.0)
        if self._upper - self._lower <= (allowed := RELATIVE_GAP * self._deviation()):
            return True
        errors = ROUNDING * np.abs(self._matrix)  # which no strategy can be asked to undercut
        upper = ((self._matrix - errors) @ self.column).max()
        return bool(upper - (self.row @ (self._matrix + errors)).min() <= allowed)

    def clipped(self, reach: float) -> Floats:
        """The payoffs in units, cut off at `reach`. Such a penalty still rules a move out."""
        clipped = self._matrix.clip(-reach * self._unit, reach * self._unit)
        clipped /= self._unit
        return clipped

    def offer(self, row: Floats, column: Floats) -> None:
        """Keep each strategy if it is safer than the last."""
        row, column = np.maximum(row, 0), np.maximum(column, 0)
        row, column = row / row.sum(), column / column.sum()
        if (lower := float((row @ self._matrix).min())) > self._lower:
            self.row, self._lower = row, lower
        if (upper := float((self._matrix @ column).max())) < self._upper:
            self.column, self._upper = column, upper

    @np.errstate(all="ignore")  # a wrong guess may give any numbers, which `offer` turns down
    def equalize(self, clipped: Floats, row: Floats, column: Floats) -> None:
        """Given strategies that nearly solve `clipped`, offer those that make their moves tie.

        A move is in use if its weight exceeds what it loses against the value. The new strategies
        correct that guess in turn, as in a primal-dual active set method.
        """
        gains, costs = clipped @ column, row @ clipped
        value = float(row @ gains)
        merits = row + (gains - value), column + (value - costs)
        wanted = np.concatenate(merits) > 0
        most_faults = 4 + len(wanted) // 40  # from a worse guess the corrections diverge
        for _ in range(EXCHANGES):
            size = min(max(1, (np.count_nonzero(wanted) + 1) // 2), len(row), len(column))
            rows, columns = (np.argsort(-merit, kind="stable")[:size] for merit in merits)
            row, column = np.zeros(len(row)), np.zeros(len(column))
            try:
                block = self._matrix[rows][:, columns] / self._unit
                row[rows], column[columns], value = _equalizers(block)
            except np.linalg.LinAlgError:
                return
            self.offer(row, column)
            gains, costs = self._matrix @ column / self._unit, row @ self._matrix / self._unit
            merits = gains - value, value - costs
            merits[0][rows], merits[1][columns] = row[rows], column[columns]
            wanted = np.concatenate(merits) > 0
            faults = int(np.count_nonzero(wanted != (np.concatenate((row, column)) != 0)))
            if not 0 < faults <= most_faults:
                return
            most_faults = faults

    def program(self) -> None:
        """Solve by HiGHS. It needs payoffs of like sizes, so large ones are let in by stages."""
        for reach in REACHES:
            clipped = self.clipped(reach)
            if (strategies := _linear_program(clipped)) is not None:
                self.offer(*strategies)
                self.equalize(clipped, *strategies)
            if self.is_solved() or np.abs(clipped).max() < reach / 2:
                return


def _equalizers(block: Floats) -> tuple[Floats, Floats, float]:
    """Each player's weights against which all the other's moves tie, and the payoff then."""
    system, last = np.ones((len(block) + 1,) * 2), np.zeros(len(block) + 1)
    system[:-1, :-1], system[-1, -1], last[-1] = block, 0, 1
    inverse = np.linalg.inv(system).astype(np.float64, copy=False)
    row, column = inverse[-1], inverse[:, -1]
    for _ in range(2):  # refinement makes the small weights of large payoffs exact too
        row = row + (last - row @ system) @ inverse
        column = column + inverse @ (last - system @ column)
    return row[:-1], column[:-1], -row[-1]


def _linear_program(matrix: Floats) -> tuple[Floats, Floats] | None:
    from scipy.optimize import linprog

    rows, columns = matrix.shape
    found = linprog(
        np.r_[np.zeros(rows), -1],
        A_ub=np.c_[-matrix.T, np.ones(columns)],
        b_ub=np.zeros(columns),
        A_eq=[np.r_[np.ones(rows), 0]],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
        options=TIGHT,
    )
    return (found.x[:-1], -found.ineqlin.marginals) if found.success else None
