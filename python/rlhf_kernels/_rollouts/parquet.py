"""Parquet files, through pyarrow."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from rlhf_kernels._arrays.libraries import require
from rlhf_kernels._rollouts.cells import build_column
from rlhf_kernels._rollouts.chunk import Chunk, Place, RolloutError
from rlhf_kernels._rollouts.names import PER_TOKEN, Plan, Resolver
from rlhf_kernels.ragged import Ragged

CHUNK_BYTES = 2**22

_SAMPLE_ROWS = 16
_MIN_ROW_BYTES = 64  # for the Python objects that a row becomes


def parquet_chunks(
    source: str | bytes, name: str, resolver: Resolver, progress: Callable[[float], None]
) -> Iterator[Chunk]:
    """Read the file at the path `source`, or the one in its bytes."""
    pa = require("pyarrow", extra="parquet", purpose="reading Parquet")
    pq = require("pyarrow.parquet", extra="parquet", purpose="reading Parquet")
    done = 0
    try:
        # Given a string, pyarrow would take a name such as "s3://x" for an address.
        with pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(source) as handle:
            # With these options even a huge row group is read a piece at a time.
            file = pq.ParquetFile(
                handle, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
            )
            plan, unused = _plan(pa, file, name, resolver)
            for batch in _one_ahead(_batches(file, [*_keys(plan), *unused])):
                place = functools.partial(_place, name, done)
                _check_unused(batch, unused, place)
                if batch.num_rows:
                    yield _chunk(pa, batch, plan, place)
                done += batch.num_rows
                progress(done / max(file.metadata.num_rows, 1))
            if done != file.metadata.num_rows:
                raise pa.ArrowInvalid(f"it claims {file.metadata.num_rows} rows")
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        where = f"{name}: after row {done}" if done else name
        cause = " ".join("".join(c if c.isprintable() else " " for c in str(error)).split())
        raise RolloutError(f"{where}: the Parquet file is broken or cut off: {cause}") from None


def _place(name: str, start: int, index: int) -> str:
    return f"{name}: row {start + index + 1}"


def _plan(pa: Any, file: Any, name: str, resolver: Resolver) -> tuple[Plan, list[str]]:
    """Also returns the keys that are left out, because their first row is null."""
    schema = file.schema_arrow
    numeric = {field.name for field in schema if _is_number(pa, field.type)}

    def plan(unused: list[str]) -> Plan:
        try:
            return resolver.plan([key for key in schema.names if key not in unused], numeric)
        except ValueError as error:
            raise RolloutError(f"{name}: {error}") from None

    optional = list(filter(resolver.may_be_unused, _keys(plan([]))))
    first = next(file.iter_batches(1, columns=optional), None) if optional else None
    unused = [key for key in optional if first and first.column(key).null_count]
    return plan(unused), unused


def _keys(plan: Plan) -> list[str]:
    return list(dict.fromkeys(key for keys in plan.values() for key in keys))


def _check_unused(batch: Any, unused: list[str], place: Place) -> None:
    for key in unused:
        if (column := batch.column(key)).null_count < len(column):
            row = column.is_valid().index(True).as_py()
            raise RolloutError(f"{place(row)}: has {key}, though the first response does not")


def _is_number(pa: Any, kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _batches(file: Any, keys: list[str]) -> Iterator[Any]:
    # Encoded data can be far smaller than decoded, so a sample is measured too. Each column's
    # metadata would tell, but pyarrow aborts the process when asked for a damaged one.
    sample = next(file.iter_batches(_SAMPLE_ROWS, columns=keys), None)
    decoded = sample.nbytes / sample.num_rows if sample else 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        row_bytes = max(group.total_byte_size / max(group.num_rows, 1), decoded, _MIN_ROW_BYTES)
        rows = max(1, int(CHUNK_BYTES / row_bytes))
        yield from file.iter_batches(rows, row_groups=[index], columns=keys)


def _one_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Decode the next batch while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _chunk(pa: Any, batch: Any, plan: Plan, place: Place) -> Chunk:
    def cells(key: str) -> list[Any]:
        column = batch.column(key)
        if pa.types.is_float32(column.type) and key in plan.get("ground_truth", ()):
            # Widened, the answer 0.1 would be 0.10000000149.
            return [float(str(cell)) for cell in column.to_numpy(zero_copy_only=False)]
        return [_decode(cell, column.type) for cell in column.to_pylist()]

    columns = {}
    for name, keys in plan.items():
        column = batch.column(keys[0])
        if name in PER_TOKEN and _holds_number_lists(pa, column):
            columns[name] = _view(column)
        else:
            columns[name] = build_column(name, plan, cells, place)
    return Chunk(batch.num_rows, columns, place)


def _holds_number_lists(pa: Any, column: Any) -> bool:
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    return bool(is_list and _is_number(pa, column.type.value_type) and not column.null_count)


def _view(column: Any) -> Ragged:
    """As `Ragged.from_arrow`, without the import of pyarrow.compute and pandas that it causes."""
    if column.values.null_count:
        return Ragged.from_arrow(column)
    offsets = np.from_dlpack(column.offsets)
    return Ragged(np.from_dlpack(column.values)[offsets[0] : offsets[-1]], offsets - offsets[0])


def _decode(cell: Any, kind: Any) -> Any:
    """Parse what TRL stored as JSON text: chat messages whose fields differ."""
    if cell is None:
        return None
    if getattr(kind, "extension_name", None) == "arrow.json":
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    if isinstance(cell, list) and hasattr(kind, "value_type"):
        return [_decode(item, kind.value_type) for item in cell]
    return cell
