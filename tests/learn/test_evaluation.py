import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import failcast
from failcast.analysis.cost import waste
from failcast.analysis.holding import held
from failcast.learn.backtest import backtest, brief_backtest
from failcast.learn.evaluation import evaluation
from failcast.learn.key_features import key_features
from failcast.learn.metrics import Ranking, measure
from failcast.report.evaluation import method, score_table, verdict
from failcast.report.sections.prediction import sections
from failcast.words import parse_time
from support import at, real, record, trace_from
from workloads import HOUR, workload

CASES = st.lists(st.tuples(st.booleans(), st.integers(0, 10), st.integers(1, 9)), max_size=30)


@settings(max_examples=40)
@given(CASES)
def test_scores_agree_with_scikit_learn(cases):
    failed, tenths, weight = map(np.array, zip((True, 7, 1), (False, 3, 1), *cases, strict=True))
    risks, warned = tenths / 10, tenths >= 5
    expected = [
        metrics.roc_auc_score(failed, risks, sample_weight=weight),
        metrics.average_precision_score(failed, risks, sample_weight=weight),
        metrics.precision_score(failed, warned, sample_weight=weight),
        metrics.recall_score(failed, warned, sample_weight=weight),
        metrics.f1_score(failed, warned, sample_weight=weight, average="weighted"),
        metrics.brier_score_loss(failed, risks, sample_weight=weight),
    ]
    assert list(vars(measure(failed, risks, warned, weight)).values()) == pytest.approx(expected)


def test_copies_of_a_job_do_not_narrow_an_interval():
    draw = np.random.default_rng(0)
    failed = draw.random(60) < 0.4
    risks, jobs = failed + draw.normal(size=60), np.arange(60)
    once = Ranking(failed, risks).intervals(np.ones(60), jobs)
    copied = Ranking(failed.repeat(50), risks.repeat(50)).intervals(np.ones(3000), jobs.repeat(50))
    assert np.array(copied) == pytest.approx(np.array(once))


def test_selection_puts_the_signal_first_and_passes_over_its_copies():
    values = np.random.default_rng(0).random((20, 1000))
    columns = {f"noise{n}": values[n] for n in range(1, 20)} | {"signal": values[0], "copy": -np.exp(values[0])}
    key = key_features(pa.table(columns | {"failed": values[0] > 0.7}), list(columns), np.ones(1000))
    assert len(key) == 14
    assert [name for name in key if name in ("signal", "copy")] == [key[0]]


def test_evaluate_tests_the_very_model_that_train_makes():
    log, split = workload(0), at(170 * HOUR)
    with trace_from(log) as trace:
        result = failcast.evaluate(trace, split, "1h")
        scores = failcast.predict(trace, failcast.train(trace, split, "1h"), since=split, reasons=False)
    risks = dict(zip(scores["job"].to_pylist(), scores["risk"].to_pylist(), strict=True))
    tested = [
        row
        for row in log
        if split <= row["started_at"] and (result.testing.end - row["started_at"]).total_seconds() > HOUR
    ]
    failed = [row["outcome"] == "failed" for row in tested]
    assert (result.start.cases, result.start.failures) == (len(tested), sum(failed))
    # The risks that `predict` gives are rounded, which may tie a pair.
    auc = metrics.roc_auc_score(failed, [risks[row["job"]] for row in tested])
    assert result.start.model.auc == pytest.approx(auc, abs=1e-3)
    fast = [row["ended_at"] == row["started_at"] for row in tested if row["outcome"] == "failed"]
    assert result.start.too_fast == pytest.approx(np.mean(fast))
    assert sum(part.cases for part in result.ageing.values()) == len(tested)
    assert {part.name: part.cases for part in result.subsets} == dict.fromkeys(
        ("first attempts", "known programs"), len(tested)
    )
    table = score_table(result).to_pylist()
    assert {row["auc"] for row in table if row["scorer"] == "never fails"} <= {0.5, None}


