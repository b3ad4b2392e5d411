"""Computes the catalogue for any cases, a slice of time at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from failcast.engine.base import Relation
from failcast.engine.files import make_folder, remove
from failcast.engine.sql import SECOND
from failcast.learn import recent
from failcast.learn.cases import attempt_times
from failcast.learn.catalogue import Feature, counts_of, features_of
from failcast.learn.history import WIDEST_SLICE, History, Slice, active_attempts, keys_asked, temporary
from failcast.trace.trace import Trace
from failcast.trace.usage import PEAK_MEMORY, samples

Rows: TypeAlias = "pa.Table | pa.RecordBatch"

IDENTITY = ("job", "task", "attempt", "started_at", "stage", "at_us")
CONTEXT = ('"user"', "account", "name", "program", "queue", "qos")
INPUTS = (
    *IDENTITY,
    *CONTEXT,
    *("cluster", "chain", "tier", "priority", "scheduling_class", "interactive", "node", "node_count", "time_limit"),
    *("cpus", "memory", "disk", "asked_cpus", "asked_memory", "asked_gpus", "submit_us", "start_us", "age_us"),
)
"""All the columns of a case that its features are made of."""
ORDER = "at_us, job, task, attempt, stage"

_HUGE = 1e30
_STEP = 600 * SECOND
_BYTES_PER_EVENT = 2000
_EVENTS_PER_CASE = 3
MEASURES = {
    "constraints": {"constraint_count": "count(distinct s.name)"},
    "machines": {f"machine_{name}": f"max_by(s.{name}, s.us)" for name in ("cpus", "memory")},
    "usage": {
        "used_cpus": "avg(s.cpus)",
        "peak_cpus": "max(coalesce(s.max_cpus, s.cpus))",
        "used_memory": "avg(s.memory)",
        "peak_memory": "max(s.peak_memory)",
        "memory_growth": "max_by(s.memory, s.ended_at) / nullif(min_by(s.memory, s.ended_at), 0)",
        "used_disk_io": "avg(s.disk_io)",
        "used_cycles": "avg(s.cycles_per_instruction)",
    },
}
"""What each optional table says of a case."""


def feature_queries(trace: Trace, cases: str, extra: Sequence[str] = (), batch: bool = False) -> Iterator[str]:
    """SQL for `IDENTITY`, `CONTEXT`, the `extra` columns and the counts and features of the cases.

    There is one query for each slice of time, in order, and each is good until the next is asked for. `batch` asks
    for the features of a model with no horizon.
    """
    spans = _slices(trace, cases, batch)
    cases = with_dependencies(trace, f"select {', '.join((*INPUTS, *extra))} from ({cases}) c")
    with ExitStack() as stack:
        make_folder(folder := trace.engine.workspace / trace.engine.fresh_name())
        stack.callback(remove, folder)
        wanted = None
        if len(spans) > 1 and not batch:
            with temporary(trace, cases) as everything:
                wanted = stack.enter_context(temporary(trace, keys_asked(everything)))
        past, events = (recent.Recent(folder), recent.events) if batch else (History(folder, wanted), active_attempts)
        for span, has_cases in spans:
            # The last slice's events are read only once.
            last, sql = span == spans[-1][0], events(trace, span)
            with nullcontext(f"({sql}) happened") if last else temporary(trace, sql) as happened:
                if has_cases:
                    numbered = f"""
                        select *, cast(row_number() over (order by at_us) as bigint) as n
                        from ({cases}) c where {span.holds("at_us")}"""
                    with temporary(trace, numbered) as asked, past.look_up(trace, span, happened, asked) as known:
                        full = _with_optional_tables(trace, known, asked)
                        yield f"select {feature_columns(batch, extra)} from ({full}) k"
                if not last:
                    past.advance(trace, span, happened)


def feature_columns(batch: bool, extra: Sequence[str] = ()) -> str:
    counts = (f"{sql} as {name}" for name, sql in counts_of(batch).items())
    return ", ".join([*IDENTITY, *CONTEXT, *extra, *counts, *map(_computed, features_of(batch))])


def matrix(rows: Rows, names: Sequence[str]) -> npt.NDArray[np.float32]:
    """Features side by side, with NaN for what is unknown."""
    values = np.empty((len(rows), len(names)), np.float32)
    for place, name in enumerate(names):
        values[:, place] = column(rows, name)
    return np.clip(values, -_HUGE, _HUGE, out=values)


def column(rows: Rows, name: str) -> npt.NDArray[Any]:
    values: npt.NDArray[Any] = rows[name].to_numpy(zero_copy_only=False)
    return values


def _slices(trace: Trace, cases: str, batch: bool) -> list[tuple[Slice, bool]]:
    """Slices that fit in memory and cover all events up to the last case, and whether each has cases."""
    steps = f"select us // {_STEP} as step, count(*) as n, max(us) as last_us from ({{}}) t group by us // {_STEP}"
    asked = trace.engine.tuples(steps.format(f"select at_us as us from ({cases}) c"))
    if not asked:
        return []
    until_us = max(last_us for *_, last_us in asked) + 1
    whole = Slice(-(2**62), until_us)
    moments = "coalesce(submit_us, running_us), over_us" if batch else "running_us, over_us"
    events = f"select unnest([{moments}]) as us from ({attempt_times(trace)}) l"
    happened = trace.engine.tuples(steps.format(f"select us from ({events}) e where {whole.holds('us')}"))
    load = {step: n for step, n, _ in happened}
    for step, n, _ in asked:
        load[step] = load.get(step, 0) + _EVENTS_PER_CASE * n

    groups: list[list[int]] = []
    room = 0
    for step in sorted(load):
        if load[step] > room or (not batch and (step + 1 - groups[-1][0]) * _STEP > WIDEST_SLICE):
            groups.append([])
            room = trace.engine.limits.memory // _BYTES_PER_EVENT
        groups[-1].append(step)
        room -= load[step]
    with_cases = {step for step, *_ in asked}
    return [
        (
            Slice(group[0] * _STEP, min((group[-1] + 1) * _STEP, until_us)),
            not with_cases.isdisjoint(group),
        )
        for group in groups
    ]


def _computed(feature: Feature) -> str:
    known = {"submit": "true", "start": "age_us is not null", "running": "age_us > 0"}[feature.stage]
    return f'try_cast(case when {known} then {feature.sql} end as float) as "{feature.name}"'


def with_dependencies(trace: Trace, cases: str) -> str:
    """SQL for the cases with what their jobs depend on."""
    return f"""
        select c.*, j.parent is not null as has_parent,
               case when j.dependencies is null then 0 else array_length(j.dependencies) end as dependency_count,
               coalesce(j.parent, case when array_length(j.dependencies) > 0 then j.dependencies[1] end) as upstream
        from ({cases}) c left join {trace.jobs} j on c.job = j.job"""


def _with_optional_tables(trace: Trace, tallied: str, cases: Relation) -> str:
    """SQL for the rows of `tallied` with each table's `MEASURES`, which are null where the log lacks the table."""
    columns, joins = [], []
    for table, measures in MEASURES.items():
        if trace.has(table):
            joins.append(f"left join ({measured(trace, table, cases)}) of_{table} on t.n = of_{table}.n")
        columns += [name if trace.has(table) else f"cast(null as double) as {name}" for name in measures]
    return f"select t.*, {', '.join(columns)} from ({tallied}) t {' '.join(joins)}"


def measured(trace: Trace, table: str, cases: str) -> str:
    """SQL for `n` and an optional table's `MEASURES`."""
    measures = ", ".join(f"{value} as {name}" for name, value in MEASURES[table].items())
    return f"select c.n, {measures} from {cases} c join {_known_rows(trace, table)} group by c.n"


def _known_rows(trace: Trace, table: str) -> str:
    """SQL that joins a case `c` with the rows `s` of an optional table that were known at its moment."""
    same_task = "s.job = c.job and s.task = c.task"
    if table == "constraints":
        # Constraints are part of the request, so those logged at the very moment of submission count.
        return f"{trace.tables[table]} s on {same_task} and epoch_us(s.time) <= c.at_us"
    if table == "machines":
        return f"""
            (select node, epoch_us(time) as us, max(cpus) as cpus, max(memory) as memory from {trace.tables[table]}
             where coalesce(cpus, memory) is not null group by node, epoch_us(time)) s
            on s.node = c.node and s.us < c.at_us"""
    return f"""
        (select *, {PEAK_MEMORY} as peak_memory from {samples(trace)}) s
        on {same_task} and s.attempt = c.attempt and epoch_us(s.ended_at) < c.at_us"""
