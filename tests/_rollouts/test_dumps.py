"""Invented dumps in the layouts of other frameworks, saved in every format."""

import csv
import json
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rlhf_kernels as rk
from tests.support.commands import records, write

pytestmark = pytest.mark.usefixtures("empty_folder")

# Two questions with two responses each: (question, reference, response, reward).
SAMPLES = [
    ("2+2?", "4", r"\boxed{4}", 1.0),
    ("2+2?", "4", r"\boxed{5}", 0.0),
    ("3*3?", "9", r"\boxed{9}", 1.0),
    ("3*3?", "9", r"\boxed{9.0}", 1.0),
]
PAIRS = [list(zip(*SAMPLES[at : at + 2], strict=True)) for at in (0, 2)]


def chat(role, text):
    return [{"role": role, "content": text}]


def verifiers(key):
    return [
        {key: at // 2, "prompt": chat("user", q), "completion": chat("assistant", text)}
        | {"answer": answer, "reward": reward, "task": "sums", "total_ms": 3.5}
        for at, (q, answer, text, reward) in enumerate(SAMPLES)
    ]


def trace(question, text, reward):
    nodes = [{"message": turn} for turn in chat("user", question) + chat("assistant", text)]
    rewards = {"right": {"score": 2 * reward, "weight": 0.5}, "brief": {"score": 1, "weight": 0}}
    return {"nodes": nodes, "rewards": rewards}


def nemo_output(text):
    return [
        {"type": "reasoning", "summary": [], "role": None},
        {"type": "function_call", "arguments": r"\boxed{1}"},
        {"type": "function_call_output", "output": r"\boxed{2}"},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        },
    ]


DUMPS = {
    "verifiers": verifiers("example_id"),
    "older verifiers": verifiers("id"),
    "verifiers' traces": [
        {"id": f"e{at}", "env": {"id": "sums"}, "traces": [trace(q, text, reward)]}
        | {"task": {"type": "Sum", "data": {"idx": at // 2, "prompt": q, "answer": answer}}}
        for at, (q, answer, text, reward) in enumerate(SAMPLES)
    ],
    "NeMo Gym": [
        {"responses_create_params": {"input": chat("user", q)}, "reward": reward}
        | {"response": {"output": nemo_output(text)}, "expected_answer": answer}
        for q, answer, text, reward in SAMPLES
    ],
    "Qwen": [
        {"idx": at, "question": q[0], "gt": answer[0], "code": list(texts), "pred": ["?", "?"]}
        | {"score": list(map(bool, rewards))}
        for at, (q, answer, texts, rewards) in enumerate(PAIRS)
    ],
    "Atropos": [
        {"tokens": [[1], [2]], "masks": [[-100], [2]], "scores": list(rewards)}
        | {"messages": [chat("user", q[0]) + chat("assistant", text) for text in texts]}
        for q, _, texts, rewards in PAIRS
    ],
    "a group a row": [
        {"prompt": "same", "responses": list(texts), "rewards": list(rewards)}
        for _, _, texts, rewards in PAIRS
    ],
    "TRL": [
        {"prompt": q, "completion": text, "judge": reward, "advantage": 0.5}
        | {"solution": None if q == "2+2?" else answer, "comment": "ok" if reward == 0 else None}
        for q, answer, text, reward in SAMPLES
    ],
}
VERDICTS = {"Atropos": "scores", "a group a row": "rewards"}


def save(rows, form):
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), "in")
    elif form == "csv":
        with open("in", "w", newline="") as file:
            writer = csv.DictWriter(file, ["", *rows[0]])
            writer.writeheader()
            writer.writerows({"": at, **row} for at, row in enumerate(rows))
    elif form == "table":
        table = {key: {at: row[key] for at, row in enumerate(rows)} for key in rows[0]}
        Path("in").write_text(json.dumps(table))
    else:
        write(rows, "in")
    return "in"


@pytest.mark.parametrize("form", ["lines", "parquet", "csv", "table"])
@pytest.mark.parametrize("dump", DUMPS)
def test_a_dump_gives_its_responses_groups_and_grades(run, dump, form):
    file = save(DUMPS[dump], form)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        columns = rk.read_rollouts(file)
    assert columns["response"] == [text for _, _, text, _ in SAMPLES]
    assert columns["reward"].tolist() == [1, 0, 1, 1]
    rows = records(run("advantages", file))
    assert [row["group"] for row in rows] == [0, 0, 1, 1]
    assert "4 responses in 2 groups of 2" in run.said
    assert columns["group"].tolist() == [0, 0, 1, 1]
    flags = [] if "ground_truth" in columns else [f"--column=correct={VERDICTS[dump]}"]
    summary = json.loads(run("eval", file, "--json", *flags))["all"]
    assert summary["pass@1"]["value"] == (1.0 if dump == "TRL" else 0.75)


@pytest.mark.parametrize("dump", ["Atropos", "a group a row"])
def test_rows_of_lists_get_a_label_if_their_prompts_are_none(dump):
    assert rk.read_rollouts(write(DUMPS[dump]))["prompt_id"] == ["0", "0", "1", "1"]


def test_a_trl_dump_with_an_example_id_and_as_lists():
    rows = [{**row, "example_id": "e"} for row in DUMPS["TRL"][2:]]
    table = {key: [row[key] for row in rows] for key in rows[0]}
    for file in (write(rows), write([table], "table")):
        assert rk.read_rollouts(file)["reward"].tolist() == [1, 1]


def test_an_answer_is_no_reference_in_an_unknown_layout():
    row = {"prompt": "p", "completion": "a", "answer": "the model's"}
    assert list(rk.read_rollouts(write([row]))) == ["prompt", "response", "group"]


@pytest.mark.parametrize("key", ["rewards", "scores"])
def test_one_response_beside_a_list_of_rewards_is_ambiguous(key, refusal):
    file = write([{"prompt": "p", "completion": "a", key: [0.25, 0.5]}])
    assert f"as in --column reward={key}.0+{key}.1" in refusal("advantages", file)
    assert rk.read_rollouts(file, columns={"reward": f"{key}.0+{key}.1"})["reward"] == [0.75]
    assert rk.read_rollouts(file, columns={"reward": ""})["response"] == ["a"]


def test_the_reference_of_a_group_may_be_alternatives(run):
    row = {"prompt": "p", "response": [r"\boxed{2}", r"\boxed{3}"], "ground_truth": ["1", "2"]}
    assert [row["reward"] for row in records(run("advantages", write([row])))] == [1, 0]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "p", "response": r"\boxed{6}", "ground_truth": ["6", "six"]},
        {"prompt": "p", "response": r"\boxed{6}", "ground_truth": [6, "six"]},
        {"prompt": "p", "response": r"\boxed{6}", "ground_truth": {"target": ["6"]}},
        {"prompt": "p", "response": r"\boxed{6}", "ground_truth": {"target": 6}},
        {"prompt": "p", "responses": [r"\boxed{6}", "#### 6"], "ground_truth": "6"},
    ],
)
@pytest.mark.parametrize("written", [str, json.dumps])
def test_a_list_in_a_csv_cell_is_as_in_json(run, row, written):
    cells = {key: cell if isinstance(cell, str) else written(cell) for key, cell in row.items()}
    assert run("eval", save([cells], "csv")) == (table := run("eval", write([row])))
    assert "100.0%" in table


