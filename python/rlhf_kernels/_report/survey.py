"""One pass over the files of a report. It keeps a few numbers a response, and no tokens."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._grading.formats import TAGS, first_fault
from rlhf_kernels._rollouts import scores
from rlhf_kernels._rollouts.chunk import Chunk
from rlhf_kernels._rollouts.grader import Grader, grade_is_reward, is_gradable

CLIP = rk.PPOClip()
RATIO_EDGES = np.linspace(0.5, 1.5, 51)
EXTREMES_KEPT = 3
# A title, the quantity, and the sign that puts the most extreme last.
EXTREMES = (
    ("Highest reward", "reward", 1),
    ("Lowest reward", "reward", -1),
    ("Highest KL", "kl", 1),
)

_TEXT_SHOWN = 2000


@dataclass(frozen=True)
class Sample:
    place: str
    reward: float
    kl: float
    prompt: str | None
    response: str | None


class Survey:
    def __init__(self, grader: Grader) -> None:
        self.count = 0
        self.padding = 0
        self.settings: dict[str, float] = {}
        self.was_graded = False
        self.ratio_counts = np.zeros(len(RATIO_EDGES) - 1, np.int64)
        self.ratios_outside = 0
        self.formats: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.uses_tags = False
        self.extremes: dict[str, list[Sample]] = {title: [] for title, _, _ in EXTREMES}
        self.grader = grader
        self.groups = scores.Groups()
        self._parts: list[dict[str, NDArray[Any]]] = []

    def column(self, name: str) -> NDArray[Any]:
        """The step, reward or kl of every response, NaN where unknown, or its group."""
        return np.concatenate([part[name] for part in self._parts])

    def add(self, rows: Chunk, file: str) -> None:
        chunk = scores.without_padding(rows)
        self.padding += rows.size - chunk.size
        columns, unknown = chunk.columns, np.full(chunk.size, np.nan)
        has_policy = "log_probs_policy" in columns
        part = {
            "step": columns.get("step", unknown),
            "reward": columns.get("reward", unknown),
            "kl": scores.response_kl(chunk)
            if has_policy and "log_probs_reference" in columns
            else unknown,
            "group": self.groups.of(chunk, file),
        }
        if "response" in columns:
            correct = self._grade(chunk)
            if grade_is_reward(chunk):
                part["reward"], self.was_graded = correct, True
        if has_policy and "log_probs_updated" in columns:
            self._count_ratios(columns["log_probs_updated"], columns["log_probs_policy"])
        self._keep_extremes(chunk, part)
        self._parts.append(part)
        self.count += chunk.size
        self.settings.update(chunk.settings)

    def _grade(self, chunk: Chunk) -> NDArray[np.float64]:
        texts = self.grader.responses(chunk)
        grades = self.grader.grade(chunk, texts)
        if is_gradable(chunk):
            self.statuses.update(grades.status)
        format = self.grader.format
        for text, well_formed in zip(texts, grades.well_formed, strict=True):
            self.uses_tags = self.uses_tags or any(tag in text for tag in TAGS[format])
            self.formats["well formed" if well_formed else first_fault(text, format)] += 1
        return grades.correct

    def _count_ratios(self, updated: rk.Ragged, policy: rk.Ragged) -> None:
        ratios = rk.importance_weights(updated, policy).values
        self.ratios_outside += int(((ratios < 1 - CLIP.low) | (ratios > 1 + CLIP.high)).sum())
        self.ratio_counts += np.histogram(ratios.clip(*RATIO_EDGES[[0, -1]]), RATIO_EDGES)[0]

    def _keep_extremes(self, chunk: Chunk, part: dict[str, NDArray[Any]]) -> None:
        def text(name: str, row: int) -> str | None:
            return _shorten(chunk.columns[name][row]) if name in chunk.columns else None

        for title, name, sign in EXTREMES:
            rows = np.argsort(-sign * part[name], kind="stable")[:EXTREMES_KEPT]
            samples = self.extremes[title] + [
                Sample(
                    chunk.place(row),
                    float(part["reward"][row]),
                    float(part["kl"][row]),
                    text("prompt", row),
                    text("response", row),
                )
                for row in rows[~np.isnan(part[name][rows])]
            ]
            order = np.argsort([-sign * getattr(one, name) for one in samples], kind="stable")
            self.extremes[title] = [samples[index] for index in order[:EXTREMES_KEPT]]


def _shorten(text: str | None) -> str | None:
    """Keep both ends: the answer is at the end."""
    if text is None or len(text) <= _TEXT_SHOWN:
        return text
    half, cut = _TEXT_SHOWN // 2, len(text) - _TEXT_SHOWN
    return f"{text[:half]}\n[{cut:,} characters left out]\n{text[-half:]}"
