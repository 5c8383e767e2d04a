"""Every public function, with each of its tensors in turn one that has no memory of its own.

A wrong address kills the process, so the sweep is this file run as a script.
"""

import inspect
import json
import subprocess
import sys
from functools import partial

import pytest
import torch

import rlhf_kernels as rk
from tests.support.calls import CALLS, as_bytes
from tests.support.snippets import ROOT

X = -torch.rand(4, 6, generator=torch.manual_seed(0))
MASK = torch.arange(24).reshape(4, 6) % 5 != 2
EACH, LABELS = torch.tensor([1.0, 0.0, 0.0, 1.0]), torch.tensor([0, 0, 1, 1])
FLAT, LENGTHS = X.flatten(), torch.tensor([3, 0, 20, 1])
ROWS = rk.Ragged.from_lengths(FLAT, LENGTHS)


def updated(kl):
    return rk.ThresholdController(0.1, 0.1).update(kl[0])


# name -> (function, its tensors)
SWEEP = {
    name: (function, dict.fromkeys(names, X) | {"mask": MASK})
    for name, (function, names) in CALLS.items()
    if not name.endswith(("-k2", "-k3", "-abs"))
} | {
    "adaptive_kl_penalized_reward": (
        lambda x: rk.adaptive_kl_penalized_reward(x, X, X, 0.1, 1.0),
        {"x": EACH},
    ),
    "sequence_lengths": (rk.sequence_lengths, {"like": X, "mask": MASK}),
    "denominator": (rk.denominator, {"like": X, "mask": MASK}),
    "completion_mask": (
        rk.completion_mask,
        {"tokens": (3 * X).long(), "stop": -LABELS, "mask": MASK},
    ),
    "span_mask": (
        partial(rk.span_mask, end=0),
        {"tokens": (3 * X).long(), "start": -LABELS[1:3] - 1},
    ),
    "plan_batches": (
        lambda **data: tuple(rk.plan_batches(**data, max_tokens=21).batches[0]),
        {"lengths": LENGTHS, "groups": LABELS},
    ),
    "to_tokens": (rk.to_tokens, {"per_response": EACH, "like": X}),
    "gae-lam": (partial(rk.gae, X, X), {"lam": EACH, "bootstrap": EACH}),
    "group_stats": (rk.group_stats, {"rewards": EACH, "groups": LABELS, "trajectories": LENGTHS}),
    "group_advantages": (
        partial(rk.group_advantages, baseline="length_weighted"),
        {"rewards": EACH, "groups": LABELS, "lengths": LENGTHS},
    ),
    "bradley_terry_loss": (
        rk.bradley_terry_loss,
        {"chosen": EACH, "rejected": -EACH, "margin": EACH, "weights": EACH},
    ),
    "log_probs_and_entropy": (
        rk.log_probs_and_entropy,
        {"logits": X, "tokens": LABELS, "mask": EACH},
    ),
    "exact_kl": (rk.exact_kl, {"logits": X, "ref_logits": 2 * X, "mask": EACH}),
    "jsd": (rk.jsd, {"logits": X, "ref_logits": 2 * X, "mask": EACH}),
    "with_tail": (rk.with_tail, {"log_probs": X - 2}),
    "Head": (
        lambda support, **parts: rk.log_probs_and_entropy(
            rk.Head(**parts), LABELS, support=support
        ),
        {"hidden": X, "weight": 2 * X, "bias": EACH, "support": torch.arange(2).repeat(4, 1)},
    ),
    "overlong_penalty": (partial(rk.overlong_penalty, limit=9, buffer=8), {"lengths": LENGTHS}),
    "pass_at_k": (partial(rk.pass_at_k, k=1), {"correct": EACH, "groups": LABELS}),
    "majority_vote": (partial(rk.majority_vote, list("1223")), {"groups": LABELS}),
    "grade": (lambda x: rk.grade([r"\boxed{1}"] * 4, x).correct, {"x": LABELS}),
    "Turns": (lambda mask, x: rk.Turns(mask).sum(x), {"mask": MASK, "x": X}),
    "Turns.to_tokens": (rk.Turns(MASK[:, :2]).to_tokens, {"per_turn": EACH[:, None]}),
    "controller": (updated, {"kl": EACH}),
    "list of rows": (lambda x: rk.sequence_sum([FLAT, x]), {"x": FLAT}),
    "list of logits": (lambda x: rk.exact_kl([x, x], [FLAT, -FLAT]), {"x": FLAT}),
    "Ragged": (
        lambda values, offsets: rk.sequence_sum(rk.Ragged(values, offsets)),
        {"values": FLAT, "offsets": torch.tensor([0, 3, 24])},
    ),
    "Ragged.from_lengths": (
        lambda values, lengths: rk.Ragged.from_lengths(values, lengths)[[2, 0]].to_padded(),
        {"values": FLAT, "lengths": LENGTHS},
    ),
    "Ragged.from_lists": (lambda x: rk.Ragged.from_lists([x, x]), {"x": FLAT}),
    "Ragged.from_padded": (rk.Ragged.from_padded, {"array": X, "mask": MASK}),
    "Ragged.concat": (lambda x: rk.Ragged.concat([ROWS, ROWS.with_values(x)]), {"x": FLAT}),
    "Ragged index": (lambda x: ROWS[x], {"x": LABELS}),
    "Ragged arithmetic": (lambda x: rk.sequence_sum(ROWS * x), {"x": EACH}),
}
TAKES_NO_TENSOR = {"build_info", "get_num_threads", "set_num_threads", "read_rollouts"}
TAKES_NO_TENSOR |= {"same_answer"}
READ = ["collective", "functional", "zeros", "function subclass", "lying subclass"]
REFUSED = ["DTensor", "TwoTensor", "FakeTensor", "dispatch subclass"]


