"""Tensors on another device. torch's `lazy` one holds real values and needs no accelerator."""

import collections

import numpy as np
import pytest
import torch
import torch._lazy.ts_backend

import rlhf_kernels as rk
from tests.support.calls import CALLS, as_bytes

LENGTHS = [5, 0, 40]
MASK = torch.arange(45) % 4 != 1
LAYOUTS = {
    "padded": lambda x: x.reshape(3, 15),
    "packed": lambda x: rk.Ragged.from_lengths(x, LENGTHS),
    "rows": lambda x: list(x.split(LENGTHS)),
}


@pytest.fixture(scope="module", autouse=True)
def _lazy_device():
    torch._lazy.ts_backend.init()


def lazy(values):
    return torch.as_tensor(values).to("lazy")


def cloned(values):
    """This device wraps a clone, and even its copy on the CPU has no memory."""
    return lazy(values).clone()


def random_values(seed):
    return torch.randn(45, generator=torch.manual_seed(seed)) / 4 - 1


def brought_back(result):
    """Every tensor of it must be on the device."""
    if isinstance(result, tuple):
        return tuple(map(brought_back, result))
    if isinstance(result, rk.Ragged):
        return result.with_values(brought_back(result.values))
    if isinstance(result, (dict, float, int)):
        return result
    assert result.device.type == "lazy"
    return result.cpu()


@pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_results_are_the_cpus_on_that_device(function, names, layout):
    values = {name: random_values(seed) for seed, name in enumerate(names)} | {"mask": MASK}
    expected = as_bytes(function(**{name: layout(x) for name, x in values.items()}))
    for moved in (values, ["mask"]):
        arguments = {name: layout(lazy(x) if name in moved else x) for name, x in values.items()}
        assert as_bytes(brought_back(function(**arguments))) == expected


def by_turn(x, _, mask):
    turns = rk.Turns(mask)
    return rk.sequence_sum(turns.to_tokens(turns.sum(x) * turns.last(x))).sum()


DIFFERENTIABLE = {
    "policy_loss": lambda x, y, mask: rk.policy_loss(x, y, [1, 2, -1], mask=mask).loss,
    "value_loss": lambda x, y, mask: rk.value_loss(x, None, y, mask=mask).loss,
    "mean": lambda x, _, mask: rk.mean(x, mask=mask),
    "sequence_kl": lambda x, y, mask: rk.sequence_kl(x, y, mask=mask, estimator="k3").sum(),
    "pairs": lambda x, y, mask: (
        rk.bradley_terry_loss(rk.sequence_sum(x, mask=mask), rk.sequence_sum(y)).loss
    ),
    "turns": by_turn,
}


@pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
@pytest.mark.parametrize("layout", ["padded", "packed"])
@pytest.mark.parametrize("moved", ["x y mask", "x", "mask"])
def test_each_gradient_goes_to_its_own_device(function, layout, moved):
    def gradient(moved):
        values = {"x": random_values(0), "y": random_values(1), "mask": MASK}
        values = {name: lazy(x) if name in moved else x for name, x in values.items()}
        leaf = values["x"].requires_grad_()
        (3 * function(*map(LAYOUTS[layout], values.values()))).backward()
        assert leaf.grad.device == leaf.device
        return leaf.grad.cpu()

    torch.testing.assert_close(gradient(moved.split()), gradient([]))


def test_clones():
    leaf = cloned([[1.0, 2.0]]).requires_grad_()
    rk.policy_loss(leaf, cloned([[1.0, 2.0]]), cloned([2.0]), mask=cloned([[1, 0]])).loss.backward()
    assert leaf.grad[0, 0].item() == -2
    assert rk.group_stats(cloned([1, 2, 3]), cloned([7, 8, 7])).group.tolist() == [0, 1, 0]


