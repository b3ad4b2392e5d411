"""A quantity has one value on the page, in the JSON and on the terminal."""

import json
import re

import pytest

from failcast import load, words, write_report
from failcast.report import assembly
from failcast.report.summary import print_summary
from support import real

SMALL = [
    "slurm/test-cluster/sacct-duplicates-P.txt",
    "slurm/sites/xdmod-phillips.log",
    "slurm/sites/fixed-width.txt",
    "tables/nrel-eagle.csv",
    "kubernetes/test-cluster/watch-pods.jsonl",
]
LARGE = [
    "slurm/sites/graham.csv.gz",
    "pbs/ncar-casper",
    "lsf/lsf10-stjude.lsb.acct.gz",
    "gridengine/wynton-accounting",
    "htcondor/test-pool/jobs.log",
    "nextflow/trace_methylseq.csv.gz",
]
READ_TABLE = """table => [...table.tBodies[0].rows].map(row => Object.fromEntries(
    [...row.cells].map((cell, n) => [table.rows[0].cells[n].textContent, cell.textContent])))"""


def total(rows, column):
    return sum(float(row[column].replace(",", "").replace("–", "0")) for row in rows)


def adds_up(rows, column, whole):
    """But for rounding, and for the cells that only give a bound."""
    exact = [row for row in rows if not row[column].startswith("<")]
    least = total(exact, column)
    return least * 0.995 <= whole <= least * 1.005 + (len(rows) - len(exact)) * words.LEAST_FIGURE


def check(trace, opened, folder, capsys, **options):
    report = assembly.build_report(trace, **options)
    path = write_report(report, folder)
    print_summary(report)
    printed, page = " ".join(capsys.readouterr().out.split()), opened(path)
    data = json.loads((folder / "report.json").read_text())
    totals, unit = data["totals"], report.overview.unit
    lost = totals["lost_core_hours"] or totals.get("lost_run_hours")
    assert path.stat().st_size < 6_000_000

    labels, values = (page.locator(f"#overview {part}").all_inner_texts() for part in ("dt", ".value"))
    tiles = dict(zip(labels, values, strict=True))
    expected = {"Failed or timed out": data["outcomes"]["failed"], "GPU-hours lost": totals["lost_gpu_hours"]}
    for label, value in (expected | {f"{words.capital(unit or '')} lost": lost}).items():
        if value:
            shown, scale = (label, 1) if label in tiles else (label.replace("hours", "seconds"), 3600)
            assert tiles[shown] == words.figure(value * scale)
            assert f"{shown}: {tiles[shown]}," in printed

    outcomes = page.locator("#waste table").first.evaluate(READ_TABLE)
    assert total(outcomes, "Attempts") == sum(data["outcomes"].values()) == totals["attempts"]
    assert all(" ".join(row.values()) in printed for row in outcomes)

    problems = page.locator("#problems table").evaluate(READ_TABLE)
    assert len(problems) == len(data["problems"]["rows"])
    if not lost:
        return
    losses = [row for row in outcomes if re.match("Failed|Evicted|Timed out,", row["Outcome"])]
    assert adds_up(losses, words.capital(unit), lost)
    assert sum(bucket["compute"] or 0 for bucket in data["over_time"]["buckets"]) == pytest.approx(lost)
    if page.locator("#by-user").count():
        users = page.locator("#by-user table").evaluate(READ_TABLE)
        assert len(users) == data["owners"]["user"]["count"]
        assert adds_up(users, f"Lost {unit}", lost)
    for place, (shown, problem) in enumerate(zip(problems, data["problems"]["rows"], strict=True)):
        if problem["compute"] and place < 3:
            amount = words.figure(problem["compute"])
            assert shown[f"Lost {unit}"] == page.text_content(f"#problem-{problem['id']} .value") == amount
            assert words.hours(problem["compute"], unit) in printed


@pytest.mark.parametrize("name", SMALL)
def test_small_logs(name, opened, tmp_path, capsys):
    with load(real(name)) as trace:
        check(trace, opened, tmp_path, capsys)


@pytest.mark.parametrize("name", LARGE)
def test_large_logs(name, opened, tmp_path, capsys):
    """The studies take most of the time, and give none of the figures that are compared."""
    with load(real(name)) as trace:
        check(trace, opened, tmp_path, capsys, studies=())


@pytest.mark.real_logs
@pytest.mark.parametrize("name", ["atlas", "day1", "borg_jobs"])
def test_large_logs_that_are_open_already(name, request, opened, tmp_path, capsys):
    check(request.getfixturevalue(name), opened, tmp_path, capsys, studies=())
