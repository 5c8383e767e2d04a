"""The installed OpenRLHF on a machine without GPUs, and its two loops."""

from __future__ import annotations

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import MagicMock

import torch

from rlhf_kernels._bench.timing import Calls
from rlhf_kernels.integrations import openrlhf as adapter

GPU_PACKAGES = ("deepspeed", "flash_attn", "vllm")


class _StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Only OpenRLHF's own imports get them: transformers must not think that they are there."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        importer = sys._getframe(1)
        while importer.f_globals["__name__"].startswith(("importlib._", "_frozen")):
            importer = importer.f_back or importer
        is_wanted = importer.f_globals["__name__"].startswith("openrlhf")
        if is_wanted and fullname.partition(".")[0] in GPU_PACKAGES:
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = partial(getattr, MagicMock())


@contextlib.contextmanager
def without_gpu_packages() -> Iterator[None]:
    """Lets OpenRLHF be imported. Its maths uses none of what is stood in for."""
    sys.meta_path.append(finder := _StandIns())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in list(sys.modules):
            if name.partition(".")[0] in GPU_PACKAGES:
                del sys.modules[name]


def experience_maker() -> Any:
    with without_gpu_packages():
        return importlib.import_module("openrlhf.trainer.ppo_utils.experience_maker")


def loop(name: str, rows: int, width: int) -> Calls:
    """The method `name` of its experience maker on one micro-batch, with and without us."""
    maker = object.__new__(experience_maker().RemoteExperienceMaker)
    values, rewards = torch.randn(2, rows, width, generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(width) // 300 % 3 != 2).repeat(rows, 1)
    is_gae = name == "get_advantages_and_returns"
    arguments = (values, rewards, mask, 1.0, 0.95) if is_gae else (rewards, mask, 1.0)
    adapter.install()
    ours = partial(getattr(maker, name), *arguments)
    adapter.uninstall()
    return {"ours": ours, "OpenRLHF": partial(getattr(maker, name), *arguments)}
