import contextlib
import csv
import gzip
import json
import os
import pty
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from failcast import api
from failcast.cli.app import app
from failcast.report.blocks import Code, Column, Table, Text
from failcast.report.terminal import show
from support import ROOT, failcast

FIXTURES = ROOT / "tests/fixtures/98b1f9b"
SWF = "; UnixStartTime: 1700000000\n" + "".join(
    f"{job} {job} 0 9 1 -1 -1 1 -1 -1 {job % 2} 1 1 1 1 1 -1 -1\n" for job in range(4000)
)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.swf").write_text(SWF)
    return tmp_path / "log.swf"


HEAVY = {"pandas", "scipy", "sklearn", "xgboost", "jinja2", "fastapi", "pydantic", "yaml", "regex", "filelock"}
ARRAYS = {"pyarrow", "numpy"}


def imports(*arguments):
    """The packages that a command has imported by its end, and what it printed."""
    script = """if True:
        import atexit, sys
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        import failcast.__main__"""
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(done.stderr.split()), done.stdout


def test_help_needs_no_heavy_import_and_lists_every_command():
    imported, shown = imports("--help")
    assert not imported & {*HEAVY, *ARRAYS, "duckdb", "rich"}
    assert sorted(re.findall(r"(?m)^  (\w+)  ", shown)) == sorted(app.commands)


def test_a_report_trains_without_scikit_learn_and_keeps_its_chart_library(log, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    imported, shown = imports("report", log, "-o", tmp_path)
    assert "xgboost" in imported
    assert not imported & {"pandas", "sklearn"}
    assert "AUC" in shown
    [kept] = (tmp_path / "failcast").iterdir()
    assert kept.read_bytes().partition(b"\n")[2] in (tmp_path / "report.html").read_bytes()


def test_explain_and_check_on_a_store_need_no_heavy_import(tmp_path):
    store, model = tmp_path / "store", tmp_path / "model.json"
    api.import_logs(FIXTURES / "logs/sacct-1.txt", into=store)
    model.write_bytes(gzip.decompress((FIXTURES / "model.json.gz").read_bytes()))
    (tmp_path / "site.toml").write_text('model = "model.json"')
    check = ("check", "--wrap=./run", "-J", "render", "--user", "cy", "--store", store)
    for arguments, said, spared in (
        (("explain", store, "--job", "1003"), "What to do", ARRAYS),
        (check, "of render", {*ARRAYS, "rich"}),
        ((*check, "--config", tmp_path / "site.toml"), "risk of failing", {"rich"}),
    ):
        imported, shown = imports(*arguments)
        assert said in shown
        assert not imported & {*HEAVY, *spared}


def test_an_interrupt_ends_a_command_with_the_status_that_shells_expect(monkeypatch):
    monkeypatch.setattr(api, "load", Mock(side_effect=KeyboardInterrupt))
    done = CliRunner().invoke(app, ["nodes", "log"])
    assert (done.exit_code, done.output) == (130, "")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "empty"),
        (gzip.compress(SWF.encode())[:-300], "cut short"),
        (SWF.encode()[:-20], "line 4001"),
        (bytes(range(256)), "not UTF-8"),
        (b"Dear diary,\nnothing failed today.\n", "--format"),
    ],
    ids=["empty", "cut-gzip", "cut-text", "binary", "prose"],
)
def test_a_bad_file_is_named_and_earlier_output_stays(tmp_path, content, problem):
    (tmp_path / "bad.log").write_bytes(content)
    (tmp_path / "report.html").write_text("earlier")
    error = failcast("report", tmp_path / "bad.log", "-o", tmp_path, ok=False).stderr
    assert "bad.log" in error
    assert problem in error
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_a_missing_file_and_an_unwritable_output_are_named(log):
    assert "nowhere.txt" in failcast("report", "nowhere.txt", ok=False).stderr
    assert "cannot write" in failcast("report", log, "-o", log / "out", ok=False).stderr


