"""Progress bars, from tqdm."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from ocofast._util import checks

_NO_BAR = nullcontext(None)


def progress_bar(
    wanted: bool, total: int | None, unit: str = "rounds"
) -> AbstractContextManager[Callable[[int], object] | None]:
    """A context that gives the function which advances the bar, or None."""
    return _bar(total, unit) if checks.flag(wanted, "progress") else _NO_BAR


@contextmanager
def _bar(total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, unit=f" {unit}", unit_scale=True) as bar:
        yield bar.update
