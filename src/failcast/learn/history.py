"""What had happened to a case's task, job, program, user and node before its moment.

History is kept as *tallies*: for each key, some sums and some maxima over its starts and endings. Tallies of two
periods combine into those of both, so a long log is read a slice at a time, and a live one only where it is new.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from failcast.analysis.arrays import Integers
from failcast.engine.base import Relation
from failcast.engine.files import remove
from failcast.engine.paths import StorePath
from failcast.engine.sql import HOUR, SECOND, key_of
from failcast.learn.cases import REQUEST, attempt_times
from failcast.learn.running import places, recurrence, running_max
from failcast.trace.trace import Trace

FAMILIES = {
    "task": "job || '|' || task",
    "job": "job",
    "chain": "chain",
    "program": "program",
    "request": key_of('"user"', *REQUEST),
    "user": '"user"',
    "queue": key_of("cluster", "queue", "scheduling_class", "tier"),
    "node": "node",
}
"""The key under which each family files an attempt."""
SHARED = ("queue", "node")
"""The families that file several owners' attempts under one key."""

_ASKED = {
    "task": f"case when attempt > 1 then {FAMILIES['task']} end",
    "node": "case when age_us is not null then node end",
}
LOOKUPS = {name: (name, _ASKED.get(name, key)) for name, key in FAMILIES.items()} | {"upstream": ("job", "upstream")}
"""The family in which each lookup searches, and a case's key there."""

FADES = {"hour": HOUR, "day": 24 * HOUR}
"""Recent counts weigh an event by exp(-its age / this)."""

WIDEST_SLICE = 1100 * min(FADES.values())
"""Weights are relative to a slice's middle, and those of a wider slice would not fit in a double."""

STAMP = 2**24
"""A stamp is an ending's second times this, plus its run time, so that the greatest stamp tells both of the latest."""

_START, _FAILED, _FINISHED, _EVICTED, _OTHER = range(5)
_RUN = f"(us // {SECOND} - began)"
_STAMPED = f"us // {SECOND} * {STAMP} + least(greatest(coalesce({_RUN}, 0), 0), {STAMP - 1})"
_COUNTED = {"ended": f"kind > {_START}", "failed": f"kind = {_FAILED}"}
_SUMS = {name: f"case when {test} then 1 end" for name, test in _COUNTED.items()} | {
    "finished": f"case when kind = {_FINISHED} then 1 end",
    "evicted": f"case when kind = {_EVICTED} then 1 end",
    "running": f"case when kind = {_START} then 1 when began is not null then -1 end",
    "running_since": f"case when kind = {_START} then began else -began end",
    "seconds": f"case when kind > {_START} then {_RUN} end",
    "failed_seconds": f"case when kind = {_FAILED} then {_RUN} end",
}
_FADING = {f"{name}_{span}": (test, fade) for span, fade in FADES.items() for name, test in _COUNTED.items()}
FADE_OF = {name: fade for name, (_, fade) in _FADING.items()}
_MAXIMA = {
    "last_ended": f"case when kind > {_START} then {_STAMPED} end",
    "last_failed": f"case when kind = {_FAILED} then {_STAMPED} end",
    "last_finished": f"case when kind = {_FINISHED} then {_STAMPED} end",
}
TALLIES = dict.fromkeys([*_SUMS, *_FADING], "sum") | dict.fromkeys(_MAXIMA, "max")
_NEVER = -(2**62)
_Given = tuple[Integers | slice, npt.NDArray[Any]]
"""Which events add to a tally, and what."""

_KEYS = FAMILIES | {
    # Most tasks finish and are never seen again; leaving those endings out keeps the tallies small.
    "task": f"case when outcome is distinct from 'finished' then {FAMILIES['task']} end"
}
_MOMENTS = (
    ("end_us", "ending", tuple(FAMILIES)),
    # A task runs one attempt at a time, so its starts say nothing.
    ("start_us", str(_START), ("job", "program", "request", "user")),
)
"""When an attempt's events happen, their kinds, and the families in which they count."""


@dataclass(frozen=True)
class Slice:
    """From `start_us` up to, but not including, `end_us`."""

    start_us: int
    end_us: int

    @property
    def middle_us(self) -> int:
        return (self.start_us + self.end_us) // 2

    def holds(self, us: str) -> str:
        return f"({us} >= {self.start_us} and {us} < {self.end_us})"


@contextmanager
def temporary(trace: Trace, content: str | pa.Table) -> Iterator[Relation]:
    """A query's result, or rows from Python, as a table that is dropped afterwards."""
    relation = trace.table(content)
    try:
        yield relation
    finally:
        trace.drop(relation)


def keys_asked(cases: Relation) -> str:
    """SQL for each `family, key` that the cases look up."""
    asks = (f"select {_code(family)} as family, {key} as key from {cases}" for family, key in LOOKUPS.values())
    return f"select distinct family, key from ({' union all '.join(asks)}) a where key is not null"


