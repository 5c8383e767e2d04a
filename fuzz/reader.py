"""Fuzz `read_rollouts` with atheris. Takes libFuzzer's flags:

python fuzz/reader.py -max_total_time=600 -timeout=5
"""

import gzip
import io
import sys
import warnings
from typing import Any
from unittest import mock

import atheris

with atheris.instrument_imports(include=["rlhf_kernels"]):
    import rlhf_kernels as rk
    from rlhf_kernels._rollouts import groups, json_file, rows, stream  # noqa: F401

ROW = '{"reward":1,"log_probs_policy":[-1,-2],"log_probs_reference":[-2,-0.5]'
JOB = '{"rewards":[1,0],"log_probs_policy":[[-1],[]],"log_probs_reference":[[-2],[]]'
KEYS = ["reward", "Reward", "step", "prompt_id", "prompt", "response", "ground_truth", "values"]
KEYS += ["mask", "log_probs_policy", "uid", "gts", "beta", "rewards", "x"]
KEYS += ["completion", "id", "answer", "responses", "loss_mask", "data_source", "source", "epoch"]
# Random bytes would almost never spell a rollout, so the bytes past ASCII stand for fragments.
FRAGMENTS = [
    *[ROW, JOB, ROW + "}\n", '{"input":"a","output":"b","score":1', "}\n", "},", "\r\n"],
    '{"prompt":"a","advantage":0,"f":1,"completion":',
    '[{"role":"assistant","content":',
    *[f',"{key}":' for key in KEYS],
    *["null", "true", "NaN", "1e999", "9" * 25, "9" * 400, "[1,0]", "[[1],[]]", '"1.5"', '"[1]"'],
    *["prompt,response,reward\n", "id;completion;values;step\n", "[{'role':'user'}]", '{"0":1}'],
    *['{"responses_create_params":{"input":"a"},"response":{"output":', '[{"type":"reasoning"'],
    *[',"reasoning_content":"a"', f'"{"0" * 36}_0_1"'],
    *['""', "}]", '"\\ud800"', "\\\\", '\\"', "\ufeff", "\N{SNOWMAN}", "\udcff"],
]
ALPHABET = [chr(byte) if byte < 128 else FRAGMENTS[byte % len(FRAGMENTS)] for byte in range(256)]


def outcome(content: bytes) -> str | None:
    """The columns as text, or None for a refusal, which must be one line that names the file."""
    with mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(content))):
        try:
            columns: dict[str, Any] = rk.read_rollouts("-")
        except ValueError as error:
            message = str(error)
        else:
            assert len({len(column) for column in columns.values()}) == 1
            return repr({k: v if isinstance(v, list) else v.tolist() for k, v in columns.items()})
    assert message.startswith("standard input: "), message
    assert "\n" not in message, message
    return None


def check(data: bytes) -> None:
    outcome(data)
    content = "".join(ALPHABET[byte] for byte in data).encode(errors="surrogateescape")
    expected = outcome(content)
    # Neither where blocks and chunks end nor compression may change the result.
    with mock.patch.object(json_file, "BLOCK", 3), mock.patch.object(rows, "CHUNK_BYTES", 1):
        assert outcome(gzip.compress(content, 1)) == expected


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
