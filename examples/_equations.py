"""The setting of grpo_equations.py: the task, a tiny language model and its careless teacher."""

import math
import random
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import trange

import rlhf_kernels as rk

COEFFICIENTS = range(2, 6)
SOLUTIONS = range(1, 10)
CONSTANTS = [b for b in range(-5, 6) if b != 0]
HELD_OUT = 54

NUMBERS = range(-5, 56)
TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
VOCABULARY = [*map(str, NUMBERS), *"x+-/=;", *TAGS, "<end>"]
TOKEN_IDS = {word: token for token, word in enumerate(VOCABULARY)}
END = TOKEN_IDS["<end>"]
TEACHER_TOKENS = 17
CONTEXT = 24
WIDTH = 64


class Equation(NamedTuple):
    """ax + b = c."""

    a: int
    b: int
    c: int

    @property
    def x(self) -> int:
        return (self.c - self.b) // self.a

    def words(self) -> list[object]:
        return [self.a, "x", "+" if self.b > 0 else "-", abs(self.b), "=", self.c]

    def __str__(self) -> str:
        return "".join(map(str, self.words()))


def split_equations() -> tuple[list[Equation], list[Equation]]:
    """Deal all the equations with a whole solution into a training and a held-out set."""
    equations = [
        Equation(a, b, a * x + b) for a in COEFFICIENTS for x in SOLUTIONS for b in CONSTANTS
    ]
    random.shuffle(equations)
    return equations[HELD_OUT:], equations[:HELD_OUT]


def encode(words: list[object]) -> list[int]:
    return [TOKEN_IDS[str(word)] for word in words]


def encode_prompts(equations: list[Equation]) -> Tensor:
    return torch.tensor([encode(equation.words()) for equation in equations])


def decode(tokens: list[int]) -> str:
    return "".join(VOCABULARY[token] for token in tokens).partition(VOCABULARY[END])[0]


class Solver(nn.Module):
    """A two-layer causal transformer with tied embeddings."""

    def __init__(self) -> None:
        super().__init__()
        embeddings = 0.1 * torch.randn(len(VOCABULARY), WIDTH)
        # Numbers start as points on circles, where adding is rotating. From a random start, so
        # small a model would memorise the training equations instead.
        periods = torch.tensor([2, 3, 4, 5, 7, 10, 16, 25, 40, 64, 128, 256])
        angles = 2 * math.pi * torch.tensor(NUMBERS)[:, None] / periods
        embeddings[: len(NUMBERS)] *= 0.2
        embeddings[: len(NUMBERS), : 2 * len(periods)] = 0.5 * torch.cat(
            [angles.sin(), angles.cos()], 1
        )
        self.embeddings = nn.Parameter(embeddings)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True, norm_first=True
            )
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        causal = nn.Transformer.generate_square_subsequent_mask(length)
        # Unlike indexing, embedding() adds its gradient in a fixed order, so a seed fixes the run.
        hidden = nn.functional.embedding(tokens, self.embeddings) + self.positions[:length]
        for layer in self.layers:
            hidden = layer(hidden, causal, is_causal=True)
        return nn.functional.linear(self.norm(hidden), self.embeddings)

    def log_probs(self, prompts: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        """The log-probability of each response token, given everything before it."""
        logits = self(torch.cat([prompts, tokens[:, :-1]], 1))[:, -tokens.shape[1] :]
        log_probs: Tensor = rk.log_probs_and_entropy(logits, tokens, mask=mask)[0]
        return log_probs


def careless_solution(equation: Equation) -> list[int]:
    """A worked solution that is right, in method and answer, about one time in six."""
    a, b, c = equation
    if random.random() < 0.75:
        total = c
        thinking: list[object] = []
    else:
        total = c - b
        thinking = [c, "-" if b > 0 else "+", abs(b), "=", total, ";"]
    thinking += [total, "/", a, "=", total // a]
    answer = random.choice(SOLUTIONS) if random.random() < 0.3 else total // a
    words = ["<think>", *thinking, "</think>", "<answer>", answer, "</answer>"]
    if random.random() < 0.3:
        words.remove(random.choice(TAGS))
    return encode(words) + [END] * (TEACHER_TOKENS - len(words))


def warm_start(held_out: list[Equation], steps: int) -> Solver:
    """Train a new model to imitate the teacher, who never shows it a held-out equation."""
    # Divisions that leave a remainder are taught too, rounded down: more arithmetic to learn from.
    lessons = [
        equation
        for a in COEFFICIENTS
        for total in range(a * min(SOLUTIONS), a * max(SOLUTIONS) + 1)
        for b in CONSTANTS
        if (equation := Equation(a, b, total + b)) not in held_out
    ]
    model = Solver()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 100, 1 - step / max(steps, 1))
    )
    for _ in trange(steps, desc="warm start"):
        equations = random.sample(lessons, 32)
        tokens = torch.tensor([careless_solution(equation) for equation in equations])
        mask = rk.completion_mask(tokens, END)
        loss = -rk.mean(model.log_probs(encode_prompts(equations), tokens, mask), mask=mask)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model
