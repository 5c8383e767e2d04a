"""Prints a benchmark's results, and keeps them as a data file in `bench/results/`."""

import argparse
import json
import re
from typing import Any

from tabulate import tabulate

from bench import page
from rlhf_kernels._bench import describing

Record = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("--publish", action="store_true", help="rewrite the data file")
    return flags


def show(name: str, machine: Record, tables: dict[str, list[Record]], *, publish: bool) -> None:
    print(describing.sentence(machine))
    for title, records in tables.items():
        print(f"\n{title}", tabulate(_rounded(records), "keys", "github"), sep="\n\n")
    if publish:
        save(name, {"machine": machine, **tables})


def save(name: str, data: Record) -> None:
    text = json.dumps(_rounded(data), indent=1)
    # One line for each innermost object, so that a diff can be read.
    text = re.sub(r"{[^{}]*}", lambda x: " ".join(x[0].split()), text)
    (page.RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def _rounded(data: Any) -> Any:
    return json.loads(json.dumps(data), parse_float=lambda text: float(f"{float(text):.4g}"))
