"""A container's CPU quota, which OpenMP does not see."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that this process's control groups allow it, rounded up; None without a limit."""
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
