"""Failure rates by job attribute, request and usage, and the time that failures take.

A job's tasks fail together, and so do a program's reruns. The intervals therefore treat each chain of jobs, and not
each attempt, as one observation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import stdtrit

from failcast.analysis.cost import priced
from failcast.analysis.estimates import wilson
from failcast.engine.base import Relation
from failcast.engine.sql import lit, lits
from failcast.trace.causes import FAULT
from failcast.trace.schema import ENDINGS
from failcast.trace.trace import Trace, per_trace
from failcast.trace.usage import SHARES, with_usage

MOST_GROUPS = 12
"""Of an attribute with more values, such as queues, only the busiest are given."""

RESOURCES = ("cpus", "memory", "gpus")

# The edges of the bands, set by hand.
_AMOUNTS = [float(f"{digit}e{power}") for power in range(-3, 7) for digit in (1, 3)]
_LIMITS = [600, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400]
_SHARE_EDGES = [0.25, 0.5, 0.75, 0.9, 1.0]
_RUN_TIMES = [10, 60, 600, 3600, 6 * 3600, 86400]


@dataclass(frozen=True)
class Band:
    """The values from `least` up to, and not including, `below`. An open end is None."""

    least: float | None
    below: float | None


@dataclass(frozen=True)
class Rate:
    """The share of ended attempts that failed, timeouts included, with a 95% interval."""

    group: str | Band
    attempts: int
    failures: int
    chains: int
    rate: float
    low: float | None
    high: float | None
    made_by: str | None
    """The job that, with its resubmissions, has most of these failures."""
    rate_without: float | None
    """The rate if that job is left out."""


@dataclass(frozen=True)
class Breakdown:
    attribute: str
    rates: tuple[Rate, ...]


@dataclass(frozen=True)
class Rates:
    overall: Rate
    breakdowns: tuple[Breakdown, ...]


@dataclass(frozen=True)
class RunTime:
    group: str | Band
    failures: int
    compute: float | None


@dataclass(frozen=True)
class TimeToFailure:
    """Of failures other than timeouts, whose run time says only what their limit was."""

    failures: int
    median_seconds: float
    median_of_jobs: float
    """The same with each chain of jobs counted once."""
    run_times: tuple[RunTime, ...]


@dataclass(frozen=True)
class _Attribute:
    name: str
    value: str
    edges: Sequence[float] = ()


@per_trace
def failure_rates(trace: Trace) -> Rates | None:
    """None if no attempt is known to have ended."""
    sizes = trace.table(
        f"select job, greatest(1, count(case when attempt = 1 then 1 end)) as tasks from {trace.attempts} group by job"
    )
    rows = f"(select * from {with_usage(trace)} a join {sizes} s using (job))"
    overall, *breakdowns = _breakdowns(trace, rows, [_Attribute("overall", "'all'"), *_attributes(trace)], "failed")
    trace.drop(sizes)
    if not overall.rates:
        return None
    return Rates(overall.rates[0], tuple(breakdown for breakdown in breakdowns if len(breakdown.rates) > 1))


def rates_by(trace: Trace, rows: str, column: str, outcome: str) -> tuple[Rate, ...]:
    """The like for any outcome, in any relation of attempts that has `chain` and `outcome`."""
    return _breakdowns(trace, rows, [_Attribute(column, column)], outcome)[0].rates


@per_trace
def time_to_failure(trace: Trace) -> TimeToFailure | None:
    failures = f"{priced(trace)} where {FAULT} and elapsed is not null"
    rows = trace.rows(f"""
        select {_band_number("elapsed", _RUN_TIMES)} as band, count(*) as failures, sum(compute) as compute
        from {failures} group by 1 order by 1""")
    if not rows:
        return None
    medians = trace.row(f"""
        select (select median(elapsed) from {failures}) as median_seconds, median(typical) as median_of_jobs
        from (select median(elapsed) as typical from {failures} group by chain) chains""")
    run_times = tuple(RunTime(_band(row.pop("band"), _RUN_TIMES), **row) for row in rows)
    return TimeToFailure(sum(each.failures for each in run_times), run_times=run_times, **medians)


def interval(rate: float, attempts: int, chains: int, variance: float, squares: float) -> tuple[float, float]:
    """Wilson's interval at the sample size that the jackknife's variance implies (after Korn and Graubard).

    Where the chains happen to agree exactly, that variance says nothing, and each counts as one draw of its weight.
    """
    size = min(attempts, rate * (1 - rate) / variance) if variance > 1e-15 else attempts**2 / squares
    low, high = wilson(rate, size, float(stdtrit(chains - 1, 0.975)))
    # Two attributes that part the jobs alike must tie, in whatever order the variance was summed.
    return round(low, 9), round(high, 9)


def _attributes(trace: Trace) -> list[_Attribute]:
    """Those that the log has. Each is named for the column that it needs."""
    stated = [
        *(_Attribute(name, name) for name in ("scheduling_class", "tier", "queue", "qos")),
        _Attribute("job", "tasks", [2, 10, 100, 1000]),
        _Attribute("node_count", "node_count", [1, 2, 4, 16, 64, 256]),
        _Attribute("cpus", "coalesce(requested_cpus, cpus)", _AMOUNTS),
        _Attribute("memory", "coalesce(requested_memory, memory)", _AMOUNTS),
        _Attribute("gpus", "ceil(coalesce(requested_gpus, gpus))", [1, 2, 4, 8, 32]),
        _Attribute("time_limit", "time_limit", _LIMITS),
    ]
    used = [
        _Attribute("max_memory", SHARES["memory"], _SHARE_EDGES),
        _Attribute("cpu_seconds", SHARES["CPU"], _SHARE_EDGES),
    ]
    known = [each for each in stated if trace.knows(each.name) or is_requested(trace, each.name)]
    return known + [each for each in used if trace.knows(each.name) or trace.has("usage")]


def is_requested(trace: Trace, resource: str) -> bool:
    return resource in RESOURCES and (trace.knows(resource) or trace.knows(f"requested_{resource}"))


def _breakdowns(trace: Trace, rows: str, attributes: Sequence[_Attribute], outcome: str) -> list[Breakdown]:
    groups = ", ".join(
        f"{_band_number(each.value, each.edges) if each.edges else each.value} as by_{each.name}" for each in attributes
    )
    cells = trace.table(f"""
        select chain, {groups}, count(*) as n, count(case when outcome = {lit(outcome)} then 1 end) as f
        from {rows} r where outcome in ({lits(ENDINGS)}) group by all""")
    breakdowns = [Breakdown(each.name, _rates(trace, cells, each)) for each in attributes]
    trace.drop(cells)
    return breakdowns


def _rates(trace: Trace, cells: Relation, attribute: _Attribute) -> tuple[Rate, ...]:
    rows = trace.rows(f"""
        with chains as (
            select by_{attribute.name} as value, chain, cast(sum(n) as double) as n, cast(sum(f) as double) as f
            from {cells} where by_{attribute.name} is not null group by 1, 2
        ), totals as (
            select value, sum(n) as attempts, sum(f) as failures from chains group by value
            order by attempts desc, value limit {MOST_GROUPS}
        )
        select t.value, attempts, failures, count(*) as chains, sum(n * n) as squares,
               sum(power((f - failures / attempts * n) / nullif(attempts - n, 0), 2)) as variance,
               max(case when f > failures / 2 then chain end) as made_by,
               max(case when f > failures / 2 then (failures - f) / nullif(attempts - n, 0) end) as rate_without
        from chains c join totals t on c.value = t.value group by t.value, attempts, failures order by t.value""")
    if attribute.name == "tier":
        rows.sort(key=lambda row: [name for _, name in trace.source.tiers].index(row["value"]))
    return tuple(_rate(row, attribute) for row in rows)


def _rate(row: dict[str, Any], attribute: _Attribute) -> Rate:
    attempts, failures, chains = int(row["attempts"]), int(row["failures"]), row["chains"]
    rate = failures / attempts
    low, high = interval(rate, attempts, chains, row["variance"], row["squares"]) if chains > 1 else (None, None)
    group = _band(row["value"], attribute.edges) if attribute.edges else str(row["value"])
    made_by = row["made_by"] if failures > 1 else None
    return Rate(group, attempts, failures, chains, rate, low, high, made_by, row["rate_without"] if made_by else None)


def _band_number(value: str, edges: Sequence[float]) -> str:
    """SQL for how many of the edges the value reaches."""
    cases = " ".join(f"when {value} < {lit(float(edge))} then {n}" for n, edge in enumerate(edges))
    return f"case {cases} when {value} is not null then {len(edges)} end"


def _band(number: int, edges: Sequence[float]) -> Band:
    return Band(*[None, *edges, None][number : number + 2])
