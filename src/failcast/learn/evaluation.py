"""How a backtest's model did, beside the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal, Self, cast, get_args

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Flags, Floats
from failcast.analysis.estimates import median
from failcast.engine.sql import SECOND, micros
from failcast.errors import unknown
from failcast.learn.backtest import HINDSIGHT, MODEL, Backtest, Losses, backtest
from failcast.learn.cases import STAGES, Period, age_of
from failcast.learn.constants import AGE_BANDS, MIN_FAILURES, REACTION, RISK_BANDS, TEST_ROWS, TRAINING_SHARE
from failcast.learn.examples import at_stages, groups, weights
from failcast.learn.features import column
from failcast.learn.fit import training_weights, with_new_trees
from failcast.learn.key_features import key_features
from failcast.learn.metrics import Interval, Ranking, Scores, measure
from failcast.learn.model import fit_phases
from failcast.trace.trace import Trace

Protocol = Literal["time", "random"]


@dataclass(frozen=True)
class Comparison:
    """The model and the baselines on some cases."""

    name: str
    cases: int
    failures: int
    model: Scores
    baselines: Mapping[str, Scores]

    @property
    def best_baseline(self) -> str:
        """By AUC, and then by average precision."""
        return max(self.baselines, key=lambda name: (self.baselines[name].auc, self.baselines[name].average_precision))

    @property
    def rival(self) -> Scores:
        return self.baselines[self.best_baseline]


@dataclass(frozen=True)
class Band:
    """The cases with about the same risk."""

    cases: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class StageScores(Comparison):
    auc_interval: Interval
    average_precision_interval: Interval
    threshold: float
    calibration: tuple[Band, ...]
    lead_time: float
    """The median of the seconds from a warning to the failure that it foretold."""
    too_fast: float
    """The share of failures that were over within `REACTION` of this stage, or before it."""
    failures_warned: float
    """The share of all failures that were warned of. Unlike recall, it counts those beyond the horizon as missed."""
    compute_warned: float
    """The same share of the compute that they lost. Both are measured by time, at `submit` and `start`; else NaN."""

    @property
    def calibration_error(self) -> float:
        """The mean distance between a band's risk and its failure rate."""
        return sum(band.cases * abs(band.predicted - band.observed) for band in self.calibration) / self.cases

    @property
    def lead_may_be_chance(self) -> bool:
        """Whether the best baseline reaches into the intervals of both scores."""
        rival = self.rival
        return rival.auc >= self.auc_interval[0] and rival.average_precision >= self.average_precision_interval[0]


@dataclass(frozen=True)
class Evaluation:
    """All after `pooled` is at stage `start`. The random protocol has no `subsets` or `ageing`."""

    protocol: Protocol
    horizon: float | None
    training: Period
    testing: Period
    sampled: bool
    """Whether scores come from a weighted sample of the cases. Counts by stage are exact all the same."""
    waits_unknown: bool
    stages: tuple[StageScores, ...]
    pooled: Comparison
    subsets: tuple[Comparison, ...]
    ageing: Mapping[float, Comparison]
    """Equal parts of the test period, by the model's age in seconds at the end of each."""
    features_used: int
    """0 if there was too little history, and the model is a smoothed failure rate."""
    key_features: tuple[str, ...]
    """The most important first. There are none if there was too little history, or if they were not asked for."""
    key_scores: Scores | None
    """Of trees that have only those, mixed with the smoothed rate as the model's are."""

    @property
    def start(self) -> StageScores:
        return next(stage for stage in self.stages if stage.name == "start")

    @property
    def tested_stages(self) -> list[StageScores]:
        """Those with enough failures to judge by."""
        return [stage for stage in self.stages if stage.failures >= MIN_FAILURES and not np.isnan(stage.model.auc)]

    @property
    def stages_lost(self) -> list[StageScores]:
        """Those of them at which some baseline has the higher AUC."""
        return [stage for stage in self.tested_stages if stage.rival.auc > stage.model.auc]


def evaluate(trace: Trace, split: str | datetime | None, horizon: str | float | None, protocol: str) -> Evaluation:
    """Trains on the log before `split` and tests on the rest. The `random` protocol mixes the two, and so leaks."""
    if protocol not in get_args(Protocol):
        raise unknown("--protocol", protocol, get_args(Protocol))
    test = backtest(trace, split, horizon, test_rows=TEST_ROWS)
    return evaluation(test, cast(Protocol, protocol), trace.engine.limits.threads)


def evaluation(test: Backtest, protocol: Protocol = "time", threads: int = 1, key: bool = True) -> Evaluation:
    """Finding the `key` features and their scores takes a forest and another fit."""
    if protocol == "random":
        test = _shuffled(test, threads)
    by_stage = {stage: _Predictions.of(test, stage) for stage in _stages(test.tested)}
    start, predictor = by_stage["start"], test.fits["start"].predictor
    few, key_scores = predictor, None
    if key and predictor.booster:
        trained = at_stages(test.trained, ["start"])
        names = key_features(trained, predictor.features, training_weights(trained))
        few = with_new_trees(predictor, trained, names, threads)
        risks = few.risks(start.rows)
        key_scores = measure(start.failed, risks, risks >= few.threshold, weights(start.rows))
    by_time = protocol == "time"
    return Evaluation(
        protocol=protocol,
        horizon=test.horizon,
        training=test.training,
        testing=test.testing,
        sampled=bool((weights(test.tested) > 1).any()),
        waits_unknown=test.waits_unknown,
        stages=tuple(_stage_scores(stage, each, start, test.losses.get(stage)) for stage, each in by_stage.items()),
        pooled=_Predictions.pooled(list(by_stage.values())).compare("all stages"),
        subsets=_subsets(start) if by_time else (),
        ageing=_ageing(start, test) if by_time else {},
        features_used=len(predictor.features),
        key_features=few.features if key_scores else (),
        key_scores=key_scores,
    )


