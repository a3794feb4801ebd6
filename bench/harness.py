"""Time ocofast beside its peers on the same work, in one run."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# Public data sets that the project does not ship. A case that needs one is skipped without it.
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass
class Case:
    """Each contender returns its answer, and all must agree unless `tolerance` is None."""

    name: str
    target: float  # the fastest peer's time over ours
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    tolerance: float | None = 1e-8
    repeats: int = 5


def beside(
    name: str, target: float, ours: Callable, baseline_name: str, baseline: Callable
) -> Case:
    """A case whose baseline does other work, so that their answers are not compared."""
    return Case(name, target, ours, {baseline_name: baseline}, tolerance=None, repeats=2)


def repeated(call: Callable[[], Any], times: int) -> Callable[[], Any]:
    """For a call that is too short to time alone."""
    return lambda: [call() for _ in range(times)][-1]


def best_times(contenders: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Contenders take turns, so that drift in the machine's speed hits all alike."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(repeats):
        for name, call in contenders.items():
            # A short call runs twice: the first absorbs the last contender's spinning threads.
            for _ in range(1 if 0.5 < best[name] < math.inf else 2):
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def measure(case: Case) -> bool:
    """Print one line, and return whether the case reaches its target."""
    if case.tolerance is not None:
        answer = case.ours()
        for name, call in case.peers.items():
            np.testing.assert_allclose(
                answer, call(), rtol=case.tolerance, atol=case.tolerance, err_msg=name
            )
    times = best_times({"ours": case.ours, **case.peers}, case.repeats)
    peer = min(case.peers, key=times.__getitem__)
    ratio = times[peer] / times["ours"]
    print(
        f"{'ok   ' if ratio >= case.target else 'SHORT'} {case.name:52} "
        f"{times['ours'] * 1e3:9.3f} ms {ratio:8.2f}x {peer} (target {case.target:g}x)",
        flush=True,
    )
    return ratio >= case.target


def report(cases: Iterable[Case]) -> None:
    """Measure every case. Pass a generator, so that one case's data is in memory at a time."""
    short = [case.name for case in cases if not measure(case)]
    print("short: " + "; ".join(short) if short else "every case reaches its target")
