"""Gradient descent that acts on a guess of the next gradient."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.linalg import norm
from ocofast.domains import Domain, as_domain
from ocofast.learners.base import Bound, Learner
from ocofast.learners.descent import bounded_diameter, first_point


class OptimisticOGD(Learner):
    """Optimistic mirror descent in Euclidean geometry.

    It plays `project(z - eta m)` for a prediction `m` of the gradient `g`, and then sets
    `z <- project(z - eta g)`. The prediction is the last gradient, initially 0, unless `update` is
    given a hint. On a domain of diameter `D`, regret is at most
    `D^2 / (2 eta) + eta / 2 sum norm(g - m)^2`.

    The default step size is `D / sqrt(2 sum norm(g - m)^2)`, over the gradients seen so far. It
    needs a bounded domain, is scale-free, and has regret at most `3 D sqrt(sum norm(g - m)^2 / 2)`.

    Args:
        domain: the feasible set.
        eta: the step size, or a list of them for a batch.
        start: the initial point, which is projected onto the domain. By default the origin.

    References:
        - Rakhlin and Sridharan (2013). *Optimization, Learning, and Games with Predictable
          Sequences*.
        - Chiang, Yang, Lee, Mahdavi, Lu, Jin and Zhu (2012). *Online Optimization with Gradual
          Variations*.

    >>> from ocofast import Reals
    >>> learner = OptimisticOGD(Reals(1), eta=0.5)
    >>> learner.update([2.0], hint=[-4.0])
    >>> learner.weights
    array([1.])
    """

    def __init__(
        self, domain: Domain, eta: ArrayLike | None = None, start: ArrayLike | None = None
    ) -> None:
        self.domain = as_domain(domain)
        self.eta = None if eta is None else checks.rates(eta, "eta")
        start = self._named(start, "start")
        self.start = None if start is None else checks.point(start, "start", domain.dim)
        adapts = self.eta is None
        self._start(
            "optimistic_ogd",
            projects=True,
            eta=0.0 if adapts else self.eta,
            reach=bounded_diameter(domain, "OptimisticOGD") / math.sqrt(2) if adapts else 0.0,
            gradient_norm=0.0,
            centre=first_point(domain, self.start),
            hint=0.0,
        )

    def update(self, gradient: Any, hint: ArrayLike | None = None, *, rng: Any = None) -> None:
        """Play one round. If the round is refused, the learner is unchanged.

        Args:
            gradient: the gradient at `weights`, or a one-round loss. A batch takes one gradient for
                all members, or one for each.
            hint: a prediction of the next round's gradient, in the same shapes.
            rng: accepted for compatibility with randomized learners.
        """
        if hint is None:
            engine.Program.update(self, gradient, rng=rng)
        else:
            self._change(self._play_with_hint, gradient, hint)

    def _play_with_hint(self, gradient: Any, hint: ArrayLike) -> None:
        self._play_round(self._as_round(gradient))
        loss = self._as_linear(hint, "hint")._matched(self._names, "hint")
        guess = loss._block(0, 1).x[..., 0, :]
        if not np.isfinite(guess).all():
            raise ValueError(f"hint must be finite, not {guess}")
        if self.domain._shift_invariant:
            guess = guess - guess.min(axis=-1, keepdims=True)
        self._keep_names(loss._names or self._names)
        self._tree["hint"][...] = guess
        if not self._tree.decide():
            raise ValueError("the step along hint overflows")

    def _bound(self, fresh: bool) -> Bound:
        diameter, summed = self.domain.diameter, self._tree.bound_sums
        if self.eta is None:
            return 3 / math.sqrt(2) * diameter * self._tree["gradient_norm"] if fresh else None
        eta = self._tiled(self.eta)
        if math.isinf(diameter) and fresh:
            first = first_point(self.domain, self.start)
            return lambda best: norm(first - best()) ** 2 / (2 * eta) + summed
        return lambda _: diameter * (diameter / (2 * eta)) + summed
