"""The memory and the processors that this process may use.

A container sees its host's memory and processors, but is held to the limits of its control group.
"""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Iterator

SYSTEM_ROOT = "/"


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cpus or 1, _cpu_quota()))


def usable_memory() -> int:
    """The bytes that the tightest limit leaves, beside what this process holds already."""
    limits = [(_physical_memory(), "RssAnon"), *_process_limits()]
    for group in _groups("memory"):
        allowed = _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
        limits += [(limit, "RssAnon") for limit in allowed]
    status = map(str.split, _read(SYSTEM_ROOT, "proc/self/status"))
    held = {words[0][:-1]: 1024 * int(words[1]) for words in status if words[2:] == ["kB"]}
    return max(0, min(limit - held.get(kind, 0) for limit, kind in limits))


def _process_limits() -> Iterator[tuple[int, str]]:
    """Those of `ulimit`, each with the line of /proc/self/status that counts against it."""
    try:
        import resource
    except ImportError:
        return
    for kind, held in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit, held


class _MemoryStatus(ctypes.Structure):
    """Windows' MEMORYSTATUSEX."""

    _fields_ = (
        ("dwLength", ctypes.c_uint32),
        ("dwMemoryLoad", ctypes.c_uint32),
        ("ullTotalPhys", ctypes.c_uint64),
        ("unread", ctypes.c_uint64 * 6),
    )


def _physical_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    status, windows = _MemoryStatus(ctypes.sizeof(_MemoryStatus)), getattr(ctypes, "windll", None)
    known = windows and windows.kernel32.GlobalMemoryStatusEx(ctypes.byref(status))
    return status.ullTotalPhys if known else sys.maxsize


@functools.cache
def _cpu_quota() -> float:
    """How many processors' worth of time. Every threaded call asks, so it is read once."""
    quotas = (
        _numbers(group, "cpu.max")
        or _numbers(group, "cpu.cfs_quota_us") + _numbers(group, "cpu.cfs_period_us")
        for group in _groups("cpu")
    )
    return min((each[0] / each[1] for each in quotas if len(each) == 2), default=math.inf)


def _groups(controller: str) -> Iterator[str]:
    """The folders of this process's control group and of those above it, whose limits hold too."""
    paths = {}
    for line in _read(SYSTEM_ROOT, "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _read(SYSTEM_ROOT, "proc/self/mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            # A container may have only its own part of the hierarchy mounted.
            top, folder = mount.split()[3:5]
            steps = os.path.relpath(paths[kind], top).split(os.sep)
            for depth in range(1 if steps[0] in (os.curdir, os.pardir) else len(steps) + 1):
                yield os.path.join(SYSTEM_ROOT, folder.lstrip("/"), *steps[:depth])


def _numbers(folder: str, name: str) -> list[int]:
    """The positive ones in a file. No limit is written as "max" or as -1."""
    words = " ".join(_read(folder, name)).split()
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _read(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []
