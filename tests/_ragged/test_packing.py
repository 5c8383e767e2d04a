"""Ragged.from_padded and to_padded, against boolean indexing."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import rlhf_kernels as rk

MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)


def masks(width):
    at, rng = np.arange(width), np.random.default_rng(0)
    return np.stack([at < 0, at >= 0, at < 130, at > 9, at % 300 < 200, rng.random(width) < 0.2])


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("width", [0, 1, 63, 64, 65, 1000, 70000])
@pytest.mark.parametrize("dtype", [bool, np.int8, ml_dtypes.bfloat16, ">f4", np.int64, "g"])
def test_arrays_keep_their_type_and_their_bits(width, dtype):
    mask = masks(width)
    array = np.random.default_rng(1).integers(0, 99, (6, 2 * width)).astype(dtype)
    for data in (array[:, width:], array[:, ::2], array[::-1, :width]):
        rows = rk.Ragged.from_padded(data, mask.astype(np.int64))
        assert rows.values.dtype == data.dtype
        np.testing.assert_array_equal(rows.values, data[mask])
        assert rows.lengths.tolist() == mask.sum(1).tolist()
    for fill in (0, 1):
        padded, keep = rows.to_padded(fill)
        assert (padded.dtype, keep.dtype) == (data.dtype, bool)
        np.testing.assert_array_equal(keep, np.arange(width) < rows.lengths[:, None])
        np.testing.assert_array_equal(padded[keep], rows.values)
        assert (padded[~keep] == fill).all()


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float8_e5m2, torch.int64]
)
def test_tensors_keep_their_type(dtype):
    data = torch.arange(12).reshape(4, 3).T.to(dtype)
    rows = rk.Ragged.from_padded(data, MASK)
    padded, keep = rows.to_padded(fill=1)
    assert (rows.values.dtype, padded.dtype, keep.dtype) == (dtype, dtype, torch.bool)
    assert rows.values.double().tolist() == data.double()[MASK].tolist()
    assert padded.double().tolist() == [row + [1] * (3 - len(row)) for row in rows.tolist()]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (2, 2)])
def test_tensors_without_tokens(shape):
    data = torch.ones(shape, requires_grad=True)
    padded, _ = rk.Ragged.from_padded(data, torch.zeros(shape)).to_padded()
    assert padded.shape == (shape[0], 0)
    assert torch.equal(torch.autograd.grad(padded.sum(), data)[0], torch.zeros(shape))


def test_a_negated_view_and_a_fill_of_minus_zero():
    rows = rk.Ragged.from_padded(torch._neg_view(torch.ones(3, 4)), MASK)
    assert rows.to_padded(-0.0)[0].signbit().all()


def test_gradients():
    def there_and_back(x):
        rows = rk.Ragged.from_padded(x**3, MASK)
        return rows.values, rows.to_padded(fill=7.0)[0] ** 2

    x = torch.rand(3, 4, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(there_and_back, x)


def test_the_mask_may_change_before_backward_and_the_result_in_place():
    x, mask = torch.ones(3, 4, requires_grad=True), torch.from_numpy(MASK.copy())
    values = rk.Ragged.from_padded(x, mask).values
    mask.fill_(True)
    values.mul_(2).sum().backward()
    assert x.grad.tolist() == (2 * MASK).tolist()


def test_errors():
    with pytest.raises(ValueError, match=r"mask must be 0 or 1, got 2\.0 at response 2, token 1"):
        rk.Ragged.from_padded(np.ones((3, 4)), MASK * [[1], [1], [2]])
    with pytest.raises(TypeError, match="array must hold real numbers"):
        rk.Ragged.from_padded(np.full((3, 4), "a"), MASK)
    rows = rk.Ragged(torch.ones(3), [0, 1, 3])
    rows.values.resize_(2)
    with pytest.raises(ValueError, match="no longer match their 2 rows of 3 tokens"):
        rows.to_padded()


def test_no_rows_with_a_mask_of_objects():
    assert len(rk.Ragged.from_padded(np.zeros((0, 3)), np.ones((0, 3), object))) == 0


class Subclass(torch.Tensor):
    pass


def compact(x):
    return rk.Ragged.from_padded(x * 2, MASK).to_padded(fill=1.0)[0]


def test_a_subclass_and_a_compiled_caller():
    x = torch.arange(12.0).reshape(3, 4).requires_grad_()
    expected = torch.tensor([[0.0, 4, 6], [1, 1, 1], [18, 20, 1]])
    for result in (compact(x.as_subclass(Subclass)), torch.compile(compact, backend="eager")(x)):
        assert torch.equal(result, expected)
        assert torch.autograd.grad(result.sum(), x)[0].tolist() == (2 * MASK).tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "copy",
    [
        lambda x: rk.Ragged.from_padded(x, MASK).values,
        lambda x: rk.Ragged.from_lengths(x.flatten(), [5, 7]).to_padded()[0],
        lambda x: rk.Ragged.from_lengths(x.flatten(), [5, 7])[[1, 1]].values,
    ],
)
def test_a_copy_refuses_what_a_kernel_refuses(copy):
    x = torch.ones(3, 4, requires_grad=True)
    (grad,) = torch.autograd.grad(copy(x).pow(3).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        grad.sum().backward()
    with forward_ad.dual_level(), pytest.raises(TypeError, match="no forward-mode"):
        copy(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(TypeError, match=r"torch\.func"):
        torch.func.grad(lambda x: copy(x).sum())(x)
    with pytest.raises(RuntimeError, match="would record"):
        torch.jit.trace(copy, x)


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize(
    ("dtype", "fits", "refused"),
    [
        ("uint16", [0, 65535, 7.0], [-100, 65536, 0.5, np.nan, np.int64(-1)]),
        ("uint8", [255], [-1, 256]),
        ("int64", [-100, 2**63 - 1], [2**63, 1e30, np.inf, 10**400]),
        ("bool", [1, False], [2, -100]),
        ("float16", [0.5, -np.inf, 65504], [-1e9, 10**400]),
    ],
)
def test_a_fill_must_fit_the_type(library, dtype, fits, refused):
    rows = rk.Ragged(
        library.ones(1, dtype=dtype if library is np else getattr(torch, dtype)), [0, 1, 1]
    )
    assert [rows.to_padded(fill)[0].tolist()[1][0] for fill in fits] == fits
    for fill in refused:
        with pytest.raises(ValueError, match=rf"fill must be .* that fits the \S*{dtype} values"):
            rows.to_padded(fill)
