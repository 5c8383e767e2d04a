"""Text that was decoded with its special tokens, as slime and OpenRLHF hand it over."""

import re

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
