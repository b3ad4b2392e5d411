"""Failures against what servers are: platform, shape, load, switch, and removals from the cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from failcast.analysis.contrasts import Effect, Strata, contrasts
from failcast.analysis.nodes.constants import SIGNIFICANCE
from failcast.analysis.nodes.hardware import LOADS, Loads, hardware, node_loads, shape_name
from failcast.analysis.nodes.trials import hosts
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


def failures_by_trait(trace: Trace, outcomes: Relation, trials: Relation, suspects: Sequence[str]) -> tuple[Group, ...]:
    loads = node_loads(trace)
    suspect = f"name in ({lits(suspects)})" if suspects else "false"
    raw = _cells(trace, outcomes, "node", suspect, loads)
    sound = f"(select * from {trials} where node not in (select number from {hosts(trace)} where {suspect}))"
    alike = _cells(trace, sound, "work", suspect, loads)
    spellings: dict[str, Callable[[str], str]] = {
        "platform": str,
        "family": str,
        "shape": lambda text: shape_name(float(text.split("/")[0]), float(text.split("/")[1]), trace.units),
        "load": lambda band: LOADS[int(band)],
        "switch": str,
        "removals": lambda count: _REMOVALS[int(count)],
    }
    groups = tuple(group for trait, spell in spellings.items() for group in _groups(trace, raw, alike, trait, spell))
    trace.drop(raw, alike)
    if loads:
        trace.drop(loads.table)
    return groups


def _cells(trace: Trace, trials: str, unit: str, suspect: str, loads: Loads | None) -> Relation:
    """Trials and failures, `n` and `f`, by `unit` and by each trait."""
    traits = "suspect, by_platform, by_family, by_switch, by_shape, by_removals"
    return trace.table(f"""
        with described as (
            select number, {suspect} as suspect, platform as by_platform, family as by_family, switch as by_switch,
                   case when cpus + memory is not null then {key_of("cpus", "memory")} end as by_shape,
                   cast(case when removals > 2 then 2 else removals end as varchar) as by_removals
            from {hosts(trace)} left join {hardware(trace)} on name = node
        ), kinds as (
            select number, min(number) over (partition by {traits}) as kind from described
        ), sums as (
            select {unit}, kind, {"band" if loads else "cast(null as int)"} as by_load,
                   sum(1e0 / width) as n, sum(failed / width) as f
            from {loads.of(trials) if loads else trials} t join kinds on node = number group by all
        )
        select * from sums join described on kind = number""")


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
