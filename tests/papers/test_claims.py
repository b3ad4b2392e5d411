"""Where a claim is planted it holds, where only its appearance is planted it does not, and a bare log tests none."""

import csv
import math
import random
from dataclasses import replace
from datetime import timedelta

import pytest
from click.testing import CliRunner

import failcast
from failcast.cli.app import app
from failcast.papers import PAPERS, failures, killers, scheduling
from failcast.papers.claims import Evidence, Obstacle
from failcast.simulator.demo import simulate
from failcast.sources import google2011, google2019
from failcast.trace import periods
from support import at, real, record, trace_from

SHAPES = {"small": (16.0, 64.0), "roomy": (16.0, 128.0), "quick": (32.0, 64.0)}
MACHINES = [{"node": node, "time": at(0), "event": "add", "cpus": c, "memory": m} for node, (c, m) in SHAPES.items()]


@pytest.mark.parametrize(("planted", "verdict"), [(True, "holds"), (False, "does not hold here")])
def test_nine_times_faster_holds_only_if_the_same_job_is(planted, verdict):
    rng, rows = random.Random(0), []
    for job in range(40):
        short = job % 2 and not planted
        for task, node in enumerate(
            rng.choices(list(SHAPES), (1, 60, 1) if short else (30, 1 + 29 * planted, 30), k=60)
        ):
            seconds = 900 / (9 if (node == "roomy" if planted else short) else 1) * rng.lognormvariate(0, 0.1)
            rows.append(record(job, "finished", 0, seconds, task=str(task), elapsed=seconds, nodes=[node]))
    with trace_from(rows, machines=MACHINES) as trace:
        found = scheduling.memory(trace)
        assert found.verdict == scheduling.memory_or_cpu(trace).verdict == verdict
    assert math.exp(-found.figures.raw) > 7
    assert math.exp(-found.figures.alike.value) == pytest.approx(9 if planted else 1, rel=0.05)


@pytest.mark.parametrize(("retries", "verdict"), [(0, "holds"), (2, "does not hold here")])
def test_nine_tenths_of_rescheduling_is_set_beside_the_share_of_tasks(retries, verdict):
    rows = []
    for job in range(100):
        count, tries = (8, 1 + retries) if job < 5 else (1, 2)
        outcomes = ["evicted"] * (tries - 1) + ["finished"]
        rows += [record(job, end, 10 * n, 10 * n + 5, features="&".join("x" * count)) for n, end in enumerate(outcomes)]
    with trace_from(rows) as trace:
        found = scheduling.few_constraints(trace)
    assert (found.figures.reschedulings, found.figures.tasks) == pytest.approx((95 / (95 + 5 * retries), 0.95))
    assert found.verdict == verdict


@pytest.mark.parametrize(("extra", "verdict"), [(0.3, "holds"), (0, "does not hold here")])
def test_killers_use_is_compared_with_their_own_programs(extra, verdict):
    rng, rows = random.Random(0), []
    for program in range(24):
        frail = program % 2
        for task in range(12):
            killer = frail and task < 2
            for n in range(10 if killer else 1):
                used = 0.2 + 0.3 * frail + extra * killer + rng.gauss(0, 0.02)
                columns = {"task": str(task), "user": f"u{program}", "memory": 1.0, "max_memory": used}
                rows.append(record(program, "failed" if killer else "finished", 100 * n, 100 * n + 50, **columns))
    with trace_from(rows) as trace:
        found = killers.usage(trace)
        assert (killers.persistence(trace).verdict, found.verdict) == ("holds", verdict)
    assert found.figures.alike["memory"].value == pytest.approx(extra, abs=0.02)


def test_services_that_seldom_end_are_not_taken_to_fail_more():
    rows = [
        record(f"{queue}{n}", outcome, n, None if outcome == "running" else n + 9, queue=queue, name=f"{queue}{n}")
        for queue, usual in (("batch", "finished"), ("service", "running"))
        for n, outcome in enumerate(["failed"] * 40 + [usual] * 360)
    ]
    with trace_from(rows[1:]) as trace:
        found = failures.attributes(trace)
    assert found.figures.widest.higher.rate == 1
    assert found.verdict == "does not hold here"


