"""How a predictor is fitted. Nothing is chosen on a log's own last weeks, which are a poor guide to its next ones.

XGBoost and SciPy are imported where they are used, since `check` has no time for them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.engine.sql import HOUR
from failcast.learn.catalogue import CATALOGUE
from failcast.learn.constants import (
    COME_TRUE,
    LARGE_BURST,
    MIN_FAILURES,
    MOST_MADE_UP,
    PLATT_PENALTIES,
    PRIOR_RATE,
    RATE_FLOOR,
    RATE_SHARES,
    ROWS_PER_THREAD,
    TREES,
    TRUSTED_FAILURES,
    XGBOOST,
)
from failcast.learn.examples import groups, weights
from failcast.learn.features import column, matrix
from failcast.learn.metrics import Ranking
from failcast.learn.predictor import (
    CAUSES,
    RATE,
    RECENT_RATE,
    Fit,
    Mixture,
    Predictor,
    Scaling,
    log_odds,
    rate_among,
    survived,
)
from failcast.learn.trees import Trees


def fit(rows: pa.Table, threads: int, causes: bool = False) -> Fit:
    """`causes` asks for a predictor of each of `CAUSES` too, which takes the examples of no horizon."""
    failed, predictor = column(rows, "failed"), _predictor(rows, rate_among(rows), threads)
    if _minority(rows) >= MIN_FAILURES / 2:
        best = Ranking(failed, predictor.risks(rows)).best_threshold(weights(rows))
        # What is likelier to fail than not is at risk, however sure the trees were of their own cases.
        predictor = replace(predictor, threshold=min(best, 0.5))

    def of_cause(name: str) -> Predictor:
        label = pa.array(failed & (column(rows, "cause") == CAUSES[name]), pa.bool_())
        return _predictor(rows.drop_columns("failed").append_column("failed", label), f"recent_{name}_rate", threads)

    cases, failures = round(weights(rows).sum()), round(weights(rows)[failed].sum())
    return Fit(predictor, cases, failures, {name: of_cause(name) for name in CAUSES if causes})


def _predictor(rows: pa.Table, rate: str, threads: int) -> Predictor:
    untrained = Predictor(rate=rate, scaling=_scaling(rows, rate) if _can_scale(rows, rate) else Scaling())
    if _minority(rows) < MIN_FAILURES or not (names := _varying(rows)):
        return untrained
    usual = round(float(log_odds(np.average(column(rows, "failed"), weights=training_weights(rows)))), 4)
    return with_new_trees(replace(untrained, calibration=_mixture(rows), usual=usual), rows, names, threads)


def _can_scale(rows: pa.Table, rate: str) -> bool:
    if rate in (RATE, RECENT_RATE) and np.count_nonzero(survived(rows)) >= MIN_FAILURES:
        # The rate counts the failures that were over by then, so even a lack of later ones is a reason.
        return True
    if _minority(rows) < MIN_FAILURES / 2:
        return False
    # With no horizon the rate answers the question as it is, and a handful of bursts is no ground to change it.
    return rate == RATE or _independent_failures(rows) >= MIN_FAILURES


def _independent_failures(rows: pa.Table) -> float:
    """Kish's effective number of the bursts in which they came."""
    failures = np.bincount(_bursts(rows), weights(rows) * column(rows, "failed"))
    return float(failures.sum() ** 2 / (failures**2).sum())


def _mixture(rows: pa.Table) -> Mixture:
    """The trees are trusted as far as the failures are independent, and the rate as far as they come in time."""
    share = float(np.clip(TRUSTED_FAILURES / (TRUSTED_FAILURES + _independent_failures(rows)), *RATE_SHARES))
    if rate_among(rows) == RECENT_RATE:
        return Mixture(rate_share=round(share, 4))
    share *= min(1, _come_true(rows) / COME_TRUE)
    ceiling = float(np.clip(TRUSTED_FAILURES / _minority(rows), PRIOR_RATE, 1))
    return Mixture(rate_share=round(share, 4), ceiling=ceiling)


