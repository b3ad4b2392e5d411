"""Gives rows the keys by which overlapping logs are merged."""

from failcast.engine.base import Engine
from failcast.engine.sql import BEFORE, lit, quoted
from failcast.trace.keys import PROVISIONAL, key, time_text
from failcast.trace.schema import RECORDS

_ASKED = ("user", "account", "name", "queue", "time_limit", "requested_cpus", "requested_memory")


def keyed(engine: Engine, rows: str, origin: str, number: str = "null") -> str:
    """SQL for records from `rows`, which have `seq`, `job`, `task`, the three times, `outcome` and other columns.

    `origin` tells this file from others, for rows that have neither an id nor a time. `number` is the log's
    own count of attempts, if it keeps one.
    """
    columns = engine.columns(rows)
    rest = ", ".join(quoted(name) for name in RECORDS if name in columns and name not in ("key", "job"))
    # Most logs have no such rows, and each further mention of `rows` takes long to plan.
    odd = engine.table(f"select job from {rows} r group by job, task, submitted_at having count(*) > 1 or job is null")
    [(twins, without_ids)] = engine.tuples(f"select count(job), count(*) - count(job) from {odd}")
    identified = f"select {key(number, '1', '1')} as key, job, {rest} from {rows} r"
    if twins:
        identified = f"""
            select {key(number, "nth", "place")} as key, job, {rest}
            from {rows} r left join ({_twins(rows, odd, "cluster" in columns)}) twins
              on seq = twin_seq and task = twin_task"""
    if not without_ids:
        return identified
    asked = ", ".join(f"cast({quoted(name)} as varchar)" for name in _ASKED if name in columns)
    when = f"coalesce({time_text('coalesce(submitted_at, started_at, ended_at)')}, {lit(origin)})"
    cost = "cast(round(elapsed * coalesce(cpus, 1)) as varchar)"
    fate = f"outcome, {time_text('started_at')}, {time_text('ended_at')}, {cost}"
    return f"""
        {identified} where job is not null
        union all
        select key, 'row-' || substr(md5(key), 1, 12) as job, {rest}
        from (select *, kind || row_number() over (partition by kind order by seq) as key
              from (select *, substr(md5(concat_ws('/', {when}, {asked})), 1, 16)
                              || case when outcome in ('running', 'pending') then {lit(PROVISIONAL)}
                                      else '|' || substr(md5(concat_ws('/', {fate})), 1, 8) || '/' end as kind
                    from {rows} r where job is null) kinds) numbered"""


def _twins(rows: str, jobs: str, has_clusters: bool) -> str:
    """Rows of one task and time of submission are different attempts if their starts differ, or they have none."""
    same = f"partition by {'cluster, ' * has_clusters}job, task, submitted_at"
    begun = "coalesce(started_at, ended_at)"
    return f"""
        select seq as twin_seq, task as twin_task, row_number() over ({same} order by seq) as place,
               case when {begun} is not null or count({begun}) over ({same} order by seq {BEFORE}) > 0
                    then dense_rank() over ({same} order by {begun} nulls last) end as nth
        from {rows} r where job in (select job from {jobs})"""
