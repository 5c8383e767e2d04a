"""Most of these tests need the trainers: `make test-trainers` installs them, and runs them all."""

import logging
import os

import pytest
import torch

from rlhf_kernels.integrations import openrlhf, trl, verl
from tests.support.trainer_batches import generated, real

ADAPTERS = verl, openrlhf, trl

os.environ.pop("VERL_USE_EXTERNAL_MODULES", None)


@pytest.fixture
def adapters(caplog):
    """Logs each call that they hand back, and uninstalls them afterwards."""
    for adapter in ADAPTERS:
        caplog.set_level(logging.DEBUG, adapter.__name__)
    yield
    for adapter in ADAPTERS:
        adapter.uninstall()


@pytest.fixture(params=["real", "float32", "float64"])
def batch(request):
    if request.param == "real":
        return real()[0]
    return generated(0, dtype=getattr(torch, request.param))[0]
