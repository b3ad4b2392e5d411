"""The default engine: DuckDB, in this process."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from failcast.engine.base import Csv, Engine, EngineError, Relation
from failcast.engine.files import parts
from failcast.engine.limits import Limits
from failcast.engine.paths import StorePath
from failcast.engine.sql import lit, lits, quoted
from failcast.errors import BadCompression, FailcastError, InputError

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 65_536
PART_ROWS = 61_440


class DuckEngine(Engine):
    writes_parts = True

    def __init__(self, limits: Limits | None = None) -> None:
        super().__init__(limits or Limits.choose())
        self._database = duckdb.connect(
            config={
                "threads": self.limits.threads,
                # The other half is for Python, the learners, and what DuckDB does not count.
                "memory_limit": f"{self.limits.memory // 2}B",
                "temp_directory": str(self.scratch / "spill"),
                "autoinstall_known_extensions": False,
            }
        )
        self._database.execute("set global timezone = 'UTC'")
        self._tables: set[str] = set()

    def close(self) -> None:
        self._database.close()
        super().close()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._database.cursor() as cursor:
                cursor.execute("set enable_progress_bar = false")
                yield cursor
        except duckdb.Error as error:
            raise _in_one_line(error) from error
        except RuntimeError as error:
            # DuckDB raises this in place of whatever a signal's handler raised.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise

    def _run(self, sql: str) -> None:
        with self._cursor() as cursor:
            cursor.execute(sql)

    def _query(self, sql: str) -> pa.Table:
        with self._cursor() as cursor:
            return _result(cursor, sql).to_arrow_table()

    def _batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self._cursor() as cursor:
            yield from _result(cursor, sql).to_arrow_reader(BATCH_ROWS)

    def rows(self, sql: str) -> list[dict[str, Any]]:
        # Importing Arrow takes longer than all of a short command's queries.
        with self._cursor() as cursor:
            names = [name for name, *_ in cursor.execute(sql).description]
            return [dict(zip(names, map(_plain, row), strict=True)) for row in cursor.fetchall()]

    def tuples(self, sql: str) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def prepared(self, sql: str, optimised: bool) -> Callable[[str], pa.Table]:
        """A query over the text `$1`, which is planned only once. Optimising a wide one pays only over many runs."""
        cursor = self._database.cursor()
        cursor.execute(f"set enable_progress_bar = false; pragma {'enable' if optimised else 'disable'}_optimizer")
        cursor.execute(f"prepare query as {sql}")
        return lambda text: cursor.sql(f"execute query({lit(text)})").to_arrow_table()

    def columns(self, relation: str) -> list[str]:
        return [row[0] for row in self.tuples(f"describe {relation}")]

    def view(self, sql: str, name: str | None = None) -> Relation:
        name = Relation(name) if name else self.fresh_name()
        self._run(f"create or replace view {name} as {sql}")
        return name

    def table(self, content: str | pa.Table) -> Relation:
        name = self.fresh_name()
        with self._cursor() as cursor:
            if not isinstance(content, str):
                cursor.register("given", content)
                content = "select * from given"
            cursor.execute(f"create table {name} as {content}")
        self._tables.add(name)
        return name

    def drop(self, relation: Relation) -> None:
        self._run(f"drop {'table' if relation in self._tables else 'view'} if exists {relation}")
        self._tables.discard(relation)
        super().drop(relation)

    def read_parquet(self, paths: Sequence[StorePath]) -> Relation:
        files = [_exactly(path) + ("/*.parquet" if path.is_dir() else "") for path in paths]
        return self.view(f"select * from read_parquet([{lits(files)}], union_by_name=true, hive_partitioning=false)")

    def read_csv(self, file: Csv) -> str:
        # Not a view, since making one would unpack the start of the file once more.
        return f"""(
            select *, row_number() over () as line
            from read_csv({_options(file.path, file.columns, file.gzipped)}, auto_detect=false, header=false,
                          max_line_size=65536, buffer_size=4194304))"""

    def read_json(self, path: Path, columns: Mapping[str, str], gzipped: bool) -> Relation:
        return self.view(f"select * from read_json({_options(path, columns, gzipped)}, format='newline_delimited')")

    def write(self, sql: str, path: StorePath, compact: bool = False, in_parts: bool = False) -> None:
        options = f"format parquet, compression {'zstd' if compact else 'snappy'}, write_bloom_filter false"
        layout = f"row_group_size {PART_ROWS}, row_groups_per_file 1" if in_parts else "use_tmp_file false"
        self._run(f"copy ({sql}) to {lit(str(path))} ({options}, {layout})")
        if isinstance(path, Path) and path.is_dir() and len(written := parts(path)) == 1:
            only = written[0].replace(path.with_suffix(".part"))
            path.rmdir()
            only.replace(path)


def _result(cursor: duckdb.DuckDBPyConnection, sql: str) -> duckdb.DuckDBPyRelation:
    if (rows := cursor.sql(sql)) is None:
        raise EngineError("this SQL returns no rows: give a query, such as `select * from attempts limit 5`")
    return rows


def _plain(value: Any) -> Any:
    """With no decimals, as in `query`."""
    if isinstance(value, Decimal):
        return float(value) if value.as_tuple().exponent else int(value)
    return value


def _exactly(path: StorePath) -> str:
    """The path as a pattern that matches nothing else."""
    return re.sub(r"([*?\[])", r"[\1]", str(path.absolute()))


def _options(path: Path, columns: Mapping[str, str], gzipped: bool) -> str:
    types = ", ".join(f"{quoted(name)}: {lit(kind)}" for name, kind in columns.items())
    compression = "gzip" if gzipped else "uncompressed"
    return f"{lit(_exactly(path))}, columns={{{types}}}, compression='{compression}', hive_partitioning=false"


def _in_one_line(error: duckdb.Error) -> FailcastError:
    lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    if isinstance(error, duckdb.OutOfMemoryException):
        return EngineError("out of memory, or of disk to spill to: raise --memory, lower --threads, or set TMPDIR")
    if "GZIP" in lines[0].upper() and isinstance(error, duckdb.IOException):
        return BadCompression()
    if "state machine" in lines[0]:
        return InputError("its lines end in more than one way, or it is damaged: get the file again")
    if place := re.search(r"CSV Error on Line: (\d+)", lines[0]):
        problem = next((line for line in lines[1:] if re.match("Expected|Error|Maximum|Invalid", line)), "bad row")
        return InputError(f"{problem[:150].rstrip('.')}; the file is cut short or damaged: get it again", int(place[1]))
    hints = [line for line in lines[1:2] if line.startswith(("Candidate", "Did you mean"))]
    return EngineError(" ".join([lines[0], *hints]))
