"""The manual's recipes against TRL's own functions."""

import pytest
import torch
from trl.experimental.server_distillation import server_distillation_trainer as server
from trl.kernels import ChunkedLogProbFunction
from trl.trainer.distillation_trainer import _chunked_divergence_loss

from tests.support.recipes import assert_same_with_gradients, run_recipes


@pytest.fixture(scope="module")
def r():
    return run_recipes()


def test_a_top_p_sampler(r):
    log_probs, entropy, *_ = ChunkedLogProbFunction.apply(
        r.hidden[r.mask],
        r.weight,
        None,
        r.tokens[r.mask],
        *(0.8, 256, None, 1.0, ("entropy",)),
        r.support[r.mask],
        *(None, None),
    )
    assert_same_with_gradients(r.kept.log_probs[r.mask], log_probs, r)
    assert_same_with_gradients(r.kept.entropy[r.mask], entropy, r)


@pytest.mark.parametrize(("name", "beta"), [("forward_kl", 0), ("gkd", 0.3), ("reverse_kl", 1)])
def test_the_whole_vocabulary(r, name, beta):
    states, weights = (r.hidden, r.teacher.hidden), (r.weight, r.teacher.weight)
    theirs, _, _ = _chunked_divergence_loss(*states, *weights, r.mask, beta)
    assert_same_with_gradients(getattr(r, name), theirs, r)


@pytest.mark.parametrize(("name", "beta"), [("top_kl", 0), ("top_jsd", 0.3)])
def test_top_k(r, name, beta):
    is_listed = r.top_ids >= 0
    listed = (r.hidden @ r.weight.T).log_softmax(-1).gather(-1, r.top_ids.clamp(min=0))
    student, counts = server._add_tail_bucket(listed.where(is_listed, -torch.inf), is_listed)
    teacher, _ = server._add_tail_bucket(r.top, is_listed)
    theirs = server._jsd_divergence(student, teacher, beta, counts).sum(-1) * r.mask
    assert_same_with_gradients(getattr(r, name), theirs, r)
