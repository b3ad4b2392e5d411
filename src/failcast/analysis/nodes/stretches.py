"""Each node's worst stretch of trials, where it is worth a look."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from failcast.analysis.arrays import Floats, Integers
from failcast.analysis.nodes.blocks import Block, runs
from failcast.analysis.nodes.constants import CORROBORATION, FEWEST_FAILURES, SEVERITIES
from failcast.analysis.nodes.evidence import likelihood_ratio
from failcast.analysis.nodes.trials import Trials

_THOUSANDTHS = 1000
"""Scores are kept whole, so that they add up to the same in any order."""

_FRESH_START = 2**40
"""A fall that no node's scores can make up for."""


@dataclass(frozen=True)
class Stretch:
    surprise: float
    """Minus the log of its p-value."""
    first_us: int | None
    last_us: int | None
    passes_since: int


_NONE = Stretch(0, None, None, 0)


def worst_stretches(trials: Iterable[Trials]) -> dict[int, Stretch]:
    """By node."""
    return {node: stretch for block in trials for node, stretch in _stretches(block)}


def _stretches(block: Trials) -> Iterator[tuple[int, Stretch]]:
    first, node = runs(block.node)
    tried = np.bincount(node)
    ratios = [likelihood_ratio(block.failed.astype(float), block.expected, severity) for severity in SEVERITIES]
    scores = np.floor(_THOUSANDTHS * np.log(ratios)).astype(np.int64)
    totals = np.cumsum(scores, axis=1) - node * _FRESH_START
    lows = np.minimum.accumulate(np.minimum(totals, totals - scores), axis=1)
    evidence = totals - lows
    surprises = np.maximum.reduceat(evidence.max(axis=0), first) / _THOUSANDTHS - np.log(len(SEVERITIES) * tried)
    for n in np.flatnonzero((surprises > 0) & (np.bincount(node, block.failed) >= FEWEST_FAILURES)):
        begin, end = first[n], first[n] + tried[n]
        severity, peak = divmod(evidence[:, begin:end].argmax(), tried[n])
        closes = begin + peak + 1
        low = lows[severity, begin:closes]
        opens = begin + np.argmax((low == low[-1]) & (evidence[severity, begin:closes] > 0))
        during = block[opens:closes]
        if _is_borne_out(during, scores[severity, opens:closes]):
            times = during.us[~np.isnan(during.us)]
            since, until = (int(times[0]), int(times[-1])) if times.size else (None, None)
            passes_since = int(np.sum(~block.failed[closes:end]))
            yield int(block.node[begin]), Stretch(float(surprises[n]), since, until, passes_since)


def _is_borne_out(stretch: Trials, scores: Integers) -> bool:
    """If other work passed than that which failed most, it must tell against the node too."""
    works, failures = np.unique(stretch.work[stretch.failed], return_counts=True)
    rest = stretch.work != works[failures.argmax()]
    agrees = stretch.failed[rest].all() or scores[rest].sum() / _THOUSANDTHS >= CORROBORATION
    return bool(failures.sum() >= FEWEST_FAILURES and agrees)


def surprises_of(block: Block, stretches: Mapping[int, Stretch]) -> Floats:
    """For each row, that of the stretch in whose time it lies, or else 0."""
    first, node = runs(block.node)
    found = (stretches.get(number, _NONE) for number in block.node[first].tolist())
    surprise, since, until = np.array([(s.surprise, s.first_us, s.last_us) for s in found], float).T
    return np.where((block.us < since[node]) | (block.us > until[node]), 0, surprise[node])


def without_bystanders(trials: Iterable[Trials], stretches: Mapping[int, Stretch], turns: int) -> Iterator[Trials]:
    """The trials, with a failure on many nodes left to the one that has the most evidence against it."""
    most = np.zeros(turns)
    for block in trials:
        np.maximum.at(most, block.turn, surprises_of(block, stretches) * block.failed)
    for block in trials:
        if (kept := surprises_of(block, stretches) >= most[block.turn]).any():
            yield block[kept]
