"""From runs, which ads and events both tell, to attempts."""

from collections.abc import Mapping

from failcast.engine.base import Engine
from failcast.engine.sql import conform, lit, lits, seconds_between
from failcast.sources.tabular.keys import keyed
from failcast.trace.causes import NO_OUTPUT_FILE
from failcast.trace.reading import Source
from failcast.trace.schema import FLAG, NUMBER, RECORDS, TEXT, TIME, WHOLE

SOURCE = Source("htcondor", "HTCondor job history")

_KEPT = (
    *("seq", "cluster", "job", "task", "user", "account", "name", "interactive", "priority", "time_limit"),
    *("requested_cpus", "requested_memory", "requested_gpus", "ran", "stand_in", "cpu_seconds", "max_memory"),
)
RUNS: Mapping[str, str] = {
    **{name: RECORDS[name] for name in (*_KEPT, "cpus", "memory", "gpus", "elapsed", "exit_code", "signal")},
    "queued_at": TIME,
    "started_at": TIME,
    "ended_at": TIME,
    "first": FLAG,
    "number": WHOLE,
    "host": TEXT,
    "state": TEXT,
    "code": NUMBER,
    "subcode": NUMBER,
    "reason": TEXT,
}
"""`state` is pending, running, exited, held, removed or vacated. `code` says why it was held or vacated."""

# The codes are from condor_holdcodes.h. Those below 1000 are holds.
BY_USER, SHADOW_EXCEPTION, RECONNECT_FAILED, FIRST_VACATE = 1, 1002, 1008, 1000
SUBMITTED_HOLDS = (15, 16)
WAITING_HOLDS = (BY_USER, 3, 26, *SUBMITTED_HOLDS)
"""A job that one of these holds while it waits has not failed: a user, a policy or its submission asked for it."""
NODE_FAILURES = (SHADOW_EXCEPTION, 1007, RECONNECT_FAILED, 1012, 1020, 1021, 1024)
_OUT_OF_RESOURCES, _POLICIES, _DURATIONS, _NO_OUTPUT, _REMOVED = 34, (3, 21, 26), (46, 47), 7, 1023
_MEMORY_SUBCODE, _DISK_SUBCODE = 102, 104


def _says_exceeded(resource: str) -> str:
    """A site's own policy names its limit only in words."""
    over = "(exceed|gone over|too (much|long|high)|more than|longer than|out.of)"
    return f"regexp_matches(lower(reason), {lit(f'({resource}).*{over}|{over}.*({resource})')})"


def records(runs: str, engine: Engine, origin: str) -> str:
    """`runs` has some columns of `RUNS`."""
    by_policy = f"(code in ({lits(_POLICIES)}) or state = 'removed')"
    attempts = engine.view(f"""
        with given as (
            select {conform(RUNS, engine.columns(runs))} from {runs}
        ), limited as (
            select *, case
                when code in ({_OUT_OF_RESOURCES}, {lits(_POLICIES)}) and subcode = {_MEMORY_SUBCODE}
                    then 'out_of_memory'
                when code = {_OUT_OF_RESOURCES} and subcode is distinct from {_DISK_SUBCODE}
                     and not coalesce({_says_exceeded("disk")}, false) then 'out_of_memory'
                when code in ({lits(_DURATIONS)}) then 'timeout'
                when ran and {by_policy} and {_says_exceeded("memory")} then 'out_of_memory'
                when ran and {by_policy} and {_says_exceeded("(wall|run|execution).?(time|clock)|duration")}
                    then 'timeout' end as limit_hit
            from given
        ), judged as (
            select *, case
                when state in ('pending', 'running') then state
                when state = 'exited' then case when signal > 0 or exit_code <> 0 or stand_in then 'failed'
                                                when exit_code = 0 then 'finished' end
                when limit_hit is not null then 'failed'
                when state = 'removed' or code in ({BY_USER}, {_REMOVED}) then 'killed'
                when state = 'held' or code between 1 and {FIRST_VACATE - 1} then 'failed'
                else 'evicted' end as outcome
            from limited
        )
        select {", ".join(f'"{name}"' for name in _KEPT)}, number, queued_at as ordered_at,
               -- No form says when a job went back into the queue.
               case when first then queued_at end as submitted_at, started_at, ended_at,
               coalesce(elapsed, {seconds_between("started_at", "ended_at")}) as elapsed, outcome,
               coalesce(cpus, requested_cpus) as cpus, coalesce(memory, requested_memory) as memory,
               coalesce(gpus, requested_gpus) as gpus, case when host is not null then [host] end as nodes,
               case outcome
                   when 'killed' then 'cancelled'
                   when 'failed' then coalesce(limit_hit, 'error')
                   when 'evicted' then case when code in ({lits(NODE_FAILURES)}) then 'node_failure'
                                            when not coalesce(stand_in, false) then 'preempted' end end as cause,
               case when state = 'exited' then exit_code end as exit_code,
               case when state = 'exited' then signal end as signal,
               case when code = {_NO_OUTPUT} then {lit(NO_OUTPUT_FILE)}
                    when state in ('held', 'removed', 'vacated') then substr(reason, 1, 300) end as detail
        from judged""")
    return keyed(engine, attempts, origin, "number")
