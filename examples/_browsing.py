"""The tool example's task, its policy, and the sampler that plays them against each other.

A site hides a code at the end of a chain of pages. Each page shows a link or the code, and an
advert, in either order. The policy sees the home page; then it opens pages, and at last answers:

    link C advert F   open C   advert A link G   open G   code B advert H   answer B
"""

from typing import NamedTuple

import torch
from _training import sample_tokens
from torch import Tensor, nn

import rlhf_kernels as rk

NAMES = 8  # the tokens below this name pages and codes
OPEN, ANSWER, LINK, CODE, ADVERT, ERROR, VOCABULARY = range(NAMES, NAMES + 7)
PAGE_TOKENS, ACTION_TOKENS = 4, 2
FEWEST_HOPS, MOST_HOPS = 2, 4
TURNS_PER_ROW = 2  # then the context is full, and a new row starts from the latest page
HOP_REWARD = 0.1
HELD_OUT, DRAWN = 50, 4000  # sites of each length, for evaluation and for training


class Sites(NamedTuple):
    chains: Tensor  # [N, MOST_HOPS + 1]: the pages to open, then the code
    hops: Tensor

    def pick(self, which: Tensor) -> "Sites":
        return Sites(self.chains[which], self.hops[which])


def split_sites() -> tuple[Sites, Sites]:
    """The sites for training, and others that are held out."""
    training, held_out = [], []
    for hops in range(FEWEST_HOPS, MOST_HOPS + 1):
        chains = torch.cartesian_prod(*[torch.arange(NAMES)] * (hops + 1))
        chains = nn.functional.pad(chains[torch.randperm(len(chains))], (0, MOST_HOPS - hops))
        held_out.append(chains[:HELD_OUT])
        training.append(chains[torch.randint(HELD_OUT, len(chains), (DRAWN,))])
    lengths = torch.arange(FEWEST_HOPS, MOST_HOPS + 1)
    return (
        Sites(torch.cat(training), lengths.repeat_interleave(DRAWN)),
        Sites(torch.cat(held_out), lengths.repeat_interleave(HELD_OUT)),
    )


def show_page(sites: Sites, hop: int) -> Tensor:
    """What the tool returns after so many right hops."""
    name = sites.chains[:, min(hop, MOST_HOPS)]
    kind = torch.where(sites.hops > hop, LINK, CODE)
    page = torch.stack(
        [kind, name, torch.full_like(name, ADVERT), torch.randint_like(name, NAMES)], 1
    )
    return torch.where(torch.rand(len(page), 1) < 0.5, page, page.roll(2, 1))


class Policy(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.memory = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        outputs, state = self.memory(self.embedding(tokens), state)
        return self.head(outputs), state

    def log_probs(self, prompts: Tensor, responses: rk.Ragged) -> tuple[rk.Ragged, rk.Ragged]:
        """The log-probability and the entropy at every token of the responses, the tool's too."""
        tokens, present = responses.to_padded()
        logits, _ = self(torch.cat([prompts, tokens], 1))
        found = rk.log_probs_and_entropy(logits[:, PAGE_TOKENS - 1 : -1], tokens, mask=present)
        log_probs, entropy = (rk.Ragged.from_padded(x, present) for x in found)
        return log_probs, entropy


class Rows(NamedTuple):
    """One rollout may have several rows. Only its last has a reward; the others have NaN."""

    rollouts: Tensor  # which one each row is part of
    rewards: Tensor  # 1 for the right answer, plus the rollout's tool rewards
    prompts: Tensor
    tokens: rk.Ragged
    mask: rk.Ragged  # false on what the tool wrote
    log_probs: rk.Ragged  # the sampler's
    tool_rewards: rk.Ragged  # on the last token of a page that was right to open


@torch.no_grad()
def roll_out(sampler: Policy, sites: Sites) -> tuple[Rows, float]:
    """Play each site once. Return the rows, and the share of right answers."""
    count, turn_tokens = len(sites.hops), ACTION_TOKENS + PAGE_TOKENS
    shape = (count, MOST_HOPS // TURNS_PER_ROW + 1, TURNS_PER_ROW, turn_tokens)
    tokens, present = torch.zeros(shape, dtype=torch.long), torch.zeros(shape, dtype=torch.bool)
    log_probs, tool_rewards = torch.zeros(shape), torch.zeros(shape)
    prompts = torch.zeros((*shape[:2], PAGE_TOKENS), dtype=torch.long)
    playing, solved = torch.ones(count, dtype=torch.bool), torch.zeros(count, dtype=torch.bool)

    page = unread = show_page(sites, 0)
    for hop in range(MOST_HOPS + 1):
        row, turn = divmod(hop, TURNS_PER_ROW)
        if turn == 0:
            prompts[:, row], unread, state = page, page, None
        for at in range(ACTION_TOKENS):
            logits, state = sampler(unread, state)
            unread = sample_tokens(logits[:, -1:])
            tokens[:, row, turn, at] = unread[:, 0]
            chosen = rk.log_probs_and_entropy(logits[:, -1], unread[:, 0])
            log_probs[:, row, turn, at] = chosen.log_probs
        verb, name = tokens[:, row, turn, :ACTION_TOKENS].unbind(1)
        present[:, row, turn, :ACTION_TOKENS] = playing[:, None]
        present[:, row, turn, ACTION_TOKENS:] = (playing & (verb == OPEN))[:, None]

        # An answer ends the rollout, and so does any call but the right one.
        right_name = playing & (name == sites.chains[:, hop])
        solved |= right_name & (verb == ANSWER) & (sites.hops == hop)
        playing = right_name & (verb == OPEN) & (sites.hops > hop)
        page = torch.where(playing[:, None], show_page(sites, hop + 1), ERROR)
        tokens[:, row, turn, ACTION_TOKENS:] = page
        tool_rewards[:, row, turn, -1] = HOP_REWARD * playing
        unread = torch.cat([unread, page], 1)

    used = present.flatten(2).any(2)
    rewards = torch.full(used.shape, torch.nan)
    rewards[torch.arange(count), used.sum(1) - 1] = solved + tool_rewards.flatten(1).sum(1)
    by_policy = (torch.arange(turn_tokens) < ACTION_TOKENS).expand(shape)
    per_token = (
        rk.Ragged.from_padded(x[used].flatten(1), present[used].flatten(1))
        for x in (tokens, by_policy, log_probs, tool_rewards)
    )
    rows = Rows(used.nonzero()[:, 0], rewards[used], prompts[used], *per_token)
    return rows, float(solved.float().mean())
