"""Attempts that a job only counts give way to the same attempts as any log tells them."""

from failcast.engine.base import Engine
from failcast.engine.sql import lits, quoted
from failcast.trace import keys
from failcast.trace.schema import OPEN

IS_COPY = f"(stand_in and instance is null and {keys.NUMBER} is null)"
"""Whether a record may repeat an attempt under another job's id, as a workflow's cached task does."""

# In Kubernetes, a stand-in's key is `instance/task/outcome/number`.
_TASK, _KIND, _NUMBER = (f"regexp_extract(key, '([^/]*)/([^/]*)/([0-9]+)$', {group})" for group in (1, 2, 3))


def undisplaced(engine: Engine, records: str) -> str:
    """A view of the records, without the stand-ins that others account for."""
    kinds = engine.tuples(f"select distinct instance is null from {records} where stand_in")
    for (plain,) in kinds:
        records = engine.view(_of_runs(records)) if plain else _of_pods(engine, records)
    return records


def _of_runs(records: str) -> str:
    """With n runs of a task known, its last among them, the stand-ins numbered below n go.

    A copy goes if a record has its name and its times.
    """
    return f"""
        with told as (
            select * from {records} where stand_in is not true and ran
        ), known as (
            select cluster as its_cluster, job as its_job, task as its_task, count(distinct unit) as runs from told
            where job in (select job from {records} where stand_in and number is not null) group by cluster, job, task
        ), originals as (
            select distinct name as its_name, submitted_at as its_time, elapsed as its_run from told
            where outcome = 'finished' and name in (select name from {records} where {IS_COPY})
        )
        select * from {records} where stand_in is not true or instance is not null
        union all
        select r.* from {records} r
        left join known on job = its_job and task = its_task and cluster is not distinct from its_cluster
        left join originals on name = its_name and submitted_at = its_time and elapsed = its_run
        where stand_in and instance is null and coalesce(number >= coalesce(runs, 0), its_name is null)"""


def _of_pods(engine: Engine, records: str) -> str:
    """With n pods known to have failed or finished, the stand-ins of that outcome numbered below n go.

    A pod whose ending only another log lacks may be any of them, so then all go. A wait ends with the next pod, or a
    later log's counts.
    """
    unsettled = f"outcome in ({lits((*OPEN, 'lost'))})"
    values = {name: quoted(name) for name in engine.columns(records)}
    # A success or a deadline is a task's last attempt.
    values["ordered_at"] = """case when made_at > ordered_at and (outcome = 'finished' or cause = 'timeout')
                                   then made_at else ordered_at end"""
    return engine.view(f"""
        with counted as (
            select *, {_TASK} as of_task, {_KIND} as kind, try_cast({_NUMBER} as bigint) as nth
            from {records} where stand_in and instance is not null
        ), pods as (
            select instance, max(task) as task, max(batch) as batch, max(ordered_at) as made_at,
                   case when max(case when outcome = 'finished' then 1 end) = 1 then 'finished'
                        when max(case when {unsettled} then seq end)
                             > coalesce(max(case when not {unsettled} then seq end), -1) then 'unsettled'
                        else 'failed' end as kind
            from {records} where stand_in is not true and instance in (select instance from counted)
            group by instance, {keys.POD}
        ), tallies as (
            select instance, task, kind, count(*) as known from pods where task <> '' group by instance, task, kind
            union all
            select instance, '', kind, count(*) from pods group by instance, kind
        ), jobs as (
            select instance, max(made_at) as made_at, min(case when kind = 'unsettled' then batch end) as first_open,
                   max(case when kind = 'unsettled' then batch end) as last_open
            from pods group by instance
        ), kept as (
            select distinct c.key as kept_key, c.imports as kept_imports, c.ordered_at as kept_at, made_at
            from (select *, max(batch) over (partition by instance) as last_batch from counted) c
            left join tallies t on t.instance = c.instance and t.task = of_task and t.kind = c.kind
            left join jobs j on j.instance = c.instance
            where case when c.kind = 'pending' then batch = last_batch and coalesce(made_at < ordered_at, true)
                       else nth >= coalesce(known, 0) and coalesce(first_open = batch and last_open = batch, true) end
        )
        select * from {records} where stand_in is not true or instance is null
        union all
        select {", ".join(values.values())} from {records}
        join kept on key = kept_key and imports = kept_imports and ordered_at is not distinct from kept_at
        where stand_in""")
