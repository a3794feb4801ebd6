"""The limits of a container, of `ulimit` and of Windows, and refusing before allocating."""

import ctypes
import os
import subprocess
import sys
import types

import pytest

import ocofast as oco
from ocofast._util import limits
from ocofast._util.config import thread_count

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
    monkeypatch.setattr(limits, "SYSTEM_ROOT", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("OCOFAST_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    limits._cpu_quota.cache_clear()
    yield tmp_path
    limits._cpu_quota.cache_clear()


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
    assert limits.usable_memory() == limits._physical_memory() > GIB


def test_windows_is_asked_for_its_memory(root, monkeypatch):
    def fill(status):
        words = ctypes.cast(status, ctypes.POINTER(ctypes.c_uint64))
        words[1] = GIB
        return words[0] == 64

    kernel32 = types.SimpleNamespace(GlobalMemoryStatusEx=fill)
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(ctypes, "windll", types.SimpleNamespace(kernel32=kernel32), raising=False)
    assert limits.usable_memory() == GIB


TOO_LARGE = """
import resource
import numpy as np, scipy.sparse as sp, ocofast as oco
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
def repeated(*shape): return np.broadcast_to(1.0, shape)
for call in [
    "oco.Hedge(10**8)",
    "oco.BanditGD(oco.Simplex(10**9))",
    "oco.FTL(oco.Reals(10**9))",
    "oco.Box(0, repeated(10**9))",
    "oco.Constant(repeated(10**9))",
    "oco.Ball(10).project(repeated(10**8, 10))",
    "oco.Ball(10).contains(repeated(10**8, 10))",
    "oco.streams.Bernoulli(repeated(10**9))",
    "oco.run(oco.Hedge(2), repeated(10**9, 2))",
    "oco.run(oco.Hedge(2), np.eye(2), checkpoints=range(10**9))",
    "oco.best_in_hindsight(oco.Ball(10**9), sp.eye_array(1, 10**9, format='csr'))",
    "oco.curvature(oco.losses.Squared(sp.eye_array(10**5, format='csr'), np.ones(10**5)))",
    "oco.gradient_descent(lambda w: (0, w), repeated(10**9))",
    "oco.portfolio.backtest(oco.Hedge(100), repeated(10**6, 100))",
    "oco.forecast.Combiner().run(repeated(10**6, 1000), np.ones(10**6))",
    "oco.forecast.Combiner().run(repeated(15 * 10**7, 2), repeated(15 * 10**7))",
    "oco.forecast.Combiner().predict(repeated(10**6, 1000))",
    "oco.forecast.oracle(repeated(10**6, 100), np.ones(10**6), 'expert')",
    "oco.simulate(oco.Hedge(2**16, [1] * 100), oco.streams.Uniform(), rounds=1, replicas=8)",
    "oco.Hedge(2**16, [1] * 300).copy()",
]:
    try:
        print(call, "gave", type(eval(call)))
    except (ValueError, MemoryError) as error:
        if "GiB of memory" not in str(error):
            print(call, "raised", repr(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="others do not enforce the limit")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="its own address space exceeds the limit")
def test_too_much_is_refused_before_it_is_allocated():
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    command, home = [sys.executable, "-c", TOO_LARGE], os.path.dirname(oco.__path__[0])
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    assert done.stdout + done.stderr == ""
