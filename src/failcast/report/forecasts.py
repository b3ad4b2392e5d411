"""A model and its predictions, in words and tables."""

from collections.abc import Iterator

from failcast import words
from failcast.learn.cases import Period
from failcast.learn.constants import MIN_FAILURES
from failcast.learn.model import Model
from failcast.learn.scoring import Forecast
from failcast.report.blocks import Block, Column, Table, Text
from failcast.report.effects import filled
from failcast.trace.trace import Trace

MOST_JOBS = 20

_FITS = (
    Column("stage", "Stage"),
    Column("cases", "Cases", "count"),
    Column("failures", "Failed", "count"),
    Column("uses", "Uses"),
    Column("threshold", "Warns from", "share"),
)


def within(horizon: float | None) -> str:
    return f"within {words.duration(horizon)}" if horizon else "at any time"


def meaning(horizon: float | None) -> str:
    if horizon is None:
        return "A risk is the chance of failing at any time, timeouts included, unless the job is cancelled first."
    return f"A risk is the chance of failing within the horizon of {words.duration(horizon)}."


def period_of(period: Period) -> str:
    return words.period(period.start, period.end)


def model_blocks(model: Model) -> Iterator[Block]:
    origin = model.origin
    yield Text(f"Trained on {origin.source}, {period_of(origin.period)}. {meaning(model.horizon)}")
    fits = model.fits
    rows = [
        {
            "stage": stage,
            "cases": fit.cases,
            "failures": fit.failures,
            "uses": words.count(len(fit.predictor.features), "feature") if fit.predictor.booster else "failure rate",
            "threshold": fit.predictor.threshold,
        }
        for stage, fit in fits.items()
    ]
    yield Table("", _FITS, rows)
    if not all(fit.predictor.booster for fit in fits.values()):
        yield Text(
            f"Where it says “failure rate” there is too little history to train on (it takes {MIN_FAILURES} "
            "failures and as many other attempts), so a smoothed failure rate stands in."
        )
    yield Text("For a test against baselines, run `failcast evaluate`.", note=True)


def prediction_blocks(scores: Forecast, model: Model, since: str | None, listed: bool) -> Iterator[Block]:
    totals = scores.totals()
    if not totals.attempts:
        advice = "choose an earlier --since or --stage" if since else "add --since TIME to score past attempts"
        yield Text(f"There is no {'such' if since else 'unfinished'} attempt to score: {advice}.")
        return
    yield Text(
        f"Scored {words.count(totals.attempts, 'attempt')}: {totals.at_risk:,} at risk, and "
        f"{words.number(round(totals.expected_failures, 1))} expected to fail. {meaning(model.horizon)}"
    )
    yield from map(Text, _cautions(scores.trace, model, since))
    if listed:
        rows = scores.riskiest(MOST_JOBS)
        columns = (
            Column("job", "Job"),
            Column("task", "Task"),
            Column("attempt", "Attempt", "count"),
            Column("user", "User"),
            Column("started_at", "Started", "time"),
            Column("stage", "Stage"),
            Column("risk", "Risk", "share"),
            Column("risk_timeout", "Timeout", "share"),
            Column("risk_memory", "Memory", "share"),
            Column("reasons", "Reasons"),
        )
        yield Table("", filled(columns, rows), rows)
        if len(rows) < totals.attempts:
            yield Text("These are the riskiest, one to a job. -o FILE writes them all.", note=True)


def _cautions(trace: Trace, model: Model, since: str | None) -> Iterator[str]:
    if trace.source.simulated or model.origin.simulated:
        yield f"The {'log is' if trace.source.simulated else 'model was trained on'} simulated data."
    if not model.fits["start"].predictor.booster:
        yield "The model had too little history to train on, so these risks are smoothed failure rates."
    if since and words.parse_time(since, trace.end) < model.origin.period.end:
        end = words.stamp(model.origin.period.end)
        yield f"The model was trained on the log up to {end}, so its risks before then are no test of it."
