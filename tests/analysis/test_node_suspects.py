import csv
import itertools
import random
import runpy
from dataclasses import replace
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

import failcast
from failcast.analysis.nodes.screen import suspects_among
from failcast.analysis.nodes.suspects import suspect_nodes
from failcast.cli.app import app
from failcast.simulator.demo import planted_truth, simulate
from support import ROOT, at, real, record, trace_from

NODES = [f"n{n:02}" for n in range(24)]
_ids = itertools.count()


def run(time, name, nodes, failed, seconds=300, **columns):
    outcome = {"outcome": "failed", "cause": "error"} if failed else {"outcome": "finished"}
    columns = {"name": name, "user": f"owner of {name}", "nodes": list(nodes), **outcome, **columns}
    return record(columns.pop("job", next(_ids)), start=time, end=time + seconds, **columns)


def everyday(seed, breaks=lambda time, node: 0, width=1, count=2400):
    """Twelve programs with failure rates of their own, a job a minute."""
    rng, rows = random.Random(seed), []
    for n in range(count):
        program, nodes = rng.randrange(12), rng.sample(NODES, width)
        broken = any(rng.random() < breaks(60 * n, node) for node in nodes)
        rows.append(run(60 * n, f"p{program}", nodes, broken or rng.random() < program / 60))
    return rows


def suspects(rows):
    with trace_from(rows) as trace:
        return {node.node: node for node in failcast.nodes(trace).suspects}


@pytest.mark.parametrize("seed", range(3))
def test_a_node_that_goes_bad_is_named_with_the_time(seed):
    found = suspects(everyday(seed, lambda time, node: 0.6 * (node == "n07" and time > 72_000)))
    assert list(found) == ["n07"]
    assert at(55_000) < found["n07"].since < at(90_000)
    assert found["n07"].observed > 3 * found["n07"].expected


@pytest.mark.parametrize(("passes", "ongoing"), [(0, True), (8, False)])
def test_a_black_hole_is_marked_and_is_over_once_a_little_work_passes(passes, ongoing):
    rows = everyday(0) + [run(9000 + 3 * n, f"p{n % 4}", ["hole"], True, seconds=2) for n in range(60)]
    found = suspects(rows + [run(20_000 + n, "p0", ["hole"], False) for n in range(passes)])
    assert list(found) == ["hole"]
    assert (found["hole"].black_hole, found["hole"].ongoing) == (True, ongoing)


@pytest.mark.parametrize(("passes", "ongoing"), [(19, True), (20, False)])
def test_a_suspect_has_its_times_and_cost_and_is_bad_until_enough_work_passes(passes, ongoing):
    rows = everyday(0, count=600) + [run(9000 + 400 * n, f"p{n % 4}", ["bad"], True, 360, cpus=2.0) for n in range(10)]
    rows += [run(20_000 + n, "p0", ["bad"], False) for n in range(passes)]
    bad = suspects(rows)["bad"]
    assert (bad.first_failure, bad.last_failure, bad.ongoing) == (at(9360), at(12_960), ongoing)
    assert bad.lost_compute == pytest.approx(10 * 2 * 0.1)


def test_wide_jobs_accuse_the_bad_node_and_not_its_neighbours():
    assert list(suspects(everyday(0, lambda _, node: 0.7 * (node == "n03"), width=6, count=800))) == ["n03"]


def test_the_study_is_the_same_in_small_blocks_that_wait_on_disk(monkeypatch):
    rows = everyday(0, lambda time, node: 0.8 * (node in ("n03", "n11") or 9000 < time < 10_000), width=3, count=600)

    def study():
        with trace_from([row | {"cpus": 3.0} for row in rows]) as trace:
            found = failcast.nodes(trace)
        alike = [(group.name, group.attempts, round(group.alike.value, 6)) for group in found.traits]
        return [replace(node, expected=round(node.expected, 6)) for node in found.nodes], alike, found.distribution

    nodes, alike, distribution = study()
    assert {node.node for node in nodes if node.suspect} == {"n03", "n11"}
    assert alike
    monkeypatch.setattr("failcast.engine.duck.BATCH_ROWS", 50)
    monkeypatch.setattr("failcast.analysis.nodes.blocks.MEMORY_SHARE", 0)
    assert study() == (nodes, alike, distribution)


