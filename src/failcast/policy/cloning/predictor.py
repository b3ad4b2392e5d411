"""Predicts, from an attempt's features as it starts, that it will fail or be evicted and that its retry will finish."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.engine.base import Relation
from failcast.engine.sql import from_micros
from failcast.learn.cases import DRAW, cases_at
from failcast.learn.catalogue import CATALOGUE
from failcast.learn.examples import groups
from failcast.learn.features import ORDER, Rows, column, feature_queries, matrix
from failcast.learn.trees import Trees
from failcast.policy import constants
from failcast.policy.cloning.gains import clonable
from failcast.policy.cloning.offers import worth
from failcast.policy.decisions import in_period
from failcast.policy.model import ClonePredictor, PolicyModel
from failcast.policy.validation import is_clear_gain
from failcast.trace import periods
from failcast.trace.trace import Trace

_RISKS = pa.schema({"job": pa.string(), "task": pa.string(), "attempt": pa.int64(), "risk": pa.float64()})
_KEY = "job, task, attempt"


def risks(predictor: ClonePredictor, rows: Rows) -> Floats:
    return np.round(Trees(predictor.trees).risks(matrix(rows, predictor.features), None), 6)


def predicted(trace: Trace, predictor: ClonePredictor, since: datetime | None) -> Relation:
    """`job, task, attempt, risk` for the attempts that may be cloned."""
    cases = cases_at(trace, ["start"], in_period(since))
    parts = [
        trace.scan(sql, ORDER, partial(_scored, predictor), _RISKS, by="job")
        for sql in feature_queries(trace, cases, batch=predictor.batch)
    ] or [trace.table(_RISKS.empty_table())]
    return trace.view(" union all ".join(f"select * from {part}" for part in parts))


def _scored(predictor: ClonePredictor, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for rows in filter(len, batches):
        yield pa.record_batch([rows["job"], rows["task"], rows["attempt"], risks(predictor, rows)], schema=_RISKS)


def examples(trace: Trace, batch: bool) -> pa.Table | None:
    """A sample of starts in order of time, with their features and what a clone would have won or cost.

    None if clones would have rescued too few to learn from.
    """
    whole = trace.row(f"select count(*) as n, count(next_us) as rescued from ({clonable(trace, None)}) p")
    kept = min(1.0, constants.CLONE_ROWS / max(1, whole["n"]))
    if kept * whole["rescued"] < constants.FEWEST_RESCUES:
        return None
    drawn = f"{DRAW} <= '{min(int(kept * 16**8), 16**8 - 1):08x}g'"
    cases = f"""
        select * from ({cases_at(trace, ["start"], f"{drawn} and not interactive")}) c join (
            select {_KEY}, size, done_us, coalesce(next_us - begun_us, 0) as gain,
                   case when next_us is null then size * length_us else 0 end as cost, size * length_us as work
            from ({clonable(trace, None)}) p) priced using ({_KEY})"""
    extra = ("size", "done_us", "gain", "cost", "work")
    parts = [trace.query(sql) for sql in feature_queries(trace, cases, extra, batch=batch)]
    return pa.concat_tables(parts).sort_by([(name, "ascending") for name in ORDER.split(", ")]) if parts else None


def fit(rows: pa.Table, batch: bool, until_us: float = np.inf) -> ClonePredictor:
    """From what was known at a time. A job weighs as the root of its attempts."""
    from xgboost import DMatrix, train

    rows = rows.filter(column(rows, "at_us") < until_us)
    names, job = tuple(name for name in rows.schema.names if name in CATALOGUE), groups(rows, "job")
    weight = np.bincount(job)[job] ** -0.5
    data = DMatrix(matrix(rows, names), column(rows, "done_us") < until_us, weight=weight / weight.mean(), nthread=1)
    booster = train(constants.CLONE_XGBOOST, data, constants.CLONE_TREES)
    return ClonePredictor(names, booster.save_raw("json").decode(), batch)


def chosen(trace: Trace, batch: bool) -> ClonePredictor | None:
    """A predictor, if on the log's last part its clones clearly win more than the rates', with both fitted before."""
    rows = examples(trace, batch)
    if rows is None:
        return None
    cut = int(np.quantile(column(rows, "at_us"), 1 - constants.CLONE_VALIDATION_SHARE))
    if np.sum(column(rows, "done_us") < cut) < constants.FEWEST_RESCUES / 2:
        return None
    later = rows.filter(column(rows, "at_us") >= cut)
    rates = _rates(trace, PolicyModel.fit(periods.until(trace, from_micros(cut))), later)
    gains = _gains(later, risks(fit(rows, batch, cut), later)) - _gains(later, rates)
    return fit(rows, batch) if is_clear_gain(gains, later["program"]) else None


def _rates(trace: Trace, model: PolicyModel, rows: pa.Table) -> Floats:
    asked = trace.table(rows.select(_KEY.split(", ")).append_column("place", pa.array(np.arange(len(rows)))))
    found = trace.query(f"""
        select cast({model.risk_sql} as double) as risk from {trace.attempts} join {asked} using ({_KEY})
        order by place""")
    trace.drop(asked)
    return column(found, "risk")


def _gains(rows: pa.Table, risk: Floats) -> Floats:
    """The waiting that each row saves, over some budgets, if clones go to the worthiest until each is spent."""
    size, cost, work = (np.nan_to_num(column(rows, name).astype(np.float64)) for name in ("size", "cost", "work"))
    order = np.argsort([-worth(each, 1, cpus) for each, cpus in zip(risk, size, strict=True)], kind="stable")
    spent = np.empty(len(rows))
    spent[order] = cost[order].cumsum()
    paid = sum(spent <= budget * work.sum() for budget in constants.CLONE_BUDGETS)
    return np.asarray(paid * column(rows, "gain"), np.float64)
