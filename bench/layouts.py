"""Workloads in the forms that real runs have: masks with holes, lists of rows, jagged tensors."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import rlhf_kernels as rk
from bench import peers_numba
from rlhf_kernels._bench import data, workloads
from rlhf_kernels._bench.data import Batch, Lengths
from rlhf_kernels._bench.timing import Call, Calls


def masked_kl(lengths: Lengths, turn: int | None) -> Calls:
    batch, keep = Batch(lengths, 2), data.mask(lengths, turn)
    return workloads.packed_kl(None, batch, keep) | {
        "no mask": workloads.packed_kl(None, batch)["ours"],
        "Numba": partial(peers_numba.masked_k1, *batch.arrays, keep, batch.offsets),
    }


def masked(kernel: Callable[..., Any], lengths: Lengths, turn: int | None) -> Calls:
    batch = Batch(lengths, 3)
    call = partial(kernel, batch.rewards, *batch.rows)
    mask = batch.rows[0].with_values(data.mask(lengths, turn))
    return {"ours": partial(call, mask=mask), "no mask": call}


def listed(lengths: Lengths, as_tensors: bool) -> Calls:
    packed = Batch(lengths, 2).rows
    p, q = (_apart(rows, as_tensors) for rows in packed)
    return {
        "ours": lambda: rk.sequence_kl(p, q),
        "packed": lambda: rk.sequence_kl(*packed),
        "Python loop": lambda: [(a - b).sum() for a, b in zip(p, q)],  # noqa: B905
    }


def jagged(lengths: Lengths) -> Calls:
    packed = Batch(lengths, 2).rows
    offsets = torch.tensor(packed[0].offsets)
    p, q = (_jagged(rows, offsets) for rows in packed)
    return {
        "ours": lambda: rk.token_kl(p, q, estimator="k3").values(),
        "packed": lambda: rk.token_kl(*packed, estimator="k3"),
        "torch": lambda: ((u := q - p).exp() - 1 - u).values(),
    }


def from_padded(lengths: Lengths) -> Calls:
    batch = Batch(lengths, 1)
    padded, mask = torch.from_numpy(batch.padded[0]), torch.from_numpy(batch.valid).long()
    return {
        "ours": lambda: rk.Ragged.from_padded(padded, mask),
        "torch": lambda: padded[mask.bool()],
    }


def to_padded(lengths: Lengths) -> Calls:
    (rows,) = data.packed([torch.from_numpy(data.log_probs(lengths.sum(), 1)[0])], lengths)
    pieces = rows.values.split(lengths.tolist())
    return {
        "ours": lambda: rows.to_padded()[0],
        "torch": lambda: torch.nn.utils.rnn.pad_sequence(pieces, batch_first=True),
    }


def _apart(rows: rk.Ragged, as_tensors: bool) -> list[Any]:
    """Each row in an allocation of its own, as a sampler leaves them."""
    copy: Callable[[Any], Any] = torch.tensor if as_tensors else np.array
    return [copy(rows[row]) for row in range(len(rows))]


def _jagged(rows: rk.Ragged, offsets: torch.Tensor) -> Any:
    return torch.nested.nested_tensor_from_jagged(torch.from_numpy(rows.values), offsets)


def _padded(rows: rk.Ragged) -> Call:
    # Copied, because pages of zeros that were never written take no memory and no time to read.
    return partial(rk.Ragged.from_padded, *map(np.array, rows.to_padded()))


def _with_turns(rows: rk.Ragged) -> Call:
    mask = rk.Ragged(data.mask(rows.lengths, 40), rows.offsets)
    return partial(rk.sequence_sum, rows, mask=mask)


# From a batch, a call on it in that layout.
LAYOUTS: dict[str, Callable[[rk.Ragged], Call]] = {
    "turns of 40": _with_turns,
    "a list of arrays": lambda rows: partial(rk.sequence_sum, _apart(rows, False)),
    "a list of tensors": lambda rows: partial(rk.sequence_sum, _apart(rows, True)),
    "another sequence": lambda rows: partial(rk.sequence_sum, deque[Any](_apart(rows, False))),
    "jagged": lambda rows: partial(rk.sequence_sum, _jagged(rows, torch.tensor(rows.offsets))),
    "`from_padded`": _padded,
    "`to_padded`": lambda rows: rows.to_padded,
}


def repeated_batch(layout: str, times: int) -> Call:
    """A call on `times` copies of a batch of 2,048 responses, end to end."""
    lengths = data.log_normal(2048)
    values = np.tile(data.log_probs(lengths.sum(), 1)[0], times)
    return LAYOUTS[layout](rk.Ragged.from_lengths(values, np.tile(lengths, times)))


def growth(layout: str) -> Calls:
    # Ten different tenths, because a single one would stay in the cache.
    tenths = [repeated_batch(layout, 1) for _ in range(10)]
    return {"ours": repeated_batch(layout, 10), "ten tenths": lambda: [call() for call in tenths]}
