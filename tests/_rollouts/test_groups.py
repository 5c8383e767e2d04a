"""Groups are never merged or split without a word."""

import pytest

import rlhf_kernels as rk
from tests.support.commands import records, write

pytestmark = pytest.mark.usefixtures("empty_folder")

UUID = "0f0f0f0f-0f0f-4f0f-8f0f-0f0f0f0f0f0f"


def table(**columns):
    """A string stands for its letters, and a dot for null."""
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, [None if c == "." else c for c in row], strict=True)) for row in rows]


def ours(**columns):
    return [row | {"reward": 1} for row in table(**columns)]


def verifiers(**columns):
    return [row | {"completion": "a"} for row in ours(**columns)]


def verl(**columns):
    return [{"output": "a", "score": 1} | row for row in table(**columns)]


@pytest.fixture
def groups(run):
    def groups(rows, *flags):
        return "".join(str(row["group"]) for row in records(run("advantages", write(rows), *flags)))

    return groups


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (ours(prompt_id="...a", prompt="abab"), "0102"),
        (ours(prompt_id="1212", prompt="aaaa", ground_truth="xxxx"), "0101"),
        (ours(prompt_id="1111", prompt="a.aa", ground_truth=".xx."), "0000"),
        (verl(input="ab", uid=["gsm8k_0_17", "gsm8k_0_18"]), "01"),
        (verl(input="aaaa", uid=["gsm8k_0_17", "gsm8k_0_18"] * 2), "0101"),
        (verl(input="ab", uid=["gsm8k_0_0", "gsm8k_0_1"]), "01"),
        (verl(input="aa", uid=["p_0_0", "p_0_0"]), "00"),
        (verl(input="aba", uid=["p_0_0", "p_0_1", "p_1_0"]), "000"),
        (verl(input="ab", uid=[f"{UUID}_0_0", f"{UUID}_0_1"]), "00"),
    ],
)
def test_labels_that_agree_need_no_note(groups, run, rows, expected):
    assert groups(rows) == expected
    assert "note" not in run.said


@pytest.mark.parametrize(
    ("rows", "expected", "cause"),
    [
        (verl(input="aaaa", gts="0011"), "0011", "one input has several"),
        (ours(prompt_id="00110000", prompt="aabbccdd"), "00112233", "one prompt_id has several"),
        (ours(prompt_id="0000", data_source="xxyy"), "0011", "one prompt_id has several"),
        (ours(prompt_id="00", prompt="ab", ground_truth="xy"), "01", "one prompt_id has several"),
        (verifiers(id="000111222", prompt="abcabcabc"), "012012012", "id cuts across"),
        (verifiers(id="00001111", prompt="aaaaaaaa", answer="xyxyxyxy"), "01010101", "cuts across"),
        (verifiers(id="01234", prompt="aabbb"), "00111", "each response has its own id"),
        (ours(prompt_id="0123", prompt="aabb"), "0123", "each response has its own prompt_id"),
    ],
)
def test_a_disagreement_is_settled_with_a_note(groups, run, rows, expected, cause):
    assert groups(rows) == expected
    assert cause in run.said
    assert "--column prompt_id=" in run.said
    with pytest.warns(UserWarning, match="grouped by"):
        rk.read_rollouts("in.jsonl")


@pytest.mark.parametrize(
    "rows",
    [
        ours(prompt_id="0011", prompt="abcd"),
        ours(prompt_id="0011", prompt="abcd", ground_truth="xxyy"),
        ours(prompt_id="0011", ground_truth="xyxy"),
        ours(prompt_id="00111", prompt="ababb"),
    ],
)
def test_what_is_unclear_is_refused_until_the_label_is_named(groups, run, refusal, rows):
    assert "--column prompt_id=prompt_id" in refusal("advantages", write(rows))
    assert groups(rows, "--column", "prompt_id=prompt_id")[:4] == "0011"
    assert "note: in.jsonl: one prompt_id has several" in run.said


def test_a_repeated_verl_uid_is_not_taken_for_a_session(run):
    rows = verl(input=["", ""], score=[0, 1], uid=["p_0_0"] * 2)
    advantages = [row["advantage"] for row in records(run("advantages", write(rows)))]
    assert advantages == pytest.approx([-0.7071, 0.7071], abs=1e-4)


def test_a_label_may_join_keys(groups):
    assert groups(ours(n="0101", split="aaab"), "--column", "prompt_id=split+n") == "0102"


def test_read_rollouts_corrects_a_dumps_label_but_not_ours():
    with pytest.warns(UserWarning, match="cuts across"):
        columns = rk.read_rollouts(write(verifiers(id="7788", prompt="abab")))
    assert columns["prompt_id"] == list("0101")
    with pytest.warns(UserWarning, match="has several"):
        columns = rk.read_rollouts(write(ours(prompt_id="7788", prompt="abab")))
    assert columns["prompt_id"] == list("7788")


def test_one_note_stands_for_a_folder(run):
    for step in range(3):
        write(verl(input="aaaa", gts="0011"), f"{step}.jsonl")
    run("eval", ".")
    assert "12 responses in 6 groups of 2 by input and reference within each file" in run.said
    assert run.said.count("has several") == run.said.count("(and in 2 more)") == 1