def active_attempts(trace: Trace, span: Slice) -> str:
    """SQL for the attempts that started or ended in the slice, with their keys."""
    keys = ", ".join(f"{key} as {family}_key" for family, key in _KEYS.items())
    return f"""
        select {keys}, running_us // {SECOND} as began,
               case when {span.holds("running_us")} then running_us end as start_us,
               case when {span.holds("over_us")} then over_us end as end_us,
               case outcome when 'failed' then {_FAILED} when 'finished' then {_FINISHED}
                            when 'evicted' then {_EVICTED} else {_OTHER} end as ending
        from ({attempt_times(trace)}) l
        where ({span.holds("running_us")} or {span.holds("over_us")})
          and (ran is distinct from false or outcome = 'failed')"""


class History:
    """The tallies of all that happened before `until_us`, in a file."""

    def __init__(self, folder: StorePath, wanted: Relation | None) -> None:
        """`wanted` names a table of the only keys that will ever be asked for."""
        self.until_us: int | None = None
        self._file: StorePath | None = None
        self._folder, self._wanted = folder, wanted

    def advance(self, trace: Trace, span: Slice, active: str) -> None:
        """Adds a slice's `active_attempts`."""
        events = f"({_events(active)}) e" + (f" join {self._wanted} w using (family, key)" if self._wanted else "")
        file = self._folder / f"{span.end_us}.parquet"
        with self._carried(trace, span) as carried:
            totals = ", ".join(
                f"{_faded(f'{how}({name})', name, span.middle_us, span.end_us)} as {name}"
                for name, how in TALLIES.items()
            )
            trace.engine.write(
                f"""select family, key, {totals}
                    from (select family, key, {_tallied(span.middle_us)} from {events} group by family, key
                          union all {carried}) t
                    group by family, key""",
                file,
            )
        if self._file:
            remove(self._file)
        self._file, self.until_us = file, span.end_us

    @contextmanager
    def look_up(self, trace: Trace, span: Slice, active: str, cases: Relation) -> Iterator[str]:
        """SQL for the cases with a column `LOOKUP_TALLY` for each tally as it stood just before their moments."""

        def column(lookup: str, name: str) -> str:
            return f"{_faded(f'f.{lookup}_{name}', name, span.middle_us, 'c.at_us')} as {lookup}_{name}"

        with temporary(trace, self._tallies(trace, span, active, cases)) as found:
            columns = ", ".join(column(lookup, name) for lookup in LOOKUPS for name in TALLIES)
            yield f"select c.*, {columns} from {cases} c join {found} f on c.n = f.n"

    def _tallies(self, trace: Trace, span: Slice, active: str, cases: Relation) -> pa.Table:
        keys = ", ".join(f"{key} as {lookup}_key" for lookup, (_, key) in LOOKUPS.items())
        asked = trace.query(f"select n, at_us, {keys} from {cases}")
        moments, moment = np.unique(asked["at_us"].to_numpy(), return_inverse=True)
        lookups = {lookup: _Lookup(asked[f"{lookup}_key"], moment) for lookup in LOOKUPS}

        def add(sql: str, counted: Mapping[str, Collection[str]]) -> None:
            """Each row has a time for each name in `counted`, and what it adds to those families' tallies."""
            for rows in trace.batches(sql):
                key = {lookup: lookups[lookup].places(rows[f"{family}_key"]) for lookup, (family, _) in LOOKUPS.items()}
                for us, families in counted.items():
                    before = np.searchsorted(moments, rows[us].fill_null(span.end_us).to_numpy(), side="right")
                    tallies = {name: _given(rows[f"{us}_{name}"]) for name in TALLIES}
                    for lookup, (family, _) in LOOKUPS.items():
                        if family in families:
                            lookups[lookup].add(key[lookup], before, tallies)

        add(_with_values(active, span.middle_us), {us: families for us, _, families in _MOMENTS})
        if self._file:
            with self._carried(trace, span) as carried:
                filed = (f"case when family = {_code(name)} then key end as {name}_key" for name in FAMILIES)
                columns = ", ".join([*filed, f"{span.start_us - 1} as us", *(f"{n} as us_{n}" for n in TALLIES)])
                sql = f"select {columns} from ({carried}) c join ({keys_asked(cases)}) k using (family, key)"
                add(sql, {"us": FAMILIES})
        found = {f"{lookup}_{name}": each for lookup in LOOKUPS for name, each in lookups.pop(lookup).totals().items()}
        return pa.table({"n": asked["n"]} | found)

    @contextmanager
    def _carried(self, trace: Trace, span: Slice) -> Iterator[str]:
        """SQL for the tallies so far, with recent counts weighed from the slice's middle."""
        if self._file is None or self.until_us is None:
            nothing = (f"cast(null as {'double' if how == 'sum' else 'bigint'}) as {n}" for n, how in TALLIES.items())
            yield f"select 0 as family, '' as key, {', '.join(nothing)} where false"
            return
        relation = trace.engine.read_parquet([self._file])
        try:
            tallies = (f"{_faded(name, name, self.until_us, span.middle_us)} as {name}" for name in TALLIES)
            yield f"select family, key, {', '.join(tallies)} from {relation}"
        finally:
            trace.drop(relation)


