"""The assistant's last turn as it was generated: from its token ids."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rlhf_kernels._grading.chat.conversations import Turn, is_reply, last_turn, thinking_of
from rlhf_kernels._grading.chat.families import HEADERS, with_think_tags
from rlhf_kernels._grading.chat.replies import own_text
from rlhf_kernels._grading.extract.formats import END_THINK, THINK

# These are the policy's own text, also where a tokenizer counts them as special.
_TAG = re.compile(r"</?(?:think|answer|tool_call|tool_response)>")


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
            turn = last_turn(text)
            return Turn(self._plain(own_text(turn.text), ids), turn.is_whole)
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
    # Before transformers 5.13, a tokenizer does not say how the assistant's turn starts.
    literals = template.get("start_anchor") or HEADERS
    return re.compile("|".join(map(re.escape, [literals] if type(literals) is str else literals)))
