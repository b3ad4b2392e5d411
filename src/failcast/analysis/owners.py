"""What each user, account, queue and node used and lost."""

from dataclasses import dataclass

from failcast.analysis.cost import priced
from failcast.analysis.nodes.hosts import node_name
from failcast.analysis.prices import Scale
from failcast.engine.sql import quoted
from failcast.trace.trace import Trace

MOST_ROWS = 5000


@dataclass(frozen=True)
class Owner:
    """An attempt on several nodes counts on each, and its hours are split evenly among them."""

    name: str
    attempts: int
    losses: int
    compute: float | None
    lost_compute: float | None
    gpu_hours: float | None
    lost_gpu_hours: float | None
    lost_money: float | None

    @property
    def lost_share(self) -> float | None:
        return (self.lost_compute or 0) / self.compute if self.compute else None


@dataclass(frozen=True)
class Owners:
    count: int
    """How many have a loss."""
    rows: tuple[Owner, ...]
    """The worst `MOST_ROWS` of them."""


def owners(trace: Trace, scale: Scale) -> dict[str, Owners]:
    """By `user`, `account`, `queue` and `node`, as far as the log names them."""
    held = "lost, compute, gpu_hours, billed"
    rows = {
        column: f"select {quoted(column)} as name, 1 as width, {held} from {priced(trace)}"
        for column in ("user", "account", "queue")
        if trace.knows(column)
    }
    if trace.knows("nodes"):
        spread = f"select cluster, unnest(nodes) as host, array_length(nodes) as width, {held} from {priced(trace)}"
        rows["node"] = f"select {node_name(trace, 'host')} as name, width, {held} from ({spread}) spread"
    return {key: _ranked(trace, sql, scale) for key, sql in rows.items()}


def _ranked(trace: Trace, attempts: str, scale: Scale) -> Owners:
    lost = (f"sum(case when lost then {n} else 0 * {n} end / width) as {n}" for n in ("compute", "gpu_hours", "billed"))
    rows = trace.rows(f"""
        with sums as (
            select name, count(*) as tried, sum(compute / width) as held, sum(gpu_hours / width) as gpus_held,
                   count(case when lost then 1 end) as attempts, {", ".join(lost)}
            from ({attempts}) a where name <> '' group by name
        ), weighed as (
            select *, {scale.weight} as weight, {scale.money} as lost_money from sums where attempts > 0
        )
        select name, tried, attempts, held, compute, gpus_held, gpu_hours, lost_money, count(*) over () as with_loss
        from weighed order by round(weight, 9) desc, attempts desc, name limit {MOST_ROWS}""")
    return Owners(rows[0]["with_loss"] if rows else 0, tuple(Owner(*list(row.values())[:-1]) for row in rows))
