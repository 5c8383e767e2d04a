"""Fuzz `rlhf-kernels report` on training logs with atheris. Takes libFuzzer's flags:

python fuzz/logs.py -max_total_time=600 -timeout=5
"""

import contextlib
import functools
import io
import json
import sys
from typing import Any
from unittest import mock

import atheris

with atheris.instrument_imports(include=["rlhf_kernels"]):
    from rlhf_kernels._report import charts, page
    from rlhf_kernels.cli import _commands, main

KEYS = ["reward", "critic/score/mean", "response_length/mean", "entropy", "kl", "accuracy"]
KEYS += ["val-core/a/acc/mean@1", "val-core/b/acc/mean@1", "eval_reward", "step", "prompt", "x"]
VALUES: list[Any] = [0, 0.001, 0.1, 0.3, 0.5, 0.9, 1, 40, -1, 1e308, -1e308, 5e-324, float("nan")]
VALUES += [float("inf"), None, "", "15%", "a", [1, 2], {}, True]


def as_console(rows: list[dict[str, Any]]) -> str:
    return "\n".join(" - ".join(f"{key}:{x}" for key, x in row.items()) for row in rows)


def as_csv(rows: list[dict[str, Any]]) -> str:
    keys = dict.fromkeys(key for row in rows for key in row)
    lines = [keys, *([str(row.get(key, "")) for key in keys] for row in rows)]
    return "\n".join(map(",".join, lines))


FORMATS: list[Any] = [
    as_console,
    as_csv,
    lambda rows: "\n".join(map(json.dumps, rows)),
    lambda rows: json.dumps({"log_history": rows}),
]


def log(data: bytes) -> str:
    """Each three bytes change one key, move the step, and log up to 15 rows."""
    rows, step = [], 0
    row: dict[str, Any] = {}
    for key, value, move in zip(data[1::3], data[2::3], data[3::3], strict=False):
        row[KEYS[key % len(KEYS)]] = VALUES[value % len(VALUES)]
        if key >= 240:
            del row[KEYS[key % len(KEYS)]]
        if move >= 240:
            step //= 2  # a restart
        for _ in range(move % 16):
            rows.append({"step": (step := step + 1), **row})
    return str(FORMATS[sum(data[:1]) % len(FORMATS)](rows))


def check(data: bytes) -> None:
    """A log gets a page, or a refusal of one line that names the file."""
    with (
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(log(data).encode()))),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        status = main(["report", "-", "-o", "-"])
    if status:
        assert errors.getvalue().startswith("rlhf-kernels: standard input"), errors.getvalue()
        assert errors.getvalue().count("\n") == 1, errors.getvalue()
    else:
        assert output.getvalue().startswith("<!doctype html>")


if __name__ == "__main__":
    # Drawing the charts and compiling the template would take nearly all the time.
    with (
        mock.patch.object(charts, "to_data_uri", lambda *_: ""),  # noqa: PT008, a mock keeps its calls
        mock.patch.object(_commands, "load_template", functools.cache(page.load_template)),
    ):
        atheris.Setup(sys.argv, check)
        atheris.Fuzz()
