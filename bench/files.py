"""Time `rlhf-kernels shape` on large files against a `json.loads` loop, and `rlhf-kernels eval`.

    python -m bench.files [--megabytes 1000] [FOLDER]

FOLDER holds JSON Lines files whose rows have `response` and `answer`, for `eval` to grade.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

BETA, KL_TARGET = 0.1, 0.2
ROWS_A_GROUP = 1024
RESPONSES = 100_000
SHORT = Path(__file__).parents[1] / "examples" / "sentiment.jsonl"
COMMAND = ("-m", "rlhf_kernels")

PLAIN_LOOP = """
import json, sys
beta, kls, shaped = float(sys.argv[2]), [], []
for line in open(sys.argv[1], encoding="utf-8"):
    row, kl = json.loads(line), 0.0
    for policy, reference in zip(row["log_probs_policy"], row["log_probs_reference"]):
        kl += policy - reference
    kls.append(round(kl, 4))
    shaped.append(round(row["reward"] - beta * kl, 4))
print(json.dumps({"per_response_kl": kls, "shaped_rewards": shaped}))
"""


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    result: dict[str, Any]


def write_files(lines: Path, parquet: Path, megabytes: float) -> int:
    """Write the same float32 log-probs both ways, with log-normal lengths; return the row count."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    tokens = pa.list_(pa.float32())
    schema = pa.schema(
        {"reward": pa.float64(), "log_probs_policy": tokens, "log_probs_reference": tokens}
    )
    count = 0
    with lines.open("wb") as file, pq.ParquetWriter(parquet, schema) as writer:
        while file.tell() < megabytes * 1e6:
            rows: list[dict[str, Any]] = []
            while len(rows) < ROWS_A_GROUP and file.tell() < megabytes * 1e6:
                length = min(int(random.lognormal(7.35, 0.8)), 8192)
                policy = -random.standard_exponential(length, np.float32)
                reference = policy * random.uniform(0.9, 1.1, length).astype(np.float32)
                cells = random.normal(), policy.tolist(), reference.tolist()
                rows.append(dict(zip(schema.names, cells, strict=True)))
                file.write(json.dumps(rows[-1]).encode() + b"\n")
            writer.write_table(pa.Table.from_pylist(rows, schema))
            count += len(rows)
    return count


def measure(*arguments: str) -> Run:
    """Run a fresh Python, start-up included."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, *arguments], stdout=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"python {' '.join(arguments)} failed")
        output.seek(0)
        unit = 1 if sys.platform == "darwin" else 1024
        return Run(seconds, usage.ru_maxrss * unit / 1e6, json.load(output))


def compare_with_the_loop(lines: Path, *twins: Path) -> None:
    shape = [*COMMAND, "shape", f"--beta={BETA}", f"--kl-target={KL_TARGET}"]
    loop = measure("-c", PLAIN_LOOP, str(lines), str(BETA))
    runs = {"json.loads loop": loop} | {f.name: measure(*shape, str(f)) for f in (lines, *twins)}
    print(f"{'':20}{'seconds':>9}{'speed-up':>10}{'peak MB':>9}")
    for name, run in runs.items():
        if any(run.result[key] != values for key, values in loop.result.items()):
            raise SystemExit(f"{name} disagrees with the loop")
        ratio = loop.seconds / run.seconds
        print(f"{name:20}{run.seconds:9.2f}{ratio:9.1f}x{run.peak_megabytes:9.0f}")


def time_eval(answers: Path, path: Path) -> None:
    """The folder's responses over and over. Neighbours with one reference form a group."""
    lines = [line for file in sorted(answers.glob("*.jsonl")) for line in file.open("rb")]
    rows = [row for row in map(json.loads, lines) if "response" in row]
    repeated = itertools.islice(itertools.cycle(rows), RESPONSES)
    with path.open("w") as file:
        for label, (_, group) in enumerate(itertools.groupby(repeated, lambda row: row["answer"])):
            file.writelines(json.dumps({"prompt_id": label, **row}) + "\n" for row in group)
    flags = ["--column=ground_truth=answer", "--extract=line", "--json"]
    run = measure(*COMMAND, "eval", str(path), *flags)
    count = run.result["all"]["responses"]
    print(f"eval: {count:,} responses in {run.seconds:.1f} s and {run.peak_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--megabytes", type=float, default=1000, help="of the JSON Lines file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lines, parquet = Path(folder, "long.jsonl"), Path(folder, "long.parquet")
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as pool:
            count = pool.submit(write_files, lines, parquet, arguments.megabytes).result()
        sizes = [f"{path.name} {path.stat().st_size / 1e6:.0f} MB" for path in (lines, parquet)]
        print(f"{count} responses: {', '.join(sizes)}")
        compare_with_the_loop(lines, parquet)
        short, sample = Path(folder, "short.jsonl"), SHORT.read_bytes()
        with short.open("wb") as file:
            file.writelines([sample] * (RESPONSES // sample.count(b"\n")))
        compare_with_the_loop(short)
        if arguments.answers:
            time_eval(arguments.answers, Path(folder, "answers.jsonl"))


if __name__ == "__main__":
    main()
