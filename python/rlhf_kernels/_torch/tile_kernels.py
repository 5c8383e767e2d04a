"""The extension's kernels over logits, in plain torch, for tensors on another device.

Each has the name, the arguments and the columns of `state` of its twin in `cpp/kernels/`, which
explains it. None waits for the device or branches on a value.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rlhf_kernels._torch import tensors

_FLOOR = -1e4  # a logarithm that is finite, and whose exp is 0


class OnDevice:
    """Runs these kernels."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def put(self, array: Any) -> Any:
        """A tensor stays as it is."""
        if tensors.is_tensor(array):
            return array
        tensor = tensors.from_array(array)
        if self._device.type == "mps" and tensor.dtype is torch.float64:
            tensor = tensor.float()
        return tensor.to(self._device)

    def call(self, kernel: str, data: dict[str, Tensor], **options: Any) -> Any:
        if kernel != "fingerprint":
            exact = all(x.itemsize < (8 if x.is_floating_point() else 4) for x in data.values())
            data = {
                name: x.float() if exact else tensors.for_summing(x) for name, x in data.items()
            }
        return globals()[kernel](**data, **options)


def _columns(state: Tensor, like: Tensor) -> list[Tensor]:
    """Each as `[n, 1]`. The lazy device mishandles the results of `split`."""
    state = state.to(like.dtype)
    return [state[:, at : at + 1] for at in range(state.shape[1])]


def _row_sums(state: Tensor, *tiles: Tensor) -> Tensor:
    """A column for each tile, added up in the type of `state`."""
    return torch.stack([tile.sum(1, dtype=state.dtype) for tile in tiles], 1)


def _log_softmax(logits: Tensor, peak: Tensor, log_sum: Tensor, temperature: float) -> Tensor:
    return (logits - peak) / temperature - log_sum


def _fold_softmax(inputs: list[Tensor], state: Tensor, temperature: float) -> None:
    """The term is the first input's z, less the second's if there is one."""
    count, lowest = len(inputs), torch.finfo(inputs[0].dtype).min
    peaks, sums = state[:, :count], state[:, count:-2]
    weighted, infinite = state[:, -2:-1], state[:, -1:]
    before = peaks.masked_fill(sums == 0, lowest)
    peaks = before.maximum(torch.stack([x.amax(1) for x in inputs], 1).to(state.dtype))
    shifts = (before - peaks) / temperature
    sums, weighted = sums * shifts.exp(), weighted * shifts[:, :1].exp()
    moved = shifts if count == 1 else shifts[:, :1] - shifts[:, 1:]
    weighted = (weighted + moved * sums[:, :1]).where(sums[:, :1] > 0, 0)

    centred = [x - peak for x, peak in zip(inputs, _columns(peaks, inputs[0]), strict=True)]
    exps = [(x / temperature).exp_() for x in centred]
    term = centred[0] if count == 1 else centred[0] - centred[1]
    sums = sums + _row_sums(state, *exps)
    weighted = weighted + _row_sums(state, (exps[0] * term).where(exps[0] > 0, 0)) / temperature
    if count == 2:
        infinite = infinite.masked_fill((term == math.inf).any(1, keepdim=True), 1)
    state.copy_(torch.cat([peaks, sums, weighted, infinite], 1))


def softmax_sums(logits: Tensor, state: Tensor, temperature: float) -> None:
    _fold_softmax([logits], state, temperature)


def softmax_backward(logits: Tensor, state: Tensor, temperature: float) -> list[Tensor]:
    peak, log_sum, slope, offset = _columns(state, logits)
    log_p = _log_softmax(logits, peak, log_sum, temperature).clamp_(min=_FLOOR)
    return [log_p.exp() * (log_p * -slope - offset)]


def exact_kl_sums(logits: Tensor, ref_logits: Tensor, state: Tensor, temperature: float) -> None:
    _fold_softmax([logits, ref_logits], state, temperature)


def _log_probs(
    logits: Tensor, ref_logits: Tensor, state: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    peak, log_sum, ref_peak, ref_log_sum = _columns(state[:, :4], logits)
    return (
        _log_softmax(logits, peak, log_sum, temperature),
        _log_softmax(ref_logits, ref_peak, ref_log_sum, temperature),
    )


def exact_kl_backward(
    logits: Tensor,
    ref_logits: Tensor,
    state: Tensor,
    temperature: float,
    grad: bool,
    ref_grad: bool,
) -> list[Tensor | None]:
    log_p, log_q = _log_probs(logits, ref_logits, state, temperature)
    p, (kl, _, upstream) = log_p.exp(), _columns(state[:, 4:], logits)
    return [
        upstream * (p * (log_p - log_q - kl)).where((p > 0) & (upstream != 0), 0) if grad else None,
        upstream * (log_q.exp() - p) if ref_grad else None,
    ]


def _mixture(
    logits: Tensor, ref_logits: Tensor, state: Tensor, temperature: float, mix: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """p, q, log(p / m) and log(q / m)."""
    log_p, log_q = (
        x.clamp_(min=_FLOOR) for x in _log_probs(logits, ref_logits, state, temperature)
    )
    gap = log_p - log_q
    p_leads, log_ratio = gap > 0, -gap.abs()
    share = torch.full_like(gap, 1 - mix).masked_fill_(p_leads, mix)
    rest = torch.full_like(gap, mix).masked_fill_(p_leads, 1 - mix)
    below_one = share * log_ratio.expm1()
    log_larger = -below_one.log1p().where(below_one > -0.5, (rest + share * log_ratio.exp()).log())
    return log_p.exp(), log_q.exp(), log_larger + gap.clamp(max=0), log_larger - gap.clamp(min=0)


def jsd_sums(
    logits: Tensor, ref_logits: Tensor, state: Tensor, temperature: float, mix: float
) -> None:
    p, q, log_p_over_m, log_q_over_m = _mixture(logits, ref_logits, state, temperature, mix)
    state[:, 4:6] += _row_sums(state, p * log_p_over_m, q * log_q_over_m)


def jsd_backward(
    logits: Tensor,
    ref_logits: Tensor,
    state: Tensor,
    temperature: float,
    mix: float,
    grad: bool,
    ref_grad: bool,
) -> list[Tensor | None]:
    p, q, log_p_over_m, log_q_over_m = _mixture(logits, ref_logits, state, temperature, mix)
    kl, ref_kl, upstream = _columns(state[:, 4:], logits)
    return [
        p * (log_p_over_m - kl) * ((1 - mix) * upstream) if grad else None,
        q * (log_q_over_m - ref_kl) * (mix * upstream) if ref_grad else None,
    ]


def head_logits(products: Tensor, bias: Tensor, scale: float, softcap: float) -> list[Tensor]:
    if not softcap:
        return [(products + bias) * scale]
    capped = ((products + bias) * (scale / softcap)).tanh_() * softcap
    return [capped + (products + bias.clamp(min=0)) * 0]


def head_logits_backward(
    upstream: Tensor, logits: Tensor, scale: float, softcap: float
) -> list[Tensor]:
    return [upstream * scale * (1 - (logits / softcap).square() if softcap else 1)]


def fingerprint(values: Tensor, state: Tensor) -> None:
    """An odd factor is one to one, so a change to a single value always changes the sum."""
    bits = values.view(getattr(torch, f"int{8 * values.itemsize}")).long()
    factors = torch.arange(1, 2 * bits.shape[1], 2, device=bits.device) * 0x2545F4914F6CDD1D
    mixed = bits * factors
    state.copy_(3 * state + (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)).sum(1))
