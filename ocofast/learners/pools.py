"""Masters over pools of learners, for worlds that change."""

import math
import sys
from typing import Any, ClassVar

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.saving import loading
from ocofast.domains import Domain, as_domain
from ocofast.learners.base import (
    FORMAT_VERSION,
    Bound,
    Learner,
    load_fields,
    members_that_fit,
    saved_fields,
)
from ocofast.learners.composite import Composite
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.learners.descent import OGD
from ocofast.learners.hedge import unit_simplex
from ocofast.learners.optimistic import OptimisticOGD
from ocofast.losses import Function

SMALLER_STEPS = 3  # than OGD's own. They pay where noise outweighs the drift
MOST_STEPS = 24  # enough for 4^20 rounds
SHORTEST_INTERVAL = 16
MOST_COPIES = 32  # enough for 2^35 rounds


class Pool(Learner):
    """A master over members that join as the rounds go by."""

    _master_size: int

    def _start_pool(
        self, rule: str, members: engine.Tree, master: str, of_master: dict[str, Any], **fields: Any
    ) -> None:
        leader = engine.Tree(master, unit_simplex(self._master_size)._projector, of_master)
        self._tree = engine.Tree(
            rule,
            self.domain._projector,
            fields,
            lambda _, size: members_that_fit(self._copies, size),
            children=[leader.repeated(self._copies or 1), members],
        )

    def _pool_size(self) -> int:
        return int(self._tree["size"].max())


class Steps(Pool):
    """AdaHedge over descents whose steps double from one to the next."""

    _descent: ClassVar[type[OGD | OptimisticOGD]]
    _bound_factor: ClassVar[float]  # the descent's bound, over the diameter and its gradient_norm

    def __init__(self, domain: Domain, horizon: int | None = None) -> None:
        self.domain = as_domain(domain)
        self.horizon = None if horizon is None else checks.count(horizon, "horizon")
        if math.isinf(domain.diameter):
            raise ValueError(
                f"{self._title} needs a bounded domain, whose diameter sets its steps, "
                f"not {domain!r}"
            )
        doublings = (((self.horizon or 1) - 1).bit_length() + 1) // 2  # ceil(log4(horizon))
        size = min(SMALLER_STEPS + 1 + doublings, MOST_STEPS)
        room = self._master_size = size if self.horizon else MOST_STEPS
        rank = np.arange(room)
        joined = rank < size
        members = self._descent(domain)._repeated(room * (self._copies or 1))._tree
        members["reach"][...] *= np.resize(2.0 ** (joined * rank - SMALLER_STEPS), members.members)
        # The last member also holds the prior of all that may follow it.
        prior = joined / (rank + 1) / np.where(rank == size - 1, 1, rank + 2)
        adahedge = {
            "eta": sys.float_info.max,
            "reach": math.log((SMALLER_STEPS + 1) * (SMALLER_STEPS + 2)),
            "start": prior,
            **dict.fromkeys(("mixability_gap", "least", "sums"), 0.0),
        }
        self._start_pool("ader", members, "adahedge", adahedge, size=float(size), next_birth=1.0)

    def _work(self) -> int:
        return self._master_size * super()._work()

    def _bound(self, fresh: bool) -> Bound:
        """The master's against the member that has the usual step, plus that member's own."""
        if not fresh:
            return None
        master, members = self._tree.children
        norms = members["gradient_norm"][SMALLER_STEPS :: self._master_size]
        return 2 * master["mixability_gap"] + self._bound_factor * self.domain.diameter * norms

    def _state(self) -> dict[str, Any]:
        master, members = map(saved_fields, self._tree.children)
        return {"pool": super()._state(), "master": master, "members": members}

    def _load(self, state: dict[str, Any]) -> None:
        for tree, name in zip(self._tree.children, ("master", "members"), strict=True):
            load_fields(tree, state[name])
        super()._load(state["pool"])


class Ader(Steps):
    """AdaHedge over a pool of `OGD` step sizes, for small dynamic regret.

    Member `i` has the step size `2^i D / sqrt(2 sum norm(g)^2)`, for `i` from -3 to `ceil(log4 t)`,
    where `D` is the diameter. All members receive the gradient `g` at the mixture, and the master's
    loss for member `i` is `g . w_i`. Against any comparator sequence of path length `P`, regret is
    of order `G sqrt(T D (D + P))`. `bound` is on the static regret: twice AdaHedge's cumulative
    mixability gap, plus OGD's bound.

    The published algorithm needs the horizon `T` and a gradient bound `G`. Here the step sizes and
    the master adapt instead, so the learner is scale-free. A new member starts as a copy of the
    last one.

    Args:
        domain: the feasible set, which must be bounded.
        horizon: fix the pool from the start, for this many rounds. By default the pool grows.

    References:
        - Zhang, Lu and Zhou (2018). *Adaptive Online Learning in Dynamic Environments*.

    >>> from ocofast import Box, losses, run
    >>> targets = np.repeat([[0.5], [-0.5]], 500, axis=0)
    >>> result = run(Ader(Box(-1, 1)), losses.SquaredDistance(targets))
    >>> result.regret < -100, result.regret_against(targets) < 2
    (True, True)
    """

    _descent, _bound_factor = OGD, math.sqrt(2)


