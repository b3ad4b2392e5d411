"""What its owner's earlier runs of the same name say of a job that is about to be submitted."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import compress, takewhile
from typing import Any

from failcast.analysis.charges import HUNG_CPUS, HUNG_SECONDS
from failcast.analysis.sizing import FINISHED, MEASURES, NODES, Advice, Runs, recommend_request
from failcast.engine.sql import SECOND, from_micros, lit, micros
from failcast.sources.submission import Submission
from failcast.trace.causes import LIMIT_OF, Resource
from failcast.trace.periods import OVER_AT
from failcast.trace.programs import OWNED_BY
from failcast.trace.reading import Units
from failcast.trace.trace import Trace
from failcast.trace.usage import with_usage

MOST_RUNS = 500
MOST_JOBS = 10
STALE_US = 30 * 86400 * SECOND
ARRAY_SHARE = 0.1
"""A job of many tasks counts as short of a resource if this share of them was."""
FEWEST_LARGER = 3
"""Short of hitting limits, so many jobs must have needed more than the request, and none less."""
FEWEST_FAILURES = 3
"""In a row, and with one error."""
MENDED_US = 3 * 86400 * SECOND
"""An owner who comes back this long after such failures has usually mended them."""
_ROUNDING = 0.001
_NEARLY = 0.9
"""A timeout whose limit is not in the log ran for about that long, less the time that it took to start."""
_CAUSE = "case when error_kind = 'out_of_memory' and cause in ('error', 'unknown') then error_kind else cause end"
"""A scheduler that polls memory logs only the signal, and gives its reason in the output."""


@dataclass(frozen=True)
class Thresholds:
    """A limit is warned of if `share` of the latest jobs hit it. The defaults were chosen by benchmarks/check.py."""

    share: float = 0.35
    fade: float = 0.75
    """What a job weighs against the one after it."""
    doubt: float = 0.5
    """The weight of a job that went well, which every history is given."""


@dataclass(frozen=True, slots=True)
class Error:
    cause: str | None
    exit_code: int | None
    signal: int | None
    signature: str | None


@dataclass(frozen=True, slots=True)
class Run:
    """An attempt that finished or failed. Memory is by the node."""

    job: str
    over_us: int
    failed: bool
    finished: bool
    """As `sizing.FINISHED`."""
    cpus: float | None
    requested_cpus: float | None
    nodes: int
    asked: Mapping[Resource, float | None]
    used: Mapping[Resource, float | None]
    hung: bool
    error: Error
    said: str | None
    """The line of its output that tells the error, or else the scheduler's own words."""
    fix: str | None

    def hit(self, resource: Resource) -> bool:
        return LIMIT_OF.get(self.error.cause or "") == resource


@dataclass(frozen=True)
class Shortfall:
    """Of the latest `runs`, `hits` ran out of at least this request. If none did, `larger` finished by using more."""

    resource: Resource
    request: float | None
    """If the job states none, that of the latest run."""
    limit: float | None
    """The one that the latest of `hits` ran into."""
    runs: int
    hits: int
    larger: int
    last_job: str
    last_at: datetime
    hung: bool
    """All that timed out used next to no CPU, so more time will not help."""
    advice: Advice


@dataclass(frozen=True)
class Streak:
    """The latest runs all failed in one way."""

    runs: int
    last_job: str
    last_at: datetime
    error: Error
    said: str | None
    fix: str | None


def owned(trace: Trace, where: str) -> Trace:
    """The part of a log whose jobs meet a condition."""
    jobs = f"select * from {trace.jobs} where {where}"
    views = {"jobs": jobs, "attempts": f"select * from {trace.attempts} where {where}"}
    if trace.has("usage"):
        views["usage"] = f"select * from {trace.tables['usage']} where job in (select job from ({jobs}) j)"
    return trace.altered(views)


def namesakes(job: Submission) -> str:
    """SQL for whether a row has the job's owner and name."""
    name = f"substr(name, 1, {len(job.name)})" if job.name_is_prefix else "name"
    if job.name_is_scoped:
        return f"regexp_extract(name, '([^:]*)$', 1) = {lit(job.name)}"
    return f"{OWNED_BY} = {lit(job.user)} and {name} = {lit(job.name)}"


def read_runs(trace: Trace, most: int | None = MOST_RUNS) -> list[Run]:
    """The latest first. Cancelled and evicted attempts say nothing of a request."""
    measures = ", ".join(f"nullif({MEASURES[name][part]}, 0)" for part in (0, 1) for name in ("time", "memory"))
    rows = trace.engine.tuples(f"""
        select job, epoch_us({OVER_AT}) as over_us, outcome = 'failed', {FINISHED}, cpus,
               coalesce(requested_cpus, cpus), {NODES},
               coalesce(elapsed >= {HUNG_SECONDS} and cpu_seconds < {HUNG_CPUS} * elapsed, false),
               coalesce(error_line, detail), error_fix, {measures}, {_CAUSE}, exit_code, signal, error_signature
        from {with_usage(trace)} where outcome in ('finished', 'failed') and {OVER_AT} is not null
        order by over_us desc, job desc, task desc, attempt desc {f"limit {most}" if most else ""}""")
    return [_run(*row) for row in rows]


def _run(*row: Any) -> Run:
    *plain, hung, said, fix, limit, memory, elapsed, peak = row[:-4]
    asked, used = {"time": limit, "memory": memory}, {"time": elapsed, "memory": peak}
    values: tuple[Any, ...] = (*plain, asked, used, hung, Error(*row[-4:]), said, fix)
    return Run(*values)


