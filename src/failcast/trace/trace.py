"""A log, opened for queries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from failcast.engine.base import Engine, Relation, Step
from failcast.trace.reading import Need, Source, Units

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True)
class Accounting:
    """What became of the input's rows."""

    files: tuple[str, ...]
    rows: int
    left_out: Mapping[str, int]
    notes: tuple[str, ...]
    lacks: tuple[Need, ...] = ()

    @property
    def used(self) -> int:
        return self.rows - sum(self.left_out.values())


@dataclass(frozen=True, eq=False)
class Trace:
    """Queries take its tables as relations: `trace.rows(f"select * from {trace.attempts}")`.

    Closing it closes the engine, and so every trace that was made from it.
    """

    engine: Engine
    tables: dict[str, Relation]
    """Optional tables that the log lacks are absent."""
    source: Source
    start: datetime | None
    end: datetime | None
    """The period that the log covers; None if it has no times at all."""
    gaps: tuple[tuple[datetime, datetime], ...]
    accounting: Accounting
    store: Path | None = None
    """The first store on this machine that it was loaded from."""
    whole: Trace | None = None
    """If it is only a program's part of a log, that log."""
    _kept: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _locks: dict[object, Lock] = field(default_factory=dict, init=False, repr=False)

    @property
    def units(self) -> Units:
        return self.source.units

    @property
    def attempts(self) -> Relation:
        return self.tables["attempts"]

    @property
    def jobs(self) -> Relation:
        return self.tables["jobs"]

    @property
    def attempt_count(self) -> int:
        return _count(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.close()

    def has(self, table: str) -> bool:
        return table in self.tables

    def knows(self, column: str) -> bool:
        """Whether any attempt has a value in this column."""
        return bool(_known_columns(self)[column])

    def shows(self, condition: str) -> bool:
        """Whether any attempt of the whole log meets a condition. A part is asked first, since it is quicker."""
        return _meets(self, condition) or bool(self.whole and self.whole.shows(condition))

    def query(self, sql: str) -> pa.Table:
        return self.engine.query(sql)

    def rows(self, sql: str) -> list[dict[str, Any]]:
        return self.engine.rows(sql)

    def row(self, sql: str) -> dict[str, Any]:
        [row] = self.rows(sql)
        return row

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        return self.engine.batches(sql)

    def view(self, sql: str) -> Relation:
        """Names a query without running it."""
        return self.engine.view(sql)

    def table(self, content: str | pa.Table) -> Relation:
        """Keeps a query's result, or rows from Python, until it is dropped."""
        return self.engine.table(content)

    def scan(self, sql: str, order: str, step: Step, schema: pa.Schema, by: str | None = None) -> Relation:
        """Keeps the result of a stateful pass over a query's rows: see `Engine.scan`."""
        return self.engine.scan(sql, order, step, schema, by)

    def drop(self, *relations: Relation) -> None:
        for relation in relations:
            self.engine.drop(relation)

    def altered(self, views: Mapping[str, str], **changes: Any) -> Trace:
        """A trace in which some tables are replaced by queries over this one's."""
        tables = {name: self.engine.view(sql) for name, sql in views.items()}
        return replace(self, tables=self.tables | tables, **changes)


def per_trace(work: Callable[Concatenate[Trace, P], T]) -> Callable[Concatenate[Trace, P], T]:
    """Keeps a function's result with the trace, so that any caller may ask for it first. Nobody drops its relations."""

    @functools.wraps(work)
    def kept(trace: Trace, /, *arguments: P.args, **options: P.kwargs) -> T:
        key = (work, arguments, frozenset(options.items()))
        with trace._locks.setdefault(key, Lock()):
            if key not in trace._kept:
                trace._kept[key] = work(trace, *arguments, **options)
        result: T = trace._kept[key]
        return result

    return kept


@per_trace
def _count(trace: Trace) -> int:
    return int(trace.row(f"select count(*) as n from {trace.attempts}")["n"])


@per_trace
def _meets(trace: Trace, condition: str) -> bool:
    return bool(trace.rows(f"select 1 as found from {trace.attempts} where {condition} limit 1"))


@per_trace
def _known_columns(trace: Trace) -> dict[str, Any]:
    columns = [name for name in trace.engine.columns(trace.attempts) if name != "key"]
    return trace.row(
        "select " + ", ".join(f'count("{name}") as "{name}"' for name in columns) + f" from {trace.attempts}"
    )
