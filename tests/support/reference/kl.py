"""KL and shaping as plain float64 loops. Rows hold valid tokens only."""

import math


def add_up(values):
    # Not sum(), which is compensated from Python 3.12 on.
    total = 0.0
    for value in values:
        total += value
    return total


def estimate(d, estimator):
    if estimator == "k3":
        u = min(-d, 20.0)
        return math.expm1(u) - u if abs(u) > 1e-3 else u * u / 2 * (1 + u / 3 + u * u / 12)
    return {"k1": d, "k2": d * d / 2, "abs": abs(d)}[estimator]


def token_kl(log_probs, ref, estimator="k1", max_kl=math.inf):
    return [
        [min(estimate(a - b, estimator), max_kl) for a, b in zip(row, ref_row, strict=True)]
        for row, ref_row in zip(log_probs, ref, strict=True)
    ]


def token_rewards(rewards, kl, beta):
    result = [[-beta * k for k in row] for row in kl]
    for row, reward in zip(result, rewards, strict=True):
        if isinstance(reward, list):
            row[:] = [a + b for a, b in zip(row, reward, strict=True)]
        elif row:
            row[-1] += reward
    return result


def adaptive_kl(rewards, policy, reference, beta, target, factor=1.5):
    kl = [add_up(row) for row in token_kl(policy, reference)]
    mean = add_up(kl) / len(kl)
    updated = beta
    if mean > 1.5 * target:
        updated = beta * factor
    elif mean < target / 1.5:
        updated = beta / factor
    return {
        "per_response_kl": [round(k, 4) for k in kl],
        "mean_kl": round(mean, 4),
        "shaped_rewards": [round(r - beta * k, 4) for r, k in zip(rewards, kl, strict=True)],
        "updated_beta": round(updated, 4),
    }
