"""The shape, advantages and info commands."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rlhf_kernels as rk
from rlhf_kernels._rollouts import rows as gathering
from rlhf_kernels.cli import _reading, main
from tests.support.commands import records, write

pytestmark = pytest.mark.usefixtures("empty_folder")

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTIMENT, MATH = EXAMPLES / "sentiment.jsonl", EXAMPLES / "math.jsonl"
KL_FLAGS = ["--beta", "0.1", "--kl-target", "0.2"]
ROW = {"reward": 1, "log_probs_policy": [-1.0], "log_probs_reference": [-1.5]}


def test_info(run):
    assert json.loads(run("info")) == json.loads(json.dumps(rk.build_info()))


def test_shape_on_the_real_rollouts(run):
    result = json.loads(run("shape", SENTIMENT, *KL_FLAGS))
    assert list(result) == ["per_response_kl", "mean_kl", "shaped_rewards", "updated_beta"]
    assert (result["mean_kl"], result["updated_beta"]) == (0.5342, 0.15)


@pytest.mark.parametrize("chunk", [1, 5000, 10**9])
def test_shape_equals_the_dictionary_however_the_file_is_cut(run, monkeypatch, chunk):
    monkeypatch.setattr(gathering, "CHUNK_BYTES", chunk)
    random = np.random.default_rng(0)
    lengths = random.integers(0, 80, 300)
    # With five decimals a tenth of the sums are rounding ties, which the order of adding decides.
    columns = {"reward": random.normal(size=len(lengths)).round(2).tolist()}
    for name in ("log_probs_policy", "log_probs_reference"):
        columns[name] = [(-random.exponential(size=n)).round(5).tolist() for n in lengths]
    expected = rk.adaptive_kl_penalized_reward(*columns.values(), 0.1, 0.2, 2.0)
    pq.write_table(pa.table(columns), "in.parquet")
    for file in (write(pa.table(columns).to_pylist()), "in.parquet"):
        assert json.loads(run("shape", file, *KL_FLAGS, "--factor", 2)) == expected


def test_beta_follows_the_unrounded_mean(run):
    file = write([{**ROW, "log_probs_reference": [-1.75004]}])
    result = json.loads(run("shape", file, "--beta", 0.2, "--kl-target", 0.5))
    assert (result["mean_kl"], result["updated_beta"]) == (0.75, 0.3)


def test_shape_says_that_it_pools_steps(run):
    run("shape", write({**ROW, "step": step} for step in (1, 2)), *KL_FLAGS)
    assert "2 steps are pooled as one batch" in run.said


def test_a_file_may_hold_the_arguments_and_flags_win(run):
    job = {"rewards": [1], "log_probs_policy": [[-1, 0]], "log_probs_reference": [[-2, -9]]}
    job |= {"beta": 0.5, "kl_target": 0.1, "beta_update_factor": 3, "mask": [[1, 0]]}
    assert json.loads(run("shape", write([job]))) == rk.adaptive_kl_penalized_reward(**job)
    assert json.loads(run("shape", "in.jsonl", "--beta", 0.25))["shaped_rewards"] == [0.75]


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ({**ROW, "reward": None}, KL_FLAGS, "in.jsonl: line 2: reward must be a number"),
        ({"reward": 1}, KL_FLAGS, "in.jsonl: line 2: no log_probs_policy, though"),
        (
            {**ROW, "log_probs_policy": [0, 0], "log_probs_reference": [-1e308] * 2},
            KL_FLAGS,
            "line 2: the KL overflows",
        ),
        (ROW, ["--beta", "0.1"], "shape needs --kl-target"),
        (ROW, ["--beta", "-1", "--kl-target", "1"], "beta must be a finite number >= 0"),
        (ROW, [*KL_FLAGS, "--column", "reward=a", "--column", "reward=b"], "reward twice"),
    ],
)
def test_shape_refuses_in_one_line(refusal, row, flags, cause):
    assert cause in refusal("shape", write([ROW, row]), *flags)


def test_a_missing_file(refusal):
    assert "nowhere: No such file" in refusal("shape", "nowhere", *KL_FLAGS)


def test_advantages_of_the_real_rollouts(run):
    rows = records(run("advantages", SENTIMENT))
    assert [row["index"] for row in rows] == list(range(256))
    expected = [1.39390, -0.91968, 0.50560]
    assert [row["advantage"] for row in rows[:3]] == pytest.approx(expected, abs=1e-5)


def test_advantages_grades_where_there_is_no_reward(run):
    assert run("advantages", MATH, "-o", "out.jsonl") == ""
    rows = records(Path("out.jsonl").read_text())
    assert sum(row["reward"] for row in rows) == 34
    assert sum(row["well_formed"] for row in rows) == 94


def test_groups_span_chunks_but_not_steps(run, monkeypatch):
    monkeypatch.setattr(gathering, "CHUNK_BYTES", 1)
    cells = [(1, 1), (2, 5), (1, None), (1, 0)]
    file = write({"prompt": "p", "step": step, "points": points} for step, points in cells)
    rows = records(run("advantages", file, "--column", "reward=points"))
    assert [row["reward"] for row in rows] == [1, 5, None, 0]
    assert [row["advantage"] for row in rows] == pytest.approx([0.7071, 0, 0, -0.7071], abs=1e-4)


@pytest.mark.parametrize(("row", "cause"), [(ROW, "no prompt_id"), ({"prompt": "p"}, "no reward")])
def test_a_failure_keeps_the_old_output(refusal, row, cause):
    Path("out").write_text(old := '{"index": 0, "group": 0, "reward": 1, "advantage": 0.0}\n')
    assert f"line 1: {cause}" in refusal("advantages", write([row]), "-o", "out")
    assert Path("out").read_text() == old
    assert sorted(os.listdir()) == ["in.jsonl", "out"]


@pytest.mark.parametrize("command", ["advantages", "report"])
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_input_is_never_replaced(refusal, monkeypatch, command, link):
    file = write([{**ROW, "prompt": "p"}])
    before = Path(file).read_text()
    link(file, "other")
    assert "is also an input" in refusal(command, file, "-o", "other")
    with open(file) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "is also an input" in refusal(command, "-", "-o", file)
    assert Path(file).read_text() == before


@pytest.mark.parametrize("command", ["advantages", "report"])
def test_only_an_earlier_output_of_its_kind_is_replaced(run, refusal, command):
    first, second = (write([{**ROW, "prompt": "p"}], name) for name in ("1.jsonl", "2.jsonl"))
    run("report" if command == "advantages" else "advantages", second, "-o", "other")
    for name in (first, "other"):
        before = Path(name).read_bytes()
        assert f"{name}: exists, and is no earlier output" in refusal(command, "-o", name, second)
        assert Path(name).read_bytes() == before
    run(command, MATH, "-o", "out")
    before = Path("out").read_bytes()
    run(command, second, "-o", "out")
    assert Path("out").read_bytes() != before


def test_an_output_keeps_its_link_and_mode(run):
    Path("out").touch(0o600)
    os.symlink("out", "link")
    run("advantages", MATH, "-o", "link")
    assert len(records(Path("out").read_text())) == 96
    assert Path("out").stat().st_mode & 0o777 == 0o600


def test_an_output_in_a_missing_folder(refusal):
    assert "nowhere/out: No such file" in refusal("advantages", MATH, "-o", "nowhere/out")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(run, monkeypatch, is_terminal):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(_reading, "_BAR_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    run("shape", write([ROW]), *KL_FLAGS)
    assert ("%|" in screen.getvalue()) == is_terminal


def test_numpy_alone_is_enough_for_json():
    pq.write_table(pa.Table.from_pylist([ROW]), "in.parquet")
    script = f"""
