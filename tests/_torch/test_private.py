"""torch still has each private name that we use. Some are optional, so a loss would be silent."""

import ast
import inspect
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.fx.experimental.proxy_tensor import make_fx

from rlhf_kernels._torch import private

X = torch.ones(2)


@pytest.fixture
def graphs():
    """Compiles a function and calls it. Returns the operations of each graph that this made."""
    torch.compiler.reset()

    def graphs(function):
        made = []

        def backend(graph, _):
            made.append([node.target for node in graph.graph.nodes if node.op == "call_function"])
            return graph

        torch.compile(function, backend=backend)(X)
        return made

    return graphs


def test_each_function_has_a_test():
    defined = [x for x in ast.parse(inspect.getsource(private)).body if hasattr(x, "name")]
    assert [x.name for x in defined if f"test_{x.name}" not in globals()] == []


def test_the_compilers_module():
    assert hasattr(sys.modules[private.COMPILER], "optimize")


def test_is_pending_collective():
    assert private.is_pending_collective(AsyncCollectiveTensor(X))
    assert not private.is_pending_collective(X)


def test_without_functional_wrapper():
    assert private.without_functional_wrapper(torch._to_functional_tensor(X)) is X
    assert private.without_functional_wrapper(X) is X


def test_is_in_make_fx():
    seen = [private.is_in_make_fx()]
    make_fx(lambda x: seen.append(private.is_in_make_fx()))(X)
    assert seen == [False, True]


def test_may_have_tangents():
    assert not private.may_have_tangents(forward_ad)
    with forward_ad.dual_level():
        assert private.may_have_tangents(forward_ad)


@pytest.mark.parametrize("retains", [False, True])
def test_graph_is_retained(retains):
    seen, leaf = [], torch.ones((), requires_grad=True)
    leaf.register_hook(lambda _: seen.append(private.graph_is_retained()))
    (2 * leaf).backward(retain_graph=retains)
    assert seen == [retains]


def test_without_storage():
    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    made = private.without_storage(Wrapper, (10**6, 10**6), X.double())
    assert (type(made), made.shape, made.dtype) == (Wrapper, (10**6, 10**6), torch.float64)


def test_stated_longest_row():
    jagged = torch.nested.nested_tensor_from_jagged(X, torch.tensor([0, 1, 2]), max_seqlen=5)
    assert private.stated_longest_row(jagged) == 5
    assert torch.nested.to_padded_tensor(jagged, 0.0).shape == (2, 5)


def test_frame_hook_setter(graphs):
    def inner(x):
        return torch.cos(x)

    def skipped(x):
        hooks.append(set_hook(None))
        inner(x)
        set_hook(hooks[-1])
        return torch.sin(x)

    hooks, set_hook = [], private.frame_hook_setter(skipped)
    assert graphs(skipped) == []
    assert len(hooks) == 1
    assert callable(hooks[0])


def test_mark_for_compiler(graphs):
    def runs():
        print(end="")  # tracing this would break the graph

    def breaks_at(x):
        return x

    def caller(x):
        x = torch.sin(x)
        runs()
        return torch.tan(breaks_at(torch.cos(x)))

    private.mark_for_compiler(runs=runs, breaks_at=breaks_at)
    assert graphs(caller) == [[torch.sin, torch.cos], [torch.tan]]
