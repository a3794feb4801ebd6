"""Linear models for River. Features are dictionaries, or the rows of a data frame."""

import itertools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base
from scipy.special import log_expit, softmax

from ocofast._compiled import engine
from ocofast._data import csr
from ocofast._estimators import frames
from ocofast._estimators.base import Estimator
from ocofast._estimators.linear import LinearModel
from ocofast._estimators.templates import template_of
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.learners.base import Learner

__all__ = ["Classifier", "Regressor"]

Features = dict[Any, Any]


class _Linear(Estimator):
    _named = True
    _followed: Any = None  # the parameters with which the model last learned

    def __init__(
        self,
        learner: str | Learner = "adagrad",
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.learner, self.fit_intercept, self.standardize = learner, fit_intercept, standardize
        self._model = LinearModel.of(template_of(learner, self._loss, 1), 0, 1, self._options())
        self._columns: dict[Hashable, int] = {}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"learner"}

    def _learn_one(self, x: Features, y: Any, w: float) -> None:
        if type(w) is not float or not 0 < w < math.inf:
            w = checks.number(w, "w", zero=True)
        x = x if type(x) is dict else _as_dict(x)
        if w and not self._lock._change(self._learned_in_one_call, x, y, w):
            self._change(self._learn_row, x, y, w)

    def _learned_in_one_call(self, x: Features, y: Any, w: float) -> bool:
        """Hand an example to the engine whole. Returns False if it needs more than that."""
        model, outcome = self._model, self._outcome(y)
        is_current = self._followed == (self.learner, self.fit_intercept, self.standardize)
        if outcome is None or not is_current:
            return False
        try:
            return engine.learn_example(
                self._lock, model.standardizer, model.learners, x, self._columns, outcome, w
            )
        except OverflowError:
            raise ValueError(model.learners[0]._refusal(0)) from None

    def _outcome(self, y: Any) -> float | None:
        """The target, or the label's number if it has one."""
        return y

    def _learn_row(self, x: Features, y: Any, w: float) -> None:
        newcomers: list[Hashable] = []
        features = engine.named_row(x, self._columns, newcomers)
        self._prepare(newcomers, features.columns)
        self._learn(features, [y], np.array([w]), 0)

    def _learn_table(self, table: frames.Table, y: list[Any], weights: Floats) -> None:
        table = table.take(played := np.flatnonzero(weights))
        newcomers = [name for name in table.used_names() if name not in self._columns]
        self._prepare(
            newcomers, np.array([self._columns.get(name, 0) for name in table.names], int)
        )
        y, weights = [y[t] for t in played], weights[played]
        for part in table.blocks(self._rows_with_new_labels(y)):
            self._learn(table.take(part).rows(self._columns), y[part], weights[part], part.start)

    def _rows_with_new_labels(self, y: list[Any]) -> list[int]:
        """The rows at which the model gains an output."""
        return []

    def _prepare(self, newcomers: list[Hashable], known: Any) -> None:
        """Within `_change`, before learning from features that are new or have these columns."""
        columns, width = self._columns, len(self._columns)
        self._lock._on_failure(lambda: [columns.popitem() for _ in range(len(columns) - width)])
        self._checkpoint(np.r_[known, width : width + len(newcomers)])
        self._followed = self.learner, self.fit_intercept, self.standardize
        self._model.follow(template_of(self.learner, self._loss, 1), self._options())
        self._model.make_room(width + len(newcomers))
        columns.update(zip(newcomers, itertools.count(width)))

    def _learn(self, features: engine.Sparse, y: list[Any], weights: Floats, age: int) -> None:
        self._model.learn(self._lock, features, np.array(y, float), weights, age, observe=True)

    def _row(self, x: Features) -> engine.Sparse:
        features = engine.named_row(x if type(x) is dict else _as_dict(x), self._columns)
        return self._model.standardizer.rows(features)

    def _scores(self, table: frames.Table) -> Floats:
        """Each row's prediction by each learner, in standard units."""
        scores = np.zeros((len(table.values), len(self._model.learners)))
        for part in table.blocks([]):
            rows = self._model.standardizer.rows(table.take(part).rows(self._columns))
            used, matrix = csr.without_empty_columns(csr.as_scipy(rows))
            scores[part] = matrix @ self._model.weights_at(used).T
        return scores

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"_columns": dict(self._columns), "_followed": None}

    def _coefficients(self) -> tuple[list[dict[Hashable, float]], list[float]]:
        slopes, intercepts = self._model.coefficients(np.arange(len(self._columns)))
        named = [dict(zip(self._columns, row, strict=True)) for row in slopes.tolist()]
        return named, intercepts.tolist()


