"""From Grid Engine's records to attempts."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from failcast.engine.base import Engine
from failcast.engine.sql import lit, lits, seconds_between
from failcast.sources.gridengine import requests
from failcast.sources.gridengine.accounting import TIMES
from failcast.sources.tabular import bulk, values
from failcast.sources.tabular.block import FLAG, NUMBER, TEXT, WHOLE, Block, Spool
from failcast.sources.tabular.interactive import INTERACTIVE
from failcast.sources.tabular.keys import keyed
from failcast.sources.tabular.tally import Tally
from failcast.sources.tabular.times import Clock
from failcast.trace.causes import NO_OUTPUT_FILE, TIMEOUT_SHARE
from failcast.trace.reading import Reading, Source

SOURCE = Source("gridengine", "Grid Engine accounting log")

FULL_SHARE = 0.95
"""Memory is sampled, so a job that was killed for it may show a little less than its limit."""

# The values of `failed`, from execution_states.h. Univa added those from 44.
_SIGNALLED, _MIGRATED, _RESCHEDULED, _SOME_LIMIT = (17, 100), 24, 25, 37
_TIME_LIMITS, _MEMORY_LIMITS = (44, 45), (46, 47, 52)
_OWN_FAULTS = {
    26: NO_OUTPUT_FILE,
    27: "its shell was not found",
    28: "its working directory could not be entered",
    30: "it exited with 100, which puts a job in the error state",
}
_NODE_FAULTS = {
    1: "assumedly before job",
    7: "before prolog",
    8: "in prolog",
    9: "before pestart",
    10: "in pestart",
    11: "before job",
    12: "before pestop",
    13: "in pestop",
    14: "before epilog",
    15: "in epilog",
    19: "before writing exit_status",
    21: "in recognizing job",
    22: "execd doesn't know this job",
}
_LAST_OF_SUN = 38
_SIGKILL, _SENT_BY_HAND = 128 + 9, (128 + 1, 128 + 2, 128 + 9, 128 + 12, 128 + 15)
"""qdel sends SIGKILL, after SIGUSR2 with `-notify`. A terminal that closes sends the rest."""

_VIRTUAL = f"memory_name in ({lits(requests.VIRTUAL)})"
_ASKED = pa.struct(
    {
        "time_limit": NUMBER,
        "slot_memory": NUMBER,
        "gpus": NUMBER,
        "memory_name": TEXT,
        "limits_cpu": FLAG,
        "marked": FLAG,
    }
)


def reading(blocks: Iterator[Block], tally: Tally, clock: Clock, engine: Engine, origin: str) -> Reading:
    spool = Spool(engine)
    for block in blocks:
        spool.add(_typed(block, tally))
    tally.close()
    rows = spool.relation()
    [(parts,)] = engine.tuples(f"select count(pe_taskid) from {rows}")
    usual = engine.tuples(f"""
        select memory_name from {rows} where memory_name is not null
        group by memory_name order by count(*) desc, memory_name limit 1""")
    records = engine.view(_records(_with_parts(rows)))
    return Reading(
        replace(SOURCE, dialect=usual[0][0] if usual else None),
        {"records": keyed(engine, records, origin)},
        rows=tally.rows,
        left_out={**tally.left_out, "tasks of parallel jobs, whose use is added to their job's": parts},
        zoned=clock.zoned,
    )


def _typed(block: Block, tally: Tally) -> dict[str, pa.Array]:
    numbers = ("job_number", "failed", "exit_status", "ru_wallclock", "slots", "task_number", "cpu")
    block = block.having(**{name: bulk.numbers(block.columns[name]) for name in numbers})
    sound = reduce(pc.and_, (block.columns[name].is_valid() for name in numbers[:3]))
    for line in block.lines.filter(pc.invert(sound)).to_pylist():
        tally.damaged(line)
    block = block.where(sound)
    asked = block.parsed("category", _asked, _ASKED)
    return {
        "seq": block.lines,
        **{name: block.columns[name] for name in (*TIMES, *numbers)},
        **{name: block.columns[name].cast(WHOLE, safe=False) for name in ("job_number", "task_number")},
        **{name: block.text(name) for name in ("qname", "hostname", "owner", "job_name", "account", "deleted_by")},
        **{name: block.blanked(name, "^NONE$").text(name) for name in ("project", "pe_taskid")},
        **{name: block.parsed(name, _size, quick=_plain_sizes) for name in ("maxvmem", "maxrss")},
        **{field.name: pc.struct_field(asked, field.name) for field in _ASKED},
    }


def _plain_sizes(texts: pa.Array) -> pa.Array:
    return pc.coalesce(pc.multiply(bulk.numbers(texts), values.GIB_IN["b"]), bulk.sizes(texts))


def _size(text: str) -> float | None:
    with suppress(ValueError):
        return values.size(text)
    return None


def _asked(category: str) -> dict[str, object]:
    asked = requests.hard_resources(category)

    def amount(names: tuple[str, ...], parse: Callable[[str], float]) -> float | None:
        with suppress(ValueError, KeyError):
            value = parse(asked[requests.first_of(names, asked)])
            return value if 0 < value < math.inf else None
        return None

    return {
        "time_limit": min(filter(None, (amount((name,), requests.seconds) for name in requests.TIME)), default=None),
        "slot_memory": amount(requests.MEMORY, requests.gib),
        "gpus": amount(requests.GPUS, requests.count),
        "memory_name": requests.first_of(requests.MEMORY, asked) or None,
        "limits_cpu": "h_cpu" in asked,
        "marked": "-I y" in category,
    }


def _with_parts(rows: str) -> str:
    """Jobs, with what their parallel tasks used. These have rows unless the environment has `accounting_summary`."""
    peak = f"case when {_VIRTUAL} or coalesce(maxrss, 0) = 0 then maxvmem else maxrss end"
    return f"""
        with masters as (
            select *, {peak} as peak from {rows} where pe_taskid is null
        ), hosts as (
            select m.seq as master, p.hostname as host, m.hostname as master_host,
                   sum(p.cpu) as cpu, max(p.peak) as peak
            from masters m join (select *, {peak} as peak from {rows} where pe_taskid is not null) p
              on m.job_number = p.job_number and coalesce(m.task_number, 0) = coalesce(p.task_number, 0)
             and p.started_at between m.started_at and m.ended_at
            group by m.seq, p.hostname, m.hostname
        ), parts as (
            select master, sum(cpu) as parts_cpu, sum(peak) as parts_peak,
                   list_sort(list(host) filter (where host <> master_host)) as other_hosts
            from hosts group by master
        )
        select * from masters left join parts on seq = master"""


def _records(jobs: str) -> str:
    def worded(codes: dict[int, str], prefix: str = "") -> str:
        return " ".join(f"when {code} then {lit(prefix.format(code) + words)}" for code, words in codes.items())

    return f"""
        with measured as (
            select *, started_at is not null as ran, slot_memory * slots as memory,
                   nullif(peak + coalesce(parts_peak, 0), 0) as max_memory,
                   case when started_at is null then 0
                        else coalesce(nullif(ru_wallclock, 0), {seconds_between("started_at", "ended_at")})
                   end as elapsed,
                   case when other_hosts is not null then list_concat([hostname], other_hosts)
                        when hostname <> 'UNKNOWN' then [hostname] end as nodes,
                   failed in ({lits(_SIGNALLED)}) as signalled
            from ({jobs}) jobs
        ), limited as (
            select *, case
                when failed in ({lits(_TIME_LIMITS)}) then 'timeout'
                when failed in ({lits(_MEMORY_LIMITS)}) then 'out_of_memory'
                when not (signalled or failed = {_SOME_LIMIT} or (failed = 0 and exit_status > 128)) then null
                when elapsed >= {TIMEOUT_SHARE} * time_limit then 'timeout'
                when max_memory >= {FULL_SHARE} * memory and ({_VIRTUAL} or failed = {_SOME_LIMIT} or maxrss > 0)
                    then 'out_of_memory'
                -- No queue allows less time than was asked for, so it was another limit.
                when failed = {_SOME_LIMIT} and time_limit is not null and not limits_cpu then 'out_of_memory'
                when failed = {_SOME_LIMIT} then 'timeout' end as limit_hit
            from measured
        ), judged as (
            select *, case
                when failed = 0 and exit_status = 0 then 'finished'
                when deleted_by <> 'NONE' then 'killed'
                when limit_hit is not null or failed = 0 or failed in ({lits(_OWN_FAULTS)}) then 'failed'
                when signalled and exit_status in (0, {lits(_SENT_BY_HAND)})
                     and (deleted_by is null or exit_status <> {_SIGKILL}) then 'killed'
                when signalled or failed > {_LAST_OF_SUN} then 'failed'
                else 'evicted' end as outcome
            from limited
        ), named as (
            select *, qname as queue, job_name as name, cast(null as varchar) as qos from judged
        )
        select seq, cast(job_number as varchar) as job, coalesce(cast(nullif(task_number, 0) as varchar), '') as task,
               owner as "user", coalesce(project, nullif(account, 'sge')) as account, name, queue,
               coalesce(marked, false) or name in ('QLOGIN', 'QRLOGIN') or {INTERACTIVE} as interactive,
               time_limit, nullif(slots, 0) as cpus, memory, gpus, nodes, array_length(nodes) as node_count,
               submitted_at, started_at, ended_at, elapsed, ran, outcome,
               case outcome
                   when 'killed' then 'cancelled'
                   when 'failed' then coalesce(limit_hit,
                                               case when failed = 0 or exit_status <> {_SIGKILL} then 'error' end)
                   when 'evicted' then case when failed = {_RESCHEDULED} and exit_status = 99 then 'requeued'
                                            when failed in ({_MIGRATED}, {_RESCHEDULED}) then 'preempted'
                                            else 'node_failure' end end as cause,
               case when ran and (failed = 0 or exit_status between 1 and 128) then cast(exit_status as bigint) end
                   as exit_code,
               case when failed <> 0 and exit_status between 129 and 192 then cast(exit_status - 128 as bigint) end
                   as signal,
               case failed {worded(_OWN_FAULTS)} {worded(_NODE_FAULTS, "failed {}: ")} end as detail,
               case when ran then cpu + coalesce(parts_cpu, 0) end as cpu_seconds, max_memory
        from named"""
