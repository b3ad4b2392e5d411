"""What each machine is, and how busy it was."""

from dataclasses import dataclass

import numpy as np

from failcast import words
from failcast.analysis.arrays import Floats, Integers
from failcast.analysis.nodes.blocks import Block
from failcast.analysis.nodes.hosts import hosts, on_each_node
from failcast.engine.base import Relation
from failcast.engine.sql import SECOND, lit, micros
from failcast.trace.periods import OVER_AT
from failcast.trace.reading import Units
from failcast.trace.trace import Trace, per_trace

LOADS = ("up to 25%", "25% to 50%", "50% to 75%", "75% to 100%", "100% to 125%", "over 125%")
MOST_LOAD_READINGS = 5_000_000
"""A node's load is read every minute, or as much more seldom as keeps the site's readings below this."""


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
    """The CPU that was held on each node as each slot of time began."""

    held: Integers
    """By node, and then by slot, in millionths. The first and last slot have all that lies beyond the period."""
    sizes: Floats
    first: int
    slot: int

    def bands(self, block: Block) -> Integers:
        """For each row, the place in `LOADS` of its node's load when it started, or -1."""
        slots = self.held.shape[1]
        slot = np.fmin(np.fmax(np.floor(block.started_us / self.slot) - self.first, 0), slots - 1).astype(int)
        size = self.sizes[block.node]
        # There is no reading before the period, since the attempts that were over by its start are missing.
        known = (slot > 0) & (size > 0)
        quarters = np.ceil(4 * self.held.take(block.node * np.int64(slots) + slot - 1) / np.where(known, size, 1))
        return np.where(known, quarters.clip(1, len(LOADS)) - 1, -1).astype(int)


def node_loads(trace: Trace) -> Loads | None:
    """A node of unknown size is taken to be full at its busiest."""
    if not (trace.start and trace.end and trace.shows("started_at is not null") and trace.shows("cpus is not null")):
        return None
    sizes = trace.query(f"select cpus from {hosts(trace)} left join {hardware(trace)} on name = node order by number")
    # A table of machines may leave out most of them.
    nodes = max(trace.row(f"select count(*) as n from {hardware(trace)}")["n"], len(sizes) // 2)
    start, end = micros(trace.start), micros(trace.end)
    slot = max(60 * SECOND, (end - start) * nodes // MOST_LOAD_READINGS)
    first = start // slot - 1
    slots = end // slot - first + 2

    def place(us: str, unknown: int) -> str:
        return f"least(greatest(coalesce({us} // {slot} - {first}, {unknown}), 0), {slots - 1})"

    held = trace.batches(f"""
        with holdings as (
            select cluster, nodes, cast(round(1e6 * coalesce(cpus, 0) / array_length(nodes)) as bigint) as amount,
                   {place("epoch_us(started_at)", 0)} as opened, {place(f"epoch_us({OVER_AT})", slots)} as closed
            from {trace.attempts} where ran and array_length(nodes) > 0
        )
        select amount, cast(node * {slots} + opened as int) as opening,
               cast(node * {slots} + closed as int) as closing
        from {on_each_node(trace, "holdings")} h""")
    levels = np.zeros((len(sizes), slots), np.int64)
    for amount, opening, closing in ([column.to_numpy() for column in batch.columns] for batch in held):
        np.add.at(levels.ravel(), opening, amount)
        np.subtract.at(levels.ravel(), closing, amount)
    np.cumsum(levels, axis=1, out=levels)
    cpus = 1e6 * sizes["cpus"].to_numpy()
    return Loads(levels, np.where(np.isnan(cpus), levels.max(axis=1), cpus), first, slot)
