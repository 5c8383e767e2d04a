"""Which of verl's functions we replace."""

from __future__ import annotations

import importlib
from pathlib import Path

from rlhf_kernels.integrations._swapping import Adapter, Swap


def _swaps() -> list[Swap]:
    # These import torch, as verl has by now.
    from rlhf_kernels.integrations.verl import (
        _correction,
        _estimators,
        _metrics,
        _penalty,
        _rows,
        _unpadded,
    )

    algorithms, registry = "verl.trainer.ppo.core_algos", "ADV_ESTIMATOR_REGISTRY"
    correction, padding = "verl.trainer.ppo.rollout_corr_helper", "verl.workers.utils.padding"
    v1_trainer, selects = "verl.trainer.ppo.v1.trainer_base", ("DataProto.select_idxs",)
    return [
        *(Swap(algorithms, ours, registry=registry) for ours in _estimators.REGISTERED),
        Swap("verl.trainer.ppo.ray_trainer", _penalty.apply_kl_penalty),
        Swap(
            "verl.trainer.ppo.v1.utils",
            _estimators.compute_advantage_for_multi_trajectories,
            delegates=True,
            methods=selects,
        ),
        Swap(correction, _correction.compute_offpolicy_metrics),
        Swap(correction, _correction.compute_rollout_correction_and_rejection_mask),
        Swap(algorithms, _metrics.agg_loss, delegates=True),
        Swap("verl.utils.debug.metrics", _metrics.calculate_debug_metrics),
        Swap("verl.trainer.ppo.metric_utils", _metrics.compute_data_metrics, delegates=True),
        Swap("verl.utils.seqlen_balancing", _rows.get_seqlen_balanced_partitions, delegates=True),
        Swap(padding, _rows.response_from_nested),
        Swap(padding, _rows.response_to_nested),
        Swap(v1_trainer, _unpadded.to_padded_tensor, owner="TensorDict", delegates=True),
        *(
            Swap(v1_trainer, _unpadded.run_stage, owner="PPOTrainer", around=stage, methods=selects)
            for stage in ("_compute_old_log_prob", "_compute_advantage", "_compute_metrics")
        ),
    ]


ADAPTER = Adapter("verl", _swaps, Path(__file__).with_name("tested.json"))


def install() -> None:
    """Put our kernels behind the work of verl's driver, in this process.

    It imports no trainer: each of verl's modules is patched when it is loaded, or at once if it
    already is. A function whose code we have not tested is left alone, with a line in the log. A
    second call does nothing.

    Raises:
        ImportError: verl, or something that it needs, is missing.
    """
    try:
        importlib.import_module("verl")  # which may itself call install()
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the verl adapter needs verl and its dependencies, but {error.name} is missing: "
            f"pip install verl=={ADAPTER.tested['version']}"
        ) from error
    ADAPTER.install()


def uninstall() -> None:
    """Give verl its own functions back. It does nothing if the adapter is not installed."""
    ADAPTER.uninstall()
