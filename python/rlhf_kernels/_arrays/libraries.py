"""Optional dependencies, imported on use."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}: run `pip install {package}`, "
            f"or install rlhf-kernels with its [{extra}] extra"
        ) from error


def optional(module: str) -> Any:
    """Import a module that only adds speed or comfort; None if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None
