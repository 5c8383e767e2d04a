"""Our kernels behind OpenRLHF's returns and its GAE, and a reward function.

Ray imports this package in every worker before it limits that worker's threads. So that loads
neither OpenRLHF, torch, NumPy nor our extension, and changes nothing.
"""

from typing import TYPE_CHECKING

from rlhf_kernels.integrations.openrlhf._hooks import install, uninstall

if TYPE_CHECKING:
    from rlhf_kernels.integrations.openrlhf.reward import reward_func
else:

    def __getattr__(name: str) -> object:
        if name != "reward_func":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rlhf_kernels.integrations.openrlhf.reward import reward_func

        return reward_func


__all__ = ["install", "reward_func", "uninstall"]
