"""The names that the public signatures share.

`Tokens[A]` is data that has a say in the results' array type `A`; plain `Tokens` has none. Where a
result follows an argument's layout, one overload takes `Padded[A]` and the other `Rows[A]`.
"""

from __future__ import annotations

import sys
from typing import Literal, TypeAlias

from rlhf_kernels._typing import A as A
from rlhf_kernels._typing import Column, Item, Items
from rlhf_kernels._typing import Dense as Dense
from rlhf_kernels._typing import Padded as Padded
from rlhf_kernels._typing import T_co as T_co
from rlhf_kernels._typing import U_co as U_co
from rlhf_kernels._ragged.ragged import Array as Array
from rlhf_kernels._ragged.ragged import Ragged

if sys.version_info >= (3, 11):
    from typing import NamedTuple as NamedTuple
else:  # whose own cannot be generic
    from typing_extensions import NamedTuple as NamedTuple

Rows: TypeAlias = Ragged[Padded[T_co]] | Items[Item[T_co]] | Column
Tokens: TypeAlias = Dense[T_co] | Ragged[Padded[T_co]]
Responses: TypeAlias = Dense[T_co]
Groups: TypeAlias = int | Dense[T_co]

Estimator: TypeAlias = Literal["k1", "k2", "k3", "abs"]
Reduction: TypeAlias = Literal["token_mean", "sequence_mean"]
