"""A primal-dual interior-point method, with Mehrotra's predictor and corrector.

Bounds and kinks alike are pairs of a slack and a price, whose products are driven to zero
together. Each kind of pair eliminates its own unknowns, which leaves a Newton step in `w` alone.
The number of steps hardly depends on the data's size, units or conditioning.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from ocofast._solvers.certificate import certify
from ocofast._solvers.geometry import (
    bounds,
    constraints,
    restored,
    room,
    sum_normal,
)
from ocofast._solvers.problem import EPSILON, Expansion, Problem, Solution
from ocofast._solvers.systems import Mask, Rows, Solve, ball_steps, flat_steps
from ocofast._util.checks import Floats
from ocofast.domains import Domain
from ocofast.losses._terms import LONG, Cuts, Kinks

MAX_STEPS = 200

Change: TypeAlias = tuple[Floats, Floats]  # of the slacks and of the prices


class Pairs:
    """Slacks and prices, all positive. A step aims their products at `targets`."""

    slack: Floats
    price: Floats

    def curvature(self) -> tuple[Rows, Floats | float]:
        """The rows and the diagonal that these pairs add to the Hessian. Called once a step."""
        raise NotImplementedError

    def force(self, w: Floats, targets: Floats) -> Floats:
        """What they add to the gradient."""
        raise NotImplementedError

    def follow(self, step: Floats, targets: Floats) -> Change:
        """How they change when `w` does. Called after `force`."""
        raise NotImplementedError

    def _with_prices(self, slack_change: Floats, targets: Floats) -> Change:
        return slack_change, (targets - self.price * slack_change) / self.slack - self.price


class BoundPairs(Pairs):
    """`lower <= w <= upper`"""

    def __init__(self, lower: Floats, upper: Floats, w: Floats, product: float) -> None:
        slack = np.concatenate([w - lower, upper - w])
        sides = np.flatnonzero(np.isfinite(slack) & np.tile(lower < upper, 2))
        self.dim, self.coordinates = len(w), sides % len(w)
        self.signs = np.where(sides < len(w), 1.0, -1.0)
        self.bounds = np.concatenate([lower, upper])[sides]
        self.slack, self.price = slack[sides], product / slack[sides]
        # A lone bound would push a coordinate that costs nothing away for ever, and with it the
        # point's precision. So it gets a faint counterweight, which fades with the targets.
        self.drag = np.isinf(upper - lower)[self.coordinates] / (1e3 * self.slack)

    def curvature(self) -> tuple[Rows, Floats]:
        return [], self._by_coordinate(self.price / self.slack)

    def force(self, w: Floats, targets: Floats) -> Floats:
        return self._by_coordinate(
            self.signs * (np.abs(targets) * self.drag - targets / self.slack)
        )

    def follow(self, step: Floats, targets: Floats) -> Change:
        return self._with_prices(self.signs * step[self.coordinates], targets)

    def snapped(self, w: Floats, active: Mask) -> Floats:
        w = w.copy()
        w[self.coordinates[active]] = self.bounds[active]
        return w

    def _by_coordinate(self, values: Floats) -> Floats:
        return np.bincount(self.coordinates, values, self.dim).astype(float)


class L1Pairs(Pairs):
    """`-t <= w <= t`, where the `t` sum to the radius. Slacks are `t - w` and `t + w`."""

    def __init__(self, radius: float, w: Floats, product: float) -> None:
        spare = (radius - np.abs(w).sum()) / len(w)
        self.slack = np.array([np.abs(w) - w, np.abs(w) + w]) + spare
        self.price = product / self.slack

    def curvature(self) -> tuple[Rows, Floats]:
        above, below = self.price / self.slack
        self.give = 1 / (above + below)
        self.normal = (above - below) * self.give
        rows = [(self.normal[None], 1 / self.give.sum(keepdims=True))]
        return rows, 4 * above * (below * self.give)

    def force(self, w: Floats, targets: Floats) -> Floats:
        above, below = targets / self.slack
        self.excess = above + below - (above + below) @ self.give / self.give.sum()
        return above - below - self.normal * self.excess

    def follow(self, step: Floats, targets: Floats) -> Change:
        rise = (self.excess - self.normal @ step / self.give.sum()) * self.give + self.normal * step
        return self._with_prices(np.array([rise - step, rise + step]), targets)

    def snapped(self, w: Floats, active: Mask) -> Floats:
        return np.where(active.all(axis=0), 0.0, w)


class KinkPairs(Pairs):
    """Slacks are the two parts of `p - y`. Prices are `right - slope` and `slope - left`."""

    def __init__(self, term: Kinks, w: Floats) -> None:
        self.term, errors = term, term.x @ w - term.y
        margin = max(np.abs(errors).mean(), 0.01 * self._sizes(w).mean()) or 1.0
        if term.excess is not None:  # a path that starts with less slack than it ends with jams
            margin = max(margin, LONG * term.excess.max() * np.abs(term.shortened.y).mean())
        self.slack = np.maximum([errors, -errors], 0) + margin
        self.price = np.full(self.slack.shape, (term.right - term.left) / 2)

    @property
    def slopes(self) -> Floats:
        left, right, (above, below) = self.term.left, self.term.right, self.price
        return np.clip(np.where(above < below, right - above, left + below), left, right)

    def curvature(self) -> tuple[Rows, float]:
        self.weights = 1 / (self.slack / self.price).sum(axis=0)
        return [(self.term.x, self.weights)], 0.0

    def force(self, w: Floats, targets: Floats) -> Floats:
        above, below = targets / self.price
        # The slacks know an error at its kink to more digits than `p - y`, unless they strayed.
        term, kept = self.term, self.slack[0] - self.slack[1]
        errors = term.x @ w - term.y
        errors = np.where(np.abs(errors - kept) > 8 * EPSILON * self._sizes(w), errors, kept)
        self.drift = self.weights * (errors - above + below)
        return (self.slopes + self.drift) @ self.term.x

    def follow(self, step: Floats, targets: Floats) -> Change:
        turn = self.drift + self.weights * (self.term.x @ step)
        change = np.array([-turn, turn])
        return (targets - self.slack * change) / self.price - self.slack, change

    def _sizes(self, w: Floats) -> Floats:
        """Of what cancels in each error."""
        term = self.term
        usual = term.shortened.column_norms @ np.abs(w) / math.sqrt(len(term.y))
        return np.abs(term.y) + (usual if term.excess is None else usual * term.excess)


class CutPairs(Pairs):
    """Slacks are the heights of a ceiling above each cut. The prices sum to 1."""

    def __init__(self, term: Cuts, w: Floats, careful: bool) -> None:
        self.term, heights = term, term.x @ w - term.y
        depths = heights.max() - heights
        # The median ignores steep cuts, but where most cuts coincide it leaves no room to move.
        margin = max(np.median(depths), careful * np.median(np.abs(term.x @ w) + np.abs(term.y)))
        self.slack = depths + (margin or depths.max() or 1.0)
        self.price = 1 / self.slack / (1 / self.slack).sum()

    @property
    def slopes(self) -> Floats:
        return self.price / self.price.sum()

    def curvature(self) -> tuple[Rows, float]:
        self.weights = self.price / self.slack
        self.spread = self.term.x - self.weights @ self.term.x / self.weights.sum()
        return [(self.spread, self.weights)], 0.0

    def force(self, w: Floats, targets: Floats) -> Floats:
        self.rise = ((targets / self.slack).sum() - 1) / self.weights.sum()
        return (targets / self.slack - self.weights * self.rise) @ self.term.x

    def follow(self, step: Floats, targets: Floats) -> Change:
        return self._with_prices(self.rise - self.spread @ step, targets)


class Path:
    """A point strictly inside the domain, with its pairs."""

    def __init__(self, problem: Problem, domain: Domain, w: Floats, careful: bool) -> None:
        self.problem, self.domain, self.w, self.careful = problem, domain, w, careful
        self.of_terms = {
            term: KinkPairs(term, w) if isinstance(term, Kinks) else CutPairs(term, w, careful)
            for term in problem.terms
            if isinstance(term, Kinks | Cuts)
        }
        lower, upper = bounds(domain, problem)
        self.curved = problem.entropy or not all(term.degree for term in problem.terms)
        self.free = lower < upper
        product = self._first_product(np.minimum(w - lower, upper - w))
        self.walls: L1Pairs | BoundPairs = (
            BoundPairs(lower, upper, w, product)
            if (radius := constraints(domain).l1_radius) is None
            else L1Pairs(radius, w, product)
        )
        self.pairs: list[Pairs] = [self.walls, *self.of_terms.values()]
        self.totals: list[float] = []
        self.count = sum(pairs.slack.size for pairs in self.pairs)

    def _first_product(self, distances: Floats) -> float:
        """Large enough that the walls can hold the first gradient."""
        model = self.problem.expand(self.w)
        gradient = self.problem.gradient(self.w, self.slopes(model.slopes))
        if (radius := constraints(self.domain).l1_radius) is not None:
            distances = np.full(len(self.w), radius / len(self.w))
        spans = np.minimum(distances, self.problem.natural_sizes(self.w))
        work = np.abs(gradient) * np.where(np.isfinite(distances), spans, 0)
        products = [(pairs.slack * pairs.price).mean() for pairs in self.of_terms.values()]
        return float(max([work.mean(), *products])) or abs(model.value) or 1.0

    def slopes(self, of_smooth_terms: list[Floats]) -> tuple[Floats, ...]:
        smooth = iter(of_smooth_terms)
        return tuple(
            self.of_terms[term].slopes if term in self.of_terms else next(smooth)
            for term in self.problem.terms
        )

    def complementarity(self) -> float:
        return sum(float(np.vdot(pairs.slack, pairs.price)) for pairs in self.pairs)

    def advance(self) -> bool:
        """Take a step, and return whether there was one to take."""
        if not (total := self.complementarity()) > 0:
            return False
        model = self.problem.expand(self.w)
        steps = self._steps(model)

        guess, guesses, longest = self._direction(model, steps, [0 * p.slack for p in self.pairs])
        length = min(1.0, longest)
        reached = sum(
            float(np.vdot(pairs.slack + length * slack, pairs.price + length * price))
            for pairs, (slack, price) in zip(self.pairs, guesses, strict=True)
        )
        target = min(1.0, max(reached / total, 0.01)) ** 3 * total
        if self.curved:  # or the point would be pinned to the walls before it has found its place
            target = max(target, min(total, 0.1 * model.bend(guess)))
        # Long steps can cycle on a quadratic. If the last few got nowhere, recentre instead.
        self.totals.append(total)
        cycling = len(self.totals) > 6 and total > 0.7 * min(self.totals[-7:-3])
        target = max(target, 0.2 * total * cycling) / self.count
        # The second-order correction means little when the predictor is stopped early.
        trust = 0.0 if cycling else 1.0 if length > 0.1 else length
        targets = [target - trust * slack * price for slack, price in guesses]
        step, changes, longest = self._direction(model, steps, targets)
        if not np.isfinite(step).all():
            return False

        length = self._trusted(model, step, min(1.0, (0.9 if cycling else 0.995) * longest), total)
        self.w = self.w + length * step
        self.predicted_slopes = self.slopes(model.slopes_after(length * step))
        # A wall is active if the predictor would spend more of its slack than of its price.
        self.active = guesses[0][0] / self.walls.slack < guesses[0][1] / self.walls.price
        for pairs, (slack, price) in zip(self.pairs, changes, strict=True):
            pairs.slack, pairs.price = pairs.slack + length * slack, pairs.price + length * price
        return length > 1e-14

    def _steps(self, model: Expansion) -> Solve:
        rows, diagonal = model.rows, model.diagonal
        for pairs in self.pairs:
            more_rows, more_diagonal = pairs.curvature()
            rows, diagonal = rows + more_rows, diagonal + more_diagonal
        if (radius := constraints(self.domain).l2_radius) is not None:
            return ball_steps(rows, diagonal, self.w, radius, self.careful)
        return flat_steps(rows, diagonal, self.free, sum_normal(self.domain), self.careful)

    def _direction(
        self, model: Expansion, steps: Solve, targets: list[Floats]
    ) -> tuple[Floats, list[Change], float]:
        """The step, the change of each kind of pair, and how far they can go."""
        aims = list(zip(self.pairs, targets, strict=True))
        step = steps(sum((pairs.force(self.w, aim) for pairs, aim in aims), model.gradient))
        changes = [pairs.follow(step, aim) for pairs, aim in aims]
        longest = min(
            min(room(pairs.slack, slack), room(pairs.price, price))
            for pairs, (slack, price) in zip(self.pairs, changes, strict=True)
        )
        return step, changes, longest

    def _trusted(self, model: Expansion, step: Floats, length: float, total: float) -> float:
        """Shorten the step until the smooth terms bend no more than their model allows."""
        if not self.curved:
            return length
        allowed = model.gradient @ step + 0.75 * model.bend(step) + 0.5 * total
        value = model.value + 1e-13 * abs(model.value)
        while length > 1e-14:
            if self.problem.smooth_value(self.w + length * step) <= value + length * allowed:
                break
            length /= 2
        return length


def interior(
    problem: Problem, domain: Domain, start: Floats, tolerance: float, careful: bool
) -> Solution:
    """Follow the central path from `start`, which lies strictly inside the domain."""
    path = Path(problem, domain, start, careful)
    best = Solution(start, problem.value(start))
    negligible = 1e-12 * min(abs(best.loss) or math.inf, path.complementarity())
    active, stalls = None, 0
    for _ in range(MAX_STEPS):
        if not path.advance():
            break
        w, total = restored(domain, path.w), path.complementarity()
        value = problem.value(w)
        scale = abs(value) + negligible + best.rounding / tolerance
        if total > 1e-6 * scale:
            best = best.merged(Solution(w, value))
            continue
        gap, best = best.gap, best.merged(certify(problem, domain, w, path.predicted_slopes))
        if best.point is w:
            active, closest_slopes = path.active, path.predicted_slopes
        stalls += total < tolerance * scale and not best.gap < gap / 2
        if stalls > 6 or (total < tolerance * scale and best.within(tolerance)):
            break
    if not best.slopes:
        slopes = path.slopes(problem.expand(best.point).slopes)
        best = best.merged(certify(problem, domain, best.point, slopes))
    if active is None or problem.entropy:
        return best
    w = restored(domain, path.walls.snapped(best.point, active))
    if (value := problem.value(w)) <= best.loss + tolerance * scale:
        best = best._replace(point=w, loss=value)
    kinds = {type(term) for term in problem.terms}
    if best.within() or Kinks not in kinds or Cuts in kinds:
        return best
    return best.merged(_rebalanced(problem, domain, w, closest_slopes))


def _rebalanced(
    problem: Problem, domain: Domain, w: Floats, slopes: tuple[Floats, ...]
) -> Solution:
    """Turn the slopes until the gradient vanishes in the coordinates off the bounds.

    The path's last steps cannot do that for nearly collinear columns: their weights are too uneven.
    """
    terms, (lower, upper) = problem.terms, bounds(domain)
    normal = sum_normal(domain)
    for _ in range(4):
        rows = [(t.x, _play(t, w, s)) for t, s in zip(terms, slopes, strict=True)]
        steps = flat_steps(rows, np.zeros(len(w)), (lower < w) & (w < upper), normal, careful=True)
        step = steps(problem.gradient(w, slopes))
        slopes = tuple(
            _attainable(term, slope + play * (x @ step))
            for term, slope, (x, play) in zip(terms, slopes, rows, strict=True)
        )
    return certify(problem, domain, w, slopes)


def _play(term: Any, w: Floats, slopes: Floats) -> Floats:
    """How freely each slope can turn."""
    if isinstance(term, Kinks):
        return (slopes - term.left) * (term.right - slopes)
    return term.curvatures(term.x @ w, slopes)


def _attainable(term: Any, slopes: Floats) -> Floats:
    if isinstance(term, Kinks):
        return np.clip(slopes, term.left, term.right)
    return term.attainable(slopes)