def _come_true(rows: pa.Table) -> float:
    """How much of what the rate foretells happens within the horizon: the slope of the outcomes on it."""
    rate, weight = column(rows, RATE).astype(np.float64), weights(rows)
    return float((weight * rate * column(rows, "failed")).sum() / (weight * rate**2).sum())


def with_new_trees(predictor: Predictor, rows: pa.Table, names: Sequence[str], threads: int) -> Predictor:
    """The predictor with new trees, grown on these rows and features."""
    from xgboost import DMatrix, train

    threads = min(threads, 1 + len(rows) // ROWS_PER_THREAD)
    weight, margin = training_weights(rows), predictor.margin(rows)
    data = DMatrix(matrix(rows, names), column(rows, "failed"), weight=weight, base_margin=margin, nthread=threads)
    # What raises the risk of any failure need not raise that of one cause.
    trends = tuple(CATALOGUE[name].trend if predictor.rate in (RATE, RECENT_RATE) else 0 for name in names)
    booster = train(XGBOOST | {"nthread": threads, "monotone_constraints": trends}, data, TREES)
    return replace(predictor, booster=Trees(booster.save_raw("json").decode()), features=tuple(names))


def training_weights(rows: pa.Table) -> Floats:
    """A program's burst counts for less, or the trees would learn a few large ones by heart."""
    burst = _bursts(rows)
    weight: Floats = weights(rows) * np.minimum(1, np.sqrt(LARGE_BURST / np.bincount(burst, weights(rows))[burst]))
    if rate_among(rows) == RECENT_RATE:
        weight *= made_up(column(rows, "at_us"), column(rows, "over_us"))
    return weight / float(weight.mean())


def made_up(at_us: Floats, over_us: Floats) -> Floats:
    """How many cases each stands for, given that those which had not ended when the period did are missing.

    Of the jobs that take a fifth of the period, only those of its first four fifths are seen to end: each is 5/4.
    """
    seen = 1 - (over_us - at_us) / max(over_us.max() - at_us.min(), 1)
    stands_for: Floats = 1 / np.clip(seen, 1 / MOST_MADE_UP, 1)
    return stands_for


def _bursts(rows: pa.Table) -> npt.NDArray[np.intp]:
    """For each row, a number that it shares with its program's rows of the same hour."""
    return np.unique(groups(rows, "program") * 2**32 + column(rows, "at_us") // HOUR, return_inverse=True)[1]


def _minority(rows: pa.Table) -> int:
    failures = int(np.sum(column(rows, "failed")))
    return min(failures, len(rows) - failures)


def _scaling(rows: pa.Table, rate: str) -> Scaling:
    """It counts a job as one observation, and moves only as far as the jobs give it cause."""
    from scipy.optimize import minimize

    odds = Scaling(floor=RATE_FLOOR).odds(column(rows, rate).astype(np.float64))
    inputs = np.column_stack([odds, np.ones(len(rows)), survived(rows)])
    failed, weight = column(rows, "failed"), training_weights(rows)
    weight = weight / weight.sum() * (groups(rows, "job").max() + 1)
    unchanged, penalties = np.array([1, 0, 0]), np.array(PLATT_PENALTIES)

    def loss(line: Floats) -> float:
        scaled = inputs @ line
        return float(weight @ (np.logaddexp(0, scaled) - failed * scaled) + penalties @ (line - unchanged) ** 2)

    slope, bias, survival = minimize(loss, unchanged, bounds=[(0.5, 5), (-10, 10), (-2, 2)]).x.round(4).tolist()
    return Scaling(slope, bias, survival, RATE_FLOOR)


def _varying(rows: pa.Table) -> tuple[str, ...]:
    """The features that tell some of the rows from others."""

    def varies(name: str) -> bool:
        values = np.nan_to_num(column(rows, name), nan=-np.inf)
        return bool(values.min() < values.max())

    return tuple(name for name in rows.schema.names if name in CATALOGUE and varies(name))
