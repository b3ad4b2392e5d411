"""What a problem's words are made from."""

import json
import re
import shlex

import pytest

from failcast import build_report, words
from failcast.config import Prices
from failcast.report.problems import who
from failcast.sources.slurm.fields import EXPORT
from support import failcast, record, trace_from


@pytest.mark.parametrize(
    ("program", "user", "subject"),
    [
        ("ada / train", "ada", "ada's “train” jobs"),
        ("ada / [black, 8 cores, 23.4375 GiB, 30 h limit]", "ada", "ada's 8-core jobs in black"),
        ("ada / [8 cores, 2 GPUs]", "ada", "ada's 2-GPU jobs"),
        ("[]", None, "The unnamed jobs"),
    ],
)
def test_a_program_is_named_or_described(program, user, subject):
    assert who(program, user) == subject


@pytest.mark.parametrize(
    ("value", "currency", "text"), [(1200.4, "$", "$1,200"), (4.5, "NOK", "4.50 NOK"), (0.001, "€", "<€0.01")]
)
def test_money(value, currency, text):
    assert words.money(value, currency) == text


def test_a_message_holds_its_owners_figures_and_nobody_elses():
    rows = [
        record(f"{user}{n}", "failed", n * 7200, n * 7200 + 3600, user=user, cpus=cpus)
        for user, cpus in (("ada", 10.0), ("grace", 1.0))
        for n in range(4)
    ]
    report = build_report(trace_from(rows), prices=Prices(0.5, 0, "$"), timezone="Europe/Oslo")
    message = report.wordings[report.overview.problems[0].id].message
    assert all(fact in message for fact in ("ada3", "40 core-hours", "$20", "2026-01-01 02:00 CET"))
    assert "grace" not in message


def test_the_command_on_the_page_reads_the_same_log(tmp_path):
    log = tmp_path / "my jobs.csv"
    log.write_text("job,user,state,start,end\n7,ada,Bad,2026-01-01T00:00:00,2026-01-01T01:00:00\n")
    failcast("report", log, "--map", "Bad=failed", "-o", tmp_path)
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]["costliest"]
    assert "ada" in failcast(*shlex.split(finding["next_step"].partition("Run: failcast")[2])).stdout
    failcast("report", log, "--map", "Bad=failed", "--anonymise", "-o", tmp_path)
    assert "my jobs" not in (tmp_path / "report.html").read_text() + (tmp_path / "report.json").read_text()


def test_a_full_export_is_not_told_to_add_a_column_that_it_has(tmp_path):
    times = dict.fromkeys(("Submit", "Start", "End"), "2026-01-01T00:00:00")
    job = {"JobID": "7", "State": "FAILED", "ExitCode": "1:0", "Partition": "main", **times}
    columns = EXPORT.split(",")
    (tmp_path / "log").write_text(f"{'|'.join(columns)}\n{'|'.join(job.get(name, '') for name in columns)}\n")
    failcast("report", tmp_path / "log", "-o", tmp_path)
    said = (tmp_path / "report.json").read_text()
    assert "no job asks for a node's feature" in said
    assert not re.search(r"add \S*(Constraints|SubmitLine)", said)
