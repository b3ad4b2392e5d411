import math
import random
from collections import Counter

import numpy as np
import pytest

import failcast
from failcast.analysis.nodes.hardware import LOADS
from failcast.analysis.nodes.modes import find_modes
from failcast.analysis.nodes.traits import FEWEST_ATTEMPTS
from failcast.trace import periods
from support import at, record, trace_from

OLD, NEW = ([f"{kind}{n}" for n in range(30)] for kind in ("old", "new"))


def study(chance, on_old):
    """Forty programs; the odd ones fail often wherever they run."""
    rng, rows = random.Random(0), []
    for n in range(12_000):
        program = rng.randrange(40)
        node = rng.choice(OLD if rng.random() < on_old(program) else NEW)
        outcome = "failed" if rng.random() < chance(program, node) else "finished"
        rows.append(record(f"{program}.{n // 4000}", outcome, n, n + 50, task=str(n), name=f"p{program}", nodes=[node]))
    machines = [
        {
            "node": node,
            "time": at(0),
            "event": "add",
            "platform": node[:3],
            "switch": node[-1],
            "cpus": 2.0,
            "memory": 8.0,
        }
        for node in OLD + NEW
    ]
    machines += [{"node": node, "time": at(time), "event": "remove"} for node, time in (("old1", 99), ("old2", 10**6))]
    with trace_from(rows, machines=machines) as trace:
        found = failcast.nodes(trace)
    return found, {(group.trait, group.name): group for group in found.traits}


def test_servers_that_merely_run_the_failing_work_are_cleared():
    found, groups = study(lambda program, _: 0.02 + 0.4 * (program % 2), lambda program: 0.1 + 0.8 * (program % 2))
    assert groups["platform", "old"].rate > 4 * groups["platform", "new"].rate
    assert not any(group.stands_out for group in found.traits)
    assert not found.suspects
    assert found.distribution.raw.bimodal
    assert not found.distribution.adjusted.bimodal
    assert groups["removals", "once"].nodes == 1
    assert {trait for trait, _ in groups} == {"platform", "switch", "load", "removals"}


def test_loads_are_those_of_a_plain_pass_over_each_nodes_jobs():
    rng, jobs = random.Random(0), []
    for _ in range(300):
        start = 60 * rng.randrange(100)
        jobs.append((start, start + 60 * rng.randint(1, 30), rng.sample(OLD[:8], rng.choice((1, 2, 4)))))

    def level(node, time):
        return sum(node in nodes for start, end, nodes in jobs if start < time <= end)

    busiest = {node: max(level(node, 60 * minute) for minute in range(131)) for node in OLD[:8]}
    plain = Counter()
    for start, _, nodes in jobs:
        for node in nodes:
            plain[LOADS[max(1, math.ceil(4 * level(node, start) / busiest[node])) - 1]] += 1 / len(nodes)
    rows = [
        record(n, "finished" if n % 9 else "failed", start, end, nodes=nodes, cpus=float(len(nodes)))
        for n, (start, end, nodes) in enumerate(jobs)
    ]
    with trace_from(rows) as trace:
        found = {group.name: group.attempts for group in failcast.nodes(trace).traits if group.trait == "load"}
    assert len(found) > 2
    assert found == {band: attempts for band, attempts in plain.items() if attempts >= FEWEST_ATTEMPTS}


def test_work_has_a_load_if_it_began_in_the_period_whatever_its_own_size():
    rows = [record("before", "finished", 0, 900, nodes=OLD, cpus=300.0)]
    rows += [record(f"early{n}", "failed", 600, 9000, nodes=[OLD[n % 30]]) for n in range(60)]
    rows += [record(f"unsized{n}", "failed", 3000, 3100, nodes=[OLD[n % 30]], cpus=None) for n in range(90)]
    rows += [record(f"last{n}", "finished", 9600, 9900, nodes=[OLD[n % 30]]) for n in range(60)]
    with trace_from(rows) as trace:
        traits = failcast.nodes(periods.since(trace, at(1200))).traits
    assert {group.name: group.attempts for group in traits if group.trait == "load"} == {LOADS[0]: 60, LOADS[3]: 90}


def test_a_platform_that_is_a_little_worse_stands_out():
    _, groups = study(lambda program, node: 0.1 + 0.2 * (program % 2) + 0.05 * (node in OLD), lambda _: 0.5)
    old = groups["platform", "old"]
    assert old.stands_out
    assert old.alike.low < 0.05 < old.alike.high


def test_two_kinds_of_server_stay_two_after_allowing_for_their_work():
    found, _ = study(lambda _, node: 0.4 if node in OLD else 0.03, lambda _: 0.5)
    assert found.distribution.adjusted.above == len(OLD)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.poisson(0.4, n),
        lambda rng, n: rng.poisson(60, n),
        lambda rng, n: rng.negative_binomial(0.3, 0.01, n),
        lambda rng, n: rng.integers(0, 40, n),
    ],
    ids=["rare", "bell", "long tail", "flat"],
)
def test_one_mode_is_seldom_taken_for_two(draw):
    rng = np.random.default_rng(0)
    assert sum(find_modes(draw(rng, size)).bimodal for size in (50, 500, 10_000) * 40) <= 6


def test_a_small_second_mode_is_seen():
    rng = np.random.default_rng(0)
    modes = find_modes(np.concatenate([rng.poisson(2, 12_000), rng.poisson(60, 40)]))
    assert modes.above == 40
    assert modes.p_value < 0.001
