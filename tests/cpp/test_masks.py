"""Masks as real runs have them: tool turns, scattered tokens, and any type."""

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import MASK_TYPES
from tests.support.calls import CALLS, as_bytes
from tests.support.fences import fenced

pytestmark = pytest.mark.usefixtures("simd")
every_call = pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)

LENGTHS = np.array([3000, 0, 17, 700, 1, 17000, 513])
AT = np.concatenate([np.arange(length) for length in LENGTHS])
PATTERNS = {
    "turns of 1": AT % 3 < 2,
    "turns of 40": AT % 120 < 80,
    "turns of 600": (AT + 700) % 1800 < 1200,
    "scattered": np.random.default_rng(0).random(len(AT)) < 0.2,
    "rare": AT % 499 == 16,
}


def flatten(result, keep=None):
    """Every number of a result. Of per-token ones, those at `keep`; the others must be 0."""
    if isinstance(result, (dict, tuple)):
        items = result.values() if isinstance(result, dict) else result
        return np.concatenate([flatten(item, keep) for item in items])
    if not isinstance(result, rk.Ragged):
        return np.ravel(result)
    if keep is None:
        return result.values
    assert not result.values[~keep].any()
    return result.values[keep]


@every_call
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_a_mask_equals_leaving_the_tokens_out(function, names, dtype):
    rng = np.random.default_rng(1)
    values = {name: rng.normal(-1, 0.3, len(AT)).astype(dtype) for name in names}
    for keep in PATTERNS.values():
        mask = rk.Ragged.from_lengths(keep, LENGTHS)
        kept = [row.sum() for row in mask]
        squeezed = {name: rk.Ragged.from_lengths(x[keep], kept) for name, x in values.items()}
        holey = {
            name: rk.Ragged.from_lengths(np.where(keep, x, np.nan), LENGTHS)
            for name, x in values.items()
        }
        expected = flatten(function(**squeezed))
        # A result is likely to get this memory next, and must not show it in its holes.
        np.full((3, len(AT)), np.nan, np.float32)
        found = flatten(function(**holey, mask=mask), keep)
        tolerance = 1e-10 if dtype is np.float64 else 2e-5
        rounding = 1e-4 * (names[0] == "log_probs_policy")  # the dictionary has four places
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 100 + rounding)


@every_call
def test_a_bad_value_between_holes_is_found(function, names):
    mask = np.arange(600)[None] % 3 == 1
    for name in names:
        arguments = {each: np.full((1, 600), -1, np.float32) for each in names}
        arguments[name][0, 301] = np.nan
        with pytest.raises(ValueError, match=f"^{name} must be finite, .* token 301$"):
            function(**arguments, mask=mask)


@pytest.mark.parametrize("dtype", MASK_TYPES)
def test_every_type_of_mask_at_every_width(dtype):
    rng = np.random.default_rng(2)
    for width in (*range(2, 70), 127, 128, 129, 511, 512, 513, 600):
        keep = rng.random((4, width)) < [[0], [0.5], [0.95], [1]]
        x = rng.integers(1, 1000, keep.shape).astype(np.float32)
        for at_end in (False, True):
            found = rk.sequence_sum(fenced(x, at_end), mask=fenced(keep.astype(dtype), at_end))
            assert found.tolist() == (x * keep).sum(1).tolist()


@pytest.mark.parametrize("dtype", MASK_TYPES[1:])
def test_an_entry_that_has_only_bits_of_1_or_the_sign_bit_is_refused(dtype):
    is_float = "float" in np.dtype(dtype).name
    entries = [0.5, 2, -1] if is_float else [np.iinfo(dtype).min or 128, 2]
    for entry in entries:
        for others in ([0, 0], [1, 1], [0, 1]):
            mask = np.tile(np.array(others, dtype), (1, 100))
            mask[0, 70] = entry
            with pytest.raises(ValueError, match=r"mask must be 0 or 1, .* token 70$"):
                rk.sequence_lengths(mask, mask=mask)


@every_call
def test_nothing_is_read_past_a_row_that_ends_among_holes(function, names):
    for width in (5, 23, 531):
        mask = np.arange(width)[None] % 2 == 0
        plain = {name: np.linspace(-2, -1, width, dtype=np.float32)[None] for name in names}
        guarded = {name: fenced(x, True) for name, x in plain.items()}
        assert as_bytes(function(**guarded, mask=mask)) == as_bytes(function(**plain, mask=mask))


def test_a_small_spread_survives_a_large_mean_among_holes():
    x = 1e9 + np.random.default_rng(3).normal(size=(1, 2000))
    mask = np.arange(2000)[None] % 7 > 2
    assert rk.moments(x, mask=mask).variance() == pytest.approx(x[mask].var(ddof=1), 1e-6)
