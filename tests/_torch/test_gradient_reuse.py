"""A loss's backward pass hands over its own gradient, but only if nothing else can see that."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import rlhf_kernels as rk

LOSSES = [
    lambda x: rk.policy_loss(x, torch.zeros(2, 3), [1.0, -1.0], mask=torch.ones(2, 3).tril(1)),
    lambda x: rk.value_loss(rk.Ragged(x.flatten(), [0, 2, 6]), None, [[1, 2], [3, 4, 5, 6]]),
]
pytestmark = pytest.mark.parametrize("loss_of", LOSSES, ids=["policy", "value"])


@pytest.fixture
def x():
    return torch.full((2, 3), 0.1, requires_grad=True)


def flat(grad):
    return (grad.values if isinstance(grad, rk.Ragged) else grad).flatten()


@pytest.mark.parametrize("scale", [1.0, 0.25])
def test_a_dropped_gradient_is_not_copied(loss_of, x, scale):
    loss, grad, _ = loss_of(x)
    address, expected = flat(grad).data_ptr(), scale * flat(grad)
    del grad
    (scale * loss).backward()
    assert x.grad.data_ptr() == address
    assert torch.equal(x.grad.flatten(), expected)


@pytest.mark.parametrize("view", [lambda g: g[1:], torch.Tensor.detach, torch.Tensor.numpy])
def test_any_view_keeps_the_gradient_the_callers(loss_of, x, view):
    loss, grad, _ = loss_of(x)
    kept = view(flat(grad))
    before = kept.tolist()
    del grad
    (2 * loss).backward()
    x.grad.add_(1)
    assert kept.tolist() == before


def test_a_retained_graph_gives_the_same_gradient_each_time(loss_of, x):
    expected, loss = flat(loss_of(x).grad), 2 * loss_of(x).loss
    for retain in (True, True, False):
        loss.backward(retain_graph=retain)
    torch.testing.assert_close(x.grad.flatten(), 6 * expected)


def test_changing_the_gradient_before_backward_raises(loss_of, x):
    loss, grad, _ = loss_of(x)
    flat(grad).zero_()
    del grad
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_under_checkpointing(loss_of, x, reentrant):
    (3 * checkpoint(lambda x: loss_of(x).loss, x, use_reentrant=reentrant)).backward()
    assert torch.equal(x.grad.flatten(), 3 * flat(loss_of(x).grad))


@pytest.mark.filterwarnings("ignore")
def test_under_torch_compile(loss_of, x):
    loss, grad, _ = torch.compile(loss_of, backend="eager")(x)
    (3 * loss).backward()
    assert torch.equal(flat(grad), flat(loss_of(x).grad))
    assert torch.equal(x.grad.flatten(), 3 * flat(grad))
