import json
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import failcast
from failcast.engine.duck import DuckEngine
from failcast.engine.limits import Limits
from failcast.engine.sql import lit
from failcast.errors import FailcastError
from failcast.learn.cases import default_horizon, known_period
from failcast.learn.catalogue import CATALOGUE
from failcast.learn.examples import Sample, examples
from failcast.learn.fit import fit, made_up
from failcast.learn.model import load_model
from failcast.learn.predictor import Mixture
from failcast.learn.scoring import Forecaster, Reasons, forecast
from failcast.report.features import describe_reasons
from failcast.trace import periods
from failcast.trace.reading import Source, Units
from support import SOURCE, at, record, trace_from
from workloads import HOUR, about, exported_at, workload

CUT = 170 * HOUR


@pytest.fixture(scope="module")
def trace():
    with trace_from(workload(0)) as opened:
        yield opened


@pytest.fixture(scope="module")
def path(trace, tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "model.json"
    failcast.train(trace, until=at(CUT), horizon="1h", output=file)
    return file


@pytest.fixture(scope="module")
def batch_path(trace, tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "model.json"
    failcast.train(trace, until=at(CUT), output=file)
    return file


def by_job(scores):
    return {row["job"]: row for row in scores.to_pylist()}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_later_events_change_neither_a_model_nor_an_earlier_score(seed, tmp_path):
    log, cut = workload(seed), CUT + 60 * seed
    stage = ("submit", "start", "5m")[seed % 3]
    files, scores = [tmp_path / "then.json", tmp_path / "now.json"], []
    for threads, (rows, file) in enumerate(zip((exported_at(log, cut), log), files, strict=True), 1):
        with trace_from(rows, engine=DuckEngine(Limits.choose(threads))) as trace:
            model = failcast.train(trace, until=at(cut), output=file)
            scores.append(by_job(failcast.predict(trace, model, since=at(100 * HOUR), stage=stage)))
    assert model.fits["start"].predictor.booster
    assert files[0].read_bytes() == files[1].read_bytes()
    assert len(scores[1]) > len(scores[0]) > 100
    for job, row in scores[0].items():
        assert (row["risk"], row["reasons"]) == (scores[1][job]["risk"], scores[1][job]["reasons"])


def test_risks_rank_later_failures_and_give_reasons(trace, path):
    scores = by_job(failcast.predict(trace, path, since=at(CUT)))
    later = [row for row in workload(0) if row["started_at"] >= at(CUT)]
    assert set(scores) == {row["job"] for row in later}
    risks = np.array([scores[row["job"]]["risk"] for row in later])
    failed = np.array([row["outcome"] == "failed" for row in later])
    # Measured: 1.58 times. Risks that knew nothing would give 1.
    assert risks[failed].mean() > 1.3 * risks[~failed].mean()
    assert risks.mean() == pytest.approx(failed.mean(), abs=0.08)
    assert all(row["reasons"] for row in scores.values())


def test_reasons_point_the_way_of_the_risk_and_totals_add_up(trace, path):
    def as_json(reasons, _):
        return json.dumps([reasons.raised, reasons.features])

    with forecast(trace, load_model(path), at(CUT), None, as_json) as scores:
        rows, totals, riskiest = scores.table().to_pylist(), scores.totals(), scores.riskiest(3)
    raised, features = zip(*(json.loads(row["reasons"]) for row in rows), strict=True)
    assert (raised[0], raised[-1]) == (True, False)
    assert {len(names) for names in features} <= {1, 2, 3}
    assert (totals.attempts, totals.at_risk) == (len(rows), sum(row["at_risk"] for row in rows))
    assert totals.expected_failures == pytest.approx(sum(row["risk"] for row in rows))
    assert [row["job"] for row in riskiest] == [row["job"] for row in rows[:3]]


@pytest.mark.parametrize(
    ("feature", "counts"),
    [
        ("program_success_rate", ["4", "21"]),
        ("program_failure_rate", ["17", "21", "30"]),
        ("task_failure_rate", ["17", "21", "30"]),
        ("smoothed_rate", ["17", "21", "30"]),
        ("recent_rate", ["5", "9", "4"]),
        ("program_since_failure", ["30"]),
        ("program_since_success", []),
        ("user_success_rate", []),
    ],
)
def test_a_reason_gives_the_runs_behind_a_rate_and_no_figure_for_the_unknown(feature, counts):
    known = {"program_success_rate": 4 / 21, "program_failures": 17, "program_endings": 21, "program_since_failure": 30}
    values = (
        dict.fromkeys(CATALOGUE, np.nan) | known | dict.fromkeys(("user_endings", "job_endings", "task_endings"), 0)
    )
    values |= {"alike_endings": 9, "alike_failures": 5, "alike_failure_streak": 4}
    assert re.findall(r"\d+|nan", describe_reasons(Reasons(True, (feature,), values), Units())) == counts


def test_the_rate_orders_small_risks_and_the_trees_those_above_the_ceiling():
    mix = Mixture(rate_share=0.7, ceiling=0.05)
    trees, rate = np.array([0.001, 0.01, 0.3, 0.6]), np.array([0.04, 0.01, 0.9, 0.1])
    assert mix.mixed(trees, rate) == pytest.approx([0.0283, 0.01, 0.3, 0.6])
    assert replace(mix, ceiling=1).mixed(trees, rate) == pytest.approx(0.3 * trees + 0.7 * rate)


def test_the_trees_give_reasons_only_for_their_share_of_a_risk(trace, batch_path):
    [rows] = examples(trace, None, Sample(known_period(trace), {"start": 50}))
    predictor = load_model(batch_path).predictor("start")
    alone, mixed = (replace(predictor, calibration=Mixture(rate_share=share), threshold=1) for share in (0, 0.8))
    whole, part = (each.contributions(rows) for each in (alone, mixed))
    for name in set(whole) - {predictor.rate}:
        assert part[name] == pytest.approx(0.2 * whole[name])


def test_by_default_the_unfinished_attempts_are_scored_where_they_stand(path):
    log = [
        record("done", "finished", 0, 9000),
        record("long", "running", 0),
        record("young", "running", 8600),
        record("waiting", "pending", 0, started_at=None),
    ]
    with trace_from(log) as trace:
        stages = {job: row["stage"] for job, row in by_job(failcast.predict(trace, path)).items()}
        assert stages == {"long": "2h", "young": "5m", "waiting": "submit"}
        assert set(by_job(failcast.predict(trace, path, stage="10m"))) == {"long"}
        assert failcast.predict(trace, path, since=at(10**6)).num_rows == 0


@pytest.mark.parametrize(("model", "stage"), [("path", "start"), ("batch_path", "submit")])
def test_a_carried_state_gives_a_new_attempt_the_risk_of_its_stage(trace, request, model, stage):
    path = request.getfixturevalue(model)
    column = {"start": "started_at", "submit": "submitted_at"}[stage]
    new = trace.rows(f"select * from {trace.attempts} where {column} > {lit(at(230 * HOUR))} order by {column}, job")[0]
    first, then = periods.until(trace, at(100 * HOUR)), periods.until(trace, new[column])
    before, after = (log.rows(f"select * from {log.attempts}") for log in (first, then))
    unfinished = new | {"outcome": "running" if stage == "start" else "pending", "ended_at": None}
    with closing(Forecaster(load_model(path), describe_reasons)) as forecaster:
        forecaster.settle(first)
        forecaster.observe([row for row in after if row not in before], [row for row in before if row not in after])
        [carried] = forecaster.score([unfinished], new[column]).to_pylist()
    predicted = by_job(failcast.predict(trace, path, since=at(230 * HOUR), stage=stage))
    assert carried == about(predicted[new["job"]])


def test_a_batch_job_that_times_out_after_days_is_at_risk_of_just_that():
    fates = {"slow": ("failed", "timeout", 72), "big": ("failed", "out_of_memory", 1), "good": ("finished", None, 2)}
    log = [
        record(f"{name}{n}", outcome, n * 9 * HOUR, (n * 9 + hours) * HOUR, cause=cause, name=name, user=f"of-{name}")
        for n in range(60)
        for name, (outcome, cause, hours) in fates.items()
    ]
    with trace_from(log) as trace:
        model = failcast.train(trace, until=at(500 * HOUR))
        scores = by_job(failcast.predict(trace, model, since=at(500 * HOUR), reasons=False))
    assert model.horizon is None
    assert scores["slow59"]["risk_timeout"] > 0.7 > 0.1 > scores["slow59"]["risk_memory"]
    assert scores["big59"]["risk_memory"] > 0.7 > 0.1 > scores["big59"]["risk_timeout"]
    assert scores["good59"]["risk"] < 0.1
    assert all(row["risk_timeout"] + row["risk_memory"] <= row["risk"] + 2e-6 for row in scores.values())


def test_services_keep_a_horizon_and_have_no_risk_by_cause():
    with trace_from(workload(0, jobs=30), replace(SOURCE, name="kubernetes")) as trace:
        model = failcast.train(trace)
        scores = failcast.predict(trace, model, since=at(0))
    assert model.horizon == HOUR
    assert scores["risk_timeout"].null_count == scores["risk_memory"].null_count == 30


def test_jobs_that_were_seen_to_end_make_up_for_those_that_were_not():
    submitted, took = np.tile(np.arange(1000.0), 2), np.repeat([1.0, 500.0], 1000)
    seen = submitted + took <= 1000
    weight = made_up(submitted[seen], (submitted + took)[seen])
    assert np.average(took[seen] > 1, weights=weight) == pytest.approx(0.5, abs=0.01)


def test_failures_that_came_in_one_burst_leave_most_of_the_risk_to_the_rate():
    def share(apart):
        log = [record(n, "failed", n * apart, n * apart + 1, name="bad") for n in range(200)]
        log += [record(f"good{n}", "finished", n * HOUR, n * HOUR + 1, name="good") for n in range(400)]
        with trace_from(log) as trace:
            [rows] = examples(trace, None, Sample(known_period(trace), {"start": 1000}))
        return fit(rows, threads=1).predictor.calibration.rate_share

    assert (share(1), share(HOUR)) == (0.85, 0.5)


def fitted(log, horizon, stage):
    with trace_from(log) as trace:
        [rows] = examples(trace, horizon, Sample(known_period(trace), {stage: 1000}))
    return rows, fit(rows, threads=1).predictor.risks(rows)


def test_a_program_that_always_fails_after_the_horizon_is_not_at_risk_within_it():
    runs = {"slow": ("failed", 1800), "good": ("finished", 60)}
    log = [
        record(f"{name}{n}", outcome, n * HOUR, n * HOUR + took, name=name)
        for name, (outcome, took) in runs.items()
        for n in range(300)
    ]
    log += [record(f"quick{n}", "failed", n * HOUR, n * HOUR + 5, name="quick") for n in range(0, 300, 10)]
    rows, risks = fitted(log, 600, "start")
    assert risks[np.array(rows["name"]) == "slow"].mean() < 0.04


def test_a_job_that_has_outlived_every_failure_is_not_at_risk():
    log = [record(n, "failed", n * HOUR, n * HOUR + 5) for n in range(0, 400, 2)]
    log += [record(n, "finished", n * HOUR, n * HOUR + 600) for n in range(1, 400, 2)]
    assert fitted(log, None, "5m")[1].mean() < 0.1


@pytest.mark.parametrize(("horizon", "count"), [(None, "owner_failures"), (60, "user_failures")])
def test_an_end_that_is_logged_before_its_start_is_not_known_at_the_start(horizon, count):
    rows, _ = fitted([record(1, "failed", HOUR, HOUR - 40), record(2, "finished", 0, 2 * HOUR)], horizon, "start")
    assert rows[count].to_pylist() == [0, 0]


def test_the_predictors_hold_no_names(batch_path):
    assert not re.search(r"(user|program)\d", json.dumps(json.loads(batch_path.read_text())["model"]["fits"]))


def test_outcomes_that_have_no_time_are_refused(tmp_path):
    lines = [f"{n}|COMPLETED|2026-01-01T00:00:0{n}|2026-01-01T00:00:0{n}" for n in range(1, 4)]
    (tmp_path / "jobs.txt").write_text("\n".join(["JobID|State|Submit|Start", *lines, ""]))
    with failcast.load(tmp_path / "jobs.txt") as trace, pytest.raises(FailcastError, match="when its jobs ended"):
        failcast.train(trace)


def test_too_little_history_falls_back_on_a_failure_rate():
    log = [record(n, "failed" if n % 2 else "finished", 100 * n, 100 * n + 9, name=f"p{n % 2}") for n in range(12)]
    with trace_from(log) as trace:
        model = failcast.train(trace)
        scores = by_job(failcast.predict(trace, model, since=at(0)))
    assert model.fits["start"].predictor.booster is None
    assert scores["10"]["risk"] < 0.35 < 0.5 < scores["11"]["risk"] < 1


def test_a_log_in_other_units_is_refused(path):
    source = replace(SOURCE, units=Units(cpus="NCU", memory="NMU"))
    with trace_from([record(1, "running", 0)], source) as trace, pytest.raises(FailcastError, match="other units"):
        failcast.predict(trace, path)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"horizon": 3600', '"horizon": 3601'), "damaged"),
        (lambda text: text.replace('"sha256"', '"other"'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 0}), "another version"),
        (lambda text: '{"rows": []}', "not a failcast model"),
        (lambda text: "JobID|State", "not a failcast model"),
        (lambda text: "", "not a failcast model"),
    ],
)
def test_a_bad_model_file_is_refused(path, tmp_path, damage, complaint):
    (tmp_path / "bad.json").write_text(damage(path.read_text()))
    with pytest.raises(FailcastError, match=complaint):
        load_model(tmp_path / "bad.json")


def test_bad_options_are_refused(trace, path):
    for complaint, call in {
        "end is unknown": lambda: failcast.predict(trace, path, stage="end"),
        "cannot read the model": lambda: failcast.predict(trace, path.parent / "absent"),
        "--horizon": lambda: failcast.train(trace, horizon="0s"),
        "later --until": lambda: failcast.train(trace, until="2001-01-01"),
        "--split": lambda: failcast.evaluate(trace, split="2101-01-01"),
        "--protocol": lambda: failcast.evaluate(trace, protocol="kfold"),
    }.items():
        with pytest.raises(FailcastError, match=complaint):
            call()


@pytest.mark.parametrize(("source", "running", "horizon"), [("table", 8, 3600), ("table", 2, None), ("slurm", 8, None)])
def test_a_table_in_which_most_work_never_ends_gets_a_horizon(source, running, horizon):
    rows = [record(n, "running", n * 9000) for n in range(running)]
    rows += [record(n, "failed", n * 9000, n * 9000 + 60) for n in range(running, 10)]
    with trace_from(rows, Source(source, "Test log")) as trace:
        assert default_horizon(trace) == horizon
