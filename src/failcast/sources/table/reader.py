"""From a job table's typed rows to records: what one column leaves out, the others may give."""

import itertools
from collections.abc import Iterator

from failcast.engine.base import Engine
from failcast.engine.sql import plus_seconds, seconds_between
from failcast.errors import InputError
from failcast.sources.logfile import Hints
from failcast.sources.table import arrays
from failcast.sources.table.columns import Names
from failcast.sources.table.rows import Rows
from failcast.sources.tabular.block import Block, Spool
from failcast.sources.tabular.interactive import INTERACTIVE
from failcast.sources.tabular.keys import keyed
from failcast.trace.reading import Reading, Source
from failcast.trace.schema import ERROR

SOURCE = Source("table", "Table of jobs")

_SPAN = seconds_between("started_at", "ended_at")
_UNENDED = "coalesce(outcome in ('running', 'pending'), false)"


def reading(blocks: Iterator[Block], names: Names, hints: Hints, engine: Engine, origin: str) -> Reading:
    first = next(blocks, None)
    if first is None:
        raise InputError("there are no jobs under its header: export the table again")
    rows, spool = Rows(first, names, hints), Spool(engine)
    for block in itertools.chain([first], blocks):
        spool.add(rows.typed(block))
    typed = spool.relation()
    [(ended_anyway, stretch, overrun)] = engine.tuples(f"""
        select count(case when {_UNENDED} then ended_at end),
               median(case when {_SPAN} > 0 then elapsed / {_SPAN} end),
               avg(case when coalesce({_SPAN}, elapsed) > 2 * time_limit + 300 then 1.0
                        when time_limit > 0 and coalesce({_SPAN}, elapsed) > 300 then 0.0 end)
        from {typed}""")
    # Seconds are only assumed, and the other columns can show that to be wrong.
    doubts = {"elapsed": stretch is not None and not 0.5 < stretch < 2, "time_limit": (overrun or 0) > 0.2}
    doubted = [ours for ours, doubt in doubts.items() if doubt and not rows.states_unit(ours)]
    records = engine.table(_records(typed, rows, doubted))
    notes = [*rows.notes, *_notes(rows, doubted, ended_anyway)]
    if not rows.has("task") and not rows.has("attempt") and arrays.are_present(records, engine):
        records = engine.view(arrays.told_apart(records, engine.columns(records)))
        notes.append(arrays.NOTE)
    return Reading(
        SOURCE,
        {"records": keyed(engine, records, origin, "attempt")},
        rows=rows.count,
        left_out=rows.left_out,
        notes=tuple(notes),
        zoned=rows.clock.zoned,
    )


def _notes(rows: Rows, doubted: list[str], ended_anyway: int) -> Iterator[str]:
    for name, ours in ((rows.theirs(ours), ours) for ours in doubted):
        yield f"The column {name} is unused, as seconds do not fit the run times: add --map {name}={ours}:min (or h)."
    if not rows.has("outcome"):
        told = "exit code 0 counts as finished and any other as failed" if rows.has("exit_code") else "none is known"
        yield f"No column names outcomes, so {told}: if one does, add --map COLUMN=outcome."
    if rows.clock.relative:
        yield "The table's times are seconds from its own beginning, so they are shown as counted from 1970-01-01."
    if ended_anyway:
        yield f"{ended_anyway:,} rows have an end time but the state running or pending: how they ended is unknown."


def _records(typed: str, rows: Rows, doubted: list[str]) -> str:
    elapsed, limit = ("cast(null as double)" if ours in doubted else ours for ours in ("elapsed", "time_limit"))
    by_code = "case when exit_code <> 0 or signal > 0 then 'failed' when exit_code = 0 then 'finished' end"
    start = f"coalesce(started_at, {plus_seconds('submitted_at', 'wait')}"
    start += ")" if rows.has("started_at") else f", {plus_seconds('over_at', f'-{elapsed}')})"
    unstarted = "began is null" if rows.has("started_at") else "false"
    return f"""
        with ended as (
            select *, coalesce(ended_at, {plus_seconds("submitted_at", "turnaround")}) as over_at from {typed}
        ), timed as (
            select *, {start} as began, {"outcome" if rows.has("outcome") else by_code} as fate from ended
        ), spanned as (
            select *, coalesce({elapsed}, case when over_at >= began then {seconds_between("began", "over_at")} end)
                      as run_time
            from timed
        ), judged as (
            select *, not coalesce(fate = 'pending' or (fate = 'killed' and run_time = 0)
                                   or ({unstarted} and fate = 'killed' and run_time is null), false) as ran
            from spanned
        )
        select seq, job, coalesce(task, '') as task, attempt, cluster, "user", account, name, queue, qos, features,
               cast(round(priority) as bigint) as priority, coalesce(marked, {INTERACTIVE}) as interactive,
               dependencies, nullif({limit}, 0) as time_limit,
               coalesce(cast(round(nullif(node_count, 0)) as bigint), array_length(nodes)) as node_count,
               coalesce(nullif(cpus, 0), nullif(requested_cpus, 0)) as cpus,
               nullif(requested_cpus, 0) as requested_cpus,
               coalesce(nullif(memory, 0), nullif(requested_memory, 0)) as memory,
               nullif(requested_memory, 0) as requested_memory, coalesce(gpus, requested_gpus) as gpus, requested_gpus,
               submitted_at, case when ran then began end as started_at,
               case when not {_UNENDED} then coalesce(over_at, {plus_seconds("began", "run_time")}) end as ended_at,
               case when ran then run_time end as elapsed, ran, fate as outcome,
               coalesce(cause, case when fate = 'failed' and exit_code between 1 and 127 then 'error' end) as cause,
               exit_code, signal, nodes, coalesce(cpu_seconds, cpu_load * run_time) as cpu_seconds, max_memory,
               {", ".join(ERROR)}
        from judged"""