def test_bad_sql_gets_one_line(log):
    assert "outcom" in failcast("query", log, "--sql", "select outcom from attempts", ok=False).stderr


def test_a_query_may_give_durations_and_nanoseconds(log, tmp_path):
    sql = "select max(ended_at - started_at) + interval 1 day as d, timestamp_ns '2026-03-01 10:00:00.000001999' as t"
    failcast("query", log, "--sql", f"{sql} from attempts", "-o", tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [
        {"d": timedelta(days=1, seconds=9), "t": datetime(2026, 3, 1, 10, 0, 0, 1, UTC)}
    ]


@pytest.mark.parametrize(
    ("value", "output"),
    [
        ("'infinity'::timestamp", None),
        ("date '20000-01-01'", "a.csv"),
        ("interval 2000000000 days", None),
        ("interval 300000 years", None),
        ("['2026-03-01 10:00:00.000000001'::timestamp_ns]", "a.json"),
    ],
)
def test_a_time_that_cannot_be_shown_gets_one_line(log, tmp_path, value, output):
    options = ("-o", tmp_path / output) if output else ()
    assert "cast it to varchar" in failcast("query", log, "--sql", f"select {value}", *options, ok=False).stderr


def test_a_query_may_give_a_sum_past_64_bits(log, tmp_path):
    failcast("query", log, "--sql", f"select sum({2**62}) as n from range(4)", "-o", tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [{"n": 2**64}]


@pytest.mark.parametrize("options", [("-pshort",), ("-hold_jid", "5"), ("-l", "h_rt=60", "-h")])
def test_check_leaves_short_options_to_the_scheduler(monkeypatch, options):
    monkeypatch.setattr(api, "check", check := Mock())
    CliRunner().invoke(app, ["check", "job.sh", *options])
    assert check.call_args.args == ("job.sh", *options)


def test_query_reads_standard_input_and_is_quiet_in_a_pipe():
    done = failcast(
        "query", "-", "--sql", "select outcome, count(*) as n from attempts group by 1 order by 1", input=SWF
    )
    assert (done.stdout.split(), done.stderr) == (["outcome", "n", "failed", "2000", "finished", "2000"], "")


def test_progress_shows_on_a_terminal(log):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "failcast", "query", log, "--sql", "select 1"]
    with subprocess.Popen(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert process.returncode == 0
    assert b"Reading file 1 of 1" in shown


def test_tables_are_written_in_three_formats_and_formulas_stay_text(log, tmp_path):
    sql = "select '=cmd()' as name, -1.5 as n, started_at from attempts order by started_at limit 1"
    for suffix in ("csv", "json", "parquet"):
        failcast("query", log, "--sql", sql, "-o", tmp_path / f"out.{suffix}")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1] == [
        "'=cmd()",
        "-1.5",
        "2023-11-14T22:13:20Z",
    ]
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"name": "=cmd()", "n": -1.5, "started_at": "2023-11-14T22:13:20Z"}
    ]
    assert pq.read_table(tmp_path / "out.parquet")["name"].to_pylist() == ["=cmd()"]


def test_json_does_not_drop_one_of_two_columns_of_the_same_name(tmp_path):
    (tmp_path / "jobs.swf").write_text(SWF)
    done = failcast("query", tmp_path / "jobs.swf", "--sql", "select 1 a, 2 a", "-o", tmp_path / "out.json", ok=False)
    assert "two columns are named a" in done.stderr


def test_printed_blocks_are_one_blank_line_apart_and_end_in_no_spaces(capsys):
    table = Table("Nodes", [Column("node", "Node")], [{"node": "n1"}])
    show([table, Code("Fix", "reboot"), Table("Empty", [], []), Text("One."), Text("Two.")])
    assert capsys.readouterr().out == "Nodes\nNode\n────\nn1\n\nFix\n  reboot\n\nOne.\nTwo.\n"
