"""Fuzz `grade` with atheris. Takes a folder for the corpus, then libFuzzer's flags:

python fuzz/grader.py build/fuzz/answers -max_total_time=600 -timeout=5
"""

import math
import runpy
import sys
from fractions import Fraction
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["rlhf_kernels"]):
    import rlhf_kernels as rk
    from rlhf_kernels._grading.chat.families import has_marks
    from rlhf_kernels._grading.extract import final

TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
# Random bytes would almost never spell a tag, so the bytes past ASCII each stand for a fragment.
FRAGMENTS = [
    *TAGS,
    *r"""
    \boxed{ \boxed \fbox{ <tool_response> </tool_response> #### Answer: ** \frac \frac{1}{ }{ {,} \,
    \$ \( \) x= ,000 e999 − ² ½ ١ √ π ∞ ° \sqrt{ \sqrt[3] \sin \tan \ln \log_ \arcsin \tanh \exp(
    \max( \binom \lfloor \rfloor \left( \right) \{ \} \pm \mp \cup \cap \setminus \in \le \ne
    \approx \mathbb{R} \emptyset \begin{pmatrix} \end{pmatrix} \\ \text{ \overline{ \dot ^{ _{
    ^\circ \% \over \choose \angle \langle \rangle \mid f(x) (A) 10^{40} \alpha \forall 0.5 (1,2)
    x>1 \cdot
    """.split(),
    *[" or ", " and ", " cm", " m", " per ", " million", " eggs", " for all x", "The answer is "],
    *[
        r"\implies ",
        r"\div",
        r"\begin{aligned}",
        r"\end{aligned}",
        "[THINK]",
        "[/THINK]",
        "<|user|>",
    ],
    *["not ", ". Wait, ", " is wrong", " yes.", " (since ", " is ", "\nA: "],
    *["9" * 150, "\N{NO-BREAK SPACE}", "\ud800"],
]
ALPHABET = [chr(byte) if byte < 128 else FRAGMENTS[byte % len(FRAGMENTS)] for byte in range(256)]


def verdict(response: str, reference: object, **options: Any) -> tuple[str | None, str]:
    grades = rk.grade([response], [reference], **options)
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
    assert final.final_answer(response, reference) == final._weighed(response, reference)
    # No response is paid for two different numbers.
    assert rk.grade([response] * 3, [1, 2, 7]).correct.sum() <= 1
    if has_marks(response) or has_marks(reference):
        assert verdict(f"<tool_response>{response.replace('</tool', '')}", reference)[0] is None
        return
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
        assert all(box in response for box in extracted.split(", ") if " = " not in box)
    # What is taken back earns nothing.
    assert verdict(f"{response}\n.\nHmm. That answer is wrong.", "7")[1] != "correct"


def check_solved(first: str, second: str) -> None:
    """Each stricter option only takes away, and never from the reference's own spelling."""

    def is_paid(answer: str, **options: Any) -> bool:
        return verdict("x", second, extract=lambda _: answer, **options)[1] == "correct"

    by_value, solved = is_paid(first, match="value"), is_paid(first)
    assert by_value >= solved >= is_paid(first, prompts=[f"Find ${first}$."])
    if second.strip() and "box" not in second and "####" not in second:
        assert is_paid(second, prompts=[f"Find ${first}$, or {second}."])
        assert rk.majority_vote([first, second, second], 3)[0] in (0, 1)
    if second.isascii() and second.isdigit() and not set(first) - set("0123456789+*^"):
        assert not solved or first.strip("+*").isdigit() or "10^" in first


def check_comparison(first: str, second: str) -> None:
    # Of a reference, only the boxes or the last line count.
    if "box" in first + second or "####" in first + second:
        return
    same = rk.same_answer(first, second)
    rk.same_answer(first, second, rtol=0.01)
    # An answer and a reference are read differently only where there is an equation or a sentence.
    if same != rk.same_answer(second, first) and "=" not in first + second:
        assert "(" in first + second or not (same or rk.same_answer(second, first))
    # No answer is paid for two different numbers.
    assert not (rk.same_answer(first, "7") and rk.same_answer(first, "8"))
    assert not rk.same_answer(f"({first}) + 10^{{-30}}", f"({first})")
    # The standard library is the oracle for the plain numerals that both sides read.
    if len(first) < 50 and set(first) <= set("0123456789+-./") and not first.endswith("."):
        try:
            value = Fraction(first)
        except (ValueError, ZeroDivisionError):
            return
        assert rk.same_answer(f"({first})", value)
        assert not rk.same_answer(f"({first})", value + Fraction(1, 10**60))


def check(data: bytes) -> None:
    first, _, second = "".join(ALPHABET[byte] for byte in data).partition("\0")
    check_response(first, second)
    check_comparison(first, second)
    check_solved(first, second)


def seed(corpus: Path) -> None:
    """Starts from the tests' pairs, which reach every rule of the grammar."""
    pairs = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "pairs.py"))
    corpus.mkdir(parents=True, exist_ok=True)
    for index, (_, first, second) in enumerate(
        pairs["EQUAL"] + pairs["UNEQUAL"] + pairs["FINISHED"] + pairs["UNFINISHED"]
    ):
        (corpus / f"seed{index}").write_bytes(f"{first}\0{second}".encode("ascii", "ignore"))


if __name__ == "__main__":
    seed(Path(sys.argv[1]))
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
