import math
import os

import pytest

from streamr2.kernel import threads
from streamr2.kernel.cpu_quota import cpu_quota

VERSION_1 = "5:memory:/other\n4:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("memberships", "files", "cpus"),
    [
        (None, {}, math.inf),
        ("0::/\n", {}, math.inf),
        ("0::/\n", {"cpu.max": "max 100000"}, math.inf),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1),
        ("0::/pod/a:b\n", {"pod/cpu.max": "4000 1000", "pod/a:b/cpu.max": "3000 1000"}, 3),
        ("0::/pod/app\n", {"pod/cpu.max": "2000 1000", "pod/app/cpu.max": "max 1000"}, 2),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, math.inf),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "4000", "cpu/cpu.cfs_period_us": "1000"}, 4),
    ],
)
def test_the_tightest_quota_holds(tmp_path, memberships, files, cpus):
    texts = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": memberships} if memberships else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cpus


@pytest.mark.parametrize(("quota", "limit"), [(3, 3), (math.inf, 16), (32, 16)])
def test_threads_stay_within_the_quota(monkeypatch, quota, limit):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(threads, "CPU_QUOTA", quota)
    assert threads.thread_limit() == limit
