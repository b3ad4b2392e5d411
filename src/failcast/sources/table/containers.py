"""A job table's columns as text, from CSV, TSV, Parquet or JSON Lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from failcast.errors import InputError
from failcast.sources.logfile import Hints, LogFile
from failcast.sources.tabular import delimited
from failcast.sources.tabular.block import TEXT, TEXTS, WHOLE, Block
from failcast.sources.tabular.objects import objects

Wanted = Callable[[str], object]
Contents = tuple[tuple[str, ...], Iterator[Block]]
"""The names of all columns, and the blocks of those that are wanted."""


def contents(file: LogFile, hints: Hints, wanted: Wanted) -> Contents:
    if file.parquet:
        names = parquet_names(file)
        return names, _parquet_blocks(file, [name for name in names if wanted(name)])
    if file.head.lstrip().startswith(("{", "[")):
        return _json(file, wanted)
    header = delimited.given_header(file, hints.columns) if hints.columns else delimited.find_header(file, wanted)
    if header is None:
        raise delimited.no_layout(hints)
    return header.names, delimited.csv_blocks(file, header, [name for name in header.names if wanted(name)])


def parquet_names(file: LogFile) -> tuple[str, ...]:
    try:
        return tuple(pq.read_schema(file.path).names)
    except (pa.ArrowException, OSError):
        raise _bad_parquet() from None


def _bad_parquet() -> InputError:
    return InputError("the Parquet data is cut short or corrupt: copy or export the file again")


def _parquet_blocks(file: LogFile, names: list[str]) -> Iterator[Block]:
    first = 1
    try:
        for batch in pq.ParquetFile(file.path).iter_batches(delimited.BLOCK_ROWS, columns=names, use_threads=False):
            columns = {name: _as_text(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)}
            yield Block(columns, pa.array(range(first, first + len(batch)), WHOLE))
            first += len(batch)
    except (pa.ArrowException, OSError):
        raise _bad_parquet() from None


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    elif pa.types.is_duration(kind):
        return pc.binary_join_element_wise(column.cast(pa.duration("ms"), safe=False).cast(WHOLE).cast(TEXT), "ms", "")
    elif pa.types.is_floating(kind):
        # Arrow would write a long id as 1.5e+10.
        return pa.array([_cell(value) for value in column.to_pylist()], TEXT)
    elif pa.types.is_nested(kind):
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        flat = is_list and not pa.types.is_nested(kind.value_type)
        return pc.binary_join(column.cast(TEXTS), ",") if flat else pa.nulls(len(column), TEXT)
    return column.cast(TEXT)


def _json(file: LogFile, wanted: Wanted) -> Contents:
    # Writers may leave out a key whose value is null, so no row can speak for the others.
    names = tuple(dict.fromkeys(name for _, row in _flat_objects(file) for name in row))
    kept = [name for name in names if wanted(name)]
    rows = ((line, [_cell(row.get(name)) for name in kept]) for line, row in _flat_objects(file))
    return names, delimited.in_blocks(kept, rows)


def _flat_objects(file: LogFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """A key inside an object is known as `outer.inner`."""
    for line, row in objects(file):
        if not isinstance(row, dict):
            raise InputError("expected a JSON object for each job: check --format", line)
        inner = {f"{outer}.{key}": part[key] for outer, part in row.items() if isinstance(part, dict) for key in part}
        yield line, row | inner


def _cell(value: Any) -> str | None:
    if isinstance(value, list):
        return ",".join(str(item) for item in value if not isinstance(item, list | dict))
    return None if value is None or value != value or isinstance(value, dict) else str(value)
