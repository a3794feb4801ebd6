"""The linear model behind the scikit-learn and River estimators."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import Block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import loading, saved_array, sealed
from ocofast.domains import Reals
from ocofast.learners.base import Learner
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.learners.descent import OGD

FORMAT_VERSION = 2
MOMENTS = 12  # numbers for each column

# Rates for standardized rows. Logits travel farther than targets, and most among many classes.
LEARNERS: dict[str, Callable[[bool, int], Learner]] = {
    "adagrad": lambda logistic, outputs: (
        AdaGrad(Reals(1), min(outputs, 2), eps=0.1) if logistic else AdaGrad(Reals(1), 0.5, eps=1)
    ),
    "ftrl": lambda logistic, outputs: (
        FTRLProximal(1, min(outputs, 2), beta=0.1) if logistic else FTRLProximal(1, 0.5, beta=0.5)
    ),
    "ogd": lambda logistic, _: OGD(Reals(1), eta=8.0 if logistic else 0.6, decay=0.5),
    "coin": lambda *_: CoinBetting(1),
}


def template_of(learner: Any, loss: str, outputs: int) -> Learner:
    """The learner whose parameters an estimator's own learners take."""
    if isinstance(learner, str):
        return LEARNERS[checks.choice(learner, "learner", tuple(LEARNERS))](
            loss == "logistic", outputs
        )
    if not isinstance(learner, AdaGrad | FTRLProximal | OGD | CoinBetting):
        raise TypeError(
            f"learner must be one of {tuple(LEARNERS)}, or an AdaGrad, FTRLProximal, OGD or "
            f"CoinBetting, not {learner!r}"
        )
    has_start = getattr(learner, "start", None) is not None
    if learner._batch or has_start or not isinstance(learner.domain, Reals):
        raise ValueError(f"learner must be on Reals, with no start and no batch, not {learner!r}")
    return learner


def rates_of(learner: Learner) -> dict[str, Any]:
    """The parameters that an estimator takes over from a learner."""
    parameters = learner._parameters()
    return {name: parameters[name] for name in parameters if name not in ("dim", "domain", "start")}


def fresh_like(learner: Learner, dim: int, rates: Mapping[str, Any] | None = None) -> Learner:
    parameters, known = learner._parameters(), rates_of(learner)
    for name, value in (rates or {}).items():
        if name not in known:
            raise ValueError(
                f"the learner {type(learner).__name__} has no parameter {name!r} to set: "
                f"it has {list(known)}"
            )
        parameters[name] = value
    parameters |= {"dim": dim} if "dim" in parameters else {"domain": Reals(dim)}
    return type(learner)(**parameters)


def continued(learner: Learner, template: Learner, dim: int) -> Learner:
    """A learner with the template's rates that goes on from this one, which is of the same class.

    It is as if any further coordinates had always had zero gradients.
    """
    successor, rates = fresh_like(template, dim), rates_of(template)
    for name in learner._tree.names:
        if name not in rates or rates[name] == rates_of(learner)[name]:
            field = learner._tree[name]
            successor._tree[name][tuple(map(slice, field.shape))] = field
    successor._tree["age"][...] = learner.rounds
    return successor


def retuned(learner: Learner, template: Learner) -> Learner:
    """A learner like the template, that goes on from this one's weights."""
    dim, weights = learner.domain.dim, learner.weights
    if type(template) is not type(learner):
        successor = fresh_like(template, dim)
        successor._tree["age"][...] = learner.rounds
        return moved(successor, weights)
    successor = continued(learner, template, dim)
    if isinstance(learner, FTRLProximal):
        # Its weights follow from its sums. New rates must not move them, though new penalties do.
        successor._tree["sums"][0] -= weights * (
            _inverse_rates(successor) - _inverse_rates(learner)
        )
        successor.update(np.zeros(dim))
        successor._tree["age"][...] = learner.rounds
    elif isinstance(learner, AdaGrad):  # its sums of squares began at eps
        magnitudes = successor._tree["magnitudes"]
        gathered = np.maximum(magnitudes**2 - learner.eps, 0)
        magnitudes[...] = np.sqrt(gathered + rates_of(template)["eps"])
    return successor


