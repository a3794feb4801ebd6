"""The best fixed point in hindsight, with a proof of how good it is."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.labels import with_names_if_moved
from ocofast._data.tables import BLOCK_ENTRIES, Block
from ocofast._solvers.geometry import is_all_of_space
from ocofast._solvers.past import Past, PastBuilder
from ocofast._solvers.problem import ACCEPTABLE, Solution, Unbounded, Unsolved
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast.domains import Domain, Reals, as_domain
from ocofast.losses import (
    Adversary,
    DataLosses,
    Function,
    Linear,
    Losses,
    Supervised,
    as_losses,
    is_stream,
    require_finite,
)

__all__ = ["Best", "Unbounded", "Unsolved", "best_in_hindsight"]


class Best(NamedTuple):
    """The best fixed point in hindsight.

    Attributes:
        point: the minimizer of the cumulative loss.
        loss: its cumulative loss.
        gap: the duality gap. No point of the domain has a loss below `loss - gap`.
    """

    point: Floats
    loss: PerMember
    gap: PerMember


class Optima(NamedTuple):
    """Several best points, and whether the solver proved each. Each field has one entry a point."""

    point: Floats
    loss: Floats
    gap: Floats
    solved: Any = True

    @property
    def best(self) -> Best:
        return Best(self.point, self.loss, self.gap)

    def failure(self, totals: Floats | float = 0.0) -> str | None:
        """The first bracket that is too wide to use, even beside these `totals` of a learner."""
        if self.solved is True:
            return None
        failed = ~self.solved & ~(self.gap <= ACCEPTABLE * np.abs(totals))
        if not failed.any():
            return None
        loss, gap = (np.broadcast_to(each, failed.shape)[failed][0] for each in self[1:3])
        return f"the solver proved only that the least loss lies in [{loss - gap:.9g}, {loss:.9g}]"


def best_in_hindsight(
    domain: Domain, losses: Losses | ArrayLike | Iterable[Losses | ArrayLike]
) -> Best:
    """The point of the domain with the smallest cumulative loss.

    No point has a loss below `loss - gap`. The gap comes from a dual solution. If none is found, it
    is the loss itself for non-negative losses, and otherwise infinite. If the infimum is not
    attained, as on separable logistic data, the point returned is within rounding of it.

    Args:
        domain: the feasible set.
        losses: a sequence from `ocofast.losses`, an array of linear losses, or an iterator of
            either. Linear losses of shape (B, rounds, dim) give each field a leading axis of length
            B.

    Raises:
        Unbounded: if the cumulative loss is unbounded below.

    >>> from ocofast import Box, losses
    >>> best = best_in_hindsight(Box(0, 2), losses.Squared([[1.0], [1.0]], [3.0, 5.0]))
    >>> best.point, best.loss, best.gap < 1e-12
    (array([2.]), 10.0, True)
    """
    dim = as_domain(domain).dim
    if isinstance(losses, Supervised) and csr.is_sparse(losses.x):
        point, loss, gap, _ = best_of_prefixes(domain, as_losses(losses, dim), [len(losses)])
        return Best(point[0], np.asarray(loss).item(), np.asarray(gap).item())
    checks.fits_in_memory(8 * dim, "the best point in this dimension")
    chunks: Any = losses if is_stream(losses) else [losses]
    builder, totals, batch = PastBuilder(domain), engine.Totals(1, dim), None
    rounds, names, given, curved = 0, domain._names, None, False
    for chunk in (as_losses(chunk, dim) for chunk in chunks):
        given, borrow = given or chunk._names, chunk is losses
        chunk = chunk._matched(names, "losses")
        names = chunk._names or names
        if isinstance(chunk, Linear):
            _add_columns(totals, chunk, rounds)
            batch = chunk.x.shape[0] if len(chunk.x.shape) == 3 else batch
        else:
            _gather(builder, chunk, rounds, borrow)
            curved = True
        rounds += len(chunk)
    sums = totals.column_sums if rounds or batch is None else np.zeros((batch, dim))
    if curved:
        found = _best_with_each(builder.past(), domain, sums).best
    else:
        found = best_linear(domain, sums).best
    if batch is None:
        found = Best(found.point[0], np.asarray(found.loss).item(), np.asarray(found.gap).item())
    return found._replace(point=with_names_if_moved(found.point, domain._names, given))


def least_linear_loss(domain: Domain, sums: Floats) -> Floats:
    """The least value of `row . w` on the domain, for each row; -inf where there is none.

    It is +inf where the solver fails, so that a run goes on and only its regret is refused.
    """
    if domain._minimizes_linear:
        return domain._minimize(sums)[0]
    try:
        found = best_linear(domain, sums)
    except Unbounded:
        return np.full(len(sums), -np.inf)
    return np.where(found.solved, found.loss, np.inf)


def require_least(domain: Domain, least: Floats) -> None:
    """Raise for what `least_linear_loss` could not find."""
    if np.isneginf(least).any():
        raise Unbounded(domain)
    if np.isposinf(least).any():
        raise Unsolved(
            f"the solver could not prove the best point of {domain!r}: best_in_hindsight "
            "gives the bracket, from loss - gap to loss"
        )


def proven_point(domain: Domain, losses: Losses) -> Floats:
    """The best point, for callers that have no place for a gap."""
    found = best_of_prefixes(domain, losses, [len(losses)])
    if failure := found.failure():
        raise Unsolved(failure)
    point: Floats = found.point[0]
    return point


def best_linear(domain: Domain, sums: Floats) -> Optima:
    """The best point for each row of summed linear losses. Each field has one entry a row."""
    if not domain._minimizes_linear:
        return _best_with_each(Past.empty(domain.dim), domain, sums)
    losses, points = domain._minimize(sums, with_points=True)
    if not all(map(math.isfinite, losses.tolist())):
        if np.isinf(points).any():
            raise Unbounded(domain)
        _require_finite_loss(losses)
    return Optima(points, losses, np.zeros(len(sums)))


def _best_with_each(past: Past, domain: Domain, sums: Floats) -> Optima:
    pasts = (past.plus(Block("linear", row[None])) for row in sums)
    return _stacked([best_of_past(each, domain) for each in pasts], domain.dim)


def best_of_prefixes(domain: Domain, losses: Losses, lengths: ArrayLike) -> Optima:
    """The best point for each prefix of the losses. Each field has one entry a prefix.

    The data is read once, and each prefix starts from the point of the one before.
    """
    if not (isinstance(losses, Supervised) and csr.is_sparse(losses.x)):
        return _best_of_prefixes(domain, losses, lengths)
    # The solvers are dense, so they are spared the columns that have no entries.
    narrow = copy.copy(losses)
    used, narrow.x = csr.without_empty_columns(losses.x)
    if (restricted := domain._restricted(used)) is None:
        return _best_of_prefixes(domain, losses, lengths)
    found = _best_of_prefixes(restricted, narrow, lengths)
    checks.fits_in_memory(np.size(found.loss) * domain.dim, "the best points")
    points = np.zeros((np.size(found.loss), domain.dim))
    if np.any(first := domain._first_point()):  # untouched zeros take no memory
        points += first
    points[:, used] = found.point
    return found._replace(point=points)


def _best_of_prefixes(domain: Domain, losses: Losses, lengths: ArrayLike) -> Optima:
    stops, places = np.unique(np.asarray(lengths, np.intp), return_inverse=True)
    builder, start = PastBuilder(domain), 0
    found: list[Solution] = []
    for stop in stops:
        _gather(builder, losses[start:stop], start, borrow=True)
        found.append(best_of_past(builder.past(), domain, found[-1].point if start else None))
        start = stop
    return Optima(*(field[places] for field in _stacked(found, domain.dim)))


def summed(losses: Losses, dim: int) -> Past:
    """The sum of one sequence, whose memory it may share."""
    _gather(builder := PastBuilder(Reals(dim)), losses, 0, borrow=True)
    return builder.past()


def _add_columns(totals: engine.Totals, losses: Linear, first_round: int) -> None:
    sequences = losses.x.shape[0] if len(losses.x.shape) == 3 else 1
    for start, block in losses._blocks(BLOCK_ENTRIES // (losses.dim * max(sequences, 1)), 1):
        totals.observe(block)
        if not np.isfinite(totals.column_sums).all():
            require_finite(block, first_round + start)
            raise ValueError("the sum of the losses overflows")


def _gather(builder: PastBuilder, losses: Losses, first_round: int, borrow: bool) -> None:
    """Add these losses. What is kept is copied, unless it may `borrow` their memory."""
    if isinstance(losses, Adversary):
        raise ValueError(
            "an Adversary chooses its losses as a learner plays, so it has no best point of its "
            "own: use run(learner, adversary).best"
        )
    if isinstance(losses, Function):
        builder.add_function(losses, watch=not borrow)
        return
    if not isinstance(losses, DataLosses):
        raise TypeError(f"{type(losses).__name__} is not a loss that can be minimized")
    for block in checked_blocks(losses, first_round):
        builder.add(block if borrow else block.copy())


def checked_blocks(losses: DataLosses, first_round: int = 0) -> Iterator[Block]:
    """The data, dense and finite. It comes in one block if the solvers keep every row."""
    rounds = losses._rounds_per_term()
    # Sparse or mapped data can be far larger once it is dense, and the solvers copy it.
    entries = 3 * min(rounds, len(losses)) * losses.dim
    checks.fits_in_memory(entries, "minimizing these losses, which needs them dense,")
    for start, block in losses._blocks(rounds):
        require_finite(block, first_round + start)
        yield block


def best_of_past(past: Past, domain: Domain, start: Floats | None = None) -> Solution:
    problem = past.problem()
    found = past.best(problem, domain, start)
    if is_all_of_space(domain) and problem.smooth and problem.terms and not past.functions:
        point = past.least_norm(problem, domain, found)  # cheap here, and what users expect
        found = found._replace(point=point, loss=problem.value(point))
    _require_finite_loss(found.loss + past.scatter)
    return found._replace(loss=found.loss + past.scatter, floor=found.floor + past.scatter)


def _require_finite_loss(loss: float | Floats) -> None:
    if not np.isfinite(loss).all():
        raise ValueError("the summed loss overflows, even at the best point: rescale the data")


def _stacked(found: list[Solution], dim: int) -> Optima:
    points = np.array([one.point for one in found]).reshape(-1, dim)
    losses, gaps = np.array([one.loss for one in found]), np.array([one.gap for one in found])
    return Optima(points, losses, gaps, np.array([one.solved for one in found], bool))
