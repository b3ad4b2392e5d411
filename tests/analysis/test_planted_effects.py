"""Each trace has either a true effect, or one that comes only from which work goes where."""

import math
import random

import pytest

import failcast
from failcast.simulator.demo import planted_truth, simulate
from support import at, record, trace_from

SHAPES = {"a": (16.0, 64.0), "b": (16.0, 128.0), "c": (32.0, 64.0), "d": (32.0, 256.0)}


def pace(seconds, weights=lambda size: (1, 1, 1, 1), shapes=SHAPES):
    rng, rows = random.Random(0), []
    for job in range(60):
        size = rng.choice((1, 16))
        for task, node in enumerate(rng.choices(list(shapes), weights(size), k=30)):
            elapsed = 600 * seconds(size, *shapes[node]) * rng.lognormvariate(0, 0.2)
            elapsed *= 1000 if rng.random() < 0.005 else 1
            rows.append(record(job, "finished", 0, elapsed, task=str(task), elapsed=elapsed, nodes=[node]))
    machines = [
        {"node": node, "time": at(0), "event": "add", "cpus": c, "memory": m} for node, (c, m) in shapes.items()
    ]
    with trace_from(rows, machines=machines) as trace:
        return failcast.scheduling(trace).pace


def test_memory_that_truly_speeds_work_up_is_measured_despite_outliers():
    found = pace(lambda size, cpus, memory: size * 9 ** -math.log2(memory / 64) * 0.8 ** math.log2(cpus / 16))
    assert math.exp(-found.memory.alike.value) == pytest.approx(9, rel=0.05)
    assert math.exp(found.cpus.alike.value) == pytest.approx(0.8, rel=0.05)
    assert (found.memory.verdict, found.matters_more) == ("real", "memory")


def test_cpu_can_matter_more():
    assert pace(lambda size, cpus, memory: size * 16 / cpus).matters_more == "CPU"


def test_memory_that_merely_draws_the_short_jobs_is_confounded():
    found = pace(lambda size, cpus, memory: size, lambda size: (1, 8, 1, 8) if size == 1 else (8, 1, 8, 1))
    assert found.memory.raw < -math.log(2)
    assert (found.memory.verdict, found.matters_more) == ("confounded", None)


def test_memory_and_cpu_that_rise_in_step_get_no_credit_apart():
    found = pace(lambda size, cpus, _: size * 16 / cpus, lambda _: (1, 1), {"a": (16.0, 64.0), "b": (32.0, 128.0)})
    assert found.memory.verdict == found.cpus.verdict == "cannot tell"
    assert math.exp(found.together.value) == pytest.approx(0.5, rel=0.05)


def rescheduling(evicted, constraints, priority, slurm=False):
    """Forty programs, of which the odd ones are fragile. The arguments are functions of that and of a generator."""
    rng, rows, demands = random.Random(0), [], []
    for job in range(480):
        fragile = job % 2
        count, level = constraints(fragile, rng), priority(fragile, rng)
        asked = {"name": f"p{job % 40}", "user": f"u{job % 40}", "priority": level, "qos": f"q{level}"}
        asked |= {"features": "&".join("x|y" for _ in range(count)) or None} if slurm else {}
        for task in map(str, range(8)):
            time, outcome = 1000 * job, "evicted"
            demands += [
                {"job": str(job), "task": task, "time": at(time), "name": f"c{n}", "operator": "=", "value": "1"}
                for n in range(count)
            ]
            while outcome == "evicted":
                outcome = "evicted" if rng.random() < evicted(fragile, count, level) else "finished"
                rows.append(record(job, outcome, time + 60, time + 3660, task=task, submitted_at=at(time), **asked))
                time += 3660
    with trace_from(rows, **({} if slurm else {"constraints": demands})) as trace:
        return failcast.scheduling(trace).rescheduling, len(rows) - 480 * 8


def by_chance(_, rng):
    return rng.randrange(9)


