"""Brings logs of one history onto one clock and one cluster, going by the jobs that they share.

Records come with `imports`: the numbers of all the logs that tell them, as in `0,1,4`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from failcast import words
from failcast.engine.base import Engine
from failcast.engine.sql import lits, whole_seconds
from failcast.errors import Conflict
from failcast.trace import keys
from failcast.trace.schema import OPEN, TIMES

HOUR = 3600
ZONE_STEP, WIDEST_ZONE = 900, 14 * HOUR
MOST_TRIES = 8
"""A task with more records than this may run on a timetable, and would then look like itself in another zone."""
LOOK_ALIKE_SHARE = 0.1
"""Logs that have this share of their moments in common hold the same jobs."""

ENOUGH_JOBS = 3
"""So many jobs are not all retried after the same whole hours, to the second."""
HINT, LIKE_RETRIES, FINAL = range(3)
"""What one task at two times shows: a waiting job's submission may be reset, and a failed one may be run again."""

_FIRST = whole_seconds("coalesce(submitted_at, started_at, ended_at)")


@dataclass(frozen=True)
class Log:
    name: str
    zoned: bool
    """Its times state their zone, or the user did."""
    end: int | None = None
    """Its last second, where only some of its records are at hand."""


@dataclass(frozen=True)
class Alignment:
    shift: int = 0
    """Seconds to add to the log's times."""
    inexact: bool = False
    """The log is in some local time, so a change of the clocks may leave it an hour out."""
    cluster: str | None = None
    """That of its records which name none."""
    reach: int = 0
    """Its place among the logs, by how far they go in time."""
    end: int = 0
    note: str | None = None


@dataclass
class _Extent:
    firsts: list[int] = field(default_factory=list)
    lasts: list[int] = field(default_factory=list)
    clusters: set[str] = field(default_factory=set)
    without_ids: bool = False
    jobs: int = 0

    def overlaps(self, other: "_Extent") -> bool:
        """Whether work was submitted to both in the same period."""
        ours, theirs = self.firsts, other.firsts
        return bool(ours and theirs) and min(ours) < max(theirs) and min(theirs) < max(ours)


@dataclass(frozen=True)
class _Shared:
    """Jobs that two logs both tell, with the later log's times `ahead` of the earlier's; None if they do not fit."""

    ahead: int | None
    jobs: int
    proof: int
    """The strongest among them: `HINT`, `LIKE_RETRIES` or `FINAL`."""
    to_the_second: bool
    first: int
    last: int


@dataclass(frozen=True)
class _Link:
    """How one log lies against another that shares jobs with it."""

    ahead: int
    inexact: bool
    last: int
    cluster: str | None


def numbers(imports: str) -> list[int]:
    return [int(number) for number in imports.split(",")]


def align(engine: Engine, records: str, logs: Mapping[int, Log]) -> dict[int, Alignment]:
    """Raises `Conflict` where it cannot be told whether logs hold the same jobs."""
    sets, extents = _extents(engine, records, logs)
    links: dict[int, dict[int, _Link]] = {number: {} for number in logs}
    if len(sets) > 1:
        if any(extent.without_ids for extent in extents.values()):
            _check_without_ids(engine, records, logs, extents, sets)
        for (one, other, cluster), shared in _shared(engine, records).items():
            if link := _link(shared, cluster, logs[one], logs[other], min(extents[one].jobs, extents[other].jobs)):
                links[one][other], links[other][one] = link, replace(link, ahead=-link.ahead)
    else:
        for one, other in itertools.permutations(numbers(sets[0]) if sets else (), 2):
            links[one][other] = _Link(0, False, 0, None)

    found: dict[int, Alignment] = {}
    for group in _groups(links):
        found |= _clocks(group, links, logs)
    clusters = _clusters(links, extents)
    ends, end = {}, 0
    for number, extent in extents.items():
        # A log with no times is taken to follow the one that was imported before it.
        end = max(extent.lasts) + found[number].shift if extent.lasts else end
        ends[number] = end = end if (known := logs[number].end) is None else known
    return {
        n: replace(found[n], cluster=clusters[n], reach=reach, end=ends[n])
        for reach, n in enumerate(sorted(ends, key=ends.__getitem__))
    }


