"""Reads a job's story from a trace."""

from dataclasses import fields, replace
from datetime import datetime, timedelta

from failcast.analysis.cost import priced, unit
from failcast.analysis.history.lookup import Subject
from failcast.analysis.history.story import Attempt, Ending, NodeFailures, Run, Runs, Story, Totals, Use
from failcast.analysis.nodes.evidence import TRIED_NODES
from failcast.engine.base import Relation
from failcast.engine.sql import lit, lits, micros
from failcast.trace.causes import FAULT
from failcast.trace.periods import BEGUN_AT, OVER_AT
from failcast.trace.schema import ENDINGS
from failcast.trace.trace import Trace, per_trace
from failcast.trace.usage import with_usage

MOST_ATTEMPTS = 12
MOST_ENDINGS = 50
FEW = 5
AROUND = timedelta(days=1)

_ATTEMPT = ", ".join(field.name for field in fields(Attempt))
_RUN = [field.name for field in fields(Run)]
_WORST_FIRST = ("running", "pending", "failed", "lost", "killed", "evicted", "finished")
_GRAVITY = "case outcome " + " ".join(f"when '{word}' then {n}" for n, word in enumerate(_WORST_FIRST)) + " else 9 end"
_FAULT = f"({FAULT} or cause = 'node_failure')"


@per_trace
def program_trace(trace: Trace, program: str) -> Trace:
    """One program's part of a log, which is quick to analyse however large the rest is."""
    tables = {"attempts": trace.table(f"select * from {trace.attempts} where program = {lit(program)}")}
    if trace.has("usage"):
        jobs = f"select job from {tables['attempts']}"
        tables["usage"] = trace.view(f"select * from {trace.tables['usage']} where job in ({jobs})")
    return replace(trace, tables=trace.tables | tables, whole=trace)


def read_story(trace: Trace, subject: Subject) -> Story:
    job = lit(subject.job)
    owner = trace.row(f"""
        select "user", account, name, program, cluster, parent, dependencies from {trace.jobs} where job = {job}""")
    upstream = [name for name in (owner.pop("parent"), *(owner.pop("dependencies") or ())) if name]
    program = program_trace(trace, owner["program"])
    kin = f"""(select * from {with_usage(program)}
               where job = {job} or cluster is not distinct from {lit(owner["cluster"])}) kin"""
    own = trace.table(f"select * from {kin} where {subject.condition}")
    tasks = trace.table(_latest(kin))
    try:
        totals = _totals(program, subject.condition)
        nodes, failure_nodes = _nodes(trace, own, job, totals)
        earlier, later = _other_runs(trace, tasks, job)
        return Story(
            subject=subject,
            **owner,
            totals=totals,
            endings=_endings(trace, own),
            attempts=_attempts(trace, own, totals),
            tasks=_tally(trace, tasks, job),
            failed_tasks=_failed_tasks(trace, tasks, job),
            time=_use(trace, own, "elapsed", "time_limit"),
            memory=_use(trace, own, "peak_memory", "memory"),
            cpus=_use(trace, own, "mean_cpus", "cpus"),
            nodes=nodes,
            failure_nodes=failure_nodes,
            upstream=_upstream(trace, upstream) if upstream else (),
            earlier=earlier,
            later=later,
            nearest_success=_nearest_success(trace, kin, job, totals),
        )
    finally:
        trace.drop(own, tasks)


def _latest(attempts: str) -> str:
    """SQL for each task's latest attempt, with the time at which its job began."""
    return f"""
        select job, task, first_at, outcome, cause, elapsed
        from (select job, task, outcome, cause, elapsed, min({BEGUN_AT}) over (partition by job) as first_at,
                     row_number() over (partition by job, task order by attempt desc) as recency
              from {attempts}) ranked
        where recency = 1"""


def _as_runs(tasks: str) -> str:
    return f"""
        select job, first_at, outcome, cause, elapsed
        from (select *, row_number() over (partition by job order by {_GRAVITY}, elapsed desc, task) as gravity
              from {tasks}) ranked
        where gravity = 1"""


def _tally(trace: Trace, tasks: Relation, job: str) -> dict[str | None, int]:
    counts = trace.rows(f"""
        select outcome, count(*) as n from {tasks} where job = {job} group by outcome order by n desc, outcome""")
    return {row["outcome"]: row["n"] for row in counts}


def _totals(trace: Trace, is_own: str) -> Totals:
    return Totals(
        unit=unit(trace),
        **trace.row(f"""
            select count(*) as attempts, count(case when outcome = 'failed' then 1 end) as failures,
                   count(case when outcome = 'evicted' then 1 end) as evictions,
                   count(case when kind = 'checkpoint' then 1 end) as checkpoints,
                   sum(case when lost then compute end) as lost,
                   min({BEGUN_AT}) as first_at, max(coalesce({OVER_AT}, started_at, submitted_at)) as last_at
            from {priced(trace)} where {is_own}"""),
    )


def _endings(trace: Trace, own: Relation) -> tuple[Ending, ...]:
    rows = trace.rows(f"""
        select outcome, cause, exit_code, signal, count(*) as attempts, count(distinct task) as tasks,
               median(elapsed) as median_elapsed, wait_reason,
               case when count(detail) = count(*) and min(detail) = max(detail) then min(detail) end as detail
        from {own} group by outcome, cause, exit_code, signal, wait_reason
        order by outcome = 'failed' desc, count(*) desc, outcome, cause, exit_code, signal, wait_reason
        limit {MOST_ENDINGS}""")
    return tuple(Ending(**row) for row in rows)


