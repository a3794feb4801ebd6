"""The linear model behind the scikit-learn and River estimators."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._data.tables import Block
from ocofast._estimators.templates import fresh_like, rates_of
from ocofast._estimators.warm_start import continued, moved, retuned
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.saving import loading, saved_array, sealed
from ocofast.learners.base import Learner

FORMAT_VERSION = 2
MOMENTS = 12  # numbers for each column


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
            table, scores = csr.as_scipy(features), []
            for part, first in ((slice(start), age), (slice(start, None), age + start)):
                rows = csr.take_rows(table, part)
                scores.append(self.learn(guard, rows, y[part], weights[part], first, observe))
            return np.hstack(scores)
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
        """All the coefficients. They cost the dimension, so they are kept until it learns again."""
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
