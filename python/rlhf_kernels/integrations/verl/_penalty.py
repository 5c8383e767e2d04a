"""verl's KL penalty on the rewards, under verl's name and signature."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

import rlhf_kernels as rk
from rlhf_kernels._typing import Estimator
from rlhf_kernels.integrations._swapping import HandBack, option
from rlhf_kernels.integrations.verl._tensors import flat, give, narrow, take

_ESTIMATORS: dict[str, Estimator] = {
    "kl": "k1",
    "k1": "k1",
    "abs": "abs",
    "mse": "k2",
    "k2": "k2",
    "low_var_kl": "k3",
    "k3": "k3",
}
_MAX_K3 = 10.0


def apply_kl_penalty(data: Any, kl_ctrl: Any, kl_penalty: str = "kl") -> tuple[Any, dict[str, Any]]:
    names = "token_level_scores", "old_log_probs", "ref_log_prob", "response_mask"
    scores, log_probs, ref_log_probs, mask = take(*(data.batch[name] for name in names))
    # A trailing plus only changes the gradient, and rewards have none.
    estimator = _ESTIMATORS.get(str(kl_penalty).removesuffix("+"))
    if estimator is None:
        raise HandBack(f"kl_penalty is {kl_penalty!r}")

    beta, mask = kl_ctrl.value, narrow(mask)
    rewards, kl = rk.token_rewards(
        scores,
        log_probs,
        ref_log_probs,
        beta=option("the KL coefficient", beta),
        mask=mask,
        estimator=estimator,
        max_kl=_MAX_K3 if estimator == "k3" else None,
    )
    _restore_excluded_scores(flat(rewards), flat(scores), flat(mask))
    # Every row counts alike, and an empty one counts as 0.
    lengths = rk.sequence_lengths(scores, mask=mask)
    mean_kl = (kl.double() / lengths.clamp(min=1)).mean().item()

    kl_ctrl.update(current_kl=mean_kl, n_steps=len(lengths))
    data.batch["token_level_rewards"] = give(rewards, data.batch["token_level_scores"])
    return data, {"actor/reward_kl_penalty": mean_kl, "actor/reward_kl_penalty_coeff": beta}


def _restore_excluded_scores(
    rewards: torch.Tensor, scores: torch.Tensor, mask: torch.Tensor
) -> None:
    """A response that ends in a tool's output has its score on a masked token, and it counts."""
    scored = torch.from_numpy(np.flatnonzero(scores.numpy() != 0))
    places = scored[mask[scored] == 0]
    rewards[places] = scores[places]
