"""The assistant's last turn as it was generated: from its token ids, or with its special tokens."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rlhf_kernels._grading.chat.conversations import Turn, is_reply, last_turn, thinking_of
from rlhf_kernels._grading.extract.formats import END_THINK, THINK

# gpt-oss thinks in a message of its own, and a tool's message ends in the same way.
_ANALYSIS, _NEXT_MESSAGE = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
# The start of gpt-oss's reply, and the marks around Gemma 4's thinking.
_MARKS = {"<|channel|>final<|message|>": "", "<|channel>thought\n": THINK, "<channel|>": END_THINK}
# Two, as a base model may close its turn and then the text.
_STOP = re.compile(
    r"(?:(?:<[|｜][\w▁]{1,40}[|｜]>|</s>|<eos>|<end_of_turn>|<turn\|>|</assistant>)\s*){1,2}\Z"
)
_MAX_STOP = 128
# These are the policy's own text, also where a tokenizer counts them as special.
_TAG = re.compile(r"</?(?:think|answer|tool_call|tool_response)>")
# For a tokenizer that does not say how the assistant's turn starts, as before transformers 5.13.
_HEADERS = [
    "<|im_start|>assistant\n",  # ChatML
    "<|start_header_id|>assistant<|end_header_id|>\n\n",  # Llama 3
    "<|start|>assistant",  # gpt-oss
    "<|assistant|>",  # GLM
]


def with_think_tags(text: str) -> str:
    """Without this, dropping the special tokens would pass the thinking off as the answer."""
    first, *thoughts = text.split(_ANALYSIS)
    text = THINK.join([first, *(part.replace(_NEXT_MESSAGE, END_THINK, 1) for part in thoughts)])
    for mark, tag in _MARKS.items():
        text = text.replace(mark, tag)
    return text


def own_text(response: str) -> str:
    """The response without the token that stopped it, for callers that have no tokenizer."""
    stop = _STOP.search(response, max(0, len(response) - _MAX_STOP))
    return with_think_tags(response[: stop.start()] if stop else response)


def opens_thinking(prompt: object) -> bool:
    return isinstance(prompt, str) and prompt.rstrip().endswith(THINK)


class Decoder:
    """Serves one batch. It takes a Hugging Face tokenizer, or a processor that holds one."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "all_special_ids"):
            tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        if not hasattr(tokenizer, "all_special_ids"):
            raise TypeError(
                f"tokenizer must be a tokenizer or a processor, got {type(tokenizer).__name__}"
            )
        self._tokenizer = tokenizer
        self._eos = getattr(tokenizer, "eos_token_id", None)
        added = getattr(tokenizer, "added_tokens_decoder", None)
        self._special = set(tokenizer.all_special_ids)
        if isinstance(added, Mapping):
            self._special |= {index for index, token in added.items() if token.special}
        self._header = _header(getattr(tokenizer, "response_template", None) or {})

    def last_turn(
        self, completion: str | Sequence[Mapping[str, Any]], ids: Sequence[int]
    ) -> Turn | None:
        """None if the tokens do not show where the turn starts, or where its thinking is."""
        text = with_think_tags(self._decode(ids))
        # A custom rollout function's turns all arrive as one text or one message.
        if isinstance(completion, str) or (len(completion) == 1 and self._eos in ids[:-1]):
            return last_turn(self._plain(text, ids))
        replies = list(map(is_reply, completion))
        if not replies or not replies[-1]:
            return None
        start = 0
        if len(replies) > 1:
            headers = list(self._header.finditer(text))
            # A template writes one before each later turn; for DeepSeek and Gemma 4, the end of a
            # tool's output is one. Any other count means that the policy or a tool wrote one.
            counts = {sum(replies) - 1}
            if all("tool" in header[0] for header in headers):
                counts.add(replies.count(False))
            if not headers or len(headers) not in counts:
                return None
            # A header's pattern may take in the <think> that the template wrote after it.
            start = headers[-1].start() + len(headers[-1][0].partition(THINK)[0])
        text = self._plain(text[start:], ids)
        if thinking_of(completion[-1]) and THINK not in text and END_THINK not in text:
            return None
        return Turn(text, is_whole=start > 0)

    def _plain(self, text: str, ids: Sequence[int]) -> str:
        for index in sorted(self._special.intersection(ids)):
            if not _TAG.fullmatch(token := self._decode([index]).strip()):
                text = text.replace(token, "")
        return text

    def _decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(
            ids, skip_special_tokens=False, clean_up_tokenization_spaces=False
        )
        return text


def _header(template: Mapping[str, Any]) -> re.Pattern[str]:
    if pattern := template.get("start_anchor_pattern"):
        return re.compile(pattern)
    literals = template.get("start_anchor") or _HEADERS
    return re.compile("|".join(map(re.escape, [literals] if type(literals) is str else literals)))
