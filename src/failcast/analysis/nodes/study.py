"""All that a log says about its nodes."""

import logging
from dataclasses import dataclass

import pyarrow as pa
from scipy.special import gammaincinv

from failcast.analysis.nodes.blocks import node_outcomes
from failcast.analysis.nodes.endings import node_endings
from failcast.analysis.nodes.evidence import TRIAL
from failcast.analysis.nodes.modes import Distribution, distribution
from failcast.analysis.nodes.suspects import judge_nodes
from failcast.analysis.nodes.traits import Group, failures_by_trait
from failcast.analysis.nodes.trials import node_trials
from failcast.analysis.nodes.verdicts import Node
from failcast.trace.trace import Trace, per_trace

_TIME = pa.timestamp("us", "UTC")
_TABLE = pa.schema(
    {"node": pa.string(), "suspect": pa.bool_(), "verdict": pa.string(), "observed": pa.int64()}
    | dict.fromkeys(("expected", "ratio", "ratio_low", "ratio_high", "q_value"), pa.float64())
    | {"since": _TIME, "until": _TIME, "black_hole": pa.bool_()}
    | dict.fromkeys(("passes_since", "attempts", "failures", "node_failures", "programs"), pa.int64())
    | {"median_seconds": pa.float64(), "last_failed_job": pa.string()}
)


@dataclass(frozen=True)
class NodeStudy:
    nodes: tuple[Node, ...] = ()
    """Every node on which something passed or failed, suspects first."""
    traits: tuple[Group, ...] = ()
    distribution: Distribution | None = None

    @property
    def suspects(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.suspect)

    @property
    def clearest_trait(self) -> Group | None:
        """The kind of server that is most clearly worse like for like or, failing that, better."""
        apart = [(group.alike.value, group) for group in self.traits if group.stands_out and group.alike]
        return max(apart, key=lambda pair: (pair[0] > 0, round(abs(pair[0]), 8)))[1] if apart else None

    def table(self) -> pa.Table:
        """A row for each node."""
        return pa.Table.from_pylist([row_of(node) for node in self.nodes], _TABLE)


def row_of(node: Node) -> dict[str, object]:
    ratio = dict(zip(("ratio", "ratio_low", "ratio_high"), _ratio_interval(node.observed, node.expected), strict=True))
    return vars(node) | ratio | {"suspect": node.suspect, "black_hole": node.black_hole}


def _ratio_interval(observed: float, expected: float) -> tuple[float, float, float] | tuple[None, None, None]:
    """Observed over expected, and its exact 95% interval as a Poisson count."""
    if not expected:
        return None, None, None
    low = float(gammaincinv(observed, 0.025)) if observed else 0.0
    return observed / expected, low / expected, float(gammaincinv(observed + 1, 0.975)) / expected


@per_trace
def study_nodes(trace: Trace) -> NodeStudy:
    if not trace.rows(f"select job from {trace.attempts} where {TRIAL} limit 1"):
        return NodeStudy()
    logging.getLogger(__name__).info("Comparing nodes")
    endings = node_endings(trace)
    outcomes = node_outcomes(trace, endings)
    trials = node_trials(trace, outcomes)
    judged = judge_nodes(trace, outcomes, trials)
    trace.drop(*endings)
    nodes = tuple(sorted(judged.values(), key=lambda n: (not n.suspect, n.q_value, n.verdict, -n.failures, n.node)))
    if not any(node.failures for node in nodes):
        return NodeStudy(nodes)
    suspects = [number for number, node in judged.items() if node.suspect]
    return NodeStudy(nodes, failures_by_trait(trace, outcomes, trials, suspects), distribution(outcomes, trials))
