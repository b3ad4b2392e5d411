"""What each machine is, and how busy it was."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from failcast import words
from failcast.analysis.nodes.trials import hosts, node_name
from failcast.engine.base import Relation
from failcast.engine.sql import SECOND, lit, micros
from failcast.trace.periods import OVER_AT
from failcast.trace.reading import Units
from failcast.trace.trace import Trace, per_trace

LOADS = ("up to 25%", "25% to 50%", "50% to 75%", "75% to 100%", "100% to 125%", "over 125%")
MOST_LOAD_READINGS = 5_000_000
"""A node's load is read every minute, or as much more seldom as keeps the site's readings below this."""
_PACKED = 21


@per_trace
def hardware(trace: Trace) -> Relation:
    """`node, platform, switch, cpus, memory, removals, family`, as of the log's end.

    A `family` is the nodes whose names differ in their last number only, which is all that most logs tell of them.
    """
    if trace.has("machines"):
        known = f"coalesce(time <= {lit(trace.end)}, true)" if trace.end else "true"
        during = f"time >= {lit(trace.start)}" if trace.start else "true"
        latest = ", ".join(
            f"max_by({name}, case when {name} is not null then n end) as {name}"
            for name in ("platform", "switch", "cpus", "memory")
        )
        sql = f"""
            select node, {latest}, count(case when event = 'remove' and {during} then 1 end) as removals,
                   cast(null as varchar) as family
            from (select *, row_number() over (partition by node order by epoch_us(time), event, cpus, memory) as n
                  from {trace.tables["machines"]} where {known}) m
            group by node"""
    else:
        sql = f"""
            with stems as (select name as node, nullif(rtrim(name, '0123456789'), '') as stem from {hosts(trace)})
            select node, cast(null as varchar) as platform, cast(null as varchar) as switch,
                   cast(null as double) as cpus, cast(null as double) as memory, cast(null as bigint) as removals,
                   case when count(*) over (partition by stem) > 1 then stem || '*' end as family
            from stems"""
    return trace.table(sql)


def shape_name(cpus: float, memory: float, units: Units) -> str:
    return f"{words.number(cpus)} {units.cpus}, {words.number(memory)} {units.memory}"


@dataclass(frozen=True)
class Loads:
    """The place in `LOADS` of the CPU that was held on each node as each slot of time began."""

    table: Relation
    """A row's `bands` holds `_PACKED` readings, three bits each. A join with a row for each would be slow."""
    reading: str
    """SQL for the number of the reading at a trial's start."""

    def of(self, trials: str) -> str:
        """SQL for the trials, each with its `band`."""
        return f"""(
            select t.*, nullif((bands >> cast(reading % {_PACKED} * 3 as int)) & 7, 0) - 1 as band
            from (select *, {self.reading} as reading from {trials} r) t
            left join {self.table} on reading // {_PACKED} = pack)"""


def node_loads(trace: Trace) -> Loads | None:
    """A node of unknown size is taken to be full at its busiest."""
    if not (trace.start and trace.end and trace.knows("started_at") and trace.knows("cpus")):
        return None
    sizes = trace.query(f"select cpus from {hosts(trace)} left join {hardware(trace)} on name = node order by number")
    # A table of machines may leave out most of them.
    nodes = max(trace.row(f"select count(*) as n from {hardware(trace)}")["n"], len(sizes) // 2)
    start, end = micros(trace.start), micros(trace.end)
    slot = max(60 * SECOND, (end - start) * nodes // MOST_LOAD_READINGS)
    # The first and last slot hold all that lies beyond the period. Before it there is no reading, since the attempts
    # that were over by its start are missing.
    first = start // slot - 1
    slots = end // slot - first + 2

    def place(us: str, unknown: int) -> str:
        return f"least(greatest(coalesce({us} // {slot} - {first}, {unknown}), 0), {slots - 1})"

    held = trace.batches(f"""
        select amount, cast(number as bigint) * {slots} + opened as opening, closed - opened as length from (
            select cluster, unnest(nodes) as host,
                   cast(round(1e6 * coalesce(cpus, 0) / array_length(nodes)) as bigint) as amount,
                   {place("epoch_us(started_at)", 0)} as opened, {place(f"epoch_us({OVER_AT})", slots)} as closed
            from {trace.attempts} where ran and array_length(nodes) > 0
        ) a join {hosts(trace)} h on {node_name(trace, "host")} = name""")
    bands = trace.table(_bands(held, 1e6 * sizes["cpus"].to_numpy(), slots))
    return Loads(bands, f"cast(node as bigint) * {slots} + {place('started_us', 0)}")


def _bands(held: Iterator[pa.RecordBatch], sizes: NDArray[np.float64], slots: int) -> pa.Table:
    """The readings at which something started. They are numbered by node, and then by slot."""
    changes, starts = np.zeros(len(sizes) * slots, np.int64), np.zeros(len(sizes) * slots, bool)
    for amount, opening, length in ([column.to_numpy() for column in batch.columns] for batch in held):
        np.add.at(changes, opening, amount)
        np.subtract.at(changes, opening + length, amount)
        starts[opening] = True
    levels = changes.reshape(-1, slots)
    np.cumsum(levels, axis=1, out=levels)
    sizes = np.where(np.isnan(sizes), levels.max(axis=1), sizes)
    starts[::slots] = False
    readings = np.flatnonzero(starts & np.repeat(sizes > 0, slots))
    quarters = np.ceil(4 * levels.ravel()[readings - 1] / sizes[readings // slots])
    bands = np.zeros(len(changes) // _PACKED + 1, np.int64)
    np.add.at(bands, readings // _PACKED, quarters.clip(1, len(LOADS)).astype(np.int64) << readings % _PACKED * 3)
    return pa.table({"pack": np.arange(len(bands)), "bands": bands})
