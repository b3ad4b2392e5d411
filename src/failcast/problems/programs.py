"""The programs that lost the most compute, and those that failed most often, and the errors that struck the site."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from failcast.analysis.cost import priced
from failcast.analysis.job_errors import JobError
from failcast.analysis.prices import Scale
from failcast.analysis.recurrence import FEWEST_REPEATS, KIND, SUBJECT, recurrence
from failcast.analysis.retries.tries import fates, tries
from failcast.analysis.sizing import Advice, Resource, advice_for
from failcast.config import Floor
from failcast.engine.base import Relation
from failcast.engine.sql import key_of, lit, lits, micros
from failcast.policy.loops.crash_loops import CrashLoop, main_loops
from failcast.policy.loops.search import found_loops, lacking
from failcast.problems.problem import Failures, Kind, Problem, Step
from failcast.trace.causes import LIMIT_OF, NO_OUTPUT_FILE
from failcast.trace.periods import OVER_AT
from failcast.trace.schema import ERROR
from failcast.trace.trace import Trace

LATE_SECONDS = 3600
RETRIES_A_JOB = 10
THREADS_A_CORE = 2
"""A job is often given so many times the CPUs that it asked for."""
RARE = 10
"""With more successes than this to each loss, losses reach a floor only by their cost, or in a row."""
MOST_COSTLY, MOST_REPEATED, MOST_OF_AN_OWNER, MOST = 200, 10, 3, 1000
_NODES = "array_to_string(nodes, ',')"
_TIMES = ("first_us", "last_us")
_GUESSES = ("read_output", "try_short_run", "compare_runs", "try_another_node", "notify", "mend_held")
"""The steps that give way to the fix of an error which most of the outputs show."""


def program_problems(trace: Trace, scale: Scale, floor: Floor | None = None) -> list[Problem]:
    """The costliest, the most repeated of each kind and each owner's worst, up to `MOST`; or all that reach `floor`."""
    chosen = f"turn <= {MOST_OF_AN_OWNER} order by turn, place limit {MOST}"
    if floor:
        counted = f"case when {RARE} * attempts >= successes then attempts else streak end"
        chosen = f"""kind = 'site' or {counted} >= {floor.failures}
                     or compute >= {floor.compute} or gpu_hours >= {floor.gpu_hours}"""
    by_cost = "order by round(weight, 9) desc, attempts desc, program, kind"
    top = trace.table(f"""
        with weighed as (
            select *, {scale.weight} as weight, {scale.money} as money from {recurrence(trace)}
        ), placed as (
            select *, row_number() over ({by_cost}) as place,
                   row_number() over (partition by kind order by attempts desc, compute desc, program) as by_count,
                   row_number() over (partition by "user" {by_cost}) as of_owner
            from weighed
        ), called as (
            select *, case when place <= {MOST_COSTLY} or by_count <= {MOST_REPEATED} then 0 else of_owner end as turn
            from placed
        )
        select * from called where {chosen}""")
    rows = _described(trace, top)
    trace.drop(top)
    failing = [row["program"] for row in rows if row["kind"] == "failed"]
    loops = main_loops(trace, found_loops(trace), failing) if failing and not lacking(trace) else {}
    if loops and trace.knows("error_signature"):
        struck = {row["job"] for row in trace.rows(f"select distinct job from {priced(trace)} where site_error")}
        loops = {program: loop for program, loop in loops.items() if loop.job not in struck}
    limited = {row["program"] for row in rows if row["cause"] in LIMIT_OF and row["kind"] != "site"}
    advice = advice_for(trace, sorted(limited))
    # On a cluster of one node, where a program ran says nothing.
    node = next((row["node"] for row in rows if row["node"]), None)
    if node and not trace.shows(f"{_NODES} not in ('', {lit(node)})"):
        rows = [row | {"node": None} for row in rows]
    return [
        _problem(row, loops.get(row["program"]) if row["kind"] == "failed" else None, advice.get(row["program"], {}))
        for row in rows
    ]


