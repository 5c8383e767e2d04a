"""On-policy distillation: distilgpt2 samples, and learns gpt2's distribution at each of its tokens.

    python examples/distil_gpt2.py              # the reverse KL
    python examples/distil_gpt2.py --mix 0.5    # the Jensen-Shannon divergence

Both models are downloaded from the Hugging Face Hub on the first run. See docs/training.md.
"""

import argparse
import random
import resource
import sys
from typing import Any, NamedTuple

import torch
from _training import RunLog, flag_parser, sample_tokens
from torch import Tensor
from tqdm import trange
from transformers import AutoModelForCausalLM, AutoTokenizer

import rlhf_kernels as rk

STUDENT, TEACHER = "distilbert/distilgpt2", "openai-community/gpt2"

# Three tokens each, so that a batch of prompts needs no padding. No subject is in both lists.
TRAINED_ON = "city team study game market school doctor film law river army book price road band"
HELD_OUT = "island museum engine farmer election garden computer storm"
BATCH_SIZE = 32


class Samples(NamedTuple):
    text: Tensor  # the prompts and the responses
    mask: Tensor  # of the responses


def prompts_about(subjects: str) -> list[str]:
    return [
        f"{article} {subject} {verb}"
        for subject in subjects.split()
        for article in ("The", "This")
        for verb in ("was", "has")
    ]


@torch.no_grad()
def generate(model: Any, prompts: Tensor, length: int) -> Samples:
    """Sample at temperature 1."""
    text, cache = [prompts], None
    for _ in range(length):
        output = model(text[-1], past_key_values=cache, logits_to_keep=1)
        text.append(sample_tokens(output.logits))
        cache = output.past_key_values
    mask = rk.completion_mask(torch.cat(text[1:], 1), model.config.eos_token_id)
    return Samples(torch.cat(text, 1), mask)


def head_of(model: Any, samples: Samples) -> "rk.Head[Any]":
    """The model's logits for each response token."""
    hidden = model.transformer(samples.text[:, :-1], use_cache=False).last_hidden_state
    return rk.Head(hidden[:, -samples.mask.shape[1] :], model.lm_head.weight)


def divergence(student: Any, teacher: Any, samples: Samples, mix: float = 1.0) -> Tensor:
    """The mean over tokens. At a `mix` of 1 it is KL(student || teacher)."""
    heads, mask = (head_of(student, samples), head_of(teacher, samples)), samples.mask
    each: Tensor = rk.jsd(*heads, mix=mix, mask=mask) if mix < 1 else rk.exact_kl(*heads, mask=mask)
    return rk.mean(each, mask=mask)


def kl_of_full_logits(student: Any, teacher: Any, samples: Samples) -> Tensor:
    """The same KL in plain torch, to compare the memory."""
    heads: list[Any] = [head_of(model, samples) for model in (student, teacher)]
    log_p, log_q = ((head.hidden @ head.weight.T).log_softmax(-1) for head in heads)
    kl: Tensor = (log_p.exp() * (log_p - log_q)).sum(-1)[samples.mask].mean()
    return kl


def peak_megabytes() -> float:
    """Of this process, since it started."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def train(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    rng = random.Random(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(STUDENT)
    student = AutoModelForCausalLM.from_pretrained(STUDENT)  # in eval mode, so without dropout
    teacher = AutoModelForCausalLM.from_pretrained(TEACHER).requires_grad_(False)
    optimizer = torch.optim.Adam(student.parameters(), args.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 3, 1 - step / (args.steps + 1))
    )

    def sample(prompts: list[str]) -> Samples:
        return generate(student, tokenizer(prompts, return_tensors="pt").input_ids, args.length)

    # The student's own samples change as it learns, so its first ones are also scored again.
    first_samples = sample(prompts_about(HELD_OUT))
    with torch.no_grad():
        before = float(divergence(student, teacher, first_samples))

    log = RunLog(args.out)
    log.add_metrics(0, {"teacher_kl/held out": before})
    progress = trange(args.steps, desc="Distillation")
    for step in progress:
        samples = sample(rng.sample(prompts_about(TRAINED_ON), BATCH_SIZE))
        loss = divergence(student, teacher, samples, args.mix)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        progress.set_postfix(loss=loss.item())
        log.add_metrics(step, {"loss": loss.item()})

    with torch.no_grad():
        after = float(divergence(student, teacher, first_samples))
        on_its_own = float(divergence(student, teacher, sample(prompts_about(HELD_OUT))))
    log.add_metrics(
        args.steps, {"teacher_kl/held out": after, "teacher_kl/held out, new samples": on_its_own}
    )
    with_heads = peak_megabytes()
    kl_of_full_logits(student, teacher, samples).backward()  # type: ignore[no-untyped-call]
    with_logits = peak_megabytes()
    log.finish()
    print(f"Held-out KL per token: {before:.3f} before, {after:.3f} after")
    print(f"On the student's new samples: {on_its_own:.3f}")
    print(f"Peak memory: {with_heads:,.0f} MB with heads, {with_logits:,.0f} MB with full logits")


def main() -> None:
    parser = flag_parser(__doc__, steps=10, out="runs/distil_gpt2")
    parser.add_argument("--length", type=int, default=32, help="tokens in a response")
    parser.add_argument("--mix", type=float, default=1.0, help="of jsd; 1 is the reverse KL")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    train(parser.parse_args())


if __name__ == "__main__":
    main()
