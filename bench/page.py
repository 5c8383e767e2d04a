"""Fills the tables of docs/performance.md from the data files: `python -m bench.page`."""

import argparse
import json
from pathlib import Path
from typing import Any

from rlhf_kernels._bench import describing
from rlhf_kernels._bench.describing import duration, ratio, table
from rlhf_kernels._bench.limit import LIMIT

RESULTS = Path(__file__).with_name("results")
PATH = Path(__file__).parents[1] / "docs" / "performance.md"

# The rows that are timed once a step beside these contenders, with their titles.
STAGES = {
    "int64": "KL of 8,192 padded responses",
    "ppo_padded": "KL penalty and GAE, 1,024 responses",
    "backward": "Clipped loss with backward, 4,096 responses",
    "logits": "Log-probs and entropy of 512 tokens",
}
SIDES = {"torch": "PyTorch", "torch.compile": "torch.compile", "ours": "rlhf-kernels"}

# The rows of the kernels' table.
_SHOWN = """k1 token_kl bool lists ppo groups loss logits small_kl_1 small_backward_8 batch_span
    batch_mean"""
# What a row may be timed against that is neither a peer nor a limit.
_OUR_OWN = {"bfloat16"}


def _read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def _by(key: str, records: list[Any]) -> dict[str, Any]:
    """The first of each, which for a kernel is the one on the most threads."""
    return {record[key]: record for record in reversed(records)}


def _machine() -> str:
    return describing.sentence(_read("kernels")["machine"])


def _stages() -> str:
    rows, lines = _by("key", _read("kernels")["rows"]), []
    for key, title in STAGES.items():
        times = rows[key]["idle_seconds"]
        lines.append([title, *(duration(times[x]) if x in times else "" for x in SIDES)])
    return table(lines, ["stage", *SIDES.values()])


def _trainers() -> str:
    data, step = _read("trainers"), _by("figure", _read("trl_step")["step"])
    verl, loops = _by("step", data["verl"]), _by("micro_batch", data["openrlhf"])
    trl = {
        f"{side}_{name}": step[name][f"{side}s"]
        for side in ("their", "our")
        for name in ("seconds", "megabytes")
    }
    records = {
        "verl's driver, a GRPO step": verl["GRPO"],
        "verl's driver, a PPO step": verl["PPO"],
        "OpenRLHF, returns of one response": loops["returns, 1 x 2,500"],
        "OpenRLHF, GAE of one response": loops["GAE, 1 x 2,500"],
        "TRL, a whole GRPO step": trl,
    }
    lines = []
    for title, x in records.items():
        memory = ""
        if "our_megabytes" in x:
            memory = f"{x['their_megabytes']:,.0f} MB to {x['our_megabytes']:,.0f} MB"
        lines.append([title, duration(x["their_seconds"]), duration(x["our_seconds"]), memory])
    return table(lines, ["work", "alone", "with the adapter", "peak memory"])


def _heads() -> str:
    data, peers = _read("heads"), ["bare product", "full logits", "TRL"]
    speed, memory = _by("workload", data["speed"]), _by("workload", data["memory"])
    lines = []
    for title in ("forward", "with backward", "frozen weight"):
        row = speed[f"{title}, 576 x 49,152"]
        lines.append([title, duration(row["seconds"]), *(ratio(row["against"][x]) for x in peers)])
    ours, *others = (
        f"{memory[x]['megabytes']:,.0f} MB" for x in ("a head", "full logits", "TRL's head")
    )
    lines.append(["memory beyond the gradients", ours, "", *others])
    return table(lines, ["`log_probs_and_entropy`", "`Head`", *peers])


def _kernels() -> str:
    rows, lines = _by("key", _read("kernels")["rows"]), []
    for row in map(rows.__getitem__, _SHOWN.split()):
        ratios = {name: x["ratio"] for name, x in row["against"].items() if name not in _OUR_OWN}
        limit = ratio(ratios.pop(LIMIT)) if LIMIT in ratios else ""
        peer = min(ratios, key=ratios.__getitem__)
        lines.append(
            [row["workload"], duration(row["seconds"]), limit, f"{peer} {ratio(ratios[peer])}"]
        )
    shown = table(lines, ["workload", "time", LIMIT, "fastest peer"])
    missed = sum("missed" in row for row in rows.values())
    return f"{shown}\n\nOf all {len(rows)} workloads, {missed} miss one of their targets."


def _files() -> str:
    lines = [
        [
            f"`{x['file']}`: {x['responses']:,} responses, {x['bytes'] / 1e6:,.0f} MB",
            duration(x["seconds"]),
            ratio(x["loop_seconds"] / x["seconds"]),
            f"{x['megabytes']:.0f} MB",
        ]
        for x in _read("files")["shape"]
    ]
    return table(lines, ["file", "`shape`", "`json.loads` loop", "peak memory"])


def _grading() -> str:
    lines = [
        [
            x["file"].removesuffix(".jsonl"),
            f"{x['labelled_right']:,} of {x['responses']:,}",
            *(f"{x[f'our_{way}']} ({x[f'their_{way}']})" for way in ("rejected", "accepted")),
            ratio(x["their_microseconds"] / x["our_microseconds"]) if "timed_pairs" in x else "",
        ]
        for x in _read("grading").get("labelled", [])
    ]
    return table(lines, ["responses", "labelled right", "rejected", "accepted", "faster by"])


_PARTS = (_machine, _stages, _trainers, _heads, _kernels, _files, _grading)


def filled() -> str:
    """The page, with each part of `_PARTS` written anew between its two comments."""
    text = PATH.read_text(encoding="utf-8")
    for part in _PARTS:
        start, end = f"<!--{part.__name__[1:]}-->", "<!--end-->"
        before, after = text.split(start)
        text = f"{before}{start}\n\n{part()}\n\n{after[after.index(end) :]}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page would change")
    if not parser.parse_args().check:
        PATH.write_text(filled(), encoding="utf-8")
    elif filled() != PATH.read_text(encoding="utf-8"):
        raise SystemExit(f"{PATH.name} differs from the data files: run python -m bench.page")


if __name__ == "__main__":
    main()
