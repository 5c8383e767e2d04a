import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS
from tests.support.reference import logits as reference

pytestmark = pytest.mark.usefixtures("runner")


def check_rows(logits, ref, tokens, temperature):
    found = rk.log_probs_and_entropy(logits, tokens, temperature=temperature)
    kl = rk.exact_kl(logits, ref, temperature=temperature)
    jsd = rk.jsd(logits, ref, mix=0.3, temperature=temperature)
    wide = logits.dtype == np.float64
    assert found.log_probs.dtype == kl.dtype == jsd.dtype == (np.float64 if wide else np.float32)
    for at in np.ndindex(tokens.shape):
        p, q = (
            reference.log_softmax(x[at].astype(float).tolist(), temperature) for x in (logits, ref)
        )
        assert (found.log_probs[at], found.entropy[at], kl[at], jsd[at]) == pytest.approx(
            (p[tokens[at]], reference.entropy(p), reference.kl(p, q), reference.jsd(p, q, 0.3)),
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
    assert rk.jsd(logits, logits, temperature=temperature).tolist() == [0]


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
    with pytest.raises(ValueError, match="^ref_logits" + place):
        rk.jsd(good, logits)


@pytest.mark.parametrize(
    ("logits", "tokens", "options", "error", "message"),
    [
        ([[0, 0], [-np.inf] * 2], [0, 0], {}, ValueError, r"all -inf at position \[1\]"),
        ([[0, 0]], [0, 0], {}, ValueError, r"tokens must have shape \[1\] or \[1, K\]"),
        ([[0, 0]], [0.0], {}, TypeError, "tokens must be integers"),
        ([[0, 0], [0]], [0, 0], {}, ValueError, "logits is not a rectangular array"),
        ([[]], [0], {}, ValueError, "V >= 1"),
        ([[0, 0]], [0], {"mask": [2]}, ValueError, "mask must be 0 or 1, got 2"),
        ([[0, 0]], [0], {"mask": [[1]]}, ValueError, r"mask must have shape \[1\] .* \[1, 1\]"),
        ([[0, 0]], [-1], {}, ValueError, "tokens must be from 0 to 1, got -1"),
        ([[0, 0]], [[0, -2]], {}, ValueError, r"from -1 to 1, got -2 at position \[0\]"),
        ([[0, 0]], np.array([2**64 - 1], "u8"), {}, ValueError, f"got {2**64 - 1} at"),
        ([[0, 0]], None, {}, TypeError, "tokens must hold real numbers, got NoneType"),
        ([[0, 0]], [0], {"support": [0]}, ValueError, r"support must have shape \[1, K\]"),
        ([[0, 0]], [0], {"support": [[0, 2]]}, ValueError, "support must be from -1 to 1, got 2"),
        ([[0, 0]], [0], {"support": [[0.0]]}, TypeError, "support must be integers"),
        ([[0, 0]], [0], {"support": [[-1]]}, ValueError, "tokens must be within support, got 0"),
        (
            [[0, 0]] * 2,
            [[-1, 0], [0, 1]],
            {"support": [[0, 1], [0, -1]]},
            ValueError,
            r"within support, got 1 at position \[1\]",
        ),
        ([[0, -np.inf]], [1], {"support": [[1]]}, ValueError, "all -inf within support at"),
        ([[0, 0]], [0], {"temperature": 0}, ValueError, "temperature must be"),
    ],
)
def test_bad_arguments(logits, tokens, options, error, message):
    with pytest.raises(error, match=message):
        rk.log_probs_and_entropy(logits, tokens, **options)


@pytest.mark.parametrize("mix", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("gap", [1e-3, 1, 100])
def test_jsd_keeps_its_digits_near_agreement_and_far_from_it(mix, gap):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 3000).astype(np.float32)
    ref = logits + rng.normal(0, gap, 3000).astype(np.float32)
    p, q = (reference.log_softmax(x.tolist(), 1) for x in (logits, ref))
    assert rk.jsd(logits, ref, mix=mix) == pytest.approx(reference.jsd(p, q, mix), 1e-5, 5e-11)


def test_jsd_of_disjoint_distributions_is_the_entropy_of_the_mix():
    found = rk.jsd([0, -math.inf, -math.inf], [-math.inf, 0, -math.inf], mix=0.25)
    assert found == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))


@pytest.mark.parametrize("mix", [0, 1, -0.5])
def test_jsd_at_either_end_points_to_the_kl(mix):
    with pytest.raises(ValueError, match=r"mix must be above 0 and below 1, .* exact_kl"):
        rk.jsd([0.0], [0.0], mix=mix)


