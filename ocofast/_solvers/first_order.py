"""Losses that are known only through their values and gradients.

A quasi-Newton method finds the minimum of a smooth loss. Where it stalls at a kink, a proximal
bundle method takes over. Every gradient met on the way is a tangent below the loss, and the least
value of their maximum is the proof.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ocofast._solvers.geometry import (
    constraints,
    inner_point,
    is_explicit,
    origin,
)
from ocofast._solvers.problem import (
    EPSILON,
    FAR,
    TOLERANCE,
    FirstOrderOracle,
    Problem,
    Solution,
    Unbounded,
)
from ocofast._solvers.structured import minimize
from ocofast._solvers.support import Support, proposal, size_at
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains import Box, Domain, Reals
from ocofast.losses._terms import Cuts, Squares

MAX_DENSE_DIM = 200  # beyond it, curvature is one number and not a matrix
MAX_SURROUNDED_DIM = 1000  # beyond it, tangents on all sides of a point are too many
MAX_SMOOTH_STEPS = 3000
MAX_BUNDLE_STEPS = 600


class Tangent(NamedTuple):
    """`gradient . w - offset`, which touches the function at `point`."""

    gradient: Floats
    offset: float
    point: Floats


class Search:
    """Minimizes `oracle + problem`, and remembers the best point and the latest tangents."""

    def __init__(
        self, oracle: FirstOrderOracle, problem: Problem, domain: Domain, start: Floats
    ) -> None:
        self.oracle, self.problem, self.domain = oracle, problem, domain
        room = max(min(60 + 10 * len(start), 400), 2 * min(len(start), MAX_SURROUNDED_DIM) + 2)
        self.tangents: deque[Tangent] = deque(maxlen=room)
        self.best = Solution(start, math.inf)
        self.limit = FAR * (1 + float(norm(start)))
        self.first_loss = self._record(start, *oracle(start))
        # The cuts stand for a set without constraints too, since minimizing on it would be slow.
        self.space = domain if is_explicit(domain) else Reals(domain.dim)

    @property
    def size(self) -> float:
        return float(norm(self.best.point)) or min(self.domain.diameter, 1.0)

    def answer(self) -> Solution:
        """The best point, with the gap that is negligible beside the loss's own changes."""
        best, change = self.best, 1e-12 * abs(self.first_loss - self.best.loss)
        if not best.within():
            shifted = best.point * (1 + 1e-11 * np.cos(np.arange(len(best.point))))
            rise = self.visit(self.domain.project(shifted))[0] - best.loss
            change = max(change, rise if rise < math.inf else 0.0)
        return self.best._replace(negligible=change)

    def visit(self, w: Floats) -> tuple[float, Floats]:
        """The loss and the oracle's gradient. A point that the oracle refuses loses infinitely."""
        try:
            value, gradient = self.oracle(w)
        except (ValueError, ArithmeticError):
            return math.inf, np.zeros_like(w)
        return self._record(w, value, gradient), gradient

    def visit_near(self, target: Floats) -> float:
        """Visit the projection. Its tangent may be tilted any way that is downhill into the set."""
        if self.space is not self.domain:
            target = self._brought_near(target)
        w = self.domain.project(target)
        loss, gradient = self.visit(w)
        distance = float(norm(target - w))
        if self.space is not self.domain and distance > 1e-9 * norm(w) and loss < math.inf:
            # A short step gives a rough normal, which a step of the set's own size makes exact.
            plane = Support.beside(self.domain, w, (w - target) / distance, size_at(self.domain, w))
            force = self.problem.expand(w).gradient
            tilt = 2 * (norm(gradient) + norm(self.gradient) + norm(force)) * plane.normal
            offset = self.tangents[-1].offset + tilt @ plane.point
            self.tangents.append(Tangent(gradient + tilt, offset, w))
        return loss

    def _brought_near(self, target: Floats) -> Floats:
        """A target with the same projection, where even an iterative one is accurate."""
        size = size_at(self.domain, self.best.point)
        if norm(target - self.best.point) <= size:
            return target
        w = proposal(self.domain, target, size)
        w = self.best.point if w is None else w
        reach = size_at(self.domain, w)
        return w + (target - w) * (reach / max(norm(target - w), reach))

    def _record(self, w: Floats, value: float, gradient: Floats) -> float:
        self.tangents.append(Tangent(gradient, float(gradient @ w) - value, w))
        loss = value + self.problem.value(w)
        if loss < self.best.loss + self.best.rounding:
            if norm(w) > self.limit and math.isinf(self.domain.diameter):
                raise Unbounded(self.domain)
            rounding = 8 * EPSILON * (abs(value) + abs(loss) + float(np.abs(gradient) @ np.abs(w)))
            earlier, self.best = self.best, Solution(w, loss, rounding=rounding)
            self._raise_floor(earlier.floor)
            self.gradient, self.tangent = gradient, self.tangents[-1]
        return loss

    def descend(self) -> None:
        """Proximal BFGS; in many dimensions or by projections, Barzilai and Borwein's steps."""
        w, loss, gradient = self.best.point, self.best.loss, self.gradient
        dense = len(w) <= MAX_DENSE_DIM and is_explicit(self.domain)
        bend, matrix = float(norm(gradient)) / self.size or 1.0, None
        recent, stalls = deque([loss], maxlen=1 if dense else 10), 0
        for _ in range(MAX_SMOOTH_STEPS if self.space is self.domain else 100 + 20 * len(w)):
            model = replace(self.problem, linear=self.problem.linear + gradient)
            if matrix is None:
                model = model.pulled(bend, w)
            else:
                model = replace(model, terms=(*model.terms, Squares(matrix, matrix @ w)))
            target = minimize(model, self.domain, w).point
            promised = gradient @ (w - target) + self.problem.value(w) - self.problem.value(target)
            for length in 0.25 ** np.arange(16):
                moved = target if length == 1 else w + length * (target - w)
                reached, turned = self.visit(moved)
                if reached <= max(recent) - 1e-4 * length * promised + self.best.rounding:
                    break
            else:
                return
            stalls = stalls + 1 if abs(loss - reached) <= 4 * self.best.rounding else 0
            step, change = moved - w, turned - gradient
            if stalls > 3 or not step.any():
                return
            if step @ change <= 1e-12 * norm(step) * norm(change):
                bend, matrix = bend / 16, None if matrix is None else matrix / 4
            elif dense:
                matrix = _updated_root(matrix, step, change)
            else:
                bend = float(step @ change / (step @ step))
            w, loss, gradient = moved, reached, turned
            recent.append(loss)

    def look_outward(self) -> None:
        """Follow the best point's ray while the loss falls: a logarithm is too slow for BFGS."""
        while math.isinf(self.domain.diameter):
            loss = self.best.loss
            if not self.visit_near(1e3 * self.best.point) < loss - 1e-9 * (self.first_loss - loss):
                return

    def prove_by_tangent(self, tangent: Tangent) -> None:
        gradient, offset, _ = tangent
        try:
            found = minimize(
                replace(self.problem, linear=self.problem.linear + gradient), self.domain
            )
        except Unbounded:
            return
        self._raise_floor(found.floor - offset)

    def surround(self, share: float) -> None:
        """Add tangents on all sides of the best point: without them an open side has no floor."""
        w = self.best.point
        for step in np.diag(share * np.where(w == 0, self.size, np.abs(w) + 1e-3 * self.size)):
            self.visit_near(w + step)
            self.visit_near(w - step)

    def prove_by_cuts(self) -> Solution | None:
        w, diameter = self.best.point, self.domain.diameter
        found = self._least_of_cuts(self.space)
        if self.space is not self.domain and diameter < math.inf and not (found and found.within()):
            return self._least_of_cuts(Box(w - diameter, w + diameter))  # it holds the set
        return found

    def _least_of_cuts(self, space: Domain) -> Solution | None:
        try:
            found = minimize(self._model(), space, self.best.point)
        except Unbounded:
            return None
        self._raise_floor(found.floor - found.rounding)
        return found

    def bundle(self) -> None:
        weight, stalls = float(norm(self.gradient)) / (0.01 * self.size) or 1.0, 0
        for _ in range(MAX_BUNDLE_STEPS):
            w, loss, model = self.best.point, self.best.loss, self._model()
            target = minimize(model.pulled(weight, w), self.space, w).point
            promised = loss - model.value(target)
            if promised <= 1e-11 * abs(loss) + 4 * self.best.rounding:
                found, stalls = self.prove_by_cuts(), stalls + 1
                if self.best.within() or stalls > 12:
                    return
                if found is not None and found.within():
                    self._visit_in_space(found.point)
                elif len(w) < MAX_DENSE_DIM:
                    self.surround(1e-6)
                weight /= 10
            gained = loss - self._visit_in_space(target)
            weight *= 0.25 if gained > 0.7 * promised else 2 if gained < -promised else 1
        self.prove_by_cuts()

    def _visit_in_space(self, w: Floats) -> float:
        return self.visit(w)[0] if self.space is self.domain else self.visit_near(w)

    def _model(self) -> Problem:
        """The tangents, each lowered by the rounding that it brings from where it was taken.

        A value's rounding follows the parts of its gradient, which may cancel in their sum. The
        tangents nearer the best point show how large those parts are.
        """
        gradients, offsets, points = map(np.array, zip(self.tangent, *self.tangents, strict=True))
        moves = np.abs(points - self.best.point)
        outward = np.argsort(norm(moves))
        parts = np.empty_like(gradients)
        parts[outward] = np.maximum.accumulate(np.abs(gradients[outward]))
        cuts = Cuts(gradients, offsets + 8 * EPSILON * (parts * moves).sum(axis=1))
        return replace(self.problem, terms=(*self.problem.terms, cuts))

    def _raise_floor(self, floor: float) -> None:
        """Unless the best point lies below it, as wrong gradients or rounding can make it."""
        raised = self.best._replace(floor=max(self.best.floor, floor))
        if not self.best.refutes(raised):
            self.best = raised


