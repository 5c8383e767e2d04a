"""The machine, times and ratios, in words."""

import contextlib
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tabulate import tabulate

import rlhf_kernels as rk
from rlhf_kernels._analysis.words import counted


def machine(*packages: ModuleType) -> dict[str, Any]:
    """`build_info()`, the CPU, and the versions of Python and of these packages."""
    return {
        **rk.build_info(),
        "cpu": _cpu(),
        "cpus": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "packages": {package.__name__: str(package.__version__) for package in packages},
    }


def _cpu() -> str:
    # Virtual machines give many generations of CPU one name.
    with contextlib.suppress(OSError, KeyError):
        info = dict(re.findall(r"^(.+?)\t*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"), re.M))
        return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
    return platform.processor() or platform.machine()


def sentence(facts: dict[str, Any]) -> str:
    versions = "".join(f", {name} {version}" for name, version in facts["packages"].items())
    build = facts["simd"] if facts["openmp"] else f"{facts['simd']}, no OpenMP"
    return (
        f"rlhf-kernels {facts['version']} ({build}) "
        f"on {facts['cpu']}, {counted(facts['cpus'], 'CPU')}; {facts['system']}, "
        f"Python {facts['python']}{versions}."
    )


def duration(seconds: float) -> str:
    for unit, scale in (("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def ratio(number: float) -> str:
    decimals = 0 if number > 20 else 1 if number > 5 else 2
    return f"{number:.{decimals}f}"


def table(lines: Sequence[Sequence[str]], headers: Sequence[str]) -> str:
    """In Markdown."""
    return tabulate(lines, headers, "github", disable_numparse=True)
