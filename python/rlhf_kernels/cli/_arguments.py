"""The commands and their flags."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Sequence

import rlhf_kernels as rk
from rlhf_kernels._grading.extract.formats import TAGS
from rlhf_kernels._grading.grader import EXTRACTS, MATCHES
from rlhf_kernels.cli import _bench, _commands

_FILE_HELP = "JSON Lines, JSON, CSV, TSV or Parquet, also gzipped; - is standard input"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="rlhf-kernels",
        description="Shape, score and inspect files of RLHF rollouts, and time the kernels.",
    )
    parser.add_argument("--version", action="version", version=rk.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        # An abbreviation would stop working on the day that a similar flag is added.
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(run=run)
        return own

    summary = "Print the KL-penalised rewards and the next beta, as JSON."
    _add_reading_flags(shape := command("shape", _commands.shape, summary))
    _add_kl_flags(shape)

    summary = "Write each response's group advantage, as JSON Lines."
    _add_reading_flags(advantages := command("advantages", _commands.advantages, summary))
    advantages.add_argument("-o", "--output", metavar="OUT", help="default: standard output")
    _add_grading_flags(advantages)

    summary = "Print pass@k and majority accuracy, with their intervals."
    _add_reading_flags(evaluate := command("eval", _commands.evaluate, summary), many=True)
    evaluate.add_argument(
        "--k", type=_counts, metavar="1,8", help="default: 1, 8 and the responses per prompt"
    )
    evaluate.add_argument("--by", metavar="KEY", help="a row for each value, such as a data set")
    evaluate.add_argument("--json", action="store_true", help="print JSON, not a table")
    _add_grading_flags(evaluate)

    summary = "Show on one HTML page whether a run is healthy, from its rollouts or its log."
    _add_reading_flags(report := command("report", _commands.report, summary), many=True)
    report.add_argument(
        "-o", "--output", metavar="OUT", default="report.html", help="default: report.html"
    )
    report.add_argument(
        "--metric", action="append", default=[], metavar="KEY", help="also plot it; may be repeated"
    )
    report.add_argument("--by", metavar="KEY", help="a line for each value, such as a data set")
    _add_kl_flags(report)
    _add_grading_flags(report)

    summary = "Time the kernels beside the memory limit, NumPy and torch."
    bench = command("bench", _bench.run, summary)
    bench.add_argument(
        "--quick", action="store_true", help="small batches: seconds, and under 1 GB"
    )
    bench.add_argument("--json", action="store_true", help="print JSON, not a table")

    summary = "Print the version, instruction set and threads, as JSON."
    command("info", lambda _: print(json.dumps(rk.build_info(), indent=2)), summary)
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


def _add_grading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--think-prefilled",
        action="store_true",
        help="each response starts inside its thinking, though its prompt does not show it",
    )
    parser.add_argument(
        "--match",
        choices=MATCHES,
        default="solved",
        help="ask for the value worked out (default), the value in any form, or the exact text",
    )
    parser.add_argument(
        "--extract",
        choices=EXTRACTS,
        default="line",
        help="take the last statement of an answer (default), or only <answer> or a box",
    )
    parser.add_argument(
        "--format",
        choices=tuple(TAGS),
        default="think_answer",
        help="well formed is <think> then <answer> (default), or <think> then any text",
    )
    parser.add_argument(
        "--rtol", type=float, default=0.0, metavar="R", help="a number's relative tolerance"
    )


def _add_reading_flags(parser: argparse.ArgumentParser, *, many: bool = False) -> None:
    if many:
        parser.add_argument("files", metavar="FILE", nargs="+", help=f"a folder, or {_FILE_HELP}")
    else:
        parser.add_argument("file", metavar="FILE", help=_FILE_HELP)
    parser.add_argument(
        "--column",
        type=_rename,
        action="append",
        default=[],
        metavar="NAME=KEY",
        help="read our column NAME from the file's KEY, as in reward=info.score; may be repeated",
    )


def _rename(text: str) -> tuple[str, str]:
    name, equals, key = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=KEY, as in reward=score, got {text!r}")
    return name, key


def _counts(text: str) -> list[int]:
    counts = [int(part) if part.strip().isdecimal() else 0 for part in text.split(",")]
    if min(counts) < 1:
        raise argparse.ArgumentTypeError(f"expected whole numbers from 1, as in 1,8, got {text!r}")
    return counts
