"""The memory and the CPUs that the system allows this process."""

from __future__ import annotations

import contextlib
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def pool_limit(root: Path = Path("/")) -> int:
    """The most bytes of dropped results to keep: an eighth of the machine's memory.

    The system takes back their pages but not their addresses, so where those are rationed it is 0.
    """
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return 0
    with contextlib.suppress(OSError):
        if (root / "proc/sys/vm/overcommit_memory").read_text("ascii").strip() == "2":
            return 0
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that this process's control groups allow it, rounded up; None without a limit.

    OpenMP does not see a container's quota.
    """
    limits = []
    for folder in _own_groups(root):
        # Version 2 of control groups, then version 1. They write "max" and -1 for no limit.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text("ascii") for name in names).split()
                quota, period = map(int, words)
                if quota > 0 and period > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def _own_groups(root: Path) -> Iterator[Path]:
    """Each group above ours limits it too. A container often sees only its own, as the top one."""
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            group = PurePosixPath(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            yield from (mount / part for part in (group, *group.parents))
