"""Selecting the rows of a Ragged, and its arithmetic, with NumPy's values and with torch's."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import torch

import rlhf_kernels as rk

ROWS = [[1.0, 2.0], [], [3.0], [4.0, 5.0, 6.0]]
LENGTHS = [2, 0, 1, 3]


@pytest.fixture(params=[np.array, torch.tensor], ids=["numpy", "torch"])
def rows(request):
    return rk.Ragged.from_lengths(request.param(np.arange(1.0, 7.0)), LENGTHS)


def address(values):
    return np.asarray(values).ctypes.data


@pytest.mark.parametrize(
    "index",
    [np.s_[:], np.s_[1:3], np.s_[-2:], np.s_[2:99], np.s_[3:1], np.s_[9:], np.s_[::2], np.s_[::-1]],
)
def test_slices(rows, index):
    assert rows[index].tolist() == ROWS[index]
    assert type(rows[index].values) is type(rows.values)


@pytest.mark.parametrize("step", [None, 2, -1, -2, 2**70, -(2**70)])
def test_slices_of_tokens(rows, step):
    ends = [None, *range(-4, 5), 2**70, -(2**70), np.uint8(1)]
    for start, stop in itertools.product(ends, ends):
        assert rows[:, start:stop:step].tolist() == [row[start:stop:step] for row in ROWS]


def test_rows_and_their_tokens_at_once(rows):
    assert rows[[3, 0, 3], -2:].tolist() == [[5, 6], [1, 2], [5, 6]]
    assert rows[2:, :1].tolist() == [[3], [4]]
    assert rows[3:1, 1:].tolist() == []
    assert type(rows[-1, ::-1]) is type(rows.values)
    assert (rows[-1, ::-1].tolist(), rows[3, 2:1].tolist()) == ([6, 5, 4], [])
    rows[3, 1:][:] = 0
    assert rows[3].tolist() == [4, 0, 0]


@pytest.mark.parametrize("tokens", [np.s_[1:], np.s_[:-1], np.s_[::-2], np.s_[9:]])
def test_the_gradient_of_sliced_tokens(tokens):
    def sliced(values):
        return rk.Ragged.from_lengths(values, LENGTHS)[[3, 1, 0, 3], tokens].values

    assert torch.autograd.gradcheck(sliced, torch.arange(6.0).double().requires_grad_())


def test_a_plain_slice_is_a_view_and_other_selections_are_not(rows):
    assert address(rows[2:].values) == address(rows[2])
    assert not np.shares_memory(np.asarray(rows[[2, 3]].values), np.asarray(rows.values))


@pytest.mark.parametrize(
    "kind", [list, np.array, torch.tensor, pa.array, lambda x: [*torch.tensor(x)]]
)
@pytest.mark.parametrize(
    ("index", "chosen"),
    [
        ([3, 0, 0, -2], [3, 0, 0, 2]),
        ([2], [2]),
        ([], []),
        ([True, True, False, True], [0, 1, 3]),
        ([False] * 4, []),
    ],
)
def test_integers_and_bools(rows, kind, index, chosen):
    assert rows[kind(index)].tolist() == [ROWS[row] for row in chosen]


def test_one_row_is_still_an_array(rows):
    for index in (3, -1, np.int8(3), np.array(3), torch.tensor(3)):
        assert type(rows[index]) is type(rows.values)
        assert rows[index].tolist() == ROWS[3]
    assert [row.tolist() for row in iter(rows)] == ROWS
    assert rows[range(1, 3)].tolist() == rows[np.array([1, 2], np.uint8)].tolist() == ROWS[1:3]


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float16, ml_dtypes.bfloat16, ">f4", "g"])
def test_a_large_selection_keeps_any_type(dtype):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 900, 400)
    rows = rk.Ragged.from_lengths(rng.integers(0, 9, 2 * lengths.sum()).astype(dtype)[::2], lengths)
    chosen = rng.integers(0, 400, 500)
    found = rows[chosen]
    assert (found.values.dtype, found.lengths.tolist()) == (dtype, lengths[chosen].tolist())
    assert np.array_equal(found.values, np.concatenate([rows[row] for row in chosen]))


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        ([0, 4], IndexError, "row 4 is out of range for 4 rows"),
        (np.array([-5]), IndexError, "row -5 is out of range"),
        (np.array([2**64 - 1], np.uint64), IndexError, "row 18446744073709551615 is out"),
        ([True], IndexError, "1 bools, but there are 4 rows"),
        ([0.0], TypeError, "integers or bools, got float64"),
        (1.0, TypeError, "got float"),
        (None, TypeError, "got NoneType"),
        ((0, 1), TypeError, r"rows and a slice, as in r\[:, 1:\], got \(int, int\)"),
        (np.s_[:, :, :], TypeError, r"got \(slice, slice, slice\)"),
        (np.s_[(0, 1), :], TypeError, "got tuple"),
        (np.s_[:, np.arange(4) :], TypeError, "a slice of tokens must be of integers or None"),
        (np.s_[:, ::0], ValueError, "step cannot be zero"),
        ([[0]], TypeError, r"got shape \[1, 1\]"),
        (rk.Ragged.from_lists(ROWS) > 1, TypeError, "got Ragged"),
    ],
)
def test_bad_indices(rows, index, error, message):
    with pytest.raises(error, match=message):
        rows[index]


def test_values_that_have_shrunk_are_not_read():
    values = np.ones(6)
    rows = rk.Ragged.from_lengths(values, LENGTHS)
    values.resize(1, refcheck=False)
    with pytest.raises(ValueError, match="no longer match"):
        rows[[3]]


def test_with_values_and_concat(rows):
    other = np.arange(6)
    assert rows.with_values(other).values is other
    assert rows.with_values(other).tolist() == [[0, 1], [], [2], [3, 4, 5]]
    with pytest.raises(ValueError, match="values has 5 tokens, but the rows have 6"):
        rows.with_values(other[1:])
    joined = rk.Ragged.concat(iter([rows[2:], rk.Ragged.from_lists([[7.0]]), rows[:2]]))
    assert joined.tolist() == [*ROWS[2:], [7], *ROWS[:2]]
    assert type(joined.values) is type(rows.values)
    buffer = rk.Ragged.concat([])
    assert (len(buffer), rk.Ragged.concat([buffer, rows > 2]).values.dtype) == (
        0,
        (rows > 2).values.dtype,
    )
    blank = rk.Ragged.concat([rk.Ragged.from_lists([[]]), rows > 2])
    assert (~blank).tolist() == [[], [True, True], [], [False], [False] * 3]
    with pytest.raises(TypeError, match=r"parts\[1\] must be a Ragged, got list"):
        rk.Ragged.concat([rows, ROWS])


def test_to_nested(rows):
    nested = rows.to_nested()
    assert nested.values().data_ptr() == address(rows.values)
    assert [row.tolist() for row in (nested + rk.token_kl(rows, ROWS).to_nested()).unbind()] == ROWS
    assert torch.nested.to_padded_tensor(nested, 0.0).shape == (4, 3)
    assert not ((rows - nested) + nested * rows - nested * nested).values().any()
    theirs = torch.nested.as_nested_tensor(list(nested.unbind()), layout=torch.jagged)
    assert not ((-rk.Ragged.from_nested(theirs)).to_nested() + theirs).values().any()
    halves = rows.with_values(np.ones(6, ml_dtypes.bfloat16)[::-1])
    assert halves.to_nested().values().equal(torch.ones(6, dtype=torch.bfloat16))


@pytest.mark.parametrize("dtype", [np.int64, bool, "float32", torch.int32, torch.bfloat16])
@pytest.mark.parametrize("row", [list, torch.tensor])
def test_from_lists_with_a_type(dtype, row):
    found = rk.Ragged.from_lists([row([1, 0]), [], row([1])], dtype=dtype)
    assert found.tolist() == [[1, 0], [], [1]]
    is_torch = isinstance(dtype, torch.dtype)
    assert torch.is_tensor(found.values) == (is_torch or row is not list)
    assert (found.values if is_torch else np.asarray(found.values)).dtype == dtype


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.5, int), (None, int), (2, bool), (300, np.uint8), (-1, torch.uint8), (2**53 + 1, int)],
)
def test_from_lists_refuses_what_the_type_would_change(value, dtype):
    with pytest.raises(ValueError, match=r"whole numbers that fit .* at response 2, token 1"):
        rk.Ragged.from_lists([[1], [], [0, value]], dtype=dtype)


@pytest.mark.parametrize("empty", [np.empty, torch.empty])
@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)])
def test_from_lists_of_an_array_without_tokens(empty, shape):
    rows = rk.Ragged.from_lists(empty(shape))
    assert (rows.tolist(), rows.values.shape) == ([[]] * shape[0], (0,))


@pytest.mark.parametrize("dtype", [complex, str, torch.complex64])
def test_from_lists_refuses_a_type_that_is_not_real(dtype):
    with pytest.raises(TypeError, match="dtype must hold real numbers"):
        rk.Ragged.from_lists(ROWS, dtype=dtype)


PER_RESPONSE = [2.0, 9.0, 3.0, 5.0]
OTHERS = {
    "float": (2.0, [2.0] * 6),
    "int": (2, [2] * 6),
    "NumPy's number": (np.float32(2), [2] * 6),
    "torch's number": (torch.tensor(2.0), [2] * 6),
    "list": (PER_RESPONSE, np.repeat(PER_RESPONSE, LENGTHS)),
    "array": (np.array(PER_RESPONSE), np.repeat(PER_RESPONSE, LENGTHS)),
    "column": (np.array(PER_RESPONSE)[:, None], np.repeat(PER_RESPONSE, LENGTHS)),
    "tensor": (torch.tensor(PER_RESPONSE), np.repeat(PER_RESPONSE, LENGTHS)),
    "Ragged": (rk.Ragged.from_lengths(np.arange(6.0, 0, -1), LENGTHS), range(6, 0, -1)),
    "Ragged tensor": (rk.Ragged.from_lengths(torch.full((6,), 3.0), LENGTHS), [3] * 6),
}


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
@pytest.mark.parametrize(("other", "spread"), OTHERS.values(), ids=OTHERS)
def test_operators_match_plain_loops(rows, name, other, spread):
    function, flat = getattr(operator, name), rows.values.tolist()
    is_tensor = any(torch.is_tensor(x.values if type(x) is rk.Ragged else x) for x in (rows, other))
    for found, expected in [
        (function(rows, other), map(function, flat, spread)),
        (function(other, rows), map(function, spread, flat)),
    ]:
        assert (found.lengths.tolist(), torch.is_tensor(found.values)) == (LENGTHS, is_tensor)
        assert found.values.tolist() == pytest.approx(list(map(float, expected)), 1e-14)


def test_factors_go_along_the_responses():
    found = np.array([10.0, 100.0]) * rk.Ragged.from_lists([[1.0, 1.0], [1.0, 1.0]])
    assert found.tolist() == [[10, 10], [100, 100]]


def test_logic_and_functions(rows):
    def flat(result):
        return result.values.tolist()

    big, first = rows > 2, np.array([True, False, False, False])
    assert flat(big & (rows < 5)) == [0, 0, 1, 1, 0, 0]
    assert flat(first | big) == flat(big | ~big) == [1] * 6
    assert flat(torch.tensor(first) & ~big) == flat(True & ~big) == [1, 1, 0, 0, 0, 0]
    assert flat(abs(-rows)) == flat(rows) != flat(-rows)
    assert flat(np.log(np.exp(rows))) == pytest.approx(flat(rows))
    assert flat(np.minimum(2.1, rows)) == [1, 2, 2.1, 2.1, 2.1, 2.1]
    assert flat(np.maximum(rows, PER_RESPONSE)) == [2, 2, 3, 5, 5, 6]


def test_numbers_and_lists_do_not_widen_a_tensor():
    rows = rk.Ragged.from_lists(ROWS, dtype=torch.float32)
    for other in (0.1, np.float64(0.1), np.array(0.1), PER_RESPONSE):
        assert (other * rows).values.dtype == torch.float32
    assert (0.1 * rk.Ragged.from_lists(ROWS, dtype=np.float32)).values.dtype == np.float32


def test_equality_masks_tokens(rows):
    ids = rows.with_values(np.array([5, 0, 0, 7, 0, 9]))
    expected = [[1, 0], [], [0], [4, 0, 6]]
    assert (rows * (ids != 0)).tolist() == (rows * ~(ids == 0)).tolist() == expected
    assert (
        np.equal(rows, ids).tolist() == (~np.not_equal(rows, ids)).tolist() == (rows < 0).tolist()
    )


@pytest.mark.parametrize("lists", [ROWS, [[2.0]], []])
def test_like_an_array_it_has_no_truth_value_and_no_hash(lists):
    rows = rk.Ragged.from_lists(lists)
    for question in (bool, lambda r: 1 < r < 3, lambda r: r == r or 0):
        with pytest.raises(ValueError, match="truth value of a Ragged is ambiguous"):
            question(rows)
    with pytest.raises(TypeError, match="unhashable"):
        hash(rows)


@pytest.mark.parametrize("lists", [[[1, 2], [3]], [[1, 2], [3, 4]], [[1], [2]]])
@pytest.mark.parametrize(
    ("call", "error"),
    [
        (np.sum, TypeError),
        (np.mean, TypeError),
        (np.asarray, TypeError),
        (lambda r: np.array_equal(r, r), TypeError),
        (np.add.accumulate, TypeError),
        (lambda r: np.clip(r, 0, np.ones(2)), TypeError),
        (lambda r: np.where(r > 1, r, 0), TypeError),
        (lambda r: np.ones((2, 2)) @ r, TypeError),
        (lambda r: rk.log_probs_and_entropy(np.zeros((2, len(r[0]), 9)), r), TypeError),
        (lambda r: rk.Ragged.from_padded(r, r), TypeError),
        (lambda r: rk.group_advantages([1, 2], r), TypeError),
        (lambda r: r + np.ones((2, 2)), ValueError),
        (lambda r: np.ones((2, 2)) == r, ValueError),
        (lambda r: r * r.tolist(), ValueError),
    ],
)
def test_equally_long_rows_are_no_matrix(lists, call, error):
    with pytest.raises(error, match=r"with_values|Ragged\.from_lists"):
        call(rk.Ragged.from_lists(lists, dtype=int))


def test_iterating_adds_one_step_to_the_backward_pass():
    leaf = torch.ones(6, requires_grad=True)
    parts = list(rk.Ragged.from_lengths(leaf, LENGTHS))
    assert len({part.grad_fn for part in parts}) == 1
    sum(row * part.sum() for row, part in enumerate(parts)).backward()
    assert leaf.grad.tolist() == [0, 0, 2, 3, 3, 3]
    assert list(rk.Ragged(leaf[:0], [0])) == []
    assert list(map(len, reversed(rk.Ragged.from_lengths(leaf, LENGTHS)))) == LENGTHS[::-1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_gradient_of_many_terms_does_not_saturate(dtype):
    leaf = torch.ones(2, dtype=dtype, requires_grad=True)
    (leaf * rk.Ragged.from_lengths(torch.full((100003,), 0.1), [100000, 3])).values.sum().backward()
    torch.testing.assert_close(leaf.grad, torch.tensor([10000, 0.3], dtype=dtype))
    leaf.grad = None
    rk.Ragged(leaf, [0, 1, 2])[[0] * 1000].values.sum().backward()
    assert leaf.grad.tolist() == [1000, 0]


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (np.ones(6), ValueError, r"operand must be .* each of the 4 responses, got shape \[6\]"),
        (np.ones((4, 3)), ValueError, r"got shape \[4, 3\]"),
        (torch.ones(4, 3), ValueError, r"got shape \[4, 3\]"),
        (rk.Ragged.from_lists(ROWS[:3]), ValueError, "[34] responses, but the other has [34]"),
        (rk.Ragged.from_lists(ROWS[::-1]), ValueError, "response 0 has [23] tokens in the right"),
        (ROWS, ValueError, "operand is a sequence of rows: pack it with Ragged.from_lists"),
        (None, TypeError, "operand must hold real numbers, got NoneType"),
    ],
)
def test_bad_operands(rows, other, error, message):
    for left, right in [(rows, other), (other, rows)]:
        with pytest.raises(error, match=message):
            left + right


@pytest.mark.parametrize("operation", [operator.mul, operator.sub, np.maximum])
@pytest.mark.parametrize(
    ("values", "number"),
    [
        (np.ones(6, np.int8), 1000),
        (np.ones(6, np.int64), 2**70),
        (np.ones(6, np.float32), -(10**400)),
        (torch.ones(6), 2**70),
        (torch.ones(6, dtype=torch.uint8), -100),
    ],
    ids=["int8", "int64", "float32", "tensor", "uint8 tensor"],
)
def test_an_integer_that_the_values_type_cannot_hold(operation, values, number):
    rows = rk.Ragged.from_lengths(values, LENGTHS)
    for operands in [(rows, number), (number, rows)]:
        with pytest.raises(ValueError, match=f"operand is out of range for {values.dtype} values"):
            operation(*operands)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_unsigned_integers_beside_a_tensor(dtype):
    ids = rk.Ragged.from_lengths(np.array([1, 2, 60000], dtype), [2, 1])
    tensor = ids.with_values(torch.tensor([-1, 0, 1]))
    assert rk.Ragged.concat([ids, tensor]).tolist() == [[1, 2], [60000], [-1, 0], [1]]
    assert (tensor - ids).tolist() == [[-2, -2], [-59999]]
    product = tensor.with_values(torch.ones(3)) * np.array([3, 60000], dtype)
    assert (product.tolist(), product.values.dtype) == ([[3, 3], [60000]], torch.float32)
    own = ids.with_values(torch.from_numpy(ids.values))
    assert rk.Ragged.concat([own, ids]).values.dtype == own.values.dtype


def test_a_uint64_past_int64_is_not_wrapped():
    large = rk.Ragged.from_lengths(np.array([2**63], np.uint64), [1])
    with pytest.raises(ValueError, match=r"parts\[1\] holds a uint64 of 2\*\*63 or more"):
        rk.Ragged.concat([large.with_values(torch.tensor([1])), large])
    with pytest.raises(ValueError, match=r"values\[0\] holds a uint64 of 2\*\*63 or more"):
        rk.Ragged([torch.tensor(2**63, dtype=torch.uint64), torch.tensor(1)], [0, 2])


@pytest.mark.parametrize("number", [300, np.int64(300), torch.tensor(300)])
def test_an_integer_does_not_wrap_to_equal_a_narrow_tensor(number):
    rows = rk.Ragged(torch.tensor([44], dtype=torch.uint8), [0, 1])
    with pytest.raises(ValueError, match=r"out of range for torch\.uint8 values: got 300"):
        operator.eq(rows, number)
    assert (rows / number)[0].item() == pytest.approx(44 / 300)


def test_an_array_is_not_changed_in_place(rows):
    array = np.ones(4)
    with pytest.raises(TypeError, match="arithmetic on a Ragged takes no out"):
        array *= rows
    assert array.tolist() == [1] * 4


@pytest.mark.parametrize(
    "function",
    [
        lambda r, _: r[1:],
        lambda r, _: r[[3, 0, 3, 1]],
        lambda r, _: rk.Ragged.concat([r[::-1], rk.Ragged.from_lists([[1.0]]), r]),
        lambda r, x: x * np.exp(-r) / (r + np.array(PER_RESPONSE)) ** 2,
    ],
)
def test_gradients(function):
    def flat(values, x):
        return function(rk.Ragged.from_lengths(values, LENGTHS), x).values

    inputs = [
        torch.rand(n, generator=torch.manual_seed(n)).double().requires_grad_() for n in (6, 4)
    ]
    assert torch.autograd.gradcheck(flat, inputs)
