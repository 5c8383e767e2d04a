"""Padded batches under verl's column names: the real rollouts, and awkward generated ones."""

import json
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).parents[2]


def read_examples(name):
    return [json.loads(line) for line in (ROOT / "examples" / name).read_text().splitlines()]


def real():
    """Return the tensors and the group labels of examples/sentiment.jsonl."""
    rows = read_examples("sentiment.jsonl")

    def padded(rows):
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)

    columns = {
        "old_log_probs": "log_probs_policy",
        "ref_log_prob": "log_probs_reference",
        "log_probs": "log_probs_updated",
        "values": "values",
    }
    tensors = {name: padded([row[key] for row in rows]) for name, key in columns.items()}
    tensors["response_mask"] = padded([[1] * len(row["values"]) for row in rows])
    tensors["token_level_scores"] = padded(
        [[0.0] * (len(row["values"]) - 1) + [row["reward"]] for row in rows]
    )
    tensors["reward_baselines"] = torch.tensor([row["values"][0] for row in rows])
    return tensors, np.array([row["prompt_id"] for row in rows], dtype=object)


def generated(seed, width=45, dtype=torch.float32):
    """Shuffled groups of 1 to 9, with holes, empty rows, junk padding and excluded scores."""
    rng = np.random.default_rng(seed)
    sizes = [1, 1, 2, 3, 4, 5, 7, 9]
    uids = np.repeat([f"prompt-{group}" for group in range(len(sizes))], sizes)
    rows = len(uids)
    lengths = rng.integers(2, width + 1, rows)
    mask = (np.arange(width) < lengths[:, None]) & (rng.random((rows, width)) < 0.75)
    mask[:, 0] = True
    mask[[1, -1, -2]] = False
    mask[[0, 5, -3], lengths[[0, 5, -3]] - 1] = False
    mask[-4, : width // 2] = False
    scores = np.zeros((rows, width))
    scores[np.arange(rows), lengths - 1] = rng.normal(0, 2, rows)
    old = -rng.exponential(2, (rows, width))
    ref = old + rng.normal(0, 0.3, old.shape)
    ref[2:6, 0] = old[2:6, 0] + [3, 25, -12, -25]  # k3 past verl's clamp, on either side
    floats = {
        "token_level_scores": scores,
        "old_log_probs": old,
        "ref_log_prob": ref,
        "log_probs": old + rng.normal(0, 0.7, old.shape),
        "values": rng.normal(0, 1, old.shape),
        "reward_baselines": rng.normal(0, 1, rows),
    }
    order = rng.permutation(rows)
    tensors = {name: torch.tensor(array[order], dtype=dtype) for name, array in floats.items()}
    tensors["response_mask"] = torch.tensor(mask[order], dtype=torch.int64)
    return tensors, uids[order].astype(object)
