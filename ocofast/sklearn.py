"""Linear models for scikit-learn, on dense or sparse data in any units."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ocofast import _checks, _sparse
from ocofast._checks import Floats
from ocofast._linear import LinearModel, SavesModel
from ocofast._passes import Deck, rows_per_block
from ocofast.learners.base import Learner

__all__ = ["OnlineClassifier", "OnlineRegressor"]

ENOUGH_ROUNDS = 20_000  # by default, small data gets more passes, up to about so many rounds


class _Linear(SavesModel, BaseEstimator):  # type: ignore[misc]
    _loss: str

    def __init__(
        self,
        learner: str | Learner = "adagrad",
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        max_iter: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.learner, self.fit_intercept, self.standardize = learner, fit_intercept, standardize
        self.max_iter, self.shuffle, self.random_state = max_iter, shuffle, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and make `max_iter` passes."""
        with self._unchanged_on_failure():
            X, y, weights = self._examples(X, y, sample_weight, reset=True)
            if not weights.any():
                raise ValueError("sample_weight must not be all zero")
            self._begin(y)
            y, rng = self._encoded(y), check_random_state(self.random_state)
            shuffle = _checks.flag(self.shuffle, "shuffle")
            deck = Deck.of(X, y, weights) if shuffle else Deck(np.arange(len(y)), weights)
            passes = min(max(5, math.ceil(ENOUGH_ROUNDS / len(deck.rows))), 100)
            self.n_iter_ = (
                passes if self.max_iter is None else _checks.count(self.max_iter, "max_iter")
            )
            for k in range(self.n_iter_):
                losses = self._learn(X, y, deck.shuffled(rng) if shuffle else deck)
                if k == 0:
                    self._tally(*losses)
        return self

    def _partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any, classes: Any = None) -> Self:
        with self._unchanged_on_failure():
            first = not hasattr(self, "_model")
            X, y, weights = self._examples(X, y, sample_weight, reset=first)
            if first:
                self._begin(y if classes is None else classes)
            columns = X.indices if _sparse.is_sparse(X) else np.arange(X.shape[1])
            with self._model.undone_on_failure(columns):
                self._tally(*self._learn(X, self._encoded(y), Deck(np.arange(len(y)), weights)))
            self.n_iter_ = 1
        return self

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        attributes = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = attributes
            raise

    def _validated(self, X: Any, *y: Any, reset: bool) -> Any:
        """scikit-learn would trust a corrupt index, and drop a mask."""
        X = _sparse.as_rows(X, "X") if _sparse.is_sparse(X) and X.ndim == 2 else X
        for name, values in zip("Xy", (X, *y), strict=False):
            if np.ma.is_masked(values if isinstance(values, np.ndarray) else 0):
                raise ValueError(f"{name} has masked entries: fill or drop them first")
        return validate_data(self, X, *y, reset=reset, accept_sparse="csr")

    def _examples(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, Any, Floats]:
        X, y = self._validated(X, y, reset=reset)
        weights = np.asarray(1.0 if sample_weight is None else sample_weight)
        weights = np.full(len(y), weights) if weights.ndim == 0 else weights
        weights = check_array(weights, dtype=float, ensure_2d=False, input_name="sample_weight")
        if weights.shape != y.shape:
            raise ValueError(f"sample_weight must have shape {y.shape}, not {weights.shape}")
        if weights.min() < 0:
            raise ValueError(f"sample_weight must be non-negative, not {weights.min()}")
        return X, y, weights

    def _begin(self, y: Any, outputs: int = 1) -> None:
        self._model = LinearModel.of(self, self._loss, self.n_features_in_, outputs)
        self._summed_loss = self._summed_weight = 0.0

    def _learn(self, X: Any, y: Floats, deck: Deck) -> tuple[float, float]:
        """One pass. Returns the weighted sum of its progressive losses, and that of the weights."""
        rows, weights = deck.rows[deck.weights > 0], deck.weights[deck.weights > 0]
        step, summed = rows_per_block(X), 0.0
        for start in range(0, len(rows), step):
            block, shares = rows[start : start + step], weights[start : start + step]
            features = _sparse.take_rows(X, block)
            with np.errstate(over="ignore"):
                summed += shares @ self._play(features, y[block], shares, start)
        return summed, weights.sum()

    def _tally(self, loss: float, weight: float) -> None:
        self._summed_loss, self._summed_weight = (
            self._summed_loss + loss,
            self._summed_weight + weight,
        )
        # Working out the coefficients costs the dimension, so it waits until they are wanted.
        self._cache: dict[str, tuple[Floats, Floats]] = {}

    def _coefficients(self) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        if not self._cache:
            self._cache["coefficients"] = self._model.coefficients(self.n_features_in_)
        return self._cache["coefficients"]

    def _scores(self, X: Any) -> Floats:
        slopes, intercepts = self._coefficients()
        return self._validated(X, reset=False) @ slopes.T + intercepts

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of predictions made just before each example was first learned from."""
        check_is_fitted(self)
        return float(self._summed_loss / self._summed_weight) if self._summed_weight else math.nan


class OnlineRegressor(RegressorMixin, _Linear):  # type: ignore[misc]
    """Least squares by an online learner.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features and targets in running standard units.
        max_iter: the passes of `fit`. By default 5, and up to 100 on small data.
        shuffle: whether `fit` plays the rows in random order. The order given then has no effect.
        random_state: decides that order.

    Attributes:
        coef_, intercept_: the model, in the units of the data.
        progressive_loss_: the mean squared error over the first pass and every `partial_fit`.

    >>> years = np.arange(2000, 2020).reshape(-1, 1)
    >>> OnlineRegressor().fit(years, 3.0 * years[:, 0]).coef_.round(2)
    array([3.])
    """

    _loss = "squared"

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Continue with one pass over these rows, in their order."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._scores(X)[:, 0]

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[0][0]

    @property
    def intercept_(self) -> float:
        return float(self._coefficients()[1][0])

    def _encoded(self, y: Any) -> Floats:
        return check_array(y, dtype=float, ensure_2d=False, input_name="y")

    def _play(self, features: Any, y: Floats, shares: Floats, age: int) -> Floats:
        targets, levels, units = self._model.standardizer.targets(y)
        predictions = self._model.play(features, [targets], shares, age)[0]
        return np.square(levels + units * predictions - y)


class OnlineClassifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """Logistic regression by an online learner. Beyond two classes, each is set against the rest.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features in running standard units.
        max_iter: the passes of `fit`. By default 5, and up to 100 on small data.
        shuffle: whether `fit` plays the rows in random order. The order given then has no effect.
        random_state: decides that order.

    Attributes:
        classes_: the labels, sorted.
        coef_, intercept_: the model, in the units of the data. Two classes have one row.
        progressive_loss_: the mean log loss over the first pass and every `partial_fit`.

    >>> heights = [[1520], [1580], [1810], [1900]]
    >>> OnlineClassifier().fit(heights, ["short", "short", "tall", "tall"]).predict([[1850]])
    array(['tall'], dtype='<U5')
    """

    _loss = "logistic"

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Continue with one pass over these rows, in their order.

        The first call fixes the `classes`. By default they are those in its `y`.
        """
        known = getattr(self, "classes_", None)
        if not (known is None or classes is None or np.array_equal(unique_labels(classes), known)):
            raise ValueError(f"classes must stay {known!r}, not become {classes!r}")
        return self._partial_fit(X, y, sample_weight, classes)

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of each class against the rest; of the second alone, if there are two."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def predict_log_proba(self, X: Any) -> Floats:
        return _log_probabilities(self._scores(X))

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[0]

    @property
    def intercept_(self) -> Floats:
        return self._coefficients()[1]

    def _begin(self, y: Any, outputs: int = 1) -> None:
        self.classes_ = unique_labels(y)
        if (count := len(self.classes_)) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_[0]!r}: fit needs two, and so does the first "
                "partial_fit unless it is given the classes"
            )
        super()._begin(y, count if count > 2 else 1)

    def _encoded(self, y: Any) -> Any:
        if not (known := np.isin(y, self.classes_)).all():
            raise ValueError(f"y holds {y[known.argmin()]!r}, which is not among {self.classes_!r}")
        return self.classes_.searchsorted(y)

    def _play(self, features: Any, y: Any, shares: Floats, age: int) -> Floats:
        scored = range(len(self.classes_))[-len(self._model.learners) :]
        scores = self._model.play(features, (y == k for k in scored), shares, age)
        return -_log_probabilities(scores.T)[np.arange(len(y)), y]


def _log_probabilities(scores: Floats) -> Floats:
    if scores.shape[1] == 1:
        return log_expit(scores * [-1, 1])
    return log_softmax(log_expit(scores), axis=1)
