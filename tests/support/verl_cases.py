"""The steps on which verl with the adapter must agree with verl alone."""

from itertools import product

import torch

from tests.support.trainer_batches import generated, real

ESTIMATORS = (
    "gae",
    "grpo",
    "rloo",
    "reinforce_plus_plus",
    "reinforce_plus_plus_baseline",
    "remax",
    "opo",
    "grpo_vectorized",
    "rloo_vectorized",
)
PENALTIES = ("kl", "k1", "abs", "mse", "k2", "low_var_kl", "k3", "k1+", "k3+", "low_var_kl+")


def changed(seed, **changes):
    tensors, uids = generated(seed)
    return {**tensors, **{name: change(tensors[name]) for name, change in changes.items()}}, uids


def sliced(mask):
    """As verl cuts the response's mask from the whole sequence's."""
    return torch.cat([torch.ones_like(mask), mask], dim=1)[:, -mask.shape[1] :]


BATCHES = {
    "real": real,
    "holes": lambda: generated(0),
    "long": lambda: generated(1, width=700),
    "float64": lambda: generated(2, dtype=torch.float64),
    "float-mask": lambda: changed(3, response_mask=torch.Tensor.float),
    "sliced-mask": lambda: changed(4, response_mask=sliced),
    "dense-scores": lambda: changed(5, token_level_scores=lambda x: x + x.cumsum(1).sin()),
}

CASES = {}
for batch, estimator, trainer in product(BATCHES, ESTIMATORS, ("legacy", "v1")):
    CASES[f"{batch}-{estimator}-{trainer}"] = batch, estimator, {"trainer": trainer}
for batch, penalty in product(("real", "holes", "float64"), PENALTIES):
    CASES[f"{batch}-gae-{penalty}"] = batch, "gae", {"penalty": penalty}
for estimator in ESTIMATORS:
    CASES[f"holes-{estimator}-beta-0"] = "holes", estimator, {"beta": 0.0, "gamma": 1.0}
    CASES[f"holes-{estimator}-no-penalty"] = "holes", estimator, {"penalty": None}
CASES["holes-dr-grpo"] = "holes", "grpo", {"norm": False}
