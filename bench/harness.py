"""Time ocofast beside its peers on the same work, in one run."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

# Public data sets that the project does not ship. A case that needs one is skipped without it.
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NEAR_FLOOR = 2  # so many times the time to read the data leaves little to gain


@dataclass
class Case:
    """A race. Each contender returns its answer, and all must agree unless `tolerance` is None."""

    name: str
    target: float  # the fastest peer's time over ours
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    tolerance: float | None = 1e-8
    repeats: int = 5
    floor: Callable[[], Any] | None = None  # reads the data once, on one core
    on_one_thread: bool = False  # also time ours so, to show what the other cores contribute

    def measure(self) -> bool:
        """Print one line, and return whether the case reaches its target."""
        if self.tolerance is not None:
            answer, close = self.ours(), {"rtol": self.tolerance, "atol": self.tolerance}
            for name, call in self.peers.items():
                np.testing.assert_allclose(answer, call(), **close, err_msg=name)
        others = {"floor": self.floor} if self.floor else {}
        if self.on_one_thread:
            others["one thread"] = mock.patch.dict(os.environ, OCOFAST_NUM_THREADS="1")(self.ours)
        times = best_times({"ours": self.ours, **self.peers, **others}, self.repeats)
        peer, ours = min(self.peers, key=times.__getitem__), times["ours"]
        ratio, words = times[peer] / ours, f"{peer} (target {self.target:g}x)"
        holds = ratio >= self.target
        if self.on_one_thread:
            words += f", {times[peer] / times['one thread']:.2f}x on one thread"
        if self.floor:
            words += f", takes {ours / times['floor']:.1f}x the memory floor"
            holds |= ratio >= 1 and ours <= NEAR_FLOOR * times["floor"]
        return show(holds, self.name, f"{ours * 1e3:9.3f} ms {ratio:8.2f}x {words}")


@dataclass
class Budget:
    """Work that may take so many times as long as some other work, which is no peer."""

    name: str
    limit: float
    ours: Callable[[], Any]
    unit_name: str
    unit: Callable[[], Any]
    repeats: int = 3

    def measure(self) -> bool:
        times = best_times({"ours": self.ours, "unit": self.unit}, self.repeats)
        cost, words = times["ours"] / times["unit"], f"{self.unit_name} (limit {self.limit:g})"
        figures = f"{times['ours'] * 1e3:9.3f} ms {cost:8.2f} times {words}"
        return show(cost <= self.limit, self.name, figures)


@dataclass
class Cost:
    """Work without a peer, and so without a verdict."""

    name: str
    ours: Callable[[], Any]
    count: int
    unit_name: str

    def measure(self) -> bool:
        each = best_times({"ours": self.ours}, 2)["ours"] / self.count
        print(f"      {self.name:52} {each * 1e9:12,.1f} ns {self.unit_name}", flush=True)
        return True


def show(holds: bool, name: str, figures: str) -> bool:
    print(f"{'ok   ' if holds else 'SHORT'} {name:52} {figures}", flush=True)
    return holds


def beside(
    name: str, target: float, ours: Callable, baseline_name: str, baseline: Callable
) -> Case:
    """A case whose peer does the same work by other means, so that answers are not compared."""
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


def report(cases: Iterable[Case | Budget | Cost]) -> None:
    """Measure every case. Pass a generator, so that one case's data is in memory at a time."""
    short = [case.name for case in cases if not case.measure()]
    print("short: " + "; ".join(short) if short else "no case is short")