def moved(learner: Learner, weights: Floats) -> Learner:
    """A copy of the learner that goes on from these weights."""
    successor, changed = learner.copy(), weights != learner.weights
    point = successor._tree["point"][0]
    point[changed] = weights[changed] / learner._tree["scale"][0]
    # These two work their point out anew each round, so what it follows from must agree.
    if isinstance(learner, FTRLProximal):
        sums = -weights * (_inverse_rates(learner) + learner.l2) - np.sign(weights) * learner.l1
        np.copyto(successor._tree["sums"][0], sums, where=changed)
    elif isinstance(learner, CoinBetting):
        _fund_bets(successor, changed)
    return successor


def _fund_bets(learner: Learner, changed: Any) -> None:
    """Give these coordinates the lead of gradients, and the wealth, for which they bet as now."""
    point, sums, magnitudes, limits, wealth = (
        learner._tree[name][0] for name in ("point", "sums", "magnitudes", "limits", "wealth")
    )
    leads, bets = np.maximum(np.abs(sums), 2), changed & (point != 0)
    np.copyto(sums, -np.sign(point) * leads, where=changed)
    np.maximum(magnitudes, leads, out=magnitudes, where=bets)
    limits[bets & (limits == 0)] = 1
    np.copyto(wealth, np.abs(point) * limits * (magnitudes + 10) / (leads - 1), where=bets)
    learner._tree["staked"][...] = 1  # these are no first bets, to be judged too high


def _inverse_rates(learner: Any) -> Floats:
    return (learner.beta + learner._tree["magnitudes"][0]) / learner.alpha


def _require_memory(template: Learner, outputs: int, dim: int) -> None:
    """Each learner has its arrays, and a row among the coefficients and their working copy."""
    arrays = sum(template._tree[name].ndim > 1 for name in template._tree.names)
    what = f"a model of {outputs:,} classes" if outputs > 1 else "a model"
    checks.fits_in_memory((outputs * (arrays + 2) + MOMENTS) * dim, f"{what} with {dim:,} columns")


class Options(NamedTuple):
    fit_intercept: bool
    standardize: bool
    regresses: bool
    named: bool  # as in River: a row may lack a feature, and labels are numbered as they come


