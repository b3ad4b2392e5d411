"""Trains on the earlier part of a log, as `train --until` would, and keeps the later part to test on."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from failcast import words
from failcast.analysis.arrays import Floats
from failcast.analysis.charges import charges
from failcast.analysis.cost import priced
from failcast.engine.sql import SECOND, lit, micros
from failcast.errors import FailcastError
from failcast.learn.cases import (
    JUDGED,
    STARTED_AT,
    Period,
    default_horizon,
    known_period,
    missing_input,
    parse_horizon,
    time_at_share,
)
from failcast.learn.catalogue import Phase
from failcast.learn.constants import (
    PRIOR_RUNS,
    REPORT_ATTEMPTS,
    REPORT_ROWS,
    TRAINING_ROWS,
    TRAINING_SHARE,
)
from failcast.learn.examples import Sample, at_stages, examples, weights
from failcast.learn.features import column
from failcast.learn.history import temporary
from failcast.learn.metrics import Ranking
from failcast.learn.model import fit_phases, phase_of
from failcast.learn.predictor import RECENT_RATE, Fit, rate_among
from failcast.trace import periods
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace, per_trace

log = logging.getLogger(__name__)

HINDSIGHT = ("unseen", "lost")
"""Whether a case's program has no attempt at all in the training period, and the compute that its failure lost."""

MODEL = "model"
Scorers = dict[str, tuple[Floats, float]]
"""By name, some rows' risks and the threshold from which they warn."""


class UntestableError(FailcastError):
    """The log cannot be split into a part to learn from and a part to test on."""


@dataclass(frozen=True)
class Losses:
    """All the failures of the attempts that reached a stage in the test period, however late they came."""

    failures: int
    within_reach: float
    """The share of the compute that they lost which is due to those that the test counts: those within the horizon."""


@dataclass(frozen=True)
class Backtest:
    horizon: float | None
    training: Period
    testing: Period
    trained: pa.Table
    tested: pa.Table
    """The examples of each period, at all stages. Those tested have the `HINDSIGHT` columns too."""
    fits: Mapping[Phase, Fit]
    losses: Mapping[str, Losses]
    """For the stages `submit` and `start`."""
    waits_unknown: bool
    """Whether the log has neither starts nor ends, so that an outcome may count as known before it was."""
    _scorers: dict[str, Scorers] = field(default_factory=dict, init=False, repr=False)

    def scorers(self, stage: str) -> Scorers:
        """The `MODEL` and the baselines, on the tested rows of a stage."""
        if stage not in self._scorers:
            rows, predictor = at_stages(self.tested, [stage]), self.fits[phase_of(stage)].predictor
            own = {MODEL: (predictor.risks(rows), predictor.threshold)}
            self._scorers[stage] = _baselines(at_stages(self.trained, [stage]), rows) | own
        return self._scorers[stage]


def backtest(
    trace: Trace,
    split: str | datetime | None = None,
    horizon: str | float | None = None,
    rows: Mapping[str, int] = TRAINING_ROWS,
    test_rows: Mapping[str, int] | None = None,
) -> Backtest:
    """`rows` names the stages, with about the most cases of each to train on and, by default, to test on."""
    split, horizon = words.parse_time(split) if split else None, parse_horizon(horizon)
    if reason := missing_input(trace):
        raise UntestableError(reason)
    whole = known_period(trace)
    chosen = split or time_at_share(trace, TRAINING_SHARE, horizon or default_horizon(trace))
    if not (chosen and whole.start < chosen < whole.end):
        covered = words.period(whole.start, whole.end)
        advice = "choose a --split within that" if split else "export a longer period"
        raise UntestableError(f"the log covers only {covered}: {advice}")
    earlier = periods.until(trace, chosen)
    training, testing = known_period(earlier), Period(chosen, whole.end)
    horizon = horizon or default_horizon(earlier)
    log.info("Computing features")
    trained, tested = examples(trace, horizon, Sample(training, rows), Sample(testing, test_rows or rows))
    if len(set(column(at_stages(tested, ["start"]), "failed"))) < 2:
        judged = f"{words.duration(horizon)} or more before the log's end" if horizon else "have ended"
        raise UntestableError(
            f"a test needs both failures and other attempts that started from {words.stamp(chosen)} and "
            f"{judged}: export a longer period" + (", or choose an earlier --split" if split else "")
        )
    log.info("Training")
    fits = fit_phases(trained, rows, trace.engine.limits.threads)
    tested = _with_lost(trace, _with_unseen(earlier, tested))
    waits_unknown = not (trace.knows("started_at") or trace.knows("ended_at"))
    return Backtest(horizon, training, testing, trained, tested, fits, _losses(trace, horizon, testing), waits_unknown)