def test_a_list_on_the_device_beside_a_leaf_on_the_cpu():
    leaf = random_values(0).requires_grad_()
    sums = rk.sequence_sum(LAYOUTS["packed"](leaf), mask=LAYOUTS["rows"](lazy(MASK)))
    brought_back(sums).sum().backward()
    assert leaf.grad.equal(MASK.float())


def test_a_kept_grad_is_not_scaled_by_the_backward_pass():
    leaf = lazy([[1.0, 2.0]]).requires_grad_()
    loss, grad, _ = rk.value_loss(leaf, None, np.zeros((1, 2)), denominator=lazy(2))
    (4 * loss).backward()
    assert (grad.tolist(), leaf.grad.tolist()) == ([[0.5, 1]], [[2, 4]])


@pytest.mark.parametrize(
    "call",
    [
        lambda to: rk.group_advantages(to([1.0, 0.0, 2.0, 5.0]), 2),
        lambda to: rk.group_advantages(list(to([1.0, 0.0])), ["a", "a"]),
        lambda to: rk.group_stats([1, 0, 2, 5], to([7, 7, 8, 8])),
        lambda to: rk.group_advantages([1, 0, 2, 5], 4, trajectories=to([0, 0, 1, 2])),
        lambda to: rk.pass_at_k(to([1, 0, 0, 0]), 4, 2),
        lambda to: rk.majority_vote(["1", "2", "2"], to([0, 0, 0])),
        lambda to: rk.overlong_penalty(to([5, 9]), limit=10, buffer=4),
        lambda to: rk.discounted_returns([[1.0], [2.0]], bootstrap=to([1.0, 2.0])),
        lambda to: rk.sequence_sum(collections.deque([to([1.0]), to([2.0])])),
        lambda to: rk.Turns(to([[1, 0, 1]])).lengths,
        lambda to: rk.Turns(to([[1, 0, 1]])).to_tokens([[1.0, 2.0]]),
        lambda to: rk.Turns(np.array([[1, 0, 1]])).first(to([[1.0, 2.0, 3.0]])),
        lambda to: rk.Ragged.from_lists([to([1.0, 2.0]), [3.0]], dtype=np.int64),
        lambda to: rk.Ragged.from_padded(to([[1.0, 2.0], [3.0, 4.0]]), [[0, 1], [1, 1]]).to_padded(
            9
        ),
        lambda to: rk.Ragged.from_padded(torch.ones(1, 2), to([[0, 1]])),
        lambda to: rk.Ragged(to([1.0, 2.0, 3.0]), to([0, 1, 3]))[to([1, 1, 0])][1:],
        lambda to: rk.Ragged.concat([rk.Ragged(to([1.0]), [0, 1]), rk.Ragged([2.0], [0, 1])]),
        lambda to: np.maximum([2.0, 3.0] * rk.Ragged(to([1.0, 2.0, 3.0]), [0, 1, 3]), 2.5),
        lambda to: to([2.0, 3.0]) * rk.Ragged([1.0, 2.0, 3.0], [0, 1, 3]),
    ],
)
def test_everything_else_that_takes_a_tensor(call):
    assert as_bytes(brought_back(call(lazy))) == as_bytes(call(torch.tensor))


def test_a_ragged_keeps_its_graph_on_the_device():
    leaf = lazy([[1.0, 2.0], [3.0, 4.0]]).requires_grad_()
    rows = rk.Ragged.from_padded(leaf, [[1, 0], [1, 1]])
    rows = rk.Ragged.from_lists(list(rows[[1, 1, 0]] * [1.0, 2.0, 5.0]))
    rows.to_padded()[0].sum().backward()
    assert leaf.grad.tolist() == [[5, 0], [3, 3]]


