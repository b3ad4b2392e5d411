"""`check` speaks when the request is the problem, and agrees with `explain` and `predict`."""

import json
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

import failcast as api
from failcast.analysis.sizing import advice_for
from failcast.sources.slurm.reader import SOURCE
from support import ROOT, failcast, record, trace_from

HOUR = 3600


def runs(name, *endings, prefix="", **shared):
    """Each ending is a cause, the hours run, the hours allowed and perhaps other columns."""
    for n, (cause, hours, limit, *more) in enumerate(endings):
        start, outcome = n * 10 * HOUR, {None: "finished", "cancelled": "killed"}.get(cause, "failed")
        columns = {"name": name, "cause": cause, "elapsed": hours * 3600.0, "time_limit": limit * 3600.0}
        columns |= {"memory": 4.0, **shared, **(more[0] if more else {})}
        yield record(f"{prefix}{name}{n}", outcome, start, start + hours * HOUR, **columns)


@pytest.fixture(scope="module")
def history():
    timeout, error = ("timeout", 2, 2), ("error", 0.1, 2, {"exit_code": 1, "error_line": "No module named x"})
    records = [
        *runs("slow", *[(None, 2.5, 4)] * 3, *[timeout] * 4, ("cancelled", 1, 2)),
        *runs("slow", *[(None, 1, 2)] * 9, user="bob", prefix="bob"),
        *runs("mended", timeout, timeout, *[(None, 1, 2)] * 2),
        *runs("debug", timeout, timeout, *[(None, 0.1, 2, {"interactive": True})] * 2),
        *runs("flaky", *[timeout, (None, 1.9, 2)] * 3),
        *runs("shrunk", *[(None, 3, 4)] * 3),
        *runs("rare", *[(None, 1, 2)] * 5, timeout),
        *runs("hung", timeout, timeout, cpu_seconds=1.0),
        *runs("big", (None, 1, 2, {"memory": 16.0, "max_memory": 6.0}), *[("out_of_memory", 1, 2)] * 2),
        *runs("broken", (None, 1, 2), error, error, error),
        *runs("twice", (None, 1, 2), error, error),
        *[record("old", "failed", -40 * 24 * HOUR, -39 * 24 * HOUR, name="old", cause="timeout", time_limit=7200.0)],
    ]
    with trace_from(records, SOURCE) as trace:
        yield trace


def check(history, name, *options, **more):
    return api.check("--wrap=./run", "-J", name, *options, history=history, user="ada", **more)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("slow", "-t 120", [("timeout", "--time=04:00:00")]),
        ("slow", "-t 60", [("timeout", "--time=04:00:00")]),
        ("slow", "", [("timeout", "--time=04:00:00")]),
        ("slow", "-t 130", [("timeout", "--time=04:00:00")]),
        ("slow", "-t 180", []),
        ("slow", "-t 0", []),
        ("mended", "-t 120", []),
        ("debug", "-t 120", []),
        ("flaky", "-t 120", [("timeout", "--time=03:00:00")]),
        ("shrunk", "-t 120", [("timeout", "--time=04:00:00")]),
        ("rare", "-t 120", []),
        ("old", "-t 120", []),
        ("new", "-t 1", []),
        ("hung", "-t 120", [("timeout", None)]),
        ("big", "--mem=4G", [("out_of_memory", "--mem=8G")]),
        ("big", "--mem-per-cpu=2G -c2", [("out_of_memory", "--mem=8G")]),
        ("big", "--mem=8G", []),
        ("broken", "-t 120", [("failures", None)]),
        ("twice", "-t 120", []),
    ],
)
def test_it_speaks_only_if_this_request_is_the_problem(history, name, options, expected):
    assert [(each.kind, each.option) for each in check(history, name, *options.split()).warnings] == expected


def test_the_evidence_can_be_checked_and_the_amount_is_that_of_explain(history):
    [slow] = check(history, "slow", "-t120").found.shortfalls
    assert (slow.runs, slow.hits, slow.larger, slow.limit, slow.last_job) == (4, 4, 0, 2 * HOUR, "slow6")
    [big] = check(history, "big", "--mem=4G").found.shortfalls
    advice = advice_for(history, ["ada / slow", "ada / big"])
    assert (slow.advice, big.advice) == (advice["ada / slow"]["time"], advice["ada / big"]["memory"])
    streak = check(history, "broken").found.streak
    assert (streak.runs, streak.error.exit_code, streak.said) == (3, 1, "No module named x")


def test_a_last_run_that_failed_is_named_even_with_no_warning(history):
    assert "twice2" in check(history, "twice").summary
    assert "failed" not in check(history, "mended").summary


