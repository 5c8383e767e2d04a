"""Which of TRL's functions we replace."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from rlhf_kernels.integrations._swapping import Adapter, Swap

# They never run on a CPU, and what they are depends on whether Triton is installed.
_FOR_TRITON = frozenset(
    {"_TRITON_AVAILABLE"}
    | {f"_{name}_kernel" for name in ("forward", "backward", "stats", "ratio", "jsd")}
)


def _swaps() -> list[Swap]:
    from rlhf_kernels.integrations.trl import _heads  # it imports torch

    swap, shared = partial(Swap, ignores=_FOR_TRITON), "trl.trainer.utils"
    head = "_ChunkedLogProbFunction"
    return [
        swap(shared, _heads._use_triton, local=True, methods=("add_fused_lm_head",)),
        swap(shared, _heads.apply, owner=head, local=True, methods=_passes(head)),
        swap(
            "trl.trainer.distillation_trainer",
            _heads._chunked_divergence_loss,
            methods=_passes("ChunkedDivergenceFunction"),
        ),
    ]


def _passes(function: str) -> tuple[str, str]:
    return f"{function}.forward", f"{function}.backward"


ADAPTER = Adapter("trl", _swaps, Path(__file__).with_name("tested.json"))


def install() -> None:
    """Put our head behind TRL's trainers in this process, for tensors on the CPU.

    It may be called before or after a trainer is made. A function whose code we have not tested is
    left alone, with a line in the log. A second call does nothing.

    Raises:
        ImportError: TRL is not installed.
    """
    ADAPTER.require("TRL")
    ADAPTER.install()


def uninstall() -> None:
    """Give TRL its own functions back. It does nothing if the adapter is not installed."""
    ADAPTER.uninstall()
