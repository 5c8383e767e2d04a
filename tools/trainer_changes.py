"""Shows how a trainer differs from the code that its adapter was tested with.

It exits with 1 if the adapter would leave any function alone.
"""

from __future__ import annotations

import argparse
import difflib
import importlib
import importlib.metadata
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from rlhf_kernels.integrations import _fingerprints
from rlhf_kernels.integrations._swapping import adapter_for
from tests.support.openrlhf_steps import without_gpu_packages


class Code(NamedTuple):
    """All that an adapter stands in for."""

    version: str
    fingerprints: dict[str, dict[str, str]]  # by swap, then by what it reaches
    sources: dict[str, str]


def read_installed(trainer: str) -> Code:
    code = Code(importlib.metadata.version(trainer), {}, {})
    for swap in adapter_for(trainer).swaps():
        try:
            with without_gpu_packages():
                module = importlib.import_module(swap.module)
        except ImportError as error:
            print(
                f"{trainer} {code.version}: cannot import {swap.module}: {error}", file=sys.stderr
            )
            continue
        roots = swap.roots(module, swap.theirs(module))
        code.fingerprints[swap.name] = _fingerprints.fingerprints(roots, swap.ignores)
        code.sources.update(
            {name: _fingerprints.source(x) for name, x in _fingerprints.reach(roots).items()}
        )
    return code


def _read_from(folder: str, trainer: str) -> Code:
    sys.path.insert(0, folder)
    return read_installed(trainer)


def read_release(trainer: str, version: str) -> Code:
    """Downloads it, and imports it in a process of its own, beside the installed dependencies."""
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", folder, f"{trainer}=={version}"], check=True)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(_read_from, (folder, trainer))


def changes(tested: dict[str, dict[str, str]], code: Code) -> dict[str, list[str]]:
    """For each swap that would be left alone, the names that are not as tested."""
    found: dict[str, list[str]] = {}
    for swap, before in tested.items():
        if (after := code.fingerprints.get(swap)) is None:  # its module does not import
            found[swap] = []
        elif before != after:
            found[swap] = sorted({name for name, _ in before.items() ^ after.items()})
    return found


def diffs(names: set[str], before: Code, after: Code) -> Iterator[str]:
    for name in sorted(names):
        old, new = (code.sources.get(name, "").splitlines() for code in (before, after))
        yield from difflib.unified_diff(
            old, new, name, name, before.version, after.version, lineterm=""
        )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=["verl", "openrlhf", "trl"])
    parser.add_argument("version", nargs="?", help="a release; by default, what is installed")
    parser.add_argument("--record", action="store_true", help="take this code as the tested one")
    args = parser.parse_args(arguments)
    trainer, ours = args.trainer, adapter_for(args.trainer)
    code = read_release(trainer, args.version) if args.version else read_installed(trainer)
    if args.record:
        record = {"version": code.version, "fingerprints": code.fingerprints}
        ours.record.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n", "utf-8")
        return 0
    tested = ours.tested["fingerprints"]
    changed = changes(tested, code)
    if changed:
        before = read_release(trainer, ours.tested["version"])
        print(*diffs(set().union(*changed.values()), before, code), sep="\n")
    for swap, names in changed.items():
        print(f"left alone: {swap}, for {', '.join(names) or 'its module'}")
    print(f"{trainer} {code.version}: {len(tested) - len(changed)} of {len(tested)} are as tested")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
