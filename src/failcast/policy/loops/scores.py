"""Scores alarms against what the log went on to show, beside fixed caps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from failcast.analysis.retries.tries import per_task, resubmissions, successes, tries
from failcast.engine.base import Relation
from failcast.policy.policies import CAPS, cap_holds
from failcast.trace.trace import Trace

Level = Literal["task", "job", "chain"]


@dataclass(frozen=True)
class Score:
    """Shares are None where there is nothing to take a share of. docs/research/loops.md defines them."""

    rule: str
    """`loops`, `cap:N` or `never`."""
    level: Level
    killers: int
    alarmed: int
    harmed: int
    accuracy: float
    precision: float | None
    recall: float | None
    advance: float | None
    saving: float | None
    harm: float | None


def scores(trace: Trace, alarms: Relation, killer: int) -> tuple[Score, ...]:
    """Of a table of decisions: by task and by job where tasks are retried, and by chain where jobs are resubmitted."""
    found: list[Score] = []
    if _repeats(trace, tasks := tries(trace)):
        of_tasks = f"select job, task, decided_us from {alarms} where shape <> 'resubmitted'"
        units, judged = _judge(trace, tasks, per_task(tasks), of_tasks, killer)
        found += _scores(trace, "task", units, judged) + _scores(trace, "job", *_by_job(trace, units, judged))
        trace.drop(units, judged)
    if _repeats(trace, chains := resubmissions(trace)):
        of_chains = f"""
            select chain as job, '' as task, decided_us from {alarms} join {trace.jobs} using (job)
            where shape = 'resubmitted'"""
        units, judged = _judge(trace, chains, _per_chain(trace), of_chains, killer)
        found += _scores(trace, "chain", units, judged)
        trace.drop(units, judged)
    return tuple(found)


def _repeats(trace: Trace, table: Relation) -> bool:
    """Whether any failure is followed by another try."""
    return bool(trace.row(f"select count(*) as n from {table} where failures > cast(failed as int)")["n"])


def _per_chain(trace: Trace) -> str:
    """`per_task` for chains. Holding a program would block its later chains too, so any success of it counts."""
    return f"""
        select job, task, failures, wasted, first_us, last_us, succeeded_us as finished_us
        from ({per_task(resubmissions(trace))}) u join (select job, program from {trace.jobs}) j using (job) left join (
            select program, max(success_us) as succeeded_us from ({successes(trace)}) s group by program
        ) p using (program)"""


def _judge(trace: Trace, table: Relation, failing: str, alarms: str, killer: int) -> tuple[Relation, Relation]:
    """The tasks or chains that failed, and each rule's first alarm for each of them. Cap 0 stands for `alarms`."""
    units = trace.table(f"select *, failures >= {killer} as killer from ({failing}) listed")
    return units, trace.table(f"""
        with raised as (
            select 0 as cap, job, task, min(decided_us) as us from ({alarms}) ours group by job, task
            union all
            select cap, job, task, min(held_us) from ({cap_holds(table)}) h group by cap, job, task
        ), spared as (
            select cap, job, task, sum(compute) as saved from raised join {table} using (job, task)
            where counts and begun_us >= us group by cap, job, task
        )
        select cap, job, task, killer, coalesce(finished_us >= us, false) as harmed,
               case when killer then coalesce(saved, 0) end as saved,
               case when killer then greatest(0, coalesce((last_us - us) / nullif(last_us - first_us, 0), 0)) end
                   as advance
        from raised join {units} using (job, task) left join spared using (cap, job, task)""")


def _by_job(trace: Trace, units: Relation, judged: Relation) -> tuple[Relation, Relation]:
    """The same two, with each job weighing the same, however many killers it has and whatever they cost."""
    jobs = f"""
        select job, count(case when killer then 1 end) as killers, sum(case when killer then wasted end) as wasted
        from {units} group by job"""
    whole = trace.view(f"select killers > 0 as killer, case when wasted > 0 then 1 end as wasted from ({jobs}) j")
    return whole, trace.view(f"""
        select cap, max(killers) > 0 as killer, bool_or(harmed) as harmed,
               sum(saved) / nullif(max(wasted), 0) as saved, sum(advance) / nullif(max(killers), 0) as advance
        from {judged} join ({jobs}) j using (job) group by cap, job""")


def _scores(trace: Trace, level: Level, units: Relation, judged: Relation) -> list[Score]:
    killers = "count(case when killer then 1 end) as killers"
    whole = trace.row(f"select count(*) as n, {killers}, sum(case when killer then wasted end) as wasted from {units}")
    rows = trace.rows(f"""
        select cap, count(*) as n, {killers}, count(case when harmed then 1 end) as harmed,
               sum(saved) as saved, sum(advance) as advance
        from {judged} group by cap""")
    by_cap = {row["cap"]: row for row in rows}
    rules = {"loops": 0} | {f"cap:{cap}": cap for cap in CAPS} | {"never": None}
    return [_score(rule, level, by_cap.get(cap, {}), whole) for rule, cap in rules.items()] if whole["n"] else []


def _score(rule: str, level: Level, own: Mapping[str, Any], whole: Mapping[str, Any]) -> Score:
    alarmed, caught, harmed, saved, advance = (own.get(x) or 0 for x in ("n", "killers", "harmed", "saved", "advance"))
    killers = whole["killers"]
    return Score(
        rule,
        level,
        killers,
        alarmed,
        harmed,
        accuracy=1 - (alarmed - caught + killers - caught) / whole["n"],
        precision=caught / alarmed if alarmed else None,
        recall=caught / killers if killers else None,
        advance=advance / killers if killers else None,
        saving=saved / whole["wasted"] if whole["wasted"] else None,
        harm=harmed / alarmed if alarmed else None,
    )
