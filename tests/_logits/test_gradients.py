"""Every function of logits, from arrays and from heads, against autograd on plain formulas."""

import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import rlhf_kernels as rk
from rlhf_kernels._torch import products
from tests.support.reference import formulas

pytestmark = pytest.mark.usefixtures("runner", "small_tiles")

V = 40
MASK = torch.tensor([[1, 0, 1, 1], [1, 1, 0, 1]])
SUPPORT = torch.randint(-1, V, (2, 4, 9), generator=torch.manual_seed(0))
SUPPORT[..., 0] = torch.tensor([0, 16, 17, V - 1])
IDS = SUPPORT[..., [0, 3, 0, 5]]
TOP = torch.tensor([3, 20, 39]).expand(2, 4, 3)
OPTIONS = {"temperature": 0.7, "mask": MASK}


def top(logits):
    return rk.with_tail(rk.log_probs_and_entropy(logits, TOP, **OPTIONS).log_probs)


def plain_top(logits):
    return formulas.with_tail(formulas.listed_log_probs(logits, TOP, 0.7))


def entropy(logits):
    return formulas.log_probs_and_entropy(logits, IDS[..., 0], 0.7)[1]


# name -> ours, and the same of full logits; each of a student and a teacher
FUNCTIONS = {
    "log_probs": (
        lambda a, _: rk.log_probs_and_entropy(a, IDS[..., 0], **OPTIONS),
        lambda a, _: formulas.log_probs_and_entropy(a, IDS[..., 0], 0.7),
    ),
    "several": (
        lambda a, _: rk.log_probs_and_entropy(a, IDS, **OPTIONS),
        lambda a, _: (formulas.listed_log_probs(a, IDS, 0.7), entropy(a)),
    ),
    "support": (
        lambda a, _: rk.log_probs_and_entropy(a, IDS, support=SUPPORT, **OPTIONS),
        lambda a, _: (formulas.listed_log_probs(a, IDS, 0.7, SUPPORT), entropy(a)),
    ),
    "exact_kl": (
        lambda a, b: [rk.exact_kl(a, b, **OPTIONS)],
        lambda a, b: [formulas.exact_kl(a, b, 0.7)],
    ),
    "jsd": (
        lambda a, b: [rk.jsd(a, b, mix=0.3, **OPTIONS)],
        lambda a, b: [formulas.jsd(a, b, 0.3, 0.7)],
    ),
    "top-k": (
        lambda a, b: [rk.exact_kl(top(b), top(a), mask=MASK)],
        lambda a, b: [formulas.exact_kl(plain_top(b), plain_top(a), 1)],
    ),
}
every_function = pytest.mark.parametrize("name", FUNCTIONS)
TOLERANCES = {
    torch.float64: {"rtol": 1e-9, "atol": 1e-10},
    torch.float32: {"rtol": 2e-5, "atol": 1e-5},
    torch.bfloat16: {"rtol": 8e-3, "atol": 1e-5},
    torch.float16: {"rtol": 1e-3, "atol": 1e-5},
}


def leaves_of(seed, shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(x, generator=generator).to(dtype).requires_grad_() for x in shapes]


def array(seed, dtype):
    (logits,) = leaves = leaves_of(seed, [(2, 5, V)], dtype)
    return logits[:, :-1], leaves


def linear(seed, dtype):
    hidden, weight = leaves = leaves_of(seed, [(2, 5, 3 + seed), (3 + seed, V)], dtype)
    return rk.Head(hidden[:, 1:], weight.T), leaves


def capped(seed, dtype):
    leaves = leaves_of(seed, [(2, 4, 6), (V, 6), (V,)], dtype)
    return rk.Head(*leaves, scale=0.8, softcap=4), leaves


def results_and_gradients(results, leaves):
    upstream = leaves_of(9, [x.shape for x in results])
    total = sum((x * weights.detach()).sum() for x, weights in zip(results, upstream, strict=True))
    grads = torch.autograd.grad(total, leaves, materialize_grads=True)
    return [x.double() for x in results], grads


def check(name, student, teacher, leaves, **tolerance):
    ours, plain = FUNCTIONS[name]
    expected = plain(formulas.full_logits(student), formulas.full_logits(teacher))
    expected = [x * MASK.view(2, 4, *[1] * (x.ndim - 2)) for x in expected]
    found = results_and_gradients(ours(student, teacher), leaves)
    assert_close(found, results_and_gradients(expected, leaves), **tolerance)


@every_function
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    "layouts",
    [(array, array), (linear, capped), (capped, array), (array, linear)],
    ids=lambda pair: "-".join(x.__name__ for x in pair),
)
def test_against_autograd(name, dtype, layouts):
    (student, own), (teacher, others) = (make(seed, dtype) for seed, make in enumerate(layouts))
    check(name, student, teacher, own + others, **TOLERANCES[dtype])


@pytest.mark.parametrize("wanted", list(itertools.product([False, True], repeat=3))[1:], ids=str)
def test_only_the_wanted_products_are_made(monkeypatch, wanted):
    head, leaves = capped(0, torch.float32)
    leaves = [
        x for x, want in zip(leaves, wanted, strict=True) if x.requires_grad_(want) is x and want
    ]
    check("log_probs", head, head, leaves)
    sizes, addmm = [], torch.addmm

    def counted(out_, a, b, **options):
        sizes.append(a.numel() * b.shape[1])
        return addmm(out_, a, b, **options)

    monkeypatch.setattr(torch, "addmm", counted)
    rk.log_probs_and_entropy(head, IDS, mask=MASK).log_probs.sum().backward()
    assert sum(sizes) == (2 + sum(wanted[:2])) * MASK.sum() * 6 * V


