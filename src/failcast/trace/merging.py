"""Merges the records of overlapping logs into attempts, field by field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from failcast.engine.base import Engine
from failcast.engine.sql import BEFORE, SO_FAR, lit, lits, plus_seconds, quoted, seconds_between
from failcast.errors import Conflict
from failcast.trace import keys
from failcast.trace.alignment import Alignment, Log, align, numbers
from failcast.trace.causes import MADE_PROGRESS, VAGUE
from failcast.trace.schema import ERROR, FROM_OWNER, OPEN, RECORDS, RECYCLED_AFTER_DAYS, TIMES
from failcast.trace.stand_ins import undisplaced
from failcast.trace.steps import joined

_OPEN = f"coalesce(outcome in ({lits(OPEN)}), false)"
_SPAN = seconds_between("started_at", "ended_at")
_RUN_TIME = f"""case when elapsed < 0 then null when {_SPAN} >= 0 or {_SPAN} is null then coalesce(elapsed, {_SPAN})
                     when abs(elapsed - {_SPAN} - 3600) <= 60 then elapsed end"""
"""Unknown for an end before its start, unless the clocks went back by an hour in between."""
_PROVISIONAL = f"({keys.WITHOUT_ID} and key like {lit(f'%{keys.PROVISIONAL}%')})"
_FIELDS = [name for name in (*RECORDS, "number") if name not in ("cluster", "stand_in", "logged_at")]


@dataclass(frozen=True)
class Told:
    """Records on one clock, with their `imports`. Those with the same `cluster`, `job` and `unit` are one attempt."""

    relation: str
    several_logs: bool
    notes: tuple[str, ...]
    ends: tuple[int, ...]
    """The last second of each log, if all are on one clock as they stand."""


def told(engine: Engine, records: str, logs: Mapping[int, Log]) -> Told:
    """Works out which attempt each record tells of. `records` has the columns of `RECORDS`, and `imports`."""
    records = engine.view(_with_array_tasks(joined(engine, records)))
    alignments = align(engine, records, logs)
    sets = [imports for (imports,) in engine.tuples(f"select distinct imports from {records}")]
    aligned = engine.view(_aligned(engine, records, sets, alignments))
    notes = tuple(dict.fromkeys(alignment.note for alignment in alignments.values() if alignment.note))
    in_step = not any(alignment.shift or alignment.inexact for alignment in alignments.values())
    ends = tuple(alignments[number].end for number in logs) if in_step else ()
    if len(sets) < 2 and all(log.end is None for log in logs.values()):
        return Told(engine.view(f"select *, key as unit from {aligned}"), False, notes, ends)

    from failcast.trace.matching import matches
    from failcast.trace.resizes import completed

    aligned = completed(engine, aligned)
    matched = matches(engine, aligned)
    for job, imports in engine.tuples(f"""
        select job, imports from {matched} where ambiguous and told_cluster is null order by job, imports limit 1"""):
        raise Conflict(
            f"{logs[numbers(imports)[0]].name} names no cluster and has too few times to tell which cluster's job "
            f"{job} it holds: export it with its cluster"
        )
    kept = ", ".join(f"r.{quoted(name)}" for name in engine.columns(aligned) if name not in ("cluster", "task"))
    relation = engine.view(f"""
        select {kept}, coalesce(m.cluster, r.cluster) as cluster, coalesce(m.task, r.task) as task,
               coalesce(unit, r.key) as unit
        from {aligned} r left join {matched} m
          on r.job = m.job and r.imports = m.imports and r.key = m.key
         and coalesce(r.cluster, '') = coalesce(told_cluster, '')""")
    return Told(relation, True, notes, ends)


def merged(engine: Engine, records: Told) -> str:
    """SQL for one row per attempt."""
    best = records.relation
    # One clean log needs none of these steps, and planning them takes longer than a small import does.
    [(rows, units, pods, displaceable)] = engine.tuples(f"""
        select count(*), count(distinct unit), count(instance), count(case when stand_in or {_PROVISIONAL} then 1 end)
        from {best}""")
    if pods and engine.tuples(f"{pods_of_several_jobs(best)} limit 1"):
        best = engine.view(_with_owners_kept(best, engine.columns(best)))
    if displaceable:
        best = engine.table(_current(undisplaced(engine, best)))
    if records.several_logs or rows > units:
        best = engine.table(_keyed(engine.table(_best(best)), records.several_logs))
    else:
        best = engine.view(f"select *, key as own_key from {best}")
    reworked = ("job", "outcome", "elapsed", "ran", "seq", "ordered_at", "instance", "stand_in", "logged_at", "key")
    measured = engine.view(f"""
        select *, case when has_run is distinct from false then {_RUN_TIME} end as seconds
        from (select *, coalesce(ran, case when started_at is not null or elapsed > 0 then true
                                           when outcome = 'pending' then false end) as has_run
              from {best}) judged""")
    return f"""
        select coalesce(dated_job, job) as job, coalesce(attempt, 1) as attempt, own_key as key,
               {", ".join(quoted(name) for name in RECORDS if name not in reworked)},
               case when unended then 'lost' else outcome end as outcome, coalesce(unended, false) as unended,
               has_run as ran, seconds as elapsed, seconds as seconds_in_log
        from {measured} left join {engine.table(_numbered(engine, measured))} on own_key = numbered_key"""


def pods_of_several_jobs(records: str) -> str:
    """SQL for the pods that were seen in two jobs, as when their owner was deleted and they were left to run."""
    return f"""
        select {keys.POD} as pod from {records} where instance is not null and stand_in is not true
        group by {keys.POD} having min(instance) <> max(instance)"""


def _with_owners_kept(records: str, columns: Sequence[str]) -> str:
    """Such a pod stays in one job, and in its owner's rather than in one of its own."""
    first = f"over (partition by pod order by instance = pod, job, instance, task {SO_FAR})"
    values = {name: quoted(name) for name in columns}
    kept = values | {name: f"first_value({name}) {first}" for name in FROM_OWNER}
    marked = f"{records} left join ({pods_of_several_jobs(records)}) pods on pod = {keys.POD}"
    return f"""
        select {", ".join(values.values())} from {marked} where pod is null
        union all
        select {", ".join(kept.values())} from {marked} where pod is not null"""


