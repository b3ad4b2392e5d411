"""The public tables, as views of what a store holds."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from failcast.engine.base import Engine
from failcast.engine.paths import StorePath
from failcast.engine.sql import conform, from_micros, lit, lits, quoted, seconds_between
from failcast.store import folder
from failcast.store.derive import stored
from failcast.store.manifest import Manifest, Piece, checked, lacked_by_all
from failcast.trace.causes import CAUSES, ran_out_of_time
from failcast.trace.reading import Source
from failcast.trace.schema import ATTEMPTS, EVENTS, JOBS, OWNER, SIDE_TABLES, Event
from failcast.trace.trace import Accounting, Trace


def open_store(engine: Engine, store: StorePath) -> Trace:
    """The store as it is now. Its files stay for as long as the engine runs."""
    engine.resources.enter_context(folder.reading(store))
    return trace_of(engine, store, checked(store))


def trace_of(engine: Engine, store: StorePath, manifest: Manifest) -> Trace:
    pieces, derived = manifest.pieces, manifest.derived
    source = _together(pieces)
    runs, jobs = (engine.read_parquet([store / derived.files[table]]) for table in ("runs", "jobs"))
    tables = {
        "attempts": engine.view(_attempts(runs, engine.columns(runs), jobs, engine.columns(jobs), source)),
        "jobs": engine.view(f"select {conform(JOBS, engine.columns(jobs))} from {jobs}"),
    }
    for table, schema in SIDE_TABLES.items():
        if relation := stored(engine, store, pieces, table):
            tables[table] = engine.view(f"select {conform(schema, engine.columns(relation))} from {relation}")
    for table in ("events", "job_events"):
        if relation := stored(engine, store, pieces, table):
            tables[table] = engine.view(_events(relation, engine.columns(relation)))

    left_out = sum((Counter(piece.left_out) for piece in pieces), Counter(derived.left_out))
    notes = dict.fromkeys([*(note for piece in pieces for note in piece.notes), *derived.notes])
    start, end = map(from_micros, derived.span) if derived.span else (None, None)
    return Trace(
        engine=engine,
        tables=tables,
        source=source,
        start=start,
        end=end,
        gaps=tuple((from_micros(first), from_micros(last)) for first, last in derived.gaps),
        accounting=Accounting(
            files=tuple(piece.name for piece in pieces),
            rows=sum(piece.rows for piece in pieces),
            left_out=dict(left_out.most_common()),
            notes=tuple(notes),
            lacks=lacked_by_all(pieces),
        ),
    )


def _together(pieces: Sequence[Piece]) -> Source:
    """A trace takes after the first log that is a scheduler's, names them all, and hides ids if any are names.

    Its dialect is that of most rows, since a quiet day's file says little of a site.
    """
    sources = [piece.source for piece in pieces if piece.source.name != "table"] or [piece.source for piece in pieces]
    rows: Counter[str] = Counter()
    for piece in pieces:
        if piece.source.name == sources[0].name and piece.source.dialect:
            rows[piece.source.dialect] += piece.rows
    dialect = max(rows, key=rows.__getitem__, default=None)
    titles = {source.name: source.title for source in reversed(sources)}
    named = any(source.ids_are_names for source in sources)
    return replace(sources[0], title=" and ".join(sorted(titles.values())), ids_are_names=named, dialect=dialect)


def _attempts(runs: str, columns: Collection[str], jobs: str, job_columns: Collection[str], source: Source) -> str:
    values = {
        name: f"r.{quoted(name)}" if name in columns else f"cast(null as {kind})" for name, kind in ATTEMPTS.items()
    }
    values |= {name: f"j.{quoted(name)}" for name in (*OWNER, "program", "chain") if name not in columns}
    stated, usual = values["cause"], "'unknown'"
    if "node" in columns:
        # Paired events: a failure there is the task's own error, and every attempt has one node.
        usual = "case when outcome = 'failed' then 'error' else 'unknown' end"
        first = "coalesce(r.submitted_at, started_at, ended_at)"
        values |= {
            "nodes": "case when node is not null then [cast(node as varchar)] end",
            "elapsed": seconds_between("started_at", "ended_at"),
            "key": f"concat_ws('/', cast(r.job as varchar), cast(task as varchar), cast(epoch_us({first}) as varchar))",
        }
    timed_out = ran_out_of_time(stated, values["elapsed"], values["time_limit"])
    orphaned = "false"
    if "orphaned_from" in job_columns:
        orphaned = "outcome = 'killed' and ended_at between orphaned_from and orphaned_to"
    tiers = "".join(f"when {values['priority']} >= {least} then {lit(name)} " for least, name in source.tiers[::-1])
    values |= {
        "cause": f"""case when unended then 'gap' when {timed_out} then 'timeout' when {orphaned} then 'dependency'
            when outcome = 'killed' then coalesce({stated}, 'cancelled')
            when outcome in ('failed', 'evicted', 'lost') then coalesce({stated}, {usual})
            when outcome = 'finished' and {stated} in ({lits(CAUSES["failed"])}) and {values["detail"]} is not null
            then {stated} end""",
        "cause_inferred": f"{timed_out} or coalesce({orphaned}, false)",
        "interactive": f"coalesce({values['interactive']}, false)",
        "tier": f"case {tiers}end" if tiers else "null",
    }
    # DuckDB expects of an inner join no more rows than there are jobs, and would hash the attempts in later joins.
    join = "left join" if "node" in columns else "join"
    return f"select {conform(ATTEMPTS, (), **values)} from {runs} r {join} {jobs} j on r.job = j.job"


def _events(relation: str, columns: Collection[str]) -> str:
    words = " ".join(f"when {int(event)} then '{event.name.lower()}'" for event in Event)
    schema = {name: kind for name, kind in EVENTS.items() if name in columns} | {"event": "varchar"}
    return f"select {conform(schema, columns, event=f'case event {words} end')} from {relation}"
