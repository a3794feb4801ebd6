"""The linear model behind the scikit-learn and River estimators."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast._saving import loading, saved_array
from ocofast.domains import Reals
from ocofast.learners.base import KernelLearner
from ocofast.learners.coordinates import AdaGrad, CoinBetting, FTRLProximal
from ocofast.learners.descent import OGD

FORMAT_VERSION = 1

# Rates for standardized rows. Logits travel farther than targets, and most among many classes.
LEARNERS: dict[str, Callable[[bool, int], KernelLearner]] = {
    "adagrad": lambda logistic, outputs: (
        AdaGrad(Reals(1), min(outputs, 2), eps=0.1) if logistic else AdaGrad(Reals(1), 0.5, eps=1)
    ),
    "ftrl": lambda logistic, outputs: (
        FTRLProximal(1, min(outputs, 2), beta=0.1) if logistic else FTRLProximal(1, 0.5, beta=0.5)
    ),
    "ogd": lambda logistic, _: OGD(Reals(1), eta=8.0 if logistic else 0.6, decay=0.5),
    "coin": lambda *_: CoinBetting(1),
}


def template_of(learner: Any, loss: str, outputs: int) -> KernelLearner:
    """The learner whose parameters an estimator's own learners take."""
    if isinstance(learner, str):
        return LEARNERS[_checks.choice(learner, "learner", tuple(LEARNERS))](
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


def fresh_like(learner: KernelLearner, dim: int) -> KernelLearner:
    parameters = learner._parameters()
    parameters |= {"dim": dim} if "dim" in parameters else {"domain": Reals(dim)}
    return type(learner)(**parameters)


def widened(learner: KernelLearner, dim: int) -> KernelLearner:
    """The learner as it would be with more coordinates, whose gradients had all been zero."""
    wider = fresh_like(learner, dim)
    for name in learner._field_names:
        field = learner._field(name)
        wider._field(name)[tuple(map(slice, field.shape))] = field
    wider._rounds = learner._rounds
    return wider


class LinearModel:
    """Learners that play the same standardized rows, each with outcomes of its own."""

    def __init__(
        self, loss: str, learners: list[KernelLearner], intercept: bool, standardize: bool
    ) -> None:
        self.loss, self.learners, self.dim = loss, learners, learners[0].domain.dim
        self.standardizer = engine.Standardizer(
            _checks.flag(intercept, "fit_intercept"), _checks.flag(standardize, "standardize")
        )
        self.standardizer.widen(self.dim)

    @classmethod
    def of(cls, estimator: Any, loss: str, features: int, outputs: int = 1) -> Self:
        template = template_of(estimator.learner, loss, outputs)
        learners = [fresh_like(template, features + 1) for _ in range(outputs)]
        return cls(loss, learners, estimator.fit_intercept, estimator.standardize)

    def make_room(self, features: int) -> None:
        if features >= self.dim:
            self.standardizer.widen(2 * features)
            self.learners = [widened(learner, 2 * features) for learner in self.learners]
            self.dim = 2 * features

    def play(self, features: engine.Sparse, outcomes: Any, weights: Floats, age: int) -> Floats:
        """Learn from one sequence of outcomes for each learner. Returns their predictions."""
        rows = self.standardizer.rows(features, weights)
        predictions = np.empty((len(self.learners), len(weights)))
        for learner, y, out in zip(self.learners, outcomes, predictions, strict=True):
            match, sheet = Match(learner, threads=1), Sheet()
            match.rounds, sheet.predictions = age, out[None]
            match.play_block(Block(self.loss, rows, _checks.floats(y, "y")), sheet)
        return predictions

    @contextmanager
    def undone_on_failure(self, columns: Any) -> Iterator[None]:
        """Around calls of `play` on rows that have entries in these columns alone."""
        standardizer = self.standardizer
        progress, moments = standardizer.progress, standardizer.moments
        places: Any = slice(None)
        if len(columns) < len(moments) and standardizer.active:
            places = np.concatenate([[0, *progress[-1]], columns + 1])
        saved = moments[places].copy()
        snapshots = [learner._snapshot() for learner in self.learners]
        try:
            yield
        except BaseException:
            standardizer.progress, moments[places] = progress, saved
            for learner, snapshot in zip(self.learners, snapshots, strict=True):
                learner._restore(snapshot)
            raise
        finally:
            for learner in self.learners:
                learner._commit()

    def coefficients(self, features: int) -> tuple[Floats, Floats]:
        """Each learner's slopes and intercept, in the units of the data."""
        standardizer = self.standardizer
        offsets, sizes = standardizer.affines(features)
        level, unit = standardizer.target_units if self.loss == "squared" else (0.0, 1.0)
        weights = np.array([learner.weights[: features + 1] for learner in self.learners])
        weights *= standardizer.gain * unit
        slopes = np.divide(
            weights[:, 1:], sizes, out=np.zeros_like(weights[:, 1:]), where=sizes > 0
        )
        return slopes, level + weights[:, 0] - slopes @ offsets

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.restored(copy.deepcopy(self.saved(), memo))

    def saved(self) -> dict[str, Any]:
        standardizer = self.standardizer
        return {
            "format": FORMAT_VERSION,
            "parameters": (self.loss, self.learners, standardizer.intercept, standardizer.active),
            "moments": standardizer.moments,
            "progress": standardizer.progress,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        with loading("estimator", saved, FORMAT_VERSION):
            model = cls(*saved["parameters"])
            moments = model.standardizer.moments
            moments[...] = saved_array(saved["moments"], "moments", moments.shape)
            model.standardizer.progress = saved["progress"]
        return model


class SavesModel:
    """Pickles an estimator's `_model` as plain data."""

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "_model" in state:
            state["_model"] = state["_model"].saved()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_model" in state:
            self._model = LinearModel.restored(state["_model"])
