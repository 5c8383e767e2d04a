"""Memory that autograd cannot watch is overwritten before the backward pass."""

import ml_dtypes
import numpy as np
import pytest
import torch

import rlhf_kernels as rk

MODIFIED = "modified between the forward and backward passes"


def logits(seed, vocabulary, dtype=np.float32):
    return np.random.default_rng(seed).normal(0, 2, (3, vocabulary)).astype(dtype)


def inference(array):
    with torch.inference_mode():
        return torch.from_numpy(array).clone()


def either_way(side):
    return lambda leaf, other, **options: rk.exact_kl(*(leaf, other)[::side], **options).sum()


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("kl", [either_way(1), either_way(-1)], ids=["reference", "policy"])
@pytest.mark.parametrize("vocabulary", [2, 64, 513, 40001])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_any_change_to_an_array_of_logits_is_noticed(kl, vocabulary, dtype):
    leaf = torch.from_numpy(logits(0, vocabulary)).requires_grad_()
    array = logits(1, vocabulary, dtype)
    loss, before = kl(leaf, array), array.copy()
    (expected,) = torch.autograd.grad(kl(leaf, torch.from_numpy(array.astype(float))), leaf)
    torch.testing.assert_close(torch.autograd.grad(loss, leaf, retain_graph=True)[0], expected)
    for index, value in [
        ((0, 0), 9),
        ((2, -1), 9),
        ((1, vocabulary // 2), np.nan),
        (1, -before[1]),
        (1, before[1, ::-1]),
        ([0, 1], before[[1, 0]]),
    ]:
        array[index] = value
        with pytest.raises(RuntimeError, match=MODIFIED):
            loss.backward(retain_graph=True)
        array[:] = before
    assert leaf.grad is None


@pytest.mark.usefixtures("runner", "small_tiles")
@pytest.mark.parametrize("part", ["hidden", "weight", "bias"])
@pytest.mark.parametrize("kind", [np.array, inference])
def test_a_change_to_a_teachers_head_is_noticed(part, kind):
    leaf, weight = torch.from_numpy(logits(0, 3)).requires_grad_(), logits(1, 40)
    parts = {"hidden": kind(weight), "weight": kind(logits(2, 40)), "bias": kind(weight[0, :3])}
    loss = rk.jsd(leaf, rk.Head(**parts), mask=[1, 0, 1]).sum()
    with torch.inference_mode():
        parts["hidden"][1] = 0  # a masked position is never read
    loss.backward(retain_graph=True)
    with torch.inference_mode():
        parts[part][-1] *= -1
    with pytest.raises(RuntimeError, match=rf"^ref_logits\.{part} .* {MODIFIED}"):
        loss.backward()


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, ::2]], ids=["in place", "copied"])
def test_logits_from_inference_mode(view):
    leaf, ref = torch.from_numpy(logits(0, 10)).requires_grad_(), inference(logits(1, 10))
    loss = rk.exact_kl(view(leaf), view(ref), mask=[1, 0, 1]).sum()
    with torch.inference_mode():
        ref[1] = 0  # a masked position is never read
    (found,) = torch.autograd.grad(loss, leaf, retain_graph=True)
    again = rk.exact_kl(view(leaf), view(torch.from_numpy(logits(1, 10))), mask=[1, 0, 1]).sum()
    assert torch.equal(found, torch.autograd.grad(again, leaf)[0])
    with torch.inference_mode():
        ref[2] += 1
    with pytest.raises(RuntimeError, match=MODIFIED):
        loss.backward()


@pytest.mark.parametrize(
    "operation",
    [np.multiply, np.divide, np.power, np.maximum, np.arctan2, np.add, np.subtract],
    ids=lambda ufunc: ufunc.__name__,
)
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("kind", ["rows", "per response", "number", "leaf per response"])
def test_arithmetic_with_an_array(operation, side, kind):
    def gradient(is_reused):
        leaf = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)
        array = np.array(2.5 if kind == "number" else [2.5, 0.5, 4.0])
        tensor = leaf if kind == "leaf per response" else rk.Ragged(leaf, [0, 1, 1, 3])
        other = rk.Ragged(array, [0, 1, 1, 3]) if kind in ("rows", "leaf per response") else array
        result = operation(*(tensor, other)[::side]).values.sum()
        if is_reused:
            array[...] = 7
        return torch.autograd.grad(result, leaf)[0]

    assert torch.equal(gradient(True), gradient(False))
