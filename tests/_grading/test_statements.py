"""`extract="line"`: the last statement of an answer, if the response stands by it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlhf_kernels as rk
from rlhf_kernels._grading.extract import final


def found(response, reference="5", **options):
    grades = rk.grade([response], [reference], **options)
    return grades.extracted[0], grades.status[0]


def each(text):
    """` ¦ ` parts two responses, and ↵ is a line break."""
    lines = text.strip().splitlines()
    return [one.strip().replace("↵", "\n") for line in lines for one in line.split(" ¦ ")]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("#### 18", "18"),
        ("####18\n", "18"),
        ("#### Paris", "Paris"),
        ("A: 18\r\nThanks", "18"),
        ("Answer: $13$", "$13$"),
        ("  FINAL ANSWER: 13", "13"),
        ("**Answer:** 13", "13"),
        ("**Answer**: 13", "13"),
        ("**Final answer: 13**.", "13"),
        ("Answer: **13**", "13"),
        ("Answer: 2**3", "2**3"),
        ("The answer is **5** apples.", "**5** apples."),
        ("#### Final Answer:\n5", "5"),
        ("The answer is 13.", "13."),
        ("the answer is: 13", "13"),
        ("### Final Answer:\n\n\\[\n13\n\\]", "\\[\n13\n\\]"),
        ("\\[\\text{The answer is (B)}\\]", "(B)"),
        ('{"answer": "C"}', "C"),
        ("Answer: St. Louis", "St. Louis"),
        ("The answer is Paris. It is lovely.", "Paris"),
        ("The answer is C. 12", "C. 12"),
        ("A: 5\nA: 6", "6"),
        ("So A: 5", None),
        ("A: 5\nB: 6", None),
        ("Answer:", None),
        ("The answer isn't 5", None),
        ("#### Explanation\nIt is hard.", None),
        ("<tool_response>\nA: 5\n</tool_response>", None),
        ("A: 5\n</think>", None),
    ],
)
def test_labels(line, answer):
    assert found("Add them.\n" + line)[0] == answer
    assert found("Add them.\n" + line, extract="tags") == (None, "no_answer")


FIVE = each(r"""
    So it is 5.↵↵Answer: 5 ¦ She makes $5 a day. #### 5 ¦ **#### 5** ¦ #### 5 #### ¦ #### $5
    #### 5↵↵#### Explanation:↵… ¦ #### 5↵↵#### 1. Eggs↵She has 16 ¦ #### Final Answer: 5
    Therefore, the answer is 5. ¦ The answer to the question is \(5\). ¦ 答案是5。 ¦ *Answer*: 5
    **Final Answer**↵↵5 ¦ Answer:↵$$↵5↵$$ ¦ The answer is x = 5. ¦ The answer is about 5.
    The answer is 5, because 2+4=6. ¦ The answer is $5. She pays $7. ¦ Answer: The total is $5$.
    Final Answer: The final answer is $5$. I hope it is correct. ¦ Answer: 5<|im_end|>
    If x = 2, then the answer is 5. ¦ So 4 does not work and the answer is 5.
    First \boxed{17}. Less 12,↵Answer: 5 ¦ <answer>7</answer> Correction: \boxed{5}
    \boxed{7} and so <answer>5</answer> ¦ \boxed{7}, no, \boxed{5} ¦ \boxed{5}, not \boxed{6}
    <answer>The answer is 5. It is prime.</answer> ¦ Answer: 5↵Put it in \boxed{}.
    \boxed{5}. We check that the answer is right. ¦ \boxed{5}. The answer is rounded to 2 places.
    \boxed{5}↵**Final answer:** She has 5 apples in 2 bags. ¦ \boxed{5}↵Answer: See above.
    \boxed{5}↵To check the answer:↵2*5 = 10 ¦ \boxed{5}↵print('Answer:', x)
    \boxed{5}. Is the answer 6? It is not 5.5. ¦ \boxed{5}↵↵No other value works.
    \boxed{5}. Wait, let me check: 2+3=5. Yes, that is correct. ¦ \boxed{5}. Let me know if so
    $\frac{10}{2}$ or $\boxed{5}$ ¦ \boxed{\frac{10}{2}} or \boxed{5} ¦ \boxed{5} or 5.0
    (a) \boxed{4}↵(b) \boxed{5} ¦ \boxed{5}↵\boxed{5} ¦ - \boxed{5} ¦ \boxed{\boxed{5}}
    \boxed{5}↵This answer is reasonable and consistent. ¦ \boxed{5}. So the answer is **5**!
    \boxed{5}↵**Answer:** $a=3$, $b=2$, so $a+b=5$ ¦ \boxed{5}↵**Answer:** The area of 2 is↵$$5$$
    \boxed{5} (If turns were distinct, the answer would be 20.) ¦ x cannot be \boxed{5}
    \boxed{5}. For $n=4$ the answer is $2$. ¦ \boxed{5}↵#### **Step 6: Verify**↵It holds.
    \[\boxed{m=2,\ n=3}\] \[\boxed{m+n=5}\] ¦ \boxed{\text{There are 5 of them.}} \boxed{5}
    \boxed{5}. A common slip gives 24, but that is incorrect. ¦ \boxed{5}. No $n<5$ works.
    \boxed{5}. Wait, let me check. 2+3 = 5, which matches.
    \boxed{5}. If this is not right, say so.
    \boxed{5}↵Let's verify: 2 + 3 = 5 ¦ \boxed{5}↵Why this is the answer: 2 and then 3.
    \boxed{5}↵**Answer:**↵- $x=2$↵- $y=3$ ¦ \boxed{5}↵所以答案是5种。
    \boxed{5\text{ min}} (or 300 seconds) ¦ The answer is, therefore, 5. ¦ Final answer = 5
    \boxed{5}. So the answer is (B). ¦ \boxed{5} or \boxed{\text{(B)}}, so \boxed{5}
