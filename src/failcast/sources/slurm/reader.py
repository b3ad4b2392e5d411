"""From sacct's columns, however they were written, to records and what to tell the user about them."""

from collections.abc import Iterator

from failcast import words
from failcast.engine.base import Engine
from failcast.errors import InputError
from failcast.sources.logfile import Hints
from failcast.sources.slurm.attempts import attempts, is_runaway
from failcast.sources.slurm.resizing import rejoined
from failcast.sources.slurm.rows import Rows, has_only_cpu_time
from failcast.sources.slurm.steps import step_summary
from failcast.sources.tabular.block import Block, read_ahead
from failcast.sources.tabular.keys import keyed
from failcast.trace.reading import Need, Reading, Source

SOURCE = Source("slurm", "Slurm accounting log")

# Any one of the columns will do.
_NEEDS: dict[Need, tuple[str, ...]] = {
    "outcomes": ("State",),
    "ids": ("JobID", "JobIDRaw"),
    "users": ("User", "UID"),
    "names": ("JobName",),
    "submissions": ("Submit",),
    "starts": ("Start",),
    "run_times": ("Elapsed", "ElapsedRaw", "End", "CPUTime", "CPUTimeRAW"),
    "allocations": ("AllocTRES", "AllocCPUS", "NCPUS", "CPUTime", "CPUTimeRAW"),
    "nodes": ("NodeList",),
}


class NoJobs(InputError):
    def __init__(self) -> None:
        super().__init__(
            "there are no jobs in it: name `slurm` as the source to ask sacct directly, or export again with "
            "--allusers and a period that fits the site's MaxQueryTimeRange"
        )


def reading(blocks: Iterator[Block], hints: Hints, engine: Engine, origin: str) -> Reading:
    rows = Rows(hints, engine)
    for parts in read_ahead(map(rows.parted, blocks), engine):
        rows.add(*parts)
    if not rows.jobs.rows:
        raise NoJobs
    jobs, has_starts = rows.jobs.relation(), "Start" in rows.fields
    if rows.resized:
        jobs = engine.table(rejoined(jobs, list(engine.columns(jobs))))
    summary = engine.table(step_summary(jobs, rows.steps.relation(), rows.whole_ids, has_starts))
    [(orphans,)] = engine.tuples(f"select cast(coalesce(sum(steps), 0) as bigint) from {summary} where owner is null")
    judged = engine.view(attempts(jobs, summary, has_starts, rows.steps.rows > 0, rows.waiting_tasks > 0))
    return Reading(
        SOURCE,
        {"records": keyed(engine, judged, origin)},
        rows=rows.count,
        left_out={**rows.left_out, "steps whose job is not in the file": orphans},
        notes=tuple(_notes(rows, jobs, hints, engine)),
        lacks=tuple(_lacks(rows)),
        zoned=rows.clock.zoned,
    )


def _lacks(rows: Rows) -> Iterator[Need]:
    yield from (need for need, names in _NEEDS.items() if rows.fields.isdisjoint(names))
    if not rows.steps.rows:
        yield "steps"


def _notes(rows: Rows, jobs: str, hints: Hints, engine: Engine) -> Iterator[str]:
    [(runaways,)] = engine.tuples(f"select count(*) from {jobs} where {is_runaway(jobs)}")
    if runaways:
        yield (
            f"The log has {words.count(runaways, 'job')} still RUNNING long past the time limit, so the ending never "
            "reached slurmdbd. Each is priced at its limit. List and mend them with `sacctmgr show runawayjobs`."
        )
    if has_only_cpu_time(rows.fields):
        yield "Core-hours are exact, but cores and run times are estimated from them: export NCPUS and Elapsed too."
    if not rows.whole_ids and rows.fields & {"JobID", "JobIDRaw"}:
        yield "Some job ids are cut short or blank, so their requeues count as separate tasks: export with sacct -P."
    if not hints.timezone:
        gap = "abs(epoch(ended_at) - epoch(started_at) - elapsed)"
        if engine.tuples(f"select 1 from {jobs} where {gap} = 3600 limit 1"):
            yield "Some runs span a change of the clocks, so the times are not in UTC: give --timezone."
