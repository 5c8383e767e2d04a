"""A `Head` beside its bare products, full logits, TRL's head and torch's: `make bench-heads`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from trl.kernels import ChunkedLogProbFunction
from trl.kernels.chunked_divergence import ChunkedDivergenceFunction

import rlhf_kernels as rk
from bench import memory, publishing
from bench.publishing import Record
from rlhf_kernels._bench import agreement, data, describing, timing
from rlhf_kernels._bench.limit import LIMIT, LIMITS, PRODUCT, memory_limit
from rlhf_kernels._bench.timing import Call, Calls

POSITIONS, SMALL, LARGE = 2048, (576, 49152), (896, 151936)
EFFORT = timing.Effort(warm_ups=1, rounds=5, sample=0.005, slow=0.1, slow_stride=2)
FULL, UNMASKED, TORCHS = "full logits", "no mask", "`linear_cross_entropy`"


def _head(count: int, sizes: tuple[int, int], learning: int, seed: int = 0) -> list[torch.Tensor]:
    """Hidden states, a weight and tokens. The first `learning` of them require grad."""
    arrays = data.head_and_tokens(count, *sizes, seed)
    # As a model's are, they are in torch's own memory.
    return [torch.tensor(x).requires_grad_(at < learning) for at, x in enumerate(arrays)]


def _step(forward: Callable[[], Any], *parts: torch.Tensor) -> Call:
    """Its results; or the gradients of their sum, if any of `parts` wants one."""
    if not (leaves := [part for part in parts if part.requires_grad]):
        return lambda: tuple(forward())
    return lambda: torch.autograd.grad(torch.stack(tuple(forward())).sum(), leaves)


def _products(hidden: torch.Tensor, weight: torch.Tensor, learning: int) -> Call:
    """Whole, and into memory that is kept. A backward pass first makes the logits again."""
    hidden, weight = hidden.detach(), weight.detach()
    logits, grads = hidden @ weight.T, [torch.zeros_like(hidden), torch.zeros_like(weight)]

    def call() -> None:
        for _ in range(2 if learning else 1):
            torch.mm(hidden, weight.T, out=logits)
        for a, b, out in [(logits, weight, grads[0]), (logits.T, hidden, grads[1])][:learning]:
            torch.mm(a, b, out=out)

    return call


def log_probs(sizes: tuple[int, int], learning: int, count: int = POSITIONS) -> Calls:
    hidden, weight, tokens = _head(count, sizes, learning)
    head = rk.Head(hidden, weight)

    def trls() -> Any:
        options = 1.0, 32768, None, 1.0, ("entropy",), None, None, None  # as its trainers pass them
        return ChunkedLogProbFunction.apply(hidden, weight, None, tokens, *options)[:2]

    forwards: dict[str, Callable[[], Any]] = {
        "ours": lambda: rk.log_probs_and_entropy(head, tokens)
    }
    if sizes == SMALL:
        forwards[FULL] = lambda: rk.log_probs_and_entropy(hidden @ weight.T, tokens)
        forwards["TRL"] = trls
    calls: Calls = {name: _step(forward, hidden, weight) for name, forward in forwards.items()}
    return calls | {PRODUCT: _products(hidden, weight, learning)}


def cross_entropy() -> Calls:
    hidden, weight, tokens = _head(POSITIONS, SMALL, 2)
    head, options = rk.Head(hidden, weight), torch.nn.LinearCrossEntropyOptions()
    torchs = partial(torch.nn.functional.linear_cross_entropy, reduction="none", options=options)
    return {
        "ours": _step(lambda: [-rk.log_probs_and_entropy(head, tokens)[0]], hidden, weight),
        TORCHS: _step(lambda: [torchs(hidden, weight, tokens)], hidden, weight),
    }


def masked() -> Calls:
    hidden, weight, tokens = _head(POSITIONS, SMALL, 2)
    forward = partial(rk.log_probs_and_entropy, rk.Head(hidden, weight), tokens)
    half = torch.arange(POSITIONS) % 256 < 128
    return {
        "ours": _step(partial(forward, mask=half), hidden, weight),
        UNMASKED: _step(forward, hidden, weight),
    }


def divergence(beta: float) -> Calls:
    student, teacher = (_head(POSITIONS, SMALL, n, n)[:2] for n in (2, 0))
    ours: Any = rk.exact_kl if beta == 1 else partial(rk.jsd, mix=beta)
    arguments = *student, None, *teacher, None, beta, 1.0, 1.0, None, 1.0, None, None
    return {
        "ours": _step(lambda: [ours(rk.Head(*student), rk.Head(*teacher))], *student),
        "TRL": _step(lambda: ChunkedDivergenceFunction.apply(*arguments)[:1], *student),
    }


def jsd_of_arrays() -> Calls:
    logits = data.logits_and_tokens(512)[0]
    ref = logits[::-1].copy()
    return {"ours": lambda: rk.jsd(logits, ref), LIMIT: memory_limit([logits, ref])}


ROWS: dict[str, Callable[[], Calls]] = {
    **{
        f"{title}, {sizes[0]} x {sizes[1]:,}": partial(log_probs, sizes, learning)
        for sizes in (SMALL, LARGE)
        for title, learning in [("forward", 0), ("with backward", 2), ("frozen weight", 1)]
    },
    "with backward, 64 positions": partial(log_probs, SMALL, 2, 64),
    "log-probs alone, with backward": cross_entropy,
    "half masked, with backward": masked,
    "`exact_kl` of two heads, with backward": partial(divergence, 1.0),
    "`jsd` of two heads, with backward": partial(divergence, 0.5),
    "`jsd` of two arrays, 512 x 151,936": jsd_of_arrays,
}


def _speed(title: str) -> Record:
    print(title, file=sys.stderr)
    calls = ROWS[title]()
    agreement.check_peers(calls, calls.keys() - {"ours", UNMASKED, *LIMITS})
    samples = timing.in_turn(calls, EFFORT)
    ours = samples.pop("ours")
    ratios = {name: timing.ratio(samples[name], ours).median for name in sorted(samples)}
    return {"workload": title, "seconds": timing.median(ours), "against": ratios}


def _beyond_gradients(build: Callable[[], Calls], contender: str) -> int:
    call: Any = build()[contender]
    rise, gradients = memory.rise(call)
    return rise - sum(x.nbytes for x in gradients)


def _alone(count: int) -> Calls:
    hidden, weight, tokens = _head(count, SMALL, 2)
    head = rk.Head(hidden, weight)
    return {"ours": _step(lambda: rk.log_probs_and_entropy(head, tokens), hidden, weight)}


MEMORY: dict[str, tuple[Callable[[], Calls], str]] = {
    "a head": (partial(_alone, POSITIONS), "ours"),
    "a head, ten times the positions": (partial(_alone, 10 * POSITIONS), "ours"),
    "full logits": (partial(log_probs, SMALL, 2), FULL),
    "TRL's head": (partial(log_probs, SMALL, 2), "TRL"),
    "`jsd` of two heads": (partial(divergence, 0.5), "ours"),
    "TRL's JSD": (partial(divergence, 0.5), "TRL"),
}


def _memory(title: str) -> Record:
    megabytes = memory.in_a_fresh_process(partial(_beyond_gradients, *MEMORY[title]))
    return {"workload": title, "megabytes": megabytes}


def main() -> None:
    parser = publishing.parser(__doc__)
    parser.add_argument("--only", default="", help="the rows whose titles hold this text")
    flags = parser.parse_args()
    tables = {
        "speed": [_speed(title) for title in ROWS if flags.only in title],
        "memory": [_memory(title) for title in MEMORY if flags.only in title],
    }
    machine = describing.machine(torch, sys.modules["trl"])
    publishing.show("heads", machine, tables, publish=flags.publish and not flags.only)


if __name__ == "__main__":
    main()