def _as_dict(x: Any) -> Features:
    if not hasattr(x, "items"):
        raise TypeError(f"x must be a dictionary of features, not {type(x).__name__}")
    return dict(x.items())


class Regressor(_Linear, base.Regressor):
    """Online least squares, on features and targets in any units.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether features and targets are standardized by their running moments.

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
            y = checks.point(y, "y", 1)[0]
        self._learn_one(x, y, w)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from a data frame's rows in their order, as `learn_one` would."""
        table = frames.Table.of(X)
        targets = frames.numbers(y, "y", len(table.values)).tolist()
        self._change(self._learn_table, table, targets, frames.weights(w, len(targets)))

    def predict_one(self, x: Features) -> float:
        return self._lock._read(self._prediction, x)

    def _prediction(self, x: Features) -> float:
        level, unit = self._model.standardizer.target_units
        return level + unit * engine.predict_row(self._model.learners[0], self._row(x))

    def predict_many(self, X: Any) -> Any:
        """A series, from the library that the data frame is from."""

        def read() -> Floats:
            level, unit = self._model.standardizer.target_units
            return level + unit * self._scores(frames.Table.of(X))[:, 0]

        return frames.series_like(X, self._lock._read(read))

    @property
    def weights(self) -> dict[Hashable, float]:
        """The slope of each feature, in the units of the data."""
        return self._lock._read(self._coefficients)[0][0]

    @property
    def intercept(self) -> float:
        return self._lock._read(self._coefficients)[1][0]


class Classifier(_Linear, base.Classifier):
    """Online logistic regression. Beyond two labels, each is learned against the rest.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features standardized by their running moments.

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
        if type(y) is not bool and not _is_label(y):
            raise ValueError(f"y must be a label, not {y!r}")
        self._learn_one(x, y, w)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from a data frame's rows in their order, as `learn_one` would."""
        table = frames.Table.of(X)
        labels = frames.entries(y, "y", len(table.values))
        for t, label in enumerate(labels):
            if not _is_label(label):
                raise ValueError(f"y must be a label, but in row {t} it is {label!r}")
        self._change(self._learn_table, table, labels, frames.weights(w, len(labels)))

    def _outcome(self, y: Any) -> float | None:
        return self._labels.index(y) if y in self._labels else None

    def _rows_with_new_labels(self, y: list[Any]) -> list[int]:
        return [y.index(label) for label in dict.fromkeys(y) if label not in self._labels]

    def _learn(self, features: engine.Sparse, y: list[Any], weights: Floats, age: int) -> None:
        """Only the first label may be new."""
        if y[0] not in self._labels:
            self._labels += (y[0],)
            if len(self._labels) > 2:
                self._model.add_label()
        super()._learn(features, list(map(self._labels.index, y)), weights, age)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """The probability of each label seen so far."""
        return self._lock._read(self._probabilities, x)

    def _probabilities(self, x: Features) -> dict[Any, float]:
        row, labels = self._row(x), self._labels
        if len(labels) < 2:
            return dict.fromkeys(labels, 1.0)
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

    def predict_proba_many(self, X: Any) -> Any:
        """A data frame with a column for each label seen so far."""
        labels, chances = self._lock._read(self._table_of_probabilities, X)
        return frames.frame_like(X, dict(zip(labels, chances.T, strict=True)))

    def predict_many(self, X: Any) -> Any:
        """A series of the most probable labels, or of None before any is seen."""
        labels, chances = self._lock._read(self._table_of_probabilities, X)
        best = [labels[k] for k in chances.argmax(axis=1)] if labels else [None] * len(chances)
        return frames.series_like(X, best)

    def _table_of_probabilities(self, X: Any) -> tuple[tuple[Any, ...], Floats]:
        labels, scores = self._labels, self._scores(frames.Table.of(X))
        if len(labels) < 2 or not len(scores):
            return labels, np.ones((len(scores), len(labels)))
        others = scores if len(labels) == 2 else scores[:, 1:]
        return labels, softmax(log_expit(np.c_[-scores[:, 0], others]), axis=1)


def _is_label(y: Any) -> bool:
    try:
        hash(y)
        return y is not None and bool(y == y)
    except TypeError:  # also from pandas' NA, which has no truth value
        return False
