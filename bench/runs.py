"""How often the report's warnings err on simulated runs.

A figure is the share of sound runs that are warned, or of ruined ones whose faults are not all
named. A prompt has 8 responses. Sound runs learn, with noise that lingers from step to step; in
steep ones, length grows 4 to 8 times and entropy falls 5 to 20 times as they do. A fault begins
between 2% and 95% of the run, and ends its learning.
"""

from multiprocessing import Pool

import numpy as np

from bench import publishing
from rlhf_kernels._analysis.data_sets import run_warnings
from rlhf_kernels._bench import describing
from tests.support.runs import CASES, FAULTS, as_log, simulate

# Steps, prompts, and for a log the steps from one accuracy to the next.
SIZES = [(10, 128, 0), (20, 32, 0), (100, 4, 0), (100, 32, 0), (400, 16, 0), (1000, 1, 0)]
SIZES += [(30, 32, 1), (101, 64, 10), (500, 2, 1)]


def main() -> None:
    parser = publishing.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="runs of each size and case")
    parser.add_argument("--first-seed", type=int, default=1000, help="tune the rules on lower ones")
    flags = parser.parse_args()
    seeds = range(flags.first_seed, flags.first_seed + flags.seeds)
    with Pool() as pool:
        records = pool.starmap(_errors, [(seeds, *size) for size in SIZES], chunksize=1)
    publishing.show("runs", describing.machine(np), {"errors": records}, publish=flags.publish)


def _errors(seeds: range, steps: int, prompts: int, every: int) -> publishing.Record:
    record: publishing.Record = {"steps": steps, "prompts": prompts, "log_accuracy_every": every}
    offsets = []
    for case in CASES:
        # Only single responses can show that.
        if every and "broken reward" in case:
            continue
        wrong, expected = 0, [FAULTS[fault] for fault in case if fault in FAULTS]
        for seed in seeds:
            columns, onset = simulate(seed, case, steps=steps, prompts=prompts)
            raised = list(run_warnings(as_log(columns, every) if every else columns, "tokens"))
            found = [one for one in raised if any(words in one.text for words in expected)]
            wrong += len(found) < len(expected) if expected else bool(raised)
            offsets += [abs((one.step or 0) - onset) for one in found]
        record[" + ".join(case) or "sound"] = wrong / len(seeds)
    return record | {"median_onset_error": float(np.median(offsets))}


if __name__ == "__main__":
    main()
