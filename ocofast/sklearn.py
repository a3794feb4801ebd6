"""Linear models for scikit-learn, on dense or sparse data in any units."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, compute_class_weight
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ocofast._data import csr
from ocofast._estimators.base import Estimator
from ocofast._estimators.convergence import falls_short
from ocofast._estimators.linear import LinearModel, fresh_like, rates_of, template_of
from ocofast._estimators.passes import Epoch, rows_per_block
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.learners.base import Learner

__all__ = ["OnlineClassifier", "OnlineRegressor"]

ENOUGH_ROUNDS = 20_000  # by default, small data gets more passes, up to about so many rounds


class _Linear(Estimator, BaseEstimator):  # type: ignore[misc]
    _named = False
    learner_params: Mapping[str, float] | None = None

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
    ) -> None:
        self.learner, self.learner_params = learner, learner_params
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.max_iter, self.shuffle, self.random_state = max_iter, shuffle, random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the learner's rates, as `learner__eta` and the like."""
        parameters: dict[str, Any] = super().get_params(deep)
        rates = rates_of(self.learner) if isinstance(self.learner, Learner) else {}
        if isinstance(self.learner_params, Mapping):
            rates.update(self.learner_params)
        return parameters | {f"learner__{name}": rates[name] for name in rates if deep}

    def set_params(self, **params: Any) -> Self:
        """`learner__l1` and the like replace a given learner, or go into `learner_params`."""
        self._change(self._set_params, params)
        return self

    def _set_params(self, params: dict[str, Any]) -> None:
        nested = [key for key in params if key.startswith("learner__")]
        rates = {key.removeprefix("learner__"): params.pop(key) for key in nested}
        super().set_params(**params)
        known = self.get_params()
        if all(
            key in known and known[key] is rates[name]
            for key, name in zip(nested, rates, strict=True)
        ):
            return
        changed = fresh_like(template_of(self.learner, self._loss, 1), 1, rates)
        if isinstance(self.learner, str) or self.learner_params:
            # A name stays a name, since its other rates depend on the number of classes.
            self.learner_params = {**(self.learner_params or {}), **rates}
        else:
            self.learner = fresh_like(changed, self.learner.domain.dim)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and make `max_iter` passes. Warns if they end far from the best model."""
        self._change(self._fit, X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        X, y, weights = self._examples(X, y, sample_weight, reset=True)
        if not weights.any():
            raise ValueError("sample_weight must not be all zero")
        self._begin(y)
        y, rng = self._encoded(y), check_random_state(self.random_state)
        weights = self._reweighted(y, weights, whole=True)
        shuffle = checks.flag(self.shuffle, "shuffle")
        epoch = Epoch.of(X, y, weights) if shuffle else Epoch(np.arange(len(y)), weights)
        passes = min(max(5, math.ceil(ENOUGH_ROUNDS / len(epoch.rows))), 100)
        self.n_iter_ = passes if self.max_iter is None else checks.count(self.max_iter, "max_iter")
        for k in range(self.n_iter_):
            self._learn(X, y, epoch.shuffled(rng) if shuffle else epoch, fresh=k == 0)
        if falls_short(self._model, X, y, epoch):
            warnings.warn(
                f"after {self.n_iter_} passes, other coefficients fit the data clearly better: "
                "raise max_iter, or decorrelate the features, as PCA(whiten=True) does",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _partial_fit(self, X: Any, y: ArrayLike, sample_weight: Any, classes: Any = None) -> None:
        first = not hasattr(self, "_model")
        X, y, weights = self._examples(X, y, sample_weight, reset=first)
        if first:
            self._begin(y if classes is None else classes)
        self._journal(X.indices if csr.is_sparse(X) else np.arange(X.shape[1]))
        self._model.follow(self._template(len(self._model.learners)), self._options())
        y = self._encoded(y)
        self._learn(X, y, Epoch(np.arange(len(y)), self._reweighted(y, weights, whole=False)))
        self.n_iter_ = 1

    def _template(self, outputs: int) -> Learner:
        template = template_of(self.learner, self._loss, outputs)
        if self.learner_params is None:
            return template
        if not isinstance(self.learner_params, Mapping):
            raise TypeError(f"learner_params must be a dictionary, not {self.learner_params!r}")
        return template_of(fresh_like(template, 1, self.learner_params), self._loss, outputs)

    def _validated(self, X: Any, *y: Any, reset: bool) -> Any:
        """scikit-learn would trust a corrupt index, and drop a mask."""
        X = csr.as_rows(X, "X") if csr.is_sparse(X) and X.ndim == 2 else X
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

    def _reweighted(self, y: Any, weights: Floats, whole: bool) -> Floats:
        """The weights with those of the classes. `whole` says that these are all the examples."""
        return weights

    def _begin(self, y: Any, outputs: int = 1) -> None:
        template = self._template(outputs)
        self._model = LinearModel.of(template, self.n_features_in_, outputs, self._options())
        self._summed_loss = self._summed_weight = 0.0

    def _learn(self, X: Any, y: Floats, epoch: Epoch, fresh: bool = True) -> None:
        """One pass. Only `fresh` rows count towards the moments and the progressive loss."""
        rows, weights = epoch.rows[epoch.weights > 0], epoch.weights[epoch.weights > 0]
        step = rows_per_block(X)
        for start in range(0, len(rows), step):
            block, shares = rows[start : start + step], weights[start : start + step]
            scores = self._model.learn(
                self._lock, csr.take_rows(X, block), y[block], shares, start, fresh
            )
            if fresh:
                with np.errstate(over="ignore"):
                    self._summed_loss += shares @ self._losses(scores.T, y[block])
                self._summed_weight += shares.sum()

    def _coefficients(self) -> tuple[Floats, Floats]:
        def read() -> tuple[Floats, Floats]:
            check_is_fitted(self)
            return self._model.show()

        return self._lock._read(read)

    def _edit(self, part: int, name: str, value: ArrayLike) -> None:
        def write() -> None:
            own, given = self._coefficients()[part], checks.floats(value, name)
            if np.squeeze(given).shape != np.squeeze(own).shape or not np.isfinite(given).all():
                shape = np.shape(getattr(self, name))
                raise ValueError(f"{name} must be finite and have shape {shape}, not be {given!r}")
            own[...] = given.reshape(own.shape)

        self._lock._read(write)

    def _scores(self, X: Any) -> Floats:
        def read() -> Floats:
            check_is_fitted(self)
            return self._model.scores(self._validated(X, reset=False))

        return self._lock._read(read)

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of predictions made just before each example was first learned from."""

        def read() -> float:
            check_is_fitted(self)
            weight = self._summed_weight
            return float(self._summed_loss / weight) if weight else math.nan

        return self._lock._read(read)