""")
NONE = each(r"""
    not \boxed{5} ¦ The answer cannot be $\boxed{5}$ ¦ not $x = \boxed{5}$
    The wrong answer is \boxed{5} ¦ x = -\boxed{5} ¦ The answer is not 5
    The answer is not \boxed{5}
    I don't think the answer is 5. ¦ If the answer is 5, then ¦ Suppose that the answer is 5.
    \boxed{4} or \boxed{5} ¦ \boxed{5} or \boxed{4} ¦ $\boxed{4}$, $\boxed{5}$ ¦ 4 or \boxed{5}
    \boxed{4} and \boxed{5} ¦ either \boxed{4} or possibly \boxed{5} ¦ \boxed{5}, or maybe 6.
    - \boxed{4}↵- \boxed{5} ¦ <answer>4</answer> or <answer>5</answer> ¦ #### 4 or #### 5
    Answer: 4↵or↵Answer: 5 ¦ \boxed{5} or 5.1 ¦ <answer>\boxed{4} or \boxed{5}</answer>
    \boxed{5}? ¦ \boxed{5} is wrong. ¦ <answer>5</answer> is wrong ¦ maybe \boxed{5}, but
    \boxed{5}. No, it is 7. ¦ \boxed{5}. Actually, it's 7. ¦ \boxed{5}. Sorry, I meant 7.
    \boxed{5}. The answer is not 5. ¦ \boxed{5}. It is not \boxed{5}. ¦ \boxed{5}. But wait
    \boxed{5}. The answer is incorrect. ¦ \boxed{5}. But that can't be right.
    The answer is 5, which is wrong. ¦ \boxed{5}. I made a mistake. ¦ \boxed{5}. I do not know.
    Try 3, giving \boxed{5}. Wait, that is wrong, so let me ¦ \boxed{5}. Let me double check by
    \boxed{5}. Wait, 2+3=5. Yes. Hmm, but ¦ \boxed{5}. It should be 7 instead.
    \boxed{5}. Now try 4, which gives ¦ So maybe the answer is 5. But I need to see the case where
    \boxed{5}. Wait, the correct count is 6. ¦ \boxed{5}. Wait, that doesn't seem right.
    \boxed{4} or \boxed{5} or \boxed{5} ¦ \boxed{5} or 6 apples ¦ \boxed{5} or \frac{11}{2}
    The answer is 3, 4, or \boxed{5} ¦ \boxed{4}, perhaps \boxed{5} ¦ \boxed{4}或\boxed{5}
    I do not think the answer is 5. ¦ A tempting answer is 5. ¦ Suppose the answer is \boxed{5}.
    \boxed{5} is not the correct answer. ¦ \boxed{5}. Check: 2*5 = 12. That is wrong.
    #### 5. Compute the total↵We have ¦ Answer:↵5. First we compute↵6. Then
