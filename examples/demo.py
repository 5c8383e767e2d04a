"""KL-shaped rewards and the next beta, for 256 real rollouts: `make demo`."""

from pathlib import Path
from textwrap import shorten

from tabulate import tabulate

import rlhf_kernels as rk

BETA, KL_TARGET, SHOWN = 0.1, 0.2, 8


def main() -> None:
    batch = rk.read_rollouts(Path(__file__).with_name("sentiment.jsonl"))
    result = rk.adaptive_kl_penalized_reward(
        batch["reward"], batch["log_probs_policy"], batch["log_probs_reference"], BETA, KL_TARGET
    )
    texts = map(str.__add__, batch["prompt"], batch["response"])
    table = {
        "rollout": [shorten(text, 44, placeholder=" ...") for text in texts][:SHOWN],
        "reward": batch["reward"][:SHOWN],
        "KL": result["per_response_kl"][:SHOWN],
        "shaped reward": result["shaped_rewards"][:SHOWN],
    }
    print(
        f"\nThe first {SHOWN} of {len(batch['reward'])} rollouts. Each loses {BETA} times its KL.\n"
    )
    print(tabulate(table, "keys", floatfmt=".2f"))
    print(f"\nmean_kl       {result['mean_kl']}  (the target is {KL_TARGET})")
    print(f"updated_beta  {result['updated_beta']}  (it was {BETA})")


if __name__ == "__main__":
    main()
