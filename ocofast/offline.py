"""Gradient descent on one convex function, and the curvature that sets its rate."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.labels import Names, by_name, match_names, names_of, with_names_if_moved
from ocofast._solvers.problem import EPSILON, FirstOrderOracle
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Domain, Reals, as_domain
from ocofast.hindsight import checked_blocks, summed
from ocofast.losses import (
    DataLosses,
    Function,
    Linear,
    Losses,
    as_losses,
    value_and_gradient,
)


class Curvature(NamedTuple):
    """Bounds on the Hessian's eigenvalues that hold everywhere, and their ratio."""

    strong_convexity: float
    smoothness: float
    gamma: float


class Descent(NamedTuple):
    """The best iterate and its loss, and the loss of every iterate from the start on."""

    point: Floats
    loss: float
    losses: Floats


def curvature(losses: Losses | ArrayLike) -> Curvature:
    """The summed loss's strong convexity `alpha`, smoothness `beta` and `gamma = alpha / beta`.

    A step of `1 / beta` shrinks the excess loss by a factor of `1 - gamma` at least. The constants
    hold wherever the loss is defined. So a logistic loss has no strong convexity, and kinks and
    `LogWealth` have infinite smoothness. Without strong convexity, `gamma` is 0.

    >>> from ocofast.losses import Squared
    >>> curvature(Squared([[1.0, 0.0], [0.0, 2.0]], [0.0, 0.0]))
    Curvature(strong_convexity=2.0, smoothness=8.0, gamma=0.25)
    """
    sequence = _single(as_losses(losses, None))
    if not isinstance(sequence, DataLosses):
        raise ValueError(
            f"the curvature of {type(sequence).__name__} losses is unknown: "
            "it can be computed only for losses that are given by data"
        )
    least, most = sequence._curvature(checked_blocks(sequence))
    return Curvature(least, most, least / most if least else 0.0)


def gradient_descent(
    objective: Losses | ArrayLike | Callable[[Floats], Any],
    start: ArrayLike,
    *,
    eta: float | None = None,
    decay: float = 0.0,
    steps: int = 1000,
    domain: Domain | None = None,
) -> Descent:
    """Projected gradient descent, `w <- project(w - eta_t g)`. It returns the best iterate.

    The default step size is `1 / smoothness` if `curvature` knows it, and otherwise comes from
    backtracking. At a kink, where no step may lower the loss, the step lengths decay as
    `1 / sqrt(t)` instead. For a certified minimum, use `best_in_hindsight`.

    Args:
        objective: a sequence of losses, whose sum is minimized; or `f(w)`, which returns a value
            and a gradient.
        start: the initial point, which is projected onto the domain.
        eta: a step size to use in place of the default.
        decay: step `t`, counted from 1, has the size `eta / t^decay`.
        steps: the maximum number of steps. It stops sooner if the point no longer moves.
        domain: the feasible set. By default all of space.

    >>> gradient_descent(lambda w: (w @ w, 2 * w), [8.0], eta=0.25, steps=3).losses
    array([64., 16.,  4.,  1.])
    """
    size = checks.real_array(start, "start").size
    space = Reals(max(size, 1)) if domain is None else as_domain(domain)
    checks.point(start, "start", space.dim)
    losses = None if callable(objective) else _single(as_losses(objective, space.dim))
    given = None if losses is None else losses._names, names_of(start)
    names, first = by_name(start, match_names(given[0], space._names, "objective")[0], "start")
    w = space.project(np.atleast_1d(first))
    steps, decay = checks.count(steps, "steps", least=0), checks.number(decay, "decay", zero=True)
    if eta is not None:
        eta = checks.number(eta, "eta")
    elif decay:
        raise ValueError("decay needs an eta: without one, the step is chosen for you")

    if losses is None:
        oracle = _oracle_of_function(objective, names)
    else:
        losses = losses._matched(names, "objective")
        oracle = _oracle_of(losses, space.dim)
        is_smooth = isinstance(losses, DataLosses) and 0 < losses._curvature_range[1] < math.inf
        if eta is None and is_smooth:
            eta = 1 / (curvature(losses).smoothness or 1.0)

    with np.errstate(all="ignore"):
        value, gradient = oracle(w)
        search = _Backtracking(oracle, space, w, gradient)
        best, least, values = w, value, [value]
        for t in range(1, steps + 1):
            if eta is None:
                moved, value, gradient = search.step(w, value, gradient)
            else:
                moved, value, gradient = _fixed_step(
                    oracle, space, w - eta / t**decay * gradient, t
                )
            if np.array_equal(moved, w):
                break
            w = moved
            values.append(value)
            if value <= least:
                best, least = w, value
    return Descent(with_names_if_moved(best, names, *given), least, np.array(values))


