"""`grade` as OpenRLHF's reward function. Give this file's path to `--reward.remote_url`.

OpenRLHF runs the file outside its package, so every import here is absolute.
"""

from __future__ import annotations

import bisect
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from rlhf_kernels._call.columns import one_per_response
from rlhf_kernels._grading.grader import Equivalent, Extract, Format, Match
from rlhf_kernels._grading.references import alternatives
from rlhf_kernels.integrations._rewards import score

__all__ = ["reward_func"]

_LOGS = ("acc", "format", "no_answer", "bad_reference", "prompt_not_found")
_VISIBLE = re.compile(r"\S")
# Fewer characters of the prompt's end could turn up by chance in what a processor inserts.
_MIN_ENDING = 16


def reward_func(
    queries: Sequence[str],
    prompts: Sequence[str],
    labels: Sequence[object],
    *,
    format_weight: float = 0.0,
    think_prefilled: bool | None = None,
    equivalent: Equivalent | None = None,
    match: Match = "solved",
    extract: Extract = "line",
    format: Format = "think_answer",
    rtol: float = 0.0,
) -> dict[str, Any]:
    """Grade what follows the prompt in each query.

    Args:
        queries: Each prompt and its response, decoded together with their special tokens.
        prompts: Each query's prompt alone.
        labels: The references. An unusable one gives `acc` 0 and `bad_reference` 1.
        format_weight: What a well-formed response earns besides its accuracy.
        think_prefilled: Each response starts inside its thinking. By default, true for a prompt
            that ends with `<think>` or another family's mark.
        equivalent: Your own judge of the answers that have another value, as in `grade`.
        match: What is right: "solved", "value" or "exact", as in `grade`.
        extract: Where the answer is: "line", "tags" or a callable, as in `grade`.
        format: What is well formed: "think_answer" or "think", as in `grade`.
        rtol: How far a number may be from its reference, as a share of the reference.

    Returns:
        Tensors with one entry per query: `rewards`, which is `acc` + format_weight * `format`;
        `scores`, which is `acc`, for dynamic filtering; and in `extra_logs`, `acc`, `format`,
        `no_answer`, `bad_reference` and `prompt_not_found`. A query whose prompt is not found earns
        nothing.

    Examples:
        >>> prompt = "Reply like <answer>6</answer>. 2x = 12? "
        >>> queries = [prompt + "<answer>6</answer></s>", prompt + "No idea.</s>"]
        >>> reward_func(queries, [prompt, prompt], ["6", "6"])["rewards"].tolist()
        [1.0, 0.0]
    """
    import torch

    texts, starts = _strings("queries", queries), _strings("prompts", prompts)
    references = one_per_response("labels", labels)
    for name, column in (("prompts", starts), ("labels", references)):
        if len(column) != len(texts):
            raise ValueError(
                f"{name} must have one entry per query ({len(texts)}), got {len(column)}"
            )
    results = []
    for index, (query, prompt, label) in enumerate(zip(texts, starts, references, strict=True)):
        alternatives(label, "labels", index)  # so that an error names the query
        response = _response(query, prompt)
        result = score(
            response or "",
            label,
            prompt,
            format_weight=format_weight,
            think_prefilled=think_prefilled,
            equivalent=equivalent,
            match=match,
            extract=extract,
            format=format,
            rtol=rtol,
        )
        results.append(result | {"prompt_not_found": float(response is None)})

    def gathered(key: str) -> torch.Tensor:
        return torch.tensor([result[key] for result in results], dtype=torch.float32)

    logs = {key: gathered(key) for key in _LOGS}
    return {"rewards": gathered("score"), "scores": gathered("acc"), "extra_logs": logs}


def _strings(name: str, values: Sequence[str]) -> list[str]:
    strings = []
    for index, value in enumerate(one_per_response(name, values)):
        if not isinstance(value, str):
            raise TypeError(
                f"{name} must hold strings, got {type(value).__name__} at query {index}"
            )
        strings.append(value)
    return strings


def _response(query: str, prompt: str) -> str | None:
    """What follows the prompt, or None if its end cannot be found.

    The query has been through the tokenizer. A long prompt has lost its start, an image has become
    many tokens, and spaces and Unicode forms may have changed. So this looks, whatever the spacing,
    for an ending that the prompt has only once: no part of the prompt can come after that.
    """
    if query.startswith(prompt):
        return query[len(prompt) :]
    visible = "".join(query.split())
    forms = [prompt, unicodedata.normalize("NFC", prompt), unicodedata.normalize("NFKC", prompt)]
    ends = []
    for form in dict.fromkeys(forms):
        ending = _unique_ending("".join(form.split()))
        if (start := visible.find(ending)) >= 0:
            ends.append(start + len(ending))
    if not ends:
        return None
    characters = itertools.islice(_VISIBLE.finditer(query), max(ends))
    return query[max((character.end() for character in characters), default=0) :]


def _unique_ending(text: str) -> str:
    def is_unique(length: int) -> bool:
        return text.find(text[-length:]) == len(text) - length

    shortest = min(_MIN_ENDING, len(text))
    return text[-bisect.bisect_left(range(len(text)), True, shortest, key=is_unique) :]
