"""The evidence against a node, defined once for a whole log and for a running cluster.

A *trial* is an attempt that passed or failed on the node. Each is scored by the log of how much likelier its outcome is
on a bad node than on a sound one, where it would fail as often as the same work does elsewhere. The evidence is the
total score of the worst stretch of trials (Page's CUSUM). Among n trials on a sound node, it reaches h with a chance of
at most n·exp(−h).

A crash loop is one trial, not many: a task counts against a node once, and its program counts again only after it
has finished somewhere.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeVar

from failcast.analysis.nodes.constants import LEAST_CHANCE, PRIOR_TRIALS, SEVERITY
from failcast.trace.causes import FAULT, is_fault

if TYPE_CHECKING:
    from failcast.analysis.arrays import Floats

Amount = TypeVar("Amount", float, "Floats")

TRIAL = f"(array_length(nodes) > 0 and (outcome = 'finished' or cause = 'node_failure' or {FAULT}))"
"""Cancellations, preemptions and timeouts are neither passes nor failures."""

TRIED_NODES = "case when failed_node is null then nodes else [failed_node] end"
"""Where the scheduler names the node that failed, the attempt's other nodes are bystanders."""


def is_trial(outcome: str | None, cause: str | None) -> bool:
    return outcome == "finished" or cause == "node_failure" or is_fault(outcome, cause)


def chance(failures: float, trials: float, usual: float) -> float:
    """The chance of failing on a sound node, from the work's record elsewhere and the site's `usual` rate."""
    return max(LEAST_CHANCE, smoothed(failures, trials, usual))


def smoothed(failures: Amount, trials: Amount, usual: Amount) -> Amount:
    return (failures + PRIOR_TRIALS * usual) / (trials + PRIOR_TRIALS)


def score(failed: bool, expected: float, severity: float = SEVERITY) -> float:
    return math.log(likelihood_ratio(failed, expected, severity))


def likelihood_ratio(failed: Amount, expected: Amount, severity: float) -> Amount:
    return 1 - severity + severity * failed / expected
