"""PPO with an adaptive KL penalty: teach distilgpt2 to continue reviews cheerfully.

    python examples/ppo_sentiment.py                    # beta holds the KL near its target
    python examples/ppo_sentiment.py --beta 0           # the control: nothing holds it
    python examples/ppo_sentiment.py --compare-steps    # several small steps against one large one

Both models are downloaded from the Hugging Face Hub on the first run. See docs/training.md.
"""

import argparse
import copy
from typing import Any, NamedTuple

import torch
from _training import RunLog, flag_parser, sample_tokens
from torch import Tensor, nn
from tqdm import trange
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import rlhf_kernels as rk

POLICY = "distilbert/distilgpt2"
REWARD_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

# Three tokens each, so that a batch of prompts needs no padding.
PROMPTS = [
    f"{article} {subject} {verb}"
    for article in ("The", "This")
    for subject in ("movie", "film", "book", "show")
    for verb in ("was", "is")
]
BATCH_SIZE = 32
RESPONSE_TOKENS = 10
EPOCHS = 2
MINIBATCHES = 2
GAE_LAMBDA = 0.95
VALUE_CLIP = 1.0
VALUE_LEARNING_RATE = 3e-3


class Batch(NamedTuple):
    """What an update needs to know about the sampled responses, one row each."""

    features: Tensor
    tokens: Tensor
    mask: Tensor
    log_probs: Tensor
    values: Tensor
    advantages: Tensor
    returns: Tensor


