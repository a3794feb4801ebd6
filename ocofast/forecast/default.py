"""The default rule: a master over learners that suit different kinds of series.

No single rule is best everywhere. The gradient trick finds mixtures that beat every expert, while
the experts' own losses identify a clear leader sooner; a long memory suits a steady series, and a
short one a changing series; on a short or noisy one, little beats the mean or inverse losses. The
master combines all those forecasts as if they were experts'.

    screen ── stack ─┬─ corrector
                     ├─ stack ─┬─ master
                     │         ├─ polynomial
                     │         ├─ on_gradients
                     │         ├─ on_losses
                     │         └─ inverse losses
                     ├─ correction ── bets
                     └─ correction ── ridge

The outer stack is there only off the simplex, where it corrects the convex forecast. Ridge
regression learns a mean quickly, and betting learns the true loss, which may ask for a quantile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import saved_array
from ocofast.domains import Reals, Simplex
from ocofast.forecast.keys import Mask
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import CoinBetting
from ocofast.learners.exact import MAX_FACTORED
from ocofast.learners.experts import BOA, MLPoly
from ocofast.learners.leaders import FTRL

PENALTIES = (10, 100, 1000)  # of ridge regression, in rounds' worth of typical errors
FAR = 12.0  # an expert this many usual distances from the median is put to sleep
WILD = 10.0  # an error this many times the largest so far may be a fault in the data
NO_ERRORS = {"summed_errors": 0.0, "error_count": 0.0}
NO_PAST = {
    **dict.fromkeys(("peak", "last_error", "last_outcome", "second_distance", "distances"), 0.0),
    **dict.fromkeys(("doubts", "right_above", "right_below"), 0.0),
    "round_error": -1.0,
}


class Members(NamedTuple):
    """Those of the convex stack. A saved combiner goes on with the ones that it has."""

    forgetting: tuple[float, ...] = (0, 1 / 128, 1 / 8)  # of BOA
    # The power and the forgetting of each rule of inverse losses. The first is the mean.
    inverse: tuple[tuple[float, float], ...] = ((0, 0), (1, 0), (4, 0), (4, 1 / 32))
    prior: float = 6.0  # of the one polynomial rule, against each of the others
    by_row: float = 0.0  # 1 for masters whose state is in the units of one row's regret


MEMBERS = Members()
MEMBERS_OF_FORMAT_1 = Members((0, 1 / 256, 1 / 32, 1 / 4), (), 1.0, 1.0)


class Default(engine.Program):
    """The default rule, for one series or a batch of them."""

    def __init__(self, n: int, convex: bool, size: int = 1, members: Members = MEMBERS) -> None:
        self.n, self.convex, self.size, self.members = n, convex, size, members
        self._roles = trees = _fresh_trees(n, convex, members)
        roles = ("master", "polynomial", "on_gradients", "on_losses", "inverse")
        children = [trees[role] for role in roles if role in trees]
        tree = _node("stack", n, children, prior=members.prior, by_row=members.by_row)
        if not convex:
            corrections = [
                _node("correction", n, [trees[role]], learns_mean=learns_mean, **NO_ERRORS)
                for role, learns_mean in (("bets", 0.0), ("ridge", 1.0))
                if role in trees
            ]
            children = [trees["corrector"], tree, *corrections]
            tree = _node("stack", n, children, prior=1.0, by_row=members.by_row)
        tree = _node("screen", n, [tree], far=FAR, wild=WILD, **NO_PAST)
        checks.fits_in_memory(2 * size * tree.size, "the state of so many series")
        self._tree = tree if size == 1 else tree.repeated(size)
        # Beside each row, the screen keeps who was awake, and each stack its members' forecasts.
        masters = (trees[role] for role in ("master", "corrector") if role in trees)
        self.issued_width = n + sum(master["point"].shape[1] for master in masters)

    def _with_parts(self) -> list[engine.Program]:
        return [self]

    def _work(self) -> int:
        return self.size * (16 * (self.n + 8) + (0 if self.convex else self.n**2))

    def _expect(self, kind: str) -> None:
        """Each of its rules always learns from the same kind of loss."""

    def _refusal(self, t: int) -> str:
        return f"the loss or the weights overflow by round {t}"

    def widened(self, n: int) -> "Default":
        """With more experts, as if those had been asleep from the start."""
        wider = Default(n, self.convex, self.size, self.members)
        for old, new in zip(nodes_of(self._tree), nodes_of(wider._tree), strict=True):
            for name in (*old.names, "age"):
                new[name][..., : old[name].shape[-1]] = old[name]
            if new["point"].shape != old["point"].shape and not new.children:
                _admit_sleepers(new, self.n)
        return wider

    def saved(self) -> dict[str, Any]:
        fields = [
            {name: node[name].copy() for name in (*node.names, "age")}
            for node in nodes_of(self._tree)
        ]
        return {"size": self.size, "members": tuple(self.members), "fields": fields}

    @classmethod
    def loaded(cls, n: int, convex: bool, saved: dict[str, Any]) -> Self:
        default = cls(n, convex, checks.count(saved["size"], "size"), Members(*saved["members"]))
        for node, fields in zip(nodes_of(default._tree), saved["fields"], strict=True):
            _fill(node, fields)
        return default

    @classmethod
    def upgraded(cls, n: int, convex: bool, saved: dict[str, Any]) -> Self:
        """From format 1, which holds whole learners."""
        default = cls(n, convex, members=MEMBERS_OF_FORMAT_1)
        for role, tree in default._roles.items():
            _fill(tree, saved["learners"][role]._tree)
        screen, peak = default._tree, checks.number(saved.get("peak", 0.0), "peak", zero=True)
        if saved["learners"]["polynomial"].rounds:  # its largest error stands for the screen's past
            screen["peak"][...] = screen["second_distance"][...] = peak
            screen["age"][...], screen["last_error"][...] = 1, peak or 1e300
        errors = saved_array(saved["errors"], "errors", (2,))
        for node in nodes_of(default._tree):
            if node.rule == "correction":
                node["summed_errors"][...], node["error_count"][...] = errors
        return default


def put_to_sleep(x: Floats, awake: Floats | None, issued: Floats) -> Mask:
    """The experts that had a forecast, and were set aside by the screen."""
    asleep = (issued[:, : x.shape[1]] == 0) & (x == x)
    return asleep if awake is None else asleep & (awake > 0)


def nodes_of(tree: engine.Tree) -> Iterator[engine.Tree]:
    yield tree
    for child in tree.children:
        yield from nodes_of(child)


def _fill(node: engine.Tree, fields: Any) -> None:
    for name in (*node.names, "age"):
        node[name][...] = saved_array(fields[name], name, node[name].shape)


def _fresh_trees(n: int, convex: bool, members: Members) -> dict[str, engine.Tree]:
    count = len(members.inverse)
    learners: dict[str, Learner] = {
        "polynomial": MLPoly(n),
        "on_gradients": BOA(n, members.forgetting),
        "on_losses": BOA(n, members.forgetting),
        "master": BOA(1 + 2 * len(members.forgetting) + count),
    }
    if not convex:
        learners["bets"] = CoinBetting(n + 1)
        if has_ridge := n < MAX_FACTORED:
            learners["ridge"] = ridge = FTRL(
                Reals(n + 1), eta=0.5 / np.array(PENALTIES), exact=True
            )
            ridge._change(ridge._expect, "squared")
        learners["corrector"] = MLPoly(2 + has_ridge * len(PENALTIES))
    trees = {role: learner._tree for role, learner in learners.items()}
    trees["on_losses"].never_linearize()
    if count:
        power, forget = np.transpose(members.inverse)
        fields = {"power": power, "forget": forget, "incurred": 0.0, "excesses": 0.0}
        trees["inverse"] = engine.Tree(
            "inverse_loss", Simplex(n)._projector, fields, lambda *_: count
        )
        trees["inverse"].never_linearize()
    return trees


def _admit_sleepers(node: engine.Tree, n: int) -> None:
    """Give the experts from n on the weight that the rule gives one without regrets."""
    point = node["point"]
    if node.rule == "boa":
        point[:, n:] = point[:, :n].mean(axis=1, keepdims=True)
        node["sums"][node["age"] > 0, n:] = 1e300
    elif node.rule == "ml_poly":
        point[:, n:] = point[:, :1] * (node["regrets"].max(axis=1, keepdims=True) <= 0)
    node["scale"][...] = 1 / point.sum(axis=1)
    node.decide()


def _node(rule: str, n: int, children: list[engine.Tree], **fields: float) -> engine.Tree:
    """It has as many members as its first child."""
    members = children[0].members if children[0].batched else None
    return engine.Tree(rule, Reals(n)._projector, fields, lambda *_: members, children=children)
