"""`grade` as a whole, `extract="tags"` and `match="exact"`."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rlhf_kernels as rk

many = settings(max_examples=200)

TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
FRAGMENTS = [*TAGS, r"\boxed{", r"\frac", *"{}\\$=/.,-e 067x\n"]
markup = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=20).map("".join)
untagged = markup.map(lambda text: text.replace("<", ""))


def grade_one(response, answer, **options):
    return rk.grade([response], [answer], **options)


def is_right(answer, reference, match="value"):
    return grade_one(f"<answer>{answer}</answer>", reference, match=match).status == ["correct"]


@pytest.mark.parametrize(
    ("response", "correct", "well_formed", "extracted"),
    [
        ("<think>2x=12</think>\n<answer>\\boxed{6}</answer>", 1, 1, "6"),
        (" \n<think>a < b</think> <answer> 6 </answer>\n", 1, 1, "6"),
        (r"<think>\boxed{6}?</think><answer>7</answer>", 0, 1, "7"),
        (r"<think>a</think><answer>It is $\boxed{6}$.</answer>", 1, 1, "6"),
        (r"<think>a</think><answer>\boxed{6} or \boxed{7}</answer>", 0, 1, "7"),
        (r"<think>a</think><answer>\boxed{6</answer>", 0, 1, r"\boxed{6"),
        (r"<think>a</think><answer>\boxed{}</answer>", 0, 1, None),
        ("<think>a</think><answer>6</answer><answer>5</answer>", 0, 0, "5"),
        ("<think>a</think><answer>6</answer><answer>5", 1, 0, "6"),
        ("<think>a</think><answer>5<answer>6</answer>", 1, 0, "6"),
        ("<think>a</think><answer>6</answer></answer>", 1, 0, "6"),
        (r"<think>a</think><answer>7</answer>\boxed{6}", 0, 0, "7"),
        (r"<think>a</think>\boxed{6}<answer> </answer>", 0, 0, None),
        (r"<think>a</think><answer>\boxed{6}", 1, 0, "6"),
        ("<think></think><answer>6</answer> bye", 1, 0, "6"),
        ("<think> </think><answer>6</answer>", 1, 0, "6"),
        ("<think>a</think><answer>6</answer> bye", 1, 0, "6"),
        ("hi <think>a</think><answer>6</answer>", 1, 0, "6"),
        ("<think>a</think> so <answer>6</answer>", 1, 0, "6"),
        ("<think>a</think><think>b</think><answer>6</answer>", 1, 0, "6"),
        ("<think>a<answer>5</answer></think><answer>6</answer>", 1, 0, "6"),
        ("2x=12</think><answer>6</answer>", 1, 0, "6"),
        ("<think>so <answer>6</answer>", 0, 0, None),
        ("<think>a</think><answer>6</answer><think>or", 0, 0, None),
        ("<answer>6</answer><think>a</think>", 0, 0, None),
        (r"<think>\boxed{6}</think>", 0, 0, None),
        ("<think>a</think>6", 0, 0, None),
        ("</answer>6<answer>", 0, 0, None),
        (r"\boxed{5}, no, \boxed{6}", 1, 0, "6"),
        (r"\boxed{6}, no, \boxed{\frac{1}{", 1, 0, "6"),
        (r"\boxed{\boxed{6}}", 1, 0, "6"),
        (r"\boxed {6}, as \boxed asks", 1, 0, "6"),
        (r"\boxed{\left\{6\right.}", 0, 0, r"\left\{6\right."),
        (r"It is \boxed{\frac{12}{2}}", 1, 0, r"\frac{12}{2}"),
        ("", 0, 0, None),
    ],
)
def test_answer_and_format_are_judged_separately(response, correct, well_formed, extracted):
    status = "correct" if correct else "no_answer" if extracted is None else "wrong"
    fields = [list(field) for field in grade_one(response, "6", extract="tags")]
    assert fields == [[correct], [well_formed], [extracted], [status]]


def test_a_boxed_fraction_without_tags_is_right_but_not_well_formed():
    grades = grade_one(r"It is \boxed{\frac{1}{2}}", "0.5")
    assert (grades.correct[0], grades.well_formed[0]) == (1, 0)


@pytest.mark.parametrize(
    ("response", "correct", "well_formed"),
    [
        ("2x=12</think><answer>6</answer>", 1, 1),
        ("</think><answer>6</answer>", 1, 0),
        ("<think>again</think><answer>6</answer>", 1, 0),
        ("still thinking <answer>6</answer>", 0, 0),
    ],
)
def test_prefilled_thinking(response, correct, well_formed):
    grades = grade_one(response, "6", think_prefilled=True)
    assert (grades.correct[0], grades.well_formed[0]) == (correct, well_formed)


EQUAL = {
    "6": ["x = 6", "$6$", "6.0", "+6", "6.", "$x=6$.", "x = $6$", r"\(6\)", "06", r"\alpha_1 = 6"],
    "18": [r"\$18", r"\,18\,", r"x\,=\;18", r"\displaystyle\frac{36}{2}", r"\ 18\!"],
    "1000": ["1,000", "1{,}000", r"1\,000", r"1,\!000", "1e3", "1,000.00"],
    "-5": ["\N{MINUS SIGN}5", "- 5", r"-\,5", r"-\$5", "10/-2", r"-\frac{10}{2}", r"\frac{-10}{2}"],
    "0.5": ["1/2", "2 / 4", ".5", "5E-1", r"\frac12", r"\dfrac{1}{2}", r"-\tfrac{-1.5}{3}"],
    "0": ["-0", "0/7", "0e999"],
    "x = 6": ["x=6.0"],
    "Paris": ["  Paris\n"],
}
UNEQUAL = {
    "6": ["16", "-6", "6 or 7", "6, 7", "--6", "6..", "6%", "2x = 6", "x = 5 = 6", "x >= 6", "=6"],
    "1/3": ["0.333", "0.3333333333333333", "1/3/1"],
    "1": ["1/0", "0/0", r"\frac{1}{0}", "\N{ARABIC-INDIC DIGIT ONE}"],
    "12": ["1,2", "1 2", "1_2", r"1\,2", r"1\$2", r"1\!2", "0,012"],
    "0": [".", "-", "e5", "$", r"\frac{}{1}"],
    "0.5": [r"1\frac{1}{2}", r"\frac{1}{2}x", r"\frac123"],
    "9007199254740993": ["9007199254740992"],
    "x = 6": ["y = 6"],
    "Paris": ["paris", "Paris."],
}


@pytest.mark.parametrize(
    ("reference", "answer"), [(key, answer) for key in EQUAL for answer in EQUAL[key]]
)
@pytest.mark.parametrize("match", ["exact", "value"])
def test_equal_numbers(reference, answer, match):
    assert is_right(answer, reference, match)
    assert is_right(reference, answer, match)


@pytest.mark.parametrize(
    ("reference", "answer"), [(key, answer) for key in UNEQUAL for answer in UNEQUAL[key]]
)
def test_exact_matching_accepts_nothing_else(reference, answer):
    assert not is_right(answer, reference, "exact")
    assert not is_right(reference, answer, "exact")


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("0", 0),
        ("6", np.int64(6)),
        ("1/10", 0.1),
        ("1/10", np.float32(0.1)),
        ("0.0000001", 1e-7),
        (r"\frac{1}{3}", Fraction(1, 3)),
        ("2.5", Decimal("2.50")),
        ("1e400", 10**400),
        ("6", r"\boxed{6}"),
        ("6.0", r"\boxed{6}, and indeed \boxed{6}"),
        ("x", r"Put it in \boxed{}. So \boxed{x}"),
        ("1/2", r"\boxed{1/2} = \boxed{0.5}"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_references_may_be_numbers_or_boxed(answer, reference):
    assert is_right(answer, reference)


@pytest.mark.parametrize(
    "reference", ["", " \n", r"\boxed{}", None, math.nan, math.inf, Decimal("NaN"), [], [None, ""]]
)
def test_a_bad_reference_is_a_missing_reward(reference):
    grades = rk.grade(["<think>a</think><answer>nan</answer>", ""], [reference] * 2)
    assert np.isnan(grades.correct).all()
    assert grades.well_formed.tolist() == [1, 0]
    assert grades.status == ["bad_reference"] * 2
    assert rk.group_advantages(grades.correct, 2).tolist() == [0, 0]


# Quadratic work or an expanded exponent on any of these would stall the suite for minutes.
HUGE = {
    "exponent": "1e999999999",
    "negative exponent": "1e-999999999",
    "digits": "6" * 50_000,
    "fraction": "1" * 50_000 + "/" + "3" * 50_000,
    "spaces": "6" + " " * 100_000 + "6",
    **{piece: piece * 100_000 for piece in [*TAGS, "{", "}", "\\", r"\boxed{", r"\boxed{{}"]},
}


@pytest.mark.parametrize("name", HUGE)
def test_huge_answers_are_not_right(name):
    text = HUGE[name]
    responses = [text, f"<think>a</think><answer>{text}</answer>", rf"\boxed{{{text}}}"]
    assert rk.grade(responses, ["6"] * 3).correct.tolist() == [0, 0, 0]


def test_a_number_too_long_to_parse_still_compares_as_text():
    assert is_right("7" * 5000, "7" * 5000)
    assert not is_right("+" + "7" * 5000, "7" * 5000)


def test_equivalent_is_asked_only_about_wrong_answers():
    asked = []

    def equivalent(extracted, answer):
        asked.append((extracted, answer))
        return extracted == "six"

    responses = [r"\boxed{6.0}", r"\boxed{six}", r"\boxed{7}", "no idea", r"\boxed{six}"]
    grades = rk.grade(responses, [6, 6, " 6 ", 6, None], equivalent=equivalent)
    assert grades.status == ["correct", "correct", "wrong", "no_answer", "bad_reference"]
    assert asked == [("six", "6"), ("7", "6")]


def test_an_error_in_equivalent_is_not_taken_for_a_wrong_answer():
    with pytest.raises(ZeroDivisionError):
        grade_one(r"\boxed{7}", "6", equivalent=lambda extracted, answer: 1 / 0)


def test_real_rollouts_from_several_threads():
    lines = (Path(__file__).parents[1] / "examples/math.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    columns = [row["response"] for row in rows], [row["ground_truth"] for row in rows]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: rk.grade(*columns), range(8)))
    assert {(grades.correct.sum(), grades.well_formed.sum()) for grades in results} == {(34, 94)}


def test_one_of_a_references_boxes_is_not_the_whole_answer():
    grades = rk.grade([r"\boxed{2}", r"\boxed{1, 2}"], [r"\boxed{1} or \boxed{2}"] * 2)
    assert grades.status == ["wrong", "correct"]


def test_tensors_and_arrow_columns():
    responses = pa.array([r"\boxed{0.1}", r"\boxed{6}"])
    answers = torch.tensor([0.1, 6])
    for column in (answers, answers.half(), pa.array(answers.numpy())):
        assert rk.grade(responses, column).status == ["correct"] * 2
    assert rk.grade(responses, torch.tensor([1, 6]).bfloat16()).status == ["wrong", "correct"]


def test_arrays_and_empty_batches():
    grades = rk.grade(np.array([r"\boxed{1}", r"\boxed{1}"]), np.array([1, 2]))
    assert grades.correct.tolist() == [1, 0]
    empty = rk.grade([], ())
    assert [len(field) for field in empty] == [0, 0, 0, 0]
    assert empty.correct.dtype == empty.well_formed.dtype == np.float64


@pytest.mark.parametrize(
    ("responses", "answers", "error", "message"),
    [
        ("ab", ["1", "2"], TypeError, "responses.*got str"),
        (["a", "b"], "12", TypeError, "answers.*got str"),
        (["a"], 6, TypeError, "answers.*got int"),
        (["a"], {"6"}, TypeError, "answers.*got set"),
        (["a", "b"], ["1"], ValueError, r"answers.*response \(2\), got 1"),
        (["a", None], ["1", "2"], TypeError, "responses.*got NoneType at response 1"),
        (["a", "b"], ["1", [["2"]]], TypeError, "answers.*got list at response 1"),
        (["a", "b"], ["1", {"2"}], TypeError, "answers.*got set at response 1"),
    ],
)
def test_bad_input_is_named(responses, answers, error, message):
    with pytest.raises(error, match=message):
        rk.grade(responses, answers)


def test_equivalent_must_be_callable():
    with pytest.raises(TypeError, match=r"equivalent.*got str"):
        rk.grade([], [], equivalent="math_verify")


@many
@given(markup | st.text(), markup)
def test_any_text_gets_a_consistent_grade(response, reference):
    [correct], [well_formed], [extracted], [status] = grade_one(response, reference, extract="tags")
    assert (correct == 1) == (status == "correct")
    assert math.isnan(correct) == (status == "bad_reference")
    if well_formed:
        assert [response.count(tag) for tag in TAGS] == [1, 1, 1, 1]
    if extracted is None:
        assert status in ("no_answer", "bad_reference")
    else:
        assert extracted in response.split("</think>")[-1]
        assert grade_one(response, extracted, extract="tags").status == ["correct"]


@many
@given(markup, markup, markup, markup)
def test_the_thinking_never_changes_the_answer(thinking, other, conclusion, reference):
    responses = [f"<think>{text}</think>{conclusion}" for text in (thinking, other)]
    grades = rk.grade(responses, [reference] * 2)
    assert grades.extracted[0] == grades.extracted[1]
    assert grades.status[0] == grades.status[1]


@many
@given(untagged, untagged, untagged)
def test_well_formed_means_two_filled_blocks_and_nothing_else(thinking, answer, outside):
    blocks = [f"<think>{thinking}</think>", f"<answer>{answer}</answer>"]
    responses = ["".join([*blocks[:i], outside, *blocks[i:]]) for i in range(3)]
    expected = bool(thinking.strip() and answer.strip() and not outside.strip())
    assert rk.grade(responses, ["6"] * 3).well_formed.tolist() == [expected] * 3


@many
@given(st.integers(-(10**30), 10**30), st.integers(0, 12), st.integers(1, 10**6))
def test_spellings_of_a_rational_agree_and_its_neighbour_differs(digits, places, factor):
    value = Fraction(digits, 10**places)
    top, bottom = value.numerator * factor, value.denominator * factor
    decimal = Decimal(f"{digits}e-{places}")
    for spelling in (
        f"{top}/{bottom}",
        rf"x=\frac{{{top:,}}}{{{bottom}}}",
        f"{decimal:,f}",
        decimal,
    ):
        assert is_right(spelling, value)
        assert not is_right(spelling, value + Fraction(1, 10**50))
