"""The benchmark's results: as data, as a printout, and as the performance page's table."""

import importlib
import json
import re
from pathlib import Path
from typing import Any

from bench import memory, peers_numba, plots, sharing
from bench.results import Results
from bench.rows import FLOOR, IDLE_CEILING, NO_FLOOR, ROWS, SWEEP, Row
from rlhf_kernels._bench import describing
from rlhf_kernels._bench.describing import duration, table
from rlhf_kernels._bench.limit import LIMIT

DATA, DOCS = Path(__file__).with_name("results.json"), Path(__file__).parents[1] / "docs"
START, END = "<!-- make bench: start -->", "<!-- make bench: end -->"
# The rows of the performance page. It also shows any other that misses a target.
SHOWN = """k1 short int64 bool token_kl lists ppo ppo_undiscounted ppo_padded whiten groups loss
    backward logits logits_backward small_kl_8 small_kl_1 small_backward_8 small_backward_1
    agent_mismatch agent_rejection_token from_padded batch_completion batch_span batch_mean
    batch_plan"""

Record = dict[str, Any]


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _record(results: Results, row: Row, threads: int, has_targets: bool) -> Record:
    record: Record = {"key": row.key, "workload": row.title, "threads": threads}
    record["seconds"] = _rounded(results.seconds(row.key, threads))
    if has_targets and row.key in results.idle:
        record["idle_seconds"] = _rounded(results.idle[row.key])
    record["against"] = {}
    for peer, target in row.targets.items():
        ratio, spread = map(_rounded, results.ratio(row.key, threads, peer))
        record["against"][peer] = {"ratio": ratio, "spread": spread}
        if has_targets and (target or peer not in NO_FLOOR):
            record["against"][peer]["target"] = target or FLOOR
    return record


def _records(results: Results) -> list[Record]:
    """Targets hold on the most threads that a row runs on."""
    records = []
    for row in ROWS:
        ran = [
            threads for threads in results.thread_counts if (row.key, threads) in results.samples
        ]
        records += [_record(results, row, threads, threads == ran[0]) for threads in ran]
    return records


def _misses(record: Record) -> list[str]:
    missed = [
        f"{peer} {found['ratio']:.3g}, not {found['target']:g}"
        for peer, found in record["against"].items()
        if found["ratio"] < found.get("target", 0)
    ]
    if (slowdown := record.get("idle_seconds", 0) / record["seconds"]) > IDLE_CEILING:
        missed.append(f"after idle {slowdown:.1f} times as long, not {IDLE_CEILING:g}")
    return missed


def _line(record: Record, *, all_peers: bool) -> list[str]:
    ratios = {peer: found["ratio"] for peer, found in record["against"].items()}
    limit = f"{ratios.pop(LIMIT):.2f}" if LIMIT in ratios else ""
    peers = sorted(ratios, key=ratios.__getitem__)
    if not all_peers:
        peers = [peer for peer in peers if peer not in {*NO_FLOOR, "bfloat16"}][:1]
    return [
        record["workload"],
        duration(record["seconds"]),
        duration(record["idle_seconds"]) if "idle_seconds" in record else "",
        limit,
        ", ".join(f"{peer} {ratios[peer]:.{describing.decimals(ratios[peer])}f}" for peer in peers),
        "; ".join(_misses(record)),
    ]


_HEADERS = ["workload", "our time", "after idle", "memory limit", "fastest peer", "missed"]


def _sharing(results: Results) -> Record:
    return {
        "gain_from_threads_beside_spinning_processes": [
            {"processes": processes, "tokens": size, "gain": _rounded(gain)}
            for processes, gains in results.busy.items()
            for size, gain in zip(sharing.SIZES, gains, strict=True)
        ],
        "slowest_interrupt_seconds": results.interrupt and _rounded(results.interrupt),
        "import_time_over_numpys": results.import_ratio and _rounded(results.import_ratio),
    }


def printout(results: Results) -> str:
    """All that ran."""
    lines = [[str(x["threads"]), *_line(x, all_peers=True)] for x in _records(results)]
    others = [f"{name}: {value}" for name, value in _sharing(results).items() if value]
    return "\n".join([table(lines, ["threads", *_HEADERS[:4], "peers", "missed"]), *others])


def machine() -> Record:
    packages = map(importlib.import_module, ("numpy", "numba", "torch", "verl", "trl"))
    return describing.machine(*packages) | {"numba_has_vector_exp": peers_numba.has_vector_exp()}


def publish(results: Results) -> None:
    """Rewrite results.json, the pictures, and the table in docs/performance.md."""
    plots.stages(results, DOCS / "images" / "stages.png")
    plots.limits(results, DOCS / "images" / "performance.png")
    sweep = [
        {"tokens": size, "threads": n, "seconds": _rounded(results.seconds(f"sweep {size}", n))}
        for size in SWEEP
        for n in results.thread_counts
    ]
    data = {
        "machine": machine(),
        "rows": _records(results),
        "sequence_kl_by_size": sweep,
        **_sharing(results),
        "extra_peak_megabytes": memory.peaks(),
        "megabytes_beyond_the_results": memory.scratch(),
    }
    # One line for each innermost object, so that a diff can be read.
    text = re.sub(r"{[^{}]*}", lambda x: " ".join(x[0].split()), json.dumps(data, indent=1))
    DATA.write_text(text + "\n", encoding="utf-8")
    _write_page(data)


def _write_page(data: Record) -> None:
    threads = data["machine"]["threads"]
    lines = [
        _line(record, all_peers=False)
        for record in data["rows"]
        if (record["key"] in SHOWN.split() and record["threads"] == threads) or _misses(record)
    ]
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    parts = [START, describing.sentence(data["machine"]), table(lines, _HEADERS), END]
    page.write_text(before + "\n\n".join(parts) + rest.partition(END)[2], encoding="utf-8")
