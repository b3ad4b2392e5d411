"""Failures against what servers are: platform, shape, load, switch, and removals from the cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Integers
from failcast.analysis.contrasts import Effect, Strata, contrasts
from failcast.analysis.nodes.blocks import Block, Outcomes, distinct
from failcast.analysis.nodes.constants import SIGNIFICANCE
from failcast.analysis.nodes.hardware import LOADS, Loads, hardware, node_loads, shape_name
from failcast.analysis.nodes.hosts import hosts
from failcast.engine.base import Relation
from failcast.engine.sql import key_of, lits
from failcast.trace.trace import Trace

MOST_GROUPS = 12
"""Of a trait with more, such as the switch, those that stand out most are given."""

FEWEST_ATTEMPTS = 20
_SAME_WORK = (Strata("program", "work"),)
_REMOVALS = ("never", "once", "twice or more")


@dataclass(frozen=True)
class Group:
    trait: str
    name: str
    nodes: int
    suspects: int
    attempts: float
    """An attempt on many nodes is shared among them."""
    rate: float
    alike: Effect | None
    """The failure rate less that of the same work on other nodes, with crash loops counted once and no suspects."""
    stands_out: bool
    """Even after allowing for the number of groups that were compared."""


def failures_by_trait(
    trace: Trace, outcomes: Outcomes, trials: Iterable[Block], suspects: Sequence[int]
) -> tuple[Group, ...]:
    described = trace.table(f"""
        select *, min(node) over (partition by by_platform, by_family, by_switch, by_shape, by_removals) as kind from (
            select number as node, {f"number in ({lits(suspects)})" if suspects else "false"} as suspect,
                   platform as by_platform, family as by_family, switch as by_switch,
                   case when cpus + memory is not null then {key_of("cpus", "memory")} end as by_shape,
                   cast(case when removals > 2 then 2 else removals end as varchar) as by_removals
            from {hosts(trace)} left join {hardware(trace)} h on name = h.node) traits""")
    kinds = trace.query(f"select kind from {described} order by node")["kind"].to_numpy()
    loads = node_loads(trace)

    def cells(parts: Iterable[pa.Table]) -> Relation:
        sums = trace.table(pa.concat_tables(parts))
        joined = trace.table(f"select * from {sums} join {described} using (node)")
        trace.drop(sums)
        return joined

    raw = cells(_sums(block, block.node, np.zeros_like(block.work), loads) for block in outcomes.blocks)
    sound = (block[~np.isin(block.node, suspects)] for block in trials)
    alike = cells(_sums(block, kinds[block.node], block.work, loads) for block in sound)
    spellings: dict[str, Callable[[str], str]] = {
        "platform": str,
        "family": str,
        "shape": lambda text: shape_name(float(text.split("/")[0]), float(text.split("/")[1]), trace.units),
        "load": lambda band: LOADS[int(band)],
        "switch": str,
        "removals": lambda count: _REMOVALS[int(count)],
    }
    groups = tuple(group for trait, spell in spellings.items() for group in _groups(trace, raw, alike, trait, spell))
    trace.drop(raw, alike, described)
    return groups


def _sums(block: Block, node: Integers, work: Integers, loads: Loads | None) -> pa.Table:
    """Trials and failures, `n` and `f`, by `node`, `work` and load."""
    band = loads.bands(block) if loads else np.full(len(node), -1)
    shape = (node.max(initial=0) + 1, work.max(initial=0) + 1, len(LOADS) + 1)
    keys, cell = distinct(np.ravel_multi_index((node, work, band + 1), shape))
    node, work, band = np.unravel_index(keys, shape)
    n, f = (np.bincount(cell, count / block.width).astype(float) for count in (1, block.failed))
    return pa.table({"node": node, "work": work, "by_load": pa.array(band - 1, mask=band == 0), "n": n, "f": f})


def _groups(trace: Trace, raw: Relation, alike: Relation, trait: str, spell: Callable[[str], str]) -> Iterator[Group]:
    by = f"cast(by_{trait} as varchar)"
    rows = trace.rows(f"""
        select {by} as name, count(distinct node) as nodes, count(distinct case when suspect then node end) as suspects,
               round(sum(n), 6) as attempts, sum(f) / sum(n) as rate
        from {raw} where by_{trait} is not null group by 1 having sum(n) >= {FEWEST_ATTEMPTS} order by 1""")
    if len(rows) < 2:
        return
    effects = contrasts(trace, alike, _SAME_WORK, by=by, total="f", n="n", shares=True)
    chances = {row["name"]: effects[row["name"]].p_value if row["name"] in effects else 1.0 for row in rows}
    shown = sorted(rows, key=lambda row: (-row["suspects"], chances[row["name"]], -row["attempts"]))[:MOST_GROUPS]
    for row in sorted(shown, key=rows.index):
        name = row.pop("name")
        stands_out = chances[name] * len(rows) < SIGNIFICANCE
        yield Group(trait, spell(name), alike=effects.get(name), stands_out=stands_out, **row)
