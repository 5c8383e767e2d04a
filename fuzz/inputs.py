"""Fuzzes the input layer: any arguments must give a result or a clear error, and never a crash.

python fuzz/inputs.py SECONDS [FIRST_SEED]

The layer is C++, which gives a Python fuzzer no coverage to steer by, so the arguments are drawn
at random. Run it on the sanitised build, as `make fuzz` does.
"""

import collections
import random
import sys
import time
import warnings
from typing import Any

import ml_dtypes
import numpy as np
import torch

import rlhf_kernels as rk

DTYPES = [*"dfe?bBhHiIlLgDO", ">f8", ">f4", ">i4", "U2", "m8[s]", ml_dtypes.bfloat16]
ODD: list[Any] = [
    None,
    "1",
    b"",
    1j,
    10**400,
    -1,
    2,
    np.nan,
    -np.inf,
    1e300,
    {},
    [],
    [[]],
    np.float16(1),
    object,
]

# Each takes the maker of arguments.
CALLS: list[Any] = [
    lambda m: rk.adaptive_kl_penalized_reward(m.responses(), m(), m(), 0.1, 1.0, mask=m.mask()),
    lambda m: rk.token_kl(m(), m(), mask=m.mask(), estimator="k3"),
    lambda m: rk.sequence_kl(m(), m(), mask=m.mask()),
    lambda m: rk.sequence_lengths(m(), mask=m.mask()),
    lambda m: rk.to_tokens(m.responses(), m(), mask=m.mask()),
    lambda m: rk.token_rewards(m.either(), m(), m(), beta=0.1, mask=m.mask()),
    lambda m: rk.ppo_advantages(m.either(), m(), m(), beta=0.1, mask=m.mask()),
    lambda m: rk.ppo_advantages(m.either(), m(), m(), beta=0.1, values=m(), lam=m.responses()),
    lambda m: rk.gae(m(), m(), bootstrap=m.responses(), mask=m.mask()),
    lambda m: rk.whiten(m.either(), mask=m.mask()),
    lambda m: rk.group_stats(m.responses(), m.responses()),
    lambda m: rk.group_advantages(
        m.responses(), m.responses(), baseline="length_weighted", lengths=m.responses()
    ),
    lambda m: rk.policy_loss(
        m(),
        m(),
        m.either(),
        weights=m.either(),
        ref_log_probs=m(),
        beta=0.1,
        mask=m.mask(),
        objective=m.pick([rk.GSPO(), rk.SAPO(), rk.GMPO(), rk.DPPO()]),
    ),
    lambda m: rk.value_loss(m(), m(), m(), mask=m.mask(), clip=0.1),
    lambda m: rk.bradley_terry_loss(m.responses(), m.responses(), margin=m.responses()),
    lambda m: rk.importance_weights(m(), m(), mask=m.mask(), level="sequence"),
    lambda m: rk.rejection_mask(m(), m(), mask=m.mask(), level="geometric", veto=(0.5, 2)),
    lambda m: rk.mismatch(m(), m(), mask=m.mask()),
    lambda m: rk.discounted_returns(m(), bootstrap=m.responses(), mask=m.mask()),
    lambda m: rk.group_advantages(m.responses(), m.labels(), trajectories=m.labels()),
    lambda m: rk.Turns(m()).sum(m(), trailing=m.pick([False, True])),
    lambda m: (turns := rk.Turns(m())).to_tokens(m() if m.rarely() else turns.last(m())),
    lambda m: rk.Ragged.from_lists(m(), dtype=m.pick([None, int, torch.bfloat16]))[m.responses()],
    lambda m: rk.Ragged.concat([m(), m()]) * m.either(),
    lambda m: rk.log_probs_and_entropy(m(), m.responses(), mask=m.pick([None, m.responses()])),
    lambda m: rk.log_probs_and_entropy(m.logits(), m.ids(), support=m.pick([None, m.ids()])),
    lambda m: rk.exact_kl(m.logits(), m.logits()),
    lambda m: rk.jsd(m.logits(), m.logits(), mask=m.pick([None, m.responses()])),
    lambda m: rk.with_tail(m()),
    lambda m: rk.completion_mask(m(), m.marker(), mask=m.mask()),
    lambda m: rk.span_mask(m(), m.marker(), m.marker(), mask=m.mask(), inside=m.rarely()),
    lambda m: rk.mean(
        m(),
        mask=m.mask(),
        reduction=m.pick(["token_mean", "sequence_mean"]),
        denominator=m.pick([None, rk.denominator(m(), mask=m.mask())]),
    ),
    lambda m: rk.bradley_terry_loss(
        m.responses(), m.responses(), weights=m.responses(), smoothing=0.1
    ),
    lambda m: rk.plan_batches(
        m.lengths(),
        max_tokens=m.pick([1, 100, 1000, 2**62]),
        ranks=m.pick([1, 2, 7, 64]),
        groups=m.pick([None, None, 2, m.labels()]),
        pad_to=m.pick([1, 8, 2**53]),
        attention=m.pick([0, 0.01, 1e300]),
    ),
    lambda m: rk.Ragged.from_lists(m())[:, m.pick([None, -2, 1]) :: m.pick([None, -1, 2**70])],
    lambda m: rk.sequence_sum(rk.Ragged(m.responses(), m.responses())),
    lambda m: rk.Ragged.from_lists(m()).to_padded(),
    lambda m: rk.Ragged.from_padded(m(), m()).tolist(),
]