class ActorCritic(nn.Module):
    """The trained part: the language model's last block, and a value head.

    The blocks below it are frozen. Their output, the `features`, is computed once per batch and
    shared by the policy, the reference and the value head, which makes PPO affordable on a CPU.
    """

    def __init__(self, language_model: Any) -> None:
        super().__init__()
        body = language_model.transformer
        self.block = body.h[-1].requires_grad_(True)
        self.norm, self.unembed = body.ln_f, language_model.lm_head
        self.value_head = nn.Sequential(nn.LayerNorm(body.embed_dim), nn.Linear(body.embed_dim, 1))

    def log_probs(self, features: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        hidden: Tensor = self.norm(self.block(features)[:, -RESPONSE_TOKENS:])
        head = rk.Head(hidden, self.unembed.weight)
        log_probs: Tensor = rk.log_probs_and_entropy(head, tokens, mask=mask)[0]
        return log_probs

    def values(self, features: Tensor) -> Tensor:
        values: Tensor = self.value_head(features[:, -RESPONSE_TOKENS:]).squeeze(-1)
        return values


class SentimentReward:
    """The classifier's log-odds that a text is positive, from about -8 to 9."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(REWARD_MODEL)
        self.model = AutoModelForSequenceClassification.from_pretrained(REWARD_MODEL)

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> Tensor:
        logits: Tensor = self.model(
            **self.tokenizer(texts, padding=True, return_tensors="pt")
        ).logits
        return logits[:, 1] - logits[:, 0]


@torch.no_grad()
def generate(language_model: Any, prompts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sample responses at temperature 1. Return their tokens, log-probs and features."""
    tokens, log_probs, features = [], [], []
    inputs, cache = prompts, None
    for _ in range(RESPONSE_TOKENS):
        output = language_model(
            inputs, past_key_values=cache, output_hidden_states=True, logits_to_keep=1
        )
        inputs, cache = sample_tokens(output.logits), output.past_key_values
        tokens.append(inputs)
        log_probs.append(rk.log_probs_and_entropy(output.logits, inputs)[0])
        features.append(output.hidden_states[-2])
    return torch.cat(tokens, 1), torch.cat(log_probs, 1), torch.cat(features, 1)


def update(
    model: ActorCritic,
    optimizer: torch.optim.Optimizer,
    batch: Batch,
    epochs: int,
    minibatches: int,
) -> None:
    """Take epochs x minibatches optimiser steps on the two clipped losses."""
    for _ in range(epochs):
        for rows in torch.randperm(BATCH_SIZE).chunk(minibatches):
            old = Batch(*(column[rows] for column in batch))
            log_probs = model.log_probs(old.features, old.tokens, old.mask)
            policy_loss, _, _ = rk.policy_loss(
                log_probs, old.log_probs, old.advantages, mask=old.mask
            )
            value_loss, _, _ = rk.value_loss(
                model.values(old.features), old.values, old.returns, mask=old.mask, clip=VALUE_CLIP
            )
            optimizer.zero_grad()
            (policy_loss + value_loss).backward()  # type: ignore[no-untyped-call]
            optimizer.step()


@torch.no_grad()
def measure_update(model: ActorCritic, batch: Batch, label: str) -> dict[str, float]:
    """Say how far an update moved the policy on its own batch, and what PPO's objective gained."""
    log_probs = model.log_probs(batch.features, batch.tokens, batch.mask)
    loss, _, metrics = rk.policy_loss(log_probs, batch.log_probs, batch.advantages, mask=batch.mask)
    return {
        f"clip_fraction/{label}": metrics["clip_fraction"],
        f"update_kl/{label}": metrics["approx_kl"],
        # Whitened advantages average 0, so the objective was 0 before the update.
        f"objective/{label}": -float(loss),
    }


def try_one_large_step(
    model: ActorCritic, optimizer: torch.optim.Optimizer, batch: Batch
) -> dict[str, float]:
    """Spend the whole batch's learning rate on a single step, on a copy of the model.

    That step's gradient is taken where every ratio is 1, so the clip has no say in it.
    """
    model, optimizer = copy.deepcopy((model, optimizer))
    for group in optimizer.param_groups:
        group["lr"] *= EPOCHS * MINIBATCHES
    with torch.random.fork_rng():
        update(model, optimizer, batch, epochs=1, minibatches=1)
    return measure_update(model, batch, "one large step")


def make_controller(
    name: str, beta: float, target: float
) -> rk.ThresholdController | rk.ProportionalController | rk.LagrangianController:
    """Build a controller tuned for a run of tens of steps, where the defaults suit thousands."""
    # The KL starts at 0. Without a floor, beta would wither before the KL first reaches its target.
    floor = beta / 2
    if name == "proportional":
        return rk.ProportionalController(beta, target, horizon=2 * BATCH_SIZE, min_beta=floor)
    if name == "lagrangian":
        return rk.LagrangianController(beta, target, learning_rate=0.02, min_beta=floor)
    return rk.ThresholdController(beta, target, factor=1.2, min_beta=floor)


def train(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(POLICY)
    language_model = AutoModelForCausalLM.from_pretrained(POLICY, attn_implementation="sdpa")
    model = ActorCritic(language_model.requires_grad_(False))
    reference = copy.deepcopy(model).requires_grad_(False)
    reward_model = SentimentReward()
    optimizer = torch.optim.Adam(
        [
            # No momentum: it would go on pushing tokens that the clip has stopped.
            {"params": model.block.parameters(), "lr": args.learning_rate, "betas": (0.0, 0.999)},
            {"params": model.value_head.parameters(), "lr": VALUE_LEARNING_RATE},
        ],
        fused=True,
    )
    beta = args.beta
    controller = make_controller(args.controller, beta, args.kl_target) if beta > 0 else None

    prompts = PROMPTS * (BATCH_SIZE // len(PROMPTS))
    prompt_tokens = tokenizer(prompts, return_tensors="pt").input_ids
    log = RunLog(args.out)
    progress = trange(args.steps, desc="PPO")
    for step in progress:
        # 1. Sample responses and score them.
        tokens, log_probs, features = generate(language_model, prompt_tokens)
        mask = rk.completion_mask(tokens, tokenizer.eos_token_id)
        responses = tokenizer.batch_decode(
            tokens.where(mask, tokenizer.eos_token_id), skip_special_tokens=True
        )
        rewards = reward_model([p + r for p, r in zip(prompts, responses, strict=True)])
        with torch.no_grad():
            ref_log_probs = reference.log_probs(features, tokens, mask)
            values = model.values(features)

        # 2. Charge beta for each token's KL, pay the reward on the last token, and run GAE.
        advantages, returns, kl = rk.ppo_advantages(
            rewards, log_probs, ref_log_probs, beta=beta, values=values, lam=GAE_LAMBDA, mask=mask
        )
        advantages = rk.whiten(advantages, mask=mask)
        batch = Batch(features, tokens, mask, log_probs, values, advantages, returns)
        metrics = {"reward": float(rewards.mean()), "kl": float(kl.mean()), "beta": beta}

        # 3. Take several small clipped steps.
        if args.compare_steps:
            metrics |= try_one_large_step(model, optimizer, batch)
        update(model, optimizer, batch, EPOCHS, MINIBATCHES)
        if args.compare_steps:
            metrics |= measure_update(model, batch, f"{EPOCHS * MINIBATCHES} small steps")

        # 4. Move beta so that the KL heads for its target.
        if controller is not None:
            beta = controller.update(metrics["kl"], BATCH_SIZE)

        progress.set_postfix({name: metrics[name] for name in ("reward", "kl", "beta")})
        log.add_metrics(step, metrics | {"kl/target": args.kl_target})
        log.add_rollouts(
            step,
            mask,
            {"prompt": prompts, "response": responses, "reward": rewards.tolist()},
            {"log_probs_policy": log_probs, "log_probs_reference": ref_log_probs, "values": values},
        )
    log.finish()


def main() -> None:
    parser = flag_parser(__doc__, steps=40, out="runs/ppo_sentiment")
    parser.add_argument("--beta", type=float, default=0.5, help="first KL weight; 0 turns it off")
    parser.add_argument("--kl-target", type=float, default=3.0, help="nats per response")
    parser.add_argument(
        "--controller", choices=["threshold", "proportional", "lagrangian"], default="threshold"
    )
    parser.add_argument("--learning-rate", type=float, default=2e-4, help="of each small step")
    parser.add_argument(
        "--compare-steps", action="store_true", help="also try one large step on every batch"
    )
    train(parser.parse_args())


if __name__ == "__main__":
    main()
