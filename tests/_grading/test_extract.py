"""Where a tagged answer is found, the `think` format, and what a reference may be."""

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.worst_answers import WORST


def found(response, reference="6", **options):
    grades = rk.grade([response], [reference], **options)
    return grades.extracted[0], grades.status[0]


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (r"\fbox{12}", "12"),
        (r"\boxed{1} then \fbox{2}", "2"),
        (r"\fbox{1} then \boxed{2}", "2"),
        (r"\boxed{\fbox{\frac{1}{2}}}", r"\frac{1}{2}"),
        (r"$\boxed 7$", "7"),
        (r"So \boxed 17.", "17"),
        (r"\(\boxed -1.5\) it is", "-1.5"),
        (r"\boxed 7, as we saw", "7"),
        (r"\boxed 7 or 8", "7 or 8"),
        (r"$\boxed 7/2$", "7/2"),
        (r"$\boxed \pi$", r"\pi"),
        (r"$\boxed B$", "B"),
        (r"Use \boxed for the answer", None),
        (r"Use $\boxed$", None),
        (r"<tool_response>\boxed{6}</tool_response>I do not know.", None),
        (r"\boxed{5}<tool_response><answer>6</answer></tool_response>", "5"),
        (r"\boxed{5}<tool_response>\boxed{6}", "5"),
        (r"<tool_response>5</tool_response>\boxed{6}<tool_response>7</tool_response>", "6"),
        (r"<tool_response></tool_response>\boxed{6}</tool_response>Well.", None),
        (r"<think><tool_response></think></tool_response>\boxed{6}", None),
        (r"\boxed{6}<tool_response><think></tool_response>", "6"),
    ],
)
def test_tags(response, answer):
    assert found(response)[0] == found(response, extract="tags")[0] == answer


def test_a_callable_gets_the_text_after_the_thinking():
    seen = []

    def last_word(text):
        seen.append(text)
        return text.rpartition(" ")[2] if "is" in text else None

    responses = ["<think>5</think>it is 6.0\n", "<think>it is 6", "no", "it is ", "it is 7"]
    grades = rk.grade(responses, [6] * 5, extract=last_word)
    assert grades.extracted == ["6.0", None, None, None, "7"]
    assert grades.correct.tolist() == [1, 0, 0, 0, 0]
    assert seen == ["it is 6.0\n", "no", "it is ", "it is 7"]


@pytest.mark.parametrize(
    ("response", "reference", "expected"),
    [
        (r"\boxed{-2} and \boxed{1}", "1, -2", ("-2, 1", "correct")),
        (r"\boxed{-2} and \boxed{3}", "1, -2", ("-2, 3", "wrong")),
        (r"$\boxed{x=1}$, $\boxed{y=2}$", "(1, 2)", ("x=1, y=2", "correct")),
        (r"\boxed{1} or \boxed{-1}. So \boxed{1}, \boxed{-1}", r"\pm 1", ("1, -1", "correct")),
        (r"\boxed{9}" + "." * 200 + r"\boxed{1}, \boxed{2}", "1, 2", ("1, 2", "correct")),
        (r"\boxed{1, 2}, that is \boxed{2, 1}", "1, 2", ("2, 1", "correct")),
        (r"$x=\boxed{1}$, $y=\boxed{2}$", "(1, 2)", ("x = 1, y = 2", "correct")),
        (r"$y=\boxed{1}$, $x=\boxed{2}$", "x=1, y=2", ("y = 1, x = 2", "wrong")),
        (r"\boxed{5}, \boxed{-2}, \boxed{1}", "1, -2", ("1", "wrong")),
        (r"\boxed{-2}. Wait, it is \boxed{1}", "1, -2", ("1", "wrong")),
        (r"\boxed{-2}" + "." * 200 + r"\boxed{1}", "1, -2", ("1", "wrong")),
        (r"\boxed{6} or \boxed{7}", "6", ("7", "wrong")),
        (r"\boxed{1} and \boxed{2}", "(1, 2)", ("1, 2", "wrong")),
    ],
)
def test_several_boxes(response, reference, expected):
    assert found(response, reference, extract="tags") == expected
    assert (found(response, reference)[1] == "correct") == (expected[1] == "correct")


def test_exact_matching_reads_the_last_box_only():
    assert found(r"\boxed{1} and \boxed{2}", "1, 2", match="exact", extract="tags") == (
        "2",
        "wrong",
    )


@pytest.mark.parametrize(
    ("reference", "status"),
    [
        ("She sells 9 eggs at 2 each.\n#### 18", "correct"),
        ("9 * 2 #### 18\n", "correct"),
        ("18 eggs\n#### 9", "wrong"),
        ("#### Step 1\nSo \\boxed{18}", "correct"),
        ("#### 18\nis wrong", "wrong"),
        ("It is\n#### ", "bad_reference"),
        (["18"], "correct"),
        (("17", None, 18.0), "correct"),
        (np.array(["5", "36/2"]), "correct"),
        (np.array([17, 19]), "wrong"),
        ({"target": np.array(["17", "18"])}, "correct"),
        ({"target": "18"}, "correct"),
        ({"target": []}, "bad_reference"),
    ],
)
def test_references(reference, status):
    assert found(r"\boxed{18}", reference)[1] == status


def test_numpys_bools_are_references_as_pythons_are():
    assert rk.grade([r"\boxed{True}"] * 2, np.array([True, False])).status == ["correct", "wrong"]


def test_a_table_of_alternatives():
    table = np.array([[0.1, 2], [3, 4]], np.float32)
    assert rk.grade([r"\boxed{1/10}"] * 2, table).correct.tolist() == [1, 0]


def test_equivalent_is_asked_about_each_alternative():
    assert (
        found(r"\boxed{six}", [5, 6], equivalent=lambda *pair: pair == ("six", "6"))[1] == "correct"
    )


@pytest.mark.parametrize(
    ("response", "well_formed"),
    [
        (r"<think>add</think>It is \boxed{6}.", 1),
        ("\n<think>add</think>\n<answer>6</answer> bye", 1),
        ("<think>add</think> \n", 0),
        ("<think> </think>6", 0),
        ("so <think>add</think>6", 0),
        ("<think>add</think>6<think>more</think>6", 0),
        ("<think>add", 0),
        ("<think>add</think><tool_response>6</tool_response>", 0),
        ("6", 0),
    ],
)
def test_the_think_format(response, well_formed):
    assert rk.grade([response], [6], format="think").well_formed.tolist() == [well_formed]


@pytest.mark.parametrize("name", WORST)
def test_hostile_answers_are_never_correct(name):
    assert found(*WORST[name])[1] in ("wrong", "no_answer")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"match": "close"},
            ValueError,
            "match must be one of 'solved', 'value', 'exact', got 'close'",
        ),
        ({"extract": None}, ValueError, "extract must be one of 'line', 'tags', got None"),
        ({"format": "answer"}, ValueError, "format must be one of 'think_answer', 'think'"),
        ({"rtol": "0.1"}, TypeError, "rtol must be a number"),
        ({"rtol": 0.1, "match": "exact"}, ValueError, "rtol needs match='value'"),
        ({"extract": len}, TypeError, "extract must return .* got int at response 0"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        found("6", **options)
