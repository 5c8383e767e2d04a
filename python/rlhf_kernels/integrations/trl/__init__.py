"""Our head behind TRL's trainers on the CPU, and reward functions for `GRPOTrainer`.

Importing this package imports neither TRL nor torch, and changes nothing.
"""

from rlhf_kernels.integrations.trl._hooks import install, uninstall
from rlhf_kernels.integrations.trl._reward import accuracy_reward, format_reward

__all__ = ["accuracy_reward", "format_reward", "install", "uninstall"]