@pytest.mark.parametrize("slurm", [False, True], ids=["constraints", "features"])
def test_constraints_that_truly_cause_rescheduling(slurm):
    found, total = rescheduling(lambda _, count, __: 0.05 * count, by_chance, lambda _, rng: rng.randrange(2), slurm)
    ladder = found.constraints
    assert [group.place for group in ladder.groups] == list(range(9))
    assert ladder.reschedulings.verdict == "real"
    # A 95% interval misses the truth for one seed in twenty. Four standard errors (0.003 each) all but never do.
    assert ladder.evictions.alike.value == pytest.approx(0.05, abs=0.012)
    assert 0.006 < ladder.evictions.alike.high - ladder.evictions.alike.low < 0.024
    reschedulings, tasks = ladder.shares_below(7)
    assert reschedulings < 0.65 < 0.75 < tasks
    assert found.reschedulings == total
    assert sum(group.delay_hours for group in ladder.groups) == pytest.approx(total / 60)
    assert sum(group.lost for group in ladder.groups) == pytest.approx(total)
    assert not found.priority.reschedulings.alike.clear


def test_constraints_and_priority_that_merely_mark_fragile_work():
    found, _ = rescheduling(
        lambda fragile, *_: 0.02 + 0.45 * fragile,
        lambda fragile, rng: 4 * (fragile ^ (rng.random() < 0.15)) + rng.randrange(4),
        lambda fragile, rng: 2 * (1 - fragile) + rng.randrange(3),
    )
    assert found.constraints.reschedulings.raw > 0.08
    assert found.priority.evictions.raw < -0.1
    assert found.constraints.reschedulings.verdict == found.priority.evictions.verdict == "confounded"
    # Measured: -0.40, against 0.04 where none is planted.
    assert found.correlation < -0.3
    assert found.constraints_by_priority.raw < -0.5 < found.constraints_by_priority.alike.low


def test_work_that_never_crosses_the_step_neither_proves_nor_refutes_it():
    found, _ = rescheduling(
        lambda fragile, *_: 0.02 + 0.45 * fragile, lambda fragile, rng: 4 * fragile + rng.randrange(4), lambda *_: 0
    )
    assert found.constraints.reschedulings.verdict == "not shown"


def test_priority_that_truly_protects():
    found, _ = rescheduling(lambda _, __, level: 0.4 - 0.15 * level, by_chance, lambda _, rng: rng.randrange(3), True)
    assert found.priority.evictions.alike.low < -0.15 < found.priority.evictions.alike.high
    assert found.priority.reschedulings.verdict == "real"
    assert (found.qos[0].name, found.qos[0].evicted_alike.low > 0.15) == ("q0", True)
    assert abs(found.correlation) < 0.1


def test_the_simulated_clusters_faster_machines_are_measured():
    with simulate() as trace:
        places = {place.name: place for place in failcast.scheduling(trace).pace.places}
    assert math.exp(places["64 cores, 1,024 GiB"].alike.value) == pytest.approx(
        planted_truth().pace["bigmem"], rel=0.05
    )


def test_on_a_real_trace_shapes_differ_raw_and_hardly_within_a_job(day1):
    study = failcast.scheduling(day1)
    assert study.pace.memory.raw > math.log(1.2)
    assert all(abs(place.alike.value) < 0.06 for place in study.pace.places)
    assert study.rescheduling.priority.evictions.alike.high < 0


def test_a_queue_that_owners_choose_for_their_short_runs_is_no_faster():
    rng, rows = random.Random(0), []
    for job in range(200):
        queue, limit = rng.choice([("short", 3600.0), ("long", 86400.0)])
        elapsed = limit * rng.uniform(0.1, 0.9)
        work = {"name": f"sim{job % 8}", "queue": queue, "time_limit": limit, "elapsed": elapsed}
        rows.append(record(job, "finished", job, job + elapsed, **work))
    with trace_from(rows) as trace:
        assert failcast.scheduling(trace).pace.fastest is None
