"""A user's compiled function, and the class that is made of it. Pickles name this module."""

import importlib
import pickle
import sys
from typing import Any, NoReturn, Self


class Definition:
    """This class stands for a function of an extension module. `jit` has one for Numba's."""

    made: Any  # the class
    _address: int

    def __init__(self, module: str, qualname: str, doc: str | None = None) -> None:
        self.module, self.qualname, self.doc = module, qualname, doc
        self.name = self.title = qualname.rpartition(".")[2]

    @classmethod
    def at(cls, address: int, name: str) -> Self:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string such as 'module.Class', not {name!r}")
        module, _, qualname = name.rpartition(".")
        definition = cls(module or "__main__", qualname)
        definition._address = address
        return definition

    def address(self) -> int:
        """That of the compiled function."""
        return self._address

    def make(self, base: type, **attributes: Any) -> Any:
        names = {"__module__": self.module, "__qualname__": self.qualname}
        doc = self.doc or base.__doc__
        self.made = type(self.name, (base,), names | attributes | {"__doc__": doc})
        self.made._definition = self
        return self.made

    # Errors

    def refuse_step(self, status: int, when: str) -> NoReturn:
        raise ValueError(f"{self.title} returned the status {status} {when}")

    def refuse_loss(self, p: float, y: float, when: str = "") -> NoReturn:
        raise ValueError(f"{self.title} has no finite value and slope at p={p:g}, y={y:g}{when}")

    # Pickles

    def origin_of(self, instance: object) -> Any:
        """What `blank_instance` needs. A user's subclass is pickled as any class is."""
        return self if type(instance) is self.made else type(instance)

    def is_importable(self) -> bool:
        module = sys.modules.get(self.module)
        return getattr(module, self.qualname, None) is self.made

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_importable():
            raise pickle.PicklingError(
                f"{self.name} is pickled by its name, but is not {self.module}.{self.qualname}"
            )
        return imported, (self.module, self.qualname)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def imported(module: str, name: str) -> Definition:
    return getattr(importlib.import_module(module), name)._definition


def blank_instance(origin: Any) -> Any:
    kind = origin.made if isinstance(origin, Definition) else origin
    return kind.__new__(kind)
