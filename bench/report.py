"""The kernels' results, held to their targets: as a printout, a data file and pictures."""

import importlib

from bench import memory, page, peers_numba, plots, publishing, sharing
from bench.publishing import Record
from bench.rows import FLOOR, IDLE_CEILING, NO_FLOOR, ROWS, SWEEP, Row
from bench.samples import Results
from rlhf_kernels._bench import describing
from rlhf_kernels._bench.describing import duration, table


def _record(results: Results, row: Row, threads: int, has_targets: bool) -> Record:
    seconds = results.seconds(row.key, threads)
    record: Record = {"key": row.key, "workload": row.title, "threads": threads, "seconds": seconds}
    against = {peer: results.ratio(row.key, threads, peer) for peer in row.targets}
    record["against"] = {peer: {"ratio": x, "spread": y} for peer, (x, y) in against.items()}
    if not has_targets:
        return record
    missed = []
    for peer, found in record["against"].items():
        if row.targets[peer] or peer not in NO_FLOOR:
            found["target"] = row.targets[peer] or FLOOR
            if found["ratio"] < found["target"]:
                missed.append(f"{peer} {found['ratio']:.3g}, not {found['target']:g}")
    if row.key in results.idle:
        record["idle_seconds"] = results.idle[row.key]
        if (slowdown := results.idle[row.key]["ours"] / seconds) > IDLE_CEILING:
            missed.append(f"after idle {slowdown:.2f} times as long, not {IDLE_CEILING:g}")
    if missed:
        record["missed"] = "; ".join(missed)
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


def _line(record: Record) -> list[str]:
    ratios = sorted((found["ratio"], peer) for peer, found in record["against"].items())
    return [
        str(record["threads"]),
        record["workload"],
        duration(record["seconds"]),
        duration(record["idle_seconds"]["ours"]) if "idle_seconds" in record else "",
        ", ".join(f"{peer} {describing.ratio(ratio)}" for ratio, peer in ratios),
        record.get("missed", ""),
    ]


def _sharing(results: Results) -> Record:
    return {
        "gain_from_threads_beside_spinning_processes": [
            {"processes": processes, "tokens": size, "gain": gain}
            for processes, gains in results.busy.items()
            for size, gain in zip(sharing.SIZES, gains, strict=True)
        ],
        "slowest_interrupt_seconds": results.interrupt,
        "import_time_over_numpys": results.import_ratio,
    }


def printout(results: Results) -> str:
    """All that ran."""
    headers = ["threads", "workload", "our time", "after idle", "against", "missed"]
    others = [f"{name}: {value}" for name, value in _sharing(results).items() if value]
    return "\n".join([table(list(map(_line, _records(results))), headers), *others])


def machine() -> Record:
    packages = map(importlib.import_module, ("numpy", "numba", "torch", "verl", "trl"))
    return describing.machine(*packages) | {"numba_has_vector_exp": peers_numba.has_vector_exp()}


def publish(results: Results) -> None:
    plots.stages(results, page.PATH.parent / "images" / "stages.png")
    plots.limits(results, page.PATH.parent / "images" / "performance.png")
    sweep = [
        {"tokens": size, "threads": n, "seconds": results.seconds(f"sweep {size}", n)}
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
    publishing.save("kernels", data)
