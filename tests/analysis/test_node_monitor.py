import itertools
import random
import tracemalloc

from failcast.analysis.nodes import monitor as monitor_module
from failcast.analysis.nodes.evidence import TRIAL, is_trial
from failcast.analysis.nodes.monitor import DAY, NodeMonitor
from failcast.analysis.nodes.signals import node_signals
from failcast.trace.schema import OUTCOMES
from support import record, trace_from

NODES = ["n1", "n2", "n3", "n4"]


def fail(monitor, time, program, node, task=None):
    monitor.observe(time, program, task or (program, time), [node], "failed", "error")


def finish(monitor, time, program, node):
    monitor.observe(time, program, (program, time), [node], "finished")


def warmed():
    monitor = NodeMonitor()
    for n in range(200):
        finish(monitor, n, f"p{n % 9}", NODES[n % 4])
    return monitor


def test_a_handful_of_unrelated_failures_accuse_a_node_from_a_cold_start():
    monitor = NodeMonitor()
    for n in range(3):
        assert not monitor.suspect("n1", n)
        fail(monitor, n, f"p{n}", "n1")
    [found] = monitor.suspects(3)
    assert (found.node, found.since, found.failures, found.programs) == ("n1", 0, 3, 3)
    assert monitor.outage(3) is None
    assert not monitor.suspect("n1", 3 + DAY)


def test_passes_clear_a_node():
    monitor = NodeMonitor()
    for n in range(5):
        fail(monitor, n, f"p{n}", "n1")
    for n in range(10):
        finish(monitor, 10 + n, "other", "n1")
    assert monitor.suspects(20) == []


def test_work_that_fails_everywhere_accuses_nobody():
    monitor = warmed()
    for turn, node in enumerate(["n2", "n3", "n1", "n4"]):
        for n in range(4):
            fail(monitor, 300 + 10 * turn + n, f"bug{n}", node)
    assert not monitor.suspect("n1", 400)
    fail(monitor, 400, "bug5", "n2")
    assert monitor.suspects(400) == []


def test_a_resubmitted_crash_loop_does_not_frame_its_node():
    monitor = warmed()
    for n in range(100):
        fail(monitor, 300 + n, "p0", "n1")
    assert monitor.suspects(400) == []


def test_one_looping_task_among_finishing_siblings_does_not_frame_its_node():
    monitor = warmed()
    for n in range(100):
        fail(monitor, 300 + n, "p0", "n1", task="the same")
        finish(monitor, 300 + n, "p0", "n2")
    assert monitor.suspects(400) == []


def test_a_black_hole_is_caught_by_one_array_that_finishes_elsewhere():
    monitor = warmed()
    for n in range(5):
        fail(monitor, 300 + n, "p0", "n1")
        finish(monitor, 300 + n, "p0", "n2")
    assert [found.node for found in monitor.suspects(305)] == ["n1"]


def test_an_outage_is_told_blames_no_node_and_ends_when_work_finishes_again():
    monitor = warmed()
    for n in range(100):
        fail(monitor, 300 + n, f"p{n % 9}", NODES[n % 4])
    assert monitor.outage(400) == 300
    assert monitor.suspects(400) == []
    for n in range(4):
        finish(monitor, 400 + n, f"p{n}", "n1")
    assert monitor.outage(404) is None


def test_chance_failures_rarely_accuse():
    monitor, rng, accused = NodeMonitor(), random.Random(1), 0
    for n in range(20_000):
        program, node = rng.randrange(20), f"n{rng.randrange(16)}"
        (fail if rng.random() < program / 50 else finish)(monitor, 10 * n, program, node)
        accused += bool(monitor.suspect(node, 10 * n))
    assert accused < 10


def test_memory_does_not_grow_with_history(monkeypatch):
    monkeypatch.setattr(monitor_module, "KEPT_PROGRAMS", 100)
    monitor, sizes = NodeMonitor(), []
    tracemalloc.start()
    for n in range(20_000):
        (finish if n % 5 else fail)(monitor, n, n, NODES[n % 4])
        if n in (1_999, 19_999):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 2 * sizes[0]


def test_signals_are_those_known_at_each_failure():
    with trace_from([record(n, "failed", n, n + 1, name=f"p{n}", nodes=["n1"]) for n in range(5)]) as trace:
        rows = trace.rows(f"select job, suspect_node, outage from {node_signals(trace)} order by job")
    assert rows == [{"job": job, "suspect_node": "n1", "outage": False} for job in "234"]


def test_the_monitor_and_the_study_take_the_same_endings_for_trials():
    endings = itertools.product(OUTCOMES, (None, "error", "timeout", "node_failure"))
    rows = [record(n, outcome, 0, 9, cause=cause, nodes=["n1"]) for n, (outcome, cause) in enumerate(endings)]
    with trace_from(rows) as trace:
        found = trace.rows(f"select outcome, cause, coalesce({TRIAL}, false) as trial from {trace.attempts}")
    assert [row["trial"] for row in found] == [is_trial(row["outcome"], row["cause"]) for row in found]
    assert {row["trial"] for row in found} == {True, False}