def _with_array_tasks(records: str) -> str:
    joined = f"{keys.IS_ARRAY_TASK} and coalesce(task, '') = ''"
    return f"""
        select {", ".join(quoted(name) for name in RECORDS if name not in ("job", "task"))}, imports,
               case when {joined} then split_part(job, '_', 1) else job end as job,
               case when {joined} then split_part(job, '_', 2) else coalesce(task, '') end as task
        from {records}"""


def _aligned(engine: Engine, records: str, sets: list[str], alignments: Mapping[int, Alignment]) -> str:
    """A record that several logs tell takes the clock of the soundest. `batch` is the last of them to be imported."""
    rows = []
    for imports in sets:
        logs = [alignments[number] for number in numbers(imports)]
        clock = min(reversed(logs), key=lambda log: log.inexact)
        cluster = next((log.cluster for log in logs if log.cluster), None)
        values = (imports, clock.shift, clock.inexact, cluster, max(log.reach for log in logs), max(numbers(imports)))
        rows.append(f"({', '.join(map(lit, values))})")
    by_set = engine.table(f"""
        select told_by, shift, inexact, cast(sole_cluster as varchar) as sole_cluster, reach, batch
        from (values {", ".join(rows) or "('', 0, false, null, 0, 0)"})
             as sets (told_by, shift, inexact, sole_cluster, reach, batch)""")
    values_of = {name: plus_seconds(name, "shift") for name in TIMES if any(a.shift for a in alignments.values())}
    values_of["cluster"] = "coalesce(cluster, sole_cluster)"
    return f"""
        select {", ".join(f"{values_of.get(name, quoted(name))} as {quoted(name)}" for name in RECORDS)},
               {keys.NUMBER} as number, imports, inexact, reach, batch
        from {records} join {by_set} on imports = told_by"""


