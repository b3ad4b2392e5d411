"""What rules may test, and at which thresholds. Each is a round number, so that it prints exactly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from failcast import words
from failcast.analysis.arrays import Floats
from failcast.learn.catalogue import CATALOGUE
from failcast.learn.constants import COMMONEST, CUTS
from failcast.learn.features import column
from failcast.learn.rrl.conditions import roundest
from failcast.learn.rrl.formulas import Condition

CATEGORIES = {"queue": "queue", "qos": "QOS"}
"""Users and job names are left out: a rule about one goes stale when its code changes, unlike one about its history."""
_CALENDAR = ("hour", "weekend")
_OBSCURE = ("_hazard", "_survival", "_endings", "_experience")
"""Hard to say in a rule, or bound to grow with the length of the log."""
_SHARES = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SECONDS = (1, 10, 30, 120, 300, 600, 1800, *(3600 * hours for hours in (1, 2, 4, 8, 12, 24, 48, 168, 720)))

_ALL = [name for name, feature in CATALOGUE.items() if feature.stage != "running" and not name.endswith(_OBSCURE)]
_ASKED = [name for name in _ALL if CATALOGUE[name].group in ("job", "request") and name not in (*_CALENDAR, "wait")]
SCOPES = {"all": (*CATEGORIES, *_ALL), "attributes": (*CATEGORIES, *_ASKED, "has_parent", "dependencies")}


@dataclass(frozen=True)
class Variable:
    """A feature of the catalogue or, with `values`, a column of text whose commonest values are numbered."""

    name: str
    values: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        return CATEGORIES.get(self.name) or CATALOGUE[self.name].description

    def read(self, rows: pa.Table) -> Floats:
        if self.name in CATEGORIES:
            codes = pc.index_in(rows[self.name].cast(pa.string()), pa.array(self.values, pa.string()))
            return np.asarray(codes.fill_null(-1), np.float32)
        return column(rows, self.name).astype(np.float32)

    def tests(self, place: int, values: Floats) -> Iterator[Condition]:
        """One of each pair of opposite conditions."""
        if self.name in CATEGORIES:
            yield from (Condition(place, "==", code) for code in range(len(self.values)))
        elif CATALOGUE[self.name].unit == "flag":
            yield Condition(place, "==", 1)
        else:
            yield Condition(place, "unknown")
            for cut in _cuts(values[~np.isnan(values)], CATALOGUE[self.name].unit):
                yield Condition(place, ">", cut)
                if np.isnan(values).any():
                    yield Condition(place, "<=", cut)


@dataclass(frozen=True)
class Variables:
    columns: Sequence[Variable]

    @classmethod
    def of(cls, rows: pa.Table, scope: str) -> Variables:
        names = (name for name in SCOPES[scope] if name in rows.schema.names)
        return cls([Variable(name, _commonest(rows, name) if name in CATEGORIES else ()) for name in names])

    def read(self, rows: pa.Table) -> Floats:
        return np.array([variable.read(rows) for variable in self.columns]).T

    def tests(self, x: Floats) -> list[Condition]:
        return [test for place, variable in enumerate(self.columns) for test in variable.tests(place, x[:, place])]


def _commonest(rows: pa.Table, name: str) -> tuple[str, ...]:
    """The values with most failures, then those with most rows."""
    values = column(rows, name)
    failing, everyone = Counter(values[column(rows, "failed")].tolist()), Counter(values.tolist())
    ranked = [value for counts in (failing, everyone) for value, _ in counts.most_common(COMMONEST) if value]
    return tuple(dict.fromkeys(ranked))


def _cuts(known: Floats, unit: str) -> list[float]:
    if not len(known):
        return []
    if unit in ("share", "seconds"):
        return list(_SHARES if unit == "share" else _SECONDS)
    distinct = np.unique(known)
    if len(distinct) > 2 * CUTS:
        distinct = np.quantile(known, [0.03, *np.linspace(0, 1, CUTS + 2)[1:-1], 0.97], method="lower")
    return sorted({_rounded(value, unit) for value in distinct.tolist()})


def _rounded(value: float, unit: str) -> float:
    """A whole request stays as it is; anything else goes up a little, to a number of few digits."""
    if value.is_integer() and (unit != "count" or value < 20):
        return value
    cut = roundest(value, value + 0.2 * abs(value))
    return round(cut, 1) if unit == "count" else float(words.number(cut).replace(",", ""))
