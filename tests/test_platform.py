import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.fresh import output_of, python


def test_build_info_shows_the_best_instruction_set_and_openmp():
    info = rk.build_info()
    assert list(info) == ["version", "simd", "simd_available", "threads", "openmp"]
    assert (info["version"], info["openmp"]) == (rk.__version__, True)
    flags = set(Path("/proc/cpuinfo").read_text().split()) if platform.system() == "Linux" else None
    if platform.machine() in ("aarch64", "arm64"):
        assert info["simd"] == "neon"
    elif flags is not None:
        assert info["simd"] == (
            "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "baseline"
        )
    assert info["simd"] == info["simd_available"][-1]


def test_environment():
    lowest = rk.build_info()["simd_available"][0]
    show = "import rlhf_kernels as rk; print(rk.get_num_threads(), rk.build_info()['simd'])"
    settings = {"OMP_NUM_THREADS": "1", "RLHF_KERNELS_SIMD": lowest}
    assert output_of(show, **settings) == f"1 {lowest}"
    assert output_of(show, **settings, RLHF_KERNELS_NUM_THREADS="3") == f"3 {lowest}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RLHF_KERNELS_SIMD", "mmx"),
        ("RLHF_KERNELS_NUM_THREADS", "0"),
        ("RLHF_KERNELS_NUM_THREADS", "all"),
    ],
)
def test_bad_environment(name, value):
    assert f"ValueError: {name} must be" in python("import rlhf_kernels", **{name: value}).stderr


def test_absurd_thread_counts():
    for count in (0, -1, 10**6, 10**30):
        with pytest.raises(ValueError, match="n must be from 1 to 4096"):
            rk.set_num_threads(count)
    with pytest.raises(TypeError, match="n must be an integer"):
        rk.set_num_threads(2.0)
    rk.set_num_threads(4096)
    assert rk.sequence_sum(np.ones((1, 10**6))).tolist() == [10**6]
    code = "import rlhf_kernels as rk; print(rk.sequence_sum(np.ones((1, 10**6)))[0])"
    assert output_of(code, OMP_NUM_THREADS="1000000", OPENBLAS_NUM_THREADS="1") == "1000000.0"


def test_large_calls_start_threads_and_small_ones_do_not():
    code = """
        import os, rlhf_kernels as rk
        cores = len(os.sched_getaffinity(0))
        rk.set_num_threads(cores + 1)  # more than the cores, so that their load has no say
        before = len(os.listdir("/proc/self/task"))
        for size in (1000, 10**6):
            rk.sequence_sum(np.ones((1, size)))
            print((len(os.listdir("/proc/self/task")) - before) / cores)
    """
    assert output_of(code).split() == ["0.0", "1.0"]


def test_import_loads_no_extra():
    code = """
        import sys, rlhf_kernels as rk
        rk.policy_loss([[0.0]], [[0.0]], [1.0])
        print([name for name in ("torch", "pyarrow", "matplotlib") if name in sys.modules])
    """
    assert output_of(code) == "[]"


@pytest.mark.parametrize("order", ["rlhf_kernels, torch", "torch, rlhf_kernels"])
def test_one_openmp_runtime_serves_torch_and_us(order):
    code = f"""
        import os, {order}
        team = len(os.sched_getaffinity(0)) + 1  # so that it starts under any load
        torch.set_num_threads(team), rlhf_kernels.set_num_threads(team)
        x = torch.ones(4, 10**6) * 2
        before = len(os.listdir("/proc/self/task"))
        print(rlhf_kernels.sequence_sum(x)[0].item(), len(os.listdir("/proc/self/task")) - before)
    """
    assert output_of(code) == "2000000.0 0"


@pytest.mark.parametrize(
    "early",
    [
        "from rlhf_kernels import __version__",
        "from rlhf_kernels.integrations.openrlhf import install; install()",
    ],
)
def test_a_thread_limit_that_is_set_after_our_import_holds(early, tmp_path):
    """Ray runs a worker's setup hook, and only then sets the limit."""
    (tmp_path / "openrlhf").mkdir()
    code = f"""
import os, sys
for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.pop(name, None)
{early}
os.environ["OMP_NUM_THREADS"] = "1"
import torch, rlhf_kernels as rk
rk.sequence_sum(torch.ones(4, 10**6) * 2)
print(torch.get_num_threads(), rk.get_num_threads(), len(os.listdir("/proc/self/task")))
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == ["1", "1", "1"]


def test_torchs_later_setting_is_not_ours():
    code = "import torch, rlhf_kernels as rk; torch.set_num_threads(1); print(rk.get_num_threads())"
    assert output_of(code, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2") == "2"


def test_the_extension_is_set_up_however_it_is_first_reached():
    stored = pickle.dumps(rk.Ragged([1.0], [0, 1]))
    code = f"""
        import pickle, sys
        pickle.loads({stored!r})
        print(sys.modules["rlhf_kernels._core"].num_threads())
    """
    assert output_of(code, RLHF_KERNELS_NUM_THREADS="3") == "3"


@pytest.mark.parametrize("folder", ["torch/lib", "torch.libs"])
def test_torchs_openmp_library_is_found(tmp_path, folder):
    library = tmp_path / folder / "libgomp-0a1b2c3d.so.1.0.0"
    for path in (library, tmp_path / "torch" / "__init__.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    shutil.copy(np.random.mtrand.__file__, library)  # any shared library will do
    code = "import rlhf_kernels as rk; rk.build_info(); print(open('/proc/self/maps').read())"
    assert str(library) in output_of(code, PYTHONPATH=str(tmp_path))


def test_python_without_its_gil_is_refused():
    code = "import sys, rlhf_kernels as rk; sys._is_gil_enabled = lambda: False; rk.build_info()"
    assert "ImportError: rlhf_kernels reads lists in place" in python(code).stderr


@pytest.mark.parametrize("rows", [100, 10**5], ids=["short calls", "a long call"])
def test_exit_while_a_daemon_thread_is_in_a_kernel(rows):
    code = f"""
        import threading, time, rlhf_kernels as rk
        x = np.broadcast_to(np.ones(10**5), ({rows}, 10**5))
        def work(kl=rk.sequence_kl):
            while True:
                kl(x, x)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        time.slows_the_exit = Slow()
    """
    done = python(code)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_scaled_backward_pass_in_a_forked_child():
    code = """
        import os, signal, torch, rlhf_kernels as rk
        torch.set_num_threads(2)
        x, target = torch.zeros(64, 4096, requires_grad=True), torch.ones(64, 4096) * 2
        if os.fork() == 0:
            signal.alarm(60)
            (rk.value_loss(x, None, target, denominator=1).loss / 4).backward()
            os._exit(int(x.grad[0, 0] != -0.5))
        print(os.wait()[1])
    """
    assert output_of(code) == "0"


@pytest.mark.parametrize(
    "parent",
    [
        "import rlhf_kernels as rk; rk.set_num_threads(999); rk.sequence_sum(np.ones((4, 10**6)))",
        "import torch; torch.set_num_threads(2); torch.ones(10**7).exp()",
    ],
    ids=["ours", "torch's, with our import after the fork"],
)
def test_forked_workers_after_a_parallel_region(parent):
    code = f"""
        import multiprocessing
        {parent}
        def work(size):
            import rlhf_kernels as rk
            rk.set_num_threads(2)
            return int(rk.sequence_sum(np.ones((2, size)))[0]), rk.get_num_threads()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, [10**6, 10**5]).get(60))
    """
    assert output_of(code) == "[(1000000, 1), (100000, 1)]"