def shortfalls(
    job: Submission, runs: Sequence[Run], now: datetime, units: Units, thresholds: Thresholds
) -> Iterator[Shortfall]:
    """The limits that this request is likely to hit."""
    for resource in LIMIT_OF.values():
        request, short = shortage(job, resource, runs, now, thresholds)
        if not short:
            continue
        short = max(short, list(takewhile(partial(_too_small, request, resource), runs)), key=len)
        grouped = _grouped(resource, runs)
        if request and not any(each.hits and (each.asked or 0) >= request for each in grouped):
            grouped.append(Runs(request, hits=len(short), cpus=short[0].cpus, multi_node=short[0].nodes > 1))
        advice = recommend_request(resource, grouped, units)
        assert advice, "a limit was hit"
        if cpus := job.cpus or short[0].cpus:
            advice = replace(advice, node_cpus=cpus / (job.node_count or short[0].nodes))
        hung = resource == "time" and all(run.hung and run.failed for run in short)
        hits = [run for run in short if run.hit(resource)]
        told, limit = hits or short, hits[0].asked[resource] if hits else None
        recent = sum(run.over_us >= told[-1].over_us or run.job == told[-1].job for run in runs)
        last = told[0].job, from_micros(told[0].over_us)
        yield Shortfall(resource, request, limit, recent, len(hits), len(told) - len(hits), *last, hung, advice)


def shortage(
    job: Submission, resource: Resource, runs: Sequence[Run], now: datetime, thresholds: Thresholds
) -> tuple[float | None, list[Run]]:
    """The request, and the recent runs for which it is too small, if they are enough to warn of."""
    if not runs or (resource == "memory" and not job.memory_is_limit):
        return None, []
    runs = [run for run in runs if run.requested_cpus == job.cpus] or runs
    request, oldest = _request(job, resource, runs[0]), micros(now) - STALE_US
    runs = [run for run in runs if _is_about(run.asked[resource], request)] or runs
    jobs: dict[str, list[tuple[Run, bool]]] = defaultdict(list)
    for run in takewhile(lambda run: run.over_us >= oldest, runs):
        if (run.job in jobs or len(jobs) < MOST_JOBS) and (short := _too_small(request, resource, run)) is not None:
            jobs[run.job].append((run, short))
    too_large = sorted((run for own in jobs.values() for run, short in own if short), key=lambda run: -run.over_us)
    hit = [_enough([short and run.failed for run, short in own]) for own in jobs.values()]
    weights = [thresholds.fade**place for place in range(len(hit))]
    if sum(compress(weights, hit)) >= thresholds.share * (sum(weights) + thresholds.doubt):
        return request, too_large
    outgrown = len(jobs) >= FEWEST_LARGER and all(_enough([short for _, short in own]) for own in jobs.values())
    return request, too_large if outgrown else []


def _enough(tasks: Sequence[bool]) -> bool:
    return sum(tasks) >= ARRAY_SHARE * len(tasks)


def _is_about(amount: float | None, request: float | None) -> bool:
    return bool(amount and request and math.isclose(amount, request, rel_tol=_ROUNDING))


def streak(job: Submission, runs: Sequence[Run], now: datetime) -> Streak | None:
    """Limits are left to `shortfalls`, except one that logs do not keep."""
    if not runs or runs[0].over_us < micros(now) - MENDED_US:
        return None
    last = next((run for run in _alike(runs[0].error, runs) if run.error.signature), runs[0])
    unseen_limit = last.hit("memory") and not job.memory_is_limit and last.asked["memory"] == job.memory
    if last.error.cause in LIMIT_OF and not unseen_limit:
        return None
    alike = _alike(last.error, runs)
    if len(alike) < FEWEST_FAILURES:
        return None
    return Streak(len(alike), runs[0].job, from_micros(runs[0].over_us), last.error, last.said, last.fix)


def _alike(error: Error, runs: Sequence[Run]) -> list[Run]:
    """The latest runs that failed so. Output that was not read, as when a requeue overwrote it, is no difference."""

    def agrees(run: Run) -> bool:
        unread = not (error.signature and run.error.signature)
        return run.failed and error == (replace(run.error, signature=error.signature) if unread else run.error)

    return list(takewhile(agrees, runs))


def _request(job: Submission, resource: Resource, last: Run) -> float | None:
    """A job that states none gets the site's default, as its last run presumably did."""
    if resource == "time":
        return job.time_limit or last.asked["time"]
    if job.memory and job.memory_is_total:
        return job.memory / (job.node_count or last.nodes)
    return job.memory or last.asked["memory"]


def _too_small(request: float | None, resource: Resource, run: Run) -> bool | None:
    """Whether the request would have been too small for this run. None if the run does not tell."""
    asked, used = run.asked[resource], run.used[resource]
    if run.hit(resource):
        if request is None:
            return True
        limit = asked or ((used or 0) / _NEARLY if resource == "time" else 0)
        return limit * (1 + _ROUNDING) >= request or None
    if request is None or run.failed or (asked and asked <= request * (1 + _ROUNDING)):
        return False
    if used and used <= request:
        return False
    return True if used and run.finished else None


def _grouped(resource: Resource, runs: Sequence[Run]) -> list[Runs]:
    """As `sizing.advice_for` groups them."""
    groups: dict[tuple[float | None, float | None], list[Run]] = defaultdict(list)
    for run in runs:
        if run.finished or run.hit(resource):
            groups[run.asked[resource], run.cpus].append(run)
    found = []
    for (asked, cpus), alike in groups.items():
        finished = [run for run in alike if run.finished]
        used = [amount for run in finished if (amount := run.used[resource])]
        counts = len(alike) - len(finished), len(finished), len(used)
        reached = max((run.used[resource] or 0 for run in alike if not run.finished), default=None)
        multi_node = any(run.nodes > 1 for run in alike)
        found.append(Runs(asked, *counts, max(used, default=None), None, cpus, multi_node, reached=reached))
    return found
