"""From a trace's rows to attempts. Nextflow gives each try of a task a new id, and keeps only its name."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from failcast.engine.base import Engine
from failcast.engine.sql import plus_seconds, seconds_between, whole_seconds
from failcast.errors import InputError
from failcast.sources.logfile import Hints, LogFile
from failcast.sources.tabular import bulk, delimited, values
from failcast.sources.tabular.block import NUMBER, TEXT, WHOLE, Block, Spool
from failcast.sources.tabular.keys import keyed
from failcast.sources.tabular.states import States
from failcast.sources.tabular.tally import CUT_OFF
from failcast.sources.tabular.times import Clock
from failcast.trace.reading import NO_RECORDS, Need, Reading, Source

SOURCE = Source("nextflow", "Nextflow trace", names_are_programs=True)

LIMIT_SHARE = 0.9
"""Executors signal a task some time before its limit, and its own clock starts after staging."""

_STATES = {"cached": "finished", "aborted": "cancelled", "new": "pending"}
_NEEDS: dict[Need, str] = {"allocations": "cpus", "requests": "memory", "run_times": "realtime"}
_IDS = ("hash", "native_id", "task_id")
_NO_EXIT = 2**31 - 1
_SIGKILL, _SIGUSR2 = 128 + 9, 128 + 12
_RETRIES = pa.schema({"retry": WHOLE, "first_id": TEXT})


def reading(
    file: LogFile, header: delimited.Header, fields: Mapping[str, str], hints: Hints, engine: Engine
) -> Reading:
    if "status" not in fields.values():
        raise InputError("the trace has no status: add it to trace.fields", header.line)
    spool, clock, states = Spool(engine), Clock(hints), States(hints.mapping, _STATES)
    cut: list[int] = []
    totals = 0
    for block in delimited.csv_blocks(file, header, list(fields), cut):
        block = replace(block, columns={fields[name]: column for name, column in block.columns.items()})
        told = block.text("status").is_valid()
        totals += told.false_count
        spool.add(_typed(block.where(told), clock, states))
    left_out = {CUT_OFF: len(cut), "rows with no status, such as totals": totals}
    if not spool.rows:
        # A pipeline that stops before its first task ends leaves only a header.
        return Reading(SOURCE, {"records": NO_RECORDS}, totals + len(cut), left_out)
    tries = engine.view(_timed(spool.relation()))
    retried = f"select * from {tries} where label in (select label from {tries} where outcome = 'failed')"
    retries = engine.scan(retried, "label, turn, seq", _retries, _RETRIES, by="label")
    records = engine.view(_records(tries, retries))
    return Reading(
        SOURCE,
        {"records": keyed(engine, records, file.origin)},
        rows=spool.rows + totals + len(cut),
        left_out=left_out,
        lacks=tuple(need for need, name in _NEEDS.items() if name not in fields.values()),
        zoned=clock.zoned,
    )


def _typed(block: Block, clock: Clock, states: States) -> dict[str, pa.Array]:
    """With `trace.raw`, durations are bare milliseconds and sizes bare bytes."""
    block = block.having(**{name: pc.if_else(pc.equal(text, "-"), None, text) for name, text in block.columns.items()})
    spans = {
        name: _amounts(block, name, values.duration, values.SECONDS_IN["ms"])
        for name in ("realtime", "duration", "time")
    }
    ids = (block.text(name) for name in _IDS)
    block = block.having(**{"%cpu": pc.utf8_rtrim(block.text("%cpu"), "% ")})
    return {
        "seq": block.lines,
        "id": pc.coalesce(*ids),
        "label": block.text("name", "process"),
        "process": pc.coalesce(
            block.text("process"), pc.replace_substring_regex(block.text("name"), r"[ \xa0]\(.*", "")
        ),
        **{name: block.text(name) for name in ("queue", "hostname", "error_action")},
        "cached": pc.equal(pc.utf8_lower(block.text("status")), "cached"),
        **states.read(block, "status"),
        **_times(block, clock),
        **spans,
        **{name: block.amounts(name) for name in ("exit", "attempt", "cpus", "accelerator")},
        "load": block.amounts("%cpu"),
        **{name: _amounts(block, name, values.size, values.GIB_IN["b"]) for name in ("memory", "peak_rss")},
    }


def _times(block: Block, clock: Clock) -> dict[str, pa.Array]:
    raw = {name: bulk.moments(_bare(block.text(name), 13)) for name in ("submit", "start", "complete")}
    block = block.having(**{name: pc.if_else(time.is_null(), block.text(name), None) for name, time in raw.items()})
    spelled = clock.read(block, list(raw), pa.nulls(len(block), NUMBER))
    return {ours: pc.coalesce(time, spelled[ours]) for ours, time in zip(spelled, raw.values(), strict=True)}


def _amounts(block: Block, name: str, parse: Callable[..., float | None], unit: float) -> pa.Array:
    """The column through one of `values`' parsers, whose bare numbers are read all at once."""
    parse_one = partial(parse, unit=unit, decimal_comma=block.decimal_comma)
    return block.parsed(name, parse_one, quick=lambda texts: pc.multiply(_bare(texts, 1).cast(NUMBER), unit))


