"""Every per-token function behind one signature, for the properties that all of them share."""

from functools import partial

import numpy as np

import rlhf_kernels as rk
from tests.support.batches import ESTIMATORS

PAIR = ("log_probs", "ref_log_probs")
SAMPLED = ("log_probs", "rollout_log_probs")
POLICY = ("log_probs", "old_log_probs", "advantages", "weights", "ref_log_probs")


def _rewarded(function, **options):
    return lambda **data: function(np.ones(len(next(iter(data.values())))), **data, **options)


# name -> (function, its per-token arguments)
CALLS = {
    "adaptive_kl": (
        _rewarded(rk.adaptive_kl_penalized_reward, beta=0.1, kl_target=1.0),
        ("log_probs_policy", "log_probs_reference"),
    ),
    "sequence_sum": (rk.sequence_sum, ("x",)),
    "mean": (partial(rk.mean, reduction="sequence_mean"), ("x",)),
    "moments": (rk.moments, ("x",)),
    "whiten": (rk.whiten, ("x",)),
    "gae": (partial(rk.gae, gamma=0.99, lam=0.9), ("token_rewards", "values")),
    "discounted_returns": (rk.discounted_returns, ("token_rewards",)),
    "mismatch": (rk.mismatch, SAMPLED),
    "value_loss": (partial(rk.value_loss, clip=0.2), ("values", "old_values", "returns")),
}
for _level in ("token", "geometric"):
    CALLS[f"rejection_mask-{_level}"] = (
        partial(rk.rejection_mask, level=_level, band=(0.7, 1.5), veto=(0.25, 5.0)),
        SAMPLED,
    )
    CALLS[f"importance_weights-{_level}"] = (
        partial(rk.importance_weights, level=_level, cap=2.0),
        SAMPLED,
    )
for _estimator, _objective in zip(
    ESTIMATORS, (rk.PPOClip, rk.GSPO, rk.CISPO, rk.SAPO), strict=True
):
    _options = {"beta": 0.1, "estimator": _estimator}
    CALLS |= {
        f"token_kl-{_estimator}": (partial(rk.token_kl, estimator=_estimator), PAIR),
        f"sequence_kl-{_estimator}": (partial(rk.sequence_kl, estimator=_estimator), PAIR),
        f"shape_rewards-{_estimator}": (_rewarded(rk.shape_rewards, **_options), PAIR),
        f"token_rewards-{_estimator}": (
            partial(rk.token_rewards, max_kl=1.0, **_options),
            ("rewards", *PAIR),
        ),
        f"ppo_advantages-{_estimator}": (
            _rewarded(rk.ppo_advantages, **_options),
            (*PAIR, "values"),
        ),
        f"policy_loss-{_objective.__name__}": (
            partial(rk.policy_loss, objective=_objective(), **_options),
            POLICY,
        ),
    }
for _objective in (rk.GMPO, rk.DPPO):
    CALLS[f"policy_loss-{_objective.__name__}"] = (
        partial(rk.policy_loss, objective=_objective(), beta=0.1),
        POLICY,
    )


def as_bytes(result):
    """A result of any kind, in a form that compares bit for bit."""
    if isinstance(result, dict):
        return [as_bytes(item) for item in result.values()]
    if isinstance(result, tuple):
        return [as_bytes(item) for item in result]
    return np.asarray(result.values if isinstance(result, rk.Ragged) else result).tobytes()