def _single(losses: Losses) -> Losses:
    if isinstance(losses, Linear) and len(losses.x.shape) == 3:
        raise ValueError(f"losses must be one sequence, not a batch of shape {losses.x.shape}")
    return losses


def _oracle_of_function(f: Any, names: Names | None) -> FirstOrderOracle:
    return lambda w: value_and_gradient(f(w.copy()), len(w), "objective", names)


def _oracle_of(losses: Losses, dim: int) -> FirstOrderOracle:
    """The value and gradient of a sum. Like a `Function`, it raises if they are not finite."""
    if isinstance(losses, Function):
        return losses._sum
    past = summed(losses, dim)
    problem = past.problem()

    def oracle(w: Floats) -> tuple[float, Floats]:
        slopes = tuple(
            engine.losses_and_slopes(kind, quantile, term.x @ w, term.y)[1]
            for (kind, quantile), term in past.terms.items()
        )
        value, gradient = problem.value(w) + past.scatter, problem.gradient(w, slopes)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            cause = "needs w . x to be positive" if ("log_wealth", 0) in past.terms else "overflows"
            raise ValueError(f"the objective {cause}, at w = {w}")
        return value, gradient

    return oracle


def _fixed_step(
    oracle: FirstOrderOracle, domain: Domain, target: Floats, t: int
) -> tuple[Floats, float, Floats]:
    try:
        w = domain.project(checks.point(target, "the point", len(target)))
        return w, *oracle(w)
    except ValueError as error:
        raise ValueError(f"step {t} failed: is eta too large? ({error})") from error


class _Backtracking:
    """Halves the step until the loss lies below the parabola that the step assumes."""

    def __init__(
        self, oracle: FirstOrderOracle, domain: Domain, start: Floats, gradient: Floats
    ) -> None:
        self.oracle, self.domain = oracle, domain
        self.size = float(norm(start)) or min(domain.diameter, 1.0) or 1.0
        self.eta = self.size / (float(norm(gradient)) or 1.0)
        self.start, self.steepest, self.steps_at_kinks = start, 0.0, 0

    def step(self, w: Floats, value: float, gradient: Floats) -> tuple[Floats, float, Floats]:
        if not (length := float(norm(gradient))):
            return w, value, gradient
        if self.steps_at_kinks:
            self.steps_at_kinks += 1
            self.eta = self.size / math.sqrt(self.steps_at_kinks) / length
        self.eta = min(2 * self.eta, 1e100 / length)
        self.steepest = max(self.steepest, length)
        while True:
            try:
                moved = self.domain.project(w - self.eta * gradient)
                reached, turned = self.oracle(moved)
            except (ValueError, ArithmeticError):  # the step left the loss's own domain
                if not self.eta:
                    raise
                self.eta /= 2
                continue
            move = moved - w
            if self.steps_at_kinks or not move.any():
                return moved, reached, turned
            # A jump of the gradient, over a step too short for the loss to tell, is a kink.
            short = norm(move) < 1e-9 * max(norm(w), self.size)
            if short and norm(turned - gradient) > 1e-4 * self.steepest:
                self.size, self.steps_at_kinks = float(norm(w - self.start) or self.size) / 20, 1
                return self.step(w, value, gradient)
            if reached <= value + (gradient + move / self.eta / 2) @ move + EPSILON * abs(value):
                return moved, reached, turned
            self.eta /= 2