""")
ANOTHER = each(r"""
    Maybe \boxed{5}. No.↵Answer: 35 ¦ <answer>5</answer> Correction: \boxed{7}
    \boxed{-\boxed{5}} ¦ \boxed{2\boxed{5}} ¦ \boxed{\boxed{4}, \boxed{5}}
    \boxed{5}. The answer is seven. ¦ \boxed{5}. The answer is actually 7.
    \boxed{5}. The answer is -5. ¦ \boxed{5}. The answer is 5 or 6. ¦ \boxed{5}. Final answer: none
    \boxed{5}. The correct value is 7. ¦ \boxed{5}↵Answer: She has 35 apples.
    Answer: 5↵Answer: unknown ¦ The answer is 4 or 5 ¦ The answer is 4 or the answer is 5
    \boxed{5}. The answer is just 6 ¦ \boxed{5}. The answer is about 6 ¦ Answer: $$5$$, $$6$$
    \boxed{5 \text{ (could be 6)}} ¦ \boxed{5 \text{ (at least)}} ¦ \boxed{n=1 ⇒ 4, n=2 ⇒ 5}
    \boxed{5}. Using that, the answer is 10. ¦ \boxed{5}↵Answer: x = 5 + 1 = 6
    \boxed{5}. If so we double it, so the answer is 10. ¦ The answer is 5. If not, the answer is 6.
    <answer>.</answer> so
    The answer is 5? ¦ The answer is 5 more than x. ¦ Answer: 2 + 3
