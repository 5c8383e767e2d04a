"""A real `GRPOTrainer` step on the CPU, with and without the TRL adapter: `make bench-heads`."""

from __future__ import annotations

import statistics
import tempfile
from functools import partial
from typing import Any

from datasets import Dataset  # type: ignore[import-untyped]
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from bench import memory
from rlhf_kernels._bench.describing import table
from rlhf_kernels.integrations import trl as adapter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS = 3
QUESTION = "A shop sells pens at {} cents each. Explain step by step what 17 of them cost."


def _words(completions: list[Any], **_: Any) -> list[float]:
    return [float(len(set(completion[0]["content"].split()))) for completion in completions]


def _step(installed: bool) -> dict[str, float]:
    """The first of a process, which is the one whose loss can be compared."""
    if installed:
        adapter.install()
    with tempfile.TemporaryDirectory() as folder:
        settings = GRPOConfig(
            output_dir=folder,
            use_cpu=True,
            bf16=False,
            max_steps=1,
            max_completion_length=128,
            logging_steps=1,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        prompts = [[{"role": "user", "content": QUESTION.format(price)}] for price in (12, 35)]
        trainer = GRPOTrainer(
            model=MODEL,
            reward_funcs=_words,
            args=settings,
            train_dataset=Dataset.from_dict({"prompt": prompts}),
        )
        trainer.remove_callback(PrinterCallback)
        seconds = trainer.train().metrics["train_runtime"]
    log = trainer.state.log_history[0]
    found = {name: log[name] for name in ("loss", "grad_norm", "entropy")}
    return {"seconds": seconds, "peak MB": memory.status("VmHWM") / 1e6, **found}


def main() -> None:
    rounds = [
        [memory.in_a_fresh_process(partial(_step, installed)) for installed in (False, True)]
        for _ in range(ROUNDS)
    ]
    lines = []
    for name in rounds[0][0]:
        both = [[each[side][name] for each in rounds] for side in (0, 1)]
        ratio = statistics.median(a / b for a, b in zip(*both, strict=True))
        lines.append([name, *(f"{statistics.median(x):.6g}" for x in both), f"{ratio:.3f}"])
    print(table(lines, ["GRPO step", "TRL", "with the adapter", "ratio"]))


if __name__ == "__main__":
    main()
