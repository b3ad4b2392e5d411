"""All that the features know of the past, by key. Reading or changing a key takes no longer as the past grows."""

import math
import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.learn import recent
from failcast.learn.history import FADE_OF, TALLIES

SUMS, MAXIMA = ([name for name, how in TALLIES.items() if how == kind] for kind in ("sum", "max"))

KEPT_MOMENTS = 256
"""The states of `recent` depend on order, so each key keeps this many of its last moments for a late one to join."""

_NO_TALLIES = 0, dict.fromkeys(SUMS, 0.0) | dict.fromkeys(MAXIMA)
_NO_MOMENTS = np.zeros(len(recent.STATES)), 0.0, np.empty((0, recent.MOMENT_WIDTH))


class State:
    """It is in a temporary database of SQLite's, which keeps a few megabytes in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("create table state (kind, key, value, primary key (kind, key))")

    def close(self) -> None:
        self._db.close()

    def get(self, kind: str, key: str | None, default: Any) -> Any:
        found = self._db.execute("select value from state where kind = ? and key = ?", (kind, key)).fetchone()
        return pickle.loads(found[0]) if found else default

    def put(self, kind: str, key: str, value: Any) -> None:
        self._db.execute("replace into state values (?, ?, ?)", (kind, key, pickle.dumps(value)))

    def tallies(self, key: str | None, now_us: int) -> dict[str, Any]:
        then_us, tallies = self.get("tallies", key, _NO_TALLIES)
        return {**tallies, **{name: tallies[name] * math.exp((then_us - now_us) / f) for name, f in FADE_OF.items()}}

    def add_tallies(self, totals: Mapping[str, Any], now_us: int, sign: int = 1) -> None:
        """Takes a row of `history.totals`. Maxima cannot be taken back, but an ending is hardly ever revoked."""
        tallies = self.tallies(totals["key"], now_us)
        tallies |= {name: tallies[name] + sign * totals[name] for name in SUMS if totals[name]}
        tallies |= {name: max(tallies[name] or totals[name], totals[name]) for name in MAXIMA if totals[name]}
        self.put("tallies", totals["key"], (now_us, tallies))

    def recent(self, key: str, now_us: int) -> Floats:
        states, since_us, moments = self.get("moments", key, _NO_MOMENTS)
        now = np.zeros((1, recent.MOMENT_WIDTH))
        now[0, 0] = now_us
        return recent.after(states, since_us, np.vstack([moments, now]))

    def add_moments(self, key: str, more: Floats) -> None:
        """Negative counts take a moment back. One from before those that are kept counts as just before them."""
        states, since_us, moments = self.get("moments", key, _NO_MOMENTS)
        times, places = np.unique(np.append(moments[:, 0], np.maximum(more[:, 0], since_us)), return_inverse=True)
        counts = np.zeros((len(times), recent.MOMENT_WIDTH - 1))
        np.add.at(counts, places, np.vstack([moments, more])[:, 1:])
        moments = np.column_stack([times, counts])
        if len(old := moments[:-KEPT_MOMENTS]):
            states, since_us = recent.after(states, since_us, old), old[-1, 0]
        self.put("moments", key, (states, since_us, moments[-KEPT_MOMENTS:]))


def moments_by_key(rows: pa.RecordBatch, sign: int = 1) -> Iterator[tuple[str, Floats]]:
    """Splits up some rows of `recent.moments`."""
    moments = np.array(rows["moment"].values).reshape(-1, recent.MOMENT_WIDTH)
    moments[:, 1:] *= sign
    start = 0
    for key, own in groupby(rows["key"].to_pylist()):
        yield key, moments[start : (start := start + len(list(own)))]
