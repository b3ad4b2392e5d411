"""What the owner of a batch job did last: averages over the latest endings, and how fast jobs are being submitted.

People change their jobs between runs, so a rate that forgets by the run says more than one that does by the hour.
Such an average is no sum, and cannot be a tally. Each *state* here follows `state = keep * state + add` from one moment
of its key to the next.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats, Integers
from failcast.engine.base import Relation
from failcast.engine.files import remove
from failcast.engine.paths import StorePath
from failcast.engine.sql import SECOND, key_of
from failcast.learn.cases import JUDGED, REQUEST, attempt_times
from failcast.learn.constants import BURST, HALF_LIVES
from failcast.learn.history import Slice, temporary
from failcast.learn.running import places, recurrence
from failcast.trace.programs import OWNED_BY
from failcast.trace.trace import Trace

_OWNER = key_of(OWNED_BY)
KEYS = {
    "owner": _OWNER,
    "named": key_of(_OWNER, "program"),
    "alike": key_of(_OWNER, *REQUEST),
    "limit": key_of(_OWNER, "time_limit"),
    "node": "node",
}
"""The key under which each family files an attempt."""

_RUN = f"greatest(coalesce(over_us - start_us, 0) / {SECOND}.0, 1)"
_AVERAGED = {
    "seen": "1",
    "failed": "case when outcome = 'failed' then 1 end",
    "timeout": "case when outcome = 'failed' and cause = 'timeout' then 1 end",
    "memory": "case when outcome = 'failed' and cause = 'out_of_memory' then 1 end",
    "run": f"ln({_RUN})",
    "square": f"power({_RUN}, 2)",
}
"""Over the attempts that finished or failed. `seen` is the weight that an average has gathered, from 0 towards 1."""
_TOTALLED = ("seen", "failed", "timeout")
_COUNTS = (*_AVERAGED, "over", "submitted")
STATES = (
    *(f"{name}_{pace}" for pace in HALF_LIVES for name in _AVERAGED),
    *(f"{name}_ever" for name in _TOTALLED),
    *("outstanding", "streak", "cancelled", "burst", "seen_today", "failed_today", "submitted_at", "judged_at"),
)
MOMENT_WIDTH = 1 + len(_COUNTS)
_FILED = ", ".join(f"{key} as {family}_key" for family, key in KEYS.items())


def events(trace: Trace, span: Slice) -> str:
    """SQL for the attempts that were submitted or ended in the slice, with their keys and those of their times."""
    times = {"submission_us": "coalesce(submit_us, running_us)", "ending_us": "over_us"}
    held = (f"case when {span.holds(us)} then {us} end as {name}" for name, us in times.items())
    averaged = (
        f"cast(coalesce(case when {JUDGED} then {value} end, 0) as double) as n_{name}"
        for name, value in _AVERAGED.items()
    )
    return f"""
        select {_FILED}, {", ".join([*held, *averaged])} from ({attempt_times(trace)}) l
        where {" or ".join(map(span.holds, times.values()))}"""


class Recent:
    """The `STATES` of every key after the slices so far, in a file."""

    def __init__(self, folder: StorePath) -> None:
        self._folder = folder
        self._file: StorePath | None = None

    def advance(self, trace: Trace, span: Slice, happened: str) -> None:
        """Adds a slice's `events`."""
        file = self._folder / f"{span.end_us}.parquet"
        with ExitStack() as stack:
            carried, parts = self._carried(trace, stack), []
            past = _Past(trace, happened)
            for place, family in enumerate(KEYS):
                keys = past.keys(family)
                states = past.states(
                    family, keys, np.full(len(keys), span.end_us), _kept(trace, carried, family, happened)
                )
                changed = stack.enter_context(temporary(trace, pa.table({"key": keys} | states)))
                parts.append(f"select {place} as family, cast({span.end_us} as bigint) as us, * from {changed}")
            sql = " union all ".join(parts)
            if carried:
                sql = f"""with changed as ({sql}) select * from changed union all select * from {carried} c
                          where not exists (select 1 from changed d where d.family = c.family and d.key = c.key)"""
            trace.engine.write(sql, file)
        if self._file:
            remove(self._file)
        self._file = file

    @contextmanager
    def look_up(self, trace: Trace, _: Slice, happened: str, cases: Relation) -> Iterator[str]:
        """SQL for the cases with a column `FAMILY_STATE` for each state as it stood just before their moments."""
        with temporary(trace, self._states(trace, happened, cases)) as found:
            yield f"select * from {cases} c join {found} f using (n)"

    def _states(self, trace: Trace, happened: str, cases: Relation) -> pa.Table:
        asks = f"select n, at_us, {_FILED} from {cases}"
        asked, past = trace.query(asks), _Past(trace, happened)
        found = {"n": asked["n"]}
        with ExitStack() as stack:
            carried = self._carried(trace, stack)
            for family in KEYS:
                kept = _kept(trace, carried, family, f"({asks}) a")
                states = past.states(family, asked[f"{family}_key"], asked["at_us"].to_numpy(), kept)
                found |= {f"{family}_{name}": values for name, values in states.items()}
        return pa.table(found)

    def _carried(self, trace: Trace, stack: ExitStack) -> Relation | None:
        if self._file is None:
            return None
        stack.callback(trace.drop, carried := trace.engine.read_parquet([self._file]))
        return carried


def _kept(trace: Trace, carried: Relation | None, family: str, wanted: str) -> pa.Table | None:
    """The carried states of the family's keys among some rows."""
    if carried is None:
        return None
    place = list(KEYS).index(family)
    return trace.query(f"select * from {carried} where family = {place} and key in (select {family}_key from {wanted})")


