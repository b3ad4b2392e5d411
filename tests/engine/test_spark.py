"""Every command must print and write on local Spark what it does on DuckDB. One Java serves all these tests."""

import json
import re
import shlex
import shutil
from contextlib import chdir
from dataclasses import replace
from email import message_from_bytes, policy

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import failcast
import google_writers as google
import nights
import support
from failcast.analysis.charges import clipped
from failcast.analysis.scope import belonging_to
from failcast.cli.app import app
from failcast.config import Prices
from failcast.engine.duck import DuckEngine
from failcast.engine.files import parts
from failcast.problems.overview import overview
from failcast.report.plain import plain
from failcast.simulator.tables import reading
from failcast.simulator.workload import history
from failcast.store import imports, manifest
from failcast.trace.reading import Input
from support import leaves, need_spark, real

ENGINES = ("duckdb", "spark")
# Each spares work that these small tables would never repay.
SETTINGS = {
    "shuffle.partitions": 1,
    "maxSinglePartitionBytes": 2**63 - 1,
    "codegen.wholeStage": "false",
    "codegen.factoryMode": "NO_CODEGEN",
    "autoBroadcastJoinThreshold": -1,
    "parquet.filterPushdown": "false",
    "optimizer.dynamicPartitionPruning.enabled": "false",
    "optimizer.runtime.bloomFilter.enabled": "false",
    "exchange.reuse": "false",
    "ui.explainMode": "simple",
    "maxPlanStringLength": 0,
}

ANALYSES = [
    "report simulated -o out",
    "loops simulated -o out.parquet",
    "nodes simulated -o out.parquet",
    "scheduling simulated -o out.parquet",
    "reproduce simulated -o out.parquet",
    "replay simulated --decisions out.parquet -o out.json",
    "train simulated -o out.model",
    "predict simulated --model model -o out.parquet",
    "predict simulated --model model --since 2026-03-28 --stage 5m -o out.parquet",
    "evaluate simulated -o out.parquet",
    "rules simulated -o out.json",
    "digest simulated -o out",
    "explain simulated --job 4812949",
    "check --store simulated --config site.toml --json --user bio2 --wrap=./run -J assemble_genome --mem=1G",
    "query simulated --sql 'select outcome, count(*) as n from attempts group by all order by 1'",
]
UPKEEP = [
    "import 1.txt --into store",
    "import 2.txt 3.txt 4.txt --into store",
    "store info store",
    "store forget store 3.txt",
    "store prune store --before 2026-03-21",
    "store repair store",
]
VARYING = r"(?m)[\d.]+ KB$|^\S+ \d\d:\d\d|\w+\.parquet"
"""A store's size on disk, the times of its imports, and the names of its files."""


@pytest.fixture(scope="module")
def spark():
    """An engine that never runs a query twice, since commands share most of theirs. It outlives its traces."""
    need_spark()
    from failcast.engine.spark import SparkEngine

    known = {}

    def once(method, key=lambda given: given):
        def remembering(self, given, *more):
            if (found := key(given, *more)) is None:
                return method(self, given, *more)
            if (method, found) not in known:
                known[method, found] = method(self, given, *more)
            return known[method, found]

        return remembering

    def ours(sql, name=None):
        """A user's query names tables that change with the trace."""
        return sql if isinstance(sql, str) and not name and "failcast_" in sql else None

    class Remembering(SparkEngine):
        view, table, _query = (once(each, ours) for each in (SparkEngine.view, SparkEngine.table, SparkEngine._query))
        read_parquet = once(SparkEngine.read_parquet, lambda paths: tuple((p, p.stat().st_mtime_ns) for p in paths))
        _kept = once(SparkEngine._kept, lambda path: tuple(part.read_bytes() for part in parts(path)))
        drop = close = lambda *_: None

    with pytest.MonkeyPatch.context() as patch:
        options = "".join(f"--conf spark.sql.{name}={value} " for name, value in SETTINGS.items())
        patch.setenv("PYSPARK_SUBMIT_ARGS", f"{options}pyspark-shell")
        engine = Remembering("local[1]")
    yield engine
    SparkEngine.close(engine)
    engine._spark.stop()


@pytest.fixture(scope="module")
def simulated():
    """Some of the everyday jobs, and of those that are linked or loop."""
    whole = history()
    jobs = [job for job in whole.jobs if job.id % (2 if len(job.attempts) > 20 or job.parent else 12) == 1 or job.after]
    upstream = {other for job in jobs for other in (job, job.parent, job.after)}
    return replace(whole, jobs=[job for job in whole.jobs if job in upstream])


@pytest.fixture(scope="module")
def site(simulated, tmp_path_factory):
    """A folder with a store that has every table, and a model."""
    folder, engine = tmp_path_factory.mktemp("site"), DuckEngine()
    imports.add(engine, folder / "simulated", [Input("simulated", "0", lambda _: reading(simulated))])
    with failcast.load(folder / "simulated", engine=engine) as trace:
        failcast.train(trace, output=folder / "model")
    (folder / "site.toml").write_text('model = "model"\n')
    return folder


def content(path):
    if path.is_dir():
        return {each.name: content(each) for each in path.iterdir() if each.suffix != ".html"}
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".eml":
        return message_from_bytes(path.read_bytes(), policy=policy.default).get_body(["plain"]).get_content()
    return json.loads(path.read_text()) if path.suffix in (".json", ".model") else path.read_text()