import sys
import rlhf_kernels
extras = {{"torch", "pyarrow", "matplotlib", "jinja2"}}
assert not {{*extras, "jiter", "tqdm"}} & set(sys.modules)
sys.modules.update(dict.fromkeys(extras))
from rlhf_kernels.cli import main
assert main(["info"]) == main(["advantages", {str(MATH)!r}]) == 0
assert main(["shape", {str(SENTIMENT)!r}, *{KL_FLAGS}]) == 0
assert main(["advantages", "in.parquet"]) == main(["report", {str(MATH)!r}]) == 1
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "`pip install pyarrow`, or install rlhf-kernels with its [parquet] extra" in done.stderr
    assert "[report] extra" in done.stderr


def test_a_closed_pipe_is_not_an_error_message():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "rlhf_kernels", "advantages", SENTIMENT]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("name", ["response", "ground_truth"])
def test_an_object_is_not_graded_as_if_it_were_text(refusal, name):
    row = {"prompt": "p", "response": r"\boxed{6}", "ground_truth": "6"}
    message = refusal("advantages", write([row, {**row, name: [{"text": row[name]}]}]))
    assert f"line 2: {name} must be text" in message


def in_a_shell(line):
    command = f"{shlex.quote(sys.executable)} -m rlhf_kernels"
    line = line.format(rk=command, math=shlex.quote(str(MATH)))
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True)


