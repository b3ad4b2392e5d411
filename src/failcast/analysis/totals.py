"""What a period used and lost, beside the period before it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from failcast import words
from failcast.analysis.charges import clipped
from failcast.analysis.cost import priced
from failcast.analysis.prices import Scale
from failcast.trace.periods import opening
from failcast.trace.trace import Trace

LONG_SECONDS = 3600
"""A run that is cancelled after this long is shown apart: it may have gone wrong, though it is not called waste."""

_LATEST = (timedelta(days=7), timedelta(days=1))


@dataclass(frozen=True)
class Totals:
    start: datetime | None
    end: datetime | None
    attempts: int
    failures: int
    """By outcome, so with timeouts, checkpointed or not."""
    losses: int
    compute: float | None
    lost_compute: float | None
    gpu_hours: float | None
    lost_gpu_hours: float | None
    money: float | None
    lost_money: float | None
    long_cancelled: int
    long_cancelled_compute: float | None
    hung: int

    @property
    def lost_share(self) -> float | None:
        return (self.lost_compute or 0) / self.compute if self.compute else None

    @property
    def lost_gpu_share(self) -> float | None:
        return (self.lost_gpu_hours or 0) / self.gpu_hours if self.gpu_hours else None


@dataclass(frozen=True)
class Change:
    now: Totals
    before: Totals
    """As long as `now`, and just before it."""
    whole: bool
    """Whether `now` is all that is reported on, rather than its last week or day."""


def totals(trace: Trace, scale: Scale) -> Totals:
    def part(value: str, condition: str = "lost") -> str:
        return f"sum(case when {condition} then {value} else 0 * {value} end)"

    long_cancelled = f"kind = 'killed' and elapsed >= {LONG_SECONDS}"
    row = trace.row(f"""
        select count(*) as attempts, count(case when outcome = 'failed' then 1 end) as failures,
               count(case when lost then 1 end) as losses, count(case when hung then 1 end) as hung,
               sum(compute) as compute, {part("compute")} as lost_compute,
               sum(gpu_hours) as gpu_hours, {part("gpu_hours")} as lost_gpu_hours,
               sum({scale.money}) as money, {part(scale.money)} as lost_money,
               count(case when {long_cancelled} then 1 end) as long_cancelled,
               {part("compute", long_cancelled)} as long_cancelled_compute
        from {priced(trace)}""")
    return Totals(trace.start, trace.end, **row)


def change(log: Trace, now: Totals, scale: Scale) -> Change | None:
    """Compares a period with the one before it or, if it is the whole log, its last week or day with the one before."""
    if not (log.start and now.start and now.end):
        return None
    if (now.start, now.end) != (log.start, log.end):
        earlier = _start_before(now.start, now.end)
        covered = log.start <= earlier < now.start and _covers(log, earlier, now.end)
        return Change(now, totals(clipped(log, earlier, now.start), scale), whole=True) if covered else None
    for length in _LATEST:
        if now.end - now.start >= 2 * length and _covers(log, now.end - 2 * length, now.end):
            last, before = clipped(log, now.end - length, None), clipped(log, now.end - 2 * length, now.end - length)
            return Change(totals(last, scale), totals(before, scale), whole=False)
    return None


def _start_before(start: datetime, end: datetime) -> datetime:
    """Whole days are counted by the site's clock, so a change of the clocks does not shift the week before."""
    first, last = words.local(start), words.local(end)
    if first.time() == last.time() and first.date() != last.date():
        return (first - (last.date() - first.date())).astimezone(UTC)
    return start - (end - start)


def _covers(log: Trace, start: datetime, end: datetime) -> bool:
    """An export opens at its first ending, which comes a little after the time that was asked for."""
    opens_in_time = (opening(log) or start) <= start + (end - start) / 20
    return opens_in_time and not any(first < end and last > start for first, last in log.gaps)
