import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np

import rlhf_kernels as rk
from tests.support.calls import CALLS, as_bytes
from tests.support.fresh import output_of


def test_eight_python_threads_at_once():
    rng = np.random.default_rng(0)

    def run(job):
        function, arguments = job
        try:
            return as_bytes(function(**arguments))
        except ValueError as error:
            return str(error)

    jobs = []
    for i, (function, names) in enumerate(CALLS.values()):
        arguments = {name: rng.standard_normal((8, 10_000), np.float32) for name in names}
        if i % 3 == 0:  # one call's fault must not reach another
            arguments[names[0]][5, i] = np.nan
        jobs.append((function, arguments))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, jobs * 3)) == list(map(run, jobs)) * 3


def test_the_gil_is_released():
    x = np.broadcast_to(np.ones(10**5), (2000, 10**5))
    started, finished = threading.Event(), threading.Event()
    worker = threading.Thread(target=lambda: (started.set(), rk.sequence_sum(x), finished.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only the call itself can hand the GIL over
    try:
        rk.set_num_threads(1)
        worker.start()
        started.wait()
        assert not finished.is_set()
    finally:
        sys.setswitchinterval(interval)
        worker.join()


def test_more_than_two_to_the_31_tokens():
    count = 2**31 + 1000
    values = np.zeros(count, ml_dtypes.bfloat16)  # untouched pages take no memory
    values[[5, 2**31 - 1, 2**31 + 5, count - 1]] = [1, 2, 4, 8]
    rows = rk.Ragged(values, [0, 10, 2**31 + 10, count])
    assert rk.sequence_sum(rows).tolist() == [1, 6, 8]
    assert rk.moments(values).count == count
    assert rk.sequence_sum(values.reshape(2, -1)).tolist() == [1, 14]


def test_100000_calls_leak_nothing():
    code = """
        import sys, resource, torch, rlhf_kernels as rk
        x, tensor, rows = np.ones((4, 60)), torch.ones(4, 60, requires_grad=True), [[1.0, 2], [3.0]]
        calls = [
            lambda: rk.adaptive_kl_penalized_reward([1, 2], rows, rows, 0.1, 1.0),
            lambda: rk.ppo_advantages([1, 2], rows, rows, beta=0.1, values=rows),
            lambda: rk.group_stats([1, 2, 3], ["a", 10**20, "a"]),
            lambda: rk.policy_loss(tensor, x, [1, 2, 3, 4], mask=x).loss.backward(),
            lambda: rk.log_probs_and_entropy(x[:, ::2], [0, 1, 2, 3]),
            lambda: rk.Ragged.from_padded(x, x).offsets,
            lambda: rk.token_kl(x, x * np.nan),
            lambda: rk.token_kl(rows, [[1.0, "2"], [3.0]]),
            lambda: rk.gae(tensor, rows),
            lambda: rk.group_advantages([1, 2], ["a", None]),
        ]
        def run(rounds):
            failures = 0
            for _ in range(rounds):
                for call in calls:
                    try:
                        call()
                    except (ValueError, TypeError):
                        failures += 1
            resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
            return np.array([failures, resident, sys.getrefcount(x) + sys.getrefcount(rows[0])])
        before = run(4000)  # long enough to fill CPython's free lists, of 2,000 objects each
        print(*(run(10_000) - before))
    """
    # AddressSanitizer would otherwise hold on to freed blocks.
    options = "detect_leaks=0:quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
    failures, grown, references = map(int, output_of(code, ASAN_OPTIONS=options).split())
    assert (failures, references) == (24_000, 0)
    assert grown < 200_000
