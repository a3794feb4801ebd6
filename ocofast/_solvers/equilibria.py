"""Judging strategies of a zero-sum game, and finishing those that learners have nearly found."""

from typing import Any, TypeAlias

import numpy as np

from ocofast._data import csr
from ocofast._util.checks import Floats
from ocofast.domains import Simplex, Treeplex

RELATIVE_GAP = 1e-6
ROUNDING = 8 * np.finfo(float).eps
EXCHANGES = 8  # of the moves in use; near an equilibrium few are needed
TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
INFEASIBLE = 2  # a status of linprog

Strategies: TypeAlias = Simplex | Treeplex


class Game:
    """A game on a pair of domains, and each player's safest strategy so far.

    The game is decided on the scale of `unit`: a move that a huge penalty rules out has no part in
    it. Learners and HiGHS get the payoffs in units, cut off at one of the `reaches`.
    """

    reaches: tuple[float, ...] = (1e6, 1e8, 1e12)  # HiGHS refuses entries of 1e15
    _offset = 0.0

    def __init__(self, payoff: Any, domains: tuple[Strategies, Strategies], tol: float | None):
        """`payoff` is sparse. The unit is that of its usual entry."""
        self.domains, self.tol = domains, tol
        self._shrink = 2.0**64 if abs(payoff).max() > 1e280 else 1.0
        self._matrix = payoff / self._shrink
        sizes = np.abs(self._matrix.data[self._matrix.data != 0])
        self._unit = float(np.median(sizes)) if len(sizes) else 1.0
        self._lower, self._upper = -np.inf, np.inf
        self.offer(np.ones(domains[0].dim), np.ones(domains[1].dim))

    @property
    def gap(self) -> float:
        return max(0.0, self._upper - self._lower) * self._shrink

    @property
    def value(self) -> float:
        return (self._offset + float(self.row @ self._matrix @ self.column)) * self._shrink

    def least(self, player: int, losses: Floats) -> float:
        """That of the player's best response."""
        if isinstance(domain := self.domains[player], Simplex):
            return float(losses.min())
        return float(domain._minimize(losses[None])[0][0])

    def target(self) -> float:
        """The gap to reach, in units."""
        if self.tol is not None:
            return self.tol / self._shrink / self._unit
        return RELATIVE_GAP * self._deviation() / self._unit

    def _deviation(self) -> float:
        """The mean size of a play's payoff, or the gap of the nearest pure strategies if smaller.

        An offset inflates only the first. A penalty that no play reaches inflates only the second.
        """
        row, column = self._nearest_pure()
        gap = -self.least(0, -(self._matrix @ column)) - self.least(1, row @ self._matrix)
        return min(float(self.row @ abs(self._matrix) @ self.column), max(gap, 0.0))

    def _nearest_pure(self) -> tuple[Floats, Floats]:
        row, column = (
            # Tied moves would share their weight.
            domain._minimize(np.linspace(0, 1e-9, domain.dim)[None] - strategy, True)[1][0]
            for domain, strategy in zip(self.domains, (self.row, self.column), strict=True)
        )
        return row, column

    def is_solved(self) -> bool:
        if self.tol is not None or not self.gap:
            return self.gap <= (self.tol or 0.0)
        if self._upper - self._lower <= (allowed := RELATIVE_GAP * self._deviation()):
            return True
        errors = ROUNDING * abs(self._matrix)  # which no strategy can be asked to undercut
        upper = -self.least(0, (errors - self._matrix) @ self.column)
        return upper - self.least(1, self.row @ (self._matrix + errors)) <= allowed

    def clipped(self, reach: float) -> Any:
        """The payoffs in units, cut off at `reach`. Such a penalty still rules a move out."""
        clipped = self._matrix.copy()
        values = clipped.data if csr.is_sparse(clipped) else clipped
        values.clip(-reach * self._unit, reach * self._unit, out=values)
        values /= self._unit
        return clipped

    def offer(self, row: Floats, column: Floats) -> None:
        """Keep each strategy if it is safer than the last."""
        row, column = map(_normalized, self.domains, (row, column))
        if (lower := self.least(1, row @ self._matrix)) > self._lower:
            self.row, self._lower = row, lower
        if (upper := -self.least(0, -(self._matrix @ column))) < self._upper:
            self.column, self._upper = column, upper

    def equalize(self, clipped: Any, row: Floats, column: Floats) -> None:
        """Given strategies that nearly solve `clipped`, offer better ones if that is cheap."""
        self.offer(*self._nearest_pure())

    def program(self) -> None:
        """Solve by HiGHS. If most entries are penalties, or mere residues of rounding, only the
        play shows the true unit."""
        self._program_by_stages()
        if not self.is_solved() and (gap := self._upper - self._lower) > 1e3 * self._unit:
            self._unit = gap
            self._program_by_stages()
        while not self.is_solved() and 0 < (deviation := self._deviation()) < 1e-3 * self._unit:
            self._unit = deviation
            self._program_by_stages()

    def _program_by_stages(self) -> None:
        """HiGHS needs payoffs of like sizes, so large ones are let in by stages."""
        for reach in self.reaches:
            clipped = self.clipped(reach)
            if (strategies := _linear_program(clipped, self.domains)) is not None:
                self.offer(*strategies)
                self.equalize(clipped, *strategies)
            if self.is_solved() or abs(clipped).max() < reach / 2:
                return


