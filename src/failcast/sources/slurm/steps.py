"""What a job's steps say of it: its memory, how its script ended, and which step failed."""

from failcast.engine.sql import SO_FAR
from failcast.trace.causes import SIGNALS

# SIGKILL and SIGTERM are how Slurm itself ends a job, and the steps that its script leaves running.
FAULT_SIGNAL = "signal not in (9, 15)"

_CRASHES = (4, 6, 7, 8, 11)
"""Nobody sends these. srun cancels a step in its owner's name when one of its tasks has crashed."""

_DIED = f"""coalesce(role in ('batch', 'srun') and (outcome = 'failed' or outcome = 'killed' and (
    {FAULT_SIGNAL} and (role = 'batch' or not by_someone or signal in {_CRASHES})
    or role = 'srun' and signal = 9 and not by_someone and ended_at < job_ended_at)), false)"""
"""The extern step is no work of the job's, and some kernels have it run out of memory in every job."""

_HOW = f"""case when cause = 'out_of_memory' then 'ran out of memory' when cause = 'timeout' then 'hit its time limit'
    when signal is not null then 'died of ' || case signal
        {" ".join(f"when {number} then '{name}'" for number, name in SIGNALS.items())}
        else 'signal ' || cast(signal as varchar) end
    when exit_code > 0 then 'ended with exit code ' || cast(exit_code as varchar) else 'failed' end"""

_OWN = ("role", "label", "outcome", "cause", "exit_code", "signal", "by_someone", "max_memory")


def step_summary(jobs: str, steps: str, by_id: bool, by_start: bool) -> str:
    """SQL for what the steps say of each job row, `owner`, which is null for steps that have none.

    sacct prints steps under their job. Ids and starts, where the file has them, find it even after sorting.
    The step that is named is one that ran out of memory, or else the first to fail.
    """
    order = f"coalesce(epoch_us(started_at), step * {2**62}), step, seq" if by_id and by_start else "seq"
    window = f"{'partition by job, task, cluster' if by_id else ''} order by {order} {SO_FAR}"
    shared = "seq, cluster, job, task, started_at, ended_at"
    rank = f"case when died and role = 'srun' then seq + case when cause = 'out_of_memory' then 0 else {2**40} end end"
    return f"""
        with owned as (
            select *, last_value(case when step = 0 then seq end ignore nulls) over ({window}) as owner,
                   last_value(case when step = 0 then ended_at end ignore nulls) over ({window}) as job_ended_at
            from (select {shared}, 1 as step, {", ".join(_OWN)} from {steps}
                  union all
                  select {shared}, 0, {", ".join("null" for _ in _OWN)} from {jobs}
                  where exists (select 1 from {steps})) every_row
        )
        select owner, count(*) as steps, max(max_memory) as max_memory,
               bool_or(died and cause = 'out_of_memory') as memory_out,
               bool_or(died and role = 'batch') as script_fault,
               bool_or(role = 'batch' and outcome = 'finished') as script_finished,
               max(case when role = 'batch' then exit_code end) as script_code,
               max(case when role = 'batch' then signal end) as script_signal,
               count(case when died and role = 'srun' then 1 end) as failed_steps,
               case when max(case when died and role = 'srun' then ended_at end)
                         = max(case when role = 'srun' then ended_at end)
                    then max(case when role = 'srun' then ended_at end) end as last_step_died_at,
               min_by(coalesce(case when outcome = 'failed' then cause end, 'error'), {rank}) as step_cause,
               min_by(exit_code, {rank}) as step_code,
               min_by(case when died then label || ' ' || {_HOW} end, {rank}) as step_detail
        from (select *, {_DIED} as died from owned where step = 1) judged group by owner"""
