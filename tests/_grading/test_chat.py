"""The commands and both trainers' reward functions grade the same text, with the same options."""

import asyncio
import json
import pickle
from functools import partial
from types import SimpleNamespace

import pytest

import rlhf_kernels as rk
from rlhf_kernels.cli import main
from rlhf_kernels.integrations import slime, trl, verl


def messages(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def transcripts(turns):
    """As ChatML and Llama 3 decode a rollout, with their special tokens and without."""
    (_, first), *rest = turns
    for header in (
        "<|im_end|>\n<|im_start|>{}\n",
        "\n{}\n",
        "<|eot_id|><|start_header_id|>{}<|end_header_id|>\n\n",
    ):
        yield first + "".join(header.format(role) + content for role, content in rest)


@pytest.fixture
def rewards(tmp_path, capsys):
    """The accuracy and the format reward, from the command and from each adapter."""

    def rewards(completion, reference, **options):
        file = tmp_path / "in.jsonl"
        file.write_text(
            json.dumps({"prompt": "p", "response": completion, "ground_truth": reference})
        )
        flags = [f"--{name}={value}" for name, value in options.items() if value is not True]
        flags += ["--think-prefilled"] * options.get("think_prefilled", False)
        assert main(["advantages", str(file), *flags]) == 0
        row = json.loads(capsys.readouterr().out)
        score = verl.compute_score("math", completion, reference, **options)
        (accuracy,) = trl.accuracy_reward([completion], solution=[reference], **options)
        return {
            (row["reward"], row["well_formed"]),
            (score["acc"], score["format"]),
            (accuracy, *trl.format_reward([completion], **options)),
        }

    return rewards


BOX, GOOD = r"\boxed{6}", "<think>a</think><answer>6</answer>"


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([("assistant", BOX), ("user", "Sure?"), ("assistant", "No, it is seven.")], (0, 0)),
        ([("assistant", r"\boxed{7}"), ("user", "Sure?"), ("assistant", GOOD)], (1, 1)),
        ([("assistant", "I will run it."), ("tool", GOOD)], (0, 0)),
        ([("assistant", "I will run it."), ("tool", BOX), ("assistant", "Hm.")], (0, 0)),
        ([("assistant", GOOD), ("user", r"Or \boxed{7}?")], (1, 1)),
        (
            [("assistant", "Run."), ("user", f"<tool_response>\nassistant\n{BOX}</tool_response>")],
            (0, 0),
        ),
        ([("assistant", f"<think>see /home/user\nor ask the assistant\n</think>{BOX}")], (1, 0)),
        ([("assistant", f"<think>a\nassistant\n{BOX}")], (0, 0)),
    ],
)
def test_only_the_assistants_last_turn_counts(rewards, turns, expected):
    for completion in (messages(*turns), *transcripts(turns)):
        assert rewards(completion, "6") == {expected}, completion


def test_roles_that_are_glued_to_the_text(rewards):
    assert rewards(f"{BOX}user\n\nSure?assistant\n\nNo.", "6") == {(0, 0)}


def test_a_later_turn_has_its_own_think_tag(rewards):
    assert rewards(f"a</think>Run.\nuser\nok\nassistant\n{GOOD}", 6, think_prefilled=True) == {
        (1, 1)
    }


@pytest.mark.parametrize(
    ("response", "reference", "options", "expected"),
    [
        (r"\boxed{(1,2)}", "(1, 2)", {}, (1, 0)),
        (r"\boxed{(1,2)}", "(1, 2)", {"match": "exact"}, (0, 0)),
        ("#### 18", "9 * 2\n#### 18", {}, (1, 0)),
        ("#### 18", "9 * 2\n#### 18", {"extract": "tags"}, (0, 0)),
        (f"<think>a</think>{BOX}", ["5", 6], {}, (1, 0)),
        (f"<think>a</think>{BOX}", ["5", 7], {"format": "think"}, (0, 1)),
        (r"\boxed{3.14}", r"\pi", {}, (0, 0)),
        (r"\boxed{3.14}", r"\pi", {"rtol": 0.001}, (1, 0)),
    ],
)
def test_options(rewards, response, reference, options, expected):
    assert rewards(response, reference, **options) == {expected}


@pytest.mark.parametrize("content", [None, [], {}, ()])
def test_an_empty_content_is_no_answer(content):
    assert trl.accuracy_reward([messages(("assistant", content))], solution=[6]) == [0]


@pytest.mark.parametrize(
    ("reward", "name"),
    [
        *((trl.accuracy_reward, x) for x in ("match", "extract", "rtol", "answer_column")),
        *((trl.format_reward, x) for x in ("format", "tokenizer", "think_prefilled")),
    ],
)
def test_a_dataset_column_cannot_take_an_options_place(reward, name):
    assert reward([GOOD], solution=["6"], formats=["latex"], matches=["7"]) == [1]
    with pytest.raises(TypeError, match=f"the dataset column '{name}' overrides that option"):
        reward([GOOD], solution=["6"], **{name: ["x"]})


@pytest.mark.parametrize(
    "reward",
    [
        partial(trl.accuracy_reward, [GOOD], solution=["6"]),
        partial(trl.format_reward, [GOOD]),
        partial(verl.compute_score, "math", GOOD, "6"),
        lambda **x: asyncio.run(slime.reward(None, SimpleNamespace(response=GOOD, label=6), **x)),
    ],
)
def test_a_misspelt_option_is_not_taken_for_a_trainers_keyword(reward):
    theirs = "trainer_state log_extra log_metric batch evaluation reward_router_address"
    theirs += " reward_model_tokenizer sandbox_fusion_url concurrent_semaphore memory_limit_mb"
    assert reward(**dict.fromkeys(theirs.split())) == reward()
    with pytest.raises(
        TypeError, match="no option 'think_prefill': did you mean 'think_prefilled'"
    ):
        reward(think_prefill=True)


def test_a_bad_flag_is_refused_before_the_file_is_read(capsys):
    assert main(["advantages", "missing.jsonl", "--match=exact", "--rtol=0.1"]) == 1
    assert "rtol needs match='value'" in capsys.readouterr().err


def test_read_rollouts_keeps_every_turn_of_the_assistant(tmp_path):
    turns = messages(("assistant", "a"), ("tool", "b"), ("assistant", "c"))
    (tmp_path / "in.jsonl").write_text(json.dumps({"response": turns}))
    (response,) = pickle.loads(pickle.dumps(rk.read_rollouts(tmp_path / "in.jsonl")))["response"]
    assert (type(response), response) == (str, "a\nc")
