"""Softmax statistics of one row, as plain float64 loops."""

import math


def log_softmax(row, temperature):
    top = max(row)
    log_sum = math.log(math.fsum(math.exp((x - top) / temperature) for x in row))
    return [(x - top) / temperature - log_sum for x in row]


def entropy(log_p):
    return -math.fsum(math.exp(x) * x for x in log_p if x > -math.inf)


def kl(log_p, log_q):
    return math.fsum(
        math.exp(a) * (a - b) for a, b in zip(log_p, log_q, strict=True) if a > -math.inf
    )
