"""How often the report's warnings err on simulated runs.

python -m bench.runs [--seeds 300] [--first-seed 1000]
"""

import argparse
from multiprocessing import Pool

import numpy as np
from tabulate import tabulate

from rlhf_kernels._analysis.data_sets import run_warnings
from tests.support.runs import CASES, FAULTS, as_log, simulate

# Steps, prompts, and for a log the steps from one accuracy to the next.
SIZES = [(10, 128, 0), (20, 32, 0), (100, 4, 0), (100, 32, 0), (400, 16, 0), (1000, 1, 0)]
SIZES += [(30, 32, 1), (101, 64, 10), (500, 2, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="runs of each size and case")
    parser.add_argument("--first-seed", type=int, default=1000, help="tune the rules on lower ones")
    flags = parser.parse_args()
    seeds = range(flags.first_seed, flags.first_seed + flags.seeds)
    table = {"": [" + ".join(case) or "sound" for case in CASES] + ["onset's error, steps"]}
    with Pool() as pool:
        columns = pool.starmap(_errors, [(seeds, *size) for size in SIZES], chunksize=1)
    for (steps, prompts, every), column in zip(SIZES, columns, strict=True):
        table[f"{'log of ' if every else ''}{steps} x {prompts}"] = column
    print("Sound runs that are warned, and ruined ones whose faults are not all named")
    print(tabulate(table, "keys", "github", stralign="right", disable_numparse=True))


def _errors(seeds: range, steps: int, prompts: int, every: int) -> list[str]:
    cells, offsets = [], []
    for case in CASES:
        # Only single responses can show that.
        if every and "broken reward" in case:
            cells.append("")
            continue
        wrong, expected = 0, [FAULTS[fault] for fault in case if fault in FAULTS]
        for seed in seeds:
            columns, onset = simulate(seed, case, steps=steps, prompts=prompts)
            raised = list(run_warnings(as_log(columns, every) if every else columns, "tokens"))
            found = [one for one in raised if any(words in one.text for words in expected)]
            wrong += len(found) < len(expected) if expected else bool(raised)
            offsets += [abs((one.step or 0) - onset) for one in found]
        cells.append(f"{wrong / len(seeds):.1%}")
    return [*cells, f"{np.median(offsets):g}"]


if __name__ == "__main__":
    main()