@pytest.mark.parametrize(("width", "harm"), [(1, 0.45), (3, 0.6)])
def test_a_few_nodes_get_the_verdicts_of_the_whole_study_which_most_are_spared(width, harm, monkeypatch):
    rows = everyday(width, lambda _, node: harm * (node in ("n03", "n11")), width, count=900)
    rows += [run(n, "alone", ["n05"], n % 2) for n in range(20)]
    studies = Mock(wraps=suspect_nodes)
    monkeypatch.setattr("failcast.analysis.nodes.suspects.suspect_nodes", studies)
    with trace_from(rows) as trace:
        found = {node for name in NODES for node in suspects_among(trace, [name])}
        assert found == set(failcast.nodes(trace).suspects) != set()
    assert studies.call_count < len(NODES) / 2


def test_a_node_with_too_many_trials_to_screen_is_not_cleared_by_its_first(monkeypatch):
    monkeypatch.setattr("failcast.analysis.nodes.screen.MOST_TRIALS", 10)
    with trace_from(everyday(0, lambda time, node: node == "n07" and time > 30_000, count=900)) as trace:
        assert [node.node for node in suspects_among(trace, ["n07"])] == ["n07"]


def test_explain_names_a_suspect_in_a_log_with_no_times():
    rows = [*everyday(0, lambda _, node: node == "n07", count=600), run(0, "p0", ["n07"], True, job="mine")]
    with trace_from([{name: row[name] for name in row if not name.endswith("_at")} for row in rows]) as trace:
        assert "n07, which `failcast nodes` suspects" in repr(failcast.explain(trace, "mine").blocks)


def test_node_failures_count():
    crash = {"outcome": "evicted", "cause": "node_failure"}
    found = suspects(everyday(0) + [run(200_000 + 4000 * n, f"p{n % 3}", ["n05"], True, **crash) for n in range(8)])
    assert found["n05"].node_failures == 8


@pytest.mark.parametrize("job", [{"job": "loop"}, {}], ids=["restarted", "resubmitted"])
def test_a_crash_loop_does_not_frame_its_node(job):
    assert not suspects(everyday(0) + [run(9000 + 20 * n, "loop", ["n01"], True, 10, **job) for n in range(300)])


def test_an_outage_frames_no_node():
    assert not suspects(everyday(0, lambda time, _: 50_000 < time < 65_000))


def test_work_and_node_that_never_part_cannot_be_told_apart():
    with failcast.load(real("slurm/sites/xdmod-phillips.log")) as trace:
        study = failcast.nodes(trace)
    assert not study.suspects
    assert [node.node for node in study.nodes if node.verdict == "cannot tell"] == ["cpn-f13-42-02"]


def test_the_simulated_clusters_bad_nodes_are_found():
    with simulate() as trace:
        assert {node.node for node in failcast.nodes(trace).suspects} == planted_truth().bad_nodes


def test_planted_nodes_are_found_in_a_real_trace_and_shuffled_ones_are_not(day1):
    proofs = runpy.run_path(str(ROOT / "benchmarks" / "node_proofs.py"))
    untouched = {node.node for node in failcast.nodes(day1).suspects}
    altered, bad = proofs["planted"](day1, 0)
    found = proofs["suspects"](altered)
    assert len(untouched) <= 25
    assert len(found & bad) >= 18
    assert len(found - bad - untouched) <= 2
    assert len(proofs["suspects"](proofs["shuffled"](day1, 0))) <= 1


def test_the_command_writes_a_row_for_each_node(tmp_path):
    log = real("slurm/sites/xdmod-phillips.log")
    CliRunner().invoke(app, ["nodes", str(log), "-o", str(tmp_path / "nodes.csv")])
    rows = list(csv.DictReader((tmp_path / "nodes.csv").read_text().splitlines()))
    assert len(rows) == 38
    assert {row["suspect"] for row in rows} == {"false"}
    assert {"node", "observed", "expected", "ratio_low", "q_value", "since"} <= rows[0].keys()


def test_a_log_without_nodes_has_an_empty_study():
    with trace_from([record(1, "failed", 0, 5)]) as trace:
        assert failcast.nodes(trace).table().num_rows == 0


@pytest.mark.parametrize(
    ("kind", "struck", "expected"),
    [("license", ["n01", "n02"], []), ("missing_software", NODES[:6], []), ("disk_full", ["n01"], ["n01"])],
)
def test_an_outbreak_counts_only_against_a_node_that_may_be_its_source(kind, struck, expected):
    error = {"error_kind": kind, "error_signature": kind}
    outbreak = [run(50_000 + 200 * n, f"q{n}", [struck[n % len(struck)]], True, **error) for n in range(240)]
    assert list(suspects(everyday(0) + outbreak)) == expected
