"""What both families of estimators share: a lock, calls that can be undone, and saving."""

from collections.abc import Callable
from typing import Any, Self

from ocofast._compiled import engine
from ocofast._estimators.linear import LinearModel, Options
from ocofast._util import checks


class Lock(engine.Guard):
    """An estimator's guard. The estimator is none itself, since its parameters may be set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


class Estimator:
    """Holds a `_model`, which threads may share and which no failed call changes."""

    fit_intercept: bool
    standardize: bool
    _loss: str
    _named: bool
    _lock: Lock
    _model: LinearModel

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        estimator = super().__new__(cls)
        estimator._lock = Lock()
        return estimator

    def _options(self) -> Options:
        return Options(
            checks.flag(self.fit_intercept, "fit_intercept"),
            checks.flag(self.standardize, "standardize"),
            self._loss == "squared",
            self._named,
        )

    def _change(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call function(*arguments) alone. If it raises, put the attributes back."""

        def undoably() -> None:
            attributes = dict(vars(self))
            self._lock._on_failure(lambda: setattr(self, "__dict__", attributes))
            function(*arguments)

        self._lock._change(undoably)

    def _checkpoint(self, columns: Any) -> None:
        """Within `_change`, before the model learns from rows that have these features alone."""
        self._lock._on_failure(self._model.checkpoint(columns))

    def __getstate__(self) -> dict[str, Any]:
        return self._lock._read(self._saved)

    def _saved(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_lock"}
        if "_model" in state:
            state["_model"] = self._model.saved()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())
        vars(self).pop("_cache", None)  # format 1 kept a copy of the coefficients there
        if "_model" in state:
            self._model = LinearModel.restored(state["_model"], self._named)
