"""The benchmark's tables."""

import importlib
from pathlib import Path

from bench import memory, peers_numba, plots, sharing
from bench.results import Results
from bench.rows import FLOOR, NO_FLOOR, ROWS, SWEEP, Row
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._bench import describing, timing
from rlhf_kernels._bench.describing import duration, table
from rlhf_kernels._bench.limit import LIMIT

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- make bench: start -->", "<!-- make bench: end -->"


def _cell(ratio: timing.Ratio) -> str:
    digits = describing.decimals(ratio.median)
    return f"{ratio.median:.{digits}f} ± {ratio.spread:.{digits}f}"


def _row_lines(results: Results, row: Row) -> list[list[str]]:
    counts = results.thread_counts
    ran = [threads for threads in counts if (row.key, threads) in results.samples]
    if not ran:
        return []
    times = [duration(results.seconds(row.key, n)) if n in ran else "" for n in counts]
    lines = [[row.title, "our time", *times, "", ""]]
    for peer, target in row.targets.items():
        ratios = {threads: results.ratio(row.key, threads, peer) for threads in ran}
        found = [ratio.median for ratio in ratios.values()]
        missed = found[0] < (target or 0) or (peer not in NO_FLOOR and min(found) < FLOOR)
        cells = [_cell(ratios[threads]) if threads in ran else "" for threads in counts]
        lines.append(["", peer, *cells, f"{target:g}" if target else "", "**missed**" * missed])
    return lines


def tables(results: Results) -> list[str]:
    """Those of the parts that ran."""
    found = []
    if lines := [line for row in ROWS for line in _row_lines(results, row)]:
        headers = [
            "workload",
            "against",
            *(counted(n, "thread") for n in results.thread_counts),
            "target",
            "",
        ]
        found.append(table(lines, headers))
    if results.busy:
        found.append("`sequence_kl` on all threads against one, in mean wall time (target 0.5):")
        lines = [[str(n), *(f"{x:.2f}" for x in gains)] for n, gains in results.busy.items()]
        headers = ["other processes that spin", *(f"{size:,} tokens" for size in sharing.SIZES)]
        found.append(table(lines, headers))
    if results.interrupt:
        found.append(f"Ctrl-C took at most {results.interrupt:.2f} s to stop a long call.")
    return found


def _sweep_cell(results: Results, size: int, threads: int) -> str:
    share = results.ratio(f"sweep {size}", threads, LIMIT).median
    # On less data, the cost of calling the limit's loop would flatter us.
    suffix = f" ({share:.2f} of the limit)" * (size > 10**7)
    return duration(results.seconds(f"sweep {size}", threads)) + suffix


def machine() -> str:
    packages = map(importlib.import_module, ("numpy", "numba", "torch", "verl", "trl"))
    has_exp = "a" if peers_numba.has_vector_exp() else "no"
    return f"{describing.sentence(describing.machine(*packages))} Numba had {has_exp} vector `exp`."


def publish(results: Results) -> None:
    """Rewrite the generated part of docs/performance.md, and the pictures."""
    plots.stages(results, DOCS / "images" / "stages.png")
    plots.limits(results, DOCS / "images" / "performance.png")
    counts = results.thread_counts
    sweep = [[f"{size:,}", *(_sweep_cell(results, size, n) for n in counts)] for size in SWEEP]
    sections = [
        machine(),
        *tables(results),
        "![Share of the memory limit, and speed by size](images/performance.png)",
        table(sweep, ["`sequence_kl`, tokens", *(counted(n, "thread") for n in counts)]),
        table(memory.peak_lines(), ["call", "extra peak memory"]),
        table(memory.scratch_lines(), ["memory beyond the results", "4M tokens", "43M tokens"]),
    ]
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    generated = "\n\n".join([START, *sections, END])
    page.write_text(before + generated + rest.partition(END)[2], encoding="utf-8")
