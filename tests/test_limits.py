"""The limits of a container, of `ulimit` and of Windows, and refusing before allocating."""

import ctypes
import os
import types

import pytest

import ocofast as oco
from ocofast import _limits
from ocofast._config import thread_count

GIB = 2**30
UNIFIED = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
SYSTEMS = {
    "version 2, in a namespace": {
        "proc/self/cgroup": "0::/",
        "proc/self/mountinfo": UNIFIED,
        "sys/fs/cgroup/memory.max": GIB,
        "sys/fs/cgroup/cpu.max": "250000 100000",
    },
    "version 2, limited from above": {
        "proc/self/cgroup": "0::/jobs/job:7/step",
        "proc/self/mountinfo": f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{UNIFIED}",
        "sys/fs/cgroup/jobs/memory.max": 2 * GIB,
        "sys/fs/cgroup/jobs/job:7/memory.max": GIB,
        "sys/fs/cgroup/jobs/job:7/step/memory.max": "max",
        "sys/fs/cgroup/jobs/cpu.max": "150000 50000",
        "sys/fs/cgroup/jobs/job:7/step/cpu.max": "max 100000",
        "sys/fs/cgroup/other/memory.max": 1,
    },
    "version 1, with its own part mounted": {
        "proc/self/cgroup": "5:cpuset:/\n4:memory:/docker/f00\n2:cpu,cpuacct:/docker/f00/in\n0::/",
        "proc/self/mountinfo": (
            "40 36 0:36 /docker/f00 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
            "41 36 0:37 /docker/f00 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct"
        ),
        "sys/fs/cgroup/memory/memory.limit_in_bytes": GIB,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": -1,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/cpu,cpuacct/in/cpu.cfs_quota_us": 300000,
        "sys/fs/cgroup/cpu,cpuacct/in/cpu.cfs_period_us": 100000,
    },
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty system with 64 processors."""
    monkeypatch.setattr(_limits, "SYSTEM_ROOT", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("OCOFAST_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    _limits._cpu_quota.cache_clear()
    yield tmp_path
    _limits._cpu_quota.cache_clear()


@pytest.mark.skipif(os.name == "nt", reason="the names of control groups are not file names there")
@pytest.mark.parametrize("files", SYSTEMS.values(), ids=SYSTEMS)
def test_a_container_is_held_to_its_quotas(root, files):
    for name, text in {**files, "proc/self/status": "Name:\tpy\nRssAnon:\t 262144 kB"}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    assert (thread_count(), thread_count(5)) == (3, 5)
    with pytest.raises(ValueError, match=r"the 0\.75 GiB of memory"):
        oco.Hedge(4 * 10**7)


def test_without_control_groups_the_machine_is_the_limit(root):
    assert thread_count() == 64
    assert _limits.usable_memory() == _limits._physical_memory() > GIB


def test_windows_is_asked_for_its_memory(root, monkeypatch):
    def fill(status):
        words = ctypes.cast(status, ctypes.POINTER(ctypes.c_uint64))
        words[1] = GIB
        return words[0] == 64

    kernel32 = types.SimpleNamespace(GlobalMemoryStatusEx=fill)
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(ctypes, "windll", types.SimpleNamespace(kernel32=kernel32), raising=False)
    assert _limits.usable_memory() == GIB