def run(folder, command, engine):
    """What a command prints, and what it writes under the name `out`."""
    with chdir(folder):
        done = CliRunner().invoke(app, [*shlex.split(command), "--engine", engine], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    printed = re.sub(VARYING, "", done.stdout) if command.startswith("store") else done.stdout
    found = {"printed": json.loads(printed) if "--json" in command else printed.splitlines()}
    for path in folder.glob("out*"):
        found[path.name] = content(path)
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return found


def assert_alike(ours, theirs):
    ours, theirs = leaves(ours), leaves(theirs)
    assert ours
    near = {at: pytest.approx(x, rel=1e-4, abs=1e-6, nan_ok=True) if type(x) is float else x for at, x in ours.items()}
    unlike = [f"{at}: {ours.get(at)!r}, {value!r}" for at, value in theirs.items() if value != near.get(at)]
    assert not unlike, "\n".join(unlike)
    assert theirs.keys() == ours.keys()


@pytest.fixture
def both(spark, monkeypatch):
    """Runs a command that only reads on each engine, compares the results, and returns them."""
    monkeypatch.setattr("failcast.engine.spark.SparkEngine", lambda *_: spark)

    def compare(folder, command):
        ours, theirs = (run(folder, command, engine) for engine in ENGINES)
        assert_alike(ours, theirs)
        return ours

    return compare


def tables(source, engine="duckdb"):
    with failcast.load(source, engine=engine) as trace:
        names = [name for name in ("attempts", "jobs", "usage", "machines", "constraints") if trace.has(name)]
        rows = {name: sorted(map(str, support.sql(trace, f"select * from {name}"))) for name in names}
        return rows | {"accounting": trace.accounting}


def test_every_command_that_reads_a_log_or_a_store_is_compared():
    def commands(group, above=""):
        for name, command in group.commands.items():
            yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(above + name, command)]

    readers = {
        name: {each.name for each in command.params}
        for name, command in commands(app)
        if {"source", "store"} & {each.name for each in command.params}
    }
    # These keep a journal on the machine where they act.
    live = {"serve", "watch slurm", "watch kubernetes", "actions", "undo"}
    assert {name for name, options in readers.items() if "engine" not in options} == live
    assert {re.match(r"(store )?\w+", command)[0] for command in ANALYSES + UPKEEP} == readers.keys() - live


@pytest.mark.parametrize("command", ANALYSES, ids=lambda command: command.split()[0])
def test_an_analysis(both, site, command):
    found = both(site, command)
    if command.startswith("report"):
        assert len(found["out"]["report.json"]["sections"]) > 10


def test_a_store_of_overlapping_exports_with_steps_and_its_upkeep(spark, tmp_path):
    runs = nights.history(0, days=3)
    folders = {engine: tmp_path / engine for engine in ENGINES}
    for folder in folders.values():
        folder.mkdir()
        for night, form in enumerate([{}, {}, {"zone": "Europe/Oslo", "form": "table"}, {"form": "fixed"}], 1):
            (folder / f"{night}.txt").write_text(nights.export(runs, 0, night, **form))
    for command in UPKEEP:
        if "repair" in command:
            for folder in folders.values():
                parts(folder / "store" / manifest.read(folder / "store").derived.files["runs"])[0].write_text("damaged")
        ours, theirs = (run(folder, command, engine) for engine, folder in folders.items())
        assert theirs == ours
        assert tables(folders["spark"] / "store")["attempts"] == tables(folders["duckdb"] / "store")["attempts"]


@pytest.mark.parametrize(
    "log",
    [
        "slurm/test-cluster/sacct-duplicates-P.txt",
        "kubernetes/test-cluster/pods-jobs.json",
        "pbs/ncar-casper",
        "lsf/lsf10-stjude.lsb.acct.gz",
        "htcondor/test-pool/jobs.log",
    ],
)
def test_a_schedulers_log(spark, log):
    assert tables(real(log), spark) == tables(real(log))


def test_googles_json(spark, simulated, tmp_path):
    some = replace(simulated, jobs=simulated.jobs[::3])
    log = google.write_2019(google.tables_2019(some), tmp_path / "cell-e", "json", shards=2)
    assert len(expected := tables(log)) == 6
    assert tables(log, spark) == expected


def test_the_same_overview_of_one_queues_period(spark, tmp_path):
    rows = [
        support.record(f"{p}-{n}", "finished" if n else "failed", p * 3600, p * 3600 + 5000, user=f"u{p}", queue="q")
        | {"nodes": [f"n{n}"], "gpus": float(p % 2), "dependencies": [f"{p}-0", "other"], "parent": "other"}
        for p in range(16)
        for n in range(8)
    ]
    error = {"error_kind": "license", "error_signature": "down", "error_line": "down"}
    rows += [support.record(f"e{n}", "failed", 9000, 9060 + n, user=f"u{n}", queue="q", **error) for n in range(5)]
    found = []
    for engine in (DuckEngine(), spark):
        log = belonging_to(support.trace_from(rows, engine=engine), {"queue": "q"})
        found.append(leaves(plain(overview(clipped(log, support.at(7200), None), log, Prices(0.5, 2.0)))))
    assert found[0]["/problems/0/kind"] == "node"
    assert "site" in found[0].values()
    assert found[1] == pytest.approx(found[0])
