"""The flags of every command that grades."""

from __future__ import annotations

import argparse

from rlhf_kernels._analysis.grades import Grader
from rlhf_kernels._grading.extract.formats import TAGS
from rlhf_kernels._grading.grader import EXTRACTS, MATCHES


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--think-prefilled",
        action="store_true",
        help="the prompt ended with <think>, so each response starts inside it",
    )
    parser.add_argument(
        "--match",
        choices=MATCHES,
        default="value",
        help="compare answers by value (default), or as plain numbers and exact text",
    )
    parser.add_argument(
        "--extract",
        choices=EXTRACTS,
        default="tags",
        help="find the answer in <answer> or a box (default), or also on a line like '#### 18'",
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


def grader(flags: argparse.Namespace) -> Grader:
    return Grader(flags.think_prefilled, flags.match, flags.extract, flags.format, flags.rtol)
