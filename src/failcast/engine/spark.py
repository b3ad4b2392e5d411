"""The engine for traces that outgrow one machine."""

from __future__ import annotations

import functools
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import monotonically_increasing_id
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot.errors import SqlglotError

from failcast.engine import spark_sql
from failcast.engine.base import Csv, Engine, EngineError, Relation, Step, is_url
from failcast.engine.files import cannot_write, make_folder, parts, remove
from failcast.engine.limits import Limits
from failcast.engine.paths import HadoopPath, StorePath
from failcast.engine.scratch import Scratch, owner_tag
from failcast.errors import FailcastError

WORKSPACE = "spark.failcast.workspace"
"""The setting that names a folder for working tables, which the driver and every worker can write."""

# We hand Spark only Arrow, yet it would warn of the version of pandas in the middle of our output.
warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
# And it would print the Java stack of each error that we tell in one line.
logging.getLogger("SQLQueryContextLogger").disabled = True

_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.ansi.enabled": "true",
    # Its cost doubles with every expression that a query names and uses again, so planning may never end.
    "spark.sql.constraintPropagation.enabled": "false",
    # The driver reads a streamed result one file at a time.
    "spark.sql.files.maxRecordsPerFile": "2000000",
    # No limit. Under any other, Spark measures a whole batch again for each row that it adds.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
}
_SHUFFLE, _PARTS_PER_CORE = "spark.sql.shuffle.partitions", 8
_SMALL = 1 << 20


