"""Rows of different lengths, packed end to end."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NoReturn, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rlhf_kernels import _core
from rlhf_kernels._export.containers import as_array, as_real_array, not_rectangular
from rlhf_kernels._export.plain import Exporter
from rlhf_kernels._ragged import arithmetic, packing
from rlhf_kernels._ragged.selection import gather, read_index, slice_rows, split_index
from rlhf_kernels._torch import jagged, tensors
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._torch.place import Place, together
from rlhf_kernels._typing import A, Array, Dense, HashableArray, Padded, T_co


def _unary(ufunc: np.ufunc) -> Callable[[Ragged[T_co]], Ragged[T_co]]:
    return opaque(lambda self: self._apply(ufunc, self))


def _binary(ufunc: np.ufunc) -> Callable[[Ragged, Any], Ragged]:
    return opaque(lambda self, other: self._apply(ufunc, self, other))


def _reflected(ufunc: np.ufunc) -> Callable[[Ragged, Any], Ragged]:
    return opaque(lambda self, other: self._apply(ufunc, other, self))


class Ragged(_core.Packed, Generic[T_co]):
    """Per-token data without padding: row i is `values[offsets[i]:offsets[i + 1]]`.

    A slice, a list of integers or a list of bools selects rows, and `r[:, a:b]` slices each row.
    Arithmetic, comparisons, `&` and NumPy's elementwise functions work on the tokens; the other
    operand is a number, a Ragged of the same lengths, or one value per response. Like an array, it
    has no truth value and no hash.

    Args:
        values: A 1-D NumPy array or tensor. It is kept, not copied.
        offsets: B + 1 integers that start at 0, never decrease and end at `len(values)`. They are
            copied, so changing them afterwards changes nothing.

    Examples:
        >>> rows = Ragged([1.0, 2.0, 3.0], [0, 2, 2, 3])
        >>> rows.tolist(), rows.lengths.tolist()
        ([[1.0, 2.0], [], [3.0]], [2, 0, 1])
        >>> (rows * [10, 20, 30])[rows.lengths > 0].tolist()
        [[10.0, 20.0], [90.0]]
    """

    __module__ = "rlhf_kernels.ragged"  # the name that pickles hold
    __slots__ = ("_offsets",)
    _offsets: NDArray[np.int64] | None

    @overload
    def __init__(self: Ragged[A], values: HashableArray[A], offsets: Dense) -> None: ...
    @overload
    def __init__(self: Ragged[NDArray[Any]], values: Dense, offsets: Dense) -> None: ...
    @opaque
    def __init__(self, values: Dense, offsets: Dense) -> None:
        self._values = _flat(values)
        # A private, checked copy: no later change can send a kernel out of bounds.
        self._bounds = _core.make_offsets(
            Exporter().array(offsets, "offsets"), False, len(self._values)
        )
        self._offsets = None

    @classmethod
    def _wrap(cls, values: Array, bounds: object) -> Ragged:
        self = cls.__new__(cls)
        self._values, self._bounds, self._offsets = values, bounds, None
        return self

    def _with_values(self, values: Array) -> Ragged:
        return Ragged._wrap(values, self._bounds)

    @classmethod
    @opaque
    def from_lengths(cls, values: Dense[A], lengths: Dense) -> Ragged[A]:
        """Return `values` cut into rows, without a copy.

        Args:
            values: A 1-D NumPy array or tensor.
            lengths: One integer per row. They add up to `len(values)`.

        Examples:
            >>> Ragged.from_lengths([1.0, 2.0, 3.0], [2, 0, 1]).tolist()
            [[1.0, 2.0], [], [3.0]]
        """
        flat = _flat(values)
        bounds = _core.make_offsets(Exporter().array(lengths, "lengths"), True, len(flat))
        return cls._wrap(flat, bounds)

    @overload
    @classmethod
    def from_lists(cls, rows: Dense[A], *, dtype: DTypeLike | None = None) -> Ragged[A]: ...
    @overload
    @classmethod
    def from_lists(cls, rows: Dense, *, dtype: object) -> Ragged: ...
    @classmethod
    @opaque
    def from_lists(cls, rows: Dense, *, dtype: Any = None) -> Ragged:
        """Return a packed copy of separate rows. Tensors keep their graph.

        Args:
            rows: Lists of numbers, or 1-D arrays or tensors.
            dtype: NumPy's or torch's, which gives a tensor. By default float64 for Python numbers
                and for rows that need it, else float32.

        Examples:
            >>> Ragged.from_lists([[1, 2], [], [3]], dtype="float32")
            Ragged(3 rows, 3 tokens, float32)
        """
        values, bounds = packing.pack(rows)
        if dtype is not None:
            values = packing.convert(values, bounds, dtype)
        return Ragged._wrap(values, bounds)

    @classmethod
    @opaque
    def from_padded(cls, array: Dense[A], mask: Dense) -> Ragged[A]:
        """Return a packed copy of a padded array's valid entries. A tensor keeps its graph.

        Args:
            array: `[B, T]`. Its type is kept.
            mask: `[B, T]`, 1 where an entry is to be kept.

        Examples:
            >>> Ragged.from_padded([[1.0, 2.0], [3.0, 4.0]], [[1, 1], [0, 1]]).tolist()
            [[1.0, 2.0], [4.0]]
        """
        if mask is None:
            raise TypeError("mask must be a [B, T] array with 1 where a token counts, got None")
        data, keep = as_real_array(array, "array"), as_array(mask, "mask")
        if data.ndim != 2 or data.shape != keep.shape:
            raise ValueError(
                "array and mask must have one shape [B, T], "
                f"got {list(data.shape)} and {list(keep.shape)}"
            )
        if (place := Place.of({"array": data, "mask": keep})).device is not None:
            data = place.put(data)
        plain = Exporter().data(keep if len(keep) else np.empty(keep.shape, bool), "mask")
        selection = _core.select_by_mask({"mask": plain}, {})
        return cls._wrap(packing.unpad(selection, data), selection.bounds)

    @classmethod
    @opaque
    def from_arrow(cls, list_array: Any) -> Ragged[NDArray[Any]]:
        """Return a view of Arrow data. Several chunks, or null tokens, make it a copy.

        Args:
            list_array: A pyarrow list array or column of numbers. A null token becomes NaN, and a
                null row is an error.
        """
        if not hasattr(getattr(list_array, "type", None), "value_field"):
            came = getattr(list_array, "type", type(list_array).__name__)
            raise TypeError(f"expected a pyarrow list array, got {came}")
        if hasattr(list_array, "chunks"):
            whole = list_array.num_chunks == 1
            list_array = list_array.chunk(0) if whole else list_array.combine_chunks()
        if list_array.null_count:
            row = list_array.is_null().index(True).as_py()
            raise ValueError(f"list_array is null at response {row}")
        # A null token becomes NaN, which the kernels refuse unless it is masked.
        values = list_array.flatten().to_numpy(zero_copy_only=False)
        if len(values) == 0 and values.dtype == object:
            values = np.empty(0)
        return cls.from_lengths(values, list_array.value_lengths().to_numpy())

    @classmethod
    @opaque
    def from_nested(cls, jagged_tensor: Padded[A]) -> Ragged[A]:
        """Return a view of a nested tensor, keeping its graph. Gaps between rows make it a copy.

        Args:
            jagged_tensor: Of layout `torch.jagged`, with 1-D rows.
        """
        values, offsets = jagged.jagged_parts(jagged_tensor, "jagged_tensor")
        rows = cls(values, offsets)
        jagged.share_offsets(rows.offsets, offsets)
        return rows

    @classmethod
    @opaque
    def concat(cls, parts: Iterable[Ragged[Padded[A]]]) -> Ragged[A]:
        """Return a copy of the rows of several batches, as one. Tensors keep their graph.

        Args:
            parts: The batches, in order. There may be none.

        Examples:
            >>> Ragged.concat([Ragged([1.0], [0, 1]), Ragged([2.0, 3.0], [0, 2])]).tolist()
            [[1.0], [2.0, 3.0]]
        """
        named = {f"parts[{at}]": part for at, part in enumerate(parts)}
        for name, part in named.items():
            if not isinstance(part, Ragged):
                raise TypeError(f"{name} must be a Ragged, got {type(part).__name__}")
        if not named:
            return cls.from_lists([])
        # A part without tokens, such as the start of a buffer, has no say in the type.
        values: dict[str, Array] = {name: part.values for name, part in named.items()}
        values = {name: flat for name, flat in values.items() if len(flat)} or values
        lengths = np.concatenate([part.lengths for part in named.values()])
        return cls.from_lengths(tensors.concatenate(together(values)), lengths)

    @opaque
    def with_values(self, values: Dense[A]) -> Ragged[A]:
        """Return the same rows around other values.

        Args:
            values: A 1-D NumPy array or tensor with one entry per token. It is kept, not copied.

        Examples:
            >>> Ragged([1.0, 2.0, 3.0], [0, 2, 3]).with_values([4, 5, 6]).tolist()
            [[4, 5], [6]]
        """
        flat = _flat(values)
        if len(flat) != self.offsets[-1]:
            raise ValueError(f"values has {len(flat)} tokens, but the rows have {self.offsets[-1]}")
        return self._with_values(flat)

    @property
    def values(self) -> T_co:
        """All tokens, row after row."""
        return self._values  # type: ignore[no-any-return]

    @property
    @opaque
    def offsets(self) -> NDArray[np.int64]:
        """Where each row starts, then where the last one ends; read-only."""
        if self._offsets is None:
            self._offsets = _core.copy_offsets(self._bounds)
            self._offsets.flags.writeable = False
        return self._offsets

    @property
    @opaque
    def lengths(self) -> NDArray[np.int64]:
        """The number of tokens in each row."""
        return np.diff(self.offsets)

    @opaque
    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(
        self, index: slice | Sequence[int] | tuple[slice | Sequence[int], slice]
    ) -> Ragged[T_co]: ...
    @overload
    def __getitem__(self, index: int | tuple[int, slice]) -> T_co: ...
    @overload
    def __getitem__(self, index: SupportsIndex | ArrayLike | tuple[Any, slice]) -> Array: ...
    @opaque
    def __getitem__(self, index: Any) -> Array:
        """One row, or several as a Ragged. It is a view for `r[i]`, `r[i, a:b]` and `r[a:b]`."""
        offsets = self.offsets
        index, tokens = split_index(index)
        rows = read_index(index, len(offsets) - 1)
        if isinstance(rows, int):
            start, end = offsets[rows : rows + 2].tolist()
            if tokens is None:
                return self._values[start:end]
            if (kept := range(start, end)[tokens]).step == 1:
                return self._values[kept.start : kept.stop]
            return self[rows : rows + 1, tokens].values
        if isinstance(rows, range) and tokens is None:
            own = offsets[rows.start : rows.start + len(rows) + 1]
            return Ragged(self._values[int(own[0]) : int(own[-1])], own - own[0])
        picked = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        starts, step = offsets[:-1][picked], 1
        lengths = offsets[1:][picked] - starts
        if tokens is not None:
            skipped, lengths, step = slice_rows(tokens, lengths)
            starts = starts + skipped
        bounds = _core.make_offsets(lengths, True, int(lengths.sum()))
        return Ragged._wrap(gather(self._values, starts, step, bounds), bounds)

    @opaque
    def __iter__(self) -> Iterator[T_co]:
        # The backward pass of each separate slice would fill a gradient of the whole batch. On
        # torch's lazy device, that of split() fails.
        if tensors.requires_grad(self._values) and self._values.device.type != "lazy":
            return (row for row in self._values.split(self.lengths.tolist()))
        ends = itertools.pairwise(self.offsets.tolist())
        return (self._values[start:end] for start, end in ends)

    def __reversed__(self) -> Iterator[T_co]:
        return (row for row in reversed(list(self)))

    @opaque
    def tolist(self) -> list[list[float]]:
        """Return the rows as lists of Python numbers."""
        values = self._values.tolist()
        return [values[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]

    @opaque
    def to_padded(self, fill: float = 0.0) -> tuple[T_co, T_co]:
        """Return a right-padded `[B, T]` copy and its boolean mask. A tensor keeps its graph.

        Args:
            fill: What the padding holds. It must fit the values' type, apart from rounding.

        Examples:
            >>> array, mask = Ragged([1.0, 2.0, 3.0], [0, 2, 3]).to_padded()
            >>> array.tolist(), mask.tolist()
            ([[1.0, 2.0], [3.0, 0.0]], [[True, True], [True, False]])
        """
        values = self._values
        packing.check_fill(fill, values)
        selection = _core.Selection(self._bounds)
        return packing.pad(selection, values, fill), tensors.like(
            packing.mask_of(selection), values
        )

    @opaque
    def to_nested(self) -> Any:
        """Return a view as a nested tensor of layout `torch.jagged`, keeping a tensor's graph."""
        return jagged.from_rows(self._values, self.offsets)

    def _apply(self, ufunc: np.ufunc, *operands: Any, **options: Any) -> Any:
        if options:
            raise TypeError(
                f"arithmetic on a Ragged takes no {', '.join(options)}: "
                "write x = x * rows, or work on rows.values"
            )
        rows = [Ragged.from_nested(x) if jagged.is_jagged(x) else x for x in operands]
        result = self._with_values(arithmetic.apply(ufunc, rows, self))
        return result.to_nested() if any(map(jagged.is_jagged, operands)) else result

    __neg__, __abs__, __invert__ = _unary(np.negative), _unary(np.absolute), _unary(np.invert)
    __add__, __radd__ = _binary(np.add), _reflected(np.add)
    __sub__, __rsub__ = _binary(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide), _reflected(np.divide)
    __pow__, __rpow__ = _binary(np.power), _reflected(np.power)
    __and__, __rand__ = _binary(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or), _reflected(np.bitwise_or)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __pandas_priority__ = 5000  # above a DataFrame's, so that `column * rows` comes here

    @opaque
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.nout != 1 or ufunc.signature is not None:
            raise not_rectangular("rows")
        return self._apply(ufunc, *operands, **options)

    def __array_function__(self, *_: object) -> NoReturn:
        raise not_rectangular("rows")

    @property
    def __array_interface__(self) -> NoReturn:
        """Stops `np.asarray`. With an `__array__`, pandas would not take the rows as a column."""
        raise not_rectangular("rows")

    def __bool__(self) -> bool:
        raise ValueError(
            "the truth value of a Ragged is ambiguous: use len(rows), rows.values.any() or "
            "rows.values.all(), and & or | to combine comparisons"
        )

    def __reduce__(self) -> tuple[type[Ragged], tuple[Array, NDArray[np.int64]]]:
        return Ragged, (self._values, self.offsets)

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows, {len(self._values)} tokens, {self._values.dtype})"


def _flat(values: Any) -> Array:
    array = as_array(values, "values")
    if array.ndim != 1:
        raise ValueError(f"values must be 1-D, got shape {list(array.shape)}")
    return as_real_array(array, "values") if isinstance(array, np.ndarray) else array
