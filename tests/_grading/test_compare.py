"""`same_answer`: what is equal by value, what is not, and what is not read."""

import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import pytest

import rlhf_kernels as rk
from tests.support.pairs import EQUAL, ONE_WAY, UNEQUAL


@pytest.mark.parametrize(("kind", "first", "second"), EQUAL)
def test_equal(kind, first, second):
    assert rk.same_answer(first, second) is True
    assert rk.same_answer(second, first) is True


@pytest.mark.parametrize(("kind", "first", "second"), UNEQUAL)
def test_unequal(kind, first, second):
    assert not rk.same_answer(first, second)
    assert not rk.same_answer(second, first)


@pytest.mark.parametrize(("answer", "reference"), ONE_WAY)
def test_a_reference_is_trusted_where_an_answer_is_not(answer, reference):
    assert (rk.same_answer(answer, reference), rk.same_answer(reference, answer)) == (True, False)


def test_grade_agrees_on_every_thread_and_leaves_mpmath_alone():
    pairs = [(a, b, "correct") for _, a, b in EQUAL] + [(a, b, "wrong") for _, a, b in UNEQUAL]

    def is_as_expected(seed):
        answers, references, expected = zip(*random.Random(seed).sample(pairs, 300), strict=True)
        responses = [f"<answer>{answer}</answer>" for answer in answers]
        return rk.grade(responses, references, match="value", extract="tags").status == list(
            expected
        )

    with mpmath.workprec(10), ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_as_expected, range(4)))
        assert mpmath.mp.prec == 10


@pytest.mark.parametrize(
    "answer",
    [
        "It is not 6",
        "9^{9^{9^9}}",
        "(10^9)!",
        r"\frac{0}{0}",
        r"\tan(\pi/2)",
        r"\ln 0",
        r"\infty - \infty",
        r"\int_0^1 1 dx",
        "(" * 10_000 + "1" + ")" * 10_000,
        "(" * 30 + "1" + ")" * 30,
        "+".join(["1", *"0" * 5999]),
        "+".join(["1"] + [rf"\ln {n} - \ln {n}" for n in range(2, 70)]) + r"+10^{99}\pi-10^{99}\pi",
        "",
        None,
    ],
    ids=lambda answer: repr(answer)[:20],
)
def test_what_is_not_read_is_none(answer):
    assert rk.same_answer(answer, "1") is None
    assert rk.same_answer("1", answer) is None


def test_what_is_not_read_is_compared_as_normalised_text():
    assert rk.same_answer(r"$\sum_{k=1}^n \dfrac1k$.", r"\sum _{k = 1}^n\frac 1 k") is True
    assert rk.same_answer(r"\sum_{k=1}^n 1 2", r"\sum_{k=1}^n 12") is None
    assert rk.same_answer(r"\sum_{k=1}^n a", r"\sum_{k=1}^n A") is None


@pytest.mark.parametrize(
    ("answer", "reference", "rtol", "expected"),
    [
        ("1.414", r"\sqrt2", 1e-3, True),
        ("1.414", r"\sqrt2", 1e-4, False),
        ("101", "100", 0.01, True),
        ("100", "99", 0.01, False),
        ("101.000000000000000000001", "100", 0.01, False),
        ("0.0000001", "0.0000002", 0.01, False),
        ("0.001", "0", 0.5, False),
        ("(0.333, 2)", "(1/3, 2)", 0.01, True),
        ("x = 3.14 cm", r"\pi \text{ cm}", 0.01, True),
        ("3.14 m", r"\pi \text{ cm}", 0.01, False),
        (r"6.67\%", "1/15", 0.001, True),
        ("x > 0.333", r"(1/3, \infty)", 0.01, True),
        ("0.524", r"30^\circ", 0.01, True),
        ("0.333x", "x/3", 0.01, True),
        ("1+1.001i", "1+i", 0.01, True),
    ],
)
def test_rtol(answer, reference, rtol, expected):
    assert rk.same_answer(answer, reference, rtol=rtol) is expected
    assert rk.grade([f"<answer>{answer}</answer>"], [reference], rtol=rtol).correct == expected


def test_numbers_and_alternatives():
    assert rk.same_answer(0.5, Fraction(1, 2)) is True
    assert rk.same_answer("2", ["1", "2.0"]) is True
    assert rk.same_answer("3", ["1", "2.0"]) is False
    assert rk.same_answer("3", ["1", "2 is it"]) is None


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="answer must be a string or a number, got list"):
        rk.same_answer(["1"], "1")
    with pytest.raises(TypeError, match=r"reference must be .* got dict"):
        rk.same_answer("1", {})
    with pytest.raises(ValueError, match=r"rtol .* got -0\.1"):
        rk.same_answer("1", "1", rtol=-0.1)
