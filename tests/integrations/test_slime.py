"""slime's two hooks, on stand-ins for its arguments and samples."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from rlhf_kernels.integrations import slime

GOOD = "<think>a</think><answer>6</answer>"


@dataclass
class Sample:
    group_index: int | None = None
    index: int | None = None
    reward: object = None
    rollout_id: int | None = None
    prompt: object = "Reply like <answer>6</answer>"
    response: object = GOOD
    label: object = "6"

    def get_reward_value(self, args):
        return self.reward[args.reward_key] if args.reward_key else self.reward


def arguments(**changes):
    defaults = {
        "advantage_estimator": "grpo",
        "rewards_normalization": True,
        "grpo_std_normalization": True,
        "n_samples_per_prompt": 2,
        "reward_key": None,
    }
    return SimpleNamespace(**defaults | changes)


def reward(sample, options=None, **kwargs):
    return asyncio.run(slime.reward(arguments(rlhf_kernels=options), sample, **kwargs))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 1.5),
        ({"label": "7"}, 0.5),
        ({"label": None}, 0.5),
        ({"response": ""}, 0),
        ({"response": f"{GOOD}<|im_end|>"}, 1.5),
        ({"response": f"{GOOD}<|im_end|>\n<|endoftext|>"}, 1.5),
        ({"response": f"{GOOD}junk<|im_end|>"}, 1),
        ({"response": f"{GOOD}<|im_end|>\n<|im_start|>user\nOK?\nassistant\nNo.<|im_end|>"}, 0),
        ({"response": "<|channel|>analysis<|message|><answer>6</answer>"}, 0),
        ({"prompt": "Go.<think>\n", "response": "a</think><answer>6</answer></s>"}, 1.5),
        ({"prompt": "Go.<think>\n", "response": "maybe <answer>6</answer>"}, 0),
        ({"prompt": [{"role": "user", "content": "Go."}]}, 1.5),
    ],
)
def test_reward(fields, expected):
    assert reward(Sample(**fields), {"format_weight": 0.5}) == expected


def test_lists_and_options():
    samples = [Sample(), Sample(response="#### 6<|eot_id|>")]
    assert reward(samples) == [1, 1]
    assert reward(samples, {"extract": "tags"}, evaluation=True) == [1, 0]
    assert reward(samples, {"extract": "line"}, extract="tags") == [1, 0]
    assert reward(Sample(prompt="<think>"), {"think_prefilled": False, "format_weight": 1}) == 2
    assert reward([]) == []


def test_with_a_reward_key_both_hooks_use_dicts():
    args, samples = arguments(reward_key="acc"), [Sample(0, 0), Sample(0, 1, label="")]
    samples[0].reward, samples[1].reward = asyncio.run(slime.reward(args, samples))
    assert samples[1].reward == {
        "score": 0,
        "acc": 0,
        "format": 1,
        "no_answer": 0,
        "bad_reference": 1,
    }
    assert slime.post_process_rewards(args, samples)[0] == [1, 0]
    with pytest.raises(TypeError, match=r"needs --reward-key, .* at sample 0"):
        slime.post_process_rewards(arguments(), samples)


def test_bad_input_to_reward():
    with pytest.raises(ValueError, match=r"--custom-config-path takes .* got 'format_wieght'"):
        reward(Sample(), {"format_wieght": 1})
    with pytest.raises(TypeError, match="must be a mapping of options, got str"):
        reward(Sample(), "line")
    with pytest.raises(TypeError, match="response must be a string, got NoneType at sample 1"):
        reward([Sample(), Sample(response=None)])
    with pytest.raises(TypeError, match=r"labels must hold .* got dict at response 1"):
        reward([Sample(), Sample(label={})])


@pytest.mark.parametrize(
    "split",
    [
        [Sample(0, 0, 1), Sample(0, 0, 1)],
        [Sample(0, 0, 1), Sample(0, 4, 1, rollout_id=0)],
        [Sample(0, 4, None, rollout_id=9), Sample(0, 5, 1, rollout_id=9)],
    ],
)
def test_a_split_rollout_votes_once_in_its_own_group(split):
    samples = [*split, Sample(1, 2, 10), Sample(0, 1, 0), Sample(1, 3, 14)]
    raw, rewards = slime.post_process_rewards(arguments(grpo_std_normalization=False), samples)
    assert raw == [sample.reward for sample in samples]
    assert rewards == [0.5, 0.5, -2, -0.5, 2]
    scaled = slime.post_process_rewards(arguments(), samples)[1]
    assert scaled == pytest.approx(np.sign(rewards) * 0.5**0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("rollouts", "centred", "variance"),
    [
        ([[0, 1, 1], [1, 0, 0]], [-0.5, 0.5, 0.5, 0.5, -0.5, -0.5], 0.5),
        ([[1, 1, 1, 0], [0]], [0.625, 0.625, 0.625, -0.375, -0.375], 0.46875),
        ([[0, 1], [1, 0]], [-0.5, 0.5, 0.5, -0.5], 0.5),  # the rollouts' means do not vary
        ([[0, 1]], [-0.5, 0.5], 0.25),
        ([[0.1 + 0.8, 0.7 + 0.2], [0.9], [None]], [0, 0, 0, 0], 1),
        ([[None], [1], [0]], [0, 0.5, -0.5], 0.5),
    ],
)
def test_separately_scored_rows_keep_their_own_rewards(rollouts, centred, variance):
    rows = [(rollout, x) for rollout, rewards in enumerate(rollouts) for x in rewards]
    samples = [Sample(0, row, x, rollout) for row, (rollout, x) in enumerate(rows)]
    assert slime.post_process_rewards(arguments(grpo_std_normalization=False), samples)[1] == (
        pytest.approx(centred, abs=0)
    )
    scaled = np.array(centred) / (variance**0.5 + 1e-6)
    assert slime.post_process_rewards(arguments(), samples)[1] == pytest.approx(scaled)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("flags", "centred", "scaled"),
    [
        ({}, True, True),
        ({"advantage_estimator": "gspo"}, True, True),
        ({"advantage_estimator": "cispo"}, True, True),
        ({"advantage_estimator": "reinforce_plus_plus_baseline"}, True, False),
        ({"advantage_estimator": "ppo"}, False, False),
        ({"grpo_std_normalization": False}, True, False),
        ({"rewards_normalization": False}, False, False),
    ],
)
def test_regular_batches(flags, centred, scaled, labelled):
    table = np.array([[1, 0, 0.25], [2, 2, 2], [0, 1e-6, 0]])
    raw = table.ravel().tolist()
    samples = [Sample(i // 3, i, r) if labelled else Sample(reward=r) for i, r in enumerate(raw)]
    expected = table - centred * table.mean(1, keepdims=True)
    expected /= table.std(1, ddof=1, keepdims=True) + 1e-6 if scaled else 1
    args = arguments(n_samples_per_prompt=3, **flags)
    assert slime.post_process_rewards(args, samples) == (raw, pytest.approx(expected.ravel()))
    assert slime.post_process_rewards(args, []) == ([], [])


@pytest.mark.parametrize(
    "labels", [[(0, 0), (None, 1)], [(None, 0), (None, 0)], [(None, 0), (None, 1), (None, 2)]]
)
def test_groups_are_never_guessed(labels):
    with pytest.raises(ValueError, match=r"group_index must be set .* got None at sample"):
        slime.post_process_rewards(arguments(), [Sample(*pair, reward=1) for pair in labels])


def test_a_reward_that_is_text_is_refused_with_its_place():
    with pytest.raises(TypeError, match="rewards at response 1 must be a number, got str"):
        slime.post_process_rewards(arguments(), [Sample(0, 0, 1), Sample(0, 1, "0.5")])
