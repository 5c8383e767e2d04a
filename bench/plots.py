"""The pictures of the README and the performance page."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.page import SIDES, STAGES
from bench.rows import ROWS, SWEEP
from bench.samples import Results
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._bench.describing import duration
from rlhf_kernels._bench.limit import LIMIT

_COLOURS = {"torch": "#b8bcc4", "torch.compile": "#7d8491", "ours": "#d9480f"}


def stages(results: Results, path: Path) -> None:
    """Each stage's time when it is called once a step."""
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(2, 2).flat, STAGES.items(), strict=True):
        sides, seconds = zip(*results.idle[key].items(), strict=True)
        names, colours = [SIDES[side] for side in sides], [_COLOURS[side] for side in sides]
        axes.bar_label(axes.barh(names, seconds, color=colours), map(duration, seconds), padding=3)
        axes.set_title(title, loc="left", size=10, weight="bold")
        axes.set(xticks=[], xlim=(0, 1.25 * max(seconds)), ylim=(len(SIDES) - 0.5, -0.5))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    figure.savefig(path, dpi=110)


def limits(results: Results, path: Path) -> None:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    bars, sweep = figure.subplots(1, 2, width_ratios=[1, 1.1])
    rows = [row for row in ROWS if row.targets.get(LIMIT) and not row.simd]
    for at, threads in enumerate(results.thread_counts):
        shares = [results.ratio(row.key, threads, LIMIT).median for row in rows]
        places = [i + 0.4 * at - 0.2 for i in range(len(rows))]
        bars.barh(places, shares, 0.38, label=counted(threads, "thread"))
        speeds = [size / results.seconds(f"sweep {size}", threads) / 1e9 for size in SWEEP]
        sweep.semilogx(SWEEP, speeds, "o-", label=counted(threads, "thread"))
    bars.plot([row.targets[LIMIT] for row in rows], range(len(rows)), "k|", ms=22, label="target")
    bars.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    bars.set(title="Share of the memory limit", ylim=(len(rows) - 0.4, -0.6))
    sweep.set(title="sequence_kl by size", xlabel="tokens", ylabel="billion tokens a second")
    sweep.set_ylim(bottom=0)
    figure.legend(*bars.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)