class MatrixGame(Game):
    """A dense game on simplices, without its offset.

    Pure strategies bracket the value, and the bracket's width is the unit.
    """

    reaches = (1e2, 1e4, *Game.reaches)

    def __init__(self, payoff: Floats, tol: float | None) -> None:
        floors, ceilings = payoff.min(axis=1), payoff.max(axis=0)
        i, j = floors.argmax(), ceilings.argmin()
        self.domains = Simplex(len(floors)), Simplex(len(ceilings))
        self.row, self.column = np.zeros(len(floors)), np.zeros(len(ceilings))
        self.row[i] = self.column[j] = 1
        self._shrink = 16.0 if max(ceilings.max(), -floors.min()) > 1e307 else 1.0
        lower, upper = floors.item(i) / self._shrink, ceilings.item(j) / self._shrink
        self._offset = min(max(0.0, lower), upper)
        self._lower, self._upper = lower - self._offset, upper - self._offset
        self._matrix = payoff / self._shrink
        self._matrix -= self._offset
        self._unit, self.tol = upper - lower, tol

    def _deviation(self) -> float:
        """The mean distance of a play's payoff from the value."""
        distances = self._matrix - self._lower
        return float(self.row @ np.abs(distances, out=distances) @ self.column)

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


def _normalized(domain: Strategies, weights: Floats) -> Floats:
    """Unlike a projection, this gives no weight to a move that has none."""
    if isinstance(domain, Treeplex):
        return domain._plan(domain._behaviour(weights))
    weights = np.maximum(weights, 0)
    return weights / weights.sum()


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


def _equations(domain: Strategies) -> Any:
    """The sparse E for which the strategies are the w >= 0 with E w = (1, 0, ..., 0)."""
    from scipy.sparse import csr_array

    if isinstance(domain, Simplex):
        return csr_array(np.ones((1, domain.dim)))
    count = len(domain.infosets)
    rows = np.r_[domain._owners, np.arange(count)] + 1
    columns = np.r_[np.arange(domain.dim), domain.infosets[:, 0]]
    signs = np.r_[np.ones(domain.dim), -np.ones(count)]
    return csr_array((signs, (rows, columns)), shape=(1 + count, domain.dim))


def _linear_program(
    matrix: Any, domains: tuple[Strategies, Strategies]
) -> tuple[Floats, Floats] | None:
    """The row player's strategy, and the values of the other's information sets against it."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, hstack

    own, other = map(_equations, domains)
    (constraints, rows), (values, columns) = own.shape, other.shape
    for presolve in (True, False):  # SciPy 1.13's presolver wrongly finds some games infeasible
        found = linprog(
            -np.eye(1, rows + values, rows)[0],
            A_ub=hstack([csr_array(-matrix.T), other.T]),
            b_ub=np.zeros(columns),
            A_eq=hstack([own, csr_array((constraints, values))]),
            b_eq=np.eye(1, constraints)[0],
            bounds=[(0, None)] * rows + [(None, None)] * values,
            options={**TIGHT, "presolve": presolve},
        )
        if found.status != INFEASIBLE:
            break
    return (found.x[:rows], -found.ineqlin.marginals) if found.success else None
