import copy
import json
import pickle

import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from tests.support.batches import Batch

rng = np.random.default_rng(0)
NEW, OLD = rng.normal(-1, 1e-4, (2, 12, 30))
MASK = rng.random(NEW.shape) < 0.7
MASK[[3, 4]] = False
PARTS = [slice(0, 3), slice(3, 5), slice(5, 12)]  # the second has no tokens
OBJECTIVES = [rk.PPOClip, rk.GSPO, rk.CISPO, rk.SAPO, rk.GMPO, rk.DPPO]
WHOLE = rk.denominator(OLD, mask=MASK)
TOKENS, RESPONSES = MASK.sum(), 10


def counts(denominator):
    """What each reduction divides by."""
    return [
        1 / rk.value_loss([[2.0]], None, [[1.0]], reduction=x, denominator=denominator).grad[0][0]
        for x in ("token_mean", "sequence_mean")
    ]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("reduction", [None, "token_mean", "sequence_mean"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_micro_batches_add_up_to_the_batch(objective, reduction, ranks):
    def loss(rows, **options):
        options |= {"objective": objective(), "reduction": reduction, "mask": MASK[rows]}
        return rk.policy_loss(NEW[rows], OLD[rows], np.cos(np.arange(12))[rows], **options)

    whole, denominator = loss(slice(None)), rk.denominator(OLD, mask=MASK, ranks=ranks)
    parts = [loss(rows, denominator=denominator) for rows in PARTS]
    assert whole.grad.any()
    assert sum(part.loss for part in parts) / ranks == pytest.approx(whole.loss, rel=1e-12)
    np.testing.assert_allclose(np.concatenate([part.grad for part in parts]) / ranks, whole.grad)


@pytest.mark.parametrize("seed", range(20))
def test_every_layout_and_mask(seed):
    batch = Batch(seed)
    like, rows = batch.tokens()
    found = rk.denominator(like, mask=batch.mask, ranks=4)
    expected = [max(sum(map(count, rows)), 1) / 4 for count in (len, bool)]
    assert (found, counts(found)) == (expected[0], pytest.approx(expected))


@pytest.mark.parametrize(
    ("derived", "factor"),
    [
        (WHOLE * 4, 4),
        (0.5 * WHOLE, 0.5),
        (WHOLE / np.float32(4), 0.25),
        (np.int64(2) * WHOLE, 2),
        (np.float64(2) * WHOLE, 2),
        (WHOLE + 1e-8, 1),
        (np.float64(0) + WHOLE, 1),
        (max(WHOLE, 1), 1),
        (sum(rk.denominator(OLD[rows], mask=MASK[rows]) for rows in PARTS), 1),
        (rk.denominator([]) + WHOLE, 1),
        (pickle.loads(pickle.dumps(WHOLE)), 1),
        (copy.deepcopy(WHOLE), 1),
        (rk.denominator(torch.tensor(OLD), mask=MASK), 1),
    ],
)
def test_what_is_made_from_it_keeps_its_counts(derived, factor):
    assert derived == pytest.approx(factor * TOKENS)
    assert counts(derived) == pytest.approx([factor * TOKENS, factor * RESPONSES])


def test_a_pair_counts_even_if_its_chosen_response_is_empty():
    scores = NEW[:, 0], OLD[:, 0] + 1
    summed = sum(rk.denominator(OLD[rows], mask=MASK[rows]) for rows in PARTS)
    for whole in (WHOLE, summed, pickle.loads(pickle.dumps(WHOLE))):
        loss = rk.bradley_terry_loss(*scores, denominator=whole).loss
        assert loss == rk.bradley_terry_loss(*scores).loss


def test_elsewhere_it_is_a_float():
    assert json.dumps(WHOLE) == repr(WHOLE) == f"{TOKENS}.0"
    assert (np.ones(1) * WHOLE).tolist() == (WHOLE * np.ones(1)).tolist() == [TOKENS]
    assert (WHOLE * torch.ones(1)).tolist() == (torch.zeros(1) + WHOLE).tolist() == [TOKENS]
    assert (np.ones(1, np.float32) / WHOLE).dtype == np.float32
    assert (TOKENS == WHOLE, TOKENS / WHOLE, TOKENS - WHOLE, np.mean([WHOLE])) == (1, 1, 0, TOKENS)
    assert counts(float(WHOLE)) == pytest.approx([TOKENS, TOKENS])


def test_a_batch_without_tokens_has_no_loss():
    nothing = 3 * rk.denominator([[], []], ranks=3)
    assert nothing == 1
    assert rk.policy_loss([[]], [[]], [1], objective=rk.GSPO(), denominator=nothing).loss == 0


@pytest.mark.parametrize(("ranks", "error"), [(0, ValueError), (2.0, TypeError)])
def test_bad_ranks(ranks, error):
    with pytest.raises(error, match="ranks must be"):
        rk.denominator(OLD, ranks=ranks)
