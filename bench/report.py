"""The benchmark's tables and plot."""

import importlib.metadata
import platform
from pathlib import Path

import cpuinfo
from matplotlib.figure import Figure
from tabulate import tabulate

import rlhf_kernels as rk
from bench.memory import extra_megabytes
from bench.rows import FLOOR, ROWS, SWEEP

# (row, threads, contender) -> seconds
Times = dict[tuple[str, int, str], float]

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- make bench: start -->", "<!-- make bench: end -->"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms"


def _thread_counts(times: Times) -> list[int]:
    return sorted({threads for _, threads, _ in times}, reverse=True)


def _heading(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def _ratio(times: Times, key: str, threads: int, peer: str) -> float | None:
    ours, theirs = times.get((key, threads, "ours")), times.get((key, threads, peer))
    if ours is None or theirs is None:
        return None
    return ours / theirs if peer == "bfloat16" else theirs / ours


def ratio_table(times: Times) -> str:
    counts, lines = _thread_counts(times), []
    for row in ROWS:
        ours = [times.get((row.key, threads, "ours")) for threads in counts]
        if not any(ours):
            continue
        lines.append([row.title, "our time", *(_duration(t) if t else "" for t in ours), "", ""])
        for peer, target in row.targets.items():
            ratios = [_ratio(times, row.key, threads, peer) for threads in counts]
            found = [ratio for ratio in ratios if ratio]
            if not found:
                continue
            missed = found[0] < (target or 0) or ("limit" not in peer and min(found) < FLOOR)
            cells = ["" if r is None else f"{r:.0f}" if r > 20 else f"{r:.2f}" for r in ratios]
            lines.append(["", peer, *cells, f"{target:g}" if target else "", "**missed**" * missed])
    headers = ["workload", "against", *map(_heading, counts), "target", ""]
    return str(tabulate(lines, headers, "github", disable_numparse=True))


def _sweep_cell(times: Times, size: int, threads: int) -> str:
    ours, limit = (times[f"sweep {size}", threads, who] for who in ("ours", "limit"))
    # On less data, the cost of calling the limit's loop would flatter us.
    return _duration(ours) + f" ({limit / ours:.2f} of the limit)" * (size > 10**7)


def _plot(times: Times) -> None:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    bars, sweep = figure.subplots(1, 2, width_ratios=[1, 1.1])
    rows, counts = [row for row in ROWS if "limit" in row.targets], _thread_counts(times)
    for at, threads in enumerate(counts):
        shares = [_ratio(times, row.key, threads, "limit") or 0 for row in rows]
        places = [i + 0.4 * at - 0.2 for i in range(len(rows))]
        bars.barh(places, shares, 0.38, label=_heading(threads))
        speeds = [size / times[f"sweep {size}", threads, "ours"] / 1e9 for size in SWEEP]
        sweep.semilogx(SWEEP, speeds, "o-", label=_heading(threads))
    bars.plot([row.targets["limit"] for row in rows], range(len(rows)), "k|", ms=22, label="target")
    bars.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    bars.set(title="Share of the memory limit", ylim=(len(rows) - 0.4, -0.6))
    sweep.set(title="sequence_kl by size", xlabel="tokens", ylabel="billion tokens a second")
    sweep.set_ylim(bottom=0)
    figure.legend(*bars.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(DOCS / "images" / "performance.png", dpi=100)


def publish(times: Times) -> None:
    """Rewrite the generated part of docs/performance.md, and its plot."""
    _plot(times)
    counts = _thread_counts(times)
    packages = ("numpy", "numba", "torch", "verl", "trl")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    cpu = cpuinfo.get_cpu_info()
    sweep = [
        [f"{size:,}", *(_sweep_cell(times, size, threads) for threads in counts)] for size in SWEEP
    ]
    memory = [[name, f"{megabytes:,.1f} MB"] for name, megabytes in extra_megabytes().items()]
    sections = [
        f"{cpu['brand_raw']} (family {cpu.get('family', 'unknown')}), {cpu['count']} cores, "
        f"{rk.build_info()['simd']}; Python {platform.python_version()}, {versions}.",
        ratio_table(times),
        "![Share of the memory limit, and speed by size](images/performance.png)",
        tabulate(
            sweep,
            ["`sequence_kl`, tokens", *map(_heading, counts)],
            "github",
            disable_numparse=True,
        ),
        tabulate(memory, ["call", "extra peak memory"], "github"),
    ]
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    generated = "\n\n".join([START, *sections, END])
    page.write_text(before + generated + rest.partition(END)[2], encoding="utf-8")
