"""The features of a few attempts, from a `State` that is carried from event to event.

The SQL is that of `features`. Planning it takes longer than running it on a few rows, so it is planned once, with the
rows as a parameter in JSON.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.engine.base import Relation
from failcast.engine.duck import DuckEngine
from failcast.engine.limits import LEAST_MEMORY, Limits
from failcast.engine.sql import EPOCH, SECOND, lit, lits, micros
from failcast.learn import history, recent
from failcast.learn.cases import current_cases
from failcast.learn.features import MEASURES, feature_columns, measured, with_dependencies
from failcast.learn.history import FAMILIES, LOOKUPS, SHARED, Slice
from failcast.learn.state import MAXIMA, SUMS, State, moments_by_key
from failcast.trace.reading import Source
from failcast.trace.schema import ATTEMPTS, LINKS, SIDE_TABLES, TIME, TIMES, WHOLE
from failcast.trace.trace import Accounting, Trace
from failcast.trace.usage import PEAK_MEMORY

Attempt = Mapping[str, Any]
"""Any of the columns of `attempts` and its job's `parent` and `dependencies`. A time may be given in microseconds.

`usage` may hold its samples so far.
"""

_ALWAYS = Slice(-(2**62), 2**62)
_GIVEN = ATTEMPTS | LINKS
_FIXED = {"constraints": FAMILIES["task"], "machines": "node"}
"""The optional tables that no event adds to, each with its key."""
_TALLY_KEYS = [f"'{list(FAMILIES).index(family)}/' || {key}" for family, key in LOOKUPS.values()]
_RECENT_KEYS = [f"'{place}/' || {key}" for place, key in enumerate(recent.KEYS.values())]


class Carried:
    """It is for one thread at a time."""

    def __init__(self, batch: bool) -> None:
        """`batch` is as in `feature_queries`."""
        self.now_us = 0
        """The latest time that it knows of."""
        self._batch, self._state = batch, State()
        self._engine = DuckEngine(Limits(1, LEAST_MEMORY))
        self._prepared, self._lasting = cache(self._engine.prepared), True
        tables = {"attempts": Relation("given"), "jobs": Relation("linked")}
        self._given = Trace(self._engine, tables, Source("", ""), EPOCH, EPOCH, (), Accounting((), 0, {}, ()))

    def close(self) -> None:
        self._engine.close()
        self._state.close()

    def settle(self, trace: Trace, only: Sequence[Attempt] | None) -> None:
        """Takes in a whole log, or as much of it as some attempts look up."""
        self.now_us = micros(trace.end) if trace.end else 0
        self._given = replace(self._given, source=trace.source, start=trace.start)
        self._lasting = not only
        own, keys = trace, self._keys(only or ())
        if only:
            # Where a log names no users, all who make one request share a key.
            users = " or ".join(f'"user" is not distinct from {lit(attempt.get("user"))}' for attempt in only)
            own = trace.altered({"attempts": f"select * from {trace.attempts} where {users}"})

        def wanted(sql: str) -> Iterator[pa.RecordBatch]:
            asked = lits(key for row in keys for key in row["keys"] if key)
            return trace.batches(f"select * from ({sql}) t where key in ({asked})" if only else sql)

        if self._batch:
            for rows in wanted(_moments(trace if any(row["machines"] for row in keys) else own)):
                for key, moments in moments_by_key(rows):
                    self._state.add_moments(key, moments)
        else:
            looked_up = (zip(LOOKUPS.values(), row["keys"], strict=True) for row in keys)
            families = {family for row in looked_up for (family, _), key in row if key} if only else set(FAMILIES)
            for log, some in ((own, families.difference(SHARED)), (trace, families.intersection(SHARED))):
                for rows in wanted(history.totals(history.active_attempts(log, _ALWAYS), self.now_us, list(some))):
                    for row in rows.to_pylist():
                        self._state.add_tallies(row, self.now_us)
        for table in filter(trace.has, _FIXED):
            named = "node" if table == "machines" else "job, task"
            cases = (
                f"select distinct {named}, {_FIXED[table]} as n, {_ALWAYS.end_us} as at_us from {trace.tables[table]}"
            )
            for rows in trace.batches(measured(trace, table, f"({cases})")):
                for row in rows.to_pylist():
                    self._state.put(table, row.pop("n"), row)

    def observe(self, attempts: Sequence[Attempt], replacing: Sequence[Attempt]) -> None:
        self.now_us = max([self.now_us, *map(_latest_us, attempts)])
        totals = history.totals(history.active_attempts(self._given, _ALWAYS), "select max(now_us) from given")
        moments: dict[str, list[Floats]] = defaultdict(list)
        for sign, rows in ((1, attempts), (-1, replacing)):
            if rows and self._batch:
                for batch in self._run(_moments(self._given), rows, self.now_us).to_batches():
                    for key, some in moments_by_key(batch, sign):
                        moments[key].append(some)
            elif rows:
                for row in self._run(totals, rows, self.now_us).to_pylist():
                    self._state.add_tallies(row, self.now_us, sign)
        for key, parts in moments.items():
            self._state.add_moments(key, np.vstack(parts))

    def features(self, attempts: Sequence[Attempt], now_us: int) -> pa.Table:
        """As `feature_queries` gives them for `current_cases`, at a time from `self.now_us` on."""
        tallies, states = cache(self._state.tallies), cache(self._state.recent)
        used, rows = self._usage(attempts, now_us), []
        for keys in self._keys(attempts):
            found = [] if self._batch else [tallies(key, now_us) for key in keys["keys"]]
            measures = dict(used.get(keys["n"], {}))
            for table in _FIXED:
                measures |= self._state.get(table, keys[table], {})
            numbers = [measures.get(name) for names in MEASURES.values() for name in names]
            numbers += [each[name] for each in found for name in SUMS]
            numbers += [value for key in keys["keys"] if self._batch for value in states(key, now_us).tolist()]
            stamps = [each[name] for each in found for name in MAXIMA]
            rows.append({**attempts[keys["n"]], "numbers": numbers, "stamps": stamps})
        families, kept = (recent.KEYS, recent.STATES) if self._batch else (LOOKUPS, SUMS)
        names = {
            "numbers": [
                *(name for names in MEASURES.values() for name in names),
                *(f"{family}_{name}" for family in families for name in kept),
            ],
            "stamps": [f"{lookup}_{name}" for lookup in LOOKUPS for name in MAXIMA if not self._batch],
        }
        known = ", ".join(f"{kind}[{place}] as {name}" for kind in names for place, name in enumerate(names[kind], 1))
        sql = f"select {feature_columns(self._batch)} from (select *, {known} from ({self._cases()}) c) k"
        return self._run(sql, rows, now_us, schema=_GIVEN | {"numbers": "double[]", "stamps": "bigint[]"})

    def _cases(self) -> str:
        return with_dependencies(self._given, current_cases(self._given, "now_us"))

    def _keys(self, attempts: Sequence[Attempt]) -> list[dict[str, Any]]:
        """What each unfinished attempt looks up, with its place `n`."""
        fixed = ", ".join(f"{key} as {table}" for table, key in _FIXED.items())
        keys = f"[{', '.join(_RECENT_KEYS if self._batch else _TALLY_KEYS)}] as keys, {fixed}"
        return list(self._run(f"select n, {keys} from ({self._cases()}) c", attempts, self.now_us).to_pylist())

    def _usage(self, attempts: Sequence[Attempt], now_us: int) -> dict[int, dict[str, Any]]:
        samples = [{**sample, "n": n} for n, attempt in enumerate(attempts) for sample in attempt.get("usage", ())]
        measures = ", ".join(f"{value} as {name}" for name, value in MEASURES["usage"].items())
        sql = f"""select n, {measures} from (select *, {PEAK_MEMORY} as peak_memory from given) s
                  where epoch_us(ended_at) < now_us group by n"""
        rows = self._run(sql, samples, now_us, schema=SIDE_TABLES["usage"]).to_pylist() if samples else ()
        return {row["n"]: row for row in rows}

    def _run(self, sql: str, rows: Sequence[Attempt], now_us: int, schema: Mapping[str, str] = _GIVEN) -> pa.Table:
        """Runs a query over the rows, which it knows as `given`, each with its place `n` and `now_us`."""
        schema = {**schema, "n": WHOLE, "now_us": WHOLE}
        kinds = json.dumps([{name: WHOLE if kind == TIME else kind for name, kind in schema.items()}])
        times = ", ".join(f"make_timestamptz({name}) as {name}" for name, kind in schema.items() if kind == TIME)
        links = (
            ", linked as (select job, max(parent) as parent, max(dependencies) as dependencies from given group by job)"
        )
        query = self._prepared(
            f"""
            with given as (
                select * replace ({times})
                from (select unnest(from_json(cast($1 as varchar), '{kinds}'), recursive := true)))
            {links if "parent" in schema else ""} select * from ({sql}) q""",
            self._lasting,
        )
        return query(json.dumps([{"n": n, "now_us": now_us, **row} for n, row in enumerate(rows)], default=micros))


def _moments(trace: Trace) -> str:
    return f"with happened as ({recent.events(trace, _ALWAYS)}) {recent.moments('happened')}"


def _latest_us(attempt: Attempt) -> int:
    """As a store finds its log's end."""
    submitted, started, ended = (
        micros(time) if isinstance(time := attempt.get(name) or 0, datetime) else time for name in TIMES
    )
    return int(max(submitted, ended or (started and started + round((attempt.get("elapsed") or 0) * SECOND))))
