import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS
from tests.support.reference import logits as reference

pytestmark = pytest.mark.usefixtures("simd")


def check_rows(logits, ref, tokens, temperature):
    found = rk.log_probs_and_entropy(logits, tokens, temperature=temperature)
    kl = rk.exact_kl(logits, ref, temperature=temperature)
    wide = logits.dtype == np.float64
    assert found.log_probs.dtype == kl.dtype == (np.float64 if wide else np.float32)
    for at in np.ndindex(tokens.shape):
        p, q = (
            reference.log_softmax(x[at].astype(float).tolist(), temperature) for x in (logits, ref)
        )
        assert (found.log_probs[at], found.entropy[at], kl[at]) == pytest.approx(
            (p[tokens[at]], reference.entropy(p), reference.kl(p, q)),
            *((1e-10, 1e-10) if wide else (1e-5, 2e-6)),
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("vocabulary", [1, 2, 7, 8, 9, 17, 33, 511, 512, 513, 2500])
def test_matches_plain_loops(dtype, vocabulary):
    rng = np.random.default_rng(vocabulary)
    logits, ref = rng.normal(0, 3, (2, 2, 4, vocabulary))
    logits[0, 1].sort()  # the peak moves in every tile
    ref[0, 2].sort()
    logits[1, 0, : vocabulary // 2] = ref[1, 0, : vocabulary // 3] = -np.inf
    tokens = rng.integers(vocabulary, size=(2, 4))
    ref_dtype = FLOATS[vocabulary % 4]
    check_rows(logits.astype(dtype)[:, :-1], ref.astype(ref_dtype)[:, :-1], tokens[:, 1:], 0.7)


def test_a_confident_row_of_a_real_vocabulary():
    logits = np.full((1, 151936), -1.7, np.float32)
    logits[0, 0] = 15
    check_rows(logits, logits * np.float32(0.9), np.array([0]), 1.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_tokens_banned_with_the_lowest_float(dtype, temperature):
    logits = np.full((1, 1500), np.finfo(dtype).min)
    logits[0, -2:] = 3
    found = rk.log_probs_and_entropy(logits, [1499], temperature=temperature)
    assert (*found.log_probs, *found.entropy) == pytest.approx((-math.log(2), math.log(2)))
    assert rk.exact_kl(logits, logits, temperature=temperature).tolist() == [0]


def test_banned_tokens():
    found = rk.log_probs_and_entropy([0, -math.inf, 0], 0)
    assert (found.log_probs, found.entropy) == pytest.approx((-math.log(2), math.log(2)))
    assert rk.log_probs_and_entropy([0, -math.inf], 1).log_probs == -math.inf
    assert rk.exact_kl([0, -5000], [0, -math.inf]) == math.inf


@pytest.mark.parametrize("token", [3, -100])
def test_token_out_of_range_unless_masked(token):
    logits, tokens = np.zeros((1, 2, 3)), [[0, token]]
    with pytest.raises(ValueError, match=f"from 0 to 2, got {token} at response 0, token 1"):
        rk.log_probs_and_entropy(logits, tokens)
    logits[0, 1] = np.nan
    found = rk.log_probs_and_entropy(logits, tokens, mask=[[1, 0]])
    assert found.entropy[0] == pytest.approx([math.log(3), 0])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("entry", [0, 700, 1028])
def test_non_finite_logits(dtype, bad, entry):
    good = np.zeros((3, 6, 1029), dtype)
    logits = good.copy()
    logits[2, 5, entry] = bad
    place = rf" must be finite or -inf, got {bad} at response 2, token 5 \(vocabulary entry {entry}"
    with pytest.raises(ValueError, match="^logits" + place):
        rk.log_probs_and_entropy(logits, np.zeros((3, 6), int))
    with pytest.raises(ValueError, match="^logits" + place):
        rk.exact_kl(logits, good)
    with pytest.raises(ValueError, match="^ref_logits" + place):
        rk.exact_kl(good, logits)


@pytest.mark.parametrize(
    ("logits", "tokens", "options", "error", "message"),
    [
        ([[0, 0], [-np.inf] * 2], [0, 0], {}, ValueError, r"all -inf at position \[1\]"),
        ([[0, 0]], [0, 0], {}, ValueError, r"tokens must have shape \[1\]"),
        ([[0, 0]], [0.0], {}, TypeError, "tokens must be integers"),
        ([[0, 0], [0]], [0, 0], {}, ValueError, "logits is not a rectangular array"),
        ([[]], [0], {}, ValueError, "V >= 1"),
        ([[0, 0]], [0], {"mask": [2]}, ValueError, "mask must be 0 or 1, got 2"),
        ([[0, 0]], [0], {"temperature": 0}, ValueError, "temperature must be"),
    ],
)
def test_bad_arguments(logits, tokens, options, error, message):
    with pytest.raises(error, match=message):
        rk.log_probs_and_entropy(logits, tokens, **options)
