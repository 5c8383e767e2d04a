"""Our kernels behind OpenRLHF's returns and its GAE, and a reward function.

Importing this package imports neither OpenRLHF nor torch, and changes nothing.
"""

from rlhf_kernels.integrations.openrlhf._hooks import install, uninstall
from rlhf_kernels.integrations.openrlhf.reward import reward_func

__all__ = ["install", "reward_func", "uninstall"]
