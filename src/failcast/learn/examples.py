"""Cases whose label is known, with their features: what models learn from and are tested on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.engine.sql import lit
from failcast.learn.cases import Period, labelled_cases
from failcast.learn.catalogue import counts_of, features_of
from failcast.learn.constants import SAMPLED_FAILURES
from failcast.learn.features import CONTEXT, INPUTS, ORDER, column, feature_queries
from failcast.learn.history import temporary
from failcast.learn.running import places
from failcast.trace.trace import Trace

LABELS = ("failed", "weight", "over_us", "cause")
"""`weight` is the number of cases that a row stands for. Those of a stage's failures add up to their exact count."""


@dataclass(frozen=True)
class Sample:
    """The cases whose whole horizon lies in a period, or a fixed sample of them that is rich in failures."""

    period: Period
    rows: Mapping[str, int]
    """About the most that are wanted of each stage."""


def examples(trace: Trace, horizon: float | None, *samples: Sample) -> list[pa.Table]:
    """For each sample, its cases' features and `LABELS` in order of time. History is read once for them all."""
    cases = " union all ".join(
        f"select {', '.join((*INPUTS, *LABELS))}, {place} as sample_number from ({_sampled(trace, horizon, sample)}) s"
        for place, sample in enumerate(samples)
    )
    with temporary(trace, cases) as drawn:
        queries = feature_queries(trace, f"select * from {drawn}", (*LABELS, "sample_number"), batch=horizon is None)
        parts = [trace.query(sql) for sql in queries]
    if not parts:
        return [_no_examples(horizon is None) for _ in samples]
    rows = pa.concat_tables(parts).sort_by([(name, "ascending") for name in ("sample_number", *ORDER.split(", "))])
    edges = np.searchsorted(column(rows, "sample_number"), np.arange(len(samples) + 1))
    return [rows.drop_columns("sample_number")[first:last] for first, last in pairwise(edges)]


def at_stages(rows: pa.Table, stages: Sequence[str]) -> pa.Table:
    return rows.filter(places(rows["stage"], pa.array(stages, pa.string())) < len(stages))


def groups(rows: pa.Table, name: str) -> npt.NDArray[np.int64]:
    """For each row, a number that it shares with the rows that have the same text in a column."""
    return np.asarray(rows[name].fill_null("").combine_chunks().dictionary_encode().indices, np.int64)


def weights(rows: pa.Table) -> Floats:
    return column(rows, "weight")


def _no_examples(batch: bool) -> pa.Table:
    return pa.schema(
        dict.fromkeys(("job", "task", "stage", "cause", *(name.strip('"') for name in CONTEXT)), pa.string())
        | dict.fromkeys(("at_us", "over_us", "attempt"), pa.int64())
        | {"started_at": pa.timestamp("us", "UTC"), "failed": pa.bool_(), "weight": pa.float64()}
        | dict.fromkeys([*counts_of(batch), *(feature.name for feature in features_of(batch))], pa.float32())
    ).empty_table()


def _sampled(trace: Trace, horizon: float | None, sample: Sample) -> str:
    cases = labelled_cases(trace, list(sample.rows), horizon, sample.period)
    counts = trace.rows(f"select stage, failed, count(*) as n from ({cases}) c group by stage, failed")
    sizes = {(row["stage"], row["failed"]): row["n"] for row in counts}
    limits, weight = "", ""
    for (stage, failed), size in sorted(sizes.items()):
        wanted, failures, others = sample.rows[stage], sizes.get((stage, True), 0), sizes.get((stage, False), 0)
        of_failures = min(failures, max(wanted * SAMPLED_FAILURES, wanted - others))
        kept = (of_failures if failed else wanted - of_failures) / size
        if kept < 1:
            when = f"when stage = {lit(stage)} and failed = {lit(failed)} then"
            limits += f"{when} '{int(kept * 16**8):08x}' "
            weight += f"{when} {lit(float(size))} / count(*) over (partition by stage, failed) "
    if not limits:
        return f"select *, {lit(1.0)} as weight from ({cases}) c"
    return f"""
        select *, case {weight} else {lit(1.0)} end as weight from ({cases}) c
        where draw < case {limits} else 'g' end"""
