"""These tests need the packages of requirements/trainers.txt, and verl."""

import os

import pytest
import torch

from tests.trainers.batches import generated, real

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("VERL_USE_EXTERNAL_MODULES", None)


@pytest.fixture(params=["real", "float32", "float64"])
def batch(request):
    if request.param == "real":
        return real()[0]
    return generated(0, dtype=getattr(torch, request.param))[0]