def test_references_and_a_controller():
    assert rk.grade([r"\boxed{6}"], lazy([6])).correct.tolist() == [1]
    assert rk.ThresholdController(1.0, 1.0).update(lazy(9.0)) == 1.5


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: rk.sequence_kl(a, b),
        lambda a, b: rk.gae([a[0]], [b[0]]),
        lambda a, b: rk.group_stats(a[0], b[0].long()),
        lambda a, b: rk.Turns(a).sum(b),
        lambda a, b: rk.Ragged.from_padded(a, b),
        lambda a, b: rk.Ragged(a[0], [0, 1, 2]) + b[0],
        lambda a, b: rk.Ragged.concat([rk.Ragged(x[0], [0, 2]) for x in (a, b)]),
    ],
)
def test_two_devices_and_meta_are_refused(call):
    ones = torch.ones(1, 2)
    with pytest.raises(TypeError, match=r"\S is on lazy:[01], but .* is on lazy:[01]"):
        call(ones.to("lazy:0"), ones.to("lazy:1"))
    with pytest.raises(TypeError, match=r"\S is on meta"):
        call(lazy(ones), ones.to("meta"))


def test_logits_are_not_copied():
    logits = torch.zeros(1, 4)
    with pytest.raises(TypeError, match=r"^ref_logits is on lazy:0, but logits is on cpu: move"):
        rk.exact_kl(logits, [lazy(logits[0])])
    with pytest.raises(TypeError, match=r"^logits.weight is on cpu, but logits.hidden is on lazy"):
        rk.log_probs_and_entropy(rk.Head(lazy(logits), logits.numpy()), [0])


def whole_step(to, ids_to):
    """From hidden states to the gradients, with every function of logits."""
    shapes = [(2, 4, 5), (40, 5), (40,), (2, 3, 40)]
    values = [torch.randn(shape, generator=torch.manual_seed(0)) for shape in shapes]
    hidden, weight, bias, teacher = leaves = [to(x).requires_grad_() for x in values]
    head = rk.Head(hidden[:, :-1], weight, bias, scale=0.5, softcap=9)
    ids, mask = ids_to(values[3].topk(4).indices), ids_to(torch.tensor([[1, 1, 0], [1, 1, 1]]))
    new, entropy = rk.log_probs_and_entropy(head, ids[..., 0], mask=mask, support=ids)
    tops = [rk.with_tail(rk.log_probs_and_entropy(x, ids).log_probs) for x in (head, teacher)]
    terms = rk.jsd(head, teacher, mask=mask), rk.exact_kl(teacher, head), rk.jsd(*tops), entropy
    loss = rk.policy_loss(new, new.detach() - 0.1, [1, -1], mask=mask).loss + sum(terms).sum()
    return loss, *torch.autograd.grad(loss, leaves)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("ids_to", [lazy, torch.clone], ids=["ids there", "ids here"])
def test_a_whole_step_copies_nothing_of_the_vocabularys_size(monkeypatch, ids_to):
    expected, copied = whole_step(torch.clone, torch.clone), []
    to_host = torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda x: copied.append(x.numel()) or to_host(x))
    found = whole_step(lazy, ids_to)
    assert 0 < max(copied) <= 6 * 7  # seven numbers for each position
    torch.testing.assert_close(brought_back(found), expected)


def test_logits_here_follow_their_tokens_there():
    leaf = torch.zeros(1, 2, requires_grad=True)
    brought_back(rk.log_probs_and_entropy(leaf, lazy([0])).log_probs).sum().backward()
    assert leaf.grad.tolist() == [[0.5, -0.5]]


def test_a_bad_value_in_a_head_is_named_there():
    head = rk.Head(lazy([[0.0], [np.nan]]), lazy([[1.0], [2.0]]))
    with pytest.raises(ValueError, match=r"^logits.hidden must be finite, got nan at position \[1"):
        rk.log_probs_and_entropy(head, [0, 0])


def test_a_bad_value_is_still_named():
    with pytest.raises(ValueError, match="x must be finite, got nan at response 0, token 1"):
        rk.sequence_sum(lazy([[0.0, np.nan]]))
