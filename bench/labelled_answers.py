"""Misses, wrong payments and speed on other people's labelled answers, beside math-verify."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

from math_verify import parse, verify
from tabulate import tabulate

import rlhf_kernels as rk

PLAIN_NUMBER = re.compile(r"-?[\d.]+")
ROUNDS = 3
ECHO_KEYS = ("prompt", "response", "answer")
HEADERS = ["file", "right", "missed", "by math-verify", "paid against the label", "by math-verify"]
HEADERS += ["pairs to read", "µs a pair", "math-verify", "ratio"]

Pair = tuple[str, str]


def math_verify(answer: str, reference: str) -> bool:
    return bool(verify(parse(f"${reference}$"), parse(f"${answer}$")))


def solved(answer: str, reference: str) -> object:
    return rk.grade([answer], [reference], extract=str)


def report(files: list[Path], list_disagreements: bool) -> None:
    logging.disable(logging.CRITICAL)  # math-verify logs each time-out
    table, notes = [], []
    for file in files:
        rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
        if "response" not in rows[0]:
            notes.append(_references(file.name, [str(row["answer"]) for row in rows]))
            continue
        if "label" not in rows[0]:
            notes.append(_echoes(file.name, rows))
            continue
        line, disagreements = _compare(rows)
        table.append([file.name, *line])
        if list_disagreements:
            notes += [f"{file.name}: {one}" for one in disagreements]
    print(tabulate(table, HEADERS, "github", floatfmt=",.0f", intfmt=","), *notes, sep="\n")


def _compare(rows: list[dict[str, Any]]) -> tuple[list[Any], list[str]]:
    """Both graders get the same answers, and math-verify only those that `exact` calls wrong."""
    responses, answers = [row["response"] for row in rows], [str(row["answer"]) for row in rows]
    labels = [bool(row["label"]) for row in rows]
    ours = rk.grade(responses, answers)
    theirs = rk.grade(responses, answers, match="exact", equivalent=math_verify)
    counts = [
        sum(label == is_right != paid for label, paid in zip(labels, one.correct, strict=True))
        for is_right in (True, False)
        for one in (ours, theirs)
    ]
    pairs = list(zip(ours.extracted, answers, strict=True))
    disagreements = [
        f"{'missed' if label else 'paid'} {answer} ~ {reference}"
        for label, paid, (answer, reference) in zip(labels, ours.correct, pairs, strict=True)
        if label != paid
    ]
    to_read = [
        (answer, reference)
        for answer, reference in dict.fromkeys(pairs)
        if answer and answer != reference and not PLAIN_NUMBER.fullmatch(answer + reference)
    ]
    return [sum(labels), *counts, len(to_read), *_speeds(to_read)], disagreements


def _echoes(name: str, rows: list[dict[str, Any]]) -> str:
    """Responses that only repeat their prompt, so that any payment is one too many."""
    prompts, responses, answers = ([row[key] for row in rows] for key in ECHO_KEYS)
    ways: dict[str, dict[str, Any]] = {
        "by default": {},
        "with prompts": {"prompts": prompts},
        "by value": {"match": "value"},
        "by math-verify": {"match": "exact", "equivalent": math_verify},
    }
    paid = {way: rk.grade(responses, answers, **one).correct.sum() for way, one in ways.items()}
    return f"{name}: of {len(rows):,}, paid " + ", ".join(
        f"{n:.0f} {way}" for way, n in paid.items()
    )


def _speeds(pairs: list[Pair]) -> list[float]:
    """The mean time of a call for each grader, in its best round, and their ratio."""

    def microseconds(same: Callable[[str, str], object]) -> float:
        start = perf_counter()
        for pair in pairs:
            same(*pair)
        return 1e6 * (perf_counter() - start) / len(pairs)

    if not pairs:
        return []
    rounds = [(microseconds(solved), microseconds(math_verify)) for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    return [ours, theirs, theirs / ours]


def _references(name: str, references: list[str]) -> str:
    unread = [one for one in references if rk.same_answer("987654321", one) is None]
    respelled = [(other, one) for one in references for other in _respellings(one)]
    changed = [(other, one) for one in references for other in _changed_digits(one)]
    missed = [pair for pair in respelled if not rk.same_answer(*pair)]
    paid = [pair for pair in changed if rk.same_answer(*pair)]
    return (
        f"{name}: of {len(references):,} references, {len(unread)} are not read {unread[:20]}; "
        f"{len(missed)} of {len(respelled):,} respellings are missed {missed[:20]}; "
        f"{len(paid)} of {len(changed):,} changes of one digit are paid {paid[:20]}"
    )


def _respellings(text: str) -> set[str]:
    unsized = text.replace(r"\left", "").replace(r"\right", "")
    return {
        f"The answer is ${text.removesuffix('.')}$.",
        re.sub(r"\\[dt]?frac", r"\\dfrac", text),
        unsized,
        unsized.replace("(", r"\left(").replace(")", r"\right)"),
        re.sub(r" ?([-+=]) ?", r" \1 ", text),
        re.sub(r"(?<![A-Za-z\\]) |(?<!\\) (?![A-Za-z])", "", text),
        re.sub(r"\\frac\{(\d+)\}\{(\d+)\}$", r" \1/\2", text),
        re.sub(r"\\sqrt\{(\d+)\}", r"√\1", text).replace(r"\pi", "π").replace(r"\infty", "∞"),
        text.replace(r"^\circ", "°").replace(r"\text", r"\mathrm").replace("pmatrix", "bmatrix"),
    } - {text}


def _changed_digits(text: str) -> Iterator[str]:
    for digit in re.finditer("[0-9]", text):
        yield text[: digit.start()] + str(int(digit[0]) % 9 + 1) + text[digit.end() :]
