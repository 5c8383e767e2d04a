"""GRPO with a verifiable reward: a tiny transformer learns to solve ax + b = c by thinking first.

    python examples/grpo_equations.py                      # held-out accuracy rises
    python examples/grpo_equations.py --shuffle-rewards    # the control: it does not

A careless teacher gives the model its warm start. After that the only signal is `rk.grade`, which
never reads the thinking. Nothing is downloaded. See docs/training.md.
"""

import argparse
import copy
import random

import torch
from _equations import END, Equation, Solver, decode, encode_prompts, split_equations, warm_start
from _training import RunLog, flag_parser, sample_tokens
from torch import Tensor
from tqdm import trange

import rlhf_kernels as rk

PROMPTS_PER_STEP = 16
GROUP_SIZE = 8
MAX_RESPONSE_TOKENS = 18
UPDATES_PER_BATCH = 2
LEARNING_RATE = 3e-4
BETA = 0.01
FORMAT_WEIGHT = 0.2
EVALUATE_EVERY = 10


@torch.no_grad()
def generate(model: Solver, equations: list[Equation]) -> tuple[Tensor, Tensor, Tensor, list[str]]:
    """Sample at temperature 1. Return the prompts, the responses' tokens, their mask and text."""
    prompts = encode_prompts(equations)
    sequence = prompts
    for _ in range(MAX_RESPONSE_TOKENS):
        # The responses of a group mostly start alike, so the model sees each distinct row once.
        distinct, rows = sequence.unique(dim=0, return_inverse=True)  # type: ignore[no-untyped-call]
        sequence = torch.cat([sequence, sample_tokens(model(distinct)[rows, -1:])], 1)
    tokens = sequence[:, prompts.shape[1] :]
    mask = rk.completion_mask(tokens, END)
    return prompts, tokens, mask, [decode(row) for row in tokens.tolist()]


def evaluate(model: Solver, equations: list[Equation]) -> dict[str, float]:
    """Grade a group of samples for each equation."""
    equations = equations * GROUP_SIZE
    *_, responses = generate(model, equations)
    grades = rk.grade(responses, [equation.x for equation in equations])
    return {
        "accuracy/held out": float(grades.correct.mean()),
        "well_formed/held out": float(grades.well_formed.mean()),
    }


def train(args: argparse.Namespace) -> None:
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    training, held_out = split_equations()
    model = warm_start(held_out, args.warm_start_steps)
    reference = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    # Late in the run most groups are all right, and full-size steps on the rest are mostly noise.
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, args.steps)

    log = RunLog(args.out)
    before = latest = evaluate(model, held_out)
    log.add_metrics(0, before)
    progress = trange(1, args.steps + 1, desc="GRPO")
    for step in progress:
        # 1. Sample a group of responses to each equation.
        equations = [
            e for e in random.sample(training, PROMPTS_PER_STEP) for _ in range(GROUP_SIZE)
        ]
        prompts, tokens, mask, responses = generate(model, equations)
        with torch.no_grad():
            old_log_probs = model.log_probs(prompts, tokens, mask)
            ref_log_probs = reference.log_probs(prompts, tokens, mask)

        # 2. Reward the final answer, and separately the format.
        answers = [str(equation.x) for equation in equations]
        grades = rk.grade(responses, answers)
        rewards = torch.from_numpy(grades.correct + FORMAT_WEIGHT * grades.well_formed)
        if args.shuffle_rewards:
            rewards = rewards[torch.randperm(len(rewards))]

        # 3. Judge each response against its group. No value model is needed.
        advantages = rk.group_advantages(rewards, GROUP_SIZE)

        # 4. Take clipped steps. Every token gets its response's advantage, the thinking too.
        for _ in range(UPDATES_PER_BATCH):
            loss, _, loss_metrics = rk.policy_loss(
                model.log_probs(prompts, tokens, mask),
                old_log_probs,
                advantages,
                mask=mask,
                ref_log_probs=ref_log_probs,
                beta=BETA,
                reduction="sequence_mean",
            )
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        schedule.step()

        metrics = {
            "accuracy/training": float(grades.correct.mean()),
            "well_formed/training": float(grades.well_formed.mean()),
            "kl": float(rk.sequence_kl(old_log_probs, ref_log_probs, mask=mask).mean()),
            "clip_fraction": loss_metrics["clip_fraction"],
        }
        if step % EVALUATE_EVERY == 0 or step == args.steps:
            latest = evaluate(model, held_out)
            metrics |= latest
        progress.set_postfix(held_out_accuracy=latest["accuracy/held out"])
        log.add_metrics(step, metrics)
        log.add_rollouts(
            step,
            mask,
            {
                "prompt": [str(equation) for equation in equations],
                "response": responses,
                "ground_truth": answers,
                "reward": rewards.tolist(),
            },
            {"log_probs_policy": old_log_probs, "log_probs_reference": ref_log_probs},
        )
    for name in before:
        print(f"{name}: {before[name]:.1%} -> {latest[name]:.1%}")
    log.finish()


def main() -> None:
    parser = flag_parser(__doc__, steps=100, out="runs/grpo_equations")
    parser.add_argument("--warm-start-steps", type=int, default=3000, help="of imitation")
    parser.add_argument(
        "--shuffle-rewards", action="store_true", help="pay each reward to a random response"
    )
    train(parser.parse_args())


if __name__ == "__main__":
    main()
