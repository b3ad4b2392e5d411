import json
from dataclasses import replace

import pytest

from failcast import FailcastError, build_report, load
from failcast.report.document import to_json
from failcast.report.page import to_html
from support import SOURCE, at, failcast, real, record, trace_from


def looping(name="train", user="ada", **columns):
    failures = [
        record(f"j{n}", "failed", n * 600, n * 600 + 360, name=name, user=user, cpus=10.0, exit_code=3, **columns)
        for n in range(12)
    ]
    return [*failures, *(record(f"k{n}", "finished", n * 60, n * 60 + 99, user="grace") for n in range(30))]


def test_findings_say_who_how_much_since_when_and_what_next():
    report = build_report(trace_from(looping()))
    [costliest], [repeated] = report.costliest, report.repeated
    assert (costliest.subject, costliest.user, costliest.weight, costliest.ongoing) == ("ada / train", "ada", 12, True)
    assert (repeated.id, repeated.weight) == (costliest.id, 12)
    assert "--job j11" in report.costliest[0].next_step


def test_since_and_until_narrow_the_report():
    trace = trace_from(looping())
    assert build_report(trace, since=at(3000), until=at(4900)).outcomes == {"failed": 4}
    with pytest.raises(FailcastError, match="the log covers"):
        build_report(trace, since="2030-01-01")


@pytest.mark.parametrize("since", [None, at(3100)])
def test_a_log_too_large_to_hold_gives_the_same_report(monkeypatch, since):
    trace = trace_from(looping(nodes=["n1", "n2"]))
    held = to_json(build_report(trace, since=since))
    monkeypatch.setattr("failcast.analysis.holding._MEMORY_PER_ATTEMPT", trace.engine.limits.memory)
    streamed = to_json(build_report(trace, since=since))
    rounded = {"parse_float": lambda text: round(float(text), 6)}
    assert json.loads(held, **rounded) == json.loads(streamed, **rounded)


def test_a_log_without_failures_says_so():
    report = build_report(trace_from([record(n, "finished", n, n + 5) for n in range(5)]))
    assert report.verdict.startswith("No failures")
    assert report.costliest == report.repeated == ()


def test_a_log_in_which_nothing_has_ended_says_so():
    assert "has ended yet" in build_report(trace_from([record(1, "running", 0)])).verdict


def test_a_log_without_outcomes_says_so():
    with load(real("swf/NASA-iPSC-1993-3.1-cln.swf.gz")) as trace:
        assert "No attempt in this log has a known outcome" in build_report(trace).verdict


@pytest.mark.parametrize("ids_are_names", [False, True])
def test_anonymising_hides_every_name(ids_are_names):
    rows = looping("secretname", "secretuser", account="secretlab", queue="secretuser" if ids_are_names else "gpu")
    if ids_are_names:
        rows = [row | {"job": "secret" + row["job"]} for row in rows]
    trace = trace_from(rows, replace(SOURCE, ids_are_names=ids_are_names))
    plain, hidden = build_report(trace), build_report(trace, anonymise=True)
    assert "secret" in to_json(plain)
    assert "secret" not in to_json(hidden) + to_html(hidden)
    assert (hidden.verdict, len(hidden.repeated)) == (plain.verdict, len(plain.repeated))


def test_anonymising_hides_kubernetes_ids_that_follow_a_slurm_log():
    logs = [real("slurm/test-cluster/sacct-duplicates-P.txt"), real("kubernetes/test-cluster/watch-pods.jsonl")]
    with load(logs, threads=1) as trace:
        assert "looper" not in to_json(build_report(trace, anonymise=True))


def test_the_main_job_on_a_real_slurm_log(tmp_path):
    summary = failcast("report", real("slurm/test-cluster/sacct-duplicates-P.txt"), "-o", tmp_path)
    assert "crashloop" in summary.stdout
    assert len(summary.stdout.splitlines()) <= 36
    assert summary.stderr == ""
    data = json.loads((tmp_path / "report.json").read_text())
    assert data["outcomes"] == {"evicted": 5, "failed": 16, "finished": 6, "killed": 3, "pending": 1}
    assert data["input"]["used"] + sum(data["input"]["left_out"].values()) == data["input"]["rows"] == 66
