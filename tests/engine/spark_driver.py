"""A user's program on a standalone cluster. It runs apart from the tests, since a process can have only one Spark."""

import os
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import failcast
from failcast.engine.sql import micros
from failcast.learn.cases import cases_at
from failcast.learn.features import feature_queries
from failcast.policy.loops.search import alarms_of

# Every earlier attempt counts as history, but only some of the log's first quarter have their features compared.
SOME = "substr(md5(job || '/' || task), 1, 2) = '00'"


def answers(trace):
    """Counts, features and alarms, each in a fixed order."""
    counts = failcast.query(
        trace,
        """
        select outcome, cause, count(*) as attempts, count(distinct chain) as chains, sum(attempt) as tries,
               round(sum(cpus * seconds_in_log)) as compute
        from attempts group by outcome, cause""",
    )
    early = f"{SOME} and start_us < {micros(trace.start + (trace.end - trace.start) / 4)}"
    with closing(feature_queries(trace, cases_at(trace, ["start", "5m"], early))) as slices:
        features = pa.concat_tables(trace.query(sql) for sql in slices)
    alarms = trace.query(f"select job, task, attempt, decided_us, action, shape, failures from {alarms_of(trace)}")
    found = {"counts": counts, "features": features, "alarms": alarms}
    return {
        name: rows.sort_by([(column, "ascending") for column in rows.column_names[:5]]) for name, rows in found.items()
    }


def kill_when_busy(spark, worker, done):
    """Waits until earlier stages have left their output on the workers, and both are running tasks."""
    status = spark.sparkContext.statusTracker()
    while not any(
        stage and stage.stageId > 80 and stage.numActiveTasks > 1
        for stage in map(status.getStageInfo, status.getActiveStageIds())
    ):
        time.sleep(0.05)
    os.killpg(worker, signal.SIGKILL)
    done.set()


def main(master, worker, folder, *logs):
    from pyspark.sql import SparkSession

    folder = Path(folder)
    settings = {
        "spark.ui.enabled": False,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.executor.memory": "2g",
        # A file system that only Spark can reach, as HDFS would be.
        "spark.hadoop.fs.viewfs.mounttable.site.link./stores": (folder / "stores").as_uri(),
    }
    (folder / "stores").mkdir()
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    killed = threading.Event()
    threading.Thread(target=kill_when_busy, args=(spark, int(worker), killed), daemon=True).start()
    for number, log in enumerate(logs):
        store = f"viewfs://site/stores/{number}"
        failcast.import_logs(log, store, engine=spark)
        with failcast.load(store, engine=spark) as trace:
            for name, rows in answers(trace).items():
                pq.write_table(rows, folder / f"{name}-{number}.parquet")
    assert killed.is_set()


if __name__ == "__main__":
    main(*sys.argv[1:])
