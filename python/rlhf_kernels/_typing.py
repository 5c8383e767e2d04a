"""The names that the public signatures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from rlhf_kernels.ragged import Ragged

# A NumPy array, a tensor or a Ragged: which one depends on all of a call's arguments together.
Array: TypeAlias = Any

Tokens: TypeAlias = Union["Ragged", ArrayLike, Sequence[ArrayLike]]
Responses: TypeAlias = ArrayLike | Sequence[float | None]
Groups: TypeAlias = int | ArrayLike | Sequence[int | str]

Estimator: TypeAlias = Literal["k1", "k2", "k3", "abs"]
Reduction: TypeAlias = Literal["token_mean", "sequence_mean"]
