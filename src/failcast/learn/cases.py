"""A *case* is one attempt at the moment at which it is scored. Its label is whether it failed within the horizon.

A horizon of None, which is the default for batch jobs, asks whether the attempt failed at all.

Times here are whole microseconds, named `..._us`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from failcast import words
from failcast.engine.sql import SECOND, SO_FAR, from_micros, lit, micros
from failcast.errors import FailcastError, unknown
from failcast.learn.constants import HORIZONS, RUNNING_STAGES
from failcast.sources.profile import profile_of
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace, per_trace

STAGES = ("submit", "start", *RUNNING_STAGES)

LONGEST = 3650 * 86400

STARTED_AT = "coalesce(started_at, case when ran then submitted_at end)"
"""In a log that has no starts, an attempt is taken to start when it is submitted."""

_ENDED_AT = f"case when {OVER_AT} is not null then greatest({OVER_AT}, started_at, submitted_at) end"
"""A slow clock may log an end before its start, and the attempt's own outcome would then be part of its history."""

REQUEST = ("queue", "scheduling_class", "time_limit", "asked_cpus", "asked_memory", "asked_gpus")

JUDGED = "(outcome in ('finished', 'failed') and ran is distinct from false)"
"""Whether an attempt got to show if it would fail. One that was cancelled or evicted did not."""

DRAW = "md5(concat_ws('|', job, task, cast(attempt as varchar)))"
"""An attempt's lot in a sample, which is the same at every stage and on every engine."""


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def attempt_times(trace: Trace) -> str:
    """SQL for the attempts with their times in microseconds, and with what they asked for."""
    from_before = f"case when ran and submitted_at is null then epoch_us({lit(trace.source.opens_at)}) end"
    return f"""
        select *, epoch_us(submitted_at) as submit_us, epoch_us({STARTED_AT}) as start_us,
               coalesce(epoch_us({STARTED_AT}), {from_before if trace.source.opens_at else "null"}) as running_us,
               epoch_us({_ENDED_AT}) as over_us,
               case when array_length(nodes) > 0 then nodes[1] end as node,
               coalesce(requested_cpus, cpus) as asked_cpus, coalesce(requested_memory, memory) as asked_memory,
               coalesce(requested_gpus, gpus) as asked_gpus
        from {trace.attempts}"""


def age_of(stage: str) -> float | None:
    """Seconds that an attempt has run at a stage; None before it starts."""
    if stage in ("submit", "start"):
        return None if stage == "submit" else 0
    try:
        return min(words.parse_duration(stage), LONGEST)
    except FailcastError:
        raise unknown("--stage", stage, ("submit", "start"), "write submit, start, or a time run such as 5m") from None


def cases_at(trace: Trace, stages: Sequence[str], where: str = "true", columns: str = "*") -> str:
    """SQL for the cases at those of the stages that each attempt reached. `where` and `columns` are of the attempts."""
    ages = " union all ".join(
        f"select {lit(stage)} as stage, cast({lit(None if age is None else round(age * SECOND))} as bigint) as age_us"
        for stage, age in zip(stages, map(age_of, stages), strict=True)
    )
    return f"""
        select * from (
            select l.*, stage, age_us, case when age_us is null then submit_us else start_us + age_us end as at_us
            from (select {columns} from ({attempt_times(trace)}) l where {where}) l cross join ({ages}) s) c
        where at_us <= {micros(_end(trace))} and (coalesce(age_us, 0) = 0 or coalesce(over_us >= at_us, true))"""


def current_cases(trace: Trace, now: str | None = None) -> str:
    """SQL for the unfinished attempts at the log's end, or at `now`, each under the last stage that it has reached."""
    now = now or str(micros(_end(trace)) + 1)
    reached = " ".join(f"when age_us >= {(age_of(s) or 0) * SECOND:.0f} then {lit(s)}" for s in reversed(STAGES[1:]))
    return f"""
        select *, case {reached} else 'submit' end as stage from (
            select *, cast({now} as bigint) as at_us,
                   case when outcome = 'running' then {now} - coalesce(running_us, {micros(trace.start or _end(trace))})
                   end as age_us
            from ({attempt_times(trace)}) l where outcome in ('running', 'pending')) c"""


