"""Our kernels behind the work of verl's driver, and a reward function.

Importing this package imports neither verl nor torch, and changes nothing.
"""

from rlhf_kernels.integrations.verl._hooks import install, uninstall
from rlhf_kernels.integrations.verl._reward import compute_score

__all__ = ["compute_score", "install", "uninstall"]
