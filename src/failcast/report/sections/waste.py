"""Where the compute went."""

from collections.abc import Iterator
from dataclasses import asdict

from failcast import words
from failcast.analysis.charges import CHECKPOINT_RUNS
from failcast.analysis.cost import LOSSES, Waste, waste
from failcast.analysis.failed_steps import failed_steps
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.exit_codes import with_readings
from failcast.trace.causes import TIMEOUT_SHARE
from failcast.trace.trace import Trace

KINDS = {
    "failed": "Failed",
    "timeout": "Timed out, lost unless checkpointed",
    "checkpoint": "Timed out in probable checkpoint chains",
    "evicted": "Evicted",
    "killed": "Cancelled, not waste",
    "finished": "Finished",
    "lost": "Ending not logged",
    "unknown": "Outcome unknown",
    "running": "Still running",
    "pending": "Still waiting",
}
_SHORT = {
    "failed": "failed",
    "timeout": "timed out",
    "checkpoint": "timed out, checkpoint chain",
    "killed": "cancelled",
}


def sections(trace: Trace) -> list[Section]:
    figures = waste(trace)
    return [
        Section("waste", "Where the compute went", (*_blocks(figures), *_failed_steps(trace, figures)), figures=figures)
    ]


def kind_name(kind: str) -> str:
    return _SHORT.get(kind, kind)


def verdict(figures: Waste) -> str:
    """The whole log in a sentence or two."""
    if not figures.failed_steps:
        return _losses(figures)
    steps = f"{words.count(figures.failed_steps, 'attempt')} finished although a step had failed."
    return (
        f"{_losses(figures)} {steps}" if figures.failures + figures.count("evicted") else f"No job failed, but {steps}"
    )


def _failed_steps(trace: Trace, figures: Waste) -> Iterator[Table]:
    if figures.failed_steps:
        columns = [Column("program", "Program"), Column("attempts", "Attempts", "count"), *_compute(figures)]
        columns += [Column("latest_job", "Latest job"), Column("detail", "What failed")]
        title = "Finished although a step had failed: not counted as lost, but check their results"
        rows = [asdict(each) | {"detail": with_readings(trace, each.detail or "")} for each in failed_steps(trace)]
        yield Table(title, columns, rows)


def _losses(figures: Waste) -> str:
    if not figures.attempts:
        return "There are no attempts to report on: the log, or the period chosen, has no jobs."
    failures = figures.failures
    if figures.count("running", "pending") == figures.attempts:
        return "No attempt in this log has ended yet, so it cannot say what failed."
    if not failures + figures.count("evicted", "killed", "finished"):
        return "No attempt in this log has a known outcome, so it cannot say what failed."
    if not failures + figures.count("evicted"):
        return f"No failures: none of the {words.count(figures.attempts, 'attempt')} failed or was evicted."
    counted = f"{failures:,} of {words.count(figures.attempts, 'attempt')} failed or timed out."
    nouns = {"failed": "failures", "timeout": "timeouts", "evicted": "evictions"}
    costs = [
        f"{words.share(cost.compute / figures.compute)} to {nouns[kind]}"
        for kind in LOSSES
        if (cost := figures.by_kind.get(kind)) and cost.compute
    ]
    if not costs:
        return counted
    return f"{counted} Of {words.hours(figures.compute, figures.unit)}, this work lost {words.listed(costs)}."


def outcome_table(figures: Waste) -> Table:
    rows = [
        asdict(cost) | {"kind": label, "share": cost.compute / figures.compute if cost.compute else cost.compute}
        for kind, label in KINDS.items()
        if (cost := figures.by_kind.get(kind))
    ]
    share = [Column("share", "Share", "share")] if figures.compute else []
    columns = [Column("kind", "Outcome"), Column("attempts", "Attempts", "count"), *_compute(figures), *share]
    return Table("", [*columns, *_gpus(figures, "gpu_hours", "GPU-hours")], rows)


def _blocks(figures: Waste) -> Iterator[Block]:
    yield Text(verdict(figures))
    yield outcome_table(figures)
    if not figures.count(*LOSSES):
        return
    if notes := " ".join(_notes(figures)):
        yield Text(notes, note=True)
    yield from _charts(figures)
    causes = [asdict(cost) | {"kind": kind_name(cost.kind), "cause": _plain(cost.cause)} for cost in figures.by_cause]
    columns = [Column("kind", "Outcome"), Column("cause", "Cause"), Column("attempts", "Attempts", "count")]
    yield Table(
        "By cause", [*columns, *_compute(figures), *_gpus(figures, "gpu_hours", "GPU-hours")], causes, folded=True
    )


def _charts(figures: Waste) -> Iterator[Chart]:
    priced = any(figures.by_kind[kind].compute for kind in LOSSES if kind in figures.by_kind)
    amount = Column("compute", f"{figures.unit} lost", "number") if priced else Column("attempts", "attempts", "count")
    causes = [
        asdict(cost) | {"kind": kind_name(cost.kind), "cause": _cause_name(cost.kind, cost.cause)}
        for cost in figures.by_cause
        if cost.kind in LOSSES
    ]
    if len(causes) > len({cause["kind"] for cause in causes}):
        title = f"The largest loss by cause: {causes[0]['cause']}"
        yield Chart("bars", title, Column("cause", "cause"), amount, causes[:12], "kind")


def _notes(figures: Waste) -> Iterator[str]:
    if figures.unit is None:
        yield "The log has no run times, so losses are counted but not priced: export it with start and end times."
    elif figures.unpriced:
        unpriced = words.count(figures.unpriced, "loss", "losses")
        yield f"For {unpriced} the log gives no start or no size, so they are counted but not priced."
    if figures.unit == "run-hours":
        yield "The log has no job sizes, so each attempt is priced by its run time alone."
    if figures.count("evicted") and figures.unit:
        yield "An evicted attempt counts whole, which overstates the loss of work that keeps its progress."
    if figures.count("timeout", "checkpoint"):
        yield (
            f"A probable checkpoint chain is {CHECKPOINT_RUNS} or more timeouts of one program, one after another, "
            "with no success or long pause between."
        )
    if figures.inferred_timeouts:
        yield (
            f"{words.count(figures.inferred_timeouts, 'timeout is', 'timeouts are')} inferred: "
            f"failures with no stated cause at {TIMEOUT_SHARE:.0%} of their time limit or more."
        )
    if (interactive := figures.interactive).attempts:
        cost = f" ({words.hours(interactive.compute, figures.unit)})" if interactive.compute else ""
        yield f"Interactive work makes up {interactive.attempts:,} of the losses{cost}, and is in no list of problems."


def _cause_name(kind: str, cause: str | None) -> str:
    return f"{kind_name(kind)}, cause not logged" if cause == "unknown" else _plain(cause)


def _plain(cause: str | None) -> str:
    return (cause or "").replace("_", " ")


def _compute(figures: Waste) -> list[Column]:
    return [Column("compute", words.capital(figures.unit), "number")] if figures.unit else []


def _gpus(figures: Waste, field: str, label: str) -> list[Column]:
    return [Column(field, label, "number")] if any(cost.gpu_hours for cost in figures.by_kind.values()) else []
