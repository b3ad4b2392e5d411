"""Adds logs to a store by reworking only the jobs that they tell of. A test holds the result equal to `derive`'s."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from failcast.engine.base import Engine, Relation
from failcast.engine.paths import StorePath
from failcast.errors import Conflict
from failcast.store import parts, records
from failcast.store.derive import jobs_of, summary
from failcast.store.manifest import Manifest, Piece
from failcast.trace import keys
from failcast.trace.merging import merged, pods_of_several_jobs, told
from failcast.trace.orphans import links
from failcast.trace.programs import BEGUN_US
from failcast.trace.reading import Source
from failcast.trace.stand_ins import IS_COPY


def extended(engine: Engine, store: StorePath, before: Manifest, pieces: Sequence[Piece]) -> Manifest | None:
    """None if the new pieces may change how other jobs are read, so that everything must be derived again."""
    if not (engine.writes_parts and isinstance(store, Path) and _only_adds_records(before, pieces)):
        return None
    pieces = [records.counted(engine, store, piece) for piece in pieces]
    held = store / next(piece.files["records"] for piece in pieces if "records" in piece.files)
    new = records.pooled(engine, store, pieces, first=len(before.pieces))
    if not _names_stand(engine, engine.read_parquet([held]), new):
        return None

    touched = f"{keys.BARE_ID} in (select * from {_ids(engine, new, held, store / before.derived.files['runs'])})"
    old_records = parts.select(engine, held, touched)
    pool = engine.table(records.distinct(f"({old_records.rows} union all by name select * from {new})"))
    logs = records.logs(pieces)
    logs |= {n: replace(logs[n], end=end) for n, end in zip(logs, before.derived.ends, strict=False)}
    try:
        tellings = told(engine, pool, logs)
    except Conflict:
        return None
    if not tellings.ends:
        return None

    old_runs = parts.select(engine, store / before.derived.files["runs"], touched)
    runs = engine.table(merged(engine, tellings))
    changed = engine.table(f"""
        (select * from {runs} except {old_runs.rows}) union all ({old_runs.rows} except select * from {runs})""")
    files = {"runs": old_runs.replaced(f"select * from {runs}", "submitted_at", store, "runs")}
    old_jobs = store / before.derived.files["jobs"]
    files["jobs"] = _relinked(engine, store, old_jobs, store / files["runs"], changed, pieces[0].source)
    file = old_records.replaced(f"select * from {pool}", records.ORDER, store, "records")
    return Manifest(tuple(records.sharing(pieces, file)), summary(engine, store, pieces, files, tellings))


def _only_adds_records(before: Manifest, pieces: Sequence[Piece]) -> bool:
    old, new = pieces[: len(before.pieces)], pieces[len(before.pieces) :]
    return (
        bool(before.derived.ends and records.logs(new))
        and tuple(old) == before.pieces
        and all(old[place].number == place for place in records.logs(old))
        and not any(piece.span for piece in new)
    )


def _names_stand(engine: Engine, *relations: str) -> bool:
    """Whether no record gets its job, cluster or key by comparison with other jobs' records."""
    columns = "job, key, cluster, instance, stand_in"
    names = " union all ".join(f"select {columns} from {relation}" for relation in relations)
    [(stand,)] = engine.tuples(f"""
        select count(cluster) in (0, count(*)) and count(case when {keys.WITHOUT_ID} or {IS_COPY} then 1 end) = 0
               and not exists ({pods_of_several_jobs(f"({names})")})
        from ({names})""")
    return bool(stand)


def _ids(engine: Engine, new: str, held: Path, runs: Path) -> Relation:
    """Those to rework. A running attempt may be overdue by now, which the job with the latest line shows."""
    return engine.table(f"""
        select distinct {keys.BARE_ID} from (
            select job from {new}
            union all select job from {engine.read_parquet([runs])} where outcome = 'running'
            union all select max_by(job, logged_at) from {engine.read_parquet([held])})
        where job is not null""")


def _relinked(engine: Engine, store: Path, jobs: Path, runs: Path, changed: Relation, source: Source) -> str:
    """The file of jobs. Programs and chains go by the past alone, so jobs from before the first change stay."""
    old = engine.read_parquet([jobs])
    ids = f"select job from {changed}"
    [(since,)] = engine.tuples(f"""
        select coalesce(min(us), {2**62}) from (
            select {BEGUN_US} as us from {changed}
            union all
            select first_us from {old}
            where job in ({ids} union select job from ({links(old)}) where upstream in ({ids})))""")
    later = parts.select(engine, jobs, f"first_us >= {since}")
    their_ids = engine.table(f"{ids} union select job from ({later.rows})")
    their_runs = engine.table(parts.select(engine, runs, f"job in (select job from {their_ids})").rows)
    earlier = engine.view(f"select * from {old} where first_us < {since}")
    upstream = engine.view(f"""
        select * from {engine.read_parquet([runs])}
        where job in (select job from {their_ids} union select upstream from ({links(their_runs)}))""")
    return later.replaced(jobs_of(engine, their_runs, (), source, earlier, upstream), "first_us", store, "jobs")
