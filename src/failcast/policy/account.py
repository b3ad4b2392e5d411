"""What a policy saves and adds, and the good work that it stops. docs/replay.md has the assumptions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from failcast.analysis.retries.tries import fates, good_runs, resubmissions, successes
from failcast.engine.base import Relation
from failcast.engine.sql import HOUR, SO_FAR, lit
from failcast.policy.policies import cap_holds
from failcast.trace.trace import Trace

IS_ORDER = "action in ('hold', 'delay', 'move')"
"""Whether a decision changes its task's later attempts."""


@dataclass(frozen=True)
class Account:
    """Compute is in the trace's unit, and waiting in hours."""

    policy: str
    compute_saved: float = 0.0
    compute_added: float = 0.0
    waiting_saved: float = 0.0
    reschedulings_avoided: int = 0
    held: int = 0
    """Tasks that are denied a retry which they really had."""
    good_stopped: int = 0
    good_compute: float = 0.0
    """Of the successful attempts that would not have run."""
    ran_on: int = 0
    """Held tasks that never finished, but later ran far longer than their failures did. They may be good too."""
    still_looping: int = 0
    """Held tasks that were looping at the log's end, whose saving is therefore a lower bound."""
    ran_on_compute: float = 0.0
    """Of the other good runs that would not have run: those that far outlasted their task's failures."""

    @property
    def compute_blocked(self) -> float:
        return self.good_compute + self.ran_on_compute


@dataclass(frozen=True)
class Stopped:
    """A held task that really went on to finish."""

    job: str
    task: str
    program: str
    held_at: datetime
    compute: float | None


@dataclass(frozen=True)
class ProgramCap:
    """A cap on resubmissions: a program is held for good once so many of its jobs have failed in a row."""

    failures: int
    held: int
    compute_saved: float
    good_stopped: int
    """Later jobs that finished."""
    programs_harmed: int


def accounts(trace: Trace, changes: Relation, policies: Sequence[str]) -> tuple[Account, ...]:
    held = "held_us is not null and avoided > 0"
    rows = trace.rows(f"""
        select policy, coalesce(sum(saved), 0) as compute_saved, sum(waiting_us) / {HOUR} as waiting_saved,
               sum(avoided) as reschedulings_avoided, count(case when {held} then 1 end) as held,
               count(case when spoiled then 1 end) as good_stopped, coalesce(sum(good), 0) as good_compute,
               count(case when {held} and fate = 'ran_on' and not spoiled then 1 end) as ran_on,
               count(case when held_us is not null and fate = 'looping' then 1 end) as still_looping,
               coalesce(sum(lasting), 0) as ran_on_compute
        from {changes} group by policy""")
    found = {row["policy"]: Account(**row) for row in rows}
    return tuple(found.get(policy, Account(policy)) for policy in policies)


def stopped(trace: Trace, changes: Relation, policy: str, most: int) -> tuple[Stopped, ...]:
    """The largest first."""
    rows = trace.rows(f"""
        select job, task, program, make_timestamptz(held_us) as held_at, good as compute
        from {changes} join {trace.jobs} using (job) where spoiled and policy = {lit(policy)}
        order by good desc, job, task limit {most}""")
    return tuple(Stopped(**row) for row in rows)


def program_caps(trace: Trace, caps: Sequence[int], since: datetime | None = None) -> tuple[ProgramCap, ...]:
    """Those of the caps that would hold any program."""
    rows = trace.rows(f"""
        with holds as (
            select cap, program, min(held_us) as held_us from ({cap_holds(resubmissions(trace), caps, since)}) h
            group by cap, program
        ), spared as (
            select cap, program, sum(compute) as saved from holds join {resubmissions(trace)} using (program)
            where failed and begun_us >= held_us group by cap, program
        ), barred as (
            select cap, program, count(*) as successes from holds join ({successes(trace)}) s using (program)
            where success_begun_us >= held_us group by cap, program
        )
        select cap as failures, count(*) as held, coalesce(sum(saved), 0) as compute_saved,
               coalesce(sum(successes), 0) as good_stopped, count(successes) as programs_harmed
        from holds left join spared using (cap, program) left join barred using (cap, program)
        group by cap order by cap""")
    return tuple(ProgramCap(**row) for row in rows)


def effects(trace: Trace, decisions: str, acted: Relation) -> Relation:
    """What a query's decisions do to each task. The query has a column `policy`, to price several at once.

    `acted` has the tries of those tasks. `avoided` counts attempts, `saved`, `good` and `lasting` are compute, and
    `spoiled` marks a held task that went on to finish.
    """
    orders = trace.table(f"select * from ({decisions}) given where {IS_ORDER}")
    changes = trace.table(f"""
        with ends as ({fates(trace, acted)}), holds as (
            select policy, job, task, min(decided_us) as held_us, min(attempt) as held_after
            from {orders} where action = 'hold' group by policy, job, task
        ), unheld as (
            select * from {orders} left join holds using (policy, job, task) where held_us is null
        )
        select * from ({_holds(acted)} union all {_delays(acted)} union all {_moves(acted)}) changed
        join ends using (job, task)""")
    trace.drop(orders)
    return changes


def _holds(acted: Relation) -> str:
    """A retry that is already running when its task is held is left to run."""
    return f"""
        select policy, job, task, min(held_us) as held_us, count(case when barred then 1 end) as avoided,
               sum(case when barred and counts then compute end) as saved, cast(0 as double) as waiting_us,
               bool_or(barred and outcome = 'finished') as spoiled,
               sum(case when barred and outcome = 'finished' then compute end) as good,
               sum(case when barred and is_good and outcome <> 'finished' then compute end) as lasting
        from (select *, coalesce(attempt > held_after and begun_us >= held_us, false) as barred
              from holds join ({good_runs(acted)}) g using (job, task)) h
        group by policy, job, task"""


def _delays(acted: Relation) -> str:
    """Every delay pushes the later attempts back, and some of them past the task's cancellation or the log's end."""
    return f"""
        select policy, job, task, null, count(case when counts and begun_us + shift_us > cut_us then 1 end),
               sum(case when counts and begun_us + shift_us > cut_us then compute end),
               -max(case when outcome = 'finished' then shift_us else 0 end), false, null, null
        from (select *, sum(greatest(0, ready_us - begun_us))
                            over (partition by policy, job, task order by attempt {SO_FAR}) as shift_us
              from (select distinct policy, job, task from unheld where action = 'delay') delayed
              join {acted} using (job, task) join ends using (job, task)
              left join (select policy, job, task, attempt + 1 as attempt, max(decided_us + seconds * 1e6) as ready_us
                         from unheld where action = 'delay' group by 1, 2, 3, 4) d using (policy, job, task, attempt)) s
        group by policy, job, task"""


def _moves(acted: Relation) -> str:
    """A move skips the further failures on its node, if the task finished as soon as it really left that node."""
    return f"""
        select policy, job, task, null, count(*), sum(compute), max(away_us) - min(begun_us), false, null, null
        from (select policy, job, task, moved_after, min(attempt) as away, min_by(begun_us, attempt) as away_us,
                     min_by(coalesce(outcome, ''), attempt) as result
              from (select policy, job, task, attempt as moved_after, node from unheld where action = 'move'
                    qualify row_number() over (partition by policy, job, task order by attempt, node) = 1) m
              join {acted} using (job, task)
              where attempt > moved_after and ran and not list_contains(nodes, node)
              group by policy, job, task, moved_after) elsewhere
        join {acted} using (job, task)
        where result = 'finished' and attempt > moved_after and attempt < away and counts
        group by policy, job, task"""
