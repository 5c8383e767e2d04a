"""Our functions in the place of TRL's fused heads. They have TRL's names and parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlhf_kernels._logits import divergences
from rlhf_kernels._logits.batch import Batch
from rlhf_kernels._logits.head import Head
from rlhf_kernels._logits.log_probs import log_probs_and_entropy
from rlhf_kernels._logits.softmax import Softmax
from rlhf_kernels._logits.statistics import Collision, Summary
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels.integrations._swapping import HandBack, option

_OUTPUTS = ("entropy", "log_sum_sq_probs", "mean_logits", "is_top1")


def _use_triton(device: torch.device) -> bool:
    """Where it is replaced, the answer only decides whether prompts and padding are left out."""
    if device.type != "cpu":
        raise HandBack(f"the tensors are on {device}")
    return True


@opaque
def apply(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    temperature: float,
    chunk_size: int,
    final_logit_softcapping: float | None = None,
    logit_scale: float = 1.0,
    outputs: tuple[str, ...] = _OUTPUTS,
    support_ids: Tensor | None = None,
    score_ids: Tensor | None = None,
    vocab_size: int | None = None,
) -> tuple[Tensor | None, ...]:
    """That of `ChunkedLogProbFunction`."""
    head = _head(hidden, weight, bias, logit_scale, final_logit_softcapping, vocab_size)
    temperature = _positive("temperature", temperature)
    tokens = targets if score_ids is None else torch.cat([targets[:, None], score_ids], 1)
    batch = Batch({"logits": head}, tokens=tokens, support=support_ids)
    summary, collision = Summary(batch, temperature), Collision(batch, temperature)
    folds = {"mean_logits": summary, "is_top1": summary, "log_sum_sq_probs": collision}
    wanted = {fold for name, fold in folds.items() if name in outputs}
    log_probs, entropy = (x.float() for x in log_probs_and_entropy(batch, temperature, *wanted))
    others: dict[str, Callable[[], Tensor]] = {
        "entropy": lambda: entropy,
        "log_sum_sq_probs": lambda: batch.result(collision.log_chance()).float(),
        "mean_logits": lambda: batch.result(summary.mean_logit()).float(),
        "is_top1": lambda: batch.result(summary.most_likely() == targets.numpy()),
    }
    own, scores = (log_probs, None) if score_ids is None else (log_probs[:, 0], log_probs[:, 1:])
    return own, *(find() if name in outputs else None for name, find in others.items()), scores


@opaque
def _chunked_divergence_loss(
    student_hidden_states: Tensor,
    teacher_hidden_states: Tensor,
    student_lm_head_weight: Tensor,
    teacher_lm_head_weight: Tensor,
    completion_mask: Tensor,
    beta: float,
    num_items_in_batch: Any = None,
    student_lm_head_bias: Tensor | None = None,
    teacher_lm_head_bias: Tensor | None = None,
    student_logit_scale: float = 1.0,
    teacher_logit_scale: float = 1.0,
    student_final_logit_softcapping: float | None = None,
    teacher_final_logit_softcapping: float | None = None,
    temperature: float = 1.0,
    vocab_size: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    student = _head(
        student_hidden_states,
        student_lm_head_weight,
        student_lm_head_bias,
        student_logit_scale,
        student_final_logit_softcapping,
        vocab_size,
    )
    teacher = _head(
        teacher_hidden_states,
        teacher_lm_head_weight,
        teacher_lm_head_bias,
        teacher_logit_scale,
        teacher_final_logit_softcapping,
        vocab_size or len(student_lm_head_weight),
        learns=False,
    )
    beta, temperature = option("beta", beta, 1.0), _positive("temperature", temperature)
    valid, names = completion_mask != 0, ("logits", "ref_logits")
    student_name, teacher_name = names[::-1] if beta == 0 else names
    heads = {student_name: student, teacher_name: teacher}
    batch = Batch({name: heads[name] for name in names}, mask=valid)
    softmax = Softmax(batch, temperature, student_name)
    if 0 < beta < 1:
        divergence = divergences.jsd(batch, beta, temperature, softmax)
    else:
        divergence = divergences.exact_kl(batch, temperature, softmax)
    count = valid.sum()
    divisor = count.clamp(min=1) if num_items_in_batch is None else num_items_in_batch
    entropy = batch.result(softmax.finish().entropy)
    return divergence.float().sum() / divisor, entropy.float().sum(), count


def _head(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    scale: float,
    softcap: float | None,
    vocabulary: int | None,
    *,
    learns: bool = True,
) -> Head[Tensor]:
    parts = [hidden, weight] + ([] if bias is None else [bias])
    for part in parts:
        if not part.is_cpu:
            raise HandBack(f"the tensors are on {part.device}")
        # DeepSpeed marks its parameters, which TRL gathers again for the backward pass.
        if type(part) not in (Tensor, torch.nn.Parameter) or hasattr(part, "ds_id"):
            raise HandBack("the head is sharded, or its tensors are of a subclass")
    if vocabulary is not None:
        parts[1:] = [part[:vocabulary] for part in parts[1:]]
    return Head(
        *(part if learns else part.detach() for part in parts),
        scale=option("logit_scale", scale),
        softcap=None if softcap is None else _positive("final_logit_softcapping", softcap),
    )


def _positive(name: str, value: float) -> float:
    if not (checked := option(name, value)):
        raise HandBack(f"{name} is 0")
    return checked