def _updated_root(root: Floats | None, step: Floats, change: Floats) -> Floats:
    """The BFGS update of a Hessian `2 root' root`, which in this form stays positive definite."""
    if root is None:
        root = math.sqrt(step @ change / (step @ step) / 2) * np.eye(len(step))
    image = root @ step
    unit = image / norm(image)
    updated: Floats = root + np.outer(unit, change / math.sqrt(2 * step @ change) - unit @ root)
    return updated


@np.errstate(all="ignore")
def minimize_oracle(
    oracle: FirstOrderOracle, problem: Problem, domain: Domain, start: Floats | None = None
) -> Solution:
    """The best point of `oracle + problem`, and a proof."""
    search = _begin(oracle, problem, domain, start)
    if domain.diameter == 0:
        return search.best._replace(floor=search.best.loss)
    _finish(search)
    return search.answer()


def _finish(search: Search) -> None:
    """Try methods from the cheapest on, until one proves its answer."""
    dim = search.domain.dim
    search.descend()
    search.look_outward()
    search.prove_by_tangent(search.tangent)
    if dim > MAX_DENSE_DIM and search.best.within(1e-6):
        return
    for share in (1e-7, 1e-5) if dim <= MAX_SURROUNDED_DIM else ():
        if not search.best.within():
            search.surround(share)
            search.prove_by_cuts()
    found = search.answer()
    if not (
        found.within(1e-6 if dim > MAX_DENSE_DIM else TOLERANCE) or found.gap <= found.negligible
    ):
        search.bundle()
    if level := next((t for t in search.tangents if not t.gradient.any()), None):
        search.prove_by_tangent(level)  # steep tangents can hide it among the cuts


