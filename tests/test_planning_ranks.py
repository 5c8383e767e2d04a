"""Planned micro-batches on gloo ranks under DDP, against one pass over the whole batch."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.nn  # see examples/data_parallel.py
from torch.nn.parallel import DistributedDataParallel

import rlhf_kernels as rk
from tests.support.ranks import on_ranks

rng = np.random.default_rng(0)
LENGTHS = rng.integers(1, 30, 22)
FEATURES = torch.tensor(rng.normal(size=(22, 30, 4)))
OLD, REF = rng.normal(-1, 0.2, (2, 22, 30))
ADVANTAGES = rng.normal(size=22)
MASK = (np.arange(30) < LENGTHS[:, None]) & (rng.random(OLD.shape) < 0.8)
MASK[:, 0], MASK[[5, 8]] = True, False
OBJECTIVES = [rk.PPOClip(), rk.GSPO(0.1, 0.1), rk.CISPO(), rk.SAPO(), rk.GMPO(), rk.DPPO(0.1, 0.1)]
# Responses, ranks and max_tokens. With two responses, some rank has nothing to do.
SETTINGS = [(22, 1, 60), (22, 2, 60), (22, 3, 60), (22, 3, 1000), (2, 3, 60)]


def policy(x, rows, **options):
    options |= {"mask": MASK[rows], "ref_log_probs": REF[rows], "beta": 0.1}
    loss, _, metrics = rk.policy_loss(x, OLD[rows], ADVANTAGES[rows], **options)
    return loss, metrics


def critic(x, rows, **options):
    loss, _, metrics = rk.value_loss(x, OLD[rows], REF[rows], mask=MASK[rows], clip=0.1, **options)
    return loss, metrics


def own_objective(x, rows, **options):
    return rk.mean(x.exp(), mask=MASK[rows], **options), {}


def pairs(x, rows, **options):
    scores, weights = rk.sequence_sum(x, mask=MASK[rows]), abs(ADVANTAGES[rows][::2])
    options |= {"smoothing": 0.1, "weights": weights}
    return rk.bradley_terry_loss(scores[0::2], scores[1::2], **options).loss, {}


LOSSES = {type(x).__name__: partial(policy, objective=x) for x in OBJECTIVES}
LOSSES |= {"value_loss": critic, "mean": own_objective}
LOSSES = {
    f"{name}-{reduction}": partial(loss, reduction=reduction)
    for name, loss in LOSSES.items()
    for reduction in ("token_mean", "sequence_mean")
} | {"pairs": pairs}


def new_model():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1, dtype=torch.float64)


def accumulate(model, loss, batches, denominator):
    """The gradient, then the summed losses and the summed weighted metrics."""
    model.zero_grad()
    totals = 0
    for rows in batches:
        value, metrics = loss(model(FEATURES[rows])[..., 0] / 4 - 1, rows, denominator=denominator)
        value.backward()
        share = MASK[rows].sum() / denominator if denominator else 1
        totals += np.array([value.item(), *(x * share for x in metrics.values())])
    return torch.cat([x.grad.flatten() for x in model.parameters()]).numpy(), totals


def play(rank):
    found = {}
    for count, ranks, max_tokens in SETTINGS:
        group = dist.new_group(range(ranks))
        if rank >= ranks:
            continue
        model = DistributedDataParallel(new_model(), process_group=group)
        for name, loss in LOSSES.items():
            size = 2 if loss is pairs else 1
            plan = rk.plan_batches(LENGTHS[:count], max_tokens=max_tokens, ranks=ranks, groups=size)
            whole = rk.denominator(OLD[:count:size], mask=MASK[:count:size], ranks=ranks)
            found[name, count, ranks, max_tokens] = accumulate(
                model, loss, plan.batches[rank], whole
            )
    return found


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return on_ranks(play, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("count", "ranks", "max_tokens"), SETTINGS)
def test_the_whole_batchs_gradient_loss_and_metrics(outcomes, name, count, ranks, max_tokens):
    gradient, totals = accumulate(new_model(), LOSSES[name], [np.arange(count)], None)
    found = [own[name, count, ranks, max_tokens] for own in outcomes[:ranks]]
    assert gradient.any()
    for own, _ in found:
        np.testing.assert_allclose(own, gradient, rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(np.mean([own for _, own in found], axis=0), totals, rtol=1e-10)
