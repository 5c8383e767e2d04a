"""Fuzz `grade` with atheris. Takes libFuzzer's flags:

python fuzz/grader.py -max_total_time=600 -timeout=5
"""

import math
import sys
from fractions import Fraction

import atheris

with atheris.instrument_imports(include=["rlhf_kernels"]):
    import rlhf_kernels as rk

TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
# Random bytes would almost never spell a tag, so the bytes past ASCII each stand for a fragment.
FRAGMENTS = [
    *TAGS,
    *[
        r"\boxed{",
        r"\frac",
        r"\dfrac",
        r"\frac{1}{",
        "}{",
        "{,}",
        r"\,",
        r"\$",
        r"\(",
        r"\)",
        "x = ",
    ],
    *[",000", "e999", "9" * 150, "\N{MINUS SIGN}", "\N{NO-BREAK SPACE}", "\N{SUPERSCRIPT TWO}"],
    *["\N{ARABIC-INDIC DIGIT ONE}", "\ud800"],
]
ALPHABET = [chr(byte) if byte < 128 else FRAGMENTS[byte % len(FRAGMENTS)] for byte in range(256)]


def verdict(response: str, reference: object) -> tuple[str | None, str]:
    grades = rk.grade([response], [reference])
    return grades.extracted[0], grades.status[0]


def follows_the_format(response: str) -> bool:
    """The format rule once more, by peeling from both ends instead of splitting on tags."""
    text = response.strip()
    if any(text.count(tag) != 1 for tag in TAGS):
        return False
    if not (text.startswith("<think>") and text.endswith("</answer>")):
        return False
    thinking, rest = text.removeprefix("<think>").removesuffix("</answer>").split("</think>")
    rest = rest.strip()
    return bool(thinking.strip()) and rest.startswith("<answer>") and rest != "<answer>"


def check_response(response: str, reference: str) -> None:
    [correct], [well_formed], [extracted], [status] = rk.grade([response], [reference])
    assert well_formed == follows_the_format(response)
    assert (correct == 1) == (status == "correct")
    assert math.isnan(correct) == (status == "bad_reference")
    # Thinking never earns anything, and costs nothing once it has ended.
    assert verdict(f"<think>{reference}</think>{response}", reference) == (extracted, status)
    assert verdict(f"{response}<think>", reference)[0] is None
    if extracted is None:
        assert status in ("no_answer", "bad_reference")
    else:
        assert extracted == extracted.strip() != ""
        assert extracted in response.split("</think>")[-1]
        assert verdict(response, extracted)[1] == "correct"


def check_comparison(first: str, second: str) -> None:
    def accepts(answer: str, reference: object) -> bool:
        return verdict(f"<answer>{answer}</answer>", reference)[1] == "correct"

    # Of several boxes, a response means the last and a reference means all.
    if "<" in first + second or max(first.count(r"\boxed"), second.count(r"\boxed")) > 1:
        return
    assert accepts(first, second) == accepts(second, first)
    # The standard library is the oracle for the plain numerals that both sides read.
    if len(first) < 50 and set(first) <= set("0123456789+-./") and not first.endswith("."):
        try:
            value = Fraction(first)
        except (ValueError, ZeroDivisionError):
            return
        assert accepts(first, value)
        assert not accepts(first, value + Fraction(1, 10**60))


def check(data: bytes) -> None:
    first, _, second = "".join(ALPHABET[byte] for byte in data).partition("\0")
    check_response(first, second)
    check_comparison(first, second)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