class _Lookup:
    """The tallies that cases ask for under their keys.

    An event is added only to the next question about its key, so running totals are taken over the questions alone.
    """

    def __init__(self, keys: pa.ChunkedArray, moment: Integers) -> None:
        self._keys, self._width = keys.unique().drop_null(), len(moment) + 1
        questions = places(keys, self._keys) * self._width + moment
        self._questions, self._of_case = np.unique(questions, return_inverse=True)
        self._key = self._questions // self._width
        # One more step, at the end, takes the events that no question follows.
        steps = len(self._key) + 1
        self._steps = {name: np.full(steps, 0.0 if how == "sum" else _NEVER) for name, how in TALLIES.items()}

    def places(self, keys: pa.Array) -> Integers:
        return places(keys, self._keys)

    def add(self, key: Integers, before: Integers, tallies: Mapping[str, _Given]) -> None:
        """`key` has the `places` of the events' keys, and `before` the first of the cases' moments after each."""
        if (key == len(self._keys)).all():
            return
        step = np.searchsorted(self._questions, key * self._width + before)
        step[(self._key.take(step, mode="clip") != key) | (key == len(self._keys))] = len(self._key)
        for name, (rows, values) in tallies.items():
            (np.add if TALLIES[name] == "sum" else np.maximum).at(self._steps[name], step[rows], values)

    def totals(self) -> dict[str, pa.Array]:
        """For each case."""
        sums = [name for name, how in TALLIES.items() if how == "sum"]
        added = recurrence(
            1.0 * (np.diff(self._key, prepend=-1) == 0), np.array([self._steps[name][:-1] for name in sums])
        )
        found = {name: pa.array(values[self._of_case]) for name, values in zip(sums, added, strict=True)}
        for name in _MAXIMA:
            latest = running_max(self._key, self._steps[name][:-1])[self._of_case]
            found[name] = pa.array(latest, mask=latest == _NEVER)
        return found


def _given(values: pa.Array) -> _Given:
    rows = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False)) if values.null_count else slice(None)
    return rows, values.drop_null().to_numpy()


def totals(active: str, now_us: int | str, families: Collection[str] = FAMILIES) -> str:
    """SQL for the tallies of some `active_attempts` by `key`, with recent counts weighed from a later moment."""
    return f"""with active as ({active}) select family || '/' || key as key, {_tallied("now_us")}
               from ({_events("active", families)}) e cross join (select ({now_us}) as now_us) n
               group by family, e.key"""


def _code(family: str) -> int:
    return list(FAMILIES).index(family)


def _with_values(active: str, middle_us: int) -> str:
    """SQL for the attempts with what each of their moments adds to each tally, in columns such as `end_us_failed`."""
    columns = [*(f"{family}_key" for family in FAMILIES), "began", "ending", *(us for us, *_ in _MOMENTS)]
    for us, kind, _ in _MOMENTS:
        values = ", ".join(f"{value} as {us}_{name}" for name, value in _values(middle_us).items())
        active = (
            f"(select {', '.join(columns)}, {values} from (select *, {us} as us, {kind} as kind from {active}) e) v"
        )
        columns += [f"{us}_{name}" for name in TALLIES]
    return f"select * from {active}"


def _events(active: str, families: Collection[str] = FAMILIES) -> str:
    """SQL for a row per family and start or ending."""
    return " union all ".join(
        f"""select {_code(family)} as family, {family}_key as key, {us} as us, {kind} as kind, began
            from {active} where {us} is not null and {family}_key is not null"""
        for us, kind, counted in _MOMENTS
        for family in counted
        if family in families
    )


def _values(middle_us: int | str) -> dict[str, str]:
    """SQL for what an event adds to each tally."""
    fading = {
        name: f"case when {test} then exp((us - {middle_us}) / cast({fade} as double)) end"
        for name, (test, fade) in _FADING.items()
    }
    return {name: f"cast({value} as double)" for name, value in (_SUMS | fading).items()} | _MAXIMA


def _tallied(middle_us: int | str) -> str:
    return ", ".join(f"{TALLIES[name]}({value}) as {name}" for name, value in _values(middle_us).items())


def _faded(value: str, tally: str, from_us: int, to_us: int | str) -> str:
    if tally not in _FADING:
        return value
    return f"{value} * exp(({from_us} - ({to_us})) / cast({_FADING[tally][1]} as double))"
