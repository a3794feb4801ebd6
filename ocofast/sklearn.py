"""Linear models for scikit-learn, on dense or sparse data in any units."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, compute_class_weight
from sklearn.utils.multiclass import unique_labels

from ocofast._estimators.sklearn_base import LinearEstimator
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.learners.base import Learner

__all__ = ["OnlineClassifier", "OnlineRegressor"]


class OnlineRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Least squares by an online learner.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        learner_params: rates that replace the learner's own, such as `{"l1": 1.0}`.
        fit_intercept: whether the model has a constant term.
        standardize: whether features and targets are standardized by their running moments.
        max_iter: the passes of `fit`. By default 5, and up to 100 on small data.
        shuffle: whether `fit` plays the rows in random order. The order given then has no effect.
        random_state: the seed of that order.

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
        self._change(self._partial_fit, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        return self._scores(X)[:, 0]

    @property
    def coef_(self) -> Floats:
        """The coefficients, in the units of the data."""
        return self._coefficients()[0][0]

    @coef_.setter
    def coef_(self, value: ArrayLike) -> None:
        self._edit(0, "coef_", value)

    @property
    def intercept_(self) -> float:
        """The constant term, in the units of the data."""
        return float(self._coefficients()[1][0])

    @intercept_.setter
    def intercept_(self, value: ArrayLike) -> None:
        self._edit(1, "intercept_", value)

    def _encoded(self, y: Any) -> Floats:
        return check_array(y, dtype=float, ensure_2d=False, input_name="y")

    def _losses(self, scores: Floats, y: Floats) -> Floats:
        return np.square(scores[:, 0] - y)


class OnlineClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """Logistic regression by an online learner. Beyond two classes, it is one-vs-rest.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        learner_params: rates that replace the learner's own, such as `{"l1": 1.0}`.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features standardized by their running moments.
        max_iter: the passes of `fit`. By default 5, and up to 100 on small data.
        shuffle: whether `fit` plays the rows in random order. The order given then has no effect.
        random_state: the seed of that order.
        class_weight: a factor on the sample weights of each label; or, for `fit`, `"balanced"`,
            which gives each class the same total.

    Attributes:
        classes_: the labels, sorted.
        coef_, intercept_: the model, in the units of the data. Two classes have one row.
        progressive_loss_: the mean log loss over the first pass and every `partial_fit`.

    >>> heights = [[1520], [1580], [1810], [1900]]
    >>> OnlineClassifier().fit(heights, ["short", "short", "tall", "tall"]).predict([[1850]])
    array(['tall'], dtype='<U5')
    """

    _loss = "logistic"
    class_weight: Mapping[Any, float] | str | None = None

    def __init__(
        self,
        learner: str | Learner = "adagrad",
        *,
        learner_params: Mapping[str, float] | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        max_iter: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        super().__init__(
            learner,
            learner_params=learner_params,
            fit_intercept=fit_intercept,
            standardize=standardize,
            max_iter=max_iter,
            shuffle=shuffle,
            random_state=random_state,
        )
        self.class_weight = class_weight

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
        self._change(self._partial_fit, X, y, sample_weight, classes)
        return self

    def _partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any, classes: Any = None) -> None:
        known = getattr(self, "classes_", None)
        if not (known is None or classes is None or np.array_equal(unique_labels(classes), known)):
            raise ValueError(f"classes must stay {known!r}, not become {classes!r}")
        super()._partial_fit(X, y, sample_weight, classes)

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
        """The coefficients, in the units of the data."""
        return self._coefficients()[0]

    @coef_.setter
    def coef_(self, value: ArrayLike) -> None:
        self._edit(0, "coef_", value)

    @property
    def intercept_(self) -> Floats:
        """The constant term, in the units of the data."""
        return self._coefficients()[1]

    @intercept_.setter
    def intercept_(self, value: ArrayLike) -> None:
        self._edit(1, "intercept_", value)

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

    def _reweighted(self, y: Any, weights: Floats, whole: bool) -> Floats:
        given = self.class_weight
        if given is None:
            return weights
        if isinstance(given, Mapping):
            given = {
                label: checks.number(weight, f"class_weight[{label!r}]", zero=True)
                for label, weight in given.items()
            }
            factors = compute_class_weight(given, classes=self.classes_, y=self.classes_)
        elif not isinstance(given, str):
            raise TypeError(f"class_weight must be a dictionary or 'balanced', not {given!r}")
        elif checks.choice(given, "class_weight", ("balanced",)) and not whole:
            raise ValueError(
                "class_weight='balanced' needs all of y, which partial_fit never sees: pass a "
                "dictionary, such as one from sklearn.utils.compute_class_weight"
            )
        else:
            totals = np.bincount(y, weights)
            factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
        weights = weights * factors[y]
        if whole and not weights.any():
            raise ValueError("class_weight must leave some example a positive weight")
        return weights

    def _losses(self, scores: Floats, y: Any) -> Floats:
        return -_log_probabilities(scores)[np.arange(len(y)), y]


def _log_probabilities(scores: Floats) -> Floats:
    if scores.shape[1] == 1:
        return log_expit(scores * [-1, 1])
    return log_softmax(log_expit(scores), axis=1)
