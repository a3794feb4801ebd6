"""What the regressor and the classifier for scikit-learn share: parameters, checks and passes."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ocofast._data import csr
from ocofast._estimators.base import Estimator
from ocofast._estimators.convergence import falls_short
from ocofast._estimators.linear import LinearModel
from ocofast._estimators.passes import Epoch, rows_per_block
from ocofast._estimators.templates import fresh_like, rates_of, template_of
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.learners.base import Learner

ENOUGH_ROUNDS = 20_000  # by default, small data gets more passes, up to about so many rounds


class LinearEstimator(Estimator, BaseEstimator):  # type: ignore[misc]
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
        self._checkpoint(X.indices if csr.is_sparse(X) else np.arange(X.shape[1]))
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