def _current(records: str) -> str:
    """The records that no other displaces: an unfinished one with no id goes once a further log has passed it."""
    family = "split_part(key, '|', 1)"
    return f"""
        select r.* from {records} r
        left join (select {family} as family, max(reach) as furthest from {records}
                   where {family} in (select {family} from {records} where {_PROVISIONAL}) group by {family}) families
               on family = case when {_PROVISIONAL} then {family} end
        where reach >= coalesce(furthest, reach)"""


def _best(records: str) -> str:
    """One row per attempt. Each field comes from the best record that has it.

    The best has seen the attempt end, knows most about it, and was imported last. What an attempt ended with or used
    is never taken from a record of an earlier stage.
    """
    same = "partition by cluster, job, unit"
    telling = ("user", "name", "cpus", "memory", "nodes", "exit_code", "max_memory", "detail", *TIMES)
    order = f"""stage, case when outcome = 'running' then elapsed end desc, ran is distinct from false,
                detail is distinct from {lit(MADE_PROGRESS)}, error_kind is null, coalesce(cause, '') = 'requeued',
                {" + ".join(f"case when {quoted(name)} is null then 1 else 0 end" for name in telling)},
                batch desc, ended_at desc nulls last, seq desc"""
    if_ran = "did_run is distinct from false"
    allowed = dict.fromkeys(("started_at", "nodes"), if_ran)
    allowed |= dict.fromkeys(("elapsed", "exit_code", "signal", "cpu_seconds", "max_memory"), f"latest and {if_ran}")
    allowed |= dict.fromkeys(("outcome", "ended_at", "ran", "wait_reason"), "latest")
    allowed |= dict.fromkeys(("cause", "detail", "failed_node", *ERROR), "outcome = fate")
    # Values that a log gives only for want of a column yield to those of any other record.
    vague = {name: f"{name} like '%+'" for name in ("name", "account", "queue", "qos", "features")}
    vague |= {name: f"stage = 4 or {name} = requested_{name}" for name in ("cpus", "memory", "gpus")}
    vague |= {name: f"inexact or epoch_us({name}) % 60000000 = 0" for name in TIMES}
    vague |= {
        "user": """"user" like '%+' or regexp_matches("user", '^[0-9]+$')""",
        "cause": f"cause in ({lits(VAGUE)})",
        "error_kind": "error_kind = 'none'",
        "interactive": "not interactive",
    }

    def best(name: str) -> str:
        place = f"place + case when {vague[name]} then {2**30} else 0 end" if name in vague else "place"
        has = f"{quoted(name)} is not null and (place = 1 or {allowed.get(name, 'true')})"
        return "min(seq)" if name == "seq" else f"min_by({quoted(name)}, case when {has} then {place} end)"

    # `sacct --truncate` moves a start up to its window's, and leaves out the time before.
    cut_off = seconds_between(best("started_at"), "min(case when place = 1 and not inexact then started_at end)")
    values = {name: best(name) for name in _FIELDS}
    values["elapsed"] += f" + case when {cut_off} >= 60 then {cut_off} else 0 end"

    return f"""
        with repeated as (
            select job as repeated_job, unit as repeated_unit from {records} group by job, unit having count(*) > 1
        ), marked as (
            select * from {records} left join repeated on job = repeated_job and unit = repeated_unit
        ), staged as (
            select *, case when outcome = 'pending' then 4 when outcome = 'running' then 3 when outcome is null then 2
                           when outcome = 'lost' then 1 else 0 end as stage
            from marked where repeated_job is not null
        ), ranked as (
            select *, row_number() over ({same} order by {order}) as place,
                   first_value(outcome) over ({same} order by {order} {SO_FAR}) as fate,
                   first_value(ran) over ({same} order by {order} {SO_FAR}) as did_run,
                   stage < 3 or stage = min(stage) over ({same}) as latest
            from staged
        )
        select cluster, reach, {", ".join(map(quoted, _FIELDS))} from marked where repeated_job is null
        union all
        select cluster, max(reach), {", ".join(f"{value} as {quoted(name)}" for name, value in values.items())}
        from ranked group by cluster, job, unit"""


_IN_TURN = f"""case when instance is null then coalesce(epoch_us(coalesce(started_at, ended_at)),
                                                        case when {_OPEN} then {2**62} else 0 end) end"""
