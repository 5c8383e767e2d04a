"""A process that shares its machine: with other programs, under a quota, and with Ctrl-C."""

import pytest

import rlhf_kernels as rk
from rlhf_kernels._platform.limits import cpu_quota
from tests.support.fresh import output_of


def test_on_busy_cores_only_a_long_call_starts_threads():
    code = """
        import os, subprocess, sys, time
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        spin = "import os\\nwhile os.getppid() == %d: pass" % os.getpid()
        others = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(4)]
        import rlhf_kernels as rk
        rk.set_num_threads(2)
        before = len(os.listdir("/proc/self/task"))
        time.sleep(0.5)
        for rows in (10, 10**4):
            sums = rk.sequence_sum(np.broadcast_to(np.ones(10**5, np.float32), (rows, 10**5)))
            print(set(sums.tolist()), len(os.listdir("/proc/self/task")) - before)
        for other in others:
            other.kill()
    """
    assert output_of(code).splitlines() == ["{100000.0} 0", "{100000.0} 1"]


V1 = {"cpu/cpu.cfs_quota_us": "250000\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/job\n", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/pod/job\n", {"pod/cpu.max": "800000 100000", "pod/job/cpu.max": "100000 50000"}, 2),
        ("0::/job\n", {"other/cpu.max": "100000 100000"}, None),
        ("5:cpuset:/a\n4:cpu,cpuacct:/docker/1f\n0::/\n", V1, 3),
        ("4:cpu:/\n", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, None),
        ("nonsense", {"cpu.max": "nonsense"}, None),
    ],
)
def test_cpu_quota(tmp_path, groups, files, cpus):
    tree = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cpus


@pytest.mark.parametrize(
    ("quota", "settings", "threads"),
    [
        (1, {}, 1),
        (64, {}, 2),
        (1, {"OMP_NUM_THREADS": "3"}, 3),
        (1, {"RLHF_KERNELS_NUM_THREADS": "4"}, 4),
    ],
)
def test_a_quota_lowers_only_the_default(quota, settings, threads):
    code = f"""
        import os, rlhf_kernels as rk
        from rlhf_kernels import _platform
        rk.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or 2))
        _platform.cpu_quota = lambda: {quota}
        _platform.extension.__wrapped__()
        print(rk.get_num_threads())
    """
    unset = {"OMP_NUM_THREADS": "", "RLHF_KERNELS_NUM_THREADS": ""}
    assert output_of(code, **unset | settings) == str(threads)


def test_ctrl_c_stops_a_call_that_has_far_to_go():
    code = """
        import signal, time, rlhf_kernels as rk
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        row, numbers = np.ones(10**6), [1.0] * 10**5
        padded, count = np.broadcast_to(row, (10**4, 10**6)), 10**6
        for threads, call in [
            (1, lambda: rk.sequence_kl(padded, padded, estimator="k3")),
            (3, lambda: rk.sequence_kl(padded, padded, estimator="k3")),
            (2, lambda: rk.exact_kl(padded, padded)),
            (2, lambda: rk.sequence_kl([row] * count, [row] * count)),
            (2, lambda: rk.adaptive_kl_penalized_reward(row, *[[numbers] * count] * 2, 0.1, 1)),
        ]:
            rk.set_num_threads(threads)
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            start = time.monotonic()
            try:
                call()
            except KeyboardInterrupt:
                # Far from both the promised second and the call's own time, so no load decides it.
                print(time.monotonic() - start < 5, rk.sequence_sum(padded[:2]).sum())
    """
    slowest = rk.build_info()["simd_available"][0]
    assert output_of(code, RLHF_KERNELS_SIMD=slowest).splitlines() == ["True 2000000.0"] * 5
