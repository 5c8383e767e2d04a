"""What the training examples share: flags, sampling, and the record of a run."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from plot_runs import METRICS_FILE, plot_runs
from torch import Tensor

import rlhf_kernels as rk

ROLLOUTS_FILE = "rollouts.jsonl"


def flag_parser(description: str, *, steps: int, out: str) -> argparse.ArgumentParser:
    """With the flags that every example has."""

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
        return int(text)

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=count, default=steps, help="batches to train on")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(out))
    return parser


def sample_tokens(logits: Tensor) -> Tensor:
    """Draw one token from each row of `[..., V]` logits, at temperature 1."""
    # torch.multinomial draws V random numbers per row, which is slow for a real vocabulary.
    cumulative = logits.softmax(-1).cumsum(-1)
    total = cumulative[..., -1:]
    return torch.searchsorted(cumulative, torch.rand_like(total) * total).squeeze(-1)


class RunLog:
    """Writes a run's rollouts and metrics as it goes, and its plot at the end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for name in (ROLLOUTS_FILE, METRICS_FILE):
            (folder / name).unlink(missing_ok=True)

    def add_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        self._append(METRICS_FILE, [{"step": step, **metrics}])

    def add_rollouts(
        self,
        step: int,
        mask: Tensor,
        per_response: Mapping[str, Sequence[object]],
        per_token: Mapping[str, Tensor],
    ) -> None:
        # The responses to one prompt in one step form a group.
        ids = [f"{step}:{prompt}" for prompt in per_response["prompt"]]
        columns = {"step": [step] * len(ids), "prompt_id": ids, **per_response}
        for name, padded in per_token.items():
            columns[name] = rk.Ragged.from_padded(padded, mask).tolist()
        rows = zip(*columns.values(), strict=True)
        self._append(ROLLOUTS_FILE, [dict(zip(columns, row, strict=True)) for row in rows])

    def finish(self) -> None:
        plot = self.folder / "curves.png"
        plot_runs([self.folder], plot)
        names = [name for name in (ROLLOUTS_FILE, METRICS_FILE) if (self.folder / name).exists()]
        print(f"Wrote {', '.join(names)} and {plot.name} to {self.folder}")

    def _append(self, name: str, rows: Sequence[Mapping[str, object]]) -> None:
        with (self.folder / name).open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
