import pytest
import torch

import rlhf_kernels as rk

MASK = torch.tensor([[0, 1, 1, 0, 1, 0], [0, 0, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1]])
OFFSETS = torch.tensor([0, 6, 12, 18])
LAYOUTS = {
    "padded": lambda x: x,
    "packed": lambda x: rk.Ragged(x.flatten(), OFFSETS),
    "jagged": lambda x: torch.nested.nested_tensor_from_jagged(x.flatten(), OFFSETS),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def leaf(*shape):
    return torch.randn(shape, generator=torch.manual_seed(0)).double().requires_grad_()


def flat(result):
    if isinstance(result, rk.Ragged):
        return result.values
    return result.values() if result.is_nested else result.flatten()


@every_layout
@pytest.mark.parametrize(
    "method",
    [rk.Turns.sum, rk.Turns.first, rk.Turns.last, lambda turns, x: turns.sum(x, trailing=True)],
)
def test_tokens_to_turns(layout, method):
    turns = rk.Turns(layout(MASK))
    assert torch.autograd.gradcheck(lambda x: method(turns, layout(x)).values, leaf(3, 6))


@every_layout
@pytest.mark.parametrize("at", ["all", "last"])
def test_turns_to_tokens(layout, at):
    turns = rk.Turns(layout(MASK))
    for lay_out, x in [
        (turns.lengths.with_values, leaf(3)),
        (lambda x: turns.lengths.with_values(x).to_nested(), leaf(3)),
        (lambda x: x, leaf(3, 2)),
    ]:
        assert torch.autograd.gradcheck(
            lambda x, lay_out=lay_out: flat(turns.to_tokens(lay_out(x), at=at)), x
        )


def test_results_follow_a_jagged_mask():
    mask = LAYOUTS["jagged"](MASK)
    tokens = rk.Turns(mask).to_tokens([[1, 1], [], [1]])
    assert not (tokens - mask).values().any()


def test_an_overflowed_gradient_reaches_the_loss_scaler():
    x, turns = leaf(3, 6).bfloat16().detach().requires_grad_(), rk.Turns(MASK)
    (torch.inf * turns.to_tokens(turns.sum(x))).sum().backward()
    assert (x.grad.dtype, x.grad.isinf().tolist()) == (torch.bfloat16, MASK.bool().tolist())
