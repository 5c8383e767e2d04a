"""Masks that will be read more than once."""

from __future__ import annotations

from typing import Any

from rlhf_kernels import _core
from rlhf_kernels._call.run import run


def narrow(mask: Any) -> Any:
    """Shrink a padded int64 mask, which outweighs the data, to int8; return any other as it is.

    Unlike a cast, this never turns an entry that the kernels would refuse into 0 or 1.
    """
    if str(mask.dtype) not in ("int64", "torch.int64"):
        return mask
    return run(_core.narrow_mask, {"entries": mask})[0]