class SparkEngine(Engine):
    def __init__(self, spark: SparkSession | str = "local[*]", limits: Limits | None = None) -> None:
        """`spark` is a master URL, or a session whose settings and views are left untouched."""
        super().__init__(limits or Limits.choose())
        self._cleanup = ExitStack()
        with _errors():
            given = self._start(spark) if isinstance(spark, str) else spark
            self._spark, self._context = given.newSession(), given.sparkContext
            for key, value in _SETTINGS.items():
                self._spark.conf.set(key, value)
            # Spark merges these again where they turn out small.
            self._spark.conf.set(_SHUFFLE, given.conf.get(_SHUFFLE, None) or _PARTS_PER_CORE * self.parallelism)
            if shared := given.conf.get(WORKSPACE, None):
                self.workspace = self._workspace_in(self.place(shared))
            self._check_shared(self.workspace, f"set {WORKSPACE} to a folder that they all share")

    def _workspace_in(self, shared: StorePath) -> StorePath:
        make_folder(shared)
        if isinstance(shared, Path):
            try:
                # The workers may run as another user.
                return self._cleanup.enter_context(Scratch(shared, mode=0o777))
            except OSError as error:
                raise cannot_write(shared, error) from error
        # A URL cannot be locked, so a workspace there bears the name of its engine's scratch folder, and is abandoned
        # once that has gone. The inode tells apart the private /tmp folders that jobs on one host may be given.
        local = self.scratch.parent
        prefix = f"{owner_tag(str(local), local.stat().st_dev, local.stat().st_ino)}-"
        with suppress(OSError):
            for other in shared.iterdir():
                if other.name.startswith(f"{prefix}failcast-") and not (local / other.name[len(prefix) :]).exists():
                    remove(other)
        workspace = shared / f"{prefix}{self.scratch.name}"
        make_folder(workspace)
        self._cleanup.callback(remove, workspace)
        return workspace

    def _start(self, master: str) -> SparkSession:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master(master).appName("failcast")
        builder.config(map={"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False})
        builder.config(map={"spark.log.level": "OFF", "spark.driver.memory": f"{self.limits.memory >> 21}m"})
        if master.startswith(("local", "spark://127.0.0.1:", "spark://localhost:")):
            builder.config(map={"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"})
        with _java_in_scratch():
            return builder.getOrCreate()

    def close(self) -> None:
        with suppress(OSError, Py4JError):
            self._cleanup.close()
        super().close()

    @property
    def parallelism(self) -> int:
        return max(self.limits.threads, self._context.defaultParallelism)

    def place(self, location: str) -> StorePath:
        if not is_url(location):
            return super().place(location)
        return HadoopPath(location.rstrip("/"), self._context._jvm, self._context._jsc.hadoopConfiguration())

    def check_writable(self, folder: StorePath) -> None:
        super().check_writable(folder)
        self._check_shared(folder, "name a folder that they all share, or a URL such as hdfs://…")

    def _check_shared(self, folder: StorePath, remedy: str) -> None:
        """Workers that each wrote to a disk of their own would leave us a part of every table."""
        if str(self._context.master).startswith("local") or not isinstance(folder, Path):
            return
        with _errors():
            workers = self._context.parallelize([str(folder.absolute())] * 4 * self.parallelism, 4 * self.parallelism)
            if not all(workers.map(os.path.isdir).collect()):
                raise FailcastError(f"{folder}: some of Spark's workers cannot see this folder: {remedy}")

    def _frame(self, sql: str) -> DataFrame:
        return self._spark.sql(spark_sql.translate(sql))

    def _named(self, frame: DataFrame, name: str | None = None) -> Relation:
        name = Relation(name) if name else self.fresh_name()
        frame.createOrReplaceTempView(name)
        return name

    def _query(self, sql: str) -> pa.Table:
        with _errors():
            return self._frame(sql).toArrow()

    def _batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        # A sorted result is written as numbered files, so reading them by name keeps its order.
        folder = self.workspace / self.fresh_name()
        self.write(sql, folder)
        for name in sorted(file.name for file in folder.iterdir() if file.name.endswith(".parquet")):
            yield from pq.ParquetFile(pa.BufferReader((folder / name).read_bytes())).iter_batches()
        remove(folder)

    def scan(self, sql: str, order: str, step: Step, schema: pa.Schema, by: str | None) -> Relation:
        path = self.workspace / self.fresh_name()
        with _errors():
            shares = self._frame(sql).repartition(by or 1).sortWithinPartitions(*order.split(", "))
            shares.mapInArrow(step, from_arrow_schema(schema)).write.parquet(_url(path))
        return self._kept(path)

    def tuples(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.query(sql).columns), strict=True))

    def columns(self, relation: str) -> list[str]:
        return self._spark.table(relation).columns

    def view(self, sql: str, name: str | None = None) -> Relation:
        with _errors():
            return self._named(self._frame(sql), name)

    def table(self, content: str | pa.Table) -> Relation:
        # Files, unlike cached blocks, outlive a worker, and they cut long query plans short.
        path = (self.workspace if isinstance(content, str) else self.scratch) / self.fresh_name()
        if isinstance(content, str):
            self.write(content, path)
        else:
            pq.write_table(content, path)
        return self._kept(path)

    def drop(self, relation: Relation) -> None:
        self._spark.catalog.dropTempView(relation)
        super().drop(relation)

    def read_parquet(self, paths: Sequence[StorePath]) -> Relation:
        with _errors():
            frame = self._spark.read.parquet(*map(self._pattern, paths), mergeSchema=len(paths) > 1)
            # Spark plans no shuffle for tables that it knows to be in one piece.
            return self._named(frame.coalesce(1) if _is_small(paths) else frame)

    def read_csv(self, file: Csv) -> str:
        with _errors():
            frame = self._spark.read.csv(self._pattern(file.path), spark_sql.schema(file.columns), mode="FAILFAST")
            return self._named(frame.coalesce(1).withColumn("line", monotonically_increasing_id() + 1))

    def read_json(self, path: Path, columns: Mapping[str, str], gzipped: bool) -> Relation:
        with _errors():
            return self._named(self._spark.read.json(self._pattern(path), spark_sql.schema(columns), mode="FAILFAST"))

    def write(self, sql: str, path: StorePath, compact: bool = False, in_parts: bool = False) -> None:
        with _errors():
            self._frame(sql).write.parquet(_url(path), mode="overwrite", compression="zstd" if compact else None)

    def _pattern(self, path: StorePath) -> str:
        """A pattern for this file alone, as the workers can reach it."""
        if isinstance(path, Path) and self.workspace != self.scratch and path.is_relative_to(self.scratch):
            copy = self.workspace / f"{self.fresh_name()}-{path.name}"
            copy.write_bytes(path.read_bytes())
            path = copy
        return re.sub(r"([*?\[\]{}\\])", r"\\\1", _url(path))


@functools.cache
def _java_scratch() -> Scratch:
    """Java outlives any one engine, so its folder is kept until the process ends."""
    return Scratch()


@contextmanager
def _java_in_scratch() -> Iterator[None]:
    """A Java started meanwhile keeps its files, and by default Spark's shuffles, in a held folder.

    A Spark setting would replace the site's own Java options. This variable adds to them, and they prevail.
    """
    name, theirs = "SPARK_SUBMIT_OPTS", os.environ.get("SPARK_SUBMIT_OPTS", "")
    folder = re.sub(r'(["\\])', r"\\\1", str(_java_scratch().path))
    os.environ[name] = f'-Djava.io.tmpdir="{folder}" {theirs}'
    try:
        yield
    finally:
        os.environ[name] = theirs


def _is_small(paths: Sequence[StorePath]) -> bool:
    sizes = (sum(part.stat().st_size for part in parts(path)) if isinstance(path, Path) else _SMALL for path in paths)
    return sum(sizes) < _SMALL


def _url(path: StorePath) -> str:
    # A bare path would mean one on the cluster's default file system.
    return f"file:{path.absolute()}" if isinstance(path, Path) else str(path)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError, SqlglotError) as error:
        raise EngineError("Spark: " + " ".join(str(error).splitlines()[:2])[:400]) from error
