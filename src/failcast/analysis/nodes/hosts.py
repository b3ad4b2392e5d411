"""The names of a log's nodes."""

from failcast.engine.base import Relation
from failcast.trace.trace import Trace, per_trace


@per_trace
def hosts(trace: Trace) -> Relation:
    """The `name` of each node that an attempt names, and its `number`, which counts from 0 in order of name."""
    return trace.table(f"""
        select name, cast(row_number() over (order by name) - 1 as int) as number from (
            select distinct {node_name(trace, "host")} as name
            from (select cluster, unnest(nodes) as host from {trace.attempts}
                  union all select cluster, failed_node from {trace.attempts} where failed_node is not null) a
        ) named""")


def on_each_node(trace: Trace, attempts: str) -> str:
    """SQL for the attempts, once for each of their `nodes`: a `host`, whose number is `node`."""
    return f"""(select s.*, number as node from (select *, unnest(nodes) as host from {attempts}) s
                join {hosts(trace)} h on {node_name(trace, "host")} = h.name)"""


def node_name(trace: Trace, host: str) -> str:
    """SQL for a node's name, with its cluster's in front if two clusters share a name."""
    return f"concat_ws(':', cluster, {host})" if _names_clash(trace) else host


@per_trace
def _names_clash(trace: Trace) -> bool:
    if trace.row(f"select count(distinct cluster) as n from {trace.attempts}")["n"] < 2:
        return False
    hosts = f"select cluster, unnest(nodes) as host from {trace.attempts}"
    return bool(trace.rows(f"select host from ({hosts}) h group by host having min(cluster) <> max(cluster) limit 1"))