class Plain(torch.Tensor):
    pass


class Lying(torch.Tensor):
    def untyped_storage(self):
        return torch.UntypedStorage(0)


class Doubling(torch.Tensor):
    """It has memory, but that does not hold its values."""

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        with torch._C._DisableTorchDispatch():
            result = func(*args, **kwargs or {})
        return 2 * result if func is torch.ops.aten.clone.default else result.as_subclass(cls)


def wrappers():
    import torch.distributed as dist
    from torch._subclasses import FakeTensorMode
    from torch.distributed._functional_collectives import AsyncCollectiveTensor
    from torch.distributed.tensor import DTensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore
    from torch.testing._internal.two_tensor import TwoTensor

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    mesh = init_device_mesh("cpu", (1,))
    return {
        "collective": AsyncCollectiveTensor,
        "functional": torch._to_functional_tensor,
        "zeros": lambda x: torch._efficientzerotensor(x.shape, dtype=x.dtype),
        "function subclass": lambda x: x.as_subclass(Plain),
        "lying subclass": lambda x: x.as_subclass(Lying),
        "DTensor": lambda x: DTensor.from_local(x, mesh),
        "TwoTensor": lambda x: TwoTensor(x, x),
        "FakeTensor": FakeTensorMode().from_tensor,
        "dispatch subclass": lambda x: torch.Tensor._make_subclass(Doubling, x),
    }


def outcome(function, arguments):
    try:
        return as_bytes(function(**arguments))
    except (TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"


def sweep():
    """Prints each case before it runs, and then how it ended."""
    for kind, wrap in wrappers().items():
        for name, (function, tensors) in SWEEP.items():
            if name == "controller" and kind in REFUSED:  # it only asks the tensor for its item()
                continue
            for argument, x in tensors.items():
                plain = torch.zeros_like(x) if kind == "zeros" else x
                expected = outcome(function, tensors | {argument: plain})
                for cut, wrapped in [
                    ("whole", wrap(x)),
                    ("sliced", wrap(torch.cat([x, x]))[len(x) :]),
                ]:
                    print(json.dumps([kind, f"{name}, {argument}, {cut}"]), end=" ", flush=True)
                    found = outcome(function, tensors | {argument: wrapped})
                    print("same" if found == expected else str(found)[:300], flush=True)


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, "-X", "faulthandler", "-m", "tests._torch.test_wrappers"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, (done.stdout.splitlines()[-1:], done.stderr[-3000:])
    found = {}
    for line in done.stdout.splitlines():
        (kind, case), end = json.JSONDecoder().raw_decode(line)
        found.setdefault(kind, {})[case] = line[end + 1 :]
    return found


def test_the_sweep_leaves_no_function_out():
    public = {name for name in rk.__all__ if inspect.isfunction(getattr(rk, name))}
    assert public - {name.partition("-")[0] for name in SWEEP} == TAKES_NO_TENSOR


@pytest.mark.parametrize("kind", READ)
def test_values_that_can_be_had_are_read(outcomes, kind):
    assert {case: end for case, end in outcomes[kind].items() if end != "same"} == {}


@pytest.mark.parametrize("kind", REFUSED)
def test_the_others_are_told_what_to_pass(outcomes, kind):
    def is_told(end):
        return end.startswith("TypeError") and "to_local() or full_tensor()" in end

    assert {case: end for case, end in outcomes[kind].items() if not is_told(end)} == {}


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rk.policy_loss(x, 0.9 * X, EACH - 0.5).loss,
        lambda x: rk.exact_kl(x, 2 * X).sum(),
        lambda x: rk.sequence_kl(
            rk.Ragged.from_padded(x, MASK), rk.Ragged.from_padded(2 * X, MASK)
        )[0],
    ],
)
def test_a_collectives_result_keeps_its_graph(call):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    plain, wrapped = X.clone().requires_grad_(), AsyncCollectiveTensor(X.clone()).requires_grad_()
    (expected,), (found,) = (torch.autograd.grad(call(x), x) for x in (plain, wrapped))
    assert expected.any()
    assert found.tolist() == expected.tolist()


def test_a_gradient_that_torch_knows_to_be_zero():
    leaf = X.clone().requires_grad_()
    rk.token_kl(leaf, 2 * X).sgn().sum().backward()
    assert not leaf.grad.any()


@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.grad])
def test_torch_func_is_refused(transform):
    with pytest.raises(TypeError, match=r"x is wrapped by a torch\.func transform"):
        transform(lambda x: rk.sequence_sum(x[None, 1:].flatten(1))[0])(X)


if __name__ == "__main__":
    sweep()
