"""The seam through which all heavy SQL passes, so that one set of queries runs on DuckDB and on Spark."""

from __future__ import annotations

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NewType

from failcast.engine.beside import stop_if_unwanted
from failcast.engine.files import check_writable, remove
from failcast.engine.limits import Limits
from failcast.engine.paths import StorePath
from failcast.engine.scratch import Scratch
from failcast.errors import FailcastError

if TYPE_CHECKING:
    import pyarrow as pa

Relation = NewType("Relation", str)
"""The engine's name for a table or a view. It stands in SQL as it is: `select * from {relation}`."""

Step = Callable[[Iterator["pa.RecordBatch"]], Iterator["pa.RecordBatch"]]


class EngineError(FailcastError):
    """A query that the engine refused or could not finish."""


@dataclass(frozen=True)
class Csv:
    """A plain CSV file with no header and known columns, mapped to their SQL types."""

    path: Path
    columns: Mapping[str, str]
    gzipped: bool = False


class Engine(ABC):
    """Runs SQL written in DuckDB's dialect.

    It may be called from several threads at once.
    """

    writes_parts = False

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.resources = ExitStack()
        """What must stay open for as long as the engine runs."""
        self._serial = itertools.count(1)
        self._files: dict[Relation, StorePath] = {}
        self.scratch = self.resources.enter_context(Scratch())
        """A private folder on this machine, which goes when the engine closes."""
        self.workspace: StorePath = self.scratch
        """The like, for what the engine itself writes."""

    @property
    def parallelism(self) -> int:
        """How many files are worth reading at once."""
        return self.limits.threads

    def place(self, location: str) -> StorePath:
        if is_url(location):
            raise FailcastError(f"{location}: only Spark can reach a URL: add --engine spark, or name a local folder")
        return Path(location.removeprefix("file://"))

    def check_writable(self, folder: StorePath) -> None:
        check_writable(folder)

    def fresh_name(self) -> Relation:
        stop_if_unwanted()
        return Relation(f"failcast_{next(self._serial)}")

    def close(self) -> None:
        self.resources.close()

    def query(self, sql: str) -> pa.Table:
        """The whole result, which the caller knows to be small."""
        return _plain(self._query(sql))

    def rows(self, sql: str) -> list[dict[str, Any]]:
        """The same, as Python's values."""
        rows: list[dict[str, Any]] = self.query(sql).to_pylist()
        return rows

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """The result in order, a little at a time."""
        return map(_plain, self._batches(sql))

    def scan(self, sql: str, order: str, step: Step, schema: pa.Schema, by: str | None) -> Relation:
        """Keeps what `step` makes of the query's rows, which it reads in the order of some of their columns.

        An engine with many machines may share the rows among several calls, keeping those with one `by` together.
        """
        import pyarrow.parquet as pq

        path = self.scratch / self.fresh_name()
        with pq.ParquetWriter(path, schema) as writer:
            for batch in step(self.batches(f"{sql} order by {order}")):
                writer.write_batch(batch)
        return self._kept(path)

    def _kept(self, path: StorePath) -> Relation:
        """A view of a working file, which goes when the view is dropped."""
        relation = self.read_parquet([path])
        self._files[relation] = path
        return relation

    def drop(self, relation: Relation) -> None:
        if relation in self._files:
            remove(self._files.pop(relation))

    @abstractmethod
    def _query(self, sql: str) -> pa.Table: ...

    @abstractmethod
    def _batches(self, sql: str) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def tuples(self, sql: str) -> list[tuple[Any, ...]]:
        """A few rows of numbers and text, without the cost of importing Arrow."""

    @abstractmethod
    def columns(self, relation: str) -> list[str]: ...

    @abstractmethod
    def view(self, sql: str, name: str | None = None) -> Relation:
        """Names a query without running it."""

    @abstractmethod
    def table(self, content: str | pa.Table) -> Relation:
        """Keeps a query's result, or rows from Python, until it is dropped."""

    @abstractmethod
    def read_parquet(self, paths: Sequence[StorePath]) -> Relation:
        """A view of the files together, with columns matched by name."""

    @abstractmethod
    def read_csv(self, file: Csv) -> str:
        """What to select the file's rows from, with an added column `line` that rises in the file's order."""

    @abstractmethod
    def read_json(self, path: Path, columns: Mapping[str, str], gzipped: bool) -> Relation:
        """A view of a file with one object on each line."""

    @abstractmethod
    def write(self, sql: str, path: StorePath, compact: bool = False, in_parts: bool = False) -> None:
        """Writes the result as Parquet: a file, or a folder of them. A `compact` one is slower to write.

        With `in_parts`, an engine that `writes_parts` keeps each file of the folder small enough to rewrite quickly.
        """


def is_url(location: str) -> bool:
    return re.match(r"(?!file:)\w[\w+.-]+://", location) is not None


def _plain(rows: Any) -> Any:
    """Arrow rows with the types that all engines agree on: no decimals, and times and durations in microseconds."""
    import pyarrow as pa

    def plain(column: Any) -> Any:
        kind, time = column.type, pa.timestamp("us", "UTC")
        if pa.types.is_decimal(kind):
            try:
                return column.cast(pa.float64() if kind.scale else pa.int64())
            except pa.ArrowInvalid:
                return column.cast(pa.float64())  # A sum has outgrown 64 bits.
        if pa.types.is_interval(kind):
            try:
                return pa.array([span and _duration(*span) for span in column.to_pylist()], pa.duration("us"))
            except (OverflowError, pa.ArrowInvalid):
                raise EngineError("the result has a duration of over 290,000 years: cast it to varchar") from None
        return column.cast(time, safe=False) if pa.types.is_timestamp(kind) and kind != time else column

    return type(rows).from_arrays(list(map(plain, rows.columns)), names=rows.schema.names)


def _duration(months: int, days: int, nanoseconds: int) -> timedelta:
    """A month has 30 days, as in DuckDB."""
    return timedelta(days=30 * months + days, microseconds=nanoseconds // 1000)
