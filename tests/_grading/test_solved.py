"""`match="solved"`: work that is left in an answer, and formulas repeated from the prompt."""

import operator
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rlhf_kernels as rk
from tests.support.pairs import EQUAL, FINISHED, UNEQUAL, UNFINISHED


def is_paid(answer, reference, prompt=None, **options):
    response = f"<answer>{answer}</answer>"
    return rk.grade([response], [reference], prompts=[prompt], **options).status == ["correct"]


@pytest.mark.parametrize(("kind", "answer", "reference"), UNFINISHED)
def test_work_that_the_reference_has_done_may_not_be_left(kind, answer, reference):
    assert not is_paid(answer, reference)
    assert is_paid(answer, reference, match="value")
    assert is_paid(reference, answer)


@pytest.mark.parametrize(("kind", "answer", "reference"), FINISHED)
def test_another_finished_form_is_right(kind, answer, reference):
    assert is_paid(answer, reference)


def test_solved_accepts_nothing_that_value_does_not():
    _, answers, references = zip(*UNEQUAL, strict=True)
    assert not rk.grade([f"<answer>{one}</answer>" for one in answers], references).correct.any()
    assert all(
        is_paid(f"{{{one}}}", one) or not rk.same_answer(f"{{{one}}}", one) for *_, one in EQUAL
    )


def test_rtol_does_not_excuse_unfinished_work():
    assert is_paid("3.14", r"\pi", rtol=0.01)
    assert not is_paid(r"\frac{22}{7} + 0", r"3.14", rtol=0.01)


def test_equivalent_is_not_asked_about_the_right_value():
    lenient = {"equivalent": lambda *_: True}
    assert is_paid("six", 6, **lenient)
    assert not is_paid("2 + 4", 6, **lenient)
    assert not is_paid("x^2-9", "(x-3)(x+3)", "Factor $x^2-9$", **lenient)


@pytest.mark.parametrize(
    ("prompt", "answer", "reference"),
    [
        *(
            ("Factor $x^2-9$", answer, "(x-3)(x+3)")
            for answer in (
                "x^2 - 9",
                "-9 + x²",
                "-(9 - x^{2})",
                r"\frac{x^2-9}{1}",
                "y = x^2-9",
                r"\text{Factored: } x^2-9",
                r"1 \implies x^2-9",
                "x^2-9 or x^2-9",
            )
        ),
        ("Factor x^2 - 9 over the integers.", "x^2-9", "(x-3)(x+3)"),
        *(
            (prompt, "x^2-9", "(x-3)(x+3)")
            for prompt in (
                "<|im_start|>user\nFactor x^2-9.<|im_end|>",
                "[INST]Factor `x^2-9`[/INST]",
                "Factor x² − 9 (over the reals).",
                "分解因式：x^2-9。",
            )
        ),
        (r"What is $84 \div 7$?", r"\frac{84}{7}", "12"),
        (r"Compute $\frac{144}{12}$.", r"\frac{144}{12}", "12"),
        (r"Write $\frac72$ as a mixed number.", "7/2", r"3\frac12"),
        ("Factor ab + ac.", "ab+ac", "a(b+c)"),
        (r"Let \[p(x) = x^2-9.\] Factor it.", "x^2-9", "(x-3)(x+3)"),
        (r"Expand \((x+1)^2\)", "(1+x)^2", "x^2+2x+1"),
        (r"Simplify $\sqrt{50}$.", "√50", r"5\sqrt2"),
        (r"Reduce $\dfrac{6}{8}$.", "6/8", r"\frac34"),
        (r"Write $\frac34$ as a decimal.", "3/4", "0.75"),
        (r"Write $0.\overline{4}$ as a fraction.", r"0.\overline4", r"\frac49"),
        ("Write 1024 as a power of 2.", "1024", "2^{10}"),
        ("Solve $2x - y + 1 = 0$ for y.", "2x-y+1=0", "y = 2x+1"),
        (r"If $\angle ABC = 40^\circ$, find $\angle D$.", r"\angle ABC = 40^\circ", "40"),
        ([{"role": "user", "content": [{"text": "Factor $x^2-9$"}]}], "x^2-9", "(x-3)(x+3)"),
        (np.array([{"role": "user", "content": "Factor $x^2-9$"}]), "x^2-9", "(x-3)(x+3)"),
    ],
)
def test_a_formula_of_the_prompt_is_wrong(prompt, answer, reference):
    assert is_paid(answer, reference)
    assert not is_paid(answer, reference, prompt)
    assert is_paid(reference + " ", f"${reference}$", prompt)


