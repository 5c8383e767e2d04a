import pickle

import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from tests.support.calls import CALLS, as_bytes

GRID = torch.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)
def test_tensors_give_what_arrays_give(function, names):
    torch.manual_seed(0)
    tensors = {name: torch.randn(3, 50)[:, -40:] for name in names}
    tensors["mask"] = (torch.rand(3, 40) < 0.7).long()
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    assert as_bytes(function(**tensors)) == as_bytes(function(**arrays))


def test_results_are_tensors_if_any_input_is():
    array = GRID.numpy()
    results = [
        rk.sequence_kl(array, GRID),
        rk.sequence_sum(array, mask=GRID > 3),
        rk.token_kl(list(GRID), array.tolist()).values,
        rk.shape_rewards(GRID[:, 0], array, array, beta=0.1).kl,
        rk.policy_loss(array, array, GRID[:, :1]).loss,
        rk.group_advantages([1, 2], torch.tensor([7, 7])),
        rk.group_advantages([1, 2], list(torch.tensor([7, 7]))),
        rk.group_advantages([], torch.tensor([])),
        *rk.group_stats(GRID[0], 2),
        rk.gae(array, array, bootstrap=torch.tensor(0.5)).returns,
        rk.log_probs_and_entropy(array, list(torch.zeros(4, dtype=torch.long))).entropy,
        rk.log_probs_and_entropy(array, torch.zeros(4, dtype=torch.long)).entropy,
    ]
    assert {type(result) for result in results} == {torch.Tensor}


@pytest.mark.parametrize(
    "tensor",
    [
        GRID.bfloat16(),
        GRID.half(),
        GRID.long(),
        GRID.to(torch.float8_e4m3fn),
        GRID.T,
        GRID[:, ::2],
        GRID[:1].expand(4, 6),
        GRID[:, :1].expand(4, 6),
        torch._neg_view(GRID),
        torch.nn.Parameter(GRID),
        GRID[:, :0],
    ],
)
def test_awkward_tensors(tensor):
    result = rk.sequence_sum(tensor)
    assert (result.dtype, result.tolist()) == (torch.float32, tensor.float().sum(1).tolist())


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
def test_tensors_are_not_copied(dtype):
    padded = torch.ones(8, 1000, dtype=dtype, requires_grad=True)
    packed = rk.Ragged.from_lengths(padded.view(-1), [1000] * 8)
    sliced, mask, strided = padded[:, -900:], torch.ones(8, 900, dtype=torch.long), padded[:, ::2]

    def allocated(call):
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            call()
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.function_events)

    assert allocated(lambda: (rk.sequence_sum(sliced, mask=mask), rk.sequence_sum(packed))) == 0
    assert allocated(lambda: rk.sequence_sum(strided)) >= 8000


def test_logits_as_a_list_of_tensors():
    logits, tokens = GRID.bfloat16(), [0, 1, 2, 3]
    expected = rk.log_probs_and_entropy(logits, tokens).log_probs
    assert torch.equal(rk.log_probs_and_entropy(list(logits), tokens).log_probs, expected)
    mixed = rk.log_probs_and_entropy([logits[0, :2], [1000, 1001]], [0, 0]).log_probs
    assert mixed[0] == mixed[1]
    with pytest.raises(ValueError, match=r"logits is not a rectangular .* \[\(2,\), \(6,\)\]"):
        rk.log_probs_and_entropy([logits[0], logits[1, :2]], [0, 0])


def test_inputs_stay_resizable():
    tensor = GRID.clone()
    rk.sequence_sum(tensor)
    assert tensor.untyped_storage().resizable()


def freed():
    tensor = GRID.clone()
    view = tensor[1:, 2:]
    tensor.untyped_storage().resize_(8)
    return view


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: GRID.to("meta"), TypeError, r"x is on meta, .* pass x\.cpu\(\)"),
        (lambda: list(GRID.to("meta")), TypeError, "x is on meta"),
        (lambda: GRID.to_sparse(), TypeError, "to_dense"),
        (lambda: GRID + 0j, TypeError, "real numbers"),
        (lambda: torch.nested.as_nested_tensor(list(GRID)), TypeError, r"layout=torch\.jagged"),
        (freed, ValueError, "no longer has its memory"),
    ],
)
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_bad_tensors(make, error, message):
    with pytest.raises(error, match=message):
        rk.sequence_sum(make())


def test_ragged_conversions_keep_the_graph():
    leaf = GRID.clone().requires_grad_()
    mask = GRID % 4 != 0
    rows = [row[keep] for row, keep in zip(leaf, mask, strict=True)]
    nested = torch.nested.as_nested_tensor(rows, layout=torch.jagged)
    assert rk.Ragged.from_nested(nested).values.data_ptr() == nested.values().data_ptr()
    for ragged in (
        rk.Ragged.from_padded(leaf, mask),
        rk.Ragged.from_lists(rows),
        rk.Ragged.from_nested(nested),
    ):
        padded, keep = ragged.to_padded(fill=np.nan)
        (grad,) = torch.autograd.grad(
            rk.sequence_sum(padded, mask=keep).sum(), leaf, retain_graph=True
        )
        assert torch.equal(grad, mask.float())


def test_a_nested_tensor_with_gaps():
    nested = torch.nested.narrow(
        GRID[:2], 1, torch.tensor([1, 2]), torch.tensor([2, 1]), layout=torch.jagged
    )
    assert rk.Ragged.from_nested(nested).tolist() == [[1, 2], [8]]


def test_a_ragged_tensor_pickles():
    rows = pickle.loads(pickle.dumps(rk.Ragged(GRID[0].bfloat16(), torch.tensor([0, 2, 6]))))
    assert (rows.values.dtype, rows.tolist()) == (torch.bfloat16, [[0, 1], [2, 3, 4, 5]])
