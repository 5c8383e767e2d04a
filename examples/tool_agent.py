"""An agentic step: a small policy learns from scratch to browse a site with a tool, over turns.

    python examples/tool_agent.py                      # held-out success rises
    python examples/tool_agent.py --shuffle-rewards    # the control: it does not

Tool output is masked, long rollouts are split into several rows, and a stale copy of the policy
does the sampling. Nothing is downloaded. See docs/training.md.
"""

import copy
from pathlib import Path

import torch
from _browsing import Policy, Rows, Sites, roll_out, split_sites
from _training import RunLog, flag_parser
from torch import Tensor
from tqdm import trange

import rlhf_kernels as rk

SITES_PER_STEP = 32
GROUP_SIZE = 16
MINI_BATCHES = 2
LEARNING_RATE = 1e-2
TURN_WEIGHT = 0.5
ENTROPY_BONUS = 0.3  # without it, the policy stops trying to answer before it ever has
SYNC_EVERY = 4  # steps, for which the sampler keeps its weights
EVALUATE_EVERY = 10


def learn(policy: Policy, optimizer: torch.optim.Optimizer, rows: Rows) -> dict[str, float]:
    """One training step. It has no loop over rows or tokens."""
    with torch.no_grad():
        old, _ = policy.log_probs(rows.prompts, rows.tokens)

    # 1. Measure how stale the sampler is, drop what is too far off, and reweight the rest.
    gap = rk.mismatch(old, rows.log_probs, mask=rows.mask)
    mask = rk.rejection_mask(
        old, rows.log_probs, mask=rows.mask, level="geometric", band=(0.5, 2.0), veto=(0.1, 10.0)
    )
    weights = rk.importance_weights(old, rows.log_probs, mask=mask, cap=2.0)

    # 2. Judge each rollout against its group, with one vote however many rows it has.
    groups = rows.rollouts // GROUP_SIZE
    per_row = rk.group_advantages(rows.rewards, groups, trajectories=rows.rollouts)

    # 3. Add each turn's own credit: the reward that the tool put on the output after it.
    turns = rk.Turns(rows.mask)
    per_turn = rk.whiten(turns.sum(rows.tool_rewards, trailing=True))
    advantages = turns.to_tokens(per_row + TURN_WEIGHT * per_turn)

    # 4. Take clipped steps on the groups whose rewards differ.
    stats = rk.group_stats(rows.rewards, groups, trajectories=rows.rollouts)
    useful = stats.informative[stats.group].nonzero()[:, 0]
    for part in useful[torch.randperm(len(useful))].chunk(MINI_BATCHES) if len(useful) else ():
        new, entropy = policy.log_probs(rows.prompts[part], rows.tokens[part])
        result = rk.policy_loss(
            new, old[part], advantages[part], mask=mask[part], weights=weights[part]
        )
        optimizer.zero_grad()
        (result.loss - ENTROPY_BONUS * rk.mean(entropy, mask=mask[part])).backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()

    return {
        "sampler_kl": gap["k3"],
        "rejected": 1 - float(mask.values.sum() / rows.mask.values.sum()),
        "rows": len(rows.rollouts) / (SITES_PER_STEP * GROUP_SIZE),
    }


def with_shuffled_rewards(rows: Rows) -> Rows:
    """Pay each rollout's reward to a random rollout, and each turn's to a random turn."""

    def shuffled(values: Tensor) -> Tensor:
        return values[torch.randperm(len(values))]

    rewards, turns = rows.rewards.clone(), rk.Turns(rows.mask)
    rewards[~rewards.isnan()] = shuffled(rewards[~rewards.isnan()])
    per_turn = turns.sum(rows.tool_rewards, trailing=True)
    tool_rewards = turns.to_tokens(per_turn.with_values(shuffled(per_turn.values)), at="last")
    return rows._replace(rewards=rewards, tool_rewards=tool_rewards)


def evaluate(policy: Policy, sites: Sites) -> float:
    """The share of right answers, among eight samples for each site."""
    return roll_out(policy, sites.pick(torch.arange(len(sites.hops)).repeat(8)))[1]


def train(steps: int, shuffle_rewards: bool, seed: int, out: Path) -> None:
    torch.manual_seed(seed)
    training, held_out = split_sites()
    policy = Policy()
    optimizer = torch.optim.Adam(policy.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)

    log = RunLog(out)
    before = latest = evaluate(policy, held_out)
    log.add_metrics(0, {"accuracy/held out": before})
    progress = trange(1, steps + 1, desc="Tool agent")
    for step in progress:
        if (step - 1) % SYNC_EVERY == 0:
            sampler = copy.deepcopy(policy)
        chosen = torch.randint(len(training.hops), (SITES_PER_STEP,))
        rows, success = roll_out(sampler, training.pick(chosen.repeat_interleave(GROUP_SIZE)))
        if shuffle_rewards:
            rows = with_shuffled_rewards(rows)
        metrics = {"accuracy/training": success, **learn(policy, optimizer, rows)}
        schedule.step()

        if step % EVALUATE_EVERY == 0 or step == steps:
            metrics["accuracy/held out"] = latest = evaluate(policy, held_out)
        progress.set_postfix(held_out_success=latest)
        log.add_metrics(step, metrics)
    print(f"held-out success: {before:.1%} -> {latest:.1%}")
    log.finish()


if __name__ == "__main__":
    parser = flag_parser(__doc__, steps=200, out="runs/tool_agent")
    parser.add_argument("--shuffle-rewards", action="store_true", help="pay rewards at random")
    train(**vars(parser.parse_args()))
