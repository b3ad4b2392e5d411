"""Suspect nodes, as problems."""

import pyarrow as pa

from failcast.analysis.cost import priced
from failcast.analysis.nodes.evidence import TRIAL
from failcast.analysis.nodes.hosts import node_name
from failcast.analysis.nodes.study import study_nodes
from failcast.analysis.prices import SUMS, Scale
from failcast.engine.base import Relation
from failcast.engine.sql import micros
from failcast.problems.problem import Problem
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace, per_trace

_STRETCHES = pa.schema({"subject": pa.string(), "since_us": pa.int64(), "until_us": pa.int64()})


def node_problems(trace: Trace, scale: Scale) -> list[Problem]:
    """What they lost is also in the problems of the programs that failed on them."""
    if not (suspects := study_nodes(trace).suspects):
        return []
    rows = trace.rows(f"""
        select subject, gpu_hours, {scale.money} as money, {scale.weight} as weight
        from (select subject, count(*) as attempts, {SUMS} from {suspect_runs(trace)} where lost group by subject) s""")
    costs = {row.pop("subject"): row for row in rows}
    return [
        Problem(
            kind="node",
            subject=node.node,
            owner=None,
            cause="node_failure" if 2 * node.node_failures > node.failures else "error",
            attempts=node.failures,
            compute=node.lost_compute,
            first=node.first_failure,
            last=node.last_failure,
            ongoing=node.ongoing,
            next_step="drain" if node.ongoing else "check_node",
            latest_job=node.last_failed_job,
            node=node,
            **costs.get(node.node, {"gpu_hours": None}),
        )
        for node in suspects
    ]


@per_trace
def suspect_runs(trace: Trace) -> Relation:
    """The priced attempts that finished on a suspect, its `subject`, or failed there during its bad stretch."""
    stretches = [
        {
            "subject": each.node,
            "since_us": each.since and micros(each.since),
            "until_us": each.until and micros(each.until),
        }
        for each in study_nodes(trace).suspects
    ]
    return trace.table(f"""
        with spread as (
            select job, task, attempt, cluster, unnest(nodes) as host, nodes, kind, lost, exit_code, started_at,
                   {OVER_AT} as over_at, account, queue, compute, gpu_hours, billed
            from {priced(trace)} where {TRIAL}
        )
        select subject, a.* from spread a
        join {trace.table(pa.Table.from_pylist(stretches, _STRETCHES))} s on {node_name(trace, "host")} = subject
        where kind = 'finished' or coalesce(epoch_us(over_at) between since_us and until_us, true)""")
