"""From external regret to swap regret."""

from collections.abc import Callable
from typing import Any

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast.domains import Simplex
from ocofast.learners.base import Bound, Learner, members_that_fit
from ocofast.learners.composite import Composite
from ocofast.learners.custom import AnyLearner, as_learner, with_own_draws
from ocofast.learners.hedge import ExpertLearner
from ocofast.losses import Function

MAX_ACTIONS = 2000  # then a round takes about a second


class SwapRegret(Composite, ExpertLearner):
    """The Blum-Mansour reduction from swap regret to external regret.

    It keeps a copy of `learner` for each of the `n` actions. Their weights are the rows of a
    stochastic matrix `Q`. It plays the stationary distribution `w = w Q`, and copy `i` learns from
    the loss vector `w_i g`. Swap regret, and hence external regret, is at most the sum of the
    copies' bounds. In self-play, the joint play approaches the set of correlated equilibria. A
    round takes about `n^3 / 3` operations.

    Args:
        learner: a learner on the unit simplex, or a batch of them, with at most 2,000 actions.

    Attributes:
        learner: the copy for the first action, in its current state.

    References:
        - Blum and Mansour (2007). *From External to Internal Regret*.

    >>> from ocofast import Hedge
    >>> learner = SwapRegret(Hedge(2, eta=1.0))
    >>> learner.update([0.0, 2.0])
    >>> learner.weights.round(3)
    array([0.731, 0.269])
    """

    learner: Learner

    def __init__(self, learner: AnyLearner) -> None:
        given = as_learner(learner)
        if given.domain != Simplex(given.domain.dim):
            raise ValueError(f"learner must be on a unit Simplex, not {given.domain!r}")
        if given._feedback != "full":
            raise ValueError("learner is a bandit, but SwapRegret needs every action's loss")
        self.n = checks.count(given.domain.dim, "the number of actions", most=MAX_ACTIONS)
        checks.fits_in_memory(2 * self.n * given._tree.size, "a copy of learner for each action")
        self.domain, self._names = given.domain, given._names
        first = given.copy()
        self._compose((first, *(with_own_draws(first, k) for k in range(1, self.n))))

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        vars(self).update(learner=parts[0])
        self._take_in(parts)
        self._tree = engine.Tree(
            "swap_regret",
            self.domain._projector,
            {},
            lambda _, size: members_that_fit(parts[0]._batch, size),
            children=[part._tree for part in parts],
        )

    def _expect(self, kind: str, function: Function | None = None) -> None:
        for part in self._parts:
            part._expect("linear")

    def _work(self) -> int:
        return super()._work() + (self._batch or 1) * self.n**3 // 8

    def _bound(self, fresh: bool) -> Bound:
        if not fresh or self.learner.rounds != self.rounds:
            return None
        bounds = [part._bound(True) for part in self._parts]

        def bound(best: Callable[[], Floats]) -> PerMember | None:
            # The simplex is bounded, so no copy asks for a best point.
            values: list[Any] = [each(best) if callable(each) else each for each in bounds]
            return None if any(each is None for each in values) else sum(values)

        return bound

    def _rates(self) -> dict[str, Floats]:
        return self.learner._rates()

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "others": list(self._parts[1:])}

    def _load(self, state: dict[str, Any]) -> None:
        parts = self.learner, *(as_learner(part).copy() for part in state["others"])
        kinds = {(type(part), part.domain, part._batch, part._feedback) for part in parts}
        if len(parts) != self.n or len(kinds) > 1:
            raise ValueError(f"it does not hold {self.n} copies of its learner")
        self._tree.replace_children([part._tree for part in parts])
        self._take_in(parts)
        super()._load(state)