def test_the_shells_own_file_is_added_to():
    Path("log").write_text("old\n")
    in_a_shell(
        "{rk} advantages {math} -o /dev/stdout >>log; {rk} advantages {math} -o /dev/fd/3 3>>log"
    )
    assert Path("log").read_text().splitlines()[::96] == ["old", ANY, ANY]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{rk} advantages {math} >&-", "standard output is closed"),
        ("{rk} eval {math} >/dev/full", "No space left"),
    ],
)
def test_an_unusable_standard_output_gets_one_line(line, cause):
    done = in_a_shell(line)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr


def test_running_out_of_memory_gets_one_line():
    Path("in.jsonl").write_text('{"prompt": "a", "reward": 1, "x": [' + "0.5," * 8_000_000 + "1]}")
    script = """
import resource, sys
from rlhf_kernels.cli import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
sys.exit(main(["advantages", "in.jsonl", "-o", "out"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "rlhf-kernels: out of memory: in.jsonl\n")
    assert os.listdir() == ["in.jsonl"]


def test_sigterm_leaves_no_draft(monkeypatch, capsys):
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert main(["advantages", str(MATH), "-o", "out"]) == 143
    assert (capsys.readouterr().err, os.listdir()) == ("rlhf-kernels: terminated\n", [])
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("path", ["new/", "."])
def test_a_folder_is_no_output(refusal, path):
    assert "is a folder" in refusal("advantages", MATH, "-o", path)
    assert os.listdir() == []


def test_a_broken_library_gives_its_own_error(refusal, monkeypatch):
    Path("pyarrow.py").write_text("import libarrow_of_another_version")
    Path("in").write_bytes(b"PAR1")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "pyarrow")
    message = refusal("advantages", "in")
    assert "pyarrow, which fails to import: No module named 'libarrow_of" in message


@pytest.mark.parametrize(
    ("arguments", "account"),
    [
        (["advantages", MATH], "96 responses in 24 groups of 4 by prompt_id; columns: prompt_id, "),
        (["eval", MATH], "96 responses in 24 groups of 4 by prompt_id; columns: prompt_id, "),
        (["report", MATH], "96 responses in 24 groups of 4 by prompt_id; columns: prompt_id, "),
        (["shape", SENTIMENT, *KL_FLAGS], "256 responses in no groups; columns: reward, log_"),
    ],
)
def test_each_command_says_what_it_read(capsys, arguments, account):
    assert main(list(map(str, arguments))) == 0
    line = capsys.readouterr().err.splitlines()[0]
    assert line.startswith(f"rlhf-kernels: read {account}")


@pytest.mark.parametrize("command", ["eval", "report"])
def test_a_file_of_only_padding_is_refused(refusal, command):
    row = {"input": "", "output": "", "score": 0, "uid": f"pad{'0' * 32}_0_0"}
    assert "in.jsonl: holds only verl's padding" in refusal(command, write([row]))


def test_dropping_padding_keeps_a_files_settings(summary_of):
    job = {name: [cell] * 2 for name, cell in ROW.items()} | {"beta": 0.5, "kl_target": 0.1}
    job["uid"] = [f"{'0' * 36}_0_0", f"pad{'0' * 32}_0_0"]
    assert "Next beta 0.75" in summary_of(write([job]))


@pytest.mark.parametrize("flag", ["--by", "--metric"])
def test_a_misspelt_key_is_refused(refusal, flag):
    for key in ("sorce", "prompt.sorce"):
        assert f"no row has a value for '{key}'" in refusal("report", MATH, flag, key)
