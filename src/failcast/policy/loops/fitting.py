"""Fits the scorecard to what logs went on to show, and tests it on periods and programs that it has not seen."""

import bisect
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from failcast.analysis.nodes.signals import node_signals
from failcast.analysis.retries.tries import good_runs, tries
from failcast.defaults import KILLER_FAILURES
from failcast.policy import constants
from failcast.policy.events import ORDER, events_sql, unpack
from failcast.policy.loops.evidence import FailureRun, Job
from failcast.policy.loops.recogniser import Recogniser, bears_on_alarms
from failcast.policy.loops.scorecard import DEFAULT, FEATURES, Weights, features
from failcast.policy.validation import is_clear_gain
from failcast.trace.trace import Trace

_JUDGED = pa.schema(
    {"job": pa.string(), "task": pa.string(), "attempt": pa.int64(), "us": pa.int64(), "own": pa.int64()}
    | dict.fromkeys(FEATURES, pa.float64())
)


class _Recorder(Recogniser):
    """Notes each failure that the scorecard would judge, and lets the task go on."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[dict[str, object]] = []

    def is_loop(self, run: FailureRun, job: Job) -> bool:
        last = run.last
        row = last.job, last.task, last.attempt, last.time, run.own, *features(run, job)
        self.rows.append(dict(zip(_JUDGED.names, row, strict=True)))
        return False


def _judged(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    recorder = _Recorder()
    for batch in batches:
        for event in unpack([batch]):
            recorder.see(event)
        yield pa.RecordBatch.from_pylist(recorder.rows, _JUDGED)
        recorder.rows.clear()


def cases(trace: Trace) -> pa.Table:
    """The failures that the scorecard would judge, in order of time, with what a hold at each would have done.

    `looped` marks those at which a hold was right: the task never finished, it became a killer or went on failing for
    long, and it lost more than its good runs took. Of a large job, only some tasks are kept.
    """
    signals = node_signals(trace) if trace.knows("nodes") else None
    judged = trace.scan(events_sql(trace, bears_on_alarms(trace), signals), ORDER, _judged, _JUDGED, "program")
    later = "over (partition by job, task order by attempt rows between 1 following and unbounded following)"
    found = trace.query(f"""
        with outcomes as (
            select job, task, attempt, program,
                   count(case when counts then 1 end) over (partition by job, task) >= {KILLER_FAILURES} as killer,
                   coalesce(sum(case when counts then seconds_in_log end) {later}, 0) as wasted_seconds,
                   coalesce(sum(case when counts then compute end) {later}, 0) as saved,
                   coalesce(sum(case when is_good then compute end) {later}, 0) as blocked,
                   count(case when outcome = 'finished' then 1 end) {later} > 0 as harmed
            from ({good_runs(tries(trace))}) marked_runs
        ), kept as (
            select * from {judged}
            qualify dense_rank() over (partition by job order by md5(task)) <= {constants.MOST_TASKS_FITTED}
        )
        select *, not harmed and saved >= blocked and (killer or wasted_seconds >= {constants.LONG_WASTE}) as looped,
               1 / sqrt(count(*) over (partition by job, own)) as weight
        from kept join outcomes using (job, task, attempt)
        order by us, job, task, attempt limit {constants.MOST_CASES}""")
    trace.drop(judged)
    return found


def fit(rows: pa.Table, prior: Weights | None = None) -> Weights:
    """Logistic regression, in which each weight stays at the prior's, or at 0, unless the cases pull it away."""
    x, looped, weight = _matrix(rows), _column(rows, "looped"), _column(rows, "weight")
    start = np.array([prior[name] if prior else 0.0 for name in FEATURES])
    # This curvature is never below the true one, so no step overshoots.
    curvature = (x.T * weight) @ x / 4 + np.eye(len(start))
    fitted, step = start.copy(), np.linalg.inv(curvature)
    for _ in range(constants.FITTING_STEPS):
        chance = (1 + np.tanh(x @ fitted / 2)) / 2
        fitted += step @ (x.T @ (weight * (looped - chance)) - (fitted - start))
    return dict(zip(FEATURES, (fitted.round(2) + 0.0).tolist(), strict=True))


@dataclass(frozen=True)
class Folds:
    """A scorecard for each period and group of programs, fitted on cases of neither."""

    cuts: Sequence[int]
    weights: dict[tuple[int, int], Weights]

    @classmethod
    def fit(cls, rows: pa.Table, prior: Weights | None = None) -> "Folds":
        times = sorted(rows["us"].to_pylist())
        folds = cls([times[len(times) * n // constants.PERIODS] for n in range(1, constants.PERIODS)], {})
        places = np.array(folds._places(rows))
        for place in np.ndindex(constants.PERIODS, constants.PROGRAM_GROUPS):
            folds.weights[place[0], place[1]] = fit(rows.filter((places != place).all(axis=1)), prior)
        return folds

    def place(self, time: int, program: str) -> tuple[int, int]:
        return bisect.bisect(self.cuts, time), zlib.crc32(program.encode()) % constants.PROGRAM_GROUPS

    def of(self, rows: pa.Table) -> list[Weights]:
        return [self.weights[place] for place in self._places(rows)]

    def _places(self, rows: pa.Table) -> list[tuple[int, int]]:
        return list(map(self.place, rows["us"].to_pylist(), rows["program"].to_pylist()))


def refit(trace: Trace) -> Weights | None:
    """The site's own scorecard, if its holds clearly gain more than the default's on what it was not fitted to, and
    stop no more tasks that finished."""
    repeats = trace.row(f"select count(distinct job) as jobs from {tries(trace)} where counts and failures > 1")
    if repeats["jobs"] < constants.FEW_TASKS or not len(rows := cases(trace)):
        return None
    change = _holds(rows, Folds.fit(rows, DEFAULT).of(rows)) - _holds(rows, [DEFAULT] * len(rows))
    gains = change * (_column(rows, "saved") - _column(rows, "blocked"))
    better = is_clear_gain(gains, rows["program"]) and change @ _column(rows, "harmed") <= 0
    return fit(rows, DEFAULT) if better else None


def _holds(rows: pa.Table, scorecards: Sequence[Weights]) -> npt.NDArray[np.float64]:
    """1 at the first of each task's cases that the case's scorecard takes for a loop, and 0 elsewhere."""
    odds = (_matrix(rows) * [list(weights.values()) for weights in scorecards]).sum(axis=1)
    tasks = list(zip(rows["job"].to_pylist(), rows["task"].to_pylist(), strict=True))
    firsts = {tasks[place]: place for place in np.flatnonzero(odds >= constants.LOOP_LOG_ODDS)[::-1]}
    return np.isin(np.arange(len(rows)), list(firsts.values())).astype(np.float64)


def _matrix(rows: pa.Table) -> npt.NDArray[np.float64]:
    return np.column_stack([_column(rows, name) for name in FEATURES])


def _column(rows: pa.Table, name: str) -> npt.NDArray[np.float64]:
    return np.asarray(rows[name].to_numpy(), np.float64)
