"""Sampler against trainer, as plain float64 loops. Rows hold valid tokens only."""

import math
import statistics


def capped_exp(log_ratio):
    return math.exp(min(log_ratio, 20))


def log_ratios(rows, rollout_rows):
    return [
        [a - b for a, b in zip(row, other, strict=True)]
        for row, other in zip(rows, rollout_rows, strict=True)
    ]


def mean(values):
    return math.fsum(values) / len(values) if values else math.nan


def mismatch(rows, rollout_rows):
    by_row = log_ratios(rows, rollout_rows)
    d = [x for row in by_row for x in row]
    w = list(map(capped_exp, d))
    p, q = ([capped_exp(x) for row in each for x in row] for each in (rows, rollout_rows))
    gaps = [abs(a - b) for a, b in zip(p, q, strict=True)]
    varies = len(set(p)) > 1 and len(set(q)) > 1
    return {
        "kl": -mean(d),
        "k3": mean([math.expm1(min(x, 20)) - x for x in d]),
        "chi2_token": mean([math.expm1(2 * min(x, 20)) for x in d]),
        "chi2_sequence": mean([math.expm1(2 * min(math.fsum(row), 20)) for row in by_row if row]),
        "effective_sample_size": mean(w) ** 2 / mean([x * x for x in w]),
        "max_abs_log_ratio": max(map(abs, d), default=math.nan),
        "mean_prob_gap": mean(gaps),
        "max_prob_gap": max(gaps, default=math.nan),
        "correlation": statistics.correlation(p, q) if varies else math.nan,
    }


def of_response(row, level):
    return math.fsum(row) / (len(row) if level == "geometric" and row else 1)


def inside(log_ratio, band):
    return band is None or band[0] <= (math.exp(log_ratio) if log_ratio < 700 else 1e305) <= band[1]


def importance_weights(rows, rollout_rows, level, band, floor, cap):
    def limit(d):
        return min(max(capped_exp(d), floor or 0), cap or math.inf) if inside(d, band) else 0.0

    by_row = log_ratios(rows, rollout_rows)
    if level == "token":
        return [[limit(d) for d in row] for row in by_row]
    return [limit(of_response(row, level)) for row in by_row]


def rejection_mask(rows, rollout_rows, level, band, veto):
    kept = []
    for row in log_ratios(rows, rollout_rows):
        allowed = all(inside(d, veto) for d in row)
        judged = row if level == "token" else [of_response(row, level)] * len(row)
        kept.append([allowed and inside(d, band) for d in judged])
    return kept
