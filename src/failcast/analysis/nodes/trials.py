"""Every node's trials over a whole log, each with its chance of failing had the node been sound."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from failcast.analysis.arrays import Flags, Floats, Integers
from failcast.analysis.nodes.blocks import Block, Blocks, Outcomes, add, distinct, runs
from failcast.analysis.nodes.constants import (
    LEAST_CHANCE,
    LEAST_ELSEWHERE,
    LOUDEST_NODE,
    OUTAGE_SECONDS,
    UNTRIED_CHANCE,
)
from failcast.analysis.nodes.evidence import smoothed
from failcast.engine.sql import SECOND
from failcast.trace.trace import Trace


@dataclass(frozen=True)
class Trials(Block):
    """The outcomes that are evidence."""

    compared: Flags
    """Whether its work also ran elsewhere."""
    expected: Floats


def node_trials(trace: Trace, outcomes: Outcomes) -> Blocks[Trials]:
    works = np.zeros((2, outcomes.works))
    for block in outcomes.blocks:
        # An attempt on many nodes has a row for each, and is one trial of its work.
        share = block.counts / block.width
        add(works, block.work, block.failed * share, share)
    site = works.sum(axis=1, keepdims=True)
    rated = Blocks(trace, (_beside_own_work(block[block.counts], works, site) for block in outcomes.blocks))
    outages = [_Outages(rated, seconds * SECOND) for seconds in OUTAGE_SECONDS]
    return Blocks(trace, (_beside_the_site(block, outages) for block in rated))


def _beside_own_work(block: Block, works: Floats, site: Floats) -> Trials:
    """`works` and `site` have the failures and the trials on all nodes."""
    _, node = runs(block.node)
    cells, cell = distinct(node * works.shape[1] + block.work)
    first = np.full(len(cells), len(cell))
    np.minimum.at(first, cell, np.arange(len(cell)))

    def elsewhere(everywhere: Floats, group: Integers) -> Floats:
        here: Floats = np.array([np.bincount(group, block.failed), np.bincount(group)])
        return (everywhere - here).clip(0)

    failures, trials = elsewhere(site, node)
    usual = (failures / (trials + 1))[node[first]]
    failures, trials = elsewhere(works.take(block.work[first], axis=1), cell)
    compared = trials > LEAST_ELSEWHERE
    chance = np.where(compared, smoothed(failures, trials, usual), np.maximum(usual, UNTRIED_CHANCE))
    # Work that ran nowhere else is one trial.
    is_trial = compared[cell]
    is_trial[first] = True
    return Trials(**vars(block), compared=compared[cell], expected=chance.clip(LEAST_CHANCE, 1)[cell])[is_trial]


class _Outages:
    """How much good work the site was failing, in each slot of `span` microseconds that had failures enough to tell."""

    def __init__(self, trials: Iterable[Trials], span: int) -> None:
        self._span = span
        surprises: Counter[int] = Counter()
        for block in trials:
            timed = block.failed & ~np.isnan(block.us)
            slots, slot = distinct((block.us[timed] // span).astype(int))
            sums = np.bincount(slot, (1 - block.expected[timed]) / block.width[timed])
            surprises.update(dict(zip(slots.tolist(), sums.tolist(), strict=True)))
        self._opens = np.array([-np.inf, *sorted(slot * span for slot, n in surprises.items() if n > 1)])
        self._totals = np.zeros((2, len(self._opens)))
        for block in trials:
            _, _, slot, parts = self._parts(block)
            add(self._totals, slot, *parts)

    def shares(self, block: Trials) -> Floats:
        """For each trial, the share of good work that the other nodes were failing."""
        rows, part, slot, parts = self._parts(block)
        excess, room = self._totals.take(slot, axis=1) - parts
        shares = np.zeros(len(block.us))
        shares[rows] = ((excess - 1) / (room + 0.5))[part]
        return shares

    def _parts(self, block: Trials) -> tuple[Integers, Integers, Integers, Floats]:
        """A part is one node's trials in a slot. Gives the rows in any, the part of each, and parts' slots and sums."""
        slot = np.searchsorted(self._opens, block.us, "right") - 1
        rows = np.flatnonzero(block.us < self._opens[slot] + self._span)
        first, part = runs(block.node[rows], slot[rows])
        expected, width = block.expected[rows], block.width[rows]
        sums = np.array([np.bincount(part, (failed - expected) / width) for failed in (block.failed[rows], 1)], float)
        return rows, part, slot[rows[first]], sums * np.minimum(1, LOUDEST_NODE / np.bincount(part))


def _beside_the_site(block: Trials, outages: Iterable[_Outages]) -> Trials:
    """Raises each chance by the greatest share among the outages of its time."""
    share = np.max([each.shares(block) for each in outages], axis=0, initial=0)
    return replace(block, expected=block.expected + (1 - block.expected) * share)
