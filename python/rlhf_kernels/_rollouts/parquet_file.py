"""Parquet as records, through pyarrow."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlhf_kernels._extras import require
from rlhf_kernels._rollouts.chunk import Record, RolloutError, check_size
from rlhf_kernels._rollouts.columns import PER_TOKEN, Resolver
from rlhf_kernels._rollouts.json_file import try_loads

# A file tells only the mean size of its rows once decoded, so few are decoded at a time.
_MAX_ROWS, _BATCH_BYTES = 32, 2**22
_SMALL_FILE = 2**23
_NUMBER_LIST = re.compile(r"(large_)?list<\w+: (\w*float|double|u?int\d+)( not null)?>")


def parquet_records(
    source: str | bytes, name: str, resolver: Resolver, progress: Callable[[float], None]
) -> Iterator[Record]:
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
            header, total = file.schema_arrow.names, file.metadata.num_rows
            roles, blank = resolver.roles(header), dict.fromkeys(header)
            for size, batch in _batches(file, list(roles), name, handle.size() < _SMALL_FILE):
                columns = [_cells(pa, batch[key], role) for key, role in roles.items()]
                for cells in zip(*columns, strict=True) if roles else [()] * len(batch):
                    done += 1
                    yield f"{name}: row {done}", size, blank | dict(zip(roles, cells, strict=True))
                progress(done / max(total, 1))
            if done != total:
                raise pa.ArrowInvalid(f"it claims {total} rows")
    except (RolloutError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        where = f"{name}: after row {done}" if done else name
        cause = " ".join("".join(c if c.isprintable() else " " for c in str(error)).split())
        raise RolloutError(f"{where}: the Parquet file is broken or cut off: {cause}") from None
    except ValueError as error:
        raise RolloutError(f"{name}: {error}") from None


def _batches(file: Any, keys: list[str], name: str, is_small: bool) -> Iterator[tuple[int, Any]]:
    """Each with the mean size of its rows, in bytes."""
    # Damaged metadata makes `column` abort the process, but makes reading raise. A small file is
    # read by a scan, which holds nothing, since its first row alone may decode to gigabytes.
    if is_small:
        file.scan_contents(keys)
    starts = tuple(f"{key}." for key in keys)
    for index in range(file.num_row_groups):
        read = functools.partial(file.iter_batches, row_groups=[index], columns=keys)
        if not is_small:
            next(read(1), None)
        group = file.metadata.row_group(index)
        paths = (f"{file.schema.column(at).path}." for at in range(group.num_columns))
        parts = [group.column(at) for at, path in enumerate(paths) if path.startswith(starts)]
        total = sum(max(part.total_uncompressed_size, 8 * part.num_values) for part in parts)
        check_size(size := 64 + total // max(group.num_rows, 1), f"{name}: row group {index + 1}")
        for batch in read(max(1, min(_MAX_ROWS, _BATCH_BYTES // size)), use_threads=False):
            yield batch.get_total_buffer_size() // max(len(batch), 1) + 64, batch


def _cells(pa: Any, column: Any, role: str) -> list[Any]:
    kind = column.type
    is_numbers = role in (*PER_TOKEN, "mask") and _NUMBER_LIST.fullmatch(str(kind))
    if is_numbers and not column.null_count + column.values.null_count:
        values, offsets = np.from_dlpack(column.values), column.offsets.to_pylist()
        return [values[start:end] for start, end in itertools.pairwise(offsets)]
    if pa.types.is_float32(kind) and role == "ground_truth":
        # Widened, the answer 0.1 would be 0.10000000149.
        return [float(str(cell)) for cell in column.to_numpy(zero_copy_only=False)]
    cells: list[Any] = column.to_pylist()
    return [_decode(cell, kind) for cell in cells] if "arrow.json" in str(kind) else cells


def _decode(cell: Any, kind: Any) -> Any:
    """Parse what TRL stored as JSON text: chat messages whose fields differ."""
    if isinstance(cell, str) and getattr(kind, "extension_name", None) == "arrow.json":
        parsed = try_loads(cell.encode())
        return cell if parsed is None and cell.strip() != "null" else parsed
    return [_decode(item, kind.value_type) for item in cell] if isinstance(cell, list) else cell
