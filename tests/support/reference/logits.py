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


def jsd(log_p, log_q, mix):
    shares = [
        (1 - mix) * math.exp(a) + mix * math.exp(b) for a, b in zip(log_p, log_q, strict=True)
    ]
    return math.fsum(
        weight * math.exp(x) * (x - math.log(m))
        for weight, own in [(1 - mix, log_p), (mix, log_q)]
        for x, m in zip(own, shares, strict=True)
        if math.exp(x) > 0
    )


def head(hidden, weight, bias, scale, softcap):
    products = [math.fsum(h * w for h, w in zip(hidden, row, strict=True)) for row in weight]
    logits = [scale * (x + b) for x, b in zip(products, bias, strict=True)]
    return [softcap * math.tanh(z / softcap) for z in logits] if softcap else logits