def _extents(engine: Engine, records: str, logs: Iterable[int]) -> tuple[list[str], dict[int, _Extent]]:
    extents = {number: _Extent() for number in logs}
    jobs_if_compared = "count(distinct job)" if len(extents) > 1 else "0"
    rows = engine.tuples(f"""
        select imports, cluster, min({_FIRST}), max({_FIRST}), max({whole_seconds(f"greatest({', '.join(TIMES)})")}),
               count(case when {keys.WITHOUT_ID} then 1 end), {jobs_if_compared}
        from {records} group by imports, cluster""")
    for imports, cluster, first, latest_first, last, without_ids, jobs in rows:
        for extent in (extents[number] for number in numbers(imports)):
            extent.clusters |= {cluster} - {None}
            extent.without_ids |= without_ids > 0
            extent.jobs += jobs
            if first is not None:
                extent.firsts += [first, latest_first]
                extent.lasts.append(last)
    return sorted({row[0] for row in rows}), extents


def _shared(engine: Engine, records: str) -> dict[tuple[int, int, str | None], list[_Shared]]:
    """For each two logs and each cluster, the tasks that they both tell."""
    times = ", ".join(f"{whole_seconds(time)} as {time}" for time in TIMES)
    gaps = [f"b.{time} - a.{time}" for time in TIMES]
    ahead = f"coalesce({', '.join(gaps)})"
    compared = " + ".join(f"case when {gap} is null then 0 else 1 end" for gap in gaps)
    fits = f"""least({", ".join(gaps)}) = greatest({", ".join(gaps)})
               and {ahead} % {ZONE_STEP} = 0 and abs({ahead}) <= {WIDEST_ZONE} and coalesce(a.fate = b.fate, true)
               and ({ahead} = 0 or not coalesce(a.submitted_at = b.ended_at or b.submitted_at = a.ended_at, false))"""
    rows = engine.tuples(f"""
        with told as (
            select imports, cluster, job, task, "user", {times}, {_FIRST} as first_at,
                   case when outcome in ('failed', 'evicted') then 'retried'
                        when outcome not in ({lits(OPEN)}) then outcome end as fate,
                   count(*) over (partition by job, task) as tellings
            from {records} where instance is null and {_FIRST} is not null
        ), few as (
            select * from told where tellings between 2 and {MOST_TRIES}
        ), pairs as (
            select a.imports as one, b.imports as other, coalesce(a.cluster, b.cluster) as cluster, a.first_at,
                   a.job, a.task, case when {fits} then {ahead} end as ahead,
                   case when (a.fate is null or b.fate is null) and {compared} = 1 then {HINT}
                        when a.fate = 'retried' and b.fate = 'retried' then {LIKE_RETRIES} else {FINAL} end as proof
            from few a join few b on a.job = b.job and a.task = b.task and a.imports < b.imports
            where coalesce(a.cluster = b.cluster, true) and {ahead} is not null
        ), tasks as (
            select one, other, cluster, job, min(first_at) as first_at,
                   case when min(abs(ahead)) = 0 then 0 when min(ahead) = max(ahead) then min(ahead) end as ahead,
                   max(case when ahead is null then {HINT} else proof end) as proof
            from pairs group by one, other, cluster, job, task
            union all
            select imports, imports, cluster, job, first_at, 0, {FINAL} from told where imports like '%,%'
        )
        select one, other, cluster, ahead, count(distinct job), max(proof), max(first_at % 60) > 0, min(first_at),
               max(first_at)
        from tasks group by one, other, cluster, ahead""")
    shared = defaultdict(list)
    for ones, others, cluster, gap, *rest in rows:
        ours, theirs = numbers(ones), numbers(others)
        # Two records in one log are two attempts.
        if ours == theirs or set(ours).isdisjoint(theirs):
            forwards, backwards = _Shared(gap, *rest), _Shared(gap and -gap, *rest)
            for one, other in itertools.combinations(ours, 2) if ours == theirs else itertools.product(ours, theirs):
                shared[min(one, other), max(one, other), cluster].append(forwards if one < other else backwards)
    return shared


