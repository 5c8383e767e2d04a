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
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-pthread", "-Wno-psabi", f"-I{ROOT}/cpp"]
COMPILER += ["-DRK_SANITIZE", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def thread_objects(tmp_path_factory):
    """What every program links."""
    folder = tmp_path_factory.mktemp("objects")
    sources = [ROOT / "cpp/core/runtime" / name for name in ("threads.cpp", "contention.cpp")]
    subprocess.run([*COMPILER, "-c", *sources], check=True, cwd=folder, env=ENVIRONMENT)
    return sorted(folder.glob("*.o"))


@pytest.fixture
def compile_and_run(thread_objects, tmp_path):
    def compile_and_run(source, *flags):
        """Returns what the program prints, as {name: numbers}."""
        program = tmp_path / "run"
        arguments = [*flags, f"-I{tmp_path}", HERE / source, *thread_objects, "-o", program]
        subprocess.run([*COMPILER, *arguments], check=True, env=ENVIRONMENT)
        lines = subprocess.check_output(program, text=True, env=ENVIRONMENT).splitlines()
        return {name: list(map(float, numbers)) for name, *numbers in map(str.split, lines)}

    return compile_and_run


def test_the_manuals_kernels_and_objective(compile_and_run, tmp_path):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    (tmp_path / "snippets.h").write_text("".join(re.findall(r"```cpp\n(.*?)```", page, re.S)))
    assert compile_and_run("examples.cpp") == {
        "energy": [5, 0, 9],
        "allowed": [3],
        "loss": [-2],
        "grad": [-1, 0, 1],
        "clip_fraction": [pytest.approx(1 / 3)],
    }


@pytest.mark.parametrize("flags", [(), ("-march=native",)], ids=["narrowest", "widest"])
def test_the_loop_owns_tails_operands_and_checks(compile_and_run, flags):
    assert compile_and_run("formulas.cpp", *flags) == {
        "short_rows": [3],
        "long_rows": [3, 0, 515, 20003],
        "scan": [2, 1, 0],
        "operands": [4095, 4095, 2047],
        "operands_fault": [1],
        "ignored_fault": [1],
    }


def test_pauses_grow_with_repeated_stalls_and_end_with_them(compile_and_run):
    assert compile_and_run("backoff.cpp") == {
        "waking_up": [0, 0, 0],
        "stalls": [4, 16, 64, 256, 256, 1000],
        "recovered": [0, 0, 0, 3],
    }