@per_trace
def brief_backtest(trace: Trace) -> Backtest:
    """The report's, on smaller samples and the latest part of a huge log."""
    if trace.attempt_count > REPORT_ATTEMPTS and not missing_input(trace):
        start = time_at_share(trace, 1 - REPORT_ATTEMPTS / trace.attempt_count)
        # Only the whole log can tell which timeouts were checkpoints.
        trace = periods.since(trace.altered({"attempts": f"select * from {charges(trace)}"}), start) if start else trace
    return backtest(trace, rows=REPORT_ROWS)


def _with_unseen(earlier: Trace, tested: pa.Table) -> pa.Table:
    with temporary(earlier, pa.table({"program": tested["program"].unique()})) as programs:
        known = f"select program from {programs} where program in (select program from {earlier.attempts})"
        seen = earlier.query(known)["program"]
    return tested.append_column("unseen", pc.invert(pc.is_in(tested["program"], seen.combine_chunks())))


def _with_lost(trace: Trace, tested: pa.Table) -> pa.Table:
    attempts = tested.select(["job", "task", "attempt"]).append_column("n", pa.array(np.arange(len(tested))))
    with temporary(trace, attempts.filter(tested["failed"])) as failures:
        found = trace.query(f"""
            select n, coalesce(compute, 0) as compute
            from {failures} f join {priced(trace)} p using (job, task, attempt) where lost""")
    lost = np.zeros(len(tested))
    lost[column(found, "n")] = column(found, "compute")
    return tested.append_column("lost", pa.array(lost))


def _losses(trace: Trace, horizon: float | None, testing: Period) -> dict[str, Losses]:
    def of(moment: str) -> Losses:
        reach = f"epoch_us({moment}) + {round((horizon or 0) * SECOND)}"
        counted = f"epoch_us({OVER_AT}) <= {reach} and {reach} < {micros(testing.end)}" if horizon else "true"
        row = trace.row(f"""
            select count(*) as failures, sum(case when lost then compute end) as lost,
                   coalesce(sum(case when lost and {counted} then compute end), 0) as counted
            from {priced(trace)}
            where outcome = 'failed' and {"true" if horizon else JUDGED} and {moment} >= {lit(testing.start)}""")
        return Losses(row["failures"], row["counted"] / row["lost"] if row["lost"] else np.nan)

    return {"submit": of("submitted_at"), "start": of(STARTED_AT)}


def _baselines(trained: pa.Table, tested: pa.Table) -> Scorers:
    """Each baseline's risks for the tested rows, and the threshold that was best for it on the trained ones.

    Their rates are as of each case, so that, unlike a model, they never age.
    """
    failed = column(trained, "failed")
    usual = float(np.average(failed, weights=weights(trained))) if failed.any() else 0.0
    past = _baseline_risks(trained, usual)

    def threshold(name: str) -> float:
        return Ranking(failed, past[name]).best_threshold(weights(trained)) if usual and "rate" in name else 0.5

    return {name: (risks, threshold(name)) for name, risks in _baseline_risks(tested, usual).items()}


def _baseline_risks(rows: pa.Table, usual: float) -> dict[str, Floats]:
    def rate(family: str) -> Floats:
        failures, endings = (column(rows, f"{family}_{count}").astype(np.float64) for count in ("failures", "endings"))
        return (failures + PRIOR_RUNS * usual) / (endings + PRIOR_RUNS)

    if rate_among(rows) == RECENT_RATE:
        last, program, user = column(rows, "named_failure_streak") > 0, "named", "owner"
    else:
        own = column(rows, "task_last_failed")
        last, program, user = np.where(np.isnan(own), column(rows, "program_last_failed"), own) > 0, "program", "user"
    return {
        "never fails": np.zeros(len(rows)),
        "same as last time": last.astype(np.float64),
        "failure rate by name": rate(program),
        "failure rate by user": rate(user),
        "smoothed rate": column(rows, rate_among(rows)).astype(np.float64),
    }
