"""Many small problems of least squares at once, as the prefixes of a simulation's replicas are.

Each is given by a factor: a square table of rows `(x, y)` with the same Gram matrix as its data.
What is not proven here is left to the general solvers.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled import engine
from ocofast._util.checks import Floats
from ocofast._util.linalg import matvec, vecdot
from ocofast.domains import Domain
from ocofast.losses._terms import Squares

# Columns of norm 1 whose Gram matrix has no eigenvalue below this lose at most five digits in it.
LEAST_EIGENVALUE = 1e-5
TOLERANCE = 1e-10  # of the loss
EXACT_FIT = 1e-26  # of the sum of y^2
STEPS = 100


def factors_of_prefixes(
    before: Floats, x: Floats, y: Floats, stops: NDArray[np.intp]
) -> tuple[Floats, NDArray[np.bool_]]:
    """For each sequence and stop: the factor of `before` and the rows up to the stop, and whether
    it is triangular with well-conditioned x. The tables have a leading axis of sequences.

    Gram matrices are several times cheaper than reflections, so they serve where that is safe.
    """
    for method in (_by_cholesky, _by_cholesky_of_residuals):
        with suppress(np.linalg.LinAlgError), np.errstate(over="ignore", invalid="ignore"):
            return method(before, x, y, stops), np.ones((len(x), len(stops)), bool)
    if len(stops) == 1:
        tables = np.hstack([before, np.dstack([x[:, : stops[0]], y[:, : stops[0]]])])
        return np.array([[_compressed(each)] for each in tables]), np.zeros((len(x), 1), bool)
    early, late = np.array_split(stops, 2)
    first, cut = factors_of_prefixes(before, x, y, early), early[-1]
    second = factors_of_prefixes(first[0][:, -1], x[:, cut:], y[:, cut:], late - cut)
    return np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])


def _by_cholesky(before: Floats, x: Floats, y: Floats, stops: NDArray[np.intp]) -> Floats:
    rows, size = np.ascontiguousarray(before), before.shape[-1]
    whole = np.array([size], np.intp)
    first = engine.running_grams(rows[..., :-1], rows[..., -1], whole, np.zeros(rows.shape))
    grams = engine.running_grams(x, y, stops, first[:, 0])
    squares = np.einsum("...ii->...i", grams)
    if not 1e-280 < squares.min() <= squares.max() < 1e280:
        raise np.linalg.LinAlgError
    # The matrices only grow, so if this one is positive definite, all are well conditioned.
    margins = LEAST_EIGENVALUE * squares[:, -1, None] * np.eye(size)
    for matrices in (grams[:, 0] - margins, grams.reshape(-1, size, size)):
        if not engine.factorize(matrices):
            raise np.linalg.LinAlgError
    return grams.swapaxes(2, 3)


def _by_cholesky_of_residuals(
    before: Floats, x: Floats, y: Floats, stops: NDArray[np.intp]
) -> Floats:
    """With little noise, y is nearly a combination of the other columns. Its residual is not."""
    fit, rest = _least_norm(before[..., :-1], before[..., -1]), before.copy()
    rest[..., -1] -= matvec(before[..., :-1], fit)
    factors = _by_cholesky(rest, x, y - matvec(x, fit), stops)
    factors[..., -1] += matvec(factors[..., :-1], fit[:, None])
    return factors


def _least_norm(x: Floats, y: Floats) -> Floats:
    return matvec(np.linalg.pinv(x), y)


def _compressed(table: Floats) -> Floats:
    term = Squares(table[:, :-1], table[:, -1]).compressed()
    return np.column_stack([term.x, term.y])


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def least_losses(domain: Domain, factors: Floats, regular: NDArray[np.bool_]) -> Floats:
    """The least loss of each factor on the domain, or NaN where it is not proven.

    The search starts at the best point of all space, which is often inside. Otherwise it takes
    projected steps (Barzilai and Borwein 1988), until the Frank-Wolfe gap closes.
    """
    least, left = np.full(len(factors), np.nan), np.arange(len(factors))
    x, y = factors[..., :-1], factors[..., -1]
    floors = np.where(regular, y[:, -1] ** 2, 0.0)
    negligible = EXACT_FIT * vecdot(y, y)
    rates = domain.dim / np.einsum("kij,kij->k", x, x) / 2
    if not np.isfinite(negligible).all():
        return least
    targets = _unconstrained(x, y, regular)
    last = None
    for _ in range(STEPS):
        w = domain.project(np.nan_to_num(targets, posinf=0, neginf=0))
        errors = matvec(x, w) - y
        losses, gradients = vecdot(errors, errors), 2 * matvec(x.swapaxes(1, 2), errors)
        if not np.isfinite(gradients).all():
            break
        gaps = vecdot(gradients, w) - domain._minimize(gradients)[0]
        proven = np.minimum(gaps, losses - floors[left]) <= TOLERANCE * losses + negligible[left]
        least[left[proven]] = losses[proven]
        if proven.all():
            break
        if last is not None:
            moves = w - last[0]
            secant = vecdot(moves, moves) / vecdot(moves, gradients - last[1])
            rates = np.where(secant > 0, secant, rates)
        left, x, y, w, gradients, rates = (
            each[~proven] for each in (left, x, y, w, gradients, rates)
        )
        targets, last = w - rates[:, None] * gradients, (w, gradients)
    return least


def _unconstrained(x: Floats, y: Floats, regular: NDArray[np.bool_]) -> Floats:
    points = np.empty((len(x), x.shape[-1]))
    for i in reversed(range(x.shape[-1])):  # NumPy has no triangular solve
        points[:, i] = (y[:, i] - vecdot(x[:, i, i + 1 :], points[:, i + 1 :])) / x[:, i, i]
    if not regular.all():
        points[~regular] = _least_norm(x[~regular], y[~regular])
    return points