def test_failures_beyond_the_horizon_count_as_not_warned_of():
    fates = {"quick": ("failed", 60), "slow": ("failed", 9 * 60), "good": ("finished", 60)}
    log = [
        record(f"{name}{n}", outcome, n * HOUR, n * HOUR + took, elapsed=took, name=name, user=name, cpus=1.0)
        for n in range(60)
        for name, (outcome, took) in fates.items()
    ]
    with trace_from(log) as trace:
        start = evaluation(backtest(trace, at(40 * HOUR), 120, {"start": 1000}), key=False).start
    assert (start.model.recall, start.failures_warned, start.compute_warned) == pytest.approx((1, 0.5, 0.1))


def test_a_random_split_learns_coin_tosses_by_heart_and_says_that_it_leaks():
    draw, log = random.Random(0), []
    for job in range(120):
        outcome, memory = draw.choice(["failed", "finished"]), draw.random()
        own = {"name": f"once{job}", "user": f"user{job}", "memory": memory, "cpus": draw.random()}
        log += [record(job, outcome, job * HOUR, job * HOUR + 30, task=str(task), **own) for task in range(20)]
    with trace_from(log) as trace:
        test = backtest(trace, horizon=HOUR, rows={"start": 5000})
    by_time, at_random = evaluation(test), evaluation(test, "random")
    assert by_time.start.model.auc < 0.7 < 0.9 < at_random.start.model.auc
    assert ["LEAKING" in method(result) for result in (by_time, at_random)] == [False, True]
    assert [part.name for part in by_time.subsets] == ["first attempts", "unseen programs"]


def test_a_test_says_when_it_flatters_or_has_too_few_failures():
    untimed = {"started_at": None, "elapsed": 5.0}
    log = [record(n, "failed" if n % 4 == 0 else "finished", n * HOUR, **untimed) for n in range(100)]
    with trace_from(log) as trace:
        [section] = sections(trace)
    assert "all scores are too high" in method(section.figures)
    assert "only 7 failures" in verdict(section.figures)
    assert section.headline is None


def test_the_report_says_why_it_cannot_test():
    with trace_from([record(n, "failed", 0, 5) for n in range(30)]) as trace:
        [section] = sections(trace)
    assert section.headline is None
    assert [block.note for block in section.blocks] == [True]


def test_the_report_tests_the_latest_part_of_a_huge_log(monkeypatch):
    monkeypatch.setattr("failcast.learn.backtest.REPORT_ATTEMPTS", 450)
    with trace_from(workload(0)) as trace:
        [section] = sections(trace)
    assert at(100 * HOUR) < section.figures.training.start < at(140 * HOUR)
    assert "best baseline" in section.headline


def test_the_latest_part_of_a_huge_log_is_priced_as_in_the_whole_whatever_the_memory(monkeypatch):
    monkeypatch.setattr("failcast.learn.backtest.REPORT_ATTEMPTS", 450)
    # Only the last of these checkpoints is in that part, where it would pass for a loss.
    run = {"cause": "timeout", "name": "long", "cpus": 1000.0}
    chain = [record(f"c{n}", "failed", hour * HOUR, (hour + 5) * HOUR, **run) for n, hour in enumerate((50, 70, 220))]
    with trace_from(workload(0) + chain) as trace:
        assert waste(trace).count("checkpoint") == 3
        lost = [max(brief_backtest(log).tested["lost"].to_pylist()) for log in (trace, held(trace))]
    assert lost[0] == lost[1] < 1000


def test_on_atlas_the_model_beats_every_baseline_and_is_calibrated(atlas):
    test = backtest(atlas, parse_time("2007-05-27T14:34:37Z"), 24 * HOUR, {"start": 50_000})
    start = evaluation(test).start
    for baseline in start.baselines.values():
        assert start.auc_interval[0] > baseline.auc
        assert start.average_precision_interval[0] > baseline.average_precision
    # Measured: 0.871 and 0.782.
    assert start.model.auc > 0.84
    assert start.model.average_precision > 0.74
    assert start.calibration_error < 0.03


def test_a_tie_with_a_baseline_is_no_win():
    with failcast.load(real("kubernetes/pods"), threads=1) as trace:
        result = failcast.evaluate(trace)
    assert result.start.model.auc == result.start.baselines[result.start.best_baseline].auc
    assert "does not beat" in verdict(result)
