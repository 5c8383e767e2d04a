"""Large results reuse the memory of dropped ones, and nothing of those ever shows."""

import gc
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from rlhf_kernels import _core
from rlhf_kernels._platform import limits
from tests.support.calls import CALLS, as_bytes
from tests.support.fresh import output_of, python

MB = 2**20
SHAPE = 130, 8200  # just over the 4 MB from which a float32 result is pooled


@pytest.fixture(autouse=True)
def _empty_pool():
    gc.collect()
    _core.release_kept()
    limit = _core.pool_limit()
    yield
    _core.set_pool_limit(limit)


def address(array):
    return array.ctypes.data


def filled(value, megabytes=4):
    like = np.broadcast_to(np.zeros(MB // 4, np.float32), (megabytes, MB // 4))
    return rk.to_tokens(np.full(megabytes, value), like)


def with_and_without_stale_pages(call):
    limit = _core.pool_limit()
    _core.set_pool_limit(0)
    expected = as_bytes(call())
    _core.set_pool_limit(limit)
    fresh = as_bytes(call())
    _core.empty([_core.kept_bytes()], np.dtype(np.uint8)).fill(0xFF)
    assert _core.kept_bytes(), "the results are too small to be pooled"
    assert as_bytes(call()) == fresh == expected


def batch(shape=SHAPE):
    """Numbers, and a mask with padding on both sides, holes, and empty and full rows."""
    rng = np.random.default_rng(0)
    begin, end = np.sort(rng.integers(shape[1], size=(2, shape[0], 1)), axis=0)
    places = np.arange(shape[1])
    mask = (begin <= places) & (places < end) & (places % 1500 < 900) & (places % 97 != 0)
    mask[0], mask[1], mask[-1] = False, True, False
    return -rng.random(shape, np.float32), mask


X, MASK = batch()
WRITERS = ["gae", "discounted_returns", "whiten", "value_loss", "importance_weights-token"]
WRITERS += ["token_kl-k1", "token_rewards-k3", "ppo_advantages-k1"]
WRITERS += ["policy_loss-PPOClip", "policy_loss-GSPO"]


def packed(array):
    return rk.Ragged.from_lengths(array.ravel(), [array.shape[1]] * len(array))


@pytest.mark.parametrize("layout", [np.asarray, packed], ids=["padded", "packed"])
class TestNothingShows:
    @pytest.mark.parametrize("name", WRITERS)
    def test_under_a_mask(self, name, layout):
        function, names = CALLS[name]
        data = {name: layout(X * (1 + at / 8)) for at, name in enumerate(names)}
        with_and_without_stale_pages(partial(function, **data, mask=layout(MASK)))

    @pytest.mark.parametrize("level", ["token", "geometric"])
    def test_in_a_rejected_response(self, level, layout):
        x, mask = batch((130, 4 * 8200))
        x[::2] /= 8
        pair, bounds = (layout(x), layout(3 * x)), {"band": (0.9, 1.2), "veto": (0.2, 5.0)}
        call = partial(rk.rejection_mask, *pair, mask=layout(mask), level=level, **bounds)
        with_and_without_stale_pages(call)

    def test_in_masks_from_ids(self, layout):
        x, mask = batch((130, 4 * 8200))
        ids = layout((-9000 * x).astype(np.int32))
        for given in (None, layout(mask)):
            with_and_without_stale_pages(partial(rk.completion_mask, ids, 0, mask=given))
            with_and_without_stale_pages(partial(rk.span_mask, ids, 0, 1, mask=given))

    def test_between_turns(self, layout):
        turns = rk.Turns(layout(MASK))
        with_and_without_stale_pages(partial(turns.to_tokens, turns.sum(layout(X))))


@pytest.mark.parametrize("fill", [0, -1])
def test_nothing_shows_in_padding(fill):
    rows = rk.Ragged.from_padded(X, MASK)
    with_and_without_stale_pages(partial(rows.to_padded, fill=fill))


def test_nothing_shows_in_copied_rows():
    with_and_without_stale_pages(lambda: rk.Ragged.from_padded(X, np.ones(SHAPE, bool))[::-1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nothing_shows_in_the_gradient_of_masked_logits(dtype):
    logits = torch.from_numpy(batch((8, 800_000))[0]).to(dtype).requires_grad_()

    def gradient():
        found = rk.log_probs_and_entropy(logits, [5] * 8, mask=[0, 1, 0, 0, 0, 1, 1, 0])
        return torch.autograd.grad(sum(found).sum(), logits)[0].view(torch.int16)

    with_and_without_stale_pages(gradient)


HOLDERS = {
    "view": lambda x: x[2:, ::2].T,
    "memoryview": memoryview,
    "tensor": torch.from_numpy,
    "tensor's view": lambda x: torch.from_numpy(x)[1:].detach().numpy(),
    "DLPack": torch.from_dlpack,
    "bfloat16": lambda x: x.view(ml_dtypes.bfloat16)[:, 1::2],
    "Ragged": lambda x: packed(x)[3],
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_result_is_the_users_while_anything_refers_to_it(hold):
    result = filled(1)
    first, holder = address(result), hold(result)
    del result
    other = filled(2)
    assert (np.asarray(holder) == 1).all()
    assert (other == 2).all()
    del holder
    assert address(filled(3)) == first


def test_autograd_holds_a_result_too():
    leaf = torch.ones(4, MB // 4, requires_grad=True)
    product = (leaf * torch.from_numpy(filled(3))).sum()
    filled(5)
    product.backward()
    filled(7)
    assert (leaf.grad == 3).all()


def test_a_pooled_result_is_an_ordinary_array():
    tracemalloc.start()
    result = filled(1)
    while_held = tracemalloc.get_traced_memory()[0]
    assert result.flags.owndata
    assert np.array_equal(pickle.loads(pickle.dumps(result)), result)
    del result
    assert while_held - tracemalloc.get_traced_memory()[0] == pytest.approx(4 * MB, rel=0.05)
    tracemalloc.stop()


def test_a_pooled_result_can_be_resized():
    filled(7, 12)
    result = filled(1)
    result.resize((5, MB // 4), refcheck=False)
    assert result.sum(1).tolist() == [MB // 4] * 4 + [0]
    for size in (3, 0):
        result.resize(size, refcheck=False)
        assert result.tolist() == [1] * size


def test_numpys_own_arrays_stay_out_of_the_pool():
    result = filled(1)
    np.ones(8 * MB), result + 1, result.copy()
    assert _core.kept_bytes() == 0


def test_threads_that_drop_each_others_results():
    shared = []

    def work(worker):
        for call in range(30):
            value = 100 * worker + call
            shared.append((value, filled(value, 4 + (worker + call) % 5)))
            value, result = shared.pop(0)
            assert result.min() == result.max() == value

    shared.extend((-1, filled(-1)) for _ in range(3))
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(work, range(4)))
    assert 0 < _core.kept_bytes() <= (3 + 2 * 4) * 8 * MB


def test_scattered_pages_serve_a_larger_result():
    results = [filled(value) for value in range(6)]
    del results[::2]
    assert _core.kept_bytes() == 12 * MB
    large = filled(9, 15)
    assert _core.kept_bytes() == 0
    assert [(x.min(), x.max()) for x in (*results, large)] == [(1, 1), (3, 3), (5, 5), (9, 9)]


def test_no_more_than_the_limit_is_kept():
    _core.set_pool_limit(10 * MB)
    results = [filled(1), filled(2, 16), filled(3)]
    del results
    assert _core.kept_bytes() == 10 * MB


def test_a_result_too_large_for_memory_is_named():
    like = np.broadcast_to(np.zeros(2**24, np.float32), (2**22, 2**24))
    with pytest.raises(MemoryError, match=r"256\. TiB .* \(4194304, 16777216\)"):
        rk.token_kl(like, like)
    np.ones(8 * MB)
    assert _core.kept_bytes() == 0


PRELUDE = """
    import ctypes, os, rlhf_kernels as rk

    def filled(value, size):
        like = np.broadcast_to(np.zeros(size // 8, np.float32), (8, size // 8))
        return rk.to_tokens(np.full(8, value), like)

    def megabytes(field):
        return int(open("/proc/self/smaps_rollup").read().split(field + ":")[1].split()[0]) / 1024
"""


def test_a_thousand_sizes_keep_what_the_largest_call_took():
    code = """
    filled(0, 80)
    start, kept = megabytes("Rss"), 0
    for size in np.random.default_rng(0).integers(2**20, 2**21, 1000):
        pair = filled(1, size), filled(2, 3 * 2**20 - size)
        assert pair[0][-1, -1] == 1 and pair[1][0, 0] == 2
        del pair
        kept = max(kept, rk._core.kept_bytes())
    print(kept / 2**20, megabytes("Rss") - start, megabytes("LazyFree"))
    """
    # AddressSanitizer would hold on to every small object that is freed.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    kept, grown, reclaimable = map(float, output_of(PRELUDE + code, ASAN_OPTIONS=options).split())
    assert kept == 14
    assert grown < 14 + 10
    assert reclaimable > 11


def test_the_system_takes_kept_pages_back_and_leaves_live_ones():
    # MADV_PAGEOUT runs the kernel's own reclaim on these pages, as memory pressure would.
    code = """
    def reclaim():
        before = megabytes("Rss")
        assert not ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(2**24), 21)
        return before - megabytes("Rss")

    rk.set_num_threads(1)
    os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])  # pages wait in a CPU's own list
    start, mask, freed = filled(1, 2**22).ctypes.data, np.arange(2**20).reshape(8, -1) < 10, []
    for call in range(1, 1001):
        live = rk.to_tokens(np.full(8, call), mask, mask=mask)
        if call % 100 == 0:
            filled(1, 3 * 2**20)
            freed.append(reclaim())
            assert np.array_equal(live, call * mask)
        del live
    print(np.median(freed))
    """
    assert float(output_of(PRELUDE + code)) > 11


def test_masked_logits_have_a_gradient_that_takes_no_memory():
    code = """
    import torch
    logits, mask = torch.zeros(64, 2**18, requires_grad=True), np.arange(64) >= 56
    for _ in range(2):
        loss = rk.log_probs_and_entropy(logits, [0] * 64, mask=mask).log_probs.sum()
        filled(1, 2**24)
        before = megabytes("Rss")
        (grad,) = torch.autograd.grad(loss, logits)
        freed = before - megabytes("Rss")
        del grad
    print(freed)
    """
    assert float(output_of(PRELUDE + code)) > 50


def test_a_little_kept_memory_does_not_fill_the_padding_of_a_large_result():
    code = """
    rows = rk.Ragged.from_lengths(np.ones(2**22 + 15, np.float32), [2**22] + [1] * 15)
    filled(1, 2**20)
    before = megabytes("Rss")
    padded, _ = rows.to_padded()
    print(padded.nbytes // 2**20, megabytes("Rss") - before < 200)
    """
    assert output_of(PRELUDE + code) == "256 True"


def test_kept_addresses_give_way_to_a_later_limit():
    code = """
    import resource
    filled(1, 2**24)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, -1))
    print(filled(2, 2**24 + 2**20).min())
    """
    assert output_of(PRELUDE + code) == "2.0"


def test_after_a_fork_each_process_has_its_own():
    code = """
    held = filled(1, 2**20)
    filled(2, 2**20)
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        os.read(read, 1)
        is_right = rk._core.kept_bytes() == 0 and (held == 1).all()
        del held
        os._exit(int(not (is_right and (filled(3, 2**20) == 3).all())))
    del held
    mine = filled(4, 2**20)
    os.write(write, b"!")
    print(os.waitpid(child, 0)[1], (mine == 4).all())
    """
    assert output_of(PRELUDE + code) == "0 True"


@pytest.mark.parametrize(
    ("setting", "before", "kept"),
    [
        ("", "", 4),
        ("1", "", 4),
        ("0", "", 0),
        ("", "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**60, -1))", 0),
    ],
)
def test_when_nothing_is_kept(setting, before, kept):
    code = f"{PRELUDE}\n    {before}\n    filled(1, 2**20); print(rk._core.kept_bytes() // 2**20)"
    assert output_of(code, RLHF_KERNELS_KEEP_MEMORY=setting) == str(kept)


def test_nothing_is_kept_under_strict_overcommit(tmp_path):
    setting = tmp_path / "proc/sys/vm/overcommit_memory"
    setting.parent.mkdir(parents=True)
    setting.write_text("0\n")
    assert limits.pool_limit(tmp_path) > 0
    setting.write_text("2\n")
    assert limits.pool_limit(tmp_path) == 0


def test_a_wrong_setting_is_refused():
    done = python("import rlhf_kernels", RLHF_KERNELS_KEEP_MEMORY="no")
    assert "RLHF_KERNELS_KEEP_MEMORY must be 0 or 1, got 'no'" in done.stderr
