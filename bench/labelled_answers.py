"""Misses, wrong payments and speed on other people's labelled answers, beside math-verify.

A time is the mean of one call for each of a file's distinct pairs that are neither the same text
nor two plain numbers, in the best of three rounds. Ours includes the call itself, which a batch
pays once.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

from math_verify import parse, verify

import rlhf_kernels as rk
from bench.publishing import Record

PLAIN_NUMBER = re.compile(r"-?[\d.]+")
ROUNDS = 3
ECHO_KEYS = ("prompt", "response", "answer")

Pair = tuple[str, str]


def math_verify(answer: str, reference: str) -> bool:
    return bool(verify(parse(f"${reference}$"), parse(f"${answer}$")))


def solved(answer: str, reference: str) -> object:
    return rk.grade([answer], [reference], extract=str)


def tables(files: list[Path], list_disagreements: bool) -> dict[str, list[Record]]:
    logging.disable(logging.CRITICAL)  # math-verify logs each time-out
    found: dict[str, list[Record]] = {}
    for file in files:
        rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
        if "response" not in rows[0]:
            kind, record = "references", _references([str(row["answer"]) for row in rows])
        elif "label" not in rows[0]:
            kind, record = "echoes_paid", _echoes(rows)
        else:
            kind, record = "labelled", _compare(rows, list_disagreements)
        found.setdefault(kind, []).append({"file": file.name, **record})
    return found


def _compare(rows: list[dict[str, Any]], list_disagreements: bool) -> Record:
    """Both graders get the same answers, and math-verify only those that `exact` calls wrong."""
    responses, answers = [row["response"] for row in rows], [str(row["answer"]) for row in rows]
    labels = [bool(row["label"]) for row in rows]
    ours = rk.grade(responses, answers)
    theirs = rk.grade(responses, answers, match="exact", equivalent=math_verify)
    record = {"responses": len(rows), "labelled_right": sum(labels)}
    for side, grades in {"our": ours, "their": theirs}.items():
        verdicts = list(zip(labels, grades.correct.tolist(), strict=True))
        record[f"{side}_rejected"] = verdicts.count((True, 0))
        record[f"{side}_accepted"] = verdicts.count((False, 1))
    pairs = list(zip(ours.extracted, answers, strict=True))
    for label, paid, (answer, reference) in zip(labels, ours.correct, pairs, strict=True):
        if list_disagreements and label != paid:
            print(f"{'rejected' if label else 'accepted'} {answer} ~ {reference}")
    to_read = [
        (answer, reference)
        for answer, reference in dict.fromkeys(pairs)
        if answer and answer != reference and not PLAIN_NUMBER.fullmatch(answer + reference)
    ]
    return record | _speeds(to_read)


def _echoes(rows: list[dict[str, Any]]) -> Record:
    """Responses that only repeat their prompt, so that any payment is one too many."""
    prompts, responses, answers = ([row[key] for row in rows] for key in ECHO_KEYS)
    ways: dict[str, dict[str, Any]] = {
        "by_default": {},
        "with_prompts": {"prompts": prompts},
        "by_value": {"match": "value"},
        "by_math_verify": {"match": "exact", "equivalent": math_verify},
    }
    paid = {way: rk.grade(responses, answers, **one).correct.sum() for way, one in ways.items()}
    return {"responses": len(rows)} | {way: int(count) for way, count in paid.items()}


def _speeds(pairs: list[Pair]) -> Record:
    def microseconds(same: Callable[[str, str], object]) -> float:
        start = perf_counter()
        for pair in pairs:
            same(*pair)
        return 1e6 * (perf_counter() - start) / len(pairs)

    if not pairs:
        return {}
    rounds = [(microseconds(solved), microseconds(math_verify)) for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    return {"timed_pairs": len(pairs), "our_microseconds": ours, "their_microseconds": theirs}


def _references(references: list[str]) -> Record:
    unread = [one for one in references if rk.same_answer("987654321", one) is None]
    respelled = [(other, one) for one in references for other in _respellings(one)]
    changed = [(other, one) for one in references for other in _changed_digits(one)]
    return {
        "references": len(references),
        "not_read": len(unread),
        "respellings": len(respelled),
        "respellings_rejected": sum(not rk.same_answer(*pair) for pair in respelled),
        "changed_digits": len(changed),
        "changed_digits_accepted": sum(bool(rk.same_answer(*pair)) for pair in changed),
    }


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
