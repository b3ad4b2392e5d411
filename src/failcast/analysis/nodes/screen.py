"""Whether a few nodes are suspects, without a study of all if their own trials could not make them so.

An outage or a worse neighbour only lessens the evidence against a node, and no q-value is below its p-value.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from failcast.analysis.nodes.constants import (
    FALSE_DISCOVERY_RATE,
    FEWEST_FAILURES,
    LEAST_ELSEWHERE,
    SEVERITIES,
    UNTRIED_CHANCE,
)
from failcast.analysis.nodes.endings import node_endings
from failcast.analysis.nodes.evidence import chance, score
from failcast.analysis.nodes.hosts import hosts
from failcast.analysis.nodes.verdicts import Node
from failcast.engine.sql import lits
from failcast.trace.trace import Trace, per_trace

MOST_TRIALS = 100_000
"""More are left to the study of all nodes, which keeps within `--memory`."""

_endings = per_trace(node_endings)


def suspects_among(trace: Trace, names: Collection[str]) -> tuple[Node, ...]:
    endings = _endings(trace)
    rows = trace.rows(f"""
        with shares as (
            select work, 1e0 as trials, 0e0 as failures from {endings.attempts} where failed = 0
            union all select work, 1e0 / width, 1e0 / width from {endings.failures} where counts
        ), works as (
            select work, sum(trials) as trials, sum(failures) as failures,
                   sum(sum(trials)) over () as site_trials, sum(sum(failures)) over () as site_failures
            from shares group by work
        )
        select node, failed, w.* from {endings.rows} r join works w on r.work = w.work
        where counts and node in (select number from {hosts(trace)} where name in ({lits(names)}))
        order by node, turn limit {MOST_TRIALS}""")
    doubts = (_may_be_accused([*_trials([*own])]) for _, own in groupby(rows, itemgetter("node")))
    if len(rows) < MOST_TRIALS and not any(doubts):
        return ()
    from failcast.analysis.nodes.suspects import suspect_nodes

    return tuple(node for node in suspect_nodes(trace, endings) if node.node in names)


def _trials(rows: Sequence[dict[str, Any]]) -> Iterator[tuple[bool, float]]:
    """Whether each of a node's trials failed, and its chance of that as in `trials.py`, had there been no outage."""
    trials, failures = Counter(row["work"] for row in rows), Counter(row["work"] for row in rows if row["failed"])
    usual = max(0, rows[0]["site_failures"] - failures.total()) / (max(0, rows[0]["site_trials"] - len(rows)) + 1)
    untried = set()
    for row in rows:
        work = row["work"]
        if (elsewhere := row["trials"] - trials[work]) > LEAST_ELSEWHERE:
            yield row["failed"], min(1, chance(max(0, row["failures"] - failures[work]), elsewhere, usual))
        elif work not in untried:
            untried.add(work)
            yield row["failed"], min(1, max(usual, UNTRIED_CHANCE))


def _may_be_accused(trials: Sequence[tuple[bool, float]]) -> bool:
    # The fewer its trials, the less evidence it takes, and its other failures may be left to its neighbours.
    fewest = FEWEST_FAILURES + sum(not failed for failed, _ in trials)
    enough = math.log(len(SEVERITIES) * fewest / FALSE_DISCOVERY_RATE)
    scores = ([score(*trial, severity) for trial in trials] for severity in SEVERITIES)
    return any(max(accumulate(each, lambda so_far, more: max(0, so_far) + more)) >= enough for each in scores)
