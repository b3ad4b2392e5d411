"""Turns input files into a store's pieces."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from failcast.engine.base import Engine, EngineError
from failcast.engine.files import flush, remove, write_atomically
from failcast.engine.paths import StorePath
from failcast.engine.sql import lit
from failcast.errors import in_file
from failcast.store import manifest, records
from failcast.store.folder import new_file
from failcast.store.manifest import Piece
from failcast.trace.reading import Input, Source
from failcast.trace.schema import Event

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

UPDATES = "events that neither start nor end an attempt"


def convert(engine: Engine, store: StorePath, inputs: Sequence[Input]) -> list[Piece]:
    """Reads the files side by side. Those that an interrupted import has already converted are not read again."""
    pieces = []
    pool = ThreadPoolExecutor(engine.parallelism)
    try:
        jobs = [pool.submit(_piece, engine, store, file) for file in inputs]
        for n, (file, job) in enumerate(zip(inputs, jobs, strict=True), 1):
            log.info("Reading file %d of %d", n, len(inputs))
            with in_file(file.name, EngineError):
                pieces.append(job.result())
    finally:
        pool.shutdown(cancel_futures=True)
    return pieces


def receipt(store: StorePath, digest: str) -> StorePath:
    """The record of a converted file that no manifest lists yet."""
    return store / "data" / f"{digest}.json"


def _piece(engine: Engine, store: StorePath, file: Input) -> Piece:
    if piece := _resumed(store, file):
        return piece
    reading = file.read(engine)
    files = {table: new_file(table) for table in reading.tables}
    try:
        for table, content in reading.tables.items():
            _write(engine, table, content, store / files[table])
            flush(store / files[table])
    except BaseException:
        for name in files.values():
            remove(store / name)
        raise

    table = next(iter(files))
    written = engine.read_parquet([store / files[table]])
    left_out, span = dict(reading.left_out), None
    if table in ("events", "job_events"):
        rows, left_out[UPDATES], span = event_counts(engine, written, reading.source)
    else:
        [(rows,)] = engine.tuples(f"select count(*) from {written}")
    engine.drop(written)

    piece = Piece(
        name=file.name,
        digest=file.digest,
        source=reading.source,
        files=files,
        rows=rows if reading.rows is None else reading.rows,
        left_out={reason: count for reason, count in left_out.items() if count},
        notes=reading.notes,
        slot=reading.slot,
        part=reading.part,
        span=span,
        content=file.content,
        lacks=reading.lacks,
        zoned=reading.zoned,
        imported_at=time.time_ns() // 1000,
        number=0 if "records" in files else None,
    )
    write_atomically(receipt(store, file.digest), manifest.to_json(piece))
    return piece


def _write(engine: Engine, table: str, content: str | pa.Table, path: StorePath) -> None:
    given = None if isinstance(content, str) else engine.table(content)
    sql = f"select * from {given}" if given else str(content)
    if table == "records":
        records.write_own(engine, engine.view(sql), path)
    else:
        engine.write(sql, path)
    if given:
        engine.drop(given)


def event_counts(engine: Engine, events: str, source: Source) -> tuple[int, int, tuple[int, int] | None]:
    """How many events there are, how many of them are updates, and their span."""
    opens = source.opens_at
    in_log = f"greatest(time, case when time is not null then {lit(opens)} end)" if opens else "time"
    [(rows, updates, first, last)] = engine.tuples(f"""
        select count(*), count(case when event = {Event.UPDATE} then 1 end),
               epoch_us(min({in_log})), epoch_us(max({in_log}))
        from {events}""")
    return rows, updates, None if first is None else (first, last)


def _resumed(store: StorePath, file: Input) -> Piece | None:
    if not receipt(store, file.digest).exists():
        return None
    data = json.loads(receipt(store, file.digest).read_bytes())
    if data["version"] != manifest.VERSION or not all((store / name).exists() for name in data["files"].values()):
        return None
    return manifest.piece_from(data)