class OnlineRegressor(RegressorMixin, _Linear):  # type: ignore[misc]
    """Least squares by an online learner.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        learner_params: rates that replace the learner's own, such as `{"l1": 1.0}`.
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
        self._change(self._partial_fit, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        return self._scores(X)[:, 0]

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[0][0]

    @coef_.setter
    def coef_(self, value: ArrayLike) -> None:
        self._edit(0, "coef_", value)

    @property
    def intercept_(self) -> float:
        return float(self._coefficients()[1][0])

    @intercept_.setter
    def intercept_(self, value: ArrayLike) -> None:
        self._edit(1, "intercept_", value)

    def _encoded(self, y: Any) -> Floats:
        return check_array(y, dtype=float, ensure_2d=False, input_name="y")

    def _losses(self, scores: Floats, y: Floats) -> Floats:
        return np.square(scores[:, 0] - y)


class OnlineClassifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """Logistic regression by an online learner. Beyond two classes, each is set against the rest.

    Args:
        learner: `"adagrad"`, `"ftrl"`, `"coin"` or `"ogd"`; or one of those learners, of any
            dimension, whose parameters are used.
        learner_params: rates that replace the learner's own, such as `{"l1": 1.0}`.
        fit_intercept: whether the model has a constant term.
        standardize: whether the learner sees features in running standard units.
        max_iter: the passes of `fit`. By default 5, and up to 100 on small data.
        shuffle: whether `fit` plays the rows in random order. The order given then has no effect.
        random_state: decides that order.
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
        return self._coefficients()[0]

    @coef_.setter
    def coef_(self, value: ArrayLike) -> None:
        self._edit(0, "coef_", value)

    @property
    def intercept_(self) -> Floats:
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