class Maker:
    """Makes arguments that mostly agree with each other, so that calls reach the kernels."""

    def __init__(self, seed: int) -> None:
        self.source = random.Random(seed)
        self.rows, self.width = self.pick(range(5)), self.pick([0, 1, 2, 7, 9, 33, 513, 17000])
        self.layout = self.pick(range(3))

    def pick(self, options: Any) -> Any:
        return options[self.source.randrange(len(options))]

    def rarely(self) -> bool:
        return bool(self.pick(range(16)) == 15)

    def array(self, *shape: int) -> Any:
        if self.rarely():
            shape = tuple(self.pick(range(4)) for _ in range(self.pick(range(4))))
        array = np.array(
            np.random.default_rng(self.pick(range(9))).random(shape) < self.pick([2, 0.5, 0.99])
        )
        array = array.astype(self.pick(DTYPES if self.rarely() else "fdel"))
        if array.size and array.dtype.kind == "f" and self.rarely():
            array.flat[self.pick(range(array.size))] = self.pick([np.nan, -np.inf, 6e4, -1])
        if array.ndim and array.dtype.kind != "O" and self.rarely():
            moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(shape)
            repeated = np.broadcast_to(array[:1], shape)
            return self.pick(
                [moved, repeated, array[::-1], array[..., ::-1], np.asfortranarray(array)]
            )
        if array.dtype.char in "fdel?" and array.dtype.isnative and self.pick(range(4)) == 3:
            tensor = torch.from_numpy(array)
            return tensor.bfloat16().requires_grad_() if self.pick(range(2)) else tensor
        return array

    def logits(self) -> Any:
        if self.pick(range(2)):
            return self()
        hidden, weight, bias = (
            self.array(self.rows, 3),
            self.array(self.width, 3),
            self.array(self.width),
        )
        return rk.Head(hidden, weight, self.pick([None, bias]), softcap=self.pick([None, 3]))

    def ids(self) -> Any:
        if self.rarely():
            return self()
        shape = self.rows, self.pick([0, 1, 9])
        return np.random.default_rng(self.pick(range(2))).integers(-1, self.width + 1, shape)

    def marker(self) -> Any:
        ids = [self.pick([0, 1, 1]) for _ in range(self.pick([1, 2, 3, 70]))]
        return self.pick(ODD) if self.rarely() else ids

    def lengths(self) -> Any:
        source = np.random.default_rng(self.pick(range(1000)))
        drawn = source.integers(self.pick([2, 100, 1000, 2**62]), size=self.pick(range(80)))
        return self.pick([drawn, drawn, self.responses()])

    def listed(self, array: Any) -> Any:
        items = array.tolist()
        if isinstance(items, list) and items and self.rarely():
            row = self.pick(items)
            target = row if isinstance(row, list) and row and self.pick(range(2)) else items
            target[self.pick(range(len(target)))] = self.pick([*ODD, items, array])
        return items

    def __call__(self) -> Any:
        if self.rarely():
            return self.pick(ODD)
        array, layout = self.array(self.rows, self.width), self.layout
        if layout == 1 and array.ndim:
            apart = [self.array(self.width) for _ in range(self.rows)]
            rows = self.pick([list(array), self.listed(array), apart])
            return collections.deque(rows) if self.rarely() else rows
        if layout == 2:
            rows = rk.Ragged.from_lengths(array.reshape(-1), np.full(self.rows, self.width))
            if isinstance(array, torch.Tensor) and self.pick(range(2)):
                return torch.nested.nested_tensor_from_jagged(
                    rows.values, torch.tensor(rows.offsets)
                )
            return rows
        return array

    def responses(self) -> Any:
        array = self.array(*self.pick([(self.rows,), (self.rows, 1)]))
        return self.pick(ODD) if self.rarely() else self.pick([array, self.listed(array)])

    def labels(self) -> Any:
        pairs = [(self.pick(range(2)), self.pick("ab")) for _ in range(self.rows)]
        return self.pick([pairs, np.arange(self.rows) // 2, self.responses()])

    def either(self) -> Any:
        return self() if self.pick(range(2)) else self.responses()

    def mask(self) -> Any:
        return self() if self.pick(range(2)) else None


def one_input(seed: int) -> str:
    maker = Maker(seed)
    try:
        result = maker.pick(CALLS)(maker)
    except (TypeError, ValueError, IndexError) as error:
        if "incompatible function arguments" in str(error):
            raise
        return type(error).__name__
    first = result[0] if isinstance(result, tuple) else result
    values = first.values if isinstance(first, rk.Ragged) else first
    if isinstance(values, torch.Tensor) and values.requires_grad:
        values = values.values() if values.is_nested else values
        values.sum().backward()  # type: ignore[no-untyped-call]
    return "result"


def main(seconds: int, seed: int = 0) -> None:
    warnings.simplefilter("ignore")
    outcomes: collections.Counter[str] = collections.Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        print(seed, end="\r", flush=True)  # so that a crash leaves its seed behind
        outcomes[one_input(seed)] += 1
        seed += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
