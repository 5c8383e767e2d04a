"""Draw the curves of one or more training runs together, each named after its folder.

python examples/plot_runs.py runs/grpo runs/shuffled --out runs/both.png
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

METRICS_FILE = "metrics.jsonl"
TITLES = {
    "accuracy": "Right answers",
    "well_formed": "Well-formed responses",
    "reward": "Mean reward",
    "kl": "KL to the reference, nats per response",
    "beta": "Beta",
    "teacher_kl": "KL to the teacher, nats per token",
    "loss": "Loss",
    "clip_fraction": "Clip fraction",
    "update_kl": "KL of one update, nats per token",
    "objective": "Clipped objective gained by one update",
    "sampler_kl": "Sampler to policy KL, nats per token",
    "rejected": "Tokens rejected",
    "rows": "Rows per rollout",
}


def read_curves(folder: Path) -> dict[str, dict[int, float]]:
    """Each metric's value by step."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for line in (folder / METRICS_FILE).read_text().splitlines():
        metrics = json.loads(line)
        step = metrics.pop("step")
        for name, value in metrics.items():
            curves[name][step] = value
    return curves


def plot_runs(folders: list[Path], out: Path) -> None:
    """Save one panel per metric. Metrics named "panel/line" share a panel."""
    panels: dict[str, dict[str, dict[int, float]]] = defaultdict(dict)
    for folder in folders:
        for name, curve in read_curves(folder).items():
            panel, _, line = name.partition("/")
            shared = len(folders) == 1 or line == "target"
            label = line if shared and line else f"{folder.name} {line}".strip()
            panels[panel][label] = curve

    columns = 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.2 * columns, 3.3 * rows), layout="constrained")
    for index, (panel, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, title=TITLES[panel], xlabel="step")
        for label, curve in lines.items():
            style = "k--" if label == "target" else "-"
            axes.plot(list(curve), list(curve.values()), style, label=label)
        if len(lines) > 1:
            axes.legend(fontsize="small")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(alpha=0.3)
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+", help="the runs' --out folders")
    parser.add_argument("--out", type=Path, default=Path("runs/curves.png"))
    args = parser.parse_args()
    for folder in args.folders:
        if not (folder / METRICS_FILE).is_file():
            parser.error(f"{folder} is not a run's folder: it has no {METRICS_FILE}")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    plot_runs(args.folders, args.out)


if __name__ == "__main__":
    main()
