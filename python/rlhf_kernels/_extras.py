"""Optional dependencies, imported on use."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or say what to install."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in (package, module):
            raise ImportError(
                f"{purpose} needs {package}: run `pip install {package}`, "
                f"or install rlhf-kernels with its [{extra}] extra"
            ) from error
        raise ImportError(f"{purpose} needs {package}, which fails to import: {error}") from error
