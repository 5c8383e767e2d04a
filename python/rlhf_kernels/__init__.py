"""The maths between RLHF rollouts and the optimiser step, on CPU, at the speed of memory."""

import importlib
import sys
from typing import TYPE_CHECKING

from rlhf_kernels import _platform

if TYPE_CHECKING:
    from rlhf_kernels.advantages import GAE, PPOAdvantages, discounted_returns, gae, ppo_advantages
    from rlhf_kernels.batches import denominator
    from rlhf_kernels.controllers import (
        LagrangianController,
        ProportionalController,
        ThresholdController,
    )
    from rlhf_kernels.correction import importance_weights, mismatch, rejection_mask
    from rlhf_kernels.evaluation import majority_vote, pass_at_k
    from rlhf_kernels.grading import Grades, grade, overlong_penalty, same_answer
    from rlhf_kernels.groups import GroupStats, group_advantages, group_stats
    from rlhf_kernels.kl import (
        AdaptiveKLResult,
        ShapedRewards,
        adaptive_kl_penalized_reward,
        sequence_kl,
        shape_rewards,
        token_kl,
        token_rewards,
    )
    from rlhf_kernels.logits import LogProbsAndEntropy, exact_kl, log_probs_and_entropy
    from rlhf_kernels.losses import Loss, bradley_terry_loss, policy_loss, value_loss
    from rlhf_kernels.objectives import CISPO, DPPO, GMPO, GSPO, SAPO, PPOClip
    from rlhf_kernels.ragged import Ragged
    from rlhf_kernels.rollouts import read_rollouts
    from rlhf_kernels.runtime import build_info, get_num_threads, set_num_threads
    from rlhf_kernels.sequences import sequence_lengths, sequence_sum, to_tokens
    from rlhf_kernels.turns import Turns
    from rlhf_kernels.whitening import Moments, moments, whiten

__version__ = "0.2.0"

__all__ = [
    "CISPO",
    "DPPO",
    "GAE",
    "GMPO",
    "GSPO",
    "SAPO",
    "AdaptiveKLResult",
    "Grades",
    "GroupStats",
    "LagrangianController",
    "LogProbsAndEntropy",
    "Loss",
    "Moments",
    "PPOAdvantages",
    "PPOClip",
    "ProportionalController",
    "Ragged",
    "ShapedRewards",
    "ThresholdController",
    "Turns",
    "__version__",
    "adaptive_kl_penalized_reward",
    "bradley_terry_loss",
    "build_info",
    "denominator",
    "discounted_returns",
    "exact_kl",
    "gae",
    "get_num_threads",
    "grade",
    "group_advantages",
    "group_stats",
    "importance_weights",
    "log_probs_and_entropy",
    "majority_vote",
    "mismatch",
    "moments",
    "overlong_penalty",
    "pass_at_k",
    "policy_loss",
    "ppo_advantages",
    "read_rollouts",
    "rejection_mask",
    "same_answer",
    "sequence_kl",
    "sequence_lengths",
    "sequence_sum",
    "set_num_threads",
    "shape_rewards",
    "to_tokens",
    "token_kl",
    "token_rewards",
    "value_loss",
    "whiten",
]

# Where those names are defined.
_MODULES = (
    *("ragged", "runtime", "sequences", "batches", "kl", "advantages", "groups", "whitening"),
    *("controllers", "correction", "objectives", "losses", "logits", "turns"),
    *("grading", "evaluation", "rollouts"),
)


def _load(name: str) -> object:
    """OpenMP and NumPy size their thread pools as they load, so they load on first use.

    Ray imports a worker's setup hook before it sets OMP_NUM_THREADS.
    """
    if name == "_core":
        return _platform.extension()
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for module in _MODULES if name in __all__ else ():
        if name in (defined := vars(importlib.import_module(f"{__name__}.{module}"))):
            return globals().setdefault(name, defined[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # to a checker, it would make every name exist
    __getattr__ = _load

_platform.settings()
if "torch" in sys.modules:  # OpenMP has started, and torch's later settings are not to be ours
    _platform.extension()
