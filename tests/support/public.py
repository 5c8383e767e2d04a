"""The package's public names, and one value of each public class.

Run by a release's own Python, this writes that release's samples:

    python tests/support/public.py tests/released/COMMIT
"""

import contextlib
import importlib
import inspect
import io
import json
import pickle
import re
import sys
import tempfile
from pathlib import Path

import torch

import rlhf_kernels as rk
from rlhf_kernels.cli import main

MODULES = [
    "rlhf_kernels",
    "rlhf_kernels.distributed",
    *(f"rlhf_kernels.integrations.{name}" for name in ("openrlhf", "slime", "trl", "verl")),
]
COMMANDS = ["shape", "advantages", "eval", "report", "bench", "info"]
ROWS, REF = [[-1.0, -0.5], [], [-2.0]], [[-1.25, -1.0], [], [-1.5]]


def names():
    """Each public name, with the methods and properties that we define."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", (value := getattr(module, name))
            for owner in value.__mro__ if inspect.isclass(value) else ():
                for member, raw in vars(owner).items():
                    is_code = inspect.isfunction(raw) or isinstance(raw, (classmethod, property))
                    if is_code and member[0] != "_" and owner.__module__.startswith("rlhf_kernels"):
                        yield f"{name}.{member}", getattr(value, member)


def parameters(value):
    """As a signature shows them, without their types: "x", "*", "mask=None"."""
    if inspect.isclass(value) and issubclass(value, dict):
        return ["*", *value.__annotations__]
    found = []
    for each in inspect.signature(value).parameters.values() if callable(value) else ():
        if each.kind is each.KEYWORD_ONLY and "*" not in found:
            found.append("*")
        found.append(str(each.replace(annotation=each.empty)))
    return found


def flags(command):
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return sorted(set(re.findall(r"(?:^  |, )(--?[a-z][a-z-]*)", usage.getvalue(), re.M)))


def interface():
    found = {name: parameters(value) for name, value in names()}
    return found | {f"rlhf-kernels {command}": ["*", *flags(command)] for command in COMMANDS}


def samples():
    with tempfile.TemporaryDirectory() as folder:
        row = {"response": [{"role": "assistant", "content": "a"}], "ground_truth": ["1", "2"]}
        (path := Path(folder, "run.jsonl")).write_text(json.dumps(row | {"reward": 1}))
        rollouts = rk.read_rollouts(path)
    values = [
        rk.Ragged.from_lists(ROWS),
        rk.Turns([[1, 0, 1], [], [0, 1]]),
        rk.Moments(3, 2.0, 2.0),
        rk.token_rewards([1, 2, 3], ROWS, REF, beta=0.5),
        rk.gae(ROWS, REF),
        rk.ppo_advantages([1, 2, 3], ROWS, REF, beta=0.5),
        rk.value_loss(ROWS, None, REF),
        rk.plan_batches([3, 1, 2], max_tokens=3, ranks=2),
        rk.group_stats([1, 0, 1, 1], 2),
        rk.log_probs_and_entropy([[0.0, float("-inf")]], [0]),
        rk.Head([[1.0]], [[2.0], [3.0]], scale=0.5),
        rk.grade([r"\boxed{6}"], [6]),
        *(rk.PPOClip(0.1, 0.3, 2.0), rk.GSPO(), rk.CISPO(1.0, 4.0), rk.SAPO(1.0, 2.0)),
        *(rk.GMPO(0.1, 0.5), rk.DPPO(0.1, 0.3, 5.0)),
        rk.ThresholdController(0.5, 2.0, factor=2.0),
        rk.ProportionalController(0.5, 2.0, horizon=20),
        rk.LagrangianController(0.5, 2.0, learning_rate=0.25),
    ]
    return {type(value).__name__: value for value in values} | {
        "AdaptiveKLResult": rk.adaptive_kl_penalized_reward([1, 2, 3], ROWS, REF, 0.5, 1.0),
        "Ragged of a tensor": rk.Ragged(torch.arange(3.0), [0, 2, 2, 3]),
        "Turns of a tensor": rk.Turns(torch.tensor([[1, 0, 1], [0, 1, 1]])),
        "rollouts": rollouts,
        "states": [value.state_dict() for value in values if hasattr(value, "state_dict")],
    }


if __name__ == "__main__":
    Path(f"{sys.argv[1]}.pickle").write_bytes(pickle.dumps(samples()))
    lines = [f" {json.dumps(name)}: {json.dumps(x)}" for name, x in sorted(interface().items())]
    Path(sys.argv[1]).with_name("interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
