"""From the fields of `lsb.acct` to records."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from failcast.engine.base import Engine
from failcast.engine.sql import lit, seconds_between
from failcast.errors import InputError
from failcast.sources.logfile import Hints, LogFile
from failcast.sources.lsf import acct, endings, values
from failcast.sources.lsf.values import Site
from failcast.sources.tabular import bulk
from failcast.sources.tabular.block import NUMBER, TEXT, TEXTS, WHOLE, Block, Spool
from failcast.sources.tabular.delimited import in_blocks
from failcast.sources.tabular.interactive import INTERACTIVE
from failcast.sources.tabular.keys import keyed
from failcast.sources.tabular.tally import Tally
from failcast.sources.tabular.values import GIB_IN, number
from failcast.trace.reading import NO_RECORDS, Reading, Source

SOURCE = Source("lsf", "LSF accounting log")

_AT_TERMINAL = 0x4000000
_PLACEMENT = pa.struct({"nodes": TEXTS, "slots": WHOLE})
_RESERVATION = pa.struct({"memory": NUMBER, "unit": NUMBER, "memory_per": TEXT, "gpus": WHOLE, "gpus_per": TEXT})
_SLOTS = "coalesce(placement.slots, asked)"
_HOSTS = "coalesce(array_length(placement.nodes), 1)"


def reading(file: LogFile, hints: Hints, engine: Engine) -> Reading:
    tally, spool = Tally("a record of lsb.acct"), Spool(engine)
    for block in in_blocks(acct.NAMES, acct.rows(file, tally)):
        spool.add(_typed(block))
    tally.close()
    if not spool.rows:
        return Reading(SOURCE, {"records": NO_RECORDS}, tally.rows, tally.left_out)
    jobs = spool.relation()
    site = _site(jobs, hints, engine)
    records = engine.view(_records(jobs, site or Site()))
    return Reading(
        replace(SOURCE, dialect="/".join(site)) if site else SOURCE,
        {"records": keyed(engine, records, file.origin)},
        rows=tally.rows,
        left_out=tally.left_out,
        notes=tuple(_notes(site, hints)),
    )


def _typed(block: Block) -> dict[str, pa.Array]:
    def numbers(name: str) -> pa.Array:
        return block.parsed(name, number, quick=bulk.numbers)

    wholes = ("job", "index", "options", "asked", "status", "exit", "reason")
    times = {"submitted_at": "submit", "started_at": "start", "ended_at": "end"}
    asked = block.having(given=pc.coalesce(block.text("effective"), block.text("resources")))
    return {
        "seq": block.lines,
        **{name: numbers(name).cast(WHOLE, safe=False) for name in wholes},
        **{name: numbers(name) for name in ("utime", "stime", "memory", "run_limit")},
        **{name: bulk.moments(block.text(field)) for name, field in times.items()},
        **{name: block.text(name) for name in ("user", "queue", "project", "limits")},
        "name": pc.replace_substring_regex(block.text("name"), values.INDICES, ""),
        "placement": block.parsed("hosts", values.placement, _PLACEMENT),
        "rusage": asked.parsed("given", values.reservation, _RESERVATION),
        "dependencies": block.parsed("depend", values.dependencies, TEXTS),
    }


def _site(jobs: str, hints: Hints, engine: Engine) -> Site | None:
    """As the user says, or else LSF's default, unless the jobs' own requests, limits and peaks show otherwise."""
    peak, limit = f"memory * {GIB_IN['k']}", "try_cast(split_part(limits, ' ', 6) as double)"
    [(reserving, in_gib)] = engine.tuples(f"""
        select count(*), median(rusage.memory) <= 16
               or (median(rusage.memory) < 256 and median({peak} / {_SLOTS} / rusage.memory) > 4 * {GIB_IN["m"]})
        from {jobs} where rusage.memory > 0 and rusage.unit is null""")
    stated = {left.lower(): right.lower() for left, right in hints.mapping.items()}.get("rusage", "")
    unit, _, per = stated.replace("slot", "task").partition("/")
    if unit.removesuffix("b") not in ("", *GIB_IN) or per not in ("", "task", "host", "job"):
        raise InputError(f"--map rusage={stated[:40]} is not valid: write it like rusage=GB/slot or rusage=MB/host")
    unit = unit[:1] or ("g" if in_gib else "m")
    each = f"rusage.memory * coalesce(rusage.unit, {GIB_IN[unit]})"
    [(parallel, by_slot)] = engine.tuples(f"""
        select count(*), count(case when {limit} = rusage.memory * {_SLOTS}
                                      or {peak} between 1.5 * {each} * {_HOSTS} and {each} * {_SLOTS} then 1 end)
        from {jobs} where rusage.memory > 0 and rusage.memory_per is null and {_SLOTS} > {_HOSTS}""")
    return Site(unit, per or ("task" if by_slot > parallel / 10 else "host")) if reserving or parallel else None


def _notes(site: Site | None, hints: Hints) -> Iterator[str]:
    if site and "rusage" not in map(str.lower, hints.mapping):
        unit, per = f"{site.unit.upper()}B", site.per.replace("task", "slot")
        yield f"rusage[mem=] was taken for {unit} a {per}. Otherwise say so, as in --map rusage=GB/slot."


def _records(jobs: str, site: Site) -> str:
    def times(per: str) -> str:
        return f"case {per} when 'task' then {_SLOTS} when 'job' then 1 else {_HOSTS} end"

    return f"""
        select seq, cast(null as varchar) as cluster, cast(job as varchar) as job,
               case when index > 0 then cast(index as varchar) else '' end as task,
               "user", nullif(project, 'default') as account, nullif(name, '') as name, queue, dependencies,
               options & {_AT_TERMINAL} > 0 or {INTERACTIVE} as interactive,
               submitted_at, started_at, ended_at, started_at is not null as ran,
               {seconds_between("started_at", "ended_at")} as elapsed,
               case when run_limit > 0 then run_limit end as time_limit,
               placement.nodes as nodes, array_length(placement.nodes) as node_count,
               {_SLOTS} as cpus, asked as requested_cpus,
               nullif(rusage.memory, 0) * coalesce(rusage.unit, {GIB_IN[site.unit]})
                   * {times(f"coalesce(rusage.memory_per, {lit(site.per)})")} as memory,
               rusage.gpus * {times("rusage.gpus_per")} as gpus,
               {endings.OUTCOME} as outcome, {endings.CAUSE} as cause, {endings.DETAIL} as detail,
               {endings.EXIT_CODE} as exit_code, {endings.SIGNAL} as signal,
               case when started_at is not null and utime >= 0 then utime + greatest(stime, 0) end as cpu_seconds,
               case when j.memory > 0 then j.memory * {GIB_IN["k"]} end as max_memory
        from (select *, cast(null as varchar) as qos from {jobs}) j"""