@pytest.mark.parametrize(("role", "reward"), [("user", 1), ("assistant", 0)])
def test_only_the_assistants_message_opens_the_thinking(run, role, reward):
    prompt = [{"role": role, "content": "2x = 12. Begin with <think>"}]
    row = {"prompt": prompt, "response": r"\boxed{6}", "ground_truth": "6"}
    assert records(run("advantages", write([row])))[0]["reward"] == reward
    assert rk.grade([row["response"]], ["6"], prompts=[prompt]).correct == reward


def test_a_csv_response_that_has_a_target_stays_text():
    row = {"prompt": "p", "response": '{"target": "6"}'}
    assert list(map(type, rk.read_rollouts(save([row], "csv"))["response"])) == [str]


def test_rewards_beside_a_score_are_only_its_parts():
    row = {"response": "a", "score": 1.5, "rewards": [1, 0.5]}
    assert rk.read_rollouts(write([row])) == {"response": ["a"]}


def test_rewards_beside_one_responses_tokens_are_no_group():
    row = {"prompt": "p", "log_probs_policy": [-1, -2], "rewards": [0, 1]}
    assert rk.read_rollouts(write([row]))["log_probs_policy"].tolist() == [[-1, -2]]


def test_a_reference_may_come_and_go():
    rows = verifiers("id")
    del rows[0]["answer"], rows[3]["answer"]
    assert rk.read_rollouts(write(rows))["ground_truth"] == [None, "4", "9", None]


def test_a_trl_column_of_numbers_and_text_is_refused():
    rows = [{"prompt": "p", "completion": "a", "advantage": 0, "f": 1, "x": x} for x in (4, "y")]
    with pytest.raises(ValueError, match="'x' has both numbers and text; choose with columns="):
        rk.read_rollouts(write(rows))


def test_thinking_in_an_item_of_its_own_is_kept_but_not_graded(run):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": r"\boxed{4}"}]}
    file = write([DUMPS["NeMo Gym"][0] | {"response": {"output": [thought]}}])
    assert rk.read_rollouts(file)["response"] == [r"<think>\boxed{4}</think>"]
    assert records(run("advantages", file, "--column", "reward="))[0]["status"] == "no_answer"
