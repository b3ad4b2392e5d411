"""What failures, timeouts, evictions and cancellations cost, each kept apart."""

from dataclasses import dataclass

from failcast.analysis.charges import charges
from failcast.engine.base import Relation
from failcast.engine.sql import lits
from failcast.trace.programs import OWNED_BY
from failcast.trace.trace import Trace, per_trace

LOSSES = ("failed", "timeout", "evicted")
"""The kinds of ending that lose work. A cancellation is a decision, and a checkpoint chain is a plan."""

_FAILED = ("failed", "timeout", "checkpoint")

RUN_HOURS = "run-hours"


@dataclass(frozen=True)
class Cost:
    """`kind` is an outcome, `unknown`, or one of the two set apart from `failed`: `timeout` and `checkpoint`."""

    kind: str
    cause: str | None
    attempts: int
    compute: float | None
    gpu_hours: float | None


@dataclass(frozen=True)
class Waste:
    unit: str | None
    """Of `compute`: the trace's, or `run-hours` if it has no sizes, or None if it has no durations."""
    by_kind: dict[str, Cost]
    by_cause: tuple[Cost, ...]
    interactive: Cost
    """The part of the losses that is interactive or debugging work."""
    inferred_timeouts: int
    unpriced: int
    """Losses whose size or run time the log does not give."""

    @property
    def attempts(self) -> int:
        return sum(cost.attempts for cost in self.by_kind.values())

    @property
    def compute(self) -> float:
        return sum(cost.compute or 0 for cost in self.by_kind.values())

    @property
    def failures(self) -> int:
        return self.count(*_FAILED)

    @property
    def outcomes(self) -> dict[str, int]:
        """Attempts by the `outcome` column, to check against the scheduler's own totals."""
        counts = {kind: cost.attempts for kind, cost in self.by_kind.items() if kind not in _FAILED}
        return dict(sorted((counts | ({"failed": self.failures} if self.failures else {})).items()))

    @property
    def failed_steps(self) -> int:
        """Finished attempts of which a part failed."""
        return sum(cost.attempts for cost in self.by_cause if cost.kind == "finished")

    def count(self, *kinds: str) -> int:
        return sum(self.by_kind[kind].attempts for kind in kinds if kind in self.by_kind)


@per_trace
def waste(trace: Trace) -> Waste:
    sums = "coalesce(sum(attempts), 0) as attempts, sum(compute) as compute, sum(gpu_hours) as gpu_hours"
    by_kind = trace.rows(f"select kind, {sums} from {costs(trace)} group by kind order by kind")
    by_cause = trace.rows(f"""
        select kind, cause, {sums} from {costs(trace)} where cause is not null
        group by kind, cause order by compute desc, attempts desc, kind, cause""")
    return Waste(
        unit=unit(trace),
        by_kind={row["kind"]: Cost(cause=None, **row) for row in by_kind},
        by_cause=tuple(Cost(**row) for row in by_cause),
        interactive=Cost(
            "interactive", None, **trace.row(f"select {sums} from {costs(trace)} where interactive and lost")
        ),
        **trace.row(f"""
            select coalesce(sum(inferred), 0) as inferred_timeouts,
                   coalesce(sum(case when lost then unpriced end), 0) as unpriced
            from {costs(trace)}"""),
    )


def unit(trace: Trace) -> str | None:
    if sized(trace):
        return trace.units.compute
    return RUN_HOURS if trace.shows("seconds_in_log is not null") else None


def size(trace: Trace) -> str:
    """SQL for what an attempt costs in an hour, in `unit`. Where it is null, the attempt has no price."""
    return "cpus" if sized(trace) else "1"


def sized(trace: Trace) -> bool:
    """Whether any attempt has both a size and a run time. Otherwise, pricing by size would price nothing."""
    return trace.shows("cpus is not null and seconds_in_log is not null")


@per_trace
def priced(trace: Trace) -> Relation:
    """The attempts, each with its cost. Every figure that says lost, saved or cost is a sum over these columns.

    `compute` (in `unit`), `gpu_hours` and `billed` are what it held during the trace's period, `kind` is as in `Cost`,
    and `lost` is true of `LOSSES`.
    """
    return trace.view(f"""
        select *, kind in ({lits(LOSSES)}) as lost
        from (select *, {size(trace)} * seconds_charged / 3600 as compute,
                     gpus * seconds_charged / 3600 as gpu_hours, billing * seconds_charged / 3600 as billed,
                     case when outcome = 'failed' and cause = 'timeout'
                          then case when checkpointed then 'checkpoint' else 'timeout' end
                          else coalesce(outcome, 'unknown') end as kind
              from {charges(trace)}) judged""")


@per_trace
def costs(trace: Trace) -> Relation:
    """The priced attempts summed by program, kind and cause, which is small enough to ask often."""
    return trace.table(f"""
        select {OWNED_BY} as "user", program, interactive, kind, lost, cause,
               count(*) as attempts, sum(compute) as compute, sum(gpu_hours) as gpu_hours, sum(billed) as billed,
               count(case when billed is null and (compute > 0 or gpu_hours > 0) then 1 end) as unbilled,
               count(case when cause = 'timeout' and cause_inferred then 1 end) as inferred,
               count(case when compute is null and ran is distinct from false then 1 end) as unpriced
        from {priced(trace)} group by all""")