def test_it_goes_by_the_output_where_that_was_read():
    read = {"exit_code": 42, "error_signature": "no file", "error_line": "in.h5: No such file"}
    records = [
        *runs("requeued", *[("error", 0.1, 2, {"exit_code": 42})] * 3, ("error", 0.1, 2, read)),
        *runs("varied", *[("error", 0.1, 2, read | {"error_signature": name}) for name in "abc"]),
        *runs("polled", ("error", 0.1, 2, {"signal": 9, "error_kind": "out_of_memory", "max_memory": 16.0})),
    ]
    with trace_from(records, SOURCE) as trace:
        streak = check(trace, "requeued").found.streak
        assert (streak.runs, streak.said) == (4, "in.h5: No such file")
        assert check(trace, "varied").warnings == ()
        assert [each.option for each in check(trace, "polled", "--mem=4G").warnings] == ["--mem=20G"]


@pytest.mark.parametrize(
    ("line", "said"), [("#SBATCH --mem=4 G", "“G”"), ("#SBATCH \u2013time=5", "time=5"), ("  #SBATCH -t 5", "line 2")]
)
def test_a_line_that_sbatch_will_not_take_is_named(history, tmp_path, line, said):
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{line}\n./run\n")
    [warning] = api.check(tmp_path / "job.sh", history=history).warnings
    assert (warning.kind, said in warning.text) == ("script", True)


def test_the_command_reads_the_configured_store_without_heavy_imports(tmp_path):
    api.import_logs(ROOT / "tests" / "fixtures" / "hung.txt", tmp_path / "store")
    with api.load(tmp_path / "store") as trace:
        last = trace.rows(f"select * from {trace.attempts} where cause = 'timeout' order by ended_at")[-1]
    (tmp_path / "failcast.toml").write_text('store = "store"\nmodel = "absent.json"\n')
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n#SBATCH --job-name={last['name']} --time=0\n")
    arguments = ["check", "job.sh", "-t", "1", "--json", "--user", last["user"], "--config", "failcast.toml"]
    command = [sys.executable, "-X", "importtime", "-m", "failcast", *arguments]
    env = os.environ | {"PATH": ""}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)
    assert (answer["job"]["time_limit"], answer["warnings"][0]["kind"], answer["risk"]) == (60, "timeout", None)
    assert [name for name in ("pyarrow", "xgboost", "numpy") if f" {name}\n" in done.stderr] == []

    (tmp_path / "failcast.toml").write_text('store = "absent"\n')
    answer = json.loads(failcast(*arguments, cwd=tmp_path, env=env).stdout)
    assert (answer["runs"], answer["warnings"], len(answer["unread"])) == (0, [], 1)


def test_a_manifest_is_set_against_its_namespaces_runs(tmp_path):
    rows = runs("etl-x", *[("out_of_memory", 1, 2)] * 3, memory=0.5, user="data")
    container = {"resources": {"requests": {"memory": "512Mi"}}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "etl-", "namespace": "data"}}
    found = []
    with trace_from(list(rows), replace(SOURCE, name="kubernetes")) as trace:
        for limit in ("512Mi", "1Gi"):
            container["resources"]["limits"] = {"memory": limit}
            spec = {"template": {"spec": {"containers": [container]}}}
            (tmp_path / "job.json").write_text(json.dumps(job | {"spec": spec}))
            found += [(each.kind, each.option) for each in api.check(tmp_path / "job.json", history=trace).warnings]
    assert found == [("out_of_memory", "memory: 1Gi"), ("failures", None)]


def test_a_shareable_model_names_nobody_and_gives_the_risk_that_predict_gives(tmp_path):
    dice, planted = random.Random(0), {"user": "zq-user", "account": "zq-account", "queue": "main"}
    records = []
    for n in range(400):
        fails = n > 395 or dice.random() < (0.7 if n % 2 else 0.1)
        columns = {"name": f"zq-name{n % 2}", "time_limit": 7200.0, "memory": 4.0, "node_count": 1, **planted}
        ending = {"cause": dice.choice(["error", "timeout", "out_of_memory"])} if fails else {}
        records.append(record(n, "failed" if fails else "finished", n * HOUR, n * HOUR + 600, **columns, **ending))
    records += [record(f"o{n}", "failed", n * HOUR, n * HOUR + 60, user="zq-other", queue="main") for n in range(50)]
    waiting = record(400, "pending", 399 * HOUR + 601, **columns) | {"started_at": None}
    with trace_from(records, SOURCE) as trace, trace_from([*records, waiting], SOURCE) as later:
        api.train(trace, output=tmp_path / "model", shareable=True)
        options = ("--wrap=x", "-Jzq-name1", "-t120", "--mem=4G")
        answer = api.check(*options, history=trace, model=tmp_path / "model", user="zq-user").to_json()
        [predicted] = api.predict(later, tmp_path / "model", stage="submit").to_pylist()
        new = api.check("--wrap=x", "-Jnew\udce9", history=trace, model=tmp_path / "model", user="zq-other")
        assert (new.warnings, new.found.risks.risk > 0) == ((), True)
        assert b"zq-" not in (tmp_path / "model").read_bytes()
        for name in ("risk", "risk_timeout", "risk_memory"):
            assert answer[name] == pytest.approx(predicted.get(name), abs=1e-6)

        (tmp_path / "model").write_text("{")
        found = api.check(*options, history=trace, model=tmp_path / "model", user="zq-user").found
        assert (found.risks, len(found.unread), found.runs) == (None, 1, 200)