class _Past:
    """A slice's `events`. Those of one key and moment count as one step, so their order does not matter."""

    def __init__(self, trace: Trace, happened: str) -> None:
        batches = list(trace.batches(f"select * from {happened}"))
        self._attempts = pa.Table.from_batches(batches) if batches else trace.query(f"select * from {happened}")
        times = pa.chunked_array(
            [*self._attempts["ending_us"].chunks, *self._attempts["submission_us"].chunks], pa.int64()
        )
        self._happened = times.is_valid().to_numpy()
        self._times, self._time = np.unique(times.fill_null(0).to_numpy(), return_inverse=True)

    def keys(self, family: str) -> pa.Array:
        return self._attempts[f"{family}_key"].unique().drop_null()

    def states(
        self, family: str, keys: pa.Array | pa.ChunkedArray, at_us: Integers, kept: pa.Table | None
    ) -> dict[str, Floats]:
        """The `STATES` of each key just before its moment."""
        known, width = keys.unique().drop_null(), len(self._times) + 1
        # Each attempt stands twice: first for its ending, and then for its submission.
        key = np.tile(places(self._attempts[f"{family}_key"], known), 2)
        rows = np.flatnonzero(self._happened & (key < len(known)))
        ended = rows[rows < len(self._attempts)]
        # Each key opens with a step of its own, which holds what was carried. The last is for cases that have no key.
        openings = np.arange(len(known) + 1) * width
        moments, step = np.unique(np.append(key[rows] * width + self._time[rows] + 1, openings), return_inverse=True)
        goes_on, us = moments % width > 0, np.append(0, self._times)[moments % width]
        if kept is not None:
            restored = step[len(rows) + places(kept["key"], known)]
            us[restored] = kept["us"].to_numpy()
        of_endings, of_submissions, _ = np.split(step, [len(ended), len(rows)])
        counts: dict[str, Any] = {
            name: np.bincount(of_endings, self._attempts[f"n_{name}"].to_numpy()[ended], len(us)) for name in _AVERAGED
        }
        counts |= {
            "over": np.bincount(of_endings, None, len(us)),
            "submitted": np.bincount(of_submissions, None, len(us)),
        }
        steps = _steps(counts, us / SECOND, np.diff(us, prepend=0).clip(0) / SECOND)

        last = np.searchsorted(moments, places(keys, known) * width + np.searchsorted(self._times, at_us), "right") - 1
        nothing = np.zeros(len(at_us))
        waits = _steps(dict.fromkeys(_COUNTS, nothing), nothing, (at_us - us[last]).clip(0) / SECOND)
        found: dict[str, Floats] = {}
        for (keep, adds), (left, _) in zip(steps, waits, strict=True):
            added = np.array(list(adds.values()), np.float64)
            if kept is not None:
                added[:, restored] = [kept[name].to_numpy() for name in adds]
            found |= zip(adds, left * recurrence(keep * goes_on, added).take(last, axis=1), strict=True)
        return {name: found[name] for name in STATES}


def moments(happened: str) -> str:
    """SQL for a row for each `key` and moment, in order: the time, and then the counts of what happened at it."""
    counts = [f"n_{name}" for name in _COUNTS]
    of_endings = _by_family(happened, "ending_us as us", *counts[:-2], "1 as n_over", "0 as n_submitted")
    of_submissions = _by_family(happened, "submission_us", *["0"] * len(counts[:-1]), "1")
    return f"""
        select family || '/' || key as key, [cast(us as double), {", ".join(f"sum({n})" for n in counts)}] as moment
        from ({of_endings} union all {of_submissions}) e where us is not null
        group by family, e.key, us order by family, e.key, us"""


def after(states: Floats, since_us: float, steps: Floats) -> Floats:
    """What one key's `STATES` become over some of its `moments`."""
    us, counts = steps[:, 0], dict(zip(_COUNTS, steps[:, 1:].T, strict=True))
    states = states.copy()
    for keep, adds in _steps(counts, us / SECOND, np.diff(us, prepend=since_us) / SECOND):
        own = [STATES.index(name) for name in adds]
        left = np.append(np.cumprod(keep[::-1])[::-1], 1)
        states[own] = left[0] * states[own] + np.array(list(adds.values())) @ left[1:]
    return states


def _by_family(happened: str, *columns: str) -> str:
    return " union all ".join(
        f"""select {", ".join([f"{place} as family", f"{family}_key as key", *columns])} from {happened}
            where {family}_key is not null"""
        for place, family in enumerate(KEYS)
    )


def _steps(counts: dict[str, Floats], now: Floats, waited: Floats) -> Iterator[tuple[Floats, dict[str, Floats]]]:
    """What each step keeps of some states, and what it adds to each of them."""
    seen, failed, over, submitted = (counts[name] for name in ("seen", "failed", "over", "submitted"))
    for pace, half_life in HALF_LIVES.items():
        keep = np.exp2(-seen / half_life)
        each = (1 - keep) / np.maximum(seen, 1)
        yield keep, {f"{name}_{pace}": each * counts[name] for name in _AVERAGED}
    yield np.ones(len(now)), {f"{name}_ever": counts[name] for name in _TOTALLED} | {"outstanding": submitted - over}
    yield 1.0 * (failed == seen), {"streak": failed * (failed == seen)}
    keep = np.exp2(-over / HALF_LIVES["short"])
    yield keep, {"cancelled": (1 - keep) * (over - seen) / np.maximum(over, 1)}
    yield np.exp(-waited / BURST), {"burst": submitted}
    yield np.exp(-waited / 86400), {"seen_today": seen, "failed_today": failed}
    yield 1.0 * (submitted == 0), {"submitted_at": now * (submitted > 0)}
    yield 1.0 * (seen == 0), {"judged_at": now * (seen > 0)}
