"""How often the report's warnings err on simulated runs.

python -m bench.runs [--seeds 300]
"""

import argparse

import numpy as np

from rlhf_kernels._analysis.trend_warnings import trend_warnings
from tests.support.runs import CASES, FAULTS, simulate

# The rules were tuned on lower seeds.
FIRST_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="runs of each size and case")
    seeds = parser.parse_args().seeds
    print("steps x prompts, case: runs that are missed, or warned in vain; the onset's error")
    for steps, prompts in ((10, 128), (20, 32), (100, 4), (100, 32), (1000, 1), (400, 16)):
        for faults in CASES:
            wrong, errors = 0, []
            for seed in range(FIRST_SEED, FIRST_SEED + seeds):
                run = simulate(seed, faults, steps=steps, prompts=prompts)
                raised = list(trend_warnings(run.columns, "tokens"))
                found = [one for one in raised if any(FAULTS[f] in one.text for f in faults)]
                wrong += len(found) < len(faults) if faults else bool(raised)
                errors += [abs((one.step or 0) - run.onset) / steps for one in found]
            late = "{:.1%} of the run, {:.1%} at the 90th percentile"
            error = late.format(*np.percentile(errors, [50, 90])) if errors else ""
            case = " + ".join(faults) or "sound"
            print(f"{steps:>4} x {prompts:<4}{case:<28}{wrong / seeds:>6.1%}  {error}", flush=True)


if __name__ == "__main__":
    main()