""")


@pytest.mark.parametrize("response", FIVE)
def test_the_last_statement_is_paid(response):
    assert found(response)[1] == "correct"


@pytest.mark.parametrize("response", NONE)
def test_what_is_denied_taken_back_or_one_of_several_is_no_answer(response):
    assert found(response) == (None, "no_answer")


@pytest.mark.parametrize("response", ANOTHER)
def test_another_value_is_wrong(response):
    assert found(response)[1] == "wrong"


@pytest.mark.parametrize(
    ("response", "reference", "is_paid"),
    [
        (r"\boxed{20}. So the answer is (B).", "B", True),
        (r"\boxed{B}. So the answer is 20.", "B", True),
        (r"\boxed{B}. The answer is C.", "B", False),
        ("The correct option is **B**: cosine", "B", True),
        (
            "The answer is (B). A gives 5, which is too small for the sum, so this is wrong.",
            "B",
            True,
        ),
        ("The answer is (B).\nA: 5\nB: 6", "B", True),
        ("The answer is (B). Or (C).", "B", False),
        ("The answer is (B). No wait, (C).", "B", False),
        ("The answer is (B). The closest answer is 272.8 K.", "B", True),
        ("Answer: B\nThe correct answer is Type 2 diabetes.", "B", True),
        ("Answer: B\nNo, because the contract is void.\nA) This is incorrect.", "B", True),
        ("The answer is (B), 12 m/s", "B", True),
        ("\\boxed{B}\nAnswer: I pick (C).", "B", False),
        ("See each answer choice:\nA) 12 is too small.\nB) 14 fits.", "A", False),
        ("Answer:\nA. cat\nB. dog", "A", False),
        (r"\boxed{\frac13}. Numerically, the answer is 0.333.", "1/3", True),
        (r"\boxed{3.14159}. So the answer is 3.14.", "3.14", True),
        (r"\boxed{17 \times 23}. So the answer is 391.", "391", True),
        (r"<answer>\boxed{4}, \boxed{5}</answer> Correction: \boxed{7}", "4, 5", False),
        ("The answer is a prime.", "A", False),
        ("Answer: A dog", "A", False),
        (r"\boxed{\frac13} or 0.33", "1/3", True),
        (r"\boxed{\sqrt2}. So the answer is approximately 1.41.", r"\sqrt2", True),
        ("\\boxed{\\frac12}\nAnswer: The chance is 1/2.", "0.5", True),
        ("\\boxed{\\frac12}\nAnswer: The chance is 1/3.", "0.5", False),
        ("\\boxed{Paris}\nAnswer: London", "Paris", False),
        ("\\boxed{Paris}\nAnswer: It is in Paris.", "Paris", True),
        (r"\boxed{Paris}. The answer is right.", "Paris", True),
        (r"\boxed{yes}. The answer is no.", "yes", False),
        (r"\boxed{1} or \boxed{-1}", r"\pm 1", True),
        (r"\boxed{1} or \boxed{-1}. Wait, that is wrong.", r"\pm 1", False),
        ("\\boxed{1}, \\boxed{-1}\nAnswer: 1", r"\pm 1", False),
    ],
)
def test_choices_words_and_lists(response, reference, is_paid):
    assert (found(response, reference)[1] == "correct") == is_paid


many = settings(max_examples=500)
numbers = st.integers(0, 99)
forms = st.sampled_from(
    [r"So $\boxed{@}$.", "<answer>@</answer>", "Answer: @", "#### @", "Thus the answer is @."]
)
WORDS = """
    not n't never rather than instead of ≠ \\neq wrong incorrect inc or if whether suppose assume
    doubt tempting each other perhaps for using would cannot it
    unless check verify confirm test the our final alternatively otherwise either is be to and 4 7
    - = $ ( # : , . \\boxed{4} \\boxed{B} \\fbox{4} <answer>4</answer> <answer> Answer: #### x think
    """.split()
prose = st.lists(st.sampled_from(WORDS) | st.sampled_from([" ", " ", "\n"]), max_size=8).map(
    "".join
)


@many
@given(st.lists(st.tuples(forms, numbers), min_size=1, max_size=8))
def test_the_last_of_any_statements_is_the_answer(statements):
    response = "\nNext, halve it.\n".join(form.replace("@", str(n)) for form, n in statements)
    grades = rk.grade([response] * 100, range(100))
    assert grades.correct.nonzero()[0].tolist() == [statements[-1][1]]


@many
@given(prose, forms, prose, forms, prose)
def test_no_response_is_paid_for_two_numbers(before, first, between, second, after):
    response = before + first.replace("@", "5") + between + second.replace("@", "6") + after
    assert rk.grade([response] * 4, [4, 5, 6, 7]).correct.sum() <= 1


@settings(max_examples=2000)
@given(
    prose,
    st.sampled_from([r"\boxed{5}$.", "<answer>5</answer>", "Answer: 5", "#### 5", "answer is 5."]),
    st.sampled_from(["5", "B"]),
)
def test_the_short_cut_for_a_plain_ending_changes_nothing(before, ending, reference):
    for text in (before + ending, f"{before} {ending}", f"{before} the {ending}"):
        assert final.final_answer(text, reference) == final._weighed(text, reference)
