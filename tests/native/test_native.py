"""Programs that use the C++ loop as a new kernel would, with the sanitisers on."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# The sanitised run preloads libraries that the compiler and these programs must not inherit.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
ENVIRONMENT["ASAN_OPTIONS"] = "detect_leaks=0"  # it needs ptrace, which containers often forbid


def compile_and_run(source, folder, *flags):
    """Returns what the program prints, as {name: numbers}."""
    includes = [f"-I{path}" for path in (ROOT / "cpp", folder)]
    sources = [HERE / source, *(ROOT / "cpp/core" / f for f in ("threads.cpp", "contention.cpp"))]
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-pthread", "-Wno-psabi", *flags]
    command += ["-DRK_SANITIZE", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(
        [*command, *includes, *sources, "-o", folder / "run"], check=True, env=ENVIRONMENT
    )
    lines = subprocess.check_output(folder / "run", text=True, env=ENVIRONMENT).splitlines()
    return {name: list(map(float, numbers)) for name, *numbers in map(str.split, lines)}


def test_the_manuals_kernel_and_objective(tmp_path):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    (tmp_path / "snippets.h").write_text("".join(re.findall(r"```cpp\n(.*?)```", page, re.S)))
    assert compile_and_run("examples.cpp", tmp_path) == {
        "energy": [5, 0, 9],
        "loss": [-2],
        "grad": [-1, 0, 1],
        "clip_fraction": [pytest.approx(1 / 3)],
    }


@pytest.mark.parametrize("flags", [(), ("-march=native",)], ids=["narrowest", "widest"])
def test_the_loop_owns_tails_operands_and_checks(tmp_path, flags):
    assert compile_and_run("formulas.cpp", tmp_path, *flags) == {
        "short_rows": [3],
        "long_rows": [3, 0, 515, 20003],
        "scan": [2, 1, 0],
        "operands": [4095, 4095, 2047],
        "operands_fault": [1],
        "ignored_fault": [1],
    }


def test_pauses_grow_with_repeated_stalls_and_end_with_them(tmp_path):
    assert compile_and_run("backoff.cpp", tmp_path) == {
        "waking_up": [0, 0, 0],
        "stalls": [4, 16, 64, 256, 256, 1000],
        "recovered": [0, 0, 0, 3],
    }
