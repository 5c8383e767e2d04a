"""The benchmark's tables and plot."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from bench import memory, peers_numba, sharing
from bench.rows import FLOOR, NO_FLOOR, ROWS, SWEEP, Row
from rlhf_kernels._bench import describing, timing
from rlhf_kernels._bench.describing import counted, duration, table
from rlhf_kernels._bench.limit import LIMIT

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- make bench: start -->", "<!-- make bench: end -->"


@dataclass
class Results:
    # (row, threads) -> contender -> its times
    samples: dict[tuple[str, int], dict[str, timing.Samples]] = field(default_factory=dict)
    busy: dict[int, list[float]] = field(default_factory=dict)  # by the count of other processes
    interrupt: float | None = None

    @property
    def thread_counts(self) -> list[int]:
        return sorted({threads for _, threads in self.samples}, reverse=True)

    def seconds(self, key: str, threads: int) -> float:
        return timing.median(self.samples[key, threads]["ours"])

    def ratio(self, key: str, threads: int, peer: str) -> timing.Ratio:
        ours, theirs = (self.samples[key, threads][name] for name in ("ours", peer))
        return timing.ratio(ours, theirs) if peer == "bfloat16" else timing.ratio(theirs, ours)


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
        headers = ["workload", "against", *map(counted, results.thread_counts), "target", ""]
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


def _plot(results: Results) -> None:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    bars, sweep = figure.subplots(1, 2, width_ratios=[1, 1.1])
    rows = [row for row in ROWS if row.targets.get(LIMIT) and not row.simd]
    for at, threads in enumerate(results.thread_counts):
        shares = [results.ratio(row.key, threads, LIMIT).median for row in rows]
        places = [i + 0.4 * at - 0.2 for i in range(len(rows))]
        bars.barh(places, shares, 0.38, label=counted(threads))
        speeds = [size / results.seconds(f"sweep {size}", threads) / 1e9 for size in SWEEP]
        sweep.semilogx(SWEEP, speeds, "o-", label=counted(threads))
    bars.plot([row.targets[LIMIT] for row in rows], range(len(rows)), "k|", ms=22, label="target")
    bars.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    bars.set(title="Share of the memory limit", ylim=(len(rows) - 0.4, -0.6))
    sweep.set(title="sequence_kl by size", xlabel="tokens", ylabel="billion tokens a second")
    sweep.set_ylim(bottom=0)
    figure.legend(*bars.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(DOCS / "images" / "performance.png", dpi=100)


def machine() -> str:
    packages = map(importlib.import_module, ("numpy", "numba", "torch", "verl", "trl"))
    has_exp = "a" if peers_numba.has_vector_exp() else "no"
    return f"{describing.sentence(describing.machine(*packages))} Numba had {has_exp} vector `exp`."


def publish(results: Results) -> None:
    """Rewrite the generated part of docs/performance.md, and its plot."""
    _plot(results)
    counts = results.thread_counts
    sweep = [[f"{size:,}", *(_sweep_cell(results, size, n) for n in counts)] for size in SWEEP]
    sections = [
        machine(),
        *tables(results),
        "![Share of the memory limit, and speed by size](images/performance.png)",
        table(sweep, ["`sequence_kl`, tokens", *map(counted, counts)]),
        table(memory.peak_lines(), ["call", "extra peak memory"]),
        table(memory.scratch_lines(), ["memory beyond the results", "4M tokens", "43M tokens"]),
    ]
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    generated = "\n\n".join([START, *sections, END])
    page.write_text(before + generated + rest.partition(END)[2], encoding="utf-8")
