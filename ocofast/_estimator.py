"""What both families of estimators share: a lock, calls that can be undone, and saving."""

from collections.abc import Callable
from typing import Any, Self

from ocofast import _checks
from ocofast._compiled import engine
from ocofast._linear import LinearModel, Options


class Lock(engine.Guard):
    """An estimator's lock. A `_change` that fails calls the functions in `_undo`, last first."""

    _undo: list[Callable[[], object]]
    _keep: list[Callable[[], object]]

    def _snapshot(self) -> None:
        self._undo, self._keep = [], []

    def _restore(self, snapshot: None) -> None:
        while self._undo:
            self._undo.pop()()

    def _commit(self) -> None:
        self._undo = []
        while self._keep:
            self._keep.pop()()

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
            _checks.flag(self.fit_intercept, "fit_intercept"),
            _checks.flag(self.standardize, "standardize"),
            self._loss == "squared",
            self._named,
        )

    def _change(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call function(*arguments) alone. If it raises, put the attributes back."""

        def undoably() -> None:
            attributes = dict(vars(self))
            self._lock._undo.append(lambda: setattr(self, "__dict__", attributes))
            function(*arguments)

        self._lock._change(undoably)

    def _journal(self, columns: Any) -> None:
        """Within `_change`, before the model learns from rows that have these features alone."""
        undo, keep = self._model.journal(columns)
        self._lock._undo.append(undo)
        self._lock._keep.append(keep)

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