@dataclass(frozen=True)
class _Predictions:
    """Some tested rows, with the risks and the warnings of the model and of each baseline."""

    rows: pa.Table
    risks: Mapping[str, Floats]
    warned: Mapping[str, Flags]
    threshold: float

    @classmethod
    def of(cls, test: Backtest, stage: str) -> Self:
        scorers = test.scorers(stage)
        risks = {name: values for name, (values, _) in scorers.items()}
        warned = {name: values >= threshold for name, (values, threshold) in scorers.items()}
        return cls(at_stages(test.tested, [stage]), risks, warned, scorers[MODEL][1])

    @classmethod
    def pooled(cls, by_stage: list[Self]) -> Self:
        return cls(
            pa.concat_tables(predicted.rows for predicted in by_stage),
            {name: np.concatenate([predicted.risks[name] for predicted in by_stage]) for name in by_stage[0].risks},
            {name: np.concatenate([predicted.warned[name] for predicted in by_stage]) for name in by_stage[0].risks},
            np.nan,
        )

    @property
    def failed(self) -> Flags:
        return column(self.rows, "failed")

    def compare(self, name: str, among: Flags | slice = slice(None)) -> Comparison:
        failed, weight = self.failed[among], weights(self.rows)[among]
        scores = {who: measure(failed, self.risks[who][among], self.warned[who][among], weight) for who in self.risks}
        return Comparison(name, round(weight.sum()), round(weight[failed].sum()), scores.pop(MODEL), scores)


def _stage_scores(stage: str, predicted: _Predictions, start: _Predictions, losses: Losses | None) -> StageScores:
    risks, weight, failed = predicted.risks[MODEL], weights(predicted.rows), predicted.failed
    auc, average_precision = Ranking(failed, risks).intervals(weight, groups(predicted.rows, "job"))
    bands = [(low <= risks) & (risks < high) for low, high in pairwise(RISK_BANDS)]
    caught = failed & predicted.warned[MODEL]
    lead_time = median(np.column_stack([_seconds_left(predicted.rows), weight])[caught])
    # Failures that came before a running stage are not among its cases, so they are counted from the start.
    since = predicted if stage == "submit" else start
    fast = _seconds_left(since.rows) < (age_of(stage) or 0) + REACTION
    return StageScores(
        **vars(predicted.compare(stage)),
        auc_interval=auc,
        average_precision_interval=average_precision,
        threshold=predicted.threshold,
        calibration=tuple(
            Band(round(weight[band].sum()), _mean(risks, weight * band), _mean(failed, weight * band))
            for band in bands
            if band.any()
        ),
        lead_time=np.nan if lead_time is None else lead_time,
        too_fast=_mean(fast, weights(since.rows) * since.failed),
        failures_warned=float(weight[caught].sum() / losses.failures) if losses and losses.failures else np.nan,
        compute_warned=_mean(caught, weight * column(predicted.rows, "lost")) * losses.within_reach
        if losses
        else np.nan,
    )


def _seconds_left(rows: pa.Table) -> Floats:
    seconds: Floats = (column(rows, "over_us") - column(rows, "at_us")) / SECOND
    return seconds


def _mean(values: Floats | Flags, weight: Floats) -> float:
    return float(np.average(values, weights=weight)) if weight.any() else np.nan


def _stages(rows: pa.Table) -> list[str]:
    return sorted(rows["stage"].unique().to_pylist(), key=STAGES.index)


def _subsets(start: _Predictions) -> tuple[Comparison, ...]:
    first, unseen = column(start.rows, "attempt") == 1, column(start.rows, "unseen")
    subsets = {"first attempts": first, "retries": ~first, "unseen programs": unseen, "known programs": ~unseen}
    return tuple(start.compare(name, among) for name, among in subsets.items() if among.any())


def _ageing(start: _Predictions, test: Backtest) -> dict[float, Comparison]:
    age = (column(start.rows, "at_us") - micros(test.testing.start)) / SECOND
    step = (test.testing.seconds - (test.horizon or 0)) / AGE_BANDS
    parts = {(part + 1) * step: np.minimum(age // step, AGE_BANDS - 1) == part for part in range(AGE_BANDS)}
    return {oldest: start.compare("by age", among) for oldest, among in parts.items() if among.any()}


def _shuffled(test: Backtest, threads: int) -> Backtest:
    """The backtest with its rows dealt out at random, so that one job's rows fall on both sides."""
    rows = pa.concat_tables([test.trained, test.tested.drop_columns(list(HINDSIGHT))])
    trains = np.random.default_rng(0).random(len(rows)) < TRAINING_SHARE
    trained, whole = rows.filter(trains), Period(test.training.start, test.testing.end)
    fits = fit_phases(trained, _stages(rows), threads)
    return replace(
        test, training=whole, testing=whole, trained=trained, tested=rows.filter(~trains), fits=fits, losses={}
    )