def _bare(texts: pa.Array, digits: int) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, rf"^\d{{{digits},15}}$"), texts, None)


def _timed(rows: str) -> str:
    """`realtime` is the run, and `duration` the wait and the run together."""
    return f"""
        with ended as (
            select *, coalesce(ended_at, {plus_seconds("submitted_at", "duration")}) as over_at from {rows}
        )
        select *, coalesce(started_at, {plus_seconds("over_at", "-realtime")}) as began,
               coalesce(realtime, case when over_at >= started_at then {seconds_between("started_at", "over_at")} end)
                   as elapsed,
               coalesce(epoch_us(submitted_at), epoch_us(started_at), seq) as turn,
               coalesce({whole_seconds("submitted_at")}, {whole_seconds("started_at")}) as since,
               {whole_seconds("over_at")} as until
        from ended"""


def _retries(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """For each retry, the id of its task's first try. Tasks may share a name, and are then retried in turn."""
    names = ["label", "seq", "id", "attempt", "outcome", "error_action", "cached", "since", "until"]
    rows = (row for batch in batches for row in batch.select(names).to_pylist())
    links = (link for _, tries in itertools.groupby(rows, lambda row: row["label"]) for link in _linked(tries))
    while some := list(itertools.islice(links, delimited.BLOCK_ROWS)):
        yield pa.RecordBatch.from_pylist(some, _RETRIES)


def _linked(tries: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    failures: dict[float | None, list[tuple[int, int, str]]] = {}
    for row in tries:
        number, first_id = row["attempt"], row["id"]
        waiting = failures.get(number and number - 1)
        # A formatted duration is rounded, by up to a second.
        if waiting and not row["cached"] and (number or waiting[0][0] <= (row["since"] or 0) + 1):
            first_id = heapq.heappop(waiting)[2]
            yield {"retry": row["seq"], "first_id": first_id}
        if row["outcome"] == "failed" and (row["error_action"] or "RETRY").upper() == "RETRY":
            heapq.heappush(failures.setdefault(number, []), (row["until"] or 0, row["seq"], first_id))


def _records(tries: str, retries: str) -> str:
    """A cached task repeats the row of the run that did its work, and stands in for it until that is imported."""
    return f"""
        select seq, coalesce(first_id, id) as job, '' as task, process as name, queue, cached as stand_in,
               nullif("time", 0) as time_limit, nullif(cpus, 0) as cpus, nullif(memory, 0) as memory,
               accelerator as gpus, case when hostname is not null then [hostname] end as nodes,
               submitted_at, began as started_at, case when outcome not in ('running', 'pending') then over_at end
                   as ended_at,
               elapsed, case when began is not null or elapsed is not null then true
                             when outcome <> 'failed' and outcome <> 'finished' then false end as ran, outcome,
               case when outcome <> 'failed' or cause is not null then cause
                    when (exit > 128 or exit is null) and elapsed >= {LIMIT_SHARE} * "time" then 'timeout'
                    when exit = {_SIGKILL} then 'out_of_memory'
                    when exit = {_SIGUSR2} and "time" is null then 'timeout'
                    when exit < {_NO_EXIT} then 'error' end as cause,
               cast(nullif(exit, {_NO_EXIT}) as bigint) as exit_code, load / 100 * elapsed as cpu_seconds,
               nullif(peak_rss, 0) as max_memory
        from {tries} left join {retries} on seq = retry"""
