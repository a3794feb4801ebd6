"""Linear models for River. Features are dictionaries, and a missing feature is zero."""

import math
from collections.abc import Hashable
from typing import Any

from river import base

from ocofast import _checks
from ocofast._compiled import engine
from ocofast._linear import LinearModel, SavesModel, fresh_like
from ocofast.learners.base import KernelLearner, Learner

__all__ = ["Classifier", "Regressor"]

Features = dict[Any, Any]


class _Linear(SavesModel):
    _loss: str

    def __init__(
        self,
        learner: str | Learner = "adagrad",
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.learner, self.fit_intercept, self.standardize = learner, fit_intercept, standardize
        self._model = LinearModel.of(self, self._loss, features=0)
        self._columns: dict[Hashable, int] = {}

    def _row(self, x: Features, w: float | None = None) -> engine.Sparse:
        """A row that has a weight is one to learn from."""
        if type(x) is not dict:
            if not hasattr(x, "items"):
                raise TypeError(f"x must be a dictionary of features, not {type(x).__name__}")
            x = dict(x.items())
        features = engine.named_row(x, self._columns, w is not None)
        self._model.make_room(len(self._columns))
        return self._model.standardizer.rows(features, w)

    def _teach(self, learner: KernelLearner, row: engine.Sparse, y: float) -> None:
        if not engine.learn_row(learner, row, self._loss, y):
            raise ValueError(learner._refusal(learner.rounds))

    def _coefficients(self) -> tuple[list[dict[Hashable, float]], list[float]]:
        slopes, intercepts = self._model.coefficients(len(self._columns))
        named = [dict(zip(self._columns, row, strict=True)) for row in slopes.tolist()]
        return named, intercepts.tolist()


class Regressor(_Linear, base.Regressor):
    """Online least squares, on features and targets in any units.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features and targets in running standard units.

    >>> model = Regressor()
    >>> for year in list(range(2000, 2020)) * 20:
    ...     model.learn_one({"year": year}, 3.0 * year)
    >>> round(model.predict_one({"year": 2010}))
    6030
    """

    _loss = "squared"

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn from one example, of weight `w`."""
        if type(y) is not float or not math.isfinite(y):
            y = _checks.point(y, "y", 1)[0]
        if w := _checks.number(w, "w", zero=True):
            row, model = self._row(x, w), self._model
            self._teach(model.learners[0], row, model.standardizer.target(y))

    def predict_one(self, x: Features) -> float:
        level, unit = self._model.standardizer.target_units
        return level + unit * engine.predict_row(self._model.learners[0], self._row(x))

    @property
    def weights(self) -> dict[Hashable, float]:
        """The slope of each feature, in the units of the data."""
        return self._coefficients()[0][0]

    @property
    def intercept(self) -> float:
        return self._coefficients()[1][0]


class Classifier(_Linear, base.Classifier):
    """Online logistic regression. Beyond two labels, each is learned against the rest.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features in running standard units.

    >>> model = Classifier()
    >>> for _ in range(10):
    ...     model.learn_one({"free": 1, "prize": 2}, "spam")
    ...     model.learn_one({"lunch": 1}, "ham")
    >>> model.predict_one({"prize": 1, "free": 1, "today": 1})
    'spam'
    """

    _loss = "logistic"
    # The first learner scores every label but the first, so two labels need no other. From the
    # third label on, learner k scores label k.
    _labels: tuple[Any, ...] = ()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn from one example, of weight `w`."""
        is_new = y not in self._labels
        if is_new and (y is None or not isinstance(y, Hashable) or y != y):
            raise ValueError(f"y must be a label, not {y!r}")
        if not (w := _checks.number(w, "w", zero=True)):
            return
        row, learners = self._row(x, w), self._model.learners
        if is_new:
            self._labels += (y,)
            if len(self._labels) == 3:
                learners.append(learners[0].copy())
            if len(self._labels) >= 3:
                learners.append(fresh_like(learners[0], self._model.dim))
        label = self._labels.index(y)
        self._teach(learners[0], row, label != 0)
        for k in range(1, len(learners)):
            self._teach(learners[k], row, label == k)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """The probability of each label seen. Until others are seen, labels are taken as binary."""
        row, labels = self._row(x), self._labels or (False,)
        if len(labels) == 1:
            if labels[0] not in (0, 1):
                return {labels[0]: 1.0}
            labels += (type(labels[0])(not labels[0]),)
        first, *others = self._model.learners
        score = engine.predict_row(first, row)
        if not others:
            odds = math.exp(-abs(score))
            likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
            chances = (unlikely, likely) if score > 0 else (likely, unlikely)
            return {labels[0]: chances[0], labels[1]: chances[1]}
        scores = [-score, *(engine.predict_row(learner, row) for learner in others)]
        logs = [min(score, 0) - math.log1p(math.exp(-abs(score))) for score in scores]
        top = max(logs)
        masses = [math.exp(log - top) for log in logs]
        total = sum(masses)
        return {label: mass / total for label, mass in zip(labels, masses, strict=True)}

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """The most probable label, or None before any is seen."""
        return super().predict_one(x) if self._labels else None
