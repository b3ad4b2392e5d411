"""Finds each job's program, and links a program's resubmissions into chains, from the past only."""

from collections.abc import Collection, Mapping
from typing import Any

from failcast.engine.sql import BEFORE, SO_FAR, lit, plus_seconds, quoted
from failcast.trace.reading import Source
from failcast.trace.schema import ATTEMPTS, LINKS, OWNER

PAUSE_DAYS = 7
"""A program that has been idle for this long starts a new chain."""

FEWEST_NAMES = 10
NEW_NAME_SHARE = 0.9
"""A user's names hardly repeat once this share of at least that many jobs has had a new one."""

OWNED_BY = 'coalesce("user", account)'
"""Whose work it is: the user's or, where the log names none, the account's."""

_BEGUN = "coalesce(submitted_at, started_at, ended_at)"
BEGUN_US = f"coalesce(epoch_us({_BEGUN}), 0)"
_SUCCEEDED = "greatest(succeeded_us, first_us)"

_SHAPE = ("queue", "scheduling_class", "time_limit", "cpus", "memory", "gpus")
_REQUESTED = ("requested_cpus", "requested_memory", "requested_gpus")


def owner_of(job: Mapping[str, Any]) -> str | None:
    """`OWNED_BY`, for one row."""
    owner: str | None = job.get("user") or job.get("account")
    return owner


def job_facts(runs: str, columns: Collection[str]) -> str:
    """SQL for one row per job: when it ran, and what it first asked for."""

    def column(name: str) -> str:
        return quoted(name) if name in columns else f"cast(null as {ATTEMPTS[name]})"

    over = f"coalesce(ended_at, {plus_seconds('coalesce(started_at, submitted_at)', column('elapsed'))}, {_BEGUN})"
    # Tasks of one job may ask for different things, so the least of the first few settles it on any engine.
    asked = ", ".join(f"min(case when first then {column(name)} end) as {name}" for name in (*_SHAPE, *_REQUESTED))
    return f"""
        with firsts as (
            select job, min({BEGUN_US}) as first_us from {runs} group by job
        )
        select job, min(first_us) as first_us, min(submitted_at) as submitted_at, {asked},
               min(case when outcome = 'finished' then epoch_us({over}) end) as succeeded_us,
               max(case when outcome in ('running', 'pending') then {2**62} else epoch_us({over}) end) as last_us
        from (select r.*, first_us, {BEGUN_US} = first_us as first
              from {runs} r join firsts f on r.job = f.job) marked
        group by job"""


def chained(facts: str, owners: str, source: Source, earlier: str | None = None) -> str:
    """SQL for the jobs with their `program` and `chain`.

    `owners` has `job` and the columns of `OWNER` and `LINKS`. `earlier` is this query's result for the jobs before.
    """
    described = ", ".join(f"o.{quoted(name)}" for name in (*OWNER, *LINKS))
    by_program = "partition by program, cluster order by us, success, job"
    owned = f"(select f.*, {described} from {facts} f left join {owners} o on f.job = o.job) owned"
    one_offs = f"select job from {facts} where false" if source.names_are_programs else _one_offs(owned, earlier)
    return f"""
        with programs as (
            select owned.*, concat_ws(' / ', {OWNED_BY}, case when name is null or one_off is not null
                                                              then {_shape(source)} else name end) as program
            from {owned} left join (select job as one_off from ({one_offs}) found) one_offs on job = one_off
        ), moments as (
            select cluster, program, job, first_us as us, 0 as success, last_us, nullif(job, job) as open_chain
            from programs
            union all
            select cluster, program, job, {_SUCCEEDED}, 1, null, null from programs where succeeded_us is not null
            {f"union all {_last_moments(earlier)}" if earlier else ""}
        ), breaks as (
            select *, coalesce(lag(success) over ({by_program}), 1) = 1
                      or us - max(last_us) over ({by_program} {BEFORE}) > {PAUSE_DAYS * 86400 * 10**6} as opens
            from moments
        ), links as (
            select job, success,
                   last_value(coalesce(open_chain, case when opens and success = 0 then job end) ignore nulls)
                       over ({by_program} {SO_FAR}) as chain
            from breaks
        )
        select p.job, {", ".join(map(quoted, (*OWNER, *LINKS)))}, program, chain, submitted_at,
               first_us, succeeded_us, last_us
        from programs p join links l on p.job = l.job and success = 0"""


def _one_offs(jobs: str, earlier: str | None) -> str:
    """SQL for the jobs with a new name, whose owner's names had hardly repeated until then."""
    owner = f"coalesce({OWNED_BY}, '') as owner"
    by_owner = f"over (partition by owner order by first_us, job {BEFORE})"
    return f"""
        with named as (
            select job, first_us, {owner}, name from {jobs} where name is not null
        ), old_names as (
            select {owner}, name, count(*) as uses
            from {earlier or jobs} where name is not null and {lit(bool(earlier))} group by 1, 2
        ), inventive as (
            select owner, sum(uses) as old_jobs, count(case when uses > 0 then 1 end) as old_count
            from (select * from old_names union all select distinct owner, name, 0 from named) all_names
            group by owner having count(*) > {NEW_NAME_SHARE * FEWEST_NAMES}
        ), marked as (
            select job, first_us, owner, old_jobs, old_count,
                   row_number() over (partition by owner, name order by first_us, job) = 1 and uses is null as is_new
            from named join inventive using (owner) left join old_names using (owner, name)
        )
        select job from (select job, is_new, old_jobs + count(*) {by_owner} as names_before,
                                old_count + count(case when is_new then 1 end) {by_owner} as new_before
                         from marked) counted
        where is_new and names_before >= {FEWEST_NAMES} and new_before / nullif(names_before, 0) >= {NEW_NAME_SHARE}"""


def _last_moments(jobs: str) -> str:
    """SQL for all that a program's next job needs of these: the last one's chain, and the successes since."""
    last = f"""
        select cluster, program, null as job, max(first_us) as us, 0, max(last_us), max_by(chain, first_us)
        from {jobs} group by cluster, program"""
    return f"""
        {last}
        union all
        select j.cluster, j.program, null, {_SUCCEEDED}, 1, null, null
        from {jobs} j join ({last}) l on j.program = l.program and j.cluster is not distinct from l.cluster
        where succeeded_us is not null and {_SUCCEEDED} >= us"""


def _shape(source: Source) -> str:
    """A request in words, which stands in for a missing name."""

    def amount(value: str, unit: str) -> str:
        # The engines round a half differently in a cast.
        text = f"cast(try_cast(floor(nullif({value}, 0) * 1e4 + 0.5) / 1e4 as decimal(18, 4)) as varchar)"
        return f"regexp_replace({text}, '[.]?0*$', '') || {lit(' ' + unit)}"

    return f"""'[' || concat_ws(', ', queue,
        {amount("coalesce(requested_cpus, cpus)", source.units.cpus)},
        {amount("coalesce(requested_memory, memory)", source.units.memory)},
        {amount("coalesce(requested_gpus, gpus)", "GPUs")},
        {amount("time_limit / 3600", "h limit")},
        'class ' || cast(scheduling_class as varchar)) || ']'"""
