"""The default rule: a master over learners that suit different kinds of series.

No single rule is best everywhere. The gradient trick finds mixtures that beat every expert, while
the experts' own losses identify a clear leader sooner; a long memory suits a steady series, and a
short one a changing series. The master combines all those forecasts as if they were experts'. It
judges them as they were issued, so with blocks it favours the rules that are good far ahead.
"""

from typing import Any

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.saving import saved_array
from ocofast.domains import Reals
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import CoinBetting
from ocofast.learners.exact import MAX_FACTORED
from ocofast.learners.experts import BOA, MLPoly
from ocofast.learners.leaders import FTRL

FORGETTING = (0, 1 / 256, 1 / 32, 1 / 4)  # a memory of all rounds, and then of a geometric series
PENALTIES = (10, 100, 1000)  # of ridge regression, in rounds' worth of typical errors
WILD = 3.0  # an error this many times the largest so far may be a fault in the data
NO_ERRORS = {"summed_errors": 0.0, "error_count": 0.0}


class Default(engine.Program):
    """The tree of the default rule. Off the simplex, a second stack corrects the convex forecast.

        discount ── stack ─┬─ corrector
                           ├─ stack ─┬─ master
                           │         ├─ polynomial
                           │         ├─ on_gradients
                           │         └─ on_losses
                           ├─ correction ── bets
                           └─ correction ── ridge

    Ridge regression learns a mean quickly, and betting learns the true loss, which may ask for a
    quantile.
    """

    def __init__(self, n: int, convex: bool, saved: dict[str, Any] | None = None) -> None:
        self.learners = learners = _fresh_learners(n, convex)
        for role, fresh in learners.items() if saved is not None else ():
            learners[role] = _like(fresh, saved["learners"][role], role)
        if ridge := learners.get("ridge"):
            ridge._change(ridge._expect, "squared")
        learners["on_losses"]._tree.never_linearize()

        trees = {role: learner._tree for role, learner in learners.items()}
        members = [trees[role] for role in ("master", "polynomial", "on_gradients", "on_losses")]
        self._corrections = [
            _node("correction", n, [trees[role]], learns_mean=float(role == "ridge"), **NO_ERRORS)
            for role in ("bets", "ridge")
            if role in trees
        ]
        tree = _node("stack", n, members)
        if not convex:
            tree = _node("stack", n, [trees["corrector"], tree, *self._corrections])
        self._tree = _node("discount", n, [tree], wild=WILD, peak=0.0)
        if saved is not None:
            self._load(saved)

    def _with_parts(self) -> list[engine.Program]:
        return [self, *self.learners.values()]

    def _work(self) -> int:
        return sum(learner._work() for learner in self.learners.values())

    def _expect(self, kind: str) -> None:
        """Each of its rules always learns from the same kind of loss."""

    def _refusal(self, t: int) -> str:
        return self.learners["polynomial"]._refusal(t)

    def state(self) -> dict[str, Any]:
        errors = np.zeros(2)
        for correction in self._corrections:  # all have seen the same errors
            errors[:] = [correction[name][0] for name in NO_ERRORS]
        learners = {role: learner.copy() for role, learner in self.learners.items()}
        return {"learners": learners, "errors": errors, "peak": float(self._tree["peak"][0])}

    def _load(self, saved: dict[str, Any]) -> None:
        self._tree["peak"][...] = checks.number(saved.get("peak", 0.0), "peak", zero=True)
        for name, value in zip(
            NO_ERRORS, saved_array(saved["errors"], "errors", (2,)), strict=True
        ):
            for correction in self._corrections:
                correction[name][...] = value


def _fresh_learners(n: int, convex: bool) -> dict[str, Learner]:
    learners: dict[str, Learner] = {
        "polynomial": MLPoly(n),
        "on_gradients": BOA(n, FORGETTING),
        "on_losses": BOA(n, FORGETTING),
        "master": BOA(1 + 2 * len(FORGETTING)),
    }
    if not convex:
        learners["bets"] = CoinBetting(n + 1)
        if has_ridge := n < MAX_FACTORED:
            learners["ridge"] = FTRL(Reals(n + 1), eta=0.5 / np.array(PENALTIES), exact=True)
        learners["corrector"] = MLPoly(2 + has_ridge * len(PENALTIES))
    return learners


def _like(fresh: Learner, saved: Any, role: str) -> Learner:
    if type(saved) is not type(fresh) or saved.weights.shape != fresh.weights.shape:
        raise ValueError(f"its learner {role!r} is {saved!r}")
    return saved


def _node(rule: str, n: int, children: list[engine.Tree], **fields: float) -> engine.Tree:
    """It has as many members as its first child."""
    members = children[0].members if children[0].batched else None
    return engine.Tree(rule, Reals(n)._projector, fields, lambda *_: members, children=children)
