"""Responses that are written to make the grader work hard, each with a reference that it is not."""

LONG = 500_000  # characters; about as many as 128,000 tokens


def _terms(term: str, count: int, joint: str = "+", start: int = 2) -> str:
    return joint.join(term.replace("#", str(n)) for n in range(start, start + count))


def _reversed(term: str, count: int, joint: str = "+") -> tuple[str, str]:
    """The same terms backwards and one more, so that every value has to be worked out."""
    terms = _terms(term, count, "\n").split("\n")
    return joint.join(terms), joint.join([*reversed(terms[1:]), f"1.0001({terms[0]})"])


_ANSWERS = {
    "a tower of powers": ("9^{9^{9^9}}", "1"),
    "a huge factorial": ("(10^9)!", "1"),
    "a tower of factorials": ("((9!)!)!", "1"),
    "0/0": (r"\frac{0}{0}", "1"),
    "10,000 brackets": ("(" * 10_000 + "2" + ")" * 10_000, "1"),
    "190 brackets": ("(" * 190 + "2" + ")" * 190, "1"),
    "6,000 terms": ("+".join(["1"] * 6000), "1"),
    "long powers": (_terms("#^{30000}", 40, start=3), "1"),
    "long fractions": (_terms(r"\frac{1}{#^{4000}}", 30), "1"),
    "a long quotient": (r"\frac{3^{60000}}{7^{30000}}", "1"),
    "long products": (_terms("#^{9000}", 50, "*"), "1"),
    "factorials": (_terms("#!", 100, start=5000), "1"),
    "binomials": (_terms(r"\binom{#}{2500}", 40, start=9000), "1"),
    "a binomial of a long number": (r"\binom{10^{500}}{40}", "1"),
    "floors of long fractions": (_terms(r"\lfloor 3^{#}/7^{9000}\rfloor", 20, start=40_000), "1"),
    "logarithms": (_terms(r"\ln #", 120), "1"),
    "precise logarithms": ("10^{100}+" + _terms(r"\ln #", 100), "1"),
    "precise inverse sines": ("10^{100}+" + _terms(r"\arcsin(#+i)", 50), "1"),
    "the most precise logarithms": ("10^{250}+" + _terms(r"\ln #", 100), "1"),
    "the most precise roots": ("10^{250}+" + _terms(r"\sqrt{#+i}", 60), "1"),
    "inverse tangents": (_terms(r"\arctan(1/#+i)", 40), "1"),
    "complex powers": (_terms("(#+i)^{i}", 40), "1"),
    "whole complex powers": (_terms(r"(1+i/#)^{63/2}", 25), "1"),
    "a sine far out": (r"\sin(10^{130})+\tan(10^{5}i)+e^{10^{50}i}", "1"),
    "roots": _reversed(r"\sqrt{x+#}", 50),
    "absolute values": (_terms("|x-#|", 60), _terms("|#-x|", 59) + r"+|61-x|+\min(0,x+1000)"),
    "high degrees": _reversed("x^{#00}", 60),
    "many variables": _reversed("x_{#}", 60),
    "a list of roots": _reversed(r"\sqrt{#}", 70, ","),
    "a list of numbers": _reversed("#", 180, ","),
    "a list of equations": _reversed("x+y=#", 50, ","),
    "a list of words": (_terms("ab", 199, ","), _terms("ba", 199, ",")),
    "unions": (_terms(r"(\ln #,99)", 45, r"\cup"), "(0,1)"),
    "nested sets": (r"\{1\pm2\pm3," * 9 + "1" + r"\}" * 9, r"\{1,2\}"),
    "nested lists": (r"\{1,2," * 9 + "1" + r"\}" * 9, r"\{2.5,1," * 9 + "1" + r"\}" * 9),
    "a chain of names": ("x=" * 190 + "2", "1"),
    "a chain of equalities": (_terms(r"\ln # - \ln #", 50, "="), "1"),
    "commas": ("1,100 " * 160, "1"),
    "functions": ("F(x+1)" * 66, "1"),
    "split fractions": (r"\frac12 " * 120, "1"),
    "like terms": ("a(1+" * 18 + _terms("#x_#y", 40) + ")" * 18, "x"),
    "steps": (_terms("x=#", 90, "⇒"), "1"),
    "units": ("2" + " mg kg" * 160, "1"),
    "digits": ("7" * LONG, "1"),
    "a long period": (r"0.\overline{" + "12" * 290 + "}", r"\sqrt2"),
}
_PIECES = ["{", "{}", r"\boxed", r"\boxed{", r"\boxed{2}", r"\boxed 2", r"\fbox{}", "\\\\", "\n"]
_PIECES += ["A:\n", "<tool_response>", "</think>", "<answer>", "**", " "]
_PIECES += ["answer ", "The answer is x. ", "#### a\n", "not \\boxed{2}", "<answer>2</answer> or "]
_PIECES += [
    "<|",
    "<|a",
    "<aaaa>",
    "<|aaa|>",
    "[THINK]",
    "<|user|>",
    "<|channel|>analysis<|message|>",
    "\\boxed{\\boxed{2}}",
]
_PIECES += ["user ", "user\n", "user assistant\n"]
# After an answer, where the rest is searched for second thoughts.
_SEQUELS = [
    " ",
    "\n",
    "$",
    ". Wait, yes ",
    ". Let me ",
    " it is not ",
    " or",
    "\nAnswer: It is $9^{99}$ 3 4",
]
_HARD = _ANSWERS["logarithms"][0]

WORST = {
    **{f"{one!r} after a box": (r"\boxed{2}" + one * (LONG // len(one)), "1") for one in _SEQUELS},
    "one letter after a mark": ("<|user|><|assistant|><|" + "e" * LONG, "1"),
    "hard answers, listed": (" or ".join(rf"\boxed{{{n}+{_HARD}}}" for n in range(9)), "1"),
    "hard answers, restated": (rf"\boxed{{{_HARD}}}" + f"\nAnswer: So ${_HARD}+0$" * 9, "1"),
    **{name: (rf"\boxed{{{answer}}}", one) for name, (answer, one) in _ANSWERS.items()},
    **{
        f"{piece!r} repeated": (r"\boxed{" + piece * (LONG // len(piece)), "1") for piece in _PIECES
    },
}
