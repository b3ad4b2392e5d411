import csv

import pytest
from click.testing import CliRunner

import failcast
from failcast.cli.app import app
from failcast.learn.scoring import SCORES
from workloads import workload

COLUMNS = ("job", "user", "name", "outcome", "submitted_at", "started_at", "ended_at", "cpus")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "jobs.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(workload(0))
    return path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_predict_writes_and_lists_the_risks_that_python_gives(log, tmp_path):
    model, output, since = tmp_path / "model.json", tmp_path / "risks.csv", "2000-01-01"
    run("train", log, "-o", model)
    run("predict", log, "--model", model, "--since", since, "-o", output)
    with failcast.load(log) as trace:
        expected = failcast.predict(trace, model, since).to_pylist()
    written = rows_of(output)
    assert (list(written[0]), len(written)) == (SCORES.names, len(workload(0)))
    assert [(row["job"], float(row["risk"]), row["reasons"]) for row in written] == [
        (row["job"], row["risk"], row["reasons"]) for row in expected
    ]
    assert f"{expected[0]['risk']:.1%}" in run("predict", log, "--model", model, "--since", since, "--no-reasons")


def test_evaluate_prints_and_writes_the_same_scores(log, tmp_path):
    printed = run("evaluate", log, "-o", tmp_path / "scores.csv")
    at_start = [row for row in rows_of(tmp_path / "scores.csv") if (row["stage"], row["subset"]) == ("start", "all")]
    assert len(at_start) == 6
    assert all(f"{float(row['auc']):.3f}" in printed for row in at_start)


def test_rules_prints_and_writes_the_same_rules(log, tmp_path):
    printed = run("rules", log, "--most", 1, "-o", tmp_path / "rules.csv")
    base, rule = rows_of(tmp_path / "rules.csv")
    assert base["support"] == "1.0"
    assert rule["rule"][:60] in printed
