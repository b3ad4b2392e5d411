"""What a policy sees: the starts and endings of attempts, one at a time and in order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import pyarrow as pa

from failcast.analysis.nodes.evidence import TRIED_NODES
from failcast.analysis.nodes.monitor import NodeMonitor
from failcast.analysis.retries.tries import STARTED, begun_us
from failcast.engine.base import Relation
from failcast.engine.sql import SECOND, lits
from failcast.trace.periods import OVER_AT
from failcast.trace.schema import ENDINGS
from failcast.trace.trace import Trace
from failcast.trace.usage import measures_use, with_usage


class Event(NamedTuple):
    """Times are microseconds since 1970. A start carries nothing that is known only at the end."""

    time: int
    kind: str
    """`start`, or the outcome: `finished`, `failed`, `evicted`, `killed` or `lost`."""
    job: str
    task: str
    attempt: int
    program: str
    started: int | None = None
    """Null if the attempt never started, or did so before the log."""
    elapsed: float | None = None
    nodes: Sequence[str] | None = None
    cause: str | None = None
    exit_code: int | None = None
    cpus: float | None = None
    interactive: bool = False
    usage: Sequence[float | None] | None = None
    """A failed attempt's mean CPU, peak CPU, mean memory and peak memory."""
    risk: float | None = None
    """At a start, the chance that such work fails or is evicted. Without it, the attempt is not cloned."""
    suspect_node: str | None = None
    """At a failure, one of its nodes on which unrelated work fails too."""
    outage: bool = False
    """At a failure, whether work is failing all over the site."""
    doubtful: bool = False
    """Whether the case against `suspect_node` rests only on other crash loops."""
    error: str | None = None
    """At a failure, the signature of the error in its output, if that was read."""


ORDER = "time, job, task, attempt, is_ending"


class NodeAnnotator:
    """Adds to live events what a replay works out beforehand: the evidence against nodes, and outages."""

    def __init__(self) -> None:
        self.monitor = NodeMonitor()

    def annotate(self, event: Event) -> Event:
        if event.kind == "start":
            return event
        now, task = event.time / SECOND, (event.job, event.task)
        signal = self.monitor.observe(now, event.program, task, event.nodes, event.kind, event.cause, event.error)
        return event._replace(**signal._asdict()) if signal else event


def events(trace: Trace) -> Iterator[Event]:
    """All of a trace's events in order, as a scheduler would tell them: with no `risk`, `suspect_node` or `outage`."""
    return unpack(trace.batches(f"{events_sql(trace)} order by {ORDER}")) if trace.start else iter(())


def events_sql(
    trace: Trace, where: str = "true", signals: Relation | None = None, risk: str = "null", lone_starts: bool = True
) -> str:
    """The events of some attempts, optionally with their `node_signals`. `risk` is an expression.

    A field that the log never fills has no column, since the rows are to be sorted.
    """
    usage = "mean_cpus, peak_cpus, mean_memory, peak_memory"
    fields = {name: (name, name) for name in ("job", "task", "attempt", "program", "cpus", "interactive")} | {
        "time": (begun_us(trace), f"epoch_us({OVER_AT})"),
        "is_ending": ("false", "true"),
        "kind": ("'start'", "outcome"),
        "started": ("epoch_us(started_at)", "epoch_us(started_at)"),
        "elapsed": ("null", "elapsed"),
        "cause": ("null", "cause"),
    }
    if trace.knows("nodes") or trace.knows("failed_node"):
        fields["nodes"] = "nodes", TRIED_NODES
    if trace.knows("exit_code"):
        fields["exit_code"] = "null", "exit_code"
    if trace.knows("error_signature"):
        fields["error"] = "null", "error_signature"
    if measures_use(trace):
        fields["usage"] = "null", f"case when outcome = 'failed' and coalesce({usage}) is not null then [{usage}] end"
    if risk != "null":
        fields["risk"] = f"cast({risk} as double)", "null"
    if signals:
        fields["suspect_node"] = "null", "suspect_node"
        fields |= {name: ("false", f"coalesce({name}, false)") for name in ("outage", "doubtful")}
    with_tasks = f"(task <> '' or job in (select distinct job from {trace.attempts} where task <> ''))"
    at_start, at_end = (", ".join(f"{both[side]} as {name}" for name, both in fields.items()) for side in range(2))
    return f"""
        with chosen as (select * from {with_usage(trace, at_failure=True)} a where {STARTED} and ({where}))
        select * from (
            select {at_start} from chosen where ran and {"true" if lone_starts else with_tasks}
            union all
            select {at_end} from chosen {f"left join {signals} using (job, task, attempt)" if signals else ""}
            where outcome in ({lits(ENDINGS)})
        ) told where time is not null"""


def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Event]:
    def field(batch: pa.RecordBatch, name: str) -> Iterable[Any]:
        return values(batch[name]) if name in batch.schema.names else repeat(Event._field_defaults[name], len(batch))

    rows = (zip(*(field(batch, name) for name in Event._fields), strict=True) for batch in batches)
    return map(tuple.__new__, repeat(Event), chain.from_iterable(rows))


def values(column: pa.Array) -> list[Any]:
    """`to_pylist`, by the quickest way that keeps the types."""
    listed: list[Any]
    if column.null_count == len(column):
        listed = [None] * len(column)
    elif pa.types.is_string(column.type) or not (column.null_count or pa.types.is_list(column.type)):
        listed = column.to_numpy(zero_copy_only=False).tolist()
    else:
        listed = column.to_pylist()
    return listed
