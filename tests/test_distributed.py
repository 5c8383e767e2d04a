"""Three gloo processes on loopback, with uneven shards and an empty one, against one process."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch._lazy.ts_backend
import torch.distributed as dist
from torch.distributed._functional_collectives import all_gather_tensor
from torch.distributed.tensor import DTensor, init_device_mesh

import rlhf_kernels as rk
from rlhf_kernels import distributed
from tests.support.ranks import ENVIRONMENT, on_ranks

EXAMPLE = Path(__file__).parents[1] / "examples" / "data_parallel.py"
SHARDS = [slice(0, 17), slice(17, 17), slice(17, 24)]

rng = np.random.default_rng(0)
TOKENS = rng.normal(3, 2, (24, 50))
MASK = rng.random(TOKENS.shape) < 0.7
MASK[[2, 20]] = False
LENGTHS = MASK.sum(axis=1)
REWARDS = rng.normal(0, 1, 24)
REWARDS[5] = np.nan
LABELS = rng.integers(0, 7, 24)
NAMES = [f"prompt {label}" for label in LABELS]
STATES = [(name, label % 2) for name, label in zip(NAMES, rng.permutation(LABELS), strict=True)]
TRAJECTORIES = rng.integers(0, 3, 24)
OPTIONS = {
    "grpo": {},
    "rloo": {"baseline": "leave_one_out"},
    "opo": {"baseline": "length_weighted"},
    "batch": {"scale": "batch", "ddof": 0, "eps": 1e-4},
}


def loss(shard, **options):
    x = TOKENS[shard]
    return rk.policy_loss(-x, -1.05 * x, np.cos(x), mask=MASK[shard], **options)


def scenarios(rank):
    own = SHARDS[rank]
    x, mask, rewards, names = TOKENS[own], MASK[own], REWARDS[own], NAMES[own]
    advantages, last = distributed.group_advantages, rank == 2
    pair = dist.new_group([0, 2])
    labels = [LABELS[own], [], list(torch.tensor(LABELS[own]))][rank]
    return {
        "nan": lambda: distributed.moments(x * np.nan if last else x, mask=mask),
        "device": lambda: advantages(torch.empty(7, device="meta") if last else rewards, names),
        "labels": lambda: advantages(rewards, names[1:] if last else names),
        "unknown option": lambda: advantages(rewards, names, **({"epsilon": 1} if last else {})),
        "other option": lambda: advantages(rewards, names, scale="none" if last else None),
        "other size": lambda: advantages(rewards, 4 if last else 6),
        "some trajectories": lambda: advantages(rewards, 6, trajectories=names if last else None),
        "indivisible": lambda: advantages(rewards, 5),
        "other call": lambda: (distributed.denominator if last else distributed.moments)(x),
        "reduction": lambda: distributed.denominator(x, reduction="sum" if last else "token_mean"),
        # What follows also shows that the ranks are still in step after each error.
        "tokens": lambda: distributed.moments(x, mask=mask),
        "responses": lambda: distributed.moments(rk.sequence_kl(x, 0.9 * x, mask=mask).tolist()),
        "nothing": lambda: (distributed.moments([]), distributed.denominator(x[:0])),
        "blocks": lambda: advantages(rewards, 6),
        "trajectories": lambda: advantages(
            rewards,
            STATES[own],
            trajectories=TRAJECTORIES[own],
            lengths=LENGTHS[own],
            **OPTIONS["opo"],
        ),
        "blocks of trajectories": lambda: advantages(rewards, 6, trajectories=2),
        "device tensors": lambda: advantages(torch.tensor(rewards).to("lazy"), names).cpu(),
        "tensors": lambda: advantages(torch.tensor(rewards).bfloat16(), torch.tensor(LABELS[own])),
        "mixed": lambda: advantages([None if r != r else r for r in rewards.tolist()], labels),
        "pair": lambda: (
            advantages(rewards, names, process_group=pair),
            distributed.moments(x, process_group=pair).count,
            distributed.denominator(x, process_group=pair),
        ),
        "gathered": lambda: rk.group_advantages(
            all_gather_tensor(torch.tensor([rank, 2.0 * rank**2]), 0, dist.group.WORLD)[2:], 4
        ),
        "DTensor": lambda: distributed.moments(
            DTensor.from_local(torch.ones(4), init_device_mesh("cpu", (3,)))[2:]
        ),
        "token_mean": lambda: distributed.denominator(x, mask=mask),
        "sequence_mean": lambda: distributed.denominator(x, mask=mask, reduction="sequence_mean"),
        **{
            name: lambda options=options: advantages(
                rewards, names, lengths=LENGTHS[own], **options
            )
            for name, options in OPTIONS.items()
        },
    }


def play(rank):
    torch._lazy.ts_backend.init()
    outcomes = {}
    for name, scenario in scenarios(rank).items():
        try:
            outcomes[name] = scenario()
        except (TypeError, ValueError) as error:
            outcomes[name] = error
    return outcomes


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each scenario, what each rank returned or raised."""
    ranks = on_ranks(play, tmp_path_factory.mktemp("ranks"))
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def test_moments_whiten_shards_as_the_whole_batch(outcomes):
    assert len(set(outcomes["tokens"])) == 1
    whole = rk.whiten(TOKENS, mask=MASK)
    for shard, moments in zip(SHARDS, outcomes["tokens"], strict=True):
        assert moments.count == MASK.sum()
        part = rk.whiten(TOKENS[shard], mask=MASK[shard], moments=moments)
        np.testing.assert_allclose(part, whole[shard], atol=1e-12)