def _attempts(trace: Trace, own: Relation, totals: Totals) -> tuple[Attempt, ...]:
    shown = f"select * from {own}"
    if totals.attempts > MOST_ATTEMPTS:
        worst = trace.row(f"""
            select task, max(attempt) as last from {own} group by task
            order by count(case when outcome = 'failed' then 1 end) desc, count(cause) desc, count(*) desc,
                     length(task), task
            limit 1""")
        shown += f" where task = {lit(worst['task'])} and (attempt <= 3 or attempt > {worst['last'] - FEW})"
    return tuple(
        Attempt(**row) for row in trace.rows(f"select {_ATTEMPT} from ({shown}) s order by length(task), task, attempt")
    )


def _failed_tasks(trace: Trace, tasks: Relation, job: str) -> tuple[str, ...]:
    rows = trace.rows(f"""
        select task from {tasks} where job = {job} and outcome = 'failed'
        order by length(task), task limit {MOST_ATTEMPTS}""")
    return tuple(row["task"] for row in rows)


def _use(trace: Trace, own: Relation, used: str, allowed: str) -> Use | None:
    rows = trace.rows(f"""
        select {used} as used, nullif({allowed}, 0) as allowed from {own} where {used} is not null
        order by {used} desc, {allowed} limit 1""")
    return Use(**rows[0]) if rows else None


def _nodes(trace: Trace, own: Relation, job: str, totals: Totals) -> tuple[tuple[NodeFailures, ...], int]:
    """The nodes with most of the job's failures, and how many nodes had any."""
    rows = trace.rows(f"""
        select *, count(*) over () as nodes from (
            select node, count(case when {_FAULT} then 1 end) as failures,
                   count(case when outcome = 'finished' then 1 end) as finished
            from (select unnest({TRIED_NODES}) as node, outcome, cause from {own}) placed group by node) counted
        where failures > 0 order by failures desc, finished, node limit {FEW}""")
    others: dict[str, tuple[int, int, float | None]] = {}
    if rows and totals.first_at and totals.last_at:
        others = _neighbours(trace, job, [row["node"] for row in rows], totals.first_at, totals.last_at)
    found = (NodeFailures(row["node"], row["failures"], row["finished"], *others.get(row["node"], ())) for row in rows)
    return tuple(found), rows[0]["nodes"] if rows else 0


def _neighbours(
    trace: Trace, job: str, nodes: list[str], first: datetime, last: datetime
) -> dict[str, tuple[int, int, float | None]]:
    """For each node, the other jobs that ended there, how many of them failed, and the share that did elsewhere."""
    days = f"between {lit(first - AROUND)} and {lit(last + AROUND)}"
    # Plain tests of `outcome` and `ended_at` repeat the others, and let the engine skip the parts of other days.
    rows = trace.rows(f"""
        select * from (
            select *, (sum(failed) over () - failed) / nullif(sum(jobs) over () - jobs, 0) as usual from (
                select node, count(distinct job) as jobs, count(distinct case when {_FAULT} then job end) as failed
                from (select unnest({TRIED_NODES}) as node, nullif(job, {job}) as job, outcome, cause
                      from {trace.attempts}
                      where outcome in ({lits(ENDINGS)}) and (ended_at is null or ended_at {days})
                        and ({_FAULT} or outcome = 'finished') and {OVER_AT} {days}) placed
                group by node having count(job) > 0) counted) compared
        where node in ({lits(nodes)})""")
    return {row["node"]: (row["jobs"], row["failed"], row["usual"]) for row in rows}


def _upstream(trace: Trace, jobs: list[str]) -> tuple[Run, ...]:
    tasks = _latest(f"(select * from {trace.attempts} where job in ({lits(jobs)})) a")
    runs = _as_runs(f"({tasks}) tasks")
    return tuple(Run(**row) for row in trace.rows(f"select * from ({runs}) r order by {_GRAVITY}, job limit {FEW}"))


def _other_runs(trace: Trace, tasks: Relation, job: str) -> tuple[Runs, Runs]:
    """The program's runs before the job, and after it. Ids give the order where times do not."""
    runs = trace.table(f"""
        select *, place - max(case when job = {job} then place end) over () as away
        from (select *, row_number() over (order by first_at nulls first, length(job), job) as place
              from ({_as_runs(tasks)}) r) ordered""")
    counts = trace.rows(f"""
        select away > 0 as later, outcome, count(*) as n from {runs} where away <> 0
        group by 1, 2 order by n desc, outcome""")
    nearest = trace.rows(f"select * from {runs} where abs(away) between 1 and {FEW} order by away")
    trace.drop(runs)

    def side(later: bool) -> Runs:
        own = ({name: row[name] for name in _RUN} for row in nearest if (row["away"] > 0) == later)
        outcomes = {row["outcome"]: row["n"] for row in counts if row["later"] == later}
        return Runs(outcomes, tuple(Run(**row) for row in own))

    return side(later=False), side(later=True)


def _nearest_success(trace: Trace, kin: str, job: str, totals: Totals) -> Attempt | None:
    rows = trace.rows(f"""
        select {_ATTEMPT} from {kin} where outcome = 'finished' and job <> {job}
        order by abs(epoch_us({BEGUN_AT}) - {micros(totals.first_at) if totals.first_at else 0}), job, task, attempt
        limit 1""")
    return Attempt(**rows[0]) if rows else None
