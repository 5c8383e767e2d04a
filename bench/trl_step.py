"""A real `GRPOTrainer` step on the CPU, with and without the TRL adapter: `make bench-heads`.

One trainer takes the same step again and again, with a learning rate of 0 and one seed. After a
first step, which allocates the optimiser's state, the adapter is off and on in turn.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from typing import Any

import torch
import trl
from datasets import Dataset  # type: ignore[import-untyped]
from transformers import PrinterCallback, TrainerCallback

from bench import memory, publishing
from rlhf_kernels._bench import describing
from rlhf_kernels.integrations import trl as adapter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS = 4
PROMPT = [{"role": "user", "content": "A shop sells pens at 35 cents each. What do 17 cost?"}]


def _words(completions: list[Any], **_: Any) -> list[float]:
    return [float(len(set(completion[0]["content"].split()))) for completion in completions]


class Alternate(TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.steps: list[dict[str, float]] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        (adapter.uninstall if len(self.steps) % 2 else adapter.install)()
        torch.manual_seed(0)
        memory.forget_peak()
        self._start = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        seconds = time.perf_counter() - self._start
        self.steps.append({"seconds": seconds, "megabytes": memory.status("VmHWM") / 1e6})


def main() -> None:
    flags, timer = publishing.parser(__doc__).parse_args(), Alternate()
    with tempfile.TemporaryDirectory() as folder:
        settings = trl.GRPOConfig(
            output_dir=folder,
            use_cpu=True,
            bf16=False,
            learning_rate=0.0,
            max_steps=1 + 2 * ROUNDS,
            max_completion_length=128,
            logging_steps=1,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        data = Dataset.from_dict({"prompt": [PROMPT]})
        trainer = trl.GRPOTrainer(MODEL, _words, settings, train_dataset=data, callbacks=[timer])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    steps = [own | log for own, log in zip(timer.steps, trainer.state.log_history, strict=False)]
    records = []
    for name in ("seconds", "megabytes", "loss", "grad_norm", "completions/mean_length"):
        both = [[step[name] for step in steps[first::2]] for first in (1, 2)]
        ratios = " ".join(f"{a / b:.3f}" for a, b in zip(*both, strict=True))
        theirs, ours = map(statistics.median, both)
        records.append({"figure": name, "theirs": theirs, "ours": ours, "ratio_by_round": ratios})
    machine = describing.machine(torch, trl)
    publishing.show("trl_step", machine, {"step": records}, publish=flags.publish)


if __name__ == "__main__":
    main()
