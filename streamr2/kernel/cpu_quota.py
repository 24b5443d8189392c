"""Reads a container's CPU quota.

A container sees all the CPUs of its host, but Linux pauses it once it has used its quota of CPU
time. More threads than that quota only make it wait.
"""

import math
from contextlib import suppress
from pathlib import Path

# For each version of Linux's control groups: its folder, and the files with the quota and period.
VERSION_1 = ("sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
VERSION_2 = ("sys/fs/cgroup", ["cpu.max"])


def cpu_quota(root: Path = Path("/")) -> float:
    """Give the number of CPUs that this process can keep busy. It is infinite without a quota."""
    try:
        memberships = (root / "proc/self/cgroup").read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return math.inf
    quotas = [math.inf]
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        folder, names = VERSION_1 if controllers else VERSION_2
        own = Path(group.lstrip("/"))
        # The quotas of the groups above hold too. A container may see only the top one.
        for level in (own, *own.parents):
            # A group without a quota has no such file, or has "max" or -1 in it.
            with suppress(OSError, ValueError):
                text = " ".join((root / folder / level / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas)
