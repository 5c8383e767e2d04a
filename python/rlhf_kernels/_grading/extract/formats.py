"""Whether a response keeps to the format that its prompt asks for."""

import re

THINK, END_THINK = "<think>", "</think>"
ANSWER, END_ANSWER = "<answer>", "</answer>"

# Each format's tags, in order.
TAGS = {"think_answer": [THINK, END_THINK, ANSWER, END_ANSWER], "think": [THINK, END_THINK]}
_STARTS_THINKING = re.compile(rf"\s*{THINK}")
_SPLITTERS = {name: re.compile(f"({'|'.join(tags)})") for name, tags in TAGS.items()}


def is_well_formed(response: str, format: str) -> bool:
    """Each block once and not blank, with nothing around them; but for "think", text after it."""
    if not _STARTS_THINKING.match(response):
        return False
    tags = TAGS[format]
    pieces = _SPLITTERS[format].split(response, maxsplit=len(tags) + 1)
    if pieces[1::2] != tags:
        return False
    thinking, after_thinking, *rest = pieces[2::2]
    if format == "think":
        return bool(thinking.strip() and after_thinking.strip())
    answer, after = rest
    return bool(thinking.strip() and answer.strip()) and not (after_thinking + after).strip()


def first_fault(response: str, format: str) -> str:
    """The first thing wrong with a response that is not well formed."""
    tags = TAGS[format]
    causes = ("no <think>", "thinking never ends", "no <answer>", "answer never ends")
    for tag, cause in zip(tags, causes, strict=False):
        if tag not in response:
            return cause
    if any(response.count(tag) > 1 for tag in tags):
        return "a tag is repeated"
    _, *pieces = _SPLITTERS[format].split(response)
    if pieces[::2] != tags:
        return "tags out of order"
    if not pieces[1].strip():
        return "empty thinking"
    if not pieces[3 if format == "think" else 5].strip():
        return "empty answer"
    return "text outside the tags"