def _link(shared: Sequence[_Shared], cluster: str | None, one: Log, other: Log, jobs: int) -> _Link | None:
    """`jobs` is how many the smaller log has."""
    by_gap = defaultdict(list)
    for some in shared:
        by_gap[some.ahead].append(some)
    gaps = {
        gap: _Shared(
            gap,
            sum(some.jobs for some in parts),
            max(some.proof for some in parts),
            any(some.to_the_second for some in parts),
            min(some.first for some in parts),
            max(some.last for some in parts),
        )
        for gap, parts in by_gap.items()
        if gap is not None
    }
    if not gaps:
        return None
    usual = max(gaps, key=lambda gap: (gaps[gap].jobs, -abs(gap)))
    main = gaps[usual]
    # On the other side of a change of the clocks, the gap is an hour more or less.
    fitting = {usual: main} | {
        gap: some
        for gap, some in gaps.items()
        if abs(gap - usual) == HOUR
        and (some.proof == FINAL or (some.to_the_second and (some.jobs >= ENOUGH_JOBS or usual)))
        and (some.first > main.last - HOUR or some.last < main.first + HOUR)
    }
    if sum(some.jobs for some in fitting.values()) * 2 <= sum(some.jobs for some in shared):
        return None
    if usual and not _is_zone(main, one, other, jobs):
        return None
    latest = max(fitting, key=lambda gap: fitting[gap].last)
    return _Link(latest, len(fitting) > 1, fitting[latest].last, cluster)


def _is_zone(shared: _Shared, one: Log, other: Log, jobs: int) -> bool:
    """Whether jobs that two logs show at different times are the same attempts, and not retries."""
    many, most = shared.jobs >= ENOUGH_JOBS, 2 * shared.jobs > jobs
    apart = f"{other.name} has jobs of {one.name} at times {words.duration(abs(shared.ahead or 0))} apart"
    sure = (
        (many or most or other.zoned or shared.to_the_second)
        if shared.proof == FINAL
        else many and shared.to_the_second
    )
    if one.zoned and other.zoned:
        if sure and many:
            raise Conflict(f"{apart}, though both have a time zone: import the wrong one with the right --timezone")
        return False
    doubtful = shared.proof == FINAL or (shared.proof == LIKE_RETRIES and most)
    if doubtful and not sure and not other.zoned:
        raise Conflict(f"{apart}, which may be retries or another time zone: import it with its --timezone")
    return sure


def _groups(links: Mapping[int, Mapping[int, _Link]]) -> Iterator[list[int]]:
    """The logs that shared jobs connect."""
    left = set(links)
    while left:
        group = [min(left)]
        left.remove(group[0])
        for number in group:
            group += sorted(left.intersection(links[number]))
            left -= links[number].keys()
        yield sorted(group)


