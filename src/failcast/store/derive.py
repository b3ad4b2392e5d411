"""Works out attempts and jobs from all of a store's pieces."""

import itertools
import logging
from collections.abc import Collection, Sequence

from failcast.engine.base import Engine
from failcast.engine.paths import StorePath
from failcast.engine.sql import conform, plus_seconds, quoted
from failcast.errors import Conflict
from failcast.store import records
from failcast.store.eventlog import EventLog, plan_attempts
from failcast.store.folder import new_file
from failcast.store.manifest import Derived, Piece
from failcast.trace.merging import Told, merged, told
from failcast.trace.orphans import ORPHANING, with_orphaning
from failcast.trace.programs import chained, job_facts
from failcast.trace.reading import Source
from failcast.trace.schema import LINKS, OWNER, Event

log = logging.getLogger(__name__)


def derive(engine: Engine, store: StorePath, pieces: Sequence[Piece]) -> Derived:
    """Writes `runs`, which are attempts without what all of a job's attempts share, and `jobs`, which hold that."""
    log.info("Building attempts")
    files = {table: new_file(table) for table in ("runs", "jobs")}
    logs = [
        EventLog(table, relation, _holding(pieces, table))
        for table in ("events", "job_events")
        if any(piece.span for piece in _holding(pieces, table)) and (relation := stored(engine, store, pieces, table))
    ]
    if logs and _holding(pieces, "records"):
        raise Conflict("a log of events and a table of jobs cannot be read as one trace: keep them apart")
    if not logs:
        tellings = told(engine, records.pooled(engine, store, pieces), records.logs(pieces))
        engine.write(merged(engine, tellings), store / files["runs"], in_parts=True)
        jobs = jobs_of(engine, engine.read_parquet([store / files["runs"]]), (), pieces[0].source)
        engine.write(f"{jobs} order by first_us", store / files["jobs"], in_parts=True)
        return summary(engine, store, pieces, files, tellings)

    plan = plan_attempts(engine, logs)
    engine.write(plan.sql, store / files["runs"])
    runs = engine.read_parquet([store / files["runs"]])
    engine.write(jobs_of(engine, runs, logs, pieces[0].source), store / files["jobs"])
    gaps = tuple((earlier[1], later[0]) for earlier, later in itertools.pairwise(plan.log.stretches))
    [(attempts,)] = engine.tuples(f"select count(*) from {runs}")
    job_events = _job_events(logs)
    unused = _unused_job_events(engine, job_events, runs) if job_events and plan.log.table == "events" else {}
    return Derived(files, attempts, plan.log.span, gaps, {**plan.left_out, **unused}, plan.notes)


def jobs_of(
    engine: Engine,
    runs: str,
    logs: Sequence[EventLog],
    source: Source,
    earlier: str | None = None,
    upstream: str | None = None,
) -> str:
    """SQL for the jobs of these runs.

    If they are only the latest, `earlier` has the jobs before them, and `upstream` adds the runs that they wait for.
    """
    log.info("Linking resubmissions")
    owners = engine.table(_owners(engine, [each.relation for each in reversed(logs)] or [runs]))
    facts = engine.table(job_facts(runs, engine.columns(runs)))
    jobs = engine.table(chained(facts, owners, source, earlier))
    engine.drop(owners)
    engine.drop(facts)
    [(linked,)] = engine.tuples(f"select count(parent) + count(dependencies) from {jobs}")
    if linked:
        return with_orphaning(jobs, upstream or runs, _job_events(logs))
    return f"select *, {conform(ORPHANING, ())} from {jobs}"


def _job_events(logs: Sequence[EventLog]) -> str | None:
    return next((each.relation for each in logs if each.table == "job_events"), None)


def summary(engine: Engine, store: StorePath, pieces: Sequence[Piece], files: dict[str, str], told: Told) -> Derived:
    """Of the attempts that were derived from records."""
    runs, notes = engine.read_parquet([store / files["runs"]]), told.notes
    [(attempts, backwards, first, last)] = engine.tuples(f"""
        select count(*), count(case when ran and ended_at < started_at and elapsed is null then 1 end),
               epoch_us(min(least(coalesce(submitted_at, started_at, {plus_seconds("ended_at", "-elapsed")}),
                                  started_at, ended_at))),
               epoch_us(max(greatest(submitted_at,
                                     coalesce(ended_at, {plus_seconds("started_at", "elapsed")}, started_at))))
        from {runs}""")
    if backwards:
        notes += (
            f"Attempts that end before they start have no run time or cost ({backwards:,} here): check the clocks.",
        )
    repeats = sum(piece.records or 0 for piece in pieces) - attempts
    left_out = {"told again, as fully or more so, by another row": repeats} if repeats else {}
    span = None if first is None else (first, last)
    return Derived(files, attempts, span, (), left_out, notes, told.ends if engine.writes_parts else ())


def stored(engine: Engine, store: StorePath, pieces: Sequence[Piece], table: str) -> str | None:
    """A view of a table of events or a side table, over all the pieces that hold some of it."""
    holders = _holding(pieces, table)
    if not holders:
        return None
    relation = engine.read_parquet([store / piece.files[table] for piece in holders])
    # Two kinds of export, such as a table's JSON and its Parquet, may hold the same rows too.
    overlap = holders[0].source.files_overlap or len({piece.source for piece in holders}) > 1
    if len(holders) > 1 and overlap:
        return engine.view(f"select distinct * from {relation}")
    return relation


def _holding(pieces: Sequence[Piece], table: str) -> list[Piece]:
    return [piece for piece in pieces if table in piece.files]


def _owners(engine: Engine, relations: Sequence[str]) -> str:
    """SQL for who owns each job and what it waits for, from the first of the relations that says."""
    schema = OWNER | LINKS

    def stated(rank: int, relation: str, columns: Collection[str]) -> str:
        least = {name: f"min({quoted(name)})" for name in schema if name in columns}
        if "dependencies" in least:
            least["dependencies"] = "max(dependencies)"
        return f"select job, {rank} as rank, {conform(schema, (), **least)} from {relation} group by job"

    parts = " union all ".join(stated(rank, name, engine.columns(name)) for rank, name in enumerate(relations))
    if len(relations) == 1:
        return parts
    firsts = (f"min_by({name}, case when {name} is not null then rank end) as {name}" for name in map(quoted, schema))
    return f"select job, {', '.join(firsts)} from ({parts}) told group by job"


def _unused_job_events(engine: Engine, job_events: str, runs: str) -> dict[str, int]:
    [(unused,)] = engine.tuples(f"""
        select count(*) from {job_events} e left join (select distinct job from {runs}) r on e.job = r.job
        where r.job is null and event < {Event.UPDATE}""")
    return {"events of jobs that have no task events here": unused} if unused else {}