def test_several_ids_and_a_support():
    logits = np.log([[1, 2, 3, 4], [4, 3, 2, 1]])
    whole = rk.log_probs_and_entropy(logits, [[3, -1, 3], [-1, 0, 1]])
    assert np.exp(whole.log_probs) == pytest.approx(np.array([[0.4, 1, 0.4], [1, 0.4, 0.3]]))
    found = rk.log_probs_and_entropy(logits, [3, 1], support=[[3, 0, -1, 0], [-1, 1, -1, -1]])
    assert np.exp(found.log_probs) == pytest.approx([0.8, 1])
    assert found.entropy.tolist() == whole.entropy.tolist()
    assert rk.log_probs_and_entropy(logits, np.zeros((2, 0), int)).log_probs.shape == (2, 0)


def test_a_support_far_below_the_peak():
    found = rk.log_probs_and_entropy([0, -5000, -5000], 1, support=[1, 2])
    assert found.log_probs == pytest.approx(-math.log(2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_with_tail(dtype):
    log_probs = np.array([[-1, -2], [-1e-3, -7], [0, 0], [-3, -np.inf], [-np.inf] * 2]).astype(
        dtype
    )
    found, exact = rk.with_tail(log_probs), log_probs.astype(float).tolist()
    assert found.dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert found[:, :2].tolist() == exact
    tails = [math.log(max(1 - math.fsum(map(math.exp, row)), 1e-7)) for row in exact]
    assert found[:, 2] == pytest.approx(tails, 2e-7)


def test_with_tail_names_a_nan():
    with pytest.raises(ValueError, match=r"^log_probs must be .* nan at response 0, token 1"):
        rk.with_tail([[[-1.0], [math.nan]]])


def random_head(seed, positions, width, vocabulary, dtype=np.float32, **options):
    rng = np.random.default_rng(seed)
    shapes = [(*positions, width), (vocabulary, width), (vocabulary,)]
    return rk.Head(*(rng.normal(size=shape).astype(dtype) for shape in shapes), **options)


def rows_of(head, at):
    parts = [x.astype(float).tolist() for x in (head.hidden[at], head.weight, head.bias)]
    return reference.head(*parts, head.scale, head.softcap)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positions", [(), (7,), (2, 4), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("options", [{}, {"scale": -0.6}, {"scale": 2, "softcap": 5}], ids=str)
def test_heads_match_plain_loops(dtype, positions, options):
    head, ref = random_head(0, positions, 5, 40, dtype, **options), random_head(1, positions, 3, 40)
    ref = rk.Head(*(x.astype(dtype) for x in (ref.hidden, ref.weight, ref.bias)))
    rng = np.random.default_rng(2)
    mask = np.arange(math.prod(positions)).reshape(positions) % 4 != 1
    tokens, support = rng.integers(40, size=positions), rng.integers(-1, 40, (*positions, 9))
    support[..., 4] = tokens
    head.hidden[~mask], support[~mask] = np.nan, -100
    shared = {"temperature": 0.7, "mask": mask}
    found = [
        *rk.log_probs_and_entropy(head, tokens, **shared),
        rk.log_probs_and_entropy(head, tokens, support=support, **shared).log_probs,
        rk.exact_kl(head, ref, **shared),
        rk.jsd(head, ref, mix=0.8, **shared),
    ]
    wide = dtype == np.float64
    assert {(x.shape, x.dtype.itemsize) for x in found} == {(positions, 8 if wide else 4)}
    for at in np.ndindex(positions):
        expected = [0] * 5
        if mask[at]:
            p, q = (reference.log_softmax(rows_of(x, at), 0.7) for x in (head, ref))
            kept = math.log(math.fsum(math.exp(p[id]) for id in set(support[at]) - {-1}))
            expected = [p[tokens[at]], reference.entropy(p), p[tokens[at]] - kept]
            expected += [reference.kl(p, q), reference.jsd(p, q, 0.8)]
        tolerance = (1e-10, 1e-10) if wide else (1e-5, 5e-6)
        assert [x[at] for x in found] == pytest.approx(expected, *tolerance)


def test_a_head_of_several_real_tiles_beside_its_logits():
    head = random_head(0, (2100,), 4, 2400)
    logits, tokens = head.hidden @ head.weight.T + head.bias, np.arange(300, 2400)
    found, expected = (rk.log_probs_and_entropy(x, tokens) for x in (head, logits))
    np.testing.assert_allclose(found, expected, 1e-5, 5e-6)
    assert rk.exact_kl(head, logits).max() < 2e-6
    assert rk.jsd(logits, head).max() < 1e-10


@pytest.mark.usefixtures("small_tiles")
def test_a_bias_bans_whole_tiles():
    bias = np.where(np.arange(60) // 2 == 20, 0, -np.inf)
    head = rk.Head([[1.0]], np.ones((60, 1)), bias)
    found = rk.log_probs_and_entropy(head, [[41, 0]])
    assert (*found.log_probs[0], *found.entropy) == pytest.approx(
        (-math.log(2), -np.inf, math.log(2))
    )
    uniform = np.zeros((1, 60))
    assert rk.exact_kl(head, uniform) == pytest.approx(math.log(30))
    assert rk.exact_kl(uniform, head) == math.inf


@pytest.mark.parametrize("mask", [None, np.zeros((0, 3))])
def test_no_positions(mask):
    head = random_head(0, (0, 3), 2, 5)
    for logits in (head, np.zeros((0, 3, 5))):
        found = rk.log_probs_and_entropy(logits, np.zeros((0, 3, 2), int), mask=mask)
        assert (found.log_probs.shape, found.entropy.shape) == ((0, 3, 2), (0, 3))
        assert rk.jsd(logits, logits, mask=mask).shape == (0, 3)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("softcap", [None, 30])
@pytest.mark.parametrize(
    ("part", "at", "bad", "message"),
    [
        (
            "hidden",
            (1, 2, 3),
            np.nan,
            r"must be finite, got nan at response 1, token 2 \(feature 3",
        ),
        ("hidden", (1, 2, 3), -np.inf, "must be finite, got -inf at response 1, token 2"),
        ("weight", (35, 1), np.nan, r"must be finite, got nan at vocabulary entry 35 \(feature 1"),
        ("weight", (35, 1), np.inf, "must be finite, got inf at vocabulary entry 35"),
        ("bias", 20, np.inf, "must be finite or -inf, got inf at vocabulary entry 20"),
        ("bias", 20, np.nan, "must be finite or -inf, got nan at vocabulary entry 20"),
    ],
)
def test_a_bad_value_in_a_head_is_named(softcap, part, at, bad, message):
    good, head = (random_head(0, (2, 3), 4, 40, softcap=softcap) for _ in range(2))
    getattr(head, part)[at] = bad
    with pytest.raises(ValueError, match=rf"^logits\.{part} {message}"):
        rk.log_probs_and_entropy(head, np.zeros((2, 3), int))
    for divergence in (rk.exact_kl, rk.jsd):
        with pytest.raises(ValueError, match=rf"^ref_logits\.{part} {message}"):
            divergence(good, head)


def test_a_product_that_overflows():
    head = rk.Head(np.float32([[1], [1e30]]), np.float32([[0], [1e30]]))
    with pytest.raises(ValueError, match=r"^logits must be .* inf at position \[1\] .*entry 1"):
        rk.log_probs_and_entropy(head, [0, 0])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(), (5, 2)], r"ref_logits.hidden must have shape \[..., H\]"),
        ([(3, 2), (2, 5)], r"ref_logits.weight must have shape \[V, 2\].* \[3, 2\], got \[2, 5\]"),
        ([(3, 2), (2,)], r"ref_logits.weight must have shape \[V, 2\]"),
        ([(3, 2), (0, 2)], "V >= 1"),
        ([(3, 2), (5, 2), (1, 5)], r"ref_logits.bias must have shape \[5\] .* got \[1, 5\]"),
        ([(3, 2), (6, 2)], r"ref_logits has shape \[3, 6\], but logits has shape \[3, 5\]"),
    ],
)
def test_a_head_that_does_not_fit(shapes, message):
    with pytest.raises(ValueError, match=message):
        rk.exact_kl(np.zeros((3, 5)), rk.Head(*map(np.zeros, shapes)))


@pytest.mark.parametrize("options", [{"scale": math.nan}, {"softcap": 0}, {"softcap": math.inf}])
def test_a_heads_options(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be a finite number"):
        rk.Head([[0.0]], [[0.0]], **options)


def test_the_same_bits_on_any_thread_count():
    logits, ref = np.random.default_rng(0).normal(0, 3, (2, 5, 40_000)).astype(np.float32)
    found = set()
    for threads in (1, 2, 5):
        rk.set_num_threads(threads)
        results = *rk.log_probs_and_entropy(logits, [0] * 5), rk.jsd(logits, ref)
        found.add(np.stack([*results, rk.exact_kl(logits, ref)]).tobytes())
    assert len(found) == 1
