"""The one rule for groups, and the files that allow two readings."""

import pytest

import rlhf_kernels as rk
from tests.support.commands import records, write

pytestmark = pytest.mark.usefixtures("empty_folder")

UUID = "0f0f0f0f-0f0f-4f0f-8f0f-0f0f0f0f0f0f"
SCOPES = ("step", "global_step", "epoch", "data_source", "dataset", "source", "env", "task")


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
        (ours(prompt_id="0123", prompt="aabb"), "0123"),
        (ours(prompt="aaaa", ground_truth="x.x."), "0000"),
        (ours(prompt=["a", " a\n"], ground_truth=["x ", "x"]), "00"),
        (ours(example_id="0011", prompt="aaaa", response="wxyz"), "0011"),
        (verifiers(id="01234", prompt="aabbb"), "00111"),
        (verifiers(id="0011", prompt="aabb"), "0011"),
        (ours(id=range(12), prompt="aaaabbbbcdef"), "000011112345"),
        (verl(input="aaaa", gts="0011"), "0011"),
        (verl(input="ab", uid=["gsm8k_0_17", "gsm8k_0_18"]), "01"),
        (verl(input="aabb", uid=[f"algebra_{p}_{n}" for p in (12, 40) for n in (0, 1)]), "0011"),
        (verl(input="aa", uid=["p_0_0", "p_0_0"]), "00"),
        (verl(input="aba", uid=[f"{UUID}_{end}" for end in ("0_0", "0_1", "1_0")]), "000"),
        ([{"prompts": list("aabb"), "completions": list("wxyz"), "rewards": [1] * 4}], "0011"),
        *((ours(prompt_id="0000", **{key: "1122"}), "0011") for key in SCOPES),
        *((ours(prompt="aaaa", **{key: "1122"}), "0011") for key in SCOPES[:5]),
        *((ours(prompt_id="0000", prompt="aabb", **{key: "1122"}), "0011") for key in SCOPES),
    ],
)
def test_the_commands_and_read_rollouts_agree(groups, run, rows, expected):
    assert groups(rows) == expected
    assert "note" not in run.said
    assert "".join(map(str, rk.read_rollouts("in.jsonl")["group"])) == expected


@pytest.mark.parametrize(
    ("rows", "cause", "by_text"),
    [
        (
            ours(prompt_id="0011", prompt="abcd"),
            "2 have the same prompt_id but different p",
            "0123",
        ),
        (
            ours(prompt_id="0011", prompt="aaaa", ground_truth="xyxy"),
            "different references",
            "0101",
        ),
        (verifiers(id="0011", prompt="abab"), "2 have the same id but different prompts", "0101"),
        (ours(id="0011", prompt="aaaa"), "3 have different ids but not different prompts", "0000"),
        (ours(id="00123", prompt="aaabb"), "3 have different ids", "00011"),
    ],
)
def test_two_readings_are_refused_until_a_flag_picks_one(groups, refusal, rows, cause, by_text):
    key, message = next(iter(rows[0])), refusal("advantages", write(rows))
    for words in ("in.jsonl: line 1 and line ", cause, f"--column prompt_id={key}, "):
        assert words in message
    with pytest.raises(ValueError, match=cause):
        rk.read_rollouts("in.jsonl")
    assert groups(rows, f"--column=prompt_id={key}") == "".join(row[key] for row in rows)
    assert groups(rows, "--column=prompt_id=") == by_text


@pytest.mark.parametrize("key", SCOPES[5:])
@pytest.mark.parametrize("label", [{}, {"prompt_id": "0000"}])
def test_a_key_that_may_be_the_data_set_splits_no_prompt(groups, refusal, key, label):
    rows = ours(prompt="aaaa", **{key: "1112"}, **label)
    assert f"line 1 and line 4 have different {key}s" in refusal("advantages", write(rows))
    assert groups(rows, f"--column=data_source={key}") == "0001"
    assert groups(rows, "--column=data_source=") == "0000"
    assert rk.read_rollouts("in.jsonl", columns={"data_source": ""})["group"].tolist() == [0] * 4


@pytest.mark.parametrize("uid", ["aime_2024_{}", f"{UUID}_0_{{}}"])
def test_a_flag_is_taken_at_its_word(groups, uid):
    rows = verl(input="aaa", uid=[uid.format(n) for n in range(3)])
    assert groups(rows, "--column=prompt_id=uid") == "012"


def test_a_repeated_verl_uid_is_not_taken_for_a_session(run):
    rows = verl(input=["", ""], score=[0, 1], uid=[f"{UUID}_0_0"] * 2)
    advantages = [row["advantage"] for row in records(run("advantages", write(rows)))]
    assert advantages == pytest.approx([-0.7071, 0.7071], abs=1e-4)


def test_a_label_may_join_keys(groups):
    assert groups(ours(n="0101", split="aaab"), "--column", "prompt_id=split+n") == "0102"


def test_read_rollouts_returns_no_label_that_is_a_rows_own():
    assert rk.read_rollouts(write(verifiers(id="6789", prompt="abab")))["prompt_id"] == list("0101")
    assert rk.read_rollouts(write(verifiers(id="7878", prompt="abab")))["prompt_id"] == list("7878")


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"example_id": "7777", "task": "aabb", "prompt": "ppqq"}, "0011"),
        ({"example_id": "7788", "task": "aabb", "prompt": "ppqq"}, "7788"),
        ({"example_id": "7777", "step": "1122", "prompt": "ppqq"}, "7777"),
        ({"id": "wxyz", "prompt": "pqrs"}, "wxyz"),
        ({"id": "wxyz"}, "wxyz"),
    ],
)
def test_read_rollouts_keeps_a_dumps_labels_only_if_they_give_its_groups(columns, labels):
    rows = table(completion="aaaa", **columns)
    assert rk.read_rollouts(write(rows))["prompt_id"] == list(labels)


def test_groups_never_span_files(run):
    for step in range(3):
        write(verl(input="aaaa", gts="0011", acc="1111"), f"{step}.jsonl")
    run("eval", ".")
    assert "12 responses in 6 groups of 2 by input within each file" in run.said