def _described(trace: Trace, top: Relation) -> list[dict[str, Any]]:
    held = "false"
    if trace.knows("wait_reason"):
        waiting = "having bool_or(fate = 'held') and not bool_or(fate = 'looping')"
        jobs = trace.rows(f"select job from ({fates(trace, tries(trace))}) f group by job {waiting}")
        held = f"coalesce(kind = 'failed' and latest_job in ({lits(row['job'] for row in jobs)}), false)"
    # Where an end is only inferred, it may fall after the log's. Its cost is placed earlier too.
    latest = lit(micros(trace.end) if trace.end and not trace.knows("ended_at") else 2**62)
    first, last = (f"make_timestamptz(case when {us} > {latest} then {latest} else {us} end)" for us in _TIMES)
    return trace.rows(f"""
        with losses as (
            select a.* from (
                select {SUBJECT} as program, {KIND} as kind, job, cause, elapsed, exit_code, detail, nodes, hung, ran,
                       task, cpus, requested_cpus, {", ".join(ERROR)}, {OVER_AT} as over_at
                from {priced(trace)} where not interactive
            ) a join {top} t on a.program = t.program and a.kind = t.kind
        ), errors as (
            select * from (
                select program, kind, {", ".join(ERROR)}, job as error_job, over_at as error_at,
                       count(*) over (partition by program, kind, error_signature) as with_error
                from losses where error_signature is not null
            ) counted
            qualify row_number() over (partition by program, kind
                                       order by with_error desc, error_at desc, error_job desc, error_line) = 1
        ), latest as (
            select program, kind, max(job) as latest_job from losses
            join (select program, kind, max(over_at) as last_at from losses group by 1, 2) l using (program, kind)
            where over_at is not distinct from last_at group by program, kind
        ), causes as (
            select * from (select program, kind, cause, count(*) as with_cause from losses group by 1, 2, 3) counted
            qualify row_number() over (partition by program, kind order by with_cause desc, cause) = 1
        ), manner as (
            select program, kind, median(elapsed) as typical_seconds, count(case when hung then 1 end) as hung,
                   case when count(exit_code) = count(*) and min(exit_code) = max(exit_code)
                        then nullif(min(exit_code), 0) end as exit_code,
                   case when count(detail) = count(*) and min(detail) = max(detail) then min(detail) end as detail,
                   case when count(nodes) = count(*) and max(array_length(nodes)) = 1
                         and min({_NODES}) = max({_NODES}) then min({_NODES}) end as node,
                   case when avg(cpus / nullif(requested_cpus, 0)) > {THREADS_A_CORE} then avg(cpus) end as given_cpus,
                   bool_or(ran is distinct from false) as any_ran,
                   -- A requeue overwrites the output, so a task may have left only one to read.
                   greatest(count(error_kind), count(distinct {key_of("job", "task")})) as outputs
            from losses group by program, kind
        )
        select *, {first} as "first", {last} as "last", {held} as held
        from {top} join latest using (program, kind) join causes using (program, kind) join manner using (program, kind)
        left join errors using (program, kind) order by place""")


def _problem(row: dict[str, Any], loop: CrashLoop | None, advice: Mapping[Resource, Advice]) -> Problem:
    failures = Failures(**{field.name: row[field.name] for field in fields(Failures)})
    # More time would only let it hang for longer.
    hangs = 2 * row["hung"] > row["attempts"]
    more = advice.get(LIMIT_OF[row["cause"]]) if row["cause"] in LIMIT_OF and not hangs else None
    ongoing = (row["ongoing"] and not row["held"]) or bool(loop and loop.ongoing)
    error = JobError.of(row)
    step = "check_hang" if hangs else _next_step(row["kind"], row["cause"], row["attempts"], failures, loop)
    if step == "survive_eviction" and not row["any_ran"]:
        step = "check_placement"
    if step in _GUESSES and error and error.fix and 2 * error.attempts >= row["outputs"]:
        step = "fix_error"
    return Problem(
        **{name: row[name] for name in ("kind", "cause", "attempts", "compute", "gpu_hours", "first", "last")},
        **{name: row[name] for name in ("money", "weight", "hung", "users")},
        subject=row["program"],
        owner=None if row["kind"] == "site" else row["user"],
        ongoing=ongoing,
        held=row["held"] and not ongoing,
        next_step=step,
        latest_job=row["latest_job"],
        failures=failures,
        loop=loop,
        advice=more,
        error=error,
    )


def _next_step(kind: Kind, cause: str, attempts: int, failures: Failures, loop: CrashLoop | None) -> Step:
    if kind == "site":
        return "mend_site"
    if cause == "node_failure":
        return "check_nodes"
    if kind == "evicted":
        return "survive_eviction"
    if cause in LIMIT_OF:
        return "resize"
    if failures.detail == NO_OUTPUT_FILE:
        return "mend_output_path"
    if loop and loop.may_be_planned:
        return "ask_if_planned"
    if failures.node and attempts >= FEWEST_REPEATS and not failures.successes:
        return "try_another_node"
    if loop and loop.held:
        return "mend_held"
    if loop and (loop.ongoing or 4 * loop.failures >= attempts):
        # A person resubmits, and may be fixing it, so only the scheduler's own retries are ever held.
        return "notify" if loop.shape == "resubmitted" else "hold" if loop.ongoing else "cap_retries"
    if attempts >= RETRIES_A_JOB * failures.jobs and not failures.successes:
        return "cap_retries"
    if failures.successes >= 2 * attempts and failures.streak < FEWEST_REPEATS:
        return "compare_runs"
    return "try_short_run" if (failures.typical_seconds or 0) > LATE_SECONDS else "read_output"
