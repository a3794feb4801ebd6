"""Dealing a simulation's tasks to threads, or to an executor."""

import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, ThreadPoolExecutor, wait
from typing import Any

from ocofast._run.replicas import Experiment, Outcome


def finished(
    experiment: Experiment, tasks: list[range], threads: int, executor: Executor | None
) -> Iterator[tuple[range, Outcome]]:
    """Each task and its outcome, in any order."""
    if executor is not None:
        left = dict.fromkeys(tasks)
        try:
            for task, outcome in _completed(executor, experiment, tasks):
                del left[task]
                yield task, outcome
        except BrokenExecutor as error:  # a process pool does not survive the loss of a worker
            warnings.warn(f"finishing in this process: {error}", RuntimeWarning, stacklevel=3)
        tasks = list(left)
    if min(threads, len(tasks)) <= 1:
        yield from ((task, experiment.play(task, threads)) for task in tasks)
        return
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from _completed(pool, experiment, tasks, max(1, threads // len(tasks)), stop)
        finally:
            stop.set()


def _completed(
    executor: Executor, experiment: Experiment, tasks: list[range], *arguments: Any
) -> Iterator[tuple[range, Outcome]]:
    futures = {}
    try:
        for task in tasks:
            futures[executor.submit(Experiment.play, experiment, task, *arguments)] = task
        while futures:
            # On some systems Ctrl-C cannot end a wait, so each is short.
            for future in wait(futures, 0.05, FIRST_COMPLETED).done:
                yield futures.pop(future), future.result()
    finally:
        for future in futures:
            future.cancel()