def test_every_rank_gets_the_same_mean_kl(outcomes):
    (mean,) = {moments.mean for moments in outcomes["responses"]}
    assert mean == pytest.approx((0.1 * TOKENS * MASK).sum(axis=1).mean(), rel=1e-12)


def test_a_batch_without_tokens(outcomes):
    assert [(moments.count, count) for moments, count in outcomes["nothing"]] == [(0, 1 / 3)] * 3


@pytest.mark.parametrize("name", [*OPTIONS, "blocks", "mixed", "device tensors"])
def test_group_advantages_have_the_bits_of_one_process(outcomes, name):
    groups = 6 if name == "blocks" else NAMES
    whole = rk.group_advantages(REWARDS, groups, lengths=LENGTHS, **OPTIONS.get(name, {}))
    for shard, part in zip(SHARDS, outcomes[name], strict=True):
        np.testing.assert_array_equal(np.asarray(part), whole[shard], strict=True)


def test_a_trajectory_may_span_ranks(outcomes):
    options = {"trajectories": TRAJECTORIES, "lengths": LENGTHS, **OPTIONS["opo"]}
    for name, whole in {
        "trajectories": rk.group_advantages(REWARDS, STATES, **options),
        "blocks of trajectories": rk.group_advantages(REWARDS, 6, trajectories=2),
    }.items():
        assert whole.any()
        np.testing.assert_array_equal(np.concatenate(outcomes[name]), whole)


def test_tensors_give_tensors(outcomes):
    whole = rk.group_advantages(torch.tensor(REWARDS).bfloat16(), LABELS)
    torch.testing.assert_close(outcomes["tensors"], [whole[s] for s in SHARDS], rtol=0, atol=0)


def test_a_slice_of_a_gathered_tensor(outcomes):
    expected = rk.group_advantages(torch.tensor([1.0, 2, 2, 8]), 4)
    torch.testing.assert_close(outcomes["gathered"], [expected] * 3, rtol=0, atol=0)


def test_a_sum_over_tokens_can_be_divided_by_the_responses(outcomes):
    assert outcomes["token_mean"] == [MASK.sum() / 3] * 3
    assert outcomes["sequence_mean"] == [22 / 3] * 3
    found = loss(slice(None), denominator=50 * outcomes["sequence_mean"][0]).loss
    assert found == pytest.approx(loss(slice(None), denominator=50 * 22 / 3).loss)


