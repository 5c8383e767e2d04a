"""The names that the public signatures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from rlhf_kernels.ragged import Array as Array
from rlhf_kernels.ragged import Ragged

Tokens: TypeAlias = Ragged | ArrayLike | Sequence[ArrayLike]
Responses: TypeAlias = ArrayLike | Sequence[float | None]
Groups: TypeAlias = int | ArrayLike | Sequence[int | str | tuple[int | str, ...]]

Estimator: TypeAlias = Literal["k1", "k2", "k3", "abs"]
Reduction: TypeAlias = Literal["token_mean", "sequence_mean"]
