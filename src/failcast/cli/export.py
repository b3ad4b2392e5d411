"""Writing a table to the file named by `-o`."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from failcast import words
from failcast.engine.files import make_folder, replacing
from failcast.errors import FailcastError
from failcast.report.plain import column_values, plain
from failcast.report.terminal import say

if TYPE_CHECKING:
    import pyarrow as pa


def check_output(path: Path | None) -> None:
    """Refuses a bad name before the work is done."""
    if path and path.suffix.lower() not in _WRITERS:
        raise FailcastError(f"{path}: cannot tell which format to write: end the name in .csv, .json or .parquet")


def export(rows: pa.Table | pa.RecordBatchReader, path: Path) -> None:
    """Writes the rows, whole or not at all, and says so."""
    import pyarrow as pa

    check_output(path)
    reader = rows.to_reader(65_536) if isinstance(rows, pa.Table) else rows
    names = reader.schema.names
    if path.suffix.lower() != ".csv" and (twice := [name for name in names if names.count(name) > 1]):
        raise FailcastError(f"{path}: two columns are named {twice[0]}: rename one with `as`, or write a .csv")
    written = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal written
        for batch in reader:
            written += len(batch)
            yield batch

    make_folder(path.parent)
    with replacing(path) as draft:
        _WRITERS[path.suffix.lower()](reader.schema, counted(), draft)
    say(f"Wrote {words.count(written, 'row')} to {path}")


def _parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, schema.names))
        for batch in batches:
            writer.writerows(zip(*(map(_cell, column) for column in column_values(batch)), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = ",".join(str(plain(item)) for item in value)
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    if isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))):
        return "'" + value
    return str(value).lower() if isinstance(value, bool) else plain(value)


def _json(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for n, row in enumerate(row for batch in batches for row in zip(*column_values(batch), strict=True)):
            file.write(
                (",\n" if n else "\n") + json.dumps(plain(dict(zip(schema.names, row, strict=True))), default=str)
            )
        file.write("\n]\n")


_WRITERS = {".csv": _csv, ".json": _json, ".parquet": _parquet}
