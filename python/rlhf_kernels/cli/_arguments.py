"""The commands and their flags."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence

import rlhf_kernels as rk
from rlhf_kernels.cli import _advantages, _grading, _report, _shape

_FILE_HELP = "JSON Lines (also gzipped), JSON or Parquet; - is standard input"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="rlhf-kernels", description="Shape, score and inspect files of RLHF rollouts."
    )
    parser.add_argument("--version", action="version", version=rk.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviation would stop working on the day that a similar flag is added.
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    shape = command("shape", "Print the KL-penalised rewards and the next beta, as JSON.")
    shape.add_argument("file", metavar="FILE", help=_FILE_HELP)
    _add_kl_flags(shape)
    _add_column_flag(shape)
    shape.set_defaults(run=_shape.run)

    advantages = command("advantages", "Write each response's group advantage, as JSON Lines.")
    advantages.add_argument("file", metavar="FILE", help=_FILE_HELP)
    advantages.add_argument("-o", "--output", metavar="OUT", help="default: standard output")
    _grading.add_flags(advantages)
    _add_column_flag(advantages)
    advantages.set_defaults(run=_advantages.run)

    report = command("report", "Show on one HTML page whether a run is healthy.")
    report.add_argument("files", metavar="FILE", nargs="+", help=f"a folder, or {_FILE_HELP}")
    report.add_argument(
        "-o", "--output", metavar="OUT", default="report.html", help="default: report.html"
    )
    _add_kl_flags(report)
    _grading.add_flags(report)
    _add_column_flag(report)
    report.set_defaults(run=_report.run)

    info = command("info", "Print the version, instruction set and threads, as JSON.")
    info.set_defaults(run=lambda _: print(json.dumps(rk.build_info(), indent=2)))
    return parser.parse_args(argv)


def _add_kl_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beta", type=float, metavar="B", help="the KL coefficient")
    parser.add_argument("--kl-target", type=float, metavar="T", help="in nats per response")
    parser.add_argument(
        "--factor",
        type=float,
        metavar="F",
        dest="beta_update_factor",
        help="what beta is multiplied or divided by (default 1.5)",
    )


def _add_column_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        type=_rename,
        action="append",
        default=[],
        metavar="NAME=KEY",
        help="read our column NAME from the file's KEY, as in reward=score; may be repeated",
    )


def _rename(text: str) -> tuple[str, str]:
    name, _, key = text.partition("=")
    if not key:
        raise argparse.ArgumentTypeError(f"expected NAME=KEY, as in reward=score, got {text!r}")
    return name, key
