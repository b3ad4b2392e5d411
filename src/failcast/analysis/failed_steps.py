"""Programs whose runs count as finished although a part of them failed."""

from dataclasses import dataclass

from failcast.analysis.cost import priced
from failcast.trace.causes import FAILED_STEP
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace

MOST = 10


@dataclass(frozen=True)
class FailedSteps:
    program: str
    attempts: int
    compute: float | None
    """All that those attempts held, which is not counted as lost."""
    latest_job: str
    detail: str | None
    """Of that job."""


def failed_steps(trace: Trace) -> tuple[FailedSteps, ...]:
    """The costliest first."""
    rows = trace.rows(f"""
        select program, count(*) as attempts, sum(compute) as compute,
               max(case when recency = 1 then job end) as latest_job,
               max(case when recency = 1 then detail end) as detail
        from (select *, row_number() over (partition by program order by {OVER_AT} desc, job desc, task, attempt)
                            as recency
              from {priced(trace)} where {FAILED_STEP}) flawed
        group by program order by compute desc, attempts desc, program limit {MOST}""")
    return tuple(FailedSteps(**row) for row in rows)