class Sword(Steps):
    """`Ader` with `OptimisticOGD` members, for losses with small gradient variation.

    Member `i` predicts the last gradient `m`, and has the step size
    `2^i D / sqrt(2 sum norm(g - m)^2)`. Dynamic regret is of the same order as Ader's, and the
    members gain when the gradients vary little. `bound` is on the static regret: twice AdaHedge's
    cumulative mixability gap, plus OptimisticOGD's bound.

    The published Sword++ also has an optimistic master, and penalizes each member's movement, which
    needs the losses' smoothness. This variant needs no constant, but its gradient-variation bound
    is proven only for the members, not for their mixture.

    Args:
        domain: the feasible set, which must be bounded.
        horizon: fix the pool from the start, for this many rounds. By default the pool grows.

    References:
        - Zhao, Zhang, Zhang and Zhou (2020). *Dynamic Regret of Convex and Smooth Functions*.
        - Zhao, Zhang, Zhang and Zhou (2024). *Adaptivity and Non-stationarity: Problem-dependent
          Dynamic Regret for Online Convex Optimization*.

    >>> from ocofast import Ball, run
    >>> angles = np.linspace(0, 200, 1000)
    >>> gradients = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> sword, ader = (run(kind(Ball(2)), gradients) for kind in (Sword, Ader))
    >>> sword.regret_against(-gradients) < 0.6 * ader.regret_against(-gradients)
    True
    """

    _descent, _bound_factor = OptimisticOGD, 3 / math.sqrt(2)


class StronglyAdaptive(Pool, Composite):
    """Copies of a learner restarted on geometric intervals, for small regret on every interval.

    One copy never restarts. For each length 16, 32, 64 and so on, another copy restarts in every
    round `t` that is a multiple of that length, counting from 1. A round thus plays about `log2(t)`
    copies, each on the true loss, and a master mixes their points. If the base learner's regret is
    of order `sqrt(T)`, regret on any interval of `L` rounds is of order `sqrt(L ln T)`. `bound` is
    None.

    The intervals are the geometric cover of Daniely et al., without the four shortest lengths.
    Their master needs losses in [0, 1], so this class uses AdaNormalHedge on the regrets
    `g . (w - w_i)`, scaled by the largest so far. An interval's prior is its length divided by its
    first round, and the permanent copy's prior is 1.

    Args:
        learner: a single full-information learner. Every copy starts from its current state.

    References:
        - Daniely, Gonen and Shalev-Shwartz (2015). *Strongly Adaptive Online Learning*.
        - Luo and Schapire (2015). *Achieving All with No Parameters: AdaNormalHedge*.

    >>> from ocofast import Hedge, run
    >>> losses = np.repeat([[0.0, 1.0], [1.0, 0.0]], 1000, axis=0)
    >>> run(Hedge(2), losses).interval_regret(500)
    Interval(regret=500.0, start=1000)
    >>> run(StronglyAdaptive(Hedge(2)), losses).interval_regret(500).regret < 30
    True
    """

    _master_size = MOST_COPIES

    def __init__(self, learner: AnyLearner) -> None:
        learner = as_learner(learner)
        count = (MOST_COPIES + 1) * (self._copies or 1)  # one more keeps their first state
        checks.fits_in_memory(2 * count * learner._tree.size, f"{count:,} copies of this learner")
        self.learner = learner.copy()
        if self.learner._batch:
            raise ValueError(
                f"learner must be a single one, not a batch of {self.learner._batch}: put the "
                "batch in an Ensemble, or make a StronglyAdaptive for each member"
            )
        if self.learner._feedback != "full":
            raise ValueError("a bandit cannot be made StronglyAdaptive, which needs every loss")
        self.domain, self._names = self.learner.domain, self.learner._names
        members = vars(self).pop("_saved_members", None) or self.learner._repeated(count)
        for part in self.learner._with_parts():
            part._join(self)  # so that it stays as it is
        self._compose((members,))

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        self._take_in(parts)
        self._is_delayed = False
        master = dict.fromkeys(("largest", "regrets", "sizes"), 0.0)
        self._start_pool(
            "strongly_adaptive",
            parts[0]._tree,
            "ada_normal_hedge",
            {**master, "prior": np.arange(MOST_COPIES) == 0},
            size=1.0,
            shortest=float(SHORTEST_INTERVAL),
        )

    def _own_trees(self) -> list[engine.Tree]:
        return [self._tree, self._tree.children[0]]

    def _wait_behind(self, queue: engine.Tree) -> None:
        self._is_delayed = True

    def _expect(self, kind: str, function: Function | None = None) -> None:
        if self._is_delayed:
            kind, function = "linear", None
        self._parts[0]._expect(kind, function)

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "members": self._parts[0]}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        """The copies are saved as a learner, which the constructor then takes over."""
        with loading(self._title, saved, FORMAT_VERSION):
            self._saved_members = as_learner(saved["state"]["members"]).copy()
        super().__setstate__(saved)
