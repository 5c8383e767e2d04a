"""Three gloo ranks on loopback. Run as a script, this starts them."""

import importlib
import os
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from tests.support.snippets import ROOT

ENVIRONMENT = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
RANKS = 3


def on_ranks(play, folder):
    """What play(rank) returns on each rank. It must be a module's own function."""
    command = [sys.executable, "-m", __name__, play.__module__, play.__name__, folder]
    subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, check=True, timeout=300)
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(RANKS)]


def _rank(rank, play, folder):
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", store, timedelta(seconds=120), RANKS, rank)
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(play(rank)))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    module, name, folder = sys.argv[1:]
    arguments = getattr(importlib.import_module(module), name), Path(folder)
    # Forked, so that torch is imported once.
    torch.multiprocessing.start_processes(_rank, arguments, RANKS, start_method="fork")