def _begin(
    oracle: FirstOrderOracle, problem: Problem, domain: Domain, start: Floats | None
) -> Search:
    """Start where the oracle has a value: a logarithm, for one, has none at the origin."""
    first = origin(domain) if start is None else start
    try:
        return Search(oracle, problem, domain, first)
    except (ValueError, ArithmeticError):
        inner = domain.project(np.full(domain.dim, min(domain.diameter / 4 / domain.dim, 1.0)))
        if (
            is_explicit(domain)
            and constraints(domain).total is None
            and math.isfinite(domain.diameter)
        ):
            inner = (inner + inner_point(domain, problem)) / 2
        return Search(oracle, problem, domain, inner)


def least_norm_of_oracle(
    oracle: FirstOrderOracle, problem: Problem, domain: Domain, w: Floats
) -> Floats:
    """From one best point to about the one of least norm, by way of a small ridge penalty."""
    nearest, size = origin(domain), float(norm(w))
    try:
        excess = oracle(nearest)[0] + problem.value(nearest) - oracle(w)[0] - problem.value(w)
    except (ValueError, ArithmeticError):
        return w
    if excess <= 0:
        return nearest
    if problem.pull or problem.entropy or not 0 < size < math.inf or math.isinf(excess):
        return w
    ridge = problem.pulled(1e-6 * excess / size / size, np.zeros(len(w)))
    nearer = minimize_oracle(oracle, ridge, domain, w).point
    if norm(nearer - w) <= 1e-4 * size:
        return w
    return minimize_oracle(oracle, problem, domain, nearer).point
