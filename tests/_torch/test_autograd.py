import weakref

import pytest
import torch
from torch.testing import assert_close

import rlhf_kernels as rk
from tests.support.batches import ESTIMATORS
from tests.support.reference import formulas

MASK = torch.tensor([[1, 1, 0, 1, 1, 1, 1, 1, 1, 0, 1], [0] * 11, [0, 0, *[1] * 9]])
TOKENS = torch.tensor([0, 10, 4])
OBJECTIVES = [rk.PPOClip(), rk.PPOClip(0.1, 0.3, 1.4), rk.GSPO(0.05, 0.1), rk.CISPO(), rk.SAPO()]
OBJECTIVES += [rk.GMPO(0.3, 0.5), rk.DPPO(0.3, 0.5, 1.4)]


def randn(seed, shape=MASK.shape, scale=0.4, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return (
        (torch.randn(shape, generator=generator, dtype=torch.float64) * scale)
        .to(dtype)
        .requires_grad_()
    )


def assert_same_gradients(ours, theirs, inputs, **tolerance):
    upstream = [randn(99 + i, x.shape, dtype=torch.float32).detach() for i, x in enumerate(theirs)]
    assert_close(ours, theirs, check_dtype=False, **tolerance)
    assert_close(
        torch.autograd.grad(ours, inputs, upstream),
        torch.autograd.grad(theirs, inputs, upstream),
        **tolerance,
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("reduction", ["token_mean", "sequence_mean"])
def test_policy_loss(simd, objective, estimator, unbiased, reduction):
    policy, old, advantages, weights, ref = map(randn, range(5))
    options = {"beta": 0.3, "estimator": estimator, "unbiased_kl": unbiased, "reduction": reduction}
    ours = rk.policy_loss(
        policy,
        old,
        advantages,
        mask=MASK,
        objective=objective,
        weights=weights,
        ref_log_probs=ref,
        **options,
    )
    penalty = formulas.estimate(policy - ref, estimator) * ((policy - old).exp() if unbiased else 1)
    terms = (
        weights * formulas.objective_terms(objective, policy, old, advantages, MASK) + 0.3 * penalty
    )
    assert_same_gradients([ours.loss], [formulas.reduce(terms, MASK, reduction)], [policy])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_kl(simd, estimator):
    policy, ref = randn(0, scale=15), randn(1)  # some are past the cap
    terms = formulas.estimate(policy - ref, estimator) * MASK
    ours = [
        function(policy, ref, mask=MASK, estimator=estimator)
        for function in (rk.token_kl, rk.sequence_kl)
    ]
    assert_same_gradients(ours, [terms, terms.sum(1)], [policy, ref])


def test_value_loss_and_bradley_terry():
    values, old, returns = map(randn, range(3))
    held = old + (values - old).clamp(-0.2, 0.2)
    terms = torch.maximum((values - returns) ** 2, (held - returns) ** 2) / 2
    ours = rk.value_loss(values, old, returns, mask=MASK, clip=0.2).loss
    assert_same_gradients([ours], [formulas.reduce(terms, MASK, "token_mean")], [values])
    chosen, rejected = randn(0, (5, 1), 30), randn(1, (5,))
    theirs = -torch.nn.functional.logsigmoid(chosen[:, 0] - rejected - 0.5).mean()
    ours = rk.bradley_terry_loss(chosen, rejected, margin=0.5).loss
    assert_same_gradients([ours], [theirs], [chosen, rejected])


@pytest.mark.parametrize("smoothing", [0, 0.2, 1])
def test_the_options_of_bradley_terry(smoothing):
    chosen, rejected = randn(0, (5,), 3), randn(1, (5,))
    margin, weights = (randn(seed, (5,)).detach() for seed in (2, 3))
    right, swapped = (
        -torch.nn.functional.logsigmoid(a - b - margin)
        for a, b in [(chosen, rejected), (rejected, chosen)]
    )
    theirs = (weights * ((1 - smoothing) * right + smoothing * swapped)).sum() / 7
    options = {"margin": margin, "smoothing": smoothing, "weights": weights, "denominator": 7}
    ours = rk.bradley_terry_loss(chosen, rejected, **options)
    assert_same_gradients([ours.loss], [theirs], [chosen, rejected])
    assert ours.metrics == rk.bradley_terry_loss(chosen, rejected).metrics


@pytest.mark.parametrize("reduction", ["token_mean", "sequence_mean"])
def test_mean(simd, reduction):
    x = randn(0)
    ours = rk.mean(x, mask=MASK, reduction=reduction)
    assert_same_gradients([ours], [formulas.reduce(x, MASK, reduction)], [x])


def test_an_overflowed_gradient_reaches_only_the_valid_tokens_of_a_mean():
    x = randn(0)
    rk.mean(x, mask=MASK).backward(torch.tensor(torch.inf))
    assert torch.equal(x.grad, torch.where(MASK.bool(), torch.inf, 0).double())


@pytest.mark.parametrize("vocabulary", [5, 1031])
@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"),
    [
        (torch.float64, 1e-10, 1e-12),
        (torch.float32, 1e-5, 2e-6),
        (torch.bfloat16, 8e-3, 2e-6),
        (torch.float16, 1e-3, 2e-6),
    ],
)
def test_logits(runner, vocabulary, dtype, rtol, atol):
    logits, ref = (randn(seed, (2, 4, vocabulary), 2, dtype) for seed in (0, 1))
    with torch.no_grad():
        logits[0, 0, 1:3] = ref[0, 0, 2] = -torch.inf
    tokens = torch.tensor([[0, 3, vocabulary - 1], [4, vocabulary // 2, 1]])
    mask = torch.tensor([[1, 1, 1], [0, 1, 1]])
    a, b = logits[:, :-1], ref[:, :-1]
    ours = [
        *rk.log_probs_and_entropy(a, tokens, temperature=0.7, mask=mask),
        rk.exact_kl(a, b, temperature=0.7, mask=mask),
    ]
    theirs = [
        *formulas.log_probs_and_entropy(a.double(), tokens, 0.7),
        formulas.exact_kl(a.double(), b.double(), 0.7),
    ]
    theirs = [x * mask for x in theirs]
    assert_same_gradients(ours[:2], theirs[:2], [logits], rtol=rtol, atol=atol)
    assert_same_gradients(ours[2:], theirs[2:], [logits, ref], rtol=rtol, atol=atol)


def packed(x):
    return rk.Ragged.from_padded(x, MASK)


CONSTANT = randn(7).detach()
# name -> a function of two tensors, of which it may ignore the second
DIFFERENTIABLE = {
    "token_kl": lambda a, b: rk.token_kl(packed(a), packed(b), estimator="k3").values,
    "token_kl, reference only": lambda a, _: (
        rk.token_kl(packed(CONSTANT).tolist(), packed(a)).values
    ),
    "sequence_kl": lambda a, b: rk.sequence_kl(a, b, mask=MASK, estimator="k2"),
    "sequence_sum": lambda a, _: rk.sequence_sum(packed(a)),
    "to_tokens": lambda a, _: rk.to_tokens(a[:, :1], CONSTANT, mask=MASK),
    "to_tokens, packed": lambda a, _: rk.to_tokens(a[:, 0], packed(CONSTANT)).values,
    "PPOClip": lambda a, _: (
        rk.policy_loss(
            packed(a),
            packed(CONSTANT),
            [1, 2, -1],
            ref_log_probs=packed(-CONSTANT),
            beta=0.2,
            unbiased_kl=True,
        ).loss
    ),
    "GSPO": lambda a, _: rk.policy_loss(a, CONSTANT, [1, 2, -1], objective=rk.GSPO(0.5, 0.5)).loss,
    "GMPO": lambda a, _: rk.policy_loss(a, CONSTANT, [1, 2, -1], objective=rk.GMPO()).loss,
    "SAPO": lambda a, _: rk.policy_loss(a, CONSTANT, -CONSTANT, objective=rk.SAPO()).loss,
    "value_loss": lambda a, _: rk.value_loss(a, CONSTANT, -CONSTANT, mask=MASK, clip=0.3).loss,
    "mean": lambda a, _: rk.mean(packed(a), reduction="sequence_mean", denominator=5),
    "bradley_terry_loss": lambda a, b: rk.bradley_terry_loss(a[0], b[0]).loss,
    "log_probs": lambda a, _: rk.log_probs_and_entropy(a, TOKENS, temperature=2).log_probs,
    "entropy": lambda a, _: rk.log_probs_and_entropy(a, TOKENS).entropy,
    "exact_kl": lambda a, b: rk.exact_kl(a, b, temperature=0.5),
    "jsd": lambda a, b: rk.jsd(a, b, mix=0.2, temperature=0.5),
    "with_tail": lambda a, _: rk.with_tail(a - 4),
    "head": lambda a, b: rk.log_probs_and_entropy(rk.Head(a, b, softcap=1), TOKENS % 3).log_probs,
}
every_function = pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)


@every_function
def test_gradcheck(function):
    assert torch.autograd.gradcheck(function, (randn(0), randn(1)))


@every_function
def test_a_second_derivative_raises(function):
    a = randn(0)
    (grad,) = torch.autograd.grad(function(a, randn(1)).sum(), a, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        (grad.sum() + a.sum()).backward()


@every_function
def test_an_overflowed_upstream_gradient_flows_through(function):
    a = randn(0)
    (function(a, randn(1)).sum() * torch.inf).backward()
    assert not a.grad.isfinite().all()


@every_function
def test_results_can_be_scaled_in_place_and_no_grad_is_respected(function):
    a, b = randn(0), randn(0)
    function(a, randn(1)).mul_(2).sum().backward()
    function(b, randn(1)).sum().backward()
    assert_close(a.grad, 2 * b.grad)
    with torch.no_grad():
        assert not function(a, randn(1)).requires_grad


def test_the_same_tensor_as_new_and_old():
    log_probs = torch.tensor([[-1.0]], requires_grad=True)
    result = rk.policy_loss(log_probs, log_probs, [2.0])
    result.loss.backward()
    assert log_probs.grad.item() == -2
    log_probs.grad.zero_()
    assert result.grad.item() == -2


def test_everything_else_is_a_constant():
    policy, old, advantages = map(randn, range(3))
    rk.policy_loss(policy, old, advantages).loss.backward()
    assert (old.grad, advantages.grad) == (None, None)
    assert not rk.gae(list(policy), list(old)).advantages.values.requires_grad


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rk.sequence_sum(list(x)),
        lambda x: rk.sequence_kl(x.tolist(), [list(row) for row in x]),
        lambda x: rk.policy_loss(list(x), x.tolist(), [1, 1, 1]),
        lambda x: rk.value_loss(list(x), None, x.tolist()),
        lambda x: rk.bradley_terry_loss([0, 0, 0], list(x[:, 0])),
        lambda x: rk.log_probs_and_entropy(list(x), TOKENS),
        lambda x: rk.exact_kl(x, [list(row) for row in x]),
        lambda x: rk.jsd(rk.Head(list(x), x), x[:, :3]),
        lambda x: rk.with_tail(list(x)),
        lambda x: rk.Ragged.from_lists([x[0], list(x[1])]),
        lambda x: rk.to_tokens(list(x[:, 0]), x),
    ],
)
def test_lists_that_require_grad_are_refused(call):
    with pytest.raises(TypeError, match=r"would lose the gradient: pass torch\.stack"):
        call(randn(0))


def test_logits_are_watched_and_then_freed():
    logits = randn(0) * 1
    entropy = rk.log_probs_and_entropy(logits, TOKENS).entropy
    logits += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        entropy.sum().backward()
    logits = randn(0) * 1
    entropy, alive = rk.log_probs_and_entropy(logits, TOKENS).entropy, weakref.ref(logits)
    del logits
    entropy.sum().backward()
    assert alive() is None


@pytest.mark.parametrize("loss", [rk.policy_loss, rk.value_loss])
def test_grad_is_not_shared_with_autograd(loss):
    leaf = torch.zeros(4, requires_grad=True)
    result = loss(leaf.view(2, 2), torch.zeros(2, 2), torch.ones(2, 2))
    for _ in range(3):
        result.loss.backward(retain_graph=True)
    assert (result.grad.ravel().tolist(), leaf.grad.tolist()) == ([-0.25] * 4, [-0.75] * 4)


def test_masked_gradients_stay_zero_when_the_upstream_one_overflows():
    a = randn(0)
    (rk.policy_loss(a, CONSTANT, [1, 1, 1], mask=MASK).loss * torch.inf).backward()
    assert not a.grad[MASK == 0].any()


WITH_CONSTANTS = [
    lambda a, ref, mask, _: rk.token_kl(a, ref, mask=mask, estimator="k3"),
    lambda a, _, mask, __: rk.sequence_sum(a, mask=mask),
    lambda a, like, mask, _: rk.to_tokens(a[:, 0], like, mask=mask),
    lambda a, _, mask, tokens: rk.log_probs_and_entropy(a, tokens, mask=mask[:, 0]).log_probs,
]


@pytest.mark.parametrize("call", WITH_CONSTANTS)
def test_constants_from_inference_mode_or_reused_arrays(call):
    a, constants = randn(0), (CONSTANT, MASK, TOKENS)
    expected = torch.autograd.grad(call(a, *constants).sum(), a)
    with torch.inference_mode():
        frozen = [x.clone() for x in constants]
    result = call(a, *frozen).sum()
    with torch.inference_mode():
        for tensor in frozen:
            tensor.fill_(1)
    assert_close(torch.autograd.grad(result, a), expected)
    arrays = [x.numpy().copy() for x in constants]
    result = call(a, *arrays).sum()
    for array in arrays:
        array.fill(1)
    assert_close(torch.autograd.grad(result, a), expected)


def test_forward_mode_is_refused():
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(TypeError, match="no forward-mode"):
        rk.sequence_sum(forward.make_dual(CONSTANT, CONSTANT))


def test_python_rows_beside_a_float64_tensor_keep_their_digits():
    assert rk.Ragged.from_lists([randn(0)[0], [0.1]])[1].item() == 0.1
    assert rk.Ragged.from_lists([randn(0, dtype=torch.bfloat16)[0], [0.1]])[1].item() == 0.1


def test_a_constant_may_be_a_list_of_tensors_from_a_graph():
    a, mask = randn(0), list(MASK + 0 * randn(1))
    rk.sequence_sum(rk.Ragged.from_lists(list(a)), mask=mask).sum().backward()
    assert_close(a.grad, MASK.double())
    entropy = rk.log_probs_and_entropy(a, TOKENS, mask=[row[0] for row in mask]).entropy
    assert torch.autograd.grad(entropy.sum(), a)[0].any(1).tolist() == [True, False, False]


@pytest.mark.parametrize("name", ["log_probs", "entropy", "exact_kl", "jsd", "head"])
def test_hooks_that_round_saved_tensors_do_not_reach_the_softmax_state(name):
    a, b = (randn(seed, dtype=torch.bfloat16).detach().double() for seed in (0, 1))
    expected = torch.autograd.grad(DIFFERENTIABLE[name](a.requires_grad_(), b).sum(), a)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: (x.bfloat16(), x.dtype), lambda packed: packed[0].to(packed[1])
    ):
        result = DIFFERENTIABLE[name](a, b).sum()
    assert torch.equal(torch.autograd.grad(result, a)[0], expected[0])


def test_a_subclass_of_ragged_is_never_built_behind_its_back():
    class Named(rk.Ragged):
        def __new__(cls, values, offsets):
            return super().__new__(cls)

    leaf = randn(0, (3,))
    result = rk.token_kl(Named(leaf, [0, 1, 3]), Named(0 * leaf.detach(), [0, 1, 3]))
    result.values.sum().backward()
    assert leaf.grad.tolist() == [1, 1, 1]
    assert type(result) is type(Named.from_lists([[1.0]])) is rk.Ragged
