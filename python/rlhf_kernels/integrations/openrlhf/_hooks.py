"""Which of OpenRLHF's functions we replace."""

from __future__ import annotations

from pathlib import Path

from rlhf_kernels.integrations._swapping import Adapter, Swap
from rlhf_kernels.integrations.openrlhf import _returns


def _swaps() -> list[Swap]:
    return [
        Swap("openrlhf.trainer.ppo_utils.experience_maker", ours, owner="RemoteExperienceMaker")
        for ours in (_returns.get_cumulative_returns, _returns.get_advantages_and_returns)
    ]


ADAPTER = Adapter("openrlhf", _swaps, Path(__file__).with_name("tested.json"))


def install() -> None:
    """Put our kernels behind OpenRLHF's returns and its GAE, in this process.

    It imports neither OpenRLHF nor torch, and starts no thread pool: the module that has them is
    patched when it is loaded, or at once if it already is. A function whose code we have not tested
    is left alone, with a line in the log. A second call does nothing.

    Raises:
        ImportError: OpenRLHF is not installed.
    """
    ADAPTER.require("OpenRLHF")
    ADAPTER.install()


def uninstall() -> None:
    """Give OpenRLHF its own functions back. It does nothing if the adapter is not installed."""
    ADAPTER.uninstall()
