"""How well a model does on groups of samples: pass@k and the majority's answer."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._call.columns import one_per_response, place_of_labels
from rlhf_kernels._call.options import integer
from rlhf_kernels._grading.voting import winner
from rlhf_kernels._torch import memory, tensors
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Groups, Responses
from rlhf_kernels.groups import _as_float64, _stats


@opaque
def pass_at_k(correct: Responses[A], groups: Groups[A], k: int) -> A:
    """Estimate each group's chance that one of k samples is correct.

    From n graded responses, c of them correct, the unbiased estimate is 1 - C(n - c, k) / C(n, k)
    (Chen et al., https://arxiv.org/abs/2107.03374).

    Args:
        correct: 1 or 0 for each response; None or NaN for one that was not graded.
        groups: A size G, for consecutive blocks of G, or a label for each response.
        k: The number of samples, at least 1.

    Returns:
        One estimate per group, in order of first appearance; NaN if fewer than k are graded.

    Examples:
        >>> [pass_at_k([1, 0, 0, 0], 4, k).tolist() for k in (1, 2, 4, 5)]
        [[0.25], [0.5], [1.0], [nan]]
    """
    k = integer("k", k, 1)
    stats = _stats("correct", correct, groups)
    grades = _as_float64(correct)
    for index in np.flatnonzero((grades != 0) & (grades != 1) & ~np.isnan(grades))[:1]:
        raise ValueError(
            f"correct must be 0, 1 or missing, got {grades[index]} at response {index}"
        )

    sizes = memory.to_numpy(stats.size)
    passed = np.bincount(memory.to_numpy(stats.group)[grades == 1], minlength=len(sizes))
    # One table for each size that occurs, end to end.
    spans = (np.bincount(sizes) > 0) * np.arange(1, sizes.max(initial=-1) + 2)
    tables = [_pass_rates(n, k) for n in np.flatnonzero(spans).tolist()]
    estimates = np.concatenate([[], *tables])[(np.cumsum(spans) - spans)[sizes] + passed]
    stats.mean[:] = tensors.like(estimates, stats.mean)
    result: A = stats.mean  # of the right type, and on the right device
    return result


def _pass_rates(n: int, k: int) -> NDArray[np.float64]:
    """pass@k for each c from 0 to n, in linear time.

    Each further correct response adds the chance that it is drawn and no earlier one is. No term
    cancels, and the extra digits of longdouble keep the last bit.
    """
    if n < k:
        return np.full(n + 1, np.nan)
    left = np.arange(n, k, -1, dtype=np.longdouble)
    none_before = np.cumprod(np.concatenate([[1], (left - k) / left]))[:-1]
    rates = np.ones(n + 1)  # with fewer than k wrong, every draw holds a correct one
    rates[: n - k + 1] = np.cumsum(np.concatenate([[0], none_before * k / left]))
    return np.minimum(rates, 1)


@opaque
def majority_vote(extracted: Iterable[str | None], groups: Groups[A]) -> A:
    r"""Find each group's most common answer (self-consistency, https://arxiv.org/abs/2203.11171).

    Answers are equal as in `same_answer`, and a tie goes to the one that came first.

    Args:
        extracted: Each response's answer or None, as `grade` gives them.
        groups: A size G, for consecutive blocks of G, or a label for each response.

    Returns:
        For each group, in order of first appearance, the index in the batch of the first response
        with that answer; -1 for a group with no answer.

    Examples:
        >>> majority_vote(["3", "0.5", None, r"\frac12", None, None, None, None], 4).tolist()
        [1, -1]
    """
    answers = one_per_response("extracted", extracted)
    stats = _stats("extracted", np.zeros(len(answers)), groups)
    ballots: list[dict[str, list[int]]] = [{} for _ in range(len(stats.size))]
    for index, (answer, group) in enumerate(zip(answers, stats.group.tolist(), strict=True)):
        if answer is not None and not isinstance(answer, str):
            raise TypeError(
                f"extracted must hold strings or None, got {type(answer).__name__} "
                f"at response {index}"
            )
        if text := (answer or "").strip():
            ballots[group].setdefault(text, []).append(index)
    winners = np.array([winner(ballot) for ballot in ballots], np.int64)
    indices: A = place_of_labels(groups=groups).put(winners)
    return indices
