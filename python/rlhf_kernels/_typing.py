"""The types of the public signatures, which tell tensors from other data without importing torch.

Results are tensors if any argument is one. So only a tensor solves `A`: everything else is accepted
without a say, and if no argument solves it, `A` takes its default, a NumPy array. mypy gives up on
a union in which two members match and disagree, so a tensor must match `HashableArray` alone.

`Tokens[A]` is data that has a say in `A`; plain `Tokens` has none. Where a result follows an
argument's layout, one overload takes `Padded[A]` and the other `Rows[A]`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

if sys.version_info >= (3, 11):
    from typing import NamedTuple as NamedTuple
else:  # whose own cannot be generic
    from typing_extensions import NamedTuple as NamedTuple


class _Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


if TYPE_CHECKING:
    import typing_extensions
    from typing_extensions import Buffer

    # The array type of a call's results.
    A = typing_extensions.TypeVar("A", bound=_Shaped, default=NDArray[Any])
    A_co = typing_extensions.TypeVar("A_co", bound=_Shaped, covariant=True, default=NDArray[Any])
    # The parameters of generic classes and aliases. Left out, they take everything.
    T_co = typing_extensions.TypeVar("T_co", covariant=True, default=Any)
    U_co = typing_extensions.TypeVar("U_co", covariant=True, default=Any)
else:  # only a checker needs the defaults, and typing_extensions would slow the import down
    A, T_co, U_co = TypeVar("A"), TypeVar("T_co", covariant=True), TypeVar("U_co", covariant=True)
    A_co = TypeVar("A_co", covariant=True)
    Buffer = memoryview


class HashableArray(Protocol[T_co]):
    """A tensor, whose `==` gives its type; or any plain object that NumPy can convert."""

    def __array__(self) -> Any: ...
    def __hash__(self) -> int: ...
    def __eq__(self, other: float, /) -> T_co | bool: ...  # type: ignore[override]


class UnhashableArray(Protocol):
    """A NumPy array, a pandas Series and the like."""

    __hash__: ClassVar[None]  # type: ignore[assignment]

    def __array__(self) -> Any: ...


class NumPyLike(UnhashableArray, Protocol):
    """Of those, the ones that are not a `Column`."""

    def reshape(self, shape: tuple[int], /) -> Any: ...


class Column(Protocol):
    """Of a data frame."""

    def to_numpy(self) -> Any: ...


class Items(Protocol[T_co]):
    """A sequence. Unlike `Sequence`, it also takes the look-alikes that NumPy does."""

    def __getitem__(self, index: int, /) -> T_co: ...
    @property
    def count(self) -> object: ...  # which arrays and tensors lack


class Packed(Protocol[T_co]):
    """A Ragged."""

    @property
    def values(self) -> T_co: ...
    def to_nested(self) -> Any: ...


# A NumPy array, a tensor or a Ragged: which one depends on all of a call's arguments together.
Array: TypeAlias = Any
Padded: TypeAlias = HashableArray[T_co] | NumPyLike | Buffer | complex
_Whole: TypeAlias = HashableArray[T_co] | UnhashableArray | Column | Buffer | complex
Item: TypeAlias = _Whole[T_co] | Items[object] | None
# An array of any rank, or the same as nested lists.
Dense: TypeAlias = _Whole[T_co] | Items[Item[T_co]]
Rows: TypeAlias = Packed[Padded[T_co]] | Items[Item[T_co]] | Column
Tokens: TypeAlias = Dense[T_co] | Packed[Padded[T_co]]
Responses: TypeAlias = Dense[T_co]
Groups: TypeAlias = int | Dense[T_co]

Estimator: TypeAlias = Literal["k1", "k2", "k3", "abs"]
Reduction: TypeAlias = Literal["token_mean", "sequence_mean"]