class LinearModel:
    """Learners that play the same standardized rows, each with outcomes of its own.

    Column 0 is the intercept's. Only `learn` changes a learner or the standardizer. All else
    replaces them, so that a call is undone by putting the old ones back.
    """

    # The slopes and intercepts as last handed out. Predictions use them, so a user can edit them.
    shown: tuple[Floats, Floats] | None = None

    def __init__(self, learners: list[Learner], options: Options) -> None:
        self.learners, self.options = learners, Options(*options)
        self.standardizer = self._blank_standardizer()

    @classmethod
    def of(cls, template: Learner, features: int, outputs: int, options: Options) -> Self:
        _require_memory(template, outputs, features + 1)
        return cls([fresh_like(template, features + 1) for _ in range(outputs)], options)

    def _blank_standardizer(self) -> engine.Standardizer:
        standardizer = engine.Standardizer(*self.options)
        standardizer.widen(self.dim)
        return standardizer

    @property
    def dim(self) -> int:
        return self.learners[0].domain.dim

    @property
    def is_penalized(self) -> bool:
        rates = rates_of(self.learners[0])
        return bool(rates.get("l1") or rates.get("l2"))

    def make_room(self, features: int) -> None:
        if features >= self.dim:
            _require_memory(self.learners[0], len(self.learners), 2 * features)
            self.learners = [continued(each, each, 2 * features) for each in self.learners]
            narrow, self.standardizer = self.standardizer, self._blank_standardizer()
            self.standardizer.moments[: len(narrow.moments)] = narrow.moments
            self.standardizer.progress = narrow.progress

    def add_label(self) -> None:
        """Make room for a third label, or a later one. Until then one learner serves two."""
        first, *others = self.learners
        _require_memory(first, 2, self.dim)
        self.learners = [first, *(others or [first.copy()]), fresh_like(first, self.dim)]

    def follow(self, template: Learner, options: Options) -> None:
        """Take over what the user has changed since the last call: coefficients and parameters."""
        for name, old, new in zip(Options._fields, self.options, options, strict=True):
            if old != new:
                raise ValueError(f"{name} was {old} so far: to change it, start afresh")
        edited, own = self._edited(), self.learners[0]
        self.shown = None
        if type(template) is not type(own) or rates_of(template) != rates_of(own):
            self.learners = [retuned(learner, template) for learner in self.learners]
        if edited:
            self.learners = list(map(moved, self.learners, self._weights_of(*edited)))

    # Learning

    def learn(
        self,
        guard: engine.Guard,
        features: engine.Sparse,
        y: Floats,
        weights: Floats,
        age: int,
        observe: bool,
    ) -> Floats:
        """Within a change of the guard: play rows of positive weight, with their targets or the
        numbers of their labels.

        Returns each learner's predictions, in the units of the data. Rows that have been here
        before are not `observe`d again, or a wild value would seem to be a common one.
        """
        start = self.standardizer.first_overwhelming(weights) if observe else None
        if start:
            table = csr.as_scipy(features)
            parts = (slice(start), age), (slice(start, None), age + start)
            return np.hstack(
                [
                    self.learn(
                        guard,
                        csr.take_rows(table, part),
                        y[part],
                        weights[part],
                        first,
                        observe,
                    )
                    for part, first in parts
                ]
            )
        if start == 0:  # what came before had set the units and the steps only for want of better
            self.learners = [fresh_like(learner, self.dim) for learner in self.learners]
            self.standardizer = self._blank_standardizer()
            return self.learn(guard, features, y, weights, age, observe)
        rows, y, shrinks, levels, units = self.standardizer.examples(features, y, weights, observe)
        loss = "squared" if self.options.regresses else "logistic"
        predictions = np.empty((len(self.learners), len(weights)))
        for k, learner in enumerate(self.learners):
            recording, totals = engine.Recording(), engine.Totals(1, self.dim, keeps_sums=False)
            recording.predictions = predictions[k, None]
            learner._join(guard)
            learner._play_block(Block(loss, rows, self.outcomes(y, k)), recording, totals, age)
        with np.errstate(over="ignore"):
            return levels + units * (predictions / shrinks)

    def outcomes(self, y: Floats, k: int) -> Floats:
        """What learner k is to predict.

        A lone learner scores every label but the first. Where labels come late it keeps that task.
        """
        if self.options.regresses:
            return checks.floats(y, "y")
        against_first = k == 0 and (len(self.learners) == 1 or self.options.named)
        return checks.floats(y != 0 if against_first else y == k, "y")

    def checkpoint(self, columns: Any) -> Callable[[], None]:
        """A function that undoes what rows with these features will change, the learners aside."""
        attributes, standardizer = dict(vars(self)), self.standardizer
        progress, moments = standardizer.progress, standardizer.moments
        places: Any = slice(None)
        if len(columns) < len(moments):
            places = np.concatenate([[0, *standardizer.frequent], columns + 1])
            places = places[places < len(moments)]
        saved = moments[places].copy()

        def undo() -> None:
            self.__dict__, standardizer.progress, moments[places] = attributes, progress, saved

        return undo

    # Reading

    def weights_at(self, columns: Any) -> Floats:
        """Each learner's weights for these of its columns, at a cost of their number."""
        return np.array(
            [each._tree["scale"][0] * each._tree["point"][0, columns] for each in self.learners]
        )

    def coefficients(self, features: Any) -> tuple[Floats, Floats]:
        """Each learner's slopes for these features, and intercept, in the units of the data."""
        centred = np.sort(np.array(self.standardizer.frequent, np.intp))
        level, unit = self.standardizer.target_units
        shifts = self._slopes(centred) @ self.standardizer.affines(centred)[0]
        constants = self.weights_at(0) * (self.standardizer.gain * unit)
        return self._slopes(features + 1), level + constants - shifts

    def _slopes(self, columns: Any) -> Floats:
        weights, sizes = self.weights_at(columns), self.standardizer.affines(columns)[1]
        weights *= self.standardizer.gain * self.standardizer.target_units[1]
        return np.divide(weights, sizes, out=np.zeros_like(weights), where=sizes > 0)

    def show(self) -> tuple[Floats, Floats]:
        """All the coefficients. They cost the dimension, so they are kept until the next lesson."""
        if self.shown is None:
            self.shown = self.coefficients(np.arange(self.dim - 1))
        return self.shown

    def scores(self, x: Any) -> Floats:
        """Of a table in the units of the data. A few sparse rows cost their non-zeros."""
        if csr.is_sparse(x) and 8 * x.nnz < x.shape[1]:
            used, x = csr.without_empty_columns(x)
            shown = self.shown
            slopes, intercepts = (shown[0][:, used], shown[1]) if shown else self.coefficients(used)
        else:
            slopes, intercepts = self.show()
        return x @ slopes.T + intercepts

    def _edited(self) -> tuple[Floats, Floats] | None:
        if self.shown is None:
            return None
        own = self.coefficients(np.arange(self.dim - 1))
        pairs = zip(self.shown, own, strict=True)
        return None if all(np.array_equal(*pair, equal_nan=True) for pair in pairs) else self.shown

    def _weights_of(self, slopes: Floats, intercepts: Floats) -> Floats:
        """The learners' weights that have these coefficients."""
        standardizer = self.standardizer
        offsets, sizes = standardizer.affines(np.arange(1, self.dim))
        level, unit = standardizer.target_units
        weights = np.c_[intercepts - level + slopes @ offsets, slopes * sizes]
        if not np.isfinite(weights).all():
            raise ValueError("coef_ and intercept_ must be finite")
        if intercepts.any() and not standardizer.intercept:
            raise ValueError("intercept_ must stay 0, since fit_intercept is False")
        if slopes[:, sizes == 0].any() or (weights.any() and not unit):
            raise ValueError(
                "coef_ or intercept_ was edited for a feature or a target that has not yet varied, "
                "and so has no standard units: undo that, or use standardize=False"
            )
        return weights / (standardizer.gain * (unit or 1))

    # Saving

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.restored(self.saved(), self.options.named)

    def saved(self) -> dict[str, Any]:
        """Plain data that shares nothing with the model."""
        edited = self._edited()
        state = {
            "format": FORMAT_VERSION,
            "parameters": ([learner.copy() for learner in self.learners], tuple(self.options)),
            "moments": self.standardizer.moments.copy(),
            "progress": self.standardizer.progress,
            "edited": edited and (edited[0].copy(), edited[1].copy()),
        }
        return sealed(state)

    @classmethod
    def restored(cls, saved: Any, named: bool) -> Self:
        with loading("estimator", saved, FORMAT_VERSION):
            if saved["format"] == 1:
                saved = _from_format_1(saved, named)
            model = cls(*saved["parameters"])
            moments = model.standardizer.moments
            moments[...] = saved_array(saved["moments"], "moments", moments.shape)
            model.standardizer.progress = saved["progress"]
            if saved["edited"]:
                for own, edited in zip(model.show(), saved["edited"], strict=True):
                    own[...] = edited
        return model


def _from_format_1(saved: dict[str, Any], named: bool) -> dict[str, Any]:
    """Its moments took in every value whole, so its zeros go on counting at their full distance."""
    loss, learners, intercept, active = saved["parameters"]
    *sums, frequent = saved["progress"]
    moments = checks.floats(saved["moments"], "moments")
    count, largest, mean = moments.T[:3]
    farthest, zeros = np.where(count < sums[0], largest * np.abs(mean), 0), np.zeros_like(count)
    return {
        "parameters": (learners, (intercept, active, loss == "squared", named)),
        "moments": np.c_[moments, zeros, zeros, farthest, zeros, -largest, largest],
        "progress": (*sums, 0.0, frequent),
        "edited": None,
    }
