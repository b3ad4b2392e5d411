"""Losses over time, in buckets that follow the site's clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

import pyarrow as pa

from failcast.analysis.charges import share_within
from failcast.analysis.cost import priced
from failcast.analysis.nodes.evidence import TRIAL
from failcast.analysis.nodes.hosts import node_name
from failcast.analysis.nodes.study import study_nodes
from failcast.analysis.prices import Scale
from failcast.engine.base import Relation
from failcast.engine.sql import from_micros, lits, micros
from failcast.trace.periods import opening
from failcast.trace.trace import Trace, per_trace

MOST_SUSPECTS = 25

_DAY = 86400
_BUCKET_SECONDS = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)
_MOST_BUCKETS = 60
_AT_END = "held_to_us >= bucket_us and held_to_us < next_us"


@dataclass(frozen=True)
class Bucket:
    """The hours that losses of one kind held during it. `attempts` counts those that ended in it."""

    start: datetime
    kind: str
    attempts: int
    compute: float | None
    gpu_hours: float | None
    money: float | None


@dataclass(frozen=True)
class Series:
    seconds: int
    buckets: tuple[Bucket, ...]
    """Those with a loss."""


@dataclass(frozen=True)
class NodeBucket:
    """The attempts that passed or failed on a suspect, and on all the nodes that are not suspects."""

    start: datetime
    attempts: int
    failures: int
    other_attempts: int
    other_failures: int


def losses_over_time(trace: Trace, scale: Scale, zone: tzinfo = UTC) -> Series:
    share = share_within("bucket_us", "next_us")
    rows = trace.rows(f"""
        select bucket_us, kind, count(case when {_AT_END} then 1 end) as attempts,
               sum(compute * {share}) as compute, sum(gpu_hours * {share}) as gpu_hours,
               sum({scale.money} * {share}) as money
        from {priced(trace)} a join {_buckets(trace, zone)} b on held_from_us < next_us and held_to_us >= bucket_us
        where lost group by bucket_us, kind order by bucket_us, kind""")
    return Series(_bucket_seconds(trace), tuple(Bucket(from_micros(row.pop("bucket_us")), **row) for row in rows))


def suspects_over_time(trace: Trace, zone: tzinfo = UTC) -> dict[str, tuple[NodeBucket, ...]]:
    """For the worst suspects."""
    suspects = [node.node for node in study_nodes(trace).suspects]
    if not suspects:
        return {}
    node = node_name(trace, "host")
    rows = trace.rows(f"""
        with spread as (
            select cluster, unnest(nodes) as host, outcome, held_to_us from {priced(trace)} where {TRIAL}
        )
        select case when {node} in ({lits(suspects)}) then {node} end as suspect, bucket_us, count(*) as attempts,
               count(case when outcome <> 'finished' then 1 end) as failures
        from spread join {_buckets(trace, zone)} b on {_AT_END} group by 1, 2""")
    counts = {(row["suspect"], row["bucket_us"]): (row["attempts"], row["failures"]) for row in rows}
    starts = sorted({us for _, us in counts})
    return {
        name: tuple(
            NodeBucket(from_micros(us), *counts.get((name, us), (0, 0)), *counts.get((None, us), (0, 0)))
            for us in starts
        )
        for name in suspects[:MOST_SUSPECTS]
    }


def _bucket_seconds(trace: Trace) -> int:
    """To suit the time since the log's opening, though a run from before it is drawn whole."""
    start, opens, end = trace.start, opening(trace), trace.end
    span = max(end - opens, (end - start) / 4).total_seconds() if start and opens and end else 0
    return next((size for size in _BUCKET_SECONDS if span <= size * _MOST_BUCKETS), _BUCKET_SECONDS[-1])


@per_trace
def _buckets(trace: Trace, zone: tzinfo) -> Relation:
    """`bucket_us` and `next_us`. The last bucket includes the trace's very end."""
    edges: list[int] = []
    if trace.start and trace.end:
        step = timedelta(seconds=_bucket_seconds(trace))
        edge = trace.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        # Days run from midnight to midnight even when the clocks change. Hours are always as long.
        edge = edge if step.days else edge.astimezone(UTC)
        edge += (trace.start - edge) // step * step
        while not edges or edge < trace.end:
            edges.append(micros(edge))
            edge += step
        edges.append(micros(trace.end) + 1)
    rows = [{"bucket_us": first, "next_us": last} for first, last in pairwise(edges)]
    return trace.table(pa.Table.from_pylist(rows, pa.schema({"bucket_us": pa.int64(), "next_us": pa.int64()})))
