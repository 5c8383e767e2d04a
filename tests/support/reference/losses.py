"""Losses as plain float64 loops, with gradients worked by hand. Rows hold valid tokens only."""

import math

import rlhf_kernels as rk
from tests.support.reference.kl import estimate


def shares(rows, reduction, denominator):
    """Each row's weight per token."""
    if reduction == "token_mean":
        return [1 / (denominator or sum(map(len, rows)) or 1)] * len(rows)
    count = denominator or sum(1 for row in rows if row)
    return [1 / (count * len(row)) if row else 0.0 for row in rows]


def surrogate(objective, log_prob, log_ratio, advantage):
    """One token's loss, gradient, and whether the clip changed the loss."""
    ratio = math.exp(min(log_ratio, 20))
    is_capped = log_ratio > 20
    slope = 0.0 if is_capped else ratio
    if isinstance(objective, rk.SAPO):
        tau = objective.tau_pos if advantage > 0 else objective.tau_neg
        gate = 1 / (1 + math.exp(-tau * (ratio - 1)))
        return -advantage * 4 / tau * gate, -advantage * 4 * gate * (1 - gate) * slope, False
    if isinstance(objective, rk.DPPO):
        moved = math.exp(log_prob) - math.exp(log_prob - log_ratio)
        dropped = moved > objective.high if advantage > 0 else moved < -objective.low
        weight = 0.0 if dropped else min(ratio, objective.cap)
        clipped = (dropped or ratio > objective.cap or is_capped) and advantage != 0
        return -advantage * weight * log_prob, -advantage * weight, clipped
    held = min(max(ratio, 1 - objective.low), 1 + objective.high)
    if isinstance(objective, rk.CISPO):
        return (
            -held * advantage * log_prob,
            -held * advantage,
            (held != ratio or is_capped) and advantage != 0,
        )
    loss = -min(ratio * advantage, held * advantage)
    if advantage < 0 and getattr(objective, "dual", None):
        loss = min(loss, -objective.dual * advantage)
    clipped = loss != -ratio * advantage or (is_capped and advantage != 0)
    return loss, 0.0 if clipped else -advantage * slope, clipped


def gmpo_surrogates(objective, log_ratios, advantages):
    """The same for each token of a response."""
    held = [
        min(x, objective.high) if a > 0 else max(x, -objective.low) if a < 0 else x
        for x, a in zip(log_ratios, advantages, strict=True)
    ]
    mean = math.fsum(held) / max(len(held), 1)
    ratio = math.exp(min(mean, 20))
    return [
        (
            -a * ratio,
            -a * ratio if x == kept and mean <= 20 else 0.0,
            x != kept or (mean > 20 and a != 0),
        )
        for x, kept, a in zip(log_ratios, held, advantages, strict=True)
    ]


def surrogates(objective, log_probs, log_ratios, advantages):
    if isinstance(objective, rk.GMPO):
        return gmpo_surrogates(objective, log_ratios, advantages)
    if isinstance(objective, rk.GSPO):
        log_ratios = [math.fsum(log_ratios) / max(len(log_ratios), 1)] * len(log_ratios)
    return [surrogate(objective, *x) for x in zip(log_probs, log_ratios, advantages, strict=True)]


def estimate_slope(d, estimator):
    if estimator == "k3":
        return -math.expm1(-d) if d >= -20 else 0.0
    return {"k1": 1.0, "k2": d, "abs": (d > 0) - (d < 0)}[estimator]


def policy_loss(
    log_probs,
    old,
    advantages,
    weights,
    ref,
    *,
    objective,
    beta,
    estimator,
    unbiased_kl,
    reduction,
    denominator,
):
    loss, grads, sums = 0.0, [], {"clip_fraction": 0, "approx_kl": 0.0, "kl": 0.0}
    for i, share in enumerate(shares(log_probs, reduction, denominator)):
        log_ratios = [a - b for a, b in zip(log_probs[i], old[i], strict=True)]
        terms = surrogates(objective, log_probs[i], log_ratios, advantages[i])
        grads.append([])
        for t, log_ratio in enumerate(log_ratios):
            term, slope, clipped = terms[t]
            d = log_probs[i][t] - ref[i][t]
            kl, kl_slope = estimate(d, estimator), estimate_slope(d, estimator)
            sums["clip_fraction"] += clipped
            sums["approx_kl"] += estimate(-log_ratio, "k3")
            sums["kl"] += kl
            if unbiased_kl:
                ratio = math.exp(min(log_ratio, 20))
                kl, kl_slope = ratio * kl, ratio * (kl_slope + kl * (log_ratio <= 20))
            loss += share * (weights[i][t] * term + beta * kl)
            grads[-1].append(share * (weights[i][t] * slope + beta * kl_slope))
    count = max(sum(map(len, log_probs)), 1)
    return loss, grads, {key: x / count for key, x in sums.items() if beta or key != "kl"}


def value_loss(values, old, returns, clip, reduction, denominator):
    loss, grads, clipped = 0.0, [], 0
    for i, share in enumerate(shares(values, reduction, denominator)):
        grads.append([])
        for value, before, target in zip(values[i], old[i], returns[i], strict=True):
            held = value if clip is None else min(max(value, before - clip), before + clip)
            plain, other = (value - target) ** 2, (held - target) ** 2
            loss += share * max(plain, other) / 2
            grads[-1].append(0.0 if other > plain else share * (value - target))
            clipped += other > plain
    return loss, grads, clipped / max(sum(map(len, values)), 1)
