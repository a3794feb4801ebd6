"""The packages that some platforms lack. A test that imports one is skipped there."""

import importlib
from contextlib import contextmanager

import pytest

PACKAGES = {"numba", "polars", "pyspiel", "river", "statsforecast"}


@contextmanager
def skipping_without_optional_packages():
    try:
        yield
    except ImportError as error:
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError) and cause.name in PACKAGES:
            pytest.skip(f"{cause.name} is not installed")
        raise


class LazyModule:
    """Imports on the first call of a function or class, so that parameters can name those."""

    def __init__(self, module, *names):
        for name in names:
            setattr(self, name, deferred(module, name))


def deferred(module, name):
    def call(*arguments, **options):
        return getattr(importlib.import_module(module), name)(*arguments, **options)

    call.__name__ = f"{module}.{name}"
    return call


pl = LazyModule("polars", "DataFrame", "Series", "from_pandas")
river = LazyModule("ocofast.river", "Classifier", "Regressor")