@pytest.mark.parametrize("objective", [rk.PPOClip(), rk.GSPO(), rk.SAPO(), rk.GMPO()])
def test_averaged_losses_and_gradients_are_the_whole_batchs(outcomes, objective):
    whole = loss(slice(None), objective=objective)
    parts = [
        loss(shard, objective=objective, denominator=denominator)
        for shard, denominator in zip(SHARDS, outcomes["token_mean"], strict=True)
    ]
    assert np.mean([part.loss for part in parts]) == pytest.approx(whole.loss, rel=1e-12)
    np.testing.assert_allclose(np.concatenate([part.grad for part in parts]) / 3, whole.grad)


def test_a_subgroup(outcomes):
    first, outsider, second = outcomes["pair"]
    whole = rk.group_advantages(REWARDS, NAMES)
    np.testing.assert_array_equal(np.concatenate([first[0], second[0]]), whole)
    assert first[1:] == second[1:] == (TOKENS.size, TOKENS.size / 2)
    assert str(outsider) == "rank 1 is not a member of process_group"


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("nan", ValueError, "rank 2: x .*response 0"),
        ("device", TypeError, "rank 2: rewards is on meta"),
        ("DTensor", TypeError, r"rank 0: x is a DTensor, .* to_local\(\)"),
        ("labels", ValueError, "rank 2: groups has 6 labels, but there are 7 responses"),
        ("unknown option", TypeError, "rank 2: .*'epsilon'"),
        ("other option", ValueError, "scale must be the same .* 'none' on rank 2"),
        ("other size", ValueError, "groups must be the same .* 6 on rank 0 and 4 on rank 2"),
        ("some trajectories", ValueError, "trajectories must be the same .* 'labels' on rank 2"),
        ("indivisible", ValueError, ".*divides the 24 responses, got 5"),
        ("other call", ValueError, "the call must be the same .* 'denominator' on rank 2"),
        ("reduction", ValueError, "rank 2: reduction must be one of"),
    ],
)
def test_a_bad_input_raises_on_every_rank(outcomes, name, kind, message):
    for error in outcomes[name]:
        assert type(error) is kind
        assert re.match(message, str(error))


def test_a_process_group_is_needed():
    with pytest.raises(RuntimeError, match="init_process_group"):
        distributed.moments([1.0])


def test_torch_and_verl_are_optional():
    script = """
import sys
import rlhf_kernels.integrations.trl, rlhf_kernels.integrations.verl as adapter
assert not {"torch", "trl", "verl"} & set(sys.modules)
sys.modules.update(torch=None, verl=None)
for attempt in (adapter.install, lambda: __import__("rlhf_kernels.distributed")):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "pip install verl==" in output
    assert "pip install torch" in output


def torchrun(ranks, folder):
    """The ranks meet through files, since torch's TCP store listens on every interface."""
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    command += [f"--rdzv-endpoint={folder}/agent"]
    command += [EXAMPLE, "--max-tokens=100", f"--init-method={folder.as_uri()}/store"]
    environment = {**ENVIRONMENT, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    return subprocess.check_output(command, env=environment, text=True, timeout=300)


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    """The example's lines, and the names of the threads that are left after it."""
    folder = tmp_path_factory.mktemp("one_rank")
    script = f"""
import pathlib, runpy
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
print(*(name.read_text().strip() for name in pathlib.Path("/proc/self/task").glob("*/comm")))
"""
    command = [sys.executable, "-c", script, f"--init-method={folder.as_uri()}/store"]
    # What torchrun would set, which spares a second import of torch.
    environment = {**ENVIRONMENT, "RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "none"}
    output = subprocess.check_output(command, env=environment, text=True, timeout=300)
    *lines, threads = output.splitlines()
    return lines, threads


def test_the_example_gives_one_curve_for_any_ranks_and_micro_batches(tmp_path, one_rank):
    lines = torchrun(3, tmp_path).splitlines()
    assert lines[0].endswith("mean KL 0.5342, next beta 0.1500")
    assert lines == one_rank[0]


def test_the_example_leaves_no_gloo_worker_to_abort_its_exit(one_rank):
    assert "pt_gloo_runloop" not in one_rank[1].split()
