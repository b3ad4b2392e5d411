"""Narrows a trace to one user, account or queue, before any analysis sees it, so that nobody else's work can leak."""

from collections.abc import Mapping
from dataclasses import replace

from failcast.analysis.charges import charges
from failcast.engine.base import Relation
from failcast.engine.sql import lit, quoted
from failcast.errors import FailcastError, unknown
from failcast.trace.causes import NO_OUTPUT_FILE
from failcast.trace.trace import Trace


def belonging_to(trace: Trace, scope: Mapping[str, str]) -> Trace:
    """The attempts that have all these values, such as `{"user": "ada"}`. Its accounting tells only of them."""
    if not scope:
        return trace
    for column, name in scope.items():
        _check(trace, column, name)
    wanted = " and ".join(f"{quoted(column)} = {lit(name)}" for column, name in scope.items())
    attempts = trace.table(f"select * from {charges(trace)} where {wanted}")
    jobs = trace.table(_own_jobs(trace, attempts))
    # The scheduler's remarks may name whoever cancelled or displaced a job.
    blank = {
        "detail": f"case when detail = {lit(NO_OUTPUT_FILE)} then detail end",
        "wait_reason": "cast(null as varchar)",
    }
    if "user" not in scope:
        # Output is its owner's alone, and a signature may repeat most of a line.
        blank["error_line"] = "cast(null as varchar)"
        blank["error_signature"] = "case when error_signature is not null then replace(error_kind, '_', ' ') end"
    views = {
        "attempts": f"""
            select {_columns(trace, attempts, chain="own_chain", **blank)}
            from {attempts} a join (select job as own_job, chain as own_chain from {jobs}) j on job = own_job""",
        "jobs": f"select * from {jobs}",
    }
    for name in trace.tables.keys() & {"usage", "constraints"}:
        views[name] = f"select * from {trace.tables[name]} where job in (select job from {jobs})"
    count = trace.row(f"select count(*) as n from {attempts}")["n"]
    return trace.altered(views, accounting=replace(trace.accounting, files=(), rows=count, left_out={}, notes=()))


def _check(trace: Trace, column: str, name: str) -> None:
    found = trace.rows(f"select distinct {quoted(column)} as name from {trace.attempts} where {quoted(column)} <> ''")
    names = sorted(row["name"] for row in found)
    if not names:
        raise FailcastError(f"--{column} needs a log that names each job's {column}, and this one does not")
    if name not in names:
        raise unknown(f"--{column}", name, names, f"no job in the log has that {column}")


def _own_jobs(trace: Trace, attempts: Relation) -> str:
    """SQL for their jobs, with no link to a job outside them."""
    columns = _columns(
        trace,
        trace.jobs,
        chain="coalesce(max(case when job = chain then job end) over (partition by chain), "
        "min(job) over (partition by chain))",
        parent="own_parent",
        dependencies="own_dependencies",
    )
    return f"""
        with own as (
            select * from {trace.jobs} where job in (select job from {attempts})
        ), edges as (
            select job as dependant, unnest(dependencies) as upstream from own
        ), links as (
            select dependant, array_agg(upstream) as own_dependencies from edges
            where upstream in (select job from own) group by dependant
        )
        select {columns} from own left join links on job = dependant
        left join (select job as own_parent from own) p on parent = own_parent"""


def _columns(trace: Trace, table: Relation, **values: str) -> str:
    return ", ".join(f"{values.get(name, quoted(name))} as {quoted(name)}" for name in trace.engine.columns(table))
