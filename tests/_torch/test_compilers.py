"""Calls inside torch.compile and torch.jit.trace."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters
from torch.fx.experimental.proxy_tensor import make_fx

import rlhf_kernels as rk
from rlhf_kernels import distributed
from rlhf_kernels._torch.opaque import opaque

OLD = -torch.rand(4, 6, generator=torch.manual_seed(0))
MASK = torch.arange(24).reshape(4, 6) % 5 != 2
REWARDS = torch.tensor([1.0, 0.0, 0.0, 2.0])
ROWS = rk.Ragged.from_lengths(OLD.flatten(), [6] * 4)
CONTROLLER = rk.ThresholdController(0.1, 1.0, factor=1.0)


def grpo_step(x):
    advantages = rk.group_advantages(2 * REWARDS, 2)
    weights = rk.importance_weights(OLD, 1.1 * OLD, mask=MASK, cap=2.0)
    kept = rk.rejection_mask(OLD, 1.1 * OLD, mask=MASK, band=(1.0, 1.08))
    result = rk.policy_loss(
        x - 0.1, OLD, advantages, mask=kept, weights=weights, objective=rk.PPOClip(0.2, 0.28)
    )
    return 3 * result.loss


def ppo_step(x):
    ppo = rk.ppo_advantages(REWARDS, OLD, 0.9 * OLD, beta=CONTROLLER.beta, values=OLD, mask=MASK)
    CONTROLLER.update(ppo.kl.mean())
    advantages = rk.whiten(ppo.advantages, mask=MASK)
    policy = rk.policy_loss(x - 0.1, OLD, advantages, mask=MASK)
    return policy.loss + rk.value_loss(2 * x, None, ppo.returns, mask=MASK).loss


def turn_step(x):
    turns = rk.Turns(MASK)
    per_turn = turns.sum(2 * x) * REWARDS
    return turns.to_tokens(np.exp(per_turn)).sum()


def packed_step(x):
    rows = rk.Ragged.from_padded(2 * x, MASK)[REWARDS > 0]
    return rk.sequence_sum(rows[1:] + 1).sum()


def accumulated_step(x):
    whole = 2 * rk.denominator(OLD, mask=MASK, ranks=2)
    return rk.policy_loss(x, OLD, REWARDS - 1, objective=rk.SAPO(), denominator=whole).loss


def step_with_backward(x):
    rk.sequence_kl(2 * x, OLD, estimator="k3").sum().backward()
    return x.sum()


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    counters.clear()


# The compiler provokes, and hides, that one warning at any graph break.
@pytest.mark.filterwarnings("error::UserWarning", "ignore:The .grad attribute")
@pytest.mark.parametrize(
    ("step", "calls"),
    [
        (grpo_step, 4),
        (ppo_step, 5),
        (turn_step, 5),
        (packed_step, 5),
        (accumulated_step, 3),
        (step_with_backward, 2),
    ],
)
def test_a_call_costs_one_graph_break_and_no_warning(step, calls, capfd):
    results = []
    for function in (step, torch.compile(step, backend="aot_eager")):
        leaf = (0.9 * OLD).requires_grad_()
        loss = function(leaf)
        loss.backward()
        results.append((loss, leaf.grad))
    torch.testing.assert_close(*results)
    assert 0 < sum(counters["graph_break"].values()) <= calls
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "call",
    [
        rk.sequence_sum,
        lambda x: rk.policy_loss(x, OLD, REWARDS).loss,
        lambda x: rk.Turns(MASK).sum(x).values,
        lambda x: ROWS.with_values(2 * x.flatten())[[2, 0]].values,
    ],
)
def test_what_comes_before_and_after_a_call_is_compiled(call):
    compiled = []

    def backend(graph, _):
        compiled.extend(node.target for node in graph.graph.nodes)
        return graph

    torch.compile(lambda x: torch.cos(call(torch.sin(x))), backend=backend)(OLD)
    assert {torch.sin, torch.cos} <= set(compiled)


def test_calls_work_with_a_torch_that_has_moved_its_hook(monkeypatch):
    monkeypatch.setattr("rlhf_kernels._torch.opaque._set_frame_hook", None)
    monkeypatch.delattr("torch._dynamo.eval_frame.skip_code")
    assert rk.sequence_sum([[1.0, 2.0]]).tolist() == [3]


def test_a_caller_that_the_compiler_skips_hides_the_call_too():
    rows = rk.Ragged.from_padded(OLD, MASK)
    compiled = torch.compile(lambda rows: rk.sequence_kl(rows, rows), backend="eager")
    assert compiled(rows).tolist() == [0] * 4
    assert sum(counters["graph_break"].values()) <= 1


def test_the_compiler_may_be_imported_after_us_and_meet_many_functions():
    script = """
import sys
import rlhf_kernels as rk
import torch
assert rk.sequence_sum(torch.ones(1, 2)) == 2 and "torch._dynamo" not in sys.modules

def step(x):
    for function in (rk.moments, rk.whiten, rk.sequence_sum, rk.discounted_returns):
        function(x + 1)
    for function in (rk.token_kl, rk.sequence_kl, rk.gae, rk.mismatch, rk.rejection_mask):
        function(x + 1, x)

torch.compile(step, backend="eager")(torch.ones(2, 3))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_public_function_is_hidden():
    public = [getattr(module, name) for module in (rk, distributed) for name in module.__all__]
    assert {x.__code__ for x in public if inspect.isfunction(x)} == {opaque(print).__code__}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    [
        rk.sequence_sum,
        lambda x: rk.policy_loss(x, OLD, REWARDS).loss,
        lambda x: rk.group_advantages([1.0] * 6, x[0].long()),
        lambda x: rk.Turns(MASK.numpy()).sum(x).values,
        lambda x: rk.Ragged.from_lists(list(x)).values,
        lambda x: ROWS[x[:, 0].argsort()].values,
        lambda x: rk.Ragged.from_padded(x, x < -0.5).values,
        lambda x: rk.Ragged.from_lengths(x.flatten(), (x < 1).sum(1))[1],
    ],
)
def test_a_trace_is_refused(call):
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace would record .* as a constant"):
        torch.jit.trace(call, OLD)
    with pytest.raises(RuntimeError, match="make_fx would record"):
        make_fx(lambda x: call(x))(OLD)
