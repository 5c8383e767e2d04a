"""Time `rlhf-kernels shape` on large files against a `json.loads` loop, and `rlhf-kernels eval`.

FOLDER holds JSON Lines files whose rows have `response` and `answer`, for `eval` to grade.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from bench import publishing
from bench.publishing import Record
from rlhf_kernels._bench import describing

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


def write_files(lines: Path, parquet: Path, megabytes: float) -> None:
    """Write the same float32 log-probs both ways, with log-normal lengths."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    tokens = pa.list_(pa.float32())
    schema = pa.schema(
        {"reward": pa.float64(), "log_probs_policy": tokens, "log_probs_reference": tokens}
    )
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


def write_apart(write: Callable[..., None], *arguments: object) -> None:
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, *arguments).result()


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


def compare_with_the_loop(lines: Path, *twins: Path) -> list[Record]:
    shape = [*COMMAND, "shape", f"--beta={BETA}", f"--kl-target={KL_TARGET}"]
    loop = measure("-c", PLAIN_LOOP, str(lines), str(BETA))
    records = []
    for file in (lines, *twins):
        run = measure(*shape, str(file))
        if any(run.result[key] != values for key, values in loop.result.items()):
            raise SystemExit(f"{file.name} disagrees with the loop")
        records.append(
            {
                "file": file.name,
                "bytes": file.stat().st_size,
                "responses": len(run.result["shaped_rewards"]),
                "loop_seconds": loop.seconds,
                "seconds": run.seconds,
                "megabytes": run.peak_megabytes,
            }
        )
    return records


def write_answers(answers: Path, path: Path) -> None:
    """The folder's responses over and over. Neighbours with one reference form a group."""
    lines = [line for file in sorted(answers.glob("*.jsonl")) for line in file.open("rb")]
    rows = [row for row in map(json.loads, lines) if "response" in row]
    repeated = itertools.islice(itertools.cycle(rows), RESPONSES)
    with path.open("w") as file:
        for label, (_, group) in enumerate(itertools.groupby(repeated, lambda row: row["answer"])):
            file.writelines(json.dumps({"prompt_id": label, **row}) + "\n" for row in group)


def time_eval(path: Path) -> Record:
    flags = ["--column=ground_truth=answer", "--json"]
    run = measure(*COMMAND, "eval", str(path), *flags)
    count = run.result["all"]["responses"]
    return {"responses": count, "seconds": run.seconds, "megabytes": run.peak_megabytes}


def main() -> None:
    parser = publishing.parser(__doc__)
    parser.add_argument("answers", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--megabytes", type=float, default=1000, help="of the JSON Lines file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lines, parquet = Path(folder, "long.jsonl"), Path(folder, "long.parquet")
        write_apart(write_files, lines, parquet, arguments.megabytes)
        tables = {"shape": compare_with_the_loop(lines, parquet)}
        short, sample = Path(folder, "short.jsonl"), SHORT.read_bytes()
        with short.open("wb") as file:
            file.writelines([sample] * (RESPONSES // sample.count(b"\n")))
        tables["shape"] += compare_with_the_loop(short)
        if arguments.answers:
            write_apart(write_answers, arguments.answers, graded := Path(folder, "answers.jsonl"))
            tables["eval"] = [time_eval(graded)]
    publishing.show("files", describing.machine(), tables, publish=arguments.publish)


if __name__ == "__main__":
    main()
