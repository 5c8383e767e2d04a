"""Static types are the run-time ones: mypy checks this file, and pytest runs it."""

import inspect
import sys
import typing
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import get_overloads

import rlhf_kernels as rk
from rlhf_kernels import Ragged

if TYPE_CHECKING:
    from typing_extensions import assert_type
else:

    def assert_type(value, expected):
        if expected is Any:
            return
        kind, parameters = typing.get_origin(expected) or expected, typing.get_args(expected)
        assert type(value) is kind
        if kind is Ragged:
            assert_type(value.values, parameters[0])


Array: TypeAlias = NDArray[Any]

ROWS = [[-1.0, -0.5], [-2.0, -1.5]]
SCORES = [1.0, 0.0]
array: NDArray[np.float32] = np.array(ROWS, np.float32)
tensor = torch.tensor(ROWS)
arrays, tensors = Ragged.from_lists(ROWS), Ragged.from_lists(list(tensor.unbind()))


def test_arrays_give_arrays() -> None:
    x, scores = array, np.array(SCORES)
    assert_type(rk.token_kl(x, x), Array)
    assert_type(rk.sequence_kl(x, x), Array)
    assert_type(rk.shape_rewards(scores, x, x, beta=0.1).rewards, Array)
    assert_type(rk.token_rewards(scores, x, None, beta=0).rewards, Array)
    assert_type(rk.sequence_lengths(x), Array)
    assert_type(rk.sequence_sum(x, mask=x < 0), Array)
    assert_type(rk.to_tokens(scores, x), Array)
    assert_type(rk.group_stats(scores, 2).mean, Array)
    assert_type(rk.group_advantages(scores, np.array(["a", "a"])), Array)
    assert_type(rk.gae(x, x).returns, Array)
    assert_type(rk.discounted_returns(x), Array)
    assert_type(rk.ppo_advantages(scores, x, x, beta=0.1, values=x).advantages, Array)
    assert_type(rk.whiten(x), Array)
    assert_type(rk.policy_loss(x, x, scores).grad, Array)
    assert_type(rk.value_loss(x, None, x).grad, Array)
    assert_type(rk.bradley_terry_loss(scores, scores).grad, Array)
    assert_type(rk.completion_mask(x // 1, 0), Array)
    assert_type(rk.span_mask([[1, 2]], np.array([1, 2]), 0), Ragged[Array])
    assert_type(rk.importance_weights(x, x), Array)
    assert_type(rk.rejection_mask(x, x), Array)
    assert_type(rk.log_probs_and_entropy(x, np.array([0, 1])).entropy, Array)
    assert_type(rk.exact_kl(x, x), Array)
    assert_type(rk.jsd(rk.Head(x, x), rk.with_tail(x[:, :1])), Array)
    assert_type(rk.pass_at_k(scores, 2, 1), Array)
    assert_type(rk.overlong_penalty(scores, limit=2, buffer=1), Array)


def test_tensors_give_tensors() -> None:
    x, scores = tensor, torch.tensor(SCORES)
    assert_type(rk.token_kl(x, x), Tensor)
    assert_type(rk.sequence_kl(x, x), Tensor)
    assert_type(rk.shape_rewards(scores, x, x, beta=0.1).kl, Tensor)
    assert_type(rk.token_rewards(scores, x, x, beta=0.1).rewards, Tensor)
    assert_type(rk.sequence_lengths(x), Tensor)
    assert_type(rk.sequence_sum(torch.nn.Parameter(x)), Tensor)
    assert_type(rk.to_tokens(scores, x), Tensor)
    assert_type(rk.group_stats(scores, 2).informative, Tensor)
    assert_type(rk.group_advantages(scores, 2), Tensor)
    assert_type(rk.gae(x, x).advantages, Tensor)
    assert_type(rk.discounted_returns(x), Tensor)
    assert_type(rk.ppo_advantages(scores, x, x, beta=0.1).returns, Tensor)
    assert_type(rk.whiten(rk.discounted_returns(x)), Tensor)
    assert_type(rk.value_loss(x, None, x).loss, Tensor)
    assert_type(rk.bradley_terry_loss(scores, scores).loss, Tensor)
    assert_type(rk.importance_weights(x, x, level="sequence"), Tensor)
    assert_type(rk.rejection_mask(x, x), Tensor)
    assert_type(rk.completion_mask(x.long(), torch.tensor([0, 1])), Tensor)
    assert_type(rk.span_mask(x.long(), [1, 2], 0), Tensor)
    assert_type(rk.mean(x), Tensor)
    assert_type(rk.plan_batches(scores, max_tokens=1).batches[0][0], NDArray[np.int64])
    assert_type(rk.log_probs_and_entropy(x, torch.tensor([0, 1])).log_probs, Tensor)
    assert_type(rk.exact_kl(x, x), Tensor)
    assert_type(rk.jsd(rk.Head(x, x), rk.with_tail(x[:, :1])), Tensor)
    assert_type(rk.log_probs_and_entropy(rk.Head(x, x), [0, 1]).entropy, Tensor)
    assert_type(rk.pass_at_k(scores, 2, 1), Tensor)
    assert_type(rk.overlong_penalty(scores, limit=2, buffer=1), Tensor)
    assert_type(rk.Turns(x < 0).sum(x), Ragged[Tensor])
    loss, grad, metrics = rk.policy_loss(x, x, scores, mask=x < 0)
    assert_type(loss, Tensor)
    assert_type(grad, Tensor)
    assert_type(metrics, dict[str, float])


def test_ragged_gives_ragged_per_token_and_its_values_type_per_response() -> None:
    x = tensors
    assert_type(rk.token_kl(x, x), Ragged[Tensor])
    assert_type(x[:, 1:], Ragged[Tensor])
    assert_type(rk.token_kl(arrays, arrays), Ragged[Array])
    assert_type(rk.sequence_kl(x, x), Tensor)
    assert_type(rk.sequence_kl(arrays, arrays), Array)
    assert_type(rk.token_rewards(SCORES, x, x, beta=0.1).rewards, Ragged[Tensor])
    assert_type(rk.token_rewards(SCORES, x, x, beta=0.1).kl, Tensor)
    assert_type(rk.to_tokens(SCORES, x), Ragged[Tensor])
    assert_type(rk.gae(x, x).advantages, Ragged[Tensor])
    assert_type(rk.whiten(rk.discounted_returns(x)), Ragged[Tensor])
    assert_type(rk.ppo_advantages(SCORES, x, x, beta=0.1).advantages, Tensor)
    assert_type(rk.ppo_advantages(SCORES, x, x, beta=0.1, values=x).advantages, Ragged[Tensor])
    assert_type(rk.ppo_advantages(SCORES, x, x, beta=0.1, values=x).kl, Tensor)
    assert_type(rk.policy_loss(x, x, SCORES).loss, Tensor)
    assert_type(rk.policy_loss(x, x, SCORES).grad, Ragged[Tensor])
    assert_type(rk.value_loss(arrays, None, arrays).grad, Ragged[Array])
    assert_type(rk.importance_weights(x, x), Ragged[Tensor])
    assert_type(rk.importance_weights(x, x, level="geometric"), Tensor)
    assert_type(rk.rejection_mask(x, x), Ragged[Tensor])


def test_lists() -> None:
    assert_type(rk.token_kl(ROWS, [[-1, -2], [0.0, -1]]), Ragged[Array])
    assert_type(rk.token_kl([np.zeros(2), np.zeros(2)], ROWS), Ragged[Array])
    assert_type(rk.token_kl(list(tensor.unbind()), ROWS), Ragged[Tensor])
    assert_type(rk.sequence_sum([tensor[0], tensor[1]]), Tensor)
    assert_type(rk.sequence_sum([[1.0], []]), Array)
    assert_type(rk.whiten(SCORES), Array)
    assert_type(rk.whiten(ROWS), Ragged[Array])
    assert_type(rk.group_advantages([1, None], ["a", "b"]), Array)
    assert_type(rk.group_advantages((1.0, 0.0), [("a", 1), ("a", 1)]), Array)
    assert_type(rk.log_probs_and_entropy([ROWS], [[0, 1]]).entropy, Array)
    assert_type(rk.majority_vote(["1", None], 2), Array)


def test_one_tensor_anywhere_gives_tensors() -> None:
    labels = torch.tensor([0, 0])
    assert_type(rk.group_advantages(SCORES, labels), Tensor)
    assert_type(rk.majority_vote(["1", "2"], labels), Tensor)
    assert_type(rk.to_tokens(SCORES, tensor), Tensor)
    assert_type(rk.to_tokens(labels, array), Tensor)
    assert_type(rk.to_tokens(labels, ROWS), Ragged[Tensor])
    assert_type(rk.ppo_advantages(SCORES, tensor, tensor, beta=0.1).advantages, Tensor)
    assert_type(rk.gae(array, tensor).advantages, Tensor)
    assert_type(rk.gae(arrays, tensors).advantages, Ragged[Tensor])
    assert_type(rk.gae(array, array, bootstrap=labels).returns, Tensor)
    assert_type(rk.sequence_sum(array, mask=tensor < 0), Tensor)
    assert_type(rk.policy_loss(tensor, array, SCORES).loss, Tensor)
    assert_type(rk.policy_loss(tensors, ROWS, np.array(SCORES)).grad, Ragged[Tensor])


def test_ragged_itself() -> None:
    assert_type(arrays, Ragged[Array])
    assert_type(Ragged(tensor[0], [0, 2]), Ragged[Tensor])
    assert_type(Ragged(SCORES, [0, 2]), Ragged[Array])
    assert_type(Ragged(np.array(SCORES), torch.tensor([0, 2])), Ragged[Array])
    assert_type(Ragged.from_lengths(tensor[0], [2]), Ragged[Tensor])
    assert_type(Ragged.from_lists(ROWS, dtype=np.float32), Ragged[Array])
    assert_type(Ragged.from_lists(ROWS, dtype=torch.float32), Ragged[Any])
    assert_type(Ragged.from_padded(array, tensor < 0), Ragged[Array])
    assert_type(Ragged.concat([tensors, tensors]), Ragged[Tensor])
    assert_type(Ragged.from_lists([tensor[0], tensor[1]]), Ragged[Tensor])
    assert_type(Ragged.from_lists([x.exp() for x in tensor.unbind()]), Ragged[Tensor])
    assert_type(arrays.with_values(tensors.values), Ragged[Tensor])
    assert_type(tensors[0], Tensor)
    assert_type(tensors[1:], Ragged[Tensor])
    assert_type(next(iter(arrays)), Array)
    assert_type(tensors.to_padded()[1], Tensor)
    assert_type(-tensors, Ragged[Tensor])
    assert_type(arrays * tensors, Ragged[Any])


class Convertible:
    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return array


def test_loosely_typed_arguments_are_accepted() -> None:
    def call(
        anything: Any,
        bare_array: np.ndarray,
        bare_rows: Ragged,
        optional: Tensor | None,
        level: Literal["token", "sequence"],
        sparse: list[float | None],
    ) -> None:
        assert_type(rk.token_kl(anything, anything), Any)
        assert_type(rk.token_kl(log_probs=bare_array, ref_log_probs=bare_array), Array)
        assert_type(rk.token_kl(bare_rows, bare_rows), Ragged[Any])
        assert_type(rk.token_kl(Convertible(), Convertible()), Array)
        assert_type(rk.whiten(tensor, mask=optional), Tensor)
        assert_type(rk.whiten(sparse), Array)
        rk.ThresholdController(0.1, 1.0).update(rk.sequence_kl(tensor, tensor).mean())
        rk.value_loss(tensor, None, tensor, denominator=torch.tensor(3))
        rk.shape_rewards(SCORES, tensor, tensor, beta=np.float32(0.1))
        rk.importance_weights(bare_rows, bare_rows, level=level)
        rk.ppo_advantages(SCORES, tensor, tensor, beta=0.1, values=optional)

    call(tensor, array, tensors, None, "token", [1.0, 2.0])


def test_results_have_their_exported_types() -> None:
    x = tensors
    assert_type(rk.gae(x, x), rk.GAE[Ragged[Tensor]])
    assert_type(rk.ppo_advantages(SCORES, x, x, beta=0), rk.PPOAdvantages[Tensor, Tensor])
    assert_type(rk.token_rewards(SCORES, x, x, beta=0), rk.ShapedRewards[Ragged[Tensor], Tensor])
    assert_type(rk.value_loss(x, None, x), rk.Loss[Tensor, Ragged[Tensor]])
    assert_type(rk.group_stats(SCORES, 2), rk.GroupStats[Array])
    assert_type(rk.log_probs_and_entropy(tensor, [0, 1]), rk.LogProbsAndEntropy[Tensor])
    assert_type(rk.grade(["6"], [6]), rk.Grades)
    result: rk.AdaptiveKLResult = rk.adaptive_kl_penalized_reward(SCORES, x, x, 0.1, 1.0)
    assert result.keys() == rk.AdaptiveKLResult.__required_keys__


if TYPE_CHECKING:
    # Strict mypy reports an ignore that is not needed, so these must stay errors.
    rk.token_kl(tensor, tensor, estimator="k4")  # type: ignore[call-overload]
    rk.token_kl(tensor, tensor, masks=tensor)  # type: ignore[call-overload]
    rk.sequence_sum({"a": 1})  # type: ignore[arg-type]
    rk.group_advantages(tensors, 2)  # type: ignore[arg-type]


def test_hints_resolve_and_overloads_repeat_their_function() -> None:
    methods = [getattr(Ragged, name) for name in vars(Ragged) if name[0] != "_"]
    public = [getattr(rk, name) for name in vars(rk)["__all__"]]
    functions = filter(inspect.isroutine, [*methods, *public])
    pairs = []
    for function in functions:
        assert "return" in typing.get_type_hints(function)
        if inspect.isfunction(function):
            pairs += [(function, overload) for overload in get_overloads(function)]
    assert len(pairs) > 20 or sys.version_info < (3, 11)  # which records no overloads
    for function, overload in pairs:
        own, repeated = (inspect.signature(x).parameters.values() for x in (function, overload))
        for first, second in zip(own, repeated, strict=True):
            assert (second.name, second.kind) == (first.name, first.kind), function
            # An overload may require the option that it is chosen by.
            is_selector = second.name in ("level", "values") and second.default is second.empty
            assert is_selector or second.default == first.default, function