@every_function
def test_masked_positions_may_hold_anything(name):
    (head, leaves), (teacher, _) = capped(0, torch.float32), array(1, torch.float32)
    expected = results_and_gradients(FUNCTIONS[name][0](head, teacher), leaves)
    with torch.no_grad():
        head.hidden[MASK == 0] = teacher[MASK == 0] = torch.nan
    found = results_and_gradients(FUNCTIONS[name][0](head, teacher), leaves)
    assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("make", [array, capped])
def test_without_a_valid_position_the_gradients_are_zero(make):
    logits, leaves = make(0, torch.bfloat16)
    results = (
        *rk.log_probs_and_entropy(logits, IDS, mask=0 * MASK),
        rk.jsd(logits, logits, mask=0 * MASK),
    )
    found, grads = results_and_gradients(results, leaves)
    assert not any(x.any() for x in (*found, *grads))


def test_one_position_without_axes():
    hidden, weight, ref = leaves = leaves_of(0, [(3,), (V, 3), (V,)])
    head = rk.Head(hidden, weight)
    found = [rk.log_probs_and_entropy(x, 20).log_probs for x in (head, ref)] + [rk.jsd(head, ref)]
    expected = [x.log_softmax(0)[20] for x in (weight @ hidden, ref)]
    expected.append(formulas.jsd(weight @ hidden, ref, 0.5, 1))
    assert_close(
        *(results_and_gradients(x, leaves) for x in (found, expected)), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_confident_token_keeps_its_gradient(dtype):
    logits = torch.tensor([20.0, 0], dtype=dtype, requires_grad=True)
    rk.log_probs_and_entropy(logits, 0).log_probs.backward()
    assert logits.grad.tolist() == pytest.approx([np.exp(-20), -np.exp(-20)], 1e-2, 0)


def test_the_floor_of_a_tail_has_no_gradient():
    log_probs = torch.tensor([[0.0, -30], [-1, -torch.inf]], requires_grad=True)
    rk.with_tail(log_probs)[:, -1].sum().backward()
    assert_close(log_probs.grad, torch.tensor([[0, 0], [-1 / (np.e - 1), 0]]))


def test_arrays_beside_a_tensor():
    head, (hidden, weight, bias) = capped(0, torch.float32)
    frozen = weight.detach().numpy().copy()
    frozen.flags.writeable = False
    mixed = rk.Head(hidden, frozen, bias.detach().numpy(), scale=0.8, softcap=4)
    found = [
        results_and_gradients(rk.log_probs_and_entropy(x, IDS), [hidden]) for x in (mixed, head)
    ]
    assert_close(*found)


def test_a_reversed_array_whose_last_tile_is_one_token():
    weight = np.arange(18, dtype=np.float32)[::-1, None]
    found = rk.log_probs_and_entropy(rk.Head(torch.ones(1), weight, weight[:, 0]), 17).log_probs
    assert_close(found, torch.arange(0.0, 36, 2).log_softmax(0)[0])


def test_ids_may_be_overwritten_before_the_backward_pass():
    (head, leaves), ids, support = capped(0, torch.float32), IDS.clone(), SUPPORT.clone()
    found, expected = (rk.log_probs_and_entropy(head, ids, support=support) for _ in range(2))
    expected = results_and_gradients(expected, leaves)
    ids[...] = support[...] = -1
    assert_close(results_and_gradients(found, leaves), expected, rtol=0, atol=0)


@every_function
@pytest.mark.parametrize("wrap", ["autocast", "checkpoint", "reentrant checkpoint"])
def test_in_a_model_with_tied_weights(name, wrap):
    embedding, mixing = leaves = leaves_of(0, [(V, 6), (6, 6)])
    teacher = linear(1, torch.float32)[0]
    teacher = rk.Head(teacher.hidden.detach(), teacher.weight.detach())
    ours, plain = FUNCTIONS[name]

    def step(function, embedding):
        hidden = torch.nn.functional.linear(embedding[SUPPORT[..., 0]], mixing).tanh()
        return function(rk.Head(hidden, embedding), teacher)[0]

    def of_full_logits(*heads):
        first = plain(*map(formulas.full_logits, heads))[0]
        return [first * MASK.view(2, 4, *[1] * (first.ndim - 2))]

    def gradients(function):
        embedding.grad = mixing.grad = None
        with torch.autocast("cpu", enabled=wrap == "autocast"):
            if wrap == "autocast":
                result = step(function, embedding)
            else:
                result = checkpoint(step, function, embedding, use_reentrant=wrap != "checkpoint")
            result.sum().backward()
        return result.double(), *(x.grad for x in leaves)

    # Under autocast the model's own gradients are rounded to bfloat16.
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if wrap == "autocast" else TOLERANCES[torch.float32]
    found, expected = gradients(ours), gradients(of_full_logits)
    assert_close(found[0], expected[0], **TOLERANCES[torch.float32])
    assert_close(found, expected, **tolerance)


@pytest.mark.parametrize("autocast", [False, True])
def test_where_products_take_16_bits_they_give_float32(monkeypatch, autocast):
    """torch has such a product only on CUDA, so it is imitated."""
    addmm, seen = torch.addmm, set()

    def widening(out_, a, b, *, out_dtype, **options):
        seen.add((a.dtype, b.dtype, out_dtype))
        return addmm(out_, a.to(out_dtype), b.to(out_dtype), **options)

    monkeypatch.setattr(products, "_multiplies_halves", lambda _: True)
    monkeypatch.setattr(torch, "addmm", widening)
    leaves = capped(0, torch.bfloat16)[1]
    head = rk.Head(*(x.float() if autocast else x for x in leaves))
    with torch.autocast("cpu", enabled=autocast):
        check("log_probs", head, head, leaves, rtol=2e-2, atol=5e-2)
    assert seen == {(torch.bfloat16, torch.bfloat16, torch.float32)}