def _clocks(
    group: Sequence[int], links: Mapping[int, Mapping[int, _Link]], logs: Mapping[int, Log]
) -> dict[int, Alignment]:
    """Logs that know their zone stay as they are or, failing those, the first does. The others follow them."""
    anchors = [number for number in group if logs[number].zoned] or [group[0]]
    found = dict.fromkeys(anchors, Alignment())
    while waiting := [n for n in group if n not in found and not found.keys().isdisjoint(links[n])]:
        # Those that agree with a sound clock come first, so that errors do not add up along a chain of local times.
        def doubt(pair: tuple[int, int]) -> tuple[bool, bool, int]:
            link = links[pair[0]][pair[1]]
            return found[pair[0]].inexact, bool(link.ahead or link.inexact), -link.last

        guide, number = min(((guide, n) for n in waiting for guide in links[n] if guide in found), key=doubt)
        link = links[guide][number]
        shift = found[guide].shift - link.ahead
        note = (
            f"Some logs are {words.duration(abs(shift))} {'behind' if shift > 0 else 'ahead of'} "
            f"{'those with a known time zone' if logs[anchors[0]].zoned else 'the first'} on the same jobs, so their "
            "times were moved to match. To be sure of the zone, import a log in local time again with --timezone."
        )
        inexact = bool(shift or link.inexact or found[guide].inexact)
        found[number] = Alignment(shift, inexact, note=note if shift else None)
    return found


def _clusters(links: Mapping[int, Mapping[int, _Link]], extents: Mapping[int, _Extent]) -> dict[int, str | None]:
    """Logs that name no cluster are of the one whose jobs they share, or else of the only one that they can be.

    They cannot be of a cluster whose log covers the same time with other jobs.
    """

    def only(names: set[str]) -> str | None:
        return min(names) if len(names) == 1 else None

    clusters = {number: only(extent.clusters) for number, extent in extents.items()}
    named = [extent for extent in extents.values() if extent.clusters]
    unnamed = {n: links[n] for n, extent in extents.items() if not extent.clusters}
    for group in _groups(unnamed):
        possible = {link.cluster for n in group for link in links[n].values() if link.cluster}
        if not possible:
            possible = {name for extent in named for name in extent.clusters}
            possible -= {name for e in named if any(e.overlaps(extents[n]) for n in group) for name in e.clusters}
        clusters |= dict.fromkeys(group, only(possible))
    return clusters


def _check_without_ids(
    engine: Engine, records: str, logs: Mapping[int, Log], extents: Mapping[int, _Extent], sets: Sequence[str]
) -> None:
    """Rows with no id are known by their content alone, which another choice of columns or zone changes."""
    moments = engine.table(f"""
        select distinct imports, cluster, {_FIRST} as at_second, {_FIRST} % {ZONE_STEP} as phase, outcome,
               {keys.WITHOUT_ID} as without_id, round(elapsed) as elapsed
        from {records} where {_FIRST} is not null and outcome not in ({lits(OPEN)})""")
    sizes: dict[int, int] = defaultdict(int)
    for imports, size in engine.tuples(f"select imports, count(distinct at_second) from {moments} group by imports"):
        for number in numbers(imports):
            sizes[number] += size
    alike: dict[tuple[int, int, int], int] = defaultdict(int)
    for ones, others, gap, count in engine.tuples(f"""
        select a.imports, b.imports, b.at_second - a.at_second, count(distinct a.at_second)
        from {moments} a join {moments} b on a.phase = b.phase and a.outcome = b.outcome
        where a.without_id and a.imports <> b.imports and abs(b.at_second - a.at_second) <= {WIDEST_ZONE}
          and coalesce(a.elapsed = b.elapsed, true) and coalesce(a.cluster = b.cluster, true)
        group by 1, 2, 3"""):
        for one, other in itertools.product(numbers(ones), numbers(others)):
            alike[one, other, gap] += count
    engine.drop(moments)
    matched = {pair for imports in sets for pair in itertools.product(numbers(imports), repeat=2)}
    for (one, other, _), count in sorted(alike.items()):
        enough = count >= max(2, LOOK_ALIKE_SHARE * min(sizes[one], sizes[other]))
        if enough and (one, other) not in matched and extents[one].overlaps(extents[other]):
            raise Conflict(
                f"{logs[one].name} has no job ids, and seems to hold jobs of {logs[other].name} with other columns "
                "or in another time zone: export both with job ids, or keep only one"
            )