def labelled_cases(trace: Trace, stages: Sequence[str], horizon: float | None, period: Period) -> str:
    """SQL for the cases whose whole horizon lies in the period, with `failed`: whether it failed in that time.

    With no horizon, they are those that went on to finish or fail in the period.
    """
    # This spares the costly `draw` the attempts that have no case in the period.
    near = f"""least(submit_us, start_us) <= {micros(period.end)}
               and coalesce(over_us >= {micros(period.start)}, true)"""
    cases = cases_at(trace, stages, near if horizon else f"{near} and {JUDGED}", f"*, {DRAW} as draw")
    if horizon is None:
        return f"""
            select *, outcome = 'failed' as failed from ({cases}) c
            where at_us >= {micros(period.start)} and over_us <= {micros(period.end)}"""
    reach = f"at_us + {round(horizon * SECOND)}"
    clear = "".join(f" and ({reach} < {micros(first)} or at_us >= {micros(last)})" for first, last in trace.gaps)
    return f"""
        select *, coalesce(outcome = 'failed' and over_us <= {reach}, false) as failed
        from ({cases}) c
        where at_us >= {micros(period.start)} and {reach} < {micros(period.end)} {clear}
          and (outcome is not null or over_us > {reach})"""


def missing_input(trace: Trace) -> str | None:
    """Why nothing can be predicted from this log, if that is so."""
    if not (trace.knows("submitted_at") or trace.knows("started_at")):
        return f"the log has no submit or start times: {profile_of(trace.source).remedy('submissions', 'starts')}"
    if not trace.knows("outcome"):
        return f"the log does not say how its jobs ended: {profile_of(trace.source).remedy('outcomes')}"
    timed = trace.knows("ended_at") or trace.knows("seconds_in_log")
    if not timed and trace.rows(f"select job from {trace.attempts} where {JUDGED} limit 1"):
        # Each outcome would seem known from the job's start, and so before it was.
        return f"the log does not say when its jobs ended: {profile_of(trace.source).remedy('run_times')}"
    return None


@per_trace
def known_period(trace: Trace) -> Period:
    """From the log's start to the last thing that happened in it, which does not depend on where the log was cut."""
    if reason := missing_input(trace):
        raise FailcastError(reason)
    last = trace.row(f"select max(greatest(submit_us, start_us, over_us)) as us from ({attempt_times(trace)}) l")["us"]
    return Period(trace.start or from_micros(last), from_micros(last))


def parse_horizon(horizon: str | float | None) -> float | None:
    """Seconds, from seconds or a duration such as `1h`."""
    if horizon is None:
        return None
    seconds = words.parse_duration(horizon) if isinstance(horizon, str) else float(horizon)
    if not 1 <= seconds <= LONGEST:
        raise FailcastError("--horizon must be between 1s and ten years")
    return seconds


def is_batch(trace: Trace) -> bool:
    """A table does not say what its scheduler runs, but one in which most work never ends is of services."""
    if (services := profile_of(trace.source).services) is not None:
        return not services
    counts = trace.row(f"""
        select count(*) as started, count(case when outcome = 'running' then 1 end) as running
        from {trace.attempts} where ran""")
    return bool(2 * counts["running"] <= counts["started"])


def default_horizon(trace: Trace) -> float | None:
    """None for batch jobs.

    For services, the shortest round time, from an hour, within which nine failures in ten come, but at most a tenth of
    the log.
    """
    if is_batch(trace):
        return None
    affordable = [horizon for horizon in HORIZONS if horizon * 10 <= known_period(trace).seconds] or [HORIZONS[0]]
    slowest = trace.row(f"""
        select count(*) as failures,
               {", ".join(f"count(case when took > {h * SECOND} then 1 end) as over_{h}" for h in affordable)}
        from (select over_us - start_us as took from ({attempt_times(trace)}) l where outcome = 'failed') f
        where took is not null""")
    long_enough = (h for h in affordable if h >= 3600 and slowest[f"over_{h}"] * 10 <= slowest["failures"])
    return next(long_enough, affordable[-1])


def time_at_share(trace: Trace, share: float, horizon: float | None = None) -> datetime | None:
    """The minute by which a share of attempts had started, of those that started a horizon before the log's end."""
    last = micros(known_period(trace).end) - round((horizon or 0) * SECOND)
    minute = trace.row(f"""
        select min(case when so_far >= {lit(share)} * total then minute end) as minute from (
            select minute, sum(n) over (order by minute {SO_FAR}) as so_far, sum(n) over () as total from (
                select start_us // {60 * SECOND} as minute, count(*) as n from ({attempt_times(trace)}) l
                where start_us < {last} group by start_us // {60 * SECOND}) m) t""")["minute"]
    return None if minute is None else from_micros(minute * 60 * SECOND)


def _end(trace: Trace) -> datetime:
    if trace.end is None:
        raise FailcastError(missing_input(trace))
    return trace.end
