"""The journal of a store: a SQLite file to which the live service appends, until it is folded into Parquet.

It keeps SQLite's rollback journal and not a write-ahead log, which fails on the network file systems of login nodes.
Its SQL must run on RHEL 8's SQLite 3.26, which has no `returning`, `iif`, `update from` or `nulls last`.
"""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from failcast.engine.base import Engine
from failcast.errors import Damaged, FailcastError
from failcast.store import imports, manifest
from failcast.store.folder import JOURNAL, create, protect
from failcast.trace.reading import Input, Reading, Source
from failcast.trace.schema import EVENTS, RECORDS, SIDE_TABLES

VERSION = 2
"""Version 1 lacks the tables of `live.job_ids`, which the service fills from the store. Its rows read the same."""

KEPT_MARKS = 2_000_000

Row = dict[str, Any]
"""Some of a table's columns, with times in microseconds."""

_SCHEMAS = {"events": EVENTS, "records": RECORDS, "usage": SIDE_TABLES["usage"]}
_TABLES = """
    create table if not exists batches (id integer primary key autoincrement, kind text, size integer, rows text);
    create table if not exists marks (time integer, digest integer, primary key (time, digest)) without rowid;
    create table if not exists notes (name text primary key, value text) without rowid;"""


class Journal:
    """It may be used from several threads and processes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        with self._guarded():
            self._db = sqlite3.connect(folder / JOURNAL, timeout=60, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        if (version := self.run("pragma user_version")[0][0]) > VERSION:
            raise FailcastError(f"{folder / JOURNAL} has format version {version}, from a newer failcast: upgrade")

    @classmethod
    def create(cls, folder: Path, source: Source) -> "Journal":
        """Opens the journal of a store, and makes either if need be."""
        create(folder)
        journal = cls(folder)
        with journal.transaction():
            journal.define(f"{_TABLES} pragma user_version = {VERSION}")
            if not journal.recall("id"):
                journal.note("id", secrets.token_hex(6))
                journal.note("source", asdict(source))
        protect(folder)
        return journal

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise Damaged(self.folder, JOURNAL) from error
            raise FailcastError(
                f"{self.folder / JOURNAL}: {error}: check the disk and the file's permissions"
            ) from error

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._guarded():
            return self._db.execute(sql, values).fetchall()

    def change(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """For a statement whose `rowcount` or `lastrowid` is wanted."""
        with self._guarded():
            return self._db.execute(sql, values)

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._guarded():
            self._db.executemany(sql, rows)

    def define(self, statements: str) -> None:
        for statement in statements.split(";"):
            self.run(statement)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is on the disk when it ends, or none of it is."""
        with self._guarded(), self._db:
            self._db.execute("begin immediate")
            yield

    def append(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            self.run("insert into batches values (null, ?, ?, ?)", table, len(rows), json.dumps(rows))

    def mark(self, time: int, digest: int) -> bool:
        """Whether this is the first sight of something. Marks outlive folding; the time keeps new ones together."""
        return self.change("insert or ignore into marks values (?, ?)", time, digest).rowcount > 0

    def note(self, name: str, value: Any) -> None:
        self.run("replace into notes values (?, ?)", name, json.dumps(value, default=datetime.isoformat))

    def recall(self, name: str) -> Any:
        found = self.run("select value from notes where name = ?", name)
        return json.loads(found[0][0]) if found else None

    @property
    def source(self) -> Source:
        return manifest.source_from(self.recall("source"))

    def backlog(self) -> int:
        """Rows that are not in Parquet yet."""
        return int(self.run("select total(size) from batches")[0][0])

    def last_batch(self) -> int:
        return int(self.run("select coalesce(max(id), 0) from batches")[0][0])

    def batches(self, after: int, most: int) -> list[tuple[int, str, list[Row]]]:
        """The number, table and rows of the first batches after one. Those that are folded may be gone."""
        found = self.run("select id, kind, rows from batches where id > ? order by id limit ?", after, most)
        return [(number, table, json.loads(rows)) for number, table, rows in found]

    def tail(self) -> list[Input]:
        """What the store's manifest lacks, as one file, if anything."""
        # In this order, a batch that is folded meanwhile is found twice, and never missed.
        batches = self.run("select id, kind, rows from batches order by id")
        folded = self._folded()
        if not (batches := [batch for batch in batches if batch["id"] > folded]):
            return []
        slot = f"{self.prefix}{batches[0]['id']}"
        return [Input("the live journal", f"{slot}-{batches[-1]['id']}", partial(_reading, self.source, batches, slot))]

    def fold(self, engine: Engine) -> None:
        if tail := self.tail():
            imports.add(engine, self.folder, tail)
        self.run("delete from batches where id <= ?", self._folded())
        self.run(
            "delete from marks where time < (select time from marks order by time desc limit 1 offset ?)", KEPT_MARKS
        )

    def prune(self, time: int) -> None:
        """Forgets whose the ids were, of jobs that were over before a time."""
        if self.run("select 1 from sqlite_master where name = 'job_ids'"):
            self.run("delete from job_ids where last_at < ? and job not in (select job from open_tasks)", time)

    @property
    def prefix(self) -> str:
        """How the digests of its folded pieces begin."""
        return f"journal-{self.recall('id')}-"

    def _folded(self) -> int:
        return self.last_in(manifest.read(self.folder).pieces if manifest.is_store(self.folder) else ())

    def last_in(self, pieces: Sequence[manifest.Piece]) -> int:
        """The number of the last batch that some pieces hold."""
        prefix = self.prefix
        return max((int(p.digest.rpartition("-")[2]) for p in pieces if p.digest.startswith(prefix)), default=0)


def exists(folder: Path) -> bool:
    return (folder / JOURNAL).is_file() and (folder / JOURNAL).stat().st_size > 0


def set_aside_if_damaged(folder: Path) -> str | None:
    """The journal's new name, if it was damaged. sqlite3's `.recover` may still get some of it back."""
    if not exists(folder):
        return None
    with suppress(Damaged), closing(Journal(folder)) as journal:
        if journal.run("pragma integrity_check")[0][0] == "ok":
            return None
    return (folder / JOURNAL).rename(folder / f"{JOURNAL}.damaged-{secrets.token_hex(3)}").name


def unfolded(stores: Sequence[Path]) -> list[Input]:
    """What the stores hold in their journals alone. Call it before reading their manifests."""
    tails = []
    for folder in filter(exists, stores):
        with closing(Journal(folder)) as journal:
            tail = journal.tail()
        if not tail and not manifest.is_store(folder):
            raise FailcastError(f"{folder}: the service has seen no jobs yet: try again once some have run")
        tails += tail
    return tails


def _reading(source: Source, batches: Sequence[sqlite3.Row], slot: str, _: Engine) -> Reading:
    import pyarrow as pa

    from failcast.trace.rows import to_arrow

    tables = {
        table: pa.concat_tables(parts[::-1])
        for table, schema in _SCHEMAS.items()
        if (parts := [to_arrow(rows, schema) for rows in _rows(batches, table)])
    }
    return Reading(source, tables, rows=sum(map(len, tables.values())), slot=slot)


def _rows(batches: Sequence[sqlite3.Row], table: str) -> Iterator[list[Row]]:
    """Each batch's, last first. No time tells polls of a waiting attempt apart, so all get the latest reason."""
    reasons: dict[str, str | None] = {}
    for batch in reversed(batches):
        if batch["kind"] == table:
            rows = json.loads(batch["rows"])
            for row in reversed(rows):
                if row.get("outcome") == "pending":
                    row["wait_reason"] = reasons.setdefault(row["key"], row.get("wait_reason"))
            yield rows
