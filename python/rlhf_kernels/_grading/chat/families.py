"""Each model family's marks for thinking, tool output and turns, from its chat template.

`as_chatml` rewrites them all as Qwen's, which are the only ones that the rest of the grader knows.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from rlhf_kernels._grading.extract.formats import END_THINK, THINK

TOOL, END_TOOL = "<tool_response>", "</tool_response>"
ASSISTANT, OTHER = "<|im_start|>assistant\n", "<|im_start|>user\n"


class _Family(NamedTuple):
    # What opens and what closes each.
    thinking: tuple[str, str] | None = None
    tool_output: tuple[str, str] | None = None
    # What starts a turn of the assistant, and one of a user or a tool.
    assistant: str | None = None
    others: tuple[str, ...] = ()
    # What ends a turn, unless it looks like <|im_end|>.
    stop: str | None = None
    # Marks that say nothing more.
    silent: tuple[str, ...] = ()


_FAMILIES = {
    "Qwen, and other ChatML": _Family(others=("<|im_start|>tool\n", "<|im_start|>environment\n")),
    "Cohere": _Family(
        thinking=("<|START_THINKING|>", "<|END_THINKING|>"),
        assistant="<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
        others=("<|USER_TOKEN|>", "<|SYSTEM_TOKEN|>"),
        silent=("<|START_RESPONSE|>",),
    ),
    "DeepSeek V3 and R1": _Family(
        tool_output=("<｜tool▁output▁begin｜>", "<｜tool▁output▁end｜>"),
        assistant="<｜Assistant｜>",
        others=("<｜User｜>",),
        silent=("<｜tool▁outputs▁begin｜>", "<｜tool▁outputs▁end｜>"),
    ),
    "Gemma 2 and 3": _Family(
        assistant="<start_of_turn>model\n", others=("<start_of_turn>user\n",), stop="<end_of_turn>"
    ),
    "Gemma 4": _Family(
        thinking=("<|channel>thought\n", "<channel|>"),
        tool_output=("<|tool_response>", "<tool_response|>"),
        assistant="<|turn>model\n",
        others=("<|turn>user\n",),
        stop="<turn|>",
    ),
    "GLM, Phi-3": _Family(assistant="<|assistant|>", others=("<|user|>", "<|observation|>")),
    "gpt-oss": _Family(
        thinking=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        assistant="<|start|>assistant",
        others=tuple(f"<|start|>{name}" for name in ("user", "functions", "python", "browser")),
        # The first keeps a tool's message on the analysis channel from passing for thinking.
        silent=(" to=assistant<|channel|>", "<|channel|>final<|message|>"),
    ),
    "Hunyuan": _Family(thinking=("<think:opensource>", "</think:opensource>")),
    "Inkling": _Family(
        thinking=("<|content_thinking|>", "<|end_message|><|message_model|>"),
        assistant="<|message_model|>",
        others=("<|message_user|>", "<|message_tool|>"),
        silent=("<|content_text|>",),
    ),
    "Kimi": _Family(
        thinking=("◁think▷", "◁/think▷"),
        assistant="<|im_assistant|>assistant<|im_middle|>",
        others=("<|im_user|>", "<|im_system|>"),
    ),
    "Laguna": _Family(
        assistant="<assistant>", others=("</assistant>\n<user>",), stop="</assistant>"
    ),
    "Llama 3": _Family(
        assistant="<|start_header_id|>assistant<|end_header_id|>\n\n",
        others=tuple(f"<|start_header_id|>{name}" for name in ("user", "ipython", "tool")),
    ),
    "MiniMax": _Family(thinking=("<mm:think>", "</mm:think>")),
    "Mistral": _Family(
        thinking=("[THINK]", "[/THINK]"),
        tool_output=("[TOOL_RESULTS]", "[/TOOL_RESULTS]"),
        assistant="[/INST]",
        others=("[INST]",),
        stop="</s>",
    ),
    "Muse": _Family(
        thinking=(" to=self<|message|>", "<|eom|><|start|>assistant"),
        assistant="<|start|>assistant",
        others=("<|start|>tool",),
        silent=(" to=user<|message|>",),
    ),
    "Phi-4": _Family(
        assistant="<|im_start|>assistant<|im_sep|>", others=("<|im_start|>user<|im_sep|>",)
    ),
    "ReTool's recipe": _Family(tool_output=("<interpreter>", "</interpreter>")),
    "Search-R1's recipe": _Family(tool_output=("<information>", "</information>")),
    "Seed": _Family(
        thinking=("<seed:think>", "</seed:think>"),
        assistant="<seed:bos>assistant\n",
        others=("<seed:bos>user\n", "<seed:bos>tool\n"),
        stop="<seed:eos>",
    ),
}.values()

HEADERS = [ASSISTANT, *dict.fromkeys(one.assistant for one in _FAMILIES if one.assistant)]
STOPS = ["<eos>", *(one.stop for one in _FAMILIES if one.stop)]
_THINKING = [one.thinking for one in _FAMILIES if one.thinking]
_OPENINGS = (THINK, *(opening.strip() for opening, _ in _THINKING))
# Where the thinking is a message of its own, its end is also the next message's header.
_THINKING_MESSAGES = [pair for pair in _THINKING if pair[1].endswith(tuple(HEADERS))]


def _paired(pairs: Iterable[tuple[str, str] | None], ours: tuple[str, str]) -> dict[str, str]:
    return {mark: one for pair in pairs if pair for mark, one in zip(pair, ours, strict=True)}


_THINK_TAGS = {mark: "" for one in _FAMILIES for mark in one.silent}
_THINK_TAGS |= _paired([x for x in _THINKING if x not in _THINKING_MESSAGES], (THINK, END_THINK))
_TOOLS_AND_TURNS = _paired([one.tool_output for one in _FAMILIES], (TOOL, END_TOOL))
_TOOLS_AND_TURNS |= dict.fromkeys(HEADERS[1:], ASSISTANT)
_TOOLS_AND_TURNS |= {mark: OTHER for one in _FAMILIES for mark in one.others}
_TOKEN = re.compile(r"<[|｜/\w▁:]{4,32}>")
_TOKENS = {
    mark: set(_TOKEN.findall(mark))
    for mark in [*_THINK_TAGS, *_TOOLS_AND_TURNS, *itertools.chain(*_THINKING_MESSAGES)]
}

# What shows that a text has marks. A pattern for each first character is the fastest to search for.
_SIGNS = {"<|", "<｜"} | {
    mark
    for mark in [TOOL, *STOPS, *_TOOLS_AND_TURNS, *itertools.chain(*_THINKING)]
    if mark[1] not in "|｜"
}
_PATTERNS = [
    (first, re.compile(rf"\{first}(?! )(?:{'|'.join(map(re.escape, sorted(rests)))})"))
    for first in "<[◁"
    for rests in [[mark[1:] for mark in _SIGNS if mark[0] == first]]
]
# Without its special tokens, gpt-oss runs each channel's name into the text.
_STARTS_BARE = re.compile(
    r"(?:analysis|commentary)(?![ ,.:;])|(?:analysis|commentary)? to=(?:functions|python|browser)"
)


class ChatML(str):
    """A text that `as_chatml` need not rewrite again."""

    __slots__ = ()


def has_marks(text: str) -> bool:
    """Whether it has any but the think tags."""
    for first, pattern in _PATTERNS:
        if first in text and pattern.search(text):
            return True
    return bool(_STARTS_BARE.match(text))


def before_thinking(prompt: str) -> str:
    """The prompt itself, unless it ends in a mark that opens the thinking."""
    text = prompt.rstrip()
    if not text.endswith(_OPENINGS):
        return prompt
    return next(text.removesuffix(mark) for mark in _OPENINGS if text.endswith(mark))


def with_think_tags(text: str) -> str:
    return _with_think_tags(text, _marks_in(text))


def as_chatml(text: str) -> str:
    if type(text) is ChatML:
        return text
    marks = _marks_in(text)
    return _replaced(_with_think_tags(text, marks), _TOOLS_AND_TURNS, marks)


def _marks_in(text: str) -> set[str]:
    """Those that it may hold. One pass for their tokens costs less than a search for each."""
    tokens = set(_TOKEN.findall(text))
    return {mark for mark, needed in _TOKENS.items() if needed <= tokens}


def _with_think_tags(text: str, marks: set[str]) -> str:
    if _STARTS_BARE.match(text) and "<|message|>" not in text:
        text = THINK + text.removeprefix("analysis").replace("assistantfinal", END_THINK)
        text = text.replace("assistantanalysis", THINK).replace("assistantcommentary", THINK)
    text = _replaced(text, _THINK_TAGS, marks)
    for opening, closing in _THINKING_MESSAGES:
        if opening in marks or closing in marks:
            # A tool's message ends in the same way. With no header, the prompt opened this one.
            first, *thoughts = text.split(opening)
            if "<|" not in first.partition(closing)[0]:
                first = first.replace(closing, END_THINK, 1)
            text = THINK.join([first, *(one.replace(closing, END_THINK, 1) for one in thoughts)])
    return text


def _replaced(text: str, replacements: dict[str, str], marks: set[str]) -> str:
    for mark, ours in replacements.items():
        if mark in marks:
            text = text.replace(mark, ours)
    return text
