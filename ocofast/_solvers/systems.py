"""Newton steps: the minimum of a quadratic model, on all of space, a hyperplane or a ball."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.losses._terms import row_ranges, triangular

Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = list[tuple[Floats, Floats]]  # tables, and a weight for each of their rows
Solve: TypeAlias = Callable[[Floats], Floats]

# Each column's curvature is raised by this part of itself, which keeps rounding from driving
# steps along collinear columns. A careful factor resolves more, at several times the cost.
DAMPING = 1e-14
CAREFUL_DAMPING = 1e-25
LEAST_CURVATURE = 1e-200


class Hessian:
    """`sum x' diag(weights) x`, to be solved with various diagonals added.

    It never takes more memory than its rows, and its accuracy does not depend on their units.
    """

    def __init__(self, tables: Iterator[Floats], rows: int, dim: int, careful: bool) -> None:
        self._careful, self._wide = careful, 2 * rows + 64 < dim
        self._root: Floats | None = None
        if careful or self._wide:
            self._root = triangular(tables, dim)
            curvatures = np.einsum("ij,ij->j", self._root, self._root)
        else:
            self._gram = sum((table.T @ table for table in tables), np.zeros((dim, dim)))
            curvatures = self._gram.diagonal()
        self._curvatures = curvatures
        self._damping = (CAREFUL_DAMPING if careful else DAMPING) * curvatures + LEAST_CURVATURE

    def solver(self, diagonal: Floats) -> Solve:
        from scipy.linalg.lapack import dpotrf, dpotrs

        diagonal = diagonal + self._damping
        if self._wide:
            return self._wide_solver(np.sqrt(diagonal))
        scales = np.sqrt(self._curvatures + diagonal)
        if self._root is not None:
            stacked = np.concatenate([self._root, np.diag(np.sqrt(diagonal))])
            factor = np.linalg.qr(stacked / scales, mode="r")
        else:
            scaled = self._gram / scales / scales[:, None]
            for extra in (0.0, 1e-13, 1e-10, 1e-6):
                np.fill_diagonal(scaled, 1 + extra)
                factor, failed = dpotrf(scaled)
                if not failed:
                    break
            else:
                return lambda right: np.full(len(right), math.nan)
        return lambda right: dpotrs(factor, right / scales)[0] / scales

    def _wide_solver(self, scales: Floats) -> Solve:
        """Once the diagonal is scaled to 1, the matrix is the identity outside the rows' span."""
        from scipy.linalg import qr

        assert self._root is not None
        if not len(self._root):
            return lambda right: right / scales / scales
        basis, factor = qr((self._root / scales).T, mode="economic", check_finite=False)
        rank = len(factor)
        inner = Hessian(iter([factor.T]), rank, rank, careful=True).solver(np.ones(rank))

        def solve(right: Floats) -> Floats:
            inside = (right / scales) @ basis
            outside = right / scales - basis @ inside
            outside -= basis @ (outside @ basis)  # what rounding left in the span would dominate
            return (basis @ inner(inside) + outside) / scales

        return solve


def _weighted(rows: Rows, columns: Callable[[Floats], Floats]) -> Iterator[Floats]:
    for x, weights in rows:
        for part in row_ranges(*x.shape):
            yield columns(x[part]) * np.sqrt(weights[part])[:, None]


def flat_steps(
    rows: Rows, diagonal: Floats, free: Mask, normal: Floats | None, careful: bool
) -> Solve:
    """From a gradient to the step that moves only `free` coordinates, orthogonally to `normal`.

    The entries of `normal` are 1 or -1.
    """
    dim, moving = len(diagonal), np.flatnonzero(free)
    if len(moving) <= (normal is not None):
        return np.zeros_like
    if normal is not None:
        # The flattest coordinate makes up for the others, so that its column swamps none.
        curvatures = sum((np.einsum("i,ij,ij->j", w, x, x) for x, w in rows), diagonal)
        pivot = moving[curvatures[moving].argmin()]
        moving = moving[moving != pivot]
        signs = normal[moving] * normal[pivot]
        rows = [*rows, (np.eye(1, dim, pivot), diagonal[[pivot]])]

    def columns(x: Floats) -> Floats:
        if normal is not None:
            return x[..., moving] - x[..., pivot, None] * signs
        return x if len(moving) == dim else x[..., moving]

    count = sum(len(x) for x, _ in rows)
    solve = Hessian(_weighted(rows, columns), count, len(moving), careful).solver(diagonal[moving])

    def step_for(gradient: Floats) -> Floats:
        step = np.zeros(dim)
        step[moving] = solve(-columns(gradient))
        if normal is not None:
            step[pivot] = -signs @ step[moving]
        return step

    return step_for


def ball_steps(rows: Rows, diagonal: Floats, w: Floats, radius: float, careful: bool) -> Solve:
    """From a gradient to the best step from `w` that stays in the ball.

    The ball acts as a ridge penalty. Its weight is found by Newton's method on the reciprocal of
    the norm, which rises to the root from below (Moré and Sorensen).
    """
    count = sum(len(x) for x, _ in rows)
    hessian = Hessian(_weighted(rows, lambda x: x), count, len(w), careful)
    unconstrained = hessian.solver(diagonal)

    def step_for(gradient: Floats) -> Floats:
        ridge, solve = 0.0, unconstrained
        for _ in range(60):
            step = solve(-gradient - ridge * w)
            length = float(norm(w + step))
            if not length > radius * (1 + 1e-15):
                break
            direction = (w + step) / length
            increase = (length / radius - 1) / float(direction @ solve(direction))
            if not increase > 1e-15 * ridge:
                break
            ridge += increase
            solve = hessian.solver(diagonal + ridge)
        if length <= radius * (1 + 1e-13):  # shrinking it would unbalance a stiff row's slope
            return step
        return step - (w + step) * (1 - radius / length)

    return step_for
