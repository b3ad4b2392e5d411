"""Keeps clones within a share of the cluster's compute, with no knowledge of the future."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from failcast.engine.sql import SECOND
from failcast.policy.constants import BRIEFEST, LEAST_LIFE, PLANNED, PRIOR_LIVES

DAY = 86400
MEMORY = 7 * DAY
RANKS_PER_DOUBLING = 2
KEPT_PER_ENDING = 0.99
TALLY_EVERY = 60 * SECOND


@dataclass(slots=True)
class _Balance:
    share: float
    savings: float = 0.0
    cloned: float = 0.0
    """The size of the clones that are running."""
    time: int = 0
    work: float = 0.0
    """The clock and the cluster's work when the savings were last brought up to date."""
    clones: set[Hashable] = field(default_factory=set)


class _Demand:
    """What it would have cost to clone every recent offer, by rank of worth."""

    def __init__(self) -> None:
        self.offered: defaultdict[int, float] = defaultdict(float)
        """The size of the running attempts that have been offered."""
        self.costs: defaultdict[int, float] = defaultdict(float)
        self.work = self.started = 0.0
        self.time = 0
        self._lives: dict[int, tuple[float, float]] = {}
        """Of the latest offered attempts to end: their number, and their seconds."""

    def end(self, rank: int, size: float, seconds: float) -> None:
        self.offered[rank] -= size
        ended, total = self._lives.get(rank, (0, 0))
        self._lives[rank] = KEPT_PER_ENDING * ended + 1, KEPT_PER_ENDING * total + seconds

    def life(self, rank: int, usual: float) -> float:
        """How long a clone of this rank will run. Offers of one rank are mostly of one job, so theirs is the guide."""
        ended, total = self._lives.get(rank, (0, 0))
        return max(BRIEFEST * usual, (total + PRIOR_LIVES * usual) / (ended + PRIOR_LIVES))

    def tally(self, time: int, work: float) -> None:
        seconds = (time - self.time) / SECOND
        kept = math.exp(-seconds / MEMORY)
        for rank, size in self.offered.items():
            self.costs[rank] = kept * self.costs[rank] + size * seconds
        self.time, self.work, self.started = time, kept * self.work + work, kept * self.started


class Budget:
    """Running work earns a share of its size, and clones spend theirs for as long as their originals run.

    An offer is granted if the share could have paid for all that were as good, and the savings can carry it now.
    Several shares can be tried side by side.
    """

    def __init__(self, *shares: float) -> None:
        self._balances = [_Balance(share) for share in shares]
        self._demand = _Demand()
        self._now = 0
        self._running = self._busiest = self._work = self._tallied = 0.0
        self._tasks: dict[Hashable, tuple[float, int]] = {}
        """The size and the start of each that is running."""
        self._ranks: dict[Hashable, int] = {}

    def start(self, time: int, task: Hashable, size: float) -> None:
        self.end(time, task)
        self._tasks[task] = size, time
        self._running += size
        self._demand.started += size
        if self._running > self._busiest:
            self._busiest = self._running

    def end(self, time: int, task: Hashable) -> None:
        self._advance(time)
        if not (running := self._tasks.pop(task, None)):
            return
        size, started = running
        self._running -= size
        if task not in self._ranks:
            return
        self._demand.end(self._ranks.pop(task), size, (time - started) / SECOND)
        for balance in self._balances:
            if task in balance.clones:
                self._settle(balance)
                balance.clones.remove(task)
                balance.cloned -= size

    def grant(self, time: int, task: Hashable, worth: float) -> list[float]:
        """The shares that pay for a clone of this running task."""
        if not (running := self._tasks.get(task)) or not 0 < worth < math.inf:
            return []
        size, demand = running[0], self._demand
        self._advance(time)
        if task in self._ranks:
            demand.offered[self._ranks[task]] -= size
        rank = self._ranks[task] = math.floor(RANKS_PER_DOUBLING * math.log2(worth))
        demand.offered[rank] += size
        life = max(LEAST_LIFE, demand.work / (demand.started or 1))
        better = sum([demand.costs[other] + life * load for other, load in demand.offered.items() if other > rank])
        half_of_equals = (demand.costs[rank] + life * demand.offered[rank]) / 2
        planned = PLANNED * (demand.work + life * self._running)
        granted = []
        for balance in self._balances:
            if better > balance.share * planned or task in balance.clones:
                continue
            self._settle(balance)
            allowance = balance.share * self._running
            room = allowance + balance.savings / demand.life(rank, life)
            if better + half_of_equals > balance.share * planned:
                # Offers at the going worth must leave the savings to better ones.
                room = min(room, allowance / 2 + balance.savings / DAY)
            if balance.cloned + size <= room * (1 + 1e-9):
                balance.clones.add(task)
                balance.cloned += size
                granted.append(balance.share)
        return granted

    def _advance(self, time: int) -> None:
        if time > self._now:
            self._work += self._running * (time - self._now) / SECOND
            self._now = time
            if time - self._demand.time >= TALLY_EVERY:
                self._demand.tally(time, self._work - self._tallied)
                self._tallied = self._work

    def _settle(self, balance: _Balance) -> None:
        earned = balance.share * (self._work - balance.work) - balance.cloned * (self._now - balance.time) / SECOND
        balance.savings = min(balance.savings + earned, balance.share * self._busiest * MEMORY)
        balance.time, balance.work = self._now, self._work
