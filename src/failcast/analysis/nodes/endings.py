"""What passed and what failed on each node, unless by an error of the whole site's."""

from typing import NamedTuple

from failcast.analysis.cost import priced
from failcast.analysis.nodes.constants import OUTBREAK_SHARE, SUBMITTED_TOGETHER_SECONDS
from failcast.analysis.nodes.evidence import TRIAL, TRIED_NODES
from failcast.analysis.nodes.hosts import on_each_node
from failcast.engine.base import Relation
from failcast.engine.sql import SECOND, SO_FAR
from failcast.trace.periods import OVER_AT
from failcast.trace.programs import OWNED_BY
from failcast.trace.trace import Trace

_BLOCK = "node, turn, work, width, cast(us as double) as us, cast(started_us as double) as started_us"


class Endings(NamedTuple):
    rows: Relation
    """One for each node of each attempt, with the columns of a `Block`."""
    failures: Relation
    """Those that failed, with their particulars."""
    attempts: Relation


def node_endings(trace: Trace) -> Endings:
    tried = trace.table(_tried(trace))
    failures = trace.table(_failures(trace, tried))
    rows = trace.view(f"""
        select {_BLOCK}, true as failed, counts from {failures}
        union all select {_BLOCK}, false, true from {on_each_node(trace, f"{tried} where failed = 0")} passes""")
    return Endings(rows, failures, tried)


def _tried(trace: Trace) -> str:
    """SQL for the attempts that passed or failed, each with the `work` among which it is compared."""
    return f"""
        with works as (
            -- Programs that ran in one place only are pooled by owner, which gives them something to be compared with.
            select program, cast(row_number() over (order by program) as int) as own,
                   min(nodes[1]) = max(nodes[1]) and min(array_length(nodes)) = max(array_length(nodes)) as stays,
                   min({OWNED_BY}) as owner
            from {trace.attempts} where {TRIAL} group by program
        ), pooled as (
            select program, own, case when stays and owner is not null then min(own) over (partition by stays, owner)
                                      else own end as work from works
        ), ended as (
            select job, task, attempt, own as program, work, cluster, elapsed, {TRIED_NODES} as nodes,
                   cast(array_length({TRIED_NODES}) as int) as width,
                   epoch_us({OVER_AT}) as us, epoch_us(started_at) as started_us,
                   epoch_us(submitted_at) // {SUBMITTED_TOGETHER_SECONDS * SECOND} as batch,
                   case when outcome = 'finished' then 0 else 1 end as failed,
                   case when cause = 'node_failure' then 1 else 0 end as crashed,
                   case when lost then compute end as lost_compute,
                   case when site_error then error_signature end as outbreak
            from {priced(trace)} a join pooled p on a.program = p.program where {TRIAL}
        )
        select row_number() over (order by us, job, task, attempt) as turn, * from ended"""


def _failures(trace: Trace, tried: Relation) -> str:
    """SQL for each failure on each of its nodes. It `counts` unless it repeats another."""
    # Hindsight allows one thing that the monitor cannot do: a black hole fails a whole batch before the first of its
    # siblings has finished elsewhere, and then as many failures count as there are siblings that finish.
    return f"""
        with histories as (
            select turn, failed, sum(1 - failed) over (partition by work order by turn {SO_FAR}) as passes_before
            from {tried} where work in (select work from {tried} group by work having sum(failed) > 1)
        ), siblings as (
            select work, batch, count(*) as siblings from {tried} where failed = 0 group by work, batch
        ), failing as (
            select * from {tried} left join siblings using (work, batch)
            left join (select turn, passes_before from histories where failed = 1) h using (turn) where failed = 1
        ), failures as (
            select f.*, row_number() over (partition by job, task, node order by attempt) = 1 and crashed = 0 as fresh
            from {on_each_node(trace, "failing")} f
            left join ({_sources_of_outbreaks(trace)}) o on outbreak = signature and host = source
            where outbreak is null or source is not null
        )
        select node, turn, work, width, us, started_us, crashed, program, job, elapsed, lost_compute,
               crashed = 1 or (fresh and row_number() over (partition by work, node, passes_before, fresh order by turn)
                                         <= greatest(1, coalesce(siblings, 0))) as counts
        from failures"""


def _sources_of_outbreaks(trace: Trace) -> str:
    """One broken node also strikes many users with one error, but a licence is no node's fault."""
    return f"""
        select signature, source from (
            select signature, source, count(*) / sum(sum(1e0 / width)) over (partition by signature) as share
            from (select error_signature as signature, unnest(nodes) as source, array_length(nodes) as width
                  from {priced(trace)} where site_error and error_kind <> 'license') struck
            group by signature, source) shares
        where share >= {OUTBREAK_SHARE}"""
