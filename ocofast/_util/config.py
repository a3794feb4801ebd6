"""The version, the instruction set and the thread count."""

import os

from ocofast._compiled import engine
from ocofast._util.checks import count
from ocofast._util.limits import usable_cpus

VERSION = "0.2.0"
MAX_THREADS = 256


def _default_threads() -> int:
    if chosen := os.environ.get("OCOFAST_NUM_THREADS"):
        if not chosen.strip().isdecimal() or int(chosen) < 1:
            raise ValueError(f"OCOFAST_NUM_THREADS must be a positive integer, not {chosen!r}")
        return int(chosen)
    # OpenMP lists one count for each level of nesting, and ignores what it cannot read.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() else 0
    return min(usable_cpus(), limit or MAX_THREADS)


def thread_count(threads: int | None = None) -> int:
    """The threads that a call may use: as asked, or else as the environment says now."""
    return min(_default_threads() if threads is None else count(threads, "threads"), MAX_THREADS)


def get_include() -> str:
    """The folder of `ocofast.h`, for a C compiler's include path."""
    return os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")


def show_config() -> None:
    """Print the version, the instruction set in use and the thread count."""
    print(f"ocofast {VERSION}")
    print(f"instruction set: {engine.ISA} (available: {', '.join(engine.AVAILABLE_ISAS)})")
    print(f"threads: {thread_count()}")
