"""Lists of tensors, and jagged tensors."""

import collections

import pytest
import torch

import rlhf_kernels as rk
from rlhf_kernels._torch import memory
from tests.support.calls import CALLS, as_bytes

LENGTHS = [5, 0, 600, 1]
every_call = pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)


def random_rows(seed):
    return list(torch.randn(sum(LENGTHS), generator=torch.manual_seed(seed)).split(LENGTHS))


def jagged(rows):
    return torch.nested.as_nested_tensor(rows, layout=torch.jagged)


@pytest.fixture(params=["C functions", "capsules"])
def _exchange(request, monkeypatch):
    """An older torch has only capsules."""
    if request.param == "capsules":
        monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__", raising=False)
        monkeypatch.setattr(memory, "_viewer", memory._viewer.__wrapped__)


@pytest.mark.usefixtures("_exchange")
class TestLists:
    def test_ordinary_rows_are_viewed_together(self):
        rows = (*random_rows(0), torch.ones(3, dtype=torch.bfloat16), torch.ones(2, dtype=bool))
        viewed = memory.view_rows(rows, "x", keeps_graph=True)
        rows[0].fill_(2)
        assert rk.sequence_sum(viewed)[[0, 1, 4, 5]].tolist() == [10, 0, 3, 2]

    @pytest.mark.parametrize(
        "row",
        [
            torch.tensor([1.0, 9.0, 2.0])[::2],
            torch._neg_view(torch.tensor([-1.0, -2.0])),
            torch.tensor([1.0, 2.0]).to(torch.float8_e4m3fn),
            torch.nn.Parameter(torch.tensor([1.0, 2.0]), requires_grad=False),
            torch.tensor([1.5]).expand(2),
            [1.0, 2.0],
        ],
    )
    def test_one_awkward_row_among_ordinary_ones(self, row):
        assert rk.sequence_sum([torch.ones(4), row]).tolist() == [4, 3]

    @pytest.mark.parametrize(
        ("row", "error", "message"),
        [
            (torch.ones(2, device="meta"), TypeError, "x is on meta"),
            (torch.ones(2).to_sparse(), TypeError, "to_dense"),
            (torch.ones(2) + 0j, TypeError, "real numbers"),
            (torch.ones(2, 2), ValueError, "response 1 must be 1-D"),
            (torch.ones(()), TypeError, "response 1 must be a list or a 1-D array"),
            (torch.ones(2, requires_grad=True), TypeError, "would lose the gradient"),
        ],
    )
    def test_one_bad_row(self, row, error, message):
        with pytest.raises(error, match=message):
            rk.sequence_sum([torch.ones(4), row])

    @pytest.mark.parametrize("stored", [0, 36])
    def test_a_row_whose_storage_has_shrunk(self, stored):
        row = torch.ones(10)[4:]
        row.untyped_storage().resize_(stored)
        with pytest.raises(ValueError, match="no longer has its memory"):
            rk.sequence_sum([torch.ones(4), row])


def unwrapped(result):
    if isinstance(result, tuple):
        return tuple(map(unwrapped, result))
    assert not isinstance(result, rk.Ragged)
    return rk.Ragged.from_nested(result) if getattr(result, "is_nested", False) else result


@every_call
def test_lists_and_jagged_tensors_give_what_a_ragged_gives(function, names):
    rows = {name: random_rows(seed) for seed, name in enumerate(names)}
    rows["mask"] = [row > -1 for row in random_rows(9)]
    packed = {name: rk.Ragged.from_lengths(torch.cat(x), LENGTHS) for name, x in rows.items()}
    expected = as_bytes(function(**packed))
    assert as_bytes(function(**rows)) == expected
    assert as_bytes(unwrapped(function(**{k: jagged(x) for k, x in rows.items()}))) == expected


def test_a_jagged_result_combines_with_its_input_and_pads_to_its_longest_row():
    x = jagged(random_rows(0))
    kl = rk.token_kl(x, [0 * row for row in random_rows(0)])
    assert not (kl - x).values().any()
    assert torch.nested.to_padded_tensor(kl, 0.0).shape == (4, 600)


@pytest.mark.parametrize("leaf_is_jagged", [False, True])
def test_autograd_through_jagged_tensors(leaf_is_jagged):
    values = torch.cat(random_rows(0)).requires_grad_()
    old, offsets = jagged(random_rows(1)), jagged(random_rows(1)).offsets()
    x = torch.nested.nested_tensor_from_jagged(values, offsets)
    leaf = values
    if leaf_is_jagged:
        x = leaf = x.detach().requires_grad_()
    result = rk.policy_loss(x, old, [1.0, 1.0, -1.0, 1.0])
    (result.loss + (3 * rk.token_kl(x, old, estimator="k2")).values().sum()).backward()
    expected = result.grad.values() + 3 * (values.detach() - old.values())
    torch.testing.assert_close(leaf.grad.values() if leaf_is_jagged else leaf.grad, expected)


def test_jagged_tensors_that_cover_part_of_their_values():
    grid = torch.arange(12.0).reshape(2, 6)
    starts, lengths = torch.tensor([1, 2]), torch.tensor([2, 1])
    for x, rows in [
        (torch.nested.narrow(grid, 1, starts, lengths, layout=torch.jagged), [[1, 2], [8]]),
        (torch.nested.nested_tensor_from_jagged(grid[0], torch.tensor([1, 3, 4])), [[1, 2], [3]]),
    ]:
        assert [row.tolist() for row in rk.token_kl(x, [[0, 0], [0]]).unbind()] == rows


def test_jagged_tensors_that_are_not_per_token_data():
    deep = jagged([torch.ones(2, 3), torch.ones(1, 3)])
    with pytest.raises(ValueError, match=r"x must have 1-D rows, got shape \[2, j\d+, 3\]"):
        rk.sequence_sum(deep)
    with pytest.raises(TypeError, match=r"logits is a nested tensor.* pass logits\.values\(\)"):
        rk.log_probs_and_entropy(deep, [0, 0, 0])
    with pytest.raises(ValueError, match="rewards must be per response"):
        rk.group_advantages(jagged(random_rows(0)), 2)


def test_autograd_through_a_jagged_tensor_with_gaps():
    x = torch.ones(2, 4, requires_grad=True)
    rows = torch.nested.narrow(
        x, 1, torch.tensor([0, 1]), torch.tensor([2, 3]), layout=torch.jagged
    )
    rk.sequence_sum(rows).sum().backward()
    assert x.grad.tolist() == [[1, 1, 0, 0], [0, 1, 1, 1]]


def test_a_sequence_of_tensors_that_numpy_cannot_hold():
    assert rk.sequence_sum(collections.deque([torch.ones(2).bfloat16()] * 2)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [list, jagged])
def test_under_torch_compile(layout):
    rows = layout(random_rows(0))
    compiled = torch.compile(lambda x: 2 * rk.sequence_sum(x), backend="eager")
    assert torch.equal(compiled(rows), 2 * rk.sequence_sum(rows))
