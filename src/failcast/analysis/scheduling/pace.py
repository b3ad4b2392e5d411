"""How long finished work runs, against the machine or queue that ran it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from failcast.analysis.contrasts import Effect, Strata, Trend, contrasts, raw_slope, slope
from failcast.analysis.nodes.hardware import hardware, shape_name
from failcast.analysis.nodes.hosts import node_name
from failcast.engine.base import Relation
from failcast.engine.sql import key_of
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace

Grouping = Literal["shape", "family", "queue"]

# These are set by hand.
WORTHWHILE = math.log(1.1)
"""The least change in run time or waiting that is worth acting on."""
MOST_GROUPS = 12
FEWEST_RUNS = 10
FARTHEST_OUTLIER = 1.0
"""In natural logarithms. A run time farther than this from its fellows' counts as if it were this far."""

_WEEK = 7 * 86400 * 10**6
_SAME_WORK = (Strata("job, or its reruns", "work"),)


@dataclass(frozen=True)
class Placement:
    """Finished attempts on one shape of machine or family of nodes, or in one queue."""

    by: Grouping
    name: str
    runs: int
    median_seconds: float
    mean_seconds: float
    alike: Effect | None
    """The logarithm of run time here over that of the same work in the other places."""
    cpus: float | None = None
    memory: float | None = None


@dataclass(frozen=True)
class Pace:
    """Trends are in the logarithm of run time, for each doubling. Like for like, the other resource is unchanged."""

    places: tuple[Placement, ...] = ()
    memory: Trend | None = None
    cpus: Trend | None = None
    memory_less_cpus: Effect | None = None
    together: Effect | None = None
    """Where memory and CPU rise in step, so that neither has an effect of its own: that of doubling memory."""

    @property
    def fastest(self) -> Placement | None:
        """Where the same work is most clearly faster, by a worthwhile margin."""
        faster = [(place.alike.high, place) for place in self.places if place.alike and place.alike.high < -WORTHWHILE]
        return min(faster, key=lambda pair: pair[0])[1] if faster else None

    @property
    def matters_more(self) -> Literal["memory", "CPU"] | None:
        gap = self.memory_less_cpus
        if not (gap and gap.clear and self.memory and self.memory.alike and self.cpus and self.cpus.alike):
            return None
        if gap.value < 0:
            return "memory" if self.memory.alike.high < 0 else None
        return "CPU" if self.cpus.alike.high < 0 else None


def pace(trace: Trace) -> Pace:
    if not trace.knows("elapsed"):
        return Pace()
    run_times, paces = _sum_runs(trace)
    places = tuple(place for by in ("shape", "family", "queue") for place in _places(trace, run_times, paces, by))
    result = _by_size(trace, paces, places)
    trace.drop(run_times, paces)
    return result


def _sum_runs(trace: Trace) -> tuple[Relation, Relation]:
    """A fine histogram of run times for each place, and their logarithms summed by work and place."""
    # Owners choose a limit, and with it a queue, by how long they expect a run to take.
    request = key_of("program", "cpus", "memory", "gpus", "time_limit", f"epoch_us({OVER_AT}) // {_WEEK}")
    runs = trace.table(f"""
        with finished as (
            select job, queue, elapsed, {node_name(trace, "nodes[1]")} as node, {request} as request
            from {trace.attempts} where outcome = 'finished' and elapsed > 0 and not interactive
        ), works as (
            select job, dense_rank() over (order by case when count(*) > 1 then job end,
                                                    case when count(*) = 1 then min(request) end) as work
            from finished group by job
        )
        select work, queue, family, elapsed,
               case when memory > 0 then cpus end as cpus, case when cpus > 0 then memory end as memory
        from finished f join works w on f.job = w.job left join {hardware(trace)} h on f.node = h.node""")
    place = "queue, family, cpus, memory"
    run_times = trace.table(f"""
        select {place}, floor(500 * ln(elapsed)) as bin, count(*) as n, sum(elapsed) as seconds
        from {runs} group by all""")
    paces = trace.table(f"""
        select work, {place}, count(*) as n,
               sum(usual + greatest(-{FARTHEST_OUTLIER}, least({FARTHEST_OUTLIER}, ln(elapsed) - usual))) as total
        from (select *, avg(ln(elapsed)) over (partition by work, {place}) as usual from {runs}) r group by all""")
    trace.drop(runs)
    return run_times, paces


def _places(trace: Trace, run_times: Relation, paces: Relation, by: Grouping) -> Iterator[Placement]:
    name = f"case when cpus > 0 and memory > 0 then {key_of('cpus', 'memory')} end" if by == "shape" else by
    rows = trace.rows(f"""
        with bins as (
            select {name} as name, bin, sum(n) as n, sum(seconds) as seconds from {run_times} group by 1, 2
        ), counted as (
            select *, sum(n) over (partition by name order by bin) / sum(n) over (partition by name) as reached
            from bins where name is not null
        )
        select name, sum(n) as runs, min(case when reached >= 0.5 then seconds / n end) as median_seconds,
               sum(seconds) / sum(n) as mean_seconds
        from counted group by name having sum(n) >= {FEWEST_RUNS} order by runs desc, name limit {MOST_GROUPS}""")
    if len(rows) < 2:
        return
    effects = contrasts(trace, str(paces), _SAME_WORK, by=name, total="total", n="n")
    for row in rows:
        row["alike"] = effects.get(row["name"])
        if by == "shape":
            cpus, memory = map(float, row["name"].split("/"))
            row |= {"name": shape_name(cpus, memory, trace.units), "cpus": cpus, "memory": memory}
    yield from sorted((Placement(by, **row) for row in rows), key=lambda place: (place.cpus, place.memory, place.name))


def _by_size(trace: Trace, paces: Relation, places: tuple[Placement, ...]) -> Pace:
    shapes = [place for place in places if place.by == "shape"]
    if not shapes:
        return Pace(places)
    sized = f"(select *, log2(memory) as m, log2(cpus) as c from {paces} where cpus > 0 and memory > 0) sized"

    def effect(x: str, holding: str = "0") -> Effect | None:
        return slope(trace, sized, _SAME_WORK, x=x, total="total", n="n", holding=holding)

    def trend(resource: str, alike: Effect | None) -> Trend | None:
        # Machines that differ by a rounding are of one size.
        raw = raw_slope((round(math.log2(getattr(s, resource)), 1), math.log(s.median_seconds), s.runs) for s in shapes)
        return None if raw is None else Trend(raw, alike)

    memory, cpus = trend("memory", effect("m", "c")), trend("cpus", effect("c", "m"))
    if not (memory and cpus):
        return Pace(places, memory, cpus)
    if memory.alike or cpus.alike:
        return Pace(
            places, memory, cpus, memory_less_cpus=effect("m", "m + c") if memory.alike and cpus.alike else None
        )
    return Pace(places, memory, cpus, together=effect("m"))