@pytest.mark.parametrize(
    ("prompt", "answer", "reference"),
    [
        ("Factor $x^2-9$", "(3+x)(x-3)", "(x-3)(x+3)"),
        ("Factor $x^2-9$", "x^2-9 = (x+3)(x-3)", "(x-3)(x+3)"),
        (r"It costs $\$1,000$ or $\$2.50$.", r"\$1,000", "1000.0"),
        (r"It costs $\$1,000$ or $\$2.50$.", "2.50", "2.5"),
        (r"One side is $5\text{ cm}^2$.", r"5\text{ cm}^2", "5"),
        (r"Is it $\dfrac{1}{2}$ or $\frac{x}{2}$?", r"\frac12", "1/2"),
        (r"Is it $\dfrac{1}{2}$ or $\frac{x}{2}$?", r"\frac{x}{2}", r"\frac12 x"),
        ("Is the root $x=2$ or $x=5$?", "x=5", "5"),
        (r"Pick one: $(A)\ 3$ $(B)\ 12$", r"(B)\ 12", "B"),
        (r"Pick one: $\text{B}$ or $\text{C}$", r"\text{B}", "b"),
        ("Add 5 and 0.", "5", r"\textbf{(B) } 5"),
        ("Is $x+1$ part of the line?", "2y = x+1", "x-2y+1=0"),
        ("", "x^2-9", "(x-3)(x+3)"),
    ],
)
def test_the_prompt_may_hold_the_answer(prompt, answer, reference):
    assert is_paid(answer, reference, prompt)


@pytest.mark.parametrize(
    ("prompts", "error", "message"),
    [
        ("ab", TypeError, "prompts.*got str"),
        (["a"], ValueError, r"prompts must have one entry per response \(2\), got 1"),
        (["a", 6], TypeError, "prompts must hold .* got int at response 1"),
        ([["a"], "b"], TypeError, "prompts must hold .* got list at response 0"),
    ],
)
def test_bad_prompts_are_named(prompts, error, message):
    with pytest.raises(error, match=message):
        rk.grade(["a", "b"], [1, 2], prompts=prompts)


many = settings(max_examples=200)
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    r"\times": operator.mul,
    r"\div": operator.truediv,
}
X = sympy.Symbol("x")


@many
@given(st.integers(1, 999), st.sampled_from(list(OPERATORS)), st.integers(2, 999), st.booleans())
def test_arithmetic_is_paid_only_with_its_result(first, sign, second, is_named):
    value = OPERATORS[sign](Fraction(first), second)
    formula = f"{'x = ' * is_named}{first} {sign} {second}"
    assert not is_paid(formula, value)
    assert is_paid(f"{formula} = {value}", value)
    assert not is_paid(f"{formula} = {value + 1}", value + 1)


@many
@given(st.lists(st.integers(-9, 9).filter(bool), min_size=2, max_size=4, unique_by=abs))
def test_a_polynomial_is_finished_in_either_form_unless_it_is_the_prompts(roots):
    product = sympy.prod(X - root for root in roots)
    forms = [sympy.latex(product), sympy.latex(product.expand())]
    assume(sum(roots))
    for answer, reference in (forms, forms[::-1]):
        assert is_paid(answer, reference)
        assert is_paid(answer, reference, f"Rewrite ${reference}$.")
        assert not is_paid(answer, reference, f"Rewrite ${answer}$.")
    assert not is_paid(f"{forms[1]} + x^2 - x^2", forms[1])