@pytest.mark.parametrize(("attempts", "verdict"), [(60, "cannot be tested"), (1200, "does not hold here")])
def test_a_small_log_refutes_nothing(attempts, verdict):
    rows = [record(n, "failed" if n % 2 else "finished", 0, 5) for n in range(attempts)]
    claim = replace(failures.PAPER.claims[0], test=lambda _: Evidence(holds=False))
    with trace_from(rows) as trace:
        assert failures.PAPER.test(claim, trace).verdict == verdict


def test_a_storm_makes_servers_look_bimodal(storm):
    found = failures.bimodality(storm)
    assert found.figures.raw.bimodal
    assert found.verdict == "does not hold here"


def test_every_claim_gets_figures_on_the_simulated_cluster_and_is_labelled():
    with simulate() as whole:
        trace = periods.until(whole, whole.start + timedelta(days=8))
        found = {ruling.number: ruling for ruling in failcast.reproduce(trace).rulings}
    assert len(found) == sum(len(paper.claims) for paper in PAPERS.values())
    assert all(ruling.apparent_method or ruling.sound_method for ruling in found.values())
    assert all(ruling.relation.startswith("simulated") for ruling in found.values())
    assert found["A9"].verdict == "does not hold here"


def test_a_claim_that_cannot_be_tested_says_whether_an_input_is_lacking():
    with trace_from([record(1, "finished", 0, 5)]) as trace:
        assert failures.servers(trace) == Evidence(lacks="nodes")
        assert killers.usage(trace) == Evidence(lacks="usage")
        assert failures.attributes(trace) == Evidence(obstacle=Obstacle.NO_FAILURES)
        assert all(ruling.missing for ruling in failcast.reproduce(trace).rulings)


def test_a_bare_log_tests_nothing_and_says_what_is_missing():
    with failcast.load(real("swf/NASA-iPSC-1993-3.1-cln.swf.gz")) as trace:
        found = failcast.reproduce(trace).rulings
    assert {ruling.verdict for ruling in found} == {"cannot be tested"}
    assert all(ruling.missing for ruling in found)


@pytest.mark.parametrize(
    ("paper", "source", "days", "cell", "match"),
    [
        ("B", google2011.SOURCE, 29, None, "whole"),
        ("B", google2011.SOURCE, 3, None, "part"),
        ("A", google2011.SOURCE, 29, None, "other trace"),
        ("A", google2019.SOURCE, 31, "e", "whole"),
        ("A", google2019.SOURCE, 31, None, "whole"),
        ("A", google2019.SOURCE, 31, "a", "other cell"),
    ],
)
def test_a_verdict_says_whose_trace_it_is(paper, source, days, cell, match):
    with trace_from([record(1, "finished", 0, 5, cluster=cell)], source) as trace:
        sample = replace(trace, end=trace.start + timedelta(days))
        whole = replace(sample, accounting=replace(trace.accounting, rows=150_000_000))
        assert PAPERS[paper].match(whole) == match
        assert PAPERS[paper].match(sample) != "whole"


def test_the_command(tmp_path):
    log = tmp_path / "jobs.txt"
    log.write_text("JobID|State|Elapsed\n1|FAILED|00:01:00\n")
    shown = CliRunner().invoke(app, ["reproduce", str(log), "--paper", "c"]).stdout
    assert shown.count("cannot be tested") == len(PAPERS["C"].claims)
    CliRunner().invoke(app, ["reproduce", str(log), "--paper", "C", "-o", str(tmp_path / "claims.csv")])
    rows = list(csv.DictReader((tmp_path / "claims.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["number"] for row in rows] == ["C1", "C2", "C3", "C4", "C5"]


def test_an_unknown_paper_is_refused():
    with trace_from([record(1, "finished", 0, 5)]) as trace, pytest.raises(failcast.FailcastError, match="'D'"):
        failcast.reproduce(trace, "D")
