"""What learners that are made of learners share: copying, repeating and saving their parts."""

from collections.abc import Callable
from typing import Any, Self

from ocofast._compiled import engine
from ocofast._util.checks import Floats
from ocofast._util.summary import call_text
from ocofast.learners.base import Learner, load_ages, load_fields, saved_fields
from ocofast.learners.custom import as_given

MAX_DEPTH = 100  # pickle and deepcopy recurse, and would run out of stack not far beyond


class Composite(Learner):
    """Its parts are whole learners, which share its lock and change only when it does."""

    def _compose(self, parts: tuple[Learner, ...]) -> None:
        """Take in these parts, and make the tree that plays them."""
        raise NotImplementedError

    def _own_trees(self) -> list[engine.Tree]:
        """The nodes whose state no part holds."""
        return [self._tree]

    def _take_in(self, parts: tuple[Learner, ...]) -> None:
        self._parts, self._depth = parts, 1 + max(part._depth for part in parts)
        self._takes_seed = any(part._takes_seed for part in parts)
        if self._depth > MAX_DEPTH:
            raise ValueError(f"learners can be nested at most {MAX_DEPTH} deep")
        for part in self._with_parts():
            part._join(self)

    def _rebuilt(self, copy_of: Callable[[Learner], Learner], copies: int | None = None) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        if copies:
            twin._copies = copies * (self._copies or 1)
        twin._compose(tuple(map(copy_of, self._parts)))
        for tree, own in zip(twin._own_trees(), self._own_trees(), strict=True):
            for name in (*own.names, "age"):
                values = own[name]
                tree[name].reshape(copies or 1, *values.shape)[...] = values
        return twin

    def __copy__(self) -> Self:
        return self._read(self._rebuilt, Learner.copy)

    def _repeated(self, copies: int) -> Self:
        return self._rebuilt(lambda part: part._repeated(copies), copies)

    def _begin_run(self) -> None:
        super()._begin_run()
        self._straying()  # what earlier calls left is no part of this run

    # Describing and saving

    def _parameters(self) -> dict[str, Any]:
        return {name: _mapped(as_given, value) for name, value in super()._parameters().items()}

    def _rates(self) -> dict[str, Floats]:
        return {}

    def _call(self) -> str:
        def text(part: Learner) -> _Text:
            return _Text(part._text(within=self._copies))

        shown = {name: _mapped(text, value) for name, value in self._parameters().items()}
        return call_text(type(self).__name__, shown)

    def __getstate__(self) -> dict[str, Any]:
        """The parts are saved later, when the lock is no longer held, so they must be copies."""
        return Learner.__getstate__(self.copy())

    def _state(self) -> dict[str, Any]:
        """The parts are parameters, and carry their own."""
        nodes = [{**saved_fields(tree), "age": tree["age"].copy()} for tree in self._own_trees()]
        return {"nodes": nodes}

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        return self._state()

    def _load(self, state: dict[str, Any]) -> None:
        for tree, fields in zip(self._own_trees(), map(dict, state["nodes"]), strict=True):
            load_ages(tree, fields.pop("age"))
            load_fields(tree, fields)


class _Text(str):
    """It stands in a repr without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _mapped(function: Callable[[Learner], Any], parameter: Any) -> Any:
    """The parameter, with the function applied to each learner in it."""
    if isinstance(parameter, Learner):
        return function(parameter)
    if isinstance(parameter, list | tuple):
        return [_mapped(function, each) for each in parameter]
    return parameter