"""Orders a task's attempts that were submitted together, since the order of rows means nothing between logs."""


def _keyed(best: str, several_logs: bool) -> str:
    """Gives each attempt its `own_key`: the one that a single log of the whole history would give it."""
    key = "key"
    if several_logs:
        nth = f"row_number() over (partition by cluster, job, task, submitted_at order by {_IN_TURN}, seq, key)"
        key = f"case when key like '%|%' and not {keys.WITHOUT_ID} then {keys.key('number', nth, nth)} else key end"
    twins = "partition by plain_key"
    twin = f"nullif(row_number() over ({twins}, cluster order by {_IN_TURN}, job, seq), 1)"
    return f"""
        with plain as (select *, {key} as plain_key from {best}), doubles as (
            select plain_key as double_key from plain group by plain_key having count(*) > 1
        ), marked as (
            select * from plain left join doubles on plain_key = double_key
        )
        select *, plain_key as own_key from marked where double_key is null
        union all
        select *, concat_ws('@', plain_key,
                            case when dense_rank() over ({twins} order by cluster nulls first) > 1 then cluster end,
                            cast({twin} as varchar))
        from marked where double_key is not null"""


def _numbered(engine: Engine, best: str) -> str:
    """Each attempt's number, and which use of its job's id it belongs to.

    Most tasks have one attempt and most ids one use. Sorting is slow, so those jobs are left out.
    """
    timed = engine.view(f"""
        select own_key as key, cluster, job, task, seq, number, reach, outcome, "user", instance, {_IN_TURN} as turn,
               coalesce(ordered_at, submitted_at, started_at, ended_at) as first_at,
               coalesce(ended_at, {plus_seconds("started_at", "elapsed")}, started_at, submitted_at) as last_at
        from {best}""")
    long_silence = RECYCLED_AFTER_DAYS * 86400 * 10**6
    clusters_differ = "min(coalesce(cluster, '')) <> max(coalesce(cluster, ''))"
    by_id = "partition by cluster, job order by first_at nulls first, turn, seq, key"
    by_task = """partition by job, cluster, use, task
                 order by first_at is null and coalesce(outcome, '') = 'pending', first_at nulls first, number, turn,
                          seq, key"""
    return f"""
        with repeated as (
            select job from {timed} group by job, task having count(*) > 1
            union
            select job from {timed} group by job
            having epoch_us(max(first_at)) - epoch_us(min(last_at)) > {long_silence}
                or min("user") <> max("user") or min(instance) <> max(instance) or {clusters_differ}
        ), breaks as (
            select *, epoch_us(first_at) - max(epoch_us(last_at)) over ({by_id} {BEFORE}) > {long_silence}
                      or "user" <> lag("user") over ({by_id}) or instance <> lag(instance) over ({by_id}) as recycled
            from {timed} where job in (select job from repeated)
        ), uses as (
            select key, cluster, job, task, seq, number, turn, reach, outcome, first_at,
                   count(case when recycled then 1 end) over ({by_id} {SO_FAR}) as use
            from breaks
        ), reuses as (
            select job as reused, cluster as reused_on, use as reuse, used_at,
                   row_number() over (partition by job order by used_at, cluster, use) as nth,
                   row_number() over (partition by job, cast(used_at as date)
                                      order by used_at, cluster, use) as that_day
            from (select job, cluster, use, min(first_at) as used_at from uses
                  where job in (select job from uses group by job having max(use) > 0 or {clusters_differ})
                  group by job, cluster, use) spans
        )
        select key as numbered_key, row_number() over ({by_task}) as attempt,
               -- A further log went on to the task's next attempt without telling how this one ended.
               outcome in ('running', 'pending') and lead(reach) over ({by_task}) > reach as unended,
               case when nth > 1 then job || '@' || concat_ws('.', strftime(used_at, '%Y-%m-%d'),
                                                              cast(case when that_day > 1 then that_day end as varchar))
               end as dated_job
        from uses
        left join reuses on job = reused and use = reuse and coalesce(cluster, '') = coalesce(reused_on, '')"""
