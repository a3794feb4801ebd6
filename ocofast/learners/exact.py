"""Leaders of the true losses. Which rule finds the leader depends on the losses seen so far.

| Losses | Rule |
| --- | --- |
| linear | the learner's own |
| squared distances, and linear ones | `mean_leader` |
| squared errors on all of space | `least_squares` |
| any others | `SolverRule`, in Python |

When a new kind of loss comes, the state passes through a `Leader` for each member to the next rule.
"""

from typing import Any, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._solvers.past import Past
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import saved_array
from ocofast.domains import Reals
from ocofast.learners.base import Learner, members_that_fit, saved_fields
from ocofast.learners.solver import Leader, Regularizer, SolverRule
from ocofast.losses import Function

MAX_FACTORED = 1024  # coordinates; beyond it, the rows are likely to be smaller than their factor
ACCEPTED = {"mean_leader": {"linear", "squared_distance"}, "least_squares": {"squared"}}


class LeaderLearner(Learner):
    """A learner that follows a leader. If it is exact, it changes its rule to suit the losses."""

    _queues: tuple[engine.Tree, ...] = ()  # in which losses of earlier kinds may be on their way

    def _regularizers(self) -> list[Regularizer | None]:
        """For each member, as it stands in the learner's own rule."""
        raise NotImplementedError

    def _linear_past(self) -> Floats:
        """For each member, rows that sum to its linear losses."""
        parts = [self._tree[name] for name in ("sums", "residues") if name in self._tree]
        return np.stack(parts, axis=1)

    def _keeps_bound(self) -> bool:
        """Whether the stability bound would still cover the run under another rule."""
        return True

    def _wait_behind(self, queue: engine.Tree) -> None:
        self._queues += (queue,)

    def _repeated(self, copies: int) -> Self:
        batch = super()._repeated(copies)
        batch._queues = ()
        return batch

    def _expect(self, kind: str, function: Function | None = None) -> None:
        if not self._exact:
            return
        kinds, rule = {kind, *_kinds_in_flight(self._queues)}, self._tree.rule
        if rule == "foreign" or not kinds <= ACCEPTED.get(rule, {"linear"}):
            leaders = self._leaders()
            if (better := _rule_for(kinds, leaders[0])) != rule:
                self._replace_tree(self._tree_of(better, leaders))
        if function is not None and len(function):
            self._on_failure(self._tree.foreign.checkpoint())
            self._tree.foreign.await_rounds(function)

    def _leaders(self) -> list[Leader]:
        tree, empty = self._tree, Past.empty(self.domain.dim)
        if tree.rule == "foreign":
            return list(tree.foreign.leaders)
        if tree.rule == "least_squares":  # its rows stand for the regularizer too
            regularizers: list[Regularizer | None] = [None] * tree.members
            pasts = [empty.plus(_rows_of_factor(tree, k)) for k in range(tree.members)]
        else:
            regularizers = self._regularizers()
            pasts = [empty.plus(Block("linear", rows)) for rows in self._linear_past()]
        if tree.rule == "mean_leader":
            pasts = [
                Past(past.sums, mean.copy(), int(count))
                for past, mean, count in zip(pasts, tree["mean"], tree["count"], strict=True)
            ]
        states = zip(np.atleast_2d(self.weights), pasts, regularizers, strict=True)
        return [Leader(self.domain, *state) for state in states]

    def _tree_of(self, rule: str, leaders: list[Leader]) -> engine.Tree:
        fields = {"point": np.array([leader.point for leader in leaders])}
        fields |= {"age": self._tree["age"], "bound_sum": self._tree.bound_sums}
        if rule == "foreign":
            return self._new_tree(rule, fields, SolverRule(leaders, self._keeps_bound()))
        first_fields = _first_means if rule == "mean_leader" else _first_factors
        return self._new_tree(rule, fields | first_fields(leaders))

    def _new_tree(
        self, rule: str, fields: dict[str, Any], foreign: SolverRule | None = None
    ) -> engine.Tree:
        return engine.Tree(
            rule,
            self.domain._projector,
            {"age": np.zeros(1), **fields},
            lambda _, size: members_that_fit(self._batch, size),
            foreign=foreign,
            exact=True,
        )

    def _work(self) -> int:
        if not (self._exact and isinstance(self.domain, Reals)):
            return super()._work()
        # At least enough that a block's losses stay in the cache on their way to the recording.
        return max(1024, super()._work() * min(self.domain.dim, MAX_FACTORED) // 4)

    # Saving

    def _state(self) -> dict[str, Any]:
        solver = self._tree.foreign
        leaders = solver and [leader.saved() for leader in solver.leaders]
        return {"rule": self._tree.rule, "fields": saved_fields(self._tree), "leaders": leaders}

    def _load(self, state: dict[str, Any]) -> None:
        rule, fields, leaders = state["rule"], state["fields"], state["leaders"]
        if rule == "foreign" or rule != self._tree.rule:
            self._change(self._replace_tree, self._blank_tree(rule, fields, leaders))
        super()._load(fields)
        if rule == "least_squares":
            _require_sound_factors(self._tree)

    def _blank_tree(self, rule: str, fields: dict[str, Any], leaders: Any) -> engine.Tree:
        dim = self.domain.dim
        if rule == "foreign":
            points = saved_array(fields["point"], "point", (self._tree.members, dim))
            pairs = zip(leaders, points, strict=True)
            solver = SolverRule([Leader.loaded(each, self.domain, w) for each, w in pairs])
            return self._new_tree(rule, {}, solver)
        checks.choice(rule, "its rule", tuple(ACCEPTED))
        blank: dict[str, Any] = dict.fromkeys(fields, 0.0) | {"scale": 1.0}
        if rule == "least_squares":
            blank |= {"upper": (dim, dim), "null": (dim * bool(np.size(fields["null"])), dim)}
        return self._new_tree(rule, blank)

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        """Format 1 kept the learner's own fields throughout, and the past beside them."""
        fields = dict(state)
        if (trails := fields.pop("trails")) is None:
            return {"rule": self._tree.rule, "fields": fields, "leaders": None}
        fields = {name: fields[name] for name in ("scale", "point")}
        if trails[0]["fit"] is None:
            leaders = [{**trail, "awaited": []} for trail in trails]
            return {"rule": "foreign", "fields": fields, "leaders": leaders}
        fits, dim = [trail["fit"] for trail in trails], self.domain.dim
        for name in ("rank", "unit", "order"):
            fields[name] = np.array([fit[name] for fit in fits], float)
        for name in ("upper", "null"):
            fields[name] = np.array([fit[name][:, :dim] for fit in fits])
        for row, name in enumerate(("targets", "variances", "squares"), 1):
            fields[name] = np.array([fit["vectors"][row, :dim] for fit in fits])
        return {"rule": "least_squares", "fields": fields, "leaders": None}


def _kinds_in_flight(queues: tuple[engine.Tree, ...]) -> set[str]:
    """A row of a queue begins with the kind of its loss."""
    codes = (queue["queue"][:, : int(queue["age"].max()), 0] for queue in queues)
    return {engine.LOSS_KINDS[int(code)] for each in codes for code in np.unique(each)}


def _rule_for(kinds: set[str], leader: Leader) -> str:
    if leader.has_closed_form():
        domain, is_curved = leader.domain, leader.past.points or leader.regularizer
        if kinds == {"squared"} and isinstance(domain, Reals) and domain.dim <= MAX_FACTORED:
            return "least_squares"
        if kinds == {"squared_distance"} or (kinds <= ACCEPTED["mean_leader"] and is_curved):
            return "mean_leader"
    return "foreign"


def _first_means(leaders: list[Leader]) -> dict[str, Any]:
    dim, regularizers = leaders[0].domain.dim, [leader.regularizer for leader in leaders]
    return {
        "pull": np.array([1 / each.eta if each else 0.0 for each in regularizers]),
        "centre": np.array([each.centre if each else np.zeros(dim) for each in regularizers]),
        "count": np.array([float(leader.past.points) for leader in leaders]),
        "mean": np.array([leader.past.mean for leader in leaders]),
        "sums": np.array([leader.past.problem().linear for leader in leaders]),
    }


def _first_factors(leaders: list[Leader]) -> dict[str, Any]:
    """All that came before is `pull / 2 norm(w - point)^2`, up to a constant."""
    dim, pulls = leaders[0].domain.dim, np.array([leader.problem().pull for leader in leaders])
    has_pull = bool(pulls.all())
    return {
        "rank": float(dim * has_pull),
        "unit": 1.0,
        "order": np.arange(dim),
        "targets": np.array([leader.point for leader in leaders]) * has_pull,
        "variances": 2 / pulls[:, None] if has_pull else 0.0,
        "squares": 0.0,
        "upper": np.eye(dim),
        "null": np.eye(0 if has_pull else dim, dim),
    }


def _rows_of_factor(tree: engine.Tree, member: int) -> Block:
    """Squared losses whose sum is that of a member's factor, up to a constant."""
    rank, upper = int(tree["rank"][member]), tree["upper"][member]
    roots = 1 / np.sqrt(tree["variances"][member, :rank]) / tree["unit"][member]
    x = (np.triu(upper, 1) + np.eye(len(upper)))[:rank] * roots[:, None]
    columns = np.argsort(tree["order"][member])
    return Block("squared", x[:, columns].copy(), tree["targets"][member, :rank] * roots)


def _require_sound_factors(tree: engine.Tree) -> None:
    """The kernel trusts these sizes and indices, so damage must stop here."""
    dim = tree["order"].shape[1]
    if (np.sort(tree["order"]) != np.arange(dim)).any():
        raise ValueError("the order of the columns is not a permutation")
    if not np.isin(tree["rank"], range(dim + 1) if tree["null"].size else [dim]).all():
        raise ValueError("the rank does not fit the factor")
